"""Runs a learner's responses side by side, a chunk at a time."""

import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from psro.envs.tree import Floats
from psro.oracles import Learner, Policy, Task, sharding
from psro.oracles.sharding import side_by_side

CURVE_POINTS = 50
CHUNK_STEPS = 2**19  # episodes times `max_steps`, in a chunk of `advance_to`


class Pace:
    """How many episodes make a chunk of about `seconds`."""

    def __init__(self, seconds: float) -> None:
        self.seconds, self.episodes = seconds, 1

    def note(self, played: float, seconds: float) -> None:
        self.episodes = max(1, int(sharding.agreed(played * self.seconds / seconds)))


class Trainer:
    def __init__(self, learner: Learner, seconds: float = 0.5) -> None:
        self.learner, self._pace = learner, Pace(seconds)

    def advance(self, tasks: Sequence[Task], states: Sequence[Any] | None) -> list[Any]:
        def chunk(number: int) -> Any:
            task = tasks[number]
            state = states[number] if states else self.learner.init(task)
            if self.trained([task], [state]) == 1:
                return state
            return self.learner.train(task, state, self._pace.episodes)

        if states and self.trained(tasks, states) == 1:
            return list(states)
        start, advanced = time.perf_counter(), side_by_side(chunk, range(len(tasks)))
        played = (self.episodes(advanced) - self.episodes(states)) / len(tasks)
        self._pace.note(played, time.perf_counter() - start)
        return advanced

    def advance_to(
        self, tasks: Sequence[Task], states: Sequence[Any], share: float
    ) -> tuple[list[Any], bool]:
        """Train towards `share` of the budget. Also gives whether every learner has reached it.

        Where a learner stops may depend on its chunks, so their size does not depend on the clock.
        """

        def count_remaining(task: Task, state: Any) -> int:
            goal = share * self.learner.budget(task.iteration)
            return math.ceil(goal - self.learner.report(state).episodes)

        def train(task: Task, state: Any) -> Any:
            episodes = min(count_remaining(task, state), max(1, CHUNK_STEPS // task.env.max_steps))
            return self.learner.train(task, state, episodes) if episodes > 0 else state

        states = side_by_side(train, tasks, states)
        return states, max(map(count_remaining, tasks, states)) <= 0

    def until(self, tasks: Sequence[Task], states: Sequence[Any], share: float) -> list[Any]:
        """Repeat `advance_to` until every learner has reached `share` of its budget."""
        is_trained = False
        while not is_trained:
            states, is_trained = self.advance_to(tasks, states, share)
        return list(states)

    def respond(self, tasks: Sequence[Task]) -> list[Policy]:
        """Train to the end."""
        states = self.advance(tasks, None)
        while self.trained(tasks, states) < 1:
            states = self.advance(tasks, states)
        return list(map(self.learner.policy, tasks, states))

    def trained(self, tasks: Sequence[Task], states: Sequence[Any]) -> float:
        """The share of their budgets that the responses have played."""
        budgets = [self.learner.budget(task.iteration) for task in tasks]
        played = (self.learner.report(state).episodes for state in states)
        return sum(map(min, played, budgets)) / sum(budgets) if any(budgets) else 1.0

    def episodes(self, states: Sequence[Any] | None) -> int:
        return sum(self.learner.report(state).episodes for state in states or ())

    def steps(self, states: Sequence[Any] | None) -> int:
        return sum(self.learner.report(state).steps for state in states or ())

    def curve(self, state: Any) -> Floats:
        """A response's learning curve, averaged down to a few points."""
        curve = np.asarray(self.learner.report(state).curve, np.float64)
        points = min(len(curve), CURVE_POINTS)
        bins = np.arange(len(curve)) * points // max(len(curve), 1)
        return np.bincount(bins, curve) / np.bincount(bins)
