"""A game known only through a payoff function, which may be noisy."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from psro.metasolvers.base import Floats, Ints, Solution

MAX_QUERIES = 2_000_000  # joint actions in one call


class Simulator:
    """`payoffs` maps joint actions [batch, players] to each player's payoff [batch, players].

    `shape` gives each player's number of actions. The whole tensor is never held.
    """

    def __init__(self, payoffs: Callable[[Ints], ArrayLike], shape: Sequence[int]) -> None:
        self._payoffs, self.shape, self.num_players = payoffs, tuple(shape), len(shape)
        self._pairs = list(itertools.combinations(range(self.num_players), 2))
        sizes = [self.shape[i] * self.shape[j] for i, j in self._pairs]
        if self.num_players < 2 or min(self.shape) < 1 or sum(sizes) > MAX_QUERIES:
            raise ValueError(
                "a simulator needs 2 or more players, each with an action, and at most "
                f"{MAX_QUERIES:,} pairs of two players' actions"
            )
        self._ends = np.cumsum(sizes)
        # Every pair of two players' actions, with -1 where the rest play a sampled action.
        self._template = np.full((sum(sizes), self.num_players), -1, np.int32)
        for (i, j), rows in zip(
            self._pairs, np.split(self._template, self._ends[:-1]), strict=True
        ):
            rows[:, i], rows[:, j] = np.divmod(np.arange(len(rows)), self.shape[j])
        self.queries = 0

    def query(self, profiles: Ints) -> Floats:
        payoffs = np.asarray(self._payoffs(profiles), np.float64)
        self.queries += len(profiles)
        if payoffs.shape != profiles.shape:
            raise ValueError(
                f"the payoff function gave the shape {list(payoffs.shape)} for joint actions of "
                f"the shape {list(profiles.shape)}; it must give a payoff for each action"
            )
        if not np.isfinite(payoffs).all():
            profile = profiles[np.isfinite(payoffs).all(1).argmin()].tolist()
            raise ValueError(f"the payoff function gave a payoff that is not finite for {profile}")
        return payoffs

    def draw(self, marginals: Sequence[Floats], count: int, rng: np.random.Generator) -> Ints:
        """Joint actions [count, players]."""
        points = rng.random((self.num_players, count))
        actions = [
            np.cumsum(x)[:-1].searchsorted(u) for x, u in zip(marginals, points, strict=True)
        ]
        return np.stack(actions, 1).astype(np.int32)

    def sample_pairwise_payoffs(
        self, marginals: Sequence[Floats], rng: np.random.Generator
    ) -> dict[tuple[int, int], Floats]:
        """An unbiased estimate of `MetaGame.pairwise_payoffs`, from one draw per pair."""
        drawn = self.draw(marginals, len(self._pairs), rng)
        rest = np.repeat(drawn, np.diff(self._ends, prepend=0), 0)
        payoffs = self.query(np.where(self._template < 0, rest, self._template))
        blocks = {}
        for (i, j), rows in zip(self._pairs, np.split(payoffs, self._ends[:-1]), strict=True):
            table = rows.reshape(self.shape[i], self.shape[j], -1)
            blocks[i, j], blocks[j, i] = table[..., i], table[..., j].T
        return blocks

    def estimate(
        self, marginals: Sequence[Floats], samples: int, rng: np.random.Generator
    ) -> Solution:
        """These mixtures with their values and NashConv, from fresh samples.

        The best deviation is the best in the sample, so the gap errs on the high side.
        """
        gap, values = 0.0, np.empty(self.num_players)
        for player, (mixture, n) in enumerate(zip(marginals, self.shape, strict=True)):
            earned, batch = np.zeros(n), max(1, 2**16 // n)
            for start in range(0, samples, batch):
                profiles = np.repeat(self.draw(marginals, min(batch, samples - start), rng), n, 0)
                profiles[:, player] = np.arange(len(profiles)) % n
                earned += self.query(profiles)[:, player].reshape(-1, n).sum(0) / samples
            values[player] = earned @ mixture
            gap += earned.max() - values[player]
        return Solution(tuple(marginals), None, values, float(gap), "nash_conv_estimate")
