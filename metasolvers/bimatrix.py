"""Every extreme Nash equilibrium of a small two-player game, by enumerating vertices."""

import itertools
import math

import numpy as np
from numpy.typing import NDArray

from psro.metasolvers.base import Floats, MetaGame, Solution

MAX_BASES = 200_000  # enough for 10x10
TOLERANCE = 1e-9


def is_small(game: MetaGame) -> bool:
    return game.num_players == 2 and math.comb(sum(game.shape), game.shape[0]) <= MAX_BASES


def equilibria(game: MetaGame) -> list[Solution]:
    """Degenerate games too: there, the other equilibria are mixtures of these."""
    if not is_small(game):
        raise ValueError(
            "equilibria are listed only for two players, up to about 10x10; use fewer actions"
        )
    row, column = (1 + (x - x.min()) / (np.ptp(x) or 1) for x in game.payoffs)
    found, (ys, row_replies) = [], _vertices(row)
    for x, column_replies in zip(*_vertices(column.T), strict=True):
        fits = ~((ys > 0) & ~column_replies).any(1) & ~((x > 0) & ~row_replies).any(1)
        found += [Solution.product(game, [x, y]) for y in ys[fits]]
    return found


def _vertices(payoffs: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """The corners but 0 of {y >= 0, payoffs @ y <= 1}, and the best replies to each."""
    rows, columns = payoffs.shape
    corners = []
    for size in range(1, min(rows, columns) + 1):
        tight, used = (np.array([*itertools.combinations(range(n), size)]) for n in payoffs.shape)
        squares = payoffs[tight[:, None, :, None], used[None, :, None, :]]
        regular = np.abs(np.linalg.det(squares)) > 0
        points = np.zeros((regular.sum(), columns))
        solved = np.linalg.solve(squares[regular], np.ones(size))
        np.put_along_axis(points, used[regular.nonzero()[1]], solved, 1)
        feasible = (points.min(1) > -TOLERANCE) & ((points @ payoffs.T).max(1) < 1 + TOLERANCE)
        corners.append(points[feasible])
    points = np.concatenate(corners)
    points[points < TOLERANCE] = 0
    points = points[np.unique(points.round(9), axis=0, return_index=True)[1]]
    return points, points @ payoffs.T > 1 - 100 * TOLERANCE
