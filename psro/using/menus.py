"""A choice among moves, as a person types it."""

import re
import shutil
import sys
import textwrap
from collections.abc import Mapping

from psro.errors import printable

QUIT = ("q", "quit", "exit")
LISTED = 100  # moves, until the person asks for all


class Menu:
    """Moves by name, by the start of a name, or by number."""

    def __init__(self, names: Mapping[int, str]) -> None:
        self.names = {action: " ".join(name.split()) for action, name in names.items()}
        if len({name.casefold() for name in self.names.values()} - {""}) < len(names):
            self.names = {action: f"{name} ({action})" for action, name in self.names.items()}
        # Whoever sees "bid 3" and types 3 means that move, whatever its action's number.
        amounts = {_amount(name): action for action, name in self.names.items()}
        self._own_numbers = None not in amounts and len(amounts) == len(names)
        taken = set(self.names.values())
        numbers = {str(action): action for action in names if str(action) not in taken}
        self._numbers = amounts if self._own_numbers else numbers

    def matches(self, typed: str) -> list[int]:
        """The moves that `typed` may mean."""
        text, names = " ".join(typed.casefold().split()), self.names.items()
        if exact := [action for action, name in names if name.casefold() == text]:
            return exact
        if text in QUIT:
            raise EOFError
        if text in self._numbers:
            return [self._numbers[text]]
        if not (words := _words(text)):
            return []
        alike = [action for action, name in names if _words(name) == words]
        if alike or words[-1].isdigit():  # "bid 1" is not the start of "bid 12"
            return alike
        return [action for action, name in names if _starts(_words(name), words)]

    def ask(self) -> int:
        """Raises EOFError when the person quits or the input ends."""
        print(self._listing(list(self.names), LISTED))
        while True:
            typed = input("> ")
            if not sys.stdin.isatty():  # a terminal has shown it already
                print(printable(typed))
            if len(found := self.matches(typed)) == 1:
                return found[0]
            if found:
                print(f"Which one?\n{self._listing(found, LISTED)}")
            elif typed.strip() == "?":
                print(self._listing(list(self.names), len(self.names)))
            else:
                print("That is no legal move. Type its name or number, ? for a list, or q to quit.")

    def _listing(self, actions: list[int], most: int) -> str:
        def entry(action: int) -> str:
            numbered = not self._own_numbers and str(action) in self._numbers
            # No line may break inside an entry.
            return (f"[{action}] " * numbered + printable(self.names[action])).replace(" ", "\0")

        more = f"  and {len(actions) - most:,} more (? lists all)" * (len(actions) > most)
        text = f"Moves: {'  '.join(map(entry, actions[:most]))}{more}"
        width = shutil.get_terminal_size().columns - 1
        wrapped = textwrap.fill(text, width, subsequent_indent=" " * 7, break_on_hyphens=False)
        return wrapped.replace("\0", " ")


def _amount(name: str) -> str | None:
    found = re.fullmatch(r"(?:.*[^\d\s] )?(\d+)", name)
    return found[1] if found and not re.search(r"\b\d+ ", name) else None


def _words(text: str) -> list[str]:
    """Runs of letters and of digits, so that `3,3,4` is `3-3-4`. A number keeps its minus."""
    return re.findall(r"(?:(?<!\w)-)?\d+|[^\W\d_]+", text.casefold())


def _starts(words: list[str], starts: list[str]) -> bool:
    pairs = zip(words, starts, strict=False)
    return len(starts) <= len(words) and all(
        word == start if start.isdigit() else word.startswith(start) for word, start in pairs
    )
