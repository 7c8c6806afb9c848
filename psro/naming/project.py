"""A snapshot of the user's files under one import root, and which of them depends on which."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from psro.errors import InputError
from psro.naming import data_files, search
from psro.naming.sources import SourceFile, Sources, find_reachable, list_imports, read_file

PREFIX = "psro_user_"  # starts the name of a project's private package

_serial_numbers = itertools.count()


class Project:
    """Each file is read once, when it is first needed, and keyed by its relative POSIX path.

    With `is_isolated` false, Python's own import system loads the modules, and this only records.
    A project of stored sources keeps each file at its original path below the directory `mirror`.
    """

    def __init__(self, root: Path, is_isolated: bool = True, mirror: Path | None = None) -> None:
        self.is_isolated, self._mirror = is_isolated, mirror
        self.root = self._locate(root)
        self.package = f"{PREFIX}{next(_serial_numbers)}"
        self.files: dict[str, SourceFile] = {}
        self.paths: dict[str, Path] = {}
        self.added_roots: list[Path] = []  # what its modules put on `sys.path`
        self._bases: dict[str, Path] = {}  # of top-level modules
        self._run_time_dependencies = defaultdict[str, set[str]](set)
        self._working_directories: dict[str, str] = {}  # of the files opened by a relative path
        self._written: set[Path] = set()

    def _locate(self, origin: Path) -> Path:
        if not self._mirror:
            return origin
        return self._mirror.joinpath(*Path(os.path.abspath(origin)).parts[1:])

    def get_module_name(self, relative: str) -> str:
        name = relative.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        return f"{self.package}.{name}" if self.is_isolated else name

    def add_file(self, relative: str, path: Path, file: SourceFile | None = None) -> str:
        if relative not in self.files:
            self.files[relative] = file or SourceFile(str(path), path.read_bytes())
            self.paths[relative] = path
            if relative.endswith(".py"):
                module = self.get_module_name(relative)
                data_files.watch(module, lambda *access: self._record_access(relative, *access))
        return relative

    def add_sources(self, sources: Sources) -> None:
        """Make all of `sources` dependencies of their entry. A `mirror` gets a copy of each."""
        for relative, file in sources.files.items():
            path = self._locate(Path(file.origin))
            if self._mirror and relative not in self.files:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(file.content)
            self.add_file(relative, path, file)
            if relative.endswith(".py"):
                top, depth = relative.removesuffix(".py").partition("/")[0], relative.count("/")
                self._bases.setdefault(top, path.parents[depth - 1] if depth else path.parent / top)
        self._run_time_dependencies[sources.entry] |= sources.files.keys()
        if sources.working_directory:
            self._working_directories[sources.entry] = sources.working_directory

    def add_dependency(self, importer: str, module: str) -> None:
        if relative := self.find_file(module):
            self._run_time_dependencies[importer].add(relative)

    def get_working_directory(self, entry: str) -> Path | None:
        """Where a copy of `entry` finds the files that it opens by a relative path."""
        if not (self._mirror and (original := self._working_directories.get(entry))):
            return None
        (directory := self._locate(Path(original))).mkdir(parents=True, exist_ok=True)
        return directory

    def find_file(self, module: str) -> str | None:
        """The file of the user's `module`, which this adds to the snapshot."""
        stem = module.replace(".", "/")
        for relative in (f"{stem}/__init__.py", f"{stem}.py"):
            if relative in self.files:
                return relative
        if (base := self.find_base(module)) and (path := search.find_module_file(base)):
            return self.add_file(stem + ("/__init__.py" if path.parent == base else ".py"), path)
        return None

    def find_base(self, module: str) -> Path | None:
        top, *rest = module.split(".")
        if top not in self._bases:
            if self.is_isolated:
                base = search.find_user_package(top, [self.root, *self.added_roots])
            else:
                base = search.find_importable_package(top)
            if not base:
                return None
            self._bases[top] = base
        return self._bases[top].joinpath(*rest)

    def get_sources(self, entry: str, run_time: bool = True) -> Sources:
        """`entry` and the files that it imports; with `run_time`, those it was seen to read too."""

        def find_dependencies(relative: str) -> Iterator[str]:
            for module in list_imports(relative, self.files[relative].content):
                if self.is_private(module, relative) and (found := self.find_file(module)):
                    yield found
            for other in self._run_time_dependencies[relative] if run_time else ():
                if self.paths[other] not in self._written:
                    yield other

        reached = sorted(find_reachable([entry], find_dependencies))
        directory = next(filter(None, map(self._working_directories.get, reached)), None)
        files = {relative: self.files[relative] for relative in reached}
        return Sources(entry, files, directory if run_time else None)

    def is_stale(self, entry: str) -> bool:
        files = self.get_sources(entry).files.items()
        return any(read_file(self.paths[relative]) != file.content for relative, file in files)

    def is_private(self, module: str, importer: str) -> bool:
        top = module.partition(".")[0]
        # A file named `chess.py` that imports `chess` means the library.
        return importer != f"{top}.py" and self.find_base(top) is not None

    def _record_access(self, reader: str, given: Path, is_write: bool) -> None:
        path = Path(os.path.abspath(given))
        if is_write:
            self._written.add(path)  # an output, which is no part of the rules
        elif self._mirror:
            if (copy := read_file(self._locate(path))) is not None and read_file(path) != copy:
                raise InputError(
                    f"{path} has changed since the run, and {reader} opens it in a way that "
                    "bypasses its copy; restore it from the run's sources"
                )
        elif relative := data_files.get_relative_path(
            path, self.root, self.paths[reader].parents[reader.count("/")]
        ):
            while self.paths.get(relative, path) != path:  # the same name under another root
                relative = f"_{relative}"
            self._run_time_dependencies[reader].add(self.add_file(relative, path))
            if not given.is_absolute():
                self._working_directories[relative] = os.getcwd()
