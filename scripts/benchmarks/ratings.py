"""`psro rate` and `psro solve` on users' files, as whole processes."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.common import SCRATCH, Row, duration, psro

METHODS = ("nash", "alpharank", "elo", "cce", "transitive", "clusters")


def win_rates(agents: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    odds = rng.normal(size=(agents, 1)) + 0.5 * rng.normal(size=(agents, agents))
    return 1 / (1 + np.exp(odds.T - odds))


def rows() -> Iterator[Row]:
    path = Path(SCRATCH.name, "table.csv")
    for agents in (10, 200, 1000):
        np.savetxt(path, win_rates(agents), delimiter=",")
        methods = [method for method in METHODS if method != "cce" or agents <= 200]
        times = [f"{m} {duration(psro('rate', path, '--method', m).seconds)}" for m in methods]
        solved = duration(psro("solve", path).seconds)
        yield f"Win rates of {agents:,} agents", f"solve {solved}; rate by {', '.join(times)}", ""
    rng, rates = np.random.default_rng(1), win_rates(30)
    for matches in (10_000, 1_000_000):
        a, b = rng.integers(30, size=(2, matches))
        lines = map("bot{},bot{},{:d}\n".format, a, b, (rng.random(matches) < rates[a, b]).tolist())
        path.write_text("a,b,result\n" + "".join(lines))
        times = [
            f"{m} {duration(psro('rate', path, '--method', m).seconds)}" for m in ("elo", "nash")
        ]
        yield f"{matches:,} matches of 30 agents, with intervals", ", ".join(times), ""
