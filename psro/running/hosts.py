"""Several processes that train one run. Each runs the whole method, and the first one writes."""

import contextlib
import ipaddress
import json
import zlib
from pathlib import Path
from typing import Any

import jax

from psro.errors import InputError, RunError, explain
from psro.folders.folder import Folder
from psro.oracles import sharding

JOIN_SECONDS, HEARTBEAT_SECONDS = 300, 30


def join_hosts(
    coordinator: str | None = None, processes: int | None = None, process: int | None = None
) -> None:
    """Make this process one of several that train one run. Call it before anything uses JAX.

    `coordinator` is the `host:port` of process 0. With no arguments, SLURM, Open MPI or a TPU pod
    supplies them.
    """
    given = [value is not None for value in (coordinator, processes, process)]
    if any(given) and not all(given):
        raise InputError("give all of --coordinator, --processes and --process, or --cluster alone")
    host, _, port = (coordinator or "").rpartition(":")
    if coordinator is not None and not (host and port.isdigit()):
        raise InputError(f"the coordinator must be HOST:PORT, not '{coordinator}'")
    if processes is not None and process not in range(processes):
        raise InputError(f"process {process} is not among {processes}; they are numbered from 0")
    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process,
            cluster_detection_method="deactivate" if coordinator else None,
            initialization_timeout=JOIN_SECONDS,
            heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
            coordinator_bind_address=coordinator if _is_address(host) else None,
        )
    except ValueError:
        raise InputError(
            "found no cluster; start psro with srun, or give --coordinator, --processes and "
            "--process"
        ) from None
    except RuntimeError as error:
        raise RunError(f"cannot join the other processes: {explain(error)}") from error


def _is_address(host: str) -> bool:
    """A name may lead elsewhere on its own host, so only an address says where to listen."""
    with contextlib.suppress(ValueError):
        return bool(ipaddress.ip_address(host.strip("[]")))
    return host == "localhost"


def several() -> bool:
    return jax.distributed.is_initialized() and jax.process_count() > 1


def leads() -> bool:
    """Whether this is the one process that writes and prints."""
    return not several() or jax.process_index() == 0


def folder(path: Path) -> Folder:
    return Folder(path) if leads() else _Onlooker(path)


class _Onlooker(Folder):
    """Reads the folder, and leaves all writing to the leader."""

    def _leave(self, *_: Any) -> Any:
        return contextlib.nullcontext()

    refuse_if_taken = locked = create = keep_game = _leave  # type: ignore[assignment]
    rewind = append = save = _leave  # type: ignore[assignment]


def require_agreement(what: str, data: Any) -> None:
    """Every process runs the whole method, so one that strays must stop the run."""
    if not several():
        return
    digest = zlib.crc32(json.dumps(data).encode()) % 2**24  # exact in float32
    if sharding.agreed(digest) != digest:
        raise RunError(
            f"process {jax.process_index()} and process 0 differ in their {what}. All need the "
            "same command, files, library versions and kind of CPU"
        )
