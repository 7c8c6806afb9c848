"""Neural architectures. Each starts close to uniform play."""

from itertools import product
from typing import Annotated, Literal

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from pydantic import Field

from psro.envs import Observation
from psro.oracles.policies import Output

Width = Annotated[int, Field(ge=1, le=4096)]
Layers = Annotated[tuple[Width, ...], Field(max_length=16)]
Precision = Literal["float32", "bfloat16"]  # of the layers' arithmetic; weights stay float32


class MLP(nn.Module):
    """ReLU layers under a policy head and a value head."""

    hidden: Layers = (64, 64)
    dtype: Precision = "float32"

    @nn.compact
    def __call__(self, observation: Observation) -> Output:
        return _heads(_torso(observation, (), self.hidden, self.dtype), observation)


class ActorCritic(nn.Module):
    """Separate tanh networks for the policy and the value, with orthogonal initial weights."""

    hidden: Layers = (64, 64)

    @nn.compact
    def __call__(self, observation: Observation) -> Output:
        def apply_layers(name: str, output_size: int, output_gain: float) -> Array:
            x = observation.features.astype(jnp.float32).ravel()
            for index, width in enumerate(self.hidden):
                initializer = nn.initializers.orthogonal(2**0.5)
                x = nn.tanh(nn.Dense(width, kernel_init=initializer, name=f"{name}{index}")(x))
            initializer = nn.initializers.orthogonal(output_gain)
            return nn.Dense(output_size, kernel_init=initializer, name=f"{name}_head")(x)

        logits = apply_layers("actor", len(observation.legal), 0.01)
        return Output(logits, apply_layers("critic", 1, 1.0)[0])


class Conv(nn.Module):
    """3x3 convolutions of an observation `[height, width, planes]`, and then ReLU layers."""

    channels: Layers = (16,)
    hidden: Layers = (64,)
    dtype: Precision = "float32"

    @nn.compact
    def __call__(self, observation: Observation) -> Output:
        return _heads(_torso(observation, self.channels, self.hidden, self.dtype), observation)


class GRU(nn.Module):
    """ReLU layers, after any convolutions, and then a gated recurrent unit (Cho et al. 2014)."""

    hidden: Layers = (64,)
    memory_size: Width = 64
    channels: Layers = ()
    dtype: Precision = "float32"

    @nn.compact
    def __call__(self, observation: Observation, memory: Array) -> Output:
        x = _torso(observation, self.channels, self.hidden, self.dtype)
        # Two matrix products, where flax's cell makes six.
        seen = nn.Dense(3 * self.memory_size, dtype=self.dtype, name="seen")(x)
        recall = nn.Dense(3 * self.memory_size, use_bias=False, dtype=self.dtype, name="recalled")
        recalled = recall(memory)
        gates = 2 * self.memory_size
        reset, keep = jnp.split(nn.sigmoid(seen[:gates] + recalled[:gates]), 2)
        news = nn.tanh(seen[gates:] + reset * recalled[gates:])
        memory = news + keep * (memory - news)
        return _heads(memory, observation)._replace(memory=memory)


def _torso(observation: Observation, channels: Layers, hidden: Layers, dtype: Precision) -> Array:
    x = observation.features.astype(dtype)
    if channels and x.ndim not in (2, 3):
        raise ValueError(
            f"convolutions need an observation [height, width, planes], and this game's is "
            f"{list(x.shape)}; use mlp, or gru with no channels"
        )
    for layer, width in enumerate(channels):
        x = _relu_layer(_patches(jnp.atleast_3d(x)), width, f"conv{layer}")
    x = x.ravel()
    for layer, width in enumerate(hidden):
        x = _relu_layer(x, width, f"hidden{layer}")
    return x


def _patches(image: Array) -> Array:
    """Each cell's 3x3 neighbourhood. XLA is slow to convolve with a kernel per block of lanes."""
    height, width, _ = image.shape
    padded = jnp.pad(image, ((1, 1), (1, 1), (0, 0)))
    shifts = product(range(3), repeat=2)
    return jnp.concatenate([padded[y : y + height, x : x + width] for y, x in shifts], -1)


def _relu_layer(x: Array, width: int, name: str) -> Array:
    layer = nn.Dense(width, kernel_init=nn.initializers.he_uniform(), dtype=x.dtype, name=name)
    return nn.relu(layer(x))


def _heads(x: Array, observation: Observation) -> Output:
    small = nn.initializers.variance_scaling(1e-2, "fan_in", "uniform")
    heads = nn.Dense(len(observation.legal) + 1, kernel_init=small, name="heads")(x)
    return Output(heads[:-1], heads[-1])
