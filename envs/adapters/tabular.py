"""A game whose every history is listed in arrays, so that its rules are look-ups.

Axis letters: N histories, V views (a player's information states), K outcomes of chance.
"""

import hashlib
from array import array
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from psro.envs.base import Chance, Observation, Step
from psro.envs.expand import MAX_HISTORIES, NoTreeError, compile_tree
from psro.envs.symmetry import false_symmetry

LAYOUT = 1  # a change to `Tables`, or to what fills them, needs a new number
MAX_ENTRIES = 2**26  # numbers in a table, or characters in the information states
MAX_DRAWS = 64  # by chance, in a row
ONE_HOT = 1024  # a game with no tensors numbers more views than this in binary


class TooLargeError(ValueError):
    """The game is past a limit; the message says which."""


class Tables(NamedTuple):
    """Histories are in breadth-first order. Entries that repeat are rows of a smaller table."""

    first: NDArray[Any]  # [N]: the first child; a leaf is its own
    earned: NDArray[Any]  # [N]: a row of `returns`
    lottery: NDArray[Any]  # [N]: a row of `odds`; 0 unless chance moves
    view: NDArray[Any]  # [N, P]; 0 for a player who is not acting
    mask: NDArray[Any]  # [N, P]: a row of `legal`
    tensor: NDArray[Any]  # [V]: a row of `tensors`
    code: NDArray[Any]  # [V]: tells apart a player's views that share a tensor
    name_ends: NDArray[Any]  # [V]: offsets in `names`
    names: NDArray[Any]  # UTF-8
    returns: NDArray[Any]  # [rows, P]: the rewards so far
    odds: NDArray[Any]  # [rows, K]
    legal: NDArray[Any]  # [rows, A]
    tensors: NDArray[Any]  # [rows, F]
    init_draws: NDArray[Any]  # the most outcomes that each draw in a row has
    step_draws: NDArray[Any]
    max_steps: NDArray[Any]


@dataclass(frozen=True)
class TabularGame:
    """The state is the number of a history. Games with equal tables are equal."""

    tables: Tables = field(compare=False, repr=False)
    perfect_recall: bool = True  # false: refuse a tree without looking
    source: Any = field(default=None, compare=False, repr=False)  # has the names of the moves
    digest: str = field(init=False)

    def __post_init__(self) -> None:
        digest = hashlib.sha256()
        for table in self.tables:
            digest.update(repr(table.shape).encode() + table.tobytes())
        object.__setattr__(self, "digest", digest.hexdigest()[:32])

    @property
    def num_players(self) -> int:
        return int(self.tables.view.shape[1])

    @property
    def max_steps(self) -> int:
        return int(self.tables.max_steps[0])

    @cached_property
    def constant_sum(self) -> bool:
        t = self.tables
        returns = t.returns[np.unique(t.earned[t.first == np.arange(len(t.first))])]
        return bool(np.ptp(returns.sum(1)) <= 1e-9 * np.ptp(returns))

    @cached_property
    def symmetric(self) -> bool:
        acting = self.tables.view > 0
        if (acting != acting[:, :1]).any():
            return False
        try:
            return false_symmetry(self, compile_tree(self)) is None
        except NoTreeError:
            return False

    def init(self, chance: Chance) -> Step:
        return self._arrive(jnp.int32(0), self.tables.init_draws, chance)

    def step(self, node: Array, actions: Array, chance: Chance) -> Step:
        t, child = self.tables, jnp.int32(0)
        # A history's children follow its joint actions, with the last player's changing fastest.
        for legal, action in zip(_at(t.legal, _at(t.mask, node)), actions, strict=True):
            rank = (legal & (jnp.arange(len(legal)) < action)).sum(dtype=jnp.int32)
            count = legal.sum(dtype=jnp.int32)
            child = child * count + jnp.minimum(rank, count - 1)
        step = self._arrive(_at(t.first, node) + child, t.step_draws, chance)
        return step._replace(rewards=step.rewards - _at(t.returns, _at(t.earned, node)))

    def _arrive(self, node: Array, draws: NDArray[Any], chance: Chance) -> Step:
        """Let chance move until it is done. The rewards are those of the whole history."""
        t = self.tables
        for outcomes in draws:
            lottery = _at(t.lottery, node)
            outcome = chance.choice(_at(t.odds[:, :outcomes], lottery), lottery > 0)
            node = jnp.where(lottery > 0, _at(t.first, node) + outcome, node).astype(jnp.int32)
        acting = _at(t.view, node) > 0
        return Step(node, acting, _at(t.returns, _at(t.earned, node)), ~acting.any())

    def observe(self, node: Array, player: Array) -> Observation:
        t = self.tables
        view = _at(t.view, node)[player]
        code, codes = _at(t.code, view), int(t.code.max()) + 1
        if t.tensors.size == 0 and codes <= ONE_HOT:
            digits = jnp.arange(codes) == code
        else:
            digits = (code >> jnp.arange((codes - 1).bit_length())) & 1
        features = jnp.concatenate([_at(t.tensors, _at(t.tensor, view)), digits], dtype=jnp.float32)
        return Observation(features, _at(t.legal, _at(t.mask, node)[player]))

    def path(self, node: int) -> list[tuple[int, int]]:
        """Each history before `node`, and the number of the child that leads on from it."""
        parents, firsts = self._branches
        steps = []
        while node:
            row = firsts.searchsorted(node, "right") - 1
            steps.append((int(parents[row]), int(node) - int(firsts[row])))
            node = parents[row]
        return steps[::-1]

    @cached_property
    def _branches(self) -> tuple[NDArray[Any], NDArray[Any]]:
        first = self.tables.first.astype(np.int64)
        parents = np.flatnonzero(first != np.arange(len(first)))
        return parents, first[parents]

    def information_state(self, node: Any, player: int) -> str:
        """The source's own string for what an acting `player` knows."""
        t = self.tables
        view = int(t.view[int(node), player])
        return t.names[t.name_ends[view - 1] : t.name_ends[view]].tobytes().decode()


def _at(table: NDArray[Any], row: Array) -> Array:
    """Tables hold whole numbers in few bytes, since compiling takes longer the more they have."""
    # JAX remembers how it converted an array, though rollouts use 32 bits and trees 64.
    table = table.astype(jax.dtypes.canonicalize_dtype(table.dtype), copy=False)
    found = jnp.take(table, row, axis=0, mode="clip")
    return found.astype(jnp.int32) if table.dtype.kind == "u" else found


class _Rows(dict[tuple[Any, ...], int]):
    """Numbers the distinct rows of a table, as they are looked up."""

    width = 0

    def __missing__(self, row: tuple[Any, ...]) -> int:
        self.width = max(self.width, len(row))
        _check((len(self) + 1) * self.width, MAX_ENTRIES, "numbers in one table")
        self[row] = number = len(self)
        return number

    def table(self, dtype: Any) -> NDArray[Any]:
        table = np.zeros((len(self), self.width), dtype)
        for number, row in enumerate(self):
            table[number, : len(row)] = row
        return table


class Builder:
    """Makes `Tables` from histories that are given depth first, each with its depth."""

    def __init__(self, players: int) -> None:
        if players < 2:
            raise ValueError("it has one player; choose a game, or parameters, with two or more")
        self._players = players
        self._nobody = (0,) * 2 * players
        self._nodes = array("i")  # for each: depth, children, earned, lottery, views, masks
        self._returns, self._odds = _Rows(), _Rows({(): 0})
        self._masks, self._tensors = _Rows({(0,): 0}), _Rows({(): 0})
        self._numbers: list[dict[str, int]] = [{} for _ in range(players)]
        self._sharing: Counter[tuple[int, int]] = Counter()
        self._names = bytearray()
        self._views = array("i", (0, 0, 0))  # for each: tensor, code, the end of its name

    def view(self, seat: int, name: str, tensor: Callable[[int], Sequence[float]] | None) -> int:
        """Number an information state. Its name decides: only its first tensor is asked for."""
        number = self._numbers[seat].get(name)
        if number is None:
            number = self._numbers[seat][name] = len(self._views) // 3
            row = self._tensors[tuple(tensor(seat))] if tensor else 0
            self._names += name.encode()
            _check(len(self._names), 4 * MAX_ENTRIES, "bytes of information state strings")
            self._views.extend((row, self._sharing[seat, row], len(self._names)))
            self._sharing[seat, row] += 1
        return number

    def leaf(self, depth: int, returns: Sequence[float]) -> None:
        self._nodes.extend((depth, 0, self._returns[tuple(returns)], 0, *self._nobody))

    def chance(self, depth: int, returns: Sequence[float], odds: Sequence[float]) -> None:
        earned, lottery = self._returns[tuple(returns)], self._odds[tuple(odds)]
        self._nodes.extend((depth, len(odds), earned, lottery, *self._nobody))

    def choice(
        self, depth: int, returns: Sequence[float], acting: Mapping[int, tuple[int, Sequence[int]]]
    ) -> None:
        """`acting` gives each acting seat's view, and its legal actions in rising order."""
        seats, children = list(self._nobody), 1
        for seat, (view, actions) in acting.items():
            seats[seat], seats[self._players + seat] = view, self._masks[tuple(actions)]
            children *= len(actions)
        self._nodes.extend((depth, children, self._returns[tuple(returns)], 0, *seats))
        _check(len(self._nodes) // (4 + len(seats)) + children, MAX_HISTORIES, "histories")

    def finish(self, num_actions: int) -> Tables:
        nodes = np.asarray(self._nodes).reshape(-1, 4 + 2 * self._players)
        nodes = nodes[np.argsort(nodes[:, 0], kind="stable")]
        (depth, children, earned, lottery), seats = nodes.T[:4], np.hsplit(nodes[:, 4:], 2)
        first = np.where(children, 1 + children.cumsum() - children, np.arange(len(nodes)))
        whole = (first, earned, lottery, *seats, *np.asarray(self._views).reshape(-1, 3).T)

        _check(len(self._masks) * num_actions, MAX_ENTRIES, "numbers in one table")
        legal = np.zeros((len(self._masks), num_actions), bool)
        for number, actions in enumerate(self._masks):
            legal[number, list(actions)] = True
        tensors = self._tensors.table(np.float32)
        return Tables._make(
            [
                *(np.ascontiguousarray(x, np.min_scalar_type(x.max())) for x in whole),
                np.frombuffer(self._names, np.uint8),
                self._returns.table(np.float64),
                self._odds.table(np.float64),
                legal,
                tensors.astype(bool) if np.isin(tensors, (0, 1)).all() else tensors,
                *_lengths(depth, children, lottery > 0),
            ]
        )


def _lengths(depth: NDArray[Any], children: NDArray[Any], by_chance: NDArray[Any]) -> list[Any]:
    """The last three of `Tables`."""
    steps, draws = np.zeros((2, len(depth)), np.int64)  # before each history; draws in a row
    ends = np.bincount(depth).cumsum().tolist()
    for start, end, after in zip([0, *ends], ends, ends[1:], strict=False):
        level = slice(start, end)
        steps[end:after] = np.repeat(steps[level] + ~by_chance[level], children[level])
        draws[end:after] = np.repeat((draws[level] + 1) * by_chance[level], children[level])
    _check(int(draws.max()), MAX_DRAWS, "moves by chance in a row")
    widths = np.zeros((2, MAX_DRAWS), np.int64)
    np.maximum.at(widths, (steps[by_chance].clip(0, 1), draws[by_chance]), children[by_chance])
    return [*(row[row > 0] for row in widths), np.array([max(1, steps.max())])]


def _check(count: float, limit: int, unit: str) -> None:
    if count > limit:
        raise TooLargeError(f"it is past the limit of {limit:,} {unit}")
