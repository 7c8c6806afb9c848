"""Nested data as one safetensors file: arrays under their paths, the rest as JSON. No pickle.

Only `dumps` and `loads` handle policies, so only they import JAX.
"""

from __future__ import annotations

import itertools
import json
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np
import safetensors.numpy

from psro.errors import InputError, SaveError

if TYPE_CHECKING:
    from psro.naming.architectures import NetworkLoader
    from psro.oracles import Policy

FORMAT = 4
STRUCTURE = "psro"  # the metadata entry that holds the JSON
# safetensors limits its header, which lists the tensors and holds the metadata, to 100 MB.
MAX_NAMED_ARRAYS = 2**16  # further arrays share one tensor for each dtype
MAX_METADATA_BYTES = 2**24  # longer JSON goes into a tensor
JSON_TENSOR = "$json"


def check_format(version: Any, path: Path) -> None:
    if version not in range(1, FORMAT + 1):
        raise InputError(
            f"{path} has format {version}, and this release of psro reads up to format {FORMAT}; "
            "upgrade psro to open it"
        )


class Written:
    """Policies, numbered in the order of their writing. It does not keep them in memory."""

    def __init__(self, policies: Sequence[Policy] = ()) -> None:
        self.numbers = WeakKeyDictionary(zip(policies, itertools.count()))
        self.count = len(policies)

    def add(self, policy: Policy) -> None:
        self.numbers[policy] = self.count
        self.count += 1

    def copy(self) -> Written:
        other = Written()
        other.numbers, other.count = self.numbers.copy(), self.count
        return other


def dumps(data: Any, written: Written | None = None) -> bytes:
    """Encode dicts, lists, numbers, text, arrays and policies. Tuples come back as lists.

    A policy is written once and joins `written`; from then on its number stands for it.
    """
    import jax

    from psro.naming import architectures
    from psro.oracles import Policy

    known = written or Written()
    tensors = _Tensors()
    seen: dict[int, tuple[Any, Any]] = {}  # holds each array, so that its id is not reused

    def encode(node: Any, path: str) -> Any:
        if isinstance(node, Policy):
            if node in known.numbers:
                return {"$member": known.numbers[node]}
            known.add(node)
            described = architectures.describe(node.network)
            return {"$policy": encode({**described, "params": node.params}, path)}
        if isinstance(node, np.ndarray | np.generic | jax.Array):
            if id(node) not in seen:
                seen[id(node)] = tensors.add(path, np.asarray(node, order="C")), node
            return seen[id(node)][0]
        if isinstance(node, Mapping) and all(isinstance(key, str) for key in node):
            return {key: encode(value, _join(path, key)) for key, value in node.items()}
        if isinstance(node, list | tuple):
            return [encode(value, _join(path, str(index))) for index, value in enumerate(node)]
        if isinstance(node, str | int | float | None):
            return node
        raise SaveError(
            f"cannot save {path}, a {type(node).__name__}; use dicts with text keys, lists, "
            "numbers and arrays"
        )

    structure = json.dumps(encode(data, ""), separators=(",", ":"))
    arrays = tensors.collect()
    if len(structure) > MAX_METADATA_BYTES:
        arrays[JSON_TENSOR], structure = np.frombuffer(structure.encode(), np.uint8), ""
    return safetensors.numpy.save(arrays, {STRUCTURE: structure})


class _Tensors:
    """The tensors of one file, whose number is bounded however many arrays are added."""

    def __init__(self) -> None:
        self._named: dict[str, Any] = {}
        self._pooled: dict[str, list[Any]] = {}
        self._sizes = Counter[str]()

    def add(self, path: str, array: Any) -> dict[str, Any]:
        """The JSON that stands for `array`."""
        if len(self._named) < MAX_NAMED_ARRAYS:
            self._named[path] = array
            return {"$array": path}
        pool = f"$pool/{array.dtype.name}"
        self._pooled.setdefault(pool, []).append(array.ravel())
        self._sizes[pool] += array.size
        return {"$array": pool, "offset": self._sizes[pool] - array.size, "shape": array.shape}

    def collect(self) -> dict[str, Any]:
        return self._named | {pool: np.concatenate(x) for pool, x in self._pooled.items()}


def _join(path: str, key: str) -> str:
    key = key.replace("%", "%25").replace("/", "%2F")
    return f"{path}/{key}" if path else key


def loads(blob: bytes, members: list[Policy], load_network: NetworkLoader) -> Any:
    """Decode what `dumps` wrote. `members` are the policies read so far, and it adds to them.

    `load_network` makes the networks that are not built in.
    """
    from psro.naming import architectures
    from psro.oracles import Policy, Table

    tables: dict[int, Table] = {}

    def network(policy: dict[str, Any]) -> Any:
        if policy["network"] != "table":
            return architectures.make(policy, load_network)
        if id(features := policy["features"]) not in tables:
            tables[id(features)] = Table(features, policy["legal"])
        return tables[id(features)]

    def member(node: dict[str, Any]) -> Policy:
        if "$member" in node:
            return members[node["$member"]]
        members.append(Policy(network(node["$policy"]), node["$policy"]["params"]))
        return members[-1]

    return loads_data(blob, member)


def loads_data(blob: bytes, member: Callable[[dict[str, Any]], Any] = lambda node: None) -> Any:
    """Decode all but the policies, which become None. This runs no code that the file names."""
    arrays, slices = safetensors.numpy.load(blob), dict[tuple[Any, ...], Any]()

    def decode(node: dict[str, Any]) -> Any:
        if "$array" in node and "offset" in node:
            # An array that was written once is read as one object, however often it occurs.
            pool, offset, shape = key = node["$array"], node["offset"], tuple(node["shape"])
            if key not in slices:
                slices[key] = arrays[pool][offset : offset + math.prod(shape)].reshape(shape)
            return slices[key]
        if "$array" in node:
            return arrays[node["$array"]]
        return member(node) if "$member" in node or "$policy" in node else node

    return peek(blob, decode)


def peek(blob: bytes, decode: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    """The JSON of a file, without its arrays or policies."""
    data_start = 8 + int.from_bytes(blob[:8], "little")
    header = json.loads(blob[8:data_start])
    structure = header["__metadata__"][STRUCTURE]
    if JSON_TENSOR in header:
        start, end = header[JSON_TENSOR]["data_offsets"]
        structure = blob[data_start + start : data_start + end]
    return json.loads(structure, object_hook=decode)
