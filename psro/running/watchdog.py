"""A thread that keeps checkpoints and signals on time during a step that cannot be split.

Python runs signal handlers only between bytecodes of the main thread, so they wait for a
compilation or a linear program. The wakeup descriptor tells this thread at once.
"""

import contextvars
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Self

from psro.running.signals import Signals

POLL_SECONDS = 0.1
STEP_TIMEOUT = 2.0  # seconds after a signal; a step that is still running is then discarded
EXIT_TIMEOUT = 1.0  # further seconds for the main thread to return from native code

_may_exit = False


def allow_exit() -> None:
    """Let a signal end this process if native code delays it. Only a command should call this."""
    global _may_exit
    _may_exit = True


class Watchdog:
    """Calls `save`, only while the main thread is in `watch_step`, where the state is constant.

    `is_save_due` says whether a checkpoint is late. `prepare_exit` gives the last message.
    """

    def __init__(
        self,
        signals: Signals,
        save: Callable[[], None],
        is_save_due: Callable[[], bool],
        prepare_exit: Callable[[], str],
    ) -> None:
        self._signals, self._save = signals, save
        self._is_save_due, self._prepare_exit = is_save_due, prepare_exit
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._in_step = self._save_failed = False

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._reader, self._writer = map(stack.enter_context, socket.socketpair())
            self._reader.settimeout(POLL_SECONDS)
            self._writer.setblocking(False)
            if threading.current_thread() is threading.main_thread():
                stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(self._writer.fileno()))
            self._thread = threading.Thread(
                target=contextvars.copy_context().run, args=(self._monitor,), daemon=True
            )
            self._thread.start()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        with self._cleanup:
            self._closed.set()
            self._writer.send(b"\0")
            self._thread.join()

    @contextmanager
    def watch_step(self) -> Iterator[None]:
        """Work that only reads the state. At its end it waits for a save that is under way."""
        self._in_step, self._save_failed = True, False
        try:
            yield
        finally:
            with self._lock:
                self._in_step = False

    def _monitor(self) -> None:
        while not self._closed.is_set():
            try:
                number = self._reader.recv(1)[0]
            except TimeoutError:
                if self._is_save_due():
                    self._save_during_step()
                continue
            if number in (signal.SIGINT, signal.SIGTERM):
                self._abort_step(number)

    def _save_during_step(self) -> None:
        with self._lock:
            if self._in_step and not self._save_failed:
                self._save_failed = True
                with suppress(Exception):  # the main thread tries again, and reports the error
                    self._save()
                    self._save_failed = False

    def _abort_step(self, number: int) -> None:
        if self._closed.wait(STEP_TIMEOUT):
            return
        self._save_during_step()
        self._signals.interrupt(number)
        if self._closed.wait(EXIT_TIMEOUT) or not _may_exit:
            return
        with self._lock:
            if self._in_step:
                with suppress(OSError):
                    print(self._prepare_exit(), file=sys.stderr, flush=True)
                os._exit(128 + number)
