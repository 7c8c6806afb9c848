"""Past decisions, on the device: a ring of the latest, or a reservoir of them all.

In a ring, a decision's successor is the row after it. Every device holds the same rows.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from psro.envs import Observation
from psro.oracles import sharding
from psro.oracles.experience import PIECE, Experience, flat, pack
from psro.oracles.rollout import random_words

Replay = dict[str, Any]  # plain, so that a checkpoint can hold it


def empty(blank: Observation, capacity: int, memory_size: int) -> Replay:
    row = {
        **blank._asdict(),
        "memory": jnp.zeros(memory_size),
        "action": jnp.int32(0),
        "reward": jnp.zeros(()),
        **dict.fromkeys(("trained", "starts", "continues"), jnp.bool(False)),
    }
    return {"rows": _blank(row, capacity), "next": jnp.int32(0), "filled": jnp.int32(0)}


def add(replay: Replay, experience: Experience) -> tuple[Replay, Array]:
    """Write a batch's decisions over the oldest. Also gives how many there were."""
    experience = sharding.joined(experience, 1)
    slots = flat(experience._asdict() | experience.observation._asdict())
    slots["memory"] = slots["memory"][:, : replay["rows"]["memory"].shape[1]]
    capacity = len(replay["rows"]["legal"])
    rows, size = _write(
        replay["rows"], slots, experience.real, lambda places: (replay["next"] + places) % capacity
    )
    filled = jnp.minimum(replay["filled"] + size, capacity)
    return {"rows": rows, "next": (replay["next"] + size) % capacity, "filled": filled}, size


def sample(replay: Replay, bits: Array, window: int) -> dict[str, Any]:
    """A window [W, N] of consecutive rows for each of the N random words."""
    filled, capacity = replay["filled"], len(replay["rows"]["action"])
    ages = ((bits >> 1).astype(jnp.int32) % filled + jnp.arange(window)[:, None]) % filled
    rows = (replay["next"] - filled + ages) % capacity
    found = {name: x[rows] for name, x in replay["rows"].items()}
    seen = Observation(found.pop("features"), found.pop("legal"))
    return found | {"observation": seen, "starts": found["starts"] | (ages == 0)}


def reservoir(row: dict[str, Array], capacity: int) -> Replay:
    return {"rows": _blank(row, capacity), "offered": jnp.zeros(()), "filled": jnp.int32(0)}


def offer(reservoir: Replay, slots: dict[str, Array], chosen: Array, key: Array) -> Replay:
    """Every decision ever offered is equally likely to be held (Vitter 1985)."""
    capacity, filled = len(reservoir["rows"]["legal"]), reservoir["filled"]
    slots, chosen = sharding.joined((slots, chosen), 1)

    def destinations(places: Array) -> Array:
        luck, row = random_words(key, places[0], 2, places - places[0])
        kept = luck * 2.0**-32 * (reservoir["offered"] + places + 1) < capacity
        replaced = jnp.where(kept, (row % capacity).astype(jnp.int32), capacity)
        return jnp.where(filled + places < capacity, filled + places, replaced)

    rows, size = _write(reservoir["rows"], flat(slots), chosen, destinations)
    filled = jnp.minimum(filled + size, capacity)
    return {"rows": rows, "offered": reservoir["offered"] + size, "filled": filled}


def _blank(row: dict[str, Array], capacity: int) -> dict[str, Array]:
    return {name: jnp.zeros((capacity, *x.shape), x.dtype) for name, x in row.items()}


def _write(
    rows: dict[str, Array], slots: Any, chosen: Array, destinations: Callable[[Array], Array]
) -> tuple[dict[str, Array], Array]:
    """Copy the `chosen` slots, in packed order, to their rows. One past the end is dropped."""
    (order, size), capacity = pack(chosen), len(rows["legal"])
    piece = min(PIECE, capacity)

    def write(number: Array, rows: dict[str, Array]) -> dict[str, Array]:
        places = number * piece + jnp.arange(piece)
        to = jnp.where(places < size, destinations(places), capacity)
        return {
            name: x.at[to].set(slots[name][order[places]].astype(x.dtype), mode="drop")
            for name, x in rows.items()
        }

    return jax.lax.fori_loop(0, -(-size // piece), write, rows), size
