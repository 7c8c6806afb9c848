"""AWESOME: adapt when everybody is stationary, otherwise move to equilibrium.

Conitzer and Sandholm. Every test reads public play alone, so copies restart together.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from psro.oracles.repeated.base import Agent, Floats, Review, Round, Stage

EPOCHS = 512  # the last begins after more than 10^13 rounds
EQUILIBRIUM, LEAVING, ADAPTING = range(3)  # LEAVING is the first epoch of adapting
# The proofs need each action to have some chance when it starts to adapt. The rest of the chance
# goes to the best response so far, as a wrong start costs many epochs and a restart.
LOTTERY = 0.01


class Schedule(NamedTuple):
    """Entry t - 1 is epoch t's."""

    rounds: Any
    equilibrium: Any  # how far frequencies may lie from the equilibrium
    stationary: Any  # and from those of the epoch before


def schedule(actions: int, power: float = 1.0) -> Schedule:
    """A valid schedule for players who have `actions` in all.

    By Chebyshev, epoch t's test errs with chance 1 - 2^(-1/t^2) at most, so all pass with chance
    2^(-pi^2/6) or more.
    """
    t = np.arange(1.0, EPOCHS + 1)
    rounds = np.ceil(actions * (t + 2) ** (2 * power) / (1 - 2 ** (-1 / t**2)))
    return Schedule(
        np.minimum(rounds, 2**62).astype(np.int64), (t + 2) ** -power, (t + 1) ** -power
    )


class State(NamedTuple):
    mode: Any
    action: Any  # played while adapting
    drawing: Any  # whether the next round draws that action anew
    epoch: Any  # from 0
    left: Any  # rounds, of this epoch
    counts: Array  # [players, actions], in this epoch
    previous: Array  # the frequencies of the last
    restarts: Any


def awesome(stage: Stage, seat: int, power: float = 1.0) -> Agent:
    """Plays an equilibrium with copies of itself, and a best response to stationary players.

    Its thresholds shrink as epoch^-power.
    """
    if not 1 <= power <= 4:
        raise ValueError(f"power must be from 1 to 4, not {power}")
    players, width, size = len(stage.shape), max(stage.shape), stage.shape[seat]
    epochs = schedule(sum(stage.shape), power)
    target: Floats = np.stack([np.pad(x, (0, width - len(x))) for x in stage.equilibrium])
    margin = players * width * np.ptp(stage.payoffs[seat])

    def init(_: Array) -> State:
        blank = jnp.zeros((players, width))
        return State(EQUILIBRIUM, 0, False, 0, epochs.rounds[0], blank, blank, 0)

    def strategy(state: State) -> Array:
        pure = jnp.arange(size) == state.action
        pure = jnp.where(state.drawing, (1 - LOTTERY) * pure + LOTTERY / size, pure)
        return jnp.where(state.mode == EQUILIBRIUM, target[seat, :size], pure)

    def update(state: State, seen: Round) -> State:
        counts = state.counts + (jnp.arange(width) == seen.actions[:, None])
        return state._replace(
            action=seen.actions[seat], drawing=False, left=state.left - 1, counts=counts
        )

    def end_epoch(state: State) -> State:
        rounds, near, steady = map(jnp.asarray, epochs)
        frequencies, t = state.counts / rounds[state.epoch], state.epoch
        leaves = (state.mode == EQUILIBRIUM) & (jnp.abs(frequencies - target).max() > near[t])
        moved = jnp.abs(frequencies - state.previous).max() > steady[t]
        restarts = (state.mode == ADAPTING) & moved

        earned = jnp.asarray(np.moveaxis(stage.payoffs[seat], seat, -1))
        for other in (other for other in range(players) if other != seat):
            earned = jnp.tensordot(frequencies[other, : stage.shape[other]], earned, 1)
        better = earned.max() - earned[state.action] > margin * steady[t + 1]
        stays = (state.mode == EQUILIBRIUM) | restarts
        following = jnp.where(restarts, 0, t + 1)
        return State(
            mode=jnp.where(leaves, LEAVING, jnp.where(stays, EQUILIBRIUM, ADAPTING)),
            action=jnp.where(leaves | better, earned.argmax(), state.action),
            drawing=leaves,
            epoch=following,
            left=rounds[following],
            counts=jnp.zeros_like(frequencies),
            previous=frequencies,
            restarts=state.restarts + restarts,
        )

    def report(state: State) -> dict[str, Any]:
        adapting = state.mode != EQUILIBRIUM
        return {"epoch": state.epoch + 1, "restarts": state.restarts, "adapting": adapting}

    return Agent(init, strategy, update, Review(lambda state: state.left == 0, end_epoch), report)
