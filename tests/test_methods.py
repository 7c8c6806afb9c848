"""What every method owes its user, and the refusals of those that do not fit."""

from pathlib import Path

import numpy as np
import pytest
from conftest import QUICK, QUICK_DQN, fingerprint, metrics_of, untimed

import psro
from psro import components
from psro.running.assembly import Assembly
from psro.running.runner import Runner

PPO = {**QUICK, "episodes": 1024}
LEVERS = {"name": "repeated", "payoffs": "levers", "rounds": 2}
CASES = {
    "anchored": ({"share": 2}, PPO),
    "anytime": ({"rounds": 2}, PPO),
    "sp_psro": ({"rounds": 2}, PPO),
    "rectified": ({}, PPO),
    "xdo": ({}, "exact"),
    "ed": ({"steps": 2}, "exact"),
    "neupl": ({"size": 3}, PPO),
    "neupl_jpsro": ({"size": 3, "distillation": 1024}, "exact"),
    "league": ({"main": 1, "main_exploiters": 1, "league_exploiters": 1, "period": 1}, PPO),
    "fcp": ({"partners": 2, "strangers": 1, "pretraining": 1}, PPO),
    "brpi": ({}, PPO),
    "self_play": ({}, PPO),
    "mmd": ({"period": 1}, PPO),
    "rnad": ({"period": 1}, PPO),
    "nfsp": ({"reservoir": 512}, {**QUICK_DQN, "episodes": 1024, "replay": 1024}),
}


def test_every_method_is_covered_here():
    methods = {name: components.find("method", name)[1] for name in components.BUILT_IN["method"]}
    assert {"psro", *CASES} == {name for name, x in methods.items() if not hasattr(x, "standalone")}


@pytest.mark.parametrize("name", CASES)
def test_a_method_resumes_exactly_from_any_step_and_exports_its_answer(name, monkeypatch):
    settings, oracle = CASES[name]
    parts = {"method": {"name": name, **settings}, "oracle": oracle, "iterations": 3, "quiet": True}
    parts |= {"env": LEVERS} if name == "fcp" else {}
    parts |= {"payoffs": {"name": "sampled", "episodes": 128}} if name == "neupl" else {}
    if name in ("neupl", "neupl_jpsro", "league"):  # they fill their tables themselves
        monkeypatch.setattr("psro.payoffs.CHUNK", 8)
        monkeypatch.setattr("psro.exact_table.MAX_WORK", 240)  # about two rows of Kuhn's table
    whole = psro.train("kuhn", out="whole", **parts)
    if name in ("ed", "anytime"):
        monkeypatch.setattr("psro.methods.base.MAX_STEP_SECONDS", 0)

    record = Runner._record

    def stopping(runner, event):
        record(runner, event)
        raise KeyboardInterrupt

    plans = Assembly.plans.__get__(Assembly(whole.config, {}))
    monkeypatch.setattr(Assembly, "plans", plans)  # the tree need not be built at every resume
    monkeypatch.setattr(Runner, "_record", stopping)
    with pytest.raises(psro.Interrupted):
        psro.train("kuhn", out="cut", **parts)
    while len(metrics_of(Path("cut"))) < 4:
        with pytest.raises(psro.Interrupted):
            psro.resume("cut", quiet=True)
    assert untimed(metrics_of(Path("cut"))) == untimed(whole.metrics)
    assert fingerprint(psro.load("cut")) == fingerprint(whole.mixture)

    psro.export("cut", "policy.safetensors", "safetensors")
    exported = psro.load("policy.safetensors")
    stacks = plans(exported.populations)
    found = plans.tree.nash_conv([w @ x for w, x in zip(exported.marginals, stacks, strict=True)])
    assert found == pytest.approx(whole.metrics[-1]["nash_conv"], abs=1e-6)
    if whole.metrics[-1].get("episodes"):
        limit = whole.metrics[2]["episodes"]
        monkeypatch.setattr(Runner, "_record", record)
        for episodes, last in ((limit, 2), (limit - 1, 1)):
            run = psro.train("kuhn", **parts, stop={"episodes": episodes})
            assert run.metrics[-1]["iteration"] == last


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        ("method=xdo", "use oracle=exact"),
        ("method=nfsp", "use oracle=dqn"),
        ("method=mmd oracle=dqn", "use oracle=ppo"),
        ("method=neupl oracle=exact", "use oracle=ppo or oracle=dqn"),
        ("method=neupl env.players=3", "use method=neupl_jpsro"),
        ("method=neupl method.size=3 method.graph=[[0,1],[1,0]]", "method.size=3 rows"),
        ("method=league env=repeated env.rounds=1", "use method=psro with metasolver=cce"),
        ("method=anytime env.players=3", "constant-sum game of two players"),
        ("method=fcp", "pays all players alike"),
        ("method=nfsp oracle=dqn oracle.network=gru", "use oracle.network=mlp"),
        ("method=mmd start=lowest", "use start=[]"),
    ],
)
def test_a_method_that_does_not_fit_says_what_would(cli, words, remedy):
    result = cli("train", "kuhn", *words.split(), "--out", "run")
    assert result.returncode == 2
    assert remedy in result.stderr
    assert not Path("run").exists()


def test_resume_may_change_how_a_network_learns_but_not_its_shape():
    run = psro.train("kuhn", method="self_play", oracle=PPO, iterations=1, quiet=True)
    with pytest.raises(psro.InputError, match="cannot change the networks"):
        psro.resume(run.path, "oracle.hidden=[8]", iterations=2)
    resumed = psro.resume(run.path, "oracle.episodes=2048", iterations=2, quiet=True)
    assert resumed.metrics[-1]["episodes"] == 3072


def test_any_runs_answer_seeds_a_population_that_outlives_it():
    seed = psro.train("kuhn_ed", iterations=50, out="seed", quiet=True).metrics[-1]
    psro.export("seed", "seed.safetensors", "safetensors")
    parts = {"oracle": "exact", "start": ["seed.safetensors", "lowest"], "quiet": True}
    run = psro.train("kuhn", iterations=0, **parts)
    assert run.metrics[0]["population"] == [2, 2]
    assert run.metrics[0]["exploitability"] == pytest.approx(seed["exploitability"])
    Path("seed.safetensors").unlink()
    resumed = psro.resume(run.path, iterations=20, quiet=True)
    assert resumed.metrics[-1]["exploitability"] < 1e-9
    np.testing.assert_array_equal(resumed.mixture.tabulate(0, member=1)["2"][0], 1)
