"""Checks on a game's parameters."""

from typing import Any, get_args

MAX_PLAYERS = 10


def check_range(name: str, value: int, low: int, high: int) -> None:
    if not low <= value <= high:
        raise ValueError(f"{name} must be from {low} to {high:,}, not {value}")


def check_players(players: int) -> None:
    check_range("players", players, 2, MAX_PLAYERS)


def check_choice(name: str, value: str, literal: Any) -> None:
    if value not in get_args(literal):
        raise ValueError(f"{name} must be one of {', '.join(get_args(literal))}, not {value!r}")
