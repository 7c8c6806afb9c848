"""`play`, `versus` and `distil`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import psro
from psro.cli.options import (
    AsCsv,
    AsJson,
    Iteration,
    TrustCode,
    check_one_format,
    keeping_stdout_clean,
    names_and_settings,
    parse,
)
from psro.errors import InputError, printable, unknown

Source = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder, or an export.")]


def play(
    source: Source,
    seat: Annotated[int | None, typer.Option(help="Your seat; by default 0.")] = None,
    episodes: Annotated[int | None, typer.Option(help="By default 10; q quits sooner.")] = None,
    seed: Annotated[int | None, typer.Option(help="By default a new one each time.")] = None,
    gif: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Record one episode. Without --seat, the mixture plays itself."
        ),
    ] = None,
    iteration: Iteration = None,
    trust_code: TrustCode = False,
) -> None:
    """Play against a run's answer in the terminal.

    Examples:
      psro play runs/leduc --seat 1
    """
    psro.play(source, seat, episodes, seed, gif=gif, iteration=iteration, trust_code=trust_code)


def versus(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="SIDE SIDE... [env=GAME]",
            help="Run folders, exports or policies such as uniform. With no run, name the game.",
        ),
    ],
    episodes: Annotated[int | None, typer.Option(help="Of each pairing, in each seat.")] = None,
    seed: int = 0,
    confidence: Annotated[float, typer.Option(help="Of the intervals.")] = 0.95,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    trust_code: TrustCode = False,
) -> None:
    """Play runs against each other over all seats, with confidence intervals.

    Examples:
      psro versus runs/a runs/b uniform
      psro versus runs/a runs/b runs/c --csv > results.csv
    """
    from psro.config import among, merge

    check_one_format(as_json, as_csv)
    sides, settings = names_and_settings(words)
    for key in settings:
        if not among(key, ["env"]):
            raise InputError(f"{unknown('key', key, ['env'])} Options are written as --seed 1")
    if (env := merge(settings).get("env")) and "name" not in env:
        raise InputError("name the game too, as in env=kuhn_poker")
    with keeping_stdout_clean():
        result = psro.versus(sides, episodes, seed, confidence, env=env, trust_code=trust_code)
    if as_csv:
        print(result.to_csv(), end="")
    else:
        print(json.dumps(result.to_dict()) if as_json else result)


def distil(
    source: Source,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The safetensors export to write.")],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=VALUE]...", help="Such as episodes=4e6, network=gru, seed=1."),
    ] = None,
    iteration: Iteration = None,
    lower_bound: Annotated[
        bool, typer.Option("--lower-bound", help="Train fresh responders against both.")
    ] = False,
    as_json: AsJson = False,
    trust_code: TrustCode = False,
) -> None:
    """Teach one network to play as a run's mixture does, and say what that costs.

    Examples:
      psro distil runs/leduc --out one.safetensors
      psro distill runs/leduc episodes=4e6 --out one.safetensors    # either spelling
    """
    from psro.folders import trust
    from psro.using import distillation

    settings = parse(overrides)
    seed = settings.pop("seed", 0)
    with keeping_stdout_clean(), trust.give_consent(trust_code):
        report = distillation.teach(source, out, iteration, None, seed, lower_bound, settings)
    print(json.dumps(report) if as_json else f"{_text(report)}\n\nWrote {printable(str(out))}")


def _text(report: dict[str, Any]) -> str:
    from psro.printing import aligned, readable

    before, after = report["mixture"], report["distilled"]
    rows = [[key, readable(before[key], 4), readable(after[key], 4)] for key in after]
    rest = [f"{key} {readable(x, 4)}" for key, x in report.items() if not isinstance(x, dict)]
    return "\n".join([aligned(["", "mixture", "distilled"], rows, 0), "", *rest])
