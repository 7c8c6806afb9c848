"""From a grid of cells to a `Matrix`: which row and column hold the names, if any."""

import re
from collections import Counter

import numpy as np

from psro.errors import InputError
from psro.tables import headers, summaries
from psro.tables.grid import (
    BLANKS,
    NOT_FINITE,
    Numbers,
    Row,
    check_widths,
    is_number,
    is_text,
    key,
    not_a_number,
)
from psro.tables.headers import Column, format_key, heads_names, quote_titles
from psro.tables.matrices import Matrix, has_task_rows
from psro.tables.table import Options

ROW_INDEX = re.compile(r"rank|ranking|pos|position|place|id|index|no|nr|date|year|seed|unnamed 0")
PAYOFF_PAIR = re.compile(r"[(\[]?-?[\d.]+, ?-?[\d.]+[)\]]?")
DECIMAL_FRACTION = re.compile(r"-?0,\d")
# Columns of standings and leaderboards that are not scores on a task.
NOT_A_TASK = re.compile(
    r"(?:.* )?(?:elo|rating|params|parameters|votes|rank|cost|price|latency|seconds)(?: .*)?"
    r"|size|time|steps?|epochs?|iterations?"
)


def parse(rows: list[Row], options: Options, to_rate: bool, notes: list[str]) -> Matrix:
    if ignored := options.get_columns("ignore"):
        rows = _drop_columns(rows, headers.find_columns("ignore", ignored, rows[0].cells))
    header, body, named = _find_labels(_names_first(rows, to_rate, notes))
    if not to_rate and header == list(map(str, range(len(body)))) and not named:
        if options.layout == "zero_sum":
            header, body = None, rows
        elif options.layout == options.reading == "auto":
            raise InputError(
                f"line {rows[0].line} may number the columns or hold payoffs. If it is a header, "
                "remove it; if it holds payoffs, set layout=zero_sum"
            )
    if not body[0].cells[named:]:
        raise InputError("it holds no numbers")
    if (
        header
        and len(body) > 1
        and len(header) > 2
        and all(map(is_text, body[0].cells[1:]))
        and is_number(body[1].cells[-1])
    ):
        raise InputError(
            f"line {body[0].line} holds no numbers; if the header has two rows, merge them into one"
        )
    if not to_rate and options.decimal == "auto":
        _check_payoff_pairs([cell for row in body for cell in row.cells[named:]])
    numbers = Numbers(body, range(named, len(body[0].cells)), options.decimal)
    matrix = Matrix(
        np.array([[numbers.read(cell) for cell in row.cells[named:]] for row in body]),
        [row.cells[0] for row in body] if named else None,
        header and header[named:],
        header[0] if header and named else "",
        [row.line for row in body],
    )
    kept_rows, kept_columns = summaries.find_data_indices(matrix, options, to_rate, notes)
    matrix = matrix.select(kept_rows, kept_columns)
    is_missing = np.isnan(matrix.values)
    if is_missing.all():
        raise InputError(
            "it holds no numbers. If a row is a match, name the columns with "
            "players=[FIRST,SECOND] and result=COLUMN, or winner=COLUMN and loser=COLUMN"
        )
    for row, column in np.argwhere(is_missing).tolist():
        cell = body[kept_rows[row]].cells[named + kept_columns[column]]
        is_diagonal = row == column
        if matrix.rows and matrix.columns:
            is_diagonal = key(matrix.rows[row]) == key(matrix.columns[column])
        is_not_available = is_diagonal and NOT_FINITE.fullmatch(cell) and "inf" not in key(cell)
        if cell not in BLANKS | {"x", "X"} and not is_not_available:
            raise not_a_number(matrix.place(row, column), cell)
    if to_rate and options.layout == "auto":
        _check_tasks(matrix, options)
    return matrix


def _check_payoff_pairs(cells: list[str]) -> None:
    """Refuse a bimatrix, whose cells such as '3,3' and '(0,5)' also parse as decimals."""
    if all(map(PAYOFF_PAIR.fullmatch, cells)) and not all(map(DECIMAL_FRACTION.match, cells)):
        raise InputError(
            f"'{cells[0][:40]}' may be two players' payoffs. If so, write a row for each profile "
            "under the header row,col,payoff1,payoff2; if it is one number, set decimal=comma"
        )


def _drop_columns(rows: list[Row], indices: list[int]) -> list[Row]:
    check_widths(rows, len(rows[0].cells))
    kept = [i for i in range(len(rows[0].cells)) if i not in indices]
    if not kept:
        raise InputError("ignore= names every column; keep those of the names and the results")
    return [Row(line, [cells[i] for i in kept]) for line, cells in rows]


def _check_tasks(matrix: Matrix, options: Options) -> None:
    """Refuse to rate on columns such as 'games', 'losses' or 'params' as if they were tasks."""
    if not (matrix.rows and matrix.columns) or has_task_rows(matrix, options):
        return
    row_names = set(map(key, matrix.rows))
    if not row_names.isdisjoint(map(key, matrix.columns)):
        return
    columns = [headers.classify_column(i, title) for i, title in enumerate(matrix.columns)]
    suspects = [
        column
        for column in columns
        if (
            column.role in ("games", "wins", "losses", "draws", "draw_rate")
            and len(column.title) > 1
        )
        or column.matches(NOT_A_TASK)
        or (column.matches(headers.STATISTIC) and key(column.title) not in ("low", "high"))
        or column.title in ("+/-", "\N{PLUS-MINUS SIGN}")
    ]
    if suspects:
        raise InputError(
            f"{quote_titles(suspects)} may not be scores on tasks, where higher is better. Set "
            f"{format_key('ignore', suspects)}, or layout=tasks to rate on every column. Standings "
            "do not say who played whom: to rate those agents, give the matches"
        )


def _find_labels(rows: list[Row]) -> tuple[list[str] | None, list[Row], bool]:
    """The header, the rows of numbers, and whether those start with a name."""
    top, below = rows[0].cells, rows[1:]
    left = [row.cells[0] for row in below]
    measured = below if below and _mostly_text(top) else rows[::-1]
    width = Counter(len(row.cells) for row in measured).most_common(1)[0][0]

    # Names may be numbers, which then show by being the same along the top and down the side.
    no_corner = len(top) == width - 1 and (_mostly_text(top) or sorted(top) == sorted(left))
    mirrored = sorted(top[1:]) == sorted(left) and not is_number(top[0])
    cornered = bool(below) and (mirrored or (heads_names(top[0]) and _mostly_text(left)))
    counts_up = top == [str(n) for n in range(len(below))] and len(top) > 2
    if not (_mostly_text(top[1:] or top) or cornered or counts_up or no_corner):
        check_widths(rows, width)
        return None, rows, _mostly_text([top[0], *left])
    if not below:
        raise InputError(
            "it has a header but no rows of numbers. If it is a list of matches with no header, "
            "number the columns, as in winner=1 loser=2"
        )
    header = ["", *top] if no_corner else top
    check_widths(below, len(header))
    header = _number_opponents(header, below) if cornered and not mirrored else header
    return header, below, cornered or _mostly_text(left) or heads_names(header[0])


def _names_first(rows: list[Row], to_rate: bool, notes: list[str]) -> list[Row]:
    """Move the column of names to the front, and leave out remarks and row numbers."""
    top, body = rows[0].cells, [row.cells for row in rows[1:]]
    has_header = _mostly_text(top) or any(title and heads_names(title) for title in top[:2])
    if not body or any(len(cells) != len(top) for cells in body) or not has_header:
        return rows
    cells = list(zip(*body, strict=True))
    texts = [
        Column(i, top[i])
        for i, column in enumerate(cells)
        if not any(map(is_number, column)) and any(map(is_text, column))
    ]
    if not texts:
        return rows
    # The first column of a matrix holds names, whatever its header, unless another is so headed.
    names, *others = sorted(texts, key=lambda column: not heads_names(column.title))
    if names.position and not heads_names(names.title) and heads_names(top[0]) and top[0]:
        names, others = Column(0, top[0]), texts
    agents = set(map(key, cells[names.position]))
    text_positions = {column.position for column in texts} | {names.position}
    indices = [
        column
        for column in map(Column, range(len(top)), top)
        if column.position not in text_positions
        and key(column.title) not in agents
        and (column.title in ("", "#") or column.matches(ROW_INDEX))
        and (column.position < names.position or (to_rate and column.title))
    ]
    number_count = len(top) - len(text_positions) - len(indices)
    is_anonymous = not heads_names(names.title)
    suspects = [
        column
        for column in others
        if not (column.matches(headers.METADATA) or column.matches(headers.MATCH_IDENTIFIER))
        and (
            is_anonymous
            or number_count < 2
            or key(column.title) in agents
            or any(
                key(cell) in agents or re.match(r"[-+(]?\.?\d", cell)
                for cell in cells[column.position]
            )
        )
    ]
    if suspects:
        players = [
            c for c in texts if headers.classify_column(c.position, c.title).role == "players"
        ]
        players = players if len(players) > 1 else [names, suspects[0]]
        raise InputError(
            f"cannot tell the role of {quote_titles(suspects)}, which holds text. If a row is a "
            f"match, name the columns, as in {format_key('players', players)} with "
            f"result=COLUMN or scores=[...]; otherwise set {format_key('ignore', suspects)}"
        )
    notes += (f"Left out the column '{c.title}', which holds no numbers." for c in others)
    notes += (f"Left out the column '{c.title}', which is not a result." for c in indices)
    dropped = text_positions | {column.position for column in indices}
    order = [names.position, *(i for i in range(len(top)) if i not in dropped)]
    if order == list(range(len(top))):
        return rows
    return [Row(line, [row_cells[i] for i in order]) for line, row_cells in rows]


def _number_opponents(header: list[str], body: list[Row]) -> list[str]:
    """In a crosstable, whose diagonal is blank, the column 'n' is the agent of the n-th row."""
    numbers = [str(number) for number in range(1, len(body) + 1)]
    is_crosstable = header[1 : len(body) + 1] == numbers and all(
        row.cells[index] in BLANKS | {"x", "X"} for index, row in enumerate(body, 1)
    )
    if not is_crosstable:
        return header
    return [header[0], *(row.cells[0] for row in body), *header[len(body) + 1 :]]


def _mostly_text(cells: list[str]) -> bool:
    return 2 * sum(map(is_text, cells)) > len(cells)
