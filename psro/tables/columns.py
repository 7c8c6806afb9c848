"""The cells of a file of records, by column, and the checks on the columns with no role."""

from collections.abc import Callable
from typing import Any

import numpy as np

from psro.errors import InputError
from psro.metasolvers.base import Floats, Ints
from psro.tables import headers
from psro.tables.grid import Numbers, Row, encode_cells, is_number, is_text, key, not_a_number
from psro.tables.headers import Column, Schema, format_key, quote_titles

NUMERIC_ROLES = (
    "scores",
    "ranks",
    "result",
    "wins",
    "losses",
    "draws",
    "win_rate",
    "draw_rate",
    "games",
)
SAMPLE_ROWS = 1000  # the rows that show the type of a column with no role


class Columns:
    """`players` [rows, players] indexes `names`, with -1 for an empty cell."""

    def __init__(self, rows: list[Row], schema: Schema, player_columns: list[Column], decimal: str):
        self.rows, self.schema, self.player_columns = rows, schema, player_columns
        numeric = [column.position for role in NUMERIC_ROLES for column in schema[role]]
        self.numbers = Numbers(rows, numeric, decimal)
        self._encoded: dict[int, tuple[list[str], Ints]] = {}
        self.names, self.players = self.encode_names(player_columns)

    def encode_names(self, columns: list[Column]) -> tuple[list[str], Ints]:
        """The names as first spelled, and `columns` as indices into them."""
        positions = [column.position for column in columns]
        spellings, indices = encode_cells([row.cells[i] for row in self.rows for i in positions])
        known: dict[str, tuple[int, str]] = {}
        numbers = [known.setdefault(key(s), (len(known), s))[0] if s else -1 for s in spellings]
        encoded = np.array(numbers)[indices].reshape(len(self.rows), -1)
        for row in np.flatnonzero((encoded[:, :2] < 0).any(1)):
            raise InputError(
                f"line {self.rows[row].line} lacks a name; fill it in or delete the row"
            )
        return [name for _, name in known.values()], encoded

    def encode(self, column: Column) -> tuple[list[str], Ints]:
        if (position := column.position) not in self._encoded:
            self._encoded[position] = encode_cells([row.cells[position] for row in self.rows])
        return self._encoded[position]

    def map_cells(self, column: Column, function: Callable[[str], Any]) -> Any:
        """An array of `function` of each cell, which is called once for each distinct cell."""
        distinct, indices = self.encode(column)
        return np.array(list(map(function, distinct)))[indices]

    def read_numbers(self, column: Column, required: Any) -> Floats:
        """NaN where a cell has no number, which is an error where the mask `required` is true."""
        values: Floats = self.map_cells(column, self.numbers.read)
        for row in np.flatnonzero(np.isnan(values) & required):
            raise not_a_number(self.locate(row, column), self.get_cell(row, column))
        return values

    def get_cell(self, row: Any, column: Column) -> str:
        return self.rows[row].cells[column.position]

    def locate(self, row: Any, column: Column) -> str:
        names = " against ".join(f"'{self.names[i]}'" for i in self.players[row, :2])
        return f"line {self.rows[row].line}: the result of {names} (column '{column.title}')"

    def has_match_identifier(self) -> bool:
        unassigned = self.schema.unassigned
        return bool(self.schema["match"]) or any(
            column.matches(headers.MATCH_IDENTIFIER) for column in unassigned
        )

    def check_identifiers(self) -> None:
        """Refuse a name that the column of IDs beside it splits into two agents."""
        identifiers = self.schema.identifiers
        seen: dict[str, str] = {}
        for identifier in identifiers:
            for column in self.player_columns:
                if (column.role, column.side_number) != (identifier.role, identifier.side_number):
                    continue
                pairs = (
                    (r.cells[column.position], r.cells[identifier.position]) for r in self.rows
                )
                for name, value in dict.fromkeys(pairs):
                    if value and seen.setdefault(key(name), key(value)) != key(value):
                        raise InputError(
                            f"'{name}' has the IDs {seen[key(name)]} and {value}. To rate by ID, "
                            f"set {format_key('ignore', self.player_columns)}; to rate by name, "
                            f"set {format_key('ignore', identifiers)}"
                        )

    def check_unassigned(self, is_one_sided: bool, pools_text: bool = False) -> None:
        """Refuse the columns with no role that could change the result.

        Args:
            is_one_sided: the result is one number, so another could be the opponent's.
            pools_text: records that differ only in a column of text would be averaged.
        """
        schema = self.schema
        if schema.explicit_roles & set(headers.RESULT_ROLES) and "players" in schema.explicit_roles:
            return  # the keys describe the whole record
        is_whole_match = self.has_match_identifier() and not is_one_sided
        names, suspects = set(map(key, self.names)), []
        harmless = (headers.METADATA, headers.MATCH_IDENTIFIER, headers.STATISTIC)
        for column in schema.unassigned:
            cells = {row.cells[column.position] for row in self.rows[:SAMPLE_ROWS]}
            is_curve = pools_text and len(cells) > 1 and column.matches(headers.TRAINING_STEPS)
            title = headers.normalize_header(column.title[:200])
            is_swap = len(cells) > 1 and headers.SIDE_SWAP.fullmatch(title)
            if is_curve or is_swap or headers.TEAM_MEMBER.fullmatch(title):
                suspects.append(column)
            elif not (is_whole_match or any(map(column.matches, harmless))):
                is_numeric = any(map(is_number, cells)) and not any(map(is_text, cells))
                holds_names = 2 * sum(key(cell) in names for cell in cells) > len(cells)
                if is_numeric or holds_names or (pools_text and len(cells) > 1):
                    suspects.append(column)
        if suspects:
            raise InputError(
                f"cannot tell the role of {quote_titles(suspects)}, which could change the result. "
                "Name it with players=[...], scores=[...] or games=COLUMN, or set "
                f"{format_key('ignore', suspects)}"
            )
