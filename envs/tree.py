"""A game in sequence form: exact payoffs, mixtures and best responses, in float64.

A sequence is a player's own choices so far: number 0 is the empty one, and the others end with
each legal action of each information state, in order. A *behaviour* [I, A] holds action
probabilities, and its *plan* [S] holds each sequence's probability. Payoffs are linear in each
player's plan, so a mixture of policies is the weighted mean of their plans.

Axis letters: I information states, S sequences, Z leaves, N policies.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]

TIE = 1e-11  # values this close, relative to their size, count as equal
WORKSPACE = 2**22  # numbers in one temporary array


class _Level(NamedTuple):
    """The states with equally many own choices before them. Numbers count from its start."""

    sequences: slice
    states: Ints  # of each sequence
    firsts: Ints  # each state's first sequence
    parents: Ints  # among all sequences


@dataclass(frozen=True, eq=False)
class Decisions:
    """One player's information states, ordered by the number of own choices before them."""

    features: NDArray[Any]  # [I, ...]
    legal: NDArray[np.bool_]  # [I, A]
    parent: Ints  # [I]: the sequence that leads here
    levels: tuple[slice, ...]
    examples: Any  # one state of the game for each, stacked

    @cached_property
    def firsts(self) -> Ints:
        """Each state's first sequence, and then the number of sequences: [I + 1]."""
        return np.cumsum(np.append(1, self.legal.sum(1)))

    @cached_property
    def state_of(self) -> Ints:
        """The state [S] in which each sequence ends; -1 for the empty one."""
        return np.append(-1, np.nonzero(self.legal)[0])

    @property
    def num_sequences(self) -> int:
        return int(self.firsts[-1])

    def states(self) -> list[Any]:
        """For each information state, one state of the game in it."""
        leaves, layout = jax.tree.flatten(self.examples)
        return [jax.tree.unflatten(layout, [x[i] for x in leaves]) for i in range(len(self.parent))]

    def uniform(self) -> Floats:
        return self.legal / self.legal.sum(1, keepdims=True)

    def by_sequence(self, table: NDArray[Any], empty: float) -> Floats:
        """The legal entries of `table` [I, A] as [S], after that of the `empty` sequence."""
        return np.append(float(empty), table.take(self._cells))

    def by_state(self, vector: Floats) -> Floats:
        """`vector` [S] as [I, A], with 0 for illegal actions."""
        table = np.zeros(self.legal.size)
        table[self._cells] = vector[1:]
        return table.reshape(self.legal.shape)

    def plan(self, behaviour: Floats) -> Floats:
        plan = self.by_sequence(behaviour, 1)
        for level in self._levels:
            plan[level.sequences] *= plan[level.parents][level.states]
        return plan

    def behaviour(self, plan: Floats, fallback: Floats | None = None) -> Floats:
        """The policy that realises `plan`. Where that never goes it is `fallback`, or uniform."""
        by_state = self.by_state(plan)
        reach = by_state.sum(1, keepdims=True)
        fallback = self.uniform() if fallback is None else fallback.copy()
        return np.divide(by_state, reach, out=fallback, where=reach > 0)

    def advantages(self, gradient: Floats, behaviour: Floats) -> Floats:
        """Each action's counterfactual value [I, A] under `behaviour`, less its state's."""
        values, chances = gradient.copy(), self.by_sequence(behaviour, 1)
        for own, states, _, parents in reversed(self._levels):
            expected = np.bincount(states, values[own] * chances[own])
            values[own] -= expected[states]
            np.add.at(values, parents, expected)
        return self.by_state(values)

    def best_value(self, gradient: Floats, among: NDArray[np.bool_] | None = None) -> float:
        """The largest `plan @ gradient` of any policy, or of one that keeps `among` actions."""
        return float(self._back_up(gradient, among)[0])

    def best_actions(self, gradient: Floats, among: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Every action, of those allowed by `among`, that a best response may take."""
        values = np.where(among, self.by_state(self._back_up(gradient, among)), -np.inf)
        return values >= values.max(1, keepdims=True) - TIE * np.abs(gradient).max()

    def _back_up(self, gradient: Floats, among: NDArray[np.bool_] | None) -> Floats:
        values = gradient.copy()
        if among is not None:
            values[self.by_sequence(among, True) == 0] = -np.inf
        for own, _, firsts, parents in reversed(self._levels):
            np.add.at(values, parents, np.maximum.reduceat(values[own], firsts))
        return values

    @cached_property
    def _cells(self) -> Ints:
        return np.flatnonzero(self.legal)

    @cached_property
    def _levels(self) -> list[_Level]:
        def level(states: slice) -> _Level:
            own = slice(self.firsts[states.start], self.firsts[states.stop])
            within = self.state_of[own] - states.start, self.firsts[states] - own.start
            return _Level(own, *within, self.parent[states])

        return list(map(level, self.levels))


@dataclass(frozen=True, eq=False)
class Tree:
    """The compiled game. Build one with `compile_tree`."""

    players: tuple[Decisions, ...]
    sequences: Ints  # [P, Z]: each player's sequence at each leaf
    payoffs: Floats  # [P, Z]: returns times the probability of chance's outcomes
    _sums: dict[tuple[int, int], Any] = field(default_factory=dict, repr=False)

    def values(self, plans: Sequence[Floats], joint: Floats | None = None) -> Floats:
        """Expected returns [P] under a plan [S] per player, or plans [N, S] drawn from `joint`."""
        return self.payoffs @ self._mean_reach(dict(enumerate(plans)), joint)[0]

    def table(self, plans: Sequence[Floats]) -> Floats:
        """Expected returns [P, N1, ..., Nk] of every combination of `plans`, each [N, S]."""
        # The largest population is met in sequence space, where it costs one matrix product.
        wide = int(np.argmax([len(stack) for stack in plans]))
        rest = {q: stack for q, stack in enumerate(plans) if q != wide}
        shape = [len(stack) for stack in rest.values()]
        table = np.empty((len(plans), math.prod(shape), len(plans[wide])))
        for chunk in self._chunks(np.arange(math.prod(shape))):
            rows = np.unravel_index(chunk, shape)
            reach = self._reach({q: rest[q][row] for q, row in zip(rest, rows, strict=True)})
            gradients = np.stack([self._sum(reach, p, wide) for p in range(len(plans))])
            table[:, chunk] = gradients @ plans[wide].T
        return np.moveaxis(table.reshape(len(plans), *shape, -1), -1, 1 + wide)

    def gradient(self, player: int, plans: Sequence[Floats], joint: Floats | None = None) -> Floats:
        """What each of `player`'s sequences earns, so that a plan's value is `plan @ gradient`.

        `plans` are as for `values`; `joint` has an axis for each co-player.
        """
        others = {q: stack for q, stack in enumerate(plans) if q != player}
        return self._sum(self._mean_reach(others, joint), player, player)[0]

    def gains(self, plans: Sequence[Floats]) -> Floats:
        """What each player [P] gains by a best response to the others' plans."""
        gains = np.empty(len(plans))
        for player, decisions in enumerate(self.players):
            gradient = self.gradient(player, plans)
            gains[player] = decisions.best_value(gradient) - plans[player] @ gradient
        return np.maximum(gains, 0)

    def nash_conv(self, plans: Sequence[Floats]) -> float:
        return float(self.gains(plans).sum())

    def _reach(self, plans: dict[int, Floats]) -> Floats:
        """The product of some players' plans, each [N, S], at every leaf: [N, Z]."""
        first, *others = (plan.take(self.sequences[q], axis=1) for q, plan in plans.items())
        for factor in others:
            first *= factor
        return first

    def _mean_reach(self, plans: dict[int, Floats], joint: Floats | None) -> Floats:
        """`_reach` averaged over the profiles of `joint`: [1, Z]."""
        if joint is None:
            return self._reach({q: plan[None] for q, plan in plans.items()})
        *rest, last = plans
        by_last = joint.reshape(-1, joint.shape[-1])
        reach = np.zeros((1, self.payoffs.shape[1]))
        for chunk in self._chunks(np.flatnonzero(by_last.any(1))):
            rows = np.unravel_index(chunk, (1, *joint.shape[:-1]))[1:]
            mixed = {q: plans[q][row] for q, row in zip(rest, rows, strict=True)}
            reach += self._reach({**mixed, last: by_last[chunk] @ plans[last]}).sum(0)
        return reach

    def _sum(self, reach: Floats, paid: int, player: int) -> Floats:
        """Add up `paid`'s payoffs, weighted by `reach` [N, Z], by `player`'s sequence: [N, S]."""
        if (paid, player) not in self._sums:
            leaves = self.payoffs.shape[1]
            self._sums[paid, player] = sparse.csc_array(
                (self.payoffs[paid], self.sequences[player], np.arange(leaves + 1)),
                shape=(self.players[player].num_sequences, leaves),
            )
        return np.asarray((self._sums[paid, player] @ reach.T).T)

    def _chunks(self, rows: Ints) -> list[Ints]:
        size = max(1, WORKSPACE // self.payoffs.shape[1])
        return [rows[start : start + size] for start in range(0, len(rows), size)]
