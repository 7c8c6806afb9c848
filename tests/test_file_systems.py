"""Network file systems, mocked: no `flock`, and no `fsync` of a directory."""

import errno
import fcntl
import os
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import untimed

import psro
from psro import files

LEASE_SECONDS = 1.0
# Holds the lock on `run` from another node. Each line of input is a file name to write there.
HOLDER = f"""
import errno, fcntl, socket, sys
from pathlib import Path
from psro import files
def fail_flock(*_):
    raise OSError(errno.ENOSYS, "no flock")
fcntl.flock, files.LEASE_SECONDS = fail_flock, {LEASE_SECONDS}
if sys.argv[1]:
    socket.gethostname = lambda: sys.argv[1]
with files.locked(Path("run"), "process"):
    print("locked", flush=True)
    for line in sys.stdin:
        try:
            files.write_atomically(Path("run", line.strip()), b"holder")
            print("written", flush=True)
        except OSError as error:
            print(error.strerror, flush=True)
"""


def mock_flock_error(monkeypatch, code):
    def fail_flock(descriptor, operation):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", fail_flock)


def mock_directory_fsync_error(monkeypatch, code):
    def fail_fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", fail_fsync)


@pytest.fixture
def start_holder(monkeypatch):
    """Removes `flock`, and returns a function that starts a process holding the lock on `run`."""
    mock_flock_error(monkeypatch, errno.ENOSYS)
    monkeypatch.setattr(files, "LEASE_SECONDS", LEASE_SECONDS)
    processes = []

    def start_process(hostname="other-node"):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        processes.append(subprocess.Popen([sys.executable, "-c", HOLDER, hostname], **pipes))
        assert processes[-1].stdout.readline() == "locked\n"
        return processes[-1]

    yield start_process
    for process in processes:
        process.kill()
        process.communicate()


def request_write(holder, name):
    print(name, file=holder.stdin, flush=True)
    return holder.stdout.readline().strip()


def assert_locked():
    with (
        pytest.raises(psro.InputError, match="another process is using run"),
        files.locked(Path("run"), "process"),
    ):
        pass


@pytest.mark.parametrize("hostname", ["other-node", ""], ids=["other_node", "same_node"])
def test_killed_run_resumes_without_flock(start_holder, hostname):
    expected = psro.train("rps", iterations=2, out="unbroken", quiet=True)
    psro.train("rps", iterations=1, out="run", quiet=True)
    holder = start_holder(hostname)
    holder.kill()
    holder.wait()
    assert Path("run", files.LEASE).exists()
    assert untimed(psro.resume("run", iterations=2, quiet=True).metrics) == untimed(
        expected.metrics
    )
    assert not Path("run", files.LEASE).exists()


def test_live_writer_on_another_node_excludes_a_second_one(start_holder, monkeypatch):
    holder = start_holder()
    assert_locked()
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)  # a node that mounts it with `flock`
    assert_locked()
    assert request_write(holder, "file") == "written"


def test_timeout_waits_for_a_live_writer_to_finish(start_holder):
    start_holder().stdin.close()
    with files.locked(Path("run"), "process", timeout=60):
        files.write_atomically(Path("run/file"), b"second")
    assert Path("run/file").read_bytes() == b"second"


def test_suspended_writer_cannot_write_after_a_takeover(start_holder):
    holder = start_holder()
    holder.send_signal(signal.SIGSTOP)
    with files.locked(Path("run"), "process"):
        files.write_atomically(Path("run/file"), b"successor")
        holder.send_signal(signal.SIGCONT)
        assert "no longer holds" in request_write(holder, "file")
        holder.communicate()  # its release must leave the successor's lease
        files.write_atomically(Path("run/other"), b"")
    assert Path("run/file").read_bytes() == b"successor"


def test_suspended_writer_keeps_a_lease_that_nobody_took(start_holder):
    holder = start_holder()
    holder.send_signal(signal.SIGSTOP)
    time.sleep(1.2 * LEASE_SECONDS)
    holder.send_signal(signal.SIGCONT)
    time.sleep(0.3 * LEASE_SECONDS)  # past the last refresh of the expired heartbeat
    assert_locked()
    assert request_write(holder, "file") == "written"


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, 524])
def test_each_unsupported_flock_error_selects_a_lease(monkeypatch, code):
    mock_flock_error(monkeypatch, code)
    with files.locked(Path("run"), "process"):
        assert_locked()


def test_flock_io_error_is_reported(monkeypatch):
    mock_flock_error(monkeypatch, errno.EIO)
    with pytest.raises(psro.InputError, match="Input/output error"):
        psro.train("rps", out="run", quiet=True)


@pytest.mark.parametrize("code", [errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.EBADF])
def test_unsupported_directory_fsync_does_not_stop_a_run(monkeypatch, code):
    mock_directory_fsync_error(monkeypatch, code)
    psro.train("rps", iterations=1, out="run", quiet=True)
    assert len(psro.resume("run", iterations=2, quiet=True).metrics) == 3


@pytest.mark.parametrize("code", [errno.EIO, errno.ENOSPC, errno.EROFS, errno.EDQUOT])
def test_directory_fsync_io_error_stops_a_run(monkeypatch, code):
    mock_directory_fsync_error(monkeypatch, code)
    with pytest.raises(psro.RunError, match=os.strerror(code)):
        psro.train("rps", iterations=1, out="run", quiet=True)
