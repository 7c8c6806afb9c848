"""The game of one round, with the solutions that learners are told."""

from functools import cached_property
from typing import Any

import numpy as np

from psro.envs import MatrixGame, RepeatedGame
from psro.envs.repeated import STAGES
from psro.metasolvers import MetaGame, Nash, Solution, bimatrix, zero_sum
from psro.metasolvers.base import Floats, by_strategy
from psro.oracles.repeated.base import Security


class Stage:
    """From a `MatrixGame`, or the stage of a `RepeatedGame`. It solves only when asked."""

    def __init__(self, game: Any) -> None:
        if isinstance(game, RepeatedGame):
            if (game.rounds, game.recall) != (RepeatedGame.rounds, RepeatedGame.recall):
                raise ValueError(
                    "learners play one long match, whatever env.rounds and env.recall; leave those "
                    "out, and set `rounds` beside the learners"
                )
            named = isinstance(game.payoffs, str)
            game = MatrixGame(STAGES[str(game.payoffs)][0] if named else game.payoffs)
        if not isinstance(game, MatrixGame):
            raise ValueError(
                "it needs a matrix game: env=repeated with env.payoffs=NAME, env=matrix, or a "
                "payoff file"
            )
        self.game = MetaGame(game.payoffs)
        self.payoffs, self.shape = self.game.payoffs, self.game.shape
        self._security: dict[int, Security] = {}

    def table(self, seat: int, paid: int | None = None) -> Floats:
        return by_strategy(self.payoffs[seat if paid is None else paid], seat)

    def security(self, seat: int) -> Security:
        if seat not in self._security:
            own, others, _ = zero_sum.solve(table := self.table(seat))
            self._security[seat] = Security(float((own @ table).min()), own, others)
        return self._security[seat]

    @cached_property
    def equilibrium(self) -> list[Floats]:
        """`Nash`'s; or in a small game of two, the best of any that both players prefer."""
        found = Nash()(self.game)
        if not found.converged:
            raise ValueError(
                f"no equilibrium was found (NashConv {found.gap:.2g}); use a smaller game"
            )
        if bimatrix.is_small(self.game) and not self.game.is_constant_sum():
            better = [other for other in self._undominated if self._dominates(other, found)]
            found = max(better, key=lambda other: other.values.sum(), default=found)
        return list(found.marginals)

    def self_play_values(self) -> Floats:
        """The least that each of two players gets in an equilibrium that no other dominates."""
        if self.game.is_constant_sum():
            return np.array([self.security(seat).value for seat in range(2)])
        return np.asarray(np.min([solution.values for solution in self._undominated], 0))

    @cached_property
    def _undominated(self) -> list[Solution]:
        kept: list[Solution] = []
        for solution in sorted(bimatrix.equilibria(self.game), key=lambda x: -x.values.sum()):
            if not any(self._dominates(other, solution) for other in kept):
                kept.append(solution)
        return kept

    def _dominates(self, one: Solution, other: Solution) -> bool:
        gains = (one.values - other.values) / self.game.scale
        return bool(gains.min() > -1e-6 and gains.max() > 1e-5)
