"""What learned responses find, as a share of what exact ones do."""

from collections.abc import Iterator

import psro
from benchmarks.common import Row, train

RESPONSE = "oracle.episodes=400000 iterations=1"


def rows() -> Iterator[Row]:
    for game in ("leduc_poker", "liars_dice"):
        for oracle in ("ppo", "dqn"):
            run = train(f"kuhn env={game} oracle={oracle} {RESPONSE}")
            line = run.metrics[1]
            gains = zip(line["response_gain"], line["exact_response_gain"], strict=True)
            shares = " and ".join(f"{found / best:.1%}" for found, best in gains)
            yield f"`{oracle}` against uniform play in `{game}`, each seat", shares, "95%"
            yield "Its lower bound for uniform play", _calibration(run.folder, 0), "95%"
    run = train("leduc_psro iterations=60")
    for iteration in (10, 60):
        for oracle in ("ppo", "dqn"):
            measured = _calibration(run.folder, iteration, oracle=oracle)
            yield (
                f"The lower bound for `leduc_psro` at iteration {iteration}, by `{oracle}`",
                measured,
                "",
            )


def _calibration(folder: object, iteration: int, **settings: str) -> str:
    found = psro.evaluate(folder, iteration, lower_bound=True, **settings)
    bound, (low, high) = (found[f"exploitability_lower_bound{end}"] for end in ("", "_interval"))
    exact = found["exploitability"]
    interval = f"{bound:.3f} ({low:.3f} to {high:.3f})"
    return f"{bound / exact:.1%}: {interval} of {exact:.3f}"
