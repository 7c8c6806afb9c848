"""What a run's checkpoint holds besides its policies."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError

from psro.errors import RunError
from psro.folders import storage
from psro.folders.archive import HISTORY, Archive, verified
from psro.metasolvers.base import Floats
from psro.reports.logs import Log


class History(NamedTuple):
    config: dict[str, Any]
    details: list[dict[str, Any]]  # of each iteration; all of the last, and a little of the others
    state: Any

    @property
    def shared(self) -> bool:
        return self.config.get("method.shared") == "true"

    def marginals(self, key: str, iteration: int = -1) -> list[Floats]:
        """Of the `answer`, or of the `meta_strategy` where the method has one."""
        details = self.details[iteration]
        packed = details.get(key, details.get("answer"))
        return list(packed.get("marginals", ())) if isinstance(packed, dict) else []

    def table(self) -> tuple[Floats, list[list[int]]] | None:
        """The last iteration's payoffs, and the numbers of the policies along each axis."""
        last, sizes = self.details[-1], list(map(len, self.marginals("answer")))
        if "graphs" in last:  # NeuPL's table leaves out the policies that repeat an earlier row
            firsts = (np.unique(graph, axis=0, return_index=True)[1] for graph in last["graphs"])
            return last["payoffs"], [sorted(own.tolist()) for own in firsts]
        match self.state:
            case {"state": {"table": {"payoffs": payoffs}}} | {"table": [payoffs, *_]} if sizes:
                # A checkpoint within an iteration has rows that are not yet filled.
                return payoffs[:, *map(slice, sizes)], [list(range(size)) for size in sizes]
        return None


def read(log: Log) -> History | None:
    """From the newest checkpoint, if it holds an iteration."""

    def checkpoint(path: Path) -> tuple[History, int]:
        contents, details = storage.loads_data(verified(path)), list[dict[str, Any]]()
        for name in contents["history"]:
            for _, latest in storage.loads_data(verified(log.path / HISTORY / Path(name).name)):
                details[-1:] = [*map(_thinned, details[-1:]), latest]
        return History(log.config, details, contents["state"]), len(details) - 1

    try:
        past = Archive(log.path).newest(checkpoint)
    except (KeyError, TypeError, SafetensorError) as error:
        raise RunError(f"its checkpoint is not as psro writes them: {error!r}") from None
    return past if past and past.details else None


def _thinned(details: dict[str, Any]) -> dict[str, Any]:
    """Without the joint distributions, which would soon fill the memory."""
    kept = {"curves": details.get("curves", ())}
    for key in ("meta_strategy", "answer"):
        if isinstance(packed := details.get(key), dict) and "marginals" in packed:
            kept[key] = {"marginals": packed["marginals"]}
    return kept
