"""Keeps a run or an export of formats 1 to 3 on the game that their reader made of its table."""

from contextlib import suppress
from typing import Any

import numpy as np

from psro.config import Section
from psro.errors import InputError
from psro.naming import modules
from psro.naming.sources import Sources
from psro.tables.format3.payoffs import read_game
from psro.tables.reading import read_table
from psro.tables.table import Options


def find_table_settings(section: Section, sources: Sources | None) -> dict[str, Any]:
    """The keys to add to the game's `section`: `format`, if the table is now read differently."""
    if not sources or sources.entry.lower().endswith(".efg"):
        return {}
    options = Options(**{key: value for key, value in section.items() if key != "name"})
    if (former := read_game(sources.files[sources.entry].content, options)) is None:
        return {}
    with suppress(InputError):
        current = read_table(modules.write_table_copy(sources), options)
        if current.names == former.names and np.allclose(
            current.payoffs, former.payoffs, 1e-12, 1e-15
        ):
            return {}
    return {"format": 3}
