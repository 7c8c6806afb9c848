"""Compiled code, kept on disk so that a second launch does not wait for it again."""

import gc
import os
import re
import threading
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import jax
from jax.experimental.compilation_cache import compilation_cache

from psro.envs.store import cache_folder
from psro.running.compilation.entries import CacheDirectory

FOLDER = "PSRO_COMPILATION_CACHE"  # the environment variable that moves the cache
MAX_BYTES = 2**29
MAX_MAPS = 40_000
MIN_SECONDS = "jax_persistent_cache_min_compile_time_secs"
MAX_SIZE = "jax_compilation_cache_max_size"
WRITE_EVENT = "/jax/compilation_cache/cache_misses"  # JAX records it just before each write
ERROR_PATTERN = r"Error (reading|writing) persistent compilation cache entry for '([^']*)'"

_original_settings: dict[str, Any] = {}
_lock, _undo, _users = threading.Lock(), ExitStack(), 0
_counted_at = 0.0


@contextmanager
def cached() -> Iterator[None]:
    """Keep what JAX compiles meanwhile, in any thread, unless the user has a cache of their own."""
    global _users
    make_room()
    with _lock:
        if not _users:
            _undo.enter_context(_installed())
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _undo.close()


def make_room() -> None:
    """Each compiled kernel takes memory maps, and Linux ends a process at 65,530 of them."""
    global _counted_at
    if time.monotonic() < _counted_at + 1:  # counting takes as long as a short run
        return
    _counted_at = time.monotonic()
    with suppress(OSError):
        if Path("/proc/self/maps").read_bytes().count(b"\n") > MAX_MAPS:
            jax.clear_caches()
            gc.collect()


def get_user_settings() -> dict[str, Any]:
    """`jax.config.values`, without the changes that `cached` has in effect."""
    return {**jax.config.values, **_original_settings}


@contextmanager
def _installed() -> Iterator[None]:
    settings = jax.config.values
    max_bytes = MAX_BYTES if settings[MAX_SIZE] < 0 else settings[MAX_SIZE]
    enabled = settings["jax_enable_compilation_cache"] and max_bytes
    with ExitStack() as stack:
        if enabled and settings["jax_compilation_cache_dir"] is None:
            root = Path(os.environ.get(FOLDER) or cache_folder("compiled")).expanduser().absolute()
            with suppress(OSError):  # without a private directory there is no cache
                directory = stack.enter_context(CacheDirectory.open(root))
                stack.enter_context(_maintain_entries(directory, max_bytes))
                stack.enter_context(_override_settings(_get_cache_settings(directory.path)))
        yield


def _get_cache_settings(path: Path) -> dict[str, Any]:
    settings = {
        "jax_compilation_cache_dir": str(path),
        MAX_SIZE: -1,  # JAX's eviction takes a file lock per read, and lists all entries per write
        "jax_persistent_cache_enable_xla_caches": "none",  # XLA's own files have no size limit
    }
    if jax.config.values[MIN_SECONDS] == 1 and MIN_SECONDS.upper() not in os.environ:  # default
        settings[MIN_SECONDS] = 0.0
    return settings


@contextmanager
def _override_settings(settings: Mapping[str, Any]) -> Iterator[None]:
    def apply_settings(values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            jax.config.update(name, value)
        compilation_cache.reset_cache()  # JAX reads the directory once per reset

    _original_settings.update({name: jax.config.values[name] for name in settings})
    try:
        apply_settings(settings)
        yield
    finally:
        apply_settings(_original_settings)
        _original_settings.clear()


@contextmanager
def _maintain_entries(directory: CacheDirectory, max_bytes: int) -> Iterator[None]:
    """Remove entries that JAX cannot read; on exit, seal new ones and enforce `max_bytes`.

    JAX reports a failed read or write only as a warning, then recompiles, and never overwrites
    an existing file. Removing the entries of the module that the warning names lets it write a
    valid one.
    """
    written, show_warning = threading.Event(), warnings.showwarning

    def record_write(event: str, **_: Any) -> None:
        if event == WRITE_EVENT:
            written.set()

    def handle_warning(message: Warning | str, *arguments: Any, **keywords: Any) -> None:
        if not (match := re.match(ERROR_PATTERN, str(message))):
            show_warning(message, *arguments, **keywords)
        elif match[1] == "reading":
            directory.remove_entries(match[2])

    warnings.filterwarnings("always", ERROR_PATTERN)
    warnings.showwarning = handle_warning
    jax.monitoring.register_event_listener(record_write)
    try:
        yield
    finally:
        jax.monitoring.unregister_event_listener(record_write)
        if warnings.showwarning is handle_warning:
            warnings.showwarning = show_warning
        if written.is_set():
            directory.seal_entries()
            directory.evict_entries(max_bytes)
