"""A Nash equilibrium of any two-player game, by complementary pivoting (Lemke and Howson 1964).

With S strategies in all, variable s is the weight of strategy s and variable S + s is its slack:
how far it is from a best response. An equilibrium is a basis with one variable of each pair.

The bounds are perturbed at random, so that ties in a degenerate game cannot make a path cycle.
Path lengths vary by orders of magnitude with the first variable, so each attempt takes another
first variable, under a growing limit on its pivots.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dger

from psro.metasolvers.base import Floats, Ints, MetaGame

PERTURBATION = 1e-10  # of the bounds, in floating point
SMALLEST_PIVOT = 1e-9
FLOAT_ATTEMPTS = 4  # paths that end in floating point, before exact arithmetic takes over
FIRST_PIVOT_LIMIT = 16
PIVOT_LIMIT_GROWTH = 1.1


class Attempt(NamedTuple):
    mixtures: list[Floats] | None  # None if the path did not reach its end
    pivot_limit: int


def run_attempts(game: MetaGame) -> Iterator[Attempt]:
    """Follow one path after another. The mixtures are symmetric if `game` is.

    The first paths are followed in floating point, and rounding may spoil them. The last attempt
    is in integers, so it ends at an equilibrium to the precision of the payoffs.
    """
    row, column = (1 + (table - table.min()) / (np.ptp(table) or 1) for table in game.payoffs)
    rows, columns = np.arange(len(row)), len(row) + np.arange(row.shape[1])
    systems = [(row, rows, columns), (column.T, columns, rows)]
    if game.is_symmetric():
        systems = [(row, rows, rows)]
    strategy_count = sum(len(payoffs) for payoffs, *_ in systems)
    rng, pivot_limit, ended_count = np.random.default_rng(0), float(FIRST_PIVOT_LIMIT), 0
    while True:
        is_exact = ended_count >= FLOAT_ATTEMPTS
        tableau_type = _IntegerTableau if is_exact else _Tableau
        tableaux = [
            tableau_type(payoffs, strategy_count + own, other, rng)
            for payoffs, own, other in systems
        ]
        first = int(rng.integers(strategy_count))
        try:
            is_complete = _follow_path(tableaux, first, strategy_count, int(pivot_limit))
        except FloatingPointError:
            ended_count += 1
            continue
        if not is_complete:
            yield Attempt(None, int(pivot_limit))
            pivot_limit *= PIVOT_LIMIT_GROWTH
            continue
        weights = np.zeros(2 * strategy_count)
        for tableau in tableaux:
            weights[tableau.basic] = np.maximum(tableau.get_basic_values(), 0)
        mixtures = [weights[systems[0][1]], weights[systems[0][2]]]
        if all(0 < mixture.sum() < np.inf for mixture in mixtures):
            yield Attempt(mixtures, int(pivot_limit))
        if is_exact:
            return
        ended_count += 1


def _follow_path(
    tableaux: list[_Tableau], first: int, strategy_count: int, pivot_limit: int
) -> bool:
    """Pivot from the origin until the basis is complementary again, or return False at the limit.

    Raises FloatingPointError if the path is unbounded or repeats a basis.
    """
    entering, basis_bits, visited = first, 0, set()
    offset = 0 if first in tableaux[0].nonbasic else 1
    for pivot_index in range(pivot_limit):
        leaving = tableaux[(offset + pivot_index) % len(tableaux)].exchange(entering)
        if leaving % strategy_count == first:
            return True
        basis_bits ^= (1 << entering) | (1 << leaving)
        if basis_bits in visited:
            raise FloatingPointError("the path repeats a basis")
        visited.add(basis_bits)
        entering = (leaving + strategy_count) % (2 * strategy_count)
    return False


class _Tableau:
    """The condensed tableau of `payoffs @ weights + slacks = 1`, for `payoffs` in [1, 2]."""

    def __init__(self, payoffs: Floats, slacks: Ints, weights: Ints, rng: np.random.Generator):
        self.basic, self.nonbasic = slacks.tolist(), weights.tolist()
        self.entries = self._build_entries(payoffs, rng)  # the last column holds the bounds

    def exchange(self, entering: int) -> int:
        """Bring the variable `entering` into the basis, and return the one that leaves."""
        column = self.nonbasic.index(entering)
        row = self._choose_row(column)
        self._pivot(row, column)
        self.nonbasic[column], self.basic[row] = self.basic[row], entering
        return int(self.nonbasic[column])

    def get_basic_values(self) -> Floats:
        return self.entries[:, -1]

    def _build_entries(self, payoffs: Floats, rng: np.random.Generator) -> Floats:
        entries = np.empty((len(payoffs), payoffs.shape[1] + 1), order="F")
        entries[:, :-1], entries[:, -1] = payoffs, 1 + PERTURBATION * rng.random(len(payoffs))
        return entries

    def _choose_row(self, column: int) -> int:
        rates = self.entries[:, column]
        blocking = np.flatnonzero(rates > SMALLEST_PIVOT)
        if not len(blocking):
            raise FloatingPointError("the path is unbounded")
        return int(blocking[(self.entries[blocking, -1] / rates[blocking]).argmin()])

    def _pivot(self, row: int, column: int) -> None:
        rates = self.entries[:, column].copy()
        scaled_row = self.entries[row] / rates[row]
        dger(-1.0, rates, scaled_row, a=self.entries, overwrite_a=True)
        self.entries[row], self.entries[:, column] = scaled_row, rates / -rates[row]
        self.entries[row, column] = 1 / rates[row]


class _IntegerTableau(_Tableau):
    """The same in Python's integers. Each entry is a numerator over `_determinant`."""

    _determinant = 1

    def get_basic_values(self) -> Floats:
        return np.array(self.entries[:, -1] / self._determinant, np.float64)

    def _build_entries(self, payoffs: Floats, rng: np.random.Generator) -> Floats:
        # A float64 in [1, 2] is a multiple of 2**-52.
        numerators = (payoffs * 2**52).astype(np.int64).astype(object)
        bounds = 2**120 + rng.integers(2**60, size=len(payoffs)).astype(object)
        return np.column_stack([numerators, bounds])

    def _choose_row(self, column: int) -> int:
        rates, bounds = self.entries[:, column], self.entries[:, -1]
        best, *others = np.flatnonzero(rates > 0)
        for row in others:
            if bounds[row] * rates[best] < bounds[best] * rates[row]:
                best = row
        return int(best)

    def _pivot(self, row: int, column: int) -> None:
        rates, pivot_row = self.entries[:, column], self.entries[row]
        entries = (self.entries * rates[row] - np.outer(rates, pivot_row)) // self._determinant
        entries[row], entries[:, column] = pivot_row, -rates
        entries[row, column] = self._determinant
        self.entries, self._determinant = entries, rates[row]
