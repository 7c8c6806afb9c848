"""A table with its names, and how it was understood."""

from dataclasses import dataclass, field
from typing import Literal

from psro.config import Settings
from psro.errors import InputError
from psro.metasolvers.base import Floats
from psro.tables.results import Results

Layout = Literal["auto", "agents", "symmetric", "zero_sum", "tasks", "pairings", "game"]
Reading = Literal["auto", "payoffs", "win_rates", "logits", "wins", "outcomes"]
Side = Literal["auto", "rows", "columns"]
Decimal = Literal["auto", "point", "comma"]
ColumnName = str | int | None  # a header, or a number from 1 in a file with no header
ColumnNames = list[str | int] | ColumnName

COLUMN_KEYS = (
    "players", "scores", "ranks", "result", "winner", "loser", "wins", "losses", "draws",
    "win_rate", "games", "task", "match", "ignore",
)  # fmt: skip


class Options(Settings, use_attribute_docstrings=True):
    """How to read a table, where the file does not make it plain."""

    layout: Layout = "auto"
    """What the rows and columns are."""
    reading: Reading = "auto"
    """What the numbers are."""
    agents: Side = "auto"
    """Where the agents are in a matrix; the other side holds the tasks or the opponents."""
    decimal: Decimal = "auto"
    """The decimal mark."""
    rows: Literal["auto", "matches", "means"] = "auto"
    """Whether a record is one match, or the mean of many."""
    players: ColumnNames = None
    """The columns of names, one for each player."""
    scores: ColumnNames = None
    """The columns of payoffs: one for each player, or the first player's alone."""
    ranks: ColumnNames = None
    """The columns of finishing positions, lowest best."""
    result: ColumnName = None
    """The column of the first player's result: 1, 0.5 or 0, a word, or a score such as 2-1."""
    winner: ColumnName = None
    """The column of the winner's name or side."""
    loser: ColumnName = None
    """The column of the loser's name or side."""
    wins: ColumnName = None
    """The column that counts the first player's wins."""
    losses: ColumnName = None
    """The column that counts the first player's losses."""
    draws: ColumnName = None
    """The column that counts draws."""
    win_rate: ColumnName = None
    """The column of the first player's win rate."""
    games: ColumnName = None
    """The column that counts the matches behind each record."""
    task: ColumnName = None
    """The column of tasks, where a record is an agent's score on one."""
    match: ColumnName = None
    """The column of match IDs, where a record is one player's result in a match."""
    ignore: ColumnNames = None
    """Columns to leave out."""

    def get_columns(self, role: str) -> list[str | int]:
        value = getattr(self, role)
        return value if isinstance(value, list) else [] if value is None else [value]


@dataclass(frozen=True)
class PayoffTable:
    """`payoffs` [players, n1, ..., nk]. Agents against agents also keep their `results`."""

    payoffs: Floats
    names: list[list[str]]  # of each player's strategies
    players: list[str]
    kind: Literal["agents", "tasks", "game"] = "game"
    reading: str = "payoffs"
    notes: list[str] = field(default_factory=list)  # what was assumed or changed
    results: Results | None = None

    def require_complete(self) -> None:
        if self.results and len(missing := self.results.missing()):
            first, second = (self.names[0][agent] for agent in missing[0])
            more = f" ({len(missing) - 1:,} more are missing too)" if len(missing) > 1 else ""
            is_bipartite = set(self.results.first).isdisjoint(self.results.second)
            raise InputError(
                f"there is no result for '{first}' against '{second}'{more}. Add the missing "
                "pairings, or use 'psro rate --method elo', which does without them"
                + ". If the second column holds tasks, set layout=tasks"
                * is_bipartite
            )
