"""Compile a game's own rules to a `Tree`, breadth first and in batches."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpy.typing import NDArray

from psro.envs.base import Env, Observation, Spec, Step, as_arrays, precisely, spec
from psro.envs.tree import Decisions, Floats, Ints, Tree

MAX_HISTORIES = 5_000_000
MAX_BYTES = 2**30  # of one level's states and all the information states
SURVEY_FROM = 20_000  # histories in a level
GLANCE = 16  # histories of each level
BATCH = 2048
MAX_OBSERVED = 2**24  # features and action flags in one batch of observations
# Unoptimised code compiles several times sooner, which matters more than its speed here.
QUICK_COMPILE = {"xla_backend_optimization_level": 0}


class NoTreeError(ValueError):
    """The game cannot be compiled; the message says why."""


class NoRecallError(NoTreeError):
    """The game has no perfect recall."""

    @classmethod
    def of(cls, seat: int) -> NoRecallError:
        return cls(
            f"player {seat} has no perfect recall: one observation follows different choices of "
            "its own"
        )


def compile_tree(env: Env, max_histories: int = MAX_HISTORIES) -> Tree:
    """Expand `env` into sequence form, or raise `NoTreeError`."""
    if not getattr(env, "perfect_recall", True):
        raise NoRecallError("its observations leave out the past, so it has no perfect recall")
    sizes = spec(env)
    with precisely():
        start = _Rule(lambda _, chance: env.init(chance), sizes.init_words)
        advance = _Rule(lambda row, chance: env.step(row[0], row[1], chance), sizes.step_words)
        return _Expansion(env, _Observer(env, sizes), max_histories).run(start, advance)


class _Script:
    """Chance that returns given outcomes, and notes the weights that the game asked for."""

    def __init__(self, outcomes: Array) -> None:
        self._outcomes = outcomes
        self.weights: list[Array] = []

    def choice(self, weights: ArrayLike, when: ArrayLike = True) -> Array:
        weights = jnp.asarray(weights, jnp.float64)
        self.weights.append(jnp.where(when, weights, jnp.arange(len(weights)) == 0))
        return self._outcomes[len(self.weights) - 1]

    def key(self) -> Array:
        raise NoTreeError("it calls chance.key(), whose outcomes cannot be listed")


class _Result(NamedTuple):
    step: Step
    weights: list[Array]  # of each draw


class _Rule:
    """`init` or `step`, compiled once for a fixed batch and applied to any number of rows."""

    def __init__(self, rule: Callable[[Any, _Script], Step], draws: int) -> None:
        def apply(given: Any, outcomes: Array) -> _Result:
            script = _Script(outcomes)
            return _Result(as_arrays(rule(given, script)), script.weights)

        self.draws = draws
        self._apply = jax.jit(jax.vmap(apply), compiler_options=QUICK_COMPILE)

    def __call__(self, given: Any, outcomes: Ints) -> _Result:
        return _call_padded(self._apply, (given, outcomes), len(outcomes), BATCH)


class _Observer:
    """Every player's observation of up to `batch_size` states.

    It is apart from `_Rule` so that leaves are never observed: with A actions for each of two
    players, their masks would hold A^3 flags.
    """

    def __init__(self, env: Env, sizes: Spec) -> None:
        def observe(state: Any) -> Observation:
            players = jnp.arange(env.num_players, dtype=jnp.int32)
            return jax.vmap(env.observe, (None, 0))(state, players)

        row_size = env.num_players * (math.prod(sizes.features) + sizes.num_actions)
        self.num_actions = sizes.num_actions
        self.batch_size = int(np.clip(MAX_OBSERVED // row_size, 1, BATCH))
        batched = jax.vmap(observe, axis_size=self.batch_size)  # a state may have no arrays
        self._observe = jax.jit(batched, compiler_options=QUICK_COMPILE)

    def __call__(self, states: Any, row_count: int) -> Observation:
        return _call_padded(self._observe, (states,), row_count, self.batch_size)


def _call_padded[Result](
    function: Callable[..., Result], arguments: tuple[Any, ...], row_count: int, batch_size: int
) -> Result:
    """Call a function that is compiled for `batch_size` rows on `row_count` of them."""
    if row_count < batch_size:
        arguments = _take(arguments, np.minimum(np.arange(batch_size), row_count - 1))
    return _take(jax.device_get(function(*arguments)), slice(row_count))


class _Nodes(NamedTuple):
    """Histories, a row each."""

    given: Any  # states, with who acts in them or, as the next rule's input, with their actions
    sequences: Ints  # [rows, P]
    reach: Floats  # chance's probability
    returns: Floats  # [rows, P]


class _Expansion:
    def __init__(self, env: Env, observer: _Observer, max_histories: int) -> None:
        self.env, self.observer = env, observer
        self.max_histories = max_histories
        self.histories = 0
        self.players = [_Collector(seat, observer.num_actions) for seat in range(env.num_players)]
        self.leaves: list[_Nodes] = []

    def run(self, start: _Rule, advance: _Rule) -> Tree:
        players = self.env.num_players
        root = _Nodes((), np.zeros((1, players), np.int64), np.ones(1), np.zeros((1, players)))
        nodes, glanced, surveyed = self._descend(start, root, 0), False, False
        for depth in range(1, self.env.max_steps + 1):
            if not len(nodes.reach):
                break
            if len(nodes.reach) > BATCH // 2 and not glanced:
                self._glance(advance, nodes, depth)
                glanced = True
            if len(nodes.reach) > SURVEY_FROM and not surveyed:
                self._survey(advance, nodes, depth, BATCH)
                surveyed = True
            nodes = self._descend(advance, nodes, depth)
        leaves = _join(self.leaves)
        decisions, renumbered = zip(*(c.finish() for c in self.players), strict=True)
        sequences = [new[old] for new, old in zip(renumbered, leaves.sequences.T, strict=True)]
        payoffs = np.ascontiguousarray(leaves.returns.T * leaves.reach)
        return Tree(decisions, np.stack(sequences), payoffs)

    def _descend(self, rule: _Rule, nodes: _Nodes, depth: int) -> _Nodes:
        """The next level."""
        level, held = [], 0
        unfinished = (
            self._store_leaves(drawn, result.step, depth == self.env.max_steps)
            for batch in _batches(nodes)
            for drawn, result in self._draw(rule, batch)
        )
        for batch in _rebatch(unfinished, self.observer.batch_size):
            level.append(self._choose(batch))
            held += _nbytes(level[-1])
            self._check(held + sum(c.nbytes for c in self.players), MAX_BYTES, "bytes of states")
        return _Nodes(*_join(level)) if level else _take(nodes, slice(0))

    def _glance(self, rule: _Rule, nodes: _Nodes, depth: int) -> None:
        """A rough survey, early enough for a game that branches by the thousand.

        It has collectors of its own, since the order in which they meet states is the tree's.
        """
        scout = _Expansion(self.env, self.observer, self.max_histories)
        scout._survey(rule, nodes, depth, GLANCE, margin=100)

    def _survey(
        self, rule: _Rule, nodes: _Nodes, first_depth: int, rows: int, margin: int = 2
    ) -> None:
        """Refuse a tree far past the limit at once, by following `rows` of each level."""
        scout, rng = copy.copy(self), np.random.default_rng(0)
        estimate, weight = float(self.histories), 1.0
        for depth in range(first_depth, self.env.max_steps + 1):
            if not (size := len(nodes.reach)):
                break
            sample = rng.choice(size, min(size, rows), replace=False)
            weight *= size / len(sample)
            scout.histories, scout.leaves = 0, []
            nodes = scout._descend(rule, _take(nodes, sample), depth)
            estimate += weight * scout.histories
            self._check(estimate / margin, self.max_histories, "histories")

    def _draw(self, rule: _Rule, nodes: _Nodes) -> Iterator[tuple[_Nodes, _Result]]:
        """Apply `rule` under every outcome of chance, a batch at a time."""
        pending = [(nodes, np.zeros((len(nodes.reach), rule.draws), np.int32), 0)]
        while pending:
            nodes, outcomes, draw = pending.pop()
            result = rule(nodes.given, outcomes)
            # A draw that can only give 0, as assumed so far, needs no second pass.
            while draw < rule.draws and not result.weights[draw][:, 1:].any():
                draw += 1
            if draw == rule.draws:
                yield nodes, result
                continue
            weights = np.asarray(result.weights[draw])
            if not ((weights >= 0).all() and weights.any(1).all()):
                raise ValueError("chance.choice needs weights of 0 or more, and not all 0")
            rows, picks = np.nonzero(weights)
            nodes, outcomes = _take((nodes, outcomes), rows)
            nodes = nodes._replace(reach=nodes.reach * weights[rows, picks] / weights.sum(1)[rows])
            outcomes[:, draw] = picks
            pending += [(part, drawn, draw + 1) for part, drawn in _batches((nodes, outcomes))][
                ::-1
            ]

    def _store_leaves(self, nodes: _Nodes, step: Step, is_last: bool) -> _Nodes:
        """Keep the histories that `step` ends, and return the others."""
        self.histories += len(nodes.reach)
        self._check(self.histories, self.max_histories, "histories")
        if not self.players[0].found:  # a player who never acts needs the arrays' shapes too
            empty = _take((self.observer(_take(step.state, slice(1)), 1), step.state), slice(0))
            for seat, collector in enumerate(self.players):
                collector.found.append((_take(empty[0], (slice(None), seat)), empty[1]))
        nodes = nodes._replace(given=(), returns=nodes.returns + step.rewards)
        over = np.asarray(step.terminated | step.truncated | is_last)
        self.leaves.append(nodes if over.all() else _take(nodes, over))
        return _take(nodes._replace(given=(step.state, step.acting)), np.flatnonzero(~over))

    def _choose(self, nodes: _Nodes) -> _Nodes:
        """Branch each history on every acting player's actions."""
        (states, acting), row_count = nodes.given, len(nodes.reach)
        observations = self.observer(states, row_count)
        legal = np.asarray(observations.legal)
        counts = np.where(acting, legal.sum(2), 1)
        if not counts.all():
            raise ValueError("the game gives an acting player no legal action")
        branches = counts.prod(1, dtype=float).sum()
        self._check(self.histories + branches, self.max_histories, "histories")

        rows, sequences = np.arange(row_count), nodes.sequences
        actions = np.zeros(sequences.shape, np.int32)
        for seat, collector in enumerate(self.players):
            acts = np.flatnonzero(acting[:, seat])
            if not len(acts):
                continue
            first = np.zeros(row_count, np.int64)  # the sequence of action 0
            seen = _take(observations, (acts, seat))
            first[acts] = collector.add(seen, nodes.sequences[acts, seat], _take(states, acts))
            options = np.where(
                acting[:, seat, None], legal[:, seat], np.arange(legal.shape[2]) == 0
            )
            parents, picks = _list_options(options, counts[:, seat], rows)
            rows, sequences, actions = rows[parents], sequences[parents], actions[parents]
            actions[:, seat] = picks
            sequences[:, seat] = np.where(
                acting[rows, seat], first[rows] + picks, sequences[:, seat]
            )
        given = (_take(states, rows), actions)
        return _Nodes(given, sequences, nodes.reach[rows], nodes.returns[rows])

    def _check(self, count: float, limit: int, unit: str) -> None:
        if count > limit:
            raise NoTreeError(f"its tree is past the limit of {limit:,} {unit}")


class _Collector:
    """Numbers one player's information states as the expansion meets them."""

    def __init__(self, seat: int, num_actions: int) -> None:
        self.seat = seat
        self.num_actions = num_actions
        self.numbers: dict[bytes, int] = {}
        self.parents: list[int] = []
        self.found: list[tuple[Observation, Any]] = []
        self.nbytes = 0

    def add(self, seen: Observation, parents: Ints, states: Any) -> Ints:
        """The sequence of action 0 in each observation's information state."""
        numbers = np.empty(len(parents), np.int64)
        new = []
        for row, (key, parent) in enumerate(
            zip(observation_keys(seen), parents.tolist(), strict=True)
        ):
            number = numbers[row] = self.numbers.setdefault(key, len(self.parents))
            if number == len(self.parents):
                self.parents.append(parent)
                new.append(row)
            elif self.parents[number] != parent:
                raise NoRecallError.of(self.seat)
        self.found.append(_take((seen, states), np.array(new, np.int64)))
        self.nbytes += 2 * _nbytes(self.found[-1])
        return 1 + numbers * self.num_actions

    def finish(self) -> tuple[Decisions, Ints]:
        """The states in order of depth, and the new number of every legal sequence."""
        depths: list[int] = []
        for parent in self.parents:
            depths.append(1 + depths[(parent - 1) // self.num_actions] if parent else 0)
        order = np.argsort(depths, kind="stable")
        ends = np.cumsum(np.bincount(np.array(depths, np.int64))).tolist()
        levels = tuple(map(slice, [0, *ends], ends))
        (features, legal), examples = _take(_join(self.found), order)
        renumbered = np.append(0, legal.cumsum().reshape(legal.shape)[np.argsort(order)])
        parents = renumbered[np.array(self.parents, np.int64)[order]]
        return Decisions(features, legal, parents, levels, examples), renumbered


def observation_keys(seen: Observation) -> list[bytes]:
    """For a batch of observations, bytes that are equal exactly where they are."""
    if not len(seen.legal):
        return []
    # Adding zero makes -0.0 and 0.0 one key.
    features = np.asarray(seen.features, np.float32).reshape(len(seen.legal), -1) + np.float32(0)
    rows = np.hstack([features.view(np.uint8), np.asarray(seen.legal, np.uint8)])
    return rows.view(f"V{rows.shape[1]}").ravel().tolist()


def _list_options(options: NDArray[np.bool_], counts: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """`np.nonzero(options[rows])`, without that array. `counts` holds the sum of each row."""
    parents = np.repeat(np.arange(len(rows)), counts[rows])
    offsets = np.cumsum(counts)[rows] - np.cumsum(counts[rows])
    return parents, np.nonzero(options)[1][np.arange(len(parents)) + offsets[parents]]


def _rebatch(parts: Iterable[_Nodes], batch_size: int) -> Iterator[_Nodes]:
    """The rows of `parts` in order, in batches that are full except for the last."""
    pending, row_count = [], 0
    for part in parts:
        if len(part.reach):
            pending.append(part)
            row_count += len(part.reach)
        while row_count >= batch_size:
            joined = pending[0] if len(pending) == 1 else _join(pending)
            yield _take(joined, slice(batch_size))
            row_count -= batch_size
            pending = [_take(joined, slice(batch_size, None))] if row_count else []
    if pending:
        yield _join(pending)


def _take(tree: Any, rows: NDArray[Any] | slice | tuple[Any, ...]) -> Any:
    return jax.tree.map(lambda leaf: leaf[rows], tree)


def _join(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *trees)


def _batches(tree: Any) -> list[Any]:
    rows = len(jax.tree.leaves(tree)[0])
    return [_take(tree, slice(start, start + BATCH)) for start in range(0, rows, BATCH)]


def _nbytes(tree: Any) -> int:
    return sum(leaf.nbytes for leaf in jax.tree.leaves(tree))
