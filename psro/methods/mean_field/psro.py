"""Mean-field PSRO (Muller et al. 2021)."""

import time
from collections.abc import Set
from typing import Annotated

import numpy as np
from pydantic import Field

from psro.metasolvers.mean_field import Equilibrium, Search
from psro.methods.base import GameSetup, Iteration, Progress
from psro.methods.mean_field.base import KIND, MeanFieldMethod, State
from psro.methods.mean_field.population import Population

GAPS = {"nash": "exploitability", "cce": "cce_gap", "ce": "ce_gap"}
ROUNDING = 1e-13  # of the size of returns; a gap below it counts as 0


class MeanFieldPSRO(MeanFieldMethod):
    """Mean-field PSRO (Muller et al. 2021), towards a `nash`, `cce` or `ce` equilibrium.

    An iteration adds the best responses to the last answer, and then solves the population's game
    to `tolerance` times that answer's gap.
    """

    def __init__(
        self,
        setup: GameSetup,
        equilibrium: Equilibrium = "nash",
        tolerance: Annotated[float, Field(gt=0, lt=1)] = 0.03,
        rounds: Annotated[int, Field(ge=1, le=100_000)] = 256,
        responses: Annotated[int, Field(ge=1)] = 4,
    ) -> None:
        super().__init__(setup)
        if self.model.crowd_steers:
            raise ValueError(
                "the game's transitions depend on the crowd, so the flow of a mixture is not the "
                "mixture of its policies' flows; use method=mf_omd or method=mf_fp"
            )
        self.equilibrium, self.tolerance = equilibrium, tolerance
        self.rounds, self.responses = rounds, responses

    def init(self) -> State:
        return {
            "iteration": 0,
            "members": [self.model.legal],  # each marks the actions that it takes, at random
            "population": Population.of(self.model, [self.model.legal]),
            "responses": [],
            "reported": 0,  # the members that the history holds
            "device": [np.ones(1), np.ones((1, 1))],
            "regrets": None,  # kept for as long as no member joins
            "first_gap": 0.0,
            "goal": np.inf,
            "search": None,
        }

    def step(self, state: State) -> tuple[State, Progress | Iteration]:
        deadline = time.perf_counter() + self.setup.step_seconds
        state = self._grow(state)
        population, seed = state["population"], (self.setup.seed, state["iteration"])
        search = Search(population, self.equilibrium, state["goal"], self.rounds, seed)
        weights, mixtures = state["device"]
        mixtures = np.pad(mixtures, ((0, 0), (0, len(state["members"]) - mixtures.shape[1])))
        found = state["search"] or search.start(weights, mixtures, state["regrets"])
        while not search.is_done(found):
            found = search.advance(found)
            if time.perf_counter() > deadline:
                closeness = state["goal"] / max(found["gap"], state["goal"])
                return state | {"search": found}, Progress("restricted game", closeness, 0)
        return self._report(state, found)

    def _grow(self, state: State) -> State:
        for actions in state["responses"]:
            if grown := state["population"].with_member(actions):
                members = [*state["members"], actions]
                state = state | {"members": members, "population": grown, "regrets": None}
        return state | {"responses": []}

    def _report(self, state: State, found: State) -> tuple[State, Iteration]:
        population, weights, mixtures = state["population"], found["weights"], found["mixtures"]
        metrics, responses = population.measure(weights, mixtures, self.equilibrium)
        metrics |= {
            "population": [len(state["members"])],
            "signals": len(weights),
            "solver_gap": max(0.0, found["gap"]),
            "solver_converged": found["gap"] <= state["goal"],
        }
        shares = weights @ mixtures
        answer = {"flow": population.flow(shares), "weights": weights, "mixtures": mixtures}
        details = {
            "kind": KIND,
            "answer": answer | {"equilibrium": self.equilibrium},
            "joined": state["members"][state["reported"] :],
            "meta_strategy": {"marginals": [shares], "joint": None},
        }
        gap = metrics[GAPS[self.equilibrium]]
        first_gap = state["first_gap"] or gap
        floor = ROUNDING * (first_gap + abs(metrics["values"][0]) + 0.01)
        best = sorted(responses, key=lambda response: -response.gain)[: self.responses]
        return state | {
            "iteration": state["iteration"] + 1,
            "responses": [response.actions for response in best if response.gain > floor],
            "reported": len(state["members"]),
            "device": [weights, mixtures],
            "regrets": found["regrets"],
            "first_gap": first_gap,
            "goal": max(self.tolerance * gap, floor),
            "search": None,
        }, Iteration(metrics, details)

    def save(self, state: State) -> State:
        return super().save(state) | {"population": None}

    def restore(self, saved: State, changed: Set[str]) -> State:
        state = super().restore(saved, changed)
        if "method" in changed:
            weights, mixtures = state["device"]
            if self.equilibrium == "nash":
                state = state | {"device": [np.ones(1), (weights @ mixtures)[None]]}
            state = state | {"search": None, "regrets": None}
        return state | {"population": Population.of(self.model, state["members"])}
