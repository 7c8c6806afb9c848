"""Configs: reading, overriding and checking them. Nothing here imports JAX."""

import copy
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, get_args

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from psro.catalogue import configs as built_in
from psro.errors import InputError, unknown

MAX_BYTES = 2**20
MAX_ITERATIONS = 1_000_000
SLOTS = ("env", "method", "metasolver", "eval_metasolver", "oracle", "payoffs")
SECTIONS = (*SLOTS, "callback")  # the keys that name a component
# These two kinds of key leave a run's course as it is.
LIMITS = (
    "iterations",
    "stop.seconds",
    "stop.episodes",
    "stop.total_episodes",
    "stop.total_steps",
    "stop.exploitability",
    "checkpoint.seconds",
)
TRACKERS = ("tensorboard", "callback")

Section = dict[str, Any]  # a component's `name` and its settings
Source = str | os.PathLike[str] | Mapping[str, Any]


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        ser_json_inf_nan="constants",  # or alpha=inf would be recorded as null
    )


class Sampling(Settings):
    """The options of a command that plays episodes."""

    episodes: int | None = Field(default=None, ge=1)
    seed: int = Field(default=0, ge=0)
    confidence: float = Field(default=0.95, gt=0, lt=1)


class Stop(Settings, use_attribute_docstrings=True):
    seconds: float | None = Field(default=None, gt=0)
    """Stop after this much running time."""
    episodes: int | None = Field(default=None, ge=0)
    """Stop at the last iteration within this many training episodes."""
    total_episodes: int | None = Field(default=None, ge=0)
    """Stop at the last iteration within this many episodes of training and payoff games."""
    total_steps: int | None = Field(default=None, ge=0)
    """Stop at the last iteration within this many steps of training, payoff games and lookahead."""
    exploitability: float | None = Field(default=None, ge=0)
    """Stop once the answer is this exploitable, or less."""


class Checkpoint(Settings, use_attribute_docstrings=True):
    seconds: float = Field(default=60, ge=0)
    """The most work that a crash may lose."""


class Devices(Settings, use_attribute_docstrings=True):
    max: int | None = Field(default=None, ge=1)
    """Use at most this many; null is all that JAX sees."""
    cpus: int | None = Field(default=None, ge=1, le=256)
    """With no accelerator, split the CPU into this many."""


class Config(Settings, use_attribute_docstrings=True):
    env: Section
    """The game, and its parameters."""
    method: Section = {"name": "psro"}
    """The training algorithm."""
    metasolver: Section = {"name": "nash"}
    """Chooses the opponents for training."""
    eval_metasolver: Section | None = None
    """Gives the reported answer; null is the same as `metasolver`."""
    oracle: Section = {"name": "ppo"}
    """Finds responses."""
    payoffs: Section = {"name": "auto"}
    """Fills the payoff table."""
    start: list[str] = Field(default=[], max_length=64)
    """The first population, as policies, run folders or exports; empty is uniform play."""
    held_out: list[str] = Field(default=[], max_length=64)
    """Opponents to measure the answer against, named as for `start`."""
    iterations: int | None = Field(default=100, ge=0, le=MAX_ITERATIONS)
    """The last iteration; null is no limit."""
    stop: Stop = Stop()
    """Other limits. The first one reached ends the run."""
    checkpoint: Checkpoint = Checkpoint()
    """When to save."""
    devices: Devices = Devices()
    """Where games are played and networks are trained."""
    tensorboard: bool = False
    """Write live curves into the run folder."""
    callback: Section | None = None
    """Your function or class, which is given each iteration's metrics."""
    seed: int = Field(default=0, ge=0)
    """Every random number of the run derives from it."""

    def to_yaml(self) -> str:
        return OmegaConf.to_yaml(self.recorded())

    def recorded(self) -> dict[str, Any]:
        """As a run keeps it. A part that the method does not use is empty, and is left out."""
        return {key: value for key, value in self.model_dump(mode="json").items() if value != {}}


def read(source: Source) -> dict[str, Any]:
    """The keys of a built-in config, a YAML file or a mapping, unchecked."""
    if isinstance(source, Mapping):
        return dict(source)
    path = Path(source)
    if not path.is_file():
        if str(source) in built_in():
            return read(built_in()[str(source)])
        if (path / "config.yaml").is_file():
            raise InputError(f"{path} is a run folder. To continue it: psro resume {path}")
        if path.suffix or len(path.parts) > 1:
            raise InputError(f"there is no config file {path}")
        raise unknown("config", str(source), built_in())
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than a config may be ({MAX_BYTES:,} bytes)")
    try:
        keys = OmegaConf.to_container(OmegaConf.create(path.read_text(encoding="utf-8-sig")))
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (OSError, yaml.YAMLError, OmegaConfBaseException, RecursionError, AssertionError) as e:
        raise InputError(f"cannot read {path} as YAML: {_one_line(e)}") from None
    if not isinstance(keys, dict):
        raise InputError(f"{path} must hold keys and values, such as 'env: leduc_poker'")
    return {str(key): _beside(value, path.parent) for key, value in keys.items()}


def _beside(value: Any, folder: Path) -> Any:
    """Let a config name a Python file or a table that lies next to it."""
    if isinstance(value, dict):
        keys = ("name", "network", "learner", "opponent")
        return value | {key: _beside(value[key], folder) for key in keys if key in value}
    if isinstance(value, list):
        return [_beside(item, folder) for item in value]
    if isinstance(value, str) and "." in value and os.path.isfile(folder / value.rsplit(":", 1)[0]):
        return str(folder / value)
    return value


def parse_overrides(words: Iterable[str]) -> dict[str, Any]:
    """`key=value` words, with each value read as YAML."""
    overrides = {}
    for word in words:
        key, equals, text = word.partition("=")
        if not (key and equals):
            raise InputError(f"'{word}' is not a setting; write key=value, such as iterations=50")
        try:
            overrides[key] = OmegaConf.to_container(OmegaConf.from_dotlist([f"v={text}"]))["v"]  # type: ignore[call-overload,index]
        except (yaml.YAMLError, OmegaConfBaseException, RecursionError) as error:
            raise InputError(f"cannot read the value of {key}: {_one_line(error)}") from None
    return overrides


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Apply each layer's keys, dotted or nested, over the defaults and the layers before it."""
    tree = {slot: copy.copy(Config.model_fields[slot].default) for slot in SLOTS[1:]}
    for layer in layers:
        # Swaps go first, so that `metasolver.alpha=10 metasolver=alpharank` keeps its alpha.
        for key in sorted(layer, key=lambda key: key.removesuffix(".name").count(".")):
            head, *path = key.split(".")
            value = layer[key]
            for part in reversed(path):
                value = {part: value}
            if head in SECTIONS:
                tree[head] = _swap(tree.get(head), value, whole=not path)
            elif head in ("start", "held_out") and isinstance(
                value, str | os.PathLike | list | None
            ):
                names = value if isinstance(value, list) else [value] if value else []
                tree[head] = [os.fspath(x) if isinstance(x, os.PathLike) else x for x in names]
            elif value is not None or head not in ("stop", "checkpoint", "devices"):
                tree[head] = _update(tree.get(head), value)
            else:
                tree.pop(head, None)
    return tree


def _swap(section: Any, value: Any, whole: bool) -> Any:
    """A new name starts from that component's defaults; other keys change the current one."""
    if isinstance(value, str | os.PathLike):
        return {"name": os.fspath(value)}
    named = isinstance(value, Mapping) and isinstance(section, Mapping) and "name" in value
    if named and (whole or value["name"] != section.get("name")):
        return dict(value)
    return _update(section, value)


def _update(old: Any, new: Any) -> Any:
    if not isinstance(new, Mapping):
        return new
    old = {"name": old} if isinstance(old, str) else old if isinstance(old, Mapping) else {}
    if "name" in old and new.get("name", old["name"]) != old["name"]:
        old = {}
    return {**old, **{key: _update(old.get(key), value) for key, value in new.items()}}


def check(tree: Mapping[str, Any]) -> Config:
    """Check the shape of a merged config. `components` checks each component's settings."""
    config = validate(Config, tree)
    for slot in SECTIONS:
        section = getattr(config, slot)
        if section is not None and not isinstance(section.get("name"), str):
            raise InputError(f"{slot} has no name; set {slot}=NAME ('psro list' shows the names)")
    return config


def validate[Model: BaseModel](
    model: type[Model], given: Mapping[str, Any], prefix: str = "", also: Iterable[str] = ()
) -> Model:
    """Build `model`, or raise an error that names the key as the user would type it."""
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    for key, value in given.items():
        if key not in fields:
            if model.model_config.get("extra") == "allow":
                continue
            raise unknown("key", str(key), [*fields, *also], prefix)
        kind = fields[key].annotation
        if isinstance(kind, type) and issubclass(kind, Settings) and isinstance(value, Mapping):
            validate(kind, value, f"{prefix}{key}.")
        kinds = {kind, *get_args(kind)}
        if isinstance(value, bool) and kinds & {int, float} and bool not in kinds:
            raise InputError(f"{prefix}{key} must be a number, not {str(value).lower()}")
    try:
        return model.model_validate(given)
    except ValidationError as errors:
        error = errors.errors()[0]
        key = prefix + ".".join(map(str, error["loc"]))
        if error["type"] == "missing":
            raise InputError(f"{key} is missing; set {key}=...") from None
        should = error["msg"].replace("Input should", "should").replace("tuple", "list")
        if key in SECTIONS:
            should = "should be a name, or a name with settings"
        raise InputError(f"{key} {should}; got {error['input']!r:.60}") from None


def refuse_unknown(keys: Iterable[str], choices: Collection[str]) -> None:
    """For a command that takes a few keys, and whatever lies below them."""
    for key in keys:
        if not among(key, choices):
            raise unknown("key", key, choices)


def among(key: str, keys: Iterable[str]) -> bool:
    """Whether a dotted key is one of `keys`, or lies below one."""
    return any(f"{key}.".startswith(f"{other}.") for other in keys)


def differences(old: Any, new: Any, key: str = "") -> dict[str, list[Any]]:
    """Dotted keys whose values differ, each with its old and its new value."""
    if old == new:
        return {}
    if not (isinstance(old, dict) and isinstance(new, dict)) or old.get("name") != new.get("name"):
        return {key: [old, new]}
    return {
        dotted: pair
        for name in {**old, **new}
        for dotted, pair in differences(
            old.get(name), new.get(name), f"{key}.{name}".lstrip(".")
        ).items()
    }


def _one_line(error: BaseException) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1}: {error.problem}"
    return (str(error).splitlines() or ["it holds no keys"])[0]
