"""Opens the answer of a run folder or of an export."""

import copy
import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from psro import components
from psro import config as configs
from psro.envs import Env
from psro.errors import InputError, unknown
from psro.files import PathLike
from psro.folders import game_identity, storage, trust
from psro.folders.archive import SOURCES
from psro.folders.folder import Folder
from psro.folders.game_identity import GameIdentity
from psro.folders.stored_code import StoredCode
from psro.folders.trust import Reference
from psro.methods.base import answer
from psro.mixture import Mixture
from psro.naming import names
from psro.naming.sources import Sources
from psro.registry import ANSWERS


class Stored(NamedTuple):
    answer: Any  # a Mixture, or a standalone method's own kind
    metrics: dict[str, Any]  # of that iteration
    config: dict[str, Any]  # an export holds `env` and whether the `method` was `shared`
    game: GameIdentity
    copies: dict[str, Sources]  # for `names.use_copies`, when a name in `config` is imported
    plain: dict[str, Any] | None = None  # a standalone method's `kind` and `answer`, as stored


def load(
    path: PathLike, iteration: int | None = None, *, env: Any = None, trust_code: bool = False
) -> Any:
    """The answer of a run, at its last checkpoint or at an earlier `iteration`.

    That is a `Mixture`, unless the method has no populations. `path` may also be a safetensors
    export. Pass `env` if the game was an object. `trust_code` allows the code that `path` names.
    """
    with trust.give_consent(trust_code):
        return read(Path(path), iteration, env).answer


def as_mixture(found: Any, path: PathLike) -> Mixture:
    if not isinstance(found, Mixture):
        raise InputError(
            f"{path} holds a {type(found).__name__}, and this needs populations of policies; "
            "use 'psro eval', or psro.load in Python"
        )
    return found


def mixture_of(source: PathLike | Mixture, iteration: int | None, env: Env | None) -> Mixture:
    if isinstance(source, Mixture):
        return source
    return as_mixture(read(Path(source), iteration, env).answer, source)


def read(path: Path, iteration: int | None, env: Env | None, keys: Collection[str] = ()) -> Stored:
    """Open a run directory or a safetensors export, or refuse the code that this would run.

    `keys` are those of the stored config, besides `env`, whose components the caller may import.
    All other import paths in the result's `config` are disabled.
    """
    if path.is_file():
        return _read_export(path, iteration, env)
    folder, code = Folder(path), StoredCode.from_run(path)
    saved = folder.read(code)
    if not (saved and saved.iterations):
        raise InputError(f"{folder.path} has no finished iteration; run {folder.command('resume')}")
    last = len(saved.iterations) - 1
    if iteration is not None and not 0 <= iteration <= last:
        raise InputError(f"there is no iteration {iteration}; {folder.path} holds 0 to {last}")
    iterations = saved.iterations[: 1 + (last if iteration is None else iteration)]
    metrics, details = iterations[-1]
    plain = None
    if "oracle" not in saved.config:  # the method is standalone
        plain = {"kind": details["kind"], "answer": details["answer"]}
        if "joined" in details:  # each member is stored once, by the iteration that found it
            members = [member for _, own in iterations for member in own["joined"]]
            plain["answer"] = details["answer"] | {"members": members}
    config = _admit_components(code, saved.config, keys, plain)
    env, game = open_game(code, config, folder.marker(), env)
    found = _build_answer(code, env, plain) if plain else answer(env, iterations)
    return Stored(found, metrics, config, game, code.copies, plain)


def _read_export(path: Path, iteration: int | None, env: Env | None) -> Stored:
    blob = path.read_bytes()
    if not (header := export_header(blob)) or {"marginals", "kind"}.isdisjoint(header):
        raise InputError(f"{path} is neither a run folder nor a safetensors export of one")
    storage.check_format(header["format"], path)
    if iteration not in (None, header["iteration"]):
        raise InputError(f"{path} holds iteration {header['iteration']} alone; load the run folder")
    code = StoredCode.from_export(path, storage.loads_data(blob))
    data = storage.loads(blob, [], code.load_network)
    plain = {"kind": data["kind"], "answer": data["answer"]} if "kind" in data else None
    config = _admit_components(code, get_export_config(data), (), plain)
    env, game = open_game(code, config, data, env)
    if plain:
        found = _build_answer(code, env, plain)
    else:
        found = Mixture(env, data["populations"], data["marginals"], data["joint"])
    return Stored(found, {"iteration": data["iteration"]}, config, game, code.copies, plain)


def get_export_config(header: Mapping[str, Any]) -> dict[str, Any]:
    section = header["env"]
    if header["format"] < 4 and names.table_file(section["name"]):
        from psro.folders.migrations_tables import find_table_settings  # rarely needed

        section = section | find_table_settings(section, names.get_sources(section["name"]))
    return {"env": section, "method": {"shared": header.get("shared", False)}}


def _admit_components(
    code: StoredCode,
    config: Mapping[str, Any],
    keys: Collection[str],
    plain: Mapping[str, Any] | None,
) -> dict[str, Any]:
    """Admit `kind` and the names under `keys`, and give `config` with all others disabled."""
    # A release writes no dotted key, which a later merge would move into a section.
    config = {key: value for key, value in config.items() if "." not in key}
    references = trust.find_references({key: x for key, x in config.items() if key != "env"})
    admitted = [x for x in references if configs.among(x.key, keys)]
    code.admit_all([*admitted, Reference("kind", plain["kind"])] if plain else admitted)
    disabled = {x.name for x in references} - {x.name for x in admitted}

    def disable(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: disable(x) for key, x in value.items()}
        if isinstance(value, list):
            return list(map(disable, value))
        return names.OBJECT + value if isinstance(value, str) and value in disabled else value

    return {key: value if key == "env" else disable(value) for key, value in config.items()}


def _build_answer(code: StoredCode, game: Any, plain: Mapping[str, Any]) -> Any:
    if (kind := plain["kind"]) not in ANSWERS and ":" not in kind:
        raise unknown("kind of answer", kind, ANSWERS)
    with names.use_copies(code.copies):
        return names.import_object(ANSWERS.get(kind, kind))(game, **plain["answer"])


def open_game(
    code: StoredCode, config: Mapping[str, Any], header: Mapping[str, Any], given: Env | None
) -> tuple[Env, GameIdentity]:
    """The `given` game, or else the stored one, and the identity that `header` records.

    It first refuses all the code that `code` has met and that lacks consent.
    """
    section = config["env"]
    references = trust.find_references({"env": section})
    code.admit_all(() if given else references)
    code.require_consent()
    sources = code.get_stored(references[0]) if references else None
    if given:  # a copy, as in training: compiled code is cached by the game's identity
        env = as_played(copy.copy(given), config["method"])
        return env, GameIdentity.from_header(section, sources, header)
    with names.use_copies(code.copies):
        env = as_played(components.resolve("env", section)[1](), config["method"])
        if references and SOURCES not in header:  # formats 1 to 3 lack the imported modules
            trust.remember(references[0], sources := names.get_sources(section["name"]))
    game = GameIdentity.from_header(section, sources, header)
    built = GameIdentity(section, probe=game.probe and game_identity.probe_game(env))
    if reason := game.compare_behaviour(built):
        raise InputError(
            f"{section['name']} is no longer the game of {code.path}: {reason}. Restore the "
            "libraries and the files outside its directory that it reads, or pass env= in Python"
        )
    return env, game


def as_played(env: Env, method: Mapping[str, Any]) -> Env:
    """The game as a method's policies see it. Those of a shared population must see no seat."""
    return env.anonymous() if method.get("shared") and hasattr(env, "anonymous") else env


def export_header(blob: bytes) -> dict[str, Any] | None:
    """The JSON of an export in either format, or None for any other file."""
    try:
        header = json.loads(blob) if blob.startswith(b'{"format"') else storage.peek(blob)
    except ValueError, KeyError, TypeError:
        return None
    is_export = isinstance(header, dict) and {"format", "env", "iteration"} <= set(header)
    return header if is_export else None
