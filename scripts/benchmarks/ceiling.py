"""The network ceiling: steps a second if the network's passes were all that training did."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from psro.components import resolve
from psro.config import read
from psro.envs import Env, spec
from psro.oracles.dqn import DQN
from psro.oracles.neural import Neural
from psro.oracles.policies import memory_size
from psro.oracles.sharding import WIDE

BATCHES = (256, 512, 1024, 4096)
WORK = 2**30  # samples times parameters, in one timed call


def parts(folder: Path | str) -> tuple[Env, Neural]:
    """A run's game and its learner."""
    config = read(Path(folder, "config.yaml"))
    return resolve("env", config["env"])[1](), resolve("oracle", config["oracle"])[1]()


def ceiling(env: Env, learner: Neural, share: float | None = None) -> float:
    """One forward pass per decision, and `epochs` gradients per decision of the learner.

    The learner makes `share` of the decisions, by default one seat's. DQN's gradient also takes a
    pass of its target network. Each pass runs at the batch size and threads that suit it best.
    """
    size = memory_size(learner.trained)
    blank = spec(env).blank_observation(), jnp.zeros(size)
    params = learner.trained.init(jax.random.key(0), *blank[: 2 if size else 1])
    weights = sum(leaf.size for leaf in jax.tree.leaves(params))
    samples = max(WORK // weights // BATCHES[-1], 1) * BATCHES[-1]

    def score(params: Any, batch: Any) -> jax.Array:
        return sum((part**2).sum() for part in learner.forward(params, *batch))

    # Each pass feeds the next, so that the compiler cannot hoist it out of the loop.
    def forward(params: Any, batch: Any) -> Any:
        (features, legal), memory = batch
        nudge = 1e-20 * score(params, batch)
        return params, (type(batch[0])(features + nudge, legal), memory + nudge)

    def backward(params: Any, batch: Any) -> Any:
        grads = jax.grad(score)(params, batch)
        return jax.tree.map(lambda p, g: p - 1e-9 * g, params, grads), batch

    def best_rate(one_pass: Callable[[Any, Any], Any]) -> float:
        rates = []
        for size in BATCHES:
            batch = jax.tree.map(lambda x, size=size: jnp.ones((size, *x.shape), x.dtype), blank)
            repeat = jax.jit(
                lambda *given, size=size: jax.lax.fori_loop(
                    0, samples // size, lambda _, carried: one_pass(*carried), given
                ),
                compiler_options=WIDE,
            )
            jax.block_until_ready(repeat(params, batch))
            for threads in {1, len(os.sched_getaffinity(0))}:
                rates += [samples * _rate(repeat, (params, batch), threads) for _ in range(3)]
        return max(rates)

    acting, learning = 1 / best_rate(forward), 1 / best_rate(backward)
    learning += acting * isinstance(learner, DQN)
    return 1 / (acting + learner.epochs * (share or 1 / env.num_players) * learning)


def _rate(repeat: Callable[..., Any], arguments: tuple[Any, ...], threads: int) -> float:
    start = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda _: jax.block_until_ready(repeat(*arguments)), range(threads)))
    return threads / (time.perf_counter() - start)
