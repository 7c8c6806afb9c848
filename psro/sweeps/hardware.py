"""How many workers a machine has room for, and what each of them sees of it."""

import math
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import metadata, util
from pathlib import Path
from typing import Any

from psro import _REQUIRED_PLATFORMS, components
from psro.errors import InputError
from psro.registry import BUILT_IN

PROBE = "import jax; print(jax.default_backend(), jax.local_device_count())"
TABULAR_ORACLES = ("exact", "pbr")
# Listed by name, because reading each class's `standalone` attribute would import JAX.
STANDALONE_METHODS = (
    *("mf_fp", "mf_omd", "mf_psro", "awesome", "cmles", "repeated_play"),
    *("nash_vi", "kroles", "g3l", "unstructured"),
)


def get_worker_environments(
    base: Mapping[str, Any], combinations: Sequence[Mapping[str, Any]]
) -> list[dict[str, str]]:
    """Environment variables for one worker per accelerator, or per core if no run needs one.

    No worker is pinned to its core. XLA divides large sums among the cores that it sees, so a
    pinned run would round differently from the same run alone.
    """
    jax = sys.modules.get("jax")
    platforms = jax.config.jax_platforms if jax else os.environ.get("JAX_PLATFORMS")
    if _REQUIRED_PLATFORMS and platforms == f"{_REQUIRED_PLATFORMS},cpu":
        platforms = _REQUIRED_PLATFORMS  # a worker must refuse a missing accelerator too
    common = {
        "JAX_PLATFORMS": platforms or "",
        # By default each process reserves 75% of a GPU's memory, so a second one cannot start.
        "XLA_PYTHON_CLIENT_PREALLOCATE": os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE", "false"),
    }
    if not _has_accelerator_plugin():
        return [common] * cores()
    if not any(_needs_accelerator(base, values) for values in combinations):
        return [{"JAX_PLATFORMS": "cpu"}] * cores()
    platform, count = _probe_devices(common)
    if platform == "gpu":
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        devices = visible.split(",")[:count] if visible else map(str, range(count))
        return [common | {"CUDA_VISIBLE_DEVICES": device} for device in devices]
    if platform == "tpu":
        alone = {"TPU_CHIPS_PER_PROCESS_BOUNDS": "1,1,1", "TPU_PROCESS_BOUNDS": "1,1,1"}
        return [common | alone | {"TPU_VISIBLE_CHIPS": str(chip)} for chip in range(count)]
    return [common] * cores()


def cores() -> int:
    """Those of the affinity mask, or of a container's quota."""
    count = os.process_cpu_count() or 1
    with suppress(OSError, ValueError):  # the quota is "max" where there is none
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        count = min(count, math.ceil(quota / period))
    return count


def _needs_accelerator(*layers: Mapping[str, Any]) -> bool:
    """Whether the run may train a network. A user's method or oracle is assumed to."""
    try:
        config, _ = components.configure(*layers)
    except InputError:  # a worker will report it, with the combination's values
        return False
    method, oracle = (str(section["name"]).lower() for section in (config.method, config.oracle))
    if method not in BUILT_IN["method"]:
        return True
    return method not in STANDALONE_METHODS and oracle not in TABULAR_ORACLES


def _has_accelerator_plugin() -> bool:
    return bool(metadata.entry_points(group="jax_plugins") or util.find_spec("libtpu"))


def _probe_devices(environment: Mapping[str, str]) -> tuple[str, int]:
    """The default platform and its device count. A subprocess leaves no context on the device."""
    result = subprocess.run(
        [sys.executable, "-P", "-c", PROBE],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
    )
    if result.returncode:  # a worker will report the cause
        return "cpu", 0
    platform, count = result.stdout.split()[-2:]
    return platform, int(count)
