"""The files behind a user's component, as data. Nothing here executes them."""

import ast
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple

PARSE_ERRORS = (SyntaxError, ValueError, RecursionError, MemoryError)


class SourceFile(NamedTuple):
    origin: str  # the absolute path that it was first read from
    content: bytes


class Fingerprint(NamedTuple):
    """What a component's files mean, whatever their location, comments and formatting."""

    code: str  # digest of the entry file and the modules that its `import` statements reach
    files: dict[str, str]  # digest of each file by relative path; the entry's path is ""

    def matches(self, other: Fingerprint) -> bool:
        """Data files are found at run time, so one side may list more than the other."""
        shared = self.files.keys() & other.files.keys()
        return self.code == other.code and all(self.files[x] == other.files[x] for x in shared)

    @property
    def digest(self) -> str:
        return hash_json(self.files)


@dataclass(frozen=True)
class Sources:
    """A component's module or table, with the user's modules and data files that it reads.

    The keys of `files` are POSIX paths relative to the import root, and `entry` is one of them.
    """

    entry: str
    files: Mapping[str, SourceFile]
    working_directory: str | None = None  # if a data file was opened by a relative path

    def __post_init__(self) -> None:
        for relative in self.files:  # a stranger may have written these
            check_relative_path(relative)
        if self.entry not in self.files:
            raise ValueError(f"the entry {self.entry!r} is not among the files")

    @classmethod
    def from_file(cls, path: Path) -> Sources:
        return cls(path.name, {path.name: SourceFile(str(path), path.read_bytes())})

    @property
    def origin(self) -> str:
        return self.files[self.entry].origin

    @cached_property
    def digest(self) -> str:
        """SHA-256 of every path and byte."""
        files = {name: [file.origin, hash_bytes(file.content)] for name, file in self.files.items()}
        return hash_json([self.entry, files, self.working_directory])

    @property
    def id(self) -> str:
        """The name of its copy in a run directory or an export."""
        return self.digest[:16]

    @cached_property
    def fingerprint(self) -> Fingerprint:
        def find_imports(relative: str) -> Iterator[str]:
            for module in list_imports(relative, self.files[relative].content):
                stem = module.replace(".", "/")
                yield from filter(self.files.__contains__, (f"{stem}.py", f"{stem}/__init__.py"))

        digests = {name: self._hash_meaning(name, x.content) for name, x in self.files.items()}
        imported = find_reachable([self.entry], find_imports) - {self.entry}
        entry = digests.pop(self.entry)
        return Fingerprint(
            hash_json([entry, {name: digests[name] for name in imported}]), {"": entry, **digests}
        )

    def find_changed_file(self) -> str | None:
        """The origin of a file that is missing or differs in more than comments, if any."""
        for relative, (origin, content) in self.files.items():
            if (current := read_file(Path(origin))) is None:
                return origin
            if current != content and (
                self._hash_meaning(relative, current) != self._hash_meaning(relative, content)
            ):
                return origin
        return None

    def _hash_meaning(self, relative: str, content: bytes) -> str:
        if not relative.endswith(".py"):
            return hash_bytes(content)
        return _hash_syntax(content, self._reads_docstrings)

    @cached_property
    def _reads_docstrings(self) -> bool:
        """Then they are data, as when a grid world's map is its docstring."""
        return any(b"__doc__" in x.content or b"getdoc" in x.content for x in self.files.values())

    def to_plain(self, encode: Callable[[bytes], Any]) -> dict[str, Any]:
        """As JSON or safetensors can hold it, with each file's content as `encode` gives it."""
        files = {
            relative: {"origin": origin, "content": encode(content)}
            for relative, (origin, content) in self.files.items()
        }
        return {"entry": self.entry, "working_directory": self.working_directory, "files": files}


def check_relative_path(relative: str) -> None:
    """Raise ValueError if `relative` could leave the directory that it is joined to."""
    paths = PurePosixPath(relative), PureWindowsPath(relative)
    if not relative or any(path.anchor or ".." in path.parts for path in paths):
        raise ValueError(f"{relative!r} is not a relative path")


def read_file(path: Path) -> bytes | None:
    """The content of a regular file, or None."""
    try:
        return path.read_bytes() if path.is_file() else None
    except OSError:
        return None


def hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def hash_json(data: Any) -> str:
    return hash_bytes(json.dumps(data, sort_keys=True, default=lambda x: x.tolist()).encode())


def find_reachable(starts: Iterable[str], find_next: Callable[[str], Iterable[str]]) -> set[str]:
    reached, pending = set[str](), list(starts)
    while pending:
        if (node := pending.pop()) not in reached:
            reached.add(node)
            pending += find_next(node)
    return reached


@lru_cache(4096)
def list_imports(relative: str, content: bytes) -> frozenset[str]:
    """Every module that executing the file `relative` may import, with its parent packages.

    Statements inside functions count. `from a import b` lists `a.b`, which may not be a module.
    """
    package = PurePosixPath(relative).parts[:-1]
    if not relative.endswith(".py") or (tree := _parse(content)) is None:
        return frozenset()
    modules = [list(package)]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules += (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = list(package[: max(len(package) + 1 - node.level, 0)] if node.level else ())
            base += node.module.split(".") if node.module else ()
            modules += ([*base, alias.name] for alias in node.names)
    return frozenset(".".join(x[:size]) for x in modules for size in range(1, len(x) + 1))


@lru_cache(4096)
def _hash_syntax(content: bytes, keep_docstrings: bool) -> str:
    if (tree := _parse(content)) is None:
        return hash_bytes(content)
    for node in () if keep_docstrings else ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [x for x in body if not _is_literal_statement(x)]
    try:
        return hash_bytes(ast.dump(tree).encode())
    except RecursionError:
        return hash_bytes(content)


def _is_literal_statement(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _parse(content: bytes) -> ast.Module | None:
    try:
        return ast.parse(content)
    except PARSE_ERRORS:
        return None
