"""`evaluate`: a run's answer, measured afresh."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from psro import components
from psro import config as configs
from psro.envs import Env
from psro.files import PathLike
from psro.folders import runs, trust
from psro.folders.runs import Stored
from psro.methods.measures import against_held_out
from psro.metrics import COUNTERS
from psro.naming import names
from psro.oracles import Learner
from psro.running import compilation, opponents
from psro.using import exploiters, responders


def evaluate(
    path: PathLike,
    iteration: int | None = None,
    *,
    env: Env | None = None,
    lower_bound: bool | None = None,
    trust_code: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Measure a run's answer afresh from its stored policies, under the keys of its metrics.

    With `lower_bound`, the default if the game has no tree or `oracle` is set, fresh responders are
    trained against it. `settings` may change their `oracle`, the `seed` and the `held_out`
    opponents. `trust_code` allows the code that `path` names.
    """
    with trust.give_consent(trust_code):
        return measure(Path(path), iteration, env, lower_bound, settings)


def default_responder(stored: Stored) -> Learner:
    """The learner whose gains `evaluate` reports as a lower bound."""
    with names.use_copies(stored.copies):
        return responders.build_responder(stored, {})


@compilation.cached()
def measure(
    path: Path,
    iteration: int | None,
    env: Env | None,
    lower_bound: bool | None,
    settings: Mapping[str, Any],
) -> dict[str, Any]:
    configs.refuse_unknown(settings, ("oracle", "seed", "held_out"))
    keys = ["held_out"] * ("held_out" not in settings)
    keys += [responders.STORED_KEY] * (lower_bound is not False)
    stored = runs.read(path, iteration, env, keys)
    with names.use_copies(stored.copies):
        return _measure_stored(stored, path, lower_bound, settings)


def _measure_stored(
    stored: Stored, path: Path, lower_bound: bool | None, settings: Mapping[str, Any]
) -> dict[str, Any]:
    metrics = {key: stored.metrics[key] for key in COUNTERS if key in stored.metrics}
    if stored.plain and not (settings or lower_bound):
        return {**metrics, **stored.answer.evaluate()}
    mixture = runs.as_mixture(stored.answer, path)
    given, objects = components.take_objects(settings)
    config = configs.check(configs.merge(stored.config, {"oracle": "ppo"}, given))
    held_out = opponents.load_all(config.held_out, mixture.env, stored.config)
    metrics |= mixture.evaluate()
    if any(key.startswith("alpha_conv") for key in stored.metrics):
        metrics |= mixture.alpha_conv(stored.config["method"].get("shared", False))
    metrics |= against_held_out(mixture, held_out, np.random.default_rng(config.seed))
    overrides = {key: value for key, value in given.items() if key.split(".")[0] == "oracle"}
    if lower_bound is None:
        lower_bound = bool(overrides) or "exploitability" not in metrics
    if lower_bound:
        learner = responders.build_responder(stored, overrides, objects.get("oracle"))
        metrics |= exploiters.lower_bounds(mixture, learner, config.seed)
        metrics |= responders.describe_responder(learner)
    return metrics
