"""Agents against agents: are the numbers win rates or payoffs, and do the two sides agree?"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from psro.errors import InputError
from psro.metasolvers.base import Floats, Ints
from psro.tables.results import Results
from psro.tables.table import Options, PayoffTable

MAX_AGENTS = 5000
RATES = ("win_rates", "logits")  # the readings that need win rates


def disagreement(matrix: Floats) -> tuple[float, tuple[int, int]]:
    """How far cells and their mirrors are from a constant sum, relative to their differences.

    Also gives the worst cell. NaN marks a cell with no result.
    """
    sums, differences = matrix + matrix.T, matrix - matrix.T
    if np.isnan(sums).all():
        return 0.0, (0, 0)
    errors = np.nan_to_num(sums - np.nanmean(sums))
    row, column = np.unravel_index(np.abs(errors).argmax(), errors.shape)
    size = np.linalg.norm(np.nan_to_num(differences))
    noise = np.linalg.norm(errors) / size if size else np.inf if errors.any() else 0.0
    return float(noise), (int(row), int(column))


def rate_scale(values: Floats, mirrors: Floats) -> float | None:
    """1 if the values look like win rates, 100 if like percentages, and else None."""
    sums = (values + mirrors)[~np.isnan(values + mirrors)]
    for scale in (1.0, 100.0):
        inside = np.nanmin(values) >= 0 and np.nanmax(values) <= scale
        if inside and (abs(np.median(sums) / scale - 1) < 0.1 if len(sums) else scale == 1):
            return scale
    return None


def cell_means(
    indices: Any, values: Floats, shape: tuple[int, ...], weights: Floats | None = None
) -> Floats:
    """The weighted mean of `values` in each cell, or NaN. `indices` has an array for each axis."""
    cells, size = np.ravel_multi_index(tuple(indices), shape), math.prod(shape)
    totals = np.bincount(cells, values if weights is None else values * weights, size)
    with np.errstate(invalid="ignore"):
        return (totals / np.bincount(cells, weights, size)).reshape(shape)


def from_matrix(
    matrix: Floats, names: list[str], general_sum: bool, options: Options, notes: list[str]
) -> PayoffTable:
    """`matrix` holds what each row's agent got. Unless `general_sum`, the other got the rest."""
    check_size(names)
    if options.reading == "outcomes":
        raise InputError("reading=outcomes is for a row per match, and this is a matrix")
    # Tables often hold 0 on the diagonal for "not played", whatever a draw is worth.
    is_used = ~np.isnan(matrix)
    if not general_sum and len(matrix) > 1:
        np.fill_diagonal(is_used, False)
    first, second = np.nonzero(is_used)
    own, other = matrix[first, second], matrix[second, first]
    if options.reading == "wins":
        counts = np.pad(own[:, None], [(0, 0), (0, 2)])
        return from_counts(names, np.stack([first, second], 1), counts, options, notes)
    scale = None if options.reading == "payoffs" else rate_scale(own, other)
    if options.reading in RATES:
        scale = scale or (100.0 if own.max() > 1 else 1.0)
        for row in np.flatnonzero((own < 0) | (own > scale)):
            raise InputError(
                f"'{names[first[row]]}' against '{names[second[row]]}' is {own[row]:g}, which is "
                "not a win rate; set reading=payoffs"
            )
    reading = _reading(scale, options.reading, notes)
    own, other = own / (scale or 1), other / (scale or 1)
    if not general_sum:
        total = 1.0 if scale else estimate_total(np.where(is_used, matrix, np.nan))
        error = np.nan_to_num(np.abs(own + other - total)).max()
        if error > 1e-9 * np.abs(own).max():
            notes.append(
                f"Averaged each result with its mirror; they were up to {error:.3g} apart."
            )
        other = total - own
    elif scale:  # both sides' rates, with the rest drawn
        own, other = (1 + own - other) / 2, (1 + other - own) / 2
    scores = own if scale else scale_margins(own - other, are_matches=False)
    payoffs = np.stack([own, other], 1)
    results = Results(len(names), first, second, payoffs, scores, np.ones(len(own)), False)
    return build_agent_table(results, names, reading, notes)


def from_counts(
    names: list[str], players: Ints, counts: Floats, options: Options, notes: list[str]
) -> PayoffTable:
    """`counts` [rows, 3] are the wins, losses and draws of the first of `players` [rows, 2]."""
    if counts.min() < 0 or not counts.any():
        raise InputError("counts of wins must be 0 or more, and not all 0")
    notes.append("Read as counts of wins.")
    rows, kinds = np.nonzero(counts)
    scores = np.array([1, 0, 0.5])[kinds]
    first, second = players[rows].T
    payoffs = np.stack([scores, 1 - scores], 1)
    results = Results(len(names), first, second, payoffs, scores, counts[rows, kinds], True)
    reading = "logits" if options.reading == "logits" else "win_rates"
    return build_agent_table(results, names, reading, notes)


def _reading(scale: float | None, asked: str, notes: list[str]) -> str:
    logits = asked == "logits"
    unit = " in percent" * (scale == 100) + ", turned into logits" * logits
    what = f"win rates{unit}" if scale else "payoffs"
    notes.append(f"Read as {what} (reading=payoffs, win_rates or logits to choose).")
    return "logits" if logits else "win_rates" if scale else "payoffs"


def estimate_total(means: Floats) -> float:
    """The constant sum of a payoff and its mirror; 0 unless the sums clearly differ from 0."""
    sums = (means + means.T)[~np.isnan(means + means.T)]
    return float(sums.mean()) if len(sums) and abs(sums.mean()) > 3 * sums.std() else 0.0


def scale_margins(margins: Floats, are_matches: bool) -> Floats:
    """From 0 for a loss to 1 for a win. The widest margin of mean payoffs is a sure win."""
    return (1 + (np.sign(margins) if are_matches else margins / (np.abs(margins).max() or 1))) / 2


def check_size(names: list[str]) -> None:
    if len(names) > MAX_AGENTS:
        raise InputError(f"it has {len(names):,} agents, and the limit is {MAX_AGENTS:,}")


def build_agent_table(
    results: Results, names: list[str], reading: str, notes: list[str]
) -> PayoffTable:
    if not results.weights.any():
        raise InputError("every count of games is 0; correct the counts")
    results = replace(results, logits=reading == "logits")
    return PayoffTable(
        results.table(), [names, names], ["agent", "opponent"], "agents", reading, notes, results
    )
