"""Checks that any meta-solver should pass. Run them on your own: `check(my_solver)`."""

from collections.abc import Callable, Iterator
from importlib import resources
from typing import NamedTuple

import numpy as np

from psro.metasolvers.base import Floats, MetaGame, MetaSolver, Solution, run_solver
from psro.metasolvers.structured import FAMILIES

SCALES = (1, 1e-6, 1e6)
STRUCTURED_SIZES = ((2, 12), (3, 6), (4, 4))  # players, and actions of each

Gap = Callable[[Floats, Solution], float]


class Case(NamedTuple):
    name: str
    payoffs: Floats
    value: float | None = None  # the first player's, at every equilibrium
    scales: tuple[float, ...] = SCALES  # the factors on the payoffs that it runs with


def _opposed(name: str, row: object, value: float | None = None) -> Case:
    matrix = np.asarray(row, np.float64)
    return Case(name, np.stack([matrix, -matrix]), value)


def cases() -> Iterator[Case]:
    """Awkward shapes, degenerate tables, real meta-games, and families of structured games."""
    rng = np.random.default_rng(0)
    row = rng.normal(size=(4, 5))
    yield _opposed("1x1", [[3]], 3)
    yield _opposed("one row", [[3, 1, 2]], 1)
    yield Case("1x1x1", np.ones((3, 1, 1, 1)), 1)
    yield Case("2x3x4", rng.normal(size=(3, 2, 3, 4)))
    yield Case("general-sum", rng.normal(size=(2, 4, 5)))
    yield Case("constant", np.full((2, 3, 2), 7.0), 7)
    yield _opposed("zero-sum", row)
    yield _opposed("duplicates", row[[0, 1, 1, 2, 3, 3, 3]][:, [0, 0, 1, 2, 3, 4]])
    yield _opposed("dominated", [[1, -1, 3], [-1, 1, 3], [-2, -2, 2]], 0)
    yield _opposed("tied rows", [[0, -1, 1, 1], [1, 0, -1, -1], [-1, 1, 0, -1], [-1, 1, 1, 0]], 0)
    yield _opposed(
        "many equilibria", [[0, 1, 0, -1], [-1, 0, 1, 1], [0, -1, 0, 1], [1, -1, -1, 0]], 0
    )
    zeros = [[-100, 0, 0, -100], [0, 0, 0, -100], [-100, 0, 0, 0], [0, 0, 0, -100 / 3]]
    yield _opposed("mostly zeros", zeros, -25)
    yield Case("one huge entry", np.array([[[-1.0, -1, -1], [0, 0, 0], [-1, -1, -10000]]] * 2), 0)
    yield Case("chicken", np.array([[[6.0, 2], [7, 0]], [[6, 7], [2, 0]]]))
    yield Case("coordination", np.array([[[2.0, 0], [0, 1]]] * 2))
    with resources.files(__package__).joinpath("meta_games.npz").open("rb") as file:
        yield from (Case(name, table) for name, table in np.load(file).items())
    for family_index, (family, build_payoffs) in enumerate(FAMILIES.items()):
        for size_index, (num_players, num_actions) in enumerate(STRUCTURED_SIZES):
            scale = SCALES[(family_index + size_index) % len(SCALES)]
            payoffs = build_payoffs(num_players, num_actions)
            yield Case(f"{family}, {num_players} players", payoffs, scales=(scale,))


def check(solver: MetaSolver, tolerance: float | None = None, gap: Gap | None = None) -> None:
    """Raise an AssertionError that lists every case that `solver` fails.

    Each solution must be a distribution whose values and gap, recomputed here from their
    definitions, are the ones that it reports. With `tolerance`, it must also converge, to a gap of
    that share of the payoff range. Every case runs again with its payoffs times 1e-6 and 1e6,
    except that each structured family takes one of the three scales for each number of players.

    `gap(payoffs, solution)` recomputes a kind of gap other than nash_conv, cce_gap and ce_gap.
    Cases that the solver's own `check` refuses are left out.
    """
    failures = []
    for name, payoffs, value, scales in cases():
        if not _accepts(solver, MetaGame(payoffs)):
            continue
        for scale in scales:
            case = Case(name, payoffs * scale, value and value * scale)
            try:
                faults = list(_faults(solver, case, tolerance, gap or equilibrium_gap))
            except Exception as error:
                faults = [f"it raised {type(error).__name__}: {error}"]
            failures += [
                f"{name}{f', times {scale:g}' * (scale != 1)}: {fault}" for fault in faults
            ]
    if failures:
        raise AssertionError("\n".join(["the solver does not conform:", *failures]))


def _accepts(solver: MetaSolver, game: MetaGame) -> bool:
    try:
        getattr(solver, "check", lambda *_: None)(game.num_players, game.is_constant_sum())
    except ValueError:
        return False
    return True


def _faults(solver: MetaSolver, case: Case, tolerance: float | None, gap: Gap) -> Iterator[str]:
    game = MetaGame(case.payoffs.copy())
    solution = run_solver(solver, game)
    joint, rounding = solution.distribution, 1e-9 * np.abs(case.payoffs).max()
    if not np.array_equal(game.payoffs, case.payoffs):
        yield "it changed the payoffs"
    if joint.shape != game.shape or not (joint.min() >= 0 and abs(joint.sum() - 1) < 1e-9):
        yield f"it gave no distribution of the shape {game.shape}"
        return
    for player, marginal in enumerate(solution.marginals):
        if not np.allclose(marginal, _by_own(joint, player), atol=1e-9):
            yield f"player {player}'s marginal is not the joint's"
    values = np.tensordot(case.payoffs, joint, joint.ndim)
    if not np.abs(solution.values - values).max() <= rounding:
        yield f"it reports the values {solution.values}, and they are {values}"
    real = gap(case.payoffs, solution)
    in_payoffs = gap is equilibrium_gap
    if not abs(solution.gap - real) <= (rounding if in_payoffs else 1e-9):
        yield f"it reports a {solution.gap_kind} of {solution.gap:.3g}, and it is {real:.3g}"
    if tolerance is not None:
        allowed = tolerance * game.scale + rounding if in_payoffs else tolerance
        if not (solution.converged and real <= allowed):
            yield f"its {solution.gap_kind} is {real:.3g} (converged={solution.converged})"
        if in_payoffs and case.value is not None and abs(values[0] - case.value) > allowed:
            yield f"its value is {values[0]:.6g}, and the game's is {case.value:.6g}"


def equilibrium_gap(payoffs: Floats, solution: Solution) -> float:
    """The players' gains from their best deviations, one deviation at a time."""
    if solution.gap_kind not in ("nash_conv", "cce_gap", "ce_gap"):
        raise ValueError(f"pass gap= to recompute a {solution.gap_kind}")
    joint, total = solution.distribution, 0.0
    if solution.gap_kind == "nash_conv" and solution.joint is not None:
        raise ValueError("a joint distribution has no nash_conv")
    for player, table in enumerate(payoffs):
        gains = np.array(  # [deviation, recommendation]
            [
                _by_own(joint * (table.take([other], player) - table), player)
                for other in range(joint.shape[player])
            ]
        )
        total += gains.max(0).sum() if solution.gap_kind == "ce_gap" else max(0, gains.sum(1).max())
    return float(total)


def _by_own(tensor: Floats, player: int) -> Floats:
    return np.asarray(tensor.sum(tuple(axis for axis in range(tensor.ndim) if axis != player)))
