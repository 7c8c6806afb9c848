"""The ways a command can end early. Each carries its exit status."""

import difflib
import os
import sys
import sysconfig
import traceback
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy."""

    status = 2


class RunError(RuntimeError):
    """A run failed. Its last checkpoint is still usable."""

    status = 1


class SaveError(RunError):
    """The run folder could not be written."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, after a checkpoint."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(message)
        self.status = 128 + signal


@contextmanager
def as_input_errors(prefix: str = "") -> Iterator[None]:
    """Games and solvers know nothing of this module, and raise ValueError for bad input."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        # A pydantic error lists its causes.
        cause = error.errors()[0]["msg"] if hasattr(error, "errors") else str(error)
        raise InputError(prefix + cause.removeprefix("Value error, ")) from error
    except ArithmeticError as error:
        raise RunError(prefix + explain(error)) from error


@contextmanager
def ending_with_the_reader() -> Iterator[None]:
    """Once `| head` has had enough, end as quietly as SIGPIPE would, but let a run save."""
    try:
        yield
    except BrokenPipeError:
        # Or Python would complain as it flushes the stream on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SystemExit(128 + 13) from None


def unknown(what: str, given: str, choices: Iterable[str], prefix: str = "") -> InputError:
    """An error for a name that is not among `choices`, with the nearest one that is."""
    names = sorted(choices)
    lower = {name.lower(): name for name in names}
    nearest = difflib.get_close_matches(given.lower(), lower, 1, 0.5)
    nearest = nearest or [name for name in lower if given.lower() in name]
    guess = f" Did you mean '{prefix}{lower[nearest[0]]}'?" if nearest else ""
    listing = f" Choices: {', '.join(names)}." if names else " There are none to set."
    return InputError(f"unknown {what} '{prefix}{given}'.{guess}{listing}")


def explain(error: BaseException) -> str:
    """An error on one line. An unexpected one says where it arose, in users' code if it can."""
    message = (str(error).strip().splitlines() or [""])[0].rstrip(".")
    if type(error).__module__.startswith("psro."):
        return message
    frames = traceback.extract_tb(error.__traceback__)
    ours = {Path(__file__).parent, *(path.resolve() for path in Path(__file__).parent.iterdir())}
    libraries = ("<", sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))
    theirs = [
        frame
        for frame in frames
        if ours.isdisjoint(Path(frame.filename).resolve().parents)
        and not frame.filename.startswith(libraries)
    ]
    place = "".join(f" (at {frame.filename}:{frame.lineno})" for frame in (theirs or frames)[-1:])
    return f"{type(error).__name__}: {message}{place}"


def printable(text: str) -> str:
    """With control characters spelled out, so that a name cannot command the terminal."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) == "Cc" else c for c in text)
