"""Networks that are made from a function, or from another network."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from psro.envs import Observation
from psro.oracles.networks import MLP
from psro.oracles.policies import ILLEGAL, Network, Output, Policy, masked, memory_size


@dataclass(frozen=True)
class Scripted:
    """A function from an observation to logits."""

    script: Callable[[Observation], Any]

    def __repr__(
        self,
    ) -> str:  # with no address in it, so that a version is the same in any process
        return f"Scripted({self.script.__module__}:{self.script.__qualname__})"

    def apply(self, params: Any, observation: Observation) -> Output:
        return Output(jnp.asarray(self.script(observation), jnp.float32))


@dataclass(frozen=True)
class Greedy:
    """Takes the legal action to which `network` gives the largest logit."""

    network: Network

    @property
    def memory_size(self) -> int:
        return memory_size(self.network)

    def apply(self, params: Any, observation: Observation, *memory: Array) -> Output:
        output = Output(*self.network.apply(params, observation, *memory))
        logits = masked(output.logits, observation.legal)
        return output._replace(logits=jnp.where(logits < logits.max(), ILLEGAL, 0 * logits))


@dataclass(frozen=True)
class Conditioned:
    """`network`, which also sees a context of `size` numbers, so that it holds many policies."""

    network: Any
    size: int

    @property
    def memory_size(self) -> int:
        return memory_size(self.network)

    def init(self, key: Array, observation: Observation, *memory: Array) -> Any:
        context = jnp.zeros(self.size)
        shared = self.network.init(key, with_context(observation, context), *memory)
        return {"shared": shared, "context": context}

    def apply(self, params: Any, observation: Observation, *memory: Array) -> Any:
        seen = with_context(observation, params["context"])
        return self.network.apply(params["shared"], seen, *memory)

    def policy(self, shared: Any, context: NDArray[Any]) -> Policy:
        return Policy(self, {"shared": shared, "context": context.astype(np.float32)})


def unconditioned(policy: Policy, blank: Observation) -> Policy:
    """A `Conditioned` MLP's policy as a plain MLP, with the context in its first bias.

    It then stacks with other MLPs. A policy of any other network is left as it is.
    """
    if not (isinstance(outer := policy.network, Conditioned) and type(outer.network) is MLP):
        return policy
    context, layers = policy.params["context"], policy.params["shared"]["params"]
    given, own = (
        np.ravel(
            with_context(blank._replace(features=np.full(blank.features.shape, x, "f4")), c)[0]
        )
        for x, c in ((0, context), (1, 0 * context))
    )
    name = "hidden0" if outer.network.hidden else "heads"
    kernel, bias = layers[name]["kernel"], layers[name]["bias"]
    first = {"kernel": kernel[own > 0], "bias": bias + given @ kernel}
    return Policy(outer.network, {"params": layers | {name: first}})


def with_context(observation: Observation, context: Array) -> Observation:
    """`context` after the features; for an image, as further planes."""
    if not len(context):
        return observation
    features = observation.features
    features = jnp.atleast_3d(features) if features.ndim > 1 else features.ravel()
    context = jnp.broadcast_to(context, (*features.shape[:-1], len(context)))
    return Observation(jnp.concatenate([features, context], -1), observation.legal)
