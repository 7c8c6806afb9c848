"""A sweep's worker: does the jobs that come over a connection, until that closes."""

import gc
import logging
import os
import pickle
import queue
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from psro.errors import InputError, Interrupted, RunError, explain
from psro.running.signals import PATIENCE
from psro.running.watchdog import allow_exit

LAST_SECONDS = 60  # for a checkpoint, once the sweep has ended


def serve(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    connection, inbox = Connection(descriptor), queue.SimpleQueue[bytes]()
    threading.Thread(target=_listen, args=(connection, inbox), daemon=True).start()
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]

    gc.disable()  # imports make many objects and no garbage
    import jax

    from psro.running import sharing
    from psro.sweeps import jobs

    gc.freeze()
    gc.enable()
    for name, value in pickle.loads(inbox.get()).items():
        if jax.config.values.get(name, value) != value:
            jax.config.update(name, value)
    sharing.share_every_game()
    allow_exit()
    warnings = _Warnings()
    logging.getLogger("psro").addHandler(warnings)
    while True:
        result: Any
        try:
            name, *arguments = pickle.loads(inbox.get())
            result = getattr(jobs, name)(*arguments)
        except Interrupted as interrupt:
            os._exit(interrupt.status)
        except Exception as error:
            if os.environ.get("PSRO_TRACEBACK"):
                traceback.print_exc()
            known = isinstance(error, InputError | RunError)
            kind = InputError if isinstance(error, InputError) else RunError
            result = kind(str(error) if known else explain(error))
        with suppress(OSError):
            connection.send((result, warnings.messages))
        warnings.messages = []


def _listen(connection: Connection, inbox: queue.SimpleQueue[bytes]) -> None:
    """The connection closes however the sweep ends, so no worker outlives it."""
    with suppress(EOFError, OSError):
        while True:
            inbox.put(connection.recv_bytes())
    # A run saves before it stops. Outside one there is nothing to save, and the signal kills.
    deadline = time.monotonic() + LAST_SECONDS
    while time.monotonic() < deadline:
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(2 * PATIENCE)
    os._exit(1)


class _Warnings(logging.Handler):
    """Kept for the sweep, which says each only once."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())
