"""The payoff table. It grows with the populations and never repeats work."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Annotated, Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from psro import allocation, exact_table
from psro.envs import Env
from psro.envs.tree import Floats, Ints
from psro.errors import RunError
from psro.metasolvers import Solution
from psro.oracles import Plans, Policy, Task
from psro.oracles.lineup import Population
from psro.oracles.matches import BLOCK, Usage, measure_usage, play_blocks, play_joint

MAX_PAYOFFS = 50_000_000  # players times profiles
CHUNK = 4096  # blocks of episodes between two chances to checkpoint
CHUNK_STEPS = 16  # in a game with more `max_steps`, a chunk has proportionally fewer blocks
GROWTH = 4  # of an entry's episodes, between two solves


class Table(NamedTuple):
    """Payoffs `[players, n1, ..., nk]` of the first n1, ..., nk policies of each population."""

    payoffs: Floats
    counts: Ints | None = None  # episodes behind each sampled entry
    variances: Floats | None = None  # of those episodes' returns
    shares: Floats | None = None  # of a full entry's episodes, that each is to have
    cursor: list[int] | None = None  # of a partial exact fill: the earlier shape, and the next box

    @classmethod
    def empty(cls, players: int) -> Table:
        return cls(np.zeros((players,) + (0,) * players))

    @classmethod
    def request_all(cls, shape: tuple[int, ...]) -> Table:
        """An empty table, whose entries of `shape` are each to get the full count of episodes."""
        return cls.empty(len(shape))._replace(shares=np.ones(shape))

    @property
    def stderr(self) -> Floats:
        """The standard error of every payoff; 0 where it is exact."""
        if self.counts is None or self.variances is None:
            return np.zeros_like(self.payoffs)
        return np.sqrt(self.variances / np.maximum(self.counts - 1, 1))


class Context(NamedTuple):
    """What entries are computed from."""

    env: Env
    populations: Sequence[Population]
    plans: Plans | None
    rng: np.random.Generator
    shared: bool = False  # one population, so that an entry also gives its permutations

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.populations))


class Filled(NamedTuple):
    table: Table
    episodes: int = 0  # played by this call
    done: float = 1.0  # the share of the table that is complete


class Estimator(Protocol):
    def refine(self, table: Table, solutions: Sequence[Solution]) -> Table | None:
        """The table with more work to `fill`, if its errors could change these solutions."""

    def fill(self, table: Table, context: Context) -> Filled:
        """Work on the missing entries, for a moment or until there are none."""

    def score(self, policy: Policy, task: Task, context: Context) -> tuple[float, int]:
        """What `policy` earns in `task`, and the episodes played to find out."""


@dataclass(frozen=True)
class Exact:
    """Expected returns from the game tree."""

    needs_tree: ClassVar[bool] = True

    def refine(self, table: Table, solutions: Sequence[Solution]) -> None:
        return None

    def fill(self, table: Table, context: Context) -> Filled:
        assert context.plans
        plans, tree = context.plans(context.populations), context.plans.tree
        payoffs, work = _grown(table.payoffs, context.shape), 0
        *known_shape, first_box = table.cursor or (*table.payoffs.shape[1:], 0)
        slabs = [*_new_slabs(tuple(known_shape), context.shape)][: 1 if context.shared else None]
        boxes = [box for slab in slabs for box in exact_table.split_slab(tree, slab)]
        for index, box in enumerate(boxes[first_box:], first_box):
            if work >= exact_table.MAX_WORK:
                return Filled(Table(payoffs, cursor=[*known_shape, index]), 0, index / len(boxes))
            stacks = [stack[part] for stack, part in zip(plans, box.slices, strict=True)]
            payoffs[:, *box.slices] = box.compute(stacks)
            work += box.work
        return Filled(Table(mirrored(payoffs) if context.shared and boxes else payoffs))

    def score(self, policy: Policy, task: Task, context: Context) -> tuple[float, int]:
        assert context.plans
        plans = context.plans
        gradient = plans.tree.gradient(task.seat, plans(task.populations), task.joint)
        return float(plans.plan(task.seat, policy) @ gradient), 0


@dataclass(frozen=True)
class Sampled:
    """Mean returns of up to `episodes` games per entry, in blocks of 64.

    If `adaptive`, an entry gets more than one block only as far as it could change the solution.
    """

    episodes: Annotated[int, Field(ge=1, le=10**9)] = 1024
    adaptive: bool = True

    def refine(self, table: Table, solutions: Sequence[Solution]) -> Table | None:
        if not self.adaptive or table.counts is None or table.variances is None:
            return None
        given = table.payoffs, table.variances, table.counts
        shares = reduce(np.maximum, (allocation.shares(*given, s) for s in solutions))
        # Counts grow by large steps, because each one costs a solve.
        short = shares * self.episodes > table.counts * np.where(shares < 1, 2, 1)
        shares = np.where(short, np.minimum(shares, GROWTH * table.counts / self.episodes), 0)
        return table._replace(shares=shares) if short.any() else None

    def fill(self, table: Table, context: Context) -> Filled:
        means = _grown(table.payoffs, context.shape)
        counts, variances = np.zeros(context.shape, np.int64), np.zeros_like(means)
        if table.counts is not None and table.variances is not None:
            counts = _grown(table.counts, context.shape)
            variances = _grown(table.variances, context.shape)

        goals = self._goals(table, context)
        entries = np.flatnonzero(counts < goals)
        if not len(entries):
            return Filled(table._replace(shares=None))
        wanted = -((counts - goals).ravel()[entries] // BLOCK)
        chunk = min(CHUNK, max(64, CHUNK * CHUNK_STEPS // context.env.max_steps))
        blocks = np.diff(np.minimum(np.cumsum(wanted), chunk), prepend=0)
        entries, blocks = entries[blocks > 0], blocks[blocks > 0]
        at: Any = np.unravel_index(entries, context.shape)
        profiles = np.repeat(np.stack(at, 1), blocks, 0)
        new_means, new_variances = play_blocks(
            context.env, context.populations, profiles, context.rng
        )

        def pooled(old: Floats, by_block: Floats) -> Floats:
            total = np.add.reduceat(by_block, np.cumsum(blocks) - blocks).T * BLOCK
            return (old * counts[at] + total) / (counts[at] + blocks * BLOCK)

        mean = pooled(means[:, *at], new_means)
        variances[:, *at] = pooled(
            variances[:, *at] + (means[:, *at] - mean) ** 2,
            new_variances + (new_means - np.repeat(mean.T, blocks, 0)) ** 2,
        )
        means[:, *at] = mean
        counts[at] += blocks * BLOCK
        done = float((counts >= goals).mean())
        if context.shared:
            means, counts, variances = (
                mirrored(means),
                counts[canonical(counts.shape)],
                mirrored(variances),
            )
        shares = table.shares if done < 1 else None
        return Filled(Table(means, counts, variances, shares), len(profiles) * BLOCK, done)

    def _goals(self, table: Table, context: Context) -> Ints:
        """The episodes that each entry is to have."""
        shares = np.full(context.shape, float(not self.adaptive))
        if self.adaptive and table.shares is not None:
            shares = table.shares
        goals = np.maximum(np.rint(shares * self.episodes).astype(np.int64), 1)
        if not context.shared:
            return goals
        gathered = np.zeros_like(goals)
        np.maximum.at(gathered, canonical(goals.shape), goals)
        return gathered

    def score(self, policy: Policy, task: Task, context: Context) -> tuple[float, int]:
        populations = [*task.populations]
        populations[task.seat] = [policy]
        joint = np.expand_dims(task.joint, task.seat)
        estimate = play_joint(context.env, populations, joint, 4 * self.episodes, context.rng)
        return float(estimate.mean[task.seat]), estimate.episodes


@dataclass(frozen=True)
class Auto(Sampled):
    """Exact where the game tree fits, and otherwise sampled."""


def fill(estimator: Estimator, table: Table, context: Context) -> tuple[Table, int]:
    """Work until no entry is missing. Also gives the episodes played."""
    played, done = 0, 0.0
    while done < 1:
        table, episodes, done = estimator.fill(table, context)
        played += episodes
    return table, played


def complete(estimator: Estimator, context: Context) -> tuple[Table, int]:
    """A new table, with every entry at its full count of episodes."""
    return fill(estimator, Table.request_all(context.shape), context)


def fill_chunk(estimator: Estimator, table: Table, context: Context) -> tuple[Table, Usage, float]:
    """One call of `estimator.fill`: the table, the simulator use, and the share that is done."""
    with measure_usage() as usage:
        table, episodes, done = estimator.fill(table, context)
    return table, Usage(episodes, usage.steps), done


def _grown(known: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    if len(shape) * math.prod(shape) > MAX_PAYOFFS:
        raise RunError(
            f"populations of {list(shape)} need a table past the limit of {MAX_PAYOFFS:,} "
            "payoffs; use fewer players or iterations"
        )
    grown = np.zeros(known.shape[: -len(shape)] + shape, known.dtype)
    grown[tuple(map(slice, known.shape))] = known
    return grown


def canonical(shape: tuple[int, ...]) -> tuple[Ints, ...]:
    """For each profile of one shared population, its permutation with the newest member first."""
    return tuple(-np.sort(-np.indices(shape, np.int32), 0))


def mirrored(by_player: Floats) -> Floats:
    """Fill a symmetric game's table from its `canonical` entries. Equal members are paid alike."""
    profiles, members = np.indices(by_player.shape[1:], np.int32), canonical(by_player.shape[1:])
    known = np.stack([table[members] for table in by_player])
    same = (np.equal(np.stack(members), own) for own in profiles)
    return np.stack([(known * seats).sum(0) / seats.sum(0) for seats in same])


def _new_slabs(old: tuple[int, ...], new: tuple[int, ...]) -> Iterator[tuple[slice, ...]]:
    """Boxes that cover each entry of shape `new` outside shape `old` exactly once."""
    for seat in range(len(new)):
        slab = (*map(slice, old[:seat]), slice(old[seat], new[seat]), *map(slice, new[seat + 1 :]))
        if new[seat] > old[seat] and all(old[:seat]):
            yield slab
