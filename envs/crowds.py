"""The built-in mean-field games."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import jax.numpy as jnp
import numpy as np
from jax import Array

from psro.envs.limits import check_choice, check_range
from psro.envs.mean_field import MAX_HORIZON
from psro.envs.tree import Floats

MAX_SIZE = 1_000_000
RewardFunction = Literal["coop", "dom", "biased_indirect_rps"]


@dataclass(frozen=True)
class _Ring:
    """Actions 0, 1 and 2 move by -1, 0 and +1 round a ring, and noise then does the same."""

    size: int = 10
    horizon: int = 10
    num_actions: ClassVar[int] = 3

    def __post_init__(self) -> None:
        check_range("size", self.size, 2, MAX_SIZE)
        check_range("horizon", self.horizon, 1, MAX_HORIZON)

    def transition(
        self, state: Array, action: Array, crowd: Array, step: Array
    ) -> tuple[Array, ...]:
        return (state + action - 1 + jnp.arange(-1, 2)) % self.size, jnp.full(3, 1 / 3)

    def effort(self, action: Array) -> Array:
        return jnp.abs(action - 1) / self.size


@dataclass(frozen=True)
class CrowdModelling(_Ring):
    """Mean-field: all want to be near the middle of a ring, and away from each other."""

    def initial_crowd(self) -> Floats:
        return np.full(self.size, 1 / self.size)

    def reward(self, state: Array, action: Array, crowd: Array, step: Array) -> Array:
        middle = self.size // 2
        nearness = 1 - jnp.abs(state - middle) / middle
        return nearness - self.effort(action) - jnp.log(crowd[state] + 1e-25)


@dataclass(frozen=True)
class Trendsetting(_Ring):
    """Mean-field, not monotone: all want to be one place ahead of the crowd on a ring.

    A player gains by the density of the crowd just behind, and loses `shame` times that just ahead.
    """

    shame: float = 0.5

    def initial_crowd(self) -> Floats:
        return 1.0 * (np.arange(self.size) == 0)

    def reward(self, state: Array, action: Array, crowd: Array, step: Array) -> Array:
        behind, ahead = crowd[(state - 1) % self.size], crowd[(state + 1) % self.size]
        return self.size * (behind - self.shame * ahead) - self.effort(action)


@dataclass(frozen=True)
class MeanFieldNormalForm:
    """Mean-field, not monotone: one choice of three, paid by the shares of all three.

    All begin in state 3. The action names the next state, where step 1 pays.
    """

    reward_function: RewardFunction = "coop"
    horizon: ClassVar[int] = 2
    num_actions: ClassVar[int] = 3

    def __post_init__(self) -> None:
        check_choice("reward_function", self.reward_function, RewardFunction)

    def initial_crowd(self) -> Floats:
        return np.eye(4)[3]

    def transition(
        self, state: Array, action: Array, crowd: Array, step: Array
    ) -> tuple[Array, int]:
        return action, 1

    def reward(self, state: Array, action: Array, crowd: Array, step: Array) -> Array:
        a, b, c, _ = crowd
        if self.reward_function == "coop":
            punishment = 200 / 9 * (a - c) * c
            paid = [10 * a - 20 * b - punishment, 20 * (a - b) - 2380 * c, 10 * punishment]
        elif self.reward_function == "dom":
            paid = [a + c, b, a + c - 0.25]
        else:
            paid = [0.5 * b - 0.3 * c, 0.3 * c - 0.7 * a, 0.7 * a - 0.5 * b]
        return jnp.array([*paid, 0])[state]
