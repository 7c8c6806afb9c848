"""Anytime PSRO and Self-Play PSRO (McAleer et al. 2022).

A seat's mixture is the one that does best against the opponent's whole strategy space, where
PSRO's does best against the opponent's population.
"""

import time
from collections.abc import Sequence, Set
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from scipy.special import softmax

from psro.envs.tree import Floats
from psro.metasolvers import Solution
from psro.metasolvers.base import run_solver
from psro.methods.base import Progress, Setup, is_step_overdue, require_zero_sum
from psro.methods.distilling import Distilling
from psro.methods.ongoing import params_of
from psro.methods.psro_state import State
from psro.methods.responses import Response
from psro.oracles import Exact, Learner, Policy, Task, Uniform
from psro.oracles.exact import pure_response
from psro.oracles.imitation import Imitation, Teachers
from psro.oracles.neural import Neural, Positive
from psro.oracles.restricted import least_exploitable
from psro.payoffs import Table

Rounds = Annotated[int, Field(ge=1, le=100_000)]
SEATS = (0, 1)
NEWCOMERS = 0.2  # the share of a mixture that Hedge starts by spreading evenly
EXACT_ROUNDS, EXACT_STEP = (
    8,
    0.1,
)  # for each of `rounds`; and the share of a policy that one replaces


class Anytime(Distilling):
    """PSRO whose mixtures are the least exploitable ones, so that exploitability does not rise.

    The exact oracle finds them by a linear program. A learner's response is cut into `rounds`, and
    after each the mixture that it faces takes a step of Hedge, of `rate` over the payoff range.
    """

    lessons = 0
    self_play = False

    def __init__(self, setup: Setup, rounds: Rounds = 16, rate: Positive = 10.0) -> None:
        require_zero_sum(setup)
        if not isinstance(setup.oracle, Exact | Learner):
            raise ValueError("it needs oracle=exact, or a learner such as oracle=ppo")
        super().__init__(setup)
        self.rounds, self.rate = rounds, rate
        learner = setup.oracle if isinstance(setup.oracle, Neural) else Imitation()
        self.student = Imitation.like(learner).fitted(setup.env)
        self.by_program = not (self.trainer or self.self_play)
        self.lessons *= bool(self.trainer)

    def _respond(self, state: State) -> tuple[State, Progress | None]:
        assert state.guide
        if self.by_program:
            return self._enter(state, self._tabular(state.guide.warm_start), [], None), None
        if not self.trainer:
            return self._hedge_exactly(state)
        hedge = state.extra or self._hedge(state)
        if hedge["round"] < self.rounds:
            state = self._round(state, hedge)
            played = self.trainer.episodes(state.learners)
            return state, Progress(
                "responses", hedge["round"] / self.rounds, state.episodes + played
            )
        averages: list[Policy] = []
        if self.self_play:
            state, learnt = self._average(state, hedge)
            if isinstance(learnt, Progress):
                return state, learnt
            averages = [Policy(self.student.trained, params_of(own)) for own in learnt]
        curves = list(map(self.trainer.curve, (state.learners or [])[:2]))
        state = self._end_training(state)
        return self._enter(state, hedge["responses"], averages, hedge["means"], curves), None

    def _hedge(self, state: State) -> dict[str, Any]:
        """Hedge starts from the last mixture, with some weight on every arm."""
        assert state.guide
        weights = [np.pad(mixture, (0, self.self_play)) for mixture in state.guide.marginals]
        logits = [np.log((1 - NEWCOMERS) * w + NEWCOMERS / len(w)) for w in weights]
        return {"round": 0, "logits": logits, "means": weights, "extras": [[], []], "shares": []}

    def _stepped(
        self, state: State, hedge: dict[str, Any], earned: Sequence[Floats]
    ) -> dict[str, Any]:
        """Hedge after its arms have `earned`. Later rounds count for more, as responses improve."""
        number, scale = (
            hedge["round"] + 1,
            max(np.ptp(state.table.payoffs[0]), *map(np.ptp, earned)),
        )
        played = list(map(softmax, hedge["logits"]))
        step = self.rate / (scale or 1)
        return hedge | {
            "round": number,
            "logits": [old + step * x for old, x in zip(hedge["logits"], earned, strict=True)],
            "means": [
                m + (w - m) * 2 / (number + 1) for m, w in zip(hedge["means"], played, strict=True)
            ],
            "shares": [*hedge["shares"], [number * float(weights[-1]) for weights in played]],
        }

    def _round(self, state: State, hedge: dict[str, Any]) -> State:
        """A chunk of a round: every learner trains, and then each arm meets the response."""
        assert self.trainer
        learner, tasks = self.trainer.learner, [target.task for target in self._targets(state)]
        learners = state.learners or list(map(learner.init, tasks))
        current = hedge.get("current") or list(map(learner.policy, tasks, learners))
        hedge = hedge | {"current": current}  # as at the start of the round
        arms = [[*own, *current[2 + seat :: 2]] for seat, own in enumerate(state.populations)]
        for seat in SEATS:
            joint = softmax(hedge["logits"][1 - seat])
            tasks[seat] = replace(tasks[seat], populations=arms, joint=joint)
            if self.self_play:
                tasks[2 + seat] = _against(tasks[2 + seat], current[1 - seat])
        share = (hedge["round"] + 1) / self.rounds
        learners, is_trained = self.trainer.advance_to(tasks, learners, share)
        state = replace(state, learners=learners, extra=hedge)
        if not is_trained:
            return state
        found, earned = list(map(learner.policy, tasks[:2], learners)), hedge.get("earned", [])
        partial_table = hedge.get("table")
        for seat in SEATS[len(earned) :]:
            meeting = [arms[p] if p == seat else [found[p]] for p in SEATS]
            context = self._context(state)._replace(populations=meeting)
            table = Table(*partial_table) if partial_table else Table.request_all(context.shape)
            state, table, done = self._fill_table(state, table, context)
            if done < 1:
                return replace(state, extra=hedge | {"earned": earned, "table": table})
            earned, partial_table = [*earned, table.payoffs[seat].ravel()], None
        extras = [[*old, *current[2 + p :: 2]] for p, old in enumerate(hedge["extras"])]
        hedge = self._stepped(state, hedge, earned) | {"responses": found, "extras": extras}
        return replace(state, extra=hedge | {"current": None, "earned": [], "table": None})

    def _average(self, state: State, hedge: dict[str, Any]) -> tuple[State, Progress | list[Any]]:
        """Distil each extra arm's rounds, as often as Hedge played them."""
        lessons, students = [], []
        for seat in SEATS:
            rivals = [Policy(Uniform()), hedge["responses"][1 - seat]]
            populations = [hedge["extras"][p] if p == seat else rivals for p in SEATS]
            taught = [
                np.full(len(own), 0 if p == seat else -1) for p, own in enumerate(populations)
            ]
            joint = np.moveaxis(np.outer(np.array(hedge["shares"])[:, seat], [1, 1]), 0, seat)
            cast = partial(Teachers.of, populations, np.zeros((1, 0)), taught)
            lessons.append(self._lesson(state, seat, joint, cast))
            student = self.student.fresh(self.setup.env, np.random.default_rng(lessons[-1].seed))
            last = hedge["extras"][seat][-1]
            inherits = last.network == self.student.trained
            students.append(student._replace(params=last.params) if inherits else student)
        return self._teach(state, lessons, students)

    def _hedge_exactly(self, state: State) -> tuple[State, Progress | None]:
        """The rounds of `_round`, in which a policy moves a little towards its best response."""
        assert self.setup.plans
        tree, stacks = self.setup.plans.tree, self.setup.plans(state.populations)
        start, hedge = time.perf_counter(), state.extra or self._hedge(state)
        newest = [own[new] for own, new in zip(stacks, state.newest, strict=True)]
        found, extras, totals = hedge.get("plans") or (newest, newest, [0.0 * x for x in newest])

        def nudged(seat: int, plan: Floats, gradient: Floats) -> Floats:
            return plan + EXACT_STEP * (pure_response(tree.players[seat], gradient) - plan)

        while hedge["round"] < (round_count := EXACT_ROUNDS * self.rounds):
            arms = list(map(np.vstack, zip(stacks, extras, strict=True)))
            mixed = [
                softmax(logits) @ own for logits, own in zip(hedge["logits"], arms, strict=True)
            ]
            found = [nudged(p, found[p], tree.gradient(p, mixed)) for p in SEATS]
            gradients = [tree.gradient(p, found) for p in SEATS]
            hedge = self._stepped(state, hedge, list(map(np.matmul, arms, gradients)))
            totals = [totals[p] + hedge["shares"][-1][p] * extras[p] for p in SEATS]
            extras = list(map(nudged, SEATS, extras, gradients))
            if is_step_overdue(start):
                state = replace(state, extra=hedge | {"plans": (found, extras, totals)})
                return state, Progress("responses", hedge["round"] / round_count, state.episodes)
        return self._enter(state, self._tabular(found), self._tabular(totals), hedge["means"]), None

    def _tabular(self, plans: Sequence[Floats]) -> list[Policy]:
        assert self.setup.plans
        tables, players = self.setup.plans.tables, self.setup.plans.tree.players
        return [Policy(tables[p], players[p].behaviour(plans[p])) for p in SEATS]

    def _enter(
        self,
        state: State,
        found: Sequence[Policy],
        averages: Sequence[Policy],
        mixtures: Sequence[Floats] | None,
        curves: Sequence[Any] = (None, None),
    ) -> State:
        """Let the responses join, and the `averages`, which take the extra arms' weights."""
        responses = list(map(Response, self._targets(state), found, curves))
        grown = self._join(state, responses, before=[averages[p : p + 1] for p in SEATS])
        weights = [np.zeros(len(own)) for own in grown.populations]
        for seat, mixture in enumerate(mixtures or ()):
            versions = [policy.version for policy in grown.populations[seat]]
            arms = [*range(len(state.populations[seat]))]
            arms += [versions.index(policy.version) for policy in averages[seat : seat + 1]]
            np.add.at(weights[seat], arms, mixture)
        return replace(grown, extra=mixtures and {"mixtures": weights})

    def _targets(self, state: State) -> Any:
        assert state.guide
        product = replace(state.guide, joint=None)
        targets = super()._targets(replace(state, guide=product))
        seconds = (t._replace(task=replace(t.task, seed=(*t.task.seed, 1))) for t in targets)
        return [*targets, *seconds] if self.self_play and self.trainer else targets

    def _solve(self, state: State) -> tuple[State, Solution]:
        game, replies = state.meta_game(False), None
        if self.by_program:
            assert self.setup.plans
            stacks = self.setup.plans(state.populations)
            programs = [least_exploitable(self.setup.plans.tree, p, stacks[p]) for p in SEATS]
            mixtures, replies = [own for own, _ in programs], [reply for _, reply in programs[::-1]]
        else:
            mixtures = state.extra["mixtures"] if state.extra else list(map(np.ones, game.shape))
        guide = replace(Solution.product(game, mixtures), warm_start=replies)
        solver = self.setup.eval_metasolver
        return replace(state, guide=guide), run_solver(solver, game) if solver else guide

    def _report(self, state: State, answer: Solution, found: dict[str, Any]) -> Any:
        return super()._report(replace(state, extra=None), answer, found)

    def restore(self, saved: dict[str, Any], changed: Set[str]) -> State:
        state = super().restore(saved, changed - {"metasolver"})
        if not changed & {"oracle", "method"} or state.pending:
            return state
        assert state.guide
        state, _ = self._solve(replace(state, extra={"mixtures": state.guide.marginals}))
        return replace(state, extra=None)


class SelfPlayPSRO(Anytime):
    """Anytime PSRO with one more arm, which learns against the response. Its average joins too."""

    lessons = 2
    self_play = True


def _against(task: Task, opponent: Policy) -> Task:
    populations = [own if p == task.seat else [opponent] for p, own in enumerate(task.populations)]
    newest = tuple(new * (p == task.seat) for p, new in enumerate(task.newest))
    return replace(task, populations=populations, joint=np.ones(1), newest=newest)
