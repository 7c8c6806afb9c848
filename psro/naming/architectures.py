"""How configs and run folders name a policy's network."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from psro.errors import SaveError
from psro.naming import isolation, names
from psro.naming.sources import Sources
from psro.oracles import GRU, MLP, Conditioned, Conv, Greedy, Table, Uniform
from psro.oracles.networks import ActorCritic
from psro.oracles.wrappers import Scripted

BUILT_IN: dict[str, Any] = {
    "mlp": MLP,
    "conv": Conv,
    "gru": GRU,
    "actor_critic": ActorCritic,
    "uniform": Uniform,
}
WRAPPERS: dict[str, Any] = {"greedy": Greedy, "conditioned": Conditioned}  # around a `network`

# Networks such as Haiku's cannot tell their own names, so those that were made by name are noted.
_NAMED: dict[Any, dict[str, Any]] = {}
_MADE: list[tuple[tuple[Any, str, Any], Any]] = []  # (target, name, settings), network
_SOURCES: dict[str, Sources] = {}  # by id

# From a user's network's name, its settings and the id of its sources, to the network.
NetworkLoader = Callable[[str, Any, str | None], Any]


def describe(network: Any) -> dict[str, Any]:
    """`network`, the name of the architecture, and what else `make` needs."""
    if isinstance(network, Table):
        return {"network": "table", "features": network.features, "legal": network.legal}
    for name, kind in (BUILT_IN | WRAPPERS).items():
        if type(network) is kind:
            settings = _settings(network)
            inner = {"of": describe(settings.pop("network"))} if name in WRAPPERS else {}
            return {"network": name, **settings, **inner}
    if network in _NAMED:
        return _NAMED[network]
    kind = type(network)
    if not dataclasses.is_dataclass(kind) or "." in kind.__qualname__:
        raise SaveError(
            f"cannot save a policy whose network is a {kind.__qualname__}; make that a Flax module "
            "or a frozen dataclass at the top level of its file, or name it as file.py:Object"
        )
    name = f"{kind.__module__}:{kind.__qualname__}"
    if loaded := isolation.find_loaded(kind.__module__):
        sources: Sources | None = loaded[0].get_sources(loaded[1])
        assert sources
        where = kind.__module__.partition(".")[2] if "/" in sources.entry else sources.origin
        name = f"{where}:{kind.__qualname__}"
    else:
        with names.use_copies({}):
            sources = names.get_sources(name)
    return _record(network, name, _settings(network), sources)


def make(described: Mapping[str, Any], load_network: NetworkLoader) -> Any:
    """The network that `describe` named. `load_network` makes those that are not built in."""
    rest = {key: value for key, value in described.items() if key != "params"}
    name = rest.pop("network")
    if name in WRAPPERS:
        return WRAPPERS[name](network=make(rest.pop("of"), load_network), **_hashable(rest))
    if name in BUILT_IN:
        return BUILT_IN[name](**_hashable(rest))
    return load_network(name, rest["settings"], rest.get("source"))


def named(name: str, settings: Mapping[str, Any] | None) -> Any:
    """The network of that name, or what it makes from `settings`. With None, it is a script."""
    target, sources = names.import_object(name), names.get_sources(name)
    settings = settings and _hashable(settings)
    # Equal names must give one network, or none would be stacked.
    for made_from, network in _MADE:
        if made_from[0] is target and made_from[1:] == (name, settings):
            return network
    if settings is None:
        network = Scripted(target)
    else:
        network = target(**settings) if callable(target) else target
    _MADE.append(((target, name, settings), network))
    _record(network, name, settings, sources)
    return network


def _record(network: Any, name: str, settings: Any, sources: Sources | None) -> dict[str, Any]:
    if sources:
        _SOURCES[sources.id] = sources
    _NAMED[network] = {"network": name, "settings": settings, "source": sources and sources.id}
    return _NAMED[network]


def get_user_code(network: Any) -> tuple[str, Any, Sources | None] | None:
    """The name, settings and sources of `network`, or of the one it wraps, unless built in."""
    described = describe(network)
    while "of" in described:
        described = described["of"]
    if "source" not in described:
        return None
    return described["network"], described["settings"], _SOURCES.get(described["source"])


def _settings(network: Any) -> dict[str, Any]:
    fields = dataclasses.fields(network)
    keys = [f.name for f in fields if f.init and f.name not in ("parent", "name")]  # Flax's own
    return {key: getattr(network, key) for key in keys}


def _hashable(settings: Mapping[str, Any]) -> dict[str, Any]:
    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    return {key: frozen(value) for key, value in settings.items()}
