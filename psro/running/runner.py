"""The only loop. Every method gets stopping, logging, checkpoints and progress from here."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from psro.config import Config
from psro.errors import InputError, Interrupted, RunError, SaveError, explain
from psro.folders.folder import Folder
from psro.metasolvers.base import one_thread
from psro.methods import Iteration, Method, Progress
from psro.metrics import compute_totals
from psro.oracles.sharding import agreed
from psro.running import hosts, limits
from psro.running.progress import Display
from psro.running.signals import Signals
from psro.running.watchdog import Watchdog


@dataclass
class Runner:
    config: Config
    method: Method
    folder: Folder
    state: Any
    started: float  # the `perf_counter` at which this run's clock read 0
    metrics: list[dict[str, Any]] = field(default_factory=list)
    changes: list[dict[str, Any]] = field(default_factory=list)
    unsaved: bool = False
    devices: list[str] = field(default_factory=list)
    saved_at: float = 0.0  # the `seconds` at which the last save began

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.started

    def run(self, display: Display, track: Callable[[], None]) -> str:
        """Step until a limit is reached, and give that limit's key. `track` sends new metrics."""

        def prepare_exit() -> str:
            display.__exit__()
            return f"Interrupted. {self._what_is_left()}"

        self.saved_at = self.seconds
        with (
            Signals() as signals,
            Watchdog(signals, self._save, self._is_save_due, prepare_exit) as watchdog,
            one_thread(),
        ):
            try:
                try:
                    limit = self._loop(display, track, signals, watchdog)
                except BaseException as error:
                    if not isinstance(error, SaveError):
                        self._save()
                    raise
                self._save()
            except KeyboardInterrupt:
                raise Interrupted(f"Interrupted. {self._what_is_left()}", signals.number) from None
            except Exception as error:
                kind = InputError if isinstance(error, InputError) else RunError
                where = "" if isinstance(error, SaveError) else f"iteration {len(self.metrics)}: "
                raise kind(f"{where}{explain(error)}.\n{self._what_is_left()}") from error
        return limit

    def _loop(
        self, display: Display, track: Callable[[], None], signals: Signals, watchdog: Watchdog
    ) -> str:
        hosts.require_agreement("config or checkpoint", [self.config.recorded(), len(self.metrics)])
        if self.config.iterations is not None:
            display.expect(self.method.episodes_after(self.state, self.config.iterations))
        while not (limit := self._limit_reached()):
            before = self.seconds
            with watchdog.watch_step(), signals.interruptible():
                track()  # here, so that a tracker that hangs can be interrupted
                state, event = self.method.step(self.state)
            if isinstance(event, Iteration):
                found = [x for key, x in event.metrics.items() if not key.endswith("seconds")]
                hosts.require_agreement("metrics", found)
                totals = compute_totals(event.metrics)
                metrics: dict[str, Any] = {"iteration": len(self.metrics), "seconds": self.seconds}
                metrics |= totals | event.metrics | {"devices": self.devices}
                limits.require_reported(self.config, self.method, state, metrics)
                event = event._replace(metrics=metrics)
            else:
                totals = limits.get_totals(self.method, state)
            # A step's cost is known only afterwards, so the one that exceeds a limit is discarded.
            if self.metrics and (limit := limits.find_exceeded(self.config, totals)):
                break
            self.state, self.unsaved = state, True
            self._record(event)
            display.show(event, self.seconds, totals)
            # Save before a step that would end past the deadline, not after it.
            first = self.metrics and not self.folder.saved_iterations
            if first or self._is_save_due(margin=2 * (self.seconds - before)):
                self._save()
        return limit

    def _record(self, event: Iteration | Progress) -> None:
        if isinstance(event, Iteration):
            self.metrics.append(event.metrics)
            self.folder.append(event)

    def _limit_reached(self) -> str | None:
        if not self.metrics:
            return None
        stop, upcoming = self.config.stop, len(self.metrics)
        exploitability = self.metrics[-1].get("exploitability", math.inf)
        if stop.exploitability is not None and exploitability <= stop.exploitability:
            return "stop.exploitability"
        if self.config.iterations is not None and upcoming > self.config.iterations:
            return "iterations"
        if stop.seconds is not None and agreed(self.seconds >= stop.seconds):
            return "stop.seconds"
        limit = stop.episodes
        if limit is not None and self.method.episodes_after(self.state, upcoming) > limit:
            return "stop.episodes"
        if stop.total_episodes is None and stop.total_steps is None:
            return None
        totals = self.metrics[-1] | limits.get_totals(self.method, self.state, upcoming)
        return limits.find_exceeded(self.config, totals)

    def _is_save_due(self, margin: float = 0.0) -> bool:
        return self.seconds + margin >= self.saved_at + self.config.checkpoint.seconds

    def _save(self) -> None:
        if self.unsaved:
            started = self.seconds
            self.folder.save(self.config, self.method.save(self.state), self.seconds, self.changes)
            self.unsaved, self.saved_at = False, started

    def _what_is_left(self) -> str:
        kept = self.folder.saved_iterations
        saved = f"The last checkpoint is usable, and holds iteration {kept - 1}. " if kept else ""
        return f"{saved}To go on:\n  {self.folder.command('resume')}"
