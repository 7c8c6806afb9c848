"""The planning sweep of optimistic Nash value iteration (Liu, Yu, Bai and Jin).

Axes: H steps, L layers (H, or 1 for all steps), S states, A and B the players' actions.
"""

import math
from typing import NamedTuple

import numpy as np

from psro.metasolvers.base import Floats

TOLERANCE = 1e-10


class Plan(NamedTuple):
    joint: Floats  # [H, S, A, B]
    upper: Floats  # [S]: on what a best response to the second marginal earns the first player
    lower: Floats  # [S]: on what the first marginal guarantees


def plan(rewards: Floats, arrivals: Floats, horizon: int, bonus: float, delta: float) -> Plan:
    """From the `rewards` [L, S, A, B] in [0, 1] and the counts [L, S, A, B, S] that were seen.

    With `bonus` 1 or more, the bounds of all plans hold together with chance 1 - `delta`.
    """
    states, visits = arrivals.shape[-1], arrivals.sum(-1)
    n = np.maximum(visits, 1)
    # Weissman's bound on the total variation between estimated and true transitions. Visit n of a
    # cell takes 1 / (n (n + 1)) of its share of delta, so the run's length need not be known.
    surprise = states * math.log(2) + np.log(visits.size * n * (n + 1) / delta)
    radius = bonus * np.sqrt(surprise / (2 * n))

    def optimistic(layer: int, paid: Floats, best: float, values: Floats) -> Floats:
        """An upper bound on the reward and on the next state's value together."""
        counts = arrivals[layer]
        ahead = (counts.reshape(-1, states) @ values).reshape(paid.shape) / n[layer]
        ahead = np.minimum(ahead + radius[layer] * np.ptp(values), values.max())
        return np.where(visits[layer] > 0, paid + ahead, best + values.max())

    joint = np.empty((horizon, *rewards.shape[1:]))
    upper = lower = np.zeros(states)
    for step in reversed(range(horizon)):
        layer = step % len(rewards)
        high = optimistic(layer, rewards[layer], 1, upper)
        low = -optimistic(layer, -rewards[layer], 0, -lower)
        joint[step] = policy = coarse_equilibria(high, -low)
        # Best responses to the marginals: at a CCE no looser than its own values, and true bounds
        # even if rounding has spoilt it.
        upper = np.einsum("sab,sb->sa", high, policy.sum(1)).max(1)
        lower = np.einsum("sa,sab->sb", policy.sum(2), low).min(1)
    return Plan(joint, upper, lower)


def coarse_equilibria(first: Floats, second: Floats) -> Floats:
    """A CCE of each of S games with the payoffs [S, A, B].

    It is the minimax mixture of joint actions against a player who picks a deviation and is paid
    its gain. The simplex method pivots all S at once, as solving each apart would be far slower.
    """
    games, profiles = len(first), first[0].size
    gains = np.concatenate(
        [first[:, :, None] - first[:, None], second.mT[..., None] - second[:, None]], 1
    ).reshape(games, -1, profiles)
    rows = gains.shape[1]
    scale = np.abs(gains).max((1, 2), keepdims=True)
    # Maximise sum(y) subject to (2 + gains) y <= 1. Uneven bounds break ties, so it cannot cycle.
    tableau = np.zeros((games, rows + 1, profiles + 1))
    tableau[:, :-1, :-1], tableau[:, -1, :-1] = 2 + gains / np.where(scale > 0, scale, 1), -1
    tableau[:, :-1, -1] = 1 + 1e-11 * np.sqrt(np.arange(2, rows + 2))
    basic = np.tile(profiles + np.arange(rows), (games, 1))  # y is numbered first, then slacks
    free = np.tile(np.arange(profiles), (games, 1))
    for _ in range(50 * rows):
        costs = tableau[:, -1, :-1]
        if not len(live := np.flatnonzero(costs.min(1) < -TOLERANCE)):
            break
        c = costs[live].argmin(1)
        column, each = tableau[live, :, c], np.arange(len(live))
        rates, room = column[:, :-1], np.maximum(tableau[live, :-1, -1], 0)
        r = np.where(rates > TOLERANCE, room / np.maximum(rates, TOLERANCE), np.inf).argmin(1)
        pivot = column[each, r, None]
        tableau[live, :, c] = 0
        tableau[live, r, c] = 1
        row = tableau[live, r] / pivot
        tableau[live] -= column[:, :, None] * row[:, None]
        tableau[live, r] = row
        basic[live, r], free[live, c] = free[live, c], basic[live, r]
    weights = np.zeros((games, profiles + rows))
    np.put_along_axis(weights, basic, np.maximum(tableau[:, :-1, -1], 0), 1)
    weights = weights[:, :profiles]
    return np.asarray(weights / weights.sum(1, keepdims=True)).reshape(first.shape)
