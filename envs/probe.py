"""Sampled play that shows the host every step, for checking a game rather than training on it.

Axis letters: L lanes.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpy.typing import NDArray

from psro.envs.base import Dice, Env, Observation, Step, as_arrays, spec
from psro.envs.expand import QUICK_COMPILE

LANES = (256, 2**15)  # the fewest and the most
WORK = 2**24  # numbers observed in all, where the fewest lanes allow it


class Draws(NamedTuple):
    """What was wrong with the weights that a step gave to `chance.choice`."""

    unusable: Any = False  # negative, not finite, or all zero
    unnormalised: Any = False  # fractions below 1, whose sum is not 1


class Moment(NamedTuple):
    """Every lane after `init` or a step. The state stays on the device."""

    step: Step
    seen: Observation  # [L, P, ...]
    draws: Draws


class _Audit(Dice):
    found = Draws()

    def choice(self, weights: ArrayLike, when: ArrayLike = True) -> Array:
        given = jnp.asarray(weights, float)
        total = given.sum()
        usable = (given >= 0).all() & (total > 0) & jnp.isfinite(total)
        off = (given < 1).all() & (jnp.abs(total - 1) > 1e-4)
        self.found = Draws(
            self.found.unusable | (~usable & when), self.found.unnormalised | (usable & off & when)
        )
        return super().choice(weights, when)


class Probe:
    """One episode in each lane. The caller tracks which are over, as all lanes keep stepping."""

    def __init__(self, env: Env) -> None:
        self.env, self.sizes, self.rng = env, spec(env), np.random.default_rng(0)
        observed = math.prod(self.sizes.features) + self.sizes.num_actions
        self.lanes = int(np.clip(WORK // (env.max_steps * env.num_players * observed), *LANES))
        self._init = self._compile(env.init)
        self._step = self._compile(env.step)

    def init(self) -> Moment:
        return self._run(self._init, self.sizes.init_words)

    def choose(self, moment: Moment, logits: NDArray[Any] | float = 0.0) -> NDArray[np.int32]:
        """Legal actions [L, P], drawn from `logits` [L, P, A]."""
        legal = moment.seen.legal
        noisy = logits - np.log(self.rng.standard_exponential(legal.shape, np.float32) + 1e-30)
        return np.where(legal, noisy, -np.inf).argmax(2).astype(np.int32)

    def step(self, moment: Moment, actions: NDArray[np.int32]) -> Moment:
        return self._run(self._step, self.sizes.step_words, moment.step.state, actions)

    def _run(self, rule: Callable[..., Moment], words: int, *given: Any) -> Moment:
        with jax.enable_x64(False):  # as in training
            moment = rule(
                self.rng.integers(2**32, size=(self.lanes, words), dtype=np.uint32), *given
            )
        (state, *flags), *rest = moment
        return Moment(Step(state, *jax.device_get(flags)), *jax.device_get(rest))

    def _compile(self, rule: Callable[..., Step]) -> Callable[..., Moment]:
        def apply(words: Array, *given: Any) -> Moment:
            audit = _Audit(words)
            step = as_arrays(rule(*given, audit))
            # Rollouts keep a state in the types that `init` gave it.
            before = given[0] if given else step.state
            state = jax.tree.map(lambda new, old: new.astype(old.dtype), step.state, before)
            step = step._replace(state=state)
            seats = jnp.arange(self.env.num_players, dtype=jnp.int32)
            return Moment(
                step, jax.vmap(self.env.observe, (None, 0))(step.state, seats), audit.found
            )

        return jax.jit(jax.vmap(apply), compiler_options=QUICK_COMPILE)
