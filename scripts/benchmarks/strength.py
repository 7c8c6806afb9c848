"""Exploitability of learned responses, from a uniform start. It takes hours on two cores.

Every run samples its payoff table, and its total counts those games.
"""

from collections.abc import Iterator

import psro
from benchmarks.common import Row, Trained, median_of, on_each_core, train

SEEDS = range(100, 103)  # the recipe was tuned on lower ones
PLAIN = "method=psro metasolver=nash oracle.inherit=0 oracle.newest=0"
SOLVED = "eval_metasolver=regret_matching eval_metasolver.steps=100"
GAMES = {
    "5-card Goofspiel": "goofspiel env.num_cards=5 env.imp_info=true env.points_order=descending",
    "4-sided Liar's Dice": "liars_dice env.dice_sides=4",
    "Blotto": "blotto",
    "a random 100x100 matrix": "random_matrix env.actions=100",
}
WITHOUT = {
    "the anchor": "method=psro",
    "its central critic": "method.central=false",
    "its fading floor": "method.final_floor=0.2",
    "the early stop of the meta-solver": "metasolver=nash",
    "the anchors' average": SOLVED,
    "that and probation": f"{SOLVED} method.probation=0",
    "growing budgets": "oracle.episodes=65536 oracle.growth=0",
    "inherited weights": "oracle.inherit=0",
}


def rows() -> Iterator[Row]:
    runs = _seeds("", 100)
    for millions, target in ((2.4, "0.25"), (30, ""), (100, "0.03")):
        yield f"`leduc payoffs=sampled`, {millions}M total episodes", _at(runs, millions), target
    yield "Its last anchor alone", median_of(list(map(_last_anchor, runs))), ""
    for name, game in GAMES.items():
        ours, plain = (_seeds(f"env={game} {words}", 30) for words in ("", PLAIN))
        measured = f"{_at(ours, 30)}; plain PSRO {_at(plain, 30)}"
        yield f"On {name}, 30M total episodes", measured, "half of plain PSRO's"
    for name, words in WITHOUT.items():
        runs = _seeds(words, 30)
        yield f"`leduc` without {name}", f"{_at(runs, 2.4)} at 2.4M; {_at(runs, 30)} at 30M", ""


def _seeds(words: str, millions: int) -> list[Trained]:
    limits = f"payoffs=sampled iterations=null stop.total_episodes={millions}000000"
    return on_each_core(train, [f"leduc {words} {limits} seed={seed}" for seed in SEEDS])


def _last_anchor(run: Trained) -> float:
    answer = psro.load(run.folder)
    anchors = [members[-2] for members in answer.populations]  # a response joins after each
    return psro.Mixture.of(answer.env, anchors).evaluate()["exploitability"]


def _at(runs: list[Trained], millions: float) -> str:
    """A shorter run is the start of a longer one."""
    within = ([x for x in run.metrics if x["total_episodes"] <= millions * 1e6] for run in runs)
    return median_of([lines[-1]["exploitability"] for lines in within])
