"""alpha-Rank (Omidshafiei et al. 2019)."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from psro.metasolvers.base import Floats, Ints, MetaGame, Solution, one_thread

MAX_MOVES = 100_000_000  # profiles times the strategies of all players
TIE = 1e-12  # of the payoff range: a smaller advantage is rounding error
# A loss makes a move rare by exp(-resistance). Past STEEPEST a larger resistance changes no
# digit of the answer but would cost precision, so it is cut there, though never below SEALED.
STEEPEST = 1e9  # for a loss of the whole payoff range
SEALED = 60.0


@dataclass(frozen=True)
class AlphaRank:
    """The long-run share of time that evolving populations spend in each profile.

    A mutant with the payoff advantage d takes over a population of size `m` with probability
    (1 - exp(-alpha d)) / (1 - exp(-m alpha d)). With no `alpha` it is 100 / the payoff range, so
    the answer does not depend on the payoffs' units. `alpha=inf` is the true limit, and `epsilon`
    instead gives every gain, tie and loss the probability 1 - epsilon, 1/2 and epsilon.

    With `shared`, both players of a symmetric game come from one population. Its `model` is
    `local`, where a mutant's advantage is that of one meeting, or `full`, where it changes as the
    mutant spreads.
    """

    alpha: Annotated[float, Field(allow_inf_nan=True)] | None = None
    m: int = 50
    epsilon: float | None = None
    shared: bool = False
    model: Literal["local", "full"] = "local"

    def __post_init__(self) -> None:
        if not 2 <= self.m <= 10**6 or not (self.alpha is None or self.alpha >= 0):
            raise ValueError("alpha must be 0 or more, and m from 2 to 1,000,000")
        if self.epsilon is not None and not (0 < self.epsilon <= 0.5 and self.alpha is None):
            raise ValueError("epsilon must be above 0 and at most 0.5, and it replaces alpha")
        if self.model == "full" and not (self.shared and self.epsilon is None):
            raise ValueError("model=full needs shared=true, and no epsilon")

    def check(self, num_players: int, constant_sum: bool | None) -> None:
        if self.shared and num_players != 2:
            raise ValueError("one shared population needs two players; use shared=false")

    @one_thread()
    def __call__(self, game: MetaGame, warm_start: Any = None) -> Solution:
        if game.shared and game.num_players == 2 and not self.shared:
            return replace(self, shared=True)(game)
        if self.shared and not game.is_symmetric():
            raise ValueError("one shared population needs a symmetric game; use shared=false")
        shape = game.shape[:1] if self.shared else game.shape
        if math.prod(shape) * sum(shape) > MAX_MOVES:
            raise ValueError(
                f"a table of {list(game.shape)} is past alpharank's limit of {MAX_MOVES:,} moves "
                "between profiles; use cce"
            )
        mass, residual, converged = np.ones(1), 0.0, True
        if math.prod(shape) > 1:
            mass, residual, converged = self._rank(game, _neighbours(shape))
        if self.shared:
            solution = Solution.product(game, [mass, mass])
        else:
            solution = Solution.correlated(game, mass.reshape(shape))
        return replace(solution, gap=residual, gap_kind="stationary_residual", converged=converged)

    def _rank(self, game: MetaGame, targets: Ints) -> tuple[Floats, float, bool]:
        from psro.metasolvers import markov  # SciPy's graphs are slow to import

        log_rates, common = self._log_rates(game, targets)
        potential = None if self.shared or self.epsilon else _potential(game)
        if potential is None:
            mass, converged = markov.stationary(targets, log_rates, common)
        else:  # the chain is reversible, which matters because such games have many sinks
            mass = np.exp(min((self.m - 1) * self._intensity(game), STEEPEST) * potential)
            mass, converged = mass / mass.sum(), True
        flows = np.exp(log_rates, out=log_rates)
        flows *= mass[:, None] / targets.shape[1]
        residual = np.bincount(targets.ravel(), flows.ravel(), len(mass)) - flows.sum(1)
        return mass, float(np.abs(residual).sum()), converged

    def _intensity(self, game: MetaGame) -> float:
        return 100 if self.alpha is None else self.alpha * game.scale

    def _log_rates(self, game: MetaGame, targets: Ints) -> tuple[Floats, Any]:
        """The log probability that each move succeeds, and the moves where it is not small."""
        intensity = self._intensity(game)
        if self.model == "full":
            log_rates = _full_model(game.payoffs[0] / game.scale, targets, intensity, self.m)
            return log_rates, log_rates >= -math.log(self.m) - 1e-9
        gains = _advantages(game, targets, self.shared)
        if self.epsilon is not None or intensity > 1 / TIE:
            gains[np.abs(gains) < TIE] = 0
        common = gains >= 0
        if self.epsilon is not None:
            rates = np.select([gains > 0, common], [1 - self.epsilon, 0.5], self.epsilon)
            return np.log(rates), common
        return _log_fixation(gains, min(intensity, 1e200), self.m), common


def sinks(game: MetaGame) -> Ints:
    """For each profile, the number of its sink component of non-worsening moves, or -1."""
    from psro.metasolvers import markov

    if math.prod(game.shape) == 1:
        return np.zeros(game.shape, np.int64)
    targets = _neighbours(game.shape)
    gains = _advantages(game, targets, shared=False)
    return markov.sinks(markov.graph(targets, gains + 2, gains > -TIE)).reshape(game.shape)


def _neighbours(shape: tuple[int, ...]) -> Ints:
    """For each state, the states that differ from it on one axis."""
    states, targets = np.arange(math.prod(shape), dtype=np.int32), []
    for axis, count in enumerate(shape):
        stride = math.prod(shape[axis + 1 :])
        own = (states // stride % count)[:, None]
        others = np.arange(count - 1, dtype=np.int32)
        targets.append(states[:, None] + (others + (others >= own) - own) * np.int32(stride))
    return np.hstack(targets)


def _potential(game: MetaGame) -> Floats | None:
    """A function of the profile, at most 0, that changes as any mover's payoff does; or None."""
    potential = np.zeros(game.shape)
    for player, table in enumerate(game.payoffs):
        face = table[(slice(None),) * (player + 1) + (slice(1),) * (game.num_players - player - 1)]
        potential += face - face.take([0], player)
    for player, table in enumerate(game.payoffs):
        if np.ptp(table - potential, axis=player).max() > 1e-14 * game.scale:
            return None
    return (potential - potential.max()).ravel() / game.scale


def _advantages(game: MetaGame, targets: Ints, shared: bool) -> Floats:
    """What each move gains the mover, as a share of the payoff range."""
    if shared:
        return np.take_along_axis(game.payoffs[0].T - game.payoffs[0], targets, 1) / game.scale
    gains, start = np.empty(targets.shape), 0
    for payoffs, count in zip(game.payoffs.reshape(game.num_players, -1), game.shape, strict=True):
        moves, start = slice(start, start + count - 1), start + count - 1
        np.subtract(payoffs[targets[:, moves]], payoffs[:, None], out=gains[:, moves])
    gains /= game.scale
    return gains


def _log_fixation(gains: Floats, intensity: float, m: int) -> Floats:
    """A loss is as unlikely as the equal gain, times exp(-(m - 1) alpha loss)."""
    size = np.minimum(np.abs(gains) * -intensity, -1e-300)
    log_rates = np.expm1(size)
    log_rates /= np.expm1(m * size, out=size)
    np.log(log_rates, out=log_rates)
    losses = np.maximum(-gains, 0, out=size)
    resistance = losses * ((m - 1) * intensity)
    if (m - 1) * intensity > STEEPEST:
        np.minimum(resistance, np.maximum(losses * STEEPEST, SEALED), out=resistance)
    log_rates -= resistance
    return log_rates


def _full_model(payoffs: Floats, targets: Ints, intensity: float, m: int) -> Floats:
    resident, mutant = np.arange(len(payoffs))[:, None], targets
    total, log_sum = np.zeros(targets.shape), np.zeros(targets.shape)
    for spread in range(1, m):
        theirs = (spread - 1) * payoffs[mutant, mutant] + (m - spread) * payoffs[mutant, resident]
        ours = spread * payoffs[resident, mutant] + (m - spread - 1) * payoffs[resident, resident]
        total += (theirs - ours) / (m - 1)
        log_sum = np.logaddexp(log_sum, -min(intensity, STEEPEST / m) * total)
    return -log_sum
