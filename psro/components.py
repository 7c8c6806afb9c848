"""From a config's names to objects. A user's component takes the same path as a built-in one."""

import dataclasses
import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_jsonable_python

from psro.config import SLOTS, Config, Section, check, merge
from psro.errors import InputError, SaveError, as_input_errors, unknown
from psro.naming import names, signatures
from psro.naming.names import OBJECT, import_object, peer_game, table_file
from psro.registry import BUILT_IN, TABLE_GAME, TREE_GAME

# A function named in these roles is the component itself, and takes this many arguments before
# its settings. Elsewhere it makes the component, as a class does.
CALL_ARGUMENTS = {
    "metasolver": 2,
    "oracle": 1,
    "rating": 1,
    "policy": 1,
    "callback": 1,
    "learner": 2,
}
# A class in these roles is made for one run, which it takes before its settings.
MADE_FOR_A_RUN = ("method", "callback")


def role_of(slot: str) -> str:
    return slot.rpartition(".")[2].removeprefix("eval_")


def configure(*layers: Mapping[str, Any]) -> tuple[Config, dict[str, Any]]:
    """The config that `layers` come to, and the components that they pass as objects."""
    tree, objects = take_objects(merge(*layers))
    return check(tree), objects


def take_objects(tree: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Replace components passed as objects by sections. Gives the config and the objects."""
    tree, objects = dict(tree), {}
    if callable(tree.get("callback")):  # it changes no result, so a resume can do without it
        objects["callback"] = tree.pop("callback")
    for slot in SLOTS:
        given = tree.get(slot)
        if isinstance(given, Mapping | str | list | int | float | None):
            continue
        kind = given if signatures.is_maker(given) else type(given)
        built_in = [
            name
            for name, path in BUILT_IN[role_of(slot)].items()
            if kind.__module__.startswith("psro.") and import_object(path) is kind
        ]
        if built_in:
            keys = () if given is kind else signatures.parameters(kind)
            tree[slot] = {"name": built_in[0], **{key: getattr(given, key) for key in keys}}
        else:
            objects[slot] = given
            tree[slot] = {"name": OBJECT + kind.__qualname__, **_plain_fields(given)}
    return tree, objects


def _plain_fields(given: Any) -> dict[str, Any]:
    """What a config can record of an object, so that resume notices a different one."""
    fields = dataclasses.fields(given) if dataclasses.is_dataclass(given) else ()
    values = {x.name: getattr(given, x.name, None) for x in fields if x.name != "name"}
    return {key: value for key, value in values.items() if isinstance(value, int | float | str)}


def resolve(slot: str, section: Section, given: Any = None) -> tuple[Section, Callable[..., Any]]:
    """Check a section. Gives it with every default filled in, and a maker of its component."""
    name, role = str(section["name"]), role_of(slot)
    if name.startswith(OBJECT):
        if given is None:
            raise InputError(
                f"this run's {slot} was a Python {name}; pass it again, as in "
                f"psro.resume(folder, {slot}=...) or psro.load(folder, {slot}=...)"
            )
        values = signatures.check(given, _taken(role, given), {}, f"{slot}.")
        return section, partial(_make, role, name, given, values)

    leading: list[Any] = []
    if role == "env" and (path := table_file(name)):
        reader = TREE_GAME if path.suffix.lower() == ".efg" else TABLE_GAME
        name, target = names.make_absolute(name), import_object(reader)
        leading = [names.locate_table(str(section["name"]))]
    elif role == "env" and (found := peer_game(name)):
        name, (peer, *leading) = ":".join(found), found
        target = import_object(f"psro.envs.adapters.{peer}:{peer}_game")
    else:
        name, target = find(slot, name)
    settings = {key: value for key, value in section.items() if key != "name"}
    values = signatures.check(target, _taken(role, target) + len(leading), settings, f"{slot}.")
    recorded = dict(values)
    if role == "method" and hasattr(target, "record"):  # it has components among its settings
        recorded |= target.record(values)
    if getattr(target, "takes_network", False) and values["network"] is not None:
        recorded["network"], values["network"] = _network(f"{slot}.network", values["network"])
    try:
        plain = to_jsonable_python(recorded, inf_nan_mode="strings", fallback=lambda x: x.tolist())
    except PydanticSerializationError, AttributeError:
        raise InputError(f"the settings of {slot} must be numbers, text or lists") from None
    return {"name": name, **plain}, partial(_make, role, name, target, values, *leading)


def named(slot: str, section: Section) -> Any:
    """The class or function that a section names; None for an object that is not at hand."""
    return None if section["name"].startswith(OBJECT) else find(slot, section["name"])[1]


def _network(slot: str, given: Any) -> tuple[Section, Any]:
    """A network's section and the network, from a name, a section or an object."""
    from psro.naming import architectures  # it loads JAX, which solving a table does not need

    if isinstance(given, str | Mapping):
        section = {"name": given} if isinstance(given, str) else {"name": "mlp", **given}
    else:
        try:
            described = dict(architectures.describe(given() if inspect.isclass(given) else given))
        except (SaveError, TypeError) as error:
            raise InputError(f"{slot}: {error}") from None
        section = {"name": described.pop("network"), **described.get("settings", described)}
    section, make = resolve(slot, section)
    settings = {key: value for key, value in section.items() if key != "name"}
    with as_input_errors(f"{slot}: "):
        built_in = section["name"] in BUILT_IN["network"]
        return section, make() if built_in else architectures.named(section["name"], settings)


def with_defaults(config: Mapping[str, Any]) -> dict[str, Any]:
    """A recorded config, with the defaults of the settings that later releases have added."""
    added = {key: x for key, x in Config(env={}).recorded().items() if key not in SLOTS}
    sections = {slot: _filled(role_of(slot), config[slot]) for slot in SLOTS if config.get(slot)}
    return {**added, **config, **sections}


def _filled(role: str, section: Section) -> Section:
    if section.get("name") not in BUILT_IN[role]:
        return section
    target = find(role, section["name"])[1]
    known = signatures.parameters(target, _taken(role, target))
    defaults = {key: p.default for key, p in known.items() if key not in section}
    filled: Section = section | to_jsonable_python(defaults, serialize_unknown=True)
    if isinstance(filled.get("network"), dict):
        filled["network"] = _filled("network", filled["network"])
    return filled


def build(role: str, given: Any, settings: Mapping[str, Any], also: Iterable[str] = ()) -> Any:
    """A component outside a run, from a name or an object. `also` are other keys in use."""
    name, target = find(role, given) if isinstance(given, str) else ("object", given)
    return _make(
        role, name, target, signatures.check(target, _taken(role, target), settings, "", also)
    )


def find(slot: str, name: str) -> tuple[str, Any]:
    """The name as a run records it, and what it names."""
    built_in = BUILT_IN.get(role_of(slot), {})
    if name.lower() in built_in:
        return name.lower(), import_object(built_in[name.lower()])
    if ":" not in name and not built_in:
        raise InputError(
            f"name the {slot} as file.py:Object or package.module:Object, not '{name}'"
        )
    if ":" not in name:
        raise unknown(slot, name, built_in)
    name = names.make_absolute(name) if names.is_import_path(name) else name
    return name, import_object(name)


def _taken(role: str, target: Any) -> int:
    """How many of `target`'s parameters psro fills in, ahead of the settings."""
    if role in MADE_FOR_A_RUN:
        return 1
    return CALL_ARGUMENTS.get(role, 0) if inspect.isroutine(target) else 0


def _make(role: str, name: str, target: Any, values: Mapping[str, Any], *leading: Any) -> Any:
    if not signatures.is_maker(target):
        return target
    if inspect.isroutine(target) and role in CALL_ARGUMENTS:
        bound = partial(target, **values)
        vars(bound).update(vars(target))  # such as `needs_tree`
        return bound
    with (
        as_input_errors(f"{role} {name}: "),
        names.activate(name) if role == "env" else nullcontext(),
    ):
        return target(*leading, **values)


def settings_model(role: str, target: Any) -> type[BaseModel]:
    return signatures.model(target, _taken(role, target))
