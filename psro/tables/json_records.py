"""JSON and JSON Lines to a grid of cells."""

import json
from typing import Any

from psro.errors import InputError
from psro.tables.grid import Row

MAX_CELLS = 50_000_000
MAX_LIST_LENGTH = 64  # a longer list is one cell, not a column for each item


def parse_json(text: str, is_lines: bool) -> list[Row]:
    """Rows from objects, under a header of their keys, or from arrays.

    In a JSON document, a row's line number is its position in the top-level array.
    """
    if is_lines:
        lines = enumerate(text.split("\n"), 1)
        records = [(number, _decode(line, number)) for number, line in lines if line.strip()]
    elif isinstance(document := _decode(text, 1), list):
        records = list(enumerate(document, 1))
    else:
        records = [(1, document)]
    if not records:
        raise InputError("it holds no table")
    kind = list if isinstance(records[0][1], list) else dict
    for number, record in records:
        if not (isinstance(record, kind) and record):
            raise InputError(
                f"record {number} is {record!r:.40}; give a JSON object for each match, or an "
                "array for each row of a matrix"
            )
    if kind is list:
        return [Row(number, list(map(_format_cell, record))) for number, record in records]
    flattened = [(number, _flatten(record)) for number, record in records]
    header = list(dict.fromkeys(name for _, record in flattened for name in record))
    if len(header) * len(records) > MAX_CELLS:
        raise InputError(
            f"{len(records):,} records of {len(header):,} keys are past the limit of "
            f"{MAX_CELLS:,} cells; remove the keys that are not names or results"
        )
    rows = (Row(number, [cells.get(name, "") for name in header]) for number, cells in flattened)
    return [Row(0, header), *rows]


def _decode(text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"line {line} is not valid JSON: {error.msg}") from None
    except RecursionError, ValueError:
        raise InputError(
            f"line {first_line}: the JSON is nested too deeply, or has an integer that is too long"
        ) from None


def _flatten(record: dict[str, Any]) -> dict[str, str]:
    """Expand one level of nesting: `scores: [2, 1]` gives the columns 'scores 1' and 'scores 2'."""
    cells = {}
    for name, value in record.items():
        if isinstance(value, str):
            cells[name] = value.strip()
        elif isinstance(value, list | dict) and len(value) <= MAX_LIST_LENGTH:
            items = value.items() if isinstance(value, dict) else enumerate(value, 1)
            cells |= {f"{name} {label}": _format_cell(item) for label, item in items}
        else:
            cells[name] = _format_cell(value)
    return cells


def _format_cell(value: Any) -> str:
    if isinstance(value, list | dict):
        return "(nested value)"
    return "" if value is None else str(value).strip()
