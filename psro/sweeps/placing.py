"""Gives each combination its folder. A run is known by its config, whatever its folder's name."""

import json
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from psro.config import LIMITS, TRACKERS, among, differences
from psro.errors import InputError
from psro.sweeps.grid import folder_name, label

MAY_CHANGE = (*LIMITS, *TRACKERS)  # without making it another run


class Plan(NamedTuple):
    """What a combination comes to."""

    config: dict[str, Any]  # resolved, with a user's game known by its content
    settled: list[str]  # the keys that the game decided
    batch: list[str]  # those that the devices and the oracle's episodes decided
    headlines: Sequence[str]


def place(
    out: Path,
    wanted: Sequence[Mapping[str, Any]],
    plans: Sequence[Plan],
    existing: Mapping[str, dict[str, Any]],
    swept: Collection[str],
) -> list[Path]:
    """The folder for each of the `wanted` values of the keys that are, or ever were, `swept`."""
    free = [key for key in MAY_CHANGE if not _touched(key, swept)]
    found = {_identity(config, free): name for name, config in existing.items()}
    names: dict[str, str] = {}
    seen: dict[str, Mapping[str, Any]] = {}
    taken = {name.lower() for name in existing}
    for values, plan in zip(wanted, plans, strict=True):
        if (identity := _identity(plan.config, free)) in seen:
            raise InputError(
                f"{label(seen[identity])} and {label(values)} have the same config; leave one out, "
                "or give objects of one class fields that differ, as a dataclass"
            )
        seen[identity] = values
        names[identity] = found.get(identity) or _unused(folder_name(values), taken)

    # A run that is not asked for may stay, if it could have come from the same command.
    ignored = {*MAY_CHANGE, *(key.removesuffix(".name") for key in swept)}
    if _touched("env", swept):
        ignored.update(*(plan.settled for plan in plans))
    if any(_touched(key, swept) for key in ("oracle.name", "oracle.episodes", "devices")):
        ignored.update(*(plan.batch for plan in plans))
    kin = {_identity(plan.config, ignored) for plan in plans}
    for name, config in existing.items():
        if _identity(config, ignored) not in kin and name not in names.values():
            old = _without(config, ignored)
            changes = min((differences(old, _without(p.config, ignored)) for p in plans), key=len)
            raise _conflict(out, name, changes)
    return [out / name for name in names.values()]


def _touched(key: str, swept: Collection[str]) -> bool:
    """Whether `key` was swept, or a section that holds it, or one of its own settings."""
    return among(key, swept) or any(among(other, [key]) for other in swept)


def _conflict(out: Path, name: str, changes: Mapping[str, list[Any]]) -> InputError:
    key, pair = next(iter(changes.items()))
    if key == "env.source":
        return InputError(
            f"the game's file is not the one that {out / name} began with. Restore it from the "
            "copy there, or choose another --out"
        )
    was, now = (x.get("name", x) if isinstance(x, dict) else json.dumps(x) for x in pair)
    return InputError(
        f"{out} holds another sweep: {name} has {key}={was}, and this command has {key}={now}. "
        f"Sweep over both with {key}={was},{now}, or choose another --out"
    )


def _unused(name: str, taken: set[str]) -> str:
    candidate, number = name, 1
    while candidate.lower() in taken:
        candidate = f"{name}-{(number := number + 1)}"
    taken.add(candidate.lower())
    return candidate


def _identity(config: dict[str, Any], ignored: Collection[str]) -> str:
    return json.dumps(_without(config, ignored), sort_keys=True)


def _without(config: dict[str, Any], keys: Collection[str], prefix: str = "") -> dict[str, Any]:
    return {
        key: _without(value, keys, f"{prefix}{key}.") if isinstance(value, dict) else value
        for key, value in config.items()
        if not among(prefix + key, keys)
    }
