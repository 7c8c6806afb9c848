"""The optimal mixtures of a two-player constant-sum game."""

from collections.abc import Callable
from typing import Any

import numpy as np

from psro.metasolvers import simplex
from psro.metasolvers.base import Floats, MetaGame

TIE = 1e-9  # of the payoff range


def solve(payoffs: Floats, warm_start: Any = None) -> tuple[Floats, Floats, Any]:
    """One optimal mixture each, for the row player's `payoffs`, and a warm start."""
    shifted = payoffs - payoffs.min()
    shifted /= shifted.max() or 1
    shifted += 1
    found = simplex.solve(shifted, simplex.Basis(**warm_start)) if warm_start else None
    if found is None:
        row = shifted.min(1).argmax(keepdims=True)
        found = simplex.solve(shifted, simplex.Basis(row, shifted[row].argmin(1)))
    if found is None:
        return *_linear_program(shifted), None
    return found[0], found[1], found[2]._asdict()


def _linear_program(payoffs: Floats) -> tuple[Floats, Floats]:
    """HiGHS: much slower, but it copes with nearly singular bases."""
    from scipy.optimize import linprog

    m, n = payoffs.shape
    result = linprog(-np.ones(n), A_ub=payoffs, b_ub=np.ones(m), method="highs-ipm")
    if result.x is None:
        raise ArithmeticError(f"the linear program failed: {result.message}")
    x, y = np.maximum(-result.ineqlin.marginals, 0), np.maximum(result.x, 0)
    return x / x.sum(), y / y.sum()


class Optima:
    """Each player's whole set of optimal mixtures."""

    def __init__(self, game: MetaGame, warm_start: Any = None) -> None:
        x, y, self.warm_start = solve(game.payoffs[0], warm_start)
        surplus = (game.payoffs[0] - x @ game.payoffs[0] @ y) / game.scale
        self.mixtures, self._counts, self.surplus = (x, y), game.counts, surplus
        # Every optimal mixture lies on the best replies to the other player's.
        self.replies = [(surplus @ y >= -TIE) | (x > 0), (x @ surplus <= TIE) | (y > 0)]

    def are_unique(self) -> bool:
        """Whether the vertex that was found uses every best reply, and so is the only one."""
        used = [(m > TIE) == r for m, r in zip(self.mixtures, self.replies, strict=True)]
        square = self.replies[0].sum() == self.replies[1].sum()
        return bool(self.warm_start and square and used[0].all() and used[1].all())

    def select(self, best: Callable[[Floats, Floats], tuple[Floats, Floats]]) -> list[Floats]:
        """Each player's `best(constraints, counts)` among mixtures x with constraints @ x <= 0."""
        if self.are_unique():
            return list(self.mixtures)
        chosen = []
        for surplus, replies, counts in zip(
            (self.surplus, -self.surplus.T), self.replies, self._counts, strict=True
        ):
            mixture = np.zeros(len(counts))
            mixture[replies] = best(-surplus[replies].T, counts[replies])[0]
            chosen.append(mixture / mixture.sum())
        return chosen
