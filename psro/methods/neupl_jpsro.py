"""NeuPL-JPSRO (Liu et al. 2024): JPSRO, with every population distilled into one network."""

import dataclasses
from collections.abc import Set
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from psro.metasolvers.base import outer
from psro.methods import tables
from psro.methods.base import Progress, Setup
from psro.methods.distilling import Distilling
from psro.methods.ongoing import WEIGHTS, oracle_of, params_of, require_same_shapes
from psro.methods.psro_state import State
from psro.oracles import MLP, Conditioned, Exact
from psro.oracles.imitation import Imitation, Teachers
from psro.oracles.neural import Count
from psro.payoffs import Table

MAX_PROFILES = 2**17


class NeuPLJPSRO(Distilling):
    """JPSRO in which one network holds up to `size` policies a player, each by an embedding.

    A response starts from that network. It is then distilled into a new embedding in `distillation`
    episodes, while the old embeddings are held to their policies. A full population drops its
    least-played member. The first, uniform policies stay outside the network.
    """

    def __init__(
        self,
        setup: Setup,
        size: Annotated[int, Field(ge=3, le=64)] = 16,
        distillation: Count = 262_144,
    ) -> None:
        players = setup.env.num_players
        if size**players > MAX_PROFILES:
            raise ValueError(f"size to the power of the players is past {MAX_PROFILES:,}; lower it")
        learner = None if isinstance(setup.oracle, Exact) else oracle_of(setup)
        self.student = Imitation.like(learner or Imitation(), episodes=distillation, growth=0)
        self.student = self.student.fitted(setup.env)
        self.size, self.network = size, Conditioned(self.student.trained, players * size)
        if learner:
            oracle = dataclasses.replace(learner, network=self.network, hidden=MLP.hidden)
            setup = replace(setup, oracle=oracle)
        super().__init__(setup)

    def init(self) -> State:
        state = super().init()
        if len(state.populations[0]) > 1:
            raise ValueError("it starts from one policy, and start names a mixture of several")
        return replace(state, extra={"learning": self._fresh(), "estimator": None})

    def restore(self, saved: dict[str, Any], changed: Set[str]) -> State:
        state = super().restore(saved, changed)
        if changed & {"oracle", "method"}:
            require_same_shapes(state.extra["learning"], self._fresh())
        return state

    def _has_distilled(self, state: State) -> bool:
        return bool(state.pending and "populations" in state.pending.details)

    def _fresh(self) -> Any:
        rng = np.random.default_rng([self.setup.seed, WEIGHTS])
        return self.student.fresh(self.setup.env, rng, self.network.size)

    def _extend_table(self, state: State) -> tuple[State, Progress | None]:
        if state.iteration and not self._has_distilled(state):
            state, progress = self._distil(self._make_room(state))
            if progress:
                return state, progress
        context, partial_table = self._context(state), state.extra.get("table")
        table = Table(*partial_table) if partial_table else Table.request_all(context.shape)
        state, table, done = self._fill_table(state, table, context)
        if done < 1:
            progress = Progress("payoffs", done, state.episodes)
            return replace(state, extra=state.extra | {"table": table}), progress
        contexts = [self._embeddings(seat, len(own)) for seat, own in enumerate(state.populations)]
        payoffs, head, metrics = tables.estimate(
            table, False, contexts, state.extra["estimator"], self.size ** len(self.seats)
        )
        assert state.pending
        return replace(
            state,
            table=Table(payoffs),
            extra=state.extra | {"estimator": head, "table": None},
            pending=state.pending._replace(metrics=state.pending.metrics | metrics),
        ), None

    def _make_room(self, state: State) -> State:
        """A response to a full population takes the embedding of its least-played member."""
        assert state.guide
        populations, counts = list(map(list, state.populations)), list(map(list, state.counts))
        newest = list(state.newest)
        for seat, members in enumerate(populations):
            if len(members) > self.size:
                newest[seat] = 1 + int(state.guide.marginals[seat][1:].argmin())
                members[newest[seat]], counts[seat][newest[seat]] = (
                    members.pop(),
                    counts[seat].pop(),
                )
        return replace(state, populations=populations, counts=counts, newest=newest)

    def _distil(self, state: State) -> tuple[State, Progress | None]:
        sizes = list(map(len, state.populations))
        # The newest policy has most to teach, and the uniform one leads the others everywhere.
        weights = [
            np.ones(n) + n / 2 * np.isin(range(n), (0, new))
            for n, new in zip(sizes, state.newest, strict=True)
        ]
        taught = [np.append(-1, seat * self.size + np.arange(1, n)) for seat, n in enumerate(sizes)]
        cast = partial(Teachers.of, state.populations, np.eye(self.network.size), taught)
        drill = self._lesson(state, 0, outer(weights), cast)
        state, learnt = self._teach(state, [drill], [state.extra["learning"]])
        if isinstance(learnt, Progress):
            return state, learnt
        params = params_of(learnt[0])
        populations = [
            [
                own[0],
                *(self.network.policy(params, x) for x in self._embeddings(seat, len(own))[1:]),
            ]
            for seat, own in enumerate(state.populations)
        ]
        assert state.pending
        details = {"populations": populations, "curves": state.pending.details["curves"]}
        return replace(
            state,
            populations=populations,
            extra=state.extra | {"learning": learnt[0]},
            pending=state.pending._replace(details=details),
        ), None

    def _embeddings(self, seat: int, count: int) -> Any:
        return np.eye(count, self.network.size, seat * self.size)
