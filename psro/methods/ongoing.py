"""The common part of methods whose networks go on learning from one iteration to the next."""

import time
from abc import ABC, abstractmethod
from collections.abc import Set
from typing import Annotated, Any, NamedTuple, cast

import jax
import numpy as np
from pydantic import Field

from psro.envs import Dice
from psro.errors import InputError
from psro.methods import measures
from psro.methods.base import Iteration, Progress, Setup, is_step_overdue
from psro.methods.trainer import Pace
from psro.methods.usage import estimate_payoff_steps
from psro.mixture import Mixture, pack
from psro.oracles import drills
from psro.oracles.drills import Drill
from psro.oracles.learning import Learning
from psro.oracles.neural import Neural
from psro.payoffs import Context, Table, fill_chunk

WEIGHTS, PLAY, PAYOFFS, RESETS = range(10, 14)  # separate streams of random numbers
COUNTERS = ("episodes", "steps", "payoff_episodes", "payoff_steps")
OPTIONAL_COUNTERS = ("lookahead_steps", "estimated_steps")  # reported unless they are 0

HalfLife = Annotated[int, Field(ge=1)]
State = dict[str, Any]  # plain, so that it is its own checkpoint


class Outcome(NamedTuple):
    state: State
    answer: Mixture
    metrics: dict[str, Any]
    details: dict[str, Any]


class Ongoing(ABC):
    """An iteration is one drill of the oracle's budget for each learner.

    The oracle's schedules run once, over the whole run: they are half way after `half_life`
    episodes of a learner, and never quite end.
    """

    learners = 1
    tallied = False  # `conclude` needs each profile's results

    def __init__(self, setup: Setup, rule: Neural, half_life: int) -> None:
        rule.check(setup.env)
        self.setup, self.rule, self.half_life = setup, rule, half_life
        self.players = setup.env.num_players
        self._pace = Pace(setup.step_seconds)

    @abstractmethod
    def fresh(self) -> State:
        """The `learning`, and whatever else the method keeps."""

    @abstractmethod
    def plan(self, state: State) -> tuple[Any, Any]:
        """The joints and the cast of the iteration's drill."""

    @abstractmethod
    def conclude(self, state: State, results: Any) -> Outcome:
        """Finish an iteration. Iteration 0 has no drill, and so no `results`."""

    def advance_table(self, state: State) -> tuple[State, float]:
        """After training, do a chunk of work on the payoff table. Gives the share that is done.

        The work so far belongs in `state["table_work"]`, which `conclude` gets and is then dropped.
        """
        return state, 1.0

    def fill_table(
        self, state: State, table: Table, populations: Any, shared: bool = False
    ) -> tuple[State, Table, float]:
        """Fill a chunk of `table` and count its games. Also gives the share that is done."""
        setup, played = self.setup, state["table_work"].get("episodes", 0)
        rng = self.rng(PAYOFFS, state["iteration"], played)
        context = Context(setup.env, populations, setup.plans, rng, shared)
        table, usage, done = fill_chunk(setup.payoffs, table, context)
        counters = {
            "payoff_episodes": state["payoff_episodes"] + usage.episodes,
            "payoff_steps": state["payoff_steps"] + usage.steps,
            "table_work": state["table_work"]
            | {"table": table, "episodes": played + usage.episodes},
        }
        return state | counters, table, done

    def init(self) -> State:
        counters = dict.fromkeys(("iteration", *COUNTERS, *OPTIONAL_COUNTERS), 0)
        return {**counters, "oracle_seconds": 0.0, "play": None, **self.fresh()}

    def step(self, state: State) -> tuple[State, Progress | Iteration]:
        if state["iteration"] and self.trained(state) < 1:
            start, state = time.perf_counter(), self.train(state)
            if (done := self.trained(state)) < 1 or is_step_overdue(start):
                return state, Progress("training", done, self.spent(state)["episodes"])
        start, (state, done) = time.perf_counter(), self.advance_table(state)
        if done < 1:
            seconds = state["table_work"].get("seconds", 0.0) + time.perf_counter() - start
            state = state | {"table_work": state["table_work"] | {"seconds": seconds}}
            return state, Progress("payoffs", done, self.spent(state)["episodes"])
        start -= (state.get("table_work") or {}).get("seconds", 0.0)
        training = state["oracle_seconds"]
        state, answer, found, details = self.finish(state)
        solved = time.perf_counter()
        metrics: dict[str, Any] = self.get_counters(state)
        metrics |= measures.of(self.setup, answer, state["iteration"] - 1) | found
        metrics |= {"oracle_seconds": training, "solver_seconds": solved - start}
        metrics["eval_seconds"] = time.perf_counter() - solved
        details |= {
            "populations": answer.populations,
            "answer": pack(answer.marginals, answer.joint),
        }
        return state, Iteration(metrics, details)

    def train(self, state: State) -> State:
        """Go on with the iteration's drill for a moment."""
        start, drill = time.perf_counter(), self._drill(state)
        before = state["play"] or drills.begin(None, drill.joints if self.tallied else None)
        play = drills.advance(drill, before | {"learning": state["learning"]}, self._pace.episodes)
        seconds = time.perf_counter() - start
        self._pace.note(drills.played(play) - drills.played(before), seconds)
        seconds += state["oracle_seconds"]
        return state | {"learning": play.pop("learning"), "play": play, "oracle_seconds": seconds}

    def trained(self, state: State) -> float:
        """The share of the iteration's drill that is done."""
        if not (play := state["play"]):
            return 0.0
        return drills.played(play) / self.rule.budget(state["iteration"]) / len(play["dealt"])

    def spent(self, state: State) -> dict[str, int]:
        """The episodes and steps so far, with those of the drill under way."""
        play = state["play"] or drills.begin(None)
        return {
            "episodes": state["episodes"] + drills.played(play),
            "steps": state["steps"] + play["steps"],
        }

    def finish(self, state: State) -> Outcome:
        results = state["play"] and state["play"]["results"]
        outcome = self.conclude(self._settled(state), results)
        fresh = {"iteration": state["iteration"] + 1, "oracle_seconds": 0.0, "table_work": None}
        return outcome._replace(state=outcome.state | fresh)

    def _settled(self, state: State) -> State:
        lookahead_steps = state["lookahead_steps"] + (state["play"] or {}).get("lookahead_steps", 0)
        return state | self.spent(state) | {"lookahead_steps": lookahead_steps, "play": None}

    def get_counters(self, state: State) -> dict[str, int]:
        """The simulator use so far, with that of the training under way."""
        state = self._settled(state)
        return {key: state[key] for key in (*COUNTERS, *filter(state.get, OPTIONAL_COUNTERS))}

    def _drill(self, state: State) -> Drill:
        (joints, players), budget = self.plan(state), self.rule.budget(state["iteration"])
        age = self.age(state)
        progress = age / (age + self.half_life), (age + budget) / (age + budget + self.half_life)
        seed = self.setup.seed, PLAY, state["iteration"]
        return Drill(self.setup.env, self.rule, joints, players, budget, seed, progress)

    def age(self, state: State) -> float:
        """The episodes of a learner so far."""
        return float(state["episodes"] / self.learners)

    def rng(self, stream: int, *numbers: int) -> np.random.Generator:
        return np.random.default_rng([self.setup.seed, stream, *numbers])

    def squad(self, size: int, *numbers: int) -> Learning:
        """`size` new networks whose context is the seat, stacked."""
        rngs = (self.rng(WEIGHTS, learner, *numbers) for learner in range(size))
        members = [self.rule.fresh(self.setup.env, rng, self.players) for rng in rngs]
        return jax.tree.map(lambda *leaves: np.stack(leaves), *members)

    def episodes_after(self, state: State, iteration: int) -> int:
        coming = range(max(state["iteration"], 1), iteration + 1)
        return int(state["episodes"] + self.learners * sum(map(self.rule.budget, coming)))

    def save(self, state: State) -> State:
        return state

    def restore(self, saved: State, changed: Set[str]) -> State:
        if "payoff_steps" not in saved:
            saved = self._add_step_counters(saved)
        if not changed & {"oracle", "method"}:
            return saved
        require_same_shapes(saved["learning"], self.like(saved))
        return self._settled(saved) | {"table_work": None}

    def _add_step_counters(self, saved: State) -> State:
        """Formats 1 to 3 recorded no steps of payoff games or lookahead, so they are estimated."""
        env, steps = self.setup.env, estimate_payoff_steps(self.setup.env, saved)
        if width := getattr(self.rule, "lookahead_width", 0):
            acting_count = max(1, int(np.sum(env.init(Dice()).acting)))
            steps += width * acting_count * self.spent(saved)["steps"]
        return saved | {"payoff_steps": 0, "lookahead_steps": 0, "estimated_steps": steps}

    def like(self, saved: State) -> Any:
        """A `learning` with the shapes that the saved one must have."""
        return self.fresh()["learning"]


def require_same_shapes(saved: Any, fresh: Any) -> None:
    if fresh is not None:  # formats 1 to 3 store no `reward_offsets`
        saved, fresh = (Learning(*x)._replace(reward_offsets=None) for x in (saved, fresh))
    if [*map(np.shape, jax.tree.leaves(saved))] != [*map(np.shape, jax.tree.leaves(fresh))]:
        raise InputError(
            "resume cannot change the networks, their number or their buffers, because this "
            "method goes on training them. Start a new run with 'psro train'"
        )


def oracle_of(setup: Setup, kind: type = Neural) -> Neural:
    """The run's oracle, whose settings a method's own rule takes over."""
    if not isinstance(setup.oracle, kind):
        names = "ppo or oracle=dqn" if kind is Neural else kind.__name__.lower()
        raise ValueError(f"it trains its networks with a built-in learner; use oracle={names}")
    return cast(Neural, setup.oracle)


def params_of(learning: Any, learner: int | None = None) -> Any:
    """The weights on the host: of one network, or of a `learner` in a squad."""
    params = jax.device_get(Learning(*learning).params)
    return params if learner is None else jax.tree.map(lambda x: x[learner].copy(), params)
