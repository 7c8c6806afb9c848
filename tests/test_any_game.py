"""Each kind of game and network, as a user names it."""

import json
from pathlib import Path

import numpy as np
import pytest
from conftest import QUICK, QUICK_DQN, fingerprint, metrics_of, untimed
from toys import Marathon

import psro
from psro.envs import KuhnPoker, MatrixGame, rock_paper_scissors
from psro.folders.folder import Folder
from psro.methods.psro import PSRO
from psro.oracles import GRU
from psro.oracles.ppo import PPO

GOOFSPIEL = {"name": "goofspiel", "num_cards": 4, "imp_info": True, "points_order": "descending"}
EFG = """EFG 2 R "Pennies" { "A" "B" }
p "" 1 1 "" { "H" "T" } 0
p "" 2 1 "" { "H" "T" } 0
t "" 1 "" { 2, -2 }
t "" 2 "" { -1, 1 }
p "" 2 1 0
t "" 2
t "" 3 "" { 1, -1 }
"""
NETWORKS = """
import flax.linen as nn
import haiku as hk
from psro.oracles import Output

class Net(nn.Module):
    width: int = 4

    @nn.compact
    def __call__(self, observation):
        x = nn.tanh(nn.Dense(self.width)(observation.features))
        return Output(nn.Dense(len(observation.legal))(x), nn.Dense(1)(x)[0])

class Valueless(nn.Module):
    @nn.compact
    def __call__(self, observation):
        return Output(nn.Dense(len(observation.legal))(observation.features))

keyed = hk.transform(lambda observation: Output(hk.Linear(2)(observation.features), 0.0))
"""


@pytest.mark.parametrize(
    ("env", "value"),
    [
        ("openspiel:kuhn_poker(players=2)", -1 / 18),
        ("OpenSpiel:goofspiel(num_cards=4,imp_info=True,points_order=descending)", 0),
        ("liars_dice env.dice_sides=4", 1 / 16),
        ("pennies.EFG", 1 / 5),
    ],
)
def test_exact_responses_find_the_value_of_a_game_named_on_the_command_line(cli, env, value):
    Path("pennies.EFG").write_text(EFG)
    words = f"env={env} stop.exploitability=1e-9 iterations=300 --out run".split()
    assert cli("train", "rps", *words).returncode == 0
    Path("pennies.EFG").unlink()  # the folder has its copy
    measured = json.loads(cli("eval", "run", "--json").stdout)
    assert measured["values"][0] == pytest.approx(value, abs=1e-8)
    assert cli("resume", "run", "--quiet").returncode == 0


def test_a_board_game_trains_a_convolutional_network_that_beats_held_out_opponents():
    oracle = {**QUICK, "hidden": [64, 64], "network": {"name": "conv", "channels": [8]}, "lr": 0.01}
    parts = {"env": "pgx:tic_tac_toe", "oracle": oracle, "held_out": ["uniform"]}
    first, last = psro.train("kuhn", iterations=1, quiet=True, **parts).metrics
    assert abs(first["held_out_values"]["uniform"]) < 4 * first["held_out_stderr"]["uniform"]
    assert last["held_out_values"]["uniform"] > 0.4
    assert "exploitability" not in last


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        ("env=jaxmarl:MPE_simple_tag_v3 env.action_type=Continuous", "one discrete choice"),
        ("env=pgx:connect_four oracle=pbr", "Use oracle=ppo"),
        ("env=pgx:conect_four", "connect_four"),
        ("env=openspiel:chess", "a game written in JAX"),
        ("method.shared=true", "Use method.shared=false"),
        ("metasolver=alpharank metasolver.shared=true", "use metasolver.shared=false"),
        ("oracle.network=conv", "use mlp"),
        ("oracle.network=lstm", "Choices: actor_critic, conv, gru, mlp"),
        ("oracle.network=gru oracle.network.hiden=[3]", "oracle.network.hidden"),
        ("oracle.network=gru oracle.hidden=[3]", "set oracle.network.hidden"),
        ("oracle.network=mine.py:Valueless", "Output(logits, value)"),
        ("oracle.network=mine.py:keyed", "docs/oracles.md"),
        ("oracle=dqn oracle.replay=200000000", "oracle.replay"),
        ("held_out=connect_four_tactician", "does not fit this game"),
        ("held_out=runs/none", "no run folder"),
    ],
)
def test_what_does_not_fit_is_refused_before_the_run(cli, words, remedy):
    Path("mine.py").write_text(NETWORKS)
    result = cli("train", "kuhn", *words.split(), "--out", "run")
    assert result.returncode == 2
    assert remedy in result.stderr
    assert not Path("run").exists()


def test_a_false_promise_of_symmetry_is_refused():
    class Unfair(MatrixGame):
        symmetric = True

    with pytest.raises(psro.InputError, match=r"not symmetric.*method\.shared=false"):
        psro.train("rps", "method.shared=true", env=Unfair([[1, -1], [-1, 2]]))


def test_symmetry_is_read_from_a_table():
    table = np.random.default_rng(0).normal(size=(3, 3, 3))
    table += table.swapaxes(1, 2)
    assert MatrixGame([table, table.transpose(1, 0, 2), table.transpose(1, 2, 0)]).symmetric
    assert not MatrixGame([table, table.transpose(1, 0, 2), table]).symmetric
    assert rock_paper_scissors(5).symmetric


@pytest.mark.parametrize("metasolver", ["nash", "cce"])
def test_a_shared_population_solves_goofspiel(metasolver):
    settings = {"env": GOOFSPIEL, "metasolver": metasolver, "iterations": 60, "quiet": True}
    run = psro.train("rps", "method.shared=true", "stop.exploitability=1e-9", **settings)
    assert run.metrics[-1]["exploitability"] < 1e-9
    assert run.mixture.populations[0] == run.mixture.populations[1]
    with pytest.raises(psro.InputError, match=r"cannot change method\.shared"):
        psro.resume(run.path, "method.shared=false")


def test_sharing_halves_the_training_and_survives_an_export():
    biased = [[0, -1, 2], [1, 0, -1], [-2, 1, 0]]
    parts = {"env": {"name": "matrix", "payoffs": biased}, "oracle": QUICK, "iterations": 6}
    run = psro.train("rps", "method.shared=true", metasolver="alpharank", quiet=True, **parts)
    last = run.metrics[-1]
    assert last["episodes"] == 6 * QUICK["episodes"]
    assert "cce_gap" not in last  # alpha-Rank used one population
    assert last["values"] == pytest.approx([0, 0], abs=1e-12)
    psro.export(run.path, "policy.safetensors", "safetensors")
    for path in (run.path, "policy.safetensors"):
        assert psro.load(path).evaluate()["nash_conv"] == pytest.approx(last["nash_conv"])


def test_a_users_network_outlives_an_edit_of_its_file():
    Path("mine.py").write_text(NETWORKS)
    oracle = {**QUICK, "hidden": [64, 64], "network": {"name": "mine.py:Net", "width": 6}}
    run = psro.train("kuhn", oracle=oracle, iterations=2, out="run", quiet=True)
    assert run.metrics[-1]["exploitability"] < 0.4
    psro.export("run", "policy.safetensors", "safetensors")
    Path("mine.py").write_text(NETWORKS.replace("nn.tanh", "nn.relu"))
    for path in ("run", "policy.safetensors"):
        assert psro.evaluate(path)["nash_conv"] == pytest.approx(run.metrics[-1]["nash_conv"])


def test_a_network_passed_as_an_object_is_recorded_by_name():
    run = psro.train("kuhn", oracle=PPO(network=GRU((8,), 4)), iterations=0, quiet=True)
    expected = {"name": "gru", "hidden": [8], "memory_size": 4, "channels": [], "dtype": "float32"}
    assert run.config.oracle["network"] == expected


@pytest.mark.parametrize(
    ("env", "oracle"),
    [
        (Marathon(), {**QUICK, "hidden": [64, 64], "network": {"name": "gru", "memory_size": 4}}),
        (KuhnPoker(), QUICK_DQN),
    ],
    ids=["long episodes", "dqn"],
)
def test_a_run_cut_inside_an_episode_or_a_refinement_resumes_exactly(monkeypatch, env, oracle):
    parts = {"env": env, "oracle": {**oracle, "episodes": 1024}, "payoffs": "sampled"}
    parts |= {"iterations": 2, "quiet": True, "checkpoint": {"seconds": 0}}
    monkeypatch.setattr("psro.running.sharing.tree", no_tree)
    whole = psro.train("kuhn", out="whole", **parts)

    steps, step = [], PSRO.step

    def stopping(method, state):
        steps.append(None)
        if len(steps) % 4 == 0:
            raise KeyboardInterrupt
        return step(method, state)

    monkeypatch.setattr(PSRO, "step", stopping)
    with pytest.raises(psro.Interrupted):
        psro.train("kuhn", out="cut", **parts)
    while len(metrics_of(Path("cut"))) < 3:
        try:
            psro.resume("cut", env=env, quiet=True)
        except psro.Interrupted:
            continue
    assert len(steps) > 12
    assert not Folder(Path("cut")).read().changes
    assert untimed(metrics_of(Path("cut"))) == untimed(whole.metrics)
    assert fingerprint(psro.load("cut", env=env)) == fingerprint(whole.mixture)


def no_tree(env):
    raise psro.envs.NoTreeError("the test needs none")


def test_check_names_a_fault_and_fails(cli):
    assert cli("check", "kuhn_poker", "players=3").stdout == "No fault found.\n"
    result = cli("check", "toys:Noisy", "fault=mask")
    assert (result.returncode, result.stdout[:7]) == (1, "fault: ")
