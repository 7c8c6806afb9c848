"""Policies of a game whose transitions ignore the crowd, so that their flows mix linearly."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from psro.envs.mean_field import MeanField, normalised
from psro.envs.tree import Floats
from psro.metasolvers.mean_field import Equilibrium

MAX_MEMBERS = 4000
MAX_ENTRIES = 250_000_000  # members x steps x states x actions


class Response(NamedTuple):
    gain: float
    actions: NDArray[np.bool_]  # [T, S, A]: the best ones


@dataclass(frozen=True, eq=False)
class Population:
    """The restricted game of N members. A member's return is its `visits` times the rewards."""

    model: MeanField
    flows: Floats  # [N, T, S]
    visits: Floats  # [N, T * S * A]

    @classmethod
    def of(cls, model: MeanField, members: Iterable[Any]) -> Population:
        flows, visits = zip(*(_trace(model, member) for member in members), strict=True)
        return cls(model, np.stack(flows), np.stack(visits))

    def with_member(self, member: Any) -> Population | None:
        """None if a member already plays like that, in the states that it reaches."""
        flow, visits = _trace(self.model, member)
        if (self.visits == visits).all(1).any():
            return None
        if len(self.visits) == MAX_MEMBERS or self.visits.size + visits.size > MAX_ENTRIES:
            raise ValueError(
                f"the population is full at {len(self.visits):,} policies of this size; start a "
                "run with method=mf_omd or method=mf_fp, which keep one"
            )
        flows = np.concatenate([self.flows, flow[None]])
        return Population(self.model, flows, np.vstack([self.visits, visits]))

    def flow(self, mixture: Floats) -> Floats:
        return (mixture @ self.flows.reshape(len(mixture), -1)).reshape(self.flows.shape[1:])

    def payoffs(self, mixture: Floats) -> Floats:
        return self.visits @ self.model.rewards(self.flow(mixture)).ravel()

    def jacobian(self, mixture: Floats) -> Floats:
        batches = self.model.reward_slopes(self.flow(mixture), self.flows)
        return np.hstack([self.visits @ slopes.reshape(len(slopes), -1).T for slopes in batches])

    def measure(
        self, weights: Floats, mixtures: Floats, equilibrium: Equilibrium
    ) -> tuple[dict[str, Any], list[Response]]:
        """A device's exact gaps in the full game, and the responses that attain the one sought."""
        shares = weights @ mixtures
        own = self.model.rewards(self.flow(shares)).ravel()
        response = self._respond(own, shares @ self.visits @ own)
        if equilibrium == "nash":
            return nash_metrics(shares @ self.visits @ own, response.gain), [response]

        # A deviator meets the mean of the signals' rewards, which is not that of the mean flow.
        rewards = np.stack([self.model.rewards(self.flow(row)).ravel() for row in mixtures])
        told = mixtures.T * weights  # [N, C]: the chance of each recommendation and signal
        earned = (told * (self.visits @ rewards.T)).sum(1)
        metrics = nash_metrics(earned.sum(), response.gain)
        responses = [self._respond(weights @ rewards, earned.sum())]
        metrics["cce_gap"] = responses[0].gain
        if equilibrium == "ce":
            if len(weights) > 1:  # or a recommendation says nothing of the crowd
                heard = np.flatnonzero(shares)
                responses = [self._respond(told[i] @ rewards, earned[i]) for i in heard]
            metrics["ce_gap"] = sum(response.gain for response in responses)
        return metrics, responses

    def _respond(self, rewards: Floats, earned: Any) -> Response:
        model = self.model  # any flow will do, since it steers no transition
        assessed = model.assess(model.uniform, self.flows[0], rewards.reshape(model.shape))
        return Response(max(0.0, assessed.best_value - float(earned)), assessed.best_actions)


def nash_metrics(value: Any, gain: float) -> dict[str, Any]:
    """One player stands for all, so the sum, the mean and the largest of the gains agree."""
    return {"values": [float(value)], "nash_conv": gain, "exploitability": gain, "regret": gain}


def _trace(model: MeanField, member: Any) -> tuple[Floats, Floats]:
    policy = normalised(member)
    flow = model.flow(policy)
    return flow, (flow[..., None] * policy).ravel()
