"""Training on whatever devices JAX sees, at a batch that fills a large card."""

import json
from collections.abc import Iterator
from contextlib import nullcontext

from benchmarks.common import Row, empty_cache, psro, rate, train

CASES = {
    "leduc_psro oracle.episodes=8388608 oracle.growth=0 iterations=3": "100M on an H100",
    "rws_neupl_full oracle.lanes=16384 oracle.minibatch=4096 oracle.episodes=65536 iterations=3": (
        "10M on an H100"
    ),
}
RESUME_CONFIGS = ("leduc_psro", "leduc_psro oracle=dqn", "leduc")


def rows() -> Iterator[Row]:
    devices = train("kuhn iterations=0").metrics[0]["devices"]
    for words, target in CASES.items():
        if devices[0].startswith("cpu"):
            yield f"`{words}`", "not run: there is no accelerator", target
            continue
        for count in sorted({1, len(devices)}):
            for dtype in ("float32", "bfloat16"):
                run = train(f"{words} devices.max={count} oracle.network.dtype={dtype}")
                card = devices[0].rpartition(":")[0]
                measured = f"{rate(run, 'oracle_seconds') / 1e6:.1f}M steps/s on {count} x {card}"
                yield f"`{words}`, {dtype}", measured, target
    if not devices[0].startswith("cpu"):
        for config in RESUME_CONFIGS:
            yield from compare_resumed_runs(config)


def compare_resumed_runs(config: str) -> Iterator[Row]:
    """Whether a resumed run has an unbroken one's exploitabilities, with and without its cache."""
    expected = [line["exploitability"] for line in train(f"{config} iterations=4").metrics]
    for label, cache in (("the same", nullcontext), ("an empty", empty_cache)):
        directory = train(f"{config} iterations=2").folder
        with cache():
            psro("resume", directory, "iterations=4")
        lines = (directory / "metrics.jsonl").read_text().splitlines()
        actual = [json.loads(line)["exploitability"] for line in lines]
        result = "identical" if actual == expected else "different"
        yield f"`{config}`, resumed with {label} compilation cache", result, "identical"
