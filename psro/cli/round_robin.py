"""`round-robin`."""

from pathlib import Path
from typing import Annotated

import typer

from psro.cli.options import (
    AsJson,
    keeping_stdout_clean,
    names_and_settings,
    parse,
)
from psro.errors import printable


def round_robin(
    game: Annotated[
        str,
        typer.Argument(metavar="GAME", help="Such as prisoners_dilemma, or a name as for env=."),
    ],
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="LEARNER... [KEY=VALUE]...",
            help="Such as cmles mine.py:learner '{name: awesome, power: 2}' rounds=1e5 seeds=64.",
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A CSV file of matches, for 'psro rate'.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score learners in a repeated game: optimal, safe, compatible.

    Examples:
      psro round-robin prisoners_dilemma cmles awesome tit_for_tat --out matches.csv
    """
    from psro import printing, tournament
    from psro.config import merge

    names, settings = names_and_settings(words)
    learners = [parse([f"learner={x}"])["learner"] if x.startswith("{") else x for x in names]
    of_game = {key: settings.pop(key) for key in list(settings) if key.startswith("env.")}
    with keeping_stdout_clean():
        result = tournament.play(merge({"env": game}, of_game)["env"], learners, out, settings)
    if as_json:
        print(printing.as_json(result.to_dict()))
        return
    header = ["learner", "criterion", "met", "payoff", "required", "seat", "worst against"]
    rows = [
        [
            name,
            criterion,
            "yes" if score.passed else "no",
            f"{score.payoff:z.4f}",
            f"{score.required:z.4f}",
            str(score.seat),
            score.opponent,
        ]
        for name, scores in result.scores.items()
        for criterion, score in scores.items()
    ]
    print(printing.aligned(header, rows, 0))
    if out:
        print(f"\nWrote {printable(str(out))}. Next:")
        print(f"  {printing.command('rate', out)} --method alpharank")
