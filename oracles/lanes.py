"""One lane of a rollout: an episode, and whose choices it waits for."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from psro.envs import Dice, Env, Step
from psro.envs.base import as_arrays


class Lane(NamedTuple):
    """The tuples have an entry per seat. A CPU vectorises over [L], but not over [L, P]."""

    state: Any
    waiting: tuple[Array, ...]  # acting players who have not chosen yet
    decided: tuple[Array, ...]  # players who have chosen before in this episode
    actions: tuple[Array, ...]
    returns: tuple[Array, ...]
    steps_left: Array  # 0 once the episode is over

    @classmethod
    def start(cls, env: Env, words: Array) -> Lane:
        players = env.num_players
        before = cls(
            (),
            (),
            (jnp.bool(False),) * players,
            (jnp.int32(0),) * players,
            (jnp.zeros(()),) * players,
            jnp.int32(env.max_steps + 1),
        )
        return before._after(env.init(Dice(words)), (False,) * players)

    @property
    def waits(self) -> Array:
        return reduce(jnp.logical_or, self.waiting)

    @property
    def busy(self) -> Array:
        return (self.steps_left > 0) | self.waits

    @property
    def ready(self) -> Array:
        return (self.steps_left > 0) & ~self.waits

    def choose(self, seat: Array, action: Array) -> Lane:
        """Note `seat`'s action, if the lane waited for it."""
        mine = [waits & (seat == player) for player, waits in enumerate(self.waiting)]
        return self._replace(
            waiting=tuple(waits & ~chose for waits, chose in zip(self.waiting, mine, strict=True)),
            decided=tuple(map(jnp.logical_or, self.decided, mine)),
            actions=tuple(
                jnp.where(chose, action, old) for chose, old in zip(mine, self.actions, strict=True)
            ),
        )

    def charge(self, seat: Array, cost: Array) -> Lane:
        """Take `cost` from `seat`, and share it among the others."""
        shares = [
            jnp.where(seat == p, -1, 1 / (len(self.returns) - 1))
            for p, _ in enumerate(self.returns)
        ]
        return self._replace(
            returns=tuple(
                paid + share * cost for paid, share in zip(self.returns, shares, strict=True)
            )
        )

    def step(self, env: Env, learners: Sequence[Any], words: Array) -> Lane:
        """Apply the chosen actions, if the lane waits for nobody."""
        step = env.step(self.state, jnp.stack(self.actions), Dice(words))
        return self.unless(self.ready, self._after(step, learners))

    def unless(self, condition: Array, other: Lane) -> Lane:
        return jax.tree.map(
            lambda new, old: jnp.where(condition, new, old).astype(old.dtype), other, self
        )

    def _after(self, step: Step, learners: Sequence[Any]) -> Lane:
        state, acting, rewards, terminated, truncated = as_arrays(step)
        steps_left = jnp.where(terminated | truncated, 0, self.steps_left - 1)
        # Where an episode is cut short, a learner takes one more turn, only to value what it sees.
        waiting = tuple(
            jnp.where(steps_left > 0, acts, ~terminated & learns & decided)
            for acts, learns, decided in zip(acting, learners, self.decided, strict=True)
        )
        returns = tuple(map(jnp.add, self.returns, rewards))
        return Lane(state, waiting, self.decided, self.actions, returns, steps_left)
