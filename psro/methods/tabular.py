"""Methods that work on the game's tree, with a row of probabilities for each information state."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence, Set
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from scipy.special import softmax

from psro.envs.tree import Decisions, Floats
from psro.methods import measures
from psro.methods.base import Iteration, Progress, Setup, is_step_overdue, require_zero_sum
from psro.mixture import Mixture, pack
from psro.oracles import Exact, Policy
from psro.oracles.exact import first, pure_response
from psro.oracles.restricted import cfr_plus
from psro.oracles.sharding import agreed

State = dict[str, Any]  # plain, so that it is its own checkpoint
CHECK_EVERY = 8  # steps of CFR+


class Tabular(ABC):
    def __init__(self, setup: Setup) -> None:
        require_zero_sum(setup)
        if not isinstance(setup.oracle, Exact):
            raise ValueError("it computes exact best responses from the tree; use oracle=exact")
        assert setup.plans
        self.setup, self.tables, self.tree = setup, setup.plans.tables, setup.plans.tree

    @abstractmethod
    def init(self) -> State: ...

    @abstractmethod
    def step(self, state: State) -> tuple[State, Progress | Iteration]: ...

    def report(
        self, state: State, behaviours: Sequence[Floats], metrics: dict[str, Any]
    ) -> tuple[State, Iteration]:
        populations = [[Policy(*own)] for own in zip(self.tables, behaviours, strict=True)]
        answer = Mixture(self.setup.env, populations, [np.ones(1)] * 2)
        metrics = measures.of(self.setup, answer, state["iteration"]) | metrics
        details = {"populations": populations, "answer": pack(answer.marginals, None)}
        return state | {"iteration": state["iteration"] + 1}, Iteration(metrics, details)

    def episodes_after(self, state: State, iteration: int) -> int:
        return 0

    def save(self, state: State) -> State:
        return state

    def restore(self, saved: State, changed: Set[str]) -> State:
        return saved


class ExploitabilityDescent(Tabular):
    """Policy gradient against exact best responses (Lockhart et al. 2019).

    An iteration is `steps` steps of size `lr`. The answer is the best policy so far.
    """

    def __init__(
        self,
        setup: Setup,
        lr: Annotated[float, Field(gt=0)] = 1.0,
        steps: Annotated[int, Field(ge=1, le=10_000)] = 1,
    ) -> None:
        super().__init__(setup)
        self.lr, self.steps = lr, steps

    def init(self) -> State:
        logits = [np.where(player.legal, 0.0, -np.inf) for player in self.tree.players]
        return {"iteration": 0, "logits": logits, "best": logits, "lowest": [np.inf] * 2}

    def step(self, state: State) -> tuple[State, Progress | Iteration]:
        logits, best, lowest = (list(state[key]) for key in ("logits", "best", "lowest"))
        start, step_count = time.perf_counter(), self.steps if state["iteration"] else 1
        done = state.get("steps", 0)
        while done < step_count:
            for seat, player in enumerate(self.tree.players):
                behaviour = softmax(logits[seat], 1)
                gradient = self.tree.gradient(1 - seat, [player.plan(behaviour)] * 2)
                reply = pure_response(self.tree.players[1 - seat], gradient)
                if reply @ gradient < lowest[seat]:
                    best[seat], lowest[seat] = logits[seat], float(reply @ gradient)
                gains = player.advantages(self.tree.gradient(seat, [reply] * 2), behaviour)
                logits[seat] = logits[seat] + self.lr * behaviour * gains
            done += 1
            if is_step_overdue(start):
                break
        state = state | {"logits": logits, "best": best, "lowest": lowest, "steps": done}
        if done < step_count:
            return state, Progress("gradient steps", done / step_count, 0)
        return self.report(state | {"steps": 0}, [softmax(own, 1) for own in best], {})


class XDO(Tabular):
    """The extensive-form double oracle (McAleer et al. 2021), from pure policies.

    Each best response allows its actions. CFR+ then solves the game of allowed actions, to
    `tolerance` times the last NashConv in the full game.
    """

    def __init__(self, setup: Setup, tolerance: Annotated[float, Field(gt=0, lt=1)] = 0.9) -> None:
        super().__init__(setup)
        self.tolerance = tolerance

    def init(self) -> State:
        # The first pure policy has an action everywhere, which is the fallback outside the game.
        players = self.tree.players
        pure = [first(player.legal) for player in players]
        plans = [player.plan(own) for player, own in zip(players, pure, strict=True)]
        solver = {"steps": 0, "regrets": [0 * own for own in pure], "averages": plans}
        return {
            "iteration": 0,
            "allowed": [own > 0 for own in pure],
            "solver": solver,
            "goal": None,
        }

    def step(self, state: State) -> tuple[State, Progress | Iteration]:
        deadline = time.perf_counter() + self.setup.step_seconds
        if state["iteration"] and state["goal"] is None:
            state = self._widen(state)
        while state["goal"] is not None:
            solver = cfr_plus(self.tree, state["allowed"], state["solver"], CHECK_EVERY)
            gap = self._gap(solver["averages"], state["allowed"])
            state = state | {
                "solver": solver,
                "goal": None if gap <= state["goal"] else state["goal"],
            }
            if state["goal"] is not None and agreed(time.perf_counter() > deadline):
                return state, Progress("restricted game", state["goal"] / gap, 0)

        players, allowed, plans = self.tree.players, state["allowed"], state["solver"]["averages"]
        reached = [player.plan(1.0 * own) > 0 for player, own in zip(players, allowed, strict=True)]
        leaves = np.all([own[z] for own, z in zip(reached, self.tree.sequences, strict=True)], 0)
        metrics = {
            "restricted_sequences": [int(own.sum()) - 1 for own in reached],
            "restricted_leaves": int(leaves.sum()),
            "solver_steps": state["solver"]["steps"],
        }
        behaviours = [
            player.behaviour(plan, fallback=own / own.sum(1, keepdims=True))
            for player, plan, own in zip(players, plans, allowed, strict=True)
        ]
        return self.report(state, behaviours, metrics)

    def restore(self, saved: State, changed: Set[str]) -> State:
        def compact(player: Decisions, plan: Floats) -> Floats:
            """Up to 0.3.0, a plan had entries for illegal actions too."""
            return plan if len(plan) == player.num_sequences else player.by_sequence(plan[1:], 1)

        averages = list(map(compact, self.tree.players, saved["solver"]["averages"]))
        return saved | {"solver": saved["solver"] | {"averages": averages}}

    def _widen(self, state: State) -> State:
        plans, allowed = state["solver"]["averages"], []
        for seat, player in enumerate(self.tree.players):
            response = pure_response(player, self.tree.gradient(seat, plans))
            allowed.append(state["allowed"][seat] | (player.by_state(response) > 0))
        floor = 1e-12 * np.abs(self.tree.payoffs).sum()  # rounding error
        goal = self.tolerance * self.tree.nash_conv(plans)
        return state | {"allowed": allowed, "goal": goal if goal > floor else None}

    def _gap(self, plans: Sequence[Floats], allowed: Sequence[Any]) -> float:
        gradients = [self.tree.gradient(seat, plans) for seat in range(2)]
        return sum(
            player.best_value(gradient, own) - float(plan @ gradient)
            for player, plan, gradient, own in zip(
                self.tree.players, plans, gradients, allowed, strict=True
            )
        )
