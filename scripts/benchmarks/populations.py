"""NeuPL, the league, Co-Play and the exact PSRO variants, against their targets."""

from collections.abc import Iterator
from statistics import median

import numpy as np

import psro
from benchmarks.ceiling import ceiling, parts
from benchmarks.common import Row, Trained, duration, median_of, on_each_core, rate, train

SEEDS = range(3)
LEAGUE_EPISODES = 6_300_000


def rows() -> Iterator[Row]:
    yield from tree_rows()
    yield from speed_rows()
    yield from strength_rows()


def tree_rows() -> Iterator[Row]:
    found = [line["exploitability"] for line in train("leduc_anytime").metrics]
    measured = f"largest change {np.diff(found).max():.0e}; {found[-1]:.3f} after {len(found) - 1}"
    yield "`leduc_anytime`", measured, "never rises"
    words = "kuhn env.players=6 oracle=exact metasolver=cce iterations=3"
    seconds = sum(line["payoff_seconds"] for line in train(words).metrics)
    yield f"`{words}`: filling the exact table", duration(seconds), ""
    stop = "stop.exploitability=0.005"
    runs = [
        min((train(f"{words} {stop}") for _ in range(3)), key=_loop_seconds)
        for words in (
            "leduc_xdo",
            "leduc_exact",
            "leduc_exact start=lowest oracle.ties=first iterations=null",
        )
    ]
    ours, *theirs = map(_loop_seconds, runs)
    last = runs[0].metrics[-1]
    yield (
        "`leduc_xdo` to NashConv 0.01, loop time",
        f"{ours / min(theirs):.0%} ({duration(ours)}; `leduc_exact` {duration(theirs[0])}, and "
        f"{duration(theirs[1])} from pure policies); {last['restricted_leaves']:,} of 5,520 leaves",
        "half of PSRO's",
    )


def speed_rows() -> Iterator[Row]:
    words = "kuhn_neupl env=leduc_poker payoffs=exact iterations=6"
    alone = rate(train(f"{words} method=self_play"), "seconds")
    neupl = rate(train(f"{words} method.size=16 method.graph=fictitious_play"), "seconds")
    measured = f"{neupl / alone:.0%} ({neupl / 1e6:.2f}M against {alone / 1e6:.2f}M)"
    yield "NeuPL with 16 policies on Leduc: steps a second, against self-play's", measured, "70%"
    for name in ("leduc_league iterations=12", "connect_four_league iterations=4"):
        run = train(name)
        ours, top = rate(run, "oracle_seconds"), ceiling(*parts(run.folder))
        measured = f"{ours / top:.0%} ({ours / 1e6:.2f}M steps/s of {top / 1e6:.2f}M)"
        yield f"`{name}`, 8 learners", measured, "50% of the ceiling"


def strength_rows() -> Iterator[Row]:
    runs = _seeds("rps_neupl")
    mixtures = [psro.load(run.folder) for run in runs]
    least = min(
        mixture.populations[0][member].probabilities(mixture.env.observe((), 0))[member]
        for mixture in mixtures
        for member in (1, 2)
    )
    yield "`rps_neupl`", f"{_ends(runs)}; paper and scissors at least {least:.3f}", "0.02; 0.95"
    runs = _seeds("kuhn_neupl")
    errors = [runs[0].metrics[-1][key] for key in ("estimator_error", "payoff_stderr")]
    estimator = "; the estimator is off by {:.3f} on new games, whose own error is {:.3f}"
    yield "`kuhn_neupl`", _ends(runs) + estimator.format(*errors), "0.02"
    limits = f"payoffs=sampled iterations=null stop.total_episodes={LEAGUE_EPISODES}"
    runs = _seeds(f"leduc_league {limits}")
    alone = _seeds(f"leduc_league method=self_play devices=null {limits}")
    measured = f"{_ends(runs)}; self-play {_ends(alone)}"
    label = f"`leduc_league payoffs=sampled` at {LEAGUE_EPISODES / 1e6:.1f}M total episodes"
    yield label, measured, "below self-play"
    runs = _seeds("levers_fcp")
    before = median(run.metrics[8]["stranger_return"] for run in runs)
    measured = f"{_ends(runs, 'stranger_return')}; a self-play partner gets {before:.2g}"
    yield "`levers_fcp`: the return with strangers, of at most 10", measured, ""


def _seeds(words: str) -> list[Trained]:
    return on_each_core(train, [f"{words} seed={seed}" for seed in SEEDS])


def _ends(runs: list[Trained], key: str = "exploitability") -> str:
    return median_of([run.metrics[-1][key] for run in runs])


def _loop_seconds(run: Trained) -> float:
    return run.metrics[-1]["seconds"] - run.metrics[0]["seconds"]
