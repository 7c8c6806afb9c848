"""Ratings of the strategies in a table. Each method is a function of a `Contest`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from psro.metasolvers import bradley_terry, entropy, zero_sum
from psro.metasolvers.alpharank import AlphaRank
from psro.metasolvers.base import Floats, MetaGame, Solution, by_strategy
from psro.metasolvers.deviations import MAX_BLOCK, Deviations
from psro.metasolvers.nash import Nash

SUPPORT = 1e-7  # less mass than this is rounding error
ELO = 400 / np.log(10)  # points per unit of log odds
MAX_ANCHOR_RANGE = 5000  # past this, an expected score rounds to 0 or 1


class Contest(NamedTuple):
    """What is rated. `sides` are the players whose strategies differ: one if agents play agents."""

    game: MetaGame
    kind: Literal["agents", "tasks", "game"]
    win_rates: Floats | None = None  # agent against agent
    games: Floats | None = None  # how many each of those rests on; 0 for a pairing never played
    names: Sequence[str] = ()  # of the agents
    confidence: float | None = None  # asks a method that has its own intervals for them
    dispersion: float = 1.0  # the variance of a game's score, over that of a game with no draws

    @property
    def sides(self) -> range:
        return range(1 if self.kind == "agents" else self.game.num_players)

    def margins(self, method: str) -> Floats:
        """By how much each agent outscores each other, halved: an antisymmetric matrix."""
        if self.kind != "agents":
            raise ValueError(f"{method} rates agents that play each other; use nash or cce")
        return (self.game.payoffs[0] - self.game.payoffs[0].T) / 2


@dataclass(frozen=True)
class Rated:
    """An array for each of the contest's sides. A rating is NaN for an agent that has none."""

    ratings: list[Floats]
    masses: list[Floats] | None = None
    extras: dict[str, Any] = field(default_factory=dict)
    intervals: Floats | None = None  # [agents, 2]
    notes: list[str] = field(default_factory=list)


def normalise_tasks(scores: Floats) -> tuple[Floats, Any]:
    """Scale each task (column) to [0, 1]. Gives those on which agents differ, and their mask."""
    kept = np.ptp(scores, axis=0) > 0
    if not kept.any():
        raise ValueError("the agents score alike on every task, so there is nothing to rate")
    return (scores[:, kept] - scores[:, kept].min(0)) / np.ptp(scores[:, kept], axis=0), kept


def _converged(solution: Solution) -> Solution:
    if not solution.converged:
        raise ArithmeticError(
            f"the solver stopped short, at a {solution.gap_kind} of {solution.gap:.2g}"
        )
    return solution


def _max_entropy_nash(row: Floats) -> list[Floats]:
    mixtures = _converged(Nash("entropy")(MetaGame([row, -row]))).marginals
    return [np.where(mixture > 1e-10, mixture, 0) for mixture in mixtures]


def nash_average(contest: Contest) -> Rated:
    """Payoff against the Nash mixture of maximum entropy (Balduzzi et al. 2018).

    Copies of an agent or a task do not move it.
    """
    if contest.kind == "agents":
        margins = contest.margins("nash")
        mixture = _max_entropy_nash(margins)[1]
        ratings = margins @ mixture
        return Rated([np.where(ratings < -1e-9 * contest.game.scale, ratings, 0)], [mixture])
    if contest.game.num_players != 2 or not contest.game.is_constant_sum():
        raise ValueError("nash rates two-player constant-sum tables; use cce or alpharank")
    mixtures = _max_entropy_nash(contest.game.payoffs[0])
    return Rated(contest.game.deviation_payoffs(mixtures), mixtures)


def alpharank(
    contest: Contest,
    alpha: Annotated[float, Field(allow_inf_nan=True)] | None = None,
    m: int = 50,
    epsilon: float | None = None,
    model: Literal["local", "full"] = "local",
) -> Rated:
    """The share of time that an evolving population spends on each strategy."""
    solver = AlphaRank(alpha, m, epsilon, shared=contest.kind == "agents", model=model)
    masses = list(_converged(solver(contest.game)).marginals[: len(contest.sides)])
    return Rated(masses, masses)


def payoff_ratings(contest: Contest, slack: Annotated[float, Field(gt=0, le=1)] = 1e-3) -> Rated:
    """A strategy's payoff when it is recommended, in a CCE of any game (Marris et al. 2022).

    The CCE has maximum entropy, at an epsilon that is `slack` of the way from the least feasible
    to that of uniform play, so that every strategy has some mass.
    """
    game, deviations = contest.game, Deviations(contest.game, conditional=False)
    profiles = game.payoffs[0].size
    if deviations.size * profiles > MAX_BLOCK:
        raise ValueError(f"a table of {list(game.shape)} is too large for cce ratings; use nash")
    gains = deviations.block(np.ones(deviations.size, bool), np.ones(profiles, bool))
    least = (gains @ zero_sum.solve(gains)[1]).max()
    room = gains.mean(1).max() - least
    logits = np.zeros(profiles)
    if room > 1e-9:
        gains -= least + slack * room
        logits = -entropy.maximise(gains, np.ones(profiles))[1] @ gains
    ratings, masses = [], []
    for player in contest.sides:
        # From logarithms, because a poor strategy's mass underflows.
        by_own = by_strategy(logits.reshape(game.shape), player)
        given = np.exp(by_own - by_own.max(1, keepdims=True))
        ratings.append((given * by_strategy(game.payoffs[player], player)).sum(1) / given.sum(1))
        mass = np.exp(by_own - logits.max()).sum(1)
        masses.append(mass / mass.sum())
    return Rated(ratings, masses)


def elo(
    contest: Contest, mean: float = 1500, anchor: dict[str | int, float] | str | int | None = None
) -> Rated:
    """The Elo ratings of maximum likelihood. Not every pair needs to have met.

    They are centred on `mean`. `anchor` instead names one agent that is rated `mean`, or maps
    agents to fixed ratings. Only the largest connected group is rated, or those connected to an
    anchor. The notes say when the fit is regularised.
    """
    contest.margins("elo")
    assert contest.win_rates is not None
    assert contest.games is not None
    games = contest.games * (1 - np.eye(len(contest.games)))
    names = np.array(contest.names or list(map(str, range(len(games)))), object)
    anchors = (_get_anchor_ratings(anchor, list(names), mean) - mean) / ELO
    is_rated = bradley_terry.find_rated_agents(games, ~np.isnan(anchors))
    block = np.ix_(is_rated, is_rated)
    if not games[block].any():
        who = "no agent" if anchor is None else "no anchor"
        raise ValueError(f"{who} has played another agent; add results between different agents")
    model = bradley_terry.Model((games * contest.win_rates)[block], games[block], anchors[is_rated])
    fit, notes = model.fit(), []
    if not is_rated.all():
        group = "the largest group" if anchor is None else "an anchor"
        notes.append(
            f"Not rated, as no results link them to {group}: {_join_names(names[~is_rated])}."
        )
    if fit.has_virtual_draws:
        notes.append(
            "Regularised: some agents never lost to the rest, so the likelihood has no maximum. "
            "Each of those got about one virtual draw."
        )
    if fit.is_shrunk.any():
        notes.append(
            "Regularised: these have far fewer games than the rest, and were lowered towards the "
            f"mean: {_join_names(names[is_rated][fit.is_shrunk])}."
        )
    ratings, intervals = np.full(len(games), np.nan), None
    ratings[is_rated] = mean + ELO * fit.strengths
    if contest.confidence:
        intervals = np.full((len(games), 2), np.nan)
        bounds = model.compute_intervals(fit, contest.confidence, contest.dispersion)
        intervals[is_rated] = mean + ELO * bounds
    return Rated([ratings], intervals=intervals, notes=notes)


def _get_anchor_ratings(anchor: Any, names: list[str], mean: float) -> Floats:
    """Each agent's fixed rating, or NaN."""
    fixed = anchor if isinstance(anchor, dict) else {} if anchor is None else {anchor: mean}
    indices = {name.casefold(): index for index, name in enumerate(names)}
    ratings = np.full(len(names), np.nan)
    for name, rating in fixed.items():
        if (index := indices.get(str(name).casefold())) is None:
            raise ValueError(f"anchor '{name}' is not an agent; choose from {_join_names(names)}")
        ratings[index] = rating
    if fixed and np.ptp(list(fixed.values())) > MAX_ANCHOR_RANGE:
        raise ValueError(f"anchor ratings must lie within {MAX_ANCHOR_RANGE:,} of each other")
    return ratings


def _join_names(names: Any, limit: int = 10) -> str:
    more = f" and {len(names) - limit:,} more" * (len(names) > limit)
    return ", ".join(f"'{name}'" for name in names[:limit]) + more


def transitive(contest: Contest) -> Rated:
    """Mean margins r, and the table's transitive part r_i - r_j and the cyclic rest."""
    margins = contest.margins("transitive")
    ratings = margins.mean(1)
    ordered = ratings[:, None] - ratings
    share = float(((margins - ordered) ** 2).sum() / ((margins**2).sum() or 1))
    parts = {"cyclic_share": share, "transitive": ordered, "cyclic": margins - ordered}
    return Rated([ratings], extras=parts)


def clusters(contest: Contest) -> Rated:
    """Nash clusters (Czarnecki et al. 2020). An agent's rating is the number of clusters below it.

    The first is the support of the Nash of maximum entropy, the second that of the rest, and so on.
    """
    margins = contest.margins("clusters")
    remaining, depth, masses = (
        np.arange(len(margins)),
        np.zeros(len(margins)),
        np.zeros(len(margins)),
    )
    while len(remaining):
        masses[remaining] = _max_entropy_nash(margins[np.ix_(remaining, remaining)])[1]
        remaining = remaining[masses[remaining] < SUPPORT]
        depth[remaining] += 1
    return Rated([depth.max() - depth], [masses])
