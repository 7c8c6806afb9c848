"""Neural population learning (Liu et al. 2022): one conditional network holds the population."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from psro.envs.tree import Floats, Ints
from psro.metasolvers import MetaGame
from psro.metasolvers.base import run_solver
from psro.methods import graphs, tables
from psro.methods.base import Setup
from psro.methods.ongoing import (
    WEIGHTS,
    HalfLife,
    Ongoing,
    Outcome,
    State,
    oracle_of,
    params_of,
)
from psro.mixture import Mixture
from psro.oracles import Conditioned, Policy, Uniform
from psro.oracles.casts import Conditional, Roles
from psro.oracles.lineup import WorkingSet
from psro.oracles.neural import Weight
from psro.payoffs import Table


class NeuPL(Ongoing):
    """A network plays `size` policies. Each responds to its row of a graph, and sees that row.

    Each seat has its own graph, and the network sees the seat too, unless the population is
    `shared`. Rows within `tolerance` of each other, summed over their weights, are one policy.
    """

    takes_start = True

    def __init__(
        self,
        setup: Setup,
        size: Annotated[int, Field(ge=2, le=64)] = 8,
        graph: graphs.Name | list[list[float]] = "adaptive",
        shared: bool = False,
        tolerance: Weight = 0.02,
        half_life: HalfLife = 10_000_000,
    ) -> None:
        if setup.env.num_players != 2:
            raise ValueError("it needs two players; for more, use method=neupl_jpsro")
        super().__init__(setup, oracle_of(setup), half_life)
        self.size, self.shared, self.tolerance = size, shared, tolerance
        self.graph, self.adaptive = graphs.fixed(graph, size), graph == "adaptive"
        self.network = Conditioned(self.rule.played, size + 2 * (not shared))

    def fresh(self) -> State:
        learning = self.rule.fresh(self.setup.env, self.rng(WEIGHTS), self.network.size)
        return {"learning": learning, "graphs": np.stack([self.graph] * 2), "estimator": None}

    def init(self) -> State:
        sinks = self.setup.start() or [[Policy(Uniform())]] * 2
        if any(len(seat) > 1 for seat in sinks):
            raise ValueError("its sink is one policy, and start names a mixture of several")
        return super().init() | {"sinks": [sinks[0 if self.shared else p][0] for p in (0, 1)]}

    def plan(self, state: State) -> tuple[Any, Any]:
        """Each distinct row but the sink's is trained equally often, against its opponents."""
        rows, members = self._distinct(state)
        joint = np.zeros((2, self.size, self.size))  # the seat that learns, its row, the opponent's
        for seat in [0] if self.shared else [0, 1]:
            joint[seat, members[seat]] = rows[seat][members[seat]]
        sinks = state["sinks"]
        working_set = WorkingSet.of(sinks, 2, {sink.network: sink.params for sink in sinks})
        contexts, is_sink = np.concatenate(self._contexts(rows)), np.concatenate(rows).sum(1) == 0

        def cast(profiles: Ints) -> tuple[Conditional, Roles]:
            learner, own, other = np.split(profiles.astype(np.int32), 3, axis=2)
            seats = np.arange(2, dtype=np.int32)
            numbers = np.where(learner == seats, own, other) + self.size * seats
            roles = Roles(numbers, learner == seats, np.where(is_sink[numbers], seats, -1))
            return Conditional(contexts, working_set), roles

        return [joint], cast

    def advance_table(self, state: State) -> tuple[State, float]:
        rows, members = self._distinct(state)
        if not state.get("table_work"):
            table = Table.request_all(tuple(map(len, members)))
            state = state | {
                "table_work": {"populations": self._populate(state, rows), "table": table}
            }
        populations, table = (
            state["table_work"]["populations"],
            Table(*state["table_work"]["table"]),
        )
        distinct = [[seat[i] for i in own] for seat, own in zip(populations, members, strict=True)]
        state, _, done = self.fill_table(state, table, distinct, self.shared)
        return state, done

    def _populate(self, state: State, rows: Sequence[Floats]) -> list[list[Policy]]:
        """Each seat's policy for each of its `rows`."""
        contexts, params = self._contexts(rows), params_of(state["learning"])
        populations = [
            [
                self.network.policy(params, x) if row.any() else sink
                for row, x in zip(*own, strict=True)
            ]
            for *own, sink in zip(rows, contexts, state["sinks"], strict=True)
        ]
        return [populations[0]] * 2 if self.shared else populations

    def conclude(self, state: State, results: Any) -> Outcome:
        setup, (rows, members) = self.setup, self._distinct(state)
        populations = state["table_work"]["populations"]
        table, head, metrics = tables.estimate(
            state["table_work"]["table"],
            self.shared,
            [seat[own] for seat, own in zip(self._contexts(rows), members, strict=True)],
            state["estimator"],
            self.size**2,
        )
        state = state | {"estimator": head}

        def solve(kept: list[Ints]) -> Sequence[Floats]:
            game = MetaGame(table[:, kept[0]][:, :, kept[1]], shared=self.shared)
            return run_solver(setup.metasolver, game).marginals

        if self.adaptive and state["iteration"]:
            state["graphs"] = graphs.adapted(solve, members, self.size)
        solver = setup.eval_metasolver or setup.metasolver
        solution = run_solver(solver, MetaGame(table, shared=self.shared))
        spread = np.zeros((self.size, self.size))
        spread[np.ix_(*members)] = solution.distribution
        joint = None if solution.joint is None else spread
        answer = Mixture(setup.env, populations, [spread.sum(1), spread.sum(0)], joint)
        metrics["effective_population"] = list(map(len, members))
        return Outcome(state, answer, metrics, {"graphs": np.stack(rows), "payoffs": table})

    def _distinct(self, state: State) -> tuple[list[Floats], list[Ints]]:
        """Each seat's graph with its equal rows merged, and its distinct policies."""
        rows = state["graphs"] if self.adaptive else [self.graph] * 2
        own = [graphs.merged(rows[0 if self.shared else seat], self.tolerance) for seat in (0, 1)]
        return [graph for graph, _ in own], [members for _, members in own]

    def _contexts(self, rows: Sequence[Floats]) -> list[Floats]:
        seats = np.eye(2)[:, : self.network.size - self.size]
        return [
            np.hstack([graph, np.tile(seat, (self.size, 1))], dtype=np.float32)
            for graph, seat in zip(rows, seats, strict=True)
        ]
