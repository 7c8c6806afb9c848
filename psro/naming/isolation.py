"""Imports a project's modules apart from all others.

They live in a private package, `psro_user_N`, whose `import` statements resolve users' modules
inside that package. Two projects may thus both have a `rules.py`, and neither `sys.path` nor the
top-level names in `sys.modules` change for good.
"""

import builtins
import contextlib
import importlib
import importlib.util
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from functools import cache
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from psro.naming import search
from psro.naming.project import Project


class _Activation(NamedTuple):
    project: Project
    entry: str
    aliases: set[str]  # the plain names that it has put in `sys.modules`


_projects: dict[str, Project] = {}  # by private package
_active = ContextVar[_Activation | None]("active", default=None)


def import_file(project: Project, entry: str) -> ModuleType:
    with activate(project, entry):
        return importlib.import_module(project.get_module_name(entry))


def find_loaded(module: str) -> tuple[Project, str] | None:
    """The project and the file of a module in a private package."""
    if not (project := _projects.get(module.partition(".")[0])):
        return None
    return project, getattr(sys.modules[module].__spec__, "loader_state", "")


@contextlib.contextmanager
def activate(project: Project, entry: str) -> Iterator[None]:
    """For the import of `entry`, or the construction of its game.

    Meanwhile libraries such as `pickle` find the project's modules by their plain names, and a
    copy has its own working directory. What the code adds to `sys.path` serves its project alone.
    """
    if not project.is_isolated:
        yield
        return
    _install_finders()
    _projects[project.package] = project
    path_before, directory = list(sys.path), project.get_working_directory(entry)
    token = _active.set(activation := _Activation(project, entry, set()))
    try:
        with contextlib.chdir(directory) if directory else contextlib.nullcontext():
            yield
    finally:
        _active.reset(token)
        for name in activation.aliases:
            sys.modules.pop(name, None)
        for added in [x for x in sys.path if x not in path_before]:
            if not search.is_library_directory(root := Path(added).resolve()):
                project.added_roots.append(root)
                sys.path.remove(added)


class _Loader(SourceFileLoader):
    """Executes a file's snapshot. Its base class serves `importlib.resources` and `pkgutil`."""

    def __init__(self, name: str, project: Project, relative: str) -> None:
        super().__init__(name, str(project.paths[relative]))
        self._project, self._relative = project, relative

    def exec_module(self, module: ModuleType) -> None:
        importer = _Importer(self._project, self._relative)
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": importer}
        content = self._project.files[self._relative].content
        exec(compile(content, self.path, "exec", dont_inherit=True), vars(module))


class _Importer:
    """`__import__` and `importlib.import_module`, for one file of a project."""

    def __init__(self, project: Project, relative: str) -> None:
        self._project, self._relative = project, relative

    def __call__(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        # C code, such as `pickle`, passes an empty list and then looks `name` up in `sys.modules`.
        private = name if level or fromlist == [] else self._get_private_name(name)
        module = builtins.__import__(private, globals, locals, fromlist, level)
        if private != name and not fromlist:
            return sys.modules[f"{self._project.package}.{name.partition('.')[0]}"]
        if module is not importlib:
            return module
        proxy = ModuleType("importlib")
        vars(proxy).update(__getattr__=lambda key: getattr(importlib, key))
        vars(proxy).update(import_module=self._import_module)
        return proxy

    def _import_module(self, name: str, package: str | None = None) -> ModuleType:
        name = importlib.util.resolve_name(name, package)
        return importlib.import_module(self._get_private_name(name))

    def _get_private_name(self, module: str) -> str:
        project = self._project
        if module.startswith(f"{project.package}."):
            module = module.partition(".")[2]
        elif not project.is_private(module, self._relative):
            return module
        project.add_dependency(self._relative, module)
        return f"{project.package}.{module}"


class _PrivateFinder:
    """First on `sys.meta_path`: finds the modules of private packages, and of aliases."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        top, _, module = name.partition(".")
        if (active := _active.get()) and top in active.aliases:
            return _AliasFinder.find_spec(name)
        if not (project := _projects.get(top)):
            return None
        if module and (relative := project.find_file(module)):
            loader = _Loader(name, project, relative)
            spec = ModuleSpec(name, loader, origin=loader.path, loader_state=relative)
            spec.has_location, directory = True, project.paths[relative].parent
            spec.submodule_search_locations = [str(directory)] if loader.is_package(name) else None
            return spec
        base = project.find_base(module) if module else project.root
        if not (base and base.is_dir()):
            return None  # Python's finders may know it as a compiled extension
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(base)]
        return spec


class _AliasFinder:
    """Last on `sys.meta_path`: gives the active project's module for a plain name."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        active = _active.get()
        if not (active and (found := search.find_beside(active.project.root, name))):
            return None
        return ModuleSpec(name, _AliasLoader(name, str(found)), loader_state=active)


class _AliasLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        project, entry, aliases = module.__spec__.loader_state
        aliases.add(self.name)
        project.add_dependency(entry, self.name)
        sys.modules[self.name] = importlib.import_module(f"{project.package}.{self.name}")


@cache
def _install_finders() -> None:
    sys.meta_path[:] = [_PrivateFinder, *sys.meta_path, _AliasFinder]
