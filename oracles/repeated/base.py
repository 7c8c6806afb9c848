"""The interface: a learner is a function `(stage, seat, **settings)` that gives an `Agent`."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Stage(Protocol):
    """The game of one round. Every player is told the same solutions of it."""

    payoffs: Floats  # [players, n1, ..., nk]
    shape: tuple[int, ...]  # each player's number of actions

    @property
    def equilibrium(self) -> list[Floats]: ...

    def table(self, seat: int, paid: int | None = None) -> Floats:
        """What `seat`, or `paid`, earns: a row per action of `seat`, a column per the others'."""

    def security(self, seat: int) -> Security: ...


class Security(NamedTuple):
    value: float  # what a player can guarantee, even against a coalition
    maximin: Floats  # the mixture that does so
    minimax: Floats  # over the others' joint actions: it holds the player to that value


class Round(NamedTuple):
    """What a player sees after each round."""

    number: Array  # from 0
    actions: Array  # everyone's, [players]
    payoff: Array  # its own


class Machine(NamedTuple):
    """An agent of finitely many states, as tables. It starts in state 0."""

    strategies: Floats  # [states, actions]
    successors: NDArray[np.integer[Any]]  # [states, n1, ..., nk]; an axis of size 1 is ignored


class Review(NamedTuple):
    """Rare and costly work. Inside `update`, `vmap` would do it in every round and discard it."""

    due: Callable[[Any], Any]  # from the state after a round
    apply: Callable[[Any], Any]  # gives a state that is no longer due


class Agent(NamedTuple):
    """Pure functions over a pytree, for one match. They run under `jit` and `vmap`, in 64 bits."""

    init: Callable[[Array], Any]  # from a random key, the state
    strategy: Callable[[Any], Any]  # from the state, each action's probability
    update: Callable[[Any, Round], Any]
    review: Review | None = None
    report: Callable[[Any], Mapping[str, Any]] = lambda _: {}  # scalars for a run's metrics
    machine: Machine | None = None  # where there is one, the best reply to it can be computed


def flat(actions: Any, shape: tuple[int, ...], without: int | None = None) -> Any:
    """The number of a joint action, or of all but one player's: its column in `Stage.table`."""
    number = 0
    for seat, size in enumerate(shape):
        if seat != without:
            number = number * size + actions[seat]
    return number


def greedy(values: Array) -> Array:
    """Uniform over the best along the last axis."""
    best = values == values.max(-1, keepdims=True)
    return best / best.sum(-1, keepdims=True, dtype=jnp.float64)
