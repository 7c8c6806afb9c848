"""Colonel Blotto (Borel 1921), for any number of players."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from psro.envs.base import Chance, Observation, Step
from psro.envs.contest import takers, win_loss
from psro.envs.limits import check_players, check_range
from psro.envs.matrix import MatrixGame

MAX_COINS, MAX_FIELDS, MAX_ACTIONS = 1000, 20, 20_000


@dataclass(frozen=True)
class Blotto:
    """Colonel Blotto: all split their coins over the fields at once. Most fields taken wins."""

    coins: int = 10
    fields: int = 3
    players: int = 2
    max_steps: ClassVar[int] = 1
    constant_sum: ClassVar[bool] = True
    symmetric: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_range("coins", self.coins, 1, MAX_COINS)
        check_range("fields", self.fields, 2, MAX_FIELDS)
        check_players(self.players)
        if (actions := math.comb(self.coins + self.fields - 1, self.coins)) > MAX_ACTIONS:
            raise ValueError(
                f"the coins split in {actions:,} ways and the limit is {MAX_ACTIONS:,}; "
                "use fewer coins or fields"
            )

    @property
    def num_players(self) -> int:
        return self.players

    @cached_property
    def splits(self) -> NDArray[np.int32]:
        """The coins on each field [A, fields], in lexicographic order."""
        slots = self.coins + self.fields - 1  # for the coins, and the bars between the fields
        bars = np.array(list(itertools.combinations(range(slots), self.fields - 1)))
        return (np.diff(bars, prepend=-1, append=slots) - 1).astype(np.int32)

    def init(self, chance: Chance) -> Step:
        return Step((), jnp.ones(self.players, bool), jnp.zeros(self.players))

    def step(self, state: Any, actions: Array, chance: Chance) -> Step:
        taken = [takers([jnp.asarray(field)[a] for a in actions]) for field in self.splits.T]
        scores = [sum(fields, jnp.int32(0)) for fields in zip(*taken, strict=True)]
        return Step(state, jnp.zeros(self.players, bool), win_loss(scores), terminated=True)

    def observe(self, state: Any, player: Array) -> Observation:
        return Observation(jnp.ones(1, jnp.float32), jnp.ones(len(self.splits), bool))

    information_state = MatrixGame.information_state
