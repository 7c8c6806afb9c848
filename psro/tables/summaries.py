"""The rows and columns of a matrix that are totals or means of the others."""

import re

import numpy as np

from psro.metasolvers.base import Floats
from psro.tables.grid import key
from psro.tables.matrices import Matrix, has_task_rows
from psro.tables.table import Options

TOTALS = ("total", "totals", "sum", "overall")
MEANS = ("mean", "average", "avg", "median")


def find_data_indices(
    matrix: Matrix, options: Options, to_rate: bool, notes: list[str]
) -> list[list[int]]:
    """The indices of the rows, and of the columns, that are not summaries.

    A strategy may be named 'average', so the name alone drops only a task.
    """
    titles = [matrix.rows or [], matrix.columns or []]
    names = [[re.sub(r"\W+$", "", key(title)[:200]) for title in side] for side in titles]
    candidates = [{i for i, name in enumerate(side) if name in TOTALS + MEANS} for side in names]
    indices = [list(range(size)) for size in matrix.values.shape]
    others = [[i for i in indices[axis] if i not in candidates[axis]] for axis in range(2)]
    if not (any(candidates) and all(others)):
        return indices
    row_names, column_names = (set(side) - {*TOTALS, *MEANS} for side in names)
    task_axis = 0 if has_task_rows(matrix, options) else 1 if to_rate else None
    for axis, values in enumerate((matrix.values, matrix.values.T)):
        block = values[np.ix_(others[axis], others[1 - axis])]
        for index in sorted(candidates[axis]):
            if (name := names[axis][index]) in names[1 - axis]:
                # A blank shared cell marks a mean, unless the whole diagonal is blank.
                is_blank = np.isnan(values[index, names[1 - axis].index(name)])
                is_summary = name in TOTALS or (is_blank and not np.isnan(block).any())
            else:
                is_summary = row_names == column_names or axis == task_axis
                is_summary = is_summary or _is_summary(values[index, others[1 - axis]], block)
            if is_summary:
                indices[axis].remove(index)
                notes.append(f"Left out '{titles[axis][index]}', which looks like a summary.")
    return indices


def _is_summary(row: Floats, block: Floats) -> bool:
    """Whether `row` is the sum, mean or median of the rows of `block`, up to rounding."""
    block = np.nan_to_num(block)
    tolerance = 0.01 * np.abs(block).max(0)
    summaries = (block.sum(0), block.mean(0), np.median(block, 0))
    return any(not (np.abs(row - summary) > tolerance).any() for summary in summaries)
