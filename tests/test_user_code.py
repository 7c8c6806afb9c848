"""A run and its exports are tied to the user's files that it was trained on."""

import json
import runpy
import shutil
import sys
from pathlib import Path

import pytest
from conftest import QUICK, fingerprint, metrics_of, untimed
from toys import Noisy
from user_projects import GAME, append_text, write_files, write_project

import psro
from psro.envs import MatrixGame
from psro.naming import names
from psro.naming.sources import SourceFile, Sources

GAME_NAME, SIMULATOR_NAME = "project/game.py:game", "project/simulator.py:Simulator"
SIMULATION = {"env": SIMULATOR_NAME, "oracle": QUICK, "metasolver": "last", "iterations": 0}


def train_game(env=GAME_NAME, out="run", **settings):
    return psro.train("rps", env=env, iterations=3, out=out, quiet=True, **settings)


def get_value(path, **options):
    return psro.evaluate(path, **options)["values"][0]


def test_two_games_with_a_rules_module_each_stay_apart():
    write_project("first", top=1)
    write_project("second", top=3)
    write_project("third", top=1, bottom=4)
    path_before = list(sys.path)
    games = [f"{name}/game.py:game" for name in ("first", "second", "third")]
    expected = pytest.approx([1 / 2, 3 / 4, 4 / 5])
    sweep = psro.sweep("rps", env=games, out="sweep", workers=1, quiet=True)
    assert [metrics_of(run.path)[-1]["values"][0] for run in sweep.runs] == expected
    assert [get_value(run.path) for run in sweep.runs] == expected
    assert sys.path == path_before
    assert "rules" not in sys.modules

    append_text("first/rules.py", "# a comment\n")
    psro.sweep("rps", env=games, iterations=11, out="sweep", workers=1, quiet=True)
    assert [len(metrics_of(path.parent)) for path in Path("sweep").glob("*/psro.json")] == [12] * 3


IMPORT_STYLES = {
    "statement": "import rules\ndef get(): return rules.TOP",
    "lazy": "def get():\n    from rules import TOP\n    return TOP",
    "relative": "from .rules import TOP\ndef get(): return TOP",
    "dotted": "import lib.deep.rules\ndef get(): return lib.deep.rules.TOP",
    "aliased": "import lib.deep.rules as deep\ndef get(): return deep.TOP",
    "importlib": "import importlib\ndef get(): return importlib.import_module('ru' + 'les').TOP",
    "sys_path": (
        "import os, sys\nsys.path.append(os.path.dirname(__file__) + '/../outside')\n"
        "def get():\n    import external\n    return external.TOP"
    ),
    "exec": ("import runpy\ndef get(): return runpy.run_path(__file__[:-7] + 'rules.py')['TOP']"),
}


@pytest.mark.parametrize("style", IMPORT_STYLES)
def test_every_style_of_import_is_isolated_and_copied(style):
    for top in (1, 2):
        helpers = ("src/rules.py", "src/lib/deep/rules.py", "outside/external.py")
        files = {"src/main.py": IMPORT_STYLES[style]} | dict.fromkeys(helpers, f"TOP = {top}")
        write_files(f"p{top}", files)
    paths = [names.make_absolute(f"p{top}/src/main.py:get") for top in (1, 2)]
    functions = list(map(names.import_object, paths))
    assert [function() for function in functions] == [1, 2]
    copies = {path: names.get_sources(path) for path in paths}
    assert all(len(sources.files) == 2 for sources in copies.values())
    for top in (1, 2):
        shutil.rmtree(f"p{top}")
    with names.use_copies(copies):
        assert [names.import_object(path)() for path in paths] == [1, 2]


def test_components_of_one_directory_share_their_modules():
    write_files(".", {"a.py": "class A: ...", "b.py": "from a import A", "chex.py": "import chex"})
    assert names.import_object("a.py:A") is names.import_object("b.py:A")
    assert names.import_object("a:A") is names.import_object("a.py:A")
    assert names.import_object("chex.py:chex") is sys.modules["chex"]


def test_an_importable_module_is_shared_with_the_script_until_it_is_edited(monkeypatch):
    write_files("src", {"my_package/__init__.py": "", "my_package/top.py": "TOP = 1"})
    write_files("src", {"my_package/game.py": "from my_package.top import TOP\nclass Game: ..."})
    monkeypatch.syspath_prepend("src")
    from my_package.game import Game

    assert names.import_object("my_package.game:Game") is Game
    assert len(names.get_sources("my_package.game:Game").files) == 3
    Path("src/my_package/top.py").write_text("TOP = 2")
    assert names.import_object("my_package.game:TOP") == 2


@pytest.mark.parametrize(
    ("file", "text"),
    [("rules.py", "TOP = 3"), ("helpers/unit.py", "UNIT = 3"), ("data/bottom.json", "3")],
)
def test_an_edit_of_any_file_blocks_the_resume_and_leaves_eval_on_the_old_rules(file, text):
    write_project()
    train_game()
    Path("project", file).write_text(text)
    with pytest.raises(psro.InputError, match=f"{file} has changed"):
        psro.resume("run", iterations=4)
    assert get_value("run") == pytest.approx(1 / 2)
    assert get_value(train_game(out="new").path) == pytest.approx(3 / 4)


DATA_STYLES = {
    "working_directory": "int(open('project/top.txt').read())",
    "parent": "int((HERE.parent / 'top.txt').read_text())",
    "helper": "__import__('reader').read(HERE / 'top.txt')",
    "resources": "int((resources.files('pkg') / 'top.txt').read_text())",
    "pkgutil": "int(__import__('pkgutil').get_data('pkg', 'top.txt'))",
    "pickle": "__import__('pickle').loads(b'cpkg.rules\\nTOP\\n.')",
}


@pytest.mark.parametrize("style", DATA_STYLES)
def test_an_export_carries_the_data_however_the_game_finds_it(style, monkeypatch, caplog):
    header = "import sys\nfrom importlib import resources\n"
    header += "from pathlib import Path\nHERE = Path(__file__).parent\n"
    header += "sys.path.insert(0, str(HERE.parent / 'lib'))\nfrom psro.envs import MatrixGame\n"
    game = f"{header}def game():\n    return MatrixGame([[{DATA_STYLES[style]}, 0], [0, 1]])"
    files = dict.fromkeys(["top.txt", "project/top.txt", "project/pkg/top.txt"], "3")
    files |= {"project/pkg/__init__.py": "", "project/pkg/rules.py": "TOP = 3"}
    files |= {"project/game.py": game, "lib/reader.py": "read = lambda x: int(x.read_text())"}
    write_files("home", files)
    with monkeypatch.context() as patch:
        patch.chdir("home")
        train_game(out="../run")
    psro.export("run", "export", "safetensors")
    shutil.rmtree("home")
    assert get_value("export") == pytest.approx(3 / 4)
    assert not caplog.messages
    assert "pkg" not in sys.modules


def test_a_copy_never_reads_an_edited_original():
    write_project(".")
    Path("game.py").write_text(GAME.replace("Path(__file__).parent", f"Path('{Path.cwd()}')"))
    train_game("game.py:game")
    Path("data/bottom.json").write_text("3")
    with pytest.raises(psro.InputError, match=r"bottom\.json has changed since the run"):
        psro.load("run")


def test_an_export_that_lacks_a_file_says_so(caplog):
    write_project()
    append_text("project/game.py", "(Path(__file__).parent / '.hidden').read_text()")
    Path("project/.hidden").touch()
    psro.export(train_game().path, "export", "safetensors")
    assert "does not work alone" in caplog.text


def test_a_copy_imports_nothing_from_the_shared_temporary_directory(monkeypatch):
    write_project()
    climb = "import sys, pathlib\nsys.path.insert(0, str(pathlib.Path(__file__).parents[1]))\n"
    Path("project/game.py").write_text(f"{climb}import numpy\n{GAME}")
    train_game()
    shutil.rmtree("project")
    write_files("shared", {"numpy.py": "raise RuntimeError"})
    monkeypatch.setattr("tempfile.tempdir", str(Path("shared").resolve()))
    assert get_value("run") == 1 / 2


def test_a_script_that_defines_its_game_keeps_its_own_files_out_of_the_run():
    script = """
from psro.envs import MatrixGame
def game(): return MatrixGame([[1, 0], [0, 1]])
if __name__ == "__main__":
    import psro
    for out in ("first", "second"):
        psro.train("rps", env=f"{__file__}:game", iterations=1, out=out, quiet=True)
        open("key.txt").close()
        psro.resume(out, iterations=2, quiet=True)
"""
    write_files(".", {"script.py": script, "key.txt": "secret"})
    runpy.run_path(str(Path("script.py").resolve()), run_name="__main__")
    assert [path.name for path in Path("second/sources").glob("*/*")] == ["script.py"]


def test_a_module_that_the_script_imported_first_is_checked_against_its_files(monkeypatch):
    text = "from pathlib import Path\nfrom psro.envs import MatrixGame\n"
    text += "TOP = int(Path(__file__).with_name('top.txt').read_text())\n"
    text += "def game(): return MatrixGame([[TOP, 0], [0, 1]])\n"
    write_files("src", {"early_game.py": text, "top.txt": "3"})
    monkeypatch.syspath_prepend("src")
    import early_game

    psro.export(train_game("early_game:game").path, "export", "safetensors")
    early_game.TOP = 2
    with pytest.raises(psro.InputError, match="differs in this process"):
        train_game("early_game:game", out="refused")
    shutil.rmtree("src")
    assert get_value("export") == pytest.approx(3 / 4)


def test_a_missing_callback_is_named_as_missing():
    write_files(".", {"tracker.py": "def note(metrics): ..."})
    train_game("matrix_rps", callback="tracker.py:note")
    Path("tracker.py").unlink()
    with pytest.raises(psro.InputError, match="as its callback, and has no copy"):
        psro.resume("run")


def test_comments_docstrings_and_formatting_are_no_edit():
    write_project()
    train_game()
    Path("project/game.py").write_text(
        '"""A game."""\n' + GAME.replace("[0, bottom]", "[0,bottom]")
    )
    append_text("project/rules.py", "\n# The top left payoff.\r\n")
    append_text("project/unrelated.py", "x = 1")
    assert psro.resume("run", iterations=4, quiet=True).metrics[-1]["values"][0] == 1 / 2
    assert get_value("run") == 1 / 2


def test_a_docstring_that_the_code_reads_is_data():
    def get_fingerprint(text):
        return Sources("a.py", {"a.py": SourceFile("/a.py", text.encode())}).fingerprint

    assert not get_fingerprint('"#."\nMAP = __doc__').matches(
        get_fingerprint('".#"\nMAP = __doc__')
    )


def test_only_the_files_that_the_game_reads_are_copied():
    write_project()
    extra = "root = Path(__file__).parent\n(root / '.env').read_text()\n"
    append_text("project/game.py", extra + "(root / 'log.txt').open('a+').close()\n")
    write_files("project", {".env": "KEY=1", "tracker.py": "KEY = 1\ndef note(metrics): ..."})
    train_game(callback="project/tracker.py:note")
    (manifest,) = Path("run/sources").glob("*.json")
    helpers = [f"helpers/{name}.py" for name in ("__init__", "scale", "unit")]
    expected = {"game.py", "rules.py", "data/bottom.json", *helpers}
    assert set(json.loads(manifest.read_text())["origins"]) == expected


def test_a_game_with_no_tree_is_tied_to_its_helper():
    write_project()
    psro.train(SIMULATION, out="run", quiet=True)
    Path("project/rules.py").write_text("TOP = 100")
    with pytest.raises(psro.InputError, match=r"rules\.py has changed"):
        psro.resume("run", iterations=1)
    with pytest.raises(psro.InputError, match=r"rules\.py differs"):
        psro.resume("run", env=shutil.copytree("project", "other") + "/simulator.py:Simulator")
    assert psro.load("run").play(4096).mean[0] == pytest.approx(0.5, abs=0.05)


def test_random_play_notices_a_change_outside_the_recorded_files(monkeypatch):
    write_project(top="int(__import__('os').environ['TOP'])")
    monkeypatch.setenv("TOP", "1")
    psro.train(SIMULATION, out="run", quiet=True)
    monkeypatch.setenv("TOP", "2")
    append_text("project/rules.py", "# so that this process imports it again")
    for attempt in (psro.load, psro.resume):
        with pytest.raises(psro.InputError, match="other observations or rewards"):
            attempt("run")


def test_a_project_may_move_or_vanish():
    write_project()
    train_game()
    Path("project").rename("moved")
    psro.resume("run", iterations=4, quiet=True)
    psro.resume("run", env="moved/game.py:game", quiet=True)
    shutil.rmtree("moved")
    Path("run").rename("other")
    assert psro.resume("other", iterations=5, quiet=True).metrics[-1]["values"][0] == 1 / 2
    assert get_value("other") == 1 / 2


def test_a_damaged_copy_is_replaced_by_the_original_or_refused():
    write_project()
    train_game()
    append_text(next(Path("run/sources").glob("*/rules.py")), "TOP = 3")
    assert get_value("run") == 1 / 2
    shutil.rmtree("project")
    with pytest.raises(psro.InputError, match="not the copy of the code that this run made"):
        psro.load("run")


@pytest.mark.parametrize("remove", [Path.unlink, lambda path: path.write_text("9,1\n2,3\n")])
def test_an_export_carries_its_table(remove, switch_account):
    Path("table.csv").write_text("1,0\n0,3\n")
    train_game("table.csv")
    psro.export("run", "policy.safetensors", "safetensors")
    psro.export("run", "policy.json", "openspiel")
    remove(Path("table.csv"))
    switch_account()
    for path in ("run", "policy.safetensors"):
        metrics = psro.evaluate(path)
        assert (metrics["values"][0], metrics["exploitability"]) == pytest.approx((3 / 4, 0))
    assert psro.openspiel_policy("policy.json").game.row_utilities().tolist() == [[1, 0], [0, 3]]


def test_start_held_out_and_versus_refuse_a_run_of_another_game():
    write_project()
    write_project("other", top=2)
    train_game()
    psro.train(SIMULATION, out="simulation", quiet=True)
    train_game("other/game.py:game", out="second")
    psro.export("run", "policy.safetensors", "safetensors")
    for source in ("run", "policy.safetensors"):
        for key in ("start", "held_out"):
            with pytest.raises(psro.InputError, match="trained on other rules"):
                train_game("other/game.py:game", out="refused", **{key: source})
        with pytest.raises(psro.InputError, match="trained on other rules"):
            psro.versus(["second", source])
    with pytest.raises(psro.InputError, match="trained on other rules"):
        psro.train(SIMULATION, env="other/simulator.py:Simulator", start="simulation")
    assert not Path("refused").exists()

    append_text("project/game.py", "def describe(): ...")
    assert train_game(out="next", held_out="run").metrics[-1]["held_out_values"]


def test_tables_and_objects_of_other_games_are_refused_too():
    class Mine(MatrixGame):
        pass

    class Scaled(Noisy):
        scale = 1

        def step(self, *arguments):
            step = super().step(*arguments)
            return step._replace(rewards=self.scale * step.rewards)

    write_files(".", {"a.csv": "1,0\n0,3\n", "b.csv": "3,0\n0,1\n"})
    objects = Mine([[1, 0], [0, 3]]), Mine([[1, 0], [0, 2]])
    for index, (first, second) in enumerate([("a.csv", "b.csv"), objects]):
        run = train_game(first, out=f"run{index}")
        train_game(first, out=f"same{index}", start=run.path)
        with pytest.raises(psro.InputError, match="trained on other rules"):
            train_game(second, out="refused", start=run.path)
    psro.train(SIMULATION, env=Scaled(), out="run", quiet=True)
    Scaled.scale = 2
    subclass = type("Scaled", (Scaled,), {"__qualname__": Scaled.__qualname__})
    with pytest.raises(psro.InputError, match="other observations or rewards"):
        psro.resume("run", env=subclass())


def test_an_edited_solver_takes_effect_and_is_recorded():
    write_project()
    train_game(metasolver="project/solver.py:solve")
    append_text("project/solver.py", "# a comment\n")
    psro.resume("run", quiet=True)
    assert not Path("run/changes.jsonl").exists()
    Path("project/solver.py").write_text("from psro.metasolvers import Nash\nsolve = None\n")
    append_text("project/solver.py", "def solve(game, _, power=1.0): return Nash()(game, None)")
    assert psro.resume("run", iterations=4, quiet=True).metrics[-1]["exploitability"] < 1e-9
    assert "metasolver.source" in json.loads(Path("run/changes.jsonl").read_text())["changes"]


def test_a_project_trains_resumes_and_opens_on_another_account(cli, switch_account):
    write_project()
    network = {"name": "project/network.py:Net", "width": 3}
    config = SIMULATION | {"oracle": QUICK | {"hidden": [64, 64], "network": network}}
    psro.train(config, iterations=3, out="whole", quiet=True)
    psro.train(config, iterations=1, out="run", quiet=True)
    assert cli("resume", "run", "iterations=2").returncode == 0
    assert cli("export", "run", "--format", "safetensors", "--out", "export").returncode == 0
    expected = fingerprint(psro.load("whole"))

    shutil.rmtree("project")
    switch_account()
    refusal = cli("eval", "export", "--no-lower-bound")
    assert refusal.returncode == 2
    assert all(x in refusal.stderr for x in ("rules.py", "activation.py", '{"width": 3}'))
    result = cli("eval", "export", "--no-lower-bound", "--json", "--trust-code")
    assert json.loads(result.stdout)["values_estimate"][0] > 0.9
    assert cli("resume", "run", "iterations=3", "--trust-code").returncode == 0
    assert untimed(metrics_of(Path("run"))) == untimed(metrics_of(Path("whole")))
    assert fingerprint(psro.load("run")) == expected


def test_a_standalone_methods_answer_class_travels_with_it(switch_account):
    write_project(top=5)
    config = {"env": "matrix_rps", "method": "project/standalone.py:Counting", "iterations": 2}
    psro.train(config, out="run", quiet=True)
    shutil.rmtree("project")
    psro.resume("run", iterations=3, quiet=True)
    psro.export("run", "export", "safetensors")
    assert [psro.evaluate(path)["score"] for path in ("run", "export")] == [15, 15]
    assert psro.evaluate("run", 1)["score"] == 5
    switch_account()
    with pytest.raises(psro.InputError, match=r"kind: .*standalone\.py:Count"):
        psro.load("export")
    assert psro.load("export", trust_code=True).evaluate() == {"score": 15}
