"""The results of records as arrays, and the readers of the columns that all forms share."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from psro.errors import InputError
from psro.metasolvers.base import Floats
from psro.tables import outcomes
from psro.tables.columns import Columns
from psro.tables.grid import key
from psro.tables.headers import Column, quote_titles

SIDED_WORDS = ("home", "away", "white", "black")


@dataclass(frozen=True)
class Values:
    """`payoffs` [rows, columns] under each `reading`:

    - `payoffs`: a column for each player, or the first player's alone.
    - `outcomes`: a column for each player, of which only the order counts.
    - `win_rates`: the first player's score, from 0 to 1.
    - `wins`: the first player's counts of wins, losses and draws.
    """

    payoffs: Floats
    reading: Literal["payoffs", "outcomes", "win_rates", "wins"]
    are_matches: bool  # rather than means over many
    weights: Floats | None = None  # the matches behind each row

    def select_rows(self, mask: Any) -> Values:
        weights = None if self.weights is None else self.weights[mask]
        return replace(self, payoffs=self.payoffs[mask], weights=weights)


def compare_players(values: Values) -> Floats:
    """1, 0.5 or 0 where the first player did better than, as well as or worse than the second."""
    first = values.payoffs[:, 0]
    if values.payoffs.shape[1] > 1:
        return outcomes.compare_scores(first, values.payoffs[:, 1])
    return outcomes.compare_scores(
        first, np.full_like(first, 0.5 * (values.reading == "win_rates"))
    )


def check_sides(columns: Columns, role: str) -> None:
    """Refuse columns of `role` that do not pair off with the columns of names."""
    schema, players = columns.schema, columns.player_columns
    found = schema[role]
    is_explicit = role in schema.explicit_roles
    is_first_only = len(found) == 1 and len(players) == 2 and role != "ranks"
    if is_first_only:
        is_aligned = (
            is_explicit or not found[0].side or found[0].side_number == players[0].side_number
        )
    else:
        is_aligned = len(found) == len(players)
    if not is_explicit:
        is_aligned &= all(
            column.side == player.side or column.side not in SIDED_WORDS
            for column, player in zip(found, players, strict=False)
        )
        # Keys may list the players in another order than that of the header's sides.
        sides = [player.side_number for player in players]
        is_aligned &= sides == sorted(sides) or not any(column.side for column in found)
    if not is_aligned or role == "losses":
        option = "ranks" if role == "ranks" else "scores"
        raise InputError(
            f"cannot tell whose results are in {quote_titles(found)}, as the players are "
            f"{quote_titles(players)}. Set players=[...] and {option}=[...] in the same order, or "
            "result=COLUMN for the first player's result"
        )


def read_per_player(columns: Columns, role: str, required: Any) -> Floats:
    is_present = (columns.players >= 0).T
    found = zip(columns.schema[role], is_present, strict=False)
    return np.stack([columns.read_numbers(column, required & mask) for column, mask in found], 1)


def parse_flags(columns: Columns, column: Column) -> Floats:
    """Numbers, with true as 1 and false as 0; NaN for another word."""
    flags = {"true": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}
    values: Floats = columns.map_cells(
        column, lambda cell: flags.get(key(cell), columns.numbers.read(cell))
    )
    return values
