"""Solutions and ratings, as text and as data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from psro.errors import printable
from psro.printing import aligned

if TYPE_CHECKING:
    from psro.metasolvers import Solution
    from psro.tables import PayoffTable
    from psro.tables.rating import Ratings

SHOWN = 5e-7  # less mass than this prints as 0, and is left out
JOINT_ROWS = 10


def solution_data(table: PayoffTable, solution: Solution) -> dict[str, Any]:
    keys = ["marginals", "values", "gap", "gap_kind", "converged", "joint"]
    data = {key: getattr(solution, key) for key in keys if getattr(solution, key) is not None}
    return data | {"names": table.names, "reading": table.reading, "notes": table.notes}


def solution_text(table: PayoffTable, solution: Solution) -> str:
    parts = ["\n".join(map(printable, table.notes))]
    for player, names, mixture, value in zip(
        table.players, table.names, solution.marginals, solution.values, strict=True
    ):
        order = np.argsort(-mixture.round(9), kind="stable")
        rows = [[names[i], f"{mixture[i]:.6f}"] for i in order if mixture[i] >= SHOWN]
        unused = f"\n({len(names) - len(rows)} more with none)" * (len(rows) < len(names))
        value = value if abs(value) > 1e-12 * np.abs(table.payoffs).max() else 0
        parts.append(aligned([f"{player} (value {value:.6g})", "probability"], rows, 0) + unused)
    if (joint := solution.joint) is not None:
        likeliest = np.argsort(-joint.ravel().round(9), kind="stable")[:JOINT_ROWS]
        profiles = [np.unravel_index(flat, joint.shape) for flat in likeliest]
        rows = [
            [
                ", ".join(names[i] for names, i in zip(table.names, p, strict=True)),
                f"{joint[p]:.6f}",
            ]
            for p in profiles
            if joint[p] >= SHOWN
        ]
        parts.append(aligned(["likeliest profiles", "probability"], rows, 0))
    verdict = "" if solution.converged else " (not converged)"
    parts.append(f"{solution.gap_kind} {solution.gap:.3g}{verdict}")
    return "\n\n".join(filter(None, parts))


def _rating_rows(result: Ratings, tasks: bool) -> tuple[list[str], list[list[Any]]]:
    values = (result.task_ratings if tasks else result.ratings) or {}
    masses = result.task_masses if tasks else result.masses
    columns: dict[str, Any] = {"rating": values, "mass": masses}
    if result.intervals and not tasks:
        for end, name in enumerate(("low", "high")):
            columns[name] = {agent: bounds[end] for agent, bounds in result.intervals.items()}
    columns = {name: column for name, column in columns.items() if column}
    rows = [[name, *(column[name] for column in columns.values())] for name in values]
    return list(columns), rows


def ratings_text(result: Ratings) -> str:
    parts = ["\n".join(map(printable, result.notes))]
    for tasks, title in ((False, "name"), (True, "task, hardest first")):
        header, rows = _rating_rows(result, tasks)
        if not rows:
            continue
        largest = max(abs(row[1]) for row in rows)
        digits = (
            0 if result.method == "clusters" else max(0, 4 - int(np.floor(np.log10(largest or 1))))
        )
        digits = 6 if result.method == "alpharank" else min(digits, 12)
        cells, rank, last = [], 0, None
        for place, (name, *numbers) in enumerate(rows, 1):
            shown = [
                f"{x:z.{6 if key == 'mass' else digits}f}"
                for key, x in zip(header, numbers, strict=True)
            ]
            rank, last = (rank if shown[0] == last else place), shown[0]
            cells.append([str(rank), name, *shown])
        parts.append(aligned(["#", title, *header], cells, 1))
    if result.confidence:
        parts.append(f"low and high bound a {result.confidence * 100:g}% confidence interval.")
    if result.cyclic_share is not None:
        parts.append(
            f"The table is {1 - result.cyclic_share:.1%} transitive and "
            f"{result.cyclic_share:.1%} cyclic."
        )
    return "\n\n".join(filter(None, parts))


def ratings_table(result: Ratings) -> list[list[Any]]:
    """A header, and a row for each agent and task."""
    header, rows = _rating_rows(result, tasks=False)
    if result.task_ratings:
        rows = [[*row, "agent"] for row in rows] + [
            [*row, "task"] for row in _rating_rows(result, True)[1]
        ]
        header.append("kind")
    return [["name", *header], *rows]
