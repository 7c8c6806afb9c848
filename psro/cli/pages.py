"""Help pages. A command's docstring ends with `Examples:`, whose lines are shown as written."""

import inspect
import re
from typing import Any

from typer.core import TyperCommand, TyperGroup

from psro.errors import ending_with_the_reader

EXAMPLES = re.compile(r"\n\n(?:\x08\n)?Examples?:[\s\x08]*")


class _WithExamples:
    def __init__(self, *arguments: Any, **settings: Any) -> None:
        settings["help"], *rest = EXAMPLES.split(inspect.cleandoc(settings.get("help") or ""))
        self.examples = [line.strip() for part in rest for line in part.splitlines()]
        super().__init__(*arguments, **settings)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        if self.examples:
            with formatter.section("Examples"):
                formatter.write("".join(f"  {line}\n" for line in self.examples))


class Command(_WithExamples, TyperCommand):
    """Without the braces and the Python types that Typer adds to each metavar."""

    def get_short_help_str(self, limit: int = 45) -> str:
        return super().get_short_help_str(200)  # wrapped rather than cut

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (p for p in self.params if p.param_type_name == "argument")
        return [*map(_usage, arguments), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        for kind in ("argument", "option"):
            own = [p for p in self.get_params(ctx) if p.param_type_name == kind]
            rows = [
                (_usage(p) if kind == "argument" else row[0], row[1])
                for p in own
                if (row := p.get_help_record(ctx))
            ]
            if rows:
                with formatter.section(f"{kind.title()}s"):
                    formatter.write_dl(rows)


def _usage(argument: Any) -> str:
    name: str = argument.metavar or argument.name.upper()
    if name.endswith(("]", "...")):
        return name
    return (name if argument.required else f"[{name}]") + "..." * (argument.nargs == -1)


class Group(_WithExamples, TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        with ending_with_the_reader():
            return super().invoke(ctx)
