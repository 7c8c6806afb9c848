"""The coverage and width of `psro rate`'s 95% intervals, in simulated round robins."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import psro
from benchmarks.common import SCRATCH, Row

COLUMNS = (
    "Method",
    "Results",
    "Coverage, mean",
    "Coverage, worst case",
    "Width at 2, 5, 10 matches",
)
TRIAL_COUNTS = {
    "elo": 300,
    "transitive": 90,
    "nash": 45,
    "alpharank": 30,
    "cce": 18,
    "clusters": 30,
}
# The spread of the agents' strengths, and the size of the cyclic part, in log odds.
FIELDS = {"even": (0, 0), "close": (0.4, 0), "lopsided": (2, 0), "cyclic": (0.4, 1.5)}
MATCH_COUNTS = (2, 5, 10)
AGENT_COUNTS = (3, 5, 8)
SCORE_SD = 1.7  # normal noise of this size wins about as often as the log odds say


class Case(NamedTuple):
    method: str
    results: str  # "wins" or "scores"
    field: str
    match_count: int


def simulate_trial(
    case: Case, agent_count: int, seed: list[int], **settings: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each agent, whether its interval holds the rating of the true table, and its width."""
    from scipy.special import expit, ndtr

    rng, (spread, cyclic) = np.random.default_rng(seed), FIELDS[case.field]
    odds = spread * rng.normal(size=(agent_count, 1))
    odds = odds + cyclic / 2**0.5 * rng.normal(size=(agent_count, agent_count))
    odds = odds - odds.T
    first, second = np.repeat(np.triu_indices(agent_count, 1), case.match_count, 1)
    if case.results == "wins":
        header, truth, reading = "result", expit(odds), "win_rates"
        values = (rng.random(len(first)) < truth[first, second]).astype(int)
    else:
        header, truth, reading = "payoff", odds, "payoffs"
        values = rng.normal(odds[first, second], SCORE_SD)
        if case.method == "elo":  # it rates who had the higher score
            truth, reading = ndtr(odds / SCORE_SD), "win_rates"
    path = Path(SCRATCH.name, "matches.csv")
    path.write_text(f"a,b,{header}\n" + "".join(map("{},{},{}\n".format, first, second, values)))
    intervals = psro.rate(path, case.method, seed=seed[-1], **settings).intervals
    expected = psro.rate(truth, case.method, layout="agents", reading=reading).ratings
    low, high = np.transpose([intervals[name] for name in expected])
    ratings = np.array(list(expected.values()))
    # Masses are printed to six decimals.
    return (low - 5e-7 <= ratings) & (ratings <= high + 5e-7), high - low


def simulate_case(case: Case, trial_count: int, seed: int = 1) -> tuple[float, float]:
    """The coverage and the median width over `trial_count` round robins."""
    trials = [
        simulate_trial(
            case,
            AGENT_COUNTS[trial % 3],
            [seed, list(FIELDS).index(case.field), case.match_count, trial],
        )
        for trial in range(trial_count)
    ]
    covered, widths = map(np.concatenate, zip(*trials, strict=True))
    return float(covered.mean()), float(np.median(widths))


def summarise_method(method: str, results: str, trial_count: int) -> Row:
    cases = [Case(method, results, *pair) for pair in itertools.product(FIELDS, MATCH_COUNTS)]
    coverages, widths = np.transpose([simulate_case(case, trial_count) for case in cases])
    worst = cases[coverages.argmin()]
    return (
        f"`{method}`",
        results,
        f"{coverages.mean():.1%}",
        f"{coverages.min():.1%} ({worst.field}, {worst.match_count} matches)",
        ", ".join(f"{width:.3g}" for width in np.median(widths.reshape(len(FIELDS), -1), 0)),
    )


def rows() -> Iterator[Row]:
    for method, results in itertools.product(TRIAL_COUNTS, ("wins", "scores")):
        yield summarise_method(method, results, TRIAL_COUNTS[method])
