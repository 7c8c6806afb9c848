"""`psro report` on large runs and sweeps, as whole processes."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import SCRATCH, Row, duration, psro, train


def sweep(run: Path, configs: int, seeds: int) -> Path:
    """Copies of a run, with configs that differ as a sweep's would."""
    folder, config = Path(SCRATCH.name, f"sweep-{configs}"), (run / "config.yaml").read_text()
    for number in range(configs * seeds):
        copy = shutil.copytree(run, folder / str(number))
        edited = config.replace("\nseed: 0", f"\nseed: {number % seeds}")
        (copy / "config.yaml").write_text(edited.replace(": nash", f": solver{number // seeds}"))
    return folder


def rows() -> Iterator[Row]:
    page, short = Path(SCRATCH.name, "report.html"), train("kuhn oracle=exact iterations=20").folder
    long = train("kuhn oracle=exact iterations=2000").folder
    wide = train("rps env=random_matrix env.actions=800 iterations=500").folder
    cases = {
        "A run of 20 iterations": short,
        "A run of 2,000 iterations": long,
        "A run of about 500 policies a player": wide,
        "4 configs of 5 seeds, 20 iterations each": sweep(short, 4, 5),
        "20 configs of 5 seeds, 2,000 iterations each": sweep(long, 20, 5),
    }
    for what, folder in cases.items():
        seconds, megabytes = psro("report", folder, "--out", page)
        size = page.stat().st_size / 1e6
        yield (
            what,
            f"{duration(seconds)}, {megabytes:.0f} MB of memory, a page of {size:.1f} MB",
            "",
        )
