"""A learner's decisions, and what learning rules do with them.

Axis letters: T rounds, L lanes, W the decisions in a window.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from psro.envs import Observation
from psro.oracles.policies import Network, Output, forward, memory_size

PIECE = 512  # packed slots that are worked on at once


class Experience(NamedTuple):
    """Slots [T, L], with gaps where a lane sat out a turn.

    A `real` slot that is not `trained` gives the decision before it something to bootstrap from:
    either its episode was cut short there, or its outcome lies in the next batch.
    """

    real: Array
    trained: Array
    starts: Array  # no earlier slot of the batch belongs to its episode
    observation: Observation
    memory: Array
    action: Array
    log_probability: Array
    value: Array
    others: Any  # what the co-players see, if it was asked for
    notes: Any  # [A]: the rule's own
    reward: Array  # all that the player collects until its next decision
    continues: Array  # there is a next decision
    decision_index: Any = None  # the player's earlier decisions in the episode


def lambda_returns(experience: Experience, values: Array, discount: float, lambda_: float) -> Array:
    """Targets [T, L]. rlax's returns assume consecutive steps, and these have gaps."""

    def back(future: Array, turn: tuple[Array, ...]) -> tuple[Array, Array]:
        real, trained, reward, continues, value = turn
        target = jnp.where(trained, reward + discount * jnp.where(continues, future, 0), value)
        return jnp.where(real, value + lambda_ * (target - value), future), target

    turns = experience.real, experience.trained, experience.reward, experience.continues, values
    return jax.lax.scan(back, jnp.zeros_like(values[0]), turns, reverse=True)[1]


def flat(slots: Any) -> Any:
    return jax.tree.map(lambda x: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]), slots)


def pack(chosen: Array) -> tuple[Array, Array]:
    """Where the `chosen` slots are in `flat` ones, lane after lane, and how many there are."""
    within = jax.lax.scan(lambda n, row: (n + row, n), jnp.zeros_like(chosen[0], jnp.int32), chosen)
    counts, ranks = within
    places = jnp.where(chosen, jnp.cumsum(counts) - counts + ranks, chosen.size).ravel()
    slots = jnp.arange(chosen.size, dtype=jnp.int32)
    return jnp.zeros_like(slots).at[places].set(slots, mode="drop"), counts.sum()


def where_real(function: Callable[[Any], Array], slots: Any, real: Array) -> Array:
    """A number [T, L] from each `real` slot, and 0 elsewhere. The gaps cost nothing."""
    (order, size), slots, piece = pack(real), flat(slots), min(PIECE, real.size)

    def fill(number: Array, values: Array) -> Array:
        rows = order[jnp.minimum(number * piece + jnp.arange(piece), size - 1)]
        return values.at[rows].set(function(jax.tree.map(lambda x: x[rows], slots)))

    values: Array = jax.lax.fori_loop(0, -(-size // piece), fill, jnp.zeros(real.size))
    return values.reshape(real.shape)


def unroll(
    network: Network, params: Any, observations: Observation, memories: Array, starts: Array
) -> Output:
    """Logits and values for windows [W, N] of packed decisions.

    A window, or an episode that `starts` within one, begins from the memory that it was played
    with. Gradients flow back to there.
    """
    apply = jax.vmap(partial(forward, network, params))
    if not memory_size(network):
        output = apply(*flat((observations, memories)))._replace(memory=None)
        return jax.tree.map(lambda x: x.reshape(*starts.shape, *x.shape[1:]), output)

    def step(carried: Array, decision: tuple[Observation, Array, Array]) -> tuple[Any, Output]:
        seen, stored, start = decision
        output = apply(seen, jnp.where(start[:, None], stored, carried))
        return output.memory, output._replace(memory=None)

    return jax.lax.scan(step, memories[0], (observations, memories, starts))[1]
