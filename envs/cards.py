"""What the poker games share."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

from psro.envs.base import Chance
from psro.envs.contest import highest


def draw(
    chance: Chance, cards: int, copies: int, dealt: Sequence[Array], when: Array | bool = True
) -> Array:
    """One of `cards`, from a deck that had `copies` of each before those `dealt`."""
    deck = jnp.full(cards, copies, jnp.int32)
    for card in dealt:
        deck = deck - (jnp.arange(cards) == card)
    return chance.choice(deck, when)


def deal(chance: Chance, cards: int, copies: int, players: int) -> tuple[Array, ...]:
    """One card each."""
    hands: list[Array] = []
    for _ in range(players):
        hands.append(draw(chance, cards, copies, hands))
    return tuple(hands)


def showdown(strengths: Sequence[Array], stakes: Sequence[Array]) -> Array:
    """Each player's winnings when the strongest hands split the pot."""
    winners, count = highest(strengths)
    share = sum(stakes, jnp.zeros(())) / count
    return jnp.stack(
        [jnp.where(wins, share, 0) - stake for wins, stake in zip(winners, stakes, strict=True)]
    )
