"""Writes psro/catalogue.json and docs/reference.md from the types.

After changing a component, a setting or a built-in config: scripts/run python scripts/reference.py
"""

import inspect
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from psro import catalogue, components, config, registry
from psro.naming.names import import_object
from psro.tables import Options
from psro.tables.rating import Bootstrap

ROOT = Path(__file__).parent.parent
INTRODUCTION = """\
# Config reference

<!-- scripts/reference.py writes this page from the types. -->

Every key, built-in config and component. [Configs](config.md) says how to write and override \
them, and links to the pages that explain each setting. `psro list NAME` shows the same in the \
terminal. A component may refuse more than its types do, as a game does with a size that it lacks.
"""


class Generator(GenerateJsonSchema):
    def float_schema(self, schema: Any) -> Any:
        number = super().float_schema(schema)
        if schema.get("allow_inf_nan"):  # as typed, and as a run records it
            return {"anyOf": [number, {"enum": ["inf", "Infinity"]}]}
        return number

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Any:
        return {}  # a type that only Python can pass

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def settings_of(model: type[BaseModel]) -> dict[str, Any]:
    schema = model.model_json_schema(schema_generator=Generator)

    def inline(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(inline, node))
        if not isinstance(node, dict):
            return node
        node = dict(node)
        if "$ref" in node:
            node = schema["$defs"][node.pop("$ref").rpartition("/")[2]] | node
            node.pop("title", None)
        if "const" in node:
            node["enum"] = [node.pop("const")]
        node = {key: inline(value) for key, value in node.items()}
        if {} in node.get("anyOf", ()):  # such as ArrayLike, whose members vary with NumPy
            del node["anyOf"]
        return node

    return inline(schema["properties"])


def config_keys() -> dict[str, Any]:
    keys = settings_of(config.Config)
    for key in config.SECTIONS:
        own = keys[key]
        keys[key] = {"role": components.role_of(key), "description": own["description"]}
        if "default" in own:
            keys[key]["default"] = own["default"] and own["default"]["name"]
    for key in ("start", "held_out"):
        keys[key]["items"] = {"role": "policy"}
    return keys


def component(role: str, path: str) -> dict[str, Any]:
    target = import_object(path)
    settings = settings_of(components.settings_model(role, target))
    if getattr(target, "takes_network", False):
        settings["network"] = {"role": "network", "default": None, "unnamed": "mlp"}
    summary = " ".join((inspect.getdoc(target) or "").split("\n\n")[0].split())
    return {"summary": summary, "settings": settings}


def entries() -> dict[str, Any]:
    keys = {"table": settings_of(Options), "bootstrap": settings_of(Bootstrap)}
    roles = {
        role: {name: component(role, path) for name, path in names.items()}
        for role, names in registry.BUILT_IN.items()
    }
    return {"keys": {"config": config_keys(), **keys}, "roles": roles}


def rows(settings: Mapping[str, Any]) -> Iterator[list[str]]:
    for key, setting in catalogue.flat(settings).items():
        cells = [f"`{key}`", f"`{catalogue.default(setting)}`"]
        yield [*cells, catalogue.accepted(setting), setting.get("description", "")]


def table(header: str, body: list[list[str]]) -> str:
    """Without a last column that is empty."""
    width = len(body[0]) - (not any(row[-1] for row in body))
    lines = [header.split()[:width], ["---"] * width, *(row[:width] for row in body)]
    escaped = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in escaped)


def page(found: Mapping[str, Any]) -> Iterator[str]:
    header = "Key Default Takes Meaning"
    yield INTRODUCTION
    yield "## Keys\n"
    yield table(header, list(rows(found["keys"]["config"])))
    yield "## Built-in configs\n"
    yield table("Name Runs", [[f"`{name}`", text] for name, text in catalogue.summaries().items()])
    for role, names in found["roles"].items():
        yield f"## `{role}`\n"
        if not any(own["settings"] for own in names.values()):
            yield table("Name Is", [[f"`{name}`", own["summary"]] for name, own in names.items()])
            continue
        for name, own in names.items():
            yield f"### {role} `{name}`\n\n{own['summary']}\n"
            if own["settings"]:
                yield table(header, list(rows(own["settings"])))


def files() -> dict[Path, str]:
    found = entries()
    # A line per setting, for the sake of diffs.
    data = re.sub(r"\n {6,}|\n {5}(?=[]}])", "", json.dumps(found, indent=1))
    return {
        ROOT / "psro/catalogue.json": data + "\n",
        ROOT / "docs/reference.md": "\n".join(page(found)),
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
