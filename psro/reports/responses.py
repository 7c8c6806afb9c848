"""The response graph of a table's most played strategies: who would rather play what."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from psro.metasolvers.base import Floats
from psro.reports import drawing
from psro.reports.content import Chart, Sheet

TITLE = "Response graph"
TIE = 1e-9  # of the widest payoff range


def of_agents(payoffs: Floats, masses: Floats, names: Sequence[Any], chosen: str) -> Chart:
    """For one population. `payoffs[i, j]` is what i earns against j. `chosen` says which appear."""
    kept = _likeliest(masses, 10)
    table, labels = payoffs[np.ix_(kept, kept)], [names[i] for i in kept]
    margins = np.nan_to_num(table.T - table)
    edges = np.argwhere(margins > TIE * abs(margins).max())
    strongest = edges[:, 1] == margins.argmax(1)[edges[:, 0]]
    figure, (axes,) = drawing.canvas(3.0)
    places = drawing.ring(len(kept))
    drawing.arrows(axes, places, edges[~strongest], 0.17, 0.04, color=drawing.GREY, lw=0.5)
    drawing.arrows(axes, places, edges[strongest], 0.17, 0.04, color=drawing.COLOURS[0], lw=1.2)
    _nodes(axes, places, masses[kept])
    drawing.label_ring(axes, places, labels)
    caption = (
        f"Among {chosen.format(len(kept))}, an arrow leads from each to every one that outscores "
        "it, in blue to the one with the widest margin."
    )
    rows = [[labels[i], labels[j], margins[i, j]] for i, j in edges]
    sheet = Sheet.of_rows(["from", "to", "margin"], rows)
    return drawing.chart(figure, "response-graph", TITLE, caption, sheet)


def of_profiles(
    payoffs: Floats,
    masses: Sequence[Floats],
    names: Sequence[Sequence[Any]],
    players: Sequence[str],
) -> Chart:
    """For a population per player: a node is a profile, and an arrow one player's best switch."""
    limits = [5, 5] if len(players) == 2 else [2] * 4 + [1] * len(players)
    kept = list(map(_likeliest, masses, limits))
    table = payoffs[:, *np.ix_(*kept)]
    shape, figure, (axes,) = table.shape[1:], *drawing.canvas(2.9)
    profiles = np.indices(shape).reshape(len(shape), -1).T
    labels = [[own[i] for i in some] for own, some in zip(names, kept, strict=True)]
    words = [",".join(str(own[i]) for own, i in zip(labels, p, strict=True)) for p in profiles]
    if len(players) == 2:
        places, bend = (profiles[:, 1] - 1j * profiles[:, 0]) / 2, 0.11
        _label_grid(axes, labels, players)
    else:
        places, bend = drawing.ring(len(profiles)), 0.04
        drawing.label_ring(axes, places, words)
    rows, handles = [], []
    for player, (own, colour) in enumerate(zip(table[:4], drawing.COLOURS, strict=False)):
        gains, best = (own.max(player, keepdims=True) - own).ravel(), profiles.copy()
        best[:, player] = np.broadcast_to(own.argmax(player, keepdims=True), shape).ravel()
        edges = np.stack([np.arange(len(best)), np.ravel_multi_index(tuple(best.T), shape)], 1)
        edges = edges[gains > TIE * np.ptp(table)]
        drawing.arrows(axes, places, edges, 0.13, bend, color=colour, lw=0.8)
        rows += [[words[i], words[j], players[player], gains[i]] for i, j in edges]
        handles.append(Line2D([], [], color=colour))
    weights = [own[some][i] for own, some, i in zip(masses, kept, profiles.T, strict=True)]
    _nodes(axes, places, np.prod(weights, 0))
    drawing.legend(figure, handles, [f"{player} switches" for player in players[:4]])
    caption = (
        f"The profiles of each player's leading strategies, up to {limits[0]}. An arrow is a "
        "player's best switch among these, where that gains. A larger node's strategies weigh more."
    )
    sheet = Sheet.of_rows(["from", "to", "player", "gain"], rows)
    return drawing.chart(figure, "response-graph", TITLE, caption, sheet)


def _likeliest(masses: Floats, count: int) -> Any:
    """In their own order. Of those with equal mass, the later ones."""
    return np.sort(np.argsort(masses.round(12), kind="stable")[-count:])


def _nodes(axes: Axes, places: Any, masses: Floats) -> None:
    areas = 12 + 110 * masses / (masses.max() or 1)
    axes.scatter(places.real, places.imag, areas, "#3b4252", linewidths=0, zorder=3)


def _label_grid(axes: Axes, labels: Sequence[Sequence[Any]], players: Sequence[str]) -> None:
    for axis, own, player, step in zip(
        (axes.yaxis, axes.xaxis), labels, players, (-0.5, 0.5), strict=True
    ):
        texts = [drawing.legible(str(label), 12) for label in own]
        slant = 30 * (step > 0 and max(map(len, texts)) > 6)
        axis.set_ticks(step * np.arange(len(own)), texts, rotation=slant)
        axis.set_label_text(drawing.legible(player, 40))
    rows, columns = map(len, labels)
    axes.set(xlim=(-0.3, columns / 2 - 0.2), ylim=(0.2 - rows / 2, 0.3), aspect="equal")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
