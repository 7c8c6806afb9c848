"""Other libraries' games in words, from their own strings, labels and boards."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from importlib import import_module
from itertools import zip_longest
from typing import Any

import jax
import numpy as np

from psro.envs.base import Observation, spec
from psro.envs.narration import Narrator, spaced

LETTERS = "abcdefghijklmnopqrs"


class OpenSpiel(Narrator):
    """Replays each history in OpenSpiel itself."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._replay = lru_cache(1)(lambda node: env.source.replay(env.path(node)))

    def describe(self, state: Any, player: int, seen: Observation) -> str:
        # Where nothing is hidden, the information state is a bare list of moves.
        kind, theirs = self.env.source.kind, self._replay(int(state))
        if kind.information.name == "PERFECT_INFORMATION":
            return str(theirs)
        return super().describe(state, player, seen)

    def action_name(self, state: Any, player: int, action: int) -> str:
        return str(self._replay(int(state)).action_to_string(player, action))

    def reveal(self, state: Any, seen: Observation) -> str:
        return str(self._replay(int(state)))


class Efg(Narrator):
    def describe(self, state: Any, player: int, seen: Observation) -> str:
        """The moves on which all the histories of the information set agree."""
        views = self.env.tables.view[:, player]
        histories = map(self._moves, np.flatnonzero(views == views[state]).tolist())
        moves = [each[0] if len(set(each)) == 1 else "?" for each in zip_longest(*histories)]
        title = self.env.source[state].title or super().describe(state, player, seen)
        return f"At: {title}." + f"\nSo far: {', '.join(moves)}." * bool(moves)

    def action_name(self, state: Any, player: int, action: int) -> str:
        return str(self.env.source[state].actions[action] or action)

    def reveal(self, state: Any, seen: Observation) -> str:
        return f"With chance's moves: {', '.join(self._moves(state))}."

    def _moves(self, node: int) -> list[str]:
        return [self.action_name(parent, 0, child) for parent, child in self.env.path(node)]


def _grid(cells: Any, ranks: Sequence[object], slant: int = 0) -> str:
    rows = zip(ranks, cells, strict=True)
    lines = [f"{' ' * slant * y}{rank:>2} {spaced(row)}" for y, (rank, row) in enumerate(rows)]
    return "\n".join([f"{'':{3 - slant}}{spaced(LETTERS[: cells.shape[1]])}", *lines])


class _Stones(Narrator):
    """An observation's first two planes hold the player's own stones, and the other's."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._shape = spec(env).features

    def describe(self, state: Any, player: int, seen: Observation) -> str:
        goal = f", and join {('top and bottom', 'left and right')[player]}" * (self.env.id == "hex")
        return f"{self._board(seen, player)}\nYou are {'XO'[player]}{goal}."

    def action_name(self, state: Any, player: int, action: int) -> str:
        height, width, _ = self._shape
        row, column = divmod(action, width)
        if row == height:
            return "swap" if self.env.id == "hex" else "pass"
        return LETTERS[column] + f"{row + 1}" * (self.env.id != "connect_four")

    def reveal(self, state: Any, seen: Observation) -> str:
        return self._board(seen, 0)

    def _board(self, seen: Observation, player: int) -> str:
        first, second = (seen.features[..., plane] for plane in (player, 1 - player))
        cells = np.where(first, "X", np.where(second, "O", "."))
        return _grid(cells, range(1, len(cells) + 1), slant=self.env.id == "hex")


class _Chess(_Stones):
    """Black observes, and moves on, a board whose ranks are reversed."""

    def describe(self, state: Any, player: int, seen: Observation) -> str:
        colour = ("White, in capitals", "Black, in small letters")[player]
        return f"{self._board(seen, player)}\nYou are {colour}."

    def action_name(self, state: Any, player: int, action: int) -> str:
        size, move = self._shape[0], jax.tree.map(lambda part: part[action], self._moves)
        squares = (divmod(int(square), size) for square in (move.from_, move.to))
        names = (f"{LETTERS[file]}{size - rank if player else rank + 1}" for file, rank in squares)
        return "".join(names) + ("r", "b", "n", "")[move.underpromotion]

    @cached_property
    def _moves(self) -> Any:
        rules = import_module(
            "pgx._src.games.chess" if self._shape[0] == 8 else "pgx.gardner_chess"
        )
        labels = np.arange(spec(self.env).num_actions, dtype=np.int32)
        return jax.device_get(jax.jit(jax.vmap(rules.Action._from_label))(labels))

    def _board(self, seen: Observation, player: int) -> str:
        planes, pieces = seen.features[:: -1 if player else 1, :, :12], "PNBRQKpnbrqk"
        letters = np.array(list(pieces.swapcase() if player else pieces))
        cells = np.where(planes.any(2), letters[planes.argmax(2)], ".")
        return _grid(cells, range(len(cells), 0, -1))


class _Poker(Narrator):
    """Observations are one-hot: the card, any public one, and each player's chips."""

    CARDS = np.array(["Jack", "Queen", "King"])

    def describe(self, state: Any, player: int, seen: Observation) -> str:
        cards, chips = np.split(seen.features, [3 if self.env.id == "kuhn_poker" else 6])
        own, *public = self.CARDS[np.flatnonzero(cards) % 3]
        yours, theirs = chips.reshape(2, -1).argmax(1)
        shown = "".join(f" Public card: {card}." for card in public)
        return f"Your card: {own}.{shown} Bets: yours {yours}, the other's {theirs}."

    def action_name(self, state: Any, player: int, action: int) -> str:
        return (("bet", "pass") if self.env.id == "kuhn_poker" else ("call", "raise", "fold"))[
            action
        ]

    def reveal(self, state: Any, seen: Observation) -> str:
        first, second = self.CARDS[state.inner._cards[state.ids]]
        return f"Cards: seat 0 {first}, seat 1 {second}."


PGX: dict[str, type[Narrator]] = {
    **dict.fromkeys(("tic_tac_toe", "connect_four", "othello", "hex"), _Stones),
    **dict.fromkeys(("go_9x9", "go_19x19"), _Stones),
    **dict.fromkeys(("chess", "gardner_chess"), _Chess),
    **dict.fromkeys(("kuhn_poker", "leduc_holdem"), _Poker),
}
