"""Long phases are split into steps, and one that cannot be split still saves and stops."""

import itertools
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from conftest import QUICK, fingerprint, tree_of, untimed

import psro
from psro import exact_table
from psro.envs import KuhnPoker, MatrixGame
from psro.folders import storage
from psro.folders.folder import Folder
from psro.metasolvers import Solution
from psro.oracles import Plans, Policy
from psro.payoffs import Context, Exact, Table
from psro.running import watchdog
from psro.running.runner import Runner

TIMEOUT = 120  # seconds; only a failing test waits for this long


@pytest.mark.parametrize("max_work", [1, 200, 2**27])
@pytest.mark.parametrize("min_contracted_work", [0, 2**60], ids=["contracted", "direct"])
@pytest.mark.parametrize(
    "env",
    [KuhnPoker(3), MatrixGame(np.random.default_rng(0).normal(size=(3, 2, 3, 4)))],
    ids=["kuhn", "matrix"],
)
def test_a_table_filled_in_boxes_holds_each_profiles_values(
    env, min_contracted_work, max_work, monkeypatch
):
    monkeypatch.setattr(exact_table, "MAX_WORK", max_work)
    monkeypatch.setattr(exact_table, "MIN_CONTRACTED_WORK", min_contracted_work)
    monkeypatch.setattr(exact_table, "WRITE_WORK", 0)  # so that it pays in these small games
    plans, rng = Plans(tree_of(env)), np.random.default_rng(0)

    def make_policy(player):
        weights = plans.tree.players[player].legal * rng.random(plans.tables[player].legal.shape)
        return Policy(plans.tables[player], weights / weights.sum(1, keepdims=True))

    populations = [[make_policy(player) for _ in range(5)] for player in range(3)]
    table, call_count = Table.empty(3), 0
    for shape in [(1, 1, 1), (3, 1, 4), (4, 5, 4), (5, 5, 5)]:
        members = [own[:size] for own, size in zip(populations, shape, strict=True)]
        done = 0
        while done < 1:
            table, _, done = Exact().fill(table, Context(env, members, plans, rng))
            table, call_count = (
                Table(*storage.loads(storage.dumps(table), [], None)),
                call_count + 1,
            )
    stacks = plans(populations)
    for profile in itertools.product(range(5), repeat=3):
        expected = plans.tree.values([own[i] for own, i in zip(stacks, profile, strict=True)])
        np.testing.assert_allclose(table.payoffs[:, *profile], expected, atol=1e-14)
    assert call_count in {1: [125], 200: range(5, 126), 2**27: [4]}[max_work]


@pytest.mark.parametrize(
    "parts",
    [
        {"env": KuhnPoker(3), "metasolver": "ce", "eval_metasolver": "cce"},
        {"method": {"name": "sp_psro", "rounds": 1}},
        {
            "method": {"name": "sp_psro", "rounds": 2},
            "oracle": {**QUICK, "episodes": 1024},
            "payoffs": {"name": "sampled", "episodes": 256},
            "iterations": 1,
        },
        {
            "method": {"name": "league", "main_exploiters": 0, "league_exploiters": 1, "period": 1},
            "oracle": {**QUICK, "episodes": 512},
            "payoffs": {"name": "sampled", "episodes": 128},
            "iterations": 1,
        },
    ],
    ids=["exact_responses", "exact_hedge", "learned_hedge", "sampled_league"],
)
def test_a_state_restored_after_every_step_gives_the_same_run(parts, monkeypatch):
    monkeypatch.setattr(exact_table, "MAX_WORK", 4000)
    monkeypatch.setattr("psro.payoffs.CHUNK", 5)
    monkeypatch.setattr("psro.methods.trainer.CHUNK_STEPS", 256)
    parts = {"oracle": "exact", "iterations": 2, "quiet": True} | parts
    whole, record, events = psro.train("kuhn", **parts), Runner._record, []

    def record_and_restore(runner, event):
        record(runner, event)
        events.append(event)
        saved = storage.loads(storage.dumps(runner.method.save(runner.state)), [], None)
        runner.state = runner.method.restore(saved, set())

    monkeypatch.setattr("psro.methods.base.MAX_STEP_SECONDS", 0)
    monkeypatch.setattr(Runner, "_record", record_and_restore)
    split = psro.train("kuhn", **parts)
    assert len(events) > 2 * len(whole.metrics)
    assert untimed(split.metrics) == untimed(whole.metrics)
    assert fingerprint(split.mixture) == fingerprint(whole.mixture)


def train_with_solver(on_third_solve, **settings):
    """Runs iterations 0 to 2, and calls `on_third_solve` inside the meta-solve of the last."""
    calls = itertools.count(1)

    def solver(game, warm_start):
        if next(calls) == 3:
            on_third_solve()
        return Solution.product(game, game.counts)

    parts = {"oracle": "exact", "metasolver": solver, "iterations": 2, "out": "run"}
    return psro.train("rps", quiet=True, **parts, **settings)


def test_finished_work_is_saved_on_time_during_a_long_step(monkeypatch):
    is_due, is_saved, save = threading.Event(), threading.Event(), Folder.save

    def save_and_notify(directory, *arguments, **keywords):
        save(directory, *arguments, **keywords)
        if directory.saved_iterations == 2:
            is_saved.set()

    def wait_for_checkpoint():
        assert not is_saved.is_set()
        is_due.set()
        assert is_saved.wait(TIMEOUT)

    monkeypatch.setattr(Folder, "save", save_and_notify)
    monkeypatch.setattr(Runner, "_is_save_due", lambda runner, margin=0: is_due.is_set())
    assert len(train_with_solver(wait_for_checkpoint).metrics) == 3


def test_one_signal_ends_a_step_that_blocks(monkeypatch):
    def signal_and_block():
        signal.raise_signal(signal.SIGTERM)
        threading.Event().wait(TIMEOUT)

    monkeypatch.setattr(watchdog, "STEP_TIMEOUT", 0.01)
    with pytest.raises(psro.Interrupted, match="holds iteration 1") as interrupt:
        train_with_solver(signal_and_block)
    assert interrupt.value.status == 128 + signal.SIGTERM
    assert signal.set_wakeup_fd(-1) == -1


NATIVE_SOLVER = """
import hashlib, itertools, os, sys, threading
import psro
from psro.metasolvers import Solution
from psro.running import watchdog

calls = itertools.count(1)

def solver(game, warm_start):
    if next(calls) == 3:
        threading.Timer(0.2, os.kill, (os.getpid(), int(sys.argv[1]))).start()
        hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)  # many minutes in one native call
    return Solution.product(game, game.counts)

watchdog.STEP_TIMEOUT = watchdog.EXIT_TIMEOUT = 0.1
watchdog.allow_exit()
psro.train("rps", oracle="exact", metasolver=solver, out="run", quiet=True)
"""


def test_a_command_saves_and_exits_from_inside_native_code():
    command = [sys.executable, "-c", NATIVE_SOLVER, str(int(signal.SIGTERM))]
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, check=False)
    assert result.returncode == 128 + signal.SIGTERM
    assert result.stderr.endswith("psro resume run\n")
    assert len(Folder(Path("run")).read().iterations) >= 2
