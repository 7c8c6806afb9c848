"""What a sweep gives back, and its summary."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Any

from rich.table import Table
from rich.text import Text

from psro.config import read as read_config
from psro.errors import RunError, printable
from psro.folders.archive import CONFIG, METRICS
from psro.metrics import EXACT_TABLE_NOTE, TOTALS, has_uncounted_table, with_total_episodes
from psro.sweeps.grid import spelled

Metrics = dict[str, Any]


@dataclass(frozen=True)
class SweptRun:
    """One combination. `psro.load(run.path)` gives its answer."""

    path: Path
    values: dict[str, Any]  # of the swept keys
    error: str | None = None

    @cached_property
    def metrics(self) -> list[Metrics]:
        """The lines of metrics.jsonl."""
        return list(map(json.loads, lines(self.path)))


@dataclass(frozen=True)
class Sweep:
    path: Path
    runs: list[SweptRun] = field(repr=False)  # with the last key varying fastest

    @property
    def failed(self) -> list[SweptRun]:
        return [run for run in self.runs if run.error]


class SweepError(RunError):
    """Some runs failed, and the others have finished."""

    def __init__(self, sweep: Sweep) -> None:
        listed = "".join(f"\n  {run.path.name}: {run.error}" for run in sweep.failed)
        super().__init__(
            f"{len(sweep.failed)} of {len(sweep.runs)} runs failed:{listed}\n"
            "The same command tries them again, from their last checkpoints."
        )
        self.sweep = sweep


def lines(run: Path) -> list[bytes]:
    """The whole lines of metrics.jsonl, which a worker may be writing."""
    try:
        return (run / METRICS).read_bytes().split(b"\n")[:-1]
    except FileNotFoundError, NotADirectoryError:
        return []


def summary(runs: Sequence[SweptRun], groups: Sequence[str], headlines: Sequence[str]) -> Table:
    """The last metrics of finished runs: a row of medians for each of their `groups`."""
    rows: dict[str, list[tuple[SweptRun, Metrics]]] = {}
    for run, group in zip(runs, groups, strict=True):
        if not run.error:
            rows.setdefault(group, []).append(
                (run, with_total_episodes(json.loads(lines(run.path)[-1])))
            )
    lasts = [last for row in rows.values() for _, last in row]
    keys = [key for key in runs[0].values if key != "seed"]
    measures = [key for key in headlines if any(key in last for last in lasts)]
    totals = [key for key in TOTALS if any(last.get(key) for last in lasts)]
    measures += ["iteration", *totals, "seconds"]
    table = Table(box=None, pad_edge=False, caption_justify="left")
    if totals and any(_has_uncounted_table(row[0][0].path) for row in rows.values()):
        table.caption = Text(EXACT_TABLE_NOTE)
    for key in (*keys, "seeds", *measures):
        table.add_column(Text(printable(key)), justify="left" if key in keys else "right")
    for row in rows.values():
        cells = [*(spelled(row[0][0].values[key]) for key in keys), str(len(row))]
        cells += [middle([last[key] for _, last in row if key in last]) for key in measures]
        table.add_row(*(Text(printable(cell)) for cell in cells))
    return table


def _has_uncounted_table(run_directory: Path) -> bool:
    config = read_config(run_directory / CONFIG)
    return has_uncounted_table(*(config.get(key, {}).get("name") for key in ("method", "payoffs")))


def middle(values: Sequence[Any]) -> str:
    """The median, as text. That of lists or mappings is taken item by item."""
    if not values or None in values:
        return ""
    if isinstance(values[0], Mapping):
        return ", ".join(f"{key} {middle([x.get(key) for x in values])}" for key in values[0])
    if isinstance(values[0], list):
        return " ".join(map(middle, zip(*values, strict=False)))
    if isinstance(values[0], str):
        return values[0]
    return f"{number:,.0f}" if abs(number := median(values)) >= 1000 else f"{number:.4g}"
