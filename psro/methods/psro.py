"""Policy-space response oracles (Lanctot et al. 2017) and its joint form (Marris et al. 2021).

Fictitious play, self-play and alpha-Rank PSRO are this method with other meta-solvers.
"""

import time
from collections.abc import Callable, Sequence, Set
from dataclasses import replace
from itertools import groupby
from typing import Annotated, Any, cast

import jax
import numpy as np
from pydantic import Field

from psro import evaluation
from psro.envs.tree import Floats
from psro.errors import InputError, RunError
from psro.metasolvers.base import Solution, run_solver
from psro.methods import measures, responses
from psro.methods.base import Iteration, Progress, Setup, is_step_overdue
from psro.methods.psro_state import PHASES, State
from psro.methods.responses import Response, Target
from psro.methods.trainer import Trainer
from psro.methods.usage import estimate_payoff_steps
from psro.mixture import Mixture, pack
from psro.oracles import Learner, Oracle, Policy, Task, Uniform
from psro.oracles.matches import measure_usage
from psro.payoffs import Context, Table, fill_chunk

TASKS, THINNING, PAYOFFS = range(3)  # separate streams of random numbers


class PSRO:
    """Add a best response for every player, extend the payoff table, solve it, and repeat.

    Under `ce`, a learning oracle trains responses to at most `recommendations` of a player's
    recommendations, and the one with the largest weighted gain joins. The seats of a symmetric
    game may have one `shared` population. `alpha_conv` is reported with `pbr`, or if asked for.
    """

    takes_start = True

    def __init__(
        self,
        setup: Setup,
        recommendations: Annotated[int, Field(ge=1)] = 2,
        shared: bool = False,
        alpha_conv: bool = False,
    ) -> None:
        if alpha_conv and not setup.plans:
            raise ValueError("alpha_conv needs the game's tree; use method.alpha_conv=false")
        self.setup, self.recommendations, self.shared = setup, recommendations, shared
        self.per_sink = getattr(setup.oracle, "per_sink", False)
        self.alpha_conv = alpha_conv or self.per_sink
        self.keeps_all = self.per_sink  # of a seat's responses, and not only the best
        self.seats = range(setup.env.num_players)
        oracle = setup.oracle
        self.trainer = Trainer(oracle, setup.step_seconds) if isinstance(oracle, Learner) else None

    def init(self) -> State:
        first = self.setup.start() or [[Policy(Uniform())]] * len(self.seats)
        pooled = [policy for own in first for policy in own]
        return State.initial([[*dict.fromkeys(pooled)]] * len(first) if self.shared else first)

    def step(self, state: State) -> tuple[State, Progress | Iteration]:
        start = time.perf_counter()
        if state.pending is None:
            state, progress = _timed("oracle_seconds", self._respond, state)
            if progress or is_step_overdue(start):
                return state, progress or Progress("responses", 1, state.episodes)
        if (answer := state.answer) is None:
            state, progress = _timed("payoff_seconds", self._extend_table, state)
            if progress:
                return state, progress
            state, answer = _timed("solver_seconds", self._solve, state)
            if table := self.setup.payoffs.refine(state.table, [state.guide or answer, answer]):
                return replace(state, table=table), Progress("payoffs", 1, state.episodes)
            if state.iteration and is_step_overdue(start):
                return replace(state, answer=answer), Progress("payoffs", 1, state.episodes)
        state, found = _timed("eval_seconds", self._measure, state, answer)
        return self._report(replace(state, answer=None), answer, found)

    def _respond(self, state: State) -> tuple[State, Progress | None]:
        """Train for a moment. Once the responses are ready, they join the populations."""
        targets = self._targets(state)
        tasks = [target.task for target in targets]
        if not (trainer := self.trainer):
            return self._call_oracle(state, targets)
        state = self._train(state, tasks)
        if (progress := self._progress(state, tasks)).fraction < 1:
            return state, progress
        learners = state.learners or []
        policies = map(trainer.learner.policy, tasks, learners)
        found = list(map(Response, targets, policies, map(trainer.curve, learners)))
        return self._join(self._end_training(state), found), None

    def _call_oracle(
        self, state: State, targets: Sequence[Target]
    ) -> tuple[State, Progress | None]:
        """Get a function oracle's responses, one at a time until the step is overdue."""
        start, policies = time.perf_counter(), list(state.responses or ())
        with measure_usage() as usage:
            for target in targets[len(policies) :]:
                policy = cast(Oracle, self.setup.oracle)(target.task)
                policies.append(_checked(Response(target, policy)).policy)
                if is_step_overdue(start):
                    break
        episodes, steps = state.episodes + usage.episodes, state.steps + usage.steps
        state = replace(state, episodes=episodes, steps=steps, responses=None)
        if (done := len(policies) / len(targets)) < 1:
            return replace(state, responses=policies), Progress("responses", done, episodes)
        return self._join(state, list(map(Response, targets, policies))), None

    def _train(self, state: State, tasks: Sequence[Task]) -> State:
        assert self.trainer
        return replace(state, learners=self.trainer.advance(tasks, state.learners))

    def _progress(self, state: State, tasks: Sequence[Task]) -> Progress:
        assert self.trainer
        done = self.trainer.trained(tasks, state.learners or [])
        return Progress("responses", done, state.episodes + self.trainer.episodes(state.learners))

    def _targets(self, state: State) -> list[Target]:
        guide, setup, targets = state.guide, self.setup, list[Target]()
        assert guide

        def aim(seat: int, joint: Floats, *condition: Any, profiles: Floats | None = None) -> None:
            task = Task(
                setup.env,
                seat,
                state.populations,
                joint,
                tuple(state.newest),
                state.iteration,
                seed=(setup.seed, TASKS, state.iteration, len(targets)),
                plans=setup.plans if getattr(setup.oracle, "needs_tree", False) else None,
                profiles=profiles,
                shared=self.shared,
            )
            targets.append(Target(task, *condition))

        limit = self.recommendations if self.trainer else None
        sinks = responses.sinks(guide, state.meta_game(self.shared)) if self.per_sink else []
        # A shared population's seats respond in turn, in case the solver treats them unequally.
        for seat in [state.iteration % len(self.seats)] if self.shared else self.seats:
            rng = np.random.default_rng([setup.seed, THINNING, state.iteration, seat])
            for profiles in sinks:
                aim(seat, profiles.sum(seat), profiles=profiles)
            for condition in [] if sinks else responses.conditions(guide, seat, limit, rng):
                aim(seat, *condition)
        return targets

    def _join(
        self, state: State, found: Sequence[Response], before: Sequence[Sequence[Policy]] = ()
    ) -> State:
        """Let the responses join, after any other policies that come `before` them."""
        guide, chosen, metrics = state.guide, [], {}
        assert guide
        for _, group in groupby(map(_checked, found), lambda response: response.target.task.seat):
            own = list(group)
            if not self.keeps_all:
                with measure_usage() as usage:
                    best, played = responses.choose(
                        own, self.setup.payoffs, state.table, self._context(state)
                    )
                state, own = state.add_payoff_usage(played, usage.steps), [best]
            chosen.append(own)
        chosen *= len(self.seats) if self.shared else 1
        grown = state.add(before).add([[response.policy for response in own] for own in chosen])
        if (plans := self.setup.plans) and not self.keeps_all:
            stacks, targets = plans(grown.populations), [own[0].target for own in chosen]
            gains = (
                responses.gains(plans, guide, x, stacks[x.task.seat][grown.newest[x.task.seat]])
                for x in targets
            )
            gained, exact = zip(*gains, strict=True)
            metrics = {"response_gain": list(gained), "exact_response_gain": list(exact)}
        details = {
            "joined": [grown.populations[p][len(state.populations[p]) :] for p in self.seats],
            "curves": [own[0].curve for own in chosen],
        }
        return replace(grown, pending=Iteration(metrics, details))

    def _extend_table(self, state: State) -> tuple[State, Progress | None]:
        state, table, done = self._fill_table(state, state.table, self._context(state))
        progress = Progress("payoffs", done, state.episodes) if done < 1 else None
        return replace(state, table=table), progress

    def _fill_table(
        self, state: State, table: Table, context: Context
    ) -> tuple[State, Table, float]:
        """Fill a chunk of `table` and count its games. Also gives the share that is done."""
        table, usage, done = fill_chunk(self.setup.payoffs, table, context)
        return state.add_payoff_usage(usage.episodes, usage.steps), table, done

    def _solve(self, state: State) -> tuple[State, Solution]:
        """Find the next guide, and the answer, which may come from another solver."""
        game, warm_start = state.meta_game(self.shared), state.guide and state.guide.warm_start
        guide = run_solver(self.setup.metasolver, game, warm_start)
        if self.setup.eval_metasolver is None:
            return replace(state, guide=guide), guide
        answer = run_solver(self.setup.eval_metasolver, game, state.eval_warm_start)
        return replace(state, guide=guide, eval_warm_start=answer.warm_start), answer

    def _measure(self, state: State, answer: Solution) -> tuple[State, dict[str, Any]]:
        setup, estimate = self.setup, None
        if not setup.plans:
            errors = (state.table.stderr * answer.distribution).reshape(len(self.seats), -1)
            estimate = answer.values, np.linalg.norm(errors, axis=1)
        mixture = Mixture(setup.env, state.populations, answer.marginals, answer.joint)
        found = measures.of(setup, mixture, state.iteration, answer.gap_kind == "ce_gap", estimate)
        if setup.plans and self.alpha_conv:
            tree, stacks = setup.plans.tree, setup.plans(state.populations)
            found |= evaluation.alpha_conv(tree, stacks, answer.distribution, self.shared)
        return state, found

    def _report(
        self, state: State, answer: Solution, found: dict[str, Any]
    ) -> tuple[State, Iteration]:
        assert state.guide
        assert state.pending
        metrics = {
            **self.get_counters(state),
            **found,
            **state.pending.metrics,
            "solver_gap": answer.gap,
            "solver_converged": bool(answer.converged and state.guide.converged),
            **state.seconds,
        }
        guide = pack(state.guide.marginals, state.guide.joint)
        final = guide if answer is state.guide else pack(answer.marginals, answer.joint)
        details = {**state.pending.details, "meta_strategy": guide, "answer": final}
        seconds = dict.fromkeys(PHASES, 0.0)
        state = replace(state, iteration=state.iteration + 1, pending=None, seconds=seconds)
        return state, Iteration(metrics, details)

    def _context(self, state: State) -> Context:
        rng = np.random.default_rng([self.setup.seed, PAYOFFS, state.payoff_episodes])
        return Context(self.setup.env, state.populations, self.setup.plans, rng, self.shared)

    def _end_training(self, state: State) -> State:
        assert self.trainer
        episodes = state.episodes + self.trainer.episodes(state.learners)
        steps = state.steps + self.trainer.steps(state.learners)
        return replace(state, learners=None, episodes=episodes, steps=steps)

    def get_counters(self, state: State) -> dict[str, int]:
        """The simulator use so far, with that of the responses in training."""
        state = self._end_training(state) if self.trainer else state
        keys = ["episodes", "steps", "payoff_episodes", "payoff_steps"]
        keys += ["estimated_steps"] * bool(state.estimated_steps)
        return {key: getattr(state, key) for key in keys}

    def episodes_after(self, state: State, iteration: int) -> int:
        if not self.trainer:
            return state.episodes
        first = state.iteration + (state.pending is not None)
        count = len(self.seats) if state.pending else len(self._targets(state))
        return state.episodes + count * sum(
            map(self.trainer.learner.budget, range(first, iteration + 1))
        )

    def save(self, state: State) -> dict[str, Any]:
        # The totals with the responses in training, for a resume that abandons those.
        spent = self.get_counters(state)
        return {"state": state.to_plain(), "spent": [spent["episodes"], spent["steps"]]}

    def restore(self, saved: dict[str, Any], changed: Set[str]) -> State:
        state = State.from_plain(saved["state"])
        if "payoff_steps" not in saved["state"]:
            estimated_steps = estimate_payoff_steps(self.setup.env, saved["state"])
            state = replace(state, estimated_steps=estimated_steps)
        if changed & {"oracle", "metasolver", "method"}:
            episodes, steps = saved["spent"]
            state = replace(state, learners=None, responses=None, episodes=episodes, steps=steps)
        if changed & {"metasolver", "eval_metasolver", "method", "payoffs"}:
            state = replace(state, answer=None)
        if "eval_metasolver" in changed:
            state = replace(state, eval_warm_start=None)
        if "metasolver" in changed:
            stale = state.pending is not None  # the table is growing, and will be solved anyway
            guide = (
                None if stale else run_solver(self.setup.metasolver, state.meta_game(self.shared))
            )
            state = replace(state, guide=guide)
        return state


def _timed[Result](
    phase: str, work: Callable[..., tuple[State, Result]], state: State, *more: Any
) -> tuple[State, Result]:
    start = time.perf_counter()
    state, result = work(state, *more)
    seconds = {**state.seconds, phase: state.seconds[phase] + time.perf_counter() - start}
    return replace(state, seconds=seconds), result


def _checked(response: Response) -> Response:
    policy, seat = response.policy, response.target.task.seat
    if not isinstance(policy, Policy):
        raise InputError(f"the oracle returned a {type(policy).__name__}; return a Policy")
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(policy.params)):
        raise RunError(f"player {seat}'s response has NaN or infinite parameters, and was dropped")
    return response
