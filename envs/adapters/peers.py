"""What the adapters share: importing a library that is optional, and keeping it quiet."""

import difflib
import importlib
import io
import sys
import threading
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

_STREAMS = threading.RLock()  # or one thread would restore what another had put in their place


@contextmanager
def quietly() -> Iterator[None]:
    """Standard output may be a script's JSON, and a library's warnings are not the user's."""
    # Importing JaxMARL sets both streams to Python's originals, and then prints.
    with _STREAMS, warnings.catch_warnings(action="ignore"):
        saved = {name: getattr(sys, name) for name in ("stdout", "__stdout__", "stderr")}
        vars(sys).update(dict.fromkeys(("stdout", "__stdout__"), io.StringIO()))
        try:
            yield
        finally:
            vars(sys).update(saved)


def import_peer(module: str, extra: str, package: str) -> Any:
    try:
        with quietly():
            return importlib.import_module(module)
    except ImportError as error:
        raise ValueError(
            f'it needs {package} ({error}). Run `pip install ".[{extra}]"` in a clone of psro, '
            f"or `pip install {package}`"
        ) from None


def check_name(name: str, choices: Collection[str], library: str) -> None:
    if name not in choices:
        nearest = difflib.get_close_matches(name, choices, 1)
        hint = f"Did you mean '{nearest[0]}'?" if nearest else f"Choices: {', '.join(choices)}"
        raise ValueError(f"{library} has no game '{name}'. {hint}")
