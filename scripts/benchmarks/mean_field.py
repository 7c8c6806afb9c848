"""Mean-field methods: their targets, their speed beside OpenSpiel's, and how they scale."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from statistics import median
from typing import Any

import pyspiel
from open_spiel.python.mfg.algorithms import fictitious_play, mf_psro, mirror_descent, utils
from open_spiel.python.mfg.algorithms.regret import regret_matching

from benchmarks.common import Row, duration, timed, train, versus
from psro.envs import CrowdModelling
from psro.metasolvers.base import one_thread
from psro.methods import GameSetup
from psro.methods.mean_field.learning import FictitiousPlay, MirrorDescent
from psro.methods.mean_field.psro import MeanFieldPSRO

RUNS = {
    "crowd_omd": ("exploitability", "0.01"),
    "crowd_fp": ("exploitability", ""),
    "crowd_mfpsro": ("exploitability", "0.01"),
    "crowd_mfpsro_cce": ("cce_gap", ""),
    "trend_mfpsro_cce": ("cce_gap", "1% of the start"),
    "trend_mfpsro_cce method.equilibrium=ce iterations=110": ("ce_gap", ""),
    "trend_mfpsro_cce method.equilibrium=nash iterations=110": ("exploitability", ""),
    "crowd_omd env=mfg_trendsetting iterations=500": ("exploitability", ""),
    "crowd_fp env=mfg_trendsetting iterations=500": ("exploitability", ""),
}
PSRO_ITERATIONS, PSRO_ROUNDS = 8, 32  # few, for OpenSpiel's sake


def rows() -> Iterator[Row]:
    for words, (key, target) in RUNS.items():
        process, metrics, _ = train(words)
        yield (
            f"`{words}`, `{key}`",
            f"{metrics[0][key]:.3g} to {metrics[-1][key]:.2g} in {len(metrics) - 1} iterations; "
            f"{duration(process.seconds)} for the process",
            target,
        )

    game = pyspiel.load_game("mfg_crowd_modelling", {"size": 100, "horizon": 100})
    peers = {
        "Mirror descent": (MirrorDescent, mirror_descent.MirrorDescent, "50x"),
        "Fictitious play": (FictitiousPlay, fictitious_play.FictitiousPlay, "2x"),
    }
    for name, (ours, theirs, target) in peers.items():
        yield (
            f"{name}, an iteration at 100 positions and 100 steps",
            versus(_iteration(ours, 100), timed(theirs(game).iteration)[0]),
            target,
        )
    step = _stepper(MeanFieldPSRO, CrowdModelling(), equilibrium="cce", rounds=PSRO_ROUNDS)
    yield (
        f"PSRO to a CCE, {PSRO_ITERATIONS} iterations of {PSRO_ROUNDS} rounds, after iteration 0",
        versus(sum(timed(step)[0] for _ in range(PSRO_ITERATIONS)), _their_psro()),
        "2x",
    )
    for size in (1000, 10_000, 100_000):
        peak = train(f"crowd_omd env.size={size} env.horizon=10 iterations=1").process.megabytes
        yield (
            f"Mirror descent at {size:,} positions and 10 steps",
            f"{duration(_iteration(MirrorDescent, size, 10))} an iteration; {peak:.0f} MB for one",
            "linear",
        )


def _stepper(kind: Any, game: CrowdModelling, **settings: Any) -> Callable[[], None]:
    """Does the next iteration, with its exact metrics. Iteration 0 is done already."""
    method = kind(GameSetup(game, 0, float("inf")), **settings)
    state = method.init()

    def step() -> None:
        nonlocal state
        with one_thread():
            state = method.step(state)[0]

    step()
    return step


def _iteration(kind: Any, size: int, horizon: int = 100) -> float:
    step = _stepper(kind, CrowdModelling(size, horizon))
    return median(timed(step)[0] for _ in range(11))


def _their_psro() -> float:
    game = pyspiel.load_game("mfg_crowd_modelling")
    learner = regret_matching.RegretMatching(
        game,
        [],
        None,
        PSRO_ROUNDS,
        value_estimator=utils.get_exact_value,
        compress_every=PSRO_ROUNDS,
    )
    solver = mf_psro.MeanFieldPSRO(game, learner, PSRO_ROUNDS)
    with redirect_stdout(None), warnings.catch_warnings(action="ignore"):
        return sum(timed(solver.step)[0] for _ in range(PSRO_ITERATIONS))
