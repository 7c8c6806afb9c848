"""Figures that suit one kind of method."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection

from psro.metasolvers import ratings
from psro.metasolvers.base import Floats, MetaGame
from psro.reports import drawing
from psro.reports.content import Chart, Sheet
from psro.reports.history import History

ROLES = ("main", "main exploiter", "league exploiter", "initial")
MAX_RING = 40  # players; a larger graph is drawn as a matrix


def charts(past: History) -> Iterator[Chart]:
    last = past.details[-1]
    if "graphs" in last:
        yield from _interaction_graphs(last["graphs"], past.shared)
    if "owners" in last:
        yield from _league(past)
    if last.get("kind") == "mean_field":
        yield _flow(np.asarray(last["answer"]["flow"], float))
    if last.get("kind") == "structure":
        yield from _structure(last["answer"])


def _interaction_graphs(graphs: Floats, shared: bool) -> Iterator[Chart]:
    for seat, graph in enumerate(graphs[: 1 if shared else None]):
        yield drawing.matrix_chart(
            graph,
            drawing.shares(1),
            ("policy", "opponent", "share of training"),
            (None, None),
            "interaction-graph" + f"-{seat}" * (not shared),
            "Interaction graph" + f" of player {seat}" * (not shared),
            "A row holds the opponents that its policy responds to. Equal rows are one policy, "
            "and an empty row is the fixed sink.",
        )


def _league(past: History) -> Iterator[Chart]:
    last, table = past.details[-1], past.table()
    roles, owners, wins = last["roles"], last["owners"], last["wins"]
    if table and len(owners) > 1:
        sizes = [len(past.marginals("answer", i)[0]) for i in range(len(past.details))]
        born = np.searchsorted(sizes, np.arange(len(owners)), "right")
        elo = _elo(table[0], past.config["method.stake"])
        yield _league_ratings(born, np.append(roles, ROLES.index("initial"))[owners], owners, elo)
    learners = [f"{ROLES[role]} {number}" for number, role in enumerate(roles)]
    opponents = [*learners, *(f"snapshot {number}" for number in range(len(owners)))]
    yield drawing.matrix_chart(
        wins,
        drawing.signed(np.array([0.0, 1.0]), 0.5),
        ("learner", "opponent", "win rate"),
        (learners, opponents),
        "league-wins",
        "League win rates",
        "Each learner's recent win rate against each opponent, as matchmaking sees it. A pair "
        "that has not met stands at 0.5.",
    )


def _elo(payoffs: Floats, stake: float) -> Floats:
    """A snapshot has a policy for each seat, so a pair's margin is the mean over both seatings."""
    margins = (payoffs[0] - payoffs[0].T) / 2
    rates, game = np.clip(0.5 + margins / (2 * stake), 0, 1), MetaGame([margins, margins.T])
    elo = ratings.elo(ratings.Contest(game, "agents", rates, np.full_like(rates, 100))).ratings[0]
    return elo - elo[0]


def _league_ratings(born: Any, roles: Any, owners: Any, elo: Floats) -> Chart:
    figure, (axes,) = drawing.canvas()
    colours, handles = [*drawing.COLOURS[:3], "#555555"], {}
    for owner in sorted(set(owners), key=lambda owner: roles[owners == owner][0]):
        role = roles[own := owners == owner][0]
        look = {"marker": "os^D"[role], "ms": 3, "lw": 0.9 * (role == 0), "c": colours[role]}
        (handles[ROLES[role]],) = axes.plot(born[own], elo[own], **look)
    drawing.legend(figure, list(handles.values()), list(handles))
    drawing.counts(axes.xaxis)
    axes.set(xlabel="iteration of the snapshot", ylabel="Elo")
    axes.grid()
    caption = (
        "Each snapshot's Elo rating, fitted to the payoff table over both seatings, with the "
        "first at 0. A mean return of method.stake counts as always winning."
    )
    columns = [range(len(elo)), born, [ROLES[role] for role in roles], owners, elo]
    sheet = Sheet(["snapshot", "iteration", "role", "learner", "elo"], columns)
    return drawing.chart(figure, "league-ratings", "League ratings", caption, sheet)


def _flow(flow: Floats) -> Chart:
    return drawing.matrix_chart(
        flow,
        drawing.shares(flow.shape[1], flow.max()),
        ("step", "state", "share of the population"),
        (None, None),
        "flow",
        "Mean-field flow",
        "How the population spreads over the states at each step, under the answer.",
    )


def _structure(answer: dict[str, Any]) -> Iterator[Chart]:
    profile = np.asarray(answer["profile"], float)
    players, order = len(profile), None
    if (roles := answer.get("roles")) is not None:
        yield _roles(np.asarray(roles))
        order = np.argsort(roles, kind="stable")
    if (graph := answer.get("graph")) is not None:
        yield _graph(np.argwhere(graph), players)
    elif (edges := answer.get("edges")) is not None:
        yield _graph(np.reshape(edges, (-1, 2)).astype(int), players)
    yield drawing.matrix_chart(
        profile if order is None else profile[order],
        drawing.shares(1),
        ("player", "action", "probability"),
        (None if order is None else order.tolist(), None),
        "profile",
        "Strategy profile",
        "Each player's mixed strategy in the answer" + ", by role" * (order is not None) + ".",
    )


def _roles(roles: Any) -> Chart:
    figure, (axes,) = drawing.canvas(2.2)
    colours = np.take(drawing.COLOURS, roles, mode="wrap")
    axes.scatter(range(len(roles)), roles, np.clip(600 / len(roles), 2, 30), colours, linewidths=0)
    axes.set(xlabel="player", ylabel="role", ylim=(roles.max() + 0.5, -0.5))
    axes.grid(axis="y")
    drawing.counts(axes.xaxis)
    drawing.counts(axes.yaxis)
    caption = "The role that each player was given. Players of one role are modelled as alike."
    sheet = Sheet(["player", "role"], [range(len(roles)), roles])
    return drawing.chart(figure, "roles", "Learned roles", caption, sheet)


def _graph(edges: Any, players: int) -> Chart:
    """An edge (i, j) says that i's payoff depends on j."""
    edges = edges[edges[:, 0] != edges[:, 1]]
    figure, (axes,) = drawing.canvas(3.0)
    if players <= MAX_RING:
        places, pairs = drawing.ring(players), set(map(tuple, edges.tolist()))
        mutual = np.array([(j, i) in pairs for i, j in edges.tolist()], bool)
        ends = places[edges[mutual & (edges[:, 0] < edges[:, 1])]]
        look: dict[str, Any] = {"color": drawing.COLOURS[0], "lw": 0.8}
        axes.add_collection(LineCollection(np.stack([ends.real, ends.imag], 2), **look))  # type: ignore[arg-type]
        drawing.arrows(axes, places, edges[~mutual, ::-1], 0.1, 0, **look)
        axes.scatter(places.real, places.imag, 25, "#3b4252", zorder=3)
        drawing.label_ring(axes, places, range(players))
        caption = "A line joins players whose payoffs depend on each other."
        caption += " An arrow leads to a player from one that it depends on." * (not mutual.all())
    else:
        size = max(200 / players, 0.8) ** 2
        look = {"marker": "s", "lw": 0, "rasterized": len(edges) > 5000}
        axes.scatter(edges[:, 1], edges[:, 0], size, drawing.COLOURS[0], **look)
        axes.set(xlim=(-1, players), ylim=(players, -1), xlabel="depends on", ylabel="player")
        caption = "A mark says that the row's player has a payoff that depends on the column's."
    sheet = Sheet(["player", "depends on"], list(edges.T))
    return drawing.chart(figure, "graph", "Learned graph", caption, sheet)
