"""What a page holds."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from psro import printing
from psro.metasolvers.base import Floats


@dataclass(eq=False)
class Sheet:
    """Columns of text or numbers. They are formatted only if a CSV file is wanted."""

    header: Sequence[str]
    columns: Sequence[Any]

    @classmethod
    def of_rows(cls, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> Sheet:
        return cls(header, list(zip(*rows, strict=True)))

    @classmethod
    def of_matrix(
        cls, corner: str, rows: Sequence[Any], columns: Sequence[Any], matrix: Floats
    ) -> Sheet:
        return cls([corner, *map(str, columns)], [rows, *matrix.T])

    @property
    def size(self) -> int:
        return sum(map(len, self.columns))

    def rows(self) -> Iterator[Sequence[Any]]:
        yield self.header
        yield from zip(*map(_cells, self.columns), strict=True)

    @cached_property
    def csv(self) -> bytes:
        return printing.as_csv(self.rows()).encode(errors="backslashreplace")


def _cells(column: Any) -> Any:
    """Whole numbers lose their point, and NaN becomes an empty cell."""
    if not isinstance(column, np.ndarray) or column.dtype.kind != "f":
        return column
    known = ~np.isnan(column)
    values, cells = column[known], np.full(len(column), None)
    whole = (values == values.round()).all() and (abs(values) < 2**53).all()
    cells[known] = values.astype(np.int64) if whole else values
    return cells.tolist()


@dataclass
class Chart:
    name: str  # of its files
    title: str
    caption: str
    svg: bytes
    pdf: bytes
    sheet: Sheet


@dataclass
class Table:
    name: str
    title: str
    sheet: Sheet
    shown: bool = True  # or it is only a download


@dataclass
class Section:
    title: str
    notes: list[str] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    prefix: str = ""  # of its files' names

    @property
    def items(self) -> list[Chart | Table]:
        return [*self.charts, *self.tables]

    def stem(self, item: Chart | Table) -> str:
        return slug(f"{self.prefix}-{item.name}")


@dataclass
class Page:
    title: str
    summary: str
    sections: list[Section]

    def __post_init__(self) -> None:
        # Users' names may differ only in what a file's name cannot hold.
        taken = set()
        for section in self.sections:
            for item in section.items:
                name, number = item.name, 1
                while section.stem(item) in taken:
                    item.name = f"{(number := number + 1)}-{name}"
                taken.add(section.stem(item))

    def files(self) -> dict[str, bytes]:
        files, captions = dict[str, bytes](), []
        for section in self.sections:
            files |= {f"{section.stem(table)}.csv": table.sheet.csv for table in section.tables}
            for chart in section.charts:
                formats = {"svg": chart.svg, "pdf": chart.pdf, "csv": chart.sheet.csv}
                files |= {f"{section.stem(chart)}.{end}": data for end, data in formats.items()}
                caption = legible(f"{chart.title}. {chart.caption}")
                captions.append(f"{section.stem(chart)}\n{caption}\n")
        return files | {"captions.txt": "\n".join(captions).encode()}


def slug(text: str, length: int = 120) -> str:
    return re.sub("[^a-z0-9_]+", "-", text.lower())[:length].strip("-")


def legible(text: str, length: int | None = None) -> str:
    """With the characters that XML forbids spelled out, and the middle cut to fit `length`."""
    text = "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs", "Cn") else c for c in text
    )
    if length and len(text) > length:
        return f"{text[: length // 2]}…{text[1 - length // 2 :]}"
    return text
