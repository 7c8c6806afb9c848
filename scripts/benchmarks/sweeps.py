"""Twenty short Kuhn runs, as a sweep and one by one. Each side begins with an empty cache."""

import itertools
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import SCRATCH, Row, empty_cache, psro, train, versus

SOLVERS, SEEDS = ("nash", "alpharank", "cce", "uniform"), "01234"
BASE = "kuhn iterations=3"


def rows() -> Iterator[Row]:
    out = Path(tempfile.mkdtemp(dir=SCRATCH.name))
    words = f"{BASE} metasolver={','.join(SOLVERS)} seed={','.join(SEEDS)}".split()
    with empty_cache():
        together = psro("sweep", *words, "--out", out).seconds
    apart, same = 0.0, 0
    with empty_cache():
        for solver, seed in itertools.product(SOLVERS, SEEDS):
            alone = train(f"{BASE} metasolver={solver} seed={seed}")
            apart += alone.process.seconds
            lines = (out / f"metasolver={solver},seed={seed}/metrics.jsonl").read_text()
            swept = [json.loads(line)["exploitability"] for line in lines.splitlines()]
            same += swept == [line["exploitability"] for line in alone.metrics]
    yield f"Twenty runs of `{BASE}`, swept or one by one", versus(together, apart), "3x"
    yield "Those with the same exploitabilities both ways, bit for bit", str(same), "20"
