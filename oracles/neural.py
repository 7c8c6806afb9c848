"""What the neural learners share: their settings, their units, and training a response.

A learner adds its rule: `start`, `act` and `learn`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import fields, replace
from functools import lru_cache, partial
from typing import Annotated, Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic import Field
from pydantic.dataclasses import dataclass

from psro.envs import Env, Observation, Spec, spec
from psro.envs.base import Static
from psro.oracles import drills, sharding
from psro.oracles.base import Report, Task
from psro.oracles.casts import Responder
from psro.oracles.centering import MIN_REDUCTION, center_rewards, init_offsets
from psro.oracles.collector import Collector, Tally
from psro.oracles.drills import Drill, State
from psro.oracles.experience import Experience, flat, lambda_returns, pack
from psro.oracles.learning import ADAM_EPSILON, Clock, Learning, Loss, Moments, anneal, descend
from psro.oracles.networks import MLP, Layers
from psro.oracles.policies import Network, Output, Policy, forward, memory_size
from psro.oracles.rollout import in_32_bits
from psro.oracles.wrappers import with_context

MAX_BYTES = 2**32  # of one response's batch and replay buffer
_BASE_MODULES = (__name__, "psro.oracles.ppo", "psro.oracles.dqn", "abc", "builtins")

Count = Annotated[int, Field(ge=1, le=10**12)]
Size = Annotated[int, Field(ge=1, le=2**20)]
Few = Annotated[int, Field(ge=1, le=1000)]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True, config={"extra": "forbid"})
class Neural(ABC):
    """docs/oracles.md describes each setting."""

    episodes: Count = 8_192
    growth: Annotated[int, Field(ge=0)] = 1_536
    max_episodes: Count = 1_048_576
    hidden: Layers = (64, 64)
    inherit: Share = 0.95
    newest: Share = 0.0
    lanes: Size = 1024
    block: Size = 128
    minibatch: Size = 224
    epochs: Few = 2
    lr: Positive = 4e-3
    final_lr: Weight = 0.0
    max_grad_norm: Positive = 0.5
    discount: Share | None = None
    network: Any = None
    horizon: Few = 32
    repeats: Few | None = None
    window: Annotated[int, Field(ge=2, le=1000)] = 8
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    takes_network: ClassVar[bool] = True
    takes_notes: ClassVar[bool] = False
    adam_epsilon: ClassVar[float] = ADAM_EPSILON

    def __post_init__(self) -> None:
        if self.lanes % self.block:
            raise ValueError(f"lanes ({self.lanes}) must be a multiple of block ({self.block})")
        if self.network is not None and self.hidden != MLP.hidden:
            raise ValueError("hidden sizes the default network alone; set oracle.network.hidden")

    @classmethod
    def like(cls, other: Neural, **settings: Any) -> Self:
        """This rule, with the settings that it has in common with `other`.

        Raises ValueError if `other` is of a subclass whose overrides the result would lack.
        """
        if dropped := cls.find_dropped_overrides(other):
            name = "dqn" if hasattr(other, "replay") else "ppo"
            raise ValueError(
                f"it trains a network of its own from the oracle's settings alone, and would "
                f"ignore {', '.join(f'{type(other).__name__}.{key}' for key in dropped)}. Use "
                f"oracle={name}, or a method that runs the subclass, such as psro or self_play"
            )
        common = {f.name for f in fields(cls)} & {f.name for f in fields(other)}
        return cls(**{name: getattr(other, name) for name in common} | settings)

    @classmethod
    def find_dropped_overrides(cls, other: Neural) -> list[str]:
        """The attributes, other than settings, that `other`'s class adds to a built-in learner."""
        subclasses = [base for base in type(other).__mro__ if base.__module__ not in _BASE_MODULES]
        names = {name for base in subclasses for name in vars(base) if not name.startswith("_")}
        return sorted(names - {field.name for field in fields(other)})

    def start(self, params: Any, blank: Observation, players: int, key: Array) -> Learning:
        return Learning.start(params, params)

    def act(self, learning: Learning, progress: Array, seen: Observation, memory: Array) -> Any:
        """The learner's `Output` or `Decision` in every lane, with values in `learning.units`."""
        return self.forward(learning.params, seen, memory)

    @abstractmethod
    def learn(self, learning: Learning, experience: Experience, clock: Clock) -> Learning: ...

    @property
    def trained(self) -> Any:
        """The architecture in training."""
        return MLP(self.hidden) if self.network is None else self.network

    @property
    def played(self) -> Network:
        """The architecture of a finished response."""
        network: Network = self.trained
        return network

    def forward(self, params: Any, seen: Observation, memory: Array) -> Output:
        return jax.vmap(partial(forward, self.trained, params))(seen, memory)

    def settled(self, env: Env, remembers: bool = False) -> dict[str, Any]:
        """The settings whose defaults depend on the game.

        A player who `remembers` all sees a cut coming. Any other must value an endless game.
        """
        endless = _spec(Static(env)).endless and not remembers
        defaults = {
            "discount": 1 - 1 / max(env.max_steps, 2) if endless else 1.0,
            "repeats": 4 if env.max_steps > self.horizon else 1,
        }
        return {key: value for key, value in defaults.items() if getattr(self, key) is None}

    def fitted(self, env: Env) -> Self:
        return replace(self, **settings) if (settings := self.settled(env)) else self

    def with_blocks(self, blocks: int) -> Self:
        """The rule of a device that has these many of the blocks, and its part of a minibatch."""
        lanes = blocks * self.block
        return replace(self, lanes=lanes, minibatch=-(-self.minibatch * lanes // self.lanes))

    @property
    def gamma(self) -> float:
        assert self.discount is not None, "the learner must be fitted to its game"
        return self.discount

    def collector(self, env: Env, co_players_memory: int = 0) -> Collector:
        horizon = self.horizon if self.repeats != 1 or env.max_steps > self.horizon else None
        width = max(co_players_memory, memory_size(self.trained))
        # Undiscounted, what would follow a cut has no finite value, and estimates of it diverge.
        return Collector(
            env,
            self.lanes,
            self.block,
            horizon,
            width,
            notes=self.takes_notes,
            bootstraps=self.gamma < 1,
        )

    def check(self, env: Env) -> None:
        """Raise ValueError if the network does not fit the game, or the work the memory."""
        self, sizes = self.fitted(env), _spec(Static(env))

        def act(params: Any) -> Output:
            memory = jnp.zeros(memory_size(self.trained))
            return forward(self.trained, params, sizes.blank_observation(), memory)

        learning = in_32_bits(_fresh.eval_shape, Static(env), self, 0, np.zeros(2, np.uint32))
        output = in_32_bits(jax.eval_shape, act, learning.params)
        shapes = [getattr(part, "shape", None) for part in output]
        if shapes != [(sizes.num_actions,), (), (memory_size(self.trained),)]:
            raise ValueError(
                f"the network must give Output(logits, value) with the shapes "
                f"[{sizes.num_actions}] and [], and any memory at its memory_size, not {shapes}"
            )
        rounds = self.collector(env).horizon or env.max_steps
        needed = 4 * rounds * self.lanes * (np.prod(sizes.features) + memory_size(self.trained))
        needed += sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(learning))
        if needed > MAX_BYTES:
            raise ValueError(
                f"a response would hold {needed / 2**30:.0f} GiB, past the limit of "
                f"{MAX_BYTES // 2**30}; lower oracle.lanes, oracle.horizon or dqn's oracle.replay"
            )

    def budget(self, iteration: int) -> int:
        grown = self.episodes + self.growth * (iteration - 1)
        episodes = max(self.episodes, min(grown, self.max_episodes))
        return max(1, episodes // self.lanes) * self.lanes

    def fresh(self, env: Env, rng: np.random.Generator, context: int = 0) -> Learning:
        """A new network, for observations with a `context` of that many further numbers."""
        key = rng.integers(2**32, size=2, dtype=np.uint32)
        learning: Learning = in_32_bits(_fresh, Static(env), self.fitted(env), context, key)
        return learning

    def init(self, task: Task) -> State:
        learning = self.fresh(task.env, task.rng())
        last = task.populations[task.seat][task.newest[task.seat]]
        if last.network == self.played:
            # Shrink and perturb (Ash and Adams 2020): keep what was learned, but stay plastic.
            params = jax.tree.map(
                lambda old, new: self.inherit * old + (1 - self.inherit) * np.asarray(new),
                last.params,
                learning.params,
            )
            learning = learning._replace(params=params)
        return drills.begin(learning)

    def train(self, task: Task, state: State, episodes: int) -> State:
        joint = (1 - self.newest) * task.joint
        joint[tuple(task.newest[seat] for seat in task.co_players)] += self.newest
        example = Policy(self.played, Learning(*state["learning"]).params)
        drill = Drill(
            task.env,
            self.fitted(task.env),
            [joint],
            partial(Responder.of, task.seat, task.populations, example),
            self.budget(task.iteration),
            task.seed,
            name=f"training player {task.seat}'s response",
        )
        return drills.advance(drill, state, episodes)

    def report(self, state: State) -> Report:
        return drills.report(state, self.lanes)

    def policy(self, task: Task, state: State) -> Policy:
        return Policy(self.played, jax.device_get(Learning(*state["learning"]).params))

    def update(
        self, learning: Learning, experience: Experience, tally: Tally, learns: Array, clock: Clock
    ) -> Learning:
        """Center the rewards, update the units of values and advantages, and `learn`."""
        offsets, experience = center_rewards(
            learning.reward_offsets, experience, self.lanes, self.gamma
        )
        units, trained = Moments(*learning.units), experience.trained
        to_go = lambda_returns(experience, units.restore(experience.value), self.gamma, 1) * trained
        sums = [trained, to_go, to_go**2, tally.episodes]
        sums += [learns * x for x in (tally.episodes[:, None], *tally[1:])]
        decisions, total, squares, ended, count, paid, paid_squares = sharding.total(
            jnp.stack([x.sum(dtype=float) for x in sums])
        )
        share = (decisions > 0) * jnp.maximum(1 / (clock.number + 1), 0.02)
        units = units.blend(decisions, total, squares, share)

        played = clock.episodes + ended
        share = ended / jnp.maximum(played, 1)
        moments = Moments(*learning.moments).blend(count, paid, paid_squares, share)
        few = played < min(32, self.lanes)
        # The tally's returns are not centered, so an offset corrupts their variance. One that is
        # paid before a player's first decision appears in the tally alone.
        has_offset = jnp.abs(offsets[1:]).max() > MIN_REDUCTION * units.scale
        has_offset |= jnp.abs(paid) > 100 * count * (jnp.abs(units.mean) + units.scale)
        learning = learning._replace(
            moments=jnp.where(few | has_offset, jnp.stack(units), jnp.stack(moments)),
            units=jnp.stack(units),
            reward_offsets=offsets,
        )
        return self.learn(learning, experience, clock)

    def passes(
        self,
        loss: Callable[[Any, Any, Array], Array],
        trained: Any,
        optimiser: list[Array],
        slots: Any,
        chosen: Array,
        clock: Clock,
    ) -> tuple[Any, list[Array]]:
        """Descend `loss(trained, windows, weights)` in `epochs` passes over the `chosen` `slots`.

        They take as many minibatches as they need, so none is dropped and no padding is paid for.
        """
        (order, size), slots = pack(chosen), flat(slots)
        window = self.window if memory_size(self.trained) else 1
        uses = self.epochs * size
        steps = sharding.most(-(-uses // (self.minibatch * window)))

        def minibatch(trained: Any, step: Array) -> Array:
            # A stride mixes turns and co-players as a shuffle would, at no cost.
            places = (step + steps * jnp.arange(self.minibatch)) * window
            places += jnp.arange(window)[:, None]
            rows = order[places % size]
            return loss(trained, jax.tree.map(lambda x: x[rows], slots), places < uses)

        return self.descend(minibatch, trained, optimiser, steps, clock)

    def descend(
        self, loss: Loss, trained: Any, optimiser: list[Array], steps: Array, clock: Clock
    ) -> tuple[Any, list[Array]]:
        lr = anneal(self.lr, self.final_lr, clock.progress)
        return descend(
            loss,
            trained,
            optimiser,
            steps,
            lr,
            self.max_grad_norm,
            self.momentum,
            self.adam_epsilon,
        )


@lru_cache(16)
def _spec(game: Static) -> Spec:
    return spec(game.env)


# Optimised further, it compiles for three times as long, to save a millisecond.
@jax.jit(static_argnums=(0, 1, 2), compiler_options={"xla_backend_optimization_level": 1})
def _fresh(game: Static, rule: Neural, context: int, key: Array) -> Learning:
    key, blank = jax.random.wrap_key_data(key, impl="threefry2x32"), _spec(game).blank_observation()
    blank = with_context(blank, jnp.zeros(context))
    memory = [jnp.zeros(size)] if (size := memory_size(rule.trained)) else []
    params = rule.trained.init(key, blank, *memory)
    learning = rule.start(params, blank, game.env.num_players, jax.random.fold_in(key, 1))
    return learning._replace(reward_offsets=init_offsets(game.env.num_players))
