"""The method interface: `init` and `step` over a state that a checkpoint can hold."""

import time
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from psro.envs import Env
from psro.metasolvers import MetaSolver
from psro.mixture import Mixture, unpack
from psro.oracles import Learner, Oracle, Plans, Policy
from psro.oracles.sharding import agreed
from psro.payoffs import Estimator

MAX_STEP_SECONDS = 1.0  # a step that has taken this long begins no further phase


@dataclass(frozen=True)
class Setup:
    """The parts that a config names, built."""

    env: Env
    metasolver: MetaSolver
    eval_metasolver: MetaSolver | None
    oracle: Oracle | Learner
    payoffs: Estimator
    plans: Plans | None  # the tree, where the game has one
    seed: int
    step_seconds: float  # about how long a step may keep the runner waiting
    held_out: Mapping[str, Mixture] = field(default_factory=dict)  # opponents to measure against
    # Each seat's first policies, if the config names any and the method sets `takes_start`.
    start: Callable[[], list[list[Policy]] | None] = lambda: None


@dataclass(frozen=True)
class GameSetup:
    """All that a `standalone` method is given. It checks the game itself, with a ValueError."""

    env: Any
    seed: int
    step_seconds: float


class Progress(NamedTuple):
    """A step that ended inside an iteration."""

    activity: str
    fraction: float  # of that activity
    episodes: int  # of training, in the whole run


class Iteration(NamedTuple):
    """A step that finished an iteration. The run folder keeps all of it.

    `details` holds `joined`, each seat's new policies, and `answer`, a `pack`ed distribution over
    all that have joined so far. A method whose members change gives whole `populations` in place
    of `joined`. It may add other keys. A standalone method gives the `kind` of its `answer`.
    """

    metrics: dict[str, Any]
    details: dict[str, Any]


class Method(Protocol):
    """Built as `Method(setup, **settings)`. A step never changes the state that it is given.

    A class with `standalone = True` has no population, and its game need not be an `Env`. It is
    built from a `GameSetup`, and its `headlines` are the metrics to print.

    The runner adds `total_episodes` and `total_steps` to metrics that hold `episodes` and `steps`.
    An optional `get_counters(state)` gives those metrics between iterations too, with the work
    under way, so that a limit on a total can end a run inside an iteration.
    """

    def init(self) -> Any: ...

    def step(self, state: Any, /) -> tuple[Any, Progress | Iteration]:
        """Do a moment's work. The first iteration to finish is number 0."""

    def episodes_after(self, state: Any, iteration: int, /) -> int:
        """The training episodes by the end of `iteration`: exact for the next, else a forecast."""

    def save(self, state: Any, /) -> Any:
        """The state as dicts, lists, numbers, arrays and policies."""

    def restore(self, saved: Any, changed: Set[str], /) -> Any:
        """The state again. `changed` names the config's sections that differ since the save."""


class Answer(Protocol):
    """A standalone method's. It is built as `ANSWERS[kind](game, **details["answer"])`."""

    def evaluate(self) -> dict[str, Any]:
        """Its measures, afresh, under the keys of the metrics."""


def answer(env: Env, iterations: Sequence[Iteration]) -> Mixture:
    """The answer of the last of `iterations`."""
    populations: list[list[Policy]] = [[] for _ in range(env.num_players)]
    for _, details in iterations:
        if "populations" in details:
            populations = list(map(list, details["populations"]))
        for members, new in zip(populations, details.get("joined", ()), strict=False):
            members += new
    return Mixture(env, populations, *unpack(iterations[-1].details["answer"]))


def is_step_overdue(start: float) -> bool:
    """Whether a step that began at the `perf_counter` value `start` should return to the runner."""
    return bool(agreed(time.perf_counter() - start > MAX_STEP_SECONDS))


def require_zero_sum(setup: Setup, alternative: str = "") -> None:
    """A game that does not say whether it is constant-sum is given the benefit of the doubt."""
    if setup.env.num_players != 2 or not getattr(setup.env, "constant_sum", True):
        raise ValueError(
            f"it needs {alternative}a constant-sum game of two players; use method=psro with "
            "metasolver=cce"
        )
