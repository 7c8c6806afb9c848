"""Finds runs, and reads their configs and metrics."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import from_json

from psro import config as configs
from psro.errors import InputError, explain
from psro.folders.archive import CHANGES, CONFIG, MARKER, METRICS, Archive
from psro.metasolvers.base import Floats
from psro.metrics import has_uncounted_table, with_total_episodes


@dataclass(eq=False)
class Log:
    """A run. Nested keys are dotted, as in `oracle.lr` and `values.0`."""

    path: Path
    config: dict[str, Any] = field(default_factory=dict)  # a component's own key holds its name
    metrics: dict[str, Floats] = field(default_factory=dict)  # NaN in lines that lack the key
    problem: str = ""

    @property
    def has_uncounted_table(self) -> bool:
        return has_uncounted_table(self.config.get("method"), self.config.get("payoffs"))

    def last(self, key: str) -> float:
        return float(self.metrics[key][-1]) if key in self.metrics else np.nan


def find(paths: Sequence[Path]) -> list[Log]:
    """The runs at `paths`, or one level below them, each once."""
    folders: dict[Path, Path] = {}
    for path in paths:
        if path.is_file():
            raise InputError(f"{path} is a file; name a run folder, or a folder of runs")
        markers = [*path.glob(MARKER)] or sorted(path.glob(f"*/{MARKER}"))
        if not markers:
            raise InputError(
                f"there is no run in {path} or in its folders; 'psro train CONFIG --out DIR' "
                "starts one"
            )
        for marker in markers:
            folders.setdefault(marker.parent.resolve(), marker.parent)
    found = list(map(read, folders.values()))
    if not any(log.config for log in found):
        raise InputError(found[0].problem if found else "name at least one run folder")
    return found


def read(path: Path) -> Log:
    """A run that cannot be read has a `problem`, so that it does not stop a report on others."""
    log = Log(path)
    try:
        source = Archive(path).marker().get("game_sha256")
        keys = _flat(configs.read(path / CONFIG))
        config = {key: x for key, x in keys if not configs.among(key, configs.TRACKERS)}
        config |= {"env.sha256": source[:8]} if source else {}
        log.config = config | dict(_changes(_records(path / CHANGES)[0]))
        lines, log.problem = _records(path / METRICS)
        log.metrics = dict(_columns(list(map(with_total_episodes, lines)))) if lines else {}
    except (OSError, ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        log.problem = explain(error) if isinstance(error, InputError) else f"{path}: {error!r}"
    if not log.metrics:
        log.problem = log.problem or "It has no finished iteration."
    return log


def _flat(section: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        dotted = prefix if key == "name" and prefix else f"{prefix}.{key}".lstrip(".")
        if isinstance(value, dict):
            yield from _flat(value, dotted)
        else:
            plain = isinstance(value, str | int | float) and not isinstance(value, bool)
            yield dotted, value if plain else json.dumps(value, default=str, ensure_ascii=False)


def _changes(records: list[dict[str, Any]]) -> Iterator[tuple[str, Any]]:
    """config.yaml holds only the latest values. A run that began otherwise is not like the rest."""
    for record in records:
        for key, change in record["changes"].items():
            if not configs.among(key, (*configs.LIMITS, *configs.TRACKERS)):
                for dotted, value in _flat({key: change["from"]}):
                    yield f"{dotted} before iteration {record['iteration']}", value


def _records(path: Path) -> tuple[list[dict[str, Any]], str]:
    """The lines up to any damage, and a word on that. The last may be only half written yet."""
    lines = path.read_bytes().split(b"\n") if path.exists() else []
    records = []
    for number, line in enumerate(lines, 1):
        try:
            record = from_json(line)
        except ValueError:
            record = None
        if isinstance(record, dict):
            records.append(record)
        elif line.strip() and number < len(lines):
            return records, f"Line {number} of {path.name} is damaged, so the rest is left out."
    return records, ""


def _columns(values: Sequence[Any], name: str = "") -> Iterator[tuple[str, Floats]]:
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {dict}:
        records = [value or {} for value in values]
        for key in dict.fromkeys(chain.from_iterable(records)):
            yield from _columns([r.get(key) for r in records], f"{name}.{key}" if name else key)
    elif kinds == {list}:
        for index, column in enumerate(zip_longest(*(value or () for value in values))):
            yield from _columns(column, f"{name}.{index}")
    elif kinds and kinds <= {int, float, bool}:
        yield name, np.array(values, np.float64)
