"""`check`, `list` and `schema`."""

import json
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

import typer

from psro import catalogue
from psro.cli.options import (
    parse,
)
from psro.errors import InputError, printable, unknown


def check(
    game: Annotated[str, typer.Argument(metavar="GAME", help="A name, as for env=.")],
    settings: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="The game's parameters.")
    ] = None,
) -> None:
    """Say what is wrong with a game. The exit status is 1 if it has a fault.

    Examples:
      psro check my_game.py:MyGame
      psro check goofspiel num_cards=4
    """
    from psro import components, envs

    given = {key.removeprefix("env."): x for key, x in parse(settings).items()}
    env = components.resolve("env", {**given, "name": game})[1]()
    findings = _findings(env)
    for finding in findings:
        print(f"{type(finding).__name__.lower()}: {printable(finding)}")
    if any(isinstance(finding, envs.Fault) for finding in findings):
        raise typer.Exit(1)
    print("No fault found.")


def _findings(env: Any) -> Sequence[str]:
    from psro import envs

    if isinstance(env, envs.MarkovGame):
        return [envs.Note("A Markov game checks its tables as it is made. Use method=nash_vi.")]
    if isinstance(env, envs.Simulation):
        return [envs.Note("A simulator was not called; a run checks each payoff that it returns.")]
    return envs.check_mean_field(env) if hasattr(env, "initial_crowd") else envs.check_game(env)


def list_names(
    role: Annotated[
        str | None,
        typer.Argument(metavar="ROLE", help="configs, keys, or a role such as env or oracle."),
    ] = None,
    name: Annotated[
        str | None,
        typer.Argument(metavar="NAME", help="One config or component. It needs no ROLE."),
    ] = None,
) -> None:
    """Show the built-in configs and components, with their settings and defaults.

    Examples:
      psro list
      psro list metasolver
      psro list ppo                # with the values that each setting takes
      psro list configs leduc      # the file itself, to copy and edit
    """
    groups = listed()
    role, name = role and role.lower(), name and name.lower()
    if role in groups:
        groups = {role: groups[role]}
    elif role and name:
        raise unknown("role", role, groups)
    elif role:
        name = role
        if not any(name in names for names in groups.values()):
            error = unknown("role or name", name, {*groups}.union(*groups.values()))
            raise InputError(f"{str(error).partition(' Choices')[0]} Roles: {', '.join(groups)}.")
    if not name:
        parts = [_overview(group, names) for group, names in groups.items()]
    elif not (parts := [_details(x, name, own[name]) for x, own in groups.items() if name in own]):
        raise unknown("name", name, groups[str(role)])
    print("\n\n".join(map("\n".join, parts)))


def listed() -> dict[str, dict[str, Any]]:
    """What `list` can show, by role and name."""
    configs = {name: {"summary": text} for name, text in catalogue.summaries().items()}
    keys = {
        key: {"summary": own.get("description", ""), "settings": catalogue.flat({key: own})}
        for key, own in catalogue.keys().items()
    }
    return {"configs": configs, "keys": keys, **catalogue.roles()}


def _overview(role: str, names: Mapping[str, Any]) -> Iterator[str]:
    yield role
    for name, own in names.items():
        settings = (f"{key}={catalogue.default(x)}" for key, x in own.get("settings", {}).items())
        yield from _wrap(name, own["summary"])
        yield from _wrap("", " ".join(settings))


def _details(role: str, name: str, own: Mapping[str, Any]) -> Iterator[str]:
    if role == "configs":
        yield catalogue.configs()[name].read_text().rstrip()
        return
    yield from textwrap.wrap(f"{role} {name}: {own['summary']}", 96)
    pairs = {f"{key}={catalogue.default(x)}": x for key, x in own["settings"].items()}
    for pair, setting in pairs.items():
        yield from _wrap(pair, catalogue.accepted(setting), max(map(len, pairs)))


def _wrap(label: str, text: str, width: int = 22) -> list[str]:
    first, rest = f"  {label:<{width}}  ", " " * (width + 4)
    return textwrap.wrap(
        text, 96, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def schema() -> None:
    """Print the JSON Schema of configs, with which an editor completes and checks them.

    Save it beside a config, and start the config with this line:

    \b
    # yaml-language-server: $schema=psro.schema.json

    Examples:
      psro schema > psro.schema.json
    """
    from psro.cli.schema import config_schema

    print(json.dumps(config_schema(), indent=1))
