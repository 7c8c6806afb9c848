"""The profiles that a correlated equilibrium may use, by iterated conditional dominance.

If a player never loses by playing b when c is recommended, an equilibrium has no mass on the
profiles where it would gain. Removing those can make other deviations safe in turn. Each round
multiplies the conditioning of the constraints, so without this a long chain, as in the traveller's
dilemma, admits points that are within the tolerance and far from every equilibrium.
"""

import numpy as np

from psro.metasolvers.base import Floats
from psro.metasolvers.deviations import TOLERANCE, Deviations, Mask

FIRST_CHUNK = 4  # co-players' profiles; the chunks double as the candidate deviations thin out
MAX_CHUNK_ENTRIES = 2**22


def find_support(deviations: Deviations) -> Mask:
    """A mask `[n1, ..., nk]` that contains the support of every exact correlated equilibrium."""
    support, previous_count = np.ones(deviations.shape, bool), -1
    while (count := int(support.sum())) != previous_count:
        previous_count = count
        for player, table in enumerate(deviations.tables):
            view = np.moveaxis(support, player, 0)
            view &= ~_find_dominated(table, view.reshape(table.shape)).reshape(view.shape)
    return support


def _find_dominated(table: Floats, support: Mask) -> Mask:
    """The entries of `table` beaten by a deviation that has no loss within `support`."""
    recommended, played = np.nonzero(support.any(1)[:, None] & ~np.eye(len(table), dtype=bool))
    columns, width = np.flatnonzero(support.any(0)), FIRST_CHUNK
    while len(columns) and len(played):
        payoffs, is_possible = table[:, columns[:width]], support[:, columns[:width]]
        loses = ((payoffs[played] < payoffs[recommended]) & is_possible[recommended]).any(1)
        recommended, played, columns = recommended[~loses], played[~loses], columns[width:]
        width = max(1, min(2 * width, MAX_CHUNK_ENTRIES // (len(played) + 1)))
    is_dominated = np.zeros(table.shape, bool)
    for strategy in np.unique(recommended):
        best_payoffs = table[played[recommended == strategy]].max(0)
        is_dominated[strategy] = best_payoffs > table[strategy] + TOLERANCE
    return is_dominated
