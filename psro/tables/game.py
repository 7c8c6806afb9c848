"""A table as a game to train on: `env=FILE`."""

import logging
from pathlib import Path
from typing import Any

from psro.config import validate
from psro.envs import MatrixGame
from psro.tables.format3.payoffs import read_game
from psro.tables.reading import read_table
from psro.tables.table import Decimal, Layout, Options, Reading, Side

log = logging.getLogger("psro")


def table_game(
    path: Path,
    layout: Layout = "auto",
    reading: Reading = "auto",
    agents: Side = "auto",
    decimal: Decimal = "auto",
    **column_options: Any,
) -> MatrixGame:
    """`column_options` are the other keys of `Options`. A run records only those that are set.

    `format=3` is set by the migration of a run whose table that format read differently.
    """
    given = {"layout": layout, "reading": reading, "agents": agents, "decimal": decimal}
    is_format_3 = column_options.pop("format", None) == 3
    options = validate(Options, given | column_options, "env.")
    if is_format_3 and (game := read_game(path.read_bytes(), options)):
        return MatrixGame(game.payoffs).named(game.names)
    table = read_table(path, options)
    table.require_complete()
    for note in table.notes:
        log.warning("%s: %s", path.name, note)
    return MatrixGame(table.payoffs).named(table.names)
