"""`rate`: ratings under users' own names, with intervals where there are single matches."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from pydantic import Field

from psro import components
from psro.config import Settings, validate
from psro.errors import as_input_errors
from psro.metasolvers import MetaGame, ratings
from psro.metasolvers.base import Floats, Ints, one_thread
from psro.metasolvers.ratings import Contest, Rated
from psro.tables import Options, PayoffTable, intervals, read_table
from psro.tables.results import Results
from psro.tables.solving import take_options


class Bootstrap(Settings):
    bootstrap: int = Field(default=200, ge=0, le=100_000)  # resamples
    confidence: float = Field(default=0.95, gt=0, lt=1)
    seed: int = Field(default=0, ge=0)


@dataclass(frozen=True)
class Ratings:
    """Each mapping runs from the best to the worst. Parts that do not apply are None."""

    method: str
    reading: str
    ratings: dict[str, float]
    masses: dict[str, float] | None = None
    task_ratings: dict[str, float] | None = None  # difficulty
    task_masses: dict[str, float] | None = None
    intervals: dict[str, list[float]] | None = None
    confidence: float | None = None
    clusters: list[list[str]] | None = None
    cyclic_share: float | None = None  # of the table's squared norm
    names: list[str] | None = None  # of the rows and columns of the next two
    transitive: Floats | None = field(default=None, repr=False)
    cyclic: Floats | None = field(default=None, repr=False)
    notes: list[str] = field(default_factory=list)
    table: PayoffTable | None = field(default=None, repr=False, compare=False)  # what was rated
    unrated: list[str] | None = None  # agents that no results link to the rated ones

    def to_dict(self) -> dict[str, Any]:
        parts = {entry.name: getattr(self, entry.name) for entry in fields(self) if entry.compare}
        return {key: value for key, value in parts.items() if value is not None}


def rate(table: Any, method: str = "nash", **settings: Any) -> Ratings:
    """Rate the agents in a file, a matrix, a data frame, or a tensor `[players, n1, ..., nk]`.

    `settings` are the method's own, those of `tables.Options`, and for single match results
    `bootstrap`, `confidence` and `seed`.
    """
    return rate_table(table, method, settings)


@one_thread()
def rate_table(table: Any, method: str, given: Mapping[str, Any]) -> Ratings:
    options, settings = take_options(given)
    resampling = {key: settings.pop(key) for key in Bootstrap.model_fields if key in settings}
    bootstrap = validate(Bootstrap, resampling)
    others = [*Options.model_fields, *Bootstrap.model_fields]
    rater = components.build("rating", method, settings, also=others)
    source, method = read_table(table, options, to_rate=True), method.lower()
    notes = list(source.notes)
    if method != "elo":
        source.require_complete()
    with as_input_errors():
        source = _normalised(source, notes) if source.kind == "tasks" else source
        contest, obstacle = _contest(source), _find_obstacle(source.results, method)
        has_intervals = bool(bootstrap.bootstrap and source.kind == "agents" and obstacle is None)
        if has_intervals and source.results:
            dispersion = source.results.estimate_dispersion()
            contest = contest._replace(confidence=bootstrap.confidence, dispersion=dispersion)
        rated = rater(contest)
        notes += _remarks(method, source, contest) + rated.notes
        notes += [obstacle] if obstacle and bootstrap.bootstrap else []
        result = _named(method, source, contest, rated, notes)
        if has_intervals:
            result = _with_intervals(result, rated, rater, source, bootstrap)
    return result


def _normalised(table: PayoffTable, notes: list[str]) -> PayoffTable:
    scores, kept = ratings.normalise_tasks(table.payoffs[0])
    tasks = np.array(table.names[1])
    notes.append("Scaled each task's scores to run from 0 to 1.")
    if not kept.all():
        notes.append(f"Left out tasks on which all agents tie: {', '.join(tasks[~kept])}.")
    names = [table.names[0], tasks[kept].tolist()]
    return replace(table, payoffs=np.stack([scores, -scores]), names=names)


def _contest(table: PayoffTable) -> Contest:
    if (results := table.results) is None:
        return Contest(MetaGame(table.payoffs), table.kind)
    # Only Elo gets here with pairings missing, and it gives those no weight.
    payoffs, rates = np.nan_to_num(table.payoffs), np.nan_to_num(results.win_rates())
    return Contest(MetaGame(payoffs), "agents", rates, results.games(), table.names[0])


def _remarks(method: str, table: PayoffTable, contest: Contest) -> list[str]:
    if not table.results:
        return []
    remarks = []
    if len(missing := table.results.missing()):
        first, second = (table.names[0][agent] for agent in missing[0])
        remarks.append(
            f"Pairings with no result: {len(missing):,}, such as '{first}' and '{second}'."
        )
    if method == "elo" and table.reading == "payoffs":
        remarks.append(
            "For Elo, the higher payoff wins a match (rows=means if a row is a mean of many)."
            if table.results.are_matches
            else "For Elo, payoffs were scaled to win rates, with the widest margin a sure win."
        )
    elif method in ("nash", "transitive", "clusters") and not contest.game.is_constant_sum():
        remarks.append("The game is not constant-sum, so this rates the margins between agents.")
    return remarks


def _named(
    method: str, table: PayoffTable, contest: Contest, rated: Rated, notes: list[str]
) -> Ratings:
    means = contest.game.deviation_payoffs([np.ones(n) for n in contest.game.shape])
    if table.kind == "agents":
        means = [contest.margins(method).sum(1)]

    def order(side: int) -> Ints:
        """Ratings within rounding error tie; mass and then mean payoff or margin order those."""
        rating, mass = rated.ratings[side], rated.masses[side] if rated.masses else 0 * means[side]
        rated_indices = np.flatnonzero(~np.isnan(rating))
        rating = np.nan_to_num(rating)
        if method != "alpharank":  # its tiniest masses still mean something
            rating = (rating / float(np.abs(rating).max() or 1)).round(8)
        keys = np.stack([-means[side], -mass.round(9), -rating])
        return rated_indices[np.lexsort(keys[:, rated_indices])]

    def ranked(values: list[Floats] | None, sides: Sequence[int]) -> dict[str, float] | None:
        if not (values and sides):
            return None
        prefixes = [f"{player}: " * (table.kind == "game") for player in table.players]
        return {
            prefixes[s] + table.names[s][i]: float(values[s][i]) for s in sides for i in order(s)
        }

    own, tasks = ([0], [1]) if table.kind == "tasks" else (contest.sides, [])
    by_name = ranked(rated.ratings, own) or {}
    extras = dict(rated.extras)
    if table.kind == "agents" and len(by_name) < len(table.names[0]):
        extras["unrated"] = [name for name in table.names[0] if name not in by_name]
    if "cyclic" in extras:
        extras["names"] = table.names[0]
    if method == "clusters":
        levels = dict.fromkeys(by_name.values())
        extras["clusters"] = [
            [name for name in by_name if by_name[name] == level] for level in levels
        ]
    return Ratings(
        method,
        table.reading,
        by_name,
        ranked(rated.masses, own),
        ranked(rated.ratings, tasks),
        ranked(rated.masses, tasks),
        notes=notes,
        table=table,
        **extras,
    )


def _find_obstacle(results: Results | None, method: str) -> str | None:
    """None if there can be intervals; else a note that says why not, or "" for a table of means."""
    if results is None or not results.are_matches:
        return ""
    if method != "elo" and results.count_rows()[~np.eye(results.size, dtype=bool)].min() < 2:
        return "There are no intervals, because some pairings have only one match."
    # With at most a row for each ordered pair, the rows may be the cells of a table of means.
    cells = results.first * results.size + results.second
    if (results.weights != 1).any() or np.bincount(cells).max() > 1:
        return None
    own, other = np.full((2, results.size, results.size), np.nan)
    own[results.first, results.second], other[results.first, results.second] = results.payoffs.T
    is_fractional = not np.isin(results.scores, (0, 0.5, 1)).all()
    is_mirrored = results.get_stake() is None and np.allclose(own, other.T, equal_nan=True)
    if is_fractional or is_mirrored:
        return "There are no intervals, because the rows look like means, with no count of games."
    return None


def _with_intervals(
    result: Ratings,
    rated: Rated,
    rater: Callable[[Contest], Rated],
    table: PayoffTable,
    settings: Bootstrap,
) -> Ratings:
    """Add the method's own intervals, or else those from rating drawn tables."""
    assert table.results
    bounds, contest = rated.intervals, _contest(table)

    def rate_game(payoffs: Floats) -> Floats:
        return rater(contest._replace(game=MetaGame(payoffs))).ratings[0]

    if bounds is None:
        bounds = intervals.compute_intervals(
            rate_game,
            rated.ratings[0],
            table.results,
            sample_count=settings.bootstrap,
            confidence=settings.confidence,
            seed=settings.seed,
        )
    by_name = dict(zip(table.names[0], bounds.tolist(), strict=True))
    ordered = {name: by_name[name] for name in result.ratings}
    return replace(result, intervals=ordered, confidence=settings.confidence)
