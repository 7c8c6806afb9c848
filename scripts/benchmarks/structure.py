"""K-Roles and G3L over seeds, beside a model with no structure, and on blends of their games."""

from collections.abc import Iterator
from statistics import median
from tempfile import TemporaryDirectory

import psro
from benchmarks.common import Row, train

SEEDS = range(100, 105)
BLENDS = (0, 0.25, 0.5, 0.75, 1)


def rows() -> Iterator[Row]:
    for config in ("roles_kroles", "graph_g3l"):
        command = train(config)
        yield f"`psro train {config}`", f"{command.process.seconds:.1f} s", "as `leduc`, or less"
        runs = [_run(config, seed) for seed in SEEDS]
        shares, queries = list(map(_share, runs)), runs[0][-1]["queries"]
        yield (
            f"`{config}`, {len(SEEDS)} seeds, {queries:,} queries",
            f"`structure_score` at least {min(run[-1]['structure_score'] for run in runs):.3f}; "
            f"regret {median(shares):.1%} of uniform's in the median, and at most "
            f"{max(shares):.1%}; at most {max(run[-1]['seconds'] for run in runs):.1f} s",
            "0.95; under 5%",
        )
        samples = f"method.samples={runs[0][1]['queries']}"
        plain = _run(config, SEEDS[0], "method=unstructured", samples)
        yield (
            f"`{config} method=unstructured`, the first seed, {plain[-1]['queries']:,} queries",
            f"regret {_share(plain):.1%} of uniform's, against {shares[0]:.1%}",
            "",
        )
    for blend in BLENDS:
        words = (
            f"env=random_blend env.players=50 env.blend={blend} method.samples=2000 iterations=3"
        )
        found = []
        for method in ("kroles", "g3l", "unstructured"):
            run = _run("graph_g3l", SEEDS[0], f"method={method}", *words.split())
            score = f" (score {run[-1]['structure_score']:.2f})" if method != "unstructured" else ""
            found.append(f"`{method}` {_share(run):.1%}{score}")
        yield f"`{words}`: regret as a share of uniform's", ", ".join(found), ""


def _run(config: str, seed: int, *words: str) -> list[dict]:
    with TemporaryDirectory() as out:
        seeds = f"seed={seed}", f"env.seed={seed}"
        return psro.train(config, *words, *seeds, out=out, quiet=True).metrics


def _share(metrics: list[dict]) -> float:
    return metrics[-1]["regret"] / metrics[0]["regret"]
