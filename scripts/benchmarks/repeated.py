"""AWESOME, CMLeS, the round robin and Nash-VI."""

from collections.abc import Iterator
from tempfile import mkdtemp

import numpy as np
import pyspiel

import psro
from benchmarks import common
from benchmarks.common import SCRATCH, Row, duration, timed, versus
from psro.envs import MatrixGame, RepeatedGame, random_matrix
from psro.metasolvers import Solution
from psro.methods.repeated.entrants import Entrant
from psro.methods.repeated.stage import Stage
from psro.oracles.repeated import Matches

SEEDS = 16


def rows() -> Iterator[Row]:
    for name, target in (("stag_awesome", "0"), ("ipd_cmles", "3 a round")):
        run = common.train(name)
        last = run.metrics[-1]
        figure = f"values {last['values']}, NashConv {last['nash_conv']:.2g}"
        yield f"`{name}`", f"{figure}; {duration(run.process.seconds)}", target
    yield from _awesome()
    yield from _cmles()
    yield from _speed()
    yield from _nash_vi()


def _matches(stage: Stage, learners: list, seeds: int) -> Matches:
    agents = [Entrant(learner).seated(stage, seat) for seat, learner in enumerate(learners)]
    return Matches(stage.payoffs, [agents], seeds, 0)


def _late_play(stage: Stage, learners: list, rounds: int) -> list[Solution]:
    """Each seed's frequencies in the last tenth of a match."""
    matches = _matches(stage, learners, SEEDS)
    played = np.concatenate([block[:, 0] for _, block in matches.play(matches.init(), 0, rounds)])
    actions = np.stack(np.unravel_index(played[-rounds // 10 :].T, stage.shape), 1)
    return [
        Solution.product(stage.game, [np.bincount(x, minlength=stage.shape[0]) for x in seed])
        for seed in actions
    ]


def _awesome() -> Iterator[Row]:
    a, b, c = np.indices((2, 2, 2))
    for title, game in (
        ("rock-paper-scissors", RepeatedGame("rock_paper_scissors")),
        ("3-player matching pennies", MatrixGame([a == b, b == c, c != a])),
    ):
        for learner in ("awesome", "cmles"):
            stage, rounds = Stage(game), 500_000 if learner == "awesome" else 30_000
            given = learner if learner == "awesome" else {"name": learner, "memory": 1}
            gap = max(x.gap for x in _late_play(stage, [given] * len(stage.shape), rounds))
            yield (
                f"`{learner}` in self-play, {title}, last {rounds // 10:,} rounds",
                f"NashConv of the frequencies at most {gap:.2g} on {SEEDS} seeds",
                "0, but for sampling noise",
            )
    stage = Stage(RepeatedGame("rock_paper_scissors"))
    late = {"name": "settling", "after": 10_000, "probabilities": [0.7, 0.1, 0.2]}
    paper = sum(x.marginals[0][1] == 1 for x in _late_play(stage, ["awesome", late], 500_000))
    yield (
        "`awesome` against an adversary that turns stationary, 500,000 rounds",
        f"the best response alone on {paper} of {SEEDS} seeds",
        "all",
    )


def _cmles() -> Iterator[Row]:
    targets = ["tit_for_tat", "tit_for_two_tats", "pavlov", "stationary"]
    targets += [{"name": "random_memory", "memory": k, "seed": 100 + k} for k in (1, 2)]
    for title, game in (
        ("prisoner's dilemma", "prisoners_dilemma"),
        ("chicken", "chicken"),
        ("matching pennies", "matching_pennies"),
        ("a random 2x2 game", random_matrix(2, 2, False, 100)),
    ):
        scores = psro.round_robin(game, "cmles", targets=targets, rounds=60_000, seeds=4).scores
        figures = (
            f"{key} {x.payoff:.3f} of {x.required:z.3f}" for key, x in scores["cmles"].items()
        )
        met = sum(score.passed for score in scores["cmles"].values())
        yield f"`cmles`, worst cases, {title}", f"{', '.join(figures)}: {met} met", "3 met"


def _speed() -> Iterator[Row]:
    rounds, stage = 100_000, Stage(RepeatedGame())
    game = pyspiel.create_repeated_game("matrix_pd", {"num_repetitions": 100})

    def step_alone() -> None:
        for _ in range(rounds // 100):
            state = game.new_initial_state()
            for _ in range(100):
                state.apply_actions([0, 1])

    theirs = timed(step_alone, 3)[0] / rounds
    for learners in (["awesome"] * 2, ["cmles", "tit_for_tat"]):
        matches = _matches(stage, learners, 1)
        ours = timed(lambda m=matches: list(m.play(m.init(), 0, rounds)), 3)[0] / rounds
        yield (
            f"A million rounds of {' against '.join(learners)}, beside OpenSpiel's repeated game "
            "stepped with no learner",
            versus(ours * 1e6, theirs * 1e6),
            "",
        )
    words = "round-robin prisoners_dilemma cmles awesome fictitious_play tit_for_tat"
    yield f"`psro {words}`", duration(common.psro(*words.split()).seconds), ""


def _nash_vi() -> Iterator[Row]:
    def learn(seed: int) -> list[dict]:
        words = f"seed={seed}", f"env.seed={seed}"
        return psro.train(
            "markov_nashvi", *words, out=mkdtemp(dir=SCRATCH.name), quiet=True
        ).metrics

    seconds, runs = timed(lambda: [learn(seed) for seed in range(1000, 1000 + SEEDS)])
    exact, own = (
        np.array([[line[key] for line in run] for run in runs])
        for key in ("nash_conv", "nash_conv_bound")
    )
    yield (
        f"`markov_nashvi`, {SEEDS} games and seeds",
        f"NashConv at most {max(exact[:, -1] / exact[:, 0]):.1%} of its start, and the bound "
        f"{max(own[:, -1] / exact[:, 0]):.1%}; it held on {(exact <= own).all(1).sum()} of them; "
        f"{duration(seconds / SEEDS)} a run",
        "10%",
    )
