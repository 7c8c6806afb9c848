"""Removes large constant offsets from rewards, by potential-based shaping (Ng et al. 1999).

A player's potential at its decision t is `episode_offset - t * step_offset`, and 0 after its last.
Shaping subtracts the same constant from every return, so it changes no best response. The offsets
are estimated once and then fixed, which keeps a replay buffer consistent.

Axis letters: T rounds, K learning players, L environments.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from psro.oracles import sharding
from psro.oracles.experience import Experience

MIN_REDUCTION = 3.0  # offsets apply only if they divide the rewards' root mean square by this


class RewardOffsets(NamedTuple):
    """One entry for each player. `Learning.reward_offsets` stores them stacked."""

    is_estimated: Array  # 0 or 1
    episode_offset: Array
    step_offset: Array


def center_rewards(
    stacked_offsets: Array, experience: Experience, num_envs: int, discount: float
) -> tuple[Array, Experience]:
    """Returns the updated offsets [3, players], and `experience` with shaped rewards.

    `step_offset` is 0 when `discount` is below 1. Otherwise it is estimated from each batch until
    the first episodes end, and is kept only if most of them end in that batch.
    """
    fields = experience.reward, experience.trained, experience.continues, experience.decision_index
    rewards, mask, continues, index = (x.reshape(len(x), -1, num_envs) for x in fields)  # [T, K, L]
    uses_step_offset = discount == 1

    def shape_rewards(offsets: RewardOffsets) -> Array:
        episode, step = offsets.episode_offset[:, None], offsets.step_offset[:, None]
        step *= uses_step_offset
        return rewards - jnp.where(
            continues, (1 - discount) * episode + step, episode - index * step
        )

    def sum_by_player(*terms: Array) -> Array:
        sums = [jnp.where(mask, term, 0).sum((0, 2), dtype=float) for term in terms]
        return jnp.asarray(sharding.total(jnp.stack(sums)))

    def estimate_offsets(previous: Array) -> Array:
        step_sum, step_count, end_sum, end_count, index_sum, env_count = sum_by_player(
            continues * rewards,
            continues,
            ~continues * rewards,
            ~continues,
            ~continues * index,
            1 / jnp.maximum(mask.sum(0), 1),
        )
        # If only a few episodes ended, lengths vary, and a reward for each step is no offset.
        has_fixed_length = (end_count == 0) | (2 * end_count > env_count)
        step = uses_step_offset * has_fixed_length * step_sum / jnp.maximum(step_count, 1)
        # The potential at which the shaped rewards sum to 0; undiscounted, the final ones alone.
        weight = end_count + (1 - discount) * step_count
        total = end_sum + step * index_sum + (discount < 1) * step_sum
        offsets = RewardOffsets(weight > 0, total / jnp.where(weight > 0, weight, 1), step)
        # Final rewards weigh as much as all others, however few episodes ended in the batch.
        counts = jnp.where(continues, step_count[:, None], end_count[:, None])
        before, after = sum_by_player(*(x**2 / counts for x in (rewards, shape_rewards(offsets))))
        is_large = before > MIN_REDUCTION**2 * after
        estimate = jnp.stack([offsets.is_estimated, *(is_large * x for x in offsets[1:])])
        return jnp.where(previous[0] > 0, previous, estimate)

    player_count = rewards.shape[1]
    active = stacked_offsets[:, :player_count]
    active = jax.lax.cond(active[0].all(), lambda same: same, estimate_offsets, active)
    shaped = shape_rewards(RewardOffsets(*active)).reshape(experience.reward.shape)
    return stacked_offsets.at[:, :player_count].set(active), experience._replace(reward=shaped)


def init_offsets(num_players: int, disabled: bool = False) -> Array:
    """Stacked offsets of 0. If `disabled`, they count as estimated, and so remain 0."""
    zeros = jnp.zeros(num_players)
    return jnp.stack(RewardOffsets(zeros + disabled, zeros, zeros))
