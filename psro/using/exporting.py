"""`export` and `openspiel_policy`: a run's answer, for use elsewhere."""

import json
import logging
from pathlib import Path
from typing import Any

from psro import components, files
from psro.envs import Env, NoTreeError
from psro.errors import InputError, as_input_errors, explain, unknown
from psro.files import PathLike
from psro.folders import runs, storage, stored_code, trust
from psro.folders.game_identity import GameIdentity
from psro.folders.runs import Stored
from psro.folders.stored_code import StoredCode
from psro.folders.trust import Reference
from psro.mixture import Mixture, StringTable
from psro.naming import architectures, names
from psro.naming.sources import Sources

log = logging.getLogger("psro")


def openspiel_policy(
    source: PathLike | Mixture,
    iteration: int | None = None,
    *,
    game: Any = None,
    env: Env | None = None,
    trust_code: bool = False,
) -> Any:
    """A run, an export in either format or a mixture, as an `open_spiel.python.policy.Policy`.

    Its `game` is the same game in OpenSpiel; pass one for a game of your own. A joint answer gives
    its marginals. `trust_code` allows the code that `source` names.
    """
    with as_input_errors("an OpenSpiel policy: "), trust.give_consent(trust_code):
        from psro.envs.adapters.openspiel_policy import TablePolicy

        path = None if isinstance(source, Mixture) else Path(source)
        export = runs.export_header(path.read_bytes()) if path and path.is_file() else None
        if path and export and "players" in export and iteration in (None, export["iteration"]):
            if not (env or game):
                storage.check_format(export["format"], path)
                code = StoredCode.from_export(path, export)
                env = runs.open_game(code, runs.get_export_config(export), export, None)[0]
            return TablePolicy(env, export["players"], game)
        mixture = runs.mixture_of(source, iteration, env).trimmed()
        return TablePolicy(mixture.env, _tables(mixture), game)


def export(
    path: PathLike,
    out: PathLike,
    format: str,
    iteration: int | None = None,
    *,
    env: Env | None = None,
    trust_code: bool = False,
) -> None:
    """Write a run's answer to `out`, as `openspiel` JSON or as `safetensors`.

    The file carries the sources of a user's game. `trust_code` allows the code that `path` names.
    """
    if format not in WRITERS:
        raise unknown("format", format, WRITERS)
    check_replaceable(Path(out))
    with trust.give_consent(trust_code):
        stored = runs.read(Path(path), iteration, env)
    files.write(Path(out), encode(stored, format))


def check_replaceable(out: Path) -> None:
    files.check_replaceable(out, "export", runs.export_header)


def encode(stored: Stored, format: str) -> bytes:
    """The content of an export."""
    answer, metrics, config, game, _, plain = stored
    header = {"format": storage.FORMAT, "env": config["env"], "iteration": metrics["iteration"]}
    if config["method"].get("shared"):
        header["shared"] = True
    if plain and format != "safetensors":
        raise InputError("this run has no policies that OpenSpiel takes; use --format safetensors")
    _check_portable(game)
    answer = answer if plain else answer.trimmed()
    header |= game.to_header() | _collect_sources(stored._replace(answer=answer), format)
    return storage.dumps(header | plain) if plain else WRITERS[format](answer, header)


def _check_portable(game: GameIdentity) -> None:
    """Warn if the game's copy lacks a file, as when native code opens it unobserved."""
    name = game.section["name"]
    if (
        game.sources
        and names.is_import_path(name)
        and trust.is_trusted(trust.find_references({"env": game.section})[0], game.sources)
    ):
        try:
            with names.use_copies({name: game.sources}):
                components.resolve("env", game.section)[1]()
        except Exception as error:
            log.warning(
                "The export's copy of the game does not work alone (%s), so it opens only beside "
                "the original files. See docs/own-code.md.",
                explain(error),
            )


def _collect_sources(stored: Stored, format: str) -> dict[str, Any]:
    """The user's files that the export needs: those of the game, and of its networks or `kind`."""
    by_name, networks = {stored.game.section["name"]: stored.game.sources}, list[Sources]()
    if stored.plain:
        kind = stored.plain["kind"]
        with names.use_copies(stored.copies):
            by_name[kind] = names.get_sources(kind)
        trust.remember(Reference("kind", kind), by_name[kind])
    elif format == "safetensors":
        used = {policy.network for members in stored.answer.populations for policy in members}
        for name, settings, sources in filter(None, map(architectures.get_user_code, used)):
            trust.remember(Reference("network", name, settings), sources)
            networks += filter(None, [sources])
    carried = {name: sources for name, sources in by_name.items() if sources}
    return stored_code.encode_sources(carried, networks, as_text=format == "openspiel")


def _tables(mixture: Mixture) -> list[StringTable]:
    try:
        return [mixture.tabulate(seat) for seat in range(len(mixture.populations))]
    except NoTreeError as error:
        raise InputError(
            f"an openspiel export needs the game's tree, but {error}. Use --format safetensors"
        ) from None


def _openspiel(mixture: Mixture, header: dict[str, Any]) -> bytes:
    data, seats = {**header, "players": _tables(mixture)}, range(len(mixture.populations))
    if mixture.joint is not None:
        members = [range(len(population)) for population in mixture.populations]
        data["populations"] = [[mixture.tabulate(seat, i) for i in members[seat]] for seat in seats]
        data["joint"] = mixture.joint.tolist()
    return json.dumps(data).encode()


def _safetensors(mixture: Mixture, header: dict[str, Any]) -> bytes:
    parts = {key: getattr(mixture, key) for key in ("populations", "marginals", "joint")}
    return storage.dumps(header | parts)


WRITERS = {"openspiel": _openspiel, "safetensors": _safetensors}
