"""The meta-solver interface: a payoff table in, a distribution over its profiles out."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property, reduce
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray
from threadpoolctl import ThreadpoolController

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]


class MetaGame:
    """A validated payoff tensor `[players, n1, ..., nk]`.

    A population stores a rediscovered policy once. `counts` says how often each was found, and
    `newest` is the profile of the latest responses. If `shared`, the players have one population.
    """

    def __init__(
        self,
        payoffs: ArrayLike,
        counts: Sequence[ArrayLike] | None = None,
        newest: Sequence[int] | None = None,
        shared: bool = False,
    ) -> None:
        self.shared = shared
        self.payoffs: Floats = np.asarray(payoffs, np.float64)
        self.shape: tuple[int, ...] = self.payoffs.shape[1:]
        self.num_players = len(self.shape)
        if self.num_players < 2 or len(self.payoffs) != self.num_players or 0 in self.shape:
            raise ValueError(
                "payoffs must have the shape [players, n1, ..., nk] with k players (2 or more), "
                f"not {list(self.payoffs.shape)}"
            )
        by_player = self.payoffs.reshape(self.num_players, -1)
        low, high = by_player.min(1), by_player.max(1)
        # The widest payoff range, unless that is only rounding error.
        self.scale = float(np.max([high - low, 1e-7 * high, -1e-7 * low])) or 1.0
        if not np.isfinite(self.scale):
            cell = np.argwhere(~np.isfinite(self.payoffs))[0].tolist()
            raise ValueError(f"payoffs must be finite, and the one at {cell} is not")
        self.counts = tuple(
            np.asarray(c, np.float64)
            for c in (map(np.ones, self.shape) if counts is None else counts)
        )
        if tuple(c.shape for c in self.counts) != tuple((n,) for n in self.shape) or not all(
            (c >= 1).all() for c in self.counts
        ):
            raise ValueError("counts must give each strategy of each player a number, 1 or more")
        self.newest = tuple(newest or (n - 1 for n in self.shape))

    def is_constant_sum(self) -> bool:
        # Sampled payoffs add up in float32.
        return bool(np.ptp(self.payoffs.sum(0)) <= 1e-5 * self.scale)

    def is_symmetric(self) -> bool:
        """Whether two players have the same strategies, and are paid alike."""
        if self.num_players != 2 or self.shape[0] != self.shape[1]:
            return False
        return bool(np.ptp(self.payoffs[0] - self.payoffs[1].T) <= 1e-9 * self.scale)

    def pairwise_payoffs(self, marginals: Sequence[Floats]) -> dict[tuple[int, int], Floats]:
        """For each (i, j): what i earns with each pair of their strategies, as the rest mix."""
        blocks = {}
        for i, j in itertools.permutations(range(self.num_players), 2):
            table = self.payoffs[i]
            for other in reversed(range(self.num_players)):
                if other not in (i, j):
                    before, after = table.shape[:other], table.shape[other + 1 :]
                    stacked = table.reshape(math.prod(before), -1, math.prod(after))
                    table = (marginals[other] @ stacked).reshape(before + after)
            blocks[i, j] = table if i < j else table.T
        return blocks

    def deviation_payoffs(self, marginals: Sequence[Floats]) -> list[Floats]:
        """What each player's strategies earn when the others mix independently."""
        earned = []
        for player, table in enumerate(self.payoffs):
            for other in range(self.num_players - 1, player, -1):
                table = table @ marginals[other]
            for other in range(player):
                table = marginals[other] @ table.reshape(len(marginals[other]), -1)
            earned.append(table)
        return earned


@dataclass(frozen=True, eq=False)
class Solution:
    """A distribution over profiles. Build one with `product` or `correlated`.

    `gap` is computed from the table, never taken from the optimiser's word. `warm_start` is
    handed back at the next solve; it is checkpointed, so it holds dicts, lists and arrays only.
    """

    marginals: tuple[Floats, ...]
    joint: Floats | None  # None when the players mix independently
    values: Floats
    gap: float
    gap_kind: str  # nash_conv, cce_gap, ce_gap, stationary_residual or nash_conv_estimate
    converged: bool = True
    warm_start: Any = field(default=None, repr=False)

    @classmethod
    def product(cls, game: MetaGame, marginals: Sequence[ArrayLike]) -> Solution:
        """Independent mixtures, one per player. The gap is NashConv within the table."""
        if len(marginals) != game.num_players:
            raise ValueError(f"a solution needs a mixture for each of {game.num_players} players")
        mixtures = tuple(_normalised(m, (n,)) for m, n in zip(marginals, game.shape, strict=True))
        earned = game.deviation_payoffs(mixtures)
        values = np.array([row @ mixture for row, mixture in zip(earned, mixtures, strict=True)])
        gap = sum(max(0, row.max() - value) for row, value in zip(earned, values, strict=True))
        return cls(mixtures, None, values, float(gap), "nash_conv")

    @classmethod
    def correlated(cls, game: MetaGame, joint: ArrayLike, conditional: bool = False) -> Solution:
        """One distribution over profiles. The gap is to a CCE, or to a CE if `conditional`."""
        joint = _normalised(joint, game.shape)
        gap, values = 0.0, np.empty(game.num_players)
        for player, table in enumerate(game.payoffs):
            # earned[c, b]: the payoff of playing b whenever c is recommended
            earned = by_strategy(joint, player) @ by_strategy(table, player).T
            values[player] = earned.trace()
            best = earned.max(1).sum() if conditional else earned.sum(0).max()
            gap += max(0, best - values[player])
        marginals = tuple(by_strategy(joint, p).sum(1) for p in range(game.num_players))
        return cls(marginals, joint, values, float(gap), "ce_gap" if conditional else "cce_gap")

    @cached_property
    def distribution(self) -> Floats:
        """The probability of every profile, `[n1, ..., nk]`."""
        return outer(self.marginals) if self.joint is None else self.joint

    def co_players(self, player: int) -> Floats:
        """The joint distribution of everyone but `player`."""
        if self.joint is None:
            return outer([m for other, m in enumerate(self.marginals) if other != player])
        return self.joint.sum(player)


class MetaSolver(Protocol):
    """Optional: `check(num_players, constant_sum)` raises ValueError for a game that it cannot
    solve, so that a run is refused before it starts. `constant_sum` is None when unknown.
    """

    def __call__(self, game: MetaGame, warm_start: Any = None, /) -> Solution: ...


def run_solver(solver: MetaSolver, game: MetaGame, warm_start: Any = None) -> Solution:
    solution = solver(game, warm_start)
    if not isinstance(solution, Solution):
        raise ValueError(
            f"the meta-solver returned a {type(solution).__name__}; return "
            "Solution.product(game, marginals) or Solution.correlated(game, joint)"
        )
    return solution


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep BLAS on one thread. On tables of this size its threads spin against each other and
    take several times longer, and their number would change the rounding.
    """
    with _libraries().limit(limits=1, user_api="blas"):
        yield


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (SciPy loads a BLAS of its own)

    return ThreadpoolController()


def by_strategy(tensor: Floats, player: int) -> Floats:
    """`tensor` as a matrix: a row per strategy of `player`, a column per co-players' profile."""
    return np.moveaxis(tensor, player, 0).reshape(tensor.shape[player], -1)


def outer(vectors: Sequence[Floats]) -> Floats:
    return reduce(np.multiply.outer, vectors)


def _normalised(weights: ArrayLike, shape: tuple[int, ...]) -> Floats:
    weights = np.asarray(weights, np.float64, order="C")
    if weights.shape != shape:
        raise ValueError(f"a solution has the shape {weights.shape} where the table has {shape}")
    total = weights.sum()
    if not (0 < total < np.inf and weights.min() >= -1e-9 * total):
        raise ValueError("a solution's weights must be finite, 0 or more, and not all 0")
    weights = np.maximum(weights, 0)
    return weights / weights.sum()
