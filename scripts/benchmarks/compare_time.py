"""Every method on Leduc poker and 5-card Goofspiel at equal time, with exact payoff tables."""

import sys
from collections.abc import Iterator

from benchmarks.common import Row
from benchmarks.compare import LEARNED, compare_methods, format_spread, train_metrics

SECONDS = 6
COLUMNS = "Method", "Leduc", "Goofspiel"
EXACT = "psro", "anytime", "sp_psro", "xdo", "ed"


def rows() -> Iterator[Row]:
    cases = {f"`{name}`": words for name, words in LEARNED.items()}
    cases |= {f"`{name}`, exact": f"leduc_exact method={name}" for name in EXACT}
    return compare_methods("compare_time", cases)


def measure_seeds(words: list[str]) -> list[float]:
    """One process runs every seed, after a short run that does the compiling."""
    learns = train_metrics(*words, "iterations=2")[-1].get("episodes")
    limits = "iterations=null", f"stop.seconds={SECONDS}", "stop.exploitability=1e-9"
    runs = (train_metrics(*words, *limits, f"seed={seed}") for seed in range(3 if learns else 1))
    return [[x for x in lines if x["seconds"] <= SECONDS][-1]["exploitability"] for lines in runs]


if __name__ == "__main__":
    print(format_spread(measure_seeds(sys.argv[1:])))
