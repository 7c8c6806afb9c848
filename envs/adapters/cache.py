"""Compiled games, kept in the user's cache folder."""

from collections.abc import Callable

from safetensors import numpy as safetensors

from psro.envs.adapters.tabular import LAYOUT, Tables
from psro.envs.store import Store, cache_folder

MAX_BYTES = 2**32


def cached(key: str, build: Callable[[], Tables]) -> Tables:
    """`build()`, or what it gave before."""
    store, key = Store(cache_folder("games"), MAX_BYTES), f"{LAYOUT} {key}"
    if content := store.get(key):
        return Tables(**safetensors.load(content))
    tables = build()
    store.put(key, safetensors.save(tables._asdict()))
    return tables
