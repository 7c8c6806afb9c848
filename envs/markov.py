"""Tabular Markov games: two players, zero-sum, a fixed number of simultaneous moves.

Axes: H steps, S states, A and B the players' actions.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from psro.envs.limits import check_range

Floats = NDArray[np.float64]
MAX_HORIZON, MAX_ACTIONS = 1000, 32
MAX_TRANSITIONS = 2**25  # entries of the table
MAX_DECISIONS = 2**22  # H S A B


class Visits(NamedTuple):
    """One step of many episodes: a row for each state and pair of actions that occurred."""

    cells: tuple[NDArray[np.intp], ...]  # the state, the first player's action, the second's
    rewards: Floats
    arrivals: NDArray[np.int64]  # [rows, S]: how often each state followed


class MarkovGame:
    """The first player's `rewards` [S, A, B], and the chances of `transitions` [S, A, B, S].

    Either may have a first axis of `horizon` steps. `start` is a state, or a chance for each.
    """

    num_players, constant_sum = 2, True

    def __init__(
        self, rewards: ArrayLike, transitions: ArrayLike, horizon: int, start: ArrayLike = 0
    ) -> None:
        paid, moves = _numbers("rewards", rewards), _numbers("transitions", transitions)
        paid, moves = (
            paid[None] if paid.ndim == 3 else paid,
            moves[None] if moves.ndim == 4 else moves,
        )
        if paid.ndim != 4 or not paid.size or moves.shape[1:] != (*paid.shape[1:], paid.shape[1]):
            raise ValueError(
                "rewards must have the shape [states, actions, actions] and transitions [states, "
                f"actions, actions, states]; these are {np.shape(rewards)} and "
                f"{np.shape(transitions)}"
            )
        if not isinstance(horizon, int | np.integer) or {len(paid), len(moves)} - {1, horizon}:
            raise ValueError(
                f"horizon must be a whole number, the length of any axis of steps; got {horizon}"
            )
        self.horizon, self.shape, layers = int(horizon), paid.shape[1:], max(len(paid), len(moves))
        _check_size(self.horizon, self.shape, layers)
        # The first axis has a layer for each step, or one for all.
        self.rewards = np.broadcast_to(paid, (layers, *self.shape))
        moves = _distributions("transitions", moves)
        self.transitions = np.broadcast_to(moves, (layers, *moves.shape[1:]))
        self.reward_range = float(paid.min()), float(paid.max())
        first, states = _numbers("start", start), self.shape[0]
        first = first if first.ndim else 1.0 * (np.arange(states) == first)
        if first.shape != (states,) or not first.any():
            raise ValueError(f"start must be a state from 0 to {states - 1}, or a chance for each")
        self.start = _distributions("start", first)

    def layer(self, step: int) -> int:
        return step % len(self.rewards)

    def play(self, joint: Floats, episodes: int, rng: np.random.Generator) -> Iterator[Visits]:
        """Each step of `episodes` under a `joint` policy [H, S, A, B].

        Episodes that are in one state are drawn together, so their number costs nothing.
        """
        present = rng.multinomial(episodes, self.start)
        for step, policy in enumerate(joint):
            taken = rng.multinomial(present, policy.reshape(len(policy), -1)).reshape(self.shape)
            cells, layer = taken.nonzero(), self.layer(step)
            arrivals = rng.multinomial(taken[cells], self.transitions[layer][cells])
            yield Visits(cells, self.rewards[layer][cells], arrivals)
            present = arrivals.sum(0)

    def values(self, policies: Sequence[Floats]) -> tuple[float, float, float]:
        """The first player's return under `policies` [H, S, A] and [H, S, B]: if the second
        responds as best it can, as they stand, and if the first responds.
        """
        values = np.zeros((3, self.shape[0]))
        for step in reversed(range(self.horizon)):
            first, second, layer = policies[0][step], policies[1][step], self.layer(step)
            ahead = np.moveaxis(self.transitions[layer] @ values.T, -1, 0)
            low, own, high = self.rewards[layer] + ahead
            values = np.stack(
                [
                    np.einsum("sa,sab->sb", first, low).min(1),
                    np.einsum("sa,sab,sb->s", first, own, second),
                    np.einsum("sab,sb->sa", high, second).max(1),
                ]
            )
        low, own, high = (values @ self.start).tolist()
        return low, own, high


def random_markov(
    states: int = 10, actions: int = 3, horizon: int = 5, branching: int = 3, seed: int = 0
) -> MarkovGame:
    """A seeded Markov game, for method=nash_vi. A move pays from 0 to 1, and leads to one of
    `branching` states.
    """
    if min(states, actions, branching) < 1 or not 0 <= seed < 2**32:
        raise ValueError("states, actions and branching must be 1 or more, and seed 0 to 2^32 - 1")
    shape = states, actions, actions
    _check_size(horizon, shape, 1)
    # NumPy keeps this generator's stream fixed, so a seed names the same game in every release.
    rng = np.random.RandomState(seed)
    rewards, moves = rng.random_sample(shape), np.zeros((*shape, states))
    successors = rng.random_sample(moves.shape).argsort(-1)[..., :branching]
    np.put_along_axis(moves, successors, rng.dirichlet(np.ones(successors.shape[-1]), shape), -1)
    return MarkovGame(rewards, moves, horizon)


def _numbers(name: str, given: Any) -> Floats:
    try:
        array = np.array(given, np.float64)
    except TypeError, ValueError:
        raise ValueError(f"{name} must be numbers, in rows of equal length") from None
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite numbers")
    return array


def _distributions(name: str, chances: Floats) -> Floats:
    totals = chances.sum(-1, keepdims=True)
    if (wrong := (np.abs(totals[..., 0] - 1) > 1e-5) | (chances.min(-1) < 0)).any():
        cell = np.argwhere(wrong)[0].tolist()[len(chances) == 1 :]
        raise ValueError(f"the chances in {name}{cell or ''} must be 0 or more, and sum to 1")
    return chances / totals


def _check_size(horizon: int, shape: tuple[int, ...], layers: int) -> None:
    states, rows, columns = shape
    check_range("horizon", horizon, 1, MAX_HORIZON)
    check_range("a player's number of actions", max(rows, columns), 1, MAX_ACTIONS)
    for what, size, limit in (
        ("transitions", layers * states * rows * columns * states, MAX_TRANSITIONS),
        ("joint actions over all steps", horizon * states * rows * columns, MAX_DECISIONS),
    ):
        if size > limit:
            raise ValueError(
                f"the game has {size:,} {what} and the limit is {limit:,}; use fewer states, "
                "actions or steps"
            )
