"""Long-lived worker processes. One that dies fails its own job, and is replaced.

`multiprocessing` would run the user's script again in each, and fail every job if one died.
"""

import logging
import os
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from multiprocessing import Pipe
from multiprocessing.connection import wait
from typing import Any, Self

import cloudpickle

from psro.errors import InputError, RunError
from psro.running.signals import Signals

log = logging.getLogger("psro")

Job = tuple[Any, ...]  # the name of a function in `jobs`, and its arguments

# Ctrl-C reaches the workers too, and must not raise in the middle of an import.
START = """import signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.path[:] = sys.argv[2:]
from psro.sweeps.worker import serve
serve(int(sys.argv[1]))"""
TICK = 0.25  # seconds


class _Worker:
    def __init__(self, seat: Mapping[str, str]) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", START, str(theirs.fileno()), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env={**os.environ, **seat},
            )
        self.send(cloudpickle.dumps(_jax_settings()))

    def send(self, message: bytes) -> None:
        try:
            self.connection.send_bytes(message)
        except OSError:
            self.process.kill()  # it has died, as `receive` will report

    def receive(self) -> tuple[Any, list[str]]:
        try:
            reply: tuple[Any, list[str]] = self.connection.recv()
        except EOFError, OSError:
            self.connection.close()
            status = self.process.wait()
            how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            hint = "; if memory ran out, lower --workers" * (status == -signal.SIGKILL)
            return RunError(f"its process ended ({how}){hint}"), []
        return reply


class Pool:
    def __init__(self, seats: Sequence[Mapping[str, str]], signals: Signals) -> None:
        self._seats, self._signals = seats, signals
        self._workers: dict[int, _Worker] = {}
        self._said: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """Wait for the workers to save, unless a further signal comes."""
        for worker in self._workers.values():
            worker.connection.close()
        try:
            with self._signals.impatient():
                for worker in self._workers.values():
                    worker.process.wait()
        finally:
            for worker in self._workers.values():
                worker.process.kill()
                worker.process.wait()

    def do(
        self, jobs: Sequence[Job], tick: Callable[[list[int]], None] = lambda _: None
    ) -> Iterator[tuple[int, Any]]:
        """Each job's index and its result or error, as they end. `tick` gets those under way."""
        waiting, busy = deque(enumerate(jobs)), dict[int, int]()
        while waiting or busy:
            for seat in range(len(self._seats)):
                if waiting and seat not in busy:
                    busy[seat], job = waiting.popleft()
                    self._worker(seat).send(_pickled(job))
            tick(list(busy.values()))
            ready = wait([self._workers[seat].connection for seat in busy], TICK)
            self._signals.check()
            for seat in [seat for seat in busy if self._workers[seat].connection in ready]:
                result, warnings = self._workers[seat].receive()
                for message in warnings:
                    if message not in self._said:
                        self._said.add(message)
                        log.warning("%s", message)
                yield busy.pop(seat), result

    def _worker(self, seat: int) -> _Worker:
        if seat not in self._workers or self._workers[seat].process.poll() is not None:
            self._workers[seat] = _Worker(self._seats[seat])
        return self._workers[seat]


def _pickled(job: Job) -> bytes:
    try:
        return bytes(cloudpickle.dumps(job))
    except Exception as error:
        raise InputError(
            f"cannot send an object to the workers ({error}); name it as file.py:Object"
        ) from error


def _jax_settings() -> dict[str, Any]:
    """Those that the caller may have changed, and that a run in their process would have."""
    if "jax" not in sys.modules:
        return {}
    from psro.running.compilation import get_user_settings

    values = get_user_settings()
    settings = {key: x for key, x in values.items() if isinstance(x, str | int | float | None)}
    settings.pop("jax_platforms", None)  # each worker's environment decides it
    return settings
