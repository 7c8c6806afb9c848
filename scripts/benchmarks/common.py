"""Timing, and running the command line as a user would."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple
from unittest import mock

Row = tuple[str, ...]  # what, measured, target; or a part's own COLUMNS

SCRATCH = tempfile.TemporaryDirectory()

# A child's peak memory starts from its parent's, so a small process in between measures it.
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


class Process(NamedTuple):
    seconds: float
    megabytes: float  # at its peak


class Trained(NamedTuple):
    process: Process
    metrics: list[dict[str, Any]]
    folder: Path


def python(*words: object) -> Process:
    command = [sys.executable, "-S", "-c", MEASURE, sys.executable, *map(str, words)]
    seconds, peak = timed(lambda: subprocess.check_output(command, stdin=subprocess.DEVNULL))
    return Process(seconds, int(peak) / (1e6 if sys.platform == "darwin" else 1e3))


def psro(*words: object) -> Process:
    return python("-m", "psro", *words)


def train(words: str) -> Trained:
    folder = Path(tempfile.mkdtemp(dir=SCRATCH.name))
    process = psro("train", *words.split(), "--out", folder)
    lines = (folder / "metrics.jsonl").read_text().splitlines()
    return Trained(process, list(map(json.loads, lines)), folder)


def rate(run: Trained, clock: str) -> float:
    """Steps a second after the first iteration, which compiles."""
    first, *later = run.metrics[1:]
    seconds = later[-1]["seconds"] - first["seconds"]
    seconds = seconds if clock == "seconds" else sum(line[clock] for line in later)
    return (later[-1]["steps"] - first["steps"]) / seconds


@contextmanager
def empty_cache() -> Iterator[Path]:
    """The commands that start meanwhile have a new compilation cache."""
    folder = tempfile.mkdtemp(dir=SCRATCH.name)
    with mock.patch.dict(os.environ, PSRO_COMPILATION_CACHE=folder):
        os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
        yield Path(folder)


def on_each_core[Result](work: Callable[[Any], Result], jobs: Iterable[Any]) -> list[Result]:
    """Do the jobs side by side. The processes that one starts have one core to themselves."""
    cores = sorted(os.sched_getaffinity(0))
    with ThreadPoolExecutor(
        len(cores), initializer=lambda: os.sched_setaffinity(0, [cores.pop()])
    ) as pool:
        return list(pool.map(work, jobs))


def timed[Result](work: Callable[[], Result], repeats: int = 1) -> tuple[float, Result]:
    """The shortest of `repeats` times, and the result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def median_of(by_seed: Sequence[float]) -> str:
    return f"{median(by_seed):.2g} (seeds: {', '.join(f'{value:.2g}' for value in by_seed)})"


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def versus(ours: float, theirs: float) -> str:
    ratio = theirs / ours
    return f"{ratio:,.{0 if ratio >= 10 else 1}f}x ({duration(ours)} against {duration(theirs)})"
