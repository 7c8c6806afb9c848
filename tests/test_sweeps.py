import csv
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from conftest import PSRO, QUICK, fingerprint, metrics_of, untimed

import psro
from psro.naming.names import import_object
from psro.registry import BUILT_IN
from psro.reports import groups, logs
from psro.sweeps import hardware, jobs, sweeping
from psro.sweeps.grid import Grid, folder_name, split
from psro.sweeps.results import lines, middle

SMALL = ["kuhn", "oracle=exact", "--out", "out"]
MARKOV = ["seed=0,1", "env.states=3", "method.episodes=200"]


@pytest.fixture
def sweep(cli, monkeypatch):
    """The command, with its jobs done in this process."""

    def do(pool, given, tick=None):
        for index, (name, *arguments) in enumerate(given):
            try:
                yield index, getattr(jobs, name)(*arguments)
            except (psro.InputError, psro.RunError) as error:
                yield index, error

    monkeypatch.setattr(sweeping.Pool, "do", do)
    return lambda words: cli("sweep", *SMALL, *words.split())


def runs():
    return sorted(path.parent.name for path in Path("out").glob("*/psro.json"))


def contents():
    return {path: path.read_bytes() for path in Path("out").rglob("[!.]*") if path.is_file()}


def test_values_split_only_on_commas_outside_brackets():
    words = ["a=[1,2],[3]", "b=openspiel:g(x=1,y=2),k", "c={name: cce, e: 1}", "d='x,y', null"]
    assert Grid.of(words, {"e": range(2), "f": "x,y"}).values == {
        "a": [[1, 2], [3]],
        "b": ["openspiel:g(x=1,y=2)", "k"],
        "c": [{"name": "cce", "e": 1}],
        "d": ["x,y", None],
        "e": [0, 1],
        "f": ["x,y"],
    }
    rng = random.Random(0)

    def value(depth):
        left, right = rng.choice(["()", "[]", "{}"])
        inside = (value(rng.randrange(depth)) for _ in range(3))
        return left + ",".join(inside) + right if depth else "x"

    for _ in range(50):
        values = [value(rng.randrange(4)) for _ in range(3)]
        assert split(",".join(values)) == values


def test_folder_names_are_readable_safe_and_distinct():
    assert folder_name({"metasolver": "nash", "oracle.lr": 0.1}) == "metasolver=nash,oracle.lr=0.1"
    values = ["../../x", "..:..:x", "$(x) \x1b", "é" * 300, "x" * 300, "x" * 301]
    names = {folder_name({"env": value}) for value in values}
    assert len(names) == len(values)
    assert all(len(name) < 140 and not set(name) & set("/:$ \x1bé") for name in names)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("metasolver=nash,alpharnk", "Did you mean 'alpharank'"),
        ("seed=0,-1", "seed=-1: seed should be"),
        ("seeds=0,1", "Did you mean 'seed'"),
        ("seed=0, 1", "empty value"),
        ("seed=0 seed=1", "given twice"),
        ("seed=0,1 method.shared=false,true", "symmetric"),
        ("seed=0,1 start=nowhere/run", "no run folder"),
        ("metasolver=nash,Nash", "the same config"),
        ("seed=0,1 callback=nowhere.py:f", "there is no file"),
        ("devices.cpus=1,2", "sweep devices.max"),
        ("seed=0,1 --workers 0", "workers must be"),
        (" ".join(f"{key}=0,1,2,3,4,5,6" for key in "abcde"), "the limit is 10,000"),
    ],
)
def test_bad_input_is_found_before_anything_runs(sweep, words, message):
    result = sweep(words)
    assert (result.returncode, contents()) == (2, {})
    assert message in result.stderr


def test_a_sweep_is_continued_and_extended_but_never_mixed_with_another(sweep):
    assert sweep("seed=0,1 iterations=1").returncode == 0
    before = contents()
    assert sweep("iterations=1 seed=1,0").returncode == 0
    for other in ("seed=0,1 metasolver=cce", "seed=2,3 env.players=3"):
        result = sweep(other)
        assert (result.returncode, "holds another sweep" in result.stderr) == (2, True)
    assert contents() == before

    result = sweep("metasolver=nash,uniform seed=0,1 iterations=3")
    assert runs() == ["metasolver=uniform,seed=0", "metasolver=uniform,seed=1", "seed=0", "seed=1"]
    alone = psro.train("kuhn", oracle="exact", seed=1, iterations=3, quiet=True)
    assert untimed(metrics_of(Path("out/seed=1"))) == untimed(alone.metrics)
    row = ["nash", "2", f"{alone.metrics[-1]['exploitability']:.4g}", "3"]
    assert row in [line.split()[:4] for line in result.stdout.splitlines()]
    assert sweep("metasolver=last seed=5 iterations=1").returncode == 0
    assert len(runs()) == 5


def test_a_swept_limit_tells_runs_apart(sweep):
    for _ in range(2):
        assert sweep("iterations=1,2").returncode == 0
        assert [len(metrics_of(Path("out", name))) for name in runs()] == [2, 3]


def test_an_edited_game_is_another_sweep(sweep):
    Path("game.csv").write_text("1,-1\n-1,1\n")
    assert sweep("env=game.csv seed=0,1 iterations=0").returncode == 0
    Path("game.csv").write_text("2,-1\n-1,1\n")
    assert "the game's file is not the one" in sweep("env=game.csv seed=2,3").stderr


def test_trackers_follow_a_sweep_and_may_change_when_it_is_continued(sweep):
    Path("mine.py").write_text(
        "def note(metrics, file='a'):\n"
        "    with open(file, 'a') as notes:\n"
        "        notes.write(str(metrics['iteration']))\n"
    )
    tracked = "callback=mine.py:note tensorboard=true"
    for words in ("iterations=0", f"iterations=1 {tracked}", f"iterations=2 {tracked}"):
        assert sweep(f"seed=0,1 {words}").returncode == 0
    assert sweep("seed=0,2 iterations=3").returncode == 0
    assert (runs(), Path("a").read_text()) == (["seed=0", "seed=1", "seed=2"], "1122")
    (events,) = (x for x in Path("out/seed=1/tensorboard").iterdir() if x.stat().st_size)
    assert b"exploitability" in events.read_bytes()
    assert b"devices" not in events.read_bytes()
    assert sweep("seed=1 iterations=3 tensorboard=true").returncode == 0
    assert len(groups.of(logs.find([Path("out")]))) == 1


def test_a_batch_that_the_devices_chose_is_no_conflict(cli, sweep, monkeypatch):
    def batch(devices, given, episodes):
        return {} if "lanes" in given else {"lanes": episodes // 8}

    monkeypatch.setattr("psro.running.hardware.batch", batch)
    words = "sweep", "kuhn", "iterations=0", "--out", "out"
    for values in ("2048,4096", "2048,4096", "4096"):
        assert cli(*words, f"oracle.episodes={values}").returncode == 0
    assert [psro.config.read(f"out/{x}/config.yaml")["oracle"]["lanes"] for x in runs()] == [
        256,
        512,
    ]


def test_a_standalone_method_is_swept_continued_and_reported(cli, sweep):
    for iterations in (1, 2):
        result = cli("sweep", "markov_nashvi", *MARKOV, f"iterations={iterations}", "--out", "out")
        assert (result.returncode, "devices" in result.stdout) == (0, False)
    assert cli("report", "out", "--figures", "figures").returncode == 0
    (row,) = csv.DictReader(Path("figures/summary.csv").read_text().splitlines())
    ends = [metrics_of(Path("out", name))[2]["exploitability"] for name in runs()]
    assert (row["seeds"], float(row["exploitability"])) == ("2", pytest.approx(sum(ends) / 2))


def test_a_worker_splits_the_cpu_as_a_run_alone_does():
    words = "oracle=exact", "iterations=0", "devices.cpus=3", "devices.max=2,3"
    found = psro.sweep("kuhn", *words, out="out", workers=1, quiet=True)
    assert [len(run.metrics[0]["devices"]) for run in found.runs] == [2, 3]


def test_medians_are_taken_item_by_item():
    assert middle([{"a": [1, 9]}, {"a": [2, 5000]}, {"a": [7, 6000]}]) == "a 2 5,000"


@pytest.fixture
def gpu_host(monkeypatch):
    """Mocks five cores and two GPUs. Returns the environment of each device probe."""
    probes = []
    monkeypatch.setattr(hardware, "cores", lambda: 5)
    monkeypatch.setattr(hardware, "_has_accelerator_plugin", lambda: True)
    monkeypatch.setattr(hardware, "_probe_devices", lambda env: probes.append(env) or ("gpu", 2))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,6")
    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE", raising=False)
    return probes


def get_environments(config, *overrides):
    combinations = Grid.of(overrides, {}).combinations()
    return hardware.get_worker_environments(psro.config.read(config), combinations)


@pytest.mark.parametrize(
    "override", ["seed=0,1", "oracle=exact,dqn", "oracle=mine.py:Oracle", "method=mine.py:Method"]
)
def test_sweep_that_trains_networks_gets_one_worker_per_gpu(gpu_host, override):
    environments = get_environments("leduc_exact" if "method" in override else "kuhn", override)
    assert [env["CUDA_VISIBLE_DEVICES"] for env in environments] == ["3", "6"]
    assert {env["XLA_PYTHON_CLIENT_PREALLOCATE"] for env in environments + gpu_host} == {"false"}


@pytest.mark.parametrize("config", ["leduc_exact", "kuhn_ed", "crowd_fp", "markov_nashvi"])
def test_sweep_without_networks_gets_one_cpu_worker_per_core(gpu_host, config):
    assert get_environments(config, "seed=0,1") == [{"JAX_PLATFORMS": "cpu"}] * 5
    assert gpu_host == []


def test_standalone_method_list_matches_the_classes():
    classes = {name: import_object(path) for name, path in BUILT_IN["method"].items()}
    expected = {name for name, kind in classes.items() if getattr(kind, "standalone", False)}
    assert set(hardware.STANDALONE_METHODS) == expected


def test_cpu_worker_does_not_inherit_the_callers_platforms(gpu_host):
    def record_platforms(metrics):
        Path("platforms").write_text(str(sys.modules["jax"].config.jax_platforms))

    psro.sweep("rps", iterations=0, callback=record_platforms, out="out", quiet=True)
    assert Path("platforms").read_text() == "cpu"


def test_real_workers_match_a_run_alone_and_outlive_failures():
    def raises(game, warm_start):
        raise RuntimeError("planted")

    def crashes(game, warm_start):
        os.kill(os.getpid(), signal.SIGKILL)

    settings = {"oracle": QUICK, "iterations": 2, "quiet": True}
    alone = psro.train("kuhn", metasolver="uniform", **settings)
    solvers = [crashes, raises, "nash", "uniform"]
    with pytest.raises(psro.SweepError, match="2 of 4 runs failed") as failure:
        psro.sweep("kuhn", metasolver=solvers, out="out", workers=1, **settings)
    crashed, raised, _, last = failure.value.sweep.runs
    assert "Killed" in crashed.error
    assert "planted" in raised.error
    assert last.values == {"metasolver": "uniform"}
    assert untimed(last.metrics) == untimed(alone.metrics)
    assert fingerprint(psro.load(last.path)) == fingerprint(alone.mixture)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_sweep_saves_leaves_no_worker_and_continues(sweep, number):
    words = ["seed=0,1", "metasolver=last", "iterations=null", "--workers=1"]
    process = subprocess.Popen(
        [*PSRO, "sweep", *SMALL, *words], start_new_session=True, stderr=subprocess.PIPE, text=True
    )
    first, deadline = Path("out/seed=0"), time.monotonic() + 120
    try:
        while len(lines(first)) < 3:
            assert process.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.01)
        assert "another sweep is using" in sweep(" ".join(words)).stderr
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        said = process.communicate(timeout=60)[1]  # ends when no worker holds the pipe
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    if number == signal.SIGINT:
        assert (process.returncode, said.partition(".")[0]) == (130, "Interrupted")
    reached = psro.evaluate(first)["iteration"]
    assert (reached, runs()) == (len(lines(first)) - 1, ["seed=0"])
    assert sweep(f"seed=0 metasolver=last iterations={reached + 1}").returncode == 0
    assert len(lines(first)) == reached + 2
