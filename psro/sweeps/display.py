"""What a sweep shows: a line per run, progress on a terminal, and a closing table."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from psro.errors import printable
from psro.printing import command
from psro.sweeps.results import SweptRun, lines, middle

SHOWN = 8  # runs under way


class Display:
    def __init__(self, quiet: bool) -> None:
        self._console = Console(quiet=quiet)
        self._live = Live(console=self._console, transient=True, auto_refresh=False)
        self._animated = self._console.is_terminal and not quiet

    def __enter__(self) -> Self:
        if self._animated:
            self._live.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._live.stop()

    def say(self, line: str = "") -> None:
        self._console.out(printable(line), highlight=False)

    def under_way(self, paths: Sequence[Path]) -> None:
        if self._animated:
            rows = [printable(f"  {p.name}: iteration {len(lines(p))}") for p in paths[:SHOWN]]
            rows += [f"  and {len(paths) - SHOWN} more"] * (len(paths) > SHOWN)
            self._live.update(Text("\n".join(rows)), refresh=True)

    def ended(self, run: SweptRun, count: int, total: int, headlines: Sequence[str]) -> None:
        outcome = f"failed: {run.error}"
        if not run.error:
            last = json.loads(lines(run.path)[-1])
            keys = ["iteration", *[key for key in headlines if key in last][:1]]
            outcome = "  ".join(f"{key} {middle([last[key]])}" for key in keys)
        self.say(f"{count:>{len(str(total))}}/{total}  {run.path.name}  {outcome}")

    def summarise(self, table: Table, out: Path) -> None:
        self._live.stop()
        if not table.rows:
            return
        self.say()
        self.say("Medians over seeds, at each run's last iteration:")
        Console(quiet=self._console.quiet, width=10_000).print(table)  # never cut a number short
        self.say()
        self.say(f"Next: {command('report', out)} --out report.html")
