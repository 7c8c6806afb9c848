"""A run's users' code: recorded when it starts, and checked before it resumes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from psro import components
from psro import config as configs
from psro.config import Config
from psro.errors import InputError
from psro.folders import runs, trust
from psro.folders.archive import SOURCES
from psro.folders.folder import Folder, Saved
from psro.folders.game_identity import GameIdentity
from psro.folders.stored_code import StoredCode
from psro.naming import names
from psro.naming.sources import Sources
from psro.oracles import Plans


def identify_game(config: Config, env: Any, plans: Plans | None) -> GameIdentity:
    """The identity of `env`, which `config` has built. It must be the game that its files give."""
    name, afresh = config.env["name"], None
    if names.is_unobserved(name):
        with names.import_afresh(name):
            fresh_env = runs.as_played(components.resolve("env", config.env)[1](), config.method)
            afresh = GameIdentity.from_game(config.env, fresh_env)
    game = GameIdentity.from_game(config.env, env, plans)
    if afresh and game.compare_behaviour(afresh):
        raise InputError(
            f"{name} differs in this process from the game in its files, so the run could not be "
            "opened again. Restart Python after an edit, or pass the game as an object"
        )
    return game


def record_sources(config: Config, foreign: Collection[str] = ()) -> dict[str, Sources]:
    """Remember the code of `config` as trusted, and give the sources to copy, by name.

    `foreign` are the names that came from another author's run.
    """
    copied = {}
    for reference in trust.find_references(config.recorded()):
        # A callback changes no result, and its file may hold a tracker's credentials.
        is_copied = reference.key.partition(".")[0] != "callback"
        sources = names.get_sources(reference.name, run_time=is_copied)
        trust.remember(reference, sources, own=reference.name not in foreign)
        if sources and is_copied:
            copied[reference.name] = sources
    return copied


@dataclass
class StoredRun:
    """A run that is about to resume, whose code has consent. None of its config is imported yet."""

    path: Path
    saved: Saved | None
    config: dict[str, Any]  # config.yaml
    code: StoredCode
    game: GameIdentity
    sources: dict[tuple[str, str], Sources]  # of the other components, by key and name
    allows_edit: bool  # the game's simulator failed, so the user may have fixed its file

    def check_game(self, current: GameIdentity) -> None:
        """Refuse to go on with the `current` game, unless it is the one that the run began with."""
        if self.allows_edit:
            return
        if reason := self.game.compare_sources(current) or self.game.compare_behaviour(current):
            raise InputError(
                f"this is not the game that {self.path} began with: {reason}, so the payoff table "
                "would be wrong. Pass the original game, or start a new run"
            )

    def find_edits(self, current: Mapping[str, Sources]) -> dict[str, list[str]]:
        """`KEY.source`, with old and new ids, for each component whose code has been edited."""
        return {
            f"{key}.source": [old.id, current[name].id]
            for (key, name), old in self.sources.items()
            if name in current and not old.fingerprint.matches(current[name].fingerprint)
        }


def open_run(folder: Folder, layers: Sequence[Mapping[str, Any]]) -> StoredRun:
    """Read a run, and refuse the code that it still names under the user's `layers` of config."""
    code, config = StoredCode.from_run(folder.path), folder.read_config()
    saved = folder.read(code)
    allows_edit = bool(saved and isinstance(saved.state, dict) and saved.state.get("game_failed"))
    retained = {x.name for x in trust.find_references(configs.merge(config, *layers))}
    references = [x for x in trust.find_references(configs.merge(config)) if x.name in retained]
    code.admit_all(references, editable=[key for key in config if key != "env" or allows_edit])
    code.require_consent()

    section = (saved.config if saved else configs.merge(config))["env"]
    sources = code.get_stored(trust.Reference("env", section["name"]))
    is_replaced = sources and section["name"] in code.copies and Path(sources.origin).is_file()
    if sources and is_replaced and (changed := sources.find_changed_file()):
        copy = folder.path / SOURCES / sources.id if SOURCES in folder.marker() else folder.path
        raise InputError(
            f"{changed} has changed, so this is not the game that this run began with, and its "
            f"payoff table would be wrong. Restore it from {copy}, or start a new run"
        )
    game = GameIdentity.from_header(section, sources, folder.marker())
    others = {x[:2]: own for x in references if x.key != "env" and (own := code.get_stored(x))}
    return StoredRun(folder.path, saved, config, code, game, others, allows_edit)
