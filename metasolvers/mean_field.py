"""Equilibria among N policies of a mean-field game, whose payoffs are not linear in the mixture.

A *device* draws one of C signals by its `weights` [C]. Each player then draws a policy from that
signal's row of `mixtures` [C, N]. A Nash equilibrium is a device with one signal.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from psro.metasolvers import barrier, zero_sum
from psro.metasolvers.barrier import RestrictedGame
from psro.metasolvers.base import Floats
from psro.metasolvers.deviations import largest

Equilibrium = Literal["nash", "cce", "ce"]
State = dict[str, Any]  # plain, so that a checkpoint can hold it

CHUNK = 16  # rounds of regret matching at a time
NASH = {
    "newton": (barrier.start_newton, barrier.newton),
    "path": (barrier.start_path, barrier.path),
}


@dataclass(frozen=True)
class Search:
    """Looks for a device with a gap within `tolerance`, a moment's work at a time.

    For a correlated equilibrium it plays `rounds` of regret matching and weights them. If that
    falls short, or for Nash, it runs Newton's method, and then follows a path. The state holds the
    best device so far, with its `payoffs` [C, N] and its `gap`.
    """

    game: RestrictedGame
    equilibrium: Equilibrium
    tolerance: float
    rounds: int
    seed: Sequence[int]

    def start(self, weights: Floats, mixtures: Floats, regrets: Floats | None = None) -> State:
        """From a device. The `regrets` of an earlier search of this game let learning go on."""
        payoffs = np.stack([self.game.payoffs(mixture) for mixture in mixtures])
        shape = mixtures.shape[1:] * (2 if self.equilibrium == "ce" else 1)
        return self._device(weights, mixtures, payoffs) | {
            "stages": [*NASH] if self.equilibrium == "nash" else ["learn", *NASH],
            "rounds_left": self.rounds,
            "regrets": np.zeros(shape) if regrets is None else regrets,
            "played": [],
            "point": None,
            "centre": weights @ mixtures,
        }

    def is_done(self, state: State) -> bool:
        return state["gap"] <= self.tolerance or not state["stages"]

    def advance(self, state: State) -> State:
        return self._learn(state) if state["stages"][0] == "learn" else self._approach_nash(state)

    def _device(self, weights: Floats, mixtures: Floats, payoffs: Floats) -> State:
        gains = swap_gains(weights, mixtures, payoffs)
        gap = gains.max(1).sum() if self.equilibrium == "ce" else gains.sum(0).max()
        return {"weights": weights, "mixtures": mixtures, "payoffs": payoffs, "gap": float(gap)}

    def _learn(self, state: State) -> State:
        count = min(CHUNK, state["rounds_left"])
        regrets, *chunk = regret_matching(self.game, state["regrets"], count)
        played, left = [*state["played"], chunk], state["rounds_left"] - count
        state = state | {"regrets": regrets, "played": played, "rounds_left": left}
        if left:
            return state
        kept = state["mixtures"], state["payoffs"]
        mixtures, payoffs = map(np.vstack, zip(kept, *played, strict=True))
        weights = compress(mixtures, payoffs, conditional=self.equilibrium == "ce")
        used = weights > 0
        found = self._device(weights[used], mixtures[used], payoffs[used])
        return _better(state, found) | {"played": [], "stages": state["stages"][1:]}

    def _approach_nash(self, state: State) -> State:
        start, step = NASH[state["stages"][0]]
        if state["point"]:
            point = step(self.game, state["point"])
        else:  # near the last answer, and elsewhere each time, in case the last search failed
            shares = np.random.default_rng(self.seed).uniform(1, 2, len(state["centre"]))
            point = start(self.game, 0.9 * state["centre"] + 0.1 * shares / shares.sum())
        if not point:
            return state | {"point": None, "stages": state["stages"][1:]}
        alone = np.ones(1), point["mixture"][None], point["payoffs"][None]
        return _better(state, self._device(*alone)) | {"point": point}


def _better(state: State, device: State) -> State:
    return state | device if device["gap"] < state["gap"] else state


def swap_gains(weights: Floats, mixtures: Floats, payoffs: Floats) -> Floats:
    """What a player gains by playing j whenever i is recommended [N, N]."""
    earned = (mixtures.T * weights) @ payoffs
    return np.asarray(earned - earned.diagonal()[:, None])


def regret_matching(game: RestrictedGame, regrets: Floats, rounds: int) -> tuple[Floats, ...]:
    """Regret matching+ on external `regrets` [N], or on internal ones [N, N].

    Gives the regrets afterwards, and each round's mixture and payoffs.
    """
    mixtures, payoffs = np.empty((2, rounds, len(regrets)))
    for mixture, earned in zip(mixtures, payoffs, strict=True):
        # A trace of every policy stands in for regrets that are all 0, and joins up the chain.
        rates = regrets / (regrets.max() or 1) + 1e-12
        shares = rates if regrets.ndim == 1 else _stationary(rates)
        mixture[:] = shares / shares.sum()
        earned[:] = game.payoffs(mixture)
        if regrets.ndim == 1:
            regrets = np.maximum(regrets + earned - mixture @ earned, 0)
        else:
            regrets = np.maximum(regrets + mixture[:, None] * (earned - earned[:, None]), 0)
    return regrets, mixtures, payoffs


def _stationary(rates: Floats) -> Floats:
    balance = rates.T - np.diag(rates.sum(1))
    balance[0] = 1
    return np.maximum(np.linalg.solve(balance, np.arange(len(rates)) == 0), 0)


def compress(mixtures: Floats, payoffs: Floats, conditional: bool) -> Floats:
    """The weights on C rounds that minimise the largest regret: a zero-sum game against it."""
    if not conditional:
        return zero_sum.solve((mixtures * payoffs).sum(1, keepdims=True) - payoffs)[0]
    # Of the N x N swaps, only those that prove to gain join the game.
    rounds, size = mixtures.shape
    weights, swaps, worst = np.full(rounds, 1 / rounds), np.zeros(size**2, bool), 0.0
    while True:
        gains = swap_gains(weights, mixtures, payoffs).ravel()
        excess = np.where(swaps, 0, gains - (1.01 * worst + zero_sum.TIE * np.ptp(payoffs)))
        if not (more := largest(excess, 2 * size + swaps.sum())).any():
            return weights
        told, taken = np.divmod(np.flatnonzero(swaps := swaps | more), size)
        losses = mixtures[:, told] * (payoffs[:, told] - payoffs[:, taken])
        weights = zero_sum.solve(losses)[0]
        worst = max(0.0, -(weights @ losses).min())
