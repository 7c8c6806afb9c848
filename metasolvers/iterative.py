"""The dynamics as meta-solvers: in float64 on the CPU, and without JAX until one is called."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from psro.metasolvers.base import MetaGame, Solution

FREE = 2e6  # steps times entries: padding that costs far less than a compilation


@dataclass(frozen=True)
class _Iterative:
    """It has converged if its NashConv is at most `tolerance` times the payoff range."""

    steps: int = 100_000
    tolerance: float = 0.01

    def __post_init__(self) -> None:
        if not 0 <= self.steps <= 10**9 or self.tolerance < 0:
            raise ValueError("steps must be from 0 to 1e9, and tolerance 0 or more")

    def _run(self, game: MetaGame, dynamic: str, **settings: Any) -> Solution:
        import jax

        from psro.metasolvers import dynamics

        free = (FREE / max(self.steps, 100)) ** (1 / game.num_players)
        sizes = [max(_padded(n), 2 ** int(np.log2(max(free, 1)))) for n in game.shape]
        masks = [np.arange(size) < n for size, n in zip(sizes, game.shape, strict=True)]
        payoffs = np.zeros((game.num_players, *sizes))
        for padded, table in zip(payoffs, game.payoffs, strict=True):
            padded[tuple(map(slice, game.shape))] = (table - table.mean()) / game.scale
        device = None  # the default, if JAX was initialized without a CPU backend
        with suppress(RuntimeError):
            device = jax.local_devices(backend="cpu")[0]
        with jax.enable_x64(True), jax.default_device(device):
            run = getattr(dynamics, dynamic)
            mixtures = jax.device_get(run(payoffs, steps=self.steps, masks=masks, **settings))
        solution = Solution.product(
            game, [x[mask] for x, mask in zip(mixtures, masks, strict=True)]
        )
        return replace(solution, converged=solution.gap <= self.tolerance * game.scale)


def _padded(size: int) -> int:
    """A few sizes to each doubling, so that a growing table seldom compiles again."""
    unit = max(4, 2 ** (size.bit_length() - 3))
    return -(-size // unit) * unit


@dataclass(frozen=True)
class PRD(_Iterative):
    """Projected replicator dynamics: the average of a path that keeps `gamma` on every strategy.

    With no `dt` the step is 0.01 / the payoff range.
    """

    dt: float | None = None
    gamma: float = 1e-6

    def __call__(self, game: MetaGame, warm_start: Any = None) -> Solution:
        return self._run(game, "projected_replicator", **self._settings(game))

    def _settings(self, game: MetaGame) -> dict[str, float]:
        if not 0 <= self.gamma * max(game.shape) < 1 or (self.dt is not None and self.dt <= 0):
            raise ValueError(f"dt must be above 0, and gamma from 0 to under 1/{max(game.shape)}")
        return {"dt": 0.01 if self.dt is None else self.dt * game.scale, "gamma": self.gamma}


@dataclass(frozen=True)
class RRD(PRD):
    """Regularised replicator dynamics: the same path, stopped once NashConv is small enough.

    That is `threshold`, in the payoffs' units, or else `tolerance` times the payoff range.
    """

    tolerance: float = 0.03
    threshold: float | None = None

    def __call__(self, game: MetaGame, warm_start: Any = None) -> Solution:
        share = self.tolerance if self.threshold is None else self.threshold / game.scale
        solution = self._run(
            game, "regularised_replicator", threshold=share, **self._settings(game)
        )
        return replace(solution, converged=solution.gap <= (share + 1e-12) * game.scale)


@dataclass(frozen=True)
class RegretMatching(_Iterative):
    """The average play of regret matching+, or with `plus=false` of plain regret matching."""

    plus: bool = True

    def __call__(self, game: MetaGame, warm_start: Any = None) -> Solution:
        return self._run(game, "regret_matching", plus=self.plus)


@dataclass(frozen=True)
class FictitiousPlay(_Iterative):
    """The average of best replies to the average so far, within the table."""

    def __call__(self, game: MetaGame, warm_start: Any = None) -> Solution:
        return self._run(game, "fictitious_play")
