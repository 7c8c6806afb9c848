"""Mean-field games: the interface, and exact sweeps over a game's own rules.

Axes: T steps, S states, A actions, K outcomes of one action. A `crowd` is the share of players in
each state [S], and a `flow` is the crowd at every step [T, S].
"""

from collections.abc import Callable, Iterator
from functools import cached_property, wraps
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.interpreters.partial_eval import dce_jaxpr
from numpy.typing import ArrayLike, NDArray

from psro.envs.base import precisely
from psro.envs.tree import Floats

NEEDS = ("horizon", "num_actions", "initial_crowd", "transition", "reward")
MAX_HORIZON = 100_000
MAX_ENTRIES = 50_000_000  # of a policy [T, S, A], and of one step's outcomes [S, A, K]
SLACK = 1e-5  # on a sum of probabilities, which may have been written in float32
TIE = 1e-13  # of an action's value: rounding error
BATCH = 16  # directions differentiated at once, so that no count of them compiles again


class MeanFieldGame(Protocol):
    """One player's rules among countless others. The methods are traced, and take scalars.

    Optional: `legal(state, step)` marks the actions [A] that may be taken.
    """

    @property
    def horizon(self) -> int: ...

    @property
    def num_actions(self) -> int: ...

    def initial_crowd(self) -> ArrayLike:
        """The share of players in each state at step 0."""

    def transition(self, state: Array, action: Array, crowd: Array, step: Array, /) -> Any:
        """The next states [K] and their probabilities [K]."""

    def reward(self, state: Array, action: Array, crowd: Array, step: Array, /) -> Any: ...


class Assessment(NamedTuple):
    """A policy against fixed rewards."""

    value: float
    best_value: float
    action_values: Floats  # [T, S, A], if the policy is followed afterwards
    best_actions: NDArray[np.bool_]  # [T, S, A]

    @property
    def gain(self) -> float:
        return max(0.0, self.best_value - self.value)


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiled in float64, from NumPy arrays to NumPy arrays."""
    jitted = jax.jit(function)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        with precisely():
            return jax.tree.map(np.asarray, jitted(*arguments))

    return call


def normalised(weights: Any) -> Floats:
    """Each row over its sum, as a policy from marked actions."""
    return np.asarray(weights / (weights @ np.ones(weights.shape[-1]))[..., None])


class MeanField:
    """A game, ready to evaluate. Rules that break the interface raise a ValueError.

    A sweep runs the rules one step at a time, and stores no transition.
    """

    def __init__(self, game: MeanFieldGame) -> None:
        if missing := [name for name in NEEDS if not hasattr(game, name)]:
            raise ValueError(
                f"the game lacks {', '.join(missing)}, so it is not a mean-field game; use "
                "env=mfg_crowd_modelling, or see docs/mean-field.md"
            )
        self.game = game
        with precisely():
            self.initial = _initial_crowd(game)
            self.shape = (game.horizon, len(self.initial), game.num_actions)
            self._check_shapes()
        self.legal: NDArray[np.bool_] = self._legal()
        self.uniform = normalised(self.legal)
        self._forward, self._backward = _compiled(self._advance), _compiled(self._retreat)
        self._rewards = _compiled(self._all_rewards)
        self._slopes = _compiled(
            jax.vmap(lambda flow, way: jax.jvp(self._all_rewards, (flow,), (way,))[1], (None, 0))
        )

    @cached_property
    def crowd_steers(self) -> bool:
        """Whether the result of `transition` is computed from its `crowd`."""
        with precisely():
            traced = jax.make_jaxpr(self._outcomes)(0, 0, self.initial, 0)
        _, (_, _, crowd_used, _) = dce_jaxpr(traced.jaxpr, used_outputs=True)
        return crowd_used

    def flow(self, policy: Floats, crowd: Floats | None = None) -> Floats:
        """Where `policy` [T, S, A] leads: if all follow it, or one does amid the flow `crowd`."""
        flow, faults = self._forward(policy, self.legal, crowd if self._amid(crowd) else None)
        if (faults >= 0).any():
            step = int((faults >= 0).argmax())
            self._refuse_outcomes(int(faults[step]), (flow if crowd is None else crowd)[step], step)
        return np.asarray(flow)

    def rewards(self, flow: Floats) -> Floats:
        """What each action pays amid `flow` [T, S, A]; 0 if it is illegal."""
        rewards: Floats = self._rewards(flow)
        if not np.isfinite(rewards).all():
            step, state, action = at = tuple(np.argwhere(~np.isfinite(rewards))[0])
            raise ValueError(
                f"reward gives {rewards[at]} for state {state}, action {action} at step {step}, "
                f"where crowd[{state}] is {flow[step, state]:.3g}; keep it finite for any crowd, "
                "as in jnp.log(crowd[state] + 1e-25)"
            )
        return rewards

    def reward_slopes(self, flow: Floats, directions: Floats) -> Iterator[Floats]:
        """The derivatives of `rewards` along each of `directions` [N, T, S], in batches."""
        for first in range(0, len(directions), BATCH):
            ways = np.arange(first, first + BATCH)
            slopes = self._slopes(flow, directions.take(ways, 0, mode="clip"))
            # A square root has no derivative in an empty state.
            yield np.where(np.isfinite(slopes), slopes, 0)[: len(directions) - first]

    def assess(self, policy: Floats, flow: Floats, rewards: Floats | None = None) -> Assessment:
        """`policy` and a best response amid `flow`. `rewards` stand in for that flow's own."""
        rewards = self.rewards(flow) if rewards is None else rewards
        (own, best), per_action = self._backward(policy, self.legal, flow, rewards)
        return Assessment(float(self.initial @ own), float(self.initial @ best), *per_action)

    def exploitability(self, policy: ArrayLike) -> float:
        """What one player can gain by leaving `policy` [T, S, A], when all others follow it."""
        given = np.asarray(policy, np.float64)
        if given.shape != self.shape or not _are_distributions(given) or given[~self.legal].any():
            raise ValueError(
                f"a policy has the shape {list(self.shape)}: for each step and state, "
                "probabilities of the legal actions that sum to 1"
            )
        given = normalised(given)
        return self.assess(given, self.flow(given)).gain

    def _amid(self, crowd: Floats | None) -> bool:
        """If not, one player's flow is the flow of all, and needs no kernel of its own."""
        return crowd is not None and self.crowd_steers

    def _outcomes(self, state: Any, action: Any, crowd: Any, step: Any) -> tuple[Array, Array]:
        given = self.game.transition(state, action, crowd, step)
        if not (isinstance(given, tuple | list) and len(given) == 2):
            raise ValueError(
                "transition must give a pair: the next states, and their probabilities"
            )
        states, chances = jnp.atleast_1d(jnp.asarray(given[0]), jnp.asarray(given[1], float))
        return states, chances

    def _reward(self, state: Any, action: Any, crowd: Any, step: Any) -> Array:
        return jnp.asarray(self.game.reward(state, action, crowd, step), float)

    def _everywhere(self, rule: Callable[..., Any], crowd: Array, step: Array) -> Any:
        over_actions = jax.vmap(lambda state, action: rule(state, action, crowd, step), (None, 0))
        return jax.vmap(over_actions, (0, None))(*map(jnp.arange, self.shape[1:]))

    def _all_rewards(self, flow: Array) -> Array:
        def at(moment: tuple[Array, Array]) -> Any:
            return self._everywhere(self._reward, *moment)

        rewards = lax.map(at, (flow, jnp.arange(len(flow))))
        return jnp.where(self.legal, rewards, 0) if hasattr(self.game, "legal") else rewards

    def _moves(self, legal: Array, crowd: Array, step: Array) -> tuple[Array, Array, Array]:
        """Next states and probabilities [S, A, K], and the actions whose outcomes are faulty."""
        states, chances = self._everywhere(self._outcomes, crowd, step)
        inside = jnp.clip(states, 0, len(crowd) - 1)
        total = chances.sum(-1)
        sound = ((chances == 0) | (chances > -TIE) & (inside == states)).all(-1)
        faulty = legal & ~(sound & (jnp.abs(total - 1) <= SLACK))
        chances = jnp.where(legal[..., None], jnp.maximum(chances, 0) / total[..., None], 0)
        return inside, chances, faulty

    def _advance(self, policy: Array, legal: Array, others: Array | None) -> Any:
        def step(own: Array, now: Any) -> Any:
            policy, legal, crowd, step = now
            states, chances, faulty = self._moves(legal, own if crowd is None else crowd, step)
            moved = (own[:, None] * policy)[..., None] * chances
            fault = jnp.where(faulty.any(), faulty.argmax(), -1)
            return jnp.zeros_like(own).at[states].add(moved), (own, fault)

        moments = policy, legal, others, jnp.arange(len(policy))
        return lax.scan(step, jnp.asarray(self.initial), moments)[1]

    def _retreat(self, policy: Array, legal: Array, flow: Array, rewards: Array) -> Any:
        def step(later: tuple[Array, Array], now: Any) -> Any:
            policy, legal, crowd, rewards, step = now
            states, chances, _ = self._moves(legal, crowd, step)
            own, best = (rewards + (chances * values[states]).sum(-1) for values in later)
            top = best.max(-1, where=legal, initial=-jnp.inf)
            chosen = legal & (best >= (top - TIE * jnp.abs(top))[:, None])
            return ((policy * own).sum(-1), top), (own, chosen)

        moments = policy, legal, flow, rewards, jnp.arange(len(policy))
        return lax.scan(step, (jnp.zeros(flow.shape[1]),) * 2, moments, reverse=True)

    def _check_shapes(self) -> None:
        _refuse_size("steps x states x actions", self.shape)
        states, chances = jax.eval_shape(self._outcomes, 0, 0, self.initial, 0)
        if states.ndim != 1 or states.shape != chances.shape or not states.size:
            raise ValueError(
                f"transition gives next states of the shape {list(states.shape)} and probabilities "
                f"of the shape {list(chances.shape)}; give two vectors of one length"
            )
        if not jnp.issubdtype(states.dtype, jnp.integer):
            raise ValueError(f"transition gives next states of type {states.dtype}; give integers")
        _refuse_size("states x actions x outcomes", (*self.shape[1:], *states.shape))
        if shape := jax.eval_shape(self._reward, 0, 0, self.initial, 0).shape:
            raise ValueError(f"reward gives the shape {list(shape)}; give one number")

    def _legal(self) -> NDArray[np.bool_]:
        if not (rule := getattr(self.game, "legal", None)):
            return np.ones(self.shape, bool)
        over_states = jax.vmap(lambda state, step: jnp.asarray(rule(state, step), bool), (0, None))
        steps, states = map(np.arange, self.shape[:2])
        legal: NDArray[np.bool_] = _compiled(jax.vmap(over_states, (None, 0)))(states, steps)
        if legal.shape != self.shape:
            raise ValueError(
                f"legal gives the shape {list(legal.shape[2:])}; give a bool for each of the "
                f"{self.shape[2]} actions"
            )
        for step, state in np.argwhere(~legal.any(-1))[:1]:
            raise ValueError(f"state {state} has no legal action at step {step}; allow one")
        return legal

    def _refuse_outcomes(self, pair: int, crowd: Floats, step: int) -> None:
        state, action = divmod(pair, self.shape[2])
        states, chances = _compiled(self._outcomes)(state, action, crowd, step)
        where = f"for state {state}, action {action} at step {step}"
        if not _are_distributions(chances):
            raise ValueError(f"transition gives probabilities {where} that {_flaw(chances)}")
        outside = states[(chances != 0) & ((states < 0) | (states >= len(crowd)))]
        raise ValueError(
            f"transition leads to state {outside[0]} {where}; states are 0 to {len(crowd) - 1}"
        )


def _initial_crowd(game: MeanFieldGame) -> Floats:
    for name, most in (("horizon", MAX_HORIZON), ("num_actions", MAX_ENTRIES)):
        if not (isinstance(value := getattr(game, name), int | np.integer) and 1 <= value <= most):
            raise ValueError(f"{name} is {value!r}; make it a whole number from 1 to {most:,}")
    crowd = np.asarray(game.initial_crowd(), np.float64)
    if crowd.ndim != 1:
        raise ValueError(
            f"initial_crowd gives the shape {list(crowd.shape)}; number the states, and give a "
            "vector with a share for each"
        )
    if not _are_distributions(crowd):
        raise ValueError(f"initial_crowd gives shares that {_flaw(crowd)}")
    return normalised(np.maximum(crowd, 0))


def _are_distributions(rows: Floats) -> bool:
    return bool((rows > -TIE).all() and (np.abs(rows.sum(-1) - 1) <= SLACK).all())


def _flaw(shares: Floats) -> str:
    bad = shares[~(shares > -TIE)]
    found = f"include {bad[0]:.6g}" if len(bad) else f"sum to {shares.sum():.6g}"
    return f"{found}; make them 0 or more, with a sum of 1"


def _refuse_size(what: str, shape: tuple[int, ...]) -> None:
    if (size := np.prod(shape, dtype=float)) > MAX_ENTRIES:
        raise ValueError(f"{what} is {size:,.0f} and the limit is {MAX_ENTRIES:,}; use fewer")
