"""Graphical games, and learning one from samples."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csc_array

from psro.metasolvers.base import Floats, Ints
from psro.metasolvers.compact import CompactGame, Samples, cell_means

MAX_CELLS = 2**14  # of a learned table


class GraphicalGame(CompactGame):
    """Player i's payoff is `tables[i]` at its own action, then at those of `neighbours[i]`."""

    def __init__(self, neighbours: Sequence[Sequence[int]], tables: Sequence[ArrayLike]) -> None:
        self.neighbours = [list(map(int, seats)) for seats in neighbours]
        self.tables = [np.asarray(table, np.float64) for table in tables]
        if not 0 < len(self.tables) == len(self.neighbours):
            raise ValueError("a graphical game needs neighbours and a table for each player")
        self.rows, self.actions = len(self.tables), len(np.atleast_1d(self.tables[0]))
        for player, (seats, table) in enumerate(zip(self.neighbours, self.tables, strict=True)):
            if len({j for j in seats if 0 <= j < self.rows and j != player}) != len(seats):
                raise ValueError(f"player {player}'s neighbours must be other players, each once")
            if table.shape != (shape := (self.actions,) * (1 + len(seats))):
                raise ValueError(f"player {player}'s table must have the shape {list(shape)}")
            if not np.isfinite(table).all():
                raise ValueError(f"player {player}'s payoffs must be finite")
        # Players with as many neighbours are contracted together.
        degrees, self._groups = np.array(list(map(len, self.neighbours))), []
        for degree in np.unique(degrees):
            players = np.flatnonzero(degrees == degree)
            columns = np.array([self.neighbours[i] for i in players], int).T
            self._groups.append((players, columns, np.stack([self.tables[i] for i in players])))

    def deviation_payoffs(self, profile: Floats) -> Floats:
        earned = np.empty((self.rows, self.actions))
        for players, columns, tables in self._groups:
            earned[players] = _mix(tables, profile[columns])
        return earned

    def slopes(self, profile: Floats) -> Floats:
        slopes = np.zeros((self.rows, self.actions) * 2)
        for players, columns, tables in self._groups:
            for slot in reversed(range(len(columns))):
                kept = np.moveaxis(tables, -1, 2)
                slopes[players, :, columns[slot]] = _mix(kept, profile[columns[:slot]])
                tables = _mix(tables, profile[columns[slot : slot + 1]])
        return slopes

    @classmethod
    def fit(
        cls, samples: Samples, actions: int, most: int, start: Sequence[Sequence[int]] = ()
    ) -> GraphicalGame:
        """Search from the neighbours in `start` for up to `most` each. Tables hold mean payoffs."""
        joint = np.ascontiguousarray(samples.joint.T)
        taken = np.hstack([samples.joint == action for action in range(1, actions)], dtype="f4")
        neighbours, tables = [], []
        for player, payoffs in enumerate(samples.payoffs.T):
            search = _Search(joint, taken, player, np.ascontiguousarray(payoffs), actions)
            neighbours.append(search.improve(list(start[player]) if start else [], most))
            tables.append(search.table(neighbours[-1]))
        return cls(neighbours, tables)


def _mix(tables: Floats, mixtures: Floats) -> Floats:
    """Average the last axes of each player's table, under `mixtures` [axes, players, actions]."""
    for mixture in mixtures[::-1]:
        tables = np.einsum("p...a,pa->p...", tables, mixture)
    return tables


class _Search:
    """One player's neighbours. Training loss never favours fewer, so each pays a price in it."""

    def __init__(
        self, joint: Ints, taken: NDArray[np.float32], player: int, payoffs: Floats, actions: int
    ) -> None:
        self.joint, self.taken, self.player, self.actions = joint, taken, player, actions
        self.level, self.unit = payoffs.mean(), payoffs.std() or 1.0
        self.payoffs = (payoffs - self.level) / self.unit

    def improve(self, seats: list[int], most: int) -> list[int]:
        """Add, drop or swap one neighbour at a time, while that lowers the cost."""
        cost = self._cost(seats) if len(seats) <= most else np.inf
        while True:
            moves = _without_each(seats)
            if self.actions ** (len(seats) + 2) <= MAX_CELLS and len(seats) + 1 < len(self.joint):
                more = sorted([*seats, self._likeliest(seats)])
                moves += [more] if len(seats) < most else _without_each(more) * (len(seats) == most)
            lowest, best = min(((self._cost(move), move) for move in moves), default=(cost, seats))
            if lowest >= cost:
                return seats
            seats, cost = best, lowest if len(best) <= most else np.inf

    def table(self, seats: list[int]) -> Floats:
        """A cell that no sample fell in takes the mean of the player's own action."""
        means, counts = (x.reshape(self.actions, -1) for x in self._regress(seats)[1:])
        filled = np.where(counts > 0, means, self._regress([])[1][:, None])
        return self.level + self.unit * filled.reshape((self.actions,) * (1 + len(seats)))

    def _regress(self, seats: list[int]) -> tuple[Ints, Floats, Floats]:
        """Each sample's cell, and each cell's mean and count."""
        cells = self.joint[self.player].astype(np.int16)
        for seat in seats:
            cells = cells * np.int16(self.actions) + self.joint[seat]
        cells = cells.astype(np.intp)
        return cells, *cell_means(cells, self.payoffs, self.actions ** (1 + len(seats)))

    def _cost(self, seats: list[int]) -> float:
        """The Bayesian information criterion, and a price for choosing among so many players."""
        (players, queries), (_, means, counts) = self.joint.shape, self._regress(seats)
        loss = max(1 - counts @ means**2 / queries, 1e-10)
        price = len(means) * np.log(queries) + 4 * len(seats) * np.log(players)
        return float(queries * np.log(loss) + price)

    def _likeliest(self, seats: list[int]) -> int:
        """The player whose action explains most of what is left. One product tries them all."""
        (cells, means, counts), (players, queries) = self._regress(seats), self.joint.shape
        left, size = self.payoffs - means[cells], len(means)
        entries = np.stack([left, np.ones(queries)], 1, dtype="f4").ravel()
        rows = np.stack([cells, size + cells], 1).ravel()
        by_cell = csc_array((entries, rows, 2 * np.arange(queries + 1)), (2 * size, queries))
        sums, heads = (by_cell @ self.taken).reshape(2, size, -1, players)
        # Action 0 has the rest of a cell's samples, and a cell's residuals add up to 0.
        first = sums.sum(1) ** 2 / np.maximum(counts[:, None] - heads.sum(1), 1)
        explained = (first + (sums**2 / np.maximum(heads, 1)).sum(1)).sum(0)
        explained[[self.player, *seats]] = -1
        return int(explained.argmax())


def _without_each(seats: list[int]) -> list[list[int]]:
    return [seats[:i] + seats[i + 1 :] for i in range(len(seats))]
