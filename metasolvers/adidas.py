"""ADIDAS (Gemp et al. 2022): descend the gain from logit responses as their temperature falls.

The paper halves the temperature whenever the loss is small, and takes steps of a fixed size. Both
need tuning to each game. Here the temperature falls on a fixed schedule, and each step is divided
by the running size of the gradient.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from psro.metasolvers.base import Floats, MetaGame, Solution, one_thread
from psro.metasolvers.simulator import Simulator

Blocks = dict[tuple[int, int], Floats]  # as from `MetaGame.pairwise_payoffs`

LOWEST_LOGIT = -30.0  # so that a strategy can come back
STAGES = 8  # each one's mean mixture is a candidate: noise may drown the lowest temperatures


@dataclass(frozen=True)
class ADIDAS:
    """An approximate Nash equilibrium of a table, or of a simulator too large to tabulate.

    Temperatures and `tolerance` are shares of the payoff range. From a simulator, payoffs are
    tracked at the rate `tracking`, and the gap is estimated from `samples` fresh draws.
    """

    steps: int | None = None  # 3,000 on a table, 10,000 on a simulator
    tolerance: float = 0.01
    lr: float = 0.5
    temperature: float = 0.1
    final_temperature: float = 1e-3
    tracking: float = 0.005
    samples: int = 50_000
    seed: int = 0

    def __post_init__(self) -> None:
        sizes = (
            1 if self.steps is None else self.steps,
            self.lr,
            self.temperature,
            self.final_temperature,
            self.samples,
        )
        if min(sizes) <= 0 or not 0 < self.tracking <= 1 or self.seed < 0:
            raise ValueError(
                "steps, lr, samples and the temperatures must be above 0, tracking in (0, 1], "
                "and seed 0 or more"
            )

    @one_thread()
    def __call__(self, game: MetaGame | Simulator, warm_start: Any = None) -> Solution:
        if isinstance(game, MetaGame):
            scale = game.scale
            found = self._descend(game.shape, game.pairwise_payoffs, scale, 1, self.steps or 3000)
            solution = min((Solution.product(game, x) for x in found), key=lambda s: s.gap)
            solution = _iterate_best_responses(game, solution, self.tolerance * scale)
        else:
            rng = np.random.default_rng(self.seed)
            uniform = [np.full(n, 1 / n) for n in game.shape]
            scale = float(np.ptp(game.query(game.draw(uniform, 4096, rng)), axis=0).max()) or 1.0
            sample = partial(game.sample_pairwise_payoffs, rng=rng)
            found = self._descend(game.shape, sample, scale, self.tracking, self.steps or 10_000)
            # Choose on some samples and report on others, so that choosing does not flatter.
            best = min(found, key=lambda x: game.estimate(x, 1 + self.samples // 4, rng).gap)
            solution = game.estimate(best, self.samples, rng)
        return replace(solution, converged=solution.gap <= self.tolerance * scale)

    def _descend(
        self,
        shape: Sequence[int],
        blocks_at: Callable[[list[Floats]], Blocks],
        scale: float,
        tracking: float,
        steps: int,
    ) -> list[list[Floats]]:
        """Candidates: the mean mixtures of each stage, and those whose tracked gap was lowest."""
        logits, earned, *stages = (
            [np.zeros(n) for n in shape] for _ in range(2 + min(STAGES, steps))
        )
        squares, lowest = np.zeros(len(shape)), np.inf
        for step, temperature in enumerate(
            np.geomspace(self.temperature, self.final_temperature, steps)
        ):
            mixtures = list(map(_softmax, logits))
            blocks = {pair: block / scale for pair, block in blocks_at(mixtures).items()}
            for i in range(len(shape)):
                fresh = sum(blocks[i, j] @ x for j, x in enumerate(mixtures) if j != i) / (
                    len(shape) - 1
                )
                earned[i] += max(1 / (step + 1), tracking) * (fresh - earned[i])
            gap = sum(y.max() - y @ x for y, x in zip(earned, mixtures, strict=True))
            if gap < lowest:
                best, lowest = mixtures, gap
            slopes = gradient(blocks, earned, logits, temperature)
            for i, (x, slope) in enumerate(zip(mixtures, slopes, strict=True)):
                slope -= slope @ x
                squares[i] += max(1 / (step + 1), 0.01) * (x @ slope**2 - squares[i])
                logits[i] -= self.lr * np.sqrt(temperature / (squares[i] + temperature**2)) * slope
                logits[i] = np.maximum(logits[i] - logits[i].max(), LOWEST_LOGIT)
                stages[step * len(stages) // steps][i] += x
        return [*([total / total.sum() for total in stage] for stage in stages), best]


def _iterate_best_responses(game: MetaGame, start: Solution, allowed_gap: float) -> Solution:
    """The best of `start` and the pure profiles that best responses reach from it.

    In a game like the traveller's dilemma the loss has a local minimum at each round of iterated
    dominance. A `start` within `allowed_gap` is returned as it is.
    """
    best = current = start
    for step in range(game.num_players * max(game.shape)):
        if best.gap <= allowed_gap:
            break
        player, mixtures = step % game.num_players, list(current.marginals)
        earned = game.deviation_payoffs(mixtures)[player]
        mixtures[player] = np.eye(1, len(earned), int(earned.argmax()))[0]
        current = Solution.product(game, mixtures)
        best = current if current.gap < best.gap else best
    return best


def gradient(
    blocks: Blocks, earned: list[Floats], logits: list[Floats], temperature: float
) -> list[Floats]:
    """Of the players' summed gains from logit responses, in each mixture, up to a constant."""
    shifts = [_softmax(y / temperature) - _softmax(z) for y, z in zip(earned, logits, strict=True)]
    return [
        temperature * z - y + sum(shift @ blocks[j, i] for j, shift in enumerate(shifts) if j != i)
        for i, (y, z) in enumerate(zip(earned, logits, strict=True))
    ]


def _softmax(logits: Floats) -> Floats:
    weights = np.exp(logits - logits.max())
    return weights / weights.sum()
