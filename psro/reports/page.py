"""A page as HTML. It has no script, and is built as a tree, so that text cannot become markup."""

import base64
from collections.abc import Set
from importlib import resources
from itertools import islice
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from psro.reports.content import Chart, Page, Sheet, Table, legible

START = b"<!DOCTYPE html>\n<!-- psro report -->\n"  # how an earlier report is known
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
TYPES = {"svg": "image/svg+xml", "pdf": "application/pdf", "csv": "text/csv;charset=utf-8"}
MAX_NUMBERS = 150_000  # in all of a page's CSV files
MAX_ROWS, OPEN_ROWS = 1000, 24  # of a table; a longer one than the second starts folded


def html(page: Page) -> bytes:
    root = Element("html", lang="en")
    head = _add(root, "head")
    _add(head, "meta", charset="utf-8")
    _add(head, "meta", content=POLICY, **{"http-equiv": "Content-Security-Policy"})
    _add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    _add(head, "link", rel="icon", href="data:,")
    _add(head, "title", f"{page.title}: psro report")
    _add(head, "style").text = (resources.files(__package__) / "page.css").read_text()
    body = _add(root, "body")
    header = _add(body, "header")
    _add(header, "h1", page.title)
    _add(header, "p", page.summary)
    links, main, held = _add(header, "nav"), _add(body, "main"), _held(page)
    for number, section in enumerate(page.sections):
        if len(page.sections) > 1:
            _add(links, "a", legible(section.title, 48), href=f"#section-{number}")
        part = _add(main, "section", id=f"section-{number}")
        _add(part, "h2", section.title)
        for note in section.notes:
            _add(part, "p", note)
        grid = _add(part, "div", **{"class": "figures"})
        for chart in section.charts:
            _figure(grid, chart, section.stem(chart), held)
        for table in section.tables:
            _table(part, table, section.stem(table), held)
    return START + tostring(root, "unicode", method="html").encode()


def _add(parent: Element, tag: str, text: str = "", /, **attributes: str) -> Element:
    element = SubElement(parent, tag, attributes)
    element.text = legible(text)
    return element


def _held(page: Page) -> set[Sheet]:
    """The sheets that the page has room for, smallest first."""
    sheets = [item.sheet for part in page.sections for item in part.items]
    room = MAX_NUMBERS
    return {s for s in sorted(sheets, key=lambda s: s.size) if (room := room - s.size) >= 0}


def _address(kind: str, content: bytes) -> str:
    return f"data:{TYPES[kind]};base64,{base64.b64encode(content).decode()}"


def _downloads(parent: Element, stem: str, sheet: Sheet, held: Set[Sheet], **files: bytes) -> None:
    links = _add(parent, "span", **{"class": "downloads"})
    for kind, content in (files | ({"csv": sheet.csv} if sheet in held else {})).items():
        _add(links, "a", kind.upper(), download=f"{stem}.{kind}", href=_address(kind, content))
    if sheet not in held:
        hint = f"Too large for the page. 'psro report ... --figures DIR' writes {stem}.csv."
        _add(links, "span", "CSV: use --figures", title=hint)


def _figure(parent: Element, chart: Chart, stem: str, held: Set[Sheet]) -> None:
    figure = _add(parent, "figure", id=stem)
    header = _add(figure, "header")
    _add(header, "h3", chart.title)
    _downloads(header, stem, chart.sheet, held, pdf=chart.pdf, svg=chart.svg)
    _add(figure, "img", src=_address("svg", chart.svg), alt=legible(chart.title))
    _add(figure, "figcaption", chart.caption)


def _table(parent: Element, table: Table, stem: str, held: Set[Sheet]) -> None:
    if not table.shown:
        _downloads(_add(parent, "p", table.title, id=stem), stem, table.sheet, held)
        return
    header, *rows = islice(table.sheet.rows(), MAX_ROWS + 2)
    folded = len(rows) > OPEN_ROWS
    details = _add(parent, "details", id=stem, **{} if folded else {"open": ""})
    title = table.title + f" (the first {MAX_ROWS:,})" * (len(rows) > MAX_ROWS)
    _downloads(_add(details, "summary", title), stem, table.sheet, held)
    grid = _add(_add(details, "div"), "table")
    for tag, cells in [("th", header), *(("td", row) for row in rows[:MAX_ROWS])]:
        line = _add(grid, "tr")
        for cell in cells:
            _add(line, tag, _shown(cell))


def _shown(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:,.0f}" if 1e4 <= abs(cell) < 1e15 else f"{cell:.5g}"
    return "" if cell is None else f"{cell:,}" if isinstance(cell, int) else legible(str(cell), 200)
