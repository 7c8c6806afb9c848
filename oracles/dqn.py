"""Double Q-learning (van Hasselt et al. 2016) as a best-response learner."""

from typing import Annotated, Any

import jax
import jax.numpy as jnp
import rlax
from jax import Array
from pydantic import Field
from pydantic.dataclasses import dataclass

from psro.envs import Observation
from psro.oracles import replay, sharding
from psro.oracles.experience import Experience, unroll
from psro.oracles.learning import Clock, Learning, Moments, anneal
from psro.oracles.neural import Neural, Share
from psro.oracles.policies import Network, Output, masked, memory_size
from psro.oracles.rollout import random_words
from psro.oracles.wrappers import Greedy


@dataclass(frozen=True, config={"extra": "forbid"})
class DQN(Neural):
    """A greedy neural response, learned from sampled play by double Q-learning.

    An action's value is the network's value plus its logit. The target network is the one that
    played the latest batch.
    """

    replay: Annotated[int, Field(ge=1, le=2**28)] = 65_536
    epsilon: Share = 0.5
    final_epsilon: Share = 0.05

    @property
    def played(self) -> Network:
        return Greedy(self.trained)

    def start(self, params: Any, blank: Observation, players: int, key: Array) -> Learning:
        buffer = replay.empty(blank, self.replay, memory_size(self.trained))
        return Learning.start(params, params, buffer)

    def act(self, learning: Learning, progress: Array, seen: Observation, memory: Array) -> Any:
        output = self.forward(learning.params, seen, memory)
        values = masked(_action_values(output), seen.legal)
        best = values.max(1)
        greedy = values == best[:, None]
        epsilon = anneal(self.epsilon, self.final_epsilon, progress)
        weights = (1 - epsilon) * greedy + epsilon / seen.legal.sum(1, keepdims=True)
        return Output(jnp.log(weights) + 0 * best[:, None], best, output.memory)

    def learn(self, learning: Learning, experience: Experience, clock: Clock) -> Learning:
        buffer, added = replay.add(learning.extra, experience)
        width = self.minibatch if memory_size(self.trained) else -(-self.minibatch // self.window)
        units = Moments(*learning.units)

        def loss(params: Any, step: Array) -> Array:
            bits = random_words(clock.key, step, 1, sharding.numbers(width))[0]
            windows = replay.sample(buffer, bits, self.window)
            given = windows["observation"], windows["memory"], windows["starts"]
            online, target = (
                _action_values(unroll(self.trained, weights, *given))
                for weights in (params, learning.params)
            )
            errors = self.errors(online, target, windows, units)
            return jnp.asarray((windows["trained"][:-1] * rlax.l2_loss(errors)).mean())

        steps = -(-self.epochs * added // (sharding.total(width) * self.window))
        params, optimiser = self.descend(loss, learning.params, learning.optimiser, steps, clock)
        return learning._replace(params=params, optimiser=optimiser, extra=buffer)

    def errors(self, online: Array, target: Array, windows: Any, units: Moments) -> Array:
        """The error of each decision in `windows` but the last, which only follows one."""
        discount = self.gamma * windows["continues"][:-1]
        errors = jax.vmap(jax.vmap(rlax.double_q_learning))(
            online[:-1],
            windows["action"][:-1],
            units.standardise(windows["reward"][:-1] + discount * units.mean),
            discount,
            target[1:],
            masked(online[1:], windows["observation"].legal[1:]),
        )
        return jnp.asarray(errors)


def _action_values(output: Output) -> Array:
    return jnp.asarray(output.value[..., None] + output.logits)
