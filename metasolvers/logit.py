"""Nash equilibrium as the end of the path of logit equilibria (Turocy 2005).

Along the path each mixture is a softmax of its payoffs times a precision, which starts at 0. The
path may turn back, so it is followed by arc length. A point holds every player's log
probabilities, and then the precision. The payoffs' range should be about 1.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgetrf, dgetrs

from psro.metasolvers.base import Floats, Ints, MetaGame, Solution

POLISH_FROM = 1e-3  # a gap under which the path has chosen its equilibrium
MAX_STRATEGIES = 4000  # of all players together
NEGLIGIBLE = 1e-8  # a probability times the precision, under which it moves no other strategy
REDUCE_FROM = 80  # strategies, from which it pays to leave the negligible ones out of the Jacobian


def follow_path(game: MetaGame, prior: Floats) -> Iterator[Solution]:
    """One solution for each step from the logits `prior`, until the path ends or is lost."""
    polish_at = POLISH_FROM
    for mixtures in _Path(game, prior).points():
        solution = Solution.product(game, mixtures)
        if solution.gap < polish_at:
            polish_at, solution = solution.gap / 2, polish(game, solution)
        yield solution


class _Correction(NamedTuple):
    point: Floats
    tangent: Floats
    orientation: bool
    distance: float  # the size of the first Newton step


class _Columns(NamedTuple):
    """The unknowns that the Jacobian is built for."""

    indices: Ints  # in a point, ending with the precision's
    spans: list[slice]  # each player's part of `indices`
    strategies: Sequence[Ints | slice]  # the same, among the player's own strategies


class _Path:
    def __init__(self, game: MetaGame, prior: Floats) -> None:
        self.game, self.prior = game, prior
        self.starts = np.cumsum([0, *game.shape])
        self.parts = list(itertools.starmap(slice, itertools.pairwise(self.starts.tolist())))
        self.owners = np.repeat(np.arange(game.num_players), game.shape)
        self.precision_axis = np.eye(1, len(prior) + 1, len(prior))[0]
        self.all_columns = _Columns(
            np.arange(len(prior) + 1), self.parts, [slice(None)] * game.num_players
        )

    def points(self) -> Iterator[list[Floats]]:
        """The mixtures at each step, until the path is lost."""
        # The precision axis only orients the first tangent, which may be at any acute angle to it.
        here = self._correct(np.append(self._normalise(self.prior), 0), self.precision_axis)
        length = 1.0
        while here and 0 <= here.point[-1] < 1e11 and length > 1e-9:
            there = self._correct(here.point + length * here.tangent, here.tangent)
            if not there:
                length /= 2
                continue
            turn = np.arccos(min(1, there.tangent @ here.tangent))
            effort = max(np.sqrt(there.distance / 0.1), turn / 0.3)  # 1 at the ideal length
            # A change of orientation means a jump to a nearby branch, unless branches really cross.
            jumped = there.orientation != here.orientation and length > 1e-3 * (1 + here.point[-1])
            if jumped or not effort < 2.5:
                length /= 2
                continue
            here, length = there, length / max(effort, 0.5)
            yield [np.exp(here.point[part]) for part in self.parts]

    def _normalise(self, logits: Floats) -> Floats:
        return logits - np.logaddexp.reduceat(logits, self.starts[:-1])[self.owners]

    def _choose_columns(self, mixed: Floats, precision: float) -> _Columns:
        if len(mixed) < REDUCE_FROM:
            return self.all_columns
        columns = np.flatnonzero(np.append(mixed * abs(precision) > NEGLIGIBLE, True))
        bounds = np.searchsorted(columns, self.starts).tolist()
        spans = list(map(slice, bounds, bounds[1:]))
        kept = [columns[span] - part.start for span, part in zip(spans, self.parts, strict=True)]
        return _Columns(columns, spans, kept)

    def _linearise(self, point: Floats) -> tuple[Floats, Floats, Ints]:
        """The log probabilities less their logit responses, and the Jacobian less the identity.

        Only the returned columns of that matrix are built: those of the strategies that are not
        negligible, and of the precision. The last entry and row are left for the caller.
        """
        mixed, precision = np.exp(np.minimum(point[:-1], 1)), point[-1]
        columns, spans, kept = self._choose_columns(mixed, precision)
        mixtures = [mixed[part] for part in self.parts]
        slopes, earned = np.zeros((len(point), len(columns))), np.empty(len(mixed))
        for (i, j), block in self.game.pairwise_payoffs(mixtures).items():
            slopes[self.parts[i], spans[j]] = block[:, kept[j]]
            if j == (i + 1) % len(mixtures):
                earned[self.parts[i]] = block @ mixtures[j]
        log_response = self._normalise(self.prior + precision * earned)
        slopes[:-1, :-1] *= -precision * mixed[columns[:-1]]
        slopes[:-1, -1] = -earned
        response = np.exp(log_response)
        for part in self.parts:
            slopes[part] -= response[part] @ slopes[part]
        error = point.copy()
        error[:-1] -= log_response
        error[-1] = 0
        return error, slopes, columns

    def _correct(self, guess: Floats, tangent: Floats) -> _Correction | None:
        """Newton's method from `guess` back to the path, at right angles to `tangent`."""
        point, sizes = guess, []
        for _ in range(6):
            error, slopes, columns = self._linearise(point)
            system, last_row = slopes, tangent
            if len(columns) < len(point):
                # A negligible strategy's row gives its change from the others', which eliminates
                # it from the tangent's row. The determinant stays the same.
                eliminated = tangent.copy()
                eliminated[columns] = 0
                system, last_row = slopes[columns], tangent[columns] - eliminated @ slopes
                error[-1] = -eliminated @ error
            system.flat[:: len(columns) + 1] += 1
            system[-1] = last_row
            factors, pivots, singular = dgetrf(system.T, overwrite_a=True)  # in LAPACK's order
            if singular:
                return None
            step = _solve_reduced(factors, pivots, slopes, columns, error)
            # A change in the logarithm of a negligible probability is no change.
            weights = np.exp(np.minimum(np.maximum(point, point - step)[:-1], 0) / 4)
            sizes.append(np.abs(step[:-1] * weights).max())
            point = point - step
            if not sizes[-1] < (0.5 if len(sizes) == 1 else 0.6 * sizes[-2] + 1e-9):
                return None
            if sizes[-1] < 1e-2 / np.sqrt(1 + abs(point[-1])):
                ahead = _solve_reduced(factors, pivots, slopes, columns, self.precision_axis)
                flips = (factors.diagonal() < 0).sum() + (pivots != np.arange(len(pivots))).sum()
                return _Correction(point, ahead / np.linalg.norm(ahead), bool(flips % 2), sizes[0])
        return None


def _solve_reduced(
    factors: Floats, pivots: Ints, slopes: Floats, columns: Ints, right_side: Floats
) -> Floats:
    """Solve the system, whose transpose is factorised, for `columns`, and then for the others."""
    solution = reduced = dgetrs(factors, pivots, right_side[columns], trans=1)[0]
    if len(columns) < len(right_side):
        solution = right_side - slopes @ reduced
        solution[columns] = reduced
    return np.asarray(solution)


def polish(game: MetaGame, near: Solution) -> Solution:
    """Newton's method for indifference on the strategies in use, if that lowers the gap."""
    earned = game.deviation_payoffs(near.marginals)
    used = [x > e.max() - e for x, e in zip(near.marginals, earned, strict=True)]
    mixtures = [x * mask for x, mask in zip(near.marginals, used, strict=True)]
    starts = np.cumsum([0, *(mask.sum() for mask in used)])
    parts, size = list(map(slice, starts, starts[1:])), starts[-1]
    for _ in range(1 if game.num_players == 2 else 6):
        # The unknowns are the changes in the mixtures, and then each player's value.
        system, error = np.zeros((size + len(parts),) * 2), np.zeros(size + len(parts))
        for (i, j), block in game.pairwise_payoffs(mixtures).items():
            system[parts[i], parts[j]] = block[np.ix_(used[i], used[j])]
        for player, payoffs in enumerate(game.deviation_payoffs(mixtures)):
            system[parts[player], size + player], system[size + player, parts[player]] = -1, 1
            error[parts[player]], error[size + player] = (
                payoffs[used[player]],
                mixtures[player].sum() - 1,
            )
        step = np.linalg.lstsq(system, error, rcond=1e-11)[0]
        if not np.abs(step[:size]).max() < 1:
            return near
        for mixture, mask, part in zip(mixtures, used, parts, strict=True):
            mixture[mask] -= step[part]
        if np.abs(step[:size]).max() < 1e-9:  # the next step would be below rounding
            break
    if not all(mixture.max() > 0 for mixture in mixtures):
        return near
    exact = Solution.product(game, [np.maximum(mixture, 0) for mixture in mixtures])
    return exact if exact.gap < near.gap else near
