"""The `solve` command."""

from typing import Annotated

import typer

from psro.cli.options import (
    AsJson,
    File,
    Settings,
    keeping_stdout_clean,
    parse,
    print_data,
)
from psro.errors import RunError


def solve(
    file: File,
    settings: Settings = None,
    solver: Annotated[
        str, typer.Option(metavar="NAME", help="'psro list' shows the meta-solvers.")
    ] = "nash",
    as_json: AsJson = False,
) -> None:
    """Solve a payoff table.

    If the solver misses its tolerance, its result is still printed, and the exit status is 1.

    Examples:
      psro solve payoffs.csv
      psro solve game.nfg --solver cce objective=welfare --json
    """
    from psro import printing
    from psro.tables import showing, solving

    with keeping_stdout_clean():
        table, solution = solving.solve_table(file, solver, parse(settings))
    if as_json:
        print_data(printing.as_json(showing.solution_data(table, solution)), table.notes)
    else:
        print(showing.solution_text(table, solution))
    if not solution.converged:
        raise RunError(
            f"{solver} did not reach its tolerance: the printed point has a {solution.gap_kind} "
            f"of {solution.gap:.3g}; change the solver's settings, or use another --solver"
        )
