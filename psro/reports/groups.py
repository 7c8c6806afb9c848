"""Runs that differ only in their seed, under the shortest names that tell them apart."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from psro.config import SLOTS
from psro.metasolvers.base import Floats
from psro.reports.logs import Log

SELF_EVIDENT = ("env", "method", "metasolver", "oracle")  # their names need no key


@dataclass(eq=False)
class Group:
    logs: list[Log]
    label: str = ""

    @property
    def config(self) -> dict[str, Any]:
        return {key: value for key, value in self.logs[0].config.items() if key != "seed"}

    def having(self, *keys: str) -> list[Log]:
        return [log for log in self.logs if all(key in log.metrics for key in keys)]

    def finals(self, key: str) -> Floats:
        values = np.array([log.last(key) for log in self.logs])
        return values[np.isfinite(values)]


def of(logs: Sequence[Log]) -> list[Group]:
    """A second run of one config and seed is no new sample, so it starts another group."""
    alike: dict[Any, list[Log]] = defaultdict(list)
    seen: Counter[Any] = Counter()
    for log in sorted((log for log in logs if log.config), key=lambda log: _order(log, "seed")):
        key, seed = repr(sorted(Group([log]).config.items())), log.config.get("seed")
        alike[key, seen[key, seed]].append(log)
        seen[key, seed] += 1
    groups = list(map(Group, alike.values()))
    if len(groups) > 1:
        return list(_labelled(groups, varying(groups), []))
    config = groups[0].config
    groups[0].label = str(config.get("metasolver" if config.get("method") == "psro" else "method"))
    return groups


def varying(groups: Sequence[Group]) -> list[str]:
    """The keys on which they differ, with the components' names first."""
    configs = [group.config for group in groups]
    keys = dict.fromkeys([*SLOTS, *(key for config in configs for key in config)])
    return [key for key in keys if len({repr(config.get(key)) for config in configs}) > 1]


def _labelled(groups: list[Group], keys: list[str], words: list[str]) -> Iterator[Group]:
    """Split them by the first key on which they differ, until each is alone."""
    for position, key in enumerate(keys):
        parts = defaultdict(list)
        for group in sorted(groups, key=lambda group: _order(group.logs[0], key)):
            parts[group.logs[0].config.get(key)].append(group)
        if len(parts) > 1:
            for value, part in parts.items():
                word = str(value) if key in SELF_EVIDENT else f"{key}={value}"
                yield from _labelled(
                    part, keys[position + 1 :], words + [word] * (value is not None)
                )
            return
    for group in groups:
        folder = [str(group.logs[0].path)] if len(groups) > 1 else []
        group.label = ", ".join(words + folder) or "default"
        yield group


def _order(log: Log, key: str) -> tuple[bool, Any]:
    value = log.config.get(key, "")
    return isinstance(value, str), value
