"""Writes a report's files. It replaces those of an earlier report, and no others."""

import os
from collections.abc import Mapping
from pathlib import Path

from psro import files
from psro.errors import InputError
from psro.folders.archive import digest
from psro.reports.page import START

LEDGER = ".psro-report"  # in a folder of figures: the digests of the files that reports wrote


def check(out: Path, figures: Path | None) -> None:
    """Refuse before the work, where that is possible."""
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"--out names the page, so {out} must end in .html. For PDF, SVG and CSV files, add "
            "--figures DIR"
        )
    files.check_replaceable(out, "report", START)
    if figures and os.path.exists(figures) and not figures.is_dir():
        raise InputError(f"{figures} is not a folder; choose another for --figures")


def write_figures(folder: Path, contents: Mapping[str, bytes]) -> None:
    """A file that was edited since a report wrote it is the user's."""
    with files.writing(folder):
        ledger = folder / LEDGER
        ours = set(ledger.read_text().split()) if ledger.exists() else set()
        ours |= set(map(digest, contents.values()))
        for path in (folder / name for name in contents):
            if path.exists() and not (path.is_file() and digest(path.read_bytes()) in ours):
                raise InputError(
                    f"{path} exists and is not as an earlier report left it; move it, or choose "
                    "another folder for --figures"
                )
    # The ledger goes first, so that a crash leaves no strangers.
    files.write(ledger, "\n".join(sorted(ours)).encode())
    for name, content in contents.items():
        files.write(folder / name, content)
