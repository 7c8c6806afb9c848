"""Observes which files users' modules open, since a map or a payoff array is part of a game."""

import importlib.util
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from traceback import walk_stack
from typing import Any

from psro.naming.search import is_library_directory

log = logging.getLogger("psro")

MAX_BYTES = 2**26  # of one file
PARENT = "__parent__"  # stands for `..` in a file's key
# Modules that open files for their own purposes: tracebacks and compilation caches.
IGNORED_SUFFIXES = "cache", "tokenize"
READERS = "psro.envs.adapters.efg", "psro.tables."  # the parts of psro that read a game's data

_listeners: dict[str, Callable[[Path, bool], None]] = {}
_is_paused = ContextVar("is_paused", default=False)


def watch(module: str, listener: Callable[[Path, bool], None]) -> None:
    """Call `listener(path, is_write)` whenever code in `module` opens a file on psro's behalf."""
    _install_hook()
    _listeners[module] = listener


@contextmanager
def pause_watching() -> Iterator[None]:
    """For a run's loop, where callbacks and simulators open files that define no component."""
    token = _is_paused.set(True)
    try:
        yield
    finally:
        _is_paused.reset(token)


def get_relative_path(path: Path, root: Path, reader_root: Path) -> str | None:
    """The key of `path`, if it is a data file to copy.

    It lies under the project's `root`, under that of the module that reads it, or under the
    project's parent unless that holds the user's home. Hidden files, which is where credentials
    are kept, and installed libraries are never copied.
    """
    prefixes = {root: "", reader_root: ""}
    if not Path(os.path.expanduser("~")).is_relative_to(root.parent):
        prefixes.setdefault(root.parent, PARENT)
    base = next(filter(path.is_relative_to, prefixes), None)
    if not (base and path.is_file()):
        return None
    relative = path.relative_to(base)
    if any(part.startswith(".") for part in relative.parts) or any(
        is_library_directory(base / parent) for parent in relative.parents[:-1]
    ):
        return None
    if path.stat().st_size > MAX_BYTES:
        _warn_too_large(path)
        return None
    return (prefixes[base] / relative).as_posix()


@cache
def _warn_too_large(path: Path) -> None:
    log.warning("Runs and exports hold no copy of %s: it exceeds %d MiB.", path, MAX_BYTES >> 20)


@cache
def _install_hook() -> None:
    sys.addaudithook(_on_audit_event)


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or isinstance(arguments[0], int) or _is_paused.get():
        return
    modules = (str(frame.f_globals.get("__name__")) for frame, _ in walk_stack(sys._getframe(1)))
    for module in modules:
        if listener := _listeners.get(module):
            break
        is_own = module.startswith("psro.") and not module.startswith(READERS)
        if is_own or module.endswith(IGNORED_SUFFIXES):
            return
    else:
        return
    # A script may call the functions of a module that it shares, for purposes of its own.
    if not (module.startswith("psro_user_") or any(x.startswith("psro.") for x in modules)):
        return
    name, is_write = os.fsdecode(arguments[0]), bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
    if name.endswith(f".{sys.implementation.cache_tag}.pyc") and "__pycache__" in name:
        name = importlib.util.source_from_cache(name)
    with suppress(OSError):  # the caller's own `open` reports it
        listener(Path(name), is_write)
