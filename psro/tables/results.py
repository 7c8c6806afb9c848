"""Agents' results against each other: one per pairing, or one per match."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from psro.metasolvers.base import Floats, Ints

LOGIT_CLIP = 1e-3  # win rates are kept this far from 0 and 1
GAMES_PER_RATE = 100  # what a win rate with no count stands for
PRIOR_DECISIVE_GAMES = 8


@dataclass(frozen=True)
class Results:
    """In row k, agent `first[k]` got `payoffs[k, 0]` and agent `second[k]` got `payoffs[k, 1]`."""

    size: int
    first: Ints
    second: Ints
    payoffs: Floats
    scores: Floats  # the first agent's, from 0 for a loss to 1 for a win
    weights: Floats
    are_matches: bool
    logits: bool = False

    def sum_by_pair(self, own: Floats, other: Floats) -> Floats:
        """Sum over each ordered pair of agents, from whichever side a row was written."""

        def forward(values: Floats) -> Any:
            cells = self.first * self.size + self.second
            return np.bincount(cells, values * self.weights, self.size**2).reshape(self.size, -1)

        return forward(own) + forward(other).T

    @cached_property
    def played(self) -> Floats:
        ones = np.ones(len(self.first))
        return self.sum_by_pair(ones, ones)

    def count_rows(self) -> Floats:
        """As `played`, but a row of weight below 1 counts as a whole match."""
        ones = 1 / np.clip(self.weights, 1e-300, 1) * (self.weights > 0)
        return self.sum_by_pair(ones, ones).round(9)

    def get_stake(self) -> float | None:
        """Half the margin of a win, if every row is a win, a draw or a loss at one stake."""
        margins = np.abs(self.payoffs[:, 0] - self.payoffs[:, 1]) / 2
        if np.array_equal(self.payoffs[:, 0], self.scores) and margins.max() <= 0.5:
            return 0.5
        stake = float(margins.max())
        return stake if stake and np.isin(margins, (0, stake)).all() else None

    def estimate_dispersion(self) -> float:
        """The variance of a match's score over p(1 - p), which draws make less than 1."""
        weights = self.weights * (self.first != self.second)
        rates = np.nan_to_num(self.win_rates()[self.first, self.second])
        within = weights @ (self.scores - rates) ** 2
        # Add the variance between few matches that their own mean absorbs, and a prior of no draws.
        absorbed = np.count_nonzero(np.triu(self.played, 1)) / 4 + PRIOR_DECISIVE_GAMES / 4
        return float((within + absorbed) / (weights @ (rates * (1 - rates)) + absorbed))

    def _means(self, own: Floats, other: Floats) -> Floats:
        """NaN for a pairing with no result, except that an agent draws with itself."""
        with np.errstate(invalid="ignore"):
            means = self.sum_by_pair(own, other) / self.played
        unplayed = np.flatnonzero(self.played.diagonal() == 0)
        means[unplayed, unplayed] = np.average(own + other, weights=self.weights) / 2
        return means

    def win_rates(self) -> Floats:
        return self._means(self.scores, 1 - self.scores)

    def games(self) -> Floats:
        counted = self.are_matches or (self.weights != 1).any()
        return self.played if counted else np.where(self.played > 0, GAMES_PER_RATE, 0.0)

    def table(self) -> Floats:
        """The symmetric game [2, size, size]."""
        return self.build_game(self.mean_payoffs())

    def mean_payoffs(self) -> Floats:
        return self._means(*self.payoffs.T)

    def build_game(self, row: Floats) -> Floats:
        """The symmetric game in which the row player's mean payoffs are `row`."""
        if self.logits:
            rates = np.clip(row, LOGIT_CLIP, 1 - LOGIT_CLIP)
            row = np.log(rates) - np.log(rates.T)
        return np.stack([row, row.T])

    def missing(self) -> Ints:
        """The pairs of agents [pairs, 2] with no result."""
        return np.argwhere(np.triu(self.played == 0, 1))
