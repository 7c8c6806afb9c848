"""Optimistic Nash value iteration: plan on the counts so far, play the plan, repeat."""

import hashlib
import time
from collections.abc import Sequence, Set
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from psro.envs.limits import check_range
from psro.envs.markov import MarkovGame
from psro.errors import InputError
from psro.metasolvers import optimistic
from psro.metasolvers.base import Floats
from psro.methods.base import GameSetup, Iteration, Progress


class MarkovPolicies:
    """`policies[player][step, state]` holds the probability of each action."""

    def __init__(self, game: MarkovGame, policies: Sequence[Floats]) -> None:
        self.game, self.policies = game, list(policies)
        shapes = [(game.horizon, game.shape[0], actions) for actions in game.shape[1:]]
        if [policy.shape for policy in self.policies] != shapes:
            raise InputError("these policies are for a game of another size; pass the run's own")

    def evaluate(self) -> dict[str, Any]:
        low, value, high = self.game.values(self.policies)
        gap = max(high - low, 0.0)
        return {"values": [value, -value], "nash_conv": gap, "exploitability": gap / 2}


class State(NamedTuple):
    rewards: Floats  # scaled to [0, 1], where they have been seen
    arrivals: Floats
    policies: list[Floats]  # of the plan with the least gap so far
    gap: float
    episodes: int
    began: int  # the episode at which this iteration did
    finished: int  # iterations


class NashVI:
    """Learns a zero-sum Markov game from play, optimistically, for `episodes` an iteration.

    Each plan is played until the episodes so far have grown by the share `batch`. The bound holds
    with chance 1 - `delta`. A `bonus` under 1 voids it, and it is then reported as an estimate.
    """

    standalone = True
    headlines = ("exploitability", "nash_conv", "nash_conv_bound", "nash_conv_estimate")

    def __init__(
        self,
        setup: GameSetup,
        episodes: int = 50_000,
        batch: float = 0.02,
        bonus: float = 1.0,
        delta: float = 0.05,
    ) -> None:
        if not isinstance(setup.env, MarkovGame):
            raise ValueError(
                "it needs a Markov game: env=random_markov, or a MarkovGame of your own"
            )
        check_range("episodes", episodes, 1, 10**12)
        if not (0 <= batch <= 1 and bonus >= 0 and 0 < delta < 1):
            raise ValueError(
                "batch must be from 0 to 1, bonus 0 or more, and delta between 0 and 1"
            )
        self._setup, self._game = setup, setup.env
        self._episodes, self._batch, self._bonus, self._delta = episodes, batch, bonus, delta
        self._low, self._range = setup.env.reward_range[0], float(np.ptp(setup.env.reward_range))

    def init(self) -> State:
        game, (states, *actions) = self._game, self._game.shape
        uniform = [np.full((game.horizon, states, size), 1 / size) for size in actions]
        blank = np.zeros(game.rewards.shape), np.zeros(game.transitions.shape)
        return State(*blank, uniform, game.horizon, 0, 0, 0)

    def step(self, state: State) -> tuple[State, Progress | Iteration]:
        deadline = time.perf_counter() + self._setup.step_seconds
        end = self.episodes_after(state, state.finished)
        state = state._replace(rewards=state.rewards.copy(), arrivals=state.arrivals.copy())
        while state.episodes < end:
            state = self._plan_and_play(state, end)
            if state.episodes < end and time.perf_counter() > deadline:
                done = 1 - (end - state.episodes) / self._episodes
                return state, Progress("playing", done, state.episodes)
        answer = {"policies": state.policies}
        metrics = self.get_counters(state) | MarkovPolicies(self._game, **answer).evaluate()
        own = {f"nash_conv_{'bound' if self._bonus >= 1 else 'estimate'}": state.gap * self._range}
        iteration = Iteration(metrics | own, {"kind": "markov_policies", "answer": answer})
        return state._replace(began=end, finished=state.finished + 1), iteration

    def _plan_and_play(self, state: State, end: int) -> State:
        """It adds to the state's counts in place. The game's tables are met only through play."""
        game = self._game
        plan = optimistic.plan(
            state.rewards, state.arrivals, game.horizon, self._bonus, self._delta
        )
        if (gap := float(game.start @ (plan.upper - plan.lower))) <= state.gap:
            state = state._replace(policies=[plan.joint.sum(3), plan.joint.sum(2)], gap=gap)
        episodes = min(1 + int(self._batch * state.episodes), end - state.episodes)
        rng = np.random.default_rng([self._setup.seed, state.episodes])
        for step, (cells, rewards, arrivals) in enumerate(game.play(plan.joint, episodes, rng)):
            state.rewards[game.layer(step)][cells] = (rewards - self._low) / (self._range or 1)
            state.arrivals[game.layer(step)][cells] += arrivals
        return state._replace(episodes=state.episodes + episodes)

    def get_counters(self, state: State) -> dict[str, int]:
        return {"episodes": state.episodes, "steps": 2 * state.episodes * self._game.horizon}

    def episodes_after(self, state: State, iteration: int) -> int:
        ahead = iteration + 1 - max(state.finished, 1)
        return max(state.began + ahead * self._episodes, state.episodes)

    def save(self, state: State) -> dict[str, Any]:
        return state._asdict() | {"game": self._digest, "confidence": [self._bonus, self._delta]}

    def restore(self, saved: dict[str, Any], changed: Set[str]) -> State:
        if saved["game"] != self._digest:
            raise InputError(
                "this is not the game that the run began with, so its counts would be wrong. Pass "
                "the original game, or start a new run"
            )
        state = State(*(saved[key] for key in State._fields))
        # A gap under another bonus proves nothing under this one.
        same = saved["confidence"] == [self._bonus, self._delta]
        return state if same else state._replace(gap=self._game.horizon)

    @cached_property
    def _digest(self) -> str:
        game = self._game
        parts = game.rewards, game.transitions, game.start, np.array([game.horizon, *game.shape])
        return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()
