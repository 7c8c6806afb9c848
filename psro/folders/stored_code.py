"""The users' code that one run directory or export names: its copies, and consent to run it."""

import json
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from psro import config as configs
from psro import files
from psro.errors import InputError
from psro.folders import migrations_code, trust
from psro.folders.archive import CONFIG, MARKER, SOURCES, Archive
from psro.folders.trust import Reference
from psro.naming import names
from psro.naming.sources import SourceFile, Sources, check_relative_path, read_file

MAX_LISTED = 20  # references in a refusal, and files for each of them


@dataclass
class StoredCode:
    """Decides, for each name in the run or export at `path`, which files run and whether they may.

    `admit` each reference, then call `require_consent`, and only then import the names, under
    `names.use_copies(self.copies)`.
    """

    path: Path
    get_stored: Callable[[Reference], Sources | None]  # the stored sources of a component
    get_by_id: Callable[[str, str], Sources | None]  # those of a network, from its name and id
    copies: dict[str, Sources] = field(default_factory=dict)  # names whose files changed or left
    foreign: set[str] = field(default_factory=set)  # names that the user has never typed
    _refused: dict[str, list[str]] = field(default_factory=dict)
    _networks: dict[str, Any] = field(default_factory=dict)
    _network_sources: dict[str, Sources | None] = field(default_factory=dict)  # the newest

    @classmethod
    def from_run(cls, path: Path) -> StoredCode:
        @cache
        def read(id: str) -> Sources:
            return read_copy(path, id)

        def get_stored(reference: Reference) -> Sources | None:
            manifest = Archive(path).marker()
            if SOURCES not in manifest and reference.key == "env":
                return migrations_code.read_game(path, reference.name, manifest.get("game_sha256"))
            id = manifest.get(SOURCES, {}).get(reference.name)
            return read(id) if id else None

        def get_by_id(name: str, id: str) -> Sources | None:
            return migrations_code.read_network(path, name, id) or read(id)

        return cls(path, get_stored, get_by_id)

    @classmethod
    def from_export(cls, path: Path, header: Mapping[str, Any]) -> StoredCode:
        """`header` is the export's data, with any arrays decoded."""

        def get_by_id(name: str, id: str) -> Sources:
            if SOURCES not in header:
                return migrations_code.find_network(name, id)
            return _decode(path, header.get("files", {}).get(id), id)

        def get_stored(reference: Reference) -> Sources | None:
            id = header.get(SOURCES, {}).get(reference.name)
            return get_by_id(reference.name, id) if id else None

        return cls(path, get_stored, get_by_id)

    def admit(self, reference: Reference, stored: Sources | None, follow_edits: bool) -> bool:
        """Choose between the `stored` sources and those on disk; give whether they may run.

        The files on disk are chosen if they mean the same, or with `follow_edits` if they are the
        user's own.
        """
        name, is_table = reference.name, names.table_file(reference.name)
        if not (reference.is_code or is_table):
            return True
        with names.use_copies({}):
            live = None if is_table else names.get_sources(name, run_time=False)
        if (path := names.python_file(name)) and not (stored or live or is_table):
            raise InputError(
                f"{self.path} names {path} as its {reference.key}, and has no copy of it. Restore "
                "that file; to resume without it, set the key to another name or to null"
            )
        is_own = not is_table and trust.is_own(reference, live)
        follows = follow_edits and live and (is_own or trust.has_consent())
        if stored and not (follows or _is_current(stored, live)):
            self.copies[name], is_own = stored, False
        if not is_own:
            self.foreign |= {name, names.make_absolute(name)}
        if is_table or is_own or trust.is_trusted(reference, stored or live):
            return True
        if trust.has_consent():
            trust.remember(reference, stored or live)
            return True
        sources = stored or live
        self._refused[reference.describe()] = list(sources.files) if sources else []
        return False

    def admit_all(self, references: Iterable[Reference], editable: Collection[str] = ()) -> None:
        """`admit` a config's references. The top-level keys in `editable` follow edits."""
        for reference in references:
            follow_edits = reference.key.partition(".")[0] in editable
            # Formats 1 to 3 keep the file of a config's network only as that of its policies.
            stored = self.get_stored(reference) or self._network_sources.get(reference.name)
            self.admit(reference, stored, follow_edits)

    def load_network(self, name: str, settings: Any, id: str | None) -> Any:
        """A stored policy's network, or None if `require_consent` is going to refuse it."""
        from psro.naming import architectures  # it loads JAX

        if (key := repr((name, settings, id))) not in self._networks:
            # One name may stand for several versions of a file, so each has its own `copies`.
            code = StoredCode(self.path, self.get_stored, self.get_by_id, _refused=self._refused)
            reference = Reference("network", name, settings)
            # Formats 1 to 3 kept no copy of a network in a package, but a resume has made one.
            stored = self.get_by_id(name, id) if id else self.get_stored(reference)
            self._network_sources[name], is_allowed = stored, code.admit(reference, stored, False)
            with names.use_copies(code.copies):
                self._networks[key] = architectures.named(name, settings) if is_allowed else None
        return self._networks[key]

    def require_consent(self) -> None:
        if not self._refused:
            return
        lines = []
        for reference, paths in list(self._refused.items())[:MAX_LISTED]:
            lines.append(f"  {reference}".replace("\n", "\\n"))
            if paths:
                more = f" and {len(paths) - MAX_LISTED} more" * (len(paths) > MAX_LISTED)
                lines.append(f"    files: {', '.join(paths[:MAX_LISTED])}{more}".replace("\n", " "))
        if len(self._refused) > MAX_LISTED:
            lines.append(f"  and {len(self._refused) - MAX_LISTED} more")
        raise InputError(
            f"{self.path} names code that you have not trained with or trusted:\n"
            + "\n".join(lines)
            + "\nOpening it runs that code with your permissions. If you trust its author, add "
            "--trust-code (in Python, trust_code=True); that is needed once. See docs/own-code.md"
        )


def _is_current(stored: Sources, live: Sources | None) -> bool:
    """Whether the name still leads to the stored files, and to no further module."""
    if not live or not live.files.keys() <= stored.files.keys():
        return False
    if stored.working_directory not in (None, os.getcwd()):
        return False
    origins_agree = all(x.origin == stored.files[key].origin for key, x in live.files.items())
    return origins_agree and not stored.find_changed_file()


def require_consent_for_config(source: configs.Source) -> None:
    """A run directory's config.yaml, given as the config of a new run, is that run's author's."""
    if isinstance(source, Mapping) or not (Path(source).parent / MARKER).is_file():
        return
    if (path := Path(source)).name == CONFIG:
        code = StoredCode(path, lambda reference: None, lambda name, id: None)
        code.admit_all(trust.find_references(configs.merge(configs.read(path))))
        code.require_consent()


def write_copy(run_directory: Path, sources: Sources) -> None:
    """Write `sources/ID/` and then its manifest, `sources/ID.json`, unless that exists."""
    directory = run_directory / SOURCES / sources.id
    if (manifest := directory.with_suffix(".json")).exists():
        return
    for relative, file in sources.files.items():
        if not (directory / relative).resolve().is_relative_to(run_directory.resolve()):
            raise InputError(f"a link in {directory.parent} leads out of the run; remove it")
        (directory / relative).parent.mkdir(parents=True, exist_ok=True)
        files.write_atomically(directory / relative, file.content)
    origins = {relative: file.origin for relative, file in sources.files.items()}
    fields = {"entry": sources.entry, "working_directory": sources.working_directory}
    files.write_atomically(manifest, json.dumps(fields | {"origins": origins}, indent=1).encode())


def read_copy(run_directory: Path, id: str) -> Sources:
    """What `write_copy` wrote. The original files stand in for a damaged copy of them."""
    directory = run_directory / SOURCES / str(id)
    try:
        check_relative_path(id)
        manifest = json.loads(read_file(directory.with_suffix(".json")) or b"")
        origins: dict[str, str] = manifest["origins"]
        for paths in ({key: directory / key for key in origins}, origins):
            contents = {key: read_file(Path(paths[key])) or b"" for key in origins}
            stored = {key: SourceFile(origins[key], contents[key]) for key in origins}
            sources = Sources(manifest["entry"], stored, manifest["working_directory"])
            if sources.id == id:
                return sources
    except ValueError, TypeError, KeyError:
        pass
    raise InputError(
        f"{directory} is not the copy of the code that this run made; restore it from a backup"
    )


def encode_sources(
    by_name: Mapping[str, Sources], networks: Iterable[Sources], as_text: bool
) -> dict[str, Any]:
    """The entries of an export's header that carry sources. Files are Latin-1 text or arrays."""

    def encode(content: bytes) -> Any:
        return content.decode("latin-1") if as_text else np.frombuffer(content, np.uint8)

    carried = {x.id: x.to_plain(encode) for x in (*by_name.values(), *networks)}
    return {SOURCES: {name: sources.id for name, sources in by_name.items()}, "files": carried}


def _decode(path: Path, plain: Any, id: str) -> Sources:
    def decode(content: Any) -> bytes:
        return content.encode("latin-1") if isinstance(content, str) else content.tobytes()

    try:
        stored = {
            key: SourceFile(str(file["origin"]), decode(file["content"]))
            for key, file in plain["files"].items()
        }
        if (sources := Sources(plain["entry"], stored, plain["working_directory"])).id == id:
            return sources
    except ValueError, TypeError, KeyError, AttributeError:
        pass
    raise InputError(f"the source files in {path} are damaged; export the run again")
