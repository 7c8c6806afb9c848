"""The PSRO variants and the methods on the tree, against known answers."""

import numpy as np
import pytest
from conftest import QUICK, tree_of
from toys import always

import psro
from psro.envs import KuhnPoker, MatrixGame, rock_paper_scissors
from psro.metasolvers import MetaGame, Nash
from psro.oracles.restricted import least_exploitable

SCRIPTS = "def paper(seen): return [0, 99, 0, 0]\ndef scissors(seen): return [0, 0, 99, 0]\n"


def column(run, key="nash_conv"):
    return np.array([line[key] for line in run.metrics])


def test_the_least_exploitable_mixture_is_that_of_the_restricted_matrix_game():
    table = np.random.default_rng(0).normal(size=(7, 9))
    tree = tree_of(MatrixGame(table))
    plans = np.stack([tree.players[0].plan(np.eye(9)[[action]]) for action in range(4)])
    mixture, reply = least_exploitable(tree, 0, plans)
    expected = Nash()(MetaGame([table[:4], -table[:4]])).marginals
    np.testing.assert_allclose(mixture, expected[0], atol=1e-8)
    np.testing.assert_allclose(reply[1:], expected[1], atol=1e-8)


@pytest.mark.parametrize(
    ("env", "iterations", "end"), [("kuhn_poker", 12, 1e-9), ("leduc_poker", 15, 1)]
)
def test_exact_anytime_psro_never_gets_worse(env, iterations, end):
    found = column(psro.train("leduc_anytime", env=env, iterations=iterations, quiet=True))
    assert np.diff(found).max() < 1e-8
    assert found[-1] < end


@pytest.mark.parametrize("method", ["anytime", "sp_psro"])
def test_learned_anytime_mixtures_approach_equilibrium(method):
    oracle = {**QUICK, "episodes": 16384}
    run = psro.train("kuhn", method=method, oracle=oracle, iterations=8, quiet=True)
    assert min(column(run)) < 0.35  # from 0.92; at this budget any one iteration is noisy


def test_self_play_psro_needs_far_fewer_iterations_than_a_large_cycle_has_actions():
    cycle = np.roll(np.eye(50), 1, 0)
    parts = {"env": MatrixGame(cycle - cycle.T), "start": "lowest", "iterations": 4, "quiet": True}
    plain, with_arm = (
        column(psro.train("rps", method=name, **parts))[-1] for name in ("anytime", "sp_psro")
    )
    assert with_arm < plain / 5


def test_rectified_nash_misses_a_strategy_that_beats_all_by_little():
    table = np.zeros((4, 4))
    table[:3, :3] = rock_paper_scissors().payoffs[0]
    table[3, :3], table[:3, 3] = 0.4, -0.4
    with open("mine.py", "w") as file:
        file.write(SCRIPTS)
    parts = {"env": MatrixGame(table), "start": ["lowest", "mine.py:paper", "mine.py:scissors"]}
    rectified, plain = (
        column(psro.train("rps", method=name, quiet=True, **parts), "exploitability")[-1]
        for name in ("rectified", "psro")
    )
    assert rectified == pytest.approx(0.4)
    assert plain == pytest.approx(0)


def test_xdo_finds_the_value_of_kuhn_in_a_game_that_grows_from_one_leaf_per_deal():
    run = psro.train("leduc_xdo", env="kuhn_poker", quiet=True)
    assert run.metrics[-1]["values"][0] == pytest.approx(-1 / 18, abs=2e-4)
    leaves = column(run, "restricted_leaves")
    assert leaves[0] == 6
    assert (np.diff(leaves) >= 0).all()


def test_exploitability_descent_takes_openspiels_steps():
    found = column(psro.train("kuhn_ed", quiet=True))
    np.testing.assert_allclose(found[:3], [0.916667, 0.678930, 0.481091], atol=1e-6)
    assert found[-1] < 0.01


def test_an_advantage_is_the_slope_of_the_value():
    tree, rng = tree_of(KuhnPoker()), np.random.default_rng(0)
    player, behaviour = tree.players[0], rng.dirichlet(np.ones(2), 6)
    gradient, advantages = (g := rng.normal(size=13)), player.advantages(g, behaviour)
    for state in range(6):
        moved = behaviour.copy()
        moved[state] = always(0).probabilities(psro.envs.Observation(0, np.ones(2, bool)))
        change = (player.plan(moved) - player.plan(behaviour)) @ gradient
        reach = player.plan(behaviour)[player.parent[state]]
        assert change == pytest.approx(reach * advantages[state, 0])
