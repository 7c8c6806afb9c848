"""Kuhn poker (Kuhn 1950), for any number of players."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from psro.envs.base import Chance, Observation, Step
from psro.envs.cards import deal, showdown
from psro.envs.limits import check_players
from psro.envs.packing import encode, flags, one_hot, pick


class State(NamedTuple):
    cards: tuple[Array, ...]
    bets: Array  # a bit per move
    moves: Array
    length: Array  # moves that the hand will last, unless somebody opens the betting


@dataclass(frozen=True)
class KuhnPoker:
    """Kuhn poker: one card each from `players` + 1, and at most one bet. 0 passes, 1 bets."""

    players: int = 2
    constant_sum: ClassVar[bool] = True
    symmetric: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_players(self.players)

    @property
    def num_players(self) -> int:
        return self.players

    @property
    def max_steps(self) -> int:
        return 2 * self.players - 1

    def init(self, chance: Chance) -> Step:
        cards = deal(chance, self.players + 1, 1, self.players)
        state = State(cards, jnp.int32(0), jnp.int32(0), jnp.int32(self.players))
        return Step(state, jnp.arange(self.players) == 0, jnp.zeros(self.players))

    def step(self, state: State, actions: Array, chance: Chance) -> Step:
        action = pick(state.moves % self.players, list(actions))
        opens = (action == 1) & (state.bets == 0)
        state = State(
            cards=state.cards,
            bets=state.bets | action << state.moves,
            moves=state.moves + 1,
            length=jnp.where(opens, state.moves + self.players, state.length),
        )
        over, bettors = state.moves == state.length, state.bets | state.bets >> self.players
        stakes = [1 + (bettors >> seat & 1) for seat in range(self.players)]
        # Any hand that bet beats any that did not.
        strengths = [
            card + stake * (self.players + 1)
            for card, stake in zip(state.cards, stakes, strict=True)
        ]
        rewards = jnp.where(over, showdown(strengths, stakes), 0)
        return Step(state, jnp.arange(self.players) == state.moves % self.players, rewards, over)

    def observe(self, state: State, player: Array) -> Observation:
        features = encode(
            one_hot(player, self.players),
            one_hot(pick(player, state.cards), self.players + 1),
            flags((1 << state.moves) - 1 - state.bets, self.max_steps),
            flags(state.bets, self.max_steps),
        )
        return Observation(features, jnp.ones(2, bool))

    def information_state(self, state: State, player: int) -> str:
        """OpenSpiel's string for what `player` knows."""
        moves = ("pb"[state.bets >> move & 1] for move in range(state.moves))
        return f"{state.cards[player]}{''.join(moves)}"
