"""From a file, an array or a data frame to a `PayoffTable`."""

import io
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from psro.errors import InputError
from psro.metasolvers import MetaGame
from psro.tables import grid, json_records, labels, matrices, nfg, pairings, records
from psro.tables.table import COLUMN_KEYS, Options, PayoffTable

MAX_BYTES = {"text": 2**28, "npy": 2**31}
UNSUPPORTED_FORMATS = {
    ".pgn": "PGN", ".sgf": "SGF", ".xlsx": "Excel", ".xls": "Excel", ".ods": "OpenDocument",
    ".parquet": "Parquet", ".feather": "Feather", ".arrow": "Arrow", ".pkl": "pickle",
    ".pickle": "pickle", ".npz": "NumPy archive", ".h5": "HDF5", ".mat": "MATLAB",
    ".sqlite": "SQLite", ".db": "SQLite", ".html": "HTML", ".xml": "XML", ".yaml": "YAML",
    ".yml": "YAML", ".pdf": "PDF", ".zip": "compressed", ".gz": "compressed", ".bz2": "compressed",
    ".xz": "compressed", ".zst": "compressed", ".efg": "Gambit extensive-form",
}  # fmt: skip
PGN_TAG = re.compile(r'\s*\[\w+ "[^\n]*"\]')
CUTECHESS_LOG = re.compile(r"^Finished game \d+ \(", re.MULTILINE)
JSON_START = re.compile(r'\s*(?:\{\s*"|\[\s*[\[{]|\[[^\n\[\]]*,[^\n\[\]]*\]\s*\n)')
JSON_LINES_START = re.compile(r"\s*[\[{][^\n]*[\]}]\s*\n\s*[\[{]")


def read_table(source: Any, options: Options | None = None, to_rate: bool = False) -> PayoffTable:
    """Read `source`. `to_rate` says that a bare matrix holds results, rather than a game."""
    options = options or Options()
    if hasattr(source, "to_csv"):
        return _from_text(_format_frame(source), options, to_rate)
    if not isinstance(source, str | os.PathLike):
        return _from_array(source, options, to_rate)
    try:
        return _from_file(Path(source), options, to_rate)
    except OSError as error:
        raise InputError(f"cannot read {source}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _format_frame(frame: Any) -> str:
    """A pandas frame as CSV. Its index holds names unless it is 0, 1, ..."""
    has_index = bool(frame.index.name) or list(frame.index) != list(range(len(frame)))
    titles = list(getattr(frame, "columns", ()))
    if has_index or not titles or not all(grid.is_number(str(title)) for title in titles):
        return str(frame.to_csv(index=has_index))
    # A header of numbers would be read as a row of payoffs, unless the rows repeat it.
    if len(titles) == len(frame) and titles != list(range(len(titles))):
        return str(frame.set_axis(titles).to_csv())
    return str(frame.to_csv(index=False, header=False))


def _from_file(path: Path, options: Options, to_rate: bool) -> PayoffTable:
    with path.open("rb") as file:
        if format_name := UNSUPPORTED_FORMATS.get(path.suffix.lower()):
            raise _unsupported_format(format_name)
        content = file.read(6)
        limit = MAX_BYTES["npy" if content == b"\x93NUMPY" else "text"]
        if path.stat().st_size > limit:
            raise InputError(f"it is past the limit of {limit // 2**20:,} MiB")
        content += file.read(None if path.is_file() else limit)
    if content.startswith(b"\x93NUMPY"):
        try:
            array = np.load(io.BytesIO(content), allow_pickle=False)
        except (ValueError, EOFError, MemoryError) as error:
            raise InputError(f"it is not an array of numbers ({error})") from None
        return _from_array(array, options, to_rate)
    try:
        text = content.decode("utf-8-sig")
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InputError("it is not UTF-8 text; save it as CSV UTF-8, .npy or .nfg")
    if text.lstrip().upper().startswith("NFG ") or path.suffix.lower() == ".nfg":
        _refuse_column_keys(options)
        return nfg.parse(text)
    if PGN_TAG.match(text):
        raise _unsupported_format("PGN")
    if CUTECHESS_LOG.search(text[:10_000]):
        raise _unsupported_format("cutechess log")
    return _from_text(text, options, to_rate, path.suffix.lower() in (".json", ".jsonl", ".ndjson"))


def _unsupported_format(name: str) -> InputError:
    example = ", with the columns white, black and result" * (
        name in ("PGN", "SGF", "cutechess log")
    )
    return InputError(
        f"{name} files are not read; convert it to CSV{example}. The formats are delimited text, "
        "JSON, JSON Lines, .npy and .nfg"
    )


def _from_text(text: str, options: Options, to_rate: bool, is_json: bool = False) -> PayoffTable:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    notes: list[str] = []
    if is_json or JSON_START.match(text):
        rows = json_records.parse_json(text, is_lines=bool(JSON_LINES_START.match(text)))
    else:
        rows = grid.split(text, notes)
    if found := records.parse_records(rows, options, notes):
        return pairings.build_table(found, options, to_rate, notes)
    if rows[0].line == 0 and len(rows) == 2:  # the keys and values of one JSON object
        raise InputError(
            "it is one JSON object, and not a match. Give an array with an object for each match, "
            "or with an array for each row of a matrix; in pandas, use orient='records' or to_csv"
        )
    return matrices.interpret(labels.parse(rows, options, to_rate, notes), options, to_rate, notes)


def _refuse_column_keys(options: Options) -> None:
    for role in COLUMN_KEYS:
        if options.get_columns(role):
            raise InputError(f"{role}= names a column, and this table has no header; remove it")


def _from_array(source: Any, options: Options, to_rate: bool) -> PayoffTable:
    _refuse_column_keys(options)
    try:
        array = np.asarray(source)
        array = array.astype(np.float64, casting="same_kind", copy=False)
    except TypeError, ValueError:
        raise InputError("payoffs must be real numbers, in rows of equal length") from None
    if not np.isfinite(array).all():
        cell = np.argwhere(~np.isfinite(array))[0].tolist()
        raise InputError(f"the payoff at {cell} is {array[*cell]}; fill it in")
    if array.ndim == 2 and array.size:
        if not to_rate and options.layout == options.agents == "auto":
            is_payoffs = options.reading in ("auto", "payoffs")
            options = options.model_copy(update={"layout": "zero_sum" if is_payoffs else "agents"})
        return matrices.interpret(matrices.Matrix(array), options, to_rate, [])
    try:
        game = MetaGame(array)
    except ValueError as error:
        raise InputError(f"{error}; or give one matrix") from None
    if to_rate and game.is_symmetric():
        layout = Options(layout="symmetric", reading=options.reading)
        return matrices.interpret(matrices.Matrix(array[0]), layout, to_rate, [])
    names = list(map(matrices.numbered, game.shape))
    return PayoffTable(array, names, [f"player {seat}" for seat in range(game.num_players)])
