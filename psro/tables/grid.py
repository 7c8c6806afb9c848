"""Text to a grid of cells: the separator, the rows that are not data, and the numbers."""

import csv
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from psro.errors import InputError
from psro.metasolvers.base import Ints

NUMBER = re.compile(r"[-+−(]?\.?\d[\d.,_' \xa0\u202f]*([eE][-+]?\d+|/\d+)?\s?[%)]?|\d*½")  # noqa: RUF001
NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity|n/?a|null|none|#.*[!?a])", re.IGNORECASE)
BLANKS = {"", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "*"}
SEVERAL = re.compile(r"[-+]?[\d.]+\s+(?!\d{3}\b)[-+]?[\d.]+[-+\d.\s]*")
TUPLE = re.compile(r"""\s*\((\s*['"].*)\),?\s*""")  # Python's repr of a record
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


class Row(NamedTuple):
    line: int
    cells: list[str]


def is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell))


def is_text(cell: str) -> bool:
    return not (cell in BLANKS or is_number(cell) or NOT_FINITE.fullmatch(cell))


def key(name: str) -> str:
    """What makes two spellings one name."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def encode_cells(cells: Sequence[str]) -> tuple[list[str], Ints]:
    """The distinct cells in order of appearance, and each cell's index among them."""
    indices = {cell: index for index, cell in enumerate(dict.fromkeys(cells))}
    return list(indices), np.fromiter(map(indices.__getitem__, cells), np.intp, len(cells))


def split(text: str, notes: list[str]) -> list[Row]:
    """The rows of the table in `text`, without titles, footers, comments or empty rows."""
    lines = text.split("\n")
    content = (line for line in lines if line.strip() and not _is_remark(line))
    sample = list(islice(content, 200))
    if sample and TUPLE.fullmatch(sample[0]):
        lines = [match[1] if (match := TUPLE.fullmatch(line)) else line for line in lines]
        separator, quote = ",", '"' if sample[0].lstrip("( ").startswith('"') else "'"
    else:
        separator, quote = _separator(sample), '"'
    rows = [row for row in _cells(lines, separator, quote) if any(row.cells)]
    if not rows:
        raise InputError("it holds no table")
    start, end = _extent(rows, spaced=separator == " ")
    notes += (f"Skipped line {row.line}, which is not data." for row in rows[:start] + rows[end:])
    top, *rest = rows[start:end]
    if _is_words(top):  # a header, which joined files repeat; but a match may be repeated too
        names = {cell for row in rest[:1000] if row.cells != top.cells for cell in row.cells[:2]}
        rest = (
            rest
            if names.intersection(top.cells[:1]) - {""}
            else [row for row in rest if row.cells != top.cells]
        )
    return _without_empty_columns([top, *rest], notes)


def _extent(rows: list[Row], spaced: bool) -> tuple[int, int]:
    """Where the table starts and ends, between any lines of prose."""
    typical = rows[len(rows) // 2 :][:50]
    width = Counter(len(row.cells) for row in typical).most_common(1)[0][0]

    def is_prose(row: Row) -> bool:
        if not spaced:
            return width > 1 and is_text(row.cells[0]) and not any(row.cells[1:])
        # Only a header over a column of names may be one cell short.
        fits = len(row.cells) in (width, width - is_text(typical[0].cells[0]))
        return not fits and (
            _is_words(row) or sum(map(is_text, row.cells)) > 1 + is_text(typical[0].cells[:2][-1])
        )

    start, end = next((i for i, row in enumerate(rows) if not is_prose(row)), 0), len(rows)
    # A title may happen to have as many words as the header below it.
    if spaced and [_is_words(row) for row in rows[start : start + 3]] == [True, True, False]:
        start += all(map(is_text, rows[start + 1].cells))
    while end > start + 1 and is_prose(rows[end - 1]):
        end -= 1
    return start, end


def _is_remark(line: str) -> bool:
    return line.lstrip().startswith("# ") or line.strip() == "#" or line.startswith("sep=")


def _is_words(row: Row) -> bool:
    return not any(map(is_number, row.cells))


def _cells(lines: list[str], separator: str, quote: str = '"') -> Iterator[Row]:
    record_end = 0  # the last line of the previous record

    def iterate_lines() -> Iterator[str]:
        for index, line in enumerate(lines):
            # Within a quoted cell of several lines, "# " starts no comment.
            if index == record_end and ("#" in line or "sep=" in line) and _is_remark(line):
                yield ""
            else:
                yield (line.replace("\t", " ") if separator == " " else line).strip(" ") + "\n"

    reader = csv.reader(
        iterate_lines(), delimiter=separator, quotechar=quote, skipinitialspace=True
    )
    try:
        for cells in reader:
            record_end = reader.line_num
            if separator != "|" or not all(set(cell) <= set("-: ") for cell in cells):
                yield Row(record_end, [cell.strip() for cell in cells])
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}; is a quote left open?") from None


def _separator(sample: list[str]) -> str:
    """A separator that splits most lines, and does not cut through the numbers.

    The first that gives every line the same width is preferred.
    """
    candidates = []
    for separator in "\t;|,":
        rows = [row.cells for row in _cells(sample, separator)]
        split = sum(len(cells) > 1 for cells in rows)
        # "0,5 0,25" is two numbers with decimal commas, and "1 2<tab>3" is three numbers.
        joined = sum(any(map(SEVERAL.fullmatch, cells)) for cells in rows)
        if 2 * split >= len(rows) > 2 * joined:
            # The sample may end within the last record.
            if len({len(cells) for cells in rows[: max(2, len(rows) - 1)]}) == 1:
                return separator
            candidates.append(separator)
    return candidates[0] if candidates else " "


def _without_empty_columns(rows: list[Row], notes: list[str]) -> list[Row]:
    top, widest = rows[0].cells, max(len(row.cells) for row in rows)
    body = rows[1:] if len(rows) > 2 and _is_words(rows[0]) else rows
    used = [i for i in range(widest) if any(i < len(row.cells) and row.cells[i] for row in body)]
    if len(used) == widest:
        return rows
    notes += (
        f"Left out the empty column '{name}'."
        for i, name in enumerate(top)
        if name and i not in used
    )
    return [Row(line, [cells[i] for i in used if i < len(cells)]) for line, cells in rows]


class Numbers:
    """Reads one file's numbers, which all use the same decimal mark."""

    def __init__(self, rows: Sequence[Row], columns: Sequence[int], decimal: str) -> None:
        """With `decimal="auto"`, the cells of `columns` decide the mark."""
        self._comma = decimal == "comma"
        if decimal != "auto":
            return

        def find_numbers(mark: str) -> Iterator[tuple[int, str]]:
            for line, cells in rows:
                for index in columns if mark in "".join(cells) else ():
                    if mark in cells[index] and is_number(cells[index]):
                        yield line, cells[index]

        if not (with_comma := list(find_numbers(","))):
            return
        decimals = [(n, cell) for n, cell in with_comma if not GROUPED.fullmatch(cell.rstrip("% "))]
        self._comma = bool(decimals)
        point_lines = {line for line, _ in find_numbers(".")}
        if decimals:
            # One line must not turn the other lines' points into thousands separators.
            comma_lines = {line for line, _ in with_comma}
            is_ambiguous = len(decimals) == 1 and bool(point_lines - comma_lines)
        else:
            is_ambiguous = not point_lines and all(cell.count(",") < 2 for _, cell in with_comma)
        if is_ambiguous:
            line, cell = (decimals or with_comma)[0]
            raise InputError(
                f"line {line}: the comma in '{cell}' may mark decimals or thousands; say which "
                "with decimal=comma or decimal=point"
            )

    def read(self, cell: str) -> float:
        """The number in `cell`, or NaN if it has none."""
        if not self._comma:
            try:
                return value if math.isfinite(value := float(cell)) else math.nan
            except ValueError:
                pass
        if not is_number(cell):
            return math.nan
        if cell.endswith("½"):
            return float(cell[:-1][:300] or 0) + 0.5
        text = cell.replace("\N{MINUS SIGN}", "-").replace("(", "-").rstrip("%) \xa0")
        if self._comma:
            text = text.translate(str.maketrans(",.", ".,"))
        text = re.sub(r"[ \xa0\u202f']", ",", text)
        if "," in text and not GROUPED.fullmatch(text):
            return math.nan
        top, _, bottom = text.replace(",", "").partition("/")
        try:
            value = float(top) / float(bottom or 1) / (100 if cell.endswith("%") else 1)
        except ValueError, ZeroDivisionError:
            return math.nan
        return value if math.isfinite(value) else math.nan


def not_a_number(place: str, cell: str) -> InputError:
    found = "is empty" if not cell else f"holds '{cell[:40]}', which is not a finite number"
    return InputError(f"{place} {found}; fill it in")


def check_widths(rows: list[Row], width: int) -> None:
    for line, cells in rows:
        if len(cells) != width:
            raise InputError(
                f"line {line} ('{cells[0][:40]}') has {len(cells)} cells, where the table has "
                f"{width}; {'add the missing' if len(cells) < width else 'remove the extra'} ones"
            )
