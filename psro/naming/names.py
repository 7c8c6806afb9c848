"""Names that point outside psro: `package.module:Object`, `file.py:Object`, or a table's path."""

import importlib
import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from types import MappingProxyType, ModuleType
from typing import Any

from psro.errors import InputError, unknown
from psro.naming import isolation, modules
from psro.naming.project import PREFIX, Project
from psro.naming.sources import Sources

OBJECT = "object "  # starts the name of a component that was passed from Python
PEERS = ("openspiel", "pgx", "jaxmarl")  # whose games are named as PEER:ID
SYNTAX = "A name is built in, package.module:Object or file.py:Object"

_copies = ContextVar[Mapping[str, Sources]]("copies", default=MappingProxyType({}))
_is_isolating = ContextVar("is_isolating", default=False)


@contextmanager
def use_copies(copies: Mapping[str, Sources]) -> Iterator[None]:
    """Resolve each name in `copies` to those stored sources, and not to the files on disk."""
    token = _copies.set(copies)
    try:
        yield
    finally:
        _copies.reset(token)


def activate(name: str) -> AbstractContextManager[None]:
    """The context in which to construct the game `name`; see `isolation.activate`."""
    opened = _open(name) if is_import_path(name) else None
    return isolation.activate(*opened) if opened else nullcontext()


def is_unobserved(name: str) -> bool:
    """Whether `name` is in a user's module that their script had imported before psro saw it."""
    opened = _open(name) if is_import_path(name) else None
    is_shared = bool(opened and not opened[0].is_isolated)
    return is_shared and modules.was_imported_first(name.rpartition(":")[0])


@contextmanager
def import_afresh(name: str) -> Iterator[None]:
    """Meanwhile the unobserved `name` loads in isolation. What it reads joins its sources."""
    token = _is_isolating.set(True)
    try:
        yield
        sources = get_sources(name)
    finally:
        _is_isolating.reset(token)
    if sources and (opened := _open(name)):
        opened[0].add_sources(sources)


def peer_game(name: str) -> tuple[str, str] | None:
    peer, colon, game = name.partition(":")
    return (peer.lower(), game.strip()) if colon and peer.lower() in PEERS else None


def python_file(name: str) -> Path | None:
    """The file of a `file.py:Object` name."""
    where = name.rpartition(":")[0]
    return Path(where).expanduser() if where.endswith(".py") else None


def table_file(name: str) -> Path | None:
    """The file of a game that is named by its path: a payoff table, or an .efg file."""
    path = Path(name).expanduser()
    is_code = name.startswith(OBJECT) or re.search(r":\w+$", name) or peer_game(name)
    return path if not is_code and (path.suffix or len(path.parts) > 1) else None


def is_import_path(name: str) -> bool:
    """Whether `import_object` would import anything for `name`."""
    where, _, attribute = name.rpartition(":")
    is_reserved = name.startswith(OBJECT) or peer_game(name)
    return bool(where and re.fullmatch(r"[^\W\d]\w*", attribute)) and not is_reserved


def make_absolute(name: str) -> str:
    """`name` as a run records it, which holds from any working directory."""
    if name in _copies.get():
        return name
    if path := python_file(name):
        return f"{path.resolve()}:{name.rpartition(':')[2]}"
    return str(path.resolve()) if (path := table_file(name)) else name


def locate_table(name: str) -> Path:
    """The file to read for the table `name`."""
    if sources := _copies.get().get(name):
        return modules.write_table_copy(sources)
    return Path(name).expanduser()


def get_sources(name: str, run_time: bool = True) -> Sources | None:
    """The user's files that `name` stands for, or None if it names none. This executes nothing.

    With `run_time`, that includes the files that its code has opened or imported dynamically.
    """
    if sources := _copies.get().get(name):
        return sources
    if path := table_file(name):
        return Sources.from_file(path.resolve()) if path.is_file() else None
    opened = _open(name) if is_import_path(name) else None
    return opened and opened[0].get_sources(opened[1], run_time)


def import_object(name: str) -> Any:
    if not is_import_path(name):
        raise InputError(f"cannot import {name}. {SYNTAX}")
    module, attribute = _import_module(name), name.rpartition(":")[2]
    if not hasattr(module, attribute):
        public = (key for key, value in vars(module).items() if callable(value) and key[0] != "_")
        raise unknown("object", attribute, public, prefix=name.removesuffix(attribute))
    return getattr(module, attribute)


def _open(name: str) -> tuple[Project, str] | None:
    if sources := _copies.get().get(name):
        return modules.open_copy(sources)
    if path := python_file(name):
        return modules.open_file(path) if path.is_file() else None
    return modules.open_module(name.rpartition(":")[0], _is_isolating.get())


def _import_module(name: str) -> ModuleType:
    where, path = name.rpartition(":")[0], python_file(name)
    try:
        if opened := _open(name):
            return isolation.import_file(*opened)
        if not path:
            return importlib.import_module(where)
    except Exception as error:
        cause = re.sub(rf"{PREFIX}\d+\.", "", f"{type(error).__name__}: {error}")
        raise InputError(f"cannot import {where}: {cause}. {SYNTAX}") from error
    raise InputError(f"there is no file {path}")
