"""Applies `hardware.batch` to a neural oracle: `ppo`, `dqn`, or a user's subclass."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from psro import components
from psro.config import Config
from psro.errors import InputError
from psro.running import hardware
from psro.running.assembly import Assembly


def apply_batch(
    assembly: Assembly, config: Config, objects: Mapping[str, Any], devices: Sequence[Any]
) -> tuple[Assembly, dict[str, int]]:
    """Rebuild `assembly` with the batch size for `devices`. Also returns the changed settings.

    Sizes that `config`, an instance or a subclass's defaults specify are kept.
    """
    section, oracle_object = assembly.config.oracle, objects.get("oracle")
    oracle_class = oracle_object or components.named("oracle", section)
    if not (inspect.isclass(oracle_class) and hasattr(oracle_class, "lanes")):
        return assembly, {}
    from psro.oracles.neural import Neural  # optax is slow to import

    if not issubclass(oracle_class, Neural):
        return assembly, {}
    learner = components.resolve("oracle", section, oracle_object)[1]()
    specified = {} if oracle_object else dict(config.oracle)
    for key in ("lanes", "minibatch"):
        if getattr(learner, key) != getattr(Neural, key):
            specified[key] = getattr(learner, key)
    episodes = learner.episodes
    while episodes and (batch := hardware.batch(devices, specified, episodes)):
        with suppress(InputError):  # the batch is too large for this game's observations
            resized = {"oracle": replace(learner, **batch)} if oracle_object else {}
            updated = config.model_copy(update={"oracle": section | batch})
            return Assembly(updated, {**objects, **resized}), batch
        episodes //= 2
    return assembly, {}
