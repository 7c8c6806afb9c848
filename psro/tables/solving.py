"""`solve`: any meta-solver on a user's own table or simulator."""

import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

from psro import components
from psro.config import validate
from psro.errors import InputError, as_input_errors
from psro.metasolvers import ADIDAS, MetaGame, Simulator, Solution
from psro.metasolvers.base import run_solver
from psro.tables import Options, PayoffTable, read_table

log = logging.getLogger("psro")


def solve(
    payoffs: Any,
    solver: Any = "nash",
    *,
    actions: Sequence[int] | None = None,
    counts: Sequence[Sequence[int]] | None = None,
    warm_start: Any = None,
    **settings: Any,
) -> Solution:
    """Solve a tensor `[players, n1, ..., nk]`, a zero-sum matrix, a data frame or a file.

    `solver` is a name or an object. `settings` are its own, and those of `tables.Options`. `counts`
    says how many copies each strategy stands for, and `warm_start` is an earlier solution's.

    For `adidas`, `payoffs` may be a function from joint actions [batch, players] to payoffs of the
    same shape; `actions` then gives each player's number of actions.
    """
    if not callable(payoffs):
        table, solution = solve_table(payoffs, solver, settings, counts, warm_start)
        if table.notes and (isinstance(payoffs, str | os.PathLike) or table.kind != "game"):
            log.warning("%s", " ".join(table.notes))
        return solution
    method = components.build("metasolver", solver, settings)
    if not isinstance(method, ADIDAS) or actions is None:
        raise InputError("a payoff function needs solver='adidas' and actions=[n1, ..., nk]")
    with as_input_errors():
        return method(Simulator(payoffs, actions))


def solve_table(
    source: Any,
    solver: Any,
    settings: Mapping[str, Any],
    counts: Any = None,
    warm_start: Any = None,
) -> tuple[PayoffTable, Solution]:
    options, settings = take_options(settings)
    method = components.build("metasolver", solver, settings, also=Options.model_fields)
    table = read_table(source, options)
    table.require_complete()
    with as_input_errors():
        return table, run_solver(method, MetaGame(table.payoffs, counts), warm_start)


def take_options(settings: Mapping[str, Any]) -> tuple[Options, dict[str, Any]]:
    """Separate the keys that say how to read a table from the rest."""
    own = {key: value for key, value in settings.items() if key in Options.model_fields}
    return validate(Options, own), {key: settings[key] for key in settings.keys() - own.keys()}
