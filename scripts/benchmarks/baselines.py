"""Regularised policy gradient and NFSP at 100M episodes, and NFSP's speed against OpenSpiel's."""

from collections.abc import Iterator

from benchmarks import openspiel
from benchmarks.common import Row, on_each_core, train

NAMES = ("leduc_nfsp", "leduc_mmd", "leduc_rnad")


def rows() -> Iterator[Row]:
    for name, (_, metrics, _) in zip(NAMES, on_each_core(train, NAMES), strict=True):
        tenth, last = metrics[len(metrics) // 10], metrics[-1]
        yield (
            f"`{name}`",
            f"{last['exploitability']:.3f} at {last['total_episodes'] / 1e6:.0f}M total episodes "
            f"({tenth['exploitability']:.2f} at a tenth)",
            "0.15; the best 0.06",
        )
    yield from speed_rows()


def speed_rows() -> Iterator[Row]:
    process, metrics, _ = train("leduc_nfsp iterations=4")
    ours, theirs = metrics[-1]["total_steps"] / process.seconds, openspiel.nfsp_steps_per_second()
    measured = f"{ours / theirs:,.0f}x ({ours / 1e6:.2f}M against {theirs:,.0f})"
    yield (
        "NFSP's steps a second in 4 iterations, whole process, against OpenSpiel",
        measured,
        "100x",
    )
