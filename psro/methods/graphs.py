"""Interaction graphs. Row i holds the opponents of policy i, and a row of zeros is the sink."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from psro.envs.tree import Floats, Ints

Name = Literal["adaptive", "self_play", "cycle", "fictitious_play"]


def fixed(graph: str | Sequence[Sequence[float]], size: int) -> Floats:
    """A named graph or a user's matrix. In an adaptive one, all face the sink at first."""
    named = {
        "adaptive": np.tri(size, k=-1) * (np.arange(size) == 0),
        "self_play": np.ones((size, size)),
        "cycle": np.roll(np.eye(size), 1, 1),
        "fictitious_play": np.tri(size, k=-1),
    }
    if not isinstance(graph, str) and {len(graph), *map(len, graph)} != {size}:
        raise ValueError(f"graph must have method.size={size} rows of that many numbers")
    rows = named[graph] if isinstance(graph, str) else np.array(graph, float)
    if rows.min() < 0 or not rows.any():
        raise ValueError("graph must hold weights of 0 or more, and not all 0")
    return rows / np.maximum(rows.sum(1, keepdims=True), 1e-300)


def adapted(
    solve: Callable[[list[Ints]], Sequence[Floats]], members: Sequence[Ints], size: int
) -> Floats:
    """A graph for each of two seats, whose row i solves the game among the policies before i.

    `members` are each seat's distinct policies. `solve` takes positions in those lists.
    """
    graphs = np.zeros((2, size, size))
    solved: dict[tuple[int, ...], Sequence[Floats]] = {}
    for row in range(1, size):
        earlier: list[Ints] = [np.flatnonzero(own < row) for own in members]
        if (counts := tuple(map(len, earlier))) not in solved:
            solved[counts] = solve(earlier)
        for seat, mixture in enumerate(solved[counts]):
            graphs[1 - seat, row, members[seat][earlier[seat]]] = mixture
    return graphs


def merged(graph: Floats, tolerance: float) -> tuple[Floats, Ints]:
    """Equal rows are one policy. Gives the graph over the first of each kind, and those rows."""
    graph = graph.copy()
    firsts = np.arange(len(graph))
    for row in range(len(graph)):
        close = np.abs(graph[:row] - graph[row]).sum(1) <= tolerance
        if close.any():
            firsts[row] = firsts[close.argmax()]
            graph[row] = graph[firsts[row]]
    return graph, np.unique(firsts)
