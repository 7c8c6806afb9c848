"""CMLeS: convergence with model learning and safety, after Chakraborty and Stone.

Axes: S histories of `memory` joint actions, newest in the last digit; A own actions; B the
others' joint actions.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import rel_entr

from psro.oracles.repeated.automata import count_histories
from psro.oracles.repeated.base import Agent, Review, Round, Stage, flat

FIRST_EPOCH = 1024  # rounds. Each later epoch doubles the length of the match
SIGNALS = 5  # an epoch. A player of bounded memory follows each with chance 1/4 at most
PERIOD = 64  # rounds between plans, except during signals
SWEEPS = 64  # of value iteration; a plan looks about half as many rounds ahead
MAX_TRANSITIONS = 2**16


class State(NamedTuple):
    history: Any
    recent: Array  # [PERIOD]: each round since the last plan, as its history and joint action
    pending: Any  # how many those are
    # The rest changes only with a plan.
    strategies: Array  # [S, A]
    lasts: Any  # for how many rounds
    played: Any  # rounds before it
    counts: Array  # [2, S, B]: what the others did in the last epoch, and in this one
    memory: Any  # that the others seem to have
    among_copies: Any  # whether everyone has followed every signal
    surplus: Any  # expected payoff above the security value, summed over the match
    cautious: Any  # whether it has lost too much, and plays maximin


def cmles(stage: Stage, seat: int, memory: int = 2, risk: float = 2.0) -> Agent:
    """Plays an equilibrium with copies of itself, exploits players of bounded `memory`, is safe.

    In t rounds it gives up about `risk` sqrt(t) payoff ranges at most, against its security value.
    """
    if risk < 0:
        raise ValueError(f"risk must be 0 or more, not {risk}")
    histories, profiles = count_histories(stage, memory, MAX_TRANSITIONS), math.prod(stage.shape)
    table, security, equilibrium = stage.table(seat), stage.security(seat), stage.equilibrium[seat]
    size, columns = table.shape

    def init(_: Array) -> State:
        # A round that moves few bytes is compiled into one kernel.
        recent = jnp.zeros(PERIOD, np.min_scalar_type(histories * profiles - 1))
        strategies = jnp.zeros((histories, size)).at[:, 0].set(1)
        counts = jnp.zeros((2, histories, columns))
        return State(0, recent, 0, strategies, 1, 0, counts, 0, True, 0.0, False)

    def update(state: State, seen: Round) -> State:
        move = state.history * profiles + flat(seen.actions, stage.shape)
        recent = jnp.append(move.astype(state.recent.dtype), state.recent[:-1])
        return state._replace(history=move % histories, recent=recent, pending=state.pending + 1)

    def take_stock(state: State) -> State:
        before, profile = jnp.divmod(state.recent.astype(int), profiles)
        actions, fresh = jnp.unravel_index(profile, stage.shape), jnp.arange(PERIOD) < state.pending
        column, played = flat(actions, stage.shape, seat), state.played + state.pending
        counts = state.counts.at[1, before, column].add(fresh)
        # Forgetting all but two epochs lets it learn a player that settles down late.
        counts = jnp.where(_epoch_start(played) == played, counts[::-1].at[1].set(0), counts)
        signal = _signal(state.played, memory)
        copied = flat(jnp.minimum(signal, np.array(stage.shape) - 1), stage.shape) == profile[0]
        expected = (state.strategies[before] * jnp.asarray(table.T)[column]).sum(1)
        return state._replace(
            pending=0,
            played=played,
            counts=counts,
            among_copies=state.among_copies & (copied | (signal < 0)),
            surplus=state.surplus + (fresh * (expected - security.value)).sum(),
        )

    def plan(state: State) -> State:
        state = take_stock(state)
        model, found = _shortest_model(state.counts.sum(0), profiles, memory)
        known = state.counts.sum((0, 2)) ** 3 >= jnp.maximum(
            _epoch_start(state.played), FIRST_EPOCH
        )
        signal = _signal(state.played, memory)
        signalling = state.among_copies & (signal >= 0)
        cautious = state.surplus < -risk * np.ptp(table) * jnp.sqrt(state.played)
        strategies = jnp.select(
            [signalling, cautious, state.among_copies],
            [jax.nn.one_hot(jnp.minimum(signal, size - 1), size), security.maximin, equilibrium],
            jax.nn.one_hot(_r_max(stage, seat, model, known), size),
        )
        lasts = jnp.where(signalling, 1, PERIOD - state.played % PERIOD)
        return state._replace(strategies=strategies, lasts=lasts, memory=found, cautious=cautious)

    def report(state: State) -> dict[str, Any]:
        return {"adapting": ~state.among_copies, "memory": state.memory, "cautious": state.cautious}

    review = Review(lambda state: state.pending == state.lasts, plan)
    return Agent(init, lambda state: state.strategies[state.history], update, review, report)


def _epoch_start(number: Array) -> Array:
    return jnp.where(number < FIRST_EPOCH, 0, 1 << (63 - jax.lax.clz(number)))


def _signal(number: Array, memory: int) -> Array:
    """After `memory` rounds of action 0 comes action 0; after the same again comes action 1."""
    since, length = number - _epoch_start(number), memory + 2
    return jnp.where(since < SIGNALS * length, (since % length == length - 1).astype(int), -1)


def _shortest_model(counts: Array, profiles: int, memory: int) -> tuple[Array, Array]:
    """The others' play [S, B] under the least memory that no longer one contradicts, and that."""
    histories, columns = counts.shape
    pooled = [counts.reshape(-1, profiles**k, columns).sum(0) for k in range(memory + 1)]
    visits = [x.sum(1, keepdims=True) for x in pooled]
    models = [jnp.where(n > 0, x / n, 1 / columns) for x, n in zip(pooled, visits, strict=True)]
    # Between samples of one distribution, n KL is about half a chi-squared of B - 1 degrees.
    bound = columns - 1 + math.log(histories)
    model, found = models[memory], jnp.asarray(memory)
    for short in reversed(range(memory)):
        agrees = jnp.asarray(True)
        for long in range(short + 1, memory + 1):
            expected = visits[long] * jnp.tile(models[short], (profiles ** (long - short), 1))
            agrees &= rel_entr(pooled[long], expected).sum(1).max() <= bound
        model = jnp.where(agrees, jnp.tile(models[short], (profiles ** (memory - short), 1)), model)
        found = jnp.where(agrees, short, found)
    return model, found


def _r_max(stage: Stage, seat: int, model: Array, known: Array) -> Array:
    """The best action [S], if a history that is not yet `known` paid the most for ever."""
    table, histories = stage.table(seat), len(model)
    rewards = (model[:, None] * table).sum(2)
    if histories == 1:
        return rewards.argmax(1)

    def action_values(values: Array) -> Array:
        # The oldest joint action drops out of the history, and the new one joins it.
        ahead = jnp.moveaxis(values.reshape(-1, *stage.shape), 1 + seat, 1).reshape(
            -1, *table.shape
        )
        chances = model.reshape(table.size, -1, 1, table.shape[1])
        return rewards + (chances * ahead).sum(3).reshape(rewards.shape)

    def sweep(_: int, values: Array) -> Array:
        backed_up = jnp.where(known, action_values(values).max(1), table.max() + values)
        return (values + backed_up) / 2  # half steps, so that cycles of play do not make it swing

    return action_values(jax.lax.fori_loop(0, SWEEPS, sweep, jnp.zeros(histories))).argmax(1)
