"""Which code this user has trained with or consented to. Nothing here imports that code.

The store is a directory of empty files, each named by a digest of a `Reference` and its sources.
"""

import json
import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

from psro.naming import names
from psro.naming.sources import Sources, hash_json
from psro.registry import BUILT_IN

log = logging.getLogger("psro")

# The role of the component under each config key that is not itself the name of a role.
ROLES = {
    "eval_metasolver": "metasolver",
    "opponent": "learner",
    "start": "policy",
    "held_out": "policy",
}

_has_consent = ContextVar("has_consent", default=False)
_unwritten: set[Path] = set()  # entries that last only as long as this process


class Reference(NamedTuple):
    """A name that would be imported, and the settings that it would be called with."""

    key: str  # where it stands, such as `oracle.network`
    name: str
    settings: Mapping[str, Any] | None = None

    @property
    def role(self) -> str:
        last = self.key.rpartition(".")[2]
        return ROLES.get(last, last)

    @property
    def is_code(self) -> bool:
        """False for a built-in component in its own role, and for a table."""
        if self.role == "env" and (peer := names.peer_game(self.name)):
            # JaxMARL's constructors can unpickle files that their settings name.
            return peer[0] == "jaxmarl" and not all(map(_is_plain, (self.settings or {}).values()))
        roles = (self.role, "policy") if self.role == "network" else (self.role,)  # or a script
        is_built_in = any(self.name in BUILT_IN.get(role, {}).values() for role in roles)
        return names.is_import_path(self.name) and not is_built_in

    def describe(self) -> str:
        settings = json.dumps(self.settings, default=str) if self.settings else ""
        return f"{self.key}: {self.name} {settings[:400]}{'...' * (len(settings) > 400)}".rstrip()


def _is_plain(value: Any) -> bool:
    return isinstance(value, int | float | None) or bool(re.fullmatch(r"\w+", str(value)))


def find_references(config: Mapping[str, Any]) -> list[Reference]:
    """The game of a merged `config` if it is not built in, and every import path in the rest.

    Any text in the form of an import path counts, since a user's component may import its settings.
    """

    def walk(key: str, value: Any) -> Iterator[Reference]:
        if isinstance(value, str):
            yield Reference(key, value)
        elif isinstance(value, list | tuple):
            for item in value:
                yield from walk(key, item)
        elif isinstance(value, Mapping):
            settings = {str(inner): x for inner, x in value.items() if inner != "name"}
            if "name" in value:
                yield Reference(key, str(value["name"]), settings)
            for inner, setting in settings.items() if key != "env" else ():
                yield from walk(f"{key}.{inner}", setting)

    references = (found for key, value in config.items() for found in walk(key, value))
    return [x for x in references if x.is_code or (x.key == "env" and names.table_file(x.name))]


@contextmanager
def give_consent(trust_code: bool) -> Iterator[None]:
    """With `trust_code`, allow and remember the code of whatever is opened meanwhile."""
    token = _has_consent.set(trust_code)
    try:
        yield
    finally:
        _has_consent.reset(token)


def has_consent() -> bool:
    return _has_consent.get()


def is_trusted(reference: Reference, sources: Sources | None) -> bool:
    """Whether exactly these `sources` may run. None stands for an installed library."""
    return _exists(_get_entry(reference, sources, "digest"))


def is_own(reference: Reference, sources: Sources | None) -> bool:
    """Whether the user has named this file in a config, so that edits of it are theirs too."""
    return _exists(_get_entry(reference, sources, "origin"))


def remember(reference: Reference, sources: Sources | None, own: bool = False) -> None:
    """Make `is_trusted`, and with `own` also `is_own`, true for later processes."""
    # A table or a run, whose link may resolve to any name, must not pass for code.
    if reference.is_code and not os.path.lexists(reference.name):
        _create(_get_entry(reference, sources, "digest"))
        if own:
            _create(_get_entry(reference, sources, "origin"))


def get_store_directory() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state, "psro", "trusted")


def _get_entry(reference: Reference, sources: Sources | None, attribute: str) -> Path:
    subject = getattr(sources, attribute) if sources else None
    identity = reference.role, reference.name, reference.settings, attribute, subject
    return get_store_directory() / hash_json(identity)


def _exists(entry: Path) -> bool:
    return entry in _unwritten or os.path.isfile(entry)


def _create(entry: Path) -> None:
    if _exists(entry):
        return
    try:
        entry.parent.mkdir(0o700, parents=True, exist_ok=True)
        entry.touch()
    except OSError as error:
        if not _unwritten:
            log.warning(
                "Cannot write to %s (%s), so later commands will need --trust-code for this "
                "code. XDG_STATE_HOME names another directory.",
                entry.parent,
                error.strerror,
            )
        _unwritten.add(entry)
