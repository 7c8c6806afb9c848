"""`versus`: runs, exports and scripted policies, head to head over all seats."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from psro import components
from psro.config import Sampling, validate
from psro.envs import Env, NoTreeError, compile_tree
from psro.envs.tree import Floats
from psro.errors import InputError
from psro.files import PathLike
from psro.folders import runs, trust
from psro.metasolvers.base import one_thread
from psro.methods.measures import head_to_head, standard_error
from psro.metrics import CONFIDENCE, margin
from psro.mixture import Mixture
from psro.naming import names as naming
from psro.naming.sources import Sources
from psro.oracles import Plans, Policy
from psro.oracles.matches import BLOCK
from psro.printing import aligned, as_csv
from psro.running import compilation, opponents

Side = PathLike | Mixture | Policy
Settled = str | Mixture | Policy
MAX_SIDES, MAX_EPISODES = 64, 10**9  # the episodes of all pairings and seats together
FEWEST = 32 * BLOCK  # episodes; fewer blocks say too little about their own spread
USUAL, STEPS = 65_536, 4_000_000  # by default: this many episodes, if they fit in these steps


class Pairing(NamedTuple):
    """What `player` earns, as a mean over the seats, while `opponent` takes all the others."""

    player: str
    opponent: str
    estimate: float
    interval: tuple[float, float]
    by_seat: list[float]  # estimates
    exact: float | None = None
    exact_by_seat: list[float] | None = None

    @property
    def value(self) -> float:
        return self.estimate if self.exact is None else self.exact


@dataclass(frozen=True)
class HeadToHead:
    """`result[player, opponent]` is a `Pairing`."""

    pairings: list[Pairing]
    episodes: int  # of each pairing, in each seat
    confidence: float
    constant_sum: bool  # of two players, so that each pairing tells of its mirror

    def __getitem__(self, names: tuple[str, str]) -> Pairing:
        return {pairing[:2]: pairing for pairing in self.pairings}[names]

    def to_dict(self) -> dict[str, Any]:
        rows = [{k: x for k, x in p._asdict().items() if x is not None} for p in self.pairings]
        return {"pairings": rows, "episodes": self.episodes, "confidence": self.confidence}

    def to_csv(self) -> str:
        """The table that `psro rate` reads. Its payoffs are exact where they can be."""
        values = {pairing[:2]: pairing.value for pairing in self.pairings}
        header = "player", "opponent", "payoff", "opponent_payoff", "estimate", "low", "high"
        rows = (
            (a, b, values[a, b], values[b, a], estimate, *interval)
            for a, b, estimate, interval, *_ in self.pairings
        )
        return as_csv([header, *rows])

    def __str__(self) -> str:
        names = list(dict.fromkeys(pairing.player for pairing in self.pairings))
        shown = [
            pairing
            for pairing in self.pairings
            if not self.constant_sum or names.index(pairing.player) < names.index(pairing.opponent)
        ]
        largest = max(abs(x) for p in shown for x in (*p.interval, *p.by_seat))
        digits = int(np.clip(3 - np.floor(np.log10(largest or 1)), 0, 12))
        exact = ["exact"] * (shown[0].exact is not None)
        seats = [f"seat {seat}" for seat in range(len(shown[0].by_seat))]
        rows = []
        for p in shown:
            numbers = [p.value] * len(exact) + [p.estimate, *p.interval]
            numbers += p.exact_by_seat or p.by_seat
            rows.append(
                [f"{p.player} against {p.opponent}", *(f"{x:z.{digits}f}" for x in numbers)]
            )
        return (
            aligned(["mean return of", *exact, "estimate", "low", "high", *seats], rows, 0)
            + f"\n\nlow and high bound a {self.confidence * 100:g}% interval, from "
            f"{self.episodes:,} episodes in each seat."
        )


@compilation.cached()
def versus(
    sides: Sequence[Side] | Mapping[str, Side],
    episodes: int | None = None,
    seed: int = 0,
    confidence: float = CONFIDENCE,
    *,
    env: Env | str | Mapping[str, Any] | None = None,
    trust_code: bool = False,
) -> HeadToHead:
    """Play each of `sides` against each other one, for `episodes` in every seat.

    A side is a run folder, an export, a policy's name, a `Mixture` or a `Policy`; a mapping names
    them. The game is that of the runs. Pass `env` if it was an object, or if no side is a run.
    `trust_code` allows the code that the runs and exports name.
    """
    named = {name: _settle(side) for name, side in _name(sides).items()}
    asked = validate(Sampling, {"episodes": episodes, "seed": seed, "confidence": confidence})
    paths = [Path(x) for x in named.values() if isinstance(x, str) and opponents.is_run(x)]
    with trust.give_consent(trust_code):
        mixtures, names = _load(named, paths, env), list(named)
    game = mixtures[0].env
    constant_sum = game.num_players == 2 and bool(getattr(game, "constant_sum", False))
    # Otherwise a rating needs to know how each does against itself.
    pairs = [(a, b) for a, b in product(range(len(names)), repeat=2) if a != b or not constant_sum]
    episodes = episodes_for(game, asked.episodes)
    if (total := episodes * len(pairs) * game.num_players) > MAX_EPISODES:
        raise InputError(
            f"that is {total:,} episodes, and the limit is {MAX_EPISODES:,}; use fewer"
        )
    exact = _exact(mixtures, pairs)
    returns = head_to_head(mixtures, pairs, episodes, np.random.default_rng(asked.seed))
    pairings = [
        Pairing(
            names[a],
            names[b],
            *estimate(blocks.mean(0), asked.confidence),
            blocks.mean(1).tolist(),
            *exact.get((a, b), ()),
        )
        for (a, b), blocks in zip(pairs, returns, strict=True)
    ]
    return HeadToHead(pairings, episodes, asked.confidence, constant_sum)


def episodes_for(game: Env, asked: int | None = None) -> int:
    episodes = max(FEWEST, asked or min(USUAL, STEPS // game.max_steps))
    return -(-episodes // BLOCK) * BLOCK


def estimate(draws: Floats, confidence: float = CONFIDENCE) -> tuple[float, tuple[float, float]]:
    """The mean of independent draws, and Student's interval for it."""
    mean, width = float(draws.mean()), float(margin(standard_error(draws), len(draws), confidence))
    return mean, (mean - width, mean + width)


def _name(sides: Sequence[Side] | Mapping[str, Side]) -> dict[str, Side]:
    if isinstance(sides, str | os.PathLike | Mixture) or not 2 <= len(sides) <= MAX_SIDES:
        raise InputError(f"name from 2 to {MAX_SIDES} runs, exports or policies, such as uniform")
    if isinstance(sides, Mapping):
        return dict(sides)
    names = [
        f"side {number}" if isinstance(side, Mixture | Policy) else os.path.normpath(side)
        for number, side in enumerate(sides)
    ]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"{name} is named twice; name it once")
    return dict(zip(names, sides, strict=True))


def _settle(side: Side) -> Settled:
    return side if isinstance(side, Mixture | Policy) else opponents.settle(os.fspath(side))


def _load(named: Mapping[str, Settled], paths: Sequence[Path], env: Any) -> list[Mixture]:
    games = [x.env for x in named.values() if isinstance(x, Mixture)]
    game, config, copies = _game(paths, games, env)

    def load(name: str, side: Settled) -> Mixture:
        if isinstance(side, str):
            with naming.use_copies(copies):
                return opponents.load(side, game, config)
        if isinstance(side, Policy):
            side = Mixture.of(game, [side] * game.num_players)
        found = Mixture(game, side.populations, side.marginals, side.joint).trimmed()
        opponents.check_fit(name, found)
        return found

    return [load(name, side) for name, side in named.items()]


def _game(
    paths: Sequence[Path], games: Sequence[Env], env: Any
) -> tuple[Env, dict[str, Any], dict[str, Sources]]:
    """The game, a config against which to check that of each run, and its stored sources."""
    if isinstance(env, str | Mapping):
        section, make = components.resolve(
            "env", {"name": env} if isinstance(env, str) else {**env}
        )
        method = runs.read(paths[0], None, make()).config["method"] if paths else {}
        return runs.as_played(make(), method), {"env": section, "method": method}, {}
    if paths:
        stored = runs.read(paths[0], None, env)
        return runs.as_mixture(stored.answer, paths[0]).env, stored.config, stored.copies
    if not (env or games):
        raise InputError("no side is a run, so name the game, as in env=kuhn_poker")
    return env or games[0], {}, {}


@one_thread()
def _exact(
    mixtures: Sequence[Mixture], pairs: Sequence[tuple[int, int]]
) -> dict[tuple[int, int], tuple[float, list[float]]]:
    """Each pair's value, and its value in each seat; nothing, if the game has no tree."""
    try:
        plans = Plans(compile_tree(mixtures[0].env))
    except NoTreeError:
        return {}
    mixed, gradients = [], []
    for mixture in mixtures:
        stacks, joint, seats = plans(mixture.populations), mixture.joint, range(len(plans.tables))
        mixed.append(own := [w @ stack for w, stack in zip(mixture.marginals, stacks, strict=True)])
        others = [(own,) if joint is None else (stacks, joint.sum(seat)) for seat in seats]
        gradients.append([plans.tree.gradient(seat, *others[seat]) for seat in seats])
    values = {(a, b): list(map(np.dot, mixed[a], gradients[b])) for a, b in pairs}
    return {pair: (float(np.mean(x)), list(map(float, x))) for pair, x in values.items()}
