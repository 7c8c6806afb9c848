"""Fictitious play and online mirror descent: all players improve one policy."""

import time
from abc import ABC, abstractmethod
from functools import reduce
from typing import Annotated

import numpy as np
from pydantic import Field

from psro.envs.mean_field import normalised
from psro.envs.tree import Floats
from psro.methods.base import GameSetup, Iteration, Progress
from psro.methods.mean_field.answer import behaviour
from psro.methods.mean_field.base import KIND, MeanFieldMethod, State
from psro.methods.mean_field.population import nash_metrics

Updates = Annotated[int, Field(ge=1)]
# The change that an update makes in the advantages, over their size. Past 2, updates oscillate.
AIMED_CHANGE, MOST_CHANGE = 0.5, 1.0


class Learning(MeanFieldMethod, ABC):
    def __init__(self, setup: GameSetup, updates: int) -> None:
        super().__init__(setup)
        self.updates = updates

    @abstractmethod
    def update(self, state: State) -> State: ...

    def init(self) -> State:
        return self.play(self.model.uniform) | {"updates": 0, "reported": None}

    def step(self, state: State) -> tuple[State, Progress | Iteration]:
        deadline = time.perf_counter() + self.setup.step_seconds
        goal = 0 if state["reported"] is None else state["reported"] + self.updates
        while state["updates"] < goal:
            state = self.update(state | {"updates": state["updates"] + 1})
            if state["updates"] < goal and time.perf_counter() > deadline:
                return state, Progress("updates", 1 - (goal - state["updates"]) / self.updates, 0)
        metrics = nash_metrics(state["value"], state["gain"]) | {"updates": state["updates"]}
        details = {"kind": KIND, "answer": {"flow": state["flow"], "members": [state["policy"]]}}
        return state | {"reported": state["updates"]}, Iteration(metrics, details)

    def play(self, policy: Floats) -> State:
        """One sweep each way gives both the metrics and what the next update needs."""
        flow = self.model.flow(policy)
        assessed = self.model.assess(policy, flow)
        return assessed._asdict() | {"gain": assessed.gain, "policy": policy, "flow": flow}


class FictitiousPlay(Learning):
    """Mean-field fictitious play (Perrin et al. 2020): the mean of all best responses so far."""

    def __init__(self, setup: GameSetup, updates: Updates = 1) -> None:
        super().__init__(setup, updates)

    def update(self, state: State) -> State:
        response = normalised(state["best_actions"])
        flows = state["flow"], self.model.flow(response, state["flow"])
        shares = np.array([state["updates"], 1]) / (state["updates"] + 1)
        return state | self.play(behaviour(shares, [state["policy"], response], flows))


class MirrorDescent(Learning):
    """Mean-field online mirror descent (Perolat et al. 2021): a softmax of summed action values.

    With no `lr`, the step size adapts to the game.
    """

    def __init__(
        self,
        setup: GameSetup,
        lr: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None,
        updates: Updates = 1,
    ) -> None:
        super().__init__(setup, updates)
        self.lr = lr

    def init(self) -> State:
        state = super().init()
        size = _size(state["action_values"], state["policy"], state["flow"])
        lr = 1 / size if size > 1e-9 * abs(state["value"]) + 1e-100 else 1.0
        return state | {"logits": np.where(self.model.legal, 0, -np.inf), "lr": lr}

    def update(self, state: State) -> State:
        logits = state["logits"] + (self.lr or state["lr"]) * state["action_values"]
        logits -= reduce(np.maximum, logits.T).T[..., None]  # `max` is slow along a short last axis
        new = state | self.play(normalised(np.exp(logits))) | {"logits": logits}
        if self.lr:
            return new
        policy, flow = ((state[key] + new[key]) / 2 for key in ("policy", "flow"))
        before = _size(state["action_values"], policy, flow)
        change = _size(new["action_values"] - state["action_values"], policy, flow)
        factor = max(0.1, AIMED_CHANGE * before / change) if change else np.inf
        lr = float(np.clip(state["lr"] * min(factor, 1.5), 1e-100, 1e100))
        return (new if change <= MOST_CHANGE * before else state) | {"lr": lr}


def _size(action_values: Floats, policy: Floats, flow: Floats) -> float:
    """The root mean square of the advantages that players meet."""
    advantages = action_values - np.einsum("tsa,tsa->ts", policy, action_values)[..., None]
    return float(
        np.sqrt(flow.ravel() @ np.einsum("tsa,tsa->ts", policy, advantages**2).ravel() / len(flow))
    )
