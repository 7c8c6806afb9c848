"""Self-play rules that are drawn towards a reference policy, the *magnet*.

A player pays `entropy` times log(policy / magnet) for each action, and the others receive that.
Its own payment enters the loss exactly, and those still to come through the returns.
"""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import optax
from jax import Array
from pydantic.dataclasses import dataclass

from psro.envs import Observation
from psro.oracles.experience import Experience
from psro.oracles.learning import Clock, Learning, Moments, anneal
from psro.oracles.neural import Positive, Share, Weight
from psro.oracles.policies import log_probabilities, with_uniform
from psro.oracles.ppo import PPO, Choices, Minibatch
from psro.oracles.rollout import Decision


@dataclass(frozen=True, config={"extra": "forbid"})
class Regularised(PPO):
    """Its companions are an `average` of its weights, and `magnets` whose logits have `pulls`."""

    averaging: Share = 1.0  # the least share of the average that an update replaces
    # Uniform shares, of training's actions and of the magnet. Without the first, states that play
    # no longer reaches drift. Without the second, an action that was dropped is slow to return.
    trembles: Share = 0.0
    floor: Share = 0.0
    final_floor: Share = 0.0
    follows: bool = False  # the magnet is the average, at every update
    backup: bool = True  # or else the payments still to come are left out
    magnets: ClassVar[int] = 1
    takes_notes: ClassVar[bool] = True

    def start(self, params: Any, blank: Observation, players: int, key: Array) -> Learning:
        held = {"average": params, "updates": jnp.zeros(()), "magnets": [params] * self.magnets}
        learning = super().start(params, blank, players, key)
        return learning._replace(companions=held | {"pulls": jnp.zeros(self.magnets)})

    def act(
        self, learning: Learning, progress: Array, seen: Observation, memory: Array
    ) -> Decision:
        output = self.forward(learning.params, seen, memory)
        own = log_probabilities(output.logits, seen.legal)
        magnet = self.blend_magnets(learning.companions, seen, memory)
        choices = seen.legal.sum(1, keepdims=True)
        floor = anneal(self.floor, self.final_floor, progress)
        magnet = jnp.where(seen.legal, with_uniform(magnet, choices, floor), own)
        price = self.regularisation(progress) * Moments(*learning.moments).scale
        cost = price * (own - magnet) if self.backup else None
        played = with_uniform(own, choices, self.trembles)
        return Decision(played, output.value, output.memory, magnet, cost)

    def blend_magnets(self, companions: Any, seen: Observation, memory: Array) -> Array:
        """The log probabilities [L, A] of the magnets' weighted geometric mean."""
        pulled: Any = sum(
            pull * self.forward(magnet, seen, memory).logits
            for pull, magnet in zip(companions["pulls"], companions["magnets"], strict=True)
        )
        return log_probabilities(pulled, seen.legal)

    def learn(self, learning: Learning, experience: Experience, clock: Clock) -> Learning:
        learning = super().learn(learning, experience, clock)
        held = learning.companions
        share = self.get_averaging_rate(held["updates"])
        average = optax.incremental_update(learning.params, held["average"], share)
        held = held | {"average": average, "updates": held["updates"] + 1}
        if self.follows:
            held |= {"magnets": [average], "pulls": jnp.ones(1)}
        return learning._replace(companions=held)

    def get_averaging_rate(self, update_count: Array) -> Array:
        """An update's weight in the average. It starts high, so the initial weights soon fade."""
        return jnp.maximum(self.averaging, 4 / (update_count + 4))

    def get_penalty_weights(self, now: Choices) -> Array:
        """Each action's weight [A, W, N] in the penalty that `act` charged for the decision."""
        return now.taken

    def unpriced(self, now: Choices, batch: Minibatch, weight: Array) -> tuple[Array, Array]:
        """The advantage before the action's own payment, and log(policy / magnet) [A, W, N]."""
        magnet = jnp.moveaxis(batch.experience.notes, -1, 0)
        log_ratios = now.log_probs - magnet
        paid = jax.lax.stop_gradient((self.get_penalty_weights(now) * log_ratios).sum(0))
        return batch.advantage + self.backup * weight * paid, log_ratios


@dataclass(frozen=True, config={"extra": "forbid"})
class MagneticDescent(Regularised):
    """Magnetic mirror descent (Sokota et al. 2023): PPO, held near both magnet and last policy."""

    proximity: Weight = 0.05

    def policy_loss(self, now: Choices, batch: Minibatch, real: Array, weight: Array) -> Array:
        advantage, log_ratios = self.unpriced(now, batch, weight)
        from_magnet = (jnp.exp(now.log_probs) * log_ratios).sum(0)
        played, taken = batch.experience, (now.taken * now.log_probs).sum(0)
        taken = with_uniform(taken, played.observation.legal.sum(-1).clip(1), self.trembles)
        now = now._replace(log_ratio=taken - played.log_probability)
        from_last = jnp.exp(now.log_ratio) * (now.log_ratio - 1) + 1  # its mean is the divergence
        penalty = weight * from_magnet + self.proximity * from_last
        return self.surrogate(now, real * advantage) + (real * penalty).mean()


@dataclass(frozen=True, config={"extra": "forbid"})
class NeuRD(Regularised):
    """Neural replicator dynamics (Hennes et al. 2020): each logit moves by its advantage."""

    threshold: Positive = 2.0  # past this, a centred logit is pushed no further
    magnets: ClassVar[int] = 2
    max_force: ClassVar[float | None] = None  # the bound on an action's estimated advantage

    def policy_loss(self, now: Choices, batch: Minibatch, real: Array, weight: Array) -> Array:
        played, (advantage, log_ratios) = batch.experience, self.unpriced(now, batch, weight)
        legal = jnp.moveaxis(played.observation.legal, -1, 0)
        values = now.taken * advantage * jnp.exp(-played.log_probability) - weight * log_ratios
        force = values - (jnp.exp(now.log_probs) * values).sum(0)
        if self.max_force:
            force = jnp.clip(force, -self.max_force, self.max_force)
        logits = jnp.where(legal, now.logits, 0)
        logits -= logits.sum(0) / jnp.maximum(legal.sum(0), 1)
        free = legal & (logits * jnp.sign(force) < self.threshold)
        return -(real * (logits * jax.lax.stop_gradient(free * force)).sum(0)).mean()
