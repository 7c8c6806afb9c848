"""The files of JAX's compilation cache: a private directory per user and kind of host.

JAX writes each entry in place, as one Zstandard frame with no checksum. A truncated frame fails to
decompress, but a changed byte could become machine code. *Sealing* rewrites an entry with the
format's checksum, which JAX's decompression then verifies, and marks the file read-only.
"""

import errno
import glob
import hashlib
import os
import platform
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from psro.envs.store import PARTIAL_SUFFIX, evict_files, replace_file

ENTRY_SUFFIX = "-cache"
SEALED_MODE = 0o400


@dataclass(frozen=True)
class CacheDirectory:
    """Processes share it without locks. Maintenance ignores I/O errors: the cost is a miss."""

    root: Path  # holds the directories of all users and kinds of host
    path: Path

    @classmethod
    @contextmanager
    def open(cls, root: Path) -> Iterator[Self]:
        """Create or open this host's directory in `root`. Raises OSError unless it is private."""
        path = root / f"{_get_user_id()}-{hashlib.sha256(describe_host().encode()).hexdigest():.16}"
        root.mkdir(0o700, parents=True, exist_ok=True)
        path.mkdir(0o700, exist_ok=True)
        if os.name != "posix":
            yield cls(root, path)
            return
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            status = os.fstat(descriptor)
            if status.st_uid != _get_user_id() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
                raise PermissionError(errno.EACCES, "another user can write to it", str(path))
            # Access by descriptor: in a shared `root`, another user could rename the directory.
            pinned_path = Path(f"/proc/self/fd/{descriptor}")
            yield cls(root, pinned_path if pinned_path.is_dir() else path)
        finally:
            os.close(descriptor)

    def remove_entries(self, module_name: str) -> None:
        with suppress(OSError):
            for path in self.path.glob(f"{glob.escape(module_name)}-*{ENTRY_SUFFIX}"):
                path.unlink(missing_ok=True)

    def seal_entries(self) -> None:
        try:
            from compression import zstd
        except ImportError:  # an optional module; JAX then uses zlib, which has a checksum
            return
        options: dict[int, int] = {zstd.CompressionParameter.checksum_flag: 1}
        for path in self.path.glob(f"*{ENTRY_SUFFIX}"):
            with suppress(OSError, zstd.ZstdError):  # a damaged entry is removed when it is read
                if path.stat().st_mode & stat.S_IWUSR:
                    content = zstd.decompress(path.read_bytes())
                    replace_file(path, zstd.compress(content, options=options), SEALED_MODE)

    def evict_entries(self, max_bytes: int) -> None:
        """Keep at most `max_bytes` in all of this user's directories."""
        directories = self.root.glob(f"{_get_user_id()}-{'[0-9a-f]' * 16}")
        with suppress(OSError):
            paths = [x for path in directories if not path.is_symlink() for x in path.glob("*")]
            suffixes = ENTRY_SUFFIX, PARTIAL_SUFFIX
            evict_files((path for path in paths if path.name.endswith(suffixes)), max_bytes)


def describe_host() -> str:
    """Code is compiled for one kind of CPU, and divided among its number of cores."""
    try:
        with open("/proc/cpuinfo") as file:
            first = file.read(2**14).partition("\n\n")[0]
    except OSError:
        return f"{platform.node()} {os.cpu_count()}"
    kind = re.findall(r"^(?:model|cpu family|flags|Features|CPU part|cpu\t|isa).*", first, re.M)
    return f"{platform.machine()} {kind} {len(os.sched_getaffinity(0))}"


def _get_user_id() -> int:
    return os.geteuid() if os.name == "posix" else 0
