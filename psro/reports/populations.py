"""Figures of a run's populations: their payoffs, their meta-strategy, and how they were learned."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection

from psro.metasolvers.base import Floats, MetaGame
from psro.reports import drawing, responses
from psro.reports.content import Chart, Sheet
from psro.reports.history import History

MAX_PLAYERS = 6  # that have a panel or a figure each
MAX_CURVES = 40


def charts(past: History) -> Iterator[Chart]:
    answer = past.marginals("answer")
    seats = range(min(len(answer), 1 if past.shared else MAX_PLAYERS))
    if (table := past.table()) and table[0][0].size > 1:
        game, numbers = MetaGame(table[0]), table[1]
        masses = [own[kept] for own, kept in zip(answer, numbers, strict=True)]
        players = [f"player {seat}" for seat in range(game.num_players)]
        names = [None if own[-1] < len(own) else own for own in numbers]
        yield from payoff_charts(game, masses, names, players, past.shared)
        if game.num_players == 2 and past.shared:
            chosen = "the {} policies that the answer plays most (larger nodes more)"
            yield responses.of_agents(game.payoffs[0], masses[0], numbers[0], chosen)
        else:
            yield responses.of_profiles(game.payoffs, masses, numbers, players)
    if any(len(own) > 1 for own in answer):
        yield _meta_strategy(past, seats)
    yield from _learning_curves(past, seats)


def payoff_charts(
    game: MetaGame,
    masses: Sequence[Floats],
    names: Sequence[Sequence[Any] | None],
    players: Sequence[str],
    shared: bool = False,
) -> Iterator[Chart]:
    """A heat map for each player whose payoffs do not follow from the first's."""
    count, remark = game.num_players, ""
    if shared:
        remark = " The players share one population."
    elif np.ptp(game.payoffs, axis=0).max() <= 1e-9 * game.scale:
        remark = " All players are paid alike."
    elif count == 2 and game.is_constant_sum():
        remark = " The table is constant-sum, so the other's payoffs mirror these."
    blocks = game.pairwise_payoffs(masses)
    for seat in range(1 if remark else min(count, MAX_PLAYERS)):
        row, column = (0, 1) if count == 2 else (seat, (seat + 1) % count)
        matrix = game.payoffs[seat] if count == 2 else blocks[row, column]
        caption = f"What {players[seat]} earns with each pair of strategies"
        caption += ", while the other players mix theirs as in the solution" * (count > 2)
        yield drawing.matrix_chart(
            matrix,
            drawing.signed(matrix),
            (players[row], players[column], f"payoff of {players[seat]}"),
            (names[row], names[column]),
            "payoffs" if remark else f"payoffs-{seat}",
            "Payoff table" if remark else f"Payoff table of {players[seat]}",
            f"{caption}.{remark}",
        )


def _meta_strategy(past: History, seats: range) -> Chart:
    mixtures = [past.marginals("meta_strategy", i) for i in range(len(past.details))]
    size = max(len(mixture[seat]) for mixture in mixtures for seat in seats)
    weights = np.full((len(seats), size, len(mixtures)), np.nan)
    for iteration, mixture in enumerate(mixtures):
        for seat in seats:
            weights[seat, : len(mixture[seat]), iteration] = mixture[seat]
    # A standalone method has no populations, so its marginals are over the game's actions.
    unit, title = ("action", "Play") if "kind" in past.details[-1] else ("policy", "Meta-strategy")
    figure, panels = drawing.canvas(max(3.0, 1.1 * len(seats)), len(seats))
    for seat, axes in enumerate(panels):
        image = drawing.heat_map(axes, weights[seat], **drawing.shares(size), upward=True)
        axes.set_ylabel(unit if past.shared else f"player {seat}'s {unit}")
        axes.tick_params(labelbottom=axes is panels[-1])
    panels[-1].set_xlabel("iteration")
    drawing.colour_bar(figure, image, panels, "probability")
    what = "meta-strategy" if "meta_strategy" in past.details[-1] else "answer"
    caption = f"Each {unit}'s probability in the {what}."
    caption += " Policies yet to join are grey." * bool(np.isnan(weights).any())
    when, player, policy = np.nonzero(weights.transpose(2, 0, 1) > 0)
    columns = [when, player, policy, weights[player, policy, when]]
    sheet = Sheet(["iteration", "player", unit, "probability"], columns)
    return drawing.chart(figure, title.lower(), title, caption, sheet)


def _learning_curves(past: History, seats: range) -> Iterator[Chart]:
    curves = {
        (seat, iteration): np.stack([np.linspace(0, 1, len(curve)), curve], 1)
        for iteration, details in enumerate(past.details)
        for seat, curve in zip(seats, details.get("curves", ()), strict=False)
        if curve is not None and len(curve)
    }
    if not curves:
        return
    iterations = sorted({iteration for _, iteration in curves})
    step = -(-len(iterations) // MAX_CURVES)
    figure, panels = drawing.canvas(max(3.0, 1.1 * len(seats)), len(seats))
    for seat, axes in enumerate(panels):
        shown = [i for i in iterations[::-step][::-1] if (seat, i) in curves]
        # A response of a single update is a level line.
        points = [own if len(own := curves[seat, i]) > 1 else [*own, (1, own[0, 1])] for i in shown]
        lines = LineCollection(points, array=shown, cmap="viridis", lw=0.8)
        lines.set_clim(0, max(iterations[-1], 1))
        axes.add_collection(lines)
        axes.autoscale()
        axes.set(xlim=(0, 1), ylabel="return" if past.shared else f"player {seat}'s return")
        axes.locator_params(nbins=4)
        axes.tick_params(labelbottom=axes is panels[-1])
    panels[-1].set_xlabel("share of the response's training")
    drawing.colour_bar(figure, lines, panels, "iteration")
    caption = "Each response's mean return while it trained."
    caption += f" One iteration in {step} is drawn." * (step > 1)
    owners = np.repeat(list(curves), list(map(len, curves.values())), 0).T
    columns = [*owners, *np.concatenate(list(curves.values())).T]
    sheet = Sheet(["player", "iteration", "share", "return"], columns)
    yield drawing.chart(figure, "learning-curves", "Learning curves", caption, sheet)
