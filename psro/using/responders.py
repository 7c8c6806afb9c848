"""Selects the learner that computes approximate best responses in an evaluation.

Unless the caller names another, it is the built-in `ppo` or `dqn`. A user's own learner never
evaluates its own run: the weaker it was, the less exploitable its result would appear.
"""

import inspect
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

from pydantic_core import to_jsonable_python

from psro import components
from psro import config as configs
from psro.errors import InputError
from psro.folders.runs import Stored
from psro.mixture import Mixture
from psro.naming import architectures
from psro.oracles import GRU, MLP, Conditioned, Conv, Greedy, Learner
from psro.oracles.policies import memory_size
from psro.running.assembly import check_oracle

if TYPE_CHECKING:
    from psro.oracles.neural import Neural

STORED_KEY = "oracle.network"  # the one key of a run's config that a responder imports
RESPONDER_STEPS = 8_000_000  # unless the run's own responses were longer
# A recorded section with these keys is that of a built-in learner, or of a subclass of one.
NEURAL_KEYS = {"episodes", "growth", "inherit", "lanes", "block", "minibatch", "max_grad_norm"}


def build_responder(stored: Stored, overrides: Mapping[str, Any], given: Any = None) -> Learner:
    """The responder for `stored`. `overrides` are `oracle` keys; `given` is an oracle object."""
    from psro.oracles.neural import Neural  # optax is slow to import

    recorded, mixture = stored.config.get("oracle", {}), stored.answer
    section = configs.merge({"oracle": _select_settings(recorded)}, overrides)["oracle"]
    learner = components.resolve("oracle", section, given)[1]()
    if not isinstance(learner, Neural):
        raise InputError("the responders must learn from play; use oracle=ppo or oracle=dqn")
    specified = set(configs.merge(overrides)["oracle"])
    # A subclass, an object or an export may have an architecture that the config does not record.
    is_recorded = section["name"] == recorded.get("name") and "hidden" in section
    if not (is_recorded or given or learner.network or specified & {"network", "hidden"}):
        learner = _copy_architecture(learner, mixture, widen=not recorded.keys() >= NEURAL_KEYS)
    learner = replace(learner, **learner.settled(mixture.env, remembers=mixture.has_tree))
    check_oracle(learner, mixture.env)
    if "episodes" in specified:
        return learner
    metrics, length = stored.metrics, mixture.env.max_steps
    if metrics.get("episodes"):
        length = max(metrics["steps"] / metrics["episodes"], 1)
    episodes = max(4 * learner.budget(metrics["iteration"]), int(RESPONDER_STEPS / length))
    return replace(learner, episodes=episodes)


def describe_responder(learner: Any) -> dict[str, Any]:
    """The metrics that identify a neural `learner`. Settings at their defaults are left out."""
    network = dict(architectures.describe(learner.trained))
    network_name = network.pop("network")
    settings = {
        field.name: value
        for field in fields(learner)
        if field.name not in ("network", "hidden", "episodes")
        and (value := getattr(learner, field.name)) != field.default
    }
    name, module = type(learner).__name__, type(learner).__module__
    description = {
        "responder": name.lower() if module == f"psro.oracles.{name.lower()}" else name,
        "responder_network": {"name": network_name, **network.get("settings", network)},
        "responder_settings": settings,
    }
    return dict(to_jsonable_python(description, serialize_unknown=True))


def _select_settings(recorded: Mapping[str, Any]) -> dict[str, Any]:
    """The built-in learner's section with the settings of the run's `recorded` oracle.

    They suit the game. `newest` and `final_*` are reset, so that the responder plays against the
    evaluated mixture alone, and anneals in full.
    """
    if not recorded.keys() >= NEURAL_KEYS:
        return {"name": "ppo"}
    name = "dqn" if "replay" in recorded and "gae_lambda" not in recorded else "ppo"
    keys = inspect.signature(components.find("oracle", name)[1]).parameters
    kept = [key for key in keys if key != "newest" and not key.startswith("final_")]
    return {"name": name, **{key: recorded[key] for key in kept if key in recorded}}


def _copy_architecture(learner: Neural, mixture: Mixture, widen: bool) -> Neural:
    """`learner` with the architecture of the newest member; a recurrent one takes precedence.

    With `widen`, a built-in architecture has at least its default size, so that a small distilled
    network is not evaluated by an equally small responder.
    """
    networks = [_unwrap(x.network) for members in mixture.populations for x in reversed(members)]
    for network in sorted(dict.fromkeys(networks), key=lambda x: not memory_size(x)):
        if hasattr(network, "init"):
            candidate = _set_network(learner, _widen_network(network) if widen else network)
            try:
                check_oracle(candidate, mixture.env)
            except InputError:  # for example, it has no value head
                pass
            else:
                return candidate
        if memory_size(network):
            return _set_network(learner, GRU())
    return learner


def _set_network(learner: Neural, network: Any) -> Neural:
    return replace(learner, network=network, hidden=MLP.hidden)


def _unwrap(network: Any) -> Any:
    return _unwrap(network.network) if isinstance(network, Greedy | Conditioned) else network


def _widen_network(network: Any) -> Any:
    if type(network) not in (MLP, Conv, GRU):
        return network
    default = type(network)()
    sizes = {
        key: max(getattr(network, key), getattr(default, key), key=lambda x: min(x, default=0))
        for key in ("hidden", "channels")
        if hasattr(network, key)
    }
    if memory_size(network):
        sizes["memory_size"] = max(network.memory_size, GRU.memory_size)
    return network.clone(**sizes)
