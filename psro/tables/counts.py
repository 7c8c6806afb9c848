"""Counts of wins, draws and games in records."""

from dataclasses import replace
from typing import Any

import numpy as np

from psro.errors import InputError
from psro.metasolvers.base import Floats
from psro.tables import headers
from psro.tables.columns import Columns
from psro.tables.grid import key
from psro.tables.headers import Column, format_key
from psro.tables.table import Options
from psro.tables.values import Values, check_sides, compare_players, parse_flags


def read_counts(columns: Columns, column: Column, required: Any) -> Floats:
    counts = parse_flags(columns, column)
    for row in np.flatnonzero(~(counts >= 0) & required):
        raise InputError(
            f"{columns.locate(row, column)} holds '{columns.get_cell(row, column)[:40]}', which is "
            f"not a count of 0 or more; correct it, or set {format_key('ignore', [column])}"
        )
    is_unclear = (
        key(column.title) in ("n", "count") and "games" not in columns.schema.explicit_roles
    )
    if is_unclear and len(counts) > 2 and counts[0] <= 1 and (np.diff(counts) == 1).all():
        raise InputError(
            f"the column '{column.title}' may count matches or number the rows; set "
            f"{format_key('games', [column])} or {format_key('ignore', [column])}"
        )
    return counts


def read_win_counts(columns: Columns, is_finished: Any) -> Values:
    """Counts of wins, losses and draws. One-hot winners are counts that sum to 1."""
    schema, first = columns.schema, columns.player_columns[0]
    if schema["wins"]:
        check_sides(columns, "wins")
    elif first.side_number != 1:
        check_sides(columns, "losses")
    counts = {
        role: read_counts(columns, schema[role][0], is_finished)
        for role in ("wins", "losses", "draws", "games")
        if schema[role]
    }
    games = counts.pop("games", None)
    if games is not None:
        rest, is_flags = games - sum(counts.values()), sum(counts.values()) == 1
        missing = [role for role in ("wins", "losses", "draws") if role not in counts]
        if schema["games"][0].contains("weight|freq") or (not missing and np.all(is_flags)):
            counts = {role: count * games for role, count in counts.items()}
            rest = games - sum(counts.values())
            counts |= {role: rest for role in missing[:1] if role != "draws"}
        else:
            for row in np.flatnonzero(
                ((rest < -1e-9) | (not missing) & (rest > 1e-9)) & is_finished
            ):
                raise InputError(
                    f"line {columns.rows[row].line}: the wins, losses and draws do not add up to "
                    f"{games[row]:g} games; correct it, or set "
                    + format_key("ignore", schema["games"])
                )
            counts |= {role: rest.clip(0) for role in missing[:1]}
    elif "draws" not in counts and schema["wins"][0].contains("winner|win(?!s)"):
        counts["draws"] = 1.0 * (counts["wins"] + counts["losses"] == 0)  # neither flag is set
    zeros = np.zeros(len(columns.rows))
    stacked = np.stack([counts.get(role, zeros) for role in ("wins", "losses", "draws")], 1)
    return Values(stacked, "wins", are_matches=True)


def apply_draw_flags(columns: Columns, values: Values, is_finished: Any) -> Values:
    column = columns.schema["draws"][0]
    flags = np.where(columns.map_cells(column, bool), parse_flags(columns, column), 0)
    is_valid = np.isin(flags[is_finished], (0, 1)).all() and values.are_matches
    if not is_valid or (
        values.reading == "payoffs" and np.any(flags[compare_players(values) != 0.5] == 1)
    ):
        raise InputError(
            f"the column '{column.title}' does not mark the drawn matches with 1 or true; name the "
            f"counts with wins=COLUMN and losses=COLUMN, or set {format_key('ignore', [column])}"
        )
    if values.reading == "payoffs":
        return values
    return replace(values, payoffs=np.where(flags[:, None] == 1, 0.5, values.payoffs))


def apply_counts(
    columns: Columns, values: Values, role: str, options: Options, is_finished: Any
) -> Values:
    """Set `are_matches` from the header or `options.rows`, and `weights` from the games."""
    schema, column = columns.schema, columns.schema[role][0]
    games = schema["games"]
    weights = read_counts(columns, games[0], is_finished) if games else None
    has_statistics = any(other.matches(headers.STATISTIC) for other in schema.unassigned)
    is_mean = column.contains(headers.MEAN) or (has_statistics and role == "scores")
    if games and values.reading == "payoffs" and not games[0].contains("weight|freq"):
        if options.rows == "auto" and not is_mean and not column.contains(headers.PAYOFF):
            raise InputError(
                f"'{column.title}' may be a mean over '{games[0].title}', a total, or one result "
                "that recurs; set rows=means, reading=wins or rows=matches"
            )
        is_mean = True
    are_matches = values.are_matches and not is_mean
    if options.rows != "auto":
        are_matches = options.rows == "matches"
    is_counted_rate = values.reading == "win_rates" and (role == "win_rate" or not are_matches)
    if weights is not None and is_counted_rate:
        counts = np.hstack([values.payoffs, 1 - values.payoffs, 0 * values.payoffs])
        return Values(counts * weights[:, None], "wins", are_matches=True)
    return replace(values, are_matches=are_matches, weights=weights)
