import gc
import json
import os
import subprocess
import sys
import tempfile
from functools import cache

import jax
import pytest

from psro.cli import main
from psro.envs import compile_tree
from psro.running import compilation

tree_of = cache(compile_tree)

# One set of PPO settings for most tests, so that each game compiles once.
QUICK = {
    "name": "ppo",
    "episodes": 4096,
    "growth": 0,
    "hidden": [16],
    "lanes": 256,
    "block": 32,
    "lr": 0.03,
    "epochs": 1,
    "inherit": 0.7,
    "entropy": 0.05,
}
QUICK_DQN = {key: value for key, value in QUICK.items() if key != "entropy"} | {"name": "dqn"}
PSRO = [sys.executable, "-m", "psro"]


def metrics_of(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def untimed(metrics):
    return [{k: v for k, v in line.items() if not k.endswith("seconds")} for line in metrics]


def fingerprint(mixture):
    """Every parameter and weight, bit for bit."""
    params = [[policy.params for policy in population] for population in mixture.populations]
    return [leaf.tobytes() for leaf in jax.tree.leaves([params, mixture.marginals, mixture.joint])]


def pytest_configure(config):
    """One compilation cache for the session's workers, and for the commands that they start."""
    os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1")  # compiles sooner
    gc.set_threshold(50_000)
    if not os.environ.get(compilation.FOLDER):
        folder = tempfile.TemporaryDirectory(prefix="psro-compiled-", ignore_cleanup_errors=True)
        config.add_cleanup(folder.cleanup)
        os.environ[compilation.FOLDER] = folder.name


@pytest.fixture(autouse=True, scope="module")
def compiled_once():
    with compilation.cached():
        yield


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".state"))


@pytest.fixture(autouse=True)
def room_to_compile():
    compilation.make_room()


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command line in this process."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["psro", *map(str, words)])
        with pytest.raises(SystemExit) as end:
            main()
        return subprocess.CompletedProcess(words, end.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def compilations():
    """A list that gains an entry at each compilation, also if the cache on disk serves it."""
    found = []

    def listen(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            found.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield found
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture
def switch_account(monkeypatch, tmp_path_factory):
    """Makes what follows the work of a user who has trusted nothing."""
    return lambda: monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
