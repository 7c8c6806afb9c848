"""Large populations. They are grown with tiny responses, which changes no other cost."""

import json
from collections.abc import Iterator

from benchmarks.common import Row, psro, train

TINY = "oracle.episodes=1024 oracle.growth=0"
POLICY_BYTES, PLAN_BYTES = 4 * 6_148, 8 * 1_093  # of the 2x64 network, and of the sequences


def rows() -> Iterator[Row]:
    start = min(_peaks(f"leduc_psro {TINY}", 10, 10))  # the first may have to compile
    run = train(f"leduc_psro {TINY} iterations=1000")
    # At the config's own budget, and with checkpoints four times as often as by default.
    usual = "oracle.episodes=8192", "oracle.growth=1536", "checkpoint.seconds=15"
    psro("resume", run.folder, *usual, "iterations=1007")
    lines = (run.folder / "metrics.jsonl").read_text().splitlines()
    first, *later = map(json.loads, lines[1001:])
    seconds = later[-1]["seconds"] - first["seconds"]
    rest = seconds - sum(line["oracle_seconds"] for line in later)
    measured = f"{rest / seconds:.1%} ({rest / len(later):.2f} s of {seconds / len(later):.1f} s)"
    yield (
        "`leduc_psro` at 1,000 policies a player: all but training, per iteration",
        measured,
        "20%",
    )

    for size, longer in ((1000, run), (2000, train(f"leduc_psro {TINY} iterations=2000"))):
        held, table = 2 * size * (POLICY_BYTES + PLAN_BYTES) / 1e6, 2 * 8 * size**2 / 1e6
        yield (
            f"Its peak memory after {size:,} iterations, against 10",
            f"{longer.process.megabytes - start:.0f} MB more; policies and plans take {held:.0f} "
            f"MB, and the table {table:.0f} MB",
            "grows with those alone",
        )
    words = "leduc_mmd oracle.episodes=1024 checkpoint.seconds=1"
    _, short, long = _peaks(words, 2, 200, 2000)
    measured = f"{long - short:.0f} MB more"
    yield "`leduc_mmd`, which has no population: 2,000 iterations against 200", measured, "little"


def _peaks(words: str, *iterations: int) -> list[float]:
    return [train(f"{words} iterations={n}").process.megabytes for n in iterations]
