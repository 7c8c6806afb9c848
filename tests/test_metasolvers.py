import itertools
from fractions import Fraction

import numpy as np
import pytest
from open_spiel.python.egt import alpharank as their_alpharank
from scipy.optimize import linprog, nnls

from psro.metasolvers import CCE, CE, AlphaRank, Last, MetaGame, Nash, Solution, Uniform, simplex

SOLVERS = [Nash(), AlphaRank(), CCE(), CE(), Uniform(), Last()]
CHICKEN = np.array([[[6, 2], [7, 0]], [[6, 7], [2, 0]]])


def zero_sum(row):
    return MetaGame([row, np.negative(row)])


def value_by_highs(row):
    m, n = row.shape
    rules = {"A_ub": np.c_[-row.T, np.ones(n)], "b_ub": np.zeros(n), "A_eq": [[1] * m + [0]]}
    return -linprog([0] * m + [-1], **rules, b_eq=[1], bounds=[(0, 1)] * m + [(None, None)]).fun


def awkward_matrix(rng):
    """Ties, low rank, and exact or near copies: what populations produce."""
    m, n = rng.integers(1, 30, 2)
    kinds = [
        rng.normal(size=(m, n)),
        rng.integers(-1, 2, (m, n)).astype(float),
        rng.normal(size=(m, 3)) @ rng.normal(size=(3, n)),
    ]
    matrix = kinds[rng.integers(3)][rng.integers(m, size=m + 3)][:, rng.integers(n, size=n + 3)]
    return matrix + rng.choice([0, 1e-12, 1e-9, 1e-6]) * rng.normal(size=matrix.shape)


def deviation_rows(payoffs, conditional):
    """The constraints of a (coarse) correlated equilibrium, straight from the definition."""
    shape, rows = payoffs.shape[1:], []
    for p, n in enumerate(shape):
        for told, other in itertools.product(range(n) if conditional else [None], range(n)):
            gains = [
                (payoffs[p][(*a[:p], other, *a[p + 1 :])] - payoffs[p][a]) * (told in (None, a[p]))
                for a in np.ndindex(shape)
            ]
            rows.append(gains)
    return np.array(rows)


@pytest.mark.parametrize("solver", SOLVERS, ids=repr)
@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (5, 3)])
def test_every_solver_gives_a_distribution_whatever_the_units(solver, shape):
    row = np.random.default_rng(0).normal(size=shape)
    solution = solver(zero_sum(row))
    assert solution.converged
    assert solution.distribution.shape == shape
    assert solution.distribution.min() >= 0
    assert solution.distribution.sum() == pytest.approx(1)
    assert solution.values[0] == pytest.approx((row * solution.distribution).sum())
    for scale in (1e-6, 1e6):
        scaled = solver(zero_sum(scale * (row + 10)))
        np.testing.assert_allclose(scaled.distribution, solution.distribution, atol=1e-6)
    assert solver(zero_sum(np.ones(shape))).gap < 1e-12


@pytest.mark.parametrize(
    ("row", "value"),
    [
        ([[0, -1, 1, 1], [1, 0, -1, -1], [-1, 1, 0, -1], [-1, 1, 1, 0]], 0),
        ([[0, 1, 0, -1], [-1, 0, 1, 1], [0, -1, 0, 1], [1, -1, -1, 0]], 0),
        ([[-100, 0, 0, -100], [0, 0, 0, -100], [-100, 0, 0, 0], [0, 0, 0, -100 / 3]], -25),
    ],
)
def test_nash_on_degenerate_tables(row, value):
    x, y = Nash()(zero_sum(row)).marginals
    assert (x @ row).min() == pytest.approx(value, abs=1e-12)
    assert (row @ y).max() == pytest.approx(value, abs=1e-12)


def test_nash_matches_highs_from_cold_and_from_a_smaller_table():
    rng = np.random.default_rng(0)
    for _ in range(200):
        row = awkward_matrix(rng)
        warm_start, value = Nash()(zero_sum(row[:-2, :-1])).warm_start, value_by_highs(row)
        for solution in (Nash()(zero_sum(row)), Nash()(zero_sum(row), warm_start)):
            x, y = solution.marginals
            assert solution.gap == pytest.approx((row @ y).max() - (x @ row).min(), abs=1e-12)
            assert solution.converged
            assert solution.values[0] == pytest.approx(value, abs=1e-6)


def test_a_warm_start_on_a_solved_table_needs_no_pivot(monkeypatch):
    game = zero_sum(np.random.default_rng(1).normal(size=(60, 60)))
    cold = Nash()(game)
    monkeypatch.setattr(simplex, "_improve", None)
    assert Nash()(game, cold.warm_start).gap < 1e-12


def test_nash_falls_back_on_highs(monkeypatch):
    monkeypatch.setattr(simplex, "solve", lambda *_: None)
    assert Nash()(zero_sum(np.random.default_rng(2).normal(size=(20, 30)))).gap < 1e-8


@pytest.mark.parametrize("solver", [*SOLVERS, Nash("entropy")], ids=repr)
def test_a_table_that_is_constant_but_for_rounding(solver):
    noise = 1e-16 * np.random.default_rng(0).integers(-2, 3, (2, 3, 3))
    assert solver(MetaGame(0.5 + noise)).converged


def test_nash_takes_any_constant_sum():
    row = np.array([[3.0, 0], [1, 2]])
    np.testing.assert_allclose(Nash()(MetaGame([row, 7 - row])).values, [1.5, 5.5])


@pytest.mark.parametrize("solver", [CE(), CCE()], ids=repr)
def test_maximum_gini_in_chicken(solver):
    np.testing.assert_allclose(34 * solver(MetaGame(CHICKEN)).joint, [[9, 10], [10, 5]], atol=1e-6)


@pytest.mark.parametrize("solver", [CE(), CCE()], ids=repr)
def test_maximum_gini_matches_an_active_set_method(solver):
    rng = np.random.default_rng(3)
    for trial in range(60):
        shape = [(2, 3, 4), (4, 5), (5, 4), (3, 3, 2)][trial % 4]
        payoffs = rng.integers(-2, 3, (len(shape), *shape)) + (trial % 5 == 0) * rng.normal(
            size=shape
        )
        if trial % 3 == 0:
            payoffs -= payoffs.mean(0)
        rows = deviation_rows(payoffs, solver.conditional)
        # Projecting on a cone leaves what projecting on its polar does not.
        polar = np.c_[rows.T, -np.eye(rows.shape[1])]
        expected = 1 - polar @ nnls(polar.round(12), np.ones(len(polar)), maxiter=10_000)[0]
        solution = solver(MetaGame(payoffs))
        assert solution.converged
        assert (rows @ solution.joint.ravel()).max() < 1e-7
        np.testing.assert_allclose(solution.joint.ravel(), expected / expected.sum(), atol=1e-5)


@pytest.mark.parametrize("solver", [CE(), CCE()], ids=repr)
@pytest.mark.parametrize("payoffs", [CHICKEN, np.array([[[1, 1], [1, 1]], -np.ones((2, 2))])])
def test_counts_stand_for_copies(solver, payoffs):
    copies = solver(MetaGame(payoffs[:, [0, 0, 0, 1]])).joint
    counted = solver(MetaGame(payoffs, counts=[[3, 1], [1, 1]])).joint
    np.testing.assert_allclose(counted, [copies[:3].sum(0), copies[3]], atol=1e-6)


@pytest.mark.parametrize("shape", [(4, 5), (2, 3, 4)])
def test_alpharank_matches_openspiel(shape):
    payoffs = np.random.default_rng(4).normal(size=(len(shape), *shape))
    expected = their_alpharank.compute(list(payoffs), m=20, alpha=0.3)[2]
    solution = AlphaRank(alpha=0.3, m=20)(MetaGame(payoffs))
    np.testing.assert_allclose(solution.joint.ravel(), expected, atol=1e-10)
    assert solution.gap < 1e-12


@pytest.mark.parametrize("alpha", [0, 1e-3, 0.1, 1, 100, 1e6, np.inf])
def test_alpharank_in_potential_games_at_any_alpha(alpha):
    rng = np.random.default_rng(5)
    for potential in (
        np.diag([2.0, 1]),
        np.eye(3),
        rng.normal(size=(12, 9)),
        rng.normal(size=(4, 3, 5)),
    ):
        expected = np.exp(49 * min(alpha, 1e9) * (potential - potential.max()))
        solution = AlphaRank(alpha)(MetaGame([potential] * potential.ndim))
        np.testing.assert_allclose(solution.joint, expected / expected.sum(), atol=1e-6)


def test_alpharank_with_several_sinks_matches_exact_arithmetic():
    # Matching pennies beside a coordination point. With alpha = ln 2, every rate is rational.
    row = [[9, 7, 0], [7, 9, 0], [0, 1, 8]]
    payoffs, m = np.array([row, [[7, 9, 0], [9, 7, 2], [0, 0, 8]]]), 200
    states = list(np.ndindex(3, 3))
    rates = np.full((9, 9), Fraction(0))
    for (i, old), (j, new) in itertools.permutations(enumerate(states), 2):
        if (old[0] == new[0]) != (old[1] == new[1]):
            mover = payoffs[int(old[0] == new[0])]
            ratio = Fraction(1, 2) ** int(mover[new] - mover[old])
            rates[i, j] = Fraction(1, m) if ratio == 1 else (1 - ratio) / (1 - ratio**m)
    system = np.c_[(rates - np.diag(rates.sum(1))).T, [Fraction(0)] * 9]
    system[0] = Fraction(1)
    for i in range(9):
        system[i] /= system[i, i]
        system -= np.outer(system[:, i] * (np.arange(9) != i), system[i])
    solution = AlphaRank(np.log(2), m)(MetaGame(payoffs))
    np.testing.assert_allclose(
        solution.joint.ravel(), system[:, 9].astype(float), rtol=1e-8, atol=1e-300
    )


def test_uniform_and_last_respect_repeats():
    game = MetaGame(np.zeros((2, 3, 2)), counts=[[1, 2, 1], [1, 3]], newest=[1, 1])
    assert [m.tolist() for m in Uniform()(game).marginals] == [[0.25, 0.5, 0.25], [0.25, 0.75]]
    assert [m.tolist() for m in Last()(game).marginals] == [[0, 1, 0], [0, 1]]


def test_co_players_keep_their_correlation_and_their_axes():
    joint = np.random.default_rng(6).dirichlet(np.ones(24)).reshape(2, 3, 4)
    solution = Solution.correlated(MetaGame(np.zeros((3, 2, 3, 4))), joint)
    np.testing.assert_allclose(solution.co_players(1), joint[:, 0] + joint[:, 1] + joint[:, 2])


def test_bad_tables_and_solutions_are_refused():
    with pytest.raises(ValueError, match=r"\[1, 0, 1\] is not"):
        MetaGame([[[0, 0]], [[0, np.nan]]])
    with pytest.raises(ValueError, match="shape"):
        MetaGame(np.zeros((3, 2, 2)))
    with pytest.raises(ValueError, match="0 or more"):
        Solution.product(MetaGame(CHICKEN), [[2, -1], [1, 0]])
