"""Goofspiel, the game of pure strategy (Ross 1971)."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from psro.envs.base import Chance, Observation, Step
from psro.envs.contest import takers, win_loss
from psro.envs.limits import check_choice, check_players, check_range
from psro.envs.packing import Digits, Words, encode, flags, number, one_hot, seen_from

Order = Literal["random", "descending", "ascending"]
Returns = Literal["win_loss", "point_difference", "total_points"]
MAX_CARDS = 13
NOBODY = -3  # the winner of a tie, in OpenSpiel's strings


class Seat(NamedTuple):
    hand: Array  # a bit per card
    points: Array
    bids: Words  # each turn's card, counted from 1
    wins: Words


class State(NamedTuple):
    seats: tuple[Seat, ...]
    turn: Array
    prize: Array  # on offer, counted from 0
    deck: Array  # a bit per prize still to come
    prizes: Words  # each past turn's, counted from 1


@dataclass(frozen=True)
class Goofspiel:
    """Goofspiel: all bid a card at once for each prize. Action n bids the card worth n + 1."""

    num_cards: int = 13
    players: int = 2
    imp_info: bool = False
    points_order: Order = "random"
    returns_type: Returns = "win_loss"
    num_turns: int = -1

    def __post_init__(self) -> None:
        check_range("num_cards", self.num_cards, 2, MAX_CARDS)
        check_players(self.players)
        check_choice("points_order", self.points_order, Order)
        check_choice("returns_type", self.returns_type, Returns)
        check_range("num_turns, unless -1 for every card,", self._turns, 1, self.num_cards)

    @property
    def num_players(self) -> int:
        return self.players

    @property
    def max_steps(self) -> int:
        return min(self._turns, self.num_cards - 1)  # the last card plays itself

    @property
    def constant_sum(self) -> bool:
        return self.returns_type != "total_points"

    @property
    def symmetric(self) -> bool:
        # With more players, a policy can tell its left neighbour from its right.
        return self.players == 2

    @property
    def _turns(self) -> int:
        return self.num_cards if self.num_turns == -1 else self.num_turns

    @property
    def _cards(self) -> Digits:
        return Digits(self.max_steps - 1, MAX_CARDS.bit_length())

    @property
    def _wins(self) -> Digits:
        return Digits(self.max_steps - 1, 2)

    def init(self, chance: Chance) -> Step:
        full, zero = jnp.int32(2**self.num_cards - 1), jnp.int32(0)
        seat = Seat(full, zero, self._cards.zeros(), self._wins.zeros())
        prize, deck = self._reveal(full, zero, chance, True)
        state = State((seat,) * self.players, zero, prize, deck, self._cards.zeros())
        return Step(state, jnp.ones(self.players, bool), jnp.zeros(self.players))

    def step(self, state: State, actions: Array, chance: Chance) -> Step:
        bids, turn = list(actions), state.turn + 1
        seats = tuple(
            Seat(
                hand=seat.hand & ~(1 << bid),
                points=seat.points + takes * (state.prize + 1),
                bids=self._cards.add(seat.bids, state.turn, bid + 1),
                wins=self._wins.add(seat.wins, state.turn, takes),
            )
            for seat, bid, takes in zip(state.seats, bids, takers(bids), strict=True)
        )
        over = turn == self.max_steps
        prizes = self._cards.add(state.prizes, state.turn, state.prize + 1)
        state = State(seats, turn, *self._reveal(state.deck, turn, chance, ~over), prizes)
        return Step(state, jnp.ones(self.players, bool), jnp.where(over, self._pay(state), 0), over)

    def _reveal(
        self, deck: Array, turn: Array, chance: Chance, when: Array | bool
    ) -> tuple[Array, Array]:
        """The prize of `turn`, and the deck without it if `when` holds."""
        if self.points_order == "random":
            prize = chance.choice(self._held(deck), when)
        else:
            prize = turn if self.points_order == "ascending" else self.num_cards - 1 - turn
        return prize, jnp.where(when, deck & ~(1 << prize), deck)

    def _pay(self, state: State) -> Array:
        """The returns, if the last bids have been made."""
        points = [seat.points for seat in state.seats]
        if self._turns == self.num_cards:
            # Every mask has one bit left, so masks compare as their cards do.
            last = takers([seat.hand for seat in state.seats])
            worth = 32 - jax.lax.clz(state.deck)
            points = [score + takes * worth for score, takes in zip(points, last, strict=True)]
        if self.returns_type == "win_loss":
            return win_loss(points)
        totals = jnp.stack(points).astype(float)
        return totals if self.returns_type == "total_points" else totals - totals.mean()

    def _held(self, mask: Array) -> Array:
        return (mask >> jnp.arange(self.num_cards, dtype=jnp.int32)) & 1 == 1

    def observe(self, state: State, player: Array) -> Observation:
        cards, (own, *others) = self.num_cards, seen_from(player, state.seats)
        fields = [
            one_hot(state.prize, cards),
            flags(own.hand, cards),
            number(own.points, cards * (cards + 1) // 2),
        ]
        for other in others:
            fields.append(number(own.points - other.points, cards))
            fields += self._wins.differences(own.wins, other.wins)
        if self.imp_info:
            fields += self._cards.numbers(own.bids, cards)
        else:
            fields += [flags(other.hand, cards) for other in others]
        if self.points_order == "random":
            fields += [flags(state.deck, cards), *self._cards.numbers(state.prizes, cards)]
        return Observation(encode(*fields), self._held(own.hand))

    def information_state(self, state: State, player: int) -> str:
        """OpenSpiel's string for what `player` knows."""

        def line(title: str, values: Iterable[object]) -> str:
            return f"{title}: {''.join(f'{value} ' for value in values)}\n"

        def hand(seat: int) -> str:
            mask = int(state.seats[seat].hand)
            return line(f"P{seat} hand", (c + 1 for c in range(self.num_cards) if mask >> c & 1))

        past = slice(int(state.turn))
        turns = [*zip(*(self._wins.read(seat.wins) for seat in state.seats), strict=True)][past]
        wins = line("Win sequence", (won.index(1) if any(won) else NOBODY for won in turns))
        points = line("Points", (seat.points for seat in state.seats))
        shown = [*self._cards.read(state.prizes)[past], state.prize + 1]
        prizes = line("Point card sequence", shown)
        if not self.imp_info:
            return prizes + "".join(map(hand, range(self.players))) + wins + points
        bids = (bid - 1 for bid in self._cards.read(state.seats[player].bids)[past])
        own = hand(player) + line(f"P{player} action sequence", bids)
        return f"{own}{prizes}{wins}{points}Terminal?: 0\n"
