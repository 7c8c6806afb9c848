"""The answer of a method that learns a game's structure, and its measures."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from psro.envs import Simulation
from psro.errors import InputError, RunError, explain
from psro.metasolvers.base import Floats, Ints
from psro.metasolvers.compact import Samples, cell_means, gains

TREMBLE = 0.05  # while regret is estimated, no action is rarer than this share of uniform play


@dataclass(frozen=True, eq=False)
class LearnedStructure:
    """A mixture for each player, with the roles or the graph that it was found under."""

    game: Simulation = field(repr=False)
    profile: Floats  # [players, actions]
    roles: Ints | None = None  # [players]
    edges: Ints | None = None  # rows of (player, neighbour)

    def __post_init__(self) -> None:
        players, actions = self.profile.shape
        if not isinstance(self.game, Simulation) or self.profile.shape != (
            self.game.players,
            self.game.actions,
        ):
            raise InputError(f"env must be a Simulation of {players} players and {actions} actions")

    @property
    def graph(self) -> NDArray[np.bool_] | None:
        """`graph[i, j]` says that j's action moves i's payoff."""
        if self.edges is None:
            return None
        graph = np.zeros((self.game.players,) * 2, bool)
        graph[*self.edges.T] = True
        return graph

    def evaluate(self, queries: int = 4096, seed: int = 0) -> dict[str, Any]:
        """Exact measures if the true game is known, and else estimates from fresh `queries`."""
        if self.game.deviation_payoffs:
            return self.measures()
        rng, batch = np.random.default_rng(seed), self.game.batch or 1
        joint = self.checks(queries, rng)
        try:
            paid = [self.game.query(joint[i : i + batch], rng) for i in range(0, queries, batch)]
        except Exception as error:
            raise RunError(f"the simulator failed: {explain(error)}") from error
        return self.measures(Samples(joint, np.concatenate(paid)))

    def checks(self, count: int, rng: np.random.Generator) -> Ints:
        """Joint actions whose payoffs `measures` can estimate regret from."""
        return draw(np.maximum(self.profile, TREMBLE / self.game.actions), count, rng)

    def measures(self, checks: Samples | None = None) -> dict[str, Any]:
        game, found = self.game, self._estimates(checks) if checks else {}
        if game.deviation_payoffs:
            best = np.maximum(gains(game.earned(self.profile), self.profile).max(1), 0)
            found |= {"regret": best.max(), "nash_conv": best.sum(), "exploitability": best.mean()}
        if self.roles is not None and game.roles is not None:
            found["structure_score"] = adjusted_rand_index(self.roles, game.roles)
        if (graph := self.graph) is not None and game.graph is not None:
            found["structure_score"] = edge_f1(graph, game.graph)
        return {key: float(value) for key, value in found.items()}

    def _estimates(self, checks: Samples) -> dict[str, Any]:
        """From each player's own mean payoffs, so that a wrong structure cannot flatter them."""
        shape, size = self.profile.shape, self.profile.size
        cells = np.arange(shape[0]) * shape[1] + checks.joint
        means, counts = cell_means(cells, checks.payoffs, size)
        noise = (checks.payoffs - means[cells]).var(0)[:, None] / np.maximum(counts, 1).reshape(
            shape
        )
        seen = counts.reshape(shape) > 0
        x = self.profile * seen / (self.profile * seen).sum(1, keepdims=True).clip(1e-300)
        gained = np.where(seen, gains(means.reshape(shape), x), 0)
        variances = (1 - 2 * x) * noise + (x**2 * noise).sum(1, keepdims=True)
        # The largest of so many errors rarely passes this many standard deviations.
        margins = np.sqrt(2 * np.log(20 * size) * np.maximum(variances, 0))
        return {
            "regret_estimate": max(gained.max(), 0),
            "regret_low_estimate": max((gained - margins).max(), 0),
        }


def draw(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Joint actions [count, players], each player's in proportion to its row of `weights`."""
    points, joint = rng.random((count, len(weights))), np.zeros((count, len(weights)), np.int8)
    for bound in (weights.cumsum(1) / weights.sum(1, keepdims=True)).T[:-1]:
        joint += points >= bound
    return joint


def adjusted_rand_index(first: ArrayLike, second: ArrayLike) -> float:
    """1 if two labellings group the players alike, and about 0 if they agree only by chance."""
    a, b = (np.unique(np.asarray(labels), return_inverse=True)[1] for labels in (first, second))
    both, left, right = ((n * (n - 1)).sum() / 2 for n in map(_sizes, (a * len(a) + b, a, b)))
    chance, most = left * right / (len(a) * (len(a) - 1) / 2), (left + right) / 2
    return float((both - chance) / (most - chance)) if most > chance else 1.0


def edge_f1(found: NDArray[np.bool_], truth: ArrayLike) -> float:
    """Over directed edges between different players."""
    real = np.asarray(truth, bool) & ~np.eye(len(found), dtype=bool)
    total = found.sum() + real.sum()
    return float(2 * (found & real).sum() / total) if total else 1.0


def _sizes(labels: Ints) -> Ints:
    return np.unique(labels, return_counts=True)[1]
