"""Networks that learn to imitate other policies: a whole mixture, or in a phase of PSRO."""

import time
from collections.abc import Callable, Sequence, Set
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from psro.envs.tree import Floats
from psro.metasolvers.base import outer
from psro.methods.base import Progress, Setup
from psro.methods.psro import PSRO
from psro.methods.psro_state import State
from psro.methods.trainer import Pace
from psro.mixture import Mixture
from psro.oracles import Policy, Uniform, drills
from psro.oracles.casts import seated
from psro.oracles.drills import Drill
from psro.oracles.imitation import Imitation, Teachers
from psro.oracles.sharding import side_by_side

LESSONS = 20  # a stream of random numbers
STRAYING = 0.7  # of the episodes, in which one seat is taught and the others play at random


def into_one_network(
    mixture: Mixture,
    student: Imitation,
    shared: bool,
    seed: int,
    watch: Callable[[float], object] = lambda share: None,
) -> Mixture:
    """One network that plays each seat's marginal. Unless `shared`, it is told its seat."""
    env, players = mixture.env, mixture.env.num_players
    populations = [[*members, Policy(Uniform())] for members in mixture.populations]
    taught = [[seat] * len(members) + [-1] for seat, members in enumerate(mixture.populations)]
    # An exploiter goes where the mixture's own co-players never do, so random ones lead there. A
    # taught seat never strays itself: its members must be met as often as they reach a state.
    own = [np.append(weights, 0) for weights in mixture.marginals]
    random = [np.append(0 * weights, 1) for weights in mixture.marginals]
    joint = (1 - STRAYING) * outer(own)
    for seat in range(players):
        joint += STRAYING / players * outer([*random[:seat], own[seat], *random[seat + 1 :]])

    contexts = np.eye(players, 0 if shared else players)
    cast = partial(Teachers.of, populations, contexts, taught)
    drill = Drill(
        env, student, [joint], cast, student.budget(1), (seed, LESSONS), name="distilling"
    )
    state = drills.begin(student.fresh(env, np.random.default_rng(seed), contexts.shape[1]))
    while (played := drills.played(state)) < drill.budget:
        watch(played / drill.budget)
        state = drills.advance(drill, state, drill.budget // 32)
    params = jax.device_get(state["learning"].params)
    if shared:
        return Mixture.of(env, [Policy(student.played, params)] * players)
    return Mixture.of(env, seated(student.played, params, players))


class Distilling(PSRO):
    student: Imitation
    lessons = 1  # in an iteration

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._pace = Pace(setup.step_seconds)

    def _lesson(self, state: State, number: int, joint: Floats, cast: Callable[..., Any]) -> Drill:
        seed = self.setup.seed, LESSONS, state.iteration, number
        budget = self.student.budget(state.iteration)
        return Drill(self.setup.env, self.student, [joint], cast, budget, seed, name="distilling")

    def _teach(
        self, state: State, lessons: Sequence[Drill], students: Sequence[Any]
    ) -> tuple[State, Progress | list[Any]]:
        """Go on for a moment. Once the lessons are over, gives what each student has learned."""

        def advance(lesson: Drill, play: drills.State) -> drills.State:
            over = drills.played(play) >= lesson.budget
            return play if over else drills.advance(lesson, play, self._pace.episodes)

        start, before = time.perf_counter(), state.lessons or list(map(drills.begin, students))
        after = side_by_side(advance, lessons, before)
        old, new = (sum(map(drills.played, plays)) for plays in (before, after))
        old_steps, new_steps = (sum(play["steps"] for play in plays) for plays in (before, after))
        self._pace.note((new - old) / len(lessons), time.perf_counter() - start)
        state = replace(
            state, episodes=state.episodes + new - old, steps=state.steps + new_steps - old_steps
        )
        if new < (budget := sum(lesson.budget for lesson in lessons)):
            return replace(state, lessons=after), Progress(
                "distilling", new / budget, state.episodes
            )
        return replace(state, lessons=None), [play["learning"] for play in after]

    def _has_distilled(self, state: State) -> bool:
        """Whether the distillation of the current iteration has finished."""
        return state.pending is not None

    def episodes_after(self, state: State, iteration: int) -> int:
        taught = sum(map(drills.played, state.lessons or ()))
        coming = range(max(state.iteration + self._has_distilled(state), 1), iteration + 1)
        lessons = self.lessons * sum(map(self.student.budget, coming))
        return super().episodes_after(state, iteration) + lessons - taught

    def restore(self, saved: dict[str, Any], changed: Set[str]) -> State:
        state = super().restore(saved, changed)
        return replace(state, lessons=None) if changed & {"oracle", "method"} else state
