"""A network in training, and the gradient steps that every learning rule takes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from psro.oracles import sharding

ADAM_EPSILON = 1e-5

Loss = Callable[[Any, Array], Array]  # of what is trained, at a step


class Moments(NamedTuple):
    """The units of some quantity, so that no setting depends on those of the payoffs."""

    mean: Array
    variance: Array

    @property
    def scale(self) -> Array:
        return jnp.sqrt(self.variance) + 1e-3 * jnp.abs(self.mean) + 1e-8

    def standardise(self, values: Array) -> Array:
        return (values - self.mean) / self.scale

    def restore(self, standardised: Array) -> Array:
        return self.mean + self.scale * standardised

    def blend(self, count: Array, total: Array, squares: Array, share: Array) -> Moments:
        """Give `share` of the weight to a sample."""
        mean = total / jnp.maximum(count, 1)
        variance = jnp.maximum(squares / jnp.maximum(count, 1) - mean**2, 0)
        variance += (1 - share) * (mean - self.mean) ** 2
        return jax.tree.map(
            lambda old, new: old + share * (new - old), self, Moments(mean, variance)
        )


class Clock(NamedTuple):
    """When an update is made."""

    number: Array
    episodes: Array  # before it
    progress: Array  # of the schedules, from 0 to 1
    key: Array


class Learning(NamedTuple):
    params: Any
    optimiser: list[Array]  # the leaves of its state, which a checkpoint can hold
    moments: Array  # of an episode's return: the units of advantages
    units: Array  # of the return still to come: the units of values
    extra: Any = None  # the rule's own: a critic, or a replay buffer
    companions: Any = None  # further networks, such as an average of this one
    reward_offsets: Any = None  # see `centering`; checkpoints of formats 1 to 3 have none

    def finite(self) -> bool:
        return all(np.isfinite(x).all() for x in jax.tree.leaves((self.params, self.moments)))

    @classmethod
    def start(cls, params: Any, trained: Any, extra: Any = None) -> Learning:
        """`trained` is all that `descend` will be given."""
        optimiser = jax.tree.leaves(_adam(trained, 1.0, 0.9).init(trained))
        return cls(params, optimiser, jnp.zeros(2), jnp.zeros(2), extra)


def descend(
    loss: Loss,
    trained: Any,
    optimiser: list[Array],
    steps: Array,
    lr: Array,
    max_grad_norm: float = 1.0,
    momentum: float = 0.9,
    epsilon: float = ADAM_EPSILON,
) -> tuple[Any, list[Array]]:
    """Take `steps` of Adam on `loss(trained, step)`."""
    adam = _adam(trained, max_grad_norm, momentum, epsilon)
    layout = jax.tree.structure(jax.eval_shape(adam.init, trained))

    def one(step: Array, carry: tuple[Any, list[Array]]) -> tuple[Any, list[Array]]:
        trained, leaves = carry
        grads = sharding.mean(jax.grad(loss)(trained, step))
        direction, state = adam.update(grads, jax.tree.unflatten(layout, leaves))
        moved = jax.tree.map(lambda p, d: p - lr.astype(p.dtype) * d, trained, direction)
        return moved, jax.tree.leaves(state)

    return jax.lax.fori_loop(0, steps, one, (trained, optimiser))


def _adam(
    trained: Any, max_grad_norm: float, momentum: float, epsilon: float = ADAM_EPSILON
) -> optax.GradientTransformation:
    adam = optax.chain(
        optax.clip_by_global_norm(max_grad_norm), optax.scale_by_adam(momentum, eps=epsilon)
    )
    # One flat vector needs fewer kernels, but XLA is slow to join a long one across threads.
    return optax.flatten(adam) if optax.tree.size(trained) < 2**14 else adam


def anneal(first: float, last: float, progress: Array) -> Array:
    return first + (last - first) * progress
