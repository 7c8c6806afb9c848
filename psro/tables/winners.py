"""Who won a match, from names, sides and words, and whether two columns agree on it."""

import re
from typing import Any

import numpy as np

from psro.errors import InputError
from psro.metasolvers.base import Floats
from psro.tables import outcomes
from psro.tables.columns import Columns
from psro.tables.grid import is_number, is_text, key
from psro.tables.headers import Column, format_key, quote_titles
from psro.tables.values import Values, compare_players, parse_flags, read_per_player


def _number_list_items(columns: Columns, column: Column, labels: dict[str, int]) -> dict[str, int]:
    """`labels`, numbered from 0 if `column` holds 0-based indices into a JSON list of players."""
    player_count = len(columns.player_columns)
    cells = {cell.removesuffix(".0") for cell in columns.encode(column)[0]}
    indices = {int(cell) for cell in cells - set(columns.names) if re.fullmatch(r"\d{1,3}", cell)}
    if not (indices and all(re.fullmatch(r".*s \d+", c.title) for c in columns.player_columns)):
        return labels
    if (0 in indices) == (player_count in indices):
        raise InputError(
            f"cannot tell whether '{column.title}' numbers the players from 0 or from 1; write "
            "names in it"
        )
    return labels | {str(index): index for index in range(player_count) if 0 in indices}


def _find_named_players(columns: Columns, column: Column, allow_numbers: bool) -> Any:
    """A mask [rows, players] of the player that each cell denotes, by name or by side."""
    indices = {key(name): index for index, name in enumerate(columns.names)}
    named = columns.map_cells(
        column, lambda cell: indices.get(key(cell), indices.get(cell.removesuffix(".0"), -2))
    )
    by_name = columns.players == named[:, None]
    labels = outcomes.get_side_labels(columns.player_columns, allow_numbers)
    if allow_numbers:
        labels = _number_list_items(columns, column, labels)
    sides = columns.map_cells(column, lambda cell: outcomes.find_side(cell, labels))
    by_side = (sides[:, None] == np.arange(by_name.shape[1])) & (columns.players >= 0)
    scores = columns.map_cells(column, outcomes.parse_outcome)
    is_word, is_name = by_side.any(1) | ~np.isnan(scores), by_name.any(1)
    # Beside a 'W' for a win, an 'L' is a loss, though it also abbreviates 'left'.
    if (~is_name & (sides < 0) & columns.map_cells(column, lambda x: key(x) in ("w", "l"))).any():
        by_side &= np.isnan(scores)[:, None]
    for name in np.intersect1d(named[is_name], named[is_word & ~is_name]):
        raise InputError(
            f"in the column '{column.title}', '{columns.names[name]}' is both an agent's name and "
            "a result; rename that agent"
        )
    return np.where(is_name[:, None], by_name, by_side)


def _refuse_possible_draws(columns: Columns) -> None:
    """Columns of winners and losers cannot state a draw, so refuse a sign of one in another."""
    schema = columns.schema
    if scores := schema["scores"]:
        for row in np.flatnonzero(_parse_comparison(columns, "scores") == 0.5):
            raise InputError(
                f"line {columns.rows[row].line}: the winner and the loser have equal scores. For a "
                f"draw, set {format_key('players', columns.player_columns)} "
                f"{format_key('scores', scores)}; for a win, set {format_key('ignore', scores)}"
            )
    for column in schema.unassigned + schema["players"]:
        if not {"draw", "tie"}.isdisjoint(map(key, columns.encode(column)[0])):
            raise InputError(
                f"the column '{column.title}' may mark draws; rename it to 'result', or set "
                f"{format_key('ignore', [column])}"
            )


def _parse_winners(columns: Columns, role: str) -> Floats:
    """1 for a winner and 0 for a loser [rows, players]; NaN in a row that does not parse."""
    column = columns.schema[role][0]
    if column in columns.player_columns:
        payoffs = np.tile([1.0, 0.0], (len(columns.rows), 1))
        for result in columns.schema["result"]:
            payoffs[columns.map_cells(result, outcomes.parse_outcome) == 0.5] = 0
        if columns.schema["scores"] and column.contains("tie$"):  # as in "Winner/tie"
            payoffs[_parse_comparison(columns, "scores") == 0.5] = 0
        elif not (columns.schema["result"] or columns.schema["draws"]):
            _refuse_possible_draws(columns)
        return payoffs
    is_named = _find_named_players(columns, column, allow_numbers=True)
    scores = columns.map_cells(column, outcomes.parse_outcome)
    payoffs = np.where(is_named, 1.0, 0.0) if role == "winner" else np.where(is_named, 0.0, 1.0)
    is_unnamed = ~is_named.any(1)
    payoffs[is_unnamed & (scores != 0.5)] = np.nan
    if role == "winner" and len(columns.player_columns) == 2:  # such as "1-0"
        is_scored = is_unnamed & ~np.isnan(scores)
        payoffs[is_scored] = np.stack([scores, 1 - scores], 1)[is_scored]
    return payoffs


def read_winners(columns: Columns, role: str, is_finished: Any) -> Values:
    column, payoffs = columns.schema[role][0], _parse_winners(columns, role)
    is_blank = columns.map_cells(column, lambda cell: not (is_text(cell) or is_number(cell)))
    for other_role in ("result", "scores"):  # a draw may have no winner
        if is_blank.any() and columns.schema[other_role]:
            payoffs[is_blank & (_parse_comparison(columns, other_role) == 0.5)] = 0
    for flags in columns.schema["draws"]:
        payoffs[is_blank & (parse_flags(columns, flags) == 1)] = 0
    for row in np.flatnonzero(np.isnan(payoffs[:, 0]) & is_finished):
        cell = columns.get_cell(row, column)
        remedy = "write a name or 'draw'"
        if is_number(cell):
            remedy = (
                f"if 1 is the first player's win and 0 a loss, set {format_key('result', [column])}"
                ". If it numbers the players, put those numbers in their headers: player0,player1"
            )
        raise InputError(
            f"line {columns.rows[row].line}: the {role} '{cell[:40]}' is neither a name or side of "
            f"this match, nor a draw; {remedy}"
        )
    return Values(payoffs, "outcomes", are_matches=True)


def parse_results(columns: Columns, column: Column) -> Floats:
    """The first player's score from a word, a name or a pair of scores; else NaN."""
    scores = columns.map_cells(column, outcomes.parse_outcome)
    is_number_cell = columns.map_cells(column, is_number)
    if is_number_cell.all():
        return np.full(len(scores), np.nan)
    is_named = _find_named_players(columns, column, allow_numbers=False)[:, :2]
    by_name = outcomes.compare_scores(*is_named.T.astype(float))
    return np.where(is_named.any(1) & ~is_number_cell, by_name, scores)


def _parse_comparison(columns: Columns, role: str) -> Floats:
    """As `compare_players`, from the columns of `role`; NaN where they do not say."""
    found = columns.schema[role]
    if role in ("winner", "loser"):
        return compare_players(Values(_parse_winners(columns, role), "outcomes", True))
    if role == "scores" and len(found) > 1:
        return compare_players(Values(read_per_player(columns, role, False), "payoffs", True))
    if role == "scores" and found[0].contains("payoff|reward|return|utility"):
        return compare_players(Values(read_per_player(columns, role, False), "payoffs", True))
    if role in ("result", "scores") and found[0].side_number == 1:
        return parse_results(columns, found[0])
    return np.full(len(columns.rows), np.nan)


def check_agreement(
    columns: Columns, values: Values, source: Column, role: str, is_finished: Any
) -> None:
    """Refuse a second statement of the result that names another winner."""
    found = columns.schema[role]
    if role in ("result", "scores") and source in columns.player_columns and len(found) == 1:
        return  # "winner,loser,score" does not say whose score comes first
    if (
        role == "scores"
        and values.reading in ("win_rates", "wins")
        and (not values.are_matches or values.reading == "wins")
    ):
        return  # the majority of wins and the mean score may differ
    is_opposite = np.abs(compare_players(values) - _parse_comparison(columns, role)) == 1
    for row in np.flatnonzero(is_opposite & is_finished):
        raise InputError(
            f"line {columns.rows[row].line}: '{source.title}' and {quote_titles(found)} give "
            f"different winners; correct it, or choose with {format_key(role, found)} or "
            f"{format_key('ignore', found)}"
        )
