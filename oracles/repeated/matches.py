"""Many matches and seeds in one compiled loop.

It runs `precisely`: counts outgrow 32 bits, and a long loop of tiny steps is quickest on the CPU.
"""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from psro.envs.base import precisely
from psro.oracles.repeated.base import Agent, Floats, Round, flat

BLOCK_ENTRIES = 2**19  # of the history that one call gives back
MAX_BLOCK = 8192  # rounds
MAX_STATE_BYTES = 2**31
UNROLLED = 8  # actions


class StrategyError(ValueError):
    def __init__(self, match: int, seat: int, number: int) -> None:
        super().__init__(
            f"in round {number:,}, the strategy in seat {seat} was not a distribution; give "
            "probabilities of 0 or more that sum to 1"
        )
        self.match, self.seat = match, seat


class _Group(NamedTuple):
    agent: Agent
    seat: int
    lanes: NDArray[np.intp]  # lane m * seeds + s is match m under seed s


class _Loop(NamedTuple):
    states: list[Any]
    history: Array
    number: Any  # of the round, within its block
    due: Any  # whether some agent wants a review


class Matches:
    """Each of `lineups` has an agent per seat.

    An agent is traced once for all its matches, so compiling grows with the agents and not with
    their pairings. The matches share their random numbers, so none depends on which others run.
    """

    def __init__(
        self, payoffs: Floats, lineups: Sequence[Sequence[Agent]], seeds: int, seed: int
    ) -> None:
        self._payoffs, self._seeds, self._seed = payoffs, seeds, seed
        self._lanes = len(lineups) * seeds
        self.block = int(np.clip(BLOCK_ENTRIES // self._lanes, 1, MAX_BLOCK))
        self._groups = []
        for seat, agents in enumerate(zip(*lineups, strict=True)):
            for agent in {id(agent): agent for agent in agents}.values():
                mine = np.repeat([other is agent for other in agents], seeds)
                self._groups.append(_Group(agent, seat, np.flatnonzero(mine)))
        self._start, self._look = jax.jit(self._first_states), jax.jit(self._inspect)
        self._play = jax.jit(self._play_block)

    @precisely()
    def init(self) -> list[Any]:
        """A batch of states for each agent, seat by seat."""
        shape = self._seeds, len(self._payoffs), 2
        keys = np.random.default_rng([self._seed, 1]).integers(2**32, size=shape, dtype=np.uint32)
        leaves = jax.tree.leaves(self._start.eval_shape(keys))
        if (size := sum(x.size * x.dtype.itemsize for x in leaves)) > MAX_STATE_BYTES:
            raise ValueError(
                f"the learners' states take {size / 2**30:.1f} GiB and the limit is "
                f"{MAX_STATE_BYTES // 2**30}; use fewer seeds or learners"
            )
        return list(self._start(keys))

    @precisely()
    def look(self, states: list[Any]) -> list[tuple[Floats, dict[str, Any]]]:
        """Each agent's strategies and reports."""
        return list(jax.device_get(self._look(states)))

    def play(
        self, states: list[Any], start: int, stop: int
    ) -> Iterator[tuple[list[Any], NDArray[np.int32]]]:
        """A block at a time: the states, and the joint actions' numbers [rounds, matches, seeds].

        A round's random numbers depend on its number alone, so play may be cut anywhere.
        """
        shape = self.block, self._seeds, len(self._payoffs)
        for first in range(start, stop, self.block):
            count, bits = min(self.block, stop - first), np.random.PCG64(self._seed)
            draws = np.random.Generator(bits.advance(first * shape[1] * shape[2])).random(shape)
            with precisely():
                states, played = self._play(states, draws, first, count)
            profiles = np.asarray(played)[:count].reshape(count, -1, self._seeds)
            if profiles.min() < 0:
                number, match, _ = fault = np.argwhere(profiles < 0)[0].tolist()
                raise StrategyError(match, -1 - profiles[*fault], first + number)
            yield states, profiles

    def _first_states(self, keys: Array) -> list[Any]:
        states = [
            jax.vmap(agent.init)(keys[lanes % self._seeds, seat])
            for agent, seat, lanes in self._groups
        ]
        # Weak types would not survive a checkpoint, and would compile the loop twice.
        return list(jax.tree.map(lambda x: x.astype(x.dtype), states))

    def _inspect(self, states: list[Any]) -> list[Any]:
        return [
            (jax.vmap(partial(_strategy, agent))(state), jax.vmap(agent.report)(state))
            for (agent, _, _), state in zip(self._groups, states, strict=True)
        ]

    def _play_block(
        self, states: list[Any], draws: Array, first: Array, count: Array
    ) -> tuple[list[Any], Array]:
        def play_round(loop: _Loop) -> _Loop:
            actions = [self._act(at, loop.states, u) for at, u in enumerate(draws[loop.number].T)]
            profiles = flat(actions, self._payoffs.shape[1:])
            for seat, action in enumerate(actions):
                profiles = jnp.where(action < 0, -1 - seat, profiles)
            joint, states, due = jnp.stack(actions, 1), [], jnp.asarray(False)
            for (agent, seat, lanes), state in zip(self._groups, loop.states, strict=True):
                payoffs = jnp.asarray(self._payoffs[seat].ravel())[_rows(profiles, lanes)]
                seen = first + loop.number, _rows(joint, lanes), payoffs
                states.append(jax.vmap(partial(_update, agent), (0, None, 0, 0))(state, *seen))
                if agent.review:
                    due |= jax.vmap(agent.review.due)(states[-1]).any()
            history = jax.lax.dynamic_update_index_in_dim(
                loop.history,
                profiles.astype(jnp.int32),
                loop.number,
                0,
                allow_negative_indices=False,
            )
            return _Loop(states, history, loop.number + 1, due)

        def play_until_due(loop: _Loop) -> _Loop:
            # With the reviews outside it, this loop is small enough for XLA to make one kernel.
            loop = jax.lax.while_loop(lambda x: (x.number < count) & ~x.due, play_round, loop)
            states = list(map(_reviewed, self._groups, loop.states))
            return loop._replace(states=states, due=False)

        loop = _Loop(states, jnp.zeros((self.block, self._lanes), jnp.int32), 0, False)
        return jax.lax.while_loop(lambda x: x.number < count, play_until_due, loop)[:2]

    def _act(self, seat: int, states: list[Any], draws: Array) -> Array:
        """The action in `seat` of every lane, or -1 where its strategy is no distribution."""
        chosen, order = [], []
        for (agent, at, lanes), state in zip(self._groups, states, strict=True):
            if at == seat:
                chosen.append(jax.vmap(partial(_strategy, agent))(state))
                order.append(lanes)
        strategies = _rows(jnp.concatenate(chosen), np.argsort(np.concatenate(order)))
        return _sample(strategies, jnp.tile(draws, self._lanes // self._seeds))


def _sample(strategies: Array, draws: Array) -> Array:
    if (size := strategies.shape[1]) > UNROLLED:
        levels, least = strategies.cumsum(1), strategies.min(1)
        total = levels[:, -1]
        actions = (levels[:, :-1] <= (draws * total)[:, None]).sum(1)
    else:  # a few actions fuse into one operation
        columns = [strategies[:, action] for action in range(size)]
        *steps, total = itertools.accumulate(columns)
        least = reduce(jnp.minimum, columns)
        actions = sum((step <= draws * total for step in steps), jnp.zeros(len(draws), int))
    return jnp.where((jnp.abs(total - 1) < 1e-4) & (least >= 0), actions, -1)


def _strategy(agent: Agent, state: Any) -> Array:
    return jnp.asarray(agent.strategy(state), float)


def _update(agent: Agent, state: Any, *seen: Array) -> Any:
    return agent.update(state, Round(*seen))


def _reviewed(group: _Group, states: Any) -> Any:
    if (review := group.agent.review) is None:
        return states
    due = jax.vmap(review.due)(states)
    each = jax.vmap(lambda now, state: jax.lax.cond(now, review.apply, lambda x: x, state))
    return jax.lax.cond(due.any(), partial(each, due), lambda x: x, states)


def _rows(array: Array, rows: NDArray[np.intp]) -> Array:
    return array if np.array_equal(rows, np.arange(len(array))) else array[rows]
