"""The oracle interface: co-players in, a response out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from psro.envs import Env
from psro.envs.tree import Floats
from psro.oracles.lineup import Population
from psro.oracles.plans import Plans
from psro.oracles.policies import Policy


class TrainingError(RuntimeError):
    """Play or learning produced numbers that cannot be used."""


@dataclass(frozen=True)
class Task:
    """Find a policy for `seat` that does well against co-players drawn from `joint`."""

    env: Env
    seat: int
    populations: Sequence[Population]  # every seat's, this one's included
    joint: Floats  # an axis per co-player; they are drawn together, once per episode
    newest: tuple[int, ...]  # where each seat's latest response is in its population
    iteration: int = 1
    seed: tuple[int, ...] = (0,)  # distinct for every task of a run
    plans: Plans | None = None  # the tree, given only to an oracle that sets `needs_tree`
    profiles: Floats | None = None  # everyone's play, for an oracle that sets `per_sink`
    shared: bool = False  # the seats have one population

    @property
    def co_players(self) -> list[int]:
        return [seat for seat in range(len(self.populations)) if seat != self.seat]

    def rng(self) -> np.random.Generator:
        """A generator that starts from the same place at every call."""
        return np.random.default_rng(self.seed)


class Oracle(Protocol):
    """Responds in one call."""

    def __call__(self, task: Task, /) -> Policy: ...


class Report(NamedTuple):
    """How far a learner has come."""

    episodes: int
    steps: int
    curve: Floats  # mean returns, in the order of training


@runtime_checkable
class Learner(Protocol):
    """Responds in chunks, so that progress, interrupts and checkpoints work inside a response.

    Its state is made of dicts, lists, numbers and arrays. Where the chunks end must not change
    the result.
    """

    def budget(self, iteration: int, /) -> int:
        """The episodes that one response takes. It is finished once it has played them."""

    def init(self, task: Task, /) -> Any: ...

    def train(self, task: Task, state: Any, episodes: int, /) -> Any:
        """Make progress, by about `episodes` more episodes."""

    def report(self, state: Any, /) -> Report: ...

    def policy(self, task: Task, state: Any, /) -> Policy: ...
