"""The Bradley-Terry model behind Elo ratings: the fit, its regularisation and its intervals.

Strengths are in log odds: agent i scores sigmoid(s[i] - s[j]) against j on average.
"""

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from psro.metasolvers.base import Floats

# An agent is provisional with fewer games than this, and than this share of a typical agent's.
PROVISIONAL_GAMES, PROVISIONAL_SHARE = 30, 1 / 3
PRIOR_SD_RANGE = (0.05, 0.8)  # of a provisional agent's strength
# The virtual draws for each agent in the two fits that bound an interval.
INTERVAL_DRAWS = (0.1, 1.0)
MAX_NEWTON_STEPS = 200


class Fit(NamedTuple):
    strengths: Floats
    has_virtual_draws: bool
    is_shrunk: Any  # the mask of the provisional agents that the prior lowered


@dataclass(frozen=True)
class Model:
    """`wins[i, j]` of `games[i, j]`, with a draw as half a win. The diagonals are 0.

    `anchors` holds the fixed strengths, and NaN for the free ones. With none, the mean is 0. Every
    agent must be connected to an anchor, or with none to every other agent.
    """

    wins: Floats
    games: Floats
    anchors: Floats

    def fit(self) -> Fit:
        """The maximum-likelihood strengths, regularised where the games do not determine them."""
        model = self.add_virtual_draws(1.0)
        strengths = model.maximise_likelihood()
        counts = self.games.sum(1)
        threshold = min(PROVISIONAL_GAMES, PROVISIONAL_SHARE * (counts @ counts) / counts.sum())
        is_provisional = (counts < threshold) & np.isnan(self.anchors)
        is_established = counts >= threshold
        is_shrunk = is_provisional & (strengths > strengths[is_established].mean() + 1e-9)
        if is_shrunk.any():
            sd = np.clip(strengths[is_established].std(), *PRIOR_SD_RANGE)
            precisions = is_shrunk * (1 - (counts / threshold) ** 4) / sd**2
            strengths = model.maximise_likelihood(strengths, precisions, is_established)
        return Fit(strengths, model is not self, is_shrunk)

    def add_virtual_draws(self, count: float) -> Model:
        """A model whose likelihood has a maximum; `self` if it has one already.

        There is none if a group never lost to the rest (Ford 1957). Each agent then gets at least
        `count` draws over its pairings, of which only those between such groups are added.
        """
        from scipy.sparse.csgraph import connected_components

        is_anchor = ~np.isnan(self.anchors)
        beats = (self.wins > 0) | np.outer(is_anchor, is_anchor)
        group_count, groups = connected_components(beats, connection="strong")
        if group_count == 1:
            return self
        has_met = self.games > 0
        shares = count / np.maximum(has_met.sum(1), 1)
        draws = np.maximum.outer(shares, shares) * (has_met & (groups[:, None] != groups))
        return replace(self, wins=self.wins + draws / 2, games=self.games + draws)

    def maximise_likelihood(
        self, start: Floats | None = None, precisions: Any = 0.0, is_reference: Any = None
    ) -> Floats:
        """Newton's method. `precisions` are of a normal prior at the mean of `is_reference`."""
        is_free = np.isnan(self.anchors)
        if start is None:
            start = np.where(
                is_free, 0 if is_free.all() else np.nanmean(self.anchors), self.anchors
            )
        strengths, has_met = start.copy(), self.games > 0
        for _ in range(MAX_NEWTON_STEPS):
            expected, information = self._evaluate(strengths)
            gradient = (self.wins - self.games * expected).sum(1)
            if is_reference is not None:
                # The prior acts on each strength minus the reference mean, so a shift is free.
                reference = is_reference / is_reference.sum()
                pull = precisions * (strengths - reference @ strengths)
                gradient -= pull - reference * pull.sum()
                cross = np.outer(precisions, reference)
                information += np.diag(precisions) - cross - cross.T
                information += precisions.sum() * np.outer(reference, reference)
            step = np.zeros(len(strengths))
            step[is_free] = np.linalg.solve(self._make_definite(information), gradient[is_free])
            strengths += step / max(1, np.abs(step[:, None] - step)[has_met].max(initial=0) / 2)
            if np.abs(step).max() < 1e-8:
                return strengths - strengths.mean() * is_free.all()
        raise ArithmeticError(f"the Elo ratings did not converge in {MAX_NEWTON_STEPS} steps")

    def compute_intervals(self, fit: Fit, confidence: float, dispersion: float) -> Floats:
        """Wald intervals [agents, 2], with the variance of a game scaled by `dispersion`.

        Where the likelihood has no maximum, each spans those of a weakly and a strongly regularised
        fit. The prior on provisional agents does not narrow them.
        """
        quantile, is_free = NormalDist().inv_cdf((1 + confidence) / 2), np.isnan(self.anchors)
        bounds = [fit.strengths]
        for count in INTERVAL_DRAWS if fit.has_virtual_draws else (0,):
            model = self.add_virtual_draws(count) if count else self
            strengths = model.maximise_likelihood(fit.strengths)
            covariance = np.linalg.inv(self._make_definite(model._evaluate(strengths)[1]))
            variances = np.zeros(len(strengths))
            variances[is_free] = covariance.diagonal()
            if is_free.all():  # of each strength minus the mean
                variances += covariance.mean() - 2 * covariance.mean(1)
            margins = quantile * np.sqrt(dispersion * variances.clip(0))
            bounds += [strengths - margins, strengths + margins]
        return np.stack([np.min(bounds, 0), np.max(bounds, 0)], 1)

    def _evaluate(self, strengths: Floats) -> tuple[Floats, Floats]:
        """The expected scores, and the Fisher information."""
        expected = 0.5 + 0.5 * np.tanh((strengths[:, None] - strengths) / 2)
        weights = self.games * expected * (1 - expected)
        return expected, np.diag(weights.sum(1)) - weights

    def _make_definite(self, information: Floats) -> Floats:
        """The block of the free agents. With no anchor, a constant removes the null space."""
        is_free = np.isnan(self.anchors)
        if is_free.all():
            return information + information.trace() / information.size
        return information[np.ix_(is_free, is_free)]


def find_rated_agents(games: Floats, is_anchor: Any) -> Any:
    """The mask of the agents connected to an anchor; with none, of the largest connected group."""
    from scipy.sparse.csgraph import connected_components

    groups = connected_components(games > 0)[1]
    if is_anchor.any():
        return np.isin(groups, groups[is_anchor])
    sizes, game_counts = np.bincount(groups), np.bincount(groups, games.sum(1))
    return groups == np.lexsort((-game_counts, -sizes))[0]
