"""Policies: an architecture and its immutable parameters."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from psro.envs import Decisions, Observation
from psro.envs.base import get_host_device, sample_index
from psro.envs.expand import observation_keys
from psro.envs.tree import Floats, Ints

ILLEGAL = -1e30
BATCH = 4096  # observations evaluated at once


class Output(NamedTuple):
    logits: Array  # [A]; the caller masks illegal actions
    value: Any = None
    memory: Any = None


class Network(Protocol):
    """An architecture. It is hashable, and policies with equal ones can be stacked.

    One that can be trained has `init(key, observation)` too. A recurrent one has a `memory_size`,
    and takes a vector of that size after the observation: zeros at its first decision in an
    episode, and from then on the `memory` of its last `Output`.
    """

    @property
    def apply(self) -> Callable[..., Any]:
        """From the parameters and one observation to an `Output`."""


def memory_size(network: Any) -> int:
    return getattr(network, "memory_size", 0)


def forward(network: Network, params: Any, observation: Observation, memory: Array) -> Output:
    """Apply any network. `memory` may be wider than it needs, and the rest is left as it is."""
    if not (size := memory_size(network)):
        return Output(*network.apply(params, observation))._replace(memory=memory)
    output = Output(*network.apply(params, observation, memory[:size]))
    return output._replace(memory=jnp.concatenate([output.memory, memory[size:]]))


@dataclass(frozen=True, eq=False)
class Policy:
    """One member of a population. It maps one observation to action probabilities."""

    network: Network
    params: Any = ()

    @cached_property
    def version(self) -> str:
        """A digest of the policy. A table keys its entries by it, so a repeat costs nothing."""
        digest = hashlib.sha256(repr(self.network).encode())
        for leaf in jax.tree.leaves(self.params):
            digest.update(np.asarray(leaf).tobytes())
        return digest.hexdigest()[:32]

    def step(self, observation: Observation, memory: Array | None = None) -> tuple[Array, Array]:
        """The probability of each action [A], and the memory for the next decision.

        Pass no `memory` at the policy's first decision in an episode.
        """
        memory = jnp.zeros(memory_size(self.network)) if memory is None else memory
        output = forward(self.network, self.params, observation, memory)
        return jnp.exp(log_probabilities(output.logits, observation.legal)), output.memory

    def probabilities(self, observation: Observation) -> Array:
        """The probability of each action [A]; 0 for an illegal one."""
        if memory_size(self.network):
            raise ValueError(
                "a recurrent policy needs its memory: use "
                "probabilities, memory = policy.step(observation, memory)"
            )
        return self.step(observation)[0]

    def act(self, observation: Observation, key: Array) -> Array:
        """A legal action, drawn with the JAX random `key`."""
        bits = jax.random.bits(key, dtype=jnp.uint32)
        return sample_index(self.probabilities(observation), bits)

    def behaviour(self, decisions: Decisions) -> Floats:
        """The action probabilities [I, A] in all of a player's information states."""
        if isinstance(self.network, Uniform):
            return decisions.uniform()
        if isinstance(self.network, Table) and (rows := self.network.rows(decisions)) is not None:
            return np.asarray(self.params)[rows]
        (states, actions), size = decisions.legal.shape, memory_size(self.network)
        logits, before = np.empty((states, actions)), decisions.state_of[decisions.parent]
        memories = np.zeros((states + 1, size), np.float32)  # the last row starts an episode
        batch = min(BATCH, max(states, 1))
        with jax.default_device(get_host_device()):
            for level in decisions.levels if size else [slice(0, states)]:
                for start in range(level.start, level.stop, batch):
                    at = np.minimum(np.arange(start, start + batch), level.stop - 1)
                    seen = Observation(decisions.features[at].astype("f4"), decisions.legal[at])
                    output = _forward(self.network, self.params, seen, memories[before[at]])
                    logits[at], memories[at] = output.logits, output.memory
        logits[~decisions.legal] = -np.inf
        weights = np.exp(logits - logits.max(1, keepdims=True))
        return weights / weights.sum(1, keepdims=True)


@partial(jax.jit, static_argnums=0)
def _forward(network: Network, params: Any, observations: Observation, memories: Array) -> Output:
    return jax.vmap(partial(forward, network, params))(observations, memories)


def masked(logits: Array, legal: Array) -> Array:
    """Illegal actions get probability 0, by a finite number so that no gradient is NaN."""
    return jnp.where(legal, logits, ILLEGAL)


def log_probabilities(logits: Array, legal: Array) -> Array:
    return jax.nn.log_softmax(masked(logits, legal))


def with_uniform(log_probs: Array, choices: Array, share: Array | float) -> Array:
    """Log probabilities, with a `share` of uniform play among that many legal `choices`."""
    return jnp.log((1 - share) * jnp.exp(log_probs) + share / choices + 1e-30)


@dataclass(frozen=True)
class Uniform:
    """Every legal action is equally likely."""

    def apply(self, params: Any, observation: Observation) -> Output:
        return Output(jnp.zeros(observation.legal.shape))


class Table:
    """A row of probabilities for each listed observation, and uniform play elsewhere."""

    def __init__(self, features: NDArray[Any], legal: NDArray[np.bool_]) -> None:
        self.features, self.legal = features, legal
        self._digest = _digest(features, legal)
        self._rows: dict[Decisions, Ints | slice | None] = {}

    def __repr__(self) -> str:
        return f"Table({self._digest})"

    def __hash__(self) -> int:
        return hash(self._digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Table) and self._digest == other._digest

    def rows(self, decisions: Decisions) -> Ints | slice | None:
        """The row of each of these information states, or None if some have none."""
        if decisions not in self._rows:
            if self == Table(decisions.features, decisions.legal):
                self._rows[decisions] = slice(None)
            else:  # as for another seat of a symmetric game
                known = {key: row for row, key in enumerate(_keys(self))}
                found = np.array([known.get(key, -1) for key in _keys(decisions)], np.int64)
                self._rows[decisions] = found if (found >= 0).all() else None
        return self._rows[decisions]

    def apply(self, params: Array, observation: Observation) -> Output:
        row, found = self._find(_words(observation.features, observation.legal))
        return Output(jnp.where(found, jnp.log(jnp.asarray(params)[row]), 0))

    @cached_property
    def _find(self) -> Callable[[Array], tuple[Array, Array]]:
        """Binary search by hash, then an exact comparison with the rows that share it."""
        with jax.ensure_compile_time_eval():
            words = np.asarray(jax.vmap(_words)(self.features, self.legal))
        weights = np.random.default_rng(0).integers(2**32, size=words.shape[1], dtype=np.uint32)

        def hashed(words: Any) -> Any:
            return ((words ^ (words >> 16)) * (weights | 1)).sum(-1, dtype=np.uint32)

        order = np.argsort(hashed(words))
        hashes = hashed(words)[order]
        run = np.unique(hashes, return_counts=True)[1].max()

        def find(sought: Array) -> tuple[Array, Array]:
            first = jnp.searchsorted(hashes, hashed(sought))
            rows = jnp.asarray(order)[first + jnp.arange(run)]
            same = (jnp.asarray(words)[rows] == sought).all(1)
            return rows[same.argmax()], same.any()

        return find


def _keys(states: Table | Decisions) -> list[bytes]:
    return observation_keys(Observation(states.features, states.legal))


def _words(features: Any, legal: Any) -> Array:
    values = jnp.concatenate([features.ravel().astype(jnp.float32), legal], dtype=jnp.float32)
    return jnp.where(values == 0, 0, values.view(jnp.uint32))  # -0.0 is 0.0


def _digest(features: NDArray[Any], legal: NDArray[np.bool_]) -> str:
    return hashlib.sha256(features.astype(np.float32).tobytes() + legal.tobytes()).hexdigest()[:32]
