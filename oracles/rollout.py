"""Batched play, under jit.

In a round the seats take turns, and in a seat's turn only the lanes that wait for it move. A turn
therefore runs one network, not one per player. A lane steps once all its acting players have
chosen, so turn-based and simultaneous games share this loop.

Axis letters: L lanes, M the width of a policy's memory.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from psro.envs import Env, Observation, spec
from psro.envs.base import sample_index
from psro.oracles import sharding
from psro.oracles.lanes import Lane
from psro.oracles.policies import masked

# From the seat, observations [L], memories [L, M] and the whole play, to a Decision or an Output.
Act = Callable[[Array, Observation, Array, "Play"], Any]


class Decision(NamedTuple):
    """An `Output` for every lane, and what else a learning rule may add."""

    logits: Array
    value: Array
    memory: Array
    notes: Any = None  # [L, A], to keep with the decision
    cost: Any = None  # [L, A]: what each action takes from its player and gives to the others
    observation: Any = None  # to keep in place of the game's
    lookahead_steps: Any = None  # [L]: decisions that it simulated, for each candidate and sample


class Turn(NamedTuple):
    """A seat's turn in every lane. It counts only where the lane waited for that seat."""

    seat: Array
    lanes: Lane  # before it
    observation: Observation
    memory: Array
    decision: Decision
    weights: Array  # [A, L]: in proportion to the actions' probabilities
    action: Array


class Play(NamedTuple):
    """Where a rollout stands."""

    lanes: Lane
    memories: Array  # [P, L, M]
    key: Array
    numbers: Array  # [L]: each lane's, among those of all devices
    draws: Array  # from `key`, so far
    steps: Array  # decisions by all players
    lookahead_steps: Array  # the sum of those decisions' `lookahead_steps`
    broken: Array  # some action probabilities were NaN
    bad_game: Array  # the game gave an observation that is not finite, or no legal action

    @classmethod
    def of(cls, lanes: Lane, memories: Array, key: Array, numbers: Array) -> Play:
        zero = jnp.int32(0)
        return cls(lanes, memories, key, numbers, zero + 1, zero, zero, zero > 0, zero > 0)

    @classmethod
    def start(cls, env: Env, key: Array, num_lanes: int, memory_size: int) -> Play:
        memories = jnp.zeros((env.num_players, num_lanes, memory_size))
        numbers = sharding.numbers(num_lanes)
        return cls.of(new_lanes(env, key, jnp.int32(0), numbers), memories, key, numbers)


def new_lanes(env: Env, key: Array, draw: Array, numbers: Array) -> Lane:
    words = random_words(key, draw, spec(env).init_words, numbers)
    return jax.vmap(partial(Lane.start, env), 1)(words)


def play(env: Env, key: Array, num_lanes: int, act: Act, memory_size: int = 0) -> Array:
    """The returns [L, P] of an episode in every lane; NaN if a policy or the game is at fault."""
    return play_and_count(env, key, num_lanes, act, memory_size)[0]


def play_and_count(
    env: Env, key: Array, num_lanes: int, act: Act, memory_size: int = 0
) -> tuple[Array, Array]:
    """The returns of `play`, and the number of decisions [L] in each episode."""

    def count_decisions(steps: Array, turn: Turn) -> Array:
        return steps + jax.lax.select_n(turn.seat, *turn.lanes.waiting)

    learners = (False,) * env.num_players
    end, steps = jax.lax.while_loop(
        lambda carry: carry[0].lanes.busy.any(),
        lambda carry: play_round(env, act, carry[0], learners, count_decisions, carry[1]),
        (Play.start(env, key, num_lanes, memory_size), jnp.zeros(num_lanes, jnp.int32)),
    )
    return jnp.where(end.broken, jnp.nan, jnp.stack(end.lanes.returns, 1)), steps


def play_round(
    env: Env,
    act: Act,
    now: Play,
    learners: Sequence[Any],
    watch: Callable[[Any, Turn], Any] = lambda notes, _: notes,
    notes: Any = None,
) -> tuple[Play, Any]:
    """A turn for each seat that some lane waits for, in order. `watch` keeps `notes` of them."""

    def take_turn(loop: tuple[Array, Play, Any]) -> tuple[Array, Play, Any]:
        seat, now, notes = loop
        now = now._replace(draws=drawn + seat)  # whichever turns the other lanes have needed
        lanes, words = now.lanes, random_words(now.key, now.draws, 1 + step_words, now.numbers)
        waited, decided = (jax.lax.select_n(seat, *x) for x in (lanes.waiting, lanes.decided))
        seen = observe(env, lanes, seat)
        memory = jnp.where(decided[:, None], now.memories[seat], 0)
        output = Decision(*act(seat, seen, memory, now))
        logits = masked(output.logits, seen.legal).T
        weights = jnp.exp(logits - logits.max(0))
        action = sample_index(weights, words[0])
        notes = watch(notes, Turn(seat, lanes, seen, memory, output, weights, action))

        real = waited & (lanes.steps_left > 0)
        broken = (real & ~((weights.sum(0) > 0) & seen.legal.any(1))).any()
        step = jax.vmap(lambda lane, words: lane.step(env, learners, words), (0, 1))
        lanes = lanes.choose(seat, action)
        if output.cost is not None:
            lanes = lanes.charge(
                seat, real * jnp.take_along_axis(output.cost, action[:, None], 1)[:, 0]
            )
        lookahead_steps = now.lookahead_steps
        if output.lookahead_steps is not None:
            lookahead_steps += (real * output.lookahead_steps).sum(dtype=jnp.int32)
        lanes = jax.lax.cond(lanes.ready.any(), step, lambda same, _: same, lanes, words[1:])
        now = Play(
            lanes,
            now.memories.at[seat].set(jnp.where(waited[:, None], output.memory, memory)),
            now.key,
            now.numbers,
            drawn + players,
            now.steps + real.sum(dtype=jnp.int32),
            lookahead_steps,
            now.broken | broken,
            now.bad_game | jax.lax.cond(broken, _unusable, lambda *_: False, seen, real),
        )
        return _next_seat(lanes, seat + 1), now, notes

    step_words, players, drawn = spec(env).step_words, env.num_players, now.draws
    # Seat 0 takes an empty turn if nobody acts, so that such a step is made too.
    first = _next_seat(now.lanes, 0) % players
    return jax.lax.while_loop(lambda loop: loop[0] < players, take_turn, (first, now, notes))[1:]


def observe(env: Env, lanes: Lane, seat: Array) -> Observation:
    seen = jax.vmap(env.observe, (0, None), axis_size=len(lanes.steps_left))(lanes.state, seat)
    return Observation(*seen)


def _next_seat(lanes: Lane, start: Array | int) -> Array:
    """The first seat from `start` on that some lane waits for, or else the number of seats."""
    wanted = jnp.stack([waits.any() for waits in lanes.waiting])
    seats = jnp.arange(len(wanted), dtype=jnp.int32)
    return jnp.where(wanted & (seats >= start), seats, len(wanted)).min()


def _unusable(seen: Observation, real: Array) -> Array:
    finite = jnp.isfinite(seen.features).reshape(len(real), -1).all(1)
    return (real & ~(finite & seen.legal.any(1))).any()


def in_32_bits(compiled: Callable[..., Any], *arguments: Any) -> Any:
    """Run compiled play, the same whatever the user's `jax_enable_x64`."""
    with jax.enable_x64(False):
        return compiled(*arguments)


def random_words(key: Array, draw: Array, count: int, numbers: Array) -> Array:
    """Random bits [count, L]: a hash of `key` [2], the draw, the word and a lane's number.

    It fuses with its consumers. `jax.random` runs as loops on a CPU, and took a sixth of a rollout.
    """
    lanes = _mix(_mix(numbers.astype(jnp.uint32) ^ key[0]) + key[1])
    draws = _mix(_mix(draw.astype(jnp.uint32) ^ key[1]) + jnp.arange(count, dtype=jnp.uint32))
    return _mix(_mix(lanes + draws[:, None]) ^ key[0])


def _mix(word: Array) -> Array:
    """MurmurHash3's finaliser: a bijection in which every bit affects every other."""
    word = (word ^ (word >> 16)) * jnp.uint32(0x85EBCA6B)
    word = (word ^ (word >> 13)) * jnp.uint32(0xC2B2AE35)
    return word ^ (word >> 16)
