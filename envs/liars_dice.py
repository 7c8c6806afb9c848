"""Liar's Dice, for two players and one round."""

from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import jax.numpy as jnp
from jax import Array

from psro.envs.base import Chance, Observation, Step
from psro.envs.limits import check_choice, check_range
from psro.envs.packing import Digits, Words, encode, number, one_hot, pick, seen_from

Rule = Literal["reset-face", "reset-quantity"]
MAX_DICE, MAX_SIDES = 10, 20
NO_BID = -1


class State(NamedTuple):
    dice: tuple[tuple[Array, ...], ...]  # each player's faces, counted from 0
    bids: tuple[Words, ...]  # each player's: 1 for a bid that it made
    last: Array
    player: Array


@dataclass(frozen=True)
class LiarsDice:
    """Liar's Dice: ever higher bids on all the dice, top face wild. The last action calls liar."""

    numdice: int = 1
    dice_sides: int = 6
    bidding_rule: Rule = "reset-face"
    players: int = 2
    num_players: ClassVar[int] = 2
    constant_sum: ClassVar[bool] = True
    symmetric: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_range("numdice", self.numdice, 1, MAX_DICE)
        check_range("dice_sides", self.dice_sides, 2, MAX_SIDES)
        check_choice("bidding_rule", self.bidding_rule, Rule)
        if self.players != 2:
            raise ValueError(f"players must be 2, as in OpenSpiel, not {self.players}")

    @property
    def max_steps(self) -> int:
        return self._liar + 1

    @property
    def _liar(self) -> int:
        return 2 * self.numdice * self.dice_sides

    @property
    def _bids(self) -> Digits:
        return Digits(self._liar, 2)

    def _claim[Index: (int, Array)](self, bid: Index) -> tuple[Index, Index]:
        """The quantity and the face of `bid`, both counted from 0."""
        if self.bidding_rule == "reset-face":
            return bid // self.dice_sides, bid % self.dice_sides
        return bid % (2 * self.numdice), bid // (2 * self.numdice)

    def _surplus(self, dice: tuple[Array, ...], bid: Array) -> Array:
        """How many more of `dice` bear `bid` out than it claims."""
        quantity, face = self._claim(bid)
        return sum(((die == face) | (die == self.dice_sides - 1) for die in dice), -quantity - 1)

    def init(self, chance: Chance) -> Step:
        faces = jnp.ones(self.dice_sides)
        dice = tuple(tuple(chance.choice(faces) for _ in range(self.numdice)) for _ in range(2))
        state = State(dice, (self._bids.zeros(),) * 2, jnp.int32(NO_BID), jnp.int32(0))
        return Step(state, jnp.arange(2) == 0, jnp.zeros(2))

    def step(self, state: State, actions: Array, chance: Chance) -> Step:
        action = pick(state.player, list(actions))
        over, honest = action == self._liar, self._surplus(sum(state.dice, ()), state.last) >= 0
        first_gains = over * jnp.where(honest == (state.player == 1), 1, -1)
        bids = tuple(
            self._bids.add(made, action, state.player == seat)
            for seat, made in enumerate(state.bids)
        )
        state = State(state.dice, bids, action, 1 - state.player)
        rewards = jnp.stack([first_gains, -first_gains])
        return Step(state, jnp.arange(2) == state.player, rewards, over)

    def observe(self, state: State, player: Array) -> Observation:
        dice, faces = pick(player, state.dice), Digits(self.dice_sides, self.numdice.bit_length())
        counts = faces.zeros()
        for die in dice:
            counts = faces.add(counts, die, 1)
        opened = state.last != NO_BID
        quantity, face = (jnp.where(opened, part, -1) for part in self._claim(state.last))
        features = encode(
            *faces.numbers(counts),
            *self._bids.differences(*seen_from(player, state.bids)),
            one_hot(quantity, 2 * self.numdice),
            one_hot(face, self.dice_sides),
            number(opened * self._surplus(dice, state.last), self.numdice),
        )
        actions = jnp.arange(self._liar + 1)
        return Observation(features, (actions > state.last) & (opened | (actions < self._liar)))

    def information_state(self, state: State, player: int) -> str:
        """OpenSpiel's string for what `player` knows."""
        made = zip(*map(self._bids.read, state.bids), strict=True)
        claims = (self._claim(bid) for bid, by in enumerate(made) if any(by))
        dice = "".join(str(die + 1) for die in sorted(map(int, state.dice[player])))
        return dice + "".join(f" {quantity + 1}-{face + 1}" for quantity, face in claims)
