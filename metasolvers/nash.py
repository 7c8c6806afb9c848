"""Nash equilibrium of any table."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from psro.metasolvers import entropy, general_sum, zero_sum
from psro.metasolvers.base import Floats, MetaGame, Solution, one_thread


@dataclass(frozen=True)
class Nash:
    """A Nash equilibrium: always for two players, and for more by a search that may fall short.

    A two-player constant-sum game is solved by the simplex method, and `selection=entropy` gives
    its unique equilibrium of maximum entropy. Any other game keeps a warm start that is still an
    equilibrium, and else follows the logit path. After `fallback_steps` steps of it (by default
    500, and fewer above 400 strategies) the solver takes a pure equilibrium, or for two players
    the result of Lemke-Howson. With more players the path goes on, up to `steps`. The solution
    has converged at a NashConv of `tolerance` times the payoff range; otherwise it is the best
    point visited.
    """

    selection: Literal["any", "entropy"] = "any"
    tolerance: float = 1e-7
    steps: int = 20_000
    fallback_steps: int | None = None

    def __post_init__(self) -> None:
        if not self.tolerance > 0 or self.steps < 1:
            raise ValueError("tolerance and steps must be above 0")
        if self.fallback_steps is not None and self.fallback_steps < 0:
            raise ValueError(f"fallback_steps must be 0 or more, not {self.fallback_steps}")

    def check(self, num_players: int, constant_sum: bool | None) -> None:
        if self.selection == "entropy" and (num_players != 2 or constant_sum is False):
            kind = f"has {num_players} players" if num_players != 2 else "is not constant-sum"
            raise ValueError(
                f"selection=entropy needs a two-player constant-sum game, and this one {kind}; "
                "use selection=any, or cce with objective=entropy"
            )

    @one_thread()
    def __call__(self, game: MetaGame, warm_start: Any = None) -> Solution:
        is_opposed = game.num_players == 2 and game.is_constant_sum()
        self.check(game.num_players, is_opposed)
        starts, basis = _read_warm_start(game, warm_start)
        allowed_gap = self.tolerance * game.scale
        if is_opposed:
            solution, basis = self._solve_constant_sum(game, basis)
            if solution.gap > allowed_gap:
                if self.selection == "any":
                    others = [Solution.product(game, mixtures) for mixtures in starts]
                    solution = min([solution, *others], key=lambda other: other.gap)
                # Sampled payoffs sum to a constant only roughly.
                allowed_gap += np.ptp(game.payoffs.sum(0))
        else:
            marginals = general_sum.solve(
                game, starts, self.tolerance, self.steps, self.fallback_steps
            )
            solution, basis = Solution.product(game, marginals), None
        if solution.gap <= allowed_gap and self.selection == "any":
            solution = general_sum.refine(
                game, solution, self.tolerance, self.steps, self.fallback_steps
            )
        return replace(
            solution,
            converged=bool(solution.gap <= allowed_gap),
            warm_start={"mixtures": list(solution.marginals), **(basis or {})},
        )

    def _solve_constant_sum(self, game: MetaGame, basis: Any) -> tuple[Solution, Any]:
        if self.selection == "entropy":
            optima = zero_sum.Optima(game, basis)
            return Solution.product(game, optima.select(entropy.maximise)), optima.warm_start
        *marginals, basis = zero_sum.solve(game.payoffs[0], basis)
        return Solution.product(game, marginals), basis


def _read_warm_start(game: MetaGame, warm_start: Any) -> tuple[list[list[Floats]], Any]:
    """The earlier mixtures, if any, with 0 for each new strategy; and the simplex basis or None.

    A warm start from a table that cannot be a part of `game` gives neither.
    """
    if not isinstance(warm_start, dict):
        return [], None
    basis = {key: warm_start[key] for key in ("rows", "columns") if key in warm_start} or None
    if "mixtures" not in warm_start:
        return [], basis
    shape = [len(mixture) for mixture in warm_start["mixtures"]]
    if len(shape) != game.num_players or np.greater(shape, game.shape).any():
        return [], None
    padded = [np.zeros(size) for size in game.shape]
    for new, old in zip(padded, warm_start["mixtures"], strict=True):
        new[: len(old)] = old
    return [padded], basis
