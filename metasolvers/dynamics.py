"""Learning dynamics on a payoff tensor, as JAX functions that `jit`, `vmap` and keep the dtype.

Each takes `payoffs` [players, n1, ..., nk] and gives a mixture per player. `masks`, if given, marks
each player's real strategies, so that tables of several sizes can be padded to one.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

Mixtures = tuple[Array, ...]
Masks = Sequence[Array] | None


class _Game:
    def __init__(self, payoffs: Array, masks: Masks) -> None:
        payoffs = jnp.asarray(payoffs, jnp.result_type(payoffs, 0.0))
        self.masks = masks or [jnp.ones(n, bool) for n in payoffs.shape[1:]]
        self.uniform = tuple((mask / mask.sum()).astype(payoffs.dtype) for mask in self.masks)
        # Each player's own axis goes last, so that every contraction runs along memory.
        self._tables = [jnp.moveaxis(table, player, -1) for player, table in enumerate(payoffs)]

    def earned(self, player: int, mixtures: Sequence[Array]) -> Array:
        """What each of `player`'s strategies earns against the others' mixtures."""
        table = self._tables[player]
        for other, mixture in enumerate(mixtures):
            if other != player:
                table = jax.lax.platform_dependent(mixture, table, cpu=_add_rows, default=_contract)
        return table

    def advantages(self, player: int, mixtures: Sequence[Array]) -> Array:
        earned = self.earned(player, mixtures)
        return jnp.where(self.masks[player], earned - (earned * mixtures[player]).sum(), 0)

    def replicate(self, mixtures: Mixtures, dt: Any, gamma: Any) -> tuple[Mixtures, Array]:
        """The next mixtures under projected replicator dynamics, and the NashConv of these."""
        gains = [self.advantages(player, mixtures) for player in range(len(mixtures))]
        moved = zip(mixtures, gains, self.masks, strict=True)
        following = tuple(project(x + dt * x * gain, gamma, mask) for x, gain, mask in moved)
        return following, jnp.asarray(sum(gain.max() for gain in gains))


def _contract(mixture: Array, table: Array) -> Array:
    return jnp.tensordot(mixture, table, 1, precision="highest")


def _add_rows(mixture: Array, table: Array) -> Array:
    """`_contract`. On a CPU, XLA's own product of a vector and a matrix is up to 9x slower."""

    def add(row: Array, total: Array) -> Array:
        return total + mixture[row] * table[row]

    total: Array = jax.lax.fori_loop(0, len(table), add, jnp.zeros_like(table[0]), unroll=4)
    return total


def project(point: Array, gamma: Any, mask: Array) -> Array:
    """The nearest distribution with at least `gamma` on each strategy (Michelot 1986)."""
    excess, budget = jnp.where(mask, point - gamma, -jnp.inf), 1 - gamma * mask.sum()

    def tighten(level: Array) -> Array:
        above = excess > level
        return (jnp.where(above, excess, 0).sum() - budget) / above.sum(dtype=point.dtype)

    # The level rises to its fixed point. After a small step it starts there, or nearly.
    first = tighten(jnp.asarray(-jnp.inf, point.dtype))
    level, _ = jax.lax.while_loop(
        lambda levels: levels[1] > levels[0],
        lambda levels: (levels[1], tighten(levels[1])),
        (first, tighten(first)),
    )
    return jnp.where(mask, gamma + jnp.maximum(excess - level, 0), 0)


def _average(
    step: Callable[[Any, Array], tuple[Any, Mixtures]], state: Any, first: Mixtures, steps: Any
) -> Mixtures:
    """The normalised sum of `first` and of what each step contributes."""

    def body(number: Array, carry: tuple[Any, Mixtures]) -> tuple[Any, Mixtures]:
        state, contribution = step(carry[0], number)
        return state, jax.tree.map(jnp.add, carry[1], contribution)

    totals = jax.lax.fori_loop(0, steps, body, (state, first))[1]
    return tuple(total / total.sum() for total in totals)


@jax.jit
def projected_replicator(
    payoffs: Array, steps: int = 100_000, dt: float = 1e-3, gamma: float = 1e-6, masks: Masks = None
) -> Mixtures:
    """The average of x <- Proj(x + dt x (q - x.q)) from uniform play (Lanctot et al. 2017)."""
    game = _Game(payoffs, masks)
    return _average(
        lambda mixtures, _: (game.replicate(mixtures, dt, gamma)[0],) * 2,
        game.uniform,
        game.uniform,
        steps,
    )


@jax.jit
def regularised_replicator(
    payoffs: Array,
    threshold: float,
    steps: int = 100_000,
    dt: float = 1e-3,
    gamma: float = 1e-6,
    masks: Masks = None,
) -> Mixtures:
    """The first such x with a NashConv of at most `threshold` (Wang and Wellman 2023).

    The dynamics may cycle, so after `steps` it is the best one met.
    """
    game = _Game(payoffs, masks)

    def body(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        number, mixtures, best, lowest = carry
        following, gap = game.replicate(mixtures, dt, gamma)
        best = jax.tree.map(lambda new, old: jnp.where(gap < lowest, new, old), mixtures, best)
        return number + 1, following, best, jnp.minimum(gap, lowest)

    start = (0, game.uniform, game.uniform, jnp.asarray(jnp.inf, game.uniform[0].dtype))
    return jax.lax.while_loop(lambda c: (c[0] <= steps) & (c[3] > threshold), body, start)[2]


@jax.jit(static_argnames="plus")
def regret_matching(
    payoffs: Array, steps: int = 100_000, plus: bool = True, masks: Masks = None
) -> Mixtures:
    """The average of playing in proportion to positive regret (Hart and Mas-Colell 2000).

    With `plus`, regrets are floored at 0, players update in turn, and step t has the weight t
    (Tammelin 2014), which converges far sooner.
    """
    game = _Game(payoffs, masks)

    def step(state: tuple[Mixtures, Mixtures], number: Array) -> tuple[Any, Mixtures]:
        mixtures, regrets = list(state[0]), list(state[1])
        for player, uniform in enumerate(game.uniform):
            regret = regrets[player] + game.advantages(player, mixtures if plus else state[0])
            positive = jnp.maximum(regret, 0)
            regrets[player], total = positive if plus else regret, positive.sum()
            mixtures[player] = jnp.where(total > 0, positive / total, uniform)
        weight = number + 2 if plus else 1
        return (tuple(mixtures), tuple(regrets)), tuple(weight * x for x in mixtures)

    return _average(step, (game.uniform, tuple(0 * x for x in game.uniform)), game.uniform, steps)


@jax.jit
def fictitious_play(payoffs: Array, steps: int = 100_000, masks: Masks = None) -> Mixtures:
    """The average of best replies to the others' averages (Brown 1951). Ties share a step."""
    game = _Game(payoffs, masks)

    def step(totals: Mixtures, number: Array) -> tuple[Mixtures, Mixtures]:
        averages, replies = [total / (number + 1) for total in totals], []
        for player, mask in enumerate(game.masks):
            earned = jnp.where(mask, game.earned(player, averages), -jnp.inf)
            best = (earned == earned.max()).astype(earned.dtype)
            replies.append(best / best.sum())
        return tuple(map(jnp.add, totals, replies)), tuple(replies)

    return _average(step, game.uniform, game.uniform, steps)
