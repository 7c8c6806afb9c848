"""Games of one simultaneous move."""

import copy
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from psro.envs.base import Chance, Observation, Step

MAX_PROFILES = 4_000_000
HANDS = ("Rock", "Paper", "Scissors")


class MatrixGame:
    """A table `[players, n1, ..., nk]`, or the row player's matrix in a zero-sum game."""

    max_steps = 1
    names: list[list[str]] | None = None  # of each player's actions
    _shows_seat = True

    def __init__(self, payoffs: ArrayLike) -> None:
        try:
            table = np.array(payoffs, np.float64)
        except TypeError, ValueError:
            raise ValueError("payoffs must be numbers, in rows of equal length") from None
        if table.ndim == 2:
            table = np.stack([table, -table])
        if table.ndim < 3 or len(table) != table.ndim - 1 or table.size == 0:
            raise ValueError(
                f"payoffs must be one matrix, or have the shape [players, n1, ..., nk] with k "
                f"players; this is {list(table.shape)}"
            )
        if not np.isfinite(table).all():
            raise ValueError("payoffs must be finite numbers")
        _check_size(table[0].size)
        self.payoffs = table
        self.num_players = len(table)
        self.constant_sum = bool(np.ptp(table.sum(0)) <= 1e-9 * np.ptp(table))

    @property
    def symmetric(self) -> bool:
        table, seats = self.payoffs, np.arange(self.num_players)
        if len(set(table.shape[1:])) > 1:
            return False
        # Swaps of seat 0 with each other seat generate every permutation.
        swaps = (np.where(seats == other, 0, seats + other * (seats == 0)) for other in seats[1:])
        tolerance = 1e-9 * np.ptp(table)
        return all(np.abs(table[s].transpose(0, *1 + s) - table).max() <= tolerance for s in swaps)

    def named(self, names: Sequence[Sequence[str]]) -> MatrixGame:
        """The same game, with names for each player's actions."""
        if tuple(map(len, names)) != self.payoffs.shape[1:]:
            raise ValueError(f"the players need {list(self.payoffs.shape[1:])} names")
        game = copy.copy(self)
        game.names = list(map(list, names))
        return game

    def anonymous(self) -> MatrixGame:
        """The same game, in which every seat observes what seat 0 does."""
        game = copy.copy(self)
        game._shows_seat = False
        return game

    def init(self, chance: Chance) -> Step:
        return Step((), jnp.ones(self.num_players, bool), jnp.zeros(self.num_players))

    def step(self, state: Any, actions: Array, chance: Chance) -> Step:
        rewards = jnp.asarray(self.payoffs)[:, *actions]
        return Step(state, jnp.zeros(self.num_players, bool), rewards, terminated=True)

    def observe(self, state: Any, player: Array) -> Observation:
        counts = self.payoffs.shape[1:]
        seat = jnp.arange(self.num_players) == player * self._shows_seat
        legal = jnp.arange(max(counts)) < jnp.array(counts)[player]
        return Observation(seat.astype(jnp.float32), legal)

    def information_state(self, state: Any, player: int) -> str:
        """OpenSpiel's string for what `player` knows."""
        return f"Observing player: {player}. Non-terminal"


def rock_paper_scissors(actions: int = 3) -> MatrixGame:
    """Rock-paper-scissors of any size: an action beats the half of the circle before it."""
    if actions < 3:
        raise ValueError(f"actions must be 3 or more, not {actions}")
    _check_size(actions**2)
    ahead = np.subtract.outer(np.arange(actions), np.arange(actions)) % actions
    game = MatrixGame(np.sign(actions - 2 * ahead) * (ahead > 0))
    return game.named([HANDS] * 2) if actions == 3 else game


def random_matrix(
    actions: int = 10, players: int = 2, zero_sum: bool = True, seed: int = 0
) -> MatrixGame:
    """A game with seeded Gaussian payoffs."""
    if actions < 1 or not 2 <= players <= 20 or seed < 0:
        raise ValueError("actions must be 1 or more, players from 2 to 20, and seed 0 or more")
    _check_size(actions**players)
    # NumPy keeps this generator's stream fixed, so a seed names the same game in every release.
    table = np.random.RandomState(seed).standard_normal((players, *[actions] * players))
    return MatrixGame(table - table.mean(0) if zero_sum else table)


def _check_size(profiles: int) -> None:
    if profiles > MAX_PROFILES:
        raise ValueError(
            f"the game has {profiles:,} joint actions and the limit is {MAX_PROFILES:,}; "
            "use fewer actions or players"
        )
