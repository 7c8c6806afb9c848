"""Text to rows of cells, and cells to numbers."""

import csv
import math
import re
import unicodedata
from collections import Counter
from itertools import islice

NUMBER = re.compile(r"[-+−(]?\.?\d[\d.,_' \xa0\u202f]*([eE][-+]?\d+|/\d+)?\s?[%)]?")  # noqa: RUF001
NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity|n/?a|null|none|#.*[!?a])", re.IGNORECASE)
BLANKS = {"", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "*"}
SEVERAL = re.compile(r"[-+]?[\d.]+\s+(?!\d{3}\b)[-+]?[\d.]+[-+\d.\s]*")
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


Row = list[str]


def is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell))


def is_text(cell: str) -> bool:
    return not (cell in BLANKS or is_number(cell) or NOT_FINITE.fullmatch(cell))


def normalize_name(name: str) -> str:
    """What makes two spellings one name."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def split_rows(text: str) -> list[Row]:
    """The table in `text`, without titles, footers, comments, empty rows and empty columns."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    separator = _find_separator(
        [*islice((x for x in lines if x.strip() and not _is_remark(x)), 200)]
    )
    top, *rest = _remove_prose(
        [row for row in _split(lines, separator) if any(row)], separator == " "
    )
    if _is_words(top):  # a header, which joined files repeat
        names = {cell for row in rest[:1000] if row != top for cell in row[:2]}
        if not names.intersection(top[:1]) - {""}:
            rest = [row for row in rest if row != top]
    body = rest if len(rest) > 1 and _is_words(top) else [top, *rest]
    width = max(map(len, [top, *rest]))
    used = [i for i in range(width) if any(i < len(row) and row[i] for row in body)]
    return [[row[i] for i in used if i < len(row)] for row in (top, *rest)]


def _remove_prose(rows: list[Row], is_spaced: bool) -> list[Row]:
    typical = rows[len(rows) // 2 :][:50]
    width = Counter(map(len, typical)).most_common(1)[0][0]

    def is_prose(row: Row) -> bool:
        if not is_spaced:
            return width > 1 and is_text(row[0]) and not any(row[1:])
        fits = len(row) in (width, width - is_text(typical[0][0]))
        return not fits and (
            _is_words(row) or sum(map(is_text, row)) > 1 + is_text(typical[0][:2][-1])
        )

    start, end = next((i for i, row in enumerate(rows) if not is_prose(row)), 0), len(rows)
    if is_spaced and [_is_words(row) for row in rows[start : start + 3]] == [True, True, False]:
        start += all(map(is_text, rows[start + 1]))
    while end > start + 1 and is_prose(rows[end - 1]):
        end -= 1
    return rows[start:end]


def _is_remark(line: str) -> bool:
    return line.lstrip().startswith("# ") or line.strip() == "#" or line.startswith("sep=")


def _is_words(row: Row) -> bool:
    return not any(map(is_number, row))


def _split(lines: list[str], separator: str) -> list[Row]:
    kept = ("" if _is_remark(line) else line.strip(" ") + "\n" for line in lines)
    if separator == " ":
        kept = (line.replace("\t", " ") for line in kept)
    return [
        [cell.strip() for cell in row]
        for row in csv.reader(kept, delimiter=separator, skipinitialspace=True)
        if separator != "|" or not all(set(cell) <= set("-: ") for cell in row)
    ]


def _find_separator(sample: list[str]) -> str:
    for separator in "\t;|,":
        rows = _split(sample, separator)
        joined_count = sum(any(map(SEVERAL.fullmatch, row)) for row in rows)
        if 2 * sum(len(row) > 1 for row in rows) >= len(rows) > 2 * joined_count:
            return separator
    return " "


def has_decimal_comma(rows: list[Row]) -> bool:
    numbers = (cell for row in rows for cell in row if "," in cell and is_number(cell))
    return any(not GROUPED.fullmatch(cell.rstrip("% ")) for cell in numbers)


def parse_number(cell: str, decimal_comma: bool) -> float:
    """The number in `cell`, or NaN for a blank."""
    if not is_number(cell):
        return math.nan
    text = cell.replace("\N{MINUS SIGN}", "-").replace("(", "-").rstrip("%) \xa0")
    if decimal_comma:
        text = text.translate(str.maketrans(",.", ".,"))
    numerator, _, denominator = re.sub(r"[, \xa0\u202f']", "", text).partition("/")
    return float(numerator) / float(denominator or 1) / (100 if cell.endswith("%") else 1)
