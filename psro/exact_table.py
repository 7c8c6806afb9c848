"""Exact payoffs of many profiles, in boxes that each take a bounded amount of work.

`Tree.table` visits every leaf once for each profile of all players but one. With three or more
players it is far cheaper to sum out one player at a time, because the leaves that then differ in no
remaining player's sequence merge.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from psro.envs.tree import Floats, Ints, Tree

MAX_WORK = 2**27  # of a box, in multiplications: a fraction of a second
WRITE_WORK = 8  # for each number of a temporary array, which bounds a box's memory too
MIN_CONTRACTED_WORK = 2**25  # below this, sorting the leaves costs more than it saves

Slices = tuple[slice, ...]


class Box(NamedTuple):
    """`compute` gives the payoffs [P, N1, ..., Nk] of each player's plans in `slices`."""

    slices: Slices
    work: int
    compute: Callable[[Sequence[Floats]], Floats]


class _Level(NamedTuple):
    """One player's sum. Each group of adjacent terms becomes one term of the next level."""

    player: int
    sequences: Ints  # of each term
    offsets: Ints  # each group's first term, and then the number of terms


class _Contraction(NamedTuple):
    leaf_order: Ints
    levels: list[_Level]


_CONTRACTIONS: WeakKeyDictionary[Tree, dict[int, _Contraction]] = WeakKeyDictionary()


def split_slab(tree: Tree, slab: Slices) -> Iterator[Box]:
    """Boxes that cover `slab`. They depend only on the tree and on the slab's bounds."""
    shape = _get_shape(slab)
    compute, estimate_work = tree.table, partial(_estimate_direct_work, tree)
    if len(slab) > 2 and estimate_work(shape) > MIN_CONTRACTED_WORK:
        contraction = _get_contraction(tree, int(np.argmin(shape)))
        if _estimate_contracted_work(contraction, shape) < estimate_work(shape):
            compute = partial(_contract, tree, contraction)
            estimate_work = partial(_estimate_contracted_work, contraction)
    pending = [slab]
    while pending:
        slices = pending.pop()
        shape = _get_shape(slices)
        if (work := estimate_work(shape)) <= MAX_WORK or max(shape) == 1:
            yield Box(slices, work, compute)
        else:
            options = (_halve(slices, axis) for axis, size in enumerate(shape) if size > 1)
            pending += min(options, key=lambda halves: estimate_work(_get_shape(halves[0])))


def _get_shape(slices: Slices) -> list[int]:
    return [part.stop - (part.start or 0) for part in slices]


def _halve(slices: Slices, axis: int) -> list[Slices]:
    """The two halves along `axis`, with the larger one first."""
    start, stop = slices[axis].start or 0, slices[axis].stop
    middle = (start + stop) // 2
    halves = slice(middle, stop), slice(start, middle)
    return [(*slices[:axis], half, *slices[axis + 1 :]) for half in halves]


def _estimate_direct_work(tree: Tree, shape: Sequence[int]) -> int:
    """A dense product takes about a sixteenth of the time of as many gathered multiplications."""
    dense_work = max(shape) * tree.players[int(np.argmax(shape))].num_sequences // 16
    return math.prod(shape) // max(shape) * (2 * tree.payoffs.size + len(shape) * dense_work)


def _estimate_contracted_work(contraction: _Contraction, shape: Sequence[int]) -> int:
    work, width = 0, len(shape)
    for player, sequences, offsets in contraction.levels:
        width *= shape[player]
        work += width * (len(sequences) + WRITE_WORK * (len(offsets) - 1))
    return work


def _get_contraction(tree: Tree, first_player: int) -> _Contraction:
    """The sums over each player in turn, from `first_player` on. The tree keeps them cached."""
    cache = _CONTRACTIONS.setdefault(tree, {})
    if first_player not in cache:
        players = np.roll(range(len(tree.players)), -first_player).tolist()
        # numpy sorts 16-bit keys by radix. The last key is the most significant.
        keys = tree.sequences[players].astype(np.min_scalar_type(tree.sequences.max()))
        leaf_order = np.lexsort(keys)
        keys = keys[:, leaf_order]
        differs = np.logical_or.accumulate((keys[:, 1:] != keys[:, :-1])[::-1])[::-1]
        starts = [np.arange(len(leaf_order))]
        starts += [
            *(np.append(0, 1 + np.flatnonzero(row)) for row in differs[1:]),
            np.zeros(1, int),
        ]
        levels = [
            _Level(player, key[terms], np.append(np.searchsorted(terms, groups), len(terms)))
            for player, key, terms, groups in zip(players, keys, starts, starts[1:], strict=False)
        ]
        cache[first_player] = _Contraction(leaf_order, levels)
    return cache[first_player]


def _contract(tree: Tree, contraction: _Contraction, plans: Sequence[Floats]) -> Floats:
    terms = tree.payoffs.T[contraction.leaf_order]
    for player, sequences, offsets in contraction.levels:
        columns = np.arange(len(sequences))
        sums = np.empty((len(offsets) - 1, len(plans[player]), terms.shape[1]))
        for index, plan in enumerate(plans[player]):
            matrix = sparse.csr_array((plan[sequences], columns, offsets), (len(sums), len(terms)))
            sums[:, index] = matrix @ terms
        terms = sums.reshape(len(sums), -1)
    players = [level.player for level in reversed(contraction.levels)]
    table = terms.reshape(*(len(plans[player]) for player in players), len(plans))
    return table.transpose(len(plans), *np.argsort(players))
