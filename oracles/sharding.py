"""Play and learning on several devices.

Each device runs the same program on its share of the learners, and of their blocks of lanes. All
that goes in or comes out is whole and on the host, so no checkpoint depends on the devices. On one
device, every function here leaves its argument as it is.
"""

import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental import multihost_utils
from jax.sharding import Mesh, PartitionSpec

from psro.oracles.base import TrainingError

LEARNERS, BLOCKS = AXES = "learners", "blocks"
WIDE = {"xla_cpu_prefer_vector_width": 512}  # XLA stops at 256 bits, whatever the CPU has

_DEVICES: ContextVar[Sequence[Any]] = ContextVar("devices", default=())


@contextmanager
def using(devices: Sequence[Any]) -> Iterator[None]:
    """Let `launch` use these devices, and not just the default one."""
    token = _DEVICES.set(devices)
    try:
        yield
    finally:
        _DEVICES.reset(token)


def in_use() -> int:
    """The devices that `launch` would use."""
    return len(_DEVICES.get()) or 1


def agreed(number: float) -> float:
    """The first host's `number`. Whatever depends on a clock must be the same on all of them."""
    if len({device.process_index for device in _DEVICES.get()}) < 2:
        return number
    with _explained():
        return float(multihost_utils.broadcast_one_to_all(np.float32(number)))


def side_by_side(work: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
    """`map`, with a thread each. On a CPU that beats sharing out the inside of small kernels."""
    if in_use() > 1:  # every device must meet the programs in the same order
        return list(map(work, *arguments))
    with ThreadPoolExecutor(min(len(arguments[0]), 4 * (os.process_cpu_count() or 1))) as pool:
        return list(pool.map(work, *arguments))


def threads() -> int:
    """How many launches can run at once to any profit."""
    return (os.process_cpu_count() or 1) if in_use() == 1 and jax.default_backend() == "cpu" else 1


def launch(
    program: Callable[..., Any], static: tuple[Any, ...], *arguments: Any, learners: int = 1
) -> Any:
    """Run `program(*static, *arguments)` on every device, whatever the user's `jax_enable_x64`."""
    with _explained(), jax.enable_x64(False):
        if in_use() == 1:
            return jax.block_until_ready(compiled(program, len(static))(*static, *arguments))
        # Learners go apart first, because they need not share their gradients.
        mesh = Mesh(np.reshape(_DEVICES.get(), (math.gcd(learners, in_use()), -1)), AXES)
        given = jax.device_get(arguments)
        return jax.device_get(compiled(program, len(static), mesh)(*static, *given))


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "RESOURCE_EXHAUSTED" in str(error):
            raise TrainingError(
                "the device ran out of memory. Lower oracle.lanes, or else oracle.horizon, dqn's "
                "oracle.replay or the network's size"
            ) from error
        if re.search("Gloo|NCCL|UNAVAILABLE", str(error)) and jax.process_count() > 1:
            raise TrainingError("another process of this run has stopped; see its log") from error
        raise


@lru_cache(64)
def compiled(program: Callable[..., Any], static: int, mesh: Mesh | None = None) -> Any:
    def on_each_device(*arguments: Any) -> Any:
        whole, own = PartitionSpec(), partial(program, *arguments[:static])
        spread = jax.shard_map(own, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False)
        return spread(*arguments[static:])

    chosen = on_each_device if mesh else program
    return jax.jit(chosen, static_argnums=range(static), compiler_options=WIDE)


# The rest is for use inside a program. By default it concerns the devices that share a learner.


def devices(axis: str = BLOCKS) -> int:
    return jax.sharding.get_abstract_mesh().shape.get(axis, 1)


def numbers(count: int, axis: str = BLOCKS) -> Array:
    """Those of this device's `count` items, among the items of all the devices."""
    return jnp.arange(count) + (jax.lax.axis_index(axis) * count if devices(axis) > 1 else 0)


def total[Tree](values: Tree) -> Tree:
    return jax.lax.psum(values, BLOCKS) if devices() > 1 else values


def mean[Tree](values: Tree) -> Tree:
    return jax.lax.pmean(values, BLOCKS) if devices() > 1 else values


def most[Tree](values: Tree) -> Tree:
    return jax.lax.pmax(values, BLOCKS) if devices() > 1 else values


def joined[Tree](values: Tree, along: int, axis: str = BLOCKS) -> Tree:
    return jax.lax.all_gather(values, axis, axis=along, tiled=True) if devices(axis) > 1 else values


def own_learners[Tree](stacked: Tree) -> Tree:
    if (teams := devices(LEARNERS)) == 1:
        return stacked
    return jax.tree.map(lambda x: x[numbers(len(x) // teams, LEARNERS)], stacked)


class Share(NamedTuple):
    """A device's part of the learners' blocks. Idle ones make up the number, if need be.

    An array's first axis runs over the learners, then their blocks, and then any lanes.
    """

    learners: int  # on this device
    blocks: int  # of a learner, on all devices

    @property
    def size(self) -> int:
        return -(-self.blocks // devices())

    def own[Tree](self, whole: Tree) -> Tree:
        def part(x: Array) -> Array:
            idle = jnp.zeros_like(x, shape=(len(x), self.size * devices(), *x.shape[2:]))
            return idle.at[:, : self.blocks].set(x)[:, numbers(self.size)]

        return self._each(own_learners(whole), self.blocks, self.size, part)

    def whole[Tree](self, own: Tree) -> Tree:
        ours = self._each(own, self.size, self.blocks, lambda x: joined(x, 1)[:, : self.blocks])
        return joined(ours, 0, LEARNERS)

    def _each[Tree](
        self, arrays: Tree, before: int, after: int, change: Callable[..., Array]
    ) -> Tree:
        def one(x: Array) -> Array:
            lanes, rest = len(x) // (self.learners * before), x.shape[1:]
            changed = change(x.reshape(self.learners, before, lanes, *rest))
            return changed.reshape(self.learners * after * lanes, *rest)

        return jax.tree.map(one, arrays) if devices() > 1 else arrays
