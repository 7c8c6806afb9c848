"""Learning in games with no tree, measured by opponents that training never met."""

from collections.abc import Iterator
from pathlib import Path

import psro
from benchmarks.common import Row, train

RIVAL = 8  # iterations of a run with another seed


def rows() -> Iterator[Row]:
    yield from game_rows("goofspiel13", cyclic=True)
    yield from game_rows("connect_four", cyclic=False)


def game_rows(name: str, cyclic: bool) -> Iterator[Row]:
    """In a cyclic game an equilibrium only draws with good opponents, so the worst case counts."""
    rival, run = train(f"{name} seed=1 iterations={RIVAL}"), train(name)
    last, scripted = run.metrics[-1]["iteration"], list(run.metrics[0]["held_out_values"])
    for iteration in (0, last // 8, last // 4, last // 2, last):
        bounded = cyclic and iteration in (last // 8, last)
        held_out = [*scripted, rival.folder]
        found = psro.evaluate(run.folder, iteration, lower_bound=bounded, held_out=held_out)
        values = (
            f"{'the rival' if Path(key).is_dir() else key} {value:.2f}"
            for key, value in found["held_out_values"].items()
        )
        measured = f"{found['steps'] / 1e6:.0f}M steps: {', '.join(values)}"
        if cyclic:
            answer, members = psro.load(run.folder, iteration), psro.load(rival.folder).populations
            worst = min(answer.play(16_384, against={1: policy}).mean[0] for policy in members[1])
            measured += f", its strongest member {worst:.2f}"
        if bounded:
            measured += f"; exploitability at least {found['exploitability_lower_bound']:.2f}"
        yield f"`{name}`, iteration {iteration}", measured, ""
