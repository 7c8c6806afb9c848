"""Two claims of NeuPL's paper, on running with scissors."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

import psro
from benchmarks.ceiling import parts
from benchmarks.common import Row, Trained, on_each_core, train
from psro.config import read
from psro.methods.trainer import Trainer
from psro.oracles import MLP, Policy, Task, Uniform
from psro.payoffs import Context, Sampled, complete

SEEDS = range(3)


def rows() -> Iterator[Row]:
    config = read("rws_neupl")
    responses = config["method"]["size"] - 1
    episodes = config["iterations"] * config["oracle"]["episodes"] // responses
    rival = f"method=psro method.shared=true iterations={responses} oracle.episodes={episodes}"
    runs = on_each_core(
        train, [f"rws_neupl held_out=[] seed={s} {w}" for s in SEEDS for w in ("", rival)]
    )
    yield from claims(list(zip(runs[::2], runs[1::2], strict=True)))


def claims(pairs: list[tuple[Trained, Trained]]) -> Iterator[Row]:
    for seed, (ours, theirs) in enumerate(pairs):
        ends = ours.metrics[-1], theirs.metrics[-1]
        yield (
            f"Seed {seed}: the value to NeuPL of the game between the two populations",
            f"{_relative(ours, theirs):+.3f}; {ends[0]['effective_population'][0]} distinct "
            f"policies against {ends[1]['population'][0]}; {ends[0]['episodes'] / 1e6:.1f}M "
            f"episodes against {ends[1]['episodes'] / 1e6:.1f}M",
            "above 0",
        )
    shared, fresh = np.mean([_transfer(*pair) for pair in pairs], 0)
    curves = (", ".join(f"{value:+.3f}" for value in curve) for curve in (shared, fresh))
    measured = "from the shared network {}; fresh {}".format(*curves)
    yield "A response to PSRO's answer: its return in each quarter of training", measured, "faster"


def _relative(ours: Trained, theirs: Trained) -> float:
    first, second = psro.load(ours.folder), psro.load(theirs.folder)
    populations = [first.populations[0], second.populations[1]]
    context = Context(first.env, populations, None, np.random.default_rng(0))
    return float(psro.solve(complete(Sampled(8192), context)[0].payoffs, "nash").values[0])


def _transfer(ours: Trained, theirs: Trained) -> list[np.ndarray]:
    """Both responses have NeuPL's architecture, and meet a mixture that it never trained with."""
    (env, learner), rival = parts(ours), psro.load(theirs.folder)
    start = psro.load(ours.folder).populations[0][-1]
    trainer = Trainer(replace(learner, network=start.network, hidden=MLP.hidden, inherit=1.0))
    tasks = [
        Task(env, 0, [[own], rival.populations[1]], rival.marginals[1], (0, 0))
        for own in (start, Policy(Uniform()))
    ]
    states = trainer.until(tasks, list(map(trainer.learner.init, tasks)), 1)
    return [trainer.learner.report(state).curve.reshape(4, -1).mean(1) for state in states]
