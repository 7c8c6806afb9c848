"""Nash in any game, the selections among equilibria, and the iterative solvers."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from open_spiel.python.algorithms import projected_replicator_dynamics, regret_matching
from scipy.optimize import linprog, minimize
from test_metasolvers import CHICKEN, deviation_rows, zero_sum
from test_nash import CYCLE, generate_degenerate_games

import psro
from psro.metasolvers import (
    ADIDAS,
    CCE,
    CE,
    PRD,
    RRD,
    AlphaRank,
    FictitiousPlay,
    MetaGame,
    Nash,
    RegretMatching,
    Simulator,
    Solution,
    adidas,
    dominance,
    dynamics,
    structured,
)
from psro.metasolvers.deviations import Deviations

STAG_HUNT = np.array([[[10.0, 0], [9, 2]], [[10, 9], [0, 2]]])
RPS = np.array([[0.0, -1, 1], [1, 0, -1], [-1, 1, 0]])


def small_games(count, seed):
    rng = np.random.default_rng(seed)
    for trial in range(count):
        shape = [(2, 3, 2), (3, 4), (4, 3), (3, 3)][trial % 4]
        payoffs = rng.integers(-2, 3, (len(shape), *shape)) + trial % 2 * rng.normal(size=shape)
        yield payoffs - (trial % 3 == 0) * payoffs.mean(0)


def test_nash_is_found_in_general_and_degenerate_games():
    rng = np.random.default_rng(0)
    symmetric = (np.stack([row, row.T]) for row in rng.integers(0, 4, (30, 4, 4)))
    larger = (rng.normal(size=shape) for shape in [(2, 40, 50), (3, 9, 8, 7), (5, 3, 3, 3, 3, 3)])
    for payoffs in itertools.chain(small_games(60, 0), symmetric, larger):
        solution = psro.solve(payoffs)
        gains = (
            deviation_rows(payoffs, False) @ solution.distribution.ravel()
            if payoffs.size < 200
            else 0
        )
        assert solution.converged
        assert max(np.max(gains), solution.gap) < 1e-6


@pytest.mark.parametrize("solver", [Nash(), ADIDAS()], ids=repr)
def test_the_logit_path_ends_at_the_risk_dominant_action(solver):
    assert solver(MetaGame(STAG_HUNT)).distribution[1, 1] > 0.99


def test_nash_finds_a_planted_mixed_equilibrium_of_three_players():
    found = [mixture[1] for mixture in Nash()(MetaGame(CYCLE)).marginals]
    assert found == pytest.approx([0.8, 0.3, 0.6], abs=1e-9)


def test_nash_says_when_it_falls_short():
    solution = Nash(steps=2)(MetaGame(CYCLE))
    assert not solution.converged
    assert solution.gap > 1e-3


def test_maximum_entropy_nash_shares_mass_among_copies():
    row = RPS[np.ix_([0, 1, 2, 2], [0, 1, 2, 2])]
    for mixture in Nash("entropy")(zero_sum(row)).marginals:
        np.testing.assert_allclose(mixture, [1 / 3, 1 / 3, 1 / 6, 1 / 6], atol=1e-9)


def test_maximum_entropy_nash_stops_at_the_edge_of_the_equilibria():
    # Any mixture with at least 0.8 on the first row is optimal.
    x = Nash("entropy")(zero_sum([[0, 1], [0, -4], [-1, 0]])).marginals[0]
    np.testing.assert_allclose(x, [0.8, 0.2, 0], atol=1e-8)


@pytest.mark.parametrize("kind", [CE, CCE])
def test_the_objectives_in_chicken(kind):
    entropy, welfare = (kind(o)(MetaGame(CHICKEN)).joint.ravel() for o in ("entropy", "welfare"))
    np.testing.assert_allclose(entropy, [0.25828, 0.29669, 0.29669, 0.14834], atol=1e-5)
    np.testing.assert_allclose(welfare, [0.5, 0.25, 0.25, 0], atol=1e-9)


@pytest.mark.parametrize("kind", [CE, CCE])
@pytest.mark.parametrize("epsilon", [0, 0.05])
def test_no_equilibrium_is_better_by_each_objective(kind, epsilon):
    for payoffs in small_games(24, 2):
        rows = deviation_rows(payoffs, kind.conditional) - epsilon
        rules = {
            "A_ub": rows,
            "b_ub": np.zeros(len(rows)),
            "A_eq": np.ones((1, rows.shape[1])),
            "b_eq": [1],
        }
        for objective in ("gini", "entropy", "welfare"):
            solution = kind(objective, epsilon)(MetaGame(payoffs))
            joint = solution.joint.ravel()
            assert solution.converged
            assert (rows @ joint).max() < 1e-6
            # A convex objective is at its best where a linear program cannot improve on its slope.
            slope = {
                "gini": joint,
                "entropy": np.log(joint + 1e-30),
                "welfare": -payoffs.sum(0).ravel(),
            }
            assert linprog(slope[objective], **rules).fun > slope[objective] @ joint - 1e-5


@pytest.mark.parametrize("objective", ["gini", "entropy", "welfare"])
def test_ce_finds_the_only_equilibrium_of_a_long_travellers_dilemma(objective):
    solution = CE(objective)(MetaGame(structured.travellers_dilemma(2, 30)))
    assert solution.converged
    assert solution.joint[0, 0] == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize(("num_players", "max_actions"), [(2, 7), (3, 4)])
def test_no_correlated_equilibrium_uses_a_dominated_profile(num_players, max_actions):
    removed_count = 0
    for payoffs in generate_degenerate_games(30, num_players, max_actions):
        is_removed = ~dominance.find_support(Deviations(MetaGame(payoffs), True)).ravel()
        rows = deviation_rows(payoffs, True)
        total = {"A_eq": np.ones((1, rows.shape[1])), "b_eq": [1]}
        assert linprog(-1.0 * is_removed, rows, np.zeros(len(rows)), **total).fun > -1e-9
        removed_count += is_removed.sum()
    assert removed_count > 100


def test_adidas_leaves_a_local_minimum_of_the_travellers_dilemma():
    solution = ADIDAS(steps=300)(MetaGame(structured.travellers_dilemma(4, 4)))
    assert solution.converged
    assert solution.values == pytest.approx([2] * 4, abs=0.05)


def test_cce_of_a_zero_sum_game_is_not_just_the_product():
    row = np.random.default_rng(1).normal(size=(6, 6))
    game = zero_sum(row)
    rules = [
        {
            "type": "ineq",
            "fun": lambda s: 1e-12 - deviation_rows(game.payoffs, False) @ s,
        },
        {"type": "eq", "fun": lambda s: s.sum() - 1},
    ]
    product = Nash()(game).distribution.ravel()
    expected = minimize(
        lambda s: s @ s, product, constraints=rules, bounds=[(0, 1)] * 36, tol=1e-13
    ).x
    np.testing.assert_allclose(CCE()(game).joint.ravel(), expected, atol=1e-5)
    assert expected @ expected < 0.999 * product @ product


def test_a_negative_epsilon_is_met_or_refused():
    joint = CCE(epsilon=-0.1)(MetaGame(CHICKEN)).joint
    assert (deviation_rows(CHICKEN, False) @ joint.ravel()).max() == pytest.approx(-0.1, abs=1e-7)
    for objective in ("gini", "entropy", "welfare"):
        with pytest.raises(psro.InputError, match="raise it"):
            psro.solve(CHICKEN, "cce", epsilon=-5, objective=objective)


def test_counts_stand_for_copies_under_entropy():
    copies = CE("entropy")(MetaGame(CHICKEN[:, [0, 0, 0, 1]])).joint
    counted = psro.solve(CHICKEN, "ce", objective="entropy", counts=[[3, 1], [1, 1]]).joint
    np.testing.assert_allclose(counted, [copies[:3].sum(0), copies[3]], atol=1e-6)


def test_alpharank_with_one_population():
    row = np.array([[0.3, 1.0], [0.8, 0.0]])
    mass = AlphaRank(0.1, shared=True)(MetaGame([row, row.T])).marginals[0]
    assert mass[0] / mass[1] == pytest.approx(np.exp(49 * 0.1 * 0.2))

    row = np.array(
        [
            [0.875, 0.75, 0, 2.75, 0.75],
            [1, 1, -1, -1, -1],
            [0, 2, 0, 0, 0],
            [-2, 2, 0, 0, 0],
            [1, 2, 0, 0, 0],
        ]
    )
    mass = AlphaRank(0.1, 20, shared=True, model="full")(MetaGame([row, row.T])).marginals[0]
    np.testing.assert_allclose(mass, [0.409668, 0.079598, 0.205070, 0.085060, 0.220604], atol=1e-6)
    with pytest.raises(ValueError, match="symmetric game"):
        AlphaRank(shared=True)(zero_sum(row))


def test_infinite_alpha_is_the_limit_and_the_epsilon_chain_is_not():
    row = [[0, -10, 1, 10], [10, 0, -100, 1], [-1, 100, 0, -10], [-10, -1, 10, 0]]
    mass = psro.solve(row, "alpharank", alpha="inf", shared=True).marginals[0]
    np.testing.assert_allclose(mass, [0.3, 0.4, 0.2, 0.1], atol=1e-12)

    for payoffs in small_games(24, 4):
        limit, far = (AlphaRank(alpha)(MetaGame(payoffs)).joint for alpha in (np.inf, 1e4))
        np.testing.assert_allclose(limit, far, atol=1e-5)
    coordination = MetaGame([np.diag([2.0, 1])] * 2)
    assert AlphaRank(np.inf)(coordination).joint.tolist() == [[1, 0], [0, 0]]
    assert AlphaRank(epsilon=1e-6)(coordination).joint[1, 1] == pytest.approx(0.5, abs=1e-5)


@pytest.mark.parametrize("alpha", [0.01, 1, 100, np.inf])
def test_the_general_chain_agrees_with_the_shortcut_for_potential_games(alpha, monkeypatch):
    rng = np.random.default_rng(5)
    potential = rng.normal(size=(12, 9))
    game = MetaGame(
        [potential + rng.integers(3, size=9), potential + rng.integers(3, size=(12, 1))]
    )
    shortcut = AlphaRank(alpha)(game).joint
    monkeypatch.setattr("psro.metasolvers.alpharank._potential", lambda game: None)
    np.testing.assert_allclose(AlphaRank(alpha)(game).joint, shortcut, atol=1e-7)


@pytest.mark.parametrize("shape", [(5, 6), (2, 3, 4)])
def test_the_dynamics_follow_openspiels(shape):
    payoffs = np.random.default_rng(6).normal(size=(len(shape), *shape))
    pairs = [
        (
            PRD(2000, dt=0.05, gamma=0.01),
            projected_replicator_dynamics.projected_replicator_dynamics(
                payoffs, None, 2000, 0.05, 0.01
            ),
        ),
        (
            RegretMatching(300, plus=False),
            regret_matching.regret_matching(payoffs, None, 300, gamma=0),
        ),
    ]
    for solver, theirs in pairs:
        ours = solver(MetaGame(payoffs)).marginals
        np.testing.assert_allclose(np.concatenate(ours), np.concatenate(theirs), atol=1e-4)


def test_projection_is_euclidean():
    projected = dynamics.project(jnp.array([0.4, 0.7, 0.6, 9]), 0.2, jnp.arange(4) < 3)
    np.testing.assert_allclose(projected, [0.2, 0.45, 0.35, 0], atol=1e-6)


def test_fictitious_play_by_hand():
    # Row replies 0, 0 and column 1, 1: the averages count the uniform start too.
    x, y = FictitiousPlay(2)(zero_sum([[3, 0], [1, -1]])).marginals
    np.testing.assert_allclose([x, y], np.array([[2.5, 0.5], [0.5, 2.5]]) / 3)


def test_rrd_stops_at_the_first_point_under_its_threshold():
    game = MetaGame(STAG_HUNT)
    np.testing.assert_allclose(RRD(threshold=1e9)(game).distribution, 0.25)
    assert 0.099 < RRD(threshold=0.1)(game).gap <= 0.1


@pytest.mark.parametrize(
    "dynamic",
    [
        lambda u: dynamics.projected_replicator(u, 500, dt=0.1),
        lambda u: dynamics.regularised_replicator(u, 0.3, 500, dt=0.1),
        lambda u: dynamics.regret_matching(u, 50),
        lambda u: dynamics.fictitious_play(u, 50),
    ],
)
def test_the_dynamics_batch_under_vmap(dynamic):
    tables = jax.random.normal(jax.random.key(0), (4, 3, 2, 3, 4))
    with jax.enable_x64(True):  # cycling dynamics magnify rounding
        tables = tables.astype(float)
        batched, separate = jax.vmap(dynamic)(tables), list(map(dynamic, tables))
    for index, mixtures in enumerate(separate):
        for together, alone in zip(jax.device_get(batched), mixtures, strict=True):
            np.testing.assert_allclose(together[index], alone, atol=1e-8)
    assert np.ptp(batched[2], axis=0).max() > 0.1


def test_a_growing_table_seldom_compiles_the_dynamics_again(compilations):
    dynamics.fictitious_play.clear_cache()
    for steps, sizes in ((1000, range(33, 41)), (10, range(1, 128, 9))):
        for size in sizes:
            FictitiousPlay(steps)(zero_sum(np.eye(size)))
    assert len(compilations) == 2


def test_the_adidas_gradient_is_that_of_its_loss():
    rng, temperature = np.random.default_rng(7), 0.3
    game, logits = MetaGame(rng.normal(size=(3, 2, 3, 4))), [rng.normal(size=n) for n in (2, 3, 4)]
    mixtures = [np.exp(z) / np.exp(z).sum() for z in logits]

    def loss(x):
        others = ["abc,b,c->a", "abc,a,c->b", "abc,a,b->c"]
        earned = [jnp.einsum(others[i], game.payoffs[i], *x[:i], *x[i + 1 :]) for i in range(3)]
        best = [temperature * jax.nn.logsumexp(g / temperature) for g in earned]
        return sum(
            b - own @ (g - temperature * jnp.log(own))
            for b, g, own in zip(best, earned, x, strict=True)
        )

    blocks, earned = game.pairwise_payoffs(mixtures), game.deviation_payoffs(mixtures)
    ours = adidas.gradient(blocks, earned, logits, temperature)
    for found, expected in zip(ours, jax.grad(loss)(mixtures), strict=True):
        assert np.ptp(found - expected) < 1e-5


def test_adidas_solves_a_noisy_simulator():
    rng = np.random.default_rng(8)
    game = MetaGame(rng.normal(size=(4, 3, 4, 5, 3)))

    def payoffs(actions):
        return game.payoffs[:, *actions.T].T + 0.5 * rng.normal(size=actions.shape)

    solution = psro.solve(payoffs, "adidas", actions=game.shape)
    exact = Solution.product(game, solution.marginals)
    assert exact.gap < 0.1 * Solution.product(game, game.counts).gap
    assert solution.gap_kind == "nash_conv_estimate"
    assert solution.gap == pytest.approx(exact.gap, abs=0.04)
    np.testing.assert_allclose(solution.values, exact.values, atol=0.02)


def test_adidas_never_asks_for_the_whole_tensor():
    def crowding(actions):
        return (actions == 0) - (actions[:, :, None] == actions[:, None]).sum(2)

    simulator = Simulator(crowding, [5] * 14)
    solution = ADIDAS(steps=200, samples=2000)(simulator)
    assert simulator.queries < 5**14 / 1000
    assert solution.gap < 14 * 0.8 / 4  # a quarter of uniform play's


@pytest.mark.parametrize(
    ("payoffs", "cause"),
    [(lambda a: a[:, 0], "shape"), (lambda a: np.where(a == 1, np.nan, a), "not finite")],
)
def test_a_faulty_simulator_is_named(payoffs, cause):
    with pytest.raises(psro.InputError, match=cause):
        psro.solve(payoffs, "adidas", actions=[2, 2])
