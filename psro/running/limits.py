"""The limits on simulator use: `stop.episodes`, `stop.total_episodes` and `stop.total_steps`."""

from collections.abc import Mapping
from typing import Any

from psro.config import Config
from psro.errors import InputError
from psro.methods import Method
from psro.metrics import TOTALS, compute_totals


def get_sole_limits(config: Config) -> list[str]:
    """The limits on simulator use that are set, if no other kind of limit could end the run."""
    if (config.iterations, config.stop.seconds, config.stop.exploitability) != (None,) * 3:
        return []
    keys = [key for key in ("episodes", *TOTALS) if getattr(config.stop, key) is not None]
    return [f"stop.{key}" for key in keys]


def require_reachable(config: Config, method: Method, state: Any) -> None:
    """Refuse a run whose only limits count simulator use that `method` does not have."""
    if not (keys := get_sole_limits(config)) or method.episodes_after(state, 1):
        return
    if keys == ["stop.episodes"] or not hasattr(method, "get_counters"):
        raise InputError(
            f"method {config.method['name']} plays no episodes of training, so {keys[0]} would "
            "never end the run; stop by iterations instead"
        )


def require_reported(
    config: Config, method: Method, state: Any, metrics: Mapping[str, Any]
) -> None:
    """Refuse a limit on a total that a user's method leaves out of its `metrics`.

    A method that plays no episodes may leave it out, if another limit can end the run.
    """
    for key in TOTALS:
        if getattr(config.stop, key) is None or key in metrics or not metrics["iteration"]:
            continue
        if get_sole_limits(config) or method.episodes_after(state, metrics["iteration"]):
            raise InputError(
                f"method {config.method['name']} does not report {key}, so stop.{key} cannot be "
                f"applied; use stop.{key}=null, or see 'A method' in docs/extending.md"
            )


def get_totals(method: Method, state: Any, iteration: int | None = None) -> dict[str, int]:
    """The totals in `state`, or none if `method` has no `get_counters`.

    With an `iteration`, `total_episodes` includes the training that is left until its end.
    """
    counters: dict[str, int] = getattr(method, "get_counters", lambda _: {})(state)
    if iteration is not None and "episodes" in counters:
        counters = counters | {"episodes": method.episodes_after(state, iteration)}
    return compute_totals(counters)


def find_exceeded(config: Config, totals: Mapping[str, Any]) -> str | None:
    """The key of the first limit that `totals` exceed."""
    for key in TOTALS:
        if (limit := getattr(config.stop, key)) is not None and totals.get(key, 0) > limit:
            return f"stop.{key}"
    return None
