"""Leduc poker (Southey et al. 2005), for any number of players."""

from dataclasses import dataclass
from functools import reduce
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from psro.envs.base import Chance, Observation, Step
from psro.envs.cards import deal, draw, showdown
from psro.envs.limits import check_players
from psro.envs.packing import Field, encode, flags, one_hot, pick

FOLD, CALL, RAISE = 0, 1, 2
UNDEALT = -1
MAX_RAISES = 2
STACK = 100  # shows in OpenSpiel's strings; no hand can exhaust it


class State(NamedTuple):
    cards: tuple[Array, ...]
    public: Array
    called: tuple[Array, ...]  # for each round, a bit per move
    raised: tuple[Array, ...]  # likewise; a fold sets the bit in both
    slot: Array  # the bit of the next move
    stakes: tuple[Array, ...]
    folded: Array  # a bit per player
    player: Array
    raises: Array  # in this round
    to_act: Array  # players who must still act before the round ends


@dataclass(frozen=True)
class LeducPoker:
    """Leduc poker: two suits, a public card, two betting rounds. 0 folds, 1 calls, 2 raises."""

    players: int = 2
    starting_player: int = 0
    suit_isomorphism: bool = False
    constant_sum: ClassVar[bool] = True
    symmetric: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_players(self.players)
        if not 0 <= self.starting_player < self.players:
            raise ValueError(f"starting_player must be a seat from 0 to {self.players - 1}")

    @property
    def num_players(self) -> int:
        return self.players

    @property
    def max_steps(self) -> int:
        return 2 * self._round_length

    @property
    def _round_length(self) -> int:
        return 3 * self.players - 2

    @property
    def _suits(self) -> int:
        return 1 if self.suit_isomorphism else 2

    @property
    def _deck(self) -> tuple[int, int]:
        """The distinct cards, and the copies of each."""
        return (self.players + 1) * self._suits, 2 // self._suits

    def init(self, chance: Chance) -> Step:
        zero, one = jnp.int32(0), jnp.int32(1)
        state = State(
            cards=deal(chance, *self._deck, self.players),
            public=jnp.int32(UNDEALT),
            called=(zero, zero),
            raised=(zero, zero),
            slot=one,
            stakes=(one,) * self.players,
            folded=zero,
            player=jnp.int32(self.starting_player),
            raises=zero,
            to_act=jnp.int32(self.players),
        )
        return Step(state, jnp.arange(self.players) == state.player, jnp.zeros(self.players))

    def step(self, state: State, actions: Array, chance: Chance) -> Step:
        seats, action = range(self.players), pick(state.player, list(actions))
        raised, last_round = action == RAISE, state.public != UNDEALT

        def noted(rounds: tuple[Array, ...], flag: Array) -> tuple[Array, ...]:
            return tuple(
                moves | jnp.where(flag & (last_round == index), state.slot, 0)
                for index, moves in enumerate(rounds)
            )

        bet = reduce(jnp.maximum, state.stakes) + raised * jnp.where(last_round, 4, 2)
        pays = [(state.player == seat) & (action != FOLD) for seat in seats]
        stakes = tuple(jnp.where(pays[seat], bet, state.stakes[seat]) for seat in seats)
        folded = state.folded | jnp.where(action == FOLD, 1 << state.player, 0)
        out = [folded >> seat & 1 == 1 for seat in seats]
        remaining = self.players - sum(out, jnp.int32(0))
        to_act = jnp.where(raised, remaining, state.to_act) - 1
        over = (remaining == 1) | ((to_act == 0) & last_round)
        flop = (to_act == 0) & ~over

        # The lowest seat still in, from `first` on, or else from 0 on.
        first, player = jnp.where(flop, self.starting_player, state.player + 1), jnp.int32(0)
        for start in (0, first):
            for seat in reversed(seats):
                player = jnp.where(~out[seat] & (seat >= start), seat, player)
        state = State(
            cards=state.cards,
            public=jnp.where(flop, draw(chance, *self._deck, state.cards, flop), state.public),
            called=noted(state.called, action != RAISE),
            raised=noted(state.raised, action != CALL),
            slot=jnp.where(flop, 1, state.slot << 1),
            stakes=stakes,
            folded=folded,
            player=player,
            raises=jnp.where(flop, 0, state.raises + raised),
            to_act=jnp.where(flop, remaining, to_act),
        )
        *ranks, public = (card // self._suits for card in (*state.cards, state.public))
        hands = [jnp.where(rank == public, self.players + 1, rank) for rank in ranks]
        strengths = [jnp.where(out[seat], -1, hands[seat]) for seat in seats]
        rewards = jnp.where(over, showdown(strengths, stakes), 0)
        return Step(state, jnp.arange(self.players) == player, rewards, over)

    def observe(self, state: State, player: Array) -> Observation:
        def card(index: Array) -> list[Field]:
            suit = jnp.maximum(index, 0) % self._suits
            return [one_hot(index // self._suits, self.players + 1), flags(suit, 1)]

        features = encode(
            one_hot(player, self.players),
            *card(pick(player, state.cards)),
            *card(state.public),
            *(flags(moves, self._round_length) for moves in (*state.called, *state.raised)),
        )
        behind = pick(player, state.stakes) < reduce(jnp.maximum, state.stakes)
        return Observation(features, jnp.array([behind, True, state.raises < MAX_RAISES]))

    def information_state(self, state: State, player: int) -> str:
        """OpenSpiel's string for what `player` knows."""
        first, second = (
            " ".join(
                str(RAISE if not called >> move & 1 else FOLD if raised >> move & 1 else CALL)
                for move in range(int(called | raised).bit_length())
            )
            for called, raised in zip(state.called, state.raised, strict=True)
        )
        dealt = state.public != UNDEALT
        return (
            f"[Observer: {player}][Private: {state.cards[player]}][Round {1 + dealt}]"
            f"[Player: {state.player}][Pot: {sum(state.stakes)}]"
            f"[Money: {' '.join(str(STACK - stake) for stake in state.stakes)}]"
            + (f"[Public: {state.public}]" if dealt else "")
            + f"[Round1: {first}][Round2: {second}]"
        )
