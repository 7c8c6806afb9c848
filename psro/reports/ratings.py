"""The page of `psro rate`."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from psro.metasolvers import MetaGame
from psro.reports import drawing, populations, responses
from psro.reports.content import Chart, Page, Section, Sheet, Table
from psro.tables import showing

if TYPE_CHECKING:
    from psro.tables import PayoffTable
    from psro.tables.rating import Ratings


def page(result: Ratings) -> Page:
    charts = [_ranking(result, result.ratings, "rating")]
    if result.task_ratings:
        charts.append(_ranking(result, result.task_ratings, "difficulty"))
    if table := result.table:
        kinds = {"agents": _of_agents, "tasks": _of_tasks, "game": _of_game}
        charts += kinds[table.kind](result, table)
    notes = list(result.notes)
    if result.cyclic_share is not None:
        notes.append(f"The table is {result.cyclic_share:.1%} cyclic.")
    header, *rows = showing.ratings_table(result)
    tables = [Table("ratings", "All ratings", Sheet.of_rows(header, rows))]
    summary = (
        f"{len(result.ratings):,} {'strategies' if table and table.kind == 'game' else 'agents'}"
    )
    return Page(f"Ratings by {result.method}", summary, [Section("Ratings", notes, charts, tables)])


def _ranking(result: Ratings, ratings: dict[str, float], what: str) -> Chart:
    shown = dict(islice(ratings.items(), drawing.MAX_NAMES))
    figure, (axes,) = drawing.canvas(max(1.6, 0.6 + 0.15 * len(shown)))
    header, columns = ["name", what], [list(shown), list(shown.values())]
    caption = f"The {what} under {result.method}"
    caption += f", for the top {len(shown)} of {len(ratings):,}" * (len(shown) < len(ratings)) + "."
    if result.intervals and what == "rating":
        low, high = np.transpose([result.intervals[name] for name in shown])
        axes.hlines(range(len(shown)), low, high, drawing.COLOURS[0], alpha=0.4, lw=2.5)
        header, columns = [*header, "low", "high"], [*columns, low, high]
        caption += f" A bar is a {100 * (result.confidence or 0):g}% confidence interval."
    axes.plot(list(shown.values()), range(len(shown)), "o", ms=4, c=drawing.COLOURS[0])
    drawing.name_ticks(axes.yaxis, list(shown), 26)
    axes.set(xlabel=f"{what} ({result.method})", ylim=(len(shown) - 0.5, -0.5))
    axes.locator_params(axis="x", nbins=5)
    axes.grid()
    title = "Ranking" if what == "rating" else "Hardest tasks"
    return drawing.chart(figure, f"{what}-ranking", title, caption, Sheet(header, columns))


def _places(ranked: dict[str, float], names: list[str]) -> list[int]:
    places = {name: place for place, name in enumerate(names)}
    return [places[name] for name in ranked]


def _of_agents(result: Ratings, table: PayoffTable) -> Iterator[Chart]:
    names, order = list(result.ratings), _places(result.ratings, table.names[0])
    rates = table.results if table.reading in ("win_rates", "wins") else None
    payoffs = table.results.table() if table.results else table.payoffs
    matrix = rates.win_rates() if rates else payoffs[0]
    matrix, what = matrix[np.ix_(order, order)], "win rate" if rates else "payoff"
    yield drawing.matrix_chart(
        matrix,
        drawing.signed(matrix, 0.5 if rates else 0),
        ("agent", "opponent", what),
        (names, names),
        "payoffs",
        "Results",
        f"Each row's {what} against each column, best first."
        + " Pairings with no result are grey." * bool(np.isnan(matrix).any()),
    )
    ranks = 1 / np.arange(1, len(names) + 1)
    yield responses.of_agents(matrix, ranks, names, "the {} best agents, clockwise from the top")


def _of_tasks(result: Ratings, table: PayoffTable) -> Iterator[Chart]:
    agents, tasks = result.ratings, result.task_ratings or {}
    scores = table.payoffs[0][np.ix_(*map(_places, (agents, tasks), table.names))]
    yield drawing.matrix_chart(
        scores,
        drawing.signed(scores),
        ("agent", "task", "scaled score"),
        (list(agents), list(tasks)),
        "payoffs",
        "Scores",
        "Each agent's score on each task, from the best agent and the hardest task on.",
    )


def _of_game(result: Ratings, table: PayoffTable) -> Iterator[Chart]:
    found, game = result.masses or {}, MetaGame(table.payoffs)
    masses = [
        np.array([found.get(f"{player}: {name}", 1 / len(names)) for name in names])
        for player, names in zip(table.players, table.names, strict=True)
    ]
    yield from populations.payoff_charts(game, masses, table.names, table.players)
    yield responses.of_profiles(game.payoffs, masses, table.names, table.players)
