"""The command line. Each command imports what it needs, so that `--help` loads no JAX."""

import gc
import sys

import typer

from psro.cli import completion, pages, parts, rate, report, round_robin, runs, solve, sweep, using
from psro.cli.options import report_error
from psro.running import watchdog

app = typer.Typer(
    cls=pages.Group,
    help="""Population training for games.

    Examples:
      psro train leduc
      psro list
      psro train --help
    """,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

app.command()(runs.train)
app.command()(runs.resume)
app.command()(sweep.sweep)
app.command("eval")(runs.evaluate)
app.command()(runs.export)
app.command()(report.report)
app.command()(using.play)
app.command()(using.versus)
app.command()(using.distil)
app.command("distill", hidden=True)(using.distil)
app.command()(solve.solve)
app.command()(rate.rate)
app.command()(round_robin.round_robin)
app.command()(parts.check)
app.command("list")(parts.list_names)
app.command()(parts.schema)
app.command()(completion.completion)

for command in app.registered_commands:
    command.cls = pages.Command


def main() -> None:
    gc.set_threshold(10_000)  # imports and tracing make many objects, and little garbage
    # By the line, so that a pipe or a cluster's log is as up to date as a terminal.
    sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
    watchdog.allow_exit()
    try:
        app(prog_name="psro")
    except Exception as error:
        sys.exit(report_error(error))
