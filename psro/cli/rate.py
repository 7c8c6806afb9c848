"""The `rate` command."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from psro.cli.options import (
    AsCsv,
    AsJson,
    Figures,
    File,
    Settings,
    check_one_format,
    keeping_stdout_clean,
    parse,
    print_data,
)
from psro.errors import InputError, printable


def rate(
    file: File,
    settings: Settings = None,
    method: Annotated[
        str, typer.Option(metavar="NAME", help="nash, alpharank, elo, cce, transitive or clusters.")
    ] = "nash",
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a page with figures.")
    ] = None,
    figures: Figures = None,
) -> None:
    """Rank the agents in a table of results.

    Examples:
      psro rate results.csv
      psro rate results.csv --method elo --csv
    """
    from psro import printing
    from psro.tables import rating, showing

    check_one_format(as_json, as_csv)
    if figures and not out:
        raise InputError("--figures exports those of a page; add --out FILE.html")
    with keeping_stdout_clean():
        result = rating.rate_table(file, method, parse(settings))
    if out:
        from psro.reports import report

        print(printable(f"Wrote {report(result, out, figures=figures)}"), file=sys.stderr)
    if as_json:
        print_data(printing.as_json(result.to_dict()), result.notes)
    elif as_csv:
        print_data(printing.as_csv(showing.ratings_table(result))[:-1], result.notes)
    else:
        print(showing.ratings_text(result))
