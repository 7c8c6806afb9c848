"""What a worker is asked to do."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

from psro import components, files
from psro import config as configs
from psro.errors import InputError
from psro.folders import game_identity, trust
from psro.folders.archive import Archive
from psro.folders.folder import Folder
from psro.folders.stored_code import StoredCode
from psro.metrics import headlines_of
from psro.naming import names
from psro.naming.sources import Sources
from psro.running import compilation, provenance, training
from psro.sweeps.placing import MAY_CHANGE, Plan

Layers = Sequence[Mapping[str, Any]]

LOCK_SECONDS = 30


@compilation.cached()
def plan(layers: Layers, trust_code: bool) -> Plan:
    """Do all that `train` does before it writes, so as to raise what it would."""
    with trust.give_consent(trust_code):
        assembly, _, _, batch = training.prepare(*layers)
        given, method = assembly.config.recorded(), assembly.method()
        assembly.initial_state(method)
    config = assembly.config.recorded()
    return Plan(
        _by_content(config, names.get_sources(config["env"]["name"])),
        list(configs.differences(given, config)),
        [f"oracle.{key}" for key in batch],
        headlines_of(method),
    )


def recorded(path: Path) -> dict[str, Any]:
    """An existing run's config, as a `Plan` would hold it."""
    config = components.with_defaults(Folder(path).read_config())
    game = trust.Reference("env", config["env"]["name"])
    return _by_content(config, StoredCode.from_run(path).get_stored(game))


def _by_content(config: dict[str, Any], sources: Sources | None) -> dict[str, Any]:
    if not sources:
        return config
    section = game_identity.remove_path(config["env"], sources)
    return config | {"env": section | {"source": sources.fingerprint}}


def check_resume(layers: Layers, path: Path, trust_code: bool) -> None:
    """Refuse a run whose code lacks consent, before any run of the sweep goes on."""
    with trust.give_consent(trust_code):
        provenance.open_run(Folder(path), _get_resume_layers(layers))


def run(layers: Layers, path: Path, trust_code: bool) -> None:
    """Start the run, or continue it with the limits and trackers that `layers` set."""
    if path.is_dir():  # the worker of a sweep that was killed may still be saving
        with suppress(InputError), files.locked(path, "process", timeout=LOCK_SECONDS):
            pass
    with trust.give_consent(trust_code):
        if Archive(path).has_begun():
            training.carry_on(path, _get_resume_layers(layers), True, time.perf_counter())
        else:
            training.start({}, layers, path, True, time.perf_counter())


def _get_resume_layers(layers: Layers) -> Layers:
    config, objects = components.configure(*layers)
    return [{key: reduce(getattr, key.split("."), config) for key in MAY_CHANGE}, objects]
