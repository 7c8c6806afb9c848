"""Every learning method on Leduc poker and 5-card Goofspiel, at equal total steps.

They sample their payoff tables, and the total counts those games and any lookahead.
"""

import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from tempfile import mkdtemp
from typing import Any

from benchmarks.common import SCRATCH, Row, on_each_core

SEEDS = range(100, 103)  # the recipes were tuned on lower ones
LIMITS = "payoffs=sampled iterations=null stop.total_steps=10000000"
COLUMNS = "Method", "Leduc", "Goofspiel"
GAMES = (
    "env=leduc_poker",
    "env=goofspiel env.num_cards=5 env.imp_info=true env.points_order=descending",
)
SHORT = "oracle.episodes=65536 method.half_life=1000000"
LEARNED = {
    "brpi": "leduc_rnad method=brpi oracle.episodes=32768",
    "anchored": "leduc",
    "psro": "leduc_psro",
    "anytime": "leduc_sp_psro method=anytime",
    "sp_psro": "leduc_sp_psro",
    "rectified": "leduc_psro method=rectified oracle.newest=0",
    "neupl": f"kuhn_neupl {SHORT}",
    "neupl_jpsro": "kuhn3_neupl_jpsro oracle.episodes=32768 method.distillation=65536",
    "league": "leduc_league devices=null",
    "self_play": f"leduc_rnad method=self_play {SHORT}",
    "mmd": f"leduc_mmd {SHORT}",
    "rnad": f"leduc_rnad {SHORT}",
    "nfsp": f"leduc_nfsp {SHORT}",
}


def rows() -> Iterator[Row]:
    return compare_methods("compare", {f"`{name}`": words for name, words in LEARNED.items()})


def compare_methods(part: str, cases: Mapping[str, str]) -> Iterator[Row]:
    """A row for each of `cases`. Each cell is a process of the module `part`, on one core."""
    command = [sys.executable, "-m", f"benchmarks.{part}"]
    for name, words in cases.items():
        jobs = [command + f"{words} {game}".split() for game in GAMES]
        yield name, *on_each_core(lambda job: subprocess.check_output(job, text=True).strip(), jobs)


def train_metrics(*words: str) -> list[dict[str, Any]]:
    import psro

    return psro.train(
        words[0], "stop=null", *words[1:], out=mkdtemp(dir=SCRATCH.name), quiet=True
    ).metrics


def format_spread(values: Sequence[float]) -> str:
    spread = f" ({min(values):.2g} to {max(values):.2g})" if len(values) > 1 else ""
    return f"{median(values):.2g}{spread}"


if __name__ == "__main__":
    runs = (train_metrics(*sys.argv[1:], *LIMITS.split(), f"seed={seed}") for seed in SEEDS)
    print(format_spread([metrics[-1]["exploitability"] for metrics in runs]))
