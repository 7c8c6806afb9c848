"""Who wins a comparison. Each sequence has a scalar per player."""

from collections.abc import Sequence
from functools import reduce

import jax.numpy as jnp
from jax import Array


def highest(values: Sequence[Array]) -> tuple[list[Array], Array]:
    """Who has the highest value, and how many do."""
    best = reduce(jnp.maximum, values)
    ahead = [value == best for value in values]
    return ahead, sum(ahead, jnp.int32(0))


def takers(bids: Sequence[Array]) -> list[Array]:
    """The single highest bid takes a prize; after a tie nobody does."""
    ahead, count = highest(bids)
    return [leads & (count == 1) for leads in ahead]


def win_loss(scores: Sequence[Array]) -> Array:
    """The highest scores share 1 and the others -1. If all are equal, nobody wins."""
    ahead, count = highest(scores)
    winners, losers = count.astype(float), (len(scores) - count).astype(float)
    shares = [jnp.where(leads, 1 / winners, -1 / jnp.maximum(losers, 1)) for leads in ahead]
    return jnp.where(losers > 0, jnp.stack(shares), 0)
