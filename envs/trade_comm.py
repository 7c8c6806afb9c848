"""Trade Comm (Sokota et al. 2021): a common-payoff game of agreeing on a language."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from psro.envs.base import Chance, Observation, Step
from psro.envs.limits import check_range
from psro.envs.packing import encode, one_hot, pick, seen_from

MAX_ITEMS = 32
SILENT = -1


class State(NamedTuple):
    items: tuple[Array, ...]
    said: tuple[Array, ...]
    moves: Array
    agreed: Array  # every request so far was the right one


@dataclass(frozen=True)
class TradeComm:
    """Trade Comm: each utters a symbol, then asks for a trade. Both get 1 if both ask rightly."""

    num_items: int = 10
    num_players: ClassVar[int] = 2
    max_steps: ClassVar[int] = 4
    constant_sum: ClassVar[bool] = False
    symmetric: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_range("num_items", self.num_items, 2, MAX_ITEMS)

    def init(self, chance: Chance) -> Step:
        items = divmod(chance.choice(jnp.ones(self.num_items**2)), self.num_items)
        state = State(items, (jnp.int32(SILENT),) * 2, jnp.int32(0), jnp.bool(True))
        return Step(state, jnp.arange(2) == 0, jnp.zeros(2))

    def step(self, state: State, actions: Array, chance: Chance) -> Step:
        player = state.moves % 2
        action, (gives, gets) = pick(player, list(actions)), seen_from(player, state.items)
        right = action == self.num_items * (1 + gives) + gets
        said = (jnp.where(state.moves == seat, action, old) for seat, old in enumerate(state.said))
        agreed = state.agreed & (right | (state.moves < 2))
        state = State(state.items, tuple(said), state.moves + 1, agreed)
        over = state.moves == self.max_steps
        return Step(state, jnp.arange(2) != player, jnp.full(2, over & agreed, float), over)

    def observe(self, state: State, player: Array) -> Observation:
        known = pick(player, state.items), *seen_from(player, state.said)
        trades = jnp.arange(self.num_items * (1 + self.num_items)) >= self.num_items
        features = encode(*(one_hot(index, self.num_items) for index in known))
        return Observation(features, trades == (state.moves >= 2))

    def information_state(self, state: State, player: int) -> str:
        """OpenSpiel's string for what `player` knows."""
        return (
            f"Current turn: {state.moves % 2}\nMy item: {state.items[player]}\n"
            f"Phase: {'trade' if state.moves >= 2 else 'comm'}\n"
            f"Comm history: {''.join(f' {symbol}' for symbol in state.said[: state.moves])}\n"
            f"Trade history size: {max(0, state.moves - 2)}\n"
        )
