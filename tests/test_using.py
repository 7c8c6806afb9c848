import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyspiel
import pytest
from conftest import tree_of
from open_spiel.python.algorithms.exploitability import nash_conv
from open_spiel.python.policy import Policy as OpenSpielPolicy

import psro
from psro import envs
from psro.envs.adapters.openspiel import openspiel_game
from psro.folders.game_identity import GameIdentity
from psro.folders.runs import Stored
from psro.methods.measures import against_held_out
from psro.oracles import MLP, Conditioned, Greedy, Policy, Table, Uniform, scripted
from psro.oracles.policies import memory_size
from psro.oracles.wrappers import Scripted
from psro.using import exporting

RELEASED = Path(__file__).parent / "released"
RUN = RELEASED / "format-2/run"
LOW, HIGH = Policy(Scripted(scripted.lowest)), Policy(Scripted(scripted.highest))
SMALL = {"episodes": 60_000, "hidden": [32], "lanes": 256, "lr": 0.03}


@pytest.fixture(autouse=True)
def each_tree_once(monkeypatch):
    for module in ("mixture", "using.comparing"):
        monkeypatch.setattr(f"psro.{module}.compile_tree", tree_of)


def random_mixture(env, members=2, seed=0):
    rng, populations = np.random.default_rng(seed), []
    for own in tree_of(env).players:
        weights = rng.random((members, *own.legal.shape)) ** 4 * own.legal
        table = Table(own.features, own.legal)
        populations.append([Policy(table, x / x.sum(1, keepdims=True)) for x in weights])
    return psro.Mixture(env, populations, list(rng.dirichlet(np.ones(members), env.num_players)))


def write_kuhn_export(name, *parts):
    config = {"env": {"name": "kuhn_poker"}, "method": {}}
    mixture = psro.Mixture(envs.KuhnPoker(), *parts)
    stored = Stored(mixture, {"iteration": 0}, config, GameIdentity(config["env"]), {})
    Path(name).write_bytes(exporting.encode(stored, "safetensors"))


def test_head_to_head_in_each_form(cli):
    words = "versus", RUN, "uniform", "highest", "--episodes", 4096
    data = json.loads(cli(*words, "--json").stdout)
    found = {(row["player"], row["opponent"]): row for row in data["pairings"]}
    assert (len(found), data["episodes"]) == (6, 4096)
    # Always betting takes the ante when the other folds, and showdowns are even. In seat 1 that is
    # after a check and a fold, 1/4 of the time.
    np.testing.assert_allclose(found["highest", "uniform"]["exact_by_seat"], [0.5, 0.25])
    for (a, b), row in found.items():
        low, high = row["interval"]
        assert abs(row["estimate"] - row["exact"]) < high - low < 0.25
        assert row["estimate"] == pytest.approx(-found[b, a]["estimate"])
    assert "uniform against highest" in cli(*words).stdout
    Path("table.csv").write_text(cli(*words, "--csv").stdout)
    margins = {a: sum(row["exact"] for key, row in found.items() if key[0] == a) for a, _ in found}
    ratings = psro.rate("table.csv", "transitive").ratings
    assert ratings == pytest.approx({name: total / 3 for name, total in margins.items()})


def test_a_general_sum_table_holds_both_payoffs_and_odd_names():
    env = envs.RepeatedGame(rounds=1)
    result = psro.versus({"=kind": LOW, "#2, mean": HIGH}, 1, env=env)
    assert [pairing.value for pairing in result.pairings] == pytest.approx([3, 0, 4, 1])
    Path("table.csv").write_text(result.to_csv())
    assert list(psro.rate("table.csv", "alpharank").ratings) == ["'#2, mean", "'=kind"]
    assert psro.solve("table.csv", "nash").values == pytest.approx([1, 1])


@pytest.mark.parametrize("rare", [0.3, 0.002])
def test_intervals_cover_the_truth_as_often_as_they_say(rare):
    # Pure members, so that all the noise is in their draws. Every pairing is a new trial.
    env, rng = envs.RepeatedGame(rounds=1), np.random.default_rng(0)
    sides = [
        psro.Mixture(env, [[LOW, HIGH]] * 2, list(rng.dirichlet([1000 * rare, 1000], 2)))
        for _ in range(32)
    ]
    for confidence, slack in ((0.95, 0.03), (0.5, 0.07)):  # over 3 standard errors of 528 trials
        pairings = psro.versus(sides, 4096, confidence=confidence).pairings
        covered = np.mean([p.interval[0] <= p.exact <= p.interval[1] for p in pairings])
        assert covered == pytest.approx(confidence, abs=slack)


def test_a_joint_opponent_keeps_its_correlation():
    # A player gets 1 if the other two agree.
    agree = np.broadcast_to(np.eye(2), (2, 2, 2))
    env = envs.MatrixGame([np.moveaxis(agree, 0, seat) for seat in range(3)])
    joint = np.einsum("ab,bc->abc", np.eye(2), np.eye(2)) / 2
    team = psro.Mixture(env, [[LOW, HIGH]] * 3, [np.ones(2) / 2] * 3, joint)
    pairing = psro.versus({"team": team, "low": LOW}, 1)["low", "team"]
    assert (pairing.exact, pairing.estimate) == pytest.approx((1, 1))
    low = psro.Mixture.of(env, [LOW] * 3)
    held_out = against_held_out(low, {"team": team}, np.random.default_rng(0))
    assert held_out["held_out_values"] == {"team": 1}


def test_sides_that_cannot_meet_are_refused(cli):
    for name, cell in (("a", 1), ("b", 5)):
        Path(f"{name}.csv").write_text(f",x,y\nu,{cell},0\nv,0,2\n")
        psro.train("rps", env=f"{name}.csv", oracle="exact", iterations=0, out=name, quiet=True)
    assert psro.load("a").env.names == [["u", "v"], ["x", "y"]]
    for words, message in (
        (["a"], "from 2 to"),
        (["a", "a/"], "twice"),
        (["a", "b"], "other rules"),
        (["a", RUN], "name a run of this game"),
        (["a", "unifrom"], "Did you mean 'uniform'"),
        (["a", "uniform", "seed=1"], "--seed 1"),
        (["a", "uniform", "--confidence", 95], "confidence"),
        (["lowest", "uniform"], "env=kuhn_poker"),
    ):
        result = cli("versus", *words)
        assert (result.returncode, message in result.stderr) == (2, True), result.stderr


def test_the_distilled_export_has_the_cost_that_was_reported(cli):
    words = (f"{key}={value}" for key, value in SMALL.items())
    report = json.loads(cli("distil", RUN, "--out", "one.safetensors", "--json", *words).stdout)
    one, before = psro.load("one.safetensors"), psro.evaluate(RUN)["exploitability"]
    assert report["exploitability_cost"] == pytest.approx(one.evaluate()["exploitability"] - before)
    assert abs(report["exploitability_cost"]) < 0.01
    assert list(map(len, one.populations)) == [1, 1]
    psro.export("one.safetensors", "one.json", "openspiel")
    policy = psro.openspiel_policy("one.json")
    assert nash_conv(policy.game, policy) == pytest.approx(report["distilled"]["nash_conv"])

    Path("notes.txt").write_text("mine")
    for source, out, word, message in (
        (RUN, "notes.txt", "seed=0", "not an earlier export"),
        ("one.safetensors", "one.safetensors", "seed=0", "the mixture itself"),
        (RUN, "two", "episode=5", "Did you mean 'episodes'"),
        (RUN, "two", "network=conv", "convolutions need"),
    ):
        result = cli("distil", source, "--out", out, word)
        assert (result.returncode, message in result.stderr) == (2, True), result.stderr


class Treeless(envs.RepeatedGame):
    perfect_recall = False


def test_with_no_tree_members_are_weighted_by_reach_and_a_joint_gets_a_warning(caplog, monkeypatch):
    env, weights = envs.KuhnPoker(), np.array([0.25, 0.75])
    populations = [
        [Policy(Table(own.features, own.legal), np.tile(row, (6, 1))) for row in np.eye(2)]
        for own in tree_of(env).players
    ]
    write_kuhn_export("mixture", populations, [weights[::-1], weights], np.diag(weights)[::-1])
    monkeypatch.setattr(psro.Mixture, "has_tree", False)
    report = psro.distil("mixture", "one", **SMALL)
    # Only the member that always passes gets to answer a bet.
    for state, row in psro.load("one").tabulate(0).items():
        assert row[0] == pytest.approx(1 if "b" in state else 0.75, abs=0.05)
    assert "joint" in caplog.text
    # Whoever alone bets takes the ante.
    assert report["mixture"]["values_estimate"][0] == pytest.approx(0.25 - 0.75, abs=0.1)
    assert abs(report["head_to_head_cost"]) < np.ptp(report["head_to_head_cost_interval"]) < 0.2


GAMES = {
    "kuhn": lambda: envs.KuhnPoker(3),
    "goofspiel": lambda: envs.Goofspiel(3, imp_info=True, points_order="descending"),
    "sheriff": lambda: envs.Sheriff(2, max_bribe=1, max_items=1, num_rounds=1),
    "tensor": lambda: envs.random_matrix(2, 3),
    "uneven": lambda: envs.RepeatedGame([[1, 2, 0], [0, -1, 3]], rounds=2),
    "recall": lambda: envs.RepeatedGame("chicken", 2, recall=1),
    "openspiel": lambda: openspiel_game("oshi_zumo(coins=2,size=1,horizon=2)"),
}


@pytest.mark.parametrize("name", GAMES)
def test_openspiel_finds_the_same_nash_conv(name):
    mixture = random_mixture(GAMES[name]())
    policy = psro.openspiel_policy(mixture)
    assert isinstance(policy, OpenSpielPolicy)
    assert nash_conv(policy.game, policy) == pytest.approx(mixture.evaluate()["nash_conv"])


def test_an_openspiel_policy_says_what_it_cannot_do():
    other = pyspiel.load_game("leduc_poker").new_initial_state().child(0).child(1)
    with pytest.raises(ValueError, match="no information state"):
        psro.openspiel_policy(RUN).action_probabilities(other)
    with pytest.raises(psro.InputError, match="needs the game's tree"):
        psro.openspiel_policy(psro.Mixture.of(Treeless(), [Policy(Uniform())] * 2))


def test_the_numpy_example_agrees_with_psro_and_needs_neither_it_nor_jax():
    page = (Path(__file__).parent.parent / "docs/using.md").read_text()
    example = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[-1].partition("export, seat =")[0]
    found = [psro.load(path) for path in RELEASED.glob("*/export.safetensors")]
    found = [x.populations[0] for x in found if getattr(x, "env", None) == envs.KuhnPoker()]
    members = [policy for own in found for policy in own if not memory_size(policy.network)]
    mlp = next(policy for policy in members if isinstance(policy.network, MLP))
    members += [Policy(Greedy(mlp.network), mlp.params), Policy(Uniform()), mlp]
    kinds = {type(policy.network) for policy in members}
    assert kinds == {
        MLP,
        Conditioned,
        Table,
        Greedy,
        Uniform,
    }
    write_kuhn_export("all", [members] * 2, [np.ones(len(members)) / len(members)] * 2)
    own = tree_of(envs.KuhnPoker()).players[0]
    script = f"""import sys; sys.modules.update(psro=None, jax=None)
{example}
states = list(zip(np.array({own.features.tolist()}), np.array({own.legal.tolist()})))
print([[probabilities(p, *x).tolist() for x in states] for p in read("all")["populations"][0]])"""
    theirs = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    np.testing.assert_allclose(theirs, [policy.behaviour(own) for policy in members], atol=1e-5)
