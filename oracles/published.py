"""MMD and R-NaD with the losses of their reference implementations, for use as baselines.

docs/methods.md lists the sources and the remaining departures. Axis letters: A actions, W the
decisions in a window, N windows.
"""

from typing import Any, ClassVar

import jax.numpy as jnp
import rlax
from jax import Array
from pydantic.dataclasses import dataclass

from psro.envs import Observation
from psro.oracles import sharding
from psro.oracles.collector import Tally
from psro.oracles.experience import Experience
from psro.oracles.learning import Clock, Learning
from psro.oracles.policies import log_probabilities
from psro.oracles.ppo import Choices, Minibatch
from psro.oracles.regularised import MagneticDescent, NeuRD, Regularised
from psro.oracles.rollout import Decision


@dataclass(frozen=True, config={"extra": "forbid"})
class Unnormalized(Regularised):
    """Values and advantages are in the game's own units, and the average has no warm-up."""

    def start(self, params: Any, blank: Observation, players: int, key: Array) -> Learning:
        identity = jnp.array([0.0, 1.0])  # mean and variance
        learning = super().start(params, blank, players, key)
        return learning._replace(moments=identity, units=identity)

    def update(
        self, learning: Learning, experience: Experience, tally: Tally, learns: Array, clock: Clock
    ) -> Learning:
        return self.learn(learning, experience, clock)

    def get_averaging_rate(self, update_count: Array) -> Array:
        return jnp.asarray(self.averaging)


@dataclass(frozen=True, config={"extra": "forbid"})
class PublishedMMD(Unnormalized, MagneticDescent):
    """Standardizes advantages in each minibatch, and clips the value's change at `clip`."""

    def loss(self, trained: Any, batch: Minibatch, real: Array, weight: Array) -> Array:
        count, total = sharding.total(jnp.stack([real.sum(), (real * batch.advantage).sum()]))
        centered = batch.advantage - total / count
        variance = sharding.total((real * centered**2).sum()) / jnp.maximum(count - 1, 1)
        batch = batch._replace(advantage=centered / (jnp.sqrt(variance) + 1e-8))
        return super().loss(trained, batch, _normalize_weights(real), weight)

    def value_loss(self, value: Array, batch: Minibatch) -> Array:
        previous = batch.experience.value
        clipped = previous + jnp.clip(value - previous, -self.clip, self.clip)
        return jnp.maximum(rlax.l2_loss(value, batch.target), rlax.l2_loss(clipped, batch.target))


@dataclass(frozen=True, config={"extra": "forbid"})
class PublishedRNaD(Unnormalized, NeuRD):
    """Takes values from the average network, and backs up the expected penalty.

    The loss is the sum of each player's mean. With one gradient step on each batch, every
    importance ratio is 1, so V-trace equals the return with `gae_lambda=1`.
    """

    adam_epsilon: ClassVar[float] = 1e-7
    max_force: ClassVar[float] = 1e4

    def act(
        self, learning: Learning, progress: Array, seen: Observation, memory: Array
    ) -> Decision:
        decision = super().act(learning, progress, seen, memory)
        expected_cost = (jnp.exp(decision.logits) * decision.cost).sum(1, keepdims=True)
        return decision._replace(
            value=self.forward(learning.companions["average"], seen, memory).value,
            cost=jnp.broadcast_to(expected_cost, decision.cost.shape),
        )

    def blend_magnets(self, companions: Any, seen: Observation, memory: Array) -> Array:
        """Interpolate log probabilities without renormalizing. Any weight left over is uniform."""
        blend = (companions["pulls"].sum() - 1) * jnp.log(seen.legal.sum(1, keepdims=True).clip(1))
        for pull, magnet in zip(companions["pulls"], companions["magnets"], strict=True):
            blend += pull * log_probabilities(self.forward(magnet, seen, memory).logits, seen.legal)
        return jnp.asarray(blend)

    def get_penalty_weights(self, now: Choices) -> Array:
        return jnp.exp(now.log_probs)

    def loss(self, trained: Any, batch: Minibatch, real: Array, weight: Array) -> Array:
        # An observation ends with its context, which is the one-hot index of one of two players.
        is_second = batch.experience.observation.features.reshape(*real.shape, -1)[..., -1] > 0
        weights = _normalize_weights(real & is_second) + _normalize_weights(real & ~is_second)
        return super().loss(trained, batch, weights, weight)


def _normalize_weights(mask: Array) -> Array:
    """Weights [W, N] that turn a mean over all slots of all devices into one over `mask`."""
    return mask / jnp.maximum(sharding.mean(mask.mean()), 1e-12)
