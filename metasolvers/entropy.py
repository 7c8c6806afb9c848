"""Maximum entropy: the least sum of s log(s / w), for the profiles' counts w.

The answer is s proportional to w exp(-A' y), with a multiplier y for each constraint.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve

from psro.metasolvers.base import Floats
from psro.metasolvers.deviations import MAX_BLOCK, MAX_FACTOR, TOLERANCE, Deviations, largest

FINAL_BARRIER = 1e-13


def solve(deviations: Deviations, weights: Floats, start: Floats) -> tuple[Floats, Floats]:
    """The distribution and its multipliers: by quasi-Newton steps, then Newton's if they stall."""
    support = weights > 0
    log_weights = np.log(weights, out=np.full(len(weights), -np.inf), where=support)

    def dual(prices: Floats) -> tuple[float, Floats]:
        log_total, joint = _softmax(log_weights - prices)
        return len(joint) * log_total, len(joint) * joint  # a size that suits L-BFGS's first step

    multipliers = deviations.descend(dual, start)
    joint = dual(deviations.prices(multipliers))[1]
    rows = np.zeros(deviations.size, bool)
    more = largest(multipliers, MAX_FACTOR // 4) | largest(deviations.gains(joint), 1)
    if deviations.is_optimal(joint, multipliers):
        return joint, multipliers
    while more.any() and (rows := rows | more).sum() <= min(MAX_FACTOR, MAX_BLOCK / support.sum()):
        multipliers = np.zeros(deviations.size)
        block = deviations.block(rows, support)
        joint[support], multipliers[rows] = maximise(block, weights[support])
        gains = np.where(rows, 0, deviations.gains(joint) - TOLERANCE)
        more = largest(gains, 64 + int(rows.sum()) // 2)
    return joint, multipliers


def maximise(matrix: Any, weights: Floats) -> tuple[Floats, Floats]:
    """The distribution s of maximum entropy with matrix @ s <= 0, and the multipliers.

    Newton's method on the dual, under a shrinking barrier. The constraints are relaxed by the
    barrier's weight, because equilibria often leave no room inside them.
    """
    log_weights, barrier = np.log(weights), 1.0
    multipliers, slacks = np.ones(matrix.shape[0]), np.ones(matrix.shape[0])

    def merit(multipliers: Floats) -> tuple[float, Floats]:
        log_total, joint = _softmax(log_weights - multipliers @ matrix)
        return log_total + barrier * (multipliers - np.log(multipliers)).sum(), joint

    for _ in range(500):
        value, joint = merit(multipliers)
        if value < log_weights.min() - 1:  # below any distribution's: there is none
            break
        gains = matrix @ joint
        scaled = matrix * np.sqrt(joint)
        hessian = scaled @ scaled.T
        hessian = hessian.toarray() if sparse.issparse(hessian) else hessian
        diagonal = hessian.diagonal() * 1e-12 + slacks / multipliers
        hessian += np.diag(diagonal) - np.outer(gains, gains)
        pull = gains - barrier + barrier / multipliers
        step = cho_solve(cho_factor(hessian, check_finite=False), pull, check_finite=False)
        slack_step = (barrier - slacks * step) / multipliers - slacks
        size, decrease = _within_bounds(multipliers, step), pull @ step
        noise = 1e-14 * (1 + abs(value) + multipliers.max())
        while merit(multipliers + size * step)[0] > value - 0.1 * size * decrease + noise:
            size /= 2
        multipliers = multipliers + size * step
        slacks = slacks + _within_bounds(slacks, slack_step) * slack_step
        if decrease <= barrier * len(slacks):
            if barrier <= FINAL_BARRIER:
                break
            barrier /= 10
    return merit(multipliers)[1], multipliers


def _within_bounds(values: Floats, step: Floats) -> float:
    return 1 / max(1.0, (-step / values).max() / 0.99)


def _softmax(logits: Floats) -> tuple[float, Floats]:
    top = logits.max()
    weights = np.exp(logits - top)
    total = weights.sum()
    return float(top + np.log(total)), weights / total
