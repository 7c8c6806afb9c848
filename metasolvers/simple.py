"""Meta-solvers that do not look at the payoffs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from psro.metasolvers.base import MetaGame, Solution


@dataclass(frozen=True)
class Uniform:
    """Every response so far, equally: fictitious play."""

    def __call__(self, game: MetaGame, warm_start: Any = None) -> Solution:
        return Solution.product(game, game.counts)


@dataclass(frozen=True)
class Last:
    """The latest responses alone: self-play."""

    def __call__(self, game: MetaGame, warm_start: Any = None) -> Solution:
        latest = [np.arange(n) == newest for n, newest in zip(game.shape, game.newest, strict=True)]
        return Solution.product(game, latest)
