"""An episode in words, for a person who plays it. Nothing here runs under `jit`."""

import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np

from psro.envs.base import Observation

FEW = 40  # features that are listed with their zeros


class Narrator:
    """For any game: its own `describe`, `action_name` and `reveal`, as far as it has them."""

    def __init__(self, env: Any) -> None:
        self.env = env

    def describe(self, state: Any, player: int, seen: Observation) -> str:
        """What an acting `player` knows, and nothing else."""
        for hook in ("describe", "information_state"):
            if hasattr(self.env, hook):
                return str(getattr(self.env, hook)(state, player))
        return _features(np.asarray(seen.features, float))

    def action_name(self, state: Any, player: int, action: int) -> str:
        return str(getattr(self.env, "action_name", lambda *_: action)(state, player, action))

    def reveal(self, state: Any, seen: Observation) -> str:
        """How the episode ended, with all that was hidden. `seen` is what seat 0 observes."""
        return str(getattr(self.env, "reveal", lambda _: "")(state))


def by_seat(values: Iterable[object]) -> str:
    return ", ".join(f"seat {seat} {value}" for seat, value in enumerate(values))


def spaced(values: Iterable[object]) -> str:
    return " ".join(map(str, values))


def _features(features: Any) -> str:
    if features.ndim == 2 or features.size <= FEW:
        rows = features if features.ndim == 2 else [features.ravel()]
        return "You observe:\n" + "\n".join(spaced(f"{x:2.3g}" for x in row) for row in rows)
    places = map(tuple, np.argwhere(features))
    entries = (f"{','.join(map(str, at))}={features[at]:.3g}" for at in places)
    return textwrap.fill(f"You observe, apart from zeros: {spaced(entries)}", 100)
