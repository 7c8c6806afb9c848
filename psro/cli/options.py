"""What the commands share."""

import contextlib
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from psro.errors import InputError, Interrupted, RunError, explain, printable

STARTED = time.perf_counter()

ConfigName = Annotated[
    str, typer.Argument(metavar="CONFIG", help="A YAML file or a built-in name.")
]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Such as metasolver=cce or oracle.lr=3e-4."),
]
Iteration = Annotated[
    int | None, typer.Option(metavar="N", help="An earlier iteration than the last.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON alone.")]
File = Annotated[Path, typer.Argument(metavar="FILE", help="CSV or other text, .npy or .nfg.")]
Settings = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[KEY=VALUE]...", help="Such as alpha=10, reading=logits or layout=tasks."
    ),
]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print CSV alone.")]
Figures = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Also write every figure there, as PDF, SVG and CSV."),
]
TrustCode = Annotated[
    bool,
    typer.Option("--trust-code", help="Run the code that a run or export names, and remember it."),
]
Quiet = Annotated[bool, typer.Option("--quiet", help="Print only warnings and errors.")]


def parse(words: Iterable[str] | None) -> dict[str, Any]:
    """`key=value` words."""
    from psro.config import parse_overrides

    return parse_overrides(words or ())


def names_and_settings(words: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
    """For a command that takes both in any order. A sweep's folders have an = in their names."""
    keys = [word for word in words if re.match(r"[\w.]+=", word) and not os.path.exists(word)]
    return [word for word in words if word not in keys], parse(keys)


def check_one_format(as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise InputError("choose one of --json and --csv")


def print_data(data: str, notes: Iterable[str]) -> None:
    """Print machine-readable `data` to standard output, and `notes` to standard error."""
    for note in notes:
        print(printable(note), file=sys.stderr)
    print(data)


def keeping_stdout_clean() -> contextlib.AbstractContextManager[Any]:
    """A user's game, solver or learner may print, which must not spoil the result in a pipe."""
    return contextlib.redirect_stdout(sys.stderr)


@contextlib.contextmanager
def reporting_interrupts() -> Iterator[None]:
    # Typer would end quietly on a KeyboardInterrupt, and with SIGINT's status whatever the signal.
    try:
        yield
    except Interrupted as interrupt:
        print(interrupt, file=sys.stderr)
        raise typer.Exit(interrupt.status) from None


def report_error(error: Exception) -> int:
    """Say what went wrong, and give the exit status."""
    if os.environ.get("PSRO_TRACEBACK"):
        raise error
    known = isinstance(error, InputError | RunError)
    message = str(error) if known else explain(error)
    print("error:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr, flush=True)
    return getattr(error, "status", 1) if known else 1
