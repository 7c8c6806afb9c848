"""Fictitious Co-Play (Strouse et al. 2021)."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from psro.envs.tree import Ints
from psro.methods import measures
from psro.methods.base import Setup
from psro.methods.ongoing import PAYOFFS, HalfLife, Ongoing, Outcome, State, oracle_of, params_of
from psro.mixture import Mixture
from psro.oracles import Policy, Uniform
from psro.oracles.casts import Squad, seated
from psro.oracles.learning import Learning
from psro.oracles.ppo import PPO

Runs = Annotated[int, Field(ge=1, le=128)]


class CoPlay(Ongoing):
    """Trains an agent to work with partners that it has never met, in a common-payoff game.

    For `pretraining` iterations, `partners` and `strangers` each learn by self-play. The agent then
    trains with three checkpoints of every partner, and is scored with the strangers.
    """

    tallied = True

    def __init__(
        self,
        setup: Setup,
        partners: Runs = 32,
        strangers: Runs = 8,
        pretraining: Annotated[int, Field(ge=1)] = 8,
        half_life: HalfLife = 200_000,
    ) -> None:
        seats = [[Policy(Uniform())]] * setup.env.num_players
        returns = Mixture(setup.env, seats, [np.ones(1)] * len(seats)).play(1024).mean
        if np.ptp(returns) > 1e-5 * np.abs(returns).max() or getattr(
            setup.env, "constant_sum", False
        ):
            raise ValueError("it needs a game that pays all players alike; use method=psro")
        super().__init__(setup, oracle_of(setup, PPO), half_life)
        self.partners, self.runs, self.pretraining = partners, partners + strangers, pretraining

    def fresh(self) -> State:
        checkpoints: list[Any] = [[] for _ in range(self.runs)]
        return {"learning": self.squad(self.runs), "checkpoints": checkpoints, "returns": []}

    def like(self, saved: State) -> Any:
        if len(saved["checkpoints"]) != self.runs or ("pool" in saved) == self._pretrains(saved):
            return None
        return self.squad(1 if "pool" in saved else self.runs)

    def age(self, state: State) -> float:
        first = 1 if self._pretrains(state) else self.pretraining + 1
        return sum(map(self.rule.budget, range(first, state["iteration"])))

    def episodes_after(self, state: State, iteration: int) -> int:
        coming = range(max(state["iteration"], 1), iteration + 1)
        budgets = (
            self.rule.budget(n) * (self.runs if n <= self.pretraining else 1) for n in coming
        )
        return int(state["episodes"] + sum(budgets))

    def plan(self, state: State) -> tuple[Any, Any]:
        params, seats = Learning(*state["learning"]).params, np.arange(self.players)
        squad = partial(Squad.of, self.rule, params, state.get("pool", [[]] * self.players))

        def alone(profiles: Ints) -> tuple[Squad, Ints]:
            runs = np.arange(self.runs).repeat(profiles.shape[1] // self.runs)[:, None]
            return squad(runs + 0 * (profiles + seats))

        def partnered(profiles: Ints) -> tuple[Squad, Ints]:
            partner, seat = np.split(profiles, 2, axis=2)
            return squad(np.where(seat == seats, 0, 1 + partner))

        if self._pretrains(state):
            return [np.ones(1)] * self.runs, alone
        return [np.ones((len(state["pool"][0]), self.players))], partnered

    def conclude(self, state: State, results: Any) -> Outcome:
        metrics = {}
        if self._pretrains(state):
            latest = [self._policies(state, run) for run in range(self.runs)]
            checkpoints = [
                [*old, new] for old, new in zip(state["checkpoints"], latest, strict=True)
            ]
            state = state | {"checkpoints": checkpoints}
            if results is not None:
                state["returns"] = [*state["returns"], results[:, 0, 1] / results[:, 0, 0]]
                metrics["self_play_return"] = float(state["returns"][-1].mean())
        # Until the agent exists, the first partner stands in for it.
        answer = self._team([self._policies(state, 0)])
        strangers = self._team([run[-1] for run in state["checkpoints"][self.partners :]])
        rng = self.rng(PAYOFFS, state["iteration"])
        scores = measures.against_held_out(answer, {"": strangers}, rng)
        metrics["stranger_return"] = scores["held_out_values"][""]
        metrics["stranger_stderr"] = scores["held_out_stderr"][""]
        if state["iteration"] == self.pretraining:
            state = state | {"pool": self._pool(state), "learning": self.squad(1, 1)}
        return Outcome(state, answer, metrics, {})

    def _pretrains(self, state: State) -> bool:
        return bool(state["iteration"] <= self.pretraining)

    def _policies(self, state: State, learner: int) -> list[Policy]:
        return seated(self.rule.played, params_of(state["learning"], learner), self.players)

    def _team(self, members: Sequence[Sequence[Policy]]) -> Mixture:
        weights = np.full(len(members), 1 / len(members))
        return Mixture(self.setup.env, list(zip(*members, strict=True)), [weights] * self.players)

    def _pool(self, state: State) -> list[list[Policy]]:
        """Each partner at its start, half way to its final return, and at its end."""
        pool, curves = [], np.array(state["returns"]).T
        for run, curve in zip(state["checkpoints"][: self.partners], curves, strict=False):
            half = np.abs(curve - (curve[0] + curve[-1]) / 2).argmin()
            pool += [run[0], run[1 + half], run[-1]]
        return list(map(list, zip(*pool, strict=True)))
