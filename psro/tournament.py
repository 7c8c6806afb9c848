"""`round_robin`: learners in a repeated game, scored on the criteria of Powers and Shoham."""

import itertools
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from psro import components, files, printing
from psro.config import Settings, merge, validate
from psro.envs import MatrixGame
from psro.envs.repeated import STAGES
from psro.errors import InputError, as_input_errors, unknown
from psro.files import PathLike
from psro.metasolvers.base import Floats, one_thread
from psro.methods.repeated.entrants import Entrant
from psro.methods.repeated.stage import Stage
from psro.oracles.repeated import Matches
from psro.oracles.repeated.matches import StrategyError
from psro.oracles.repeated.replies import best_average
from psro.running import compilation

TARGETS = (
    {"name": "always", "action": 0},
    {"name": "always", "action": -1},
    "stationary",
    "tit_for_tat",
    "pavlov",
    "random_memory",
)
CRITERIA = ("optimal", "safe", "compatible")
HEADER = "player,opponent,payoff,opponent_payoff,match_seed\n"
MAX_LEARNERS, MAX_LANES = 64, 2**20


class Rules(Settings):
    rounds: int = Field(default=20_000, ge=2, le=10**10)
    seeds: int = Field(default=16, ge=1, le=MAX_LANES)
    seed: int = Field(default=0, ge=0)
    epsilon: float = Field(default=0.02, ge=0)  # of a seat's payoff range
    targets: Any = TARGETS
    adversaries: Any = ("adversary", "minimax")


@dataclass(frozen=True)
class Score:
    """A learner's worst case under one criterion. Payoffs are means per round, over the seeds."""

    passed: bool
    payoff: float
    required: float
    opponent: str
    seat: int


@dataclass(frozen=True)
class RoundRobin:
    names: list[str]
    scores: dict[str, dict[str, Score]]  # by learner, and then by criterion
    payoffs: Floats = field(repr=False)  # [learner in seat 0, learner in seat 1, seeds, seats]

    def to_dict(self) -> dict[str, Any]:
        scores = {
            name: {criterion: vars(score) for criterion, score in own.items()}
            for name, own in self.scores.items()
        }
        return {"names": self.names, "scores": scores, "payoffs": self.payoffs.mean(2).tolist()}

    def to_csv(self) -> str:
        """A row per match, as `psro rate` reads it."""
        return HEADER + printing.as_csv(
            [
                self.names[first],
                self.names[second],
                *self.payoffs[first, second, seed].tolist(),
                seed,
            ]
            for first, second, seed in np.ndindex(self.payoffs.shape[:3])
        )


def round_robin(
    game: Any, learners: Any, *, out: PathLike | None = None, **settings: Any
) -> RoundRobin:
    """Play `learners` against each other, the `targets` and the `adversaries`, in both seats.

    `game` is a stage game's name, a game as for `env`, or payoffs. `learners` is a list, or a
    mapping from labels. `settings` are those of `Rules`. `out` is a CSV file for `psro rate`.
    """
    return play(game, learners, Path(out) if out is not None else None, settings)


@compilation.cached()
@one_thread()
def play(game: Any, learners: Any, out: Path | None, settings: Mapping[str, Any]) -> RoundRobin:
    rules = validate(Rules, settings)
    draw = _Draw(learners, rules)
    if out:
        files.check_replaceable(out, "round robin", HEADER.encode())
    with as_input_errors():
        stage = _stage(game)
        required = stage.self_play_values()
        agents = [[entrant.seated(stage, seat) for seat in range(2)] for entrant in draw.entrants]
        best = {}
        for target, seat in itertools.product(draw.targets, range(2)):
            if (machine := agents[target][1 - seat].machine) is None:
                raise InputError(
                    f"{draw.entrants[target].label} cannot be a target: its best reply is unknown. "
                    "Build it with `automaton` or `remembering`, or list it under adversaries"
                )
            best[target, seat] = best_average(stage, seat, machine)
        lineups = [[agents[first][0], agents[second][1]] for first, second in draw.pairs]
        try:
            averages = _averages(
                stage, Matches(stage.payoffs, lineups, rules.seeds, rules.seed), rules
            )
        except StrategyError as error:
            culprit = draw.entrants[draw.pairs[error.match][error.seat]]
            raise InputError(f"learner {culprit.label}: {error}") from None
    results = dict(zip(draw.pairs, averages, strict=True))

    def worst(learner: int, cases: Mapping[tuple[int, int], float]) -> Score:
        """`cases` gives the payoff required against each opponent, from each seat."""
        scored = []
        for (other, seat), need in cases.items():
            payoff = float(results[(other, learner) if seat else (learner, other)][:, seat].mean())
            margin = (payoff - need) / (np.ptp(stage.payoffs[seat]) or stage.game.scale)
            passed = bool(margin >= -rules.epsilon - 1e-9)
            scored.append((margin, Score(passed, payoff, need, draw.entrants[other].label, seat)))
        return min(scored, key=lambda entry: round(entry[0], 9))[1]

    everyone = itertools.product(range(len(draw.entrants)), range(2))
    security = {(other, seat): stage.security(seat).value for other, seat in everyone}
    scores = {}
    for learner in draw.learners:
        copies = {(learner, seat): float(required[seat]) for seat in range(2)}
        found = (worst(learner, cases) for cases in (best, security, copies))
        scores[draw.entrants[learner].label] = dict(zip(CRITERIA, found, strict=True))
    payoffs = np.array([[results[a, b] for b in draw.learners] for a in draw.learners])
    result = RoundRobin(list(scores), scores, payoffs)
    if out:
        files.write(out, result.to_csv().encode())
    return result


class _Draw:
    """Everyone who plays, and the pairs that meet. Both are numbered by their place."""

    def __init__(self, learners: Any, rules: Rules) -> None:
        own, targets = _entrants(learners, "learner"), _entrants(rules.targets, "targets")
        if not (own and targets):
            raise InputError("a round robin needs a learner and a target; 'psro list' shows some")
        for label, count in Counter(entrant.label.casefold() for entrant in own).items():
            if count > 1:
                raise InputError(
                    f"{count} learners are called {label}; list each once, or in Python pass a "
                    "mapping from labels to learners"
                )
        self.entrants = own + targets + _entrants(rules.adversaries, "adversaries")
        self.learners, self.targets = range(len(own)), range(len(own), len(own) + len(targets))
        pairs = itertools.product(range(len(self.entrants)), repeat=2)
        self.pairs = [pair for pair in pairs if min(pair) in self.learners]
        if (lanes := len(self.pairs) * rules.seeds) > MAX_LANES:
            raise InputError(
                f"that is {lanes:,} matches and the limit is {MAX_LANES:,}; use fewer seeds"
            )


def _entrants(given: Any, slot: str) -> list[Entrant]:
    labelled = isinstance(given, Mapping) and "name" not in given
    listed = (
        [*given.values()] if labelled else given if isinstance(given, list | tuple) else [given]
    )
    if len(listed) > MAX_LEARNERS:
        raise InputError(f"a list may hold {MAX_LEARNERS} learners, not {len(listed)}")
    entrants = [Entrant(learner, slot) for learner in listed]
    for entrant, label in zip(entrants, given if labelled else (), strict=False):
        entrant.label = str(label)
    return entrants


def _stage(game: Any) -> Stage:
    if isinstance(game, str | os.PathLike | Mapping):
        section = dict(merge({"env": game})["env"])
        name = str(section.setdefault("name", ""))
        if name.lower() in STAGES:
            section |= {"name": "repeated", "payoffs": name.lower()}
        elif (
            name.replace("-", "_").isidentifier() and name.lower() not in components.BUILT_IN["env"]
        ):
            raise unknown("game", name, [*STAGES, "matrix", "matrix_rps", "random_matrix"])
        game = components.resolve("env", section)[1]()
    stage = Stage(MatrixGame(game) if isinstance(game, Sequence | np.ndarray) else game)
    if len(stage.shape) != 2:
        raise InputError("a round robin needs a game of two players; use method=repeated_play")
    return stage


def _averages(stage: Stage, matches: Matches, rules: Rules) -> Floats:
    """Payoffs per round [matches, seeds, seats]. The first half of a match is for learning."""
    half, states, totals = rules.rounds // 2, matches.init(), np.zeros(())
    for states, _ in matches.play(states, 0, half):  # noqa: B007, B020
        pass
    for _, profiles in matches.play(states, half, rules.rounds):
        totals = totals + np.stack([table.take(profiles).sum(0) for table in stage.payoffs], -1)
    return np.asarray(totals / (rules.rounds - half))
