"""What a run shows: a line per iteration, progress bars on a terminal, and a closing summary."""

import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

from rich import progress
from rich.console import Console

from psro.config import Config
from psro.errors import ending_with_the_reader, printable
from psro.folders.folder import Folder
from psro.methods import Iteration, Progress
from psro.metrics import TOTALS, compute_totals
from psro.printing import readable

SILENCE = 60.0  # seconds; the longest that a log goes without a line


class Display:
    def __init__(
        self, config: Config, folder: Folder, quiet: bool, headlines: Sequence[str]
    ) -> None:
        self._config, self._folder, self._headlines = config, folder, headlines
        self._quiet = quiet
        console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
        self._bars = progress.Progress(
            progress.TextColumn("{task.description:<18}"),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            console=console,
            transient=True,
            refresh_per_second=4,
            # Rich alone would take FORCE_COLOR, which many job runners set, for a terminal.
            disable=quiet or not (sys.stdout.isatty() and console.is_interactive),
        )
        self._whole = self._bars.add_task("starting", total=None)
        self._part = self._bars.add_task("", total=1, visible=False)
        self._iteration = folder.saved_iterations - 1
        self._planned_episodes = 0
        self._doing, self._said_at = "", time.monotonic()
        self._ended = threading.Event()

    def __enter__(self) -> Self:
        if not self._bars.disable:
            self._bars.start()
        elif not self._quiet:
            threading.Thread(target=self._show_life, daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._ended.set()
        if not self._bars.disable:
            self._bars.stop()

    def begin(self, devices: Sequence[str]) -> None:
        verb = f"Resuming after iteration {self._iteration}" if self._iteration >= 0 else "Training"
        how = "metasolver" if self._config.method["name"] == "psro" else "method"
        sections = (getattr(self._config, slot) for slot in ("env", how, "oracle"))
        parts = (section["name"] for section in sections if section)
        kind = devices[0].rpartition(":")[0]
        where = f"{len(devices)} devices ({kind})" if len(devices) > 1 else kind
        self._say(f"{verb} in {self._folder.path}: {', '.join(parts)}, on {where}")

    def _say(self, *lines: str) -> None:
        if not self._quiet:
            with ending_with_the_reader():
                self._write(*lines)

    def _write(self, *lines: str) -> None:
        self._said_at = time.monotonic()
        print("".join(f"{printable(text)}\n" for text in lines), end="", flush=True)

    def _show_life(self) -> None:
        """On a thread, because a compilation or a solve is one long step."""
        while not self._ended.wait(self._said_at + SILENCE - time.monotonic()):
            if time.monotonic() >= self._said_at + SILENCE:
                with suppress(OSError):  # the next iteration's line will meet it too
                    self._write(f"  still in iteration {self._iteration + 1}{self._doing}")

    def expect(self, episodes: int) -> None:
        """Measure the way to `iterations` in training episodes, because responses may grow."""
        self._planned_episodes = episodes

    def show(self, event: Iteration | Progress, seconds: float, totals: Mapping[str, int]) -> None:
        if isinstance(event, Iteration):
            self._iteration, episodes = event.metrics["iteration"], event.metrics.get("episodes", 0)
            self._doing = ""
            self._say(line(event.metrics, self._headlines))
            self._bars.reset(self._part, visible=False)
        else:
            episodes, self._doing = event.episodes, f": {event.activity}, {event.fraction:.0%}"
            self._bars.update(
                self._part,
                description=f"  {event.activity}",
                completed=event.fraction,
                visible=True,
            )
        stop = self._config.stop
        limits = [
            (episodes, self._planned_episodes)
            if self._planned_episodes
            else (self._iteration, self._config.iterations),
            (episodes, stop.episodes),
            *((totals.get(key, 0), getattr(stop, key)) for key in TOTALS),
            (seconds, stop.seconds),
        ]
        shares = [done / limit for done, limit in limits if limit]
        self._bars.update(
            self._whole,
            description=f"iteration {self._iteration + 1}",
            completed=max(shares, default=0),
            total=1 if shares else None,
        )

    def summarise(self, metrics: Mapping[str, Any], limit: str) -> None:
        section, _, key = limit.rpartition(".")
        value = getattr(self._config.stop if section else self._config, key)
        further = value / 2 if key == "exploitability" else max(2 * value, 10)
        if key == "iterations":
            further = max(further, 2 * metrics["iteration"])
        command = self._folder.command
        self._say(
            "",
            f"Finished at iteration {metrics['iteration']} ({limit}={value}), after "
            f"{metrics['seconds']:.1f} s: {_measures(metrics, self._headlines)}.",
            f"The policy is in {self._folder.path}. Next:",
            f"  {command('eval')}",
            f"  {command('export')} --format safetensors --out policy.safetensors",
            f"  {command('resume')} {limit}={further}",
            f"  in Python: psro.load({str(self._folder.path)!r})",
        )


def line(metrics: Mapping[str, Any], headlines: Sequence[str]) -> str:
    parts = [f"iteration {metrics['iteration']:>3}", f"{metrics['seconds']:7.1f} s"]
    if "population" in metrics:
        parts.append(f"population {'x'.join(map(str, metrics['population'])):<7}")
    if "episodes" in metrics and (total := compute_totals(metrics)["total_episodes"]):
        parts.append(f"total_episodes {total:>10,}")
    parts.append(_measures(metrics, headlines))
    if metrics.get("solver_converged") is False:
        parts.append("(the meta-solver did not converge)")
    return "  ".join(parts)


def _measures(metrics: Mapping[str, Any], headlines: Sequence[str]) -> str:
    keys = [key for key in headlines if key in metrics]
    if "held_out_values" in keys and "values_estimate" in keys:
        keys.remove("values_estimate")
    return "  ".join(f"{key} {readable(metrics[key], 4)}" for key in keys)
