"""Learning on the device: a chunk of updates, each a batch of play and its gradient steps.

A block of lanes works in *shifts*. In one it plays a quota of episodes, with the same policies in
the same seats. Each learner has a queue of shifts, and its own blocks.

Axis letters: U updates, G learners, B blocks of all learners, N shifts in a queue.
"""

from __future__ import annotations

import typing
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from psro.envs import Env
from psro.envs.base import Static
from psro.oracles import sharding
from psro.oracles.centering import init_offsets
from psro.oracles.collector import Arena, Batch, Collector
from psro.oracles.experience import flat
from psro.oracles.learning import Clock
from psro.oracles.rollout import Act
from psro.oracles.sharding import LEARNERS, joined

if TYPE_CHECKING:
    from psro.oracles.neural import Neural

CHUNK = 512  # the most updates in one call
CARRY = 2**20  # counts are split here: they may pass 32 bits, and must round alike in any chunk


class Cast(Protocol):
    """Who plays, and who learns from it. It is a pytree, and `roles` [B] are its blocks' shifts."""

    @property
    def seat(self) -> Any:
        """The one seat that learns, unless the collector keeps every seat's decisions."""

    def collector(self, rule: Any, env: Env, /) -> Collector: ...

    def actor(self, rule: Any, env: Env, learning: Any, roles: Any, progress: Array, /) -> Act: ...

    def learners(self, roles: Any, /) -> Array:
        """The seats [B, P] that learn."""

    def learn(self, rule: Any, learning: Any, roles: Any, batch: Batch, clock: Clock, /) -> Any: ...


class Team(Cast, Protocol):
    """A cast with several learners."""

    def only(self, learners: Array, /) -> Cast:
        """The cast of those learners' blocks."""


class Chunk(NamedTuple):
    """At most `size` updates, after `done`."""

    cast: Cast
    roles: Any  # [G, N]: each block's shift, and then the shifts to come
    quotas: Any  # [G, N]: 0 past the end of the budget
    planned: int  # how many of those to come are filled in
    keys: Any  # [U, 2]
    done: int
    size: int
    episodes: tuple[int, int]  # so far, by all learners: its quotient and remainder by CARRY
    progress: tuple[float, float]  # of the schedules at the start, and for each episode

    def shifts(self, rows: Array) -> Any:
        """The roles and quotas [B] at these places [G, B / G] of the queues."""
        queues = jnp.arange(len(rows))[:, None]
        return flat(jax.tree.map(lambda x: x[queues, rows], (self.roles, self.quotas)))

    def clock(self, update: Array, episodes: Array) -> Clock:
        """After that many updates and episodes of this chunk."""
        high, low = divmod(self.episodes[1] + episodes, CARRY)
        before = ((self.episodes[0] + high) * float(CARRY) + low) / len(self.quotas)
        progress = self.progress[0] + self.progress[1] * before
        return Clock(self.done + update, before, progress, self.keys[update][::-1])


class Log(NamedTuple):
    """An entry per update."""

    made: Array
    steps: Array  # [2]: played, and looked ahead
    bad_game: Array  # a reward or an observation was not finite
    broken: Array
    rows: Array  # [B]: each block's shift
    episodes: Array  # [B] that ended
    returns: Array  # [B]: their total, for a seat that learns

    @classmethod
    def empty(cls, blocks: int) -> Log:
        return cls(
            jnp.zeros(CHUNK, bool),
            jnp.zeros((CHUNK, 2), int),
            *jnp.zeros((2, CHUNK), bool),
            *(jnp.zeros((CHUNK, blocks), kind) for kind in (int, int, float)),
        )

    def fault(self, finite: bool, done: int) -> str | None:
        """The cause of the first NaN, if there was one."""
        faulty = np.flatnonzero(self.bad_game | self.broken)
        if finite and not len(faulty):
            return None
        if len(faulty) and self.bad_game[faulty[0]]:
            return (
                f"in update {done + faulty[0]} the game gave a reward or an observation that is "
                "not finite, or no legal action"
            )
        return "the network diverged. Lower oracle.lr, or scale down the game's observations"


class _Loop(NamedTuple):
    update: Array
    learning: Any
    arena: Arena  # this device's part, swapped
    idle: Array  # [G, B / G]
    rows: Array  # [G, B / G]: each block's place in its queue
    taken: Array  # [G] shifts, in this chunk
    episodes: Array  # likewise
    log: Log


def train(
    game: Static, rule: Neural, learning: Any, leaves: Any, chunk: Chunk
) -> tuple[Any, Any, Array, Log]:
    """Run a chunk. The seat and the counts are traced, so one compilation serves a whole run.

    Gives the arena's leaves too, and how many shifts each learner took.
    """
    if learning.reward_offsets is None:  # an older checkpoint, whose values are not centered
        offsets = init_offsets(game.env.num_players, disabled=True)
        stacked = jnp.broadcast_to(offsets, (*learning.units.shape[:-1], *offsets.shape))
        learning = learning._replace(reward_offsets=stacked)
    groups, blocks, whole = len(chunk.quotas), rule.lanes // rule.block, rule
    team = sharding.numbers(groups // sharding.devices(LEARNERS), LEARNERS)
    share = sharding.Share(len(team), blocks)
    rule, numbers = whole.with_blocks(share.size), share.own(jnp.arange(groups * whole.lanes))

    def update(loop: _Loop) -> _Loop:
        arena, idle = loop.arena, loop.idle
        rows = jnp.where(idle, blocks + loop.taken[:, None] + jnp.cumsum(idle, 1) - 1, loop.rows)
        roles, quotas = share.own(chunk.shifts(rows))
        arena = arena._replace(quota=jnp.where(arena.idle, quotas, arena.quota))
        everyone = loop.learning._replace(params=joined(loop.learning.params, 0, LEARNERS))
        work = partial(_play_and_learn, game.env, rule, chunk, loop._replace(learning=everyone))
        learning, arena, episodes, returns, counts = _by_learner(
            work, team, numbers, roles, loop.learning, arena
        )
        episodes, returns, resting = share.whole((episodes, returns, arena.idle))
        counts = joined(sharding.total(counts), 0, LEARNERS).sum(0)
        steps, (bad_game, broken) = counts[:2], counts[2:]
        entry = Log(
            jnp.bool(True), steps, bad_game > 0, broken > 0, rows.ravel(), episodes, returns
        )
        log = jax.tree.map(lambda entries, x: entries.at[loop.update].set(x), loop.log, entry)
        taken, played = loop.taken + idle.sum(1), loop.episodes + episodes.sum()
        resting = resting.reshape(groups, blocks)
        return _Loop(loop.update + 1, learning, arena, resting, rows, taken, played, log)

    def unfinished(loop: _Loop) -> Array:
        work = ~loop.idle.all() | chunk.quotas[jnp.arange(groups), blocks + loop.taken].any()
        queued = (loop.taken + loop.idle.sum(1) <= chunk.planned).all()
        return work & queued & (loop.update < chunk.size)

    collector, zero = chunk.cast.collector(whole, game.env), jnp.int32(0)
    arena = _from_leaves(leaves, collector.empty()) if collector.horizon else collector.empty()
    rows, idle = jnp.tile(jnp.arange(blocks), (groups, 1)), arena.idle.reshape(groups, blocks)
    own = sharding.own_learners(learning), share.own(arena.swapped())
    loop = _Loop(zero, *own, idle, rows, jnp.zeros(groups, int), zero, Log.empty(groups * blocks))
    loop = jax.lax.while_loop(unfinished, update, loop)
    leaves = to_leaves(share.whole(loop.arena).swapped()) if collector.horizon else None
    return joined(loop.learning, 0, LEARNERS), leaves, loop.taken, loop.log


def _play_and_learn(
    env: Env,
    rule: Neural,
    chunk: Chunk,
    now: _Loop,
    team: Array,
    numbers: Array,
    roles: Any,
    learning: Any,
    arena: Arena,
) -> Any:
    """One update of the learners in `team`, whose lanes have these `numbers`."""
    cast = typing.cast(Team, chunk.cast).only(team) if len(chunk.quotas) > 1 else chunk.cast
    clock = chunk.clock(now.update, now.episodes)
    act = cast.actor(rule, env, now.learning, roles, clock.progress)
    collect = cast.collector(rule, env)
    arena, batch = collect(arena.swapped(), chunk.keys[now.update], act, cast.seat, numbers)
    learners, (episodes, totals, _) = cast.learners(roles), batch.tally
    returns = (learners * totals).sum(1) / jnp.maximum(learners.sum(1), 1)
    counts = jnp.stack([batch.steps, batch.lookahead_steps, batch.bad_game, batch.broken])[None]
    learning = cast.learn(rule, learning, roles, batch, clock)
    return learning, arena.swapped(), episodes, returns, counts


def _by_learner(work: Callable[..., Any], team: Array, *parts: Any) -> Any:
    """`work(team, *parts)`. A CPU takes one learner at a time, whose batch fits in its cache."""
    if len(team) == 1 or jax.default_backend() != "cpu":
        return work(team, *parts)
    apart = jax.tree.map(
        lambda x: x.reshape(len(team), len(x) // len(team), *x.shape[1:]), (team, *parts)
    )
    return flat(jax.lax.map(lambda own: work(*own), apart))


def to_leaves(arena: Arena) -> list[Array]:
    """Plain arrays, which a checkpoint can hold whatever a game's state is made of."""
    return [jax.random.key_data(x) if _is_key(x) else x for x in jax.tree.leaves(arena)]


def _from_leaves(leaves: list[Array], like: Arena) -> Arena:
    models, layout = jax.tree.flatten(like)
    if len(leaves) == len(models) - 1:  # checkpoints of formats 1 to 3 have no `pending_index`
        leaves = [*leaves, like.pending_index]
    restored = (
        jax.random.wrap_key_data(leaf, impl=jax.random.key_impl(model)) if _is_key(model) else leaf
        for leaf, model in zip(leaves, models, strict=True)
    )
    arena: Arena = jax.tree.unflatten(layout, restored)
    return arena


def _is_key(leaf: Array) -> bool:
    return bool(jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key))
