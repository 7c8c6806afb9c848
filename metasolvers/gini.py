"""Maximum Gini impurity: the least sum of s^2 / w, for the profiles' counts w.

The constraints A s <= 0 are homogeneous, so the answer is the projection of w on that cone,
normalised: s = w max(0, 1 - A' y), with a multiplier y for each deviation. Quasi-Newton steps on y
need no matrix and solve most tables. On degenerate ones they stall, and an interior-point method
finishes on the profiles and deviations that matter.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve

from psro.metasolvers.base import Floats
from psro.metasolvers.deviations import MAX_BLOCK, MAX_FACTOR, TOLERANCE, Deviations, largest

DAMPING = 1e-10
PRECISION = 1e-10
SMALL = 500_000  # entries of A


def solve(deviations: Deviations, weights: Floats, start: Floats) -> tuple[Floats, Floats]:
    """Unnormalised weights for the profiles, and multipliers to start from next time."""
    unit = 1 / weights.mean()

    def dual(prices: Floats) -> tuple[float, Floats]:
        room = np.maximum(1 - prices, 0, out=prices)
        joint = weights * room
        joint *= unit
        return float(joint @ room) / 2, joint

    multipliers = deviations.descend(dual, start)
    joint = dual(deviations.prices(multipliers))[1]
    if not deviations.is_optimal(joint, multipliers):
        joint = _polish(deviations, weights, joint, multipliers)
    return joint, multipliers


def _polish(deviations: Deviations, weights: Floats, joint: Floats, multipliers: Floats) -> Floats:
    """The answer, or the last guess if the work outgrows the limits."""
    rows = (multipliers > 0) | (deviations.gains(joint) > 0)
    profiles = (joint > 0) | largest(weights, 1)
    if len(rows) * np.count_nonzero(weights) <= SMALL:  # one solve costs less than several
        rows, profiles = np.ones_like(rows), weights > 0
    while True:
        height, width = int(rows.sum()), int(profiles.sum())
        if min(height, width) > MAX_FACTOR or height * width > MAX_BLOCK:
            return joint
        joint, multipliers = np.zeros(len(weights)), np.zeros(deviations.size)
        block = deviations.block(rows, profiles)
        joint[profiles], multipliers[rows] = project(block, weights[profiles])
        room = np.where(profiles | (weights == 0), 0, 1 - 1e-7 - deviations.prices(multipliers))
        more_profiles = largest(room, 64 + width // 2)
        more_rows = (deviations.gains(joint) > TOLERANCE * joint.sum()) & ~rows
        if not (more_profiles.any() or more_rows.any()):
            return joint
        profiles, rows = profiles | more_profiles, rows | more_rows


def couple(x: Floats, y: Floats, surplus: Floats, weights: Floats) -> Floats:
    """The joint of maximum Gini impurity with these marginals and a mean `surplus` of 0.

    It is w max(0, a_i + b_j + c surplus_ij), and Newton's method finds a, b and c.
    """

    def sums(mass: Floats) -> Floats:
        return np.concatenate([mass.sum(1), mass.sum(0), [np.vdot(mass, surplus)]])

    def errors(levels: Floats) -> tuple[Floats, Floats]:
        a, b, c = np.split(levels, [len(x), -1])
        joint = weights * np.maximum(a[:, None] + b + c * surplus, 0)
        return joint, sums(joint) - np.concatenate([x, y, [0]])

    levels = np.concatenate([x / weights.sum(1), y / weights.sum(0) - 1 / weights.sum(), [0]])
    for _ in range(200):
        joint, error = errors(levels)
        if np.abs(error).sum() < PRECISION / 100:
            break
        used, hessian = weights * (joint > 0), np.zeros((len(levels),) * 2)
        hessian[:-1, :-1] = np.block([[np.diag(used.sum(1)), used], [used.T, np.diag(used.sum(0))]])
        hessian[-1] = hessian[:, -1] = sums(used * surplus)
        step = np.linalg.solve(hessian + 1e-9 * np.eye(len(levels)), -error)
        for _ in range(60):
            if errors(levels + step)[1] @ step <= -1e-3 * (error @ step):
                break
            step /= 2
        levels += step
    return joint


def project(matrix: Any, weights: Floats) -> tuple[Floats, Floats]:
    """Minimise sum(s^2 / 2w - s) over s >= 0 with matrix @ s <= 0. Gives s and the multipliers.

    This is Mehrotra's predictor-corrector. The cone of equilibria often has no interior, so each
    step is damped as in the proximal method of multipliers.
    """
    m, n = matrix.shape
    primal, dual = np.ones(n + m), np.ones(n + m)  # (s, slacks) and their multipliers
    for _ in range(100):
        s, multipliers = primal[:n], dual[n:]
        stationarity = s / weights - 1 + multipliers @ matrix - dual[:n]
        feasibility = matrix @ s + primal[n:]
        products = primal * dual
        error = max(np.abs(stationarity).max(), np.abs(feasibility).max(initial=0) / (1 + s.sum()))
        if error <= PRECISION and products.max() <= PRECISION**1.5:
            break
        newton = _newton_solver(matrix, 1 / weights + dual[:n] / s, primal[n:] / multipliers)
        target = -products
        for corrector in (False, True):
            ds, dy = newton(target[:n] / s - stationarity, -feasibility - target[n:] / multipliers)
            d_primal = np.append(ds, (target[n:] - primal[n:] * dy) / multipliers)
            d_dual = np.append((target[:n] - dual[:n] * ds) / s, dy)
            step = 1 / max(1, (-d_primal / primal).max() / 0.995, (-d_dual / dual).max() / 0.995)
            if not corrector:
                reached = (primal + step * d_primal) @ (dual + step * d_dual) / products.sum()
                target = reached**3 * products.mean() - products - d_primal * d_dual
        primal, dual = primal + step * d_primal, dual + step * d_dual
    return np.where(primal[:n] > dual[:n], primal[:n], 0), dual[n:]


def _newton_solver(
    matrix: Any, d: Floats, e: Floats
) -> Callable[[Floats, Floats], tuple[Floats, Floats]]:
    """Solves d x + A' y = f, A x - e y = g, by factorising on the smaller side."""
    if matrix.shape[0] > matrix.shape[1]:
        flipped = _by_rows(matrix.T, e + DAMPING, d)

        def solve(f: Floats, g: Floats) -> tuple[Floats, Floats]:
            y, x = flipped(-g, f)
            return -x, y

        return solve
    return _by_rows(matrix, d, e + DAMPING)


def _by_rows(
    matrix: Any, d: Floats, e: Floats
) -> Callable[[Floats, Floats], tuple[Floats, Floats]]:
    scaled = matrix * d**-0.5
    normal = scaled @ scaled.T
    normal = normal.toarray() if sparse.issparse(normal) else normal
    np.fill_diagonal(normal, normal.diagonal() * (1 + 1e-14) + e)
    factor = cho_factor(normal.T, overwrite_a=True, check_finite=False)

    def solve(f: Floats, g: Floats) -> tuple[Floats, Floats]:
        y = cho_solve(factor, matrix @ (f / d) - g, check_finite=False)
        return (f - y @ matrix) / d, y

    return solve
