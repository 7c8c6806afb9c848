"""Which of a run's metrics say what, for all that show them. Nothing here imports JAX."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

TOTALS = ("total_episodes", "total_steps")  # all simulator use by a method, without evaluation
STEP_COUNTERS = ("steps", "payoff_steps", "lookahead_steps", "estimated_steps")
COUNTERS = (
    "iteration",
    "seconds",
    *TOTALS,
    "episodes",
    "payoff_episodes",
    *STEP_COUNTERS,
    "queries",
    "population",
)
GAPS = ("exploitability", "cce_gap", "ce_gap", "alpha_conv")  # 0 is best
HEADLINES = (*GAPS, "stranger_return", "values_estimate", "held_out_values")
CONFIDENCE = 0.95
TABLE_FREE_METHODS = ("self_play", "mmd", "rnad", "nfsp", "brpi", "fcp")
EXACT_TABLE_NOTE = (
    "With payoffs=exact the payoff table comes from the game tree, and the totals leave it out. "
    "Use payoffs=sampled to compare methods by their simulator use."
)


def headlines_of(method: Any) -> Sequence[str]:
    """The metrics that say how well a run of `method` is doing."""
    return tuple(getattr(method, "headlines", HEADLINES))


def compute_totals(counters: Mapping[str, Any]) -> dict[str, int]:
    """The `TOTALS` that `counters` state or determine. One that lacks a term is left out."""
    totals, payoff_episodes = {}, counters.get("payoff_episodes", 0)
    if "episodes" in counters:
        totals["total_episodes"] = counters["episodes"] + payoff_episodes
    if "steps" in counters and ("payoff_steps" in counters or not payoff_episodes):
        totals["total_steps"] = sum(counters.get(key, 0) for key in STEP_COUNTERS)
    return totals | {key: counters[key] for key in TOTALS if key in counters}


def with_total_episodes(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """`metrics` with `total_episodes`, which formats 1 to 3 determine but do not store."""
    total = compute_totals(metrics).get("total_episodes")
    return dict(metrics) if total is None else {**metrics, "total_episodes": total}


def has_uncounted_table(method: Any, payoffs: Any) -> bool:
    """Whether a run with these names for `method` and `payoffs` reads its table from the tree."""
    return payoffs == "exact" and method not in TABLE_FREE_METHODS


def margin(stderr: Any, draws: Any = np.inf, confidence: float = CONFIDENCE) -> Any:
    """Half the width of Student's interval for a mean of so many independent `draws`."""
    from scipy.special import stdtrit  # slow to import

    return stdtrit(np.maximum(draws - 1, 1), (1 + confidence) / 2) * stderr
