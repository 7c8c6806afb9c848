"""The JSON Schema of a config file, for editors."""

import re
from collections.abc import Mapping
from typing import Any

from psro import catalogue
from psro.catalogue import Setting

Schema = dict[str, Any]

NULL = {"type": "null"}
# A name with a colon, a path, or what a run records of a Python object.
USERS_NAME = {"type": "string", "pattern": r"[:./\\]|^object "}


def config_schema() -> Schema:
    keys = catalogue.keys()
    dotted = {key: inner for key, setting in keys.items() if (inner := _inner_keys(setting))}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A psro config",
        **_object(keys),
        "patternProperties": {rf"^{key}\.": {} for key in dotted},
        "allOf": [_dotted(key, inner) for key, inner in dotted.items()],
    }


def _object(settings: Mapping[str, Setting]) -> Schema:
    properties = {key: _value(setting) for key, setting in settings.items()}
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _value(setting: Setting) -> Schema:
    notes = {key: setting[key] for key in ("description", "default") if key in setting}
    if "role" in setting:
        return notes | _section(setting)
    if role := setting.get("items", {}).get("role"):
        name = {"anyOf": [*_names(role), {"type": "string"}]}  # a run folder may have any name
        return notes | {"anyOf": [{**setting, "items": name}, name, NULL]}
    if "properties" in setting:
        return notes | _object(setting["properties"]) | {"type": ["object", "null"]}
    return dict(setting)


def _names(role: str) -> list[Schema]:
    components = catalogue.roles().get(role, {})
    return [{"const": name, "description": x["summary"]} for name, x in components.items()]


def _section(setting: Setting) -> Schema:
    """A name alone, or keys that depend on the name. A user's component may have any."""
    role, name = setting["role"], {"anyOf": [*_names(setting["role"]), USERS_NAME]}
    cases = [
        {
            "if": {
                "type": "object",
                "properties": {"name": {"const": given}},
                "required": [] if given == catalogue.unnamed(setting) else ["name"],
            },
            "then": _object({"name": {}, **component["settings"]}),
        }
        for given, component in catalogue.roles().get(role, {}).items()
    ]
    forms = [*name["anyOf"], {"type": "object", "properties": {"name": name}}]
    forms += [NULL] if setting.get("default", "") is None else []
    return {"anyOf": forms, **({"allOf": cases} if cases else {})}


def _inner_keys(setting: Setting) -> set[str]:
    if "role" not in setting:
        return set(setting.get("properties", ()))
    components = catalogue.roles().get(setting["role"], {}).values()
    return {"name"}.union(*(component["settings"] for component in components))


def _dotted(key: str, inner: set[str]) -> Schema:
    """`oracle.lr: 0.1` needs a built-in oracle that has an `lr`, unless the oracle is a user's."""
    named = {"type": "object", "required": ["name"], "properties": {"name": USERS_NAME}}
    users = [
        {"required": [key], "properties": {key: {"anyOf": [USERS_NAME, named]}}},
        {"required": [f"{key}.name"], "properties": {f"{key}.name": USERS_NAME}},
    ]
    others = rf"^{key}\.(?!({'|'.join(map(re.escape, sorted(inner)))})(\.|$))"
    return {"if": {"anyOf": users}, "else": {"patternProperties": {others: False}}}
