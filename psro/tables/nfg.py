"""Gambit's strategic-game format, in its payoff and its outcome form."""

import math
import re
from fractions import Fraction
from typing import Any

import numpy as np

from psro.errors import InputError
from psro.tables.table import PayoffTable

TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[{}"]|[^\s,{}"]+', re.DOTALL)


class _Label(str):
    """A quoted string."""


def parse(text: str) -> PayoffTable:
    match _nest(text):
        case [_, "1", _, _Label(), list(players), list(strategies), *rest] if len(players) >= 2:
            pass
        case _:
            raise InputError(
                'its header must be NFG 1 R "title", two or more { players }, and { strategies }'
            )
    rest = rest[1:] if rest and isinstance(rest[0], _Label) else rest
    if len(strategies) != len(players):
        raise InputError(f"it has {len(players)} players, but strategies for {len(strategies)}")
    shape = [
        len(s) if isinstance(s, list) else _whole(s, "a number of strategies") for s in strategies
    ]
    if not all(shape):
        raise InputError("every player needs a strategy")
    profiles, width = math.prod(shape), len(players)

    def place(profile: int) -> str:
        indices = np.unravel_index(profile, shape, order="F")
        labels = (
            s[i] if isinstance(s, list) else i + 1 for s, i in zip(strategies, indices, strict=True)
        )
        return f"profile ({', '.join(map(str, labels))})"

    has_outcomes = bool(rest) and isinstance(rest[0], list)
    entries, each, what = (
        (rest[1:], 1, "outcome numbers") if has_outcomes else (rest, width, "payoffs")
    )
    if len(entries) != profiles * each:
        short = len(entries) < profiles * each <= 2**40
        raise InputError(
            f"it has {len(entries)} {what}, where {profiles} profiles need {profiles * each}"
            + (f"; they run out at {place(len(entries) // each)}" if short else "")
        )
    if has_outcomes:
        outcomes = [[0.0] * width, *(_outcome(o, n + 1, width) for n, o in enumerate(rest[0]))]
        numbers = [_whole(entry, "an outcome number") for entry in entries]
        if max(numbers) >= len(outcomes):
            raise InputError(
                f"{place(numbers.index(max(numbers)))} has outcome {max(numbers)}, "
                f"but there are only {len(outcomes) - 1}"
            )
        payoffs = np.array(outcomes)[numbers]
    else:
        payoffs = np.array([_number(entry) for entry in entries]).reshape(profiles, width)
        for profile, player in np.argwhere(np.isnan(payoffs))[:1].tolist():
            raise InputError(
                f"player {player + 1}'s payoff in {place(profile)} is "
                f"'{entries[profile * width + player]}', which is not a finite number"
            )
    # The first player's strategy changes fastest.
    table = np.ascontiguousarray(payoffs.reshape(*shape[::-1], width).T)
    names = [
        _distinct(s if isinstance(s, list) else [""] * n)
        for s, n in zip(strategies, shape, strict=True)
    ]
    return PayoffTable(table, names, _distinct(players), notes=["Read as a Gambit game."])


def _nest(text: str) -> list[Any]:
    """The tokens, with each pair of braces as a list."""
    stack: list[list[Any]] = [[]]
    for token in TOKEN.findall(text):
        if token == "{" and len(stack) < 3:
            stack[-1].append([])
            stack.append(stack[-1][-1])
        elif token == "}" and len(stack) > 1:
            stack.pop()
        elif token in ("{", "}", '"'):
            raise InputError(f"it has a {token} that matches no other")
        else:
            stack[-1].append(_Label(token[1:-1].replace('\\"', '"')) if token[0] == '"' else token)
    if len(stack) > 1:
        raise InputError("it has a { that is never closed")
    return stack[0]


def _number(token: Any) -> float:
    try:
        value = float(Fraction(*map(int, token.split("/"))) if "/" in token else token)
    except ValueError, TypeError, ZeroDivisionError, OverflowError:
        return math.nan
    return value if math.isfinite(value) else math.nan


def _whole(token: Any, what: str) -> int:
    if not (isinstance(token, str) and token.isdecimal() and len(token) < 12):
        raise InputError(f"'{token!s:.40}' is not {what}")
    return int(token)


def _outcome(entry: Any, number: int, players: int) -> list[float]:
    payoffs = [_number(token) for token in entry if not isinstance(token, _Label)]
    if not isinstance(entry, list) or len(payoffs) != players or np.isnan(payoffs).any():
        raise InputError(f"outcome {number} needs {players} finite payoffs; it is {entry!s:.80}")
    return payoffs


def _distinct(labels: list[Any]) -> list[str]:
    """Gambit allows blank and repeated labels, and counts from 1."""
    names = [str(label) or str(number) for number, label in enumerate(labels, 1)]
    if len(set(names)) == len(names):
        return names
    return [f"{name} ({number})" for number, name in enumerate(names, 1)]
