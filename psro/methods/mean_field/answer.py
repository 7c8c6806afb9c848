"""The answer of a mean-field run."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from psro.envs.mean_field import MeanField, MeanFieldGame, normalised
from psro.envs.tree import Floats
from psro.metasolvers.mean_field import Equilibrium
from psro.methods.mean_field.population import Population, nash_metrics


class MeanFieldAnswer:
    """A signal is drawn for all by `weights` [C]. Each player then draws one of `members` by that
    signal's row of `mixtures` [C, N]. `flow` [T, S] is the mean over the signals.
    """

    def __init__(
        self,
        game: MeanFieldGame,
        flow: Floats,
        members: Sequence[Any],
        weights: Any = (1.0,),
        mixtures: Any = ((1.0,),),
        equilibrium: Equilibrium = "nash",
    ) -> None:
        self.game, self.flow, self.equilibrium = game, flow, equilibrium
        self.members = [normalised(member) for member in members]  # each [T, S, A]
        self.weights, self.mixtures = np.asarray(weights), np.asarray(mixtures)

    @cached_property
    def model(self) -> MeanField:
        return MeanField(self.game)

    @cached_property
    def policy(self) -> Floats:
        """The one policy [T, S, A] that has the same `flow`. It drops any correlation."""
        if len(self.members) == 1:
            return self.members[0]
        flows = map(self.model.flow, self.members)
        return behaviour(self.weights @ self.mixtures, self.members, flows)

    def evaluate(self) -> dict[str, Any]:
        if len(self.members) == 1 and self.equilibrium == "nash":
            assessed = self.model.assess(self.policy, self.model.flow(self.policy))
            return nash_metrics(assessed.value, assessed.gain)
        population = Population.of(self.model, self.members)
        return population.measure(self.weights, self.mixtures, self.equilibrium)[0]


def behaviour(shares: Floats, policies: Sequence[Floats], flows: Iterable[Floats]) -> Floats:
    """A mixture of policies as one. In each state, each counts by the players it brings there."""
    # The trace leaves a plain mean in the states that nobody reaches.
    parts = zip(shares, policies, flows, strict=True)
    return normalised(sum(share * (flow + 1e-200)[..., None] * own for share, own, flow in parts))
