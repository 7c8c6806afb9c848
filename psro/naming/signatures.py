"""A component's settings are its keyword parameters, checked against their annotations."""

import dataclasses
import inspect
from annotationlib import Format
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, create_model

from psro.config import Settings, validate


def is_maker(target: Any) -> bool:
    return inspect.isclass(target) or inspect.isroutine(target)


def parameters(target: Any, skip: int = 0) -> dict[str, inspect.Parameter]:
    """The parameters of a class or function, after the first `skip`. An instance has none."""
    if not is_maker(target):
        return {}
    found = list(inspect.signature(target, annotation_format=Format.FORWARDREF).parameters.items())
    flax = ("parent", "name") if hasattr(target, "init_with_output") else ()
    return {key: parameter for key, parameter in found[skip:] if key not in flax}


def check(
    target: Any, skip: int, settings: Mapping[str, Any], prefix: str, also: Iterable[str] = ()
) -> dict[str, Any]:
    """`settings` with their types settled and the defaults filled in.

    `also` are other keys that the user might have meant.
    """
    fields = model(target if is_maker(target) else None, skip)
    checked = validate(fields, settings, prefix, also)
    values = {name.removeprefix("setting_"): getattr(checked, name) for name in fields.model_fields}
    return values | (checked.model_extra or {})


@lru_cache(64)
def model(target: Any, skip: int) -> type[BaseModel]:
    """The settings of a class or function as pydantic's fields, under their aliases."""
    found = parameters(target, skip)
    plain_class = inspect.isclass(target) and not dataclasses.is_dataclass(target)
    try:
        hints = (
            get_type_hints(target.__init__ if plain_class else target, include_extras=True)
            if found
            else {}
        )
    except NameError:  # annotations that only a type checker can resolve
        hints = {}
    # Aliases, so that a setting may share its name with an attribute of pydantic's models.
    fields: dict[str, Any] = {
        f"setting_{key}": (
            hints.get(key, Any),
            Field(... if p.default is p.empty else p.default, alias=key),
        )
        for key, p in found.items()
        if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }
    open_ended = any(p.kind is p.VAR_KEYWORD for p in found.values())
    rules = Settings.model_config | ConfigDict(extra="allow" if open_ended else "forbid")
    return create_model("Settings", __config__=rules, **fields)
