"""Policies that a config names: scripted ones, a user's own, or the answer of another run."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from psro import components
from psro import config as configs
from psro.envs import Env, NoTreeError, compile_tree, spec
from psro.errors import InputError, explain
from psro.folders import game_identity, runs
from psro.folders.game_identity import GameIdentity
from psro.mixture import Mixture
from psro.naming import architectures, names
from psro.oracles import Plans, Policy
from psro.oracles.policies import forward, memory_size


def settle(name: str) -> str:
    """The name as a run records it, which holds from any working directory."""
    if not is_run(name):
        return components.find("policy", name)[0]
    if not Path(name).exists():
        raise InputError(f"there is no run folder or export {name}; restore it, or leave it out")
    return str(Path(name).resolve())


def is_run(name: str) -> bool:
    is_path = names.table_file(name) or Path(name).exists()
    return bool(is_path) and name.lower() not in components.BUILT_IN["policy"]


def load_all(given: Sequence[str], env: Env, config: Mapping[str, Any]) -> dict[str, Mixture]:
    return {name: load(name, env, config) for name in map(settle, given)}


def members(given: Sequence[str], env: Env, config: Mapping[str, Any]) -> list[list[Policy]] | None:
    """Every policy that those named play, in each seat."""
    seats = zip(
        *(found.populations for found in load_all(given, env, config).values()), strict=True
    )
    return [[policy for own in seat for policy in own] for seat in seats] or None


def load(name: str, env: Env, config: Mapping[str, Any]) -> Mixture:
    """What the settled `name` plays in each seat of `env`, the game of `config`."""
    if is_run(name):
        stored = runs.read(Path(name), None, env)
        mixture = runs.as_mixture(stored.answer, name)
        _check_game(name, stored, env, config)
        found = replace(mixture.trimmed(), env=env)
    else:
        target = components.find("policy", name)[1]
        if inspect.isroutine(target):
            target = Policy(
                architectures.named(components.BUILT_IN["policy"].get(name, name), None)
            )
        if not isinstance(target, Policy):
            raise InputError(f"{name} must be a Policy, or a function from observations to logits")
        found = Mixture.of(env, [target] * env.num_players)
    check_fit(name, found)
    return found


def _check_game(name: str, stored: runs.Stored, env: Env, config: Mapping[str, Any]) -> None:
    """Refuse the run or export `name` unless its game is `env`, which `config` names."""
    theirs = stored.game
    ours = GameIdentity(config["env"], names.get_sources(config["env"]["name"]))
    differences = theirs.compare_settings(ours)
    shared = [bool(own["method"].get("shared")) for own in (stored.config, config)]
    if hasattr(env, "anonymous"):
        differences |= configs.differences(shared[0], shared[1], "method.shared")
    for key, (old, new) in differences.items():
        raise InputError(f"{name} was trained with {key} {old}, not {new}; name a run of this game")

    reason = theirs.compare_sources(ours)
    ours = replace(ours, probe=theirs.probe and game_identity.probe_game(env))
    has_same_sources = theirs.sources and ours.sources and not reason
    if theirs.totals and game_identity.is_user_code(ours.section) and not has_same_sources:
        with suppress(NoTreeError):
            ours = replace(ours, totals=game_identity.compute_tree_totals(Plans(compile_tree(env))))
    # An edit that leaves the tree and the observations as they were has not changed the game.
    is_measured = ours.totals and theirs.can_compare_probes(ours)
    if reason := theirs.compare_behaviour(ours) or (None if is_measured else reason):
        raise InputError(f"{name} was trained on other rules: {reason}; name a run of this game")


def check_fit(name: str, mixture: Mixture) -> None:
    blank = spec(mixture.env).blank_observation()
    kinds = {policy.network: policy.params for seat in mixture.populations for policy in seat}
    try:
        if len(mixture.populations) != mixture.env.num_players:
            raise ValueError(f"it has {len(mixture.populations)} seats")
        for network, params in kinds.items():
            memory = jnp.zeros(memory_size(network))
            output = jax.eval_shape(lambda n=network, p=params, m=memory: forward(n, p, blank, m))
            if output.logits.shape != blank.legal.shape:
                raise ValueError(f"it gives logits of the shape {list(output.logits.shape)}")
    except Exception as error:
        raise InputError(
            f"the policy {name} does not fit this game ({explain(error)}); name one made for it"
        ) from error
