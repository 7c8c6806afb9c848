"""The results in records of two or more players: which columns state them, and in what form."""

from typing import Any

import numpy as np

from psro.errors import InputError
from psro.metasolvers.base import Floats
from psro.tables import headers, outcomes
from psro.tables.columns import Columns
from psro.tables.counts import apply_counts, apply_draw_flags, read_win_counts
from psro.tables.grid import is_number, is_text
from psro.tables.headers import Column, format_key
from psro.tables.sides import check_perspective, check_side_columns
from psro.tables.table import Options
from psro.tables.values import Values, check_sides, read_per_player
from psro.tables.winners import check_agreement, parse_results, read_winners

PAYOFF_LAYOUTS = ("tasks", "zero_sum", "game", "symmetric")


def read_values(columns: Columns, options: Options) -> tuple[Values, list[Column], Any]:
    """The results, the columns that they come from, and the mask of the finished matches."""
    schema = columns.schema
    roles = [role for role in headers.RESULT_ROLES if schema[role]]
    if not roles:
        raise InputError(
            "cannot tell which column holds the result; set result=COLUMN or scores=[...]"
        )
    if len(schema["wins"]) == 2 and not schema["losses"]:  # players numbered from 0
        schema.roles |= {"wins": schema["wins"][:1], "losses": schema["wins"][1:]}
    role = roles[0]
    if role in ("result", "wins") and schema["wins"] and (schema["losses"] or schema["games"]):
        role = "wins"
    elif role == "wins" and schema["win_rate"]:
        role = "win_rate"
    if len(columns.player_columns) > 2 and role not in ("winner", "loser", "scores", "ranks"):
        raise InputError(
            f"'{schema[role][0].title}' cannot state the result of {len(columns.player_columns)} "
            "players; set winner=COLUMN, scores=[...] or ranks=[...]"
        )
    is_finished = _find_finished(columns, role)
    used = list(schema[role])
    if role in ("winner", "loser"):
        values = read_winners(columns, role, is_finished)
    elif role in ("wins", "losses") and (schema["games"] or (schema["wins"] and schema["losses"])):
        values = read_win_counts(columns, is_finished)
        used = schema["wins"] + schema["losses"]
    elif role == "win_rate":
        values = _read_win_rates(columns, options, is_finished)
        used += schema["draw_rate"]
    else:
        check_sides(columns, role)
        values = _read_scores(columns, role, options, is_finished)
    if schema["draws"] and values.reading != "wins":
        values = apply_draw_flags(columns, values, is_finished)
    if role in ("winner", "loser", "result", "scores") and len(schema[role]) == 1:
        check_side_columns(columns, schema[role][0])
    used += schema["draws"] + schema["games"]
    columns.check_unassigned(values.payoffs.shape[1] == 1 and _is_numeric(columns, role))
    for other_role in roles:
        if schema[other_role][0] not in used + columns.player_columns:
            check_agreement(columns, values, used[0], other_role, is_finished)
    if values.reading != "wins":
        values = apply_counts(columns, values, role, options, is_finished)
    return values, used, is_finished


def _find_finished(columns: Columns, role: str) -> Any:
    """False where the result is a word such as '*', or where every player's score is missing."""
    schema, is_unfinished = columns.schema, np.zeros(len(columns.rows), bool)
    for column in schema[role] + schema["result"]:
        if column not in columns.player_columns:
            is_unfinished |= columns.map_cells(
                column, lambda cell: outcomes.normalize_result(cell) in outcomes.UNFINISHED
            )
    scores = schema["scores"]
    if len(scores) > 1 or (role == "scores" and _holds_score_pairs(columns, scores[0])):
        is_missing = [
            columns.map_cells(column, lambda cell: not (is_text(cell) or is_number(cell)))
            for column in scores + schema[role]
        ]
        is_unfinished |= np.all(is_missing, 0)
    return ~is_unfinished


def _get_first_value(columns: Columns, column: Column) -> str:
    cells = (cell for cell in columns.encode(column)[0] if is_text(cell) or is_number(cell))
    return next((c for c in cells if outcomes.normalize_result(c) not in outcomes.UNFINISHED), "")


def _holds_score_pairs(columns: Columns, column: Column) -> bool:
    return not np.isnan(outcomes.parse_score_pair(_get_first_value(columns, column))[0])


def _is_numeric(columns: Columns, role: str) -> bool:
    """Whether the result is a number that could be the first player's own points."""
    column = columns.schema[role][0]
    return role == "scores" and is_number(_get_first_value(columns, column))


def _check_pair_order(columns: Columns, column: Column) -> None:
    """Refuse '2-1' where the order of the columns and that of their sides differ."""
    first, second = columns.player_columns
    is_reversed = first.position > second.position and first.side != "white"
    if first.side == "black" or (is_reversed and "players" not in columns.schema.explicit_roles):
        for cell in columns.encode(column)[0]:
            if not np.isnan(outcomes.parse_score_pair(cell)[0]):
                raise InputError(
                    f"cannot tell whose score comes first in '{cell}'; set "
                    f"{format_key('players', [first, second])} or "
                    f"{format_key('players', [second, first])}"
                )


def _read_scores(columns: Columns, role: str, options: Options, is_finished: Any) -> Values:
    """Columns of scores, ranks or results, whose cells may be numbers, pairs or words."""
    found, column = columns.schema[role], columns.schema[role][0]
    if role == "ranks":
        return Values(-read_per_player(columns, role, is_finished), "outcomes", are_matches=True)
    if len(found) > 1 and role == "result":
        words = np.stack([columns.map_cells(c, outcomes.parse_outcome) for c in found], 1)
        if not np.isnan(words[is_finished]).any():
            return Values(words, "outcomes", are_matches=True)
    if len(found) > 1:
        numbers = read_per_player(columns, role, is_finished)
    else:
        _check_pair_order(columns, column)
        if role == "scores" and _holds_score_pairs(columns, column):
            numbers = columns.map_cells(column, outcomes.parse_score_pair)
            for row in np.flatnonzero(np.isnan(numbers[:, 0]) & is_finished):
                raise InputError(
                    f"{columns.locate(row, column)} holds '{columns.get_cell(row, column)[:40]}', "
                    "which is not a pair of scores such as 2-1; correct it"
                )
        elif role == "scores" and column.contains(headers.PAYOFF):
            numbers = read_per_player(columns, role, is_finished)
        else:
            return _read_result_column(columns, role, options, is_finished)
    return _apply_reading(columns, role, numbers, options.reading, is_finished)


def _read_result_column(columns: Columns, role: str, options: Options, is_finished: Any) -> Values:
    """One column whose header does not give the scale: 'result', 'score' or none."""
    column = columns.schema[role][0]
    words, numbers = parse_results(columns, column), columns.read_numbers(column, False)
    for row in np.flatnonzero(np.isnan(words) & np.isnan(numbers) & is_finished):
        cell = columns.get_cell(row, column)[:40]
        fault = (
            f"is '{cell}', which is not a number, a name, win, loss, draw or a score such as 2-1"
        )
        raise InputError(
            f"{columns.locate(row, column)} {fault if cell else 'is empty'}; correct it"
        )
    check_perspective(columns, column)
    is_word, reading = ~np.isnan(words), options.reading
    scores = np.where(is_word, words, numbers)
    has_words = bool((is_word & is_finished).any())
    if not has_words and reading == "auto":
        # Two negative rows rule out win rates. One is refused, so that no row switches the reading.
        is_payoffs = (
            scores[is_finished] < 0
        ).sum() > 1 or "scores" in columns.schema.explicit_roles
        reading = "payoffs" if is_payoffs or options.layout in PAYOFF_LAYOUTS else reading
    if not has_words and reading != "auto":
        return _apply_reading(columns, role, scores[:, None], reading, is_finished)
    for row in np.flatnonzero(((scores < 0) | (scores > 1)) & is_finished):
        remedy = (
            "set reading=payoffs if the second player gets its negative, reading=win_rates for "
            "percentages, reading=wins for counts, or layout=tasks for scores on tasks"
        )
        raise InputError(
            f"{columns.locate(row, column)} is {scores[row]:g}, and a result runs from 0 for a "
            f"loss to 1 for a win; {'correct it' if has_words else remedy}"
        )
    return Values(scores[:, None], "win_rates", are_matches=True)


def _apply_reading(
    columns: Columns, role: str, numbers: Floats, reading: str, is_finished: Any
) -> Values:
    if reading in ("auto", "payoffs"):
        return Values(numbers, "payoffs", are_matches=True)
    if reading == "outcomes":
        both = numbers if numbers.shape[1] > 1 else np.hstack([numbers, -numbers])
        return Values(both, "outcomes", are_matches=True)
    if numbers.shape[1] > 2:
        raise InputError(f"reading={reading} is for two players; use payoffs or outcomes")
    if reading == "wins":
        counts = np.pad(numbers, [(0, 0), (0, 3 - numbers.shape[1])])
        return Values(counts, "wins", are_matches=True)
    rates = _scale_rates(columns, columns.schema[role], numbers, is_finished)
    return Values(_combine_rates(rates), "win_rates", are_matches=True)


def _scale_rates(columns: Columns, found: list[Column], rates: Floats, is_finished: Any) -> Floats:
    """`rates` from 0 to 1. They are percentages if most nonzero rows are above 1."""
    largest = rates[is_finished].max(1)
    scale = 100 if 2 * (largest > 1).sum() > (largest > 0).sum() else 1
    for row, index in np.argwhere(((rates < 0) | (rates > scale)) & is_finished[:, None]):
        column = found[min(int(index), len(found) - 1)]
        raise InputError(
            f"{columns.locate(row, column)} is {rates[row, index]:g}, "
            f"which is not a win rate from 0 to {scale}; correct it, or set reading=payoffs"
        )
    return rates / scale


def _combine_rates(rates: Floats) -> Floats:
    """The first player's score from one or both players' win rates; the rest are draws."""
    return rates if rates.shape[1] == 1 else (1 + rates[:, :1] - rates[:, 1:]) / 2


def _read_win_rates(columns: Columns, options: Options, is_finished: Any) -> Values:
    check_sides(columns, "win_rate")
    found, rates = columns.schema["win_rate"], read_per_player(columns, "win_rate", is_finished)
    if options.reading not in ("auto", "win_rates", "logits"):
        return _apply_reading(columns, "win_rate", rates, options.reading, is_finished)
    if len(found) == 1 and columns.schema["draw_rate"]:
        rates = rates + read_per_player(columns, "draw_rate", is_finished) / 2
    rates = _scale_rates(columns, found, rates, is_finished)
    return Values(_combine_rates(rates), "win_rates", are_matches=False)
