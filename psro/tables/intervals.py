"""Confidence intervals for any rating method, from tables drawn around the observed one.

Resampling the matches gives no width to a pairing whose few matches ended alike, and a rating
such as an alpha-Rank mass is far from linear in the table. So an interval spans the point estimate
and the percentile intervals of two families of tables:

- In the first, each pairing is drawn on its own from its posterior.
- In the second, each is drawn around its observed mean, and the cyclic part of the table is then
  shrunk as far as the matches allow. Independent noise makes cycles, so the first family seldom
  holds a transitive table, even when the true one is.

No draw is an exact tie, and some ratings jump there. So while the matches do not rule out that all
agents are equal, the interval also spans the ratings of that table.
"""

from collections.abc import Callable

import numpy as np

from psro.metasolvers.base import Floats
from psro.tables.results import Results

POOLED_DEGREES = 4  # how many matches the pooled variance is worth in a pairing's own


class TableSampler:
    """Draws tables of mean payoffs. Arrays have an entry for each pair of distinct agents."""

    def __init__(self, results: Results, rng: np.random.Generator) -> None:
        self._rng, self._size = rng, results.size
        self._pairs = np.triu_indices(results.size, 1)
        self._results, self._counts = results, results.played[self._pairs]
        self._diagonal = results.mean_payoffs().diagonal()
        own, other = results.payoffs.T
        margins, levels = (own - other) / 2, (own + other) / 2
        self._margins, margin_squares = self._summarise(margins, -margins)
        self._levels, level_squares = self._summarise(levels, levels)
        self._row_counts = results.count_rows()[self._pairs]
        self._level_variances = self._estimate_variances(level_squares)
        self._stake = results.get_stake()
        if self._stake:
            self._effective_counts = self._counts / results.estimate_dispersion()
            self._wins = self._effective_counts * (1 + self._margins / self._stake).clip(0, 2) / 2
            rates = (self._wins + 2) / (self._effective_counts + 4)  # Agresti and Coull's
            self._variances = 4 * self._stake**2 * rates * (1 - rates) / self._effective_counts
        else:
            # Few matches that all ended alike do not show that there is no noise.
            scale = float(np.mean(self._margins**2))
            if margin_squares.sum() <= 1e-20 * scale:
                margin_squares = np.full_like(margin_squares, scale / len(margin_squares))
            self._variances = self._estimate_variances(margin_squares)
        cyclic = self._margins - self._project_transitive(self._margins)
        self._cyclic_scale = self._estimate_scale(cyclic, len(cyclic) - self._size + 1)

    def draw_table(self, is_smoothed: bool) -> Floats:
        """The row player's mean payoffs, from the first or the second family."""
        rng, stake = self._rng, self._stake
        if not stake:
            margins = self._margins + self._draw_errors(self._variances)
        elif is_smoothed:
            margins = rng.normal(self._margins, np.sqrt(self._variances))
        else:
            losses = self._effective_counts - self._wins
            margins = stake * (2 * rng.beta(self._wins + 0.5, losses + 0.5) - 1)
        if is_smoothed:
            transitive = self._project_transitive(margins)
            margins = transitive + self._cyclic_scale * (margins - transitive)
        if stake:
            margins = margins.clip(-stake, stake)
        return self._build_table(self._levels + self._draw_errors(self._level_variances), margins)

    def build_tied_table(self) -> Floats | None:
        """The table with no margins; None if a chi-squared test of the mean margins rejects it."""
        transitive = self._project_transitive(self._margins)
        if self._cyclic_scale or self._estimate_scale(transitive, self._size - 1):
            return None
        return self._build_table(self._levels, 0 * self._margins)

    def _build_table(self, levels: Floats, margins: Floats) -> Floats:
        table = np.diag(self._diagonal)
        table[self._pairs], table.T[self._pairs] = levels + margins, levels - margins
        return table

    def _summarise(self, own: Floats, other: Floats) -> tuple[Floats, Floats]:
        """Each pairing's mean, and its sum of squared deviations."""
        results = self._results
        means = results.sum_by_pair(own, other) / np.maximum(results.played, 1e-300)
        squares = (own - means[results.first, results.second]) ** 2
        return means[self._pairs], results.sum_by_pair(squares, squares)[self._pairs]

    def _estimate_variances(self, squares: Floats) -> Floats:
        """Of each pairing's mean, with its sample variance shrunk to the pooled one."""
        degrees = self._counts * (1 - 1 / self._row_counts)
        pooled = squares.sum() / degrees.sum()
        return (squares + POOLED_DEGREES * pooled) / (degrees + POOLED_DEGREES) / self._counts

    def _draw_errors(self, variances: Floats) -> Floats:
        """Student's t, whose tails allow for the error in `variances`."""
        degrees = self._row_counts - 1
        degrees = np.minimum(degrees + POOLED_DEGREES, degrees.sum())
        return np.sqrt(variances) * self._rng.standard_t(degrees)

    def _project_transitive(self, margins: Floats) -> Floats:
        first, second = self._pairs
        totals = np.bincount(first, margins, self._size) - np.bincount(second, margins, self._size)
        return (totals[first] - totals[second]) / self._size

    def _estimate_scale(self, component: Floats, degrees: int) -> float:
        """A 97.5% lower bound on the share of the norm of `component` that is not noise."""
        from scipy.special import chdtri

        if not (degrees and component.any()):
            return 0.0
        noise = self._variances.mean() * chdtri(degrees, 0.025)
        return float(np.sqrt(max(0, 1 - noise / (component @ component))))


def compute_intervals(
    rate_game: Callable[[Floats], Floats],
    estimates: Floats,
    results: Results,
    sample_count: int,
    confidence: float,
    seed: int,
) -> Floats:
    """Intervals [agents, 2] around `estimates`. `rate_game` rates payoffs [2, agents, agents]."""
    sampler, tail = TableSampler(results, np.random.default_rng(seed)), (1 - confidence) / 2
    bounds = [estimates]
    if (tied := sampler.build_tied_table()) is not None:
        bounds.append(rate_game(results.build_game(tied)))
    for is_smoothed in (False, True):
        tables = (sampler.draw_table(is_smoothed) for _ in range((sample_count + 1) // 2))
        samples = [rate_game(results.build_game(table)) for table in tables]
        # The k-th of n samples has k / (n + 1) of the distribution below it, on average.
        bounds += list(np.quantile(samples, [tail, 1 - tail], axis=0, method="weibull"))
    return np.stack([np.min(bounds, 0), np.max(bounds, 0)], 1)
