"""Population training for games, on JAX."""

import importlib
import os
import sys
from typing import TYPE_CHECKING, Any

from psro.errors import InputError, Interrupted, RunError

if TYPE_CHECKING:
    from psro.folders.runs import load
    from psro.mixture import Mixture
    from psro.reports import report
    from psro.running.hosts import join_hosts
    from psro.running.training import Run, resume, train
    from psro.sweeps.results import Sweep, SweepError
    from psro.sweeps.sweeping import sweep
    from psro.tables.rating import Ratings, rate
    from psro.tables.solving import solve
    from psro.tournament import round_robin
    from psro.using.comparing import HeadToHead, versus
    from psro.using.distillation import distil
    from psro.using.evaluating import evaluate
    from psro.using.exporting import export, openspiel_policy
    from psro.using.playing import play

__version__ = "0.5.0"
__all__ = [
    "HeadToHead",
    "InputError",
    "Interrupted",
    "Mixture",
    "Ratings",
    "Run",
    "RunError",
    "Sweep",
    "SweepError",
    "distil",
    "evaluate",
    "export",
    "join_hosts",
    "load",
    "openspiel_policy",
    "play",
    "rate",
    "report",
    "resume",
    "round_robin",
    "solve",
    "sweep",
    "train",
    "versus",
]

# Loaded on first use, so that `psro --help` and `psro.metasolvers` do not wait for JAX.
_MODULES = {
    "running.hosts": ("join_hosts",),
    "using.comparing": ("HeadToHead", "versus"),
    "using.distillation": ("distil",),
    "mixture": ("Mixture",),
    "using.playing": ("play",),
    "tables.rating": ("Ratings", "rate"),
    "reports": ("report",),
    "tables.solving": ("solve",),
    "using.evaluating": ("evaluate",),
    "using.exporting": ("export", "openspiel_policy"),
    "folders.runs": ("load",),
    "tournament": ("round_robin",),
    "sweeps.results": ("Sweep", "SweepError"),
    "sweeps.sweeping": ("sweep",),
    "running.training": ("Run", "resume", "train"),
}


def _add_cpu_platform() -> str | None:
    """Append `cpu` to a `jax_platforms` that omits it, and return that original value.

    Trees, meta-solvers and exact metrics run on the CPU backend, and JAX reads the setting only
    once, so this runs at import. The first platform stays the default.
    """
    jax = sys.modules.get("jax")
    platforms: str | None = jax.config.jax_platforms if jax else os.environ.get("JAX_PLATFORMS")
    if not platforms or "cpu" in platforms.split(","):
        return None
    if jax:
        jax.config.update("jax_platforms", f"{platforms},cpu")
    else:
        os.environ["JAX_PLATFORMS"] = f"{platforms},cpu"
    return platforms


_REQUIRED_PLATFORMS = _add_cpu_platform()  # if set, training must not fall back to the CPU


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"psro.{module}"), name)
    if name in ("envs", "metasolvers", "oracles"):
        return importlib.import_module(f"psro.{name}")
    raise AttributeError(f"module 'psro' has no attribute '{name}'")
