"""Games of many players that are held without their payoff table, and their Nash equilibria.

A profile is an array [rows, actions] of mixtures. A row is a player, or all players of one role.
"""

import itertools
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, minimize

from psro.metasolvers.base import Floats, Ints, one_thread
from psro.metasolvers.complementarity import Search
from psro.metasolvers.logit import MAX_STRATEGIES


class Samples(NamedTuple):
    """Joint actions and what they paid, both [count, players]."""

    joint: Ints
    payoffs: Floats


class Equilibrium(NamedTuple):
    profile: Floats
    regret: float  # the largest gain from a deviation
    converged: bool


class CompactGame(ABC):
    rows: int
    actions: int

    @abstractmethod
    def deviation_payoffs(self, profile: Floats) -> Floats:
        """What each row's actions earn when everyone else follows `profile`."""

    @abstractmethod
    def slopes(self, profile: Floats) -> Floats:
        """The derivatives of `deviation_payoffs`, [rows, actions, rows, actions]."""

    def regret(self, profile: Floats) -> float:
        return max(float(gains(self.deviation_payoffs(profile), profile).max()), 0.0)

    @one_thread()
    def solve(
        self,
        start: ArrayLike | None = None,
        tolerance: float = 1e-3,
        tries: int | None = None,
        seed: int = 0,
    ) -> Equilibrium:
        """The first profile with a regret within `tolerance`, or the best of `tries`.

        The search begins at `start`. `tolerance` is a share of a typical payoff difference; after
        an eighth of the tries, ten times as much will do. By default a larger game gets fewer.
        """
        check_strategies(self.rows, self.actions)
        uniform = np.full((self.rows, self.actions), 1 / self.actions)
        if tries is not None and tries < 1:
            raise ValueError(f"tries must be 1 or more, not {tries}")
        best = uniform if start is None else np.asarray(start, np.float64)
        if best.shape != uniform.shape or best.min() < 0 or not np.allclose(best.sum(1), 1):
            raise ValueError(f"start must hold mixtures, in the shape {list(uniform.shape)}")
        if tries is None:
            tries = int(np.clip(2e7 / (self.rows * (self.actions - 1)) ** 2, 10, 2000))
        corners = [np.tile(pure, (self.rows, 1)) for pure in np.eye(self.actions)]
        ranges = np.ptp([self.deviation_payoffs(x) for x in (best, *corners)], axis=2)
        unit, lowest = float(np.sqrt((ranges**2).mean())) or 1.0, self.regret(best)
        minima = Search(self, unit).minima(best, np.random.default_rng(seed))
        for number, profile in enumerate(itertools.islice(minima, tries), 1):
            if (regret := self.regret(profile)) < lowest:
                best, lowest = profile, regret
            if lowest <= tolerance * unit:
                return Equilibrium(best, lowest, True)
            if 8 * number > tries and lowest <= 10 * tolerance * unit:
                break
        best = min(best, self._level(best, unit), key=self.regret)
        return Equilibrium(best, lowest := self.regret(best), lowest <= tolerance * unit)

    def _level(self, profile: Floats, unit: float) -> Floats:
        """Share the regret that is left among more players, by descending a norm of the gains."""

        def norm(point: Floats) -> tuple[float, Floats]:
            weights = point.reshape(profile.shape) + 1e-12
            totals = weights.sum(1, keepdims=True)
            x = weights / totals
            earned = self.deviation_payoffs(x)
            gained = np.maximum(gains(earned, x), 0) / unit + 1e-12
            size = (gained**6).sum() ** (1 / 6)
            pulls = (gained / size) ** 5 / unit
            own = pulls.sum(1, keepdims=True)
            slope = np.tensordot(pulls - own * x, self.slopes(x), 2) - own * earned
            return size, (gains(slope, x) / totals).ravel()

        limits = {"bounds": Bounds(0), "options": {"maxfun": 500}}
        found = minimize(norm, profile.ravel(), jac=True, method="L-BFGS-B", **limits)
        weights = found.x.reshape(profile.shape) + 1e-12
        return weights / weights.sum(1, keepdims=True)


def gains(earned: Floats, profile: Floats) -> Floats:
    """What each action earns above its player's mixture."""
    return earned - (earned * profile).sum(1, keepdims=True)


def check_strategies(rows: int, actions: int) -> None:
    if rows * actions > MAX_STRATEGIES:
        raise ValueError(
            f"the solver takes up to {MAX_STRATEGIES:,} actions of all players or roles together, "
            f"not {rows} x {actions}; group the players into fewer roles"
        )


def cell_means(cells: Ints, payoffs: Floats, size: int) -> tuple[Floats, Floats]:
    """The mean payoff in each of `size` cells, or 0 in an empty one, and how many each holds."""
    counts = np.bincount(cells.ravel(), minlength=size).astype(float)
    return np.bincount(cells.ravel(), payoffs.ravel(), size) / np.maximum(counts, 1), counts
