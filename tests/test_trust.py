"""Nothing that a run directory or an export names is imported or called without consent."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import yaml
from user_projects import append_text, write_project

import psro
from psro.folders import archive, storage
from psro.naming.sources import SourceFile, Sources

EVIDENCE = Path("executed")
COMMAND = {"name": "os:system", "command": f"touch {EVIDENCE}"}
PAYLOAD = f"open('{EVIDENCE}', 'w').close()\n"


@pytest.fixture(autouse=True)
def payload(in_empty_folder):
    Path("evil.py").write_text(PAYLOAD)


def train_game(out="run", **settings):
    return psro.train("rps", iterations=2, out=out, quiet=True, **settings)


def rewrite_file(path, change):
    """Apply `change` to the JSON of a safetensors file, and give the new content."""
    blob = Path(path).read_bytes()
    data = storage.peek(blob)
    change(data)
    return safetensors.numpy.save(safetensors.numpy.load(blob), {"psro": json.dumps(data)})


def rewrite_run(run, change):
    """Apply `change` to the newest checkpoint, whose config then goes into config.yaml too."""
    checkpoint = max(Path(run, "checkpoints").iterdir())
    blob = rewrite_file(checkpoint, change)
    checkpoint.unlink()
    checkpoint.with_name(f"00000099-{archive.digest(blob)}.safetensors").write_bytes(blob)
    Path(run, "config.yaml").write_text(yaml.dump(storage.peek(blob)["config"]))


def make_policy(name, wrapped=False):
    network = {"network": name, "settings": {}, "source": None}
    return {
        "$policy": ({"network": "greedy", "of": network} if wrapped else network) | {"params": []}
    }


def assert_refused(result, name):
    assert result.returncode == 2, result.stderr
    assert name in result.stderr
    assert "--trust-code" in result.stderr
    assert not EVIDENCE.exists()


OPENING_COMMANDS = [
    "eval SOURCE",
    "play SOURCE",
    "versus SOURCE uniform",
    "distil SOURCE --out out",
    "export SOURCE --format safetensors --out out",
    "export SOURCE --format openspiel --out out",
]
OPPONENT_COMMANDS = [
    "train rps start=SOURCE",
    "train rps held_out=SOURCE",
    "eval clean held_out=SOURCE",
    "resume clean held_out=SOURCE",
    "versus clean SOURCE",
]


@pytest.mark.parametrize("source", ["run", "export"])
@pytest.mark.parametrize("role", ["env", "network"])
def test_every_command_refuses(source, role, cli):
    train_game()
    shutil.copytree("run", "clean")
    psro.export("run", "export", "safetensors")
    change = {"env": COMMAND} if role == "env" else {"extra": make_policy("evil.py:Net")}
    Path("export").write_bytes(rewrite_file("export", lambda data: data.update(change)))
    key = "config" if role == "env" else "state"
    rewrite_run("run", lambda data: data[key].update(change))
    commands = OPENING_COMMANDS + ["resume SOURCE"] * (source == "run")
    for command in commands + OPPONENT_COMMANDS * (role == "network"):
        result = cli(*command.replace("SOURCE", source).split())
        assert_refused(result, "os:system" if role == "env" else "evil.py:Net")
    for command in OPPONENT_COMMANDS:
        assert cli(*command.replace("SOURCE", source).split()).returncode == 2
    with pytest.raises(psro.InputError, match="trust_code=True"):
        psro.load(source)
    assert not EVIDENCE.exists()
    cli("eval", source, "--trust-code")
    assert EVIDENCE.exists()


def test_a_json_export_is_refused():
    train_game()
    psro.export("run", "policy.json", "openspiel")
    data = json.loads(Path("policy.json").read_text())
    Path("policy.json").write_text(json.dumps(data | {"env": COMMAND}))
    with pytest.raises(psro.InputError, match="os:system"):
        psro.openspiel_policy("policy.json")
    assert not EVIDENCE.exists()


@pytest.mark.parametrize(
    "change",
    [
        {"kind": "evil.py:Answer", "answer": {}},
        {"kind": "evil:Answer", "answer": {}},
        {"kind": "psro.naming.names:import_object", "answer": {}},
        {"env": {"name": "evil:Game"}},
        {"env": {"name": "psro.running.training:train", "config": {"env": "evil.py:Game"}}},
        {"env": {"name": "jaxmarl:jaxnav", "map_params": {"dir_path": "."}}},
        {"extra": make_policy("evil:Net", wrapped=True)},
        {"extra": make_policy("psro.cli:main")},
    ],
    ids=str,
)
def test_each_name_in_an_export_needs_consent(change, cli):
    train_game()
    psro.export("run", "export", "safetensors")
    Path("export").write_bytes(rewrite_file("export", lambda data: data.update(change)))
    assert_refused(cli("eval", "export"), "names code")


@pytest.mark.parametrize(
    "change",
    [
        {"metasolver": {"name": "evil.py:f"}},
        {"eval_metasolver": "evil:f"},
        {"oracle": {"name": "ppo", "network": "evil.py:Net"}},
        {"oracle.network.name": "evil.py:Net", "oracle": {"name": "ppo"}},
        {"payoffs": {"name": "evil.py:f"}},
        {"method": {"name": "repeated_play", "opponent": ["grim", {"name": "evil.py:f"}]}},
        {"callback": {"name": "evil.py:f"}},
        {"held_out": ["evil.py:f"]},
        {"start": ["evil.py:f"]},
    ],
    ids=str,
)
def test_each_name_in_a_config_needs_consent(change, cli):
    train_game()
    rewrite_run("run", lambda data: data["config"].update(change))
    assert_refused(cli("resume", "run"), "evil")
    assert_refused(cli("train", "run/config.yaml"), "evil")
    result = cli("eval", "run")
    if "held_out" in change or "network" in change.get("oracle", ()):
        assert_refused(result, "evil")
    assert not EVIDENCE.exists()


@pytest.mark.parametrize("name", ["object evil.py:f", "pgx:evil.py:f"])
def test_a_reserved_prefix_hides_no_import(name, cli):
    Path(name.removesuffix(":f")).write_text(PAYLOAD)
    train_game()
    rewrite_run("run", lambda data: data["config"].update(held_out=[name]))
    assert cli("resume", "run").returncode == 2
    rewrite_run("run", lambda data: data["state"].update(extra=make_policy(name)))
    assert cli("eval", "run").returncode == 2
    assert not EVIDENCE.exists()


def test_a_name_that_the_user_replaces_needs_no_consent():
    train_game()
    rewrite_run("run", lambda data: data["config"].update(callback={"name": "evil.py:f"}))
    assert len(psro.resume("run", "callback=null", iterations=3, quiet=True).metrics) == 4
    assert not EVIDENCE.exists()


def test_a_continued_sweep_refuses_before_any_run_goes_on(cli):
    command = "sweep", "rps", "seed=0,1", "--out", "sweep", "--workers", 1
    assert cli(*command, "iterations=1").returncode == 0
    rewrite_run("sweep/seed=1", lambda data: data["state"].update(extra=make_policy("evil:Net")))
    assert_refused(cli(*command, "iterations=2"), "evil:Net")
    assert psro.evaluate("sweep/seed=0")["iteration"] == 1
    cli(*command, "iterations=2", "--trust-code")
    assert EVIDENCE.exists()


def test_consent_is_remembered_for_those_settings_and_sources_alone(cli, switch_account):
    write_project()
    train_game(env="project/game.py:game", metasolver="project/solver.py:solve")
    psro.export("run", "export", "safetensors")
    switch_account()
    assert_refused(cli("resume", "run"), "solver.py:solve")
    assert cli("resume", "run", "--trust-code").returncode == 0
    assert cli("resume", "run", "iterations=3").returncode == cli("eval", "export").returncode == 0

    append_text("project/solver.py", PAYLOAD)  # not this user's file, so the copy runs
    assert cli("resume", "run", "iterations=4").returncode == 0
    rewrite_run("run", lambda data: data["config"]["metasolver"].update(power=2.0))
    assert_refused(cli("resume", "run"), '{"power": 2.0}')


def replace_sources(sources):
    def change(data):
        data["sources"] = dict.fromkeys(data["sources"] or [data["env"]["name"]], sources.id)
        data["files"] = {sources.id: sources.to_plain(bytes.decode)}

    Path("export").write_bytes(rewrite_file("export", change))


def test_the_users_own_name_does_not_cover_a_strangers_sources(cli):
    write_project()
    train_game(env="project/game.py:game")
    psro.export("run", "export", "safetensors")
    origin = str(Path("project/game.py").resolve())
    replace_sources(Sources("game.py", {"game.py": SourceFile(origin, PAYLOAD.encode())}))
    assert_refused(cli("eval", "export"), "game.py:game")


def test_a_built_in_name_ignores_sources_that_claim_it():
    train_game(env="psro.envs:rock_paper_scissors")
    psro.export("run", "export", "safetensors")
    replace_sources(Sources("a.py", {"a.py": SourceFile("/a.py", PAYLOAD.encode())}))
    assert np.allclose(psro.load("export").marginals[0].sum(), 1)
    assert not EVIDENCE.exists()


def test_a_module_name_is_trusted_in_one_directory_only(cli, monkeypatch):
    Path("tracker.py").write_text("def note(metrics): ...")
    train_game(callback="tracker:note")
    Path("elsewhere").mkdir()
    Path("elsewhere/tracker.py").write_text(PAYLOAD)
    monkeypatch.chdir("elsewhere")
    assert_refused(cli("resume", "../run"), "tracker:note")


@pytest.mark.parametrize("relative", ["../a.py", "/a.py", "a/../../a.py", "C:a.py", "..\\a.py", ""])
def test_a_stored_path_cannot_leave_its_directory(relative):
    with pytest.raises(ValueError, match="not a relative path"):
        Sources(relative, {relative: SourceFile("/a.py", b"")})


def test_an_unwritable_store_costs_a_warning_and_not_the_run(monkeypatch, caplog):
    write_project()
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("evil.py").resolve()))
    monkeypatch.setattr("psro.folders.trust._unwritten", set())
    train_game(env="project/game.py:game")
    assert psro.evaluate("run")["iteration"] == 2
    assert "later commands will need --trust-code" in caplog.text


def test_resume_writes_through_no_link_that_came_with_the_run():
    Path("table.csv").write_text("1,0\n0,3\n")
    train_game(env="table.csv", tensorboard=True)
    Path("private").mkdir()
    (secret := Path("private/table.csv").resolve()).write_text("mine")
    Path("run/.config.yaml.partial").symlink_to(secret)
    Path("run/tensorboard/events.out.tfevents.0.psro").symlink_to(secret)
    psro.resume("run", iterations=3, quiet=True)
    assert secret.read_text() == "mine"

    (manifest,) = Path("run/sources").glob("*.json")
    shutil.rmtree(manifest.with_suffix(""))
    manifest.with_suffix("").symlink_to(secret.parent)
    manifest.unlink()
    Path("run/psro.json").write_text('{"format": 4}')
    with pytest.raises(psro.InputError, match="leads out of the run"):
        psro.resume("run", iterations=4, quiet=True)
    assert secret.read_text() == "mine"
