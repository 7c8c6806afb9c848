"""The rule of neural fictitious self-play (Heinrich and Silver 2016)."""

from dataclasses import replace
from typing import Annotated, Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array
from pydantic import Field
from pydantic.dataclasses import dataclass

from psro.envs import Observation
from psro.oracles import replay, sharding
from psro.oracles.dqn import DQN
from psro.oracles.experience import Experience
from psro.oracles.imitation import cross_entropy
from psro.oracles.learning import Clock, Learning
from psro.oracles.neural import Share
from psro.oracles.policies import log_probabilities, masked, with_uniform
from psro.oracles.rollout import Decision, random_words

Capacity = Annotated[int, Field(ge=1, le=2**26)]


@dataclass(frozen=True, config={"extra": "forbid"})
class Fictitious(DQN):
    """Q-learning from all play, and an `average` network that imitates a reservoir of its own.

    The last number of a seat's context is 1 while it responds, and 0 while it plays the average.
    The networks always see 0 there.
    """

    reservoir: Capacity = 2**20
    trembles: Share = 0.0  # of the average's actions in training, so that all states are met
    takes_notes: ClassVar[bool] = True

    def start(self, params: Any, blank: Observation, players: int, key: Array) -> Learning:
        row = {"features": blank.features, "legal": blank.legal, "notes": 0.0 * blank.legal}
        held = {
            "average": params,
            "optimiser": Learning.start(params, params).optimiser,
            "reservoir": replay.reservoir(row, self.reservoir),
        }
        return super().start(params, blank, players, key)._replace(companions=held)

    def act(
        self, learning: Learning, progress: Array, seen: Observation, memory: Array
    ) -> Decision:
        responds, seen = _split(seen, 1)
        response = super().act(learning, progress, seen, memory)
        average = self.forward(learning.companions["average"], seen, memory)
        usual = log_probabilities(average.logits, seen.legal)
        usual = with_uniform(usual, seen.legal.sum(1, keepdims=True), self.trembles)
        logits = jnp.where(responds[:, None], response.logits, usual)
        greedy = jax.nn.one_hot(masked(response.logits, seen.legal).argmax(1), logits.shape[1])
        return Decision(logits, response.value, memory, notes=greedy)

    def learn(self, learning: Learning, experience: Experience, clock: Clock) -> Learning:
        responds, seen = _split(experience.observation, 2)
        learning = super().learn(learning, experience._replace(observation=seen), clock)
        held, key = learning.companions, ~clock.key
        slots = seen._asdict() | {"notes": experience.notes}
        kept = replay.offer(held["reservoir"], slots, experience.trained & responds, key)

        def loss(params: Any, step: Array) -> Array:
            bits = random_words(key[::-1], step, 1, sharding.numbers(self.minibatch))[0]
            rows = jax.tree.map(lambda x: x[bits % jnp.maximum(kept["filled"], 1)], kept["rows"])
            seen = Observation(rows["features"], rows["legal"])
            logits = self.forward(params, seen, jnp.zeros((self.minibatch, 0))).logits
            return cross_entropy(logits, seen.legal, rows["notes"]).mean()

        # Its targets change slowly, so a third of the steps that Q-learning takes is enough.
        steps = sharding.most(-(-self.epochs * experience.trained.sum() // (3 * self.minibatch)))
        # The response must stay quick to change, but the average must settle.
        settling = replace(self, final_lr=0.0)
        average, optimiser = settling.descend(
            loss, held["average"], held["optimiser"], steps, clock
        )
        held = {"average": average, "optimiser": optimiser, "reservoir": kept}
        return learning._replace(companions=held)


def _split(seen: Observation, batch_axes: int) -> tuple[Array, Observation]:
    """Whether each player responds, and its observation without that."""
    features = seen.features
    responds = features.reshape(*features.shape[:batch_axes], -1)[..., -1] > 0
    shown = jnp.arange(features.shape[-1]) < features.shape[-1] - 1
    return responds, Observation(features * shown, seen.legal)
