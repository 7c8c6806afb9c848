"""Opponents that remember the whole match."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array

from psro.envs.limits import check_range
from psro.oracles.repeated.automata import MAX_TRANSITIONS, stationary
from psro.oracles.repeated.base import Agent, Round, Stage, flat, greedy

FORGETTING = 0.1  # of an adversary's forecast, at each visit


def fictitious_play(stage: Stage, seat: int) -> Agent:
    """Plays a best response to all of the others' past play."""

    def update(totals: Array, seen: Round) -> Array:
        return totals + jnp.asarray(stage.table(seat).T)[flat(seen.actions, stage.shape, seat)]

    return Agent(lambda _: jnp.zeros(stage.shape[seat]), greedy, update)


def adversary(stage: Stage, seat: int, victim: int | None = None) -> Agent:
    """Learns what follows each joint action, and plays what hurts `victim` (the first other seat).

    It forgets quickly, so it keeps up with a learner that changes.
    """
    victim = int(seat == 0) if victim is None else victim
    check_range("victim", victim, 0, len(stage.shape) - 1)
    # In a large game it keeps a single forecast.
    profiles = math.prod(stage.shape)
    contexts = profiles if profiles * stage.shape[seat] <= MAX_TRANSITIONS else 1

    def update(state: tuple[Array, Array], seen: Round) -> tuple[Array, Array]:
        harm, last = state
        done = jnp.asarray(-stage.table(seat, victim).T)[flat(seen.actions, stage.shape, seat)]
        harm = harm.at[last].add(FORGETTING * (done - harm[last]))
        return harm, flat(seen.actions, stage.shape) % contexts

    return Agent(
        lambda _: (jnp.zeros((contexts, stage.shape[seat])), 0),
        lambda state: greedy(state[0][state[1]]),
        update,
    )


def settling(
    stage: Stage, seat: int, after: int = 1000, probabilities: Sequence[float] | None = None
) -> Agent:
    """An adversary for `after` rounds, and stationary from then on."""
    check_range("after", after, 0, 10**12)
    early, late = adversary(stage, seat), stationary(stage, seat, probabilities)

    def strategy(state: tuple[Any, Array]) -> Array:
        return jnp.where(state[1] < after, early.strategy(state[0]), late.strategy(0))

    return Agent(
        lambda key: (early.init(key), 0),
        strategy,
        lambda state, seen: (early.update(state[0], seen), seen.number + 1),
    )
