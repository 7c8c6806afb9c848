"""The simplex method for a zero-sum game, on a dense tableau and from any basis.

General solvers treat a payoff table as sparse and factorise it again at each start. A table is
dense, and between iterations its basis barely moves.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dger

from psro.metasolvers.base import Floats, Ints

TOLERANCE = 1e-11  # on payoffs scaled to [1, 2]
SMALLEST_PIVOT = 1e-9
MARGIN = 24  # strategies outside the basis that join the working set at a time


class Basis(NamedTuple):
    """As many rows as columns. Each side's mixture makes the other side's members indifferent."""

    rows: Ints
    columns: Ints


def solve(payoffs: Floats, basis: Basis) -> tuple[Floats, Floats, Basis] | None:
    """Optimal mixtures for the row player's `payoffs` in [1, 2], or None if rounding defeats it."""
    rows, columns = basis
    stalls = 0
    with np.errstate(all="ignore"):
        while stalls < 4:
            try:
                x, y = _mixtures(payoffs, basis)
                earned, conceded = payoffs @ y, x @ payoffs
                if earned.max() - conceded.min() <= 10 * TOLERANCE:
                    return x, y, basis
                size = len(rows) + len(columns)
                rows, columns = _widen(rows, earned), _widen(columns, -conceded)
                stalls += len(rows) + len(columns) == size
                table = payoffs[np.ix_(rows, columns)]
                local = Basis(
                    np.searchsorted(rows, basis.rows), np.searchsorted(columns, basis.columns)
                )
                # The dual simplex method is the primal one, run from the other player's side.
                local = Basis(*_improve(3 - table.T, Basis(*_improve(table, local)[::-1]))[::-1])
                basis = Basis(rows[local.rows], columns[local.columns])
            except np.linalg.LinAlgError:
                break
    return None


def _widen(members: Ints, earned: Floats) -> Ints:
    """Add the best strategies outside `members`: more of them if many are better replies."""
    outside = np.setdiff1d(np.argsort(-earned, kind="stable"), members, assume_unique=True)
    better = int((earned[outside] > earned[members].min()).sum())
    count = MARGIN + 3 * len(members) // 4 + better // 8
    return np.union1d(members, outside if len(outside) < 1.5 * count else outside[:count])


def _mixtures(payoffs: Floats, basis: Basis) -> tuple[Floats, Floats]:
    square, ones = payoffs[np.ix_(*basis)], np.ones(len(basis.rows))
    x, y = np.zeros(payoffs.shape[0]), np.zeros(payoffs.shape[1])
    x[basis.rows] = np.maximum(np.linalg.solve(square.T, ones), 0)
    y[basis.columns] = np.maximum(np.linalg.solve(square, ones), 0)
    return x / x.sum(), y / y.sum()


def _improve(payoffs: Floats, basis: Basis) -> Basis:
    """Maximise sum(y) subject to payoffs @ y <= 1, with bounds moved to make `basis` feasible.

    The result is dual feasible whatever the bounds, and optimal if none had to move.
    """
    m, n = payoffs.shape
    tableau = _tableau(payoffs, basis)
    basic, free = np.arange(m), m + np.arange(n)  # slacks are numbered first, then y
    basic[basis.rows], free[basis.columns] = m + basis.columns, basis.rows
    bounds, costs = tableau[:m, n], tableau[m, :n]
    noise = np.random.default_rng(0).uniform(1, 2, m)  # breaks ties, so that pivots cannot cycle
    bounds[:] = np.abs(bounds) + 1e-3 * TOLERANCE * noise

    for _ in range(20 * (m + n)):
        candidates = np.flatnonzero(costs < -TOLERANCE)
        if not len(candidates):
            break
        edges = tableau[:m, candidates]
        steepness = costs[candidates] ** 2 / (1 + np.einsum("ij,ij->j", edges, edges))
        c = candidates[steepness.argmax()]
        column = tableau[:, c].copy()
        blocking = np.flatnonzero(column[:m] > SMALLEST_PIVOT)
        if not len(blocking):
            costs[c] = 0
            continue
        # Harris's test: of the rows that nearly tie, take the largest pivot.
        room, rates = np.maximum(bounds[blocking], 0), column[blocking]
        reach = ((room + 0.1 * TOLERANCE) / rates).min()
        r = blocking[np.where(room <= reach * rates, rates, 0).argmax()]
        bounds[r] = max(bounds[r], 0)
        row = tableau[r] / column[r]
        dger(-1.0, column, row, a=tableau, overwrite_a=True)
        tableau[r], tableau[:, c] = row, column / -column[r]
        tableau[r, c] = 1 / column[r]
        basic[r], free[c] = free[c], basic[r]
    return Basis(np.sort(free[free < m]), np.sort(basic[basic >= m]) - m)


def _tableau(payoffs: Floats, basis: Basis) -> Floats:
    """The condensed tableau after exchanging the basis's rows and columns in one block."""
    m, n = payoffs.shape
    tableau = np.zeros((m + 1, n + 1), order="F")
    tableau[:m, :n], tableau[:m, n], tableau[m, :n] = payoffs, 1, -1
    rows, columns = basis
    top, side = tableau[rows], tableau[:, columns]
    square = top[:, columns]
    top[:, columns], tableau[:, columns] = np.eye(len(rows)), 0
    top = np.linalg.solve(square, top)
    tableau -= (top.T @ side.T).T
    tableau[rows] = top
    return tableau
