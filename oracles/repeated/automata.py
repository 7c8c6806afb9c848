"""Opponents of finitely many states. Action 0 cooperates, and the last action defects."""

import itertools
import math
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from psro.envs.limits import check_range
from psro.oracles.repeated.base import Agent, Floats, Machine, Round, Stage

MAX_MEMORY = 8
MAX_TRANSITIONS = 2**20  # histories times joint actions

History = tuple[tuple[int, ...], ...]  # joint actions, oldest first


def automaton(stage: Stage, strategies: ArrayLike, successors: ArrayLike) -> Agent:
    """The agent of a `Machine`. `successors` may be anything that broadcasts to its shape."""
    mixtures, moves = np.asarray(strategies, np.float64), np.asarray(successors)
    if mixtures.ndim != 2 or not (mixtures.min() >= 0 and np.allclose(mixtures.sum(1), 1)):
        raise ValueError("a strategy must hold probabilities of 0 or more that sum to 1")
    full = len(mixtures), *stage.shape
    np.broadcast_to(moves, full)
    if moves.dtype.kind not in "iub" or moves.min() < 0 or moves.max() >= len(mixtures):
        raise ValueError(f"successors must be whole numbers from 0 to {len(mixtures) - 1}")
    moves = moves.astype(np.int64).reshape((1,) * (len(full) - moves.ndim) + moves.shape)

    def update(state: Array, seen: Round) -> Array:
        place = zip((state, *seen.actions), moves.shape, strict=True)
        return jnp.asarray(moves)[*(index if size > 1 else 0 for index, size in place)]

    machine = Machine(mixtures / mixtures.sum(1, keepdims=True), moves)
    return Agent(lambda _: 0, lambda x: jnp.asarray(machine.strategies)[x], update, machine=machine)


def count_histories(stage: Stage, memory: int, limit: int = MAX_TRANSITIONS) -> int:
    """How many histories of `memory` rounds there are. It refuses too many."""
    check_range("memory", memory, 0, MAX_MEMORY)
    profiles = math.prod(stage.shape)
    if memory and (size := profiles ** (memory + 1)) > limit:
        raise ValueError(
            f"a memory of {memory} takes {size:,} transitions in this game and the limit is "
            f"{limit:,}; use a shorter memory"
        )
    return int(profiles**memory)


def remembering(stage: Stage, memory: int, rule: Callable[[History], ArrayLike]) -> Agent:
    """An agent whose strategy is a plain Python `rule` of the last `memory` joint actions.

    Before the first round, everyone is taken to have played action 0.
    """
    states, profiles = count_histories(stage, memory), math.prod(stage.shape)
    histories = itertools.product(np.ndindex(stage.shape), repeat=memory)
    successors = np.arange(states * profiles).reshape(states, *stage.shape) % states
    return automaton(stage, np.array([rule(history) for history in histories]), successors)


def stationary(stage: Stage, seat: int, probabilities: Sequence[float] | None = None) -> Agent:
    """Plays one mixture for ever, by default the uniform one."""
    size = stage.shape[seat]
    mixture = np.full(size, 1 / size) if probabilities is None else np.asarray(probabilities)
    if len(mixture) != size:
        raise ValueError(f"probabilities needs a number for each of seat {seat}'s {size} actions")
    return _fixed(stage, mixture)


def always(stage: Stage, seat: int, action: int = 0) -> Agent:
    """Plays one action for ever; -1 is the last."""
    check_range("action", action, -1, stage.shape[seat] - 1)
    return _fixed(stage, np.eye(stage.shape[seat])[action])


def nash(stage: Stage, seat: int) -> Agent:
    """Plays its part of the stage game's equilibrium."""
    return _fixed(stage, stage.equilibrium[seat])


def maximin(stage: Stage, seat: int) -> Agent:
    """Plays the mixture that guarantees its security value."""
    return _fixed(stage, stage.security(seat).maximin)


def minimax(stage: Stage, seat: int) -> Agent:
    """Holds the other of two players to its security value."""
    if len(stage.shape) != 2:
        raise ValueError("it needs a game of two players; use adversary")
    return _fixed(stage, stage.security(1 - seat).minimax)


def tit_for_tat(stage: Stage, seat: int, noise: float = 0.0) -> Agent:
    """Cooperates, then copies the next seat's last action. With chance `noise`, acts at random."""
    size, copied = stage.shape[seat], (seat + 1) % len(stage.shape)
    if not 0 <= noise <= 1:
        raise ValueError(f"noise must be from 0 to 1, not {noise}")
    theirs = np.indices(stage.shape, sparse=True)[copied]
    return automaton(stage, (1 - noise) * np.eye(size) + noise / size, np.minimum(theirs, size - 1))


def tit_for_two_tats(stage: Stage, seat: int) -> Agent:
    """Defects when the others have failed to cooperate twice running."""
    offences = np.multiply.outer([1, 2, 2], _offended(stage, seat))
    return automaton(stage, np.eye(stage.shape[seat])[[0, 0, -1]], offences)


def grim(stage: Stage, seat: int) -> Agent:
    """Cooperates until another player does not, and then defects for ever."""
    angry = np.logical_or.outer([False, True], _offended(stage, seat))
    return automaton(stage, np.eye(stage.shape[seat])[[0, -1]], angry)


def pavlov(stage: Stage, seat: int) -> Agent:
    """Win-stay, lose-shift: moves to its next action after a payoff below its table's mean."""
    own, size = np.indices(stage.shape, sparse=True)[seat], stage.shape[seat]
    lost = stage.payoffs[seat] < stage.payoffs[seat].mean()
    return automaton(stage, np.eye(size), (own + lost) % size)


def random_memory(stage: Stage, seat: int, memory: int = 1, seed: int = 0) -> Agent:
    """Has a seeded random mixture for each history of the last `memory` joint actions."""
    check_range("seed", seed, 0, 2**32 - 1)
    rng, weights = np.random.RandomState(seed), np.full(stage.shape[seat], 0.5)
    return remembering(stage, memory, lambda _: rng.dirichlet(weights))


def _fixed(stage: Stage, mixture: Floats) -> Agent:
    return automaton(stage, mixture[None], 0)


def _offended(stage: Stage, seat: int) -> Floats:
    """For each joint action: did another player fail to cooperate?"""
    actions = np.indices(stage.shape, sparse=True)
    return np.asarray(sum(action for other, action in enumerate(actions) if other != seat)) > 0  # type: ignore[return-value]
