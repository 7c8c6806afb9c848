"""The run folder. docs/run-folder.md specifies its format."""

import json
import platform
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from psro import __version__, files, printing
from psro import config as configs
from psro.config import Config
from psro.errors import InputError, SaveError
from psro.folders import migrations, storage, trust
from psro.folders.archive import (
    CHANGES,
    CHECKPOINTS,
    CONFIG,
    HISTORY,
    MARKER,
    METRICS,
    NAMED,
    SOURCES,
    Archive,
    digest,
    verified,
)
from psro.folders.game_identity import GameIdentity
from psro.folders.stored_code import StoredCode, write_copy
from psro.folders.trust import Reference
from psro.methods.base import Iteration
from psro.naming import architectures, names
from psro.naming.sources import Sources
from psro.oracles import Policy

LIBRARIES = ("jax", "jaxlib", "flax", "optax", "rlax", "numpy", "scipy")


@dataclass
class Saved:
    """A checkpoint, with all the history up to it."""

    config: dict[str, Any]
    state: Any
    seconds: float
    iterations: list[Iteration]
    changes: list[dict[str, Any]]


class Folder(Archive):
    """Finished iterations and policies go once into immutable `history` files. A checkpoint names
    them and adds the method's state. Every file's name ends in a digest of its content.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.saved_iterations = 0
        self._current: Path | None = None  # the checkpoint that this run last read or wrote
        self._history: list[str] = []
        self._written = storage.Written()
        self._unsaved: list[Iteration] = []
        self._table_settings: dict[str, Any] | None = None
        self._copied_kinds: set[str] = set()

    def command(self, verb: str) -> str:
        return printing.command(verb, self.path)

    def refuse_if_taken(self) -> None:
        entries = (CONFIG, METRICS, CHANGES, CHECKPOINTS, HISTORY)
        taken = self.path.is_file() or any((self.path / name).exists() for name in entries)
        if taken and (self.path / MARKER).exists():
            raise InputError(
                f"{self.path} already holds a run. Continue it with 'psro resume {self.path}', "
                "or choose another --out"
            )
        if taken:
            raise InputError(f"a run in {self.path} would overwrite files; choose another --out")

    def locked(self) -> AbstractContextManager[None]:
        return files.locked(self.path, "process")

    def create(self, config: Config, game: GameIdentity, sources: Mapping[str, Sources]) -> None:
        """Begin a run. `sources` are those of the config's components, by name."""
        self.refuse_if_taken()
        self.keep_game(game, sources, {"format": storage.FORMAT, "versions": versions()})
        with self._writing():
            files.write_atomically(self.path / CONFIG, config.to_yaml().encode())

    def keep_game(
        self,
        game: GameIdentity,
        sources: Mapping[str, Sources],
        manifest: dict[str, Any] | None = None,
    ) -> None:
        """Copy the user's `sources`, and record them and the `game` in psro.json."""
        sha256 = game.sources and game.sources.fingerprint.digest
        manifest = (manifest or self.marker()) | game.to_header() | {"game_sha256": sha256}
        with self._writing():
            self._copy_sources(sources, manifest | {"format": storage.FORMAT})

    def _copy_sources(self, sources: Mapping[str, Sources], manifest: dict[str, Any]) -> None:
        for own in sources.values():
            write_copy(self.path, own)
        ids = {name: own.id for name, own in sources.items()}
        self._mark(manifest | {SOURCES: manifest.get(SOURCES, {}) | ids})

    def _mark(self, marker: dict[str, Any]) -> None:
        files.write_atomically(self.path / MARKER, json.dumps(marker, indent=1).encode())

    def read_config(self) -> dict[str, Any]:
        """config.yaml with any edits. If it was deleted, the config of the last checkpoint."""

        def peek_checkpoint(path: Path) -> tuple[dict[str, Any], int]:
            return storage.peek(verified(path)), 0

        path, checkpoint = self.path / CONFIG, self.newest(peek_checkpoint, warn=False)
        recorded = checkpoint and checkpoint["config"]
        if recorded and not path.exists():
            return self._upgrade_table(recorded, checkpoint)
        remedy = (
            "Restore it, or delete it to resume with the config of the last checkpoint"
            if recorded
            else "Restore it, or start the run again"
        )
        try:
            config = configs.read(path)
        except InputError as error:
            raise InputError(f"{error}. {remedy}") from None
        # A run writes every key, and `seed` last, so a file that was cut short lacks some.
        expected = recorded or ("env", "method", "seed")
        if missing := [key for key in expected if key not in config]:
            raise InputError(f"{path} is incomplete: it lacks {', '.join(missing)}. {remedy}")
        return self._upgrade_table(config, checkpoint)

    def _upgrade_table(
        self, config: dict[str, Any], checkpoint: dict[str, Any] | None
    ) -> dict[str, Any]:
        """`config`, with the keys that give the game which an earlier format's `checkpoint` had."""
        if not checkpoint or checkpoint.get("format", 1) >= 4:
            return config
        section = checkpoint["config"]["env"]
        if not (isinstance(config["env"], dict) and names.table_file(section["name"])):
            return config
        if self._table_settings is None:
            from psro.folders.migrations_tables import find_table_settings  # rarely needed

            sources = StoredCode.from_run(self.path).get_stored(Reference("env", section["name"]))
            self._table_settings = find_table_settings(section, sources)
        return config | {"env": config["env"] | self._table_settings}

    def read(self, code: StoredCode | None = None) -> Saved | None:
        """The newest intact checkpoint, or None if the run never wrote one.

        A caller that passes `code` calls its `require_consent` before it uses any policy.
        """
        own = code or StoredCode.from_run(self.path)
        saved = self.newest(lambda path: self._read(path, own))
        if not code:
            own.require_consent()
        return saved

    def _read(self, path: Path, code: StoredCode) -> tuple[Saved, int]:
        blob = verified(path)
        history = storage.peek(blob)["history"]
        members: list[Policy] = []
        load = code.load_network
        iterations = [
            Iteration(*record)
            for name in history
            for record in storage.loads(verified(self.path / HISTORY / name), members, load)
        ]
        self._current, self._history = path, history
        self._written = storage.Written(members)
        self.saved_iterations = len(iterations)
        checkpoint = storage.loads(blob, members, load)
        checkpoint["config"] = self._upgrade_table(checkpoint["config"], checkpoint)
        checkpoint = migrations.upgrade(checkpoint)
        del checkpoint["history"]
        return Saved(iterations=iterations, **checkpoint), len(iterations) - 1

    def rewind(self, config: Config, metrics: list[Any], changes: list[Any]) -> None:
        """Make the readable files agree with the checkpoint that a resume starts from."""
        with self._writing():
            files.write_atomically(self.path / CONFIG, config.to_yaml().encode())
            files.write_atomically(self.path / METRICS, _lines(metrics))
            if changes or (self.path / CHANGES).exists():
                files.write_atomically(self.path / CHANGES, _lines(changes))

    def append(self, iteration: Iteration) -> None:
        self._unsaved.append(iteration)
        with self._writing():
            files.check_lock_held(self.path / METRICS)
            with (self.path / METRICS).open("ab") as file:
                file.write(_lines([iteration.metrics]))

    def save(self, config: Config, state: Any, seconds: float, changes: list[Any]) -> None:
        """Write a checkpoint, then drop all older ones but the last."""
        older = self.checkpoints()
        serial = int(older[-1].name.split("-")[0]) + 1 if older else 0
        history, written = list(self._history), self._written.copy()
        with self._writing():
            if self._unsaved:
                blob = storage.dumps(self._unsaved, written)
                history.append(_write_named(self.path / HISTORY, serial, blob).name)
            contents = {
                "format": storage.FORMAT,
                "history": history,
                "config": config.recorded(),
                "seconds": seconds,
                "changes": changes,
                "state": state,
            }
            blob = storage.dumps(contents, with_state := written.copy())
            self._copy_networks({policy.network for policy in with_state.numbers})
            self._copy_answer_classes()
            current = _write_named(self.path / CHECKPOINTS, serial, blob)
        keep = {current, self._current, *(self.path / HISTORY / name for name in history)}
        self.saved_iterations += len(self._unsaved)
        self._current, self._history, self._written, self._unsaved = current, history, written, []
        for folder in (CHECKPOINTS, HISTORY):
            for pattern in (NAMED, f".{NAMED}.partial"):
                for path in set((self.path / folder).glob(pattern)) - keep:
                    path.unlink()

    def _copy_networks(self, networks: set[Any]) -> None:
        """Keep users' files, so that their policies outlive an edit."""
        for name, settings, sources in filter(None, map(architectures.get_user_code, networks)):
            trust.remember(Reference("network", name, settings), sources)
            if sources:
                write_copy(self.path, sources)

    def _copy_answer_classes(self) -> None:
        """The same for each `kind` of answer that a user's standalone method has given."""
        kinds = {str(iteration.details.get("kind", "")) for iteration in self._unsaved}
        for kind in filter(names.is_import_path, kinds - self._copied_kinds):
            trust.remember(Reference("kind", kind), sources := names.get_sources(kind))
            if sources:
                self._copy_sources({kind: sources}, self.marker())
            self._copied_kinds.add(kind)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SaveError(f"cannot write to {self.path}: {error.strerror}") from error


def versions() -> dict[str, str]:
    found = {name: metadata.version(name) for name in LIBRARIES}
    return {"python": platform.python_version(), "psro": __version__, **found}


def _write_named(folder: Path, serial: int, blob: bytes) -> Path:
    folder.mkdir(exist_ok=True)
    path = folder / f"{serial:08d}-{digest(blob)}.safetensors"
    files.write_atomically(path, blob)
    return path


def _lines(records: list[Any]) -> bytes:
    return "".join(json.dumps(record) + "\n" for record in records).encode()
