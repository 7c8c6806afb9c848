"""League play (Vinyals et al. 2019). `matchmaking` decides who meets whom."""

from functools import partial
from typing import Annotated, Any

import jax
import numpy as np
from pydantic import Field

from psro.envs.tree import Floats, Ints
from psro.metasolvers import MetaGame
from psro.metasolvers.base import run_solver
from psro.methods.base import Setup, require_zero_sum
from psro.methods.matchmaking import LEAGUE_EXPLOITER, MAIN, ROLES, Roster
from psro.methods.ongoing import (
    RESETS,
    HalfLife,
    Ongoing,
    Outcome,
    State,
    oracle_of,
    params_of,
)
from psro.mixture import Mixture
from psro.oracles import Policy, Uniform
from psro.oracles.casts import Squad, seated
from psro.oracles.learning import Learning
from psro.oracles.neural import Positive, Share
from psro.oracles.ppo import PPO
from psro.payoffs import Table

Headcount = Annotated[int, Field(ge=0, le=64)]
MEMORY = 0.5  # the share of past results that an iteration keeps
CARRIED = ("learning", "snapshots", "owners", "ages", "record", "table", "warm_start")
PRIOR = 8  # drawn episodes that every win rate starts from


class League(Ongoing):
    """Main agents and their exploiters learn together, and leave snapshots that the answer mixes.

    A main agent leaves one every `period` iterations. An exploiter does so then if it has won, and
    else at twice that. It is then reset: a league exploiter with probability `reset`. A mean return
    of `stake` counts as always winning.
    """

    tallied = takes_start = True

    def __init__(
        self,
        setup: Setup,
        main: Annotated[int, Field(ge=1, le=64)] = 2,
        main_exploiters: Headcount = 2,
        league_exploiters: Headcount = 4,
        period: Annotated[int, Field(ge=1)] = 2,
        reset: Share = 0.25,
        stake: Positive = 1.0,
        half_life: HalfLife = 10_000_000,
    ) -> None:
        require_zero_sum(setup)
        super().__init__(setup, oracle_of(setup, PPO), half_life)
        self.roles = np.repeat(ROLES, [main, main_exploiters, league_exploiters])
        self.learners, self.period, self.reset, self.stake = len(self.roles), period, reset, stake

    def fresh(self) -> State:
        return {"learning": self.squad(self.learners)}

    def init(self) -> State:
        first = self.setup.start() or [[Policy(Uniform())]] * 2
        size = max(map(len, first))  # a snapshot is a policy for each seat
        return super().init() | {
            "snapshots": [[own[i % len(own)] for i in range(size)] for own in first],
            "owners": np.full(size, -1),
            "ages": np.zeros(self.learners, int),  # iterations since each one's last snapshot
            "record": np.zeros((self.learners, self.learners + size, 2)),  # episodes, total return
            "table": Table.empty(2),
            "warm_start": None,
        }

    def plan(self, state: State) -> tuple[Any, Any]:
        roster, wins = Roster(self.roles, state["owners"]), self._wins(state["record"])
        shares = map(roster.opponents, range(self.learners), wins)
        squad = partial(
            Squad.of, self.rule, Learning(*state["learning"]).params, state["snapshots"]
        )

        def cast(profiles: Ints) -> tuple[Squad, Ints]:
            opponent, seat = np.split(profiles, 2, axis=2)
            owner = np.arange(self.learners).repeat(profiles.shape[1] // self.learners)[:, None]
            return squad(np.where(seat == np.arange(2), owner, opponent))

        return [np.outer(own, [0.5, 0.5]) for own in shares], cast

    def advance_table(self, state: State) -> tuple[State, float]:
        """Take the snapshots that are due, and then fill, solve and refine their table."""
        setup = self.setup
        if not state.get("table_work"):
            updated = state
            if state["play"]:
                record = MEMORY * state["record"] + state["play"]["results"].sum(2)
                updated = self._snapshot(state | {"record": record, "ages": state["ages"] + 1})
            state = state | {"table_work": {key: updated[key] for key in CARRIED}}
        pending = state["table_work"]
        state, table, done = self.fill_table(state, Table(*pending["table"]), pending["snapshots"])
        if done < 1:
            return state, done
        solver = setup.eval_metasolver or setup.metasolver
        solution = run_solver(solver, MetaGame(table.payoffs), pending["warm_start"])
        refined = setup.payoffs.refine(table, [solution])
        pending = state["table_work"] | {
            "table": refined or table,
            "warm_start": solution.warm_start,
        }
        pending["answer"] = solution.marginals, solution.joint
        return state | {"table_work": pending}, 0.0 if refined else 1.0

    def conclude(self, state: State, results: Any) -> Outcome:
        state = state | {key: state["table_work"][key] for key in CARRIED}
        answer = Mixture(self.setup.env, state["snapshots"], *state["table_work"]["answer"])
        details = {
            "roles": self.roles,
            "owners": state["owners"],
            "wins": self._wins(state["record"]),
        }
        return Outcome(state, answer, {}, details)

    def restore(self, saved: State, changed: Any) -> State:
        if changed & {"metasolver", "eval_metasolver"}:
            pending = saved.get("table_work")
            saved = saved | {
                "warm_start": None,
                "table_work": pending and pending | {"warm_start": None},
            }
        return super().restore(saved, changed)

    def _wins(self, record: Floats) -> Floats:
        mean = record[..., 1] / (record[..., 0] + PRIOR)
        return np.clip(0.5 + mean / (2 * self.stake), 0, 1)

    def _snapshot(self, state: State) -> State:
        """Let the learners that are due leave a snapshot, and then reset exploiters."""
        roster, wins = Roster(self.roles, state["owners"]), self._wins(state["record"])
        won = np.array(list(map(roster.has_won, range(self.learners), wins)))
        due = state["ages"] >= self.period * np.where(won | (self.roles == MAIN), 1, 2)
        left = [
            seated(self.rule.played, params_of(state["learning"], learner), 2)
            for learner in np.flatnonzero(due).tolist()
        ]
        snapshots = [[*old, *(new[p] for new in left)] for p, old in enumerate(state["snapshots"])]
        # Results against a learner hold for its snapshot.
        record = np.concatenate([state["record"], state["record"][:, : self.learners][:, due]], 1)
        spared = self.rng(RESETS, state["iteration"]).random(self.learners) >= self.reset
        reset = due & (self.roles != MAIN) & ~(spared & (self.roles == LEAGUE_EXPLOITER))
        learning = Learning(*state["learning"])
        if reset.any():
            record[reset] = record[:, np.flatnonzero(reset)] = 0
            learning = jax.tree.map(
                lambda new, old: np.where(reset.reshape(-1, *[1] * (old.ndim - 1)), new, old),
                self.squad(self.learners, state["iteration"]),
                learning,
            )
        return state | {
            "learning": learning,
            "snapshots": snapshots,
            "owners": np.append(state["owners"], np.flatnonzero(due)),
            "ages": np.where(due, 0, state["ages"]),
            "record": record,
        }
