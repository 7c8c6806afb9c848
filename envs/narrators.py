"""The built-in games in words. They stand apart from the rules, which training alone needs."""

from typing import Any

import numpy as np

from psro.envs import arena, scissors
from psro.envs.adapters import narrators as adapters
from psro.envs.adapters.pgx import PgxGame
from psro.envs.adapters.tabular import TabularGame
from psro.envs.base import Env, Observation
from psro.envs.blotto import Blotto
from psro.envs.goofspiel import Goofspiel
from psro.envs.kuhn import KuhnPoker
from psro.envs.leduc import UNDEALT, LeducPoker
from psro.envs.liars_dice import NO_BID, LiarsDice
from psro.envs.matrix import MatrixGame
from psro.envs.narration import Narrator, by_seat, spaced
from psro.envs.repeated import RepeatedGame
from psro.envs.sheriff import INSPECT, LOAD_NOTHING, SMUGGLER, Sheriff
from psro.envs.trade_comm import TradeComm

RANKS = ("3", "4", "5", "6", "7", "8", "9", "10", "Jack", "Queen", "King")
TABLE_SIDE = 10  # the most rows and columns of payoffs that are shown
ROUNDS = 10  # the most past rounds of a repeated game that are shown


def narrator(env: Env) -> Narrator:
    """A subclass of a built-in game may hide more than that does, so it counts as a user's own."""
    if isinstance(env, TabularGame) and env.source is not None:
        return adapters.Efg(env) if isinstance(env.source, list) else adapters.OpenSpiel(env)
    if isinstance(env, PgxGame):
        return adapters.PGX.get(env.id, Narrator)(env)
    return BUILT_IN.get(type(env), Narrator)(env)


def _rank(rank: int, players: int) -> str:
    return RANKS[-players - 1 :][rank]


def _who(seat: int, player: int) -> str:
    return "you" if seat == player else f"seat {seat}"


class _Kuhn(Narrator):
    def describe(self, state: Any, player: int, seen: Observation) -> str:
        players = self.env.players
        moves = [
            f"{_who(move % players, player)} {'bet' if state.bets >> move & 1 else 'passed'}"
            for move in range(state.moves)
        ]
        return (
            f"Your card: {_rank(state.cards[player], players)}. "
            f"Pot: {players + int(state.bets).bit_count()}."
            + f"\nSo far: {', '.join(moves)}."
            * bool(moves)
        )

    def action_name(self, state: Any, player: int, action: int) -> str:
        return ("pass", "bet")[action]

    def reveal(self, state: Any, seen: Observation) -> str:
        return f"Cards: {by_seat(_rank(card, self.env.players) for card in state.cards)}."


class _Leduc(Narrator):
    def describe(self, state: Any, player: int, seen: Observation) -> str:
        lines = [
            f"Your card: {self._card(state.cards[player])}.{self._public(state)} "
            f"Pot: {sum(state.stakes)}. To call: {max(state.stakes) - state.stakes[player]}."
        ]
        still_in = list(range(self.env.players))
        for number, masks in enumerate(zip(state.called, state.raised, strict=True), 1):
            (called, raised), seat, moves = map(int, masks), self.env.starting_player, []
            for move in range((called | raised).bit_length()):
                seat = next((other for other in still_in if other >= seat), still_in[0])
                bits = (called >> move & 1) + 2 * (raised >> move & 1)
                moves.append(f"{_who(seat, player)} {('called', 'raised', 'folded')[bits - 1]}")
                if bits == 3:
                    still_in.remove(seat)
                seat += 1
            lines += [f"Round {number}: {', '.join(moves)}."] * bool(moves)
        return "\n".join(lines)

    def action_name(self, state: Any, player: int, action: int) -> str:
        return ("fold", "call", "raise")[action]

    def reveal(self, state: Any, seen: Observation) -> str:
        return f"Cards: {by_seat(map(self._card, state.cards))}.{self._public(state)}"

    def _card(self, card: int) -> str:
        if self.env.suit_isomorphism:
            return _rank(card, self.env.players)
        return f"{_rank(card // 2, self.env.players)} of {('spades', 'hearts')[card % 2]}"

    def _public(self, state: Any) -> str:
        return "" if state.public == UNDEALT else f" Public card: {self._card(state.public)}."


class _LiarsDice(Narrator):
    def describe(self, state: Any, player: int, seen: Observation) -> str:
        made = np.argwhere(np.transpose([self.env._bids.read(own) for own in state.bids])).tolist()
        bids = (f"{_who(seat, player)} {self.action_name(state, seat, bid)}" for bid, seat in made)
        return (
            f"Your dice: {self._dice(state.dice[player])}. The {self.env.dice_sides} is wild.\n"
            + (
                "A bid of 2-1 claims that two or more of all the dice count as 1."
                if state.last == NO_BID
                else f"Bids, as quantity-face: {', '.join(bids)}."
            )
        )

    def action_name(self, state: Any, player: int, action: int) -> str:
        quantity, face = self.env._claim(action)
        return "liar" if action == self.env._liar else f"{quantity + 1}-{face + 1}"

    def reveal(self, state: Any, seen: Observation) -> str:
        return f"Dice: {by_seat(f'rolled {self._dice(dice)}' for dice in state.dice)}."

    def _dice(self, dice: Any) -> str:
        return spaced(sorted(die + 1 for die in dice))


class _Goofspiel(Narrator):
    def describe(self, state: Any, player: int, seen: Observation) -> str:
        env, lines = self.env, []
        if last := int(state.turn):
            won = [p for p, seat in enumerate(state.seats) if env._wins.read(seat.wins)[last - 1]]
            lines.append(
                f"The prize of {env._cards.read(state.prizes)[last - 1]} went to "
                f"{_who(won[0], player) if won else 'nobody'}. "
                f"Points: {by_seat(f'has {seat.points}' for seat in state.seats)}."
            )
        for number, seat in enumerate(state.seats):
            if number == player or not env.imp_info:
                whose = "Your" if number == player else f"Seat {number}'s"
                lines.append(f"{whose} hand: {self._cards(seat.hand)}.")
        lines.append(f"Prize: {state.prize + 1}. Prizes left after it: {self._cards(state.deck)}.")
        return "\n".join(lines)

    def action_name(self, state: Any, player: int, action: int) -> str:
        return f"bid {action + 1}"

    def _cards(self, mask: int) -> str:
        return spaced(card + 1 for card in range(self.env.num_cards) if mask >> card & 1)


class _Matrix(Narrator):
    def describe(self, state: Any, player: int, seen: Observation) -> str:
        if self.env.num_players > 2 or max(self.env.payoffs.shape) > TABLE_SIDE:
            return "All choose at once."
        table = np.moveaxis(self.env.payoffs, 1 + player, 1)[[player, 1 - player]]
        rows = [["", *(self.action_name((), 1 - player, a) for a in range(table.shape[2]))]]
        for action, cells in enumerate(table.transpose(1, 2, 0)):
            pairs = (f"{own:z.3g}, {other:z.3g}" for own, other in cells)
            rows.append([self.action_name((), player, action), *pairs])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("   ".join(map(str.rjust, row, widths)) for row in rows)
        return "\n".join(["You choose a row. Your payoff comes first.", *lines])

    def action_name(self, state: Any, player: int, action: int) -> str:
        return str(self.env.names[player][action] if self.env.names else action)


class _Repeated(Narrator):
    def __init__(self, env: RepeatedGame) -> None:
        super().__init__(env)
        self._stage = _Matrix(env.stage)

    def describe(self, state: Any, player: int, seen: Observation) -> str:
        lines = [] if state.played else [self._stage.describe((), player, seen)]
        newest_first = (np.flatnonzero(own) % len(seen.legal) for own in state.histories)
        for ago, joint in reversed(list(enumerate(zip(*newest_first, strict=True)))[:ROUNDS]):
            moves = (f"{_who(p, player)} {self.action_name((), p, a)}" for p, a in enumerate(joint))
            paid = self.env.stage.payoffs[player][joint]
            lines.append(f"Round {state.played - ago}: {', '.join(moves)}. You got {paid:zg}.")
        return "\n".join([*lines, f"Round {state.played + 1} of {self.env.rounds}."])

    def action_name(self, state: Any, player: int, action: int) -> str:
        return self._stage.action_name((), player, action)


class _Blotto(Narrator):
    def describe(self, state: Any, player: int, seen: Observation) -> str:
        return f"Split {self.env.coins} coins over {self.env.fields} fields, and win most fields."

    def action_name(self, state: Any, player: int, action: int) -> str:
        return "-".join(map(str, self.env.splits[action]))


class _Sheriff(Narrator):
    def describe(self, state: Any, player: int, seen: Observation) -> str:
        env = self.env
        if not state.moves:
            return (
                f"You are the smuggler. Each illegal item earns {env.item_value:g}, or costs "
                f"{env.item_penalty:g} if the sheriff inspects. An inspection that finds none "
                f"pays you {env.sheriff_penalty:g}."
            )
        lines = [
            f"Illegal items in your cargo: {state.items}."
            if player == SMUGGLER
            else f"You are the sheriff. An inspection earns {env.item_penalty:g} for each illegal "
            f"item, or costs {env.sheriff_penalty:g} if there is none."
        ]
        for index, bribe in enumerate(state.bribes[: state.moves // 2]):
            answer = self.action_name(state, 1, state.threats >> index & 1)
            answered = state.moves > 2 * index + 2
            lines.append(f"Round {index + 1}: bribe {bribe}{f', {answer}' * int(answered)}.")
        return "\n".join([*lines, f"Only the answer in round {env.num_rounds} binds."])

    def action_name(self, state: Any, player: int, action: int) -> str:
        if action < LOAD_NOTHING:
            return "inspect" if action == INSPECT else "accept"
        bribe = action - self.env._no_bribe
        return f"bribe {bribe}" if bribe >= 0 else f"load {action - LOAD_NOTHING}"


class _TradeComm(Narrator):
    def describe(self, state: Any, player: int, seen: Observation) -> str:
        said = [f"{_who(p, player)} said {x}" for p, x in enumerate(state.said[: state.moves])]
        return (
            f"Your item: {state.items[player]}."
            + f"\nSo far: {', '.join(said)}." * bool(said)
            + "\nAsk for a trade: your item for the other's." * bool(state.moves >= 2)
        )

    def action_name(self, state: Any, player: int, action: int) -> str:
        gives, gets = divmod(action, self.env.num_items)
        return f"{gives - 1} for {gets}" if gives else f"say {gets}"

    def reveal(self, state: Any, seen: Observation) -> str:
        return f"Items: {by_seat(f'held {item}' for item in state.items)}."


class _Scissors(Narrator):
    KINDS = ("rock", "paper", "scissors")

    def describe(self, state: Any, player: int, seen: Observation) -> str:
        view, own = scissors.View.of(seen.features), state.seats[player]
        planes = np.vstack([np.zeros(len(arena.WINDOW)), view.walls, view.resources, view.opponent])
        cells = np.array(list(".#RPS@"))[planes.argmax(0)]
        cells[arena.WINDOW.index((0, 0))] = "^"
        notes = [
            "^ you, @ the other, # wall",
            f"You hold {self._inventory(own)}.",
            f"Your tag is ready{f' in {own.cooldown} steps' * bool(own.cooldown)}.",
            f"Steps left: {state.steps_left}.",
            "",
        ]
        rows = zip(cells.reshape(len(notes), -1), notes, strict=True)
        return "\n".join(f"{spaced(row)}   {note}".rstrip() for row, note in rows)

    def action_name(self, state: Any, player: int, action: int) -> str:
        return arena.Action(action).name.lower().replace("_", " ")

    def reveal(self, state: Any, seen: Observation) -> str:
        return "\n".join(f"Seat {p} held {self._inventory(x)}." for p, x in enumerate(state.seats))

    def _inventory(self, seat: Any) -> str:
        return ", ".join(f"{n} {kind}" for n, kind in zip(seat.inventory, self.KINDS, strict=True))


BUILT_IN: dict[type, type[Narrator]] = {
    KuhnPoker: _Kuhn,
    LeducPoker: _Leduc,
    LiarsDice: _LiarsDice,
    Goofspiel: _Goofspiel,
    MatrixGame: _Matrix,
    RepeatedGame: _Repeated,
    Blotto: _Blotto,
    Sheriff: _Sheriff,
    TradeComm: _TradeComm,
    scissors.RunningWithScissors: _Scissors,
}
