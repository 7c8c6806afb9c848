"""What a matrix means: agents against agents or tasks, or a game."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from psro.errors import InputError
from psro.metasolvers.base import Floats
from psro.tables import agents, headers
from psro.tables.grid import key, not_a_number
from psro.tables.table import Options, PayoffTable

# How far from constant-sum a square table may be, and still count as a noisy one between agents.
NOISE_IN_RATES, NOISE_TO_RATE = 1.2, 0.4
OPPONENT_CORNER = re.compile(r"(?:opponent|loser)s?(?![a-z])")
CORNER_READINGS = {"win_rate": "win_rates", "wins": "wins"}


class Matrix(NamedTuple):
    values: Floats  # NaN where a cell is blank
    rows: list[str] | None = None
    columns: list[str] | None = None
    corner: str = ""
    lines: list[int] | None = None

    def place(self, row: int, column: int) -> str:
        def label(names: list[str] | None, index: int) -> str:
            return f"'{names[index]}'" if names else str(index + 1)

        line = f"line {self.lines[row]}: " if self.lines else ""
        return f"{line}row {label(self.rows, row)}, column {label(self.columns, column)}"

    def select(self, rows: list[int], columns: list[int]) -> Matrix:
        return Matrix(
            self.values[np.ix_(rows, columns)],
            self.rows and [self.rows[i] for i in rows],
            self.columns and [self.columns[i] for i in columns],
            self.corner,
            self.lines and [self.lines[i] for i in rows],
        )

    def require_filled(self, diagonal: bool = True) -> None:
        for row, column in np.argwhere(np.isnan(self.values)):
            if diagonal or row != column:
                raise not_a_number(self.place(int(row), int(column)), "")


def interpret(matrix: Matrix, options: Options, to_rate: bool, notes: list[str]) -> PayoffTable:
    for names, side in ((matrix.rows, "row"), (matrix.columns, "column")):
        for name, count in Counter(map(key, names or ())).items():
            if count > 1 or not name:
                fault = f"{count} {side}s are named '{name}'" if name else f"a {side} has no name"
                raise InputError(
                    f"{fault}; give each its own name. If a row is a match, name the columns with "
                    "players=[FIRST,SECOND] and result=COLUMN"
                )
    if options.reading == "auto":
        options = options.model_copy(update={"reading": _get_corner_reading(matrix)})
    square = _as_square(matrix, options.layout)
    layout: str = "zero_sum" if options.layout == "game" else options.layout
    if layout == "auto":
        layout = _guess(matrix, square, options, to_rate)
    if layout in ("agents", "symmetric"):
        if square is None:
            raise InputError(f"layout={layout} needs the same agents in the rows and the columns")
        square.require_filled(diagonal=False)
        if options.agents == "auto" and OPPONENT_CORNER.match(key(square.corner)):
            raise InputError(
                f"the corner cell '{square.corner}' may mean that the rows are the opponents; set "
                f"layout={layout} with agents=columns if so, or else with agents=rows"
            )
        names = square.rows or square.columns or numbered(len(square.values))
        values = square.values.T if options.agents == "columns" else square.values
        return agents.from_matrix(values, names, layout == "symmetric", options, notes)
    if square and layout == "zero_sum":
        matrix = square
        if options.layout == "auto" and np.isnan(square.values.diagonal()).any():
            matrix = square._replace(values=fill_diagonal(square.values))
            notes.append("Filled the blank diagonal with the mean payoff.")
    matrix.require_filled()
    if options.reading not in ("auto", "payoffs"):
        raise InputError(f"reading={options.reading} is for agents against agents (layout=agents)")
    values = matrix.values
    names_of = [
        matrix.rows or numbered(values.shape[0]),
        matrix.columns or numbered(values.shape[1]),
    ]
    if layout == "zero_sum":
        notes.append(
            "Read as the row player's payoffs in a zero-sum game."
            + " For a symmetric game, set layout=symmetric." * (square is not None)
        )
        return PayoffTable(np.stack([values, -values]), names_of, ["row", "column"], notes=notes)

    side = "columns" if has_task_rows(matrix, options) else "rows"
    other = "rows" if side == "columns" else "columns"
    notes.append(f"Read as scores, with agents in the {side} (otherwise set agents={other}).")
    if side == "columns":
        values, names_of = values.T, names_of[::-1]
    return PayoffTable(
        np.stack([values, -values]), names_of, ["agent", "task"], "tasks", "scores", notes
    )


def numbered(count: int) -> list[str]:
    return [str(number) for number in range(count)]


def fill_diagonal(values: Floats) -> Floats:
    """`values` with the mean of the cells off the diagonal in each NaN on it."""
    is_diagonal = np.eye(len(values), dtype=bool)
    sums = (values + values.T)[~is_diagonal]
    mean = np.nanmean(sums) / 2 if np.isfinite(sums).any() else 0.0
    return np.where(is_diagonal & np.isnan(values), mean, values)


def has_task_rows(matrix: Matrix, options: Options) -> bool:
    return options.agents == "columns" or (options.agents == "auto" and names_tasks(matrix.corner))


def names_tasks(corner: str) -> bool:
    return bool(re.fullmatch(f"(?:{headers.TASK})s?", re.split(r"[_\\/ ]", key(corner))[0]))


def _get_corner_reading(matrix: Matrix) -> str:
    """The reading that the corner cell states, as in 'win rate' or 'payoff'; else 'auto'."""
    corner = headers.classify_column(0, matrix.corner)
    if corner.role == "scores" and corner.contains(headers.PAYOFF):
        return "payoffs"
    is_square = sorted(map(key, matrix.rows or ())) == sorted(map(key, matrix.columns or ()))
    is_count = corner.role != "wins" or corner.contains("wins")
    return CORNER_READINGS.get(corner.role, "auto") if is_square and is_count else "auto"


def _as_square(matrix: Matrix, layout: str) -> Matrix | None:
    """The matrix with its columns in the order of its rows, if they are the same agents."""
    if not (matrix.rows and matrix.columns):
        return matrix if len(set(matrix.values.shape)) == 1 else None
    rows, columns = ({key(name): name for name in names} for names in (matrix.rows, matrix.columns))
    if rows.keys() == columns.keys():
        place = {name: index for index, name in enumerate(columns)}
        return matrix._replace(
            values=matrix.values[:, [place[name] for name in rows]], columns=matrix.rows
        )
    mostly_shared = 2 * len(rows.keys() & columns.keys()) >= min(len(rows), len(columns))
    if mostly_shared and layout not in ("tasks", "zero_sum", "game"):
        odd = min(rows.keys() ^ columns.keys())
        name, has, lacks = (
            (rows[odd], "row", "column") if odd in rows else (columns[odd], "column", "row")
        )
        raise InputError(
            f"'{name}' has a {has} but no {lacks}. Add it or fix its spelling; or, if the rows "
            "and columns are different things, set layout=zero_sum or layout=tasks"
        )
    return None


def _holds_win_rates(values: Floats, is_named: bool) -> bool:
    """Whether a matrix to solve is certainly win rates, rather than payoffs from 0 to 1.

    Its diagonal must be even or blank, and mirrored cells must sum to 1. With names, the sums may
    be off by 0.1, the unit may be percent, and from 3 agents on the diagonal may be 0.
    """
    diagonal, sums = values.diagonal(), (values + values.T)[~np.eye(len(values), dtype=bool)]
    diagonal = diagonal[~np.isnan(diagonal)]
    for scale in (1, 100)[: 1 + is_named]:
        error = np.abs(sums / scale - 1).max(initial=0)
        is_even = (diagonal == scale / 2).all() and error <= (0.1 + 1e-9 if is_named else 1e-6)
        is_unplayed = is_named and len(values) > 2 and not diagonal.any() and error <= 0.011
        if (
            len(sums)
            and (is_even or is_unplayed)
            and 0 <= np.nanmin(values) <= np.nanmax(values) <= scale
        ):
            return True
    return False


def _check_almost_square(matrix: Matrix, to_rate: bool) -> None:
    """Refuse a file that one row more or less would turn into agents against agents."""
    size, other_size = sorted(matrix.values.shape)
    if not matrix.lines or (matrix.rows and matrix.columns) or other_size - size != 1:
        return
    if to_rate or _holds_win_rates(
        matrix.values[:size, :size], bool(matrix.rows or matrix.columns)
    ):
        raise InputError(
            f"it has {len(matrix.values)} rows and {matrix.values.shape[1]} columns. If agents "
            "play agents, give each a row and a column; else set layout=tasks or layout=zero_sum"
        )


def _guess(matrix: Matrix, square: Matrix | None, options: Options, to_rate: bool) -> str:
    if options.agents != "auto":
        return "tasks"
    if square is None:
        _check_almost_square(matrix, to_rate)
        return "tasks" if to_rate or names_tasks(matrix.corner) else "zero_sum"
    square.require_filled(diagonal=False)
    if options.reading not in ("auto", "payoffs"):
        return "agents"
    values = square.values.copy()
    if not to_rate:
        is_named = bool(square.rows or square.columns)
        is_rates = options.reading == "auto" and _holds_win_rates(values, is_named)
        return "agents" if is_rates else "zero_sum"
    rates = agents.rate_scale(values, values.T)
    if rates and not values.diagonal().any():
        np.fill_diagonal(values, np.nan)  # 0 for "not played"
    noise, (row, column) = agents.disagreement(values)
    if noise <= (NOISE_IN_RATES if rates else NOISE_TO_RATE):
        return "agents"
    raise InputError(
        f"this is not a table of win rates or zero-sum payoffs: {square.place(row, column)} holds "
        f"{square.values[row, column]:g} and its mirror {square.values[column, row]:g}. Set "
        "layout=agents to average it with its mirror, layout=symmetric for a general-sum game, "
        "layout=tasks for scores on tasks, or reading=wins for counts of wins"
    )
