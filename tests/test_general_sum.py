"""JPSRO and alpha-PSRO."""

import itertools

import numpy as np
import pytest
from conftest import QUICK, tree_of
from toys import always

import psro
from psro import evaluation
from psro.envs import KuhnPoker, LeducPoker, MatrixGame
from psro.metasolvers import AlphaRank, MetaGame, Solution
from psro.methods.responses import sinks
from psro.oracles import PBR, Exact, Plans, Policy, Task, Uniform, preference
from psro.oracles.preference import Contest, pure_plans


@pytest.mark.parametrize("solver", ["cce", "ce"])
def test_jpsro_closes_the_gap_in_three_player_kuhn(solver):
    last = psro.train("kuhn3_jpsro", metasolver=solver, iterations=16, quiet=True).metrics[-1]
    assert last[f"{solver}_gap"] < 1e-6
    assert sum(last["values"]) == pytest.approx(0, abs=1e-12)


def test_jpsro_learns_a_language_in_trade_comm():
    last = psro.train("trade_comm_jpsro", iterations=20, quiet=True).metrics[-1]
    assert last["cce_gap"] < 1e-6
    assert last["values"] == pytest.approx([1, 1])


@pytest.mark.parametrize("solver", ["cce", "ce"])
def test_learned_responses_narrow_the_gap_too(solver):
    run = psro.train("kuhn3_jpsro", metasolver=solver, oracle=QUICK, iterations=10, quiet=True)
    assert run.metrics[-1][f"{solver}_gap"] < run.metrics[0][f"{solver}_gap"] / 3


def test_the_preference_based_response_escapes_a_cycle_that_traps_the_best_response():
    """The example of Muller et al. (2020): X beats each of A to D, but by little."""
    table = np.zeros((5, 5))
    table[:4, :4] = [[0, -10, 1, 10], [10, 0, -100, 1], [-1, 100, 0, -10], [-10, -1, 10, 0]]
    table[4, :4], table[:4, 4] = 0.1, -0.1
    env = MatrixGame(table).anonymous()
    plans, populations = Plans(tree_of(env)), [[always(action, 5) for action in range(4)]] * 2
    game = MetaGame(plans.tree.table(plans(populations)), shared=True)
    solution = AlphaRank(alpha=np.inf)(game)
    np.testing.assert_allclose(solution.marginals[0], [0.3, 0.4, 0.2, 0.1], atol=1e-6)

    profiles = solution.distribution
    task = Task(env, 0, populations, profiles.sum(0), (3, 3), 1, (0,), plans, profiles, True)
    assert Exact()(task).params[0, 4] == 0
    assert PBR(novel=False)(task).params[0, 4] == 1
    found = evaluation.alpha_conv(plans.tree, plans(populations), profiles, shared=True)
    assert found == {"alpha_conv": pytest.approx(0.6)}


def random_contest(env, seat, rng):
    tree = tree_of(env)
    plans = []
    for player in tree.players:
        weights = rng.random((3, *player.legal.shape)) ** 4 * player.legal
        plans.append(np.stack([player.plan(w / w.sum(1, keepdims=True)) for w in weights]))
    profiles = rng.dirichlet(np.ones(3**env.num_players)).reshape((3,) * env.num_players)
    return tree, plans, profiles, Contest(tree, plans, profiles, seat, shared=False)


def test_scores_agree_with_brute_force_over_every_pure_policy():
    tree, plans, profiles, contest = random_contest(KuhnPoker(), 1, np.random.default_rng(0))
    player = tree.players[1]
    pure = np.stack([player.plan(np.eye(2)[[*row]]) for row in itertools.product((0, 1), repeat=6)])
    np.testing.assert_array_equal(np.unique(pure, axis=0), np.unique(pure_plans(player), axis=0))
    earned, held = tree.table([plans[0], pure])[1], tree.table(plans)[1]
    expected = np.einsum("ab,axb->x", profiles, earned[:, :, None] > held[:, None] + 1e-9)
    np.testing.assert_allclose(contest.scores(pure), expected, atol=1e-12)


def test_the_search_for_large_games_comes_close_to_the_listed_best(monkeypatch):
    contests = [random_contest(KuhnPoker(3), 0, np.random.default_rng(s))[3] for s in range(5)]
    best = [contest.scores(contest.candidates()).max() for contest in contests]
    monkeypatch.setattr(preference, "pure_plans", lambda _: None)
    found = [contest.scores(contest.candidates()).max() for contest in contests]
    assert min(np.divide(found, best)) > 0.9


def test_each_sink_gets_its_own_distribution():
    game = MetaGame([np.diag([2.0, 2])] * 2)
    found = sinks(AlphaRank()(game), game)
    assert sorted(part.ravel().tolist() for part in found) == [[0, 0, 0, 1], [1, 0, 0, 0]]
    assert len(sinks(Solution.correlated(game, np.eye(2)), game)) == 1


def test_alpha_psro_reports_alpha_conv_and_eval_repeats_it():
    run = psro.train("kuhn3_alpha_psro", iterations=6, quiet=True)
    assert run.metrics[0]["alpha_conv"] == pytest.approx(3)  # every player can beat uniform play
    assert run.metrics[-1]["alpha_conv"] < 1.5
    assert psro.evaluate(run.path)["alpha_conv"] == pytest.approx(run.metrics[-1]["alpha_conv"])


def test_alpha_conv_is_a_bound_where_policies_cannot_be_listed():
    plans = Plans(tree_of(LeducPoker()))
    found = evaluation.alpha_conv(plans.tree, plans([[Policy(Uniform())]] * 2), np.eye(1), False)
    assert found == {"alpha_conv_lower_bound": 2}
