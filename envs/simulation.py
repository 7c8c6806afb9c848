"""A one-shot game that is known only through a payoff function, which may be noisy."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from psro.envs.limits import check_range
from psro.envs.tree import Floats, Ints

MAX_PLAYERS = 4000
MAX_ACTIONS = 100


class PayoffError(ValueError):
    """A function of the game returned something other than payoffs."""


@dataclass(frozen=True, eq=False)
class Simulation:
    """`payoffs` maps a joint action [players] to each player's payoff [players].

    With `batch`, it maps up to that many at once, [count, players] to [count, players]. If it has
    a parameter `rng`, that is a seeded NumPy generator.

    The rest is the truth, if it is known, and serves only to measure an answer.
    `deviation_payoffs` maps mixtures [players, actions] to what each action earns against the
    others' mixtures. `roles` labels each player. `graph[i, j]` says that j's action moves i's pay.
    """

    payoffs: Callable[..., ArrayLike]
    players: int
    actions: int
    _: KW_ONLY
    batch: int | None = None
    deviation_payoffs: Callable[[Floats], ArrayLike] | None = None
    roles: ArrayLike | None = None
    graph: ArrayLike | None = None

    def __post_init__(self) -> None:
        if not (callable(self.payoffs) and callable(self.deviation_payoffs or self.payoffs)):
            raise ValueError("payoffs and deviation_payoffs must be functions")
        check_size(self.players, self.actions)
        if self.batch is not None:
            _check_count("batch", self.batch, 1, 2**20)
        for name, shape in (("roles", (self.players,)), ("graph", (self.players,) * 2)):
            if (given := getattr(self, name)) is not None and np.shape(given) != shape:
                raise ValueError(
                    f"{name} must have the shape {list(shape)}, not {list(np.shape(given))}"
                )

    def query(self, joint: Ints, rng: np.random.Generator) -> Floats:
        """One call of `payoffs`, on joint actions [count, players]: as many as it takes at once."""
        given = (joint if self.batch else joint[0]).astype(int)
        paid = self.payoffs(given, rng=rng) if self._seeded else self.payoffs(given)
        return _checked("payoffs", paid, given.shape).reshape(joint.shape)

    def earned(self, profile: Floats) -> Floats:
        """The true deviation payoffs."""
        assert self.deviation_payoffs
        return _checked("deviation_payoffs", self.deviation_payoffs(profile.copy()), profile.shape)

    @cached_property
    def _seeded(self) -> bool:
        try:
            signature = inspect.signature(self.payoffs, annotation_format=Format.FORWARDREF)
        except ValueError:  # a compiled function has no signature
            return False
        return "rng" in signature.parameters


def check_size(players: int, actions: int) -> None:
    _check_count("players", players, 2, MAX_PLAYERS)
    _check_count("actions", actions, 2, MAX_ACTIONS)


def _check_count(name: str, value: int, low: int, high: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise ValueError(f"{name} must be one whole number, not {value!r:.60}")
    check_range(name, value, low, high)


def _checked(name: str, returned: ArrayLike, shape: tuple[int, ...]) -> Floats:
    try:
        paid = np.array(returned, np.float64)  # a copy: the function may fill one buffer each time
    except TypeError, ValueError:
        paid = None
    if paid is None or returned is None:
        raise PayoffError(
            f"{name} returned a {type(returned).__name__}; it must return numbers of the shape "
            f"{list(shape)}"
        )
    if paid.shape != shape:
        raise PayoffError(
            f"{name} returned the shape {list(paid.shape)}; it must return the shape {list(shape)}"
        )
    if not np.isfinite(paid).all():
        place = np.argwhere(~np.isfinite(paid))[0]
        raise PayoffError(
            f"{name} returned {paid[*place]} at {place.tolist()}; it must return finite numbers"
        )
    return paid
