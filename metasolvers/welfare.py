"""Maximum welfare: a linear program, grown from a few profiles and deviations."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from psro.metasolvers.base import Floats
from psro.metasolvers.deviations import TOLERANCE, Deviations, Mask, largest

PENALTY = 1e6  # on the largest gain, so that a program with few profiles still has a solution


def solve(deviations: Deviations, welfare: Floats, support: Mask) -> Floats:
    """The equilibrium of highest `welfare` among those on the profiles in `support`."""
    welfare = (welfare - welfare.min()) / np.ptp(welfare)
    profiles, rows = largest((1 + welfare) * support, 64), np.zeros(deviations.size, bool)
    while True:
        height, width = int(rows.sum()), int(profiles.sum())
        result = linprog(
            np.append(-welfare[profiles], PENALTY),
            A_ub=sparse.hstack(
                [sparse.csr_array(deviations.block(rows, profiles)), -np.ones((height, 1))]
            ),
            b_ub=np.zeros(height),
            A_eq=[np.append(np.ones(width), 0)],
            b_eq=[1],
            method="highs-ipm",
            options={"primal_feasibility_tolerance": TOLERANCE, "presolve": False},
        )
        if result.x is None:
            raise ArithmeticError(f"the linear program failed: {result.message}")
        joint, multipliers = np.zeros(len(welfare)), np.zeros(deviations.size)
        joint[profiles], multipliers[rows] = np.maximum(result.x[:-1], 0), -result.ineqlin.marginals
        profit = welfare - deviations.prices(multipliers) + result.eqlin.marginals[0]
        more_profiles = largest((support & ~profiles) * (profit - TOLERANCE), 64 + width // 2)
        more_rows = largest(np.where(rows, 0, deviations.gains(joint) - TOLERANCE), 64 + height)
        if not (more_profiles.any() or more_rows.any()):
            return joint
        # Degenerate programs gain a few at a time. Past a quarter, it is quicker to take all.
        profiles = profiles | more_profiles | (support & (4 * width > support.sum()))
        rows = rows | more_rows | (4 * height > len(rows))
