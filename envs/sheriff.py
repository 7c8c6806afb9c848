"""Sheriff (Farina et al. 2019): a general-sum game of bargaining over a bribe."""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from psro.envs.base import Chance, Observation, Step
from psro.envs.limits import check_range
from psro.envs.packing import encode, flags, one_hot

SMUGGLER, SHERIFF = 0, 1
INSPECT, LOAD_NOTHING = 1, 2
MAX_AMOUNT, MAX_ROUNDS = 100, 16
UNPLAYED = -1


class State(NamedTuple):
    items: Array
    bribes: tuple[Array, ...]  # one per round
    threats: Array  # a bit per round: the sheriff said that it would inspect
    moves: Array


@dataclass(frozen=True)
class Sheriff:
    """Sheriff: a smuggler loads a cargo, then offers bribes. Only the last answer binds."""

    item_penalty: float = 2.0
    item_value: float = 1.0
    sheriff_penalty: float = 3.0
    max_bribe: int = 3
    max_items: int = 3
    num_rounds: int = 4
    num_players: ClassVar[int] = 2
    symmetric: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name in ("item_penalty", "item_value", "sheriff_penalty"):
            if not 0 <= (value := getattr(self, name)) < math.inf:
                raise ValueError(f"{name} must be a finite number, 0 or more, not {value}")
        check_range("max_bribe", self.max_bribe, 0, MAX_AMOUNT)
        check_range("max_items", self.max_items, 1, MAX_AMOUNT)
        check_range("num_rounds", self.num_rounds, 1, MAX_ROUNDS)

    @property
    def max_steps(self) -> int:
        return 1 + 2 * self.num_rounds

    @property
    def constant_sum(self) -> bool:
        return self.item_value == 0  # every other payment is a transfer

    @property
    def _no_bribe(self) -> int:
        return LOAD_NOTHING + self.max_items + 1

    def init(self, chance: Chance) -> Step:
        unplayed = jnp.int32(UNPLAYED)
        state = State(unplayed, (unplayed,) * self.num_rounds, jnp.int32(0), jnp.int32(0))
        return Step(state, jnp.arange(2) == SMUGGLER, jnp.zeros(2))

    def step(self, state: State, actions: Array, chance: Chance) -> Step:
        moves, offer = state.moves, actions[SMUGGLER]
        inspects = _answering(moves) & (actions[SHERIFF] == INSPECT)
        state = State(
            items=jnp.where(moves == 0, offer - LOAD_NOTHING, state.items),
            bribes=tuple(
                jnp.where(moves == 1 + 2 * index, offer - self._no_bribe, bribe)
                for index, bribe in enumerate(state.bribes)
            ),
            threats=state.threats | jnp.where(inspects, 1 << (moves // 2 - 1), 0),
            moves=moves + 1,
        )
        items, over = state.items.astype(float), state.moves == self.max_steps
        fine = jnp.where(items > 0, items * self.item_penalty, -self.sheriff_penalty)
        paid = jnp.where(inspects, fine, state.bribes[-1])
        rewards = jnp.stack([jnp.where(inspects, 0, items * self.item_value) - paid, paid])
        acting = jnp.arange(2) == _answering(state.moves)
        return Step(state, acting, jnp.where(over, rewards, 0), over)

    def observe(self, state: State, player: Array) -> Observation:
        features = encode(
            one_hot(jnp.where(player == SMUGGLER, state.items, UNPLAYED), self.max_items + 1),
            *(one_hot(bribe, self.max_bribe + 1) for bribe in state.bribes),
            flags(state.threats, self.num_rounds - 1),
        )
        actions = jnp.arange(self._no_bribe + self.max_bribe + 1)
        answers, bribes = actions < LOAD_NOTHING, actions >= self._no_bribe
        offers = jnp.where(state.moves == 0, ~answers & ~bribes, bribes)
        return Observation(features, jnp.where(player == SHERIFF, answers, offers))

    def information_state(self, state: State, player: int) -> str:
        """OpenSpiel's string for what `player` knows."""
        cargo = f"num_illegal_items:{state.items if state.moves else 'none'}"
        talk = [
            part
            for index, bribe in enumerate(state.bribes)
            for part in (f"/bribe:{bribe}", f"/feedback:{state.threats >> index & 1}")
        ]
        said = "".join(talk[: max(0, int(state.moves) - 1)])
        return f"T={state.moves} {cargo if player == SMUGGLER else ''}{said}"


def _answering(moves: Array) -> Array:
    return (moves > 0) & (moves % 2 == 0)
