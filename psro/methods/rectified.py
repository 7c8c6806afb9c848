"""PSRO with rectified Nash (Balduzzi et al. 2019)."""

from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from psro.methods import responses
from psro.methods.base import Setup, require_zero_sum
from psro.methods.psro import PSRO, THINNING
from psro.methods.psro_state import State
from psro.methods.responses import Target

TIE = 1e-9  # of the payoff range


class Rectified(PSRO):
    """Each policy in the solution trains on against those that it beats or ties. It can stall.

    At most `members` of them do so in an iteration, drawn by their mass.
    """

    def __init__(
        self, setup: Setup, members: Annotated[int, Field(ge=1)] = 4, shared: bool = False
    ) -> None:
        require_zero_sum(setup)
        super().__init__(setup, shared=shared)
        self.members, self.keeps_all = members, True

    def _targets(self, state: State) -> list[Target]:
        guide, targets = state.guide, list[Target]()
        assert guide
        for task, *_ in super()._targets(replace(state, guide=replace(guide, joint=None))):
            seat, rng = task.seat, np.random.default_rng([*task.seed, THINNING])
            payoffs = np.moveaxis(state.table.payoffs[seat], seat, 0)
            for member in responses.thinned(guide.marginals[seat], self.members, rng):
                # Where seats are unequal, a win is a payoff above the seat's value.
                earned = np.where(task.joint > 0, payoffs[member], -np.inf)
                bar = min(guide.values[seat], earned.max()) - TIE * np.ptp(payoffs)
                joint = task.joint * (earned >= bar)
                newest = tuple(member if p == seat else new for p, new in enumerate(task.newest))
                own = replace(
                    task, joint=joint / joint.sum(), newest=newest, seed=(*task.seed, member)
                )
                targets.append(Target(own))
        return targets
