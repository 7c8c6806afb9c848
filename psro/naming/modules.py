"""Finds the project that holds a user's file, module or stored sources, as they are now."""

import atexit
import shutil
import sys
import tempfile
from pathlib import Path, PurePosixPath

from psro.naming import search
from psro.naming.project import Project
from psro.naming.sources import Sources

_latest: dict[tuple[Path, bool], Project] = {}  # by root and `is_isolated`
_copies: dict[Path, Project] = {}  # the latest copy of each original root
_table_copies: dict[str, Path] = {}  # by digest
_imported_first: dict[str, bool] = {}  # whether the user's script imported a module before psro


def _get_project(root: Path, is_isolated: bool = True, renew: bool = False) -> Project:
    if renew or (root, is_isolated) not in _latest:
        _latest[root, is_isolated] = Project(root, is_isolated)
    return _latest[root, is_isolated]


def open_file(path: Path) -> tuple[Project, str]:
    """The project of the Python file `path`, and the file's key in it."""
    path = path.resolve()
    stem = path.stem.replace(".", "_")
    shadowed = (path.parent / stem / "__init__.py").exists()
    entry = f"{stem}{'_' * shadowed}.py"
    project = _get_project(path.parent)
    if project.is_stale(project.add_file(entry, path)):
        project = _get_project(path.parent, renew=True)
    return project, project.add_file(entry, path)


def open_module(module: str, isolate: bool = False) -> tuple[Project, str] | None:
    """As `open_file`, for a module's name. None if that is a library's, or nothing has it.

    A module that Python can import is shared with the user's script until one of its files
    changes, unless `isolate` is set. Failing that, the working directory is searched.
    """
    if not all(map(str.isidentifier, parts := module.split("."))):
        return None
    if is_importable := search.is_importable(parts[0]):
        base = search.find_importable_package(parts[0])
    else:
        base = search.find_user_package(parts[0], [Path.cwd()])
    if not (base and search.find_module_file(base.joinpath(*parts[1:]))):
        return None
    _imported_first.setdefault(module, parts[0] in sys.modules)
    for is_isolated in (False, True) if is_importable and not isolate else (True,):
        project = _get_project(base.parent, is_isolated)
        if (entry := project.find_file(module)) and not project.is_stale(entry):
            return project, entry
    project = _get_project(base.parent, renew=True)
    return (project, entry) if (entry := project.find_file(module)) else None


def was_imported_first(module: str) -> bool:
    """Then psro has not seen which files it read, nor whether those have changed since."""
    return _imported_first.get(module, False)


def open_copy(sources: Sources) -> tuple[Project, str]:
    """As `open_file`, for stored `sources`, which are written to a private temporary directory.

    Copies from one root share a project where their files agree, as the originals did.
    """
    root = Path(*Path(sources.origin).parts[: -len(PurePosixPath(sources.entry).parts)])
    project = _copies.get(root)
    if not project or any(project.files.get(key, x) != x for key, x in sources.files.items()):
        project = _copies[root] = Project(root, mirror=_make_temporary_directory())
    project.add_sources(sources)
    return project, sources.entry


def write_table_copy(sources: Sources) -> Path:
    """A file with a stored table. It needs no consent, so no project may find it."""
    if sources.digest not in _table_copies:
        path = _make_temporary_directory() / PurePosixPath(sources.entry).name
        path.write_bytes(sources.files[sources.entry].content)
        _table_copies[sources.digest] = path
    return _table_copies[sources.digest]


def _make_temporary_directory() -> Path:
    directory = tempfile.mkdtemp(prefix="psro-sources-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return Path(directory).resolve()
