"""Ctrl-C and SIGTERM, held back until the run can stop with a whole state."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

PATIENCE = 1.0  # seconds; supervisors often send one request twice in quick succession


class Signals:
    """A signal stops the run before its next step. A later one does not wait for a step to end."""

    def __init__(self) -> None:
        self.number: int = signal.SIGINT
        self._received_at: float | None = None
        self._inside = False
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous[number] = signal.signal(number, self._receive)
        return self

    def __exit__(self, *error: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def check(self) -> None:
        """Raise KeyboardInterrupt if a signal has come."""
        if self._received_at is not None:
            raise KeyboardInterrupt

    def interrupt(self, number: int) -> None:
        """From any thread: cut short the work under way, as a second signal `number` would."""
        self.number, self._received_at = number, -math.inf
        if self._inside and (main_thread := threading.main_thread().ident):
            signal.pthread_kill(main_thread, number)  # it also ends a blocking system call

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Work that can be dropped, and is not begun if a signal has come."""
        self.check()
        with self.impatient():
            yield

    @contextmanager
    def impatient(self) -> Iterator[None]:
        """Work that a later signal cuts short."""
        self._inside = True
        try:
            yield
        finally:
            self._inside = False

    def _receive(self, number: int, frame: object) -> None:
        if self._received_at is None:
            self.number, self._received_at = number, time.monotonic()
        elif self._inside and time.monotonic() > self._received_at + PATIENCE:
            raise KeyboardInterrupt
