"""PSRO with a self-play arm, the *anchor*.

Learned responses stop finding gains long before a mixture of them is near equilibrium. The anchor
circles it by magnetic mirror descent, and the answer is mostly the average of its recent policies.
"""

from collections.abc import Sequence, Set
from dataclasses import replace
from functools import partial
from operator import call
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from psro.envs import spec
from psro.envs.tree import Floats
from psro.errors import InputError
from psro.metasolvers.base import MetaGame, Solution, by_strategy, run_solver
from psro.methods import ongoing
from psro.methods.base import Progress, Setup
from psro.methods.ongoing import HalfLife
from psro.methods.psro import PSRO
from psro.methods.psro_state import State
from psro.methods.responses import Response
from psro.methods.self_play import Magnetic, Rate
from psro.oracles import Policy, Task
from psro.oracles.exact import Exact
from psro.oracles.neural import Few, Neural, Positive, Share, Weight
from psro.oracles.preference import PBR
from psro.oracles.regularised import MagneticDescent
from psro.oracles.sharding import side_by_side
from psro.oracles.wrappers import unconditioned

RECENCY = 6  # in the anchors' average, the k-th has a weight of k to this power
ERRORS = 2  # standard errors, of which that average gets the benefit


class Anchored(PSRO):
    """PSRO in which a regularised self-play learner's latest policy joins beside each response.

    That anchor plays `share` times a response's episodes, with the oracle's network. With
    `exact` or `pbr`, which have no network, there is none, and this is plain `psro`.
    """

    def __init__(
        self,
        setup: Setup,
        share: Few = 6,
        pull: Weight = 0.2,
        final_pull: Weight = 0.3,
        floor: Share = 0.2,
        final_floor: Share = 0.01,
        lr: Positive = 0.003,
        averaging: Rate = 0.0025,
        trembles: Share = 0.015,
        central: bool = True,
        probation: Annotated[int, Field(ge=0)] = 8,
        half_life: HalfLife = 2_500_000,
        recommendations: Annotated[int, Field(ge=1)] = 2,
        shared: bool = False,
        alpha_conv: bool = False,
        margin: Share = 0.002,
    ) -> None:
        super().__init__(setup, recommendations, shared, alpha_conv)
        self.probation, self.margin = probation, margin
        self.anchor, self._blank = None, spec(setup.env).blank_observation()
        if isinstance(oracle := setup.oracle, Neural):
            budget = ("episodes", "growth", "max_episodes")
            rule = MagneticDescent.like(
                oracle,
                **{key: share * getattr(oracle, key) for key in budget},
                minibatch=2 * oracle.minibatch,  # it learns from every seat
                epochs=1,
                lr=lr,
                final_lr=0.0,
                entropy=pull,
                final_entropy=final_pull,
                floor=floor,
                final_floor=final_floor,
                averaging=averaging,
                trembles=trembles,
                critic="central" if central else "own",
                gae_lambda=0.6,
                follows=True,
                backup=False,
            )
            self.anchor = Magnetic(setup, rule, None, half_life)
        elif not isinstance(oracle, Exact | PBR):
            raise ValueError(
                "its anchor takes the network and budget of oracle=ppo or oracle=dqn, and this "
                "oracle is neither; use one of those, or method=psro"
            )

    def init(self) -> State:
        return replace(super().init(), extra=self._new_anchor(1))

    def _train(self, state: State, tasks: Sequence[Task]) -> State:
        anchor, before = self.anchor, state.extra
        if not anchor or anchor.trained(before) == 1:
            return super()._train(state, tasks)
        work = partial(anchor.train, before), partial(super()._train, state, tasks)
        after, state = side_by_side(call, work)
        old, new = anchor.spent(before), anchor.spent(after)
        totals = {key: getattr(state, key) + new[key] - old[key] for key in new}
        return replace(state, extra=after, **totals)

    def _progress(self, state: State, tasks: Sequence[Task]) -> Progress:
        progress = super()._progress(state, tasks)
        if not self.anchor:
            return progress
        return progress._replace(fraction=min(progress.fraction, self.anchor.trained(state.extra)))

    def _join(
        self, state: State, found: Sequence[Response], before: Sequence[Sequence[Policy]] = ()
    ) -> State:
        if not self.anchor:
            return super()._join(state, found, before)
        anchor, answer, _, _ = self.anchor.finish(state.extra)
        own = [[unconditioned(policy, self._blank)] for (policy,) in answer.populations]
        own = own[:1] * len(own) if self.shared else own
        anchors = [*anchor["anchors"], state.add(own).newest]
        state = super()._join(state, found, own)
        untried = [state.newest, *anchor["untried"]][: self.probation]
        return replace(state, extra=anchor | {"anchors": anchors, "untried": untried})

    def _solve(self, state: State) -> tuple[State, Solution]:
        state, answer = super()._solve(state)
        game, anchors = state.meta_game(self.shared), state.extra and state.extra["anchors"]
        # Only in a zero-sum game do the halves of two solutions fit together.
        zero_sum = game.num_players == 2 and game.is_constant_sum()
        if not (anchors and zero_sum and answer.gap_kind == "nash_conv"):
            return state, answer
        mixtures = [self._solved(state, game, seat) for seat in self.seats]
        if not self.setup.eval_metasolver:
            mixtures = [self._hedged(state, game, *half) for half in enumerate(mixtures)]
        return state, replace(Solution.product(game, mixtures), converged=answer.converged)

    def _solved(self, state: State, game: MetaGame, seat: int) -> Floats:
        """A seat faces every policy, but plays no response that is on probation.

        A new response beats the anchors, and so gets weight, before anything has exploited it.
        """
        size, solver = game.shape[seat], self.setup.eval_metasolver or self.setup.metasolver
        kept = np.setdiff1d(range(size), [members[seat] for members in state.extra["untried"]])
        solved = run_solver(solver, MetaGame(game.payoffs.take(kept, 1 + seat)))
        return np.asarray(np.bincount(kept, solved.marginals[seat], size), float)

    def _hedged(self, state: State, game: MetaGame, seat: int, solved: Floats) -> Floats:
        """The anchors' average, moved towards `solved` as far as that clearly guarantees more.

        A solution fits itself to the table's errors, and to whatever the responses have missed.
        """
        anchors = np.array(state.extra["anchors"])[:, seat]
        average = np.bincount(anchors, np.arange(1.0, len(anchors) + 1) ** RECENCY, len(solved))
        average = average / average.sum()
        paid, errors = (by_strategy(x[seat], seat) for x in (game.payoffs, state.table.stderr))
        at_best = average @ paid + ERRORS * np.sqrt(average**2 @ errors**2)
        gain, margin = (solved @ paid).min() - at_best.min(), self.margin * game.scale
        trust = 1 - margin / gain if gain > margin else 0
        return trust * solved + (1 - trust) * average

    def episodes_after(self, state: State, iteration: int) -> int:
        episodes = super().episodes_after(state, iteration)
        if anchor := self.anchor:
            episodes += anchor.episodes_after(state.extra, iteration)
            episodes -= anchor.spent(state.extra)["episodes"]
        return episodes

    def restore(self, saved: dict[str, Any], changed: Set[str]) -> State:
        state = super().restore(saved, changed)
        if self.anchor and state.extra:
            try:
                return replace(state, extra=self.anchor.restore(state.extra, changed))
            except InputError:  # the network has changed, so the anchor starts again
                pass
        return replace(state, extra=self._new_anchor(state.iteration + bool(state.pending)))

    def _new_anchor(self, iteration: int) -> ongoing.State | None:
        joined = {"iteration": iteration, "anchors": [], "untried": []}
        return self.anchor.init() | joined if self.anchor else None
