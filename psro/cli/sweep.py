"""`sweep`."""

from pathlib import Path
from typing import Annotated

import typer

import psro
from psro.cli.options import (
    ConfigName,
    Quiet,
    TrustCode,
    reporting_interrupts,
)


def sweep(
    config: ConfigName,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets a run folder per combination.")],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=A,B,C]...", help="Such as metasolver=nash,cce seed=0,1,2."),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(help="Runs at a time; by default one per core or accelerator.")
    ] = None,
    quiet: Quiet = False,
    trust_code: TrustCode = False,
) -> None:
    """Run every combination of values. The same command again continues.

    Examples:
      psro sweep leduc metasolver=nash,alpharank,cce,uniform seed=0,1,2,3,4 --out runs/sweep
    """
    with reporting_interrupts():
        psro.sweep(
            config, *overrides or (), out=out, workers=workers, quiet=quiet, trust_code=trust_code
        )
