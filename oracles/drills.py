"""Plans training on the host, a chunk at a time. `updates` runs each chunk on the device.

A shift's profile depends on its number alone, and an update's key on its own, so where the chunks
end changes nothing. Axis letters are as in `updates`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from psro.envs import Env
from psro.envs.base import Static
from psro.envs.tree import Floats, Ints
from psro.oracles import sharding, updates
from psro.oracles.base import Report, TrainingError
from psro.oracles.collector import Collector
from psro.oracles.learning import Learning
from psro.oracles.lineup import draw_profiles
from psro.oracles.rollout import in_32_bits
from psro.oracles.updates import CARRY, CHUNK, Cast, Chunk

if TYPE_CHECKING:
    from psro.oracles.neural import Neural

GOLDEN = 0.6180339887498949  # its multiples spread over [0, 1) as evenly as any sequence

State = dict[str, Any]  # plain, so that a checkpoint can hold it


@dataclass(frozen=True)
class Drill:
    """`budget` episodes for each learner, in shifts whose profiles are drawn from its joint.

    `cast(profiles [batches, B, axes])` gives a `Cast` and its roles for the leading batches, of
    which there must be two or more.
    """

    env: Env
    rule: Neural
    joints: Sequence[Floats]
    cast: Callable[[Ints], tuple[Cast, Any]]
    budget: int
    seed: tuple[int, ...]
    progress: tuple[float, float] = (0, 1)  # of the rule's schedules, at the start and the end
    name: str = "training"


def begin(learning: Any, tallied: Sequence[Floats] | None = None) -> State:
    """With `tallied` joints, `results` holds the episodes and total return of each profile."""
    return {
        "learning": learning,
        "dealt": 0,  # episodes, in each learner's shifts so far
        "profiles": None,  # [G, B / G, axes] of the shifts under way
        "arena": None,  # its leaves, where episodes carry on between batches
        "steps": 0,
        "finished": np.zeros(0, np.int32),  # episodes, in each update
        "returns": np.zeros(0, np.float32),  # their total
        "results": None if tallied is None else np.zeros((*np.shape(tallied), 2)),
    }


def played(state: State) -> int:
    """The episodes that have ended."""
    return int(state["finished"].sum())


def advance(drill: Drill, state: State, episodes: int) -> State:
    """Play about `episodes` more."""
    rule, learning = drill.rule, Learning(*state["learning"])
    # Long episodes finish at well under a batch's worth of them for each update.
    pace = played(state) / max(len(state["finished"]), 1) or rule.lanes
    chunk, profiles = _plan(drill, state, int(np.clip(episodes // pace, 1, CHUNK)))
    collector, arena = chunk.cast.collector(rule, drill.env), state["arena"]
    if collector.horizon and arena is None:
        shapes = _arena_shapes(**vars(collector) | {"env": Static(drill.env)})
        arena = [np.zeros(leaf.shape, leaf.dtype) for leaf in shapes]
    learning, arena, *counts = sharding.launch(
        updates.train, (Static(drill.env), rule), learning, arena, chunk, learners=len(drill.joints)
    )
    taken, log = jax.device_get(counts)
    if fault := log.fault(learning.finite(), chunk.done):
        raise TrainingError(f"NaN while {drill.name}: {fault}")

    groups, blocks = len(taken), rule.lanes // rule.block
    queues = np.repeat(np.arange(groups), blocks)
    met, results = profiles[queues, log.rows[log.made]], state["results"]
    if results is not None:
        cells = (queues, *np.moveaxis(met, -1, 0))
        np.add.at(
            results := results.copy(), cells, np.dstack([log.episodes, log.returns])[log.made]
        )
    dealt = np.cumsum(chunk.quotas, 1)[range(groups), blocks - 1 + taken]
    steps, lookahead_steps = log.steps.sum(0, dtype=np.int64).tolist()
    lookahead_steps *= getattr(rule, "lookahead_width", 0)  # on the host, where it cannot overflow
    return {
        "learning": learning,
        "dealt": state["dealt"] + dealt,
        "profiles": met[-1].reshape(groups, blocks, -1),
        "arena": arena,
        "steps": state["steps"] + steps,
        "lookahead_steps": state.get("lookahead_steps", 0) + lookahead_steps,
        "finished": np.append(state["finished"], log.episodes[log.made].sum(1, dtype=np.int32)),
        "returns": np.append(state["returns"], log.returns[log.made].sum(1)),
        "results": results,
    }


def report(state: State, lanes: int) -> Report:
    """The curve has a point for each `lanes` episodes."""
    counts = (state[key].astype(float) for key in ("finished", "returns"))
    episodes, totals = (np.append(0.0, each).cumsum() for each in counts)
    totals = np.interp(np.arange(0, episodes[-1] + 1, lanes), episodes, totals)
    return Report(int(episodes[-1]), state["steps"], np.diff(totals) / lanes)


@lru_cache(16)
def _arena_shapes(env: Static, **settings: Any) -> Any:
    """Kept, because tracing takes as long as a short response."""
    collector = Collector(env.env, **settings)
    return in_32_bits(jax.eval_shape, lambda: updates.to_leaves(collector.empty()))


def _plan(drill: Drill, state: State, size: int) -> tuple[Chunk, Ints]:
    """At most `size` updates, and the profiles [G, N, axes] of their shifts."""
    rule, groups, done = drill.rule, len(drill.joints), len(state["finished"])
    blocks, quota = rule.lanes // rule.block, rule.block * (rule.repeats or 1)
    rng, dealt = (
        np.random.default_rng(drill.seed).spawn(1)[0],
        np.zeros(groups, int) + state["dealt"],
    )
    phase, queues = rng.random(), []
    for joint, first in zip(drill.joints, -(-dealt // quota), strict=True):
        numbers = np.minimum(first + np.arange(size * blocks), -(-drill.budget // quota))
        batches, members = np.unique(numbers // blocks, return_inverse=True)
        drawn = draw_profiles(joint, blocks, (phase + batches * GOLDEN) % 1)
        queues.append(drawn[members, numbers % blocks])
    coming = np.stack(queues)
    current = coming[:, :blocks] if state["profiles"] is None else state["profiles"]
    profiles = np.concatenate([current, coming], 1)

    by_batch = profiles.reshape(groups, size + 1, blocks, -1).swapaxes(0, 1)
    cast, roles = drill.cast(by_batch.reshape(size + 1, groups * blocks, -1))
    planned = (len(jax.tree.leaves(roles)[0]) - 1) * blocks

    def queued(role: Any) -> Any:
        padded = np.zeros((CHUNK + 1, groups, blocks, *role.shape[2:]), role.dtype)
        padded[: len(role)] = role.reshape(-1, *padded.shape[1:])
        return padded.swapaxes(0, 1).reshape(groups, -1, *role.shape[2:])

    left = drill.budget - dealt[:, None] - quota * np.arange(CHUNK * blocks)
    quotas = np.pad(np.clip(left, 0, quota), ((0, 0), (blocks, 0))).astype(np.int32)
    keys = rng.bit_generator.advance(done).random_raw(CHUNK)  # type: ignore[attr-defined]
    first, last = map(float, drill.progress)
    chunk = Chunk(
        cast,
        jax.tree.map(queued, roles),
        quotas,
        planned,
        keys.view(np.uint32).reshape(CHUNK, 2),
        done,
        size,
        divmod(played(state), CARRY),
        (first, (last - first) / drill.budget),
    )
    return chunk, profiles
