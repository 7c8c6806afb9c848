"""The constraints of a correlated equilibrium, A s <= 0, as contractions of the payoff tensor.

A row of A is a deviation, and its entry for a profile is what the deviator gains there, less
epsilon. Under CCE a deviation is (player, b): play b whatever is recommended. Under CE it is
(player, c, b): play b when c is recommended.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from psro.metasolvers.base import Floats, MetaGame, by_strategy

TOLERANCE = 1e-9  # on one deviation's gain, as a share of the payoff range
MAX_FACTOR = 5000  # the order of the largest matrix that a solver factorises
MAX_BLOCK = 100_000_000  # entries of A that it holds

Mask = NDArray[np.bool_]


class Deviations:
    """A, in units of the payoff range. It is built only for chosen rows and columns."""

    def __init__(self, game: MetaGame, conditional: bool, epsilon: float = 0.0) -> None:
        self.shape, self.conditional, self.epsilon = game.shape, conditional, epsilon / game.scale
        self.tables = [
            by_strategy((table - table.mean()) / game.scale, player)
            for player, table in enumerate(game.payoffs)
        ]
        self.starts = np.cumsum([0, *(n * n if conditional else n for n in game.shape)])
        self.size = int(self.starts[-1])

    def gains(self, joint: Floats) -> Floats:
        """A s: each deviation's expected gain."""
        gains = []
        for player, table in enumerate(self.tables):
            mass = by_strategy(joint.reshape(self.shape), player)
            if self.conditional:
                earned = mass @ table.T
                gains.append((earned - earned.diagonal()[:, None]).ravel())
            else:
                gains.append(table @ mass.sum(0) - np.einsum("ij,ij->", table, mass))
        return np.concatenate(gains) - self.epsilon * joint.sum()

    def prices(self, multipliers: Floats) -> Floats:
        """A' y: the gains in each profile, weighted by the deviations' multipliers."""
        total = np.full(self.shape, -self.epsilon * multipliers.sum())
        for player, weights in enumerate(self.split(multipliers)):
            price = self.tables[player] * -weights.sum(-1, keepdims=True)
            price += weights @ self.tables[player]
            view = np.moveaxis(total, player, 0)
            view += price.reshape(view.shape)
        return total.ravel()

    def split(self, multipliers: Floats) -> list[Floats]:
        """A vector over deviations as an array per player: [b] under CCE, [c, b] under CE."""
        bounds = zip(self.starts, self.starts[1:], self.shape, strict=False)
        return [multipliers[a:b].reshape((n,) * (1 + self.conditional)) for a, b, n in bounds]

    def block(self, rows: Mask, profiles: Mask) -> Any:
        """A[rows][:, profiles]. It is sparse under CE with no epsilon."""
        from scipy import sparse

        blocks, columns = [], np.flatnonzero(profiles)
        for player, (table, n) in enumerate(zip(self.tables, self.shape, strict=True)):
            own = np.flatnonzero(rows[self.starts[player] : self.starts[player + 1]])
            stride = math.prod(self.shape[player + 1 :])
            played = columns // stride % n
            others = columns // (stride * n) * stride + columns % stride
            if self.conditional:
                row, column = np.nonzero(own[:, None] // n == played)
                gain = table[own[row] % n, others[column]] - table[played, others][column]
                blocks.append(sparse.csr_array((gain, (row, column)), (len(own), len(columns))))
            else:
                blocks.append(table[np.ix_(own, others)] - table[played, others])
        if not self.conditional:
            return np.vstack(blocks) - self.epsilon
        block = sparse.vstack(blocks, "csr")
        return block.toarray() - self.epsilon if self.epsilon else block

    def descend(self, dual: Callable[[Floats], tuple[float, Floats]], start: Floats) -> Floats:
        """Quasi-Newton steps on the multipliers. `dual` maps prices to its value and the joint."""
        from scipy.optimize import Bounds, minimize  # slow to import, and `nash` does without it

        def exact(multipliers: Floats) -> tuple[float, Floats]:
            value, joint = dual(self.prices(multipliers))
            if self.is_optimal(joint, multipliers, gains := self.gains(joint), TOLERANCE / 10):
                raise _Solved(multipliers.copy())
            return value, -gains

        def integrated(multipliers: Floats) -> tuple[float, Floats]:
            # Near the optimum rounding hides changes in the value, but not in its gradient.
            gradient = exact(multipliers)[1]
            return (gradient + result.jac) @ (multipliers - result.x) / 2, gradient

        # The fewer the deviations, the sooner Newton's method is the cheaper way to finish.
        budget = int(np.clip(self.size // 4, 50, 600))
        options = {"maxiter": budget, "ftol": 0, "gtol": 0}
        run = partial(minimize, jac=True, method="L-BFGS-B", bounds=Bounds(0), options=options)
        try:
            result = run(exact, start)
            return np.asarray((run(integrated, result.x) if result.nit < budget else result).x)
        except _Solved as solved:
            return np.asarray(solved.args[0])

    def is_optimal(
        self,
        joint: Floats,
        multipliers: Floats,
        gains: Floats | None = None,
        tolerance: float = TOLERANCE,
    ) -> bool:
        """No deviation gains, and those with a multiplier do not lose."""
        gains = self.gains(joint) if gains is None else gains
        return bool(np.where(multipliers > 0, np.abs(gains), gains).max() < tolerance * joint.sum())


class _Solved(Exception):
    pass


def largest(values: Floats, count: int) -> Mask:
    """Marks the positive values among the `count` largest."""
    mask = np.zeros(len(values), bool)
    mask[np.argsort(-values, kind="stable")[:count]] = True
    return mask & (values > 0)
