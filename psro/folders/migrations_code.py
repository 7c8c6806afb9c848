"""Users' files as formats 1 to 3 kept them: a copy of one file, without the modules it imports."""

from pathlib import Path

from psro.errors import InputError
from psro.naming import names
from psro.naming.sources import SourceFile, Sources, hash_bytes, read_file

GAME_COPIES = "game_source.py", "game_source.table", "game_source.efg"
NETWORKS = "networks"


def read_game(run_directory: Path, name: str, sha256: str | None) -> Sources | None:
    """The sources of the game `name`, whose file had the digest `sha256`."""
    if not sha256:
        return None
    copies = [run_directory / file for file in GAME_COPIES]
    if sources := _restore(name, sha256, copies):
        return sources
    raise InputError(
        f"neither {name} nor its copy in {run_directory} is the game that this run began with; "
        "restore one of them"
    )


def read_network(run_directory: Path, name: str, digest: str) -> Sources | None:
    """The sources of the network `name`, if the run keeps it as `networks/DIGEST.py`."""
    copy = run_directory / NETWORKS / f"{digest}.py"
    return _restore(name, digest, [copy]) if copy.is_file() else None


def find_network(name: str, digest: str) -> Sources:
    """As `read_network`, for an export, which kept no copy."""
    if sources := _restore(name, digest, []):
        return sources
    raise InputError(
        f"{name} is no longer the file that defined this policy's network; restore it from "
        f"{NETWORKS}/{digest}.py in the run directory, or export that run again"
    )


def _restore(name: str, digest: str, copies: list[Path]) -> Sources | None:
    """The entry file with that `digest`, beside the modules that are on disk now."""
    with names.use_copies({}):
        live = names.get_sources(name, run_time=False)
    if live and hash_bytes(live.files[live.entry].content).startswith(digest):
        return live
    for content in map(read_file, copies):
        if content is not None and hash_bytes(content).startswith(digest):
            if live:
                return Sources(
                    live.entry, {**live.files, live.entry: SourceFile(live.origin, content)}
                )
            path = names.python_file(name) or names.table_file(name) or Path("game_source.py")
            entry = path.name if names.table_file(name) else f"{path.stem.replace('.', '_')}.py"
            return Sources(entry, {entry: SourceFile(str(path), content)})
    return None
