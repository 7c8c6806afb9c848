"""Distillation: one network learns to play as other policies do, from their sampled games."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic.dataclasses import dataclass

from psro.envs import Env, Observation
from psro.envs.tree import Ints
from psro.oracles.casts import Conditional, Roles
from psro.oracles.collector import Collector
from psro.oracles.experience import Experience, unroll
from psro.oracles.learning import Clock, Learning
from psro.oracles.lineup import Population, line_up
from psro.oracles.neural import Neural
from psro.oracles.policies import log_probabilities, memory_size
from psro.oracles.rollout import Act, Decision, Play


@dataclass(frozen=True, config={"extra": "forbid"})
class Imitation(Neural):
    """Fits the probabilities in each decision's notes.

    A teacher drawn for each episode is met as often as it reaches a state, so the student learns
    the reach-weighted mixture of its teachers.
    """

    takes_notes: ClassVar[bool] = True

    @classmethod
    def find_dropped_overrides(cls, other: Neural) -> list[str]:
        """`other` still trains the responses. The student shares only its architecture."""
        overrides = super().find_dropped_overrides(other)
        return [name for name in overrides if name in ("trained", "played", "forward")]

    def learn(self, learning: Learning, experience: Experience, clock: Clock) -> Learning:
        def loss(params: Any, played: Experience, real: Array) -> Array:
            seen = played.observation
            logits = unroll(self.trained, params, seen, played.memory, played.starts).logits
            return (real * cross_entropy(logits, seen.legal, played.notes)).mean()

        params, optimiser = self.passes(
            loss, learning.params, learning.optimiser, experience, experience.trained, clock
        )
        return learning._replace(params=params, optimiser=optimiser)


def cross_entropy(logits: Array, legal: Array, targets: Array) -> Array:
    return -(targets * log_probabilities(logits, legal)).sum(-1)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Teachers(Conditional):
    """Fixed policies take every seat, and the live network watches."""

    @classmethod
    def of(
        cls, populations: Sequence[Population], contexts: Any, taught: Sequence[Any], profiles: Ints
    ) -> tuple[Teachers, Roles]:
        """`taught[seat][member]` is the row of `contexts` that learns from it, or -1."""
        working_set, slots = line_up(populations, profiles)
        members = np.moveaxis(profiles[: len(slots)], -1, 0)
        rows = np.stack(
            [np.asarray(own, np.int32)[m] for own, m in zip(taught, members, strict=True)], -1
        )
        return cls(np.float32(contexts), working_set), Roles(rows, rows >= 0, slots)

    def collector(self, rule: Neural, env: Env) -> Collector:
        assert self.working_set
        width = memory_size(rule.trained) + self.working_set.memory_size
        return dataclasses.replace(super().collector(rule, env), memory_size=width)

    def actor(self, rule: Neural, env: Env, learning: Any, roles: Roles, progress: Array) -> Act:
        def act(seat: Array, seen: Observation, memory: Array, now: Play) -> Decision:
            assert self.working_set
            own, theirs = jnp.split(memory, [memory_size(rule.trained)], 1)
            view = self.view(seen, roles, seat)
            own = rule.forward(learning.params, view, own).memory
            logits, value, theirs = self.working_set.act(roles.slot, seat, seen, theirs)
            notes = jnp.exp(log_probabilities(logits, seen.legal))
            return Decision(
                logits, 0 * value, jnp.concatenate([own, theirs], 1), notes, observation=view
            )

        return act
