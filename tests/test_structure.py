"""Simulators, compact games, and the methods that learn one from the other."""

import dataclasses
import itertools
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from conftest import metrics_of, untimed

import psro
from psro.envs import Simulation, random_blend, random_graph, random_roles
from psro.metasolvers.compact import Samples, gains
from psro.metasolvers.graphical import GraphicalGame
from psro.metasolvers.polymatrix import PolymatrixGame
from psro.metasolvers.roles import RoleGame, find_roles
from psro.methods.learned_structure import LearnedStructure, adjusted_rand_index, edge_f1
from psro.running.runner import Runner

train = partial(psro.train, quiet=True)
SMALL = {"name": "random_blend", "players": 12, "roles": 2, "neighbours": 2}
ROLES = np.array([0, 1, 1, 0, 1])


def brute_force(payoffs, profile):
    """Deviation payoffs from every joint action. `payoffs` takes them all at once."""
    players, actions = profile.shape
    joint = np.array(list(itertools.product(range(actions), repeat=players)))
    chances, paid = profile[np.arange(players), joint], payoffs(joint)
    others = [np.delete(chances, i, 1).prod(1) for i in range(players)]
    return np.array([np.bincount(joint[:, i], others[i] * paid[:, i]) for i in range(players)])


def sampled(game, count, seed=0):
    rng = np.random.default_rng(seed)
    joint = rng.integers(game.actions, size=(count, game.players))
    return Samples(joint, game.query(joint, rng))


def compact_game(kind, rng):
    """A random game of 5 players and 3 actions, its payoff function, and each player's row."""
    seats = np.arange(5)
    if kind == "roles":
        waves, amplitudes = rng.normal(size=(4, 2, 3)), rng.normal(size=(2, 3, 4, 2)) @ [1, 1j]

        def by_role(joint):
            turns = np.exp(1j * waves[:, ROLES, joint].sum(-1)).T
            return (amplitudes[ROLES, joint] * turns[:, None]).sum(-1).real

        return RoleGame([2, 3], waves, amplitudes), by_role, ROLES
    if kind == "graph":
        neighbours = [[3, 1], [], [4, 0, 1], [2], [0, 2]]
        tables = [rng.normal(size=(3,) * (1 + len(row))) for row in neighbours]

        def by_graph(joint):
            return np.stack([tables[i][*joint.T[[i, *neighbours[i]]]] for i in seats], 1)

        return GraphicalGame(neighbours, tables), by_graph, seats
    constants = rng.normal(size=(5, 3))
    effects = rng.normal(size=(5, 3, 5, 3)) * (1 - np.eye(5))[:, None, :, None]

    def by_pair(joint):
        pairs = effects[seats[:, None], joint[:, :, None], seats, joint[:, None]]
        return constants[seats, joint] + pairs.sum(-1)

    return PolymatrixGame(constants, effects), by_pair, seats


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["roles", "graph", "pairs"])
def test_a_compact_game_and_its_equilibrium_agree_with_brute_force(kind, seed):
    rng = np.random.default_rng(seed)
    game, payoffs, rows = compact_game(kind, rng)
    x, nudge = rng.dirichlet(np.ones(3), game.rows), 1e-6 * rng.normal(size=(game.rows, 3))
    np.testing.assert_allclose(game.deviation_payoffs(x)[rows], brute_force(payoffs, x[rows]))
    change = (game.deviation_payoffs(x + nudge) - game.deviation_payoffs(x - nudge)) / 2
    np.testing.assert_allclose(np.tensordot(game.slopes(x), nudge, 2), change, atol=1e-11)

    found = game.solve(tolerance=1e-8)
    assert found.converged
    assert gains(brute_force(payoffs, found.profile[rows]), found.profile[rows]).max() < 1e-7


@pytest.mark.parametrize(("unit", "level"), [(1, 0), (1e-9, 0), (1e6, 1e9)])
def test_the_solver_finds_an_equilibrium_that_dynamics_circle_in_any_units(unit, level):
    # Each is indifferent when the other plays its first action with probability 1/4.
    table = unit * np.array([[3.0, 0], [0, 1]])
    found = GraphicalGame([[1], [0]], [level + table, level - table]).solve(tolerance=1e-8)
    np.testing.assert_allclose(found.profile, [[0.25, 0.75]] * 2, atol=1e-6)


def test_a_search_that_is_cut_short_says_so_and_gives_its_true_regret():
    rng = np.random.default_rng(0)
    neighbours = [(i + 1 + rng.choice(59, 3, replace=False)) % 60 for i in range(60)]
    game = GraphicalGame(neighbours, rng.normal(size=(60, 2, 2, 2, 2)))
    found = game.solve(tries=1)
    assert not found.converged
    assert found.regret == game.regret(found.profile) < game.regret(np.full((60, 2), 0.5)) / 2


@pytest.mark.parametrize("players", [5, 6])
def test_a_generated_game_knows_its_deviation_payoffs(players):
    game, rng = random_blend(players, 3, 2, 3, 0.3, noise=0, seed=players), np.random.default_rng(0)
    profile = np.r_[[[1, 0, 0], [0.5, 0.5, 0]], rng.dirichlet(np.ones(3), players - 2)]
    expected = brute_force(partial(game.query, rng=rng), profile)
    np.testing.assert_allclose(game.earned(profile), expected, atol=1e-12)


@pytest.mark.parametrize("make", [random_roles, random_graph])
def test_generated_games_follow_their_seed_and_most_players_have_no_dominant_action(make):
    rng = np.random.default_rng(0)
    first, again, other = (sampled(make(30, seed=seed), 4).payoffs for seed in (0, 0, 1))
    assert (first == again).all()
    assert (first != other).all()
    swayed = []
    for game in (make(30, seed=seed) for seed in range(4)):
        profiles = np.eye(game.actions)[rng.integers(game.actions, size=(12, 30))]
        profiles = profiles if game.roles is None else profiles[:, game.roles]
        swayed.append(np.ptp([game.earned(x).argmax(1) for x in profiles], axis=0) > 0)
    assert np.mean(swayed) > 0.8


@pytest.mark.parametrize("seed", range(3))
def test_planted_structure_is_recovered_exactly_without_noise(seed):
    game = random_roles(40, 3, 4, noise=0, seed=seed)
    roles = find_roles(sampled(game, 100), 3, 4)
    np.testing.assert_array_equal(roles[:, None] == roles, game.roles[:, None] == game.roles)

    game = random_graph(12, 2 + seed % 2, 3, noise=0, seed=seed)
    wrong = [[(player + step) % 12 for step in (1, 2, 3, 4)] for player in range(12)]
    for start in ((), wrong):
        model = GraphicalGame.fit(sampled(game, 3000), game.actions, 3, start)
        assert model.neighbours == [np.flatnonzero(row).tolist() for row in game.graph]
        x = np.random.default_rng(seed).dirichlet(np.ones(game.actions), 12)
        np.testing.assert_allclose(model.deviation_payoffs(x), game.earned(x))


def test_noise_alone_makes_no_edges():
    noise = Simulation(lambda joint, rng: rng.normal(size=joint.shape), 20, 2, batch=500)
    assert not any(GraphicalGame.fit(sampled(noise, 500), 2, 6).neighbours)


def test_the_model_with_no_structure_recovers_a_polymatrix_game():
    game, payoffs, _ = compact_game("pairs", rng := np.random.default_rng(0))
    model = PolymatrixGame.fit(sampled(Simulation(payoffs, 5, 3, batch=900), 900), 3)
    x = rng.dirichlet(np.ones(3), 5)
    np.testing.assert_allclose(model.deviation_payoffs(x), game.deviation_payoffs(x), atol=0.15)


def test_the_scores_have_their_known_values():
    # Of 6 pairs, 2 are together in the first, 1 in the second, and 1 in both.
    assert adjusted_rand_index([0, 0, 1, 1], [0, 0, 1, 2]) == pytest.approx((1 - 1 / 3) / (7 / 6))
    assert adjusted_rand_index([0, 0, 1], ["b", "b", "a"]) == 1
    assert adjusted_rand_index([0, 0, 0], [0, 0, 1]) == 0
    assert edge_f1(np.array([[0, 1], [0, 0]], bool), np.ones((2, 2))) == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("config", "words"),
    [("roles_kroles", "iterations=3"), ("graph_g3l", "env.players=30 iterations=2")],
)
def test_a_config_finds_the_structure_and_an_equilibrium(config, words):
    first, *_, last = train(config, "seed=7", "env.seed=31", *words.split()).metrics
    assert (first["queries"], first["structure_score"]) == (0, 0)
    assert last["structure_score"] >= 0.95
    assert last["regret"] < 0.05 * first["regret"]


def test_the_truth_only_measures_and_without_it_regret_is_estimated():
    known = random_blend(12, roles=2, neighbours=2, noise=0.1)
    secret = Simulation(known.payoffs, 12, 2, batch=known.batch)
    method = {"name": "g3l", "samples": 500, "checks": 4000}
    told, blind = (train({"env": x, "method": method}, iterations=1) for x in (known, secret))
    np.testing.assert_array_equal(told.answer.profile, blind.answer.profile)
    assert blind.metrics[-1]["queries"] == 8500
    for exact, line in zip(told.metrics, blind.metrics, strict=True):
        assert {"regret", "structure_score"}.isdisjoint(line)
        assert line["regret_low_estimate"] <= exact["regret"]
        assert line["regret_estimate"] == pytest.approx(exact["regret"], abs=0.06)
    again = psro.evaluate(blind.path, 0, env=secret)["regret_estimate"]
    assert again == pytest.approx(told.metrics[0]["regret"], abs=0.06)


@pytest.mark.parametrize("name", ["kroles", "g3l", "unstructured"])
def test_a_run_resumes_exactly_from_any_step_and_exports_its_answer(name, monkeypatch):
    method = {"name": name, "samples": 1100, "checks": 50}
    config = {"env": SMALL, "method": method, "iterations": 2}
    whole, record = train(config), Runner._record

    def stopping(runner, event):
        record(runner, event)
        raise KeyboardInterrupt

    monkeypatch.setattr(Runner, "_record", stopping)
    with pytest.raises(psro.Interrupted):
        train(config, "checkpoint.seconds=0", out="cut")  # a step is then one call
    while not Path("cut/metrics.jsonl").exists() or len(metrics_of(Path("cut"))) < 3:
        with pytest.raises(psro.Interrupted):
            psro.resume("cut", quiet=True)
    assert untimed(metrics_of(Path("cut"))) == untimed(whole.metrics)

    psro.export("cut", "answer.safetensors", "safetensors")
    exported = psro.load("answer.safetensors")
    for key in ("profile", "roles", "graph"):
        np.testing.assert_array_equal(getattr(exported, key), getattr(whole.answer, key))
    assert (exported.roles is None, exported.graph is None) == (name != "kroles", name != "g3l")
    assert psro.evaluate("answer.safetensors")["regret"] == whole.metrics[-1]["regret"]


@pytest.mark.parametrize("good", [0, 7, 45])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda: 1 / 0, r"ZeroDivisionError.*test_structure.py"),
        (lambda: [0, np.nan, 0], r"returned nan at \[1\]"),
        (lambda: [0, 0], r"returned the shape \[2\]; it must return the shape \[3\]"),
        (lambda: None, "returned a NoneType"),
    ],
    ids=["raises", "nan", "shape", "none"],
)
def test_a_failing_simulator_loses_no_sample(fault, message, good):
    calls, buffer = [], np.empty(3)

    def payoffs(joint, rng):
        calls.append(joint.copy())
        if len(calls) == good + 1:
            return fault()
        buffer[:] = rng.normal(size=3) - (joint == np.roll(joint, 1))
        joint[:] = 0
        return buffer

    game = Simulation(payoffs, 3, 2)
    config = {"env": game, "method": {"name": "g3l", "samples": 30}, "iterations": 1}
    with pytest.raises(psro.RunError, match=f"{message}.* {good} samples before that are kept"):
        train(config, out="run")
    kept = safetensors.numpy.load_file(max(Path("run/checkpoints").iterdir()))
    np.testing.assert_array_equal(kept["state/joint"], np.reshape(calls[:good], (-1, 3)))
    assert len(np.unique(kept["state/payoffs"])) == 3 * good

    resumed = psro.resume("run", env=game, quiet=True)
    assert len(calls) - 1 == resumed.metrics[-1]["queries"] == 90
    assert untimed(resumed.metrics) == untimed(train(config).metrics)


def test_a_simulators_file_may_be_edited_only_to_mend_it():
    code = "from psro.envs import Simulation\ngame = Simulation(lambda joint: {}, 3, 2)\n"
    Path("mine.py").write_text(code.format("joint if joint.any() else 1 / 0"))
    config = {"env": "mine.py:game", "method": {"name": "g3l", "samples": 30}, "iterations": 1}
    with pytest.raises(psro.RunError, match="ZeroDivisionError"):
        train(config, out="run")
    Path("mine.py").write_text(mended := code.format("joint"))
    assert untimed(psro.resume("run", quiet=True).metrics) == untimed(train(config).metrics)
    assert mended in map(Path.read_text, Path("run/sources").glob("*/mine.py"))
    Path("mine.py").write_text(code.format("-joint"))
    with pytest.raises(psro.InputError, match="not the game that this run began with"):
        psro.resume("run", iterations=2)


@pytest.mark.parametrize("name", ["kroles", "g3l", "unstructured"])
@pytest.mark.parametrize("samples", [1, 40])
def test_one_sample_or_constant_payoffs_give_an_answer(name, samples, recwarn):
    flat = Simulation(lambda joint: np.full(3, 7), 3, 4)
    run = train({"env": flat, "method": {"name": name, "samples": samples}}, iterations=2)
    np.testing.assert_allclose(run.answer.profile.sum(1), 1)
    assert run.metrics[-1]["regret_estimate"] == pytest.approx(0)
    assert not [warning for warning in recwarn if warning.category is RuntimeWarning]


def test_a_users_file_trains_from_the_command_line(cli):
    Path("mine.py").write_text(
        "from psro.envs import Simulation\n"
        "game = Simulation(lambda joint: joint * [1, 1, -1, -1], players=4, actions=2)"
    )
    words = "env=mine.py:game method.roles=2 method.samples=50 iterations=1 --out run"
    assert "regret_estimate 0" in cli("train", "roles_kroles", *words.split()).stdout
    answer = psro.load("run")
    assert (answer.roles.tolist(), answer.profile[:, 1].tolist()) == ([0, 0, 1, 1], [1, 1, 0, 0])
    with pytest.raises(psro.InputError, match="4 players and 2 actions"):
        LearnedStructure(dataclasses.replace(answer.game, players=5), answer.profile)


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        ("roles_kroles env=kuhn_poker", "it needs a simulator"),
        ("roles_kroles method.roles=301", "at most as many roles"),
        ("roles_kroles method.samples=1e9", "use fewer samples"),
        ("roles_kroles env.noise=-1", "noise must be 0 or more"),
        ("graph_g3l env.neighbours=40", "use fewer neighbours"),
        ("graph_g3l env.players=2001", "up to 4,000 actions"),
        ("graph_g3l env=random_blend env.blend=2", "blend must be from 0 to 1"),
    ],
)
def test_bad_settings_say_what_would_do(cli, words, remedy):
    result = cli("train", *words.split(), "--out", "run")
    assert (result.returncode, Path("run").exists()) == (2, False)
    assert remedy in result.stderr


def test_check_does_not_take_a_simulator_for_a_faulty_game(cli):
    result = cli("check", "random_roles")
    assert (result.returncode, "simulator" in result.stdout) == (0, True)
