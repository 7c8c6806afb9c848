"""Bytes kept between processes, in the user's cache folder."""

import hashlib
import os
import secrets
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

ENTRIES = "[0-9a-f]" * 32
PARTIAL_SUFFIX = ".partial"
PARTIAL = f"{ENTRIES}.*{PARTIAL_SUFFIX}"


def cache_folder(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "psro", name)


class Store:
    """About `max_bytes` of the entries that were used last. Processes share it without locks.

    It never fails: an entry that is damaged, or could not be written, is a miss.
    """

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self.folder, self.max_bytes = folder, max_bytes
        self._room = 0  # bytes that this process may add before it counts the folder again

    def get(self, key: str) -> bytes | None:
        path = self._file(key)
        with suppress(OSError), path.open("rb") as file:
            # An entry may be code, and in a shared folder anyone could have put it there.
            ours = os.name != "posix" or os.fstat(file.fileno()).st_uid == os.geteuid()
            if ours and file.read(32) == _checksum(path, content := file.read()):
                with suppress(OSError):
                    os.utime(path)
                return content
        return None

    def put(self, key: str, content: bytes) -> None:
        if len(content) > self.max_bytes:
            return
        path = self._file(key)
        with suppress(OSError):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            self._room -= len(content)
            if self._room < 0:
                self._room = self.max_bytes // 64
                paths = (*self.folder.glob(ENTRIES), *self.folder.glob(PARTIAL))
                evict_files(paths, self.max_bytes - self._room - len(content))
            replace_file(path, _checksum(path, content) + content)

    def _file(self, key: str) -> Path:
        return self.folder / hashlib.sha256(key.encode()).hexdigest()[:32]


def replace_file(path: Path, content: bytes, mode: int = 0o600) -> None:
    """Replace `path` atomically, even with concurrent writers. It does not wait for the disk."""
    partial = path.with_name(f"{path.name}.{secrets.token_hex(8)}{PARTIAL_SUFFIX}")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def evict_files(paths: Iterable[Path], max_bytes: int) -> None:
    """Delete the least recently used of `paths`, until the rest total at most `max_bytes`."""
    files = []
    for path in paths:
        with suppress(FileNotFoundError):  # another process has evicted it
            status = path.stat()
            files.append((max(status.st_atime_ns, status.st_mtime_ns), status.st_size, path))
    total_bytes = 0
    for _, size, path in sorted(files, reverse=True):
        if (total_bytes := total_bytes + size) > max_bytes:
            path.unlink(missing_ok=True)


def _checksum(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()
