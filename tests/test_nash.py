"""`nash` in general-sum games: the logit path, its fallbacks, warm starts and the exit status."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from conftest import untimed
from scipy.optimize import brentq
from scipy.special import softmax

import psro
from psro.metasolvers import MetaGame, Nash, Solution, bimatrix, lemke_howson, logit, structured
from psro.metasolvers.conformance import equilibrium_gap

GAMES = Path(__file__).parent / "games"
# Each player gains by matching the next, but the last by mismatching the first. The only
# equilibrium plays the second actions with probabilities 0.8, 0.3 and 0.6.
A, B, C = np.indices((2, 2, 2))
CYCLE = np.array([A * (B - 0.3), B * (C - 0.6), C * (0.8 - A)])


def compute_relative_gap(payoffs, mixtures):
    game = MetaGame(payoffs)
    return equilibrium_gap(game.payoffs, Solution.product(game, mixtures)) / game.scale


def generate_degenerate_games(count, num_players, max_actions):
    """Small integers, symmetric tables, and structured games with repeated strategies."""
    rng, families = np.random.default_rng(num_players), list(structured.FAMILIES.values())
    for index in range(count):
        shape = rng.integers(1, max_actions + 1, num_players)
        if index % 3 == 0:
            yield rng.integers(0, 3, (num_players, *shape)).astype(float)
        elif index % 3 == 1:
            table = rng.integers(0, 3, (shape[0],) * num_players).astype(float)
            yield np.stack([np.swapaxes(table, 0, player) for player in range(num_players)])
        else:
            payoffs = families[rng.integers(len(families))](num_players, max_actions)
            yield payoffs[:, *np.ix_(*(rng.integers(max_actions, size=size) for size in shape))]


@pytest.mark.parametrize(
    ("name", "expected_profiles", "expected_values"),
    [
        ("dominant2x2", [(1, 1)], [1, 1]),
        ("cournot20", [(6, 6), (5, 7), (7, 5)], None),
        ("traveller30", [(0, 0)], [2, 2]),
    ],
)
def test_solve_finds_the_known_equilibrium(cli, name, expected_profiles, expected_values):
    result = cli("solve", GAMES / f"{name}.nfg", "--json")
    solution = json.loads(result.stdout)
    assert result.returncode == 0
    assert solution["converged"]
    joint = np.outer(*solution["marginals"])
    assert max(joint[profile] for profile in expected_profiles) == pytest.approx(1, abs=1e-6)
    if expected_values:
        assert solution["values"] == pytest.approx(expected_values, abs=1e-6)


def test_a_solved_training_run_stays_solved():
    run = psro.train("rps", env=str(GAMES / "dominance_training.nfg"), iterations=8, quiet=True)
    assert max(line["exploitability"] for line in run.metrics[1:]) < 1e-9
    assert run.metrics[-1]["values"] == pytest.approx([5, 5])


def test_a_resumed_general_sum_run_equals_an_unbroken_one():
    env = {"name": "random_matrix", "actions": 12, "zero_sum": False}
    unbroken, stopped = (psro.train("rps", env=env, iterations=n, quiet=True) for n in (8, 3))
    resumed = psro.resume(stopped.path, iterations=8, quiet=True)
    assert untimed(resumed.metrics) == untimed(unbroken.metrics)
    assert all(line["solver_converged"] for line in resumed.metrics)


@pytest.mark.parametrize("num_players", [2, 3, 4])
@pytest.mark.parametrize(
    "build_payoffs",
    [structured.public_goods, structured.travellers_dilemma, structured.beauty_contest],
)
def test_games_that_unravel_end_at_the_lowest_action(build_payoffs, num_players):
    solution = psro.solve(build_payoffs(num_players, 8))
    assert solution.distribution.flat[0] == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("family", structured.FAMILIES)
def test_the_logit_path_alone_solves_each_family(family):
    # At these sizes the first tangent is far from the precision axis.
    for size in [(2, 12), (3, 8)]:
        payoffs = structured.FAMILIES[family](*size)
        game = MetaGame(payoffs / MetaGame(payoffs).scale)
        path = itertools.islice(logit.follow_path(game, np.zeros(sum(game.shape))), 500)
        end = next(solution for solution in path if solution.gap < 1e-7)
        assert compute_relative_gap(payoffs, end.marginals) < 1e-7


def test_the_logit_path_passes_through_logit_equilibria():
    # Each player's payoff is its own action over 50, so its logit response is known.
    payoffs = np.indices((50, 50)) / 50
    path = logit.follow_path(MetaGame(payoffs), np.zeros(100))
    points = [s.marginals[0] for s in itertools.takewhile(lambda s: s.gap > 2e-3, path)]
    assert len(points) > 5
    for mixture in points:
        precision = brentq(
            lambda x, top=mixture[-1]: softmax(x * payoffs[0, :, 0])[-1] - top, 0, 1e4
        )
        np.testing.assert_allclose(mixture, softmax(precision * payoffs[0, :, 0]), atol=1e-3)


def test_leaving_negligible_strategies_out_does_not_change_the_equilibrium(monkeypatch):
    game = MetaGame(np.random.default_rng(2).normal(size=(2, 30, 30)))
    expected = Nash()(game).distribution
    monkeypatch.setattr(logit, "REDUCE_FROM", 0)
    monkeypatch.setattr(lemke_howson, "run_attempts", None)
    np.testing.assert_allclose(Nash()(game).distribution, expected, atol=1e-9)


@pytest.mark.parametrize("float_attempts", [lemke_howson.FLOAT_ATTEMPTS, 0])
def test_lemke_howson_solves_degenerate_games(float_attempts, monkeypatch):
    monkeypatch.setattr(lemke_howson, "FLOAT_ATTEMPTS", float_attempts)
    for payoffs in generate_degenerate_games(90, 2, 12):
        game = MetaGame(payoffs)
        x, y = next(a.mixtures for a in lemke_howson.run_attempts(game) if a.mixtures)
        assert compute_relative_gap(payoffs, [x, y]) < (1e-8 if float_attempts else 1e-14)
        assert not game.is_symmetric() or np.array_equal(x, y)


def test_the_fallback_agrees_with_vertex_enumeration():
    for payoffs in np.random.default_rng(0).normal(size=(20, 2, 4, 5)):
        game = MetaGame(payoffs - 0.8 * payoffs.mean(0))  # few of these have a pure equilibrium
        joint = Nash(steps=1)(game).distribution
        assert min(np.abs(joint - s.distribution).max() for s in bimatrix.equilibria(game)) < 1e-9


def test_two_players_are_solved_when_the_path_and_floating_point_both_fail(monkeypatch):
    monkeypatch.setattr(logit, "follow_path", lambda *_: iter(()))
    monkeypatch.setattr(lemke_howson, "SMALLEST_PIVOT", np.inf)
    payoffs = structured.all_pay_auction(2, 16)
    solution = psro.solve(payoffs)
    assert solution.converged
    assert compute_relative_gap(payoffs, solution.marginals) < 1e-12


@pytest.mark.parametrize(("num_players", "max_actions"), [(2, 10), (3, 5), (4, 3)])
def test_degenerate_games_are_solved(num_players, max_actions):
    for payoffs in generate_degenerate_games(21, num_players, max_actions):
        solution = psro.solve(payoffs)
        assert solution.converged
        assert compute_relative_gap(payoffs, solution.marginals) < 1.01e-7


def test_players_whose_payoff_ranges_differ_by_orders_of_magnitude():
    payoffs = CYCLE * np.reshape([1, 1e-3, 1e-5], (3, 1, 1, 1))
    solution = psro.solve(payoffs, fallback_steps=0)
    assert [x[1] for x in solution.marginals] == pytest.approx([0.8, 0.3, 0.6], abs=0.01)


def test_the_fallback_takes_the_pure_equilibrium_of_highest_welfare():
    payoffs = structured.minimum_effort(3, 5)
    assert psro.solve(payoffs).distribution[0, 0, 0] == pytest.approx(1)
    assert psro.solve(payoffs, fallback_steps=0).distribution[4, 4, 4] == 1


def test_the_fallback_keeps_a_symmetric_game_symmetric():
    chicken = np.array([[6.0, 2], [7, 0]])
    for mixture in psro.solve([chicken, chicken.T], fallback_steps=0).marginals:
        np.testing.assert_allclose(mixture, [2 / 3, 1 / 3], atol=1e-12)


def test_a_warm_start_is_kept_until_a_new_strategy_beats_it():
    row = np.array([[10.0, 0, 0], [9, 2, 0], [11, 3, 1]])
    payoffs = np.stack([row, row.T])
    warm_start = psro.solve(payoffs[:, :1, :1]).warm_start  # a constant-sum table
    assert psro.solve(payoffs[:, :2, :2]).distribution[1, 1] == pytest.approx(1)
    kept = psro.solve(payoffs[:, :2, :2], warm_start=warm_start)
    assert kept.distribution[0, 0] == 1
    beaten = psro.solve(payoffs, warm_start=kept.warm_start)
    assert beaten.distribution[2, 2] == pytest.approx(1)
    assert psro.solve(payoffs[:, :2, :2], warm_start=beaten.warm_start).converged


def test_a_warm_start_from_a_general_sum_table_suits_a_constant_sum_one():
    warm_start = psro.solve(structured.public_goods(2, 2)).warm_start
    solution = psro.solve([[3, 0], [1, 2]], warm_start=warm_start)
    assert solution.values[0] == pytest.approx(1.5)


def test_the_result_is_no_worse_than_the_warm_start_or_any_pure_profile():
    nearby = psro.solve(CYCLE + 1e-4 * np.random.default_rng(0).normal(size=CYCLE.shape))
    solution = psro.solve(CYCLE, steps=1, warm_start=nearby.warm_start)
    assert not solution.converged
    assert solution.gap <= Solution.product(MetaGame(CYCLE), nearby.marginals).gap + 1e-15

    for payoffs in np.random.default_rng(1).normal(size=(10, 3, 3, 3, 3)):
        pure_gaps = [
            compute_relative_gap(payoffs, np.eye(3)[list(profile)])
            for profile in np.ndindex(3, 3, 3)
        ]
        mixtures = psro.solve(payoffs, steps=1).marginals
        assert compute_relative_gap(payoffs, mixtures) <= min(pure_gaps) + 1e-12


@pytest.mark.parametrize("solver", ["nash", "fictitious_play"])
def test_solve_prints_its_point_and_exits_1_if_it_misses_the_tolerance(cli, solver):
    np.save("cycle.npy", CYCLE)
    text, data = (
        cli("solve", "cycle.npy", "--solver", solver, "steps=1", *flags)
        for flags in ([], ["--json"])
    )
    assert text.returncode == data.returncode == 1
    assert "probability" in text.stdout
    assert "(not converged)" in text.stdout
    assert f"{solver} did not reach its tolerance" in data.stderr
    solution = json.loads(data.stdout)
    assert not solution["converged"]
    expected_gap = compute_relative_gap(CYCLE, solution["marginals"]) * MetaGame(CYCLE).scale
    assert solution["gap"] == pytest.approx(expected_gap)


def test_a_negative_fallback_steps_is_refused():
    with pytest.raises(psro.InputError, match="fallback_steps must be 0 or more"):
        psro.solve(CYCLE, fallback_steps=-1)


@pytest.mark.parametrize("num_players", [2, 3])
@pytest.mark.parametrize("outlier", ["action", "profiles", "forfeit", "unit"])
def test_large_payoffs_do_not_hide_the_others(outlier, num_players):
    payoffs = np.random.default_rng(0).normal(size=(num_players, *[5] * num_players))
    if outlier == "profiles":  # over a shared capacity
        payoffs[:, np.indices(payoffs.shape[1:]).sum(0) > 6] = -1e9
    elif outlier == "unit":
        payoffs[0] *= 1e9
    else:
        payoffs[0, 0] -= 1e9
        payoffs[1, 0] += 1e9 * (outlier == "forfeit")
    solution = Nash()(MetaGame(payoffs))
    assert solution.converged
    assert equilibrium_gap(payoffs, solution) < 1e-4
