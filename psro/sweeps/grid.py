"""The combinations that a sweep's command names."""

import hashlib
import itertools
import json
import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from psro.config import parse_overrides
from psro.errors import InputError

MAX_RUNS = 10_000
MAX_NAME = 120  # characters of a run folder's name


@dataclass(frozen=True)
class Grid:
    values: dict[str, list[Any]]  # of every key given; a key with one value is not swept

    @classmethod
    def of(cls, words: Iterable[str], settings: Mapping[str, Any]) -> Grid:
        values: dict[str, Any] = {}
        for key, listed in (*map(_parse, words), *settings.items()):
            if key in values:
                raise InputError(f"{key} is given twice; list its values once, as in {key}=a,b")
            if hasattr(listed, "tolist"):  # NumPy's arrays and numbers
                listed = listed.tolist()
            values[key] = listed if isinstance(listed, list | tuple | range) else [listed]
            if not values[key]:
                raise InputError(f"{key} has no values; give one or more ([[]] is an empty list)")
        if (runs := math.prod(map(len, values.values()))) > MAX_RUNS:
            raise InputError(f"this is {runs:,} runs and the limit is {MAX_RUNS:,}; split it up")
        return cls({key: list(listed) for key, listed in values.items()})

    @property
    def swept(self) -> list[str]:
        return [key for key, listed in self.values.items() if len(listed) > 1]

    def combinations(self) -> list[dict[str, Any]]:
        rows = itertools.product(*self.values.values())
        return [dict(zip(self.values, row, strict=True)) for row in rows]


def _parse(word: str) -> tuple[str, list[Any]]:
    key, _, text = word.partition("=")
    parts = split(text)
    if len(parts) > 1 and not all(map(str.strip, parts)):
        raise InputError(f"'{word}' has an empty value; write {key}=a,b with no spaces")
    words = [f"{key}={part.strip()}" for part in parts] if len(parts) > 1 else [word]
    return key, [parse_overrides([each])[key] for each in words]


def split(text: str) -> list[str]:
    """At the commas outside brackets and quotes."""
    parts, depth = [""], 0
    for token in re.findall(r"""(?<!\w)'[^']*'|(?<!\w)"[^"]*"|.""", text, re.DOTALL):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if token == "," and depth <= 0:
            parts.append("")
        else:
            parts[-1] += token
    return parts


def spelled(value: Any) -> str:
    """A value much as it would be typed."""
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple):
        return f"[{','.join(map(spelled, value))}]"
    if isinstance(value, Mapping):
        return f"{{{','.join(f'{key}:{spelled(item)}' for key, item in value.items())}}}"
    if isinstance(value, int | float | None):
        return json.dumps(value)
    return getattr(value, "__name__", type(value).__name__)


def label(values: Mapping[str, Any]) -> str:
    return ",".join(f"{key}={spelled(value)}" for key, value in values.items()) or "run"


def folder_name(values: Mapping[str, Any]) -> str:
    """Safe in any shell and file system. A digest stands for what had to be left out."""
    text = label(values)
    safe = re.sub(r"[^A-Za-z0-9_.,=+]+", "-", text).strip("-.")[:MAX_NAME]
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:6]
    return text if safe == text else f"{safe}-{digest}"
