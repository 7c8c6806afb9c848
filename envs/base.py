"""The game interface: `init`, `step` and `observe` for one episode.

Axis letters, here and in the rest of the package: P players, A actions, F features.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Any, NamedTuple, Protocol

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike


class Step(NamedTuple):
    """Where an episode stands after `init` or `step`."""

    state: Any
    acting: Array  # [P] bool: who chooses next; several in a simultaneous move
    rewards: Array  # [P]: paid by this step, to any player
    terminated: Array | bool = False  # the game is over
    truncated: Array | bool = False  # cut short: a learner that discounts counts on the rest


class Observation(NamedTuple):
    """What one player knows."""

    features: Any  # with perfect recall, these identify the information state
    legal: Any  # [A] bool


class Chance(Protocol):
    """A game's only source of randomness.

    Rollouts sample what a game asks for; the tree compiler lists every outcome instead.
    """

    def choice(self, weights: ArrayLike, when: ArrayLike = True) -> Array:
        """An index drawn in proportion to `weights`, or 0 where `when` is false."""

    def key(self) -> Array:
        """A JAX random key. Its outcomes cannot be listed, so the game has no tree."""


class Env(Protocol):
    """A game, as pure functions of one episode. It needs no base class.

    Optional: `constant_sum` lets a meta-solver refuse the game before the run starts, and
    `information_state(state, player)` gives the strings of an OpenSpiel export. `symmetric`
    promises that any policy may play any seat, and that permuting the policies permutes the
    returns. If the game has an `anonymous()` form, whose observations leave out the seat, the
    promise is about that. A false `perfect_recall` says at once that the game has no tree.
    """

    @property
    def num_players(self) -> int: ...

    @property
    def max_steps(self) -> int:
        """Episodes are truncated after this many steps."""

    def init(self, chance: Chance) -> Step: ...

    def step(self, state: Any, actions: Array, chance: Chance) -> Step:
        """Advance by `actions` [P]. Entries of players who are not acting mean nothing."""

    def observe(self, state: Any, player: Array) -> Observation: ...


def get_host_device() -> Any:
    """This process's CPU, or the default device if JAX was initialized without a CPU backend."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return jax.local_devices()[0]


@contextmanager
def precisely() -> Iterator[None]:
    """In 64 bits and on the CPU, whatever the user's settings of JAX."""
    with jax.enable_x64(True), jax.default_device(get_host_device()):
        yield


def sample_index(weights: Array, bits: Array) -> Array:
    """Invert the distribution of `weights` [N, ...] at 32 random bits [...].

    It never picks a zero weight. A CPU vectorises this over the trailing axes.
    """
    size, cumulative = len(weights), _running_sum(weights.astype(jnp.float32))
    cumulative = jnp.where(weights > 0, cumulative, 0)
    threshold = (bits >> 8).astype(jnp.float32) * 2.0**-24 * cumulative.max(0)
    indices = jax.lax.broadcasted_iota(jnp.int32, weights.shape, 0)
    return jnp.where(cumulative > threshold, indices, size - 1).min(0)


def _running_sum(values: Array) -> Array:
    # XLA fuses short chains of additions with their neighbours, but its `cumsum` is slow.
    if len(values) > 256:
        return jnp.cumsum(values, 0)
    if len(values) > 8:
        return jnp.matmul(jnp.tri(len(values), dtype=jnp.float32), values, precision="highest")
    return jnp.stack(list(accumulate(values)))


class Dice:
    """Sampled chance, from random words that the caller draws in bulk for all its episodes."""

    def __init__(self, words: Array | None = None) -> None:
        self._words = words
        self.used = 0

    def _word(self) -> Array:
        self.used += 1
        return jnp.uint32(0) if self._words is None else self._words[self.used - 1]

    def choice(self, weights: ArrayLike, when: ArrayLike = True) -> Array:
        return jnp.where(when, sample_index(jnp.asarray(weights), self._word()), 0)

    def key(self) -> Array:
        data = jnp.stack([self._word(), self._word()])
        return jax.random.wrap_key_data(data, impl="threefry2x32")


def as_arrays(step: Step) -> Step:
    """Give the flags and rewards one type, whether a game wrote Python or JAX values."""
    return Step(
        jax.tree.map(jnp.asarray, step.state),
        jnp.asarray(step.acting, bool),
        jnp.asarray(step.rewards, float),
        jnp.asarray(step.terminated, bool),
        jnp.asarray(step.truncated, bool),
    )


class Spec(NamedTuple):
    """A game's sizes, found by tracing its rules without running them."""

    features: tuple[int, ...]
    num_actions: int
    init_words: int  # random words that `init` takes from `Dice`
    step_words: int
    endless: bool  # its rules may truncate an episode, or never terminate one

    def blank_observation(self) -> Observation:
        return Observation(jnp.zeros(self.features), jnp.ones(self.num_actions, bool))


def spec(env: Env) -> Spec:
    """Trace one step of `env` for its sizes. Raises ValueError if its outputs do not fit."""
    at_init, at_step, endless = Dice(), Dice(), False

    def trace() -> tuple[Step, Step, Observation]:
        nonlocal endless
        first = as_arrays(env.init(at_init))
        second = Step(*env.step(first.state, jnp.zeros(env.num_players, jnp.int32), at_step))
        endless = second.truncated is not False or second.terminated is False
        return first, as_arrays(second), env.observe(first.state, jnp.int32(0))

    first, second, (features, legal) = jax.eval_shape(trace)
    _check_steps(first, second, env.num_players)
    if legal.ndim != 1 or legal.dtype != bool:
        raise ValueError("observe must give `legal` as one bool per action")
    return Spec(features.shape, legal.shape[0], at_init.used, at_step.used, endless)


def _check_steps(first: Step, second: Step, players: int) -> None:
    for step in (first, second):
        if [jnp.shape(part) for part in step[1:]] != [(players,), (players,), (), ()]:
            raise ValueError(
                f"a Step needs `acting` and `rewards` of the shape [{players}], and one flag each "
                "for `terminated` and `truncated`"
            )
    try:
        # Rollouts keep a state in the types that `init` gave it, which would round a wider one.
        chex.assert_trees_all_equal_comparator(
            lambda a, b: a.shape == b.shape and np.can_cast(b.dtype, a.dtype, "same_kind"),
            lambda a, b: f"{a.dtype}{list(a.shape)} becomes {b.dtype}{list(b.shape)}",
            *(jax.tree.map(_plain, step.state) for step in (first, second)),
        )
    except AssertionError as error:
        difference = " ".join(str(error).partition("failed:")[2].split())
        raise ValueError(
            f"step must keep the shapes and types of init's state: {difference}"
        ) from None


def _plain(leaf: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
    is_key = jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    return jax.ShapeDtypeStruct(leaf.shape, np.uint32 if is_key else leaf.dtype)


class Static:
    """A game as a static argument of `jax.jit`, whether or not it is hashable.

    Equal frozen dataclasses share compiled code. Any other game is itself alone.
    """

    def __init__(self, env: Env) -> None:
        self.env = env
        try:
            self._key: object = (type(env), env, hash(env))
        except TypeError:
            self._key = id(env)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._key == other._key
