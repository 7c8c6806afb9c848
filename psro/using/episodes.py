"""One episode at a time, in which a person may take a seat."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from psro.envs import Env, Observation, spec
from psro.envs.expand import QUICK_COMPILE
from psro.envs.tree import Floats
from psro.errors import RunError
from psro.oracles import Policy
from psro.oracles.lanes import Lane
from psro.oracles.rollout import in_32_bits

Person = Callable[[Any, int, Observation], int]  # from the state, the seat and what that observes


class Episode(NamedTuple):
    states: list[Any]  # the first, and the one after each step
    moves: list[dict[int, int]]  # each step's, by seat
    returns: Floats


class Referee:
    """Plays by the same rules as training, with each function compiled once."""

    def __init__(self, env: Env) -> None:
        def step(lane: Lane, actions: Any, words: Any) -> Lane:
            for seat, action in enumerate(actions):
                lane = lane.choose(jnp.int32(seat), action)
            return lane.step(env, (False,) * env.num_players, words)

        self._sizes = spec(env)
        self._start, self._step = _on_host(partial(Lane.start, env)), _on_host(step)
        self.observe = _on_host(lambda state, seat: Observation(*env.observe(state, seat)))
        self._decide = _on_host(
            lambda network, params, *given: Policy(network, params).step(*given), static_argnums=0
        )

    def play(
        self, policies: Sequence[Policy], people: Mapping[int, Person], rng: np.random.Generator
    ) -> Episode:
        """`people` take the place of their seats' `policies`."""
        chance, choices = rng.spawn(2)  # apart, so that no choice changes the cards
        memories: list[Any] = [None] * len(policies)

        def words(count: int) -> Any:
            return chance.integers(2**32, size=count, dtype=np.uint32)

        def choose(state: Any, seat: int) -> int:
            seen, policy = self.observe(state, seat), policies[seat]
            if not (seen.legal.any() and np.isfinite(seen.features).all()):
                raise RunError(f"seat {seat} cannot move or observe; 'psro check' says more")
            if seat in people:
                return people[seat](state, seat, seen)
            weights, memories[seat] = self._decide(
                policy.network, policy.params, seen, memories[seat]
            )
            return int(choices.choice(len(weights), p=weights / weights.sum(dtype=np.float64)))

        lane = self._start(words(self._sizes.init_words))
        states, moves = [lane.state], []
        while lane.steps_left:
            moves.append({p: choose(lane.state, p) for p, acts in enumerate(lane.waiting) if acts})
            actions = np.array([moves[-1].get(p, 0) for p in range(len(policies))], np.int32)
            lane = self._step(lane, actions, words(self._sizes.step_words))
            states.append(lane.state)
        return Episode(states, moves, np.array(lane.returns, float))


def _on_host(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    compiled = jax.jit(function, compiler_options=QUICK_COMPILE, **options)
    return lambda *arguments: jax.device_get(in_32_bits(compiled, *arguments))
