"""Correlated and coarse correlated equilibria (Marris et al. 2021)."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np

from psro.metasolvers import dominance, entropy, gini, zero_sum
from psro.metasolvers.base import Floats, MetaGame, Solution, one_thread, outer
from psro.metasolvers.deviations import TOLERANCE, Deviations, Mask


@dataclass(frozen=True)
class CCE:
    """A coarse correlated equilibrium: nobody gains more than `epsilon` by opting out.

    Of those, the one of maximum Gini impurity, entropy or welfare. The first two are unique, and
    treat a strategy with a count as that many copies.
    """

    objective: Literal["gini", "entropy", "welfare"] = "gini"
    epsilon: float = 0.0
    conditional: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.conditional and self.epsilon < 0:
            raise ValueError("epsilon must be 0 or more")

    @one_thread()
    def __call__(self, game: MetaGame, warm_start: Any = None) -> Solution:
        deviations = Deviations(game, self.conditional, self.epsilon)
        joint, warm_start = self._solve(game, deviations, warm_start)
        violation = deviations.gains(joint / joint.sum()).max() if joint.any() else np.inf
        converged = bool(violation <= 100 * TOLERANCE)
        if self.epsilon < 0 and not converged:
            raise ValueError(f"no equilibrium was found with epsilon={self.epsilon}; raise it")
        joint = joint if joint.any() else np.ones(joint.shape)
        solution = Solution.correlated(game, joint.reshape(game.shape), self.conditional)
        return replace(solution, converged=converged, warm_start=warm_start)

    def _solve(self, game: MetaGame, deviations: Deviations, warm_start: Any) -> tuple[Floats, Any]:
        constant_sum, weights = game.is_constant_sum(), outer(game.counts)
        if self.objective == "welfare" and not constant_sum:  # otherwise all tie, and Gini decides
            from psro.metasolvers import welfare  # SciPy's optimisers are slow to import

            profiles = self._find_support(deviations).ravel()
            return welfare.solve(deviations, game.payoffs.sum(0).ravel(), profiles), None
        objective = entropy if self.objective == "entropy" else gini

        if constant_sum and game.num_players == 2 and self.epsilon == 0:
            # Both marginals are optimal mixtures here, and under CE so is every conditional
            # (Forges 1990). The product of the best two is then the best joint, except for Gini
            # under CCE.
            optima = zero_sum.Optima(game)
            if objective is entropy:
                return outer(optima.select(entropy.maximise)), None
            if self.conditional:
                return outer(optima.select(gini.project)), None
            if optima.are_unique():
                joint, support = np.zeros(game.shape), np.ix_(*optima.replies)
                x, y = map(np.extract, optima.replies, optima.mixtures)
                joint[support] = gini.couple(x, y, optima.surplus[support], weights[support])
                if deviations.gains(joint).max() <= TOLERANCE:
                    return joint, None
            weights = weights * outer(optima.replies)

        weights = weights * self._find_support(deviations)
        start = np.zeros(deviations.size)
        for new, old in zip(deviations.split(start), warm_start or (), strict=False):
            new[tuple(map(slice, old.shape))] = old
        joint, multipliers = objective.solve(deviations, weights.ravel(), start)
        return joint, deviations.split(multipliers)

    def _find_support(self, deviations: Deviations) -> Mask:
        if self.conditional and self.epsilon == 0:
            return dominance.find_support(deviations)
        return np.ones(deviations.shape, bool)


@dataclass(frozen=True)
class CE(CCE):
    """A correlated equilibrium: nobody gains more than `epsilon` by disobeying a recommendation."""

    conditional: ClassVar[bool] = True
