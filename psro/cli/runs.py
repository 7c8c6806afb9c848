"""`train`, `resume`, `eval` and `export`."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import psro
from psro.cli.options import (
    STARTED,
    AsJson,
    ConfigName,
    Folder,
    Iteration,
    Overrides,
    Quiet,
    TrustCode,
    keeping_stdout_clean,
    parse,
    report_error,
    reporting_interrupts,
)
from psro.errors import printable

Cluster = Annotated[
    bool, typer.Option("--cluster", help="Join the other tasks of a SLURM, MPI or TPU job.")
]
Coordinator = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="Join other processes, at process 0.")
]
Processes = Annotated[int | None, typer.Option(metavar="N", help="How many are to join.")]
Process = Annotated[int | None, typer.Option(metavar="I", help="This one's number, from 0.")]


def train(
    config: ConfigName,
    overrides: Overrides = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The run folder; by default a new one in runs/."),
    ] = None,
    quiet: Quiet = False,
    trust_code: TrustCode = False,
    cluster: Cluster = False,
    coordinator: Coordinator = None,
    processes: Processes = None,
    process: Process = None,
) -> None:
    """Start a run.

    Examples:
      psro train kuhn
      psro train leduc metasolver=alpharank iterations=50 --out runs/mine
      psro train leduc oracle.lr=1e-3 stop.exploitability=0.2 tensorboard=true
      psro train kuhn env=my_game.py:MyGame oracle=exact
    """
    from psro.folders import trust
    from psro.running import training

    with (
        _on_hosts(cluster, coordinator, processes, process),
        reporting_interrupts(),
        trust.give_consent(trust_code),
    ):
        training.start(config, [parse(overrides)], out, quiet, STARTED)


def resume(
    folder: Folder,
    overrides: Overrides = None,
    quiet: Quiet = False,
    trust_code: TrustCode = False,
    cluster: Cluster = False,
    coordinator: Coordinator = None,
    processes: Processes = None,
    process: Process = None,
) -> None:
    """Continue a run, extend it, or change its meta-solver or oracle.

    Examples:
      psro resume runs/mine
      psro resume runs/mine iterations=200 metasolver=nash
    """
    from psro.folders import trust
    from psro.running import training

    with (
        _on_hosts(cluster, coordinator, processes, process),
        reporting_interrupts(),
        trust.give_consent(trust_code),
    ):
        training.carry_on(folder, [parse(overrides)], quiet, STARTED)


@contextlib.contextmanager
def _on_hosts(cluster: bool, *explicit: Any) -> Iterator[None]:
    if not cluster and all(value is None for value in explicit):
        yield
        return
    psro.join_hosts(*explicit)
    try:
        yield
    except Exception as error:
        # An ordinary exit would wait for the other processes, which may be stuck or gone.
        os._exit(error.exit_code if isinstance(error, typer.Exit) else report_error(error))


def evaluate(
    folder: Folder,
    overrides: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[KEY=VALUE]...", help="Such as oracle.episodes=1e6 or held_out=runs/other."
        ),
    ] = None,
    iteration: Iteration = None,
    lower_bound: Annotated[
        bool | None,
        typer.Option(help="Train fresh responders; by default, if the game has no tree."),
    ] = None,
    as_json: AsJson = False,
    trust_code: TrustCode = False,
) -> None:
    """Measure a run's answer from its stored policies.

    Examples:
      psro eval runs/mine
      psro eval runs/mine --iteration 10 --json
      psro eval runs/mine held_out=runs/other
    """
    from psro.folders import trust
    from psro.printing import readable
    from psro.using import evaluating

    settings = parse(overrides)
    with keeping_stdout_clean(), trust.give_consent(trust_code):
        metrics = evaluating.measure(folder, iteration, None, lower_bound, settings)
    width = 2 + max(map(len, metrics))
    lines = (f"{key:<{width}}{readable(value)}" for key, value in metrics.items())
    print(json.dumps(metrics) if as_json else "\n".join(lines))


def export(
    folder: Folder,
    format: Annotated[
        str, typer.Option(metavar="openspiel|safetensors", help="The file's format.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")],
    iteration: Iteration = None,
    trust_code: TrustCode = False,
) -> None:
    """Write a run's answer to one file.

    Examples:
      psro export runs/mine --format openspiel --out policy.json
      psro export runs/mine --format safetensors --out policy.safetensors
    """
    psro.export(folder, out, format, iteration, trust_code=trust_code)
    print(f"Wrote {printable(str(out))}")
