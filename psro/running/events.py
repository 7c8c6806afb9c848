"""A run's metrics as TensorBoard's event file. Importing this needs the `tensorboard` extra."""

import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter

from psro.metrics import TOTALS, with_total_episodes

MAX_CURVES = 64  # from one list


class Events:
    """Starts a new file with the metrics so far, so that what a resume dropped is gone here too."""

    def __init__(
        self, run: Path, metrics: Sequence[Mapping[str, Any]], headlines: Sequence[str]
    ) -> None:
        folder = run / "tensorboard"
        folder.mkdir(exist_ok=True)
        # Emptied, because a TensorBoard that is reading a file would stall if it were deleted.
        for path in folder.glob("events.out.tfevents.*.psro"):
            if path.resolve().is_relative_to(run.resolve()):  # a link may have come with the run
                path.write_bytes(b"")
        self._writer = RecordWriter(
            (folder / f"events.out.tfevents.{time.time_ns()}.psro").open("wb")
        )
        self._headlines = headlines
        # TensorBoard's relative time is then the running time, without the pauses.
        self._origin = time.time() - (metrics[-1]["seconds"] if metrics else 0)
        self._write(0, file_version="brain.Event:2")
        self._write(0, step=0, session_log={"status": SessionLog.START})  # it forgets all before
        for line in metrics:
            self(line)

    def __call__(self, metrics: Mapping[str, Any]) -> None:
        self._plot(metrics["iteration"], metrics["seconds"], metrics)
        measures = {key: metrics[key] for key in self._headlines if key in metrics}
        counters = with_total_episodes(metrics)
        for key in ("episodes", *TOTALS):
            if count := counters.get(key):
                self._plot(count, metrics["seconds"], {f"by_{key}": measures})
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()

    def _plot(self, step: int, seconds: float, metrics: Mapping[str, Any]) -> None:
        values = [
            {"tag": tag, "simple_value": number}
            for key, value in metrics.items()
            if key != "iteration"
            for tag, number in _scalars(key, value)
        ]
        self._write(seconds, step=step, summary={"value": values})

    def _write(self, seconds: float, **fields: Any) -> None:
        self._writer.write(Event(wall_time=self._origin + seconds, **fields).SerializeToString())


def _scalars(tag: str, value: Any) -> Iterator[tuple[str, float]]:
    if isinstance(value, list | tuple) and len(value) <= MAX_CURVES:
        value = dict(enumerate(value))
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _scalars(f"{tag}/{key}", item)
    elif isinstance(value, int | float):
        yield tag, float(value)
