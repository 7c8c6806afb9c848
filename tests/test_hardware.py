"""Several devices and hosts. JAX counts its devices once, so those tests run in new processes."""

import json
import os
import re
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from conftest import QUICK, QUICK_DQN, metrics_of

import psro
from psro.envs import KuhnPoker
from psro.folders.folder import Folder
from psro.oracles import MLP, Policy, Uniform, sharding, updates
from psro.oracles.lineup import MAX_SLOTS, line_up
from psro.running import hardware, training

# Episodes carry on between batches, so that a checkpoint holds lanes in mid-play.
STREAMING = {**QUICK, "repeats": 2, "horizon": 2}
IMPATIENT = "import psro.cli, psro.running.hosts as h; h.HEARTBEAT_SECONDS = 8; psro.cli.main()"
CHILD = """
import json, sys, jax, psro
from psro.running.runner import Runner
jax.config.update("jax_num_cpu_devices", 4)
def stop_inside_a_response(runner, event, record=Runner._record):
    record(runner, event)
    if hasattr(event, "activity") and len(runner.metrics) == 2:
        raise KeyboardInterrupt
{}
"""


@pytest.fixture(autouse=True)
def children_use_the_cpu(monkeypatch):
    jax.devices()  # this process keeps any accelerator
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")


def with_four_devices(code):
    result = subprocess.run(
        [sys.executable, "-c", CHILD.format(code)], capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    return result.stdout


def test_a_checkpoint_moves_between_four_devices_and_one():
    config = {"env": "kuhn_poker", "oracle": STREAMING, "iterations": 6, "checkpoint.seconds": 0}
    with_four_devices(f"""
psro.train({config}, "devices.max=1", out="one", quiet=True)
record, Runner._record = Runner._record, stop_inside_a_response
for out, first, then in (("down", 4, 1), ("up", 1, 4)):
    try:
        psro.train({config}, f"devices.max={{first}}", out=out, quiet=True)
    except psro.Interrupted:
        pass
Runner._record = record
psro.resume("down", "devices.max=1", quiet=True)
psro.resume("up", "devices.max=4", quiet=True)
""")
    one, down, up = (metrics_of(Path(name)) for name in ("one", "down", "up"))
    assert [len(line["devices"]) for line in down] == [4, 4, 1, 1, 1, 1, 1]
    assert [len(line["devices"]) for line in up] == [1, 1, 4, 4, 4, 4, 4]
    for lines in (down, up):
        assert [line["episodes"] for line in lines] == [line["episodes"] for line in one]
        assert lines[1]["response_gain"] == pytest.approx(one[1]["response_gain"], abs=0.03)
        assert lines[-1]["exploitability"] < 0.2  # from 0.46


def test_several_devices_play_the_games_that_one_would_and_learn_as_well():
    still = {**STREAMING, "lr": 1e-30}  # so that play depends on the keys alone
    league = {"name": "league", "main": 1, "main_exploiters": 1, "league_exploiters": 0}
    sampled = {"name": "sampled", "episodes": 256, "adaptive": False}
    # Three devices do not divide the blocks. Four make two teams, each of which shares a learner.
    runs = [(count, {"oracle": still, "method": league, "payoffs": sampled}) for count in (1, 4)]
    runs += [(3, {"oracle": {**QUICK_DQN, "episodes": 16384}})]
    found = with_four_devices(f"""
from psro.folders.folder import Folder
ends = []
for count, parts in {runs}:
    run = psro.train("kuhn", f"devices.max={{count}}", iterations=2, quiet=True, **parts)
    wins = Folder(run.path).read().iterations[-1].details.get("wins", [])
    ends.append(run.metrics[1 if count == 3 else 2] | {{"wins": list(map(list, wins))}})
print(json.dumps(ends))
""")
    one, four, dqn = json.loads(found)
    for key in ("episodes", "steps", "payoff_episodes"):
        assert one[key] == four[key] > 0
    for key in ("wins", "values"):
        np.testing.assert_allclose(four[key], one[key], atol=1e-6)
    assert dqn["response_gain"] == pytest.approx(dqn["exact_response_gain"], abs=0.03)


def launch_two(*words, slurm=False):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    env = {key: value for key, value in os.environ.items() if "_proxy" not in key.lower()}
    address, pair = f"127.0.0.1:{port}", []
    for n in "01":
        options = ["--coordinator", address, "--processes", "2", "--process", n]
        if slurm:
            job = {
                "JOB_ID": "1",
                "STEP_NODELIST": "127.0.0.1",
                "NTASKS": "2",
                "PROCID": n,
                "LOCALID": n,
            }
            env |= {f"SLURM_{key}": value for key, value in job.items()}
            env |= {"JAX_COORDINATOR_PORT": str(port), "JAX_COORDINATOR_BIND_ADDRESS": address}
            options = ["--cluster"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        pair.append(
            subprocess.Popen([sys.executable, "-c", IMPATIENT, *words, *options], env=env, **pipes)
        )
    return pair


def test_two_processes_train_one_run_and_survive_the_loss_of_either():
    config = {
        "env": "kuhn_poker",
        "oracle": QUICK,
        "iterations": None,
        "checkpoint": {"seconds": 0},
    }
    Path("config.yaml").write_text(json.dumps(config))
    for words, victim in ((["train", "config.yaml", "--out", "run"], 1), (["resume", "run"], 0)):
        before = len(metrics_of(Path("run"))) if victim == 0 else 0
        pair = launch_two(*words)
        try:
            next(line for line in pair[0].stdout if re.match(rf"iteration +{before + 2} ", line))
            pair[victim].kill()
            output, errors = pair[1 - victim].communicate(timeout=120)
        finally:
            for process in pair:
                process.kill()
                process.communicate()
        assert pair[1 - victim].returncode != 0
        assert re.search("another process of this run has stopped|another task died", errors)
        assert "Traceback" not in errors
        assert victim == 1 or "iteration" not in output

    last = len(metrics_of(Path("run"))) + 1
    pair = launch_two("resume", "run", f"iterations={last}", slurm=True)
    outputs = [process.communicate(timeout=120) for process in pair]
    assert [process.returncode for process in pair] == [0, 0]
    assert "2 devices" in outputs[0][0]
    assert ("iteration" in outputs[1][0], outputs[1][1]) == (False, "")
    lines = metrics_of(Path("run"))
    assert [line["iteration"] for line in lines] == list(range(last + 1))
    assert {len(line["devices"]) for line in lines} == {2}
    alone = psro.resume("run", iterations=last + 1, quiet=True).metrics[-1]
    assert (alone["episodes"], len(alone["devices"])) == (2 * 4096 * (last + 1), 1)
    assert alone["exploitability"] < 0.2  # from 0.46


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        ("--coordinator 127.0.0.1:1", "give all of"),
        ("--coordinator nowhere --processes 2 --process 0", "HOST:PORT"),
        ("--coordinator 127.0.0.1:1 --processes 2 --process 2", "numbered from 0"),
        ("devices.max=0", "devices.max"),
    ],
)
def test_bad_hosts_and_devices_are_refused(cli, words, remedy):
    result = cli("train", "rps", *words.split(), "--out", "run")
    assert result.returncode == 2
    assert remedy in result.stderr


@pytest.mark.parametrize("oracle", [QUICK, {**QUICK_DQN, "network": "gru", "hidden": [64, 64]}])
def test_training_lowers_for_accelerators_with_no_call_to_the_host(monkeypatch, oracle):
    def lower(program, static, *arguments, learners):
        traced = sharding.compiled(program, len(static)).trace(*static, *arguments)
        raise SystemExit([traced.lower(lowering_platforms=(p,)).as_text() for p in ("cuda", "tpu")])

    monkeypatch.setattr(sharding, "launch", lower)
    with pytest.raises(SystemExit) as lowered:
        psro.train("leduc_psro", oracle=oracle, quiet=True)
    for text in lowered.value.code:
        assert "stablehlo.while" in text
        assert not re.search("custom_call|callback|infeed|outfeed|stablehlo.send|f64", text)


def test_a_league_learns_alike_in_an_accelerators_one_batch(monkeypatch):
    league = {"name": "league", "main": 1, "main_exploiters": 1, "league_exploiters": 1}
    parts = {"method": league, "oracle": {**QUICK, "episodes": 1024}, "iterations": 1}
    runs = [psro.train("kuhn", **parts, quiet=True)]
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(updates, "train", partial(updates.train))  # so that it is traced again
    runs.append(psro.train("kuhn", **parts, quiet=True))
    in_turn, at_once = (Folder(run.path).read().state["learning"][0] for run in runs)
    jax.tree.map(partial(np.testing.assert_allclose, atol=0.02), in_turn, at_once)


def test_running_out_of_memory_names_the_setting_to_lower():
    def greedy(seed):
        return jax.numpy.full((2**23, 2**23), seed)

    with pytest.raises(psro.oracles.TrainingError, match=r"Lower oracle\.lanes"):
        sharding.launch(greedy, (), 1.0)


def test_the_batch_suits_the_devices_and_leaves_a_response_enough_updates():
    gpu, cpu = SimpleNamespace(platform="gpu"), SimpleNamespace(platform="cpu")
    assert hardware.batch([cpu] * 4, {}, 2**24) == {}
    assert hardware.batch([gpu], {"lanes": 512}, 2**24) == {}
    assert hardware.batch([gpu], {}, 100) == {"lanes": 1024, "minibatch": 224}
    assert hardware.batch([gpu], {}, 100_000) == {"lanes": 8192, "minibatch": 8 * 224}
    assert hardware.batch([gpu], {"minibatch": 64}, 2**24) == {"lanes": 2**16}
    assert hardware.batch([gpu] * 4, {}, 2**24)["lanes"] == 2**18


def test_the_batch_is_resolved_once(monkeypatch):
    with monkeypatch.context() as on_a_card:
        on_a_card.setattr(hardware, "batch", lambda *_: {"lanes": 256})
        run = psro.train("kuhn", iterations=0, quiet=True)
    assert psro.resume(run.path, quiet=True).config.oracle["lanes"] == 256


def test_a_batch_too_large_for_the_game_is_halved(monkeypatch):
    card = SimpleNamespace(platform="gpu")
    monkeypatch.setattr(hardware, "choose", lambda _: [card] * 16)
    config = {"env": "goofspiel", "oracle.episodes": 2**24, "oracle.network": "gru"}
    assert 2**16 <= training.prepare(config).assembly.config.oracle["lanes"] < 2**20


def test_a_split_cpu_is_for_the_run_that_asked():
    code = """import psro
runs = [psro.train("rps", f"devices.cpus={n}", iterations=0, quiet=True) for n in (2, "null")]
print([run.metrics[0]["devices"] for run in runs])"""
    shown = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert shown == "[['cpu:0', 'cpu:1'], ['cpu:0']]\n"


def test_only_the_opponents_in_play_go_to_the_device():
    blank = psro.envs.spec(KuhnPoker()).blank_observation()
    params = jax.device_get(MLP((4,)).init(jax.random.key(0), blank))
    population = [Policy(Uniform()), *(Policy(MLP((4,)), params) for _ in range(5000))]
    working_set, slots = line_up([population], np.arange(4000).reshape(500, 8, 1))
    assert len(working_set.kinds) == MAX_SLOTS == slots.size
    run = psro.train("kuhn", oracle=QUICK, iterations=1, quiet=True)
    held = jax.tree.leaves([policy.params for policy in run.mixture.populations[0]])
    assert {type(leaf) for leaf in held} == {np.ndarray}


def test_bfloat16_is_for_the_networks_arithmetic_alone():
    network = {"hidden": [16], "dtype": "bfloat16"}
    oracle = {**QUICK, "hidden": [64, 64], "episodes": 16384, "network": network}
    run = psro.train("kuhn", oracle=oracle, iterations=1, quiet=True)
    end, policy = run.metrics[-1], run.mixture.populations[0][1]
    assert end["response_gain"] == pytest.approx(end["exact_response_gain"], abs=0.03)
    assert {leaf.dtype for leaf in jax.tree.leaves(policy.params)} == {np.dtype("float32")}
    blank = psro.envs.spec(KuhnPoker()).blank_observation()
    assert "bf16" in str(jax.make_jaxpr(policy.network.apply)(policy.params, blank))
    assert policy.probabilities(blank).dtype == np.float32
