"""A row per match or per pairing, as arrays. The header and the keys decide what a column means."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from psro.errors import InputError
from psro.metasolvers.base import Floats, Ints
from psro.tables import headers, outcomes, record_values
from psro.tables.columns import Columns
from psro.tables.counts import read_counts
from psro.tables.grid import Row, check_widths, is_number, is_text, key
from psro.tables.headers import Column, Schema, format_key, quote_titles
from psro.tables.table import Options
from psro.tables.values import Values

MAX_PAIRS = 20_000_000  # matches times the pairs of players in the largest


@dataclass(frozen=True)
class Records:
    """`players` [rows, players] indexes `names`, with -1 where a match has fewer players."""

    names: list[str]
    players: Ints
    titles: list[str]  # of the columns of `players`
    values: Values
    layout: Literal["agents", "tasks", "game"]  # as the header says


def parse_records(rows: list[Row], options: Options, notes: list[str]) -> Records | None:
    """The records in `rows`, or None if they are a matrix."""
    top = rows[0].cells
    if _is_matrix_header(rows) and not options.get_columns("players"):
        return None
    schema = headers.build_schema(top, options) or _build_positional_schema(top, options)
    if schema is None:
        return None
    body = rows[schema.has_header :]
    if schema.explicit_roles and not schema.has_header:
        notes.append(f"Read line {rows[0].line} as data, because the keys number the columns.")
    if not body:
        raise InputError("it has a header but no rows")
    check_widths(body, len(top))
    player_columns = schema["players"]
    if len(player_columns) < 2 and schema["winner"] and schema["loser"]:
        player_columns = schema["winner"] + schema["loser"]
    is_single = len(player_columns) == 1
    if not player_columns or (is_single and not (schema["match"] or schema["task"])):
        raise InputError(
            "cannot tell which columns hold the names; set players=[FIRST,SECOND], or "
            "players=COLUMN with task=COLUMN or match=COLUMN"
        )
    columns = Columns(body, schema, player_columns, options.decimal)
    columns.check_identifiers()
    if not is_single:
        records, used = _parse_matches(columns, options, notes)
    elif schema["match"] and "task" not in schema.explicit_roles:
        records, used = _parse_participants(columns, options)
    else:
        records, used = _parse_task_scores(columns)
    _note_columns(top, schema, player_columns + used, notes)
    _note_similar_names(records.names, notes)
    return records


def _is_matrix_header(rows: list[Row]) -> bool:
    """Whether the header names agents, some of which may be called 'a', 'left' or 'w'."""
    titles = list(map(key, rows[0].cells))
    if len(rows) == len(titles) > 2 and set(titles[1:]) == {key(r.cells[0]) for r in rows[1:]}:
        return True
    return {"a", "b", "c", "d", "e"} <= set(titles)


def _build_positional_schema(top: list[str], options: Options) -> Schema | None:
    """With no header, a record is two names and a result. The first row alone decides."""
    has_result = len(top) > 2 and any(
        is_number(cell)
        or key(cell) in map(key, top[:2])
        or not np.isnan(outcomes.parse_outcome(cell))
        for cell in top[2:]
    )
    has_names = len(top) > 2 and is_text(top[0]) and is_text(top[1])
    # In the header of a matrix, a name may be a number or a word such as "d".
    is_record = has_names and has_result and (len(top) == 3 or all(map(is_number, top[2:])))
    is_record = is_record and not any(map(headers.heads_names, top[:2]))
    if not (is_record or options.layout == "pairings"):
        return None
    if len(top) != 3 or not has_result:
        first, second, third = ([*top, "COLUMN", "COLUMN"][:3]) if not has_result else "123"
        raise InputError(
            f"cannot tell what the {len(top)} columns hold. Name them, as in "
            f"players=[{first},{second}] with result={third}, scores=[...] or games=COLUMN"
        )
    first_name, second_name, result = (Column(i, str(i + 1)) for i in range(3))
    return Schema({"players": [first_name, second_name], "result": [result]}, set(), False, [])


def _note_columns(header: list[str], schema: Schema, used: list[Column], notes: list[str]) -> None:
    positions = {column.position for column in used}
    unused = [
        Column(i, title if schema.has_header else str(i + 1))
        for i, title in enumerate(header)
        if i not in positions and title
    ]
    if schema["games"]:
        notes.append(f"Weighted each row by {quote_titles(schema['games'])}.")
    if unused:
        notes.append(f"Columns not used: {quote_titles(unused)}.")


def _note_similar_names(names: list[str], notes: list[str]) -> None:
    spellings: dict[str, str] = {}
    for name in names:
        if (other := spellings.setdefault(key(name).strip(".,;: ").replace(" ", ""), name)) != name:
            notes.append(f"'{other}' and '{name}' are different names; if not, spell them alike.")
            return


def _parse_matches(
    columns: Columns, options: Options, notes: list[str]
) -> tuple[Records, list[Column]]:
    values, used, is_finished = record_values.read_values(columns, options)
    if not is_finished.any():
        raise InputError("no match in it has a result")
    if not is_finished.all():
        line = columns.rows[int(is_finished.argmin())].line
        notes.append(
            f"Unfinished matches left out: {(~is_finished).sum():,}, the first on line {line}."
        )
    # An agent whose matches are all unfinished is not in the table.
    players = columns.players[is_finished]
    kept = np.flatnonzero(np.bincount(players[players >= 0], minlength=len(columns.names)))
    players = np.where(players >= 0, np.searchsorted(kept, players), -1)
    _check_pair_count(*players.shape)
    is_game = (
        values.payoffs.shape[1] > 1
        and values.reading == "payoffs"
        and all(
            column.contains(f"^(?:row|col|column)$|{headers.ACTION}")
            for column in columns.player_columns
        )
    )
    records = Records(
        [columns.names[i] for i in kept],
        players,
        [column.title for column in columns.player_columns],
        values.select_rows(is_finished),
        "game" if is_game else "agents",
    )
    return records, used


def _check_pair_count(match_count: int, player_count: int) -> None:
    if match_count * player_count * (player_count - 1) // 2 > max(MAX_PAIRS, match_count):
        raise InputError(
            f"{match_count:,} matches of up to {player_count:,} players are past the limit of "
            f"{MAX_PAIRS:,} pairs; split the file"
        )


def _get_only_result(schema: Schema, roles: tuple[str, ...]) -> tuple[str, Column]:
    candidates = [(role, column) for role in roles for column in schema[role]]
    if len(candidates) != 1:
        found = quote_titles([column for _, column in candidates]) or "none"
        raise InputError(
            f"a record of one player needs one column of results, and this has {found}; choose "
            "with scores=COLUMN" + " or ranks=COLUMN" * ("ranks" in roles)
        )
    return candidates[0]


def _parse_participants(columns: Columns, options: Options) -> tuple[Records, list[Column]]:
    """A row for each player in each match."""
    schema = columns.schema
    role, column = _get_only_result(schema, ("scores", "ranks", "result", "wins", "winner"))
    if schema["games"]:
        raise InputError(
            f"a row per player takes no count of games; set {format_key('ignore', schema['games'])}"
        )
    columns.check_unassigned(is_one_sided=False)
    numbers: Any = np.nan
    if role not in ("scores", "ranks"):
        numbers = columns.map_cells(column, outcomes.parse_outcome)
    numbers = np.where(np.isnan(numbers), columns.read_numbers(column, np.isnan(numbers)), numbers)
    match_names, matches = columns.encode_names(schema["match"][:1])
    _check_match_groups(columns, match_names, matches[:, 0])
    order = np.argsort(matches[:, 0], kind="stable")
    sizes = np.bincount(matches[:, 0])
    if sizes.min() < 2:
        raise InputError(
            f"the match '{match_names[sizes.argmin()]}' has one player; add the others, or name "
            "the column of match IDs with match=COLUMN"
        )
    _check_pair_count(len(sizes), int(sizes.max()))
    is_present = np.arange(sizes.max()) < sizes[:, None]
    players, payoffs = np.full(is_present.shape, -1), np.full(is_present.shape, np.nan)
    players[is_present] = columns.players[order, 0]
    payoffs[is_present] = numbers[order] * (-1 if role == "ranks" else 1)
    is_payoffs = role == "scores" and options.reading in ("auto", "payoffs")
    values = Values(payoffs, "payoffs" if is_payoffs else "outcomes", are_matches=True)
    titles = [f"player {index}" for index in range(sizes.max())]
    return Records(columns.names, players, titles, values, "agents"), [column, schema["match"][0]]


def _check_match_groups(columns: Columns, match_names: list[str], matches: Ints) -> None:
    """Refuse a match ID that recurs in another season, round or run."""
    first_rows = np.unique(matches, return_index=True)[1]
    for column in columns.schema.unassigned:
        if column.matches(headers.MATCH_GROUP):
            groups = columns.encode(column)[1]
            for row in np.flatnonzero(groups != groups[first_rows[matches]]):
                raise InputError(
                    f"line {columns.rows[row].line}: the match '{match_names[matches[row]]}' has "
                    f"more than one '{column.title}'; give each match its own ID, or set "
                    f"{format_key('ignore', [column])}"
                )


def _parse_task_scores(columns: Columns) -> tuple[Records, list[Column]]:
    """A row for each agent's score on a task."""
    schema = columns.schema
    _, column = _get_only_result(schema, ("scores", "result", "win_rate", "wins"))
    tasks, task_indices = columns.encode_names(schema["task"])
    players = np.hstack([columns.players, task_indices + len(columns.names)])
    has_repeats = len(np.unique(players @ [len(tasks) + len(columns.names), 1])) < len(players)
    schema.unassigned += schema["losses"] + schema["draws"]
    columns.check_unassigned(is_one_sided=True, pools_text=has_repeats)
    scores: Floats = columns.read_numbers(column, True)
    values = Values(scores[:, None], "payoffs", are_matches=False)
    if schema["games"]:
        values = replace(values, weights=read_counts(columns, schema["games"][0], True))
    records = Records(columns.names + tasks, players, ["agent", "task"], values, "tasks")
    return records, [column, *schema["task"], *schema["games"]]
