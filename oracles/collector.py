"""Collects a learner's experience, a batch at a time.

Short episodes are played whole. Long ones carry on from batch to batch, and a lane whose episode
ends starts another while its block has some of its quota left. Every quota is a number of
episodes, so opponents get their share of episodes however long these last.

Axis letters: B blocks, L lanes, T rounds, K learning seats, M the width of a policy's memory.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from psro.envs import Env, Observation
from psro.oracles.experience import Experience
from psro.oracles.lanes import Lane
from psro.oracles.rollout import Act, Play, Turn, new_lanes, observe, play_round
from psro.oracles.wrappers import with_context


class _Choice(NamedTuple):
    real: Array
    live: Array  # the episode was not over
    first: Array  # the player's first in its episode
    observation: Observation
    memory: Array
    action: Array
    log_probability: Array
    value: Array
    others: Any
    notes: Any
    collected: Array  # the player's rewards so far in the episode
    closed: Array  # its return in the last episode in which it chose


class Arena(NamedTuple):
    """What carries on between batches."""

    lanes: Lane
    memories: Array  # [P, L, M]
    running: Array  # [L]: an episode has begun, and is not yet in a tally
    quota: Array  # [B]: episodes that each block has yet to begin
    closed: tuple[Array, ...]
    pending: _Choice  # [K, L]: each learner's last decision in an episode that goes on
    pending_index: Array  # [K, L]: the `decision_index` of `pending`

    @property
    def idle(self) -> Array:
        """The blocks [B] that have played all their quota."""
        return (self.quota == 0) & ~self.running.reshape(len(self.quota), -1).any(1)

    def swapped(self) -> Arena:
        """With lanes as every array's first axis, or back again."""
        seated = self.memories, self.pending, self.pending_index
        memories, pending, index = jax.tree.map(lambda x: x.swapaxes(0, 1), seated)
        return self._replace(memories=memories, pending=pending, pending_index=index)


class Tally(NamedTuple):
    """The episodes that each block finished."""

    episodes: Array  # [B]
    totals: Array  # [B, P] of their returns
    squares: Array  # [B, P]


class Batch(NamedTuple):
    experience: Experience  # [T, K * L]
    tally: Tally
    steps: Array
    lookahead_steps: Array
    broken: Array
    bad_game: Array


class _Loop(NamedTuple):
    row: Array
    now: Play
    arena: Arena  # its lanes and memories are in `now`
    tally: Tally
    choices: _Choice  # [T, K, L]


@dataclass(frozen=True)
class Collector:
    env: Env
    lanes: int
    block: int
    horizon: int | None  # rounds in a batch; None: one whole episode in each lane
    memory_size: int = 0
    others: bool = False  # keep what the co-players see, for a centralised critic
    context: int = 0  # numbers that decisions add to the observations that are kept
    notes: bool = False  # keep each decision's
    every_seat: bool = False  # all seats learn
    bootstraps: bool = True  # where an episode is cut short, keep what the learner would see next

    def empty(self) -> Arena:
        """Every array of it holds zeros, which leaves every block idle."""
        now = Play.start(self.env, jnp.zeros(2, jnp.uint32), self.lanes, self.memory_size)
        lanes, zero, flag = now.lanes, now.lanes.returns[0], now.lanes.busy
        seen, others = observe(self.env, lanes, now.draws), self._others(lanes, now.draws)
        seen = jax.vmap(with_context, (0, None))(seen, jnp.zeros(self.context))
        notes = 0.0 * seen.legal if self.notes else None
        given = seen, now.memories[0], lanes.actions[0], zero, zero, others, notes
        choice = _Choice(flag, flag, flag, *given, zero, zero)
        pending = jax.tree.map(lambda x: jnp.stack([x] * self._learning_seats), choice)
        quota = jnp.zeros(self.lanes // self.block, jnp.int32)
        index = jnp.zeros(pending.real.shape, jnp.int32)
        arena = Arena(lanes, now.memories, flag, quota, lanes.returns, pending, index)
        return jax.tree.map(jnp.zeros_like, arena)

    def __call__(
        self, arena: Arena, key: Array, act: Act, seat: Any = 0, numbers: Array | None = None
    ) -> tuple[Arena, Batch]:
        """Play a batch, and keep the decisions of `seat`, or those of `every_seat`."""
        numbers = jnp.arange(self.lanes) if numbers is None else numbers
        seats = range(self.env.num_players)
        learners = [self.bootstraps and (self.every_seat or seat == player) for player in seats]
        rows = 1 + (self.horizon or self.env.max_steps)

        def one_round(loop: _Loop) -> _Loop:
            if self.horizon:
                loop = self._restart(self._settle(loop))

            def watch(choices: _Choice, turn: Turn) -> _Choice:
                record = partial(self._record, loop.row, loop.arena.closed, turn)
                if self.every_seat:
                    return record(choices)
                return jax.lax.cond(turn.seat == seat, record, lambda same: same, choices)

            now, choices = play_round(self.env, act, loop.now, learners, watch, loop.choices)
            return loop._replace(row=loop.row + 1, now=now, choices=choices)

        def unfinished(loop: _Loop) -> Array:
            return (loop.row < rows) & (loop.now.lanes.busy.any() | loop.arena.quota.any())

        blocks, players = len(arena.quota), self.env.num_players
        tally = Tally(jnp.zeros(blocks, jnp.int32), *jnp.zeros((2, blocks, players)))
        choices = jax.tree.map(lambda x: jnp.zeros((rows, *x.shape), x.dtype), arena.pending)
        now = Play.of(arena.lanes, arena.memories, key, numbers)
        loop = _Loop(jnp.int32(0), now, arena, tally, choices)
        if self.horizon:
            choices = jax.tree.map(lambda slots, x: slots.at[0].set(x), choices, arena.pending)
            loop = loop._replace(row=jnp.int32(1), choices=choices)
        else:
            loop = self._restart(loop)
        return self._finish(self._settle(jax.lax.while_loop(unfinished, one_round, loop)), seat)

    @property
    def _learning_seats(self) -> int:
        return self.env.num_players if self.every_seat else 1

    def _settle(self, loop: _Loop) -> _Loop:
        """Tally the episodes that have ended."""
        lanes, arena = loop.now.lanes, loop.arena
        ended = arena.running & ~lanes.busy
        by_block = jnp.stack([jnp.where(ended, paid, 0) for paid in lanes.returns])
        by_block = by_block.reshape(len(by_block), -1, self.block)
        counts = ended.reshape(-1, self.block).sum(1, dtype=jnp.int32)
        more = Tally(counts, by_block.sum(2).T, (by_block**2).sum(2).T)
        closed = tuple(
            jnp.where(ended & decided, paid, old)
            for decided, paid, old in zip(lanes.decided, lanes.returns, arena.closed, strict=True)
        )
        return loop._replace(
            arena=arena._replace(running=arena.running & ~ended, closed=closed),
            tally=jax.tree.map(jnp.add, loop.tally, more),
        )

    def _restart(self, loop: _Loop) -> _Loop:
        """Begin an episode in each free lane, as far as its block's quota goes."""
        now, arena = loop.now, loop.arena
        free = ~arena.running.reshape(-1, self.block)
        begin = free & (jnp.cumsum(free, 1) <= arena.quota[:, None])
        fresh = new_lanes(self.env, now.key, now.draws, now.numbers)
        lanes = jax.vmap(Lane.unless)(now.lanes, begin.ravel(), fresh)
        quota = arena.quota - begin.sum(1, dtype=jnp.int32)
        return loop._replace(
            now=now._replace(lanes=lanes, draws=now.draws + 1),
            arena=arena._replace(running=arena.running | begin.ravel(), quota=quota),
        )

    def _record(self, row: Array, closed: Any, turn: Turn, choices: _Choice) -> _Choice:
        lanes, mine = turn.lanes, lambda by_seat: jax.lax.select_n(turn.seat, *by_seat)
        taken = jnp.take_along_axis(turn.weights, turn.action[None], 0)[0]
        choice = _Choice(
            mine(lanes.waiting),
            lanes.steps_left > 0,
            ~mine(lanes.decided),
            turn.decision.observation or turn.observation,
            turn.memory,
            turn.action,
            jnp.log(taken / turn.weights.sum(0)),
            turn.decision.value,
            self._others(lanes, turn.seat),
            turn.decision.notes if self.notes else None,
            mine(lanes.returns),
            mine(closed),
        )
        place = row, turn.seat if self.every_seat else 0
        return jax.tree.map(
            lambda slots, x: slots.at[place].set(x, mode="promise_in_bounds"), choices, choice
        )

    def _others(self, lanes: Lane, seat: Array) -> Array | None:
        if not self.others:
            return None
        seats = [(seat + ahead) % self.env.num_players for ahead in range(1, self.env.num_players)]
        return jnp.stack([observe(self.env, lanes, other).features for other in seats], 1)

    def _finish(self, loop: _Loop, seat: Any) -> tuple[Arena, Batch]:
        def learners(by_seat: tuple[Array, ...]) -> Array:
            return jnp.concatenate(by_seat) if self.every_seat else jax.lax.select_n(seat, *by_seat)

        now, arena = loop.now, loop.arena
        choices = jax.tree.map(
            lambda x: x.reshape(len(x), x.shape[1] * x.shape[2], *x.shape[3:]), loop.choices
        )
        open_ended = learners(tuple(arena.running & decided for decided in now.lanes.decided))
        experience, last = _link(choices, open_ended, learners(arena.closed))
        indices = _index_decisions(choices, arena.pending_index.ravel())
        experience = experience._replace(decision_index=indices)
        pending, index = jax.tree.map(lambda x: x[last, jnp.arange(len(last))], (choices, indices))
        pending = jax.tree.map(
            lambda x, like: x.reshape(like.shape), pending._replace(real=open_ended), arena.pending
        )
        bad_game = now.bad_game | ~jnp.isfinite(jnp.stack(now.lanes.returns)).all()
        bad_game |= ~jnp.isfinite(loop.tally.totals).all()
        arena = arena._replace(
            lanes=now.lanes,
            memories=now.memories,
            pending=pending,
            pending_index=index.reshape(arena.pending_index.shape),
        )
        steps = now.steps, now.lookahead_steps
        return arena, Batch(experience, loop.tally, *steps, now.broken, bad_game)


def _index_decisions(choices: _Choice, first_row_index: Array) -> Array:
    """Each decision's index [T, K * L] in its episode, which may have begun in an earlier batch."""

    def count(next_index: Array, turn: tuple[Array, Array]) -> tuple[Array, Array]:
        real, first = turn
        index = jnp.where(real & first, 0, next_index)
        return index + real, index

    return jax.lax.scan(count, first_row_index, (choices.real, choices.first))[1]


def _link(choices: _Choice, open_ended: Array, closed: Array) -> tuple[Experience, Array]:
    """Give each decision its reward. Also gives the row of each lane's last decision."""

    def back(later: tuple[Array, ...], turn: tuple[Array, ...]) -> tuple[Any, Any]:
        (goal, continues, unknown), (real, first, collected, closed) = later, turn
        here = jnp.where(first, closed, collected), ~first, jnp.zeros_like(unknown)
        return jax.tree.map(partial(jnp.where, real), here, later), (goal, continues, unknown)

    turns = choices.real, choices.first, choices.collected, choices.closed
    end = closed, jnp.zeros_like(open_ended), open_ended
    goal, continues, unknown = jax.lax.scan(back, end, turns, reverse=True)[1]
    rows = jnp.arange(len(goal))[:, None]
    experience = Experience(
        choices.real,
        choices.real & choices.live & ~unknown,
        choices.first | (rows == 0),
        *choices[3:10],
        goal - choices.collected,
        continues,
    )
    return experience, jnp.where(choices.real, rows, 0).max(0)
