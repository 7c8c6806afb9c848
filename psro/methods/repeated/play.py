"""One long match between learners, cut into iterations."""

import hashlib
import time
from collections.abc import Mapping, Sequence, Set
from typing import Any, NamedTuple

import jax
import numpy as np

from psro.envs.limits import check_range
from psro.errors import InputError
from psro.metasolvers import Solution
from psro.metasolvers.base import Floats, Ints
from psro.methods.base import GameSetup, Iteration, Progress
from psro.methods.repeated.entrants import Entrant, layout
from psro.methods.repeated.stage import Stage
from psro.oracles.repeated import Matches
from psro.oracles.repeated.matches import StrategyError

ROUNDS = 10_000


class Play:
    """What was played in an iteration: the `marginals`, and `counts` of each of `profiles`.

    Iteration 0 has no counts, and its marginals are the strategies of the first round.
    """

    def __init__(
        self,
        game: Any,
        marginals: Sequence[Floats],
        profiles: Ints | None = None,
        counts: Ints | None = None,
    ) -> None:
        self.stage, self.marginals = Stage(game), list(marginals)
        self.profiles, self.counts = profiles, counts

    def evaluate(self) -> dict[str, Any]:
        solution = Solution.product(self.stage.game, self.marginals)
        values = solution.values
        if self.profiles is not None:
            values = np.average(self.stage.payoffs[:, *self.profiles.T], 1, self.counts)
        return {
            "values": values.tolist(),
            "nash_conv": solution.gap,
            "exploitability": solution.gap / len(values),
        }


class State(NamedTuple):
    agents: list[Any]
    played: int  # rounds
    began: int  # the round at which this iteration did
    finished: int  # iterations
    counts: Ints  # of each joint action, in this iteration


class RepeatedPlay:
    """A `learner` in `seat` of a repeated matrix game, for `rounds` rounds an iteration.

    `opponent` takes every other seat, or is a list with one for each. Null is self-play.
    """

    standalone = True
    headlines = ("values", "exploitability")

    def __init__(
        self,
        setup: GameSetup,
        learner: Any = "fictitious_play",
        opponent: Any = None,
        seat: int = 0,
        rounds: int = ROUNDS,
    ) -> None:
        self._setup, self._stage = setup, Stage(setup.env)
        self._seat, self._rounds, others = seat, rounds, len(self._stage.shape) - 1
        check_range("seat", seat, 0, others)
        check_range("rounds", rounds, 1, 10**12)
        own = Entrant(learner, "method.learner")
        rest = [own] if opponent is None else _opponents(opponent)
        if len(rest) not in (1, others):
            raise ValueError(f"opponent lists {len(rest)} learners; give one, or {others}")
        rest *= others // len(rest)
        self._entrants = [*rest[:seat], own, *rest[seat:]]
        agents = [entrant.seated(self._stage, at) for at, entrant in enumerate(self._entrants)]
        self._matches = Matches(self._stage.payoffs, [agents], 1, setup.seed)

    @staticmethod
    def record(settings: Mapping[str, Any]) -> dict[str, Any]:
        """The learners as the run's config keeps them."""
        kept: dict[str, Any] = {}
        if "learner" in settings:
            kept["learner"] = Entrant(settings["learner"], "method.learner").section
        if (opponent := settings["opponent"]) is not None:
            sections = [entrant.section for entrant in _opponents(opponent)]
            kept["opponent"] = sections[0] if len(sections) == 1 else sections
        return kept

    def init(self) -> State:
        return State(self._matches.init(), 0, 0, 0, np.zeros(self._stage.payoffs[0].size, np.int64))

    def step(self, state: State) -> tuple[State, Progress | Iteration]:
        deadline = time.perf_counter() + self._setup.step_seconds
        end = self.episodes_after(state, state.finished)
        try:
            for agents, profiles in self._matches.play(state.agents, state.played, end):
                counts = state.counts + np.bincount(profiles.ravel(), minlength=len(state.counts))
                played = state.played + len(profiles)
                state = state._replace(agents=agents, played=played, counts=counts)
                if played < end and time.perf_counter() > deadline:
                    return state, Progress("playing", 1 - (end - played) / self._rounds, played)
        except StrategyError as error:
            raise InputError(f"learner {self._entrants[error.seat].label}: {error}") from None
        fresh = state._replace(began=end, finished=state.finished + 1, counts=0 * state.counts)
        return fresh, self._iteration(state)

    def _iteration(self, state: State) -> Iteration:
        strategies, reports = zip(*self._matches.look(state.agents), strict=True)
        answer: dict[str, Any] = {"marginals": [strategy[0] for strategy in strategies]}
        if state.finished:
            joint = state.counts.reshape(self._stage.shape)
            profiles, counts = np.argwhere(joint), joint[joint > 0]
            marginals = [
                np.bincount(actions, counts, size) / counts.sum()
                for actions, size in zip(profiles.T, joint.shape, strict=True)
            ]
            answer = {"marginals": marginals, "profiles": profiles, "counts": counts}
        metrics = self.get_counters(state) | Play(self._setup.env, **answer).evaluate()
        if report := {key: x[0].tolist() for key, x in reports[self._seat].items()}:
            metrics["learner"] = report
        return Iteration(metrics, {"kind": "repeated_play", "answer": answer})

    def get_counters(self, state: State) -> dict[str, int]:
        return {"episodes": state.played, "steps": state.played * len(self._entrants)}

    def episodes_after(self, state: State, iteration: int) -> int:
        ahead = iteration + 1 - max(state.finished, 1)
        return max(state.began + ahead * self._rounds, state.played)

    def save(self, state: State) -> dict[str, Any]:
        agents = jax.tree.leaves(state.agents)
        return state._asdict() | {"agents": agents, "match": self._identity()}

    def restore(self, saved: dict[str, Any], changed: Set[str]) -> State:
        leaves, structure = jax.tree.flatten(self._matches.init())
        if saved["match"] != self._identity() or layout(saved["agents"]) != layout(leaves):
            raise InputError(
                "resume cannot change the game, the learners or their seats: their states belong "
                "to the old match. Start a new run with 'psro train'"
            )
        state = State(*(saved[key] for key in State._fields))
        return state._replace(agents=jax.tree.unflatten(structure, state.agents))

    def _identity(self) -> list[Any]:
        # A user's file may have moved since.
        sections = [
            entrant.section | {"name": entrant.section["name"].rpartition(":")[2]}
            for entrant in self._entrants
        ]
        return [hashlib.sha256(self._stage.payoffs.tobytes()).hexdigest(), *sections]


def _opponents(given: Any) -> list[Entrant]:
    listed = given if isinstance(given, list | tuple) else [given]
    return [Entrant(learner, "method.opponent") for learner in listed]


class AWESOME(RepeatedPlay):
    """`repeated_play` with the `awesome` learner."""

    def __init__(
        self,
        setup: GameSetup,
        opponent: Any = None,
        seat: int = 0,
        rounds: int = ROUNDS,
        power: float = 1.0,
    ) -> None:
        super().__init__(setup, {"name": "awesome", "power": power}, opponent, seat, rounds)


class CMLeS(RepeatedPlay):
    """`repeated_play` with the `cmles` learner."""

    def __init__(
        self,
        setup: GameSetup,
        opponent: Any = None,
        seat: int = 0,
        rounds: int = ROUNDS,
        memory: int = 2,
        risk: float = 2.0,
    ) -> None:
        learner = {"name": "cmles", "memory": memory, "risk": risk}
        super().__init__(setup, learner, opponent, seat, rounds)
