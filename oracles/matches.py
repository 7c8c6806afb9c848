"""Sampled games between fixed policies."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from psro.envs import Env, Observation
from psro.envs.base import Static
from psro.envs.tree import Floats, Ints
from psro.oracles import rollout, sharding
from psro.oracles.base import TrainingError
from psro.oracles.lineup import Population, WorkingSet, draw_profiles, line_up
from psro.oracles.policies import Output

BLOCK = 64  # episodes that share a profile
BLOCKS = 16  # in one batch of lanes, on each device
BATCHES = 64  # that share a working set
FEW = 2  # batches, which are not worth a further thread


class Estimate(NamedTuple):
    """Each player's mean return in sampled play."""

    mean: Floats
    stderr: Floats
    episodes: int


@dataclass
class Usage:
    """Simulator use. A step is one decision; padding, whose results are discarded, is excluded."""

    episodes: int = 0
    steps: int = 0


_USAGE: ContextVar[Usage | None] = ContextVar("usage", default=None)


@contextmanager
def measure_usage() -> Iterator[Usage]:
    """Count what this thread plays through this module, also inside a user's oracle."""
    token = _USAGE.set(usage := Usage())
    try:
        yield usage
    finally:
        _USAGE.reset(token)


def play_blocks(
    env: Env, populations: Sequence[Population], profiles: Ints, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Play `BLOCK` episodes for each row of `profiles` [blocks, P].

    Gives each block's mean returns and their variances, both [blocks, P].
    """
    blocks = BLOCKS * sharding.in_use()
    padded = np.pad(profiles, ((0, -len(profiles) % blocks), (0, 0)), mode="edge")
    batches = padded.reshape(-1, blocks, env.num_players)
    results = []
    while len(batches):
        working_set, slots = line_up(populations, batches[:BATCHES])
        count, batches = len(slots), batches[len(slots) :]
        slots = np.pad(slots, ((0, BATCHES - count), (0, 0), (0, 0)))
        keys = rng.integers(2**32, size=(BATCHES, 2), dtype=np.uint32)
        parts = np.array_split(range(count), min(sharding.threads(), -(-count // FEW)))
        moments = sharding.side_by_side(partial(_play_part, env, working_set, slots, keys), parts)
        results.append(np.concatenate(moments, 1).reshape(3, -1, env.num_players))
    means, variances, steps = np.concatenate(results, 1)[:, : len(profiles)]
    if usage := _USAGE.get():
        usage.episodes += len(profiles) * BLOCK
        usage.steps += int(steps[:, 0].sum())
    if not np.isfinite(variances).all():
        raise TrainingError(
            "sampled play gave NaN: the game has a reward or an observation that is not finite, "
            "or a player with no legal action"
        )
    return means, variances


def play_joint(
    env: Env,
    populations: Sequence[Population],
    joint: Floats,
    episodes: int,
    rng: np.random.Generator,
) -> Estimate:
    """Play about `episodes` episodes, each by a profile drawn from `joint`."""
    means, covariances = play_strata(env, populations, [joint], episodes, rng)
    return Estimate(means[0], np.sqrt(covariances[0].diagonal()), _blocks(episodes) * BLOCK)


def play_strata(
    env: Env,
    populations: Sequence[Population],
    joints: Sequence[Floats],
    episodes: int,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """For each of `joints`: the mean returns [P] of about `episodes`, and their covariance."""
    blocks = _blocks(episodes)
    profiles = np.concatenate([draw_profiles(joint, blocks, rng.random(1))[0] for joint in joints])
    means = play_blocks(env, populations, profiles, rng)[0].reshape(len(joints), blocks, -1)
    # Treating the blocks as independent draws errs on the wide side.
    return means.mean(1), np.stack([np.cov(part.T) / blocks for part in means])


def _blocks(episodes: int) -> int:
    return max(2, -(-episodes // BLOCK))


def _play_part(env: Env, working_set: WorkingSet, slots: Ints, keys: Ints, part: Ints) -> Floats:
    span = int(part[0]), int(part[-1]) + 1
    with jax.default_matmul_precision("highest"):  # a GPU's default is off by 2e-4
        moments, steps = sharding.launch(_play, (Static(env),), working_set, slots, keys, *span)
    moments, steps = np.asarray(moments, float)[:, part], np.asarray(steps)[part]
    return np.concatenate([moments, np.broadcast_to(steps[..., None], moments[:1].shape)])


def _play(
    game: Static, working_set: WorkingSet, slots: Array, keys: Array, start: Array, stop: Array
) -> tuple[Array, Array]:
    slots = slots[:, sharding.numbers(BLOCKS)]

    def batch(index: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        def act(seat: Array, seen: Observation, memory: Array, _: rollout.Play) -> Output:
            return working_set.act(slots[index], seat, seen, memory)

        size = working_set.memory_size
        returns, steps = rollout.play_and_count(game.env, keys[index], BLOCKS * BLOCK, act, size)
        returns = returns.reshape(BLOCKS, BLOCK, -1)
        return (
            carry[0].at[:, index].set(jnp.stack([returns.mean(1), returns.var(1)])),
            carry[1].at[index].set(steps.reshape(BLOCKS, BLOCK).sum(1)),
        )

    empty = jnp.zeros((2, *slots.shape)), jnp.zeros(slots.shape[:2], jnp.int32)
    moments, steps = jax.lax.fori_loop(start, stop, batch, empty)
    return sharding.joined(moments, 2), sharding.joined(steps, 1)
