"""Refuses a result whose side the header does not determine."""

import numpy as np

from psro.errors import InputError
from psro.tables import outcomes
from psro.tables.columns import SAMPLE_ROWS, Columns
from psro.tables.grid import is_number, key
from psro.tables.headers import Column, format_key

SIDE_CELLS = ({"white", "black"}, {"w", "b"}, {"home", "away"}, {"h", "a"}, {"first", "second"})


def check_perspective(columns: Columns, column: Column) -> None:
    """Refuse a '1' or a 'win' in `column` that could be either player's."""
    first, second = columns.player_columns
    labels = outcomes.get_side_labels(columns.player_columns, allow_numbers=False)
    cells = columns.encode(column)[0]
    own_results = [
        cell
        for cell in cells
        if outcomes.find_side(cell, labels) < 0
        and (is_number(cell) or key(cell) in outcomes.WIN | outcomes.LOSS)
    ]
    # By convention a result is the home or white player's, and by position the other's.
    is_reversed = first.side in ("home", "white") and first.position > second.position
    is_explicit = "players" in columns.schema.explicit_roles
    if own_results and is_reversed and not (is_explicit or column.side):
        raise InputError(
            f"cannot tell whose result '{own_results[0]}' is in the column '{column.title}'; set "
            f"{format_key('players', [first, second])} or {format_key('players', [second, first])}"
        )


def check_side_columns(columns: Columns, column: Column) -> None:
    """Refuse results such as 'black' or '1-0' where another column gives each row's sides."""
    if columns.player_columns[0].side in outcomes.FIRST + outcomes.SECOND:
        return
    names = set(map(key, columns.names))
    sided_results = [
        cell
        for cell in columns.encode(column)[0]
        if key(cell) not in names and _is_sided(outcomes.normalize_result(cell))
    ]
    for other in columns.schema.unassigned if sided_results else ():
        cells = {key(row.cells[other.position]) for row in columns.rows[:SAMPLE_ROWS]}
        cells -= {"", "neutral", "n"}
        if cells and any(cells <= sides for sides in SIDE_CELLS):
            raise InputError(
                f"'{sided_results[0][:40]}' in '{column.title}' may refer to the sides in "
                f"'{other.title}'. Write the winner's name, or win and loss; if the first column "
                f"of names is always the first side, set {format_key('ignore', [other])}"
            )


def _is_sided(result: str) -> bool:
    """Whether `result` names a side, or is a pair of unequal scores with no 'W' or 'L'."""
    first_score, second_score = outcomes.parse_score_pair(result)
    if not np.isnan(first_score):
        return result[0].isdigit() and first_score != second_score
    return result.startswith(outcomes.FIRST + outcomes.SECOND)
