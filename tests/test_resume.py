import contextlib
import errno
import gc
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import PSRO, QUICK, fingerprint, metrics_of, untimed

import psro
from psro import payoffs
from psro.envs import KuhnPoker, MatrixGame
from psro.folders.folder import Folder
from psro.metasolvers import Solution
from psro.methods.psro import PSRO as Method
from psro.oracles import Policy

KUHN = {"env": "kuhn_poker", "oracle": QUICK, "iterations": 4}
RUN = Path("run")


def train(config=KUHN, *words, out=RUN, **settings):
    return psro.train(config, *words, out=out, quiet=True, **settings)


def resume(*words, **settings):
    return psro.resume(RUN, *words, quiet=True, **settings)


def assert_same(folder, other):
    assert untimed(metrics_of(folder)) == untimed(metrics_of(other))
    assert fingerprint(psro.load(folder)) == fingerprint(psro.load(other))


def newest(kind):
    return max((RUN / kind).glob("*.safetensors"))


def contents():
    return {path: path.read_bytes() for path in RUN.rglob("*") if path.is_file()}


def launch(*words):
    return subprocess.Popen(
        [*PSRO, *words], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )


def wait_for(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.002)


def lines():
    path = RUN / "metrics.jsonl"
    return path.read_bytes().count(b"\n") if path.exists() else 0


@pytest.mark.parametrize(
    "parts",
    [
        {"metasolver": "nash", "oracle": "exact", "env": "leduc_poker"},
        {"metasolver": "cce", "eval_metasolver": "nash", "payoffs": "sampled"},
        {"metasolver": "ce", "oracle": "exact", "env": KuhnPoker(3)},
        {"metasolver": "alpharank"},
    ],
    ids=lambda parts: parts["metasolver"],
)
def test_an_extended_run_equals_a_longer_one(parts):
    train(out="whole", iterations=12, **parts)
    train(iterations=0, **parts)
    for iterations in (1, 7, 12):
        resume(iterations=iterations)
    assert_same(RUN, Path("whole"))


def test_a_run_stopped_after_every_step_equals_an_unbroken_one(monkeypatch):
    monkeypatch.setattr(payoffs, "CHUNK", 30)
    config = {**KUHN, "metasolver": "ce", "payoffs": "sampled", "iterations": 2}
    config["oracle"] = {**QUICK, "episodes": 768}
    train(config, out="whole")
    step, stops = Method.step, []

    def step_then_signal(method, state):
        result = step(method, state)
        stops.append(getattr(result[1], "activity", "iteration"))
        signal.raise_signal(signal.SIGTERM)
        return result

    monkeypatch.setattr(Method, "step", step_then_signal)
    with pytest.raises(psro.Interrupted):
        train(config)
    while lines() < 3:
        with contextlib.suppress(psro.Interrupted):
            resume()
    assert set(stops) == {"responses", "payoffs", "iteration"}
    assert_same(RUN, Path("whole"))


def test_death_at_any_point_of_any_write_loses_nothing(monkeypatch):
    config = {"env": "matrix_rps", "oracle": "exact", "metasolver": "last", "iterations": 2}
    config["checkpoint"] = {"seconds": 0}
    tree, fsync, calls = psro.envs.compile_tree(psro.envs.rock_paper_scissors()), os.fsync, []
    monkeypatch.setattr("psro.running.sharing.tree", lambda env: tree)

    def photograph(descriptor):
        # A copy at each sync, before and after each rename, is what SIGKILL would leave then.
        fsync(descriptor)
        calls.append(shutil.copytree("whole", f"copy{len(calls)}"))

    monkeypatch.setattr(os, "fsync", photograph)
    train(config, out="whole")
    monkeypatch.setattr(os, "fsync", fsync)
    assert len(calls) == 16
    for copy in map(Path, calls):
        if (copy / "config.yaml").exists():
            psro.resume(copy, quiet=True)
        else:
            train(config, out=copy)
        assert_same(copy, Path("whole"))


def test_sigkill_then_resume_equals_an_unbroken_run():
    config = {**KUHN, "oracle": {**QUICK, "episodes": 8192}, "iterations": 11}
    Path("c.yaml").write_text(json.dumps({**config, "checkpoint": {"seconds": 0.02}}))
    rng, command = np.random.default_rng(0), ["train", "c.yaml", "--out", "run"]
    for reached in (1, 4, 9):
        with launch(*command) as process:
            wait_for(lambda reached=reached: lines() >= reached, process)
            time.sleep(rng.random() * 0.03)
            process.kill()
        assert process.returncode == -signal.SIGKILL
        command = ["resume", "run"]
    resume()
    train(config, out="whole")
    assert_same(RUN, Path("whole"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_keeps_the_work_inside_a_long_response(number):
    seconds = 0.2 if number == signal.SIGKILL else 5
    oracle = json.dumps({**QUICK, "episodes": 10**11})

    def training():
        with contextlib.suppress(psro.InputError, psro.RunError):
            return (saved := Folder(RUN).read()) and saved.state["spent"][0]

    with launch(
        "train", "kuhn", f"oracle={oracle}", f"checkpoint.seconds={seconds}", "--out", "run"
    ) as process:
        wait_for(training, process)
        before = training() if number != signal.SIGKILL else 0
        time.sleep(0.5)
        with pytest.raises(psro.InputError, match="another process"):
            resume()
        process.send_signal(number)
        message = process.communicate()[1]
    assert training() > before
    if number != signal.SIGKILL:
        assert process.returncode == 128 + number
        assert message.endswith("psro resume run\n")
        assert "Traceback" not in message


def test_a_full_disk_leaves_the_previous_checkpoint(monkeypatch):
    train(out="whole")
    train(iterations=2)
    fsync = os.fsync

    def full(descriptor):
        if lines() == 5:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(
            psro.RunError, match=r"No space left.*\n.*usable, and holds iteration 2"
        ):
            resume(iterations=4)
    assert not list(RUN.rglob("*.partial"))
    assert psro.evaluate(RUN)["iteration"] == 2
    resume()
    assert_same(RUN, Path("whole"))


@pytest.mark.parametrize("kind", ["checkpoints", "history"])
@pytest.mark.parametrize(
    "damage",
    [lambda b: b[: len(b) // 2], lambda b: b[:-1] + bytes([b[-1] ^ 1])],
    ids=["cut", "bit"],
)
def test_a_damaged_newest_checkpoint_falls_back_and_says_so(kind, damage, caplog):
    train(out="whole")
    train(iterations=2)
    resume(iterations=4)
    newest(kind).write_bytes(damage(newest(kind).read_bytes()))
    assert psro.evaluate(RUN)["iteration"] == 2
    assert "is damaged). Using the previous one, from iteration 2" in caplog.text
    resume()
    assert_same(RUN, Path("whole"))
    assert len(list((RUN / "checkpoints").iterdir())) == 2


@pytest.mark.parametrize("ruin", [Path.unlink, lambda path: path.write_bytes(b"")])
def test_a_run_with_no_usable_checkpoint_is_left_alone(ruin):
    train()
    for path in (RUN / "checkpoints").iterdir():
        ruin(path)
    before = contents()
    with pytest.raises(psro.RunError, match="no checkpoint can be used"):
        resume()
    assert contents() == before


def test_a_run_lets_go_of_the_policies_that_it_has_saved_and_dropped(request):
    def count(line):
        gc.collect()
        alive.append(sum(isinstance(x, Policy) for x in gc.get_objects()))

    gc.freeze()  # or each count would walk all that earlier tests have left
    request.addfinalizer(gc.unfreeze)
    alive, often = [], {"seconds": 1e-3}
    run = psro.train("kuhn_ed", iterations=4, checkpoint=often, callback=count, quiet=True)
    assert alive[4] == alive[2]
    earlier = [psro.evaluate(run.path, line["iteration"])["nash_conv"] for line in run.metrics]
    assert earlier == pytest.approx([line["nash_conv"] for line in run.metrics])


def test_train_never_overwrites():
    train()
    before = contents()
    with pytest.raises(psro.InputError, match="psro resume run"):
        train()
    assert contents() == before
    Path("config.yaml").write_text("mine")
    with pytest.raises(psro.InputError, match="overwrite"):
        train(out=".")
    assert [psro.train("rps", quiet=True).path.name for _ in range(2)] == ["rps", "rps-2"]


def test_a_newer_format_is_refused():
    train()
    (RUN / "psro.json").write_text('{"format": 99}')
    for attempt in (resume, lambda: psro.load(RUN)):
        with pytest.raises(psro.InputError, match=r"format 99.*upgrade psro"):
            attempt()


def test_a_moved_folder_goes_on():
    train(out="whole")
    train(iterations=2, out="a/b c")
    Path("a/b c").rename(RUN)
    resume(iterations=4)
    assert_same(RUN, Path("whole"))


@pytest.mark.parametrize(
    "change", ["env=leduc_poker", "env.players=3", "seed=1", "payoffs=sampled"]
)
def test_a_change_that_would_invalidate_the_table_is_refused(change):
    train(metasolver="cce")
    before = contents()
    with pytest.raises(psro.InputError, match=f"cannot change {change.split('=')[0]}"):
        resume(change, iterations=9)
    assert contents() == before


def test_an_edited_config_file_is_a_change_like_any_other():
    train(metasolver="cce")
    config = RUN / "config.yaml"
    config.write_text(config.read_text().replace("players: 2", "players: 3"))
    with pytest.raises(psro.InputError, match=r"cannot change env\.players"):
        resume()


def test_solvers_and_oracles_may_change_and_the_folder_records_it():
    train(iterations=2)
    resume("metasolver=last", "oracle=exact", iterations=3)
    assert psro.load(RUN).marginals[0].max() == 1
    run = resume(oracle=QUICK, metasolver="nash", iterations=5)
    assert [line["episodes"] // 8192 for line in run.metrics] == [0, 1, 2, 2, 3, 4]
    first, second = map(json.loads, (RUN / "changes.jsonl").read_text().splitlines())
    assert (first["iteration"], second["iteration"]) == (3, 4)
    assert [end["name"] for end in first["changes"]["metasolver"].values()] == ["nash", "last"]
    assert psro.config.read(RUN / "config.yaml")["iterations"] == 5


def test_a_changed_solver_guides_the_very_next_responses():
    train("leduc_exact", iterations=5)
    resume("metasolver=last", iterations=6)
    mixture = psro.load(RUN, iteration=5)
    latest = psro.Mixture(mixture.env, mixture.populations, [np.eye(6)[5]] * 2)
    assert sum(metrics_of(RUN)[6]["response_gain"]) == pytest.approx(latest.evaluate()["nash_conv"])


def test_episodes_of_an_abandoned_response_still_count():
    train(KUHN, "stop.seconds=1.5", oracle={**QUICK, "episodes": 10**11})
    spent = Folder(RUN).read().state["spent"][0]
    run = resume("stop.seconds=null", "oracle.episodes=4096", iterations=1)
    assert run.metrics[1]["episodes"] == spent + 8192 > 8192


def test_objects_must_be_passed_again():
    def solver(game, warm_start):
        return Solution.product(game, game.counts)

    env = MatrixGame([[1, 0], [0, 2]])
    train("rps", env=env, metasolver=solver, iterations=2)
    with pytest.raises(psro.InputError, match="pass it again"):
        resume(iterations=3)
    assert len(resume(metasolver=solver, iterations=3).metrics) == 4


def test_a_different_game_object_is_refused():
    class Mine(MatrixGame):
        pass

    train("rps", env=Mine([[1, 0], [0, 2]]), iterations=2)
    with pytest.raises(psro.InputError, match="not the game"):
        resume(env=Mine([[1, 0], [0, 3]]), iterations=3)
    assert len(resume(env=Mine([[1, 0], [0, 2]]), iterations=3).metrics) == 4


def test_a_game_file_is_hashed_and_kept():
    source = "from psro.envs import MatrixGame as M\ndef game(x=2.0): return M([[1, 0], [0, x]])\n"
    Path("mine.py").write_text(source)
    value = train("rps", "env=mine.py:game").metrics[-1]["values"][0]
    assert value == pytest.approx(2 / 3)
    Path("mine.py").write_text(source.replace("[1, 0]", "[5, 0]"))
    with pytest.raises(psro.InputError, match="not the game"):
        resume(iterations=11)
    assert psro.evaluate(RUN)["values"][0] == value
    Path("mine.py").unlink()
    resume(iterations=11)
    shutil.move(RUN, "moved")
    assert psro.resume("moved", iterations=12, quiet=True).metrics[-1]["values"][0] == value
