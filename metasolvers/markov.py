"""The stationary distribution of a Markov chain whose rates may underflow.

Rare moves decide how mass divides between the sets that common moves cannot leave (the sinks).
So the chain is watched only at one state in each sink. Excursions between those states are found
by linear solves, each scaled by its likeliest paths so that nothing underflows. The small chain
that remains is solved in logarithms, without subtraction.

Axis letters: N states, K moves from a state.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import LinearOperator, gmres

from psro.metasolvers.base import Floats, Ints

NEGLIGIBLE = 45.0  # a path less likely than the best by exp(-45) changes no digit


def stationary(targets: Ints, log_rates: Floats, common: NDArray[np.bool_]) -> tuple[Floats, bool]:
    """The distribution, and whether every solve converged.

    State s moves to `targets[s, k]` at the rate `exp(log_rates[s, k])`; `common` marks the moves
    whose rates are not small. All are [N, K], and every state must lead to every other.
    """
    log_leaving = _log_totals(log_rates)
    costs = log_leaving[:, None] - log_rates
    anchors = _anchors(graph(targets, costs, common))
    excursions = [_excursion(targets, costs, anchor, anchors) for anchor in anchors]
    log_visits = np.stack([visits for visits, _ in excursions])
    log_weights = _eliminate(log_visits[:, anchors])
    log_visits[:, anchors] = np.where(np.eye(len(anchors)), 0, -np.inf)
    log_time = _log_totals((log_weights[:, None] + log_visits).T) - log_leaving
    time = np.exp(log_time - log_time.max())
    return time / time.sum(), all(converged for _, converged in excursions)


def _log_totals(log_rates: Floats) -> Floats:
    fastest = log_rates.max(1)
    relative = log_rates - fastest[:, None]
    return fastest + np.log(np.exp(relative, out=relative).sum(1))


def graph(targets: Ints, weights: Floats, keep: NDArray[np.bool_]) -> sparse.csr_array:
    starts = np.append(0, np.cumsum(keep.sum(1))).astype(targets.dtype)
    return sparse.csr_array((weights[keep], targets[keep], starts), shape=(len(targets),) * 2)


def sinks(moves: sparse.csr_array) -> Ints:
    """For each state, the number of its sink component, or -1 if it is in none."""
    _, component = csgraph.connected_components(moves, connection="strong")
    source = np.repeat(component, np.diff(moves.indptr))
    return np.where(np.isin(component, source[source != component[moves.indices]]), -1, component)


def _anchors(jumps: sparse.csr_array) -> Ints:
    """A much-visited state in each sink component, so that excursions from it are short."""
    jumps.data = np.exp(-jumps.data) + 1e-300
    sink = sinks(jumps)
    visits = np.ones(len(sink))
    for _ in range(10):
        visits += visits @ jumps
    busiest = np.argsort(-visits, kind="stable")
    numbers, firsts = np.unique(sink[busiest], return_index=True)
    return busiest[firsts[numbers >= 0]]


def _excursion(targets: Ints, costs: Floats, start: int, anchors: Ints) -> tuple[Floats, bool]:
    """Log expected visits to each state, from leaving `start` until reaching any anchor."""
    allowed = np.isfinite(costs) & (targets != start)
    allowed[anchors[anchors != start]] = False
    distance = csgraph.dijkstra(graph(targets, np.maximum(costs, 1e-9), allowed), indices=start)
    with np.errstate(invalid="ignore"):
        detour = distance[:, None] + costs - distance[targets]
    arrivals = graph(targets, detour, allowed & (detour < NEGLIGIBLE)).T
    arrivals.data = np.exp(-arrivals.data)
    visits, converged = _visits(arrivals, start)
    return np.log(visits) - distance, converged


def _visits(arrivals: sparse.csc_array, start: int) -> tuple[Floats, bool]:
    """Solve v = arrivals @ v + one at `start`, to a small relative error in every state.

    Each pass is in units of the last one's answer, which is at least 1 wherever it matters.
    """
    visits, units = np.zeros(arrivals.shape[0]), np.ones(arrivals.shape[0])
    system = LinearOperator(
        arrivals.shape, lambda v: v - arrivals @ (v * units) / units, dtype=float
    )
    for _ in range(8):
        residual = (arrivals @ visits - visits + (np.arange(len(visits)) == start)) / units
        if np.abs(residual).max() <= 1e-11:
            return units, True
        visits += units * gmres(system, residual, rtol=1e-7, atol=1e-11, restart=100, maxiter=5)[0]
        np.maximum(visits, 1, out=units)
    return units, False


def _eliminate(log_rates: Floats) -> Floats:
    """Log stationary weights, by the method of Grassmann, Taksar and Heyman (1985)."""
    log_rates = log_rates.copy()
    for last in range(len(log_rates) - 1, 0, -1):
        log_rates[:last, last] -= np.logaddexp.reduce(log_rates[last, :last])
        through = log_rates[:last, last, None] + log_rates[last, :last]
        log_rates[:last, :last] = np.logaddexp(log_rates[:last, :last], through)
    weights = np.zeros(len(log_rates))
    for state in range(1, len(weights)):
        weights[state] = np.logaddexp.reduce(weights[:state] + log_rates[:state, state])
    return weights
