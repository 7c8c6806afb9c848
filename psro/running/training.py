"""`train` and `resume`."""

import itertools
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from psro import components
from psro import config as configs
from psro.config import Config, Source
from psro.errors import InputError
from psro.files import PathLike
from psro.folders import stored_code, trust
from psro.folders.folder import Folder, Saved, versions
from psro.folders.game_identity import GameIdentity
from psro.folders.runs import as_mixture, load
from psro.metrics import headlines_of
from psro.mixture import Mixture
from psro.naming import data_files, names
from psro.oracles import sharding
from psro.running import accelerator_batch, compilation, hardware, hosts, provenance
from psro.running.assembly import Assembly, Standalone, assemble
from psro.running.progress import Display
from psro.running.runner import Runner
from psro.running.tracking import Trackers


@dataclass(frozen=True)
class Run:
    """A run that has reached its limit."""

    path: Path
    config: Config = field(repr=False)
    metrics: list[dict[str, Any]] = field(repr=False)  # the lines of metrics.jsonl
    env: Any = field(repr=False)

    @cached_property
    def answer(self) -> Any:
        """As `psro.load` gives it."""
        return load(self.path, len(self.metrics) - 1, env=self.env)

    @property
    def mixture(self) -> Mixture:
        """The answer of a method that has populations."""
        return as_mixture(self.answer, self.path)


def train(
    config: Source,
    *overrides: str,
    out: PathLike | None = None,
    quiet: bool = False,
    trust_code: bool = False,
    **settings: Any,
) -> Run:
    """Run `config`: a built-in name, a YAML file or a mapping.

    `overrides` are `key=value` words, as on the command line. `settings` are the same keys with
    Python values, among them components as objects. `out` defaults to a new folder in `runs/`.
    `callback=f` calls `f(metrics)` after each iteration. `trust_code` allows the code that the runs
    in `start` and `held_out` name.
    """
    layers = [configs.parse_overrides(overrides), settings]
    with trust.give_consent(trust_code):
        return start(config, layers, out, quiet, time.perf_counter())


def resume(
    folder: PathLike,
    *overrides: str,
    quiet: bool = False,
    trust_code: bool = False,
    **settings: Any,
) -> Run:
    """Continue a run from its last checkpoint. Pass again any component that was an object.

    `trust_code` allows the code that the run names.
    """
    layers = [configs.parse_overrides(overrides), settings]
    with trust.give_consent(trust_code):
        return carry_on(folder, layers, quiet, time.perf_counter())


@compilation.cached()
def start(
    source: Source,
    layers: Sequence[Mapping[str, Any]],
    out: PathLike | None,
    quiet: bool,
    started: float,
) -> Run:
    stored_code.require_consent_for_config(source)
    assembly = (parts := prepare(configs.read(source), *layers)).assembly
    if out is not None:
        hosts.folder(Path(out)).refuse_if_taken()
    elif hosts.several():
        raise InputError("several hosts must agree on a folder; name one with --out")
    method = assembly.method()
    state = assembly.initial_state(method)
    game = provenance.identify_game(assembly.config, assembly.env, assembly.plans)
    folder = hosts.folder(Path(out) if out is not None else _new_folder(source))
    with folder.locked():
        folder.create(assembly.config, game, provenance.record_sources(assembly.config))
        runner = Runner(assembly.config, method, folder, state, started)
        return _run(runner, parts, quiet)


@compilation.cached()
def carry_on(
    path: PathLike, layers: Sequence[Mapping[str, Any]], quiet: bool, started: float
) -> Run:
    folder = hosts.folder(Path(path))
    folder.marker()
    with folder.locked():
        stored = provenance.open_run(folder, layers)
        with names.use_copies(stored.code.copies):
            parts = prepare(stored.config, *layers)
            runner = _restore_runner(stored, parts.assembly, folder, started)
            del stored  # the history can be large, and the run needs none of it
            return _run(runner, parts, quiet)


def _restore_runner(
    stored: provenance.StoredRun, assembly: Assembly | Standalone, folder: Folder, started: float
) -> Runner:
    """Check `assembly` against the `stored` run, and make the run's files agree with both."""
    saved, config = stored.saved, assembly.config
    before = components.with_defaults(saved.config if saved else stored.config)
    named = GameIdentity(config.env, names.get_sources(config.env["name"]))
    _refuse_changes(stored.game.compare_settings(named) | _compare(before, config, "seed", "start"))
    method = assembly.method()
    stored.check_game(game := provenance.identify_game(config, assembly.env, assembly.plans))
    _refuse_changes(_compare(before, config, "method", "payoffs", keys=("shared",)))

    if saved is None:
        runner = Runner(config, method, folder, assembly.initial_state(method), started)
    sources = provenance.record_sources(config, stored.code.foreign)
    if saved is not None:
        changed = configs.differences(before, config.recorded()) | stored.find_edits(sources)
        has_moved = bool(changed.pop("env", None))  # the same game, from other files
        state = method.restore(saved.state, {key.split(".")[0] for key in changed})
        metrics = [iteration.metrics for iteration in saved.iterations]
        changes = saved.changes + _record(changed, saved, folder)
        runner = Runner(config, method, folder, state, started - saved.seconds, metrics, changes)
        runner.unsaved = has_moved or changes != saved.changes
    if stored.game.sources:  # the checkpoints know the game by its earlier name
        sources.setdefault(stored.game.section["name"], stored.game.sources)
    folder.keep_game(game, sources)
    folder.rewind(config, runner.metrics, runner.changes)
    return runner


class Parts(NamedTuple):
    assembly: Assembly | Standalone
    trackers: Trackers
    devices: list[Any]
    batch: dict[str, int]  # the oracle's settings that the devices decided


def prepare(*layers: Mapping[str, Any]) -> Parts:
    """Resolve a config for this machine, and write nothing."""
    config, objects = components.configure(*layers)
    devices = hardware.choose(config.devices)  # first, because JAX counts its devices once
    assembly = assemble(config, objects)
    batch: dict[str, int] = {}
    if isinstance(assembly, Standalone):
        if hosts.several():
            raise InputError(f"method {config.method['name']} uses one process; start it alone")
        devices = devices[:1]
    else:
        assembly, batch = accelerator_batch.apply_batch(assembly, config, objects, devices)
    return Parts(assembly, Trackers(assembly.config, objects.get("callback")), devices, batch)


def _run(runner: Runner, parts: Parts, quiet: bool) -> Run:
    headlines, leads = headlines_of(runner.method), hosts.leads()
    runner.devices = hardware.names(parts.devices)
    tracking = parts.trackers.following(runner.folder.path, runner.metrics, headlines)
    with (
        sharding.using(parts.devices),
        data_files.pause_watching(),
        tracking if leads else nullcontext(lambda: None) as track,
        Display(runner.config, runner.folder, quiet or not leads, headlines) as display,
    ):
        display.begin(runner.devices)
        limit = runner.run(display, track)
    display.summarise(runner.metrics[-1], limit)
    return Run(runner.folder.path, runner.config, runner.metrics, parts.assembly.env)


def _new_folder(source: Source) -> Path:
    name = "run" if isinstance(source, Mapping) else Path(source).stem
    for number in itertools.count(1):
        path = Path("runs", name if number == 1 else f"{name}-{number}")
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            continue
        except OSError as error:
            raise InputError(
                f"cannot make {path}: {error.strerror}; choose another --out"
            ) from None
        break
    return path


def _compare(
    before: Mapping[str, Any], config: Config, *slots: str, keys: Sequence[str] = ()
) -> dict[str, list[Any]]:
    """The differences in `slots`. With `keys`, only a slot's name and those settings count."""
    after, differences = config.recorded(), dict[str, list[Any]]()
    for slot in filter(after.__contains__, slots):
        old, new = before[slot], after[slot]
        if keys and old["name"] != new["name"]:
            old, new = old["name"], new["name"]
        elif keys:
            old, new = ({key: section.get(key) for key in keys} for section in (old, new))
        differences |= configs.differences(old, new, slot)
    return differences


def _refuse_changes(differences: Mapping[str, list[Any]]) -> None:
    """Refuse what would leave the table or the population with no meaning."""
    for key, (old, new) in differences.items():
        raise InputError(
            f"resume cannot change {key} (from {old} to {new}): the payoff table and the "
            "population belong to the old one. Start a new run with 'psro train'"
        )


def _record(changed: dict[str, list[Any]], saved: Saved, folder: Folder) -> list[dict[str, Any]]:
    """The line of changes.jsonl for this resume, if it changes the config or the libraries."""
    known = [folder.marker(), *saved.changes][-1].get("versions")
    if not changed and known == versions():
        return []
    edits = {key: {"from": old, "to": new} for key, (old, new) in changed.items()}
    return [{"iteration": len(saved.iterations), "changes": edits, "versions": versions()}]
