"""A Nash equilibrium of a general-sum table: the logit path, and the fallbacks behind it."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from psro.metasolvers import lemke_howson, logit
from psro.metasolvers.base import Floats, MetaGame, Solution

FALLBACK_STEPS = 500
FULL_BUDGET_STRATEGIES = 400  # above this, fewer steps by default: each costs about the cube
REGRET_QUANTILE = 0.1  # of a player's nonzero regrets, which is its unit in `refine`
MAX_REGRET = 100  # in that unit
ROUNDING = 1e-13  # of the largest payoff


def solve(
    game: MetaGame,
    starts: Sequence[Sequence[Floats]],
    tolerance: float,
    steps: int,
    fallback_steps: int | None,
) -> tuple[Floats, ...]:
    """The first mixtures with a NashConv of `tolerance` times the payoff range, or else the best.

    `starts` are mixtures to try first. `steps` and `fallback_steps` are as for `Nash`.
    """
    strategy_count = sum(game.shape)
    if strategy_count > logit.MAX_STRATEGIES:
        raise ValueError(
            f"nash takes up to {logit.MAX_STRATEGIES:,} strategies in all in a general-sum game, "
            f"not {strategy_count:,}; use adidas or cce"
        )
    if fallback_steps is None:
        fallback_steps = int(FALLBACK_STEPS * min(1, FULL_BUDGET_STRATEGIES / strategy_count) ** 3)
    means = game.payoffs.mean(tuple(range(1, game.num_players + 1)), keepdims=True)
    unit_game = MetaGame((game.payoffs - means) / game.scale, game.counts)
    candidates = _generate_candidates(unit_game, starts, steps, fallback_steps, tolerance)
    best = next(candidates)
    while best.gap > tolerance and (candidate := next(candidates, None)):
        best = candidate if candidate.gap < best.gap else best
    return best.marginals


def refine(
    game: MetaGame, solution: Solution, tolerance: float, steps: int, fallback_steps: int | None
) -> Solution:
    """`solution`, or a better one if its gap is small only beside the largest payoffs.

    A penalty of -1e9, or one player's larger unit, makes the payoff range so wide that any play
    among the other payoffs is within `tolerance`. The same game in each player's own unit, with
    regrets clipped, has no such range. Its equilibria that use no clipped profile are `game`'s.
    """
    noise = ROUNDING * max(game.payoffs.max(), -game.payoffs.min())
    if solution.gap <= noise or sum(game.shape) > logit.MAX_STRATEGIES:
        return solution
    regrets = [
        table.max(player, keepdims=True) - table for player, table in enumerate(game.payoffs)
    ]
    nonzero = [table[table > noise] for table in regrets]
    units = np.array(
        [np.quantile(x, REGRET_QUANTILE, method="lower") if len(x) else game.scale for x in nonzero]
    )

    def compute_relative_gap(candidate: Solution) -> float:
        best_payoffs = np.array(list(map(np.max, game.deviation_payoffs(candidate.marginals))))
        return float(((best_payoffs - candidate.values) / units).max())

    if compute_relative_gap(solution) <= np.sqrt(tolerance):
        return solution
    clipped = [-np.minimum(x / unit, MAX_REGRET) for x, unit in zip(regrets, units, strict=True)]
    mixtures = solve(MetaGame(clipped, game.counts), [], tolerance, steps, fallback_steps)
    rescaled = Solution.product(game, mixtures)
    if compute_relative_gap(rescaled) > np.sqrt(tolerance):
        pure = _find_best_pure_profile(game, noise, only_symmetric=False)
        rescaled = min(rescaled, pure, key=compute_relative_gap)
    return rescaled if rescaled.gap < solution.gap else solution


def _generate_candidates(
    game: MetaGame,
    starts: Sequence[Sequence[Floats]],
    steps: int,
    fallback_steps: int,
    tolerance: float,
) -> Iterator[Solution]:
    """Every point that the solver visits, in order of preference among equilibria."""
    for mixtures in (*starts, game.counts):
        yield Solution.product(game, mixtures)
    path = itertools.islice(logit.follow_path(game, np.log(np.concatenate(game.counts))), steps)
    yield from itertools.islice(path, fallback_steps)

    # The path keeps a symmetric game's symmetry, and so do the fallbacks.
    is_symmetric = game.is_symmetric()
    yield _find_best_pure_profile(game, tolerance, only_symmetric=is_symmetric)
    # Any of these methods may take exponential time where another is quick, so they alternate.
    if game.num_players == 2:
        pivots_per_step, pivot_count = max(50, sum(game.shape) // 2), 0  # of about equal cost
        for candidate, pivot_limit in lemke_howson.run_attempts(game):
            if candidate:
                yield logit.polish(game, Solution.product(game, candidate))
            step_count, pivot_count = divmod(pivot_count + pivot_limit, pivots_per_step)
            yield from itertools.islice(path, step_count)
    else:
        for solution in itertools.islice(_follow_random_paths(game), steps):
            yield solution
            yield from itertools.islice(path, 1)
    if is_symmetric:
        yield _find_best_pure_profile(game, tolerance, only_symmetric=False)


def _follow_random_paths(game: MetaGame) -> Iterator[Solution]:
    """Logit paths from random priors, under a growing limit on their steps.

    Symmetries can make a path branch or close, and a random prior has none. Each player's payoffs
    get a range of 1, which keeps the equilibria and makes the path better conditioned.
    """
    ranges = np.ptp(game.payoffs, axis=tuple(range(1, game.payoffs.ndim)), keepdims=True)
    balanced_game = MetaGame(game.payoffs / np.maximum(ranges, 1e-12))
    rng = np.random.default_rng(0)
    for attempt in itertools.count(1):
        prior = rng.standard_normal(sum(game.shape))
        # The start counts as a step, so that paths that are lost at once use up the steps too.
        yield Solution.product(game, np.split(np.exp(prior), np.cumsum(game.shape)[:-1]))
        path = logit.follow_path(balanced_game, prior)
        for solution in itertools.islice(path, FALLBACK_STEPS * attempt):
            yield Solution.product(game, solution.marginals)


def _find_best_pure_profile(game: MetaGame, tolerance: float, only_symmetric: bool) -> Solution:
    """The pure equilibrium of highest welfare, or else the pure profile of lowest NashConv."""
    gaps = np.zeros(game.shape)
    for player, table in enumerate(game.payoffs):
        gaps += table.max(player, keepdims=True) - table
    if only_symmetric:
        diagonal = np.diag_indices(game.shape[0])
        diagonal_gaps, gaps = gaps[diagonal], np.full(game.shape, np.inf)
        gaps[diagonal] = diagonal_gaps
    welfare = np.where(gaps <= max(gaps.min(), tolerance), game.payoffs.sum(0), -np.inf)
    profile = np.unravel_index(welfare.argmax(), game.shape)
    return Solution.product(
        game, [np.arange(size) == action for size, action in zip(game.shape, profile, strict=True)]
    )
