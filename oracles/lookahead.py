"""Sampled best responses, and the rule that fits them (Anthony et al. 2020).

Axis letters: C candidate actions, S samples of the co-players' actions, L lanes.
"""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic.dataclasses import dataclass

from psro.envs import Dice, Env, Observation, spec
from psro.envs.base import as_arrays, sample_index
from psro.envs.tree import Ints
from psro.oracles.casts import Conditional, Roles
from psro.oracles.learning import Learning, Moments
from psro.oracles.lineup import Population, line_up
from psro.oracles.neural import Few, Share
from psro.oracles.policies import log_probabilities
from psro.oracles.ppo import PPO, Choices, Minibatch
from psro.oracles.rollout import Act, Decision, Play, observe, random_words
from psro.oracles.wrappers import with_context


@dataclass(frozen=True, config={"extra": "forbid"})
class Improvement(PPO):
    """Fits the policy to the actions played, and the value to their outcomes."""

    candidates: Few = 4
    samples: Few = 2
    exploration: Share = 0.1  # the share of uniform play among the candidates

    @property
    def lookahead_width(self) -> int:
        """The transitions that are simulated for each decision."""
        return self.candidates * self.samples

    def policy_loss(self, now: Choices, batch: Minibatch, real: Array, weight: Array) -> Array:
        return -(real * (now.taken * now.log_probs).sum(0)).mean()


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Lookahead(Conditional):
    """Every seat plays a sampled best response to the base policy in its block's slots."""

    @classmethod
    def of(cls, bases: Sequence[Population], profiles: Ints) -> tuple[Lookahead, Roles]:
        working_set, slots = line_up(bases, np.repeat(profiles, len(bases), 2))
        cast, roles = cls.self_play(len(bases), slots)
        return cls(cast.contexts, working_set), roles._replace(slot=slots)

    def actor(self, rule: Any, env: Env, learning: Any, roles: Roles, progress: Array) -> Act:
        def act(seat: Array, seen: Observation, memory: Array, now: Play) -> Decision:
            assert self.working_set
            draw = partial(_draw, now, now.draws * (env.num_players + 2))
            own = rule.forward(learning.params, view := self.view(seen, roles, seat), memory)
            policy = jnp.exp(log_probabilities(own.logits, seen.legal))
            uniform = seen.legal / seen.legal.sum(1, keepdims=True)
            candidates = draw(0, rule.candidates, policy + rule.exploration * (uniform - policy))

            profiles = []
            for player in map(jnp.int32, range(env.num_players)):
                theirs = observe(env, now.lanes, player)
                logits = self.working_set.act(roles.slot, player, theirs, memory).logits
                base = jnp.exp(log_probabilities(logits, theirs.legal))
                profiles.append(draw(2 + player, rule.samples, base))
            mine = jnp.arange(env.num_players) == seat
            actions = jnp.where(mine, candidates[:, None, :, None], jnp.stack(profiles, -1))

            # Every candidate meets the same co-players' actions and the same chance.
            words = spec(env).step_words
            bits = random_words(now.key[::-1], now.draws, rule.samples * words, now.numbers)
            dice = bits.reshape(rule.samples, words, len(memory))
            value = jax.vmap(partial(_value_after, rule, env, learning, seat), (0, 0, 1))
            values = jax.vmap(jax.vmap(value, (None, 0, 0)), (None, 0, None))
            best = values(now.lanes.state, actions, dice).mean(1).argmax(0)
            chosen = jnp.take_along_axis(candidates, best[None], 0)[0]
            # Each of k acting players simulates all k decisions. While they choose in turn, m = k,
            # ..., 1 of them are waiting, and the sum of 2m - 1 is k squared.
            waiting_count = jnp.stack(now.lanes.waiting).sum(0, dtype=jnp.int32)
            return Decision(
                jnp.log(jax.nn.one_hot(chosen, policy.shape[1])),
                own.value,
                memory,
                observation=view,
                lookahead_steps=2 * waiting_count - 1,
            )

        return act


def _draw(now: Play, first: Array, number: Any, count: int, probabilities: Array) -> Array:
    """`count` actions [count, L] for each lane."""
    bits = random_words(~now.key, first + number, count, now.numbers)
    return jax.vmap(sample_index, (None, 0))(probabilities.T, bits)


def _value_after(
    rule: Any, env: Env, learning: Learning, seat: Array, state: Any, actions: Array, words: Array
) -> Array:
    """`seat`'s reward for one step and its value after it.

    Values are learned where a player decides, so if the opponent moves next, its value is negated.
    """
    step = as_arrays(env.step(state, actions, Dice(words)))
    mover = jnp.where(step.acting[seat], seat, step.acting.argmax())
    seen = Observation(*env.observe(step.state, mover))
    seen = with_context(seen, jax.nn.one_hot(mover, env.num_players))
    value = Moments(*learning.units).restore(rule.trained.apply(learning.params, seen)[1])
    later = jnp.where(step.terminated, 0, jnp.where(mover == seat, value, -value))
    return step.rewards[seat] + rule.gamma * later
