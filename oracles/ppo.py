"""Proximal policy optimisation (Schulman et al. 2017) as a best-response learner."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import rlax
from jax import Array
from pydantic.dataclasses import dataclass

from psro.envs import Env, Observation
from psro.oracles.collector import Collector
from psro.oracles.experience import Experience, flat, lambda_returns, unroll, where_real
from psro.oracles.learning import Clock, Learning, Moments, anneal
from psro.oracles.neural import Neural, Positive, Share, Weight
from psro.oracles.policies import masked


class Minibatch(NamedTuple):
    """Windows [W, N] of decisions. Without memory, a window is one decision."""

    experience: Experience
    advantage: Array
    target: Array


class Choices(NamedTuple):
    """A policy's view of past decisions. A CPU vectorises over the last axis, so A goes first."""

    logits: Array  # [A, W, N], masked
    log_probs: Array
    taken: Array  # one-hot
    log_ratio: Array  # [W, N]: of the taken action's probability, to that when it was played

    @classmethod
    def of(cls, logits: Array, played: Experience) -> Choices:
        logits = _actions_first(masked(logits, played.observation.legal))
        log_probs = jax.nn.log_softmax(logits, 0)
        taken = jax.nn.one_hot(played.action, len(logits), axis=0)
        return cls(logits, log_probs, taken, (log_probs * taken).sum(0) - played.log_probability)


class Critic(nn.Module):
    """What the co-players' observations add to a player's own value. It starts at 0."""

    @nn.compact
    def __call__(self, own: Array, others: Array) -> Array:
        x = jnp.concatenate([own.ravel(), others.ravel()], dtype=jnp.float32)
        for _ in range(2):
            x = nn.relu(nn.Dense(64, kernel_init=nn.initializers.he_uniform())(x))
        return nn.Dense(1, kernel_init=nn.initializers.zeros)(x)[0]


@dataclass(frozen=True, config={"extra": "forbid"})
class PPO(Neural):
    """A neural response, learned from sampled play by PPO."""

    entropy: Weight = 0.12
    final_entropy: Weight = 0.01
    clip: Positive = 0.2
    value_weight: Weight = 0.5
    gae_lambda: Share = 0.9
    critic: Literal["own", "central"] = "own"

    def collector(self, env: Env, co_players_memory: int = 0) -> Collector:
        return replace(super().collector(env, co_players_memory), others=self.critic == "central")

    def start(self, params: Any, blank: Observation, players: int, key: Array) -> Learning:
        critic = None
        if self.critic == "central":
            critic = Critic().init(key, blank.features, jnp.stack([blank.features] * (players - 1)))
        return Learning.start(params, (params, critic), critic)

    def learn(self, learning: Learning, experience: Experience, clock: Clock) -> Learning:
        units = Moments(*learning.units)
        values, views = experience.value, (experience.observation.features, experience.others)
        if learning.extra is not None:
            values += where_real(partial(_correction, learning.extra), views, experience.real)
        values = units.restore(values)
        target = lambda_returns(experience, values, self.gamma, self.gae_lambda)
        advantage = (target - values) / Moments(*learning.moments).scale
        (params, critic), optimiser = self.passes(
            partial(self.loss, weight=self.regularisation(clock.progress)),
            (learning.params, learning.extra),
            learning.optimiser,
            Minibatch(experience, advantage, units.standardise(target)),
            experience.trained,
            clock,
        )
        return learning._replace(params=params, extra=critic, optimiser=optimiser)

    def regularisation(self, progress: Array) -> Array:
        return anneal(self.entropy, self.final_entropy, progress)

    def loss(self, trained: Any, batch: Minibatch, real: Array, weight: Array) -> Array:
        (params, critic), played, seen = trained, batch.experience, batch.experience.observation
        logits, value, _ = unroll(self.trained, params, seen, played.memory, played.starts)
        error = self.value_loss(value, batch)
        if critic is not None:
            correction = _correction(critic, flat((seen.features, played.others)))
            central = jax.lax.stop_gradient(value) + correction.reshape(value.shape)
            error += rlax.l2_loss(central, batch.target)
        policy_loss = self.policy_loss(Choices.of(logits, played), batch, real, weight)
        return jnp.asarray(policy_loss + self.value_weight * (real * error).mean())

    def value_loss(self, value: Array, batch: Minibatch) -> Array:
        """The loss [W, N] of each decision's value."""
        return jnp.asarray(rlax.l2_loss(value, batch.target))

    def policy_loss(self, now: Choices, batch: Minibatch, real: Array, weight: Array) -> Array:
        entropy = -(jnp.exp(now.log_probs) * now.log_probs).sum(0)
        return self.surrogate(now, real * batch.advantage) - weight * (real * entropy).mean()

    def surrogate(self, now: Choices, advantage: Array) -> Array:
        ratio = jnp.exp(now.log_ratio).ravel()
        return jnp.asarray(rlax.clipped_surrogate_pg_loss(ratio, advantage.ravel(), self.clip))


def _actions_first(logits: Array) -> Array:
    # XLA fuses a transpose into its consumers, unlike a product, and they are not vectorised.
    if 8 < (actions := logits.shape[-1]) <= 64:
        return jnp.tensordot(jnp.eye(actions), logits, (1, logits.ndim - 1), precision="highest")
    return jnp.moveaxis(logits, -1, 0)


def _correction(critic: Any, views: tuple[Array, Array]) -> Any:
    return jax.vmap(Critic().apply, (None, 0, 0))(critic, *views)
