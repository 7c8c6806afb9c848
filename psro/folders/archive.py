"""Reading a run folder's files, which takes no lock, builds no policy and imports no JAX."""

import hashlib
import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from psro.errors import InputError, RunError
from psro.folders import storage

log = logging.getLogger("psro")

MARKER, CONFIG, METRICS, CHANGES = "psro.json", "config.yaml", "metrics.jsonl", "changes.jsonl"
CHECKPOINTS, HISTORY, SOURCES = "checkpoints", "history", "sources"
NAMED = "[0-9]" * 8 + "-*.safetensors"


class _DamageError(Exception):
    pass


class Archive:
    def __init__(self, path: Path) -> None:
        self.path = path

    def marker(self) -> dict[str, Any]:
        """What the run recorded when it began. Refuses a folder that this release cannot read."""
        try:
            marker: dict[str, Any] = json.loads((self.path / MARKER).read_bytes())
            version = marker["format"]
        except FileNotFoundError, NotADirectoryError:
            raise InputError(
                f"there is no run in {self.path}; 'psro train CONFIG --out DIR' starts one"
            ) from None
        except ValueError, TypeError, KeyError:
            raise InputError(
                f"{self.path / MARKER} is damaged; restore it, or write "
                f'{{"format": {storage.FORMAT}}} in it'
            ) from None
        storage.check_format(version, self.path)
        return marker

    def has_begun(self) -> bool:
        """Whether there is anything to resume. A run that died before that may be started again."""
        return (self.path / CONFIG).exists() or bool(self.checkpoints())

    def checkpoints(self) -> list[Path]:
        return sorted((self.path / CHECKPOINTS).glob(NAMED))

    def newest[Contents](
        self, read: Callable[[Path], tuple[Contents, int]], warn: bool = True
    ) -> Contents | None:
        """The newest intact checkpoint, or None if the run never wrote one.

        `read` gives a checkpoint's contents and its last iteration, from `verified` files.
        """
        self.marker()
        listed, damage = self.checkpoints(), []
        for path in listed[::-1]:
            try:
                contents, iteration = read(path)
            except _DamageError as error:
                if self.checkpoints() != listed:  # a run in progress has replaced it
                    return self.newest(read, warn)
                damage.append(str(error))
                continue
            if damage and warn:
                log.warning(
                    "The newest checkpoint cannot be used (%s). Using the previous one, from "
                    "iteration %s.",
                    damage[0],
                    iteration,
                )
            return contents
        # Iteration 0 is saved at once, so more metrics than that mean lost checkpoints.
        metrics = self.path / METRICS
        if damage or (metrics.exists() and metrics.read_bytes().count(b"\n") > 1):
            cause = "; ".join(dict.fromkeys(damage)) or f"{self.path / CHECKPOINTS} is empty"
            raise RunError(f"no checkpoint can be used: {cause}. Restore the folder from a backup")
        return None


def digest(blob: bytes) -> str:
    return hashlib.sha256(blob).hexdigest()[:16]


def verified(path: Path) -> bytes:
    """The content of a file whose name ends in its digest."""
    try:
        blob = path.read_bytes()
    except OSError as error:
        raise _DamageError(f"{path}: {error.strerror}") from None
    if not path.stem.endswith(digest(blob)):
        raise _DamageError(f"{path} is damaged")
    return blob
