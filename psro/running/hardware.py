"""Which devices a run uses, and the batch that suits them. `oracles.sharding` shares the work."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import jax

from psro import _REQUIRED_PLATFORMS
from psro.config import Devices
from psro.errors import InputError

ACCELERATOR_LANES = 2**16  # on each device
UPDATES = 8  # the fewest that a larger batch may leave to a response

_split = False  # a run has split the CPU, which must not change the runs that follow it


def choose(settings: Devices) -> list[Any]:
    global _split
    if settings.cpus and settings.cpus != jax.config.values["jax_num_cpu_devices"]:
        with contextlib.suppress(RuntimeError):  # JAX has started, with the devices that it has
            jax.config.update("jax_num_cpu_devices", settings.cpus)
            _split = True
    devices, several = jax.devices(), jax.process_count() > 1
    if _REQUIRED_PLATFORMS:
        _check_accelerator_present()
    if several and not jax.distributed.is_initialized():
        raise InputError("these devices span several hosts; add --cluster, or call psro.join_hosts")
    if several and devices[0].platform == "gpu":
        # XLA shards autotuning among the processes, and each waits for the others' results. One
        # that hits the cache publishes none, so the others would block for 24 hours.
        jax.config.update("jax_enable_compilation_cache", False)
    if devices[0].platform == "cpu" and not several:
        devices = devices[: settings.cpus or (1 if _split else None)]
    if several and len(devices[: settings.max]) < len(devices):
        raise InputError("several hosts use all their devices; set devices.max=null")
    return devices[: settings.max]


def _check_accelerator_present() -> None:
    """JAX skips `cuda` without an error when no GPU is visible, which would leave only the CPU."""
    from jax.extend.backend import backends

    if list(backends()) == ["cpu"]:
        raise InputError(
            f"JAX_PLATFORMS={_REQUIRED_PLATFORMS}, but JAX found no such device; check the "
            "driver with nvidia-smi, or set JAX_PLATFORMS=cpu"
        )


def names(devices: Sequence[Any]) -> list[str]:
    return [f"{device.device_kind}:{device.id}" for device in devices]


def batch(devices: Sequence[Any], given: Mapping[str, Any], episodes: int) -> dict[str, int]:
    """On accelerators, the largest batch that suits responses of that many `episodes`.

    The sizes that the config has `given` are kept.
    """
    if devices[0].platform == "cpu" or "lanes" in given:
        return {}
    from psro.oracles.neural import Neural  # its defaults suit a CPU

    room = min(ACCELERATOR_LANES * len(devices), episodes // UPDATES, 2**20) // Neural.lanes
    times = 2 ** (max(room, 1).bit_length() - 1)
    minibatch = {} if "minibatch" in given else {"minibatch": Neural.minibatch * times}
    return {"lanes": Neural.lanes * times, **minibatch}
