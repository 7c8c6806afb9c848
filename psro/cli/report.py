"""`report`."""

from pathlib import Path
from typing import Annotated

import typer

import psro
from psro.cli.options import (
    Figures,
)
from psro.errors import printable


def report(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Run folders, or folders of runs.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The page.")] = Path("report.html"),
    figures: Figures = None,
    measure: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY", help="A metric to plot in place of the usual ones. Repeatable."
        ),
    ] = None,
    band: Annotated[
        str, typer.Option(metavar="range|ci|sd|iqr", help="The band over seeds.")
    ] = "range",
    scale: Annotated[
        str, typer.Option(metavar="auto|linear|log|loglog", help="The curves' axes.")
    ] = "auto",
) -> None:
    """Write a page of figures for a run, several runs or a sweep.

    Examples:
      psro report runs/mine --out mine.html
      psro report runs/sweep --band ci --figures figures
    """
    psro.report(folders, out, figures=figures, measures=measure or (), band=band, scale=scale)
    print(printable(f"Wrote {out}" + f", and its figures in {figures}" * bool(figures)))
