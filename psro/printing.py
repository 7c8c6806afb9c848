"""Text, JSON and CSV. Users' names stay text in each."""

import csv
import io
import json
import os
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rich.cells import cell_len

from psro.errors import printable


def as_json(data: dict[str, Any]) -> str:
    return json.dumps(data, default=np.ndarray.tolist, allow_nan=False)


def as_csv(rows: Iterable[Sequence[Any]]) -> str:
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(
        [_csv_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return out.getvalue()


def _csv_text(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula, and `rate` skips comments."""
    return "'" * name.lstrip().startswith(("=", "+", "-", "@", "#")) + printable(name)


def aligned(header: list[str], rows: list[list[str]], text_column: int) -> str:
    lines = [[printable(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def pad(index: int, cell: str) -> str:
        space = " " * (widths[index] - cell_len(cell))
        return cell + space if index == text_column else space + cell

    return "\n".join("  ".join(map(pad, range(len(line)), line)) for line in lines)


def readable(value: Any, digits: int = 6) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{printable(key)} {readable(x, digits)}" for key, x in value.items())
    if isinstance(value, list):
        return " ".join(readable(item, digits) for item in value)
    if isinstance(value, float):
        return f"{value:.{digits}g}"
    return f"{value:,}" if type(value) is int else printable(str(value))


def command(verb: str, path: Path) -> str:
    """What to type. `scripts/run` sets the variable, because then `psro` is not on the path."""
    return f"{os.environ.get('PSRO_COMMAND', 'psro')} {verb} {shlex.quote(str(path))}"
