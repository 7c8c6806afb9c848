"""Whole runs against the network ceiling and OpenSpiel, and training as the population grows."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import jax
import numpy as np

import psro
from benchmarks import openspiel
from benchmarks.ceiling import ceiling, parts
from benchmarks.common import Row, duration, timed, train
from psro.config import read
from psro.methods.trainer import Trainer
from psro.oracles import Task
from psro.oracles.dqn import DQN
from psro.oracles.ppo import PPO

CONFIGS = "leduc_psro", "liars_dice", "goofspiel13"


def rows() -> Iterator[Row]:
    rates = {}
    for name, oracle in [*product(CONFIGS, ("ppo", "dqn")), ("leduc", "ppo")]:
        kept = {k: v for k, v in read(name)["oracle"].items() if k in DQN.__dataclass_fields__}
        words = f"{name} oracle={oracle} " + " ".join(f"oracle.{k}={v}" for k, v in kept.items())
        words = name if oracle == "ppo" else words
        train(f"{words} iterations=2")  # fills the compilation cache
        process, metrics, folder = train(words)
        steps, top = metrics[-1]["steps"], ceiling(*parts(folder))
        rate = rates[name, oracle] = steps / process.seconds
        training = steps / sum(line["oracle_seconds"] for line in metrics)
        yield (
            f"`{name}`, `{oracle}`",
            f"{rate / top:.0%} ({rate / 1e6:.2f}M steps/s of {top / 1e6:.2f}M, in "
            f"{process.seconds:.0f} s); training alone {training / top:.0%}",
            "70% of the ceiling",
        )
    for name in ("leduc_psro", "leduc"):
        train(f"{name} payoffs=sampled iterations=2")
        process, metrics, _ = train(f"{name} payoffs=sampled")
        steps, payoff_steps = metrics[-1]["total_steps"], metrics[-1]["payoff_steps"]
        yield (
            f"`{name} payoffs=sampled`, whole process",
            f"{steps / process.seconds / 1e6:.2f}M total steps/s, {payoff_steps / steps:.0%} of "
            "them in payoff games",
            "",
        )
    rate = rates["leduc_psro", "ppo"]
    theirs = openspiel.dqn_steps_per_second()
    yield (
        "`leduc_psro`, training steps with an exact table, against OpenSpiel's DQN oracle",
        f"{rate / theirs:,.0f}x (it runs {theirs:,.0f} steps/s)",
        "1,000x",
    )
    yield from _population_rows()


def _population_rows() -> Iterator[Row]:
    """The same responses against 2 and 200 trained policies, all of them in play."""
    run = train("leduc_psro oracle.growth=0 metasolver=uniform iterations=200")
    mixture, compilations = psro.load(run.folder), []
    trainer = Trainer(PPO(episodes=500_000), seconds=0.5)

    def respond(size: int) -> None:
        populations = [members[-size:] for members in mixture.populations]
        joint = np.full(size, 1 / size)
        trainer.respond([Task(mixture.env, p, populations, joint, (size - 1,) * 2) for p in (0, 1)])

    respond(2)
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: compilations.append(event.endswith("backend_compile_duration"))
    )
    (small, _), (large, _) = (timed(partial(respond, size), 5) for size in (2, 200))
    yield (
        "Oracle time at population 200 against population 2",
        f"{large / small:.2f}x ({duration(large)} against {duration(small)}); "
        f"{sum(compilations)} compilations after the first response",
        "within 1.2x; none",
    )
