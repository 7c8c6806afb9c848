"""JPSRO beside OpenSpiel's, and what an adaptive payoff table saves."""

from collections.abc import Iterator
from statistics import median
from tempfile import mkdtemp

import psro
from benchmarks import openspiel
from benchmarks.common import SCRATCH, Row, train, versus

SEEDS = 20


def rows() -> Iterator[Row]:
    theirs = openspiel.jpsro("kuhn_poker(players=3)", 13)
    for ties in ("population", "uniform"):
        metrics = train(f"kuhn3_jpsro oracle.ties={ties}").metrics
        yield (
            f"`kuhn3_jpsro oracle.ties={ties}`, 13 iterations, loop time",
            f"{versus(metrics[13]['seconds'] - metrics[0]['seconds'], theirs)}; gap "
            f"{metrics[13]['cce_gap']:.0e}, and {metrics[-1]['cce_gap']:.0e} at the end",
            "100x; 1e-6 at the end",
        )
    ends = [_last("trade_comm_jpsro", f"seed={seed}") for seed in range(SEEDS)]
    welfare = [sum(end["values"]) for end in ends]
    best = sum(value > max(welfare) - 1e-6 for value in welfare)
    yield (
        f"`trade_comm_jpsro`, {SEEDS} seeds",
        f"gap at most {max(end['cce_gap'] for end in ends):.0e}; welfare {max(welfare):.4g} "
        f"on {best} of them, and at least {min(welfare):.4g}",
        "1e-6; welfare 2",
    )
    for adaptive in ("true", "false"):
        words = "env=leduc_poker env.players=3 env.suit_isomorphism=true oracle=ppo payoffs=sampled"
        words += f" payoffs.adaptive={adaptive} iterations=20"
        ends = [_last("kuhn3_jpsro", *words.split(), f"seed={seed}") for seed in range(3)]
        played, gap = (median(end[key] for end in ends) for key in ("payoff_episodes", "cce_gap"))
        yield (
            f"3-player Leduc, PPO, `cce`, 20 iterations, `payoffs.adaptive={adaptive}`",
            f"{played / 1e6:.2f}M payoff episodes; gap {gap:.2f}",
            "",
        )


def _last(*words: str) -> dict:
    return psro.train(*words, out=mkdtemp(dir=SCRATCH.name), quiet=True).metrics[-1]
