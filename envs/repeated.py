"""A matrix game played a set number of times."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from psro.envs.base import Chance, Observation, Step
from psro.envs.limits import check_choice, check_range
from psro.envs.matrix import HANDS, MatrixGame, rock_paper_scissors
from psro.envs.packing import seen_from

Stage = Literal[
    "prisoners_dilemma", "stag_hunt", "chicken", "matching_pennies", "rock_paper_scissors", "levers"
]
MAX_ROUNDS, MAX_FEATURES = 1000, 1024


def _mirrored(row: list[list[int]]) -> Any:
    return [row, np.transpose(row)]


# The payoffs, and the actions' names in OpenSpiel's strings.
STAGES = {
    "prisoners_dilemma": (_mirrored([[3, 0], [4, 1]]), ("Cooperate", "Defect")),
    "stag_hunt": (_mirrored([[2, 0], [1, 1]]), ("Stag", "Hare")),
    "chicken": (_mirrored([[0, 4], [1, 3]]), ("Dare", "Chicken")),
    "matching_pennies": ([[1, -1], [-1, 1]], ("Heads", "Tails")),
    "rock_paper_scissors": (rock_paper_scissors().payoffs, HANDS),
    "levers": ([np.diag([1, 1, 1, 1, 0.9])] * 2, tuple("ABCDE")),
}


class State(NamedTuple):
    histories: tuple[Array, ...]  # each player's actions, one-hot and end to end, newest first
    played: Array


@dataclass(frozen=True)
class RepeatedGame:
    """A repeated matrix game, paid each round. Players see the last `recall` rounds, or all."""

    payoffs: Stage | Sequence[Any] = field(default="prisoners_dilemma", hash=False)
    rounds: int = 5
    recall: int | None = None

    def __post_init__(self) -> None:
        if isinstance(self.payoffs, str):
            check_choice("payoffs, unless a table,", self.payoffs, Stage)
        else:  # as lists, which compare as a whole and go into a config
            object.__setattr__(self, "payoffs", self.stage.payoffs.tolist())
        check_range("rounds", self.rounds, 1, MAX_ROUNDS)
        if self.recall is not None:
            check_range("recall, unless null for every round,", self.recall, 1, MAX_ROUNDS)
        if (size := self.num_players * self._memory * self._actions) > MAX_FEATURES:
            raise ValueError(
                f"the remembered rounds take {size:,} features and the limit is "
                f"{MAX_FEATURES:,}; use fewer rounds or a shorter recall"
            )

    @cached_property
    def stage(self) -> MatrixGame:
        if not isinstance(self.payoffs, str):
            return MatrixGame(self.payoffs)
        payoffs, names = STAGES[self.payoffs]
        return MatrixGame(payoffs).named([names] * 2)

    @property
    def num_players(self) -> int:
        return self.stage.num_players

    @property
    def max_steps(self) -> int:
        return self.rounds

    @property
    def constant_sum(self) -> bool:
        return self.stage.constant_sum

    @property
    def symmetric(self) -> bool:
        # With more players, a policy can tell its left neighbour from its right.
        first, second, *others = self.stage.payoffs
        return not others and np.array_equal(first, second.T)

    @property
    def _actions(self) -> int:
        return max(self.stage.payoffs.shape[1:])

    @property
    def _memory(self) -> int:
        return min(self.recall or self.rounds, self.rounds - 1)

    def init(self, chance: Chance) -> Step:
        blank = jnp.zeros(self._memory * self._actions, bool)
        state = State((blank,) * self.num_players, jnp.int32(0))
        return self.stage.init(chance)._replace(state=state)

    def step(self, state: State, actions: Array, chance: Chance) -> Step:
        histories = tuple(
            jnp.concatenate([jnp.arange(self._actions) == action, history])[: len(history)]
            for action, history in zip(actions, state.histories, strict=True)
        )
        state = State(histories, state.played + 1)
        rewards = self.stage.step((), actions, chance).rewards
        return Step(state, jnp.ones(self.num_players, bool), rewards, state.played == self.rounds)

    def observe(self, state: State, player: Array) -> Observation:
        parts = seen_from(player, state.histories)
        if self.recall is None or self.rounds == 1:
            parts.append(state.played[None].astype(jnp.float32) * (1 / self.rounds))
        features = jnp.concatenate(parts, dtype=jnp.float32)
        return Observation(features, self.stage.observe((), player).legal)

    def information_state(self, state: State, player: int) -> str:
        """OpenSpiel's string for what `player` knows: under `recall`, its observation string."""
        names = self.stage.names[0] if self.stage.names else range(self._actions)
        actions = (np.flatnonzero(history) % self._actions for history in state.histories)
        rounds = ["".join(f"{names[a]} " for a in joint) for joint in zip(*actions, strict=True)]
        return "".join(rounds if self.recall else (f"{joint};" for joint in reversed(rounds)))
