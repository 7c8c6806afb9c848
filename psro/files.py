"""Writing files: all or nothing, one writer at a time, and never over a user's own."""

import errno
import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from psro.errors import InputError

log = logging.getLogger("psro")

PathLike = str | os.PathLike[str]
LOCK, LEASE = ".lock", ".lease"
LEASE_SECONDS = 30.0  # a lease that is not refreshed for this long may be taken over
# What a file system returns for an operation that it does not implement. 524 is the Linux
# kernel's ENOTSUPP, which some network file systems pass on.
UNSUPPORTED_ERRNOS = {errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, 524}

_leases: dict[Path, _Lease] = {}  # those that this process holds, by resolved directory


def check_replaceable(
    out: Path, what: str, ours: bytes | Callable[[bytes], object], option: str = "--out"
) -> None:
    """Refuse any file but an earlier `what`, which starts with `ours` or passes it as a test."""

    def is_ours() -> object:
        with out.open("rb") as file:
            return file.read(len(ours)) == ours if isinstance(ours, bytes) else ours(file.read())

    with writing(out):
        if out.exists() and not (out.is_file() and (not out.stat().st_size or is_ours())):
            raise InputError(f"{out} exists and is not an earlier {what}; choose another {option}")


def write(out: Path, content: bytes) -> None:
    """Write a file that the user has asked for, and any folders that lead to it."""
    with writing(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(out, content)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write to {path}: {error.strerror}") from None


@contextmanager
def locked(folder: Path, rival: str, timeout: float = 0) -> Iterator[None]:
    """Hold the right to write in `folder`, after waiting up to `timeout` seconds for a live holder.

    The kernel releases a `flock` however the process ends. On a file system without `flock` this
    takes a lease, which expires `LEASE_SECONDS` after its holder dies.
    """
    with ExitStack() as stack:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                # A node that mounts the file system with `flock` must respect a lease too.
                if not _try_flock(folder, timeout, stack) or (folder / LEASE).exists():
                    stack.enter_context(_Lease(folder).hold(timeout))
            except Timeout:
                message = f"another {rival} is using {folder}; wait for it or stop it"
                raise InputError(message) from None
        yield


def check_lock_held(path: Path) -> None:
    """Raise OSError if another process has taken over this one's lease on a parent of `path`."""
    for directory, lease in list(_leases.items()):
        if path.parent.resolve().is_relative_to(directory) and not lease.is_held():
            raise OSError(errno.ESTALE, f"this process no longer holds {directory / LEASE}")


def _try_flock(directory: Path, timeout: float, stack: ExitStack) -> bool:
    """Hold a `flock` until `stack` closes. Returns False if the file system has none."""
    # filelock's own fallback never expires the marker of a process that died on another host.
    lock = FileLock(directory / LOCK, timeout=timeout, fallback_to_soft=False)
    try:
        stack.enter_context(lock)
    except OSError as error:
        if error.errno not in {*UNSUPPORTED_ERRNOS, errno.ENOLCK}:
            raise
        return False
    return True


class _Lease:
    """A marker file that a heartbeat thread refreshes. Expiry needs no synchronized clocks."""

    def __init__(self, directory: Path) -> None:
        from filelock import SoftFileLease  # slow to import, and rarely needed

        self._directory, self._mutex = directory.resolve(), threading.RLock()
        self._lock = SoftFileLease(
            self._directory / LEASE,
            lease_duration=LEASE_SECONDS,
            heartbeat_interval=LEASE_SECONDS / 15,
            on_compromise=lambda _: self._renew(),
            thread_local=False,
        )

    @contextmanager
    def hold(self, timeout: float) -> Iterator[None]:
        self._acquire(timeout)
        _leases[self._directory] = self
        try:
            yield
        finally:
            del _leases[self._directory]
            with self._mutex:
                self._lock.release()

    def is_held(self) -> bool:
        with self._mutex:
            return (owner := self._lock.owner) is not None and owner.token == self._lock.token

    def _acquire(self, timeout: float) -> None:
        with suppress(Timeout):
            self._lock.acquire(timeout=timeout)
            return
        log.warning(
            "Waiting up to %g s to see whether the process that holds %s is still running.",
            LEASE_SECONDS,
            self._lock.lock_file,
        )
        refresh_time = self._get_refresh_time()
        self._lock.acquire(
            timeout=1.5 * LEASE_SECONDS,
            cancel_check=lambda: self._get_refresh_time() not in (refresh_time, None),
        )

    def _get_refresh_time(self) -> int | None:
        # Opening the file makes NFS revalidate its cached attributes.
        with suppress(FileNotFoundError), open(self._lock.lock_file, "rb") as file:
            return os.fstat(file.fileno()).st_mtime_ns
        return None

    def _renew(self) -> None:
        """Restart a heartbeat that a suspension ended, unless another process has taken over."""
        with self._mutex, suppress(OSError):  # if this fails, `check_lock_held` stops the writer
            if self._lock.is_locked and self.is_held():
                self._lock.release()
                self._lock.acquire(timeout=0)


def write_atomically(path: Path, content: bytes) -> None:
    """After a crash or a full disk, `path` holds either all of `content` or what it held before."""
    check_lock_held(path)
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.unlink(missing_ok=True)  # it may be a link that came with someone else's run
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            _sync_descriptor(file.fileno())
        check_lock_held(path)  # the write may have stalled for longer than a lease lasts
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    _sync_directory(path.parent)


def _sync_directory(directory: Path) -> None:
    try:
        descriptor = os.open(directory, os.O_RDONLY)
    except PermissionError:  # on Windows, or without read permission
        return
    try:
        _sync_descriptor(descriptor)
    finally:
        os.close(descriptor)


def _sync_descriptor(descriptor: int) -> None:
    """`fsync`, where the file system implements it. Some return EBADF for a directory."""
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in {*UNSUPPORTED_ERRNOS, errno.EBADF}:
            raise
