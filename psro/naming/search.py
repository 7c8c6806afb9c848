"""Tells a user's own modules from installed libraries, without importing either."""

import importlib.machinery
import importlib.util
import site
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path


def find_user_package(name: str, roots: Sequence[Path] = ()) -> Path | None:
    """The path, without `.py`, of the top-level module or package `name`, if it is a user's.

    `roots` are searched first, as a script's directory is, and then `sys.path`. The standard
    library and psro are never shadowed.
    """
    if name in sys.stdlib_module_names or name in ("psro", "__main__"):
        return None
    candidates = [root / name for root in roots]
    for base in candidates:
        if find_module_file(base) or _is_extension(base):
            return base
    # `sys.path` goes before `sys.modules`, which may hold another project's module of this name.
    if spec := importlib.machinery.PathFinder.find_spec(name) or _find_spec(name):
        return _get_user_base(spec)
    # As in Python, a directory without `__init__.py` is a package only as a last resort.
    return next(filter(Path.is_dir, candidates), None)


def find_beside(root: Path, module: str) -> Path | None:
    """The source file or the directory of the dotted name `module` under `root`."""
    base = root.joinpath(*module.split("."))
    return find_module_file(base) or (base if base.is_dir() else None)


def find_importable_package(name: str) -> Path | None:
    """As `find_user_package`, for the module that a plain `import name` gives."""
    spec = _find_spec(name)
    return _get_user_base(spec) if spec and name not in ("psro", "__main__") else None


def is_importable(name: str) -> bool:
    return name in sys.modules or _find_spec(name) is not None


def find_module_file(base: Path) -> Path | None:
    """The source file of the package or module whose path without `.py` is `base`."""
    return next(filter(Path.is_file, (base / "__init__.py", Path(f"{base}.py"))), None)


@cache
def is_library_directory(directory: Path) -> bool:
    """Whether an installer, and not the user, put the packages of `directory` there."""
    installed = {*site.getsitepackages(), site.getusersitepackages()}
    is_standard = directory.is_relative_to(Path(site.__file__).parent.resolve())
    return is_standard or str(directory) in installed or any(directory.glob("*.dist-info"))


def _find_spec(name: str) -> importlib.machinery.ModuleSpec | None:
    try:
        spec = importlib.util.find_spec(name)  # of a top-level name, so it imports nothing
    except ValueError:  # a module that has no spec
        return None
    # An alias of a private module is no module that Python can import by itself.
    return spec if spec and spec.name == name and not spec.loader_state else None


def _get_user_base(spec: importlib.machinery.ModuleSpec) -> Path | None:
    bases = [Path(location) for location in spec.submodule_search_locations or ()]
    if not bases and str(spec.origin).endswith(".py"):
        bases = [Path(str(spec.origin)).with_suffix("")]
    bases = [base.parent.resolve() / base.name for base in bases]
    if not bases or any(is_library_directory(base.parent) for base in bases):
        return None
    return None if spec.origin and _has_extensions(bases[0]) else bases[0]


def _is_extension(base: Path) -> bool:
    return any(Path(f"{base}{x}").is_file() for x in importlib.machinery.EXTENSION_SUFFIXES)


@cache
def _has_extensions(package: Path) -> bool:
    """Such a package cannot be loaded twice or copied, so it counts as a library."""
    return any(package.rglob(f"*{importlib.machinery.EXTENSION_SUFFIXES[-1]}"))
