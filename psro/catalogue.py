"""The built-in configs, keys and components, known without the wait for importing them.

`scripts/reference.py` writes catalogue.json from the types. A *setting* is a JSON Schema, or has a
`role` if it names a component, whose own settings then follow it.
"""

import json
from collections.abc import Mapping
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

Setting = Mapping[str, Any]

PATH = Path(__file__).with_name("catalogue.json")


@cache
def _read() -> Any:
    return json.loads(PATH.read_bytes())


def configs() -> dict[str, Path]:
    folder = Path(str(resources.files("psro.configs")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def summaries() -> dict[str, str]:
    """The first line of each built-in config."""
    return {k: x.read_text().splitlines()[0].removeprefix("# ") for k, x in configs().items()}


def keys(of: str = "config") -> dict[str, Setting]:
    """The keys of a `config`, those that read a `table`, or those of a rating's `bootstrap`."""
    return dict(_read()["keys"][of])


def roles() -> dict[str, dict[str, Any]]:
    """Each component's `summary` and `settings`, by role and name."""
    return dict(_read()["roles"])


def settings(role: str, name: Any) -> dict[str, Setting]:
    """A built-in component's. Nothing is known of any other."""
    return dict(roles().get(role, {}).get(str(name).lower(), {}).get("settings", {}))


def unnamed(setting: Setting) -> Any:
    """The component of a section that has settings and no name."""
    return setting.get("default") or setting.get("unnamed")


def flat(nested: Mapping[str, Setting], prefix: str = "") -> dict[str, Setting]:
    """Under dotted keys."""
    found: dict[str, Setting] = {}
    for key, setting in nested.items():
        inner = setting.get("properties")
        found |= flat(inner, f"{prefix}{key}.") if inner else {prefix + key: setting}
    return found


def choices(setting: Setting) -> list[str]:
    """The values that can be listed, as a user would type them."""
    found = list(roles().get(setting.get("role", ""), ())) + list(setting.get("enum", ()))
    found += {"boolean": ["true", "false"], "null": ["null"]}.get(setting.get("type", ""), [])
    inner = [*setting.get("anyOf", ()), setting.get("items")]
    return [*map(typed, found), *(x for part in inner if part for x in choices(part))]


def default(setting: Setting) -> str:
    return typed(setting["default"]) if "default" in setting else "(required)"


def typed(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def accepted(setting: Setting) -> str:
    """What a setting may be, in words."""
    if "role" in setting:
        return f"{setting['role']} name"
    if "anyOf" in setting:
        return " or ".join(map(accepted, setting["anyOf"]))
    if "enum" in setting:
        return " or ".join(map(typed, setting["enum"]))
    if (kind := setting.get("type", "anything")) == "array":
        return f"list of ({accepted(setting['items'])})" if setting.get("items") else "list"
    signs = {"minimum": ">=", "exclusiveMinimum": ">", "maximum": "<=", "exclusiveMaximum": "<"}
    bounds = ", ".join(f"{sign} {setting[key]:,}" for key, sign in signs.items() if key in setting)
    if "minimum" in setting and "maximum" in setting:
        bounds = f"from {setting['minimum']:,} to {setting['maximum']:,}"
    words = {"boolean": "true or false", "string": "text", "object": "keys and values"}
    return f"{words.get(kind, kind)} {bounds}".rstrip()
