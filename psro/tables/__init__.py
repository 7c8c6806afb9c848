"""Users' payoff tables and tournament results. docs/tables.md lists what is read."""

from psro.tables.reading import read_table
from psro.tables.table import Options, PayoffTable

__all__ = ["Options", "PayoffTable", "read_table"]
