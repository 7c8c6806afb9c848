"""Peak memory of long runs."""

from collections.abc import Iterator

from benchmarks.common import Row, train


def rows() -> Iterator[Row]:
    for words in ("leduc_exact iterations=500", "leduc_psro iterations=500"):
        process, metrics, _ = train(words)
        yield (
            f"`{words}`",
            f"{process.megabytes:,.0f} MB; {process.seconds:.0f} s to exploitability "
            f"{metrics[-1]['exploitability']:.2g}",
            "under 2 GB",
        )
