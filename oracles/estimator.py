"""A network that predicts payoffs from the contexts of the policies that meet."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from psro.envs.tree import Floats
from psro.oracles.learning import Learning, descend
from psro.oracles.rollout import in_32_bits

STEPS, LR = 300, 1e-2  # of each fit; the step falls to 0 in the second half


class Head(nn.Module):
    players: int

    @nn.compact
    def __call__(self, contexts: Array) -> Array:
        for _ in range(2):
            contexts = nn.relu(nn.Dense(64, kernel_init=nn.initializers.he_uniform())(contexts))
        return nn.Dense(self.players, kernel_init=nn.initializers.zeros)(contexts)


def fit(
    previous: Any, contexts: Sequence[Floats], payoffs: Floats, capacity: int
) -> tuple[Any, Floats, Floats]:
    """Train on a sampled table, whose seats' policies have `contexts` [N, D].

    Gives the estimator, its table before it saw these payoffs, and its table now. Tables are padded
    to `capacity` profiles, so that one compilation serves them all.
    """
    members = np.indices(payoffs.shape[1:]).reshape(len(payoffs), -1)
    inputs = np.hstack([own[rows] for own, rows in zip(contexts, members, strict=True)])
    targets = payoffs.reshape(len(payoffs), -1).T
    if previous is None:
        params = Head(len(payoffs)).init(jax.random.key(0), np.float32(inputs[0]))
        previous = {"params": params, "mean": targets.mean(0), "scale": 0.0}
    scale = max(previous["scale"], float(np.abs(targets - previous["mean"]).max())) or 1.0
    padded = (
        np.pad(np.float32(x), ((0, capacity - len(x)), (0, 0)))
        for x in (inputs, (targets - previous["mean"]) / scale)
    )
    with jax.default_matmul_precision("highest"):  # its table is reported, so no TF32
        params, *tables = jax.device_get(in_32_bits(_fit, previous["params"], *padded, len(inputs)))
    before, after = (
        (unit * np.float64(table[: len(inputs)]) + previous["mean"]).T.reshape(payoffs.shape)
        for unit, table in zip((previous["scale"], scale), tables, strict=True)
    )
    return previous | {"params": params, "scale": scale}, before, after


@jax.jit
def _fit(params: Any, inputs: Array, targets: Array, count: Array) -> tuple[Any, Any, Any]:
    head: Any = Head(targets.shape[1])
    real = jnp.arange(len(inputs))[:, None] < count

    def loss(params: Any, _: Array) -> Array:
        return (real * (head.apply(params, inputs) - targets) ** 2).sum() / count

    def stage(carry: Any, lr: Array) -> tuple[Any, None]:
        return descend(loss, carry[0], carry[1], jnp.int32(STEPS // 10), lr), None

    start = params, Learning.start(params, params).optimiser
    (fitted, _), _ = jax.lax.scan(stage, start, LR * jnp.minimum(jnp.linspace(2, 0.1, 10), 1))
    return fitted, head.apply(params, inputs), head.apply(fitted, inputs)
