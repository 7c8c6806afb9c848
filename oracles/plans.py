"""Populations in sequence form."""

from collections.abc import Sequence

import numpy as np

from psro.envs import Tree
from psro.envs.tree import Floats
from psro.oracles.lineup import Population
from psro.oracles.policies import Policy, Table


class Plans:
    """The realisation plans of each seat's population. A policy's is computed once."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.tables = [Table(player.features, player.legal) for player in tree.players]
        self._policies: list[list[Policy]] = [[] for _ in tree.players]
        self._rows = [np.empty((0, player.num_sequences)) for player in tree.players]

    def __call__(self, populations: Sequence[Population]) -> list[Floats]:
        """Plans [N, S] for each seat."""
        return [self._stack(seat, list(members)) for seat, members in enumerate(populations)]

    def plan(self, seat: int, policy: Policy) -> Floats:
        decisions = self.tree.players[seat]
        return decisions.plan(policy.behaviour(decisions))

    def _stack(self, seat: int, population: list[Policy]) -> Floats:
        known, rows = self._policies[seat], self._rows[seat]
        pairs = enumerate(zip(known, population, strict=False))
        fork = next((row for row, (old, new) in pairs if old is not new), None)
        if fork == 0 and len(population) < len(known):  # a visitor, not worth the population's rows
            return np.stack([self.plan(seat, policy) for policy in population])
        if fork is not None:  # new rows go in a copy, so that stacks handed out do not change
            known, rows = known[:fork], rows[:fork]
        if len(population) > len(rows):
            spare = np.empty((2 * len(population) - len(known), rows.shape[1]))
            rows = np.concatenate([rows[: len(known)], spare])
        for row in range(len(known), len(population)):
            rows[row] = self.plan(seat, population[row])
        self._policies[seat], self._rows[seat] = max(known, population, key=len), rows
        return rows[: len(population)]
