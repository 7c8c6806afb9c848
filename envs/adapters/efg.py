"""Gambit's extensive-game format: a header, and then the nodes, depth first."""

import math
import re
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from psro.envs.adapters.tabular import Builder, Tables, TabularGame

MAX_BYTES = 2**28
MAX_PLAYERS = 64
TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[{}"]|[^\s,{}"]+', re.DOTALL)
CHANCE = -1  # in place of a seat


class Labels(NamedTuple):
    """An information set's. A game's `source` lists them for each history, with None at a leaf."""

    title: str
    actions: list[str]


def efg_game(path: Path) -> TabularGame:
    """The game in a Gambit `.efg` file. A player's actions are numbered as its list has them."""
    try:
        if Path(path).stat().st_size > MAX_BYTES:
            raise ValueError(f"it is past the limit of {MAX_BYTES // 2**20} MiB")
        text = Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ValueError(f"cannot read it: {error.strerror}") from None
    except UnicodeError:
        raise ValueError("it is not UTF-8 text; save it as UTF-8") from None
    reader = _Reader(text)
    tables = reader.read()
    return TabularGame(tables, source=[labels for level in reader.levels for labels in level])


class _Tokens:
    """`next` is the token that is up, or "" at the end."""

    def __init__(self, text: str) -> None:
        self._text, self._matches = text, TOKEN.finditer(text)
        self.next, self._at, self._last = "", 0, 0
        self.take()

    def take(self) -> str:
        token, match, self._last = self.next, next(self._matches, None), self._at
        self.next, self._at = (match[0], match.start()) if match else ("", self._at)
        return token

    def error(self, message: str) -> ValueError:
        """An error at the token last taken."""
        line = self._text.count("\n", 0, self._last) + 1
        return ValueError(f"line {line}: {message}")

    def expect(self, pattern: str, what: str) -> str:
        token = self.take()
        if not re.fullmatch(pattern, token, re.DOTALL | re.IGNORECASE):
            raise self.error(f"expected {what}, but " + _found(token))
        return token

    def label(self, what: str | None = None) -> str:
        """A quoted string. It is optional unless `what` names it."""
        if what is None and not self.next.startswith('"'):
            return ""
        return self.expect('".*"', f"{what or 'a name'} in quotes")[1:-1].replace('\\"', '"')

    def whole(self, what: str) -> int:
        return int(self.expect("[0-9]{1,12}", what))

    def number(self, what: str) -> float:
        token = self.take()
        try:
            value = float(Fraction(token) if "/" in token else token)
        except ValueError, ArithmeticError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"expected {what}, such as 2, 0.5 or 1/3, but " + _found(token))
        return value

    def braces(self, item: Any) -> list[Any] | None:
        """The results of `item()` between braces, if a brace is up."""
        if self.next != "{":
            return None
        self.take()
        items = []
        while self.next != "}":
            items.append(item())
        self.take()
        return items


def _found(token: str) -> str:
    return f"found {token[:40]!r}" if token else "the file ends"


class _Reader:
    def __init__(self, text: str) -> None:
        self.tokens = tokens = _Tokens(text)
        for word in ("EFG", "2", "[RD]"):
            tokens.expect(word, 'the header EFG 2 R "title" { players }')
        tokens.label("the title")
        self.players = len(tokens.braces(lambda: tokens.label("a player's name")) or [])
        if not 2 <= self.players <= MAX_PLAYERS:
            raise tokens.error(f"the header must list from 2 to {MAX_PLAYERS} {{ players }}")
        tokens.label()
        self.builder = Builder(self.players)
        # Both are described where they first appear, and may be just numbered afterwards.
        self.sets: dict[tuple[int, int], list[Any]] = {}
        self.outcomes: dict[int, list[float]] = {0: [0.0] * self.players}
        self.labels: dict[tuple[int, int], Labels] = {}
        self.levels: list[list[Labels | None]] = []  # the nodes' labels, by depth

    def read(self) -> Tables:
        pending = [(0, self.outcomes[0])]  # for each node to come: its depth, and returns so far
        while pending:
            depth, returns = pending.pop()
            returns, children = self._node(depth, returns)
            pending += [(depth + 1, returns)] * children
        if self.tokens.take():
            raise self.tokens.error("the tree is complete before this; is an action missing above?")
        sizes = [len(actions) for (seat, _), actions in self.sets.items() if seat != CHANCE]
        return self.builder.finish(max(sizes, default=1))

    def _node(self, depth: int, returns: list[float]) -> tuple[list[float], int]:
        """Read a node. Gives the returns with its outcome, and its number of children."""
        tokens, builder = self.tokens, self.builder
        kind = tokens.expect("[cpt]", "a node (c, p or t) for each action above").lower()
        tokens.label("the node's name")
        if depth == len(self.levels):
            self.levels.append([])
        if kind == "t":
            self.levels[depth].append(None)
            builder.leaf(depth, self._paid(returns))
            return returns, 0
        seat = CHANCE if kind == "c" else tokens.whole("a player's number") - 1
        if kind == "p" and not 0 <= seat < self.players:
            raise tokens.error(f"there is no player {seat + 1}; they are 1 to {self.players}")
        number = tokens.whole("an information set's number")
        actions = self._actions(seat, number)
        self.levels[depth].append(self.labels[seat, number])
        returns = self._paid(returns)
        if seat == CHANCE:
            builder.chance(depth, returns, actions)
        else:
            view = builder.view(seat, f"player {seat + 1}, information set {number}", None)
            builder.choice(depth, returns, {seat: (view, range(len(actions)))})
        return returns, len(actions)

    def _actions(self, seat: int, number: int) -> list[Any]:
        """A player's labels, or chance's probabilities."""
        tokens = self.tokens

        def action() -> str | float:
            names.append(tokens.label("an action's name"))
            return tokens.number("a probability") if seat == CHANCE else names[-1]

        names: list[str] = []
        self.labels.setdefault((seat, number), Labels(tokens.label(), names))
        what = f"information set {number} of " + (f"player {seat + 1}" if seat >= 0 else "chance")
        actions = self._recall(self.sets, (seat, number), tokens.braces(action), what, "actions")
        if seat == CHANCE and (min(actions) < 0 or abs(sum(actions) - 1) > 1e-5):
            raise tokens.error(
                f"probabilities must be 0 or more and sum to 1; these sum to {sum(actions):g}. "
                "A fraction such as 1/3 is exact"
            )
        return actions

    def _paid(self, returns: list[float]) -> list[float]:
        tokens = self.tokens
        number = tokens.whole("an outcome's number, or 0 for none")
        tokens.label()
        given = tokens.braces(lambda: tokens.number("a payoff"))
        if given is not None and len(given) != self.players:
            raise tokens.error(f"outcome {number} needs {self.players} payoffs, not {len(given)}")
        payoffs = self._recall(self.outcomes, number, given, f"outcome {number}", "payoffs")
        return [before + payoff for before, payoff in zip(returns, payoffs, strict=True)]

    def _recall(
        self, known: dict[Any, list[Any]], key: Any, given: list[Any] | None, what: str, items: str
    ) -> list[Any]:
        first = known.setdefault(key, given or [])
        if not first:
            raise self.tokens.error(f"{what} is new, so it needs its {{ {items} }}")
        if given not in (None, first):
            raise self.tokens.error(
                f"{what} has the {items} {first!s:.80} already; repeat them, or use a new number"
            )
        return first
