"""Who plays in which lanes.

Lanes come in blocks that share their policies, so a block costs one matrix product and the
cost of play does not grow with the population.

Axis letters: B blocks, L lanes, K slots in the working set.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from psro.envs import Observation
from psro.envs.tree import Floats, Ints
from psro.oracles.experience import flat
from psro.oracles.policies import Network, Output, Policy, Uniform, forward, memory_size

Population = Sequence[Policy]

# The size of the working set, unless two batches of lanes need more.
MAX_SLOTS, MAX_BYTES = 256, 2**24


def draw_profiles(joint: Floats, blocks: int, offsets: Floats) -> Ints:
    """For each offset in [0, 1), a profile per block: [offsets, blocks, axes of `joint`].

    This is systematic sampling, so each profile gets its share of the blocks to within one.
    """
    support = np.flatnonzero(joint)
    cumulative = np.cumsum(joint.ravel()[support])
    points = (offsets[:, None] + np.arange(blocks)) / blocks * cumulative[-1]
    picks = support[np.searchsorted(cumulative[:-1], points, side="right")]
    return np.stack(np.unravel_index(picks, joint.shape), -1)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class WorkingSet:
    """The policies in play, stacked by architecture in a fixed number of slots."""

    networks: tuple[Network, ...] = field(metadata={"static": True})
    stacks: tuple[Any, ...]  # parameters [K, ...] for each network
    kinds: Any  # [K]: the network of each slot

    @classmethod
    def of(cls, policies: Population, slots: int, templates: dict[Network, Any]) -> WorkingSet:
        """Stack `policies`. The shapes depend on `templates` alone, so nothing recompiles."""
        networks = tuple(templates)
        kinds = np.zeros(slots, np.int32)
        layouts = [jax.tree.flatten(params) for params in templates.values()]
        stacks = [[_blank(slots, leaf) for leaf in leaves] for leaves, _ in layouts]
        for slot, policy in enumerate(policies):
            kinds[slot] = kind = networks.index(policy.network)
            for stack, leaf in zip(stacks[kind], jax.tree.leaves(policy.params), strict=True):
                stack[slot] = leaf
        trees = (
            jax.tree.unflatten(layout, s) for (_, layout), s in zip(layouts, stacks, strict=True)
        )
        return cls(networks, tuple(trees), kinds)

    @property
    def memory_size(self) -> int:
        return max(map(memory_size, self.networks))

    def act(self, slots: Array, seat: Array, observations: Observation, memories: Array) -> Output:
        """The outputs [L] when, in block b of the lanes, `seat` plays slot `slots[b, seat]`."""

        def block(kind: int, slot: Array, seen: Observation, memory: Array, rest: Output) -> Any:
            params = jax.tree.map(lambda leaf: leaf[slot], self.stacks[kind])
            own = jax.vmap(partial(forward, self.networks[kind], params))(seen, memory)
            own = own._replace(value=rest.value if own.value is None else own.value)
            return jax.tree.map(partial(jnp.where, self.kinds[slot] == kind), own, rest)

        slots, size = slots[:, seat], len(memories) // len(slots)
        seen, memory = jax.tree.map(
            lambda x: x.reshape(len(slots), size, *x.shape[1:]), (observations, memories)
        )
        output = Output(jnp.zeros(seen.legal.shape), jnp.zeros(memory.shape[:2]), memory)
        # Each architecture runs in every block, so among several it pays to skip the unused.
        several = len(set(self.networks) - {Uniform()}) > 1
        for kind in range(len(self.networks)):
            run = partial(jax.vmap(partial(block, kind)), slots, seen, memory)
            used = (self.kinds[slots] == kind).any()
            output = jax.lax.cond(used, run, lambda same: same, output) if several else run(output)
        flattened: Output = flat(output)
        return flattened


def _blank(slots: int, leaf: Any) -> Any:
    return np.zeros((slots, *leaf.shape), jax.dtypes.canonicalize_dtype(leaf.dtype))


def line_up(
    populations: Sequence[Population], profiles: Ints, examples: Population = ()
) -> tuple[WorkingSet, Ints]:
    """Load the policies that `profiles` [batches, B, populations] name, and give their slots.

    Only the leading batches whose policies fit in the working set are kept.
    """
    everyone = [policy for population in populations for policy in population]
    templates = {policy.network: policy.params for policy in [*everyone, *examples]}
    slot_bytes = sum(leaf.nbytes for leaf in jax.tree.leaves(list(templates.values())))
    numbers = profiles + np.cumsum([0, *map(len, populations[:-1])])
    batch_size = numbers[0].size
    capacity = max(2 * batch_size, min(MAX_SLOTS, MAX_BYTES // max(slot_bytes, 1)))
    first_uses = np.sort(np.unique(numbers, return_index=True)[1])
    if len(first_uses) > capacity:
        numbers = numbers[: first_uses[capacity] // batch_size]
    playing, slots = np.unique(numbers, return_inverse=True)
    working_set = WorkingSet.of([everyone[n] for n in playing], capacity, templates)
    return working_set, slots.reshape(numbers.shape).astype(np.int32)
