"""Which entries of a sampled table are worth more episodes.

An entry (b, a) matters through what the deviation b earns against the co-players' play, in which
it has the weight of their profile a. So it gets episodes in proportion to that weight, and only
while the table's errors leave it open whether b is a best reply.
"""

import numpy as np

from psro.envs.tree import Floats, Ints
from psro.metasolvers.base import Solution, by_strategy

ERRORS = 3.0  # standard errors by which a deviation must lose to be ruled out
SPREAD = 16  # a deviation's payoff rests on at most this many full entries' episodes


def shares(payoffs: Floats, variances: Floats, counts: Ints, solution: Solution) -> Floats:
    """For each entry, the share of a full entry's episodes that `solution` calls for."""
    wanted = np.zeros(counts.shape)
    for player, (table, variance) in enumerate(zip(payoffs, variances, strict=True)):
        # A few episodes can miss a rare outcome, so no entry's variance is taken at its word.
        errors = by_strategy((variance + variance.mean()) / 2 / counts, player)
        joint, earned = by_strategy(solution.distribution, player), by_strategy(table, player)
        # The co-players' play in each case in which the player may deviate.
        conditional = solution.joint is not None and solution.gap_kind != "cce_gap"
        cases = joint[joint.any(1)] if conditional else joint.sum(0, keepdims=True)
        means, margins = cases @ earned.T, ERRORS * np.sqrt(cases**2 @ errors.T)
        obedient = (joint * earned).sum(1)
        obedient = obedient[joint.any(1)] if conditional else obedient.sum(keepdims=True)
        weights = (means + margins >= obedient[:, None]).T @ cases
        rest = np.delete(counts.shape, player)
        weights = np.moveaxis(np.maximum(weights, joint).reshape(-1, *rest), 0, player)
        wanted = np.maximum(wanted, weights)
    return np.minimum(SPREAD * wanted, 1)
