"""One network that plays every seat: plain self-play, and the methods that make it converge."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import jax
import numpy as np
from pydantic import Field

from psro.envs import Dice, Env
from psro.envs.tree import Ints
from psro.metasolvers.base import outer
from psro.methods.base import Setup, require_zero_sum
from psro.methods.ongoing import WEIGHTS, HalfLife, Ongoing, Outcome, State, oracle_of, params_of
from psro.mixture import Mixture
from psro.oracles import Conditioned, Policy
from psro.oracles.casts import Conditional, Roles, seated
from psro.oracles.centering import init_offsets
from psro.oracles.dqn import DQN
from psro.oracles.drills import Drill
from psro.oracles.fictitious import Capacity, Fictitious
from psro.oracles.learning import Learning
from psro.oracles.lookahead import Improvement, Lookahead
from psro.oracles.neural import Count, Few, Neural, Positive, Share, Weight
from psro.oracles.policies import memory_size
from psro.oracles.ppo import PPO
from psro.oracles.published import PublishedMMD, PublishedRNaD
from psro.oracles.regularised import MagneticDescent, NeuRD, Regularised
from psro.oracles.rollout import in_32_bits

Period = Annotated[int, Field(ge=1)]
Rate = Annotated[float, Field(gt=0, le=1)]


class SelfPlay(Ongoing):
    """Plain self-play: the latest policy is the answer. It may cycle for ever."""

    def __init__(self, setup: Setup, half_life: HalfLife = 2_000_000) -> None:
        super().__init__(setup, oracle_of(setup), half_life)

    def fresh(self) -> State:
        return {"learning": self.rule.fresh(self.setup.env, self.rng(WEIGHTS), self.players)}

    def plan(self, state: State) -> tuple[Any, Any]:
        return [np.ones(1)], partial(Conditional.self_play, self.players)

    def conclude(self, state: State, results: Any) -> Outcome:
        return self.playing(
            state, seated(self.rule.played, params_of(state["learning"]), self.players)
        )

    def playing(self, state: State, policies: list[Policy]) -> Outcome:
        answer = Mixture(
            self.setup.env, [[policy] for policy in policies], [np.ones(1)] * self.players
        )
        return Outcome(state, answer, {}, {})


class Magnetic(SelfPlay):
    """Every `period` iterations the averaged policy, which is the answer, becomes the magnet."""

    def __init__(self, setup: Setup, rule: Regularised, period: int | None, half_life: int) -> None:
        Ongoing.__init__(self, setup, rule, half_life)
        self.period = period

    def conclude(self, state: State, results: Any) -> Outcome:
        learning, iteration = Learning(*state["learning"]), state["iteration"]
        held = dict(learning.companions)
        if self.period and iteration >= self.period:
            periods, since = divmod(iteration, self.period)
            if not since:
                held["magnets"] = [held["average"], *held["magnets"][:-1]]
            # A second magnet is the one before, which fades out over half a period.
            newest = min(1, 2 * (since + 1) / self.period) if len(held["magnets"]) > 1 else 1
            pulls = np.array([newest, (1 - newest) * (periods > 1)], np.float32)
            held["pulls"] = pulls[: len(held["magnets"])]
        policies = seated(self.rule.played, jax.device_get(held["average"]), self.players)
        return self.playing(state | {"learning": learning._replace(companions=held)}, policies)


class MMD(Magnetic):
    """Magnetic mirror descent. The magnet is uniform until `period` moves it; null never does.

    With a `period` of 0 it moves at every update. Its uniform `floor` is annealed to `final_floor`.
    `published` selects the reference implementation's loss. With `anneal_episodes` the schedules
    are linear and end there, and `half_life` is not used.
    """

    def __init__(
        self,
        setup: Setup,
        period: Annotated[int, Field(ge=0)] | None = 4,
        trembles: Share = 0.025,
        floor: Share = 0.12,
        proximity: Weight = 0.05,
        backup: bool = True,
        averaging: Rate = 0.001,
        half_life: HalfLife = 10_000_000,
        final_floor: Share | None = None,
        published: bool = False,
        anneal_episodes: Count | None = None,
    ) -> None:
        require_zero_sum(setup)
        settings = {
            "follows": period == 0,
            "final_floor": floor if final_floor is None else final_floor,
            "proximity": proximity,
            "backup": backup,
            "averaging": averaging,
            "trembles": trembles,
            "floor": floor,
        }
        if published and backup:
            raise ValueError("published=true backs up no penalties; set method.backup=false")
        rule_class = PublishedMMD if published else MagneticDescent
        rule = rule_class.like(oracle_of(setup, PPO), **settings)
        super().__init__(setup, rule, period, half_life)
        self.anneal_episodes = anneal_episodes

    def _drill(self, state: State) -> Drill:
        drill, age = super()._drill(state), self.age(state)
        if self.anneal_episodes is None:
            return drill
        start, end = (min(count / self.anneal_episodes, 1) for count in (age, age + drill.budget))
        return replace(drill, progress=(start, end))


class RNaD(Magnetic):
    """Regularised Nash dynamics: NeuRD on a regularised game, whose solution anchors the next.

    `published` selects the reference implementation's loss.
    """

    def __init__(
        self,
        setup: Setup,
        period: Period | None = 4,
        trembles: Share = 0.025,
        floor: Share = 0.12,
        threshold: Positive = 3.0,
        averaging: Rate = 0.001,
        half_life: HalfLife = 10_000_000,
        published: bool = False,
    ) -> None:
        require_zero_sum(setup)
        settings = {
            "threshold": threshold,
            "final_floor": floor,
            "averaging": averaging,
            "trembles": trembles,
            "floor": floor,
        }
        rule = (PublishedRNaD if published else NeuRD).like(oracle_of(setup, PPO), **settings)
        if published:
            _require_single_step(rule, setup.env)
        super().__init__(setup, rule, period, half_life)


class NFSP(SelfPlay):
    """Neural fictitious self-play. A seat responds in `anticipation` of its episodes."""

    def __init__(
        self,
        setup: Setup,
        anticipation: Rate = 0.1,
        reservoir: Capacity = 2**20,
        trembles: Share = 0.025,
        half_life: HalfLife = 5_000_000,
    ) -> None:
        rule = _memoryless(
            Fictitious.like(oracle_of(setup, DQN), reservoir=reservoir, trembles=trembles)
        )
        Ongoing.__init__(self, setup, rule, half_life)
        self.modes = outer([np.array([1 - anticipation, anticipation])] * self.players)
        seats = np.eye(self.players, self.players + 1, dtype=np.float32)
        self.contexts = np.vstack(
            [seats, seats + np.float32(np.arange(self.players + 1) == self.players)]
        )

    def fresh(self) -> State:
        return {"learning": self.rule.fresh(self.setup.env, self.rng(WEIGHTS), self.players + 1)}

    def plan(self, state: State) -> tuple[Any, Any]:
        def cast(modes: Ints) -> tuple[Conditional, Roles]:
            rows = (modes * self.players + np.arange(self.players)).astype(np.int32)
            return Conditional(self.contexts), Roles(rows, rows >= 0)

        return [self.modes], cast

    def conclude(self, state: State, results: Any) -> Outcome:
        average = jax.device_get(Learning(*state["learning"]).companions["average"])
        network = Conditioned(self.rule.trained, self.players + 1)
        return self.playing(
            state, [network.policy(average, row) for row in self.contexts[: self.players]]
        )


class BRPI(SelfPlay):
    """Best-response policy iteration: imitate one-step lookahead against past policies.

    The base is drawn from every iteration's policy if `fictitious`, and is otherwise the latest.
    The answer is that same mixture.
    """

    def __init__(
        self,
        setup: Setup,
        candidates: Few = 4,
        samples: Few = 2,
        exploration: Share = 0.1,
        fictitious: bool = True,
        half_life: HalfLife = 10_000_000,
    ) -> None:
        settings = {"candidates": candidates, "samples": samples, "exploration": exploration}
        rule = _memoryless(Improvement.like(oracle_of(setup, PPO), **settings))
        if not np.all(setup.env.init(Dice()).acting):
            require_zero_sum(setup, "a game of simultaneous moves, or ")
        Ongoing.__init__(self, setup, rule, half_life)
        self.fictitious = fictitious

    def fresh(self) -> State:
        # The lookahead adds the game's own rewards to the values, so those must not be centered.
        offsets = in_32_bits(init_offsets, self.players, True)
        learning = super().fresh()["learning"]._replace(reward_offsets=offsets)
        return {"learning": learning, "bases": [[] for _ in range(self.players)]}

    def plan(self, state: State) -> tuple[Any, Any]:
        return [np.ones(len(state["bases"][0]))], partial(Lookahead.of, state["bases"])

    def conclude(self, state: State, results: Any) -> Outcome:
        latest = seated(self.rule.played, params_of(state["learning"]), self.players)
        bases = [
            [*(old if self.fictitious else ()), new]
            for old, new in zip(state["bases"], latest, strict=True)
        ]
        weights = [np.full(len(own), 1 / len(own)) for own in bases]
        return Outcome(state | {"bases": bases}, Mixture(self.setup.env, bases, weights), {}, {})


def _require_single_step(rule: Neural, env: Env) -> None:
    """Raise ValueError unless a batch of whole episodes fits in one gradient step."""
    acting_count = max(1, int(np.sum(env.init(Dice()).acting)))
    batch_size = rule.lanes * env.max_steps * acting_count
    if rule.epochs > 1 or rule.minibatch < batch_size or rule.collector(env).horizon:
        raise ValueError(
            "published=true takes one gradient step on each batch of whole episodes; set "
            f"oracle.epochs=1 oracle.minibatch={batch_size} oracle.horizon={env.max_steps} "
            "oracle.repeats=1"
        )


def _memoryless(rule: Neural) -> Neural:
    if memory_size(rule.trained):
        raise ValueError(
            "it cannot train a recurrent network; use oracle.network=mlp, or method=mmd"
        )
    return rule
