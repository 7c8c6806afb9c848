import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import psro
from psro import config
from psro.envs import Simulation
from psro.metasolvers import CCE, AlphaRank
from psro.running.assembly import assemble

ALPHARANK = {"name": "alpharank", **vars(AlphaRank())}


def resolved(source, *words):
    tree = config.merge(config.read(source), config.parse_overrides(words))
    return assemble(config.check(tree), {}).config


@pytest.mark.parametrize("name", config.built_in())
def test_a_built_in_config_resolves_to_a_file_that_resolves_to_itself(name):
    first = resolved(name)
    Path("again.yaml").write_text(first.to_yaml())
    assert resolved("again.yaml") == first


def test_a_name_swaps_a_component_and_a_dotted_key_changes_one_setting():
    base = {"env": "kuhn_poker", "metasolver": {"name": "alpharank", "alpha": 1, "m": 5}}
    assert resolved(base, "metasolver.alpha=10").metasolver == ALPHARANK | {"alpha": 10, "m": 5}
    assert resolved(base, "metasolver.name=cce").metasolver == {"name": "cce", **vars(CCE())}
    for words in (
        ["metasolver=alpharank", "metasolver.alpha=10"],
        ["metasolver.alpha=10", "metasolver=alpharank"],
    ):
        assert resolved(base, *words).metasolver == ALPHARANK | {"alpha": 10}


def test_a_built_in_object_is_recorded_by_name():
    run = psro.train("rps", metasolver=AlphaRank(2.0), iterations=0, quiet=True)
    assert run.config.metasolver == ALPHARANK | {"alpha": 2}


@pytest.mark.parametrize(
    "text",
    [
        "env: kuhn_poker\noracle:\n  lr: 3e-4\nstop: {episodes: 2.4e6}\n",
        "\ufeff---\r\n# mine\r\nenv: {name: kuhn_poker}\r\n\r\n"
        "oracle.lr: 3E-4\r\nstop.episodes: 2_400_000",
        '{"env": "kuhn_poker", "oracle": {"lr": "3e-4"}, "stop": {"episodes": 2400000}}',
        "env: Kuhn_Poker\noracle: {name: PPO, lr: .0003}\nstop:\n  episodes: 24e5\ncheckpoint:\n",
    ],
)
def test_files_as_people_write_them(text):
    Path("c.yaml").write_text(text, newline="")
    assert resolved("c.yaml") == resolved(
        {"env": "kuhn_poker"}, "oracle.lr=0.0003", "stop.episodes=2400000"
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("ledcu", "unknown config 'ledcu'. Did you mean 'leduc'?"),
        ("gone.yaml", "no config file gone.yaml"),
        ("leduc iteration=3", "Did you mean 'iterations'?"),
        ("leduc iterations", "write key=value"),
        ("leduc iterations=many", "iterations should be a valid integer"),
        ("leduc iterations=2.5", "iterations should be a valid integer"),
        ("leduc iterations=true", "iterations must be a number"),
        ("leduc iterations=-1", "iterations should be greater than or equal to 0"),
        ("leduc iterations=[", "cannot read the value of iterations"),
        ("leduc stop.episode=3", "Did you mean 'stop.episodes'?"),
        ("leduc stop=3", "stop should be"),
        ("leduc env=leduc", "Did you mean 'leduc_poker'?"),
        ("leduc env=3", "env should be a name"),
        ("leduc env=null", "env"),
        ("leduc env.players=1", "players must be from 2 to 10"),
        (
            "leduc_psro env.players=3 metasolver.selection=entropy",
            "has 3 players; use selection=any",
        ),
        (
            "leduc_psro env=random_matrix env.zero_sum=false metasolver.selection=entropy",
            "not constant-sum",
        ),
        ("leduc env=random_matrix env.players=9", "the limit is 4,000,000"),
        ("leduc env=matrix", "env.payoffs is missing"),
        ("leduc env=gone.py:Game", "no file"),
        ("leduc env=gone.module:Game", "cannot import gone.module"),
        ("leduc env=psro.envs:Kuhn", "Did you mean 'psro.envs:KuhnPoker'?"),
        ("leduc env=psro.metasolvers:Nash", "it lacks num_players"),
        ("leduc metasolver=alpha_rank", "Did you mean 'alpharank'?"),
        ("leduc metasolver.alpha=1", "unknown key 'metasolver.alpha'"),
        ("leduc metasolver=alpharank metasolver.m=1", "m from 2"),
        ("leduc eval_metasolver.alpha=1", "eval_metasolver has no name"),
        (
            "leduc env.players=3 eval_metasolver=alpharank eval_metasolver.shared=true",
            "eval_metasolver does not fit",
        ),
        ("leduc oracle.learning_rate=1", "unknown key 'oracle.learning_rate'"),
        ("leduc oracle.lr=fast", "oracle.lr should be a valid number"),
        ("leduc oracle.lr=.nan", "oracle.lr should be"),
        ("leduc oracle.hidden=64", "oracle.hidden should be a valid list"),
        ("leduc oracle.lanes=1000", "must be a multiple of block"),
        ("leduc_exact oracle.ties=last", "'population', 'uniform', 'first' or 'welfare'"),
        ("leduc_exact iterations=null stop.episodes=10", "would never end"),
    ],
)
def test_bad_input_is_refused_before_any_compilation(words, message, cli, compilations):
    result = cli("train", *words.split())
    assert result.returncode == 2
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
    assert not compilations
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "env is missing"),
        (b"- env\n", "keys and values"),
        (b"12\n", "cannot read|keys and values"),
        (b"env: kuhn_poker\n\tseed: 1\n", "line 2"),
        (b"env: kuhn_poker\nseed: 1\nseed: 2\n", "duplicate key"),
        (b"env: !!python/object/apply:os.getcwd []\n", "line 1"),
        (b"env: ${oc.env:HOME}\n", r"cannot read \$\{oc.env:HOME\}"),
        ("env: kuhn_poker".encode("utf-16"), "save it as UTF-8"),
        (b"env: " + b"[" * 5000 + b"]" * 5000, "cannot read|nested"),
        (b"#" * 2**21, "larger than"),
    ],
    ids=range(10),
)
def test_bad_files_are_refused(content, message):
    Path("c.yaml").write_bytes(content)
    with pytest.raises(psro.InputError, match=message):
        psro.train("c.yaml")


def test_annotations_may_name_what_only_a_type_checker_imports():
    Path("lazy.py").write_text(
        "from psro.metasolvers import Solution\n"
        "def last(game: MetaGame, warm_start, copy: int = 1):\n"
        "    return Solution.product(game, [[0] * (n - 1) + [copy] for n in game.shape])\n"
        "def pay(actions: Ints, rng: Generator):\n"
        "    return actions + rng.random(2)\n"
    )
    run = psro.train("rps", "metasolver=lazy.py:last", iterations=1, quiet=True)
    assert run.mixture.marginals[0].tolist() == [0, 1]
    assert Simulation(runpy.run_path("lazy.py")["pay"], 2, 2)._seeded


def test_a_config_may_name_a_file_beside_it():
    Path("project").mkdir()
    Path("project/solver.py").write_text(
        "from psro.metasolvers import Solution\n"
        "def first(game, warm_start, copy: int = 1):\n"
        "    return Solution.product(game, [[copy] + [0] * (n - 1) for n in game.shape])\n"
    )
    Path("project/c.yaml").write_text(
        "{env: matrix_rps, oracle: exact, metasolver: 'solver.py:first'}"
    )
    run = psro.train("project/c.yaml", "metasolver.copy=3", iterations=2, quiet=True)
    assert run.config.metasolver == {"name": f"{Path.cwd()}/project/solver.py:first", "copy": 3}
    assert run.mixture.marginals[0].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("sys.argv = ['psro', '--help']; import psro.cli; psro.cli.main()", "jax"),
        ("sys.argv = ['psro', 'train', '--help']; import psro.cli; psro.cli.main()", "jax"),
        ("import psro.metasolvers", "jax"),
        ("import psro; psro.train('rps', quiet=True)", "rlax"),
    ],
)
def test_slow_libraries_load_only_when_needed(code, absent):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    result = subprocess.run(
        [sys.executable, "-c", f"{report}; {code}"], capture_output=True, text=True, check=True
    )
    assert "psro" in result.stderr.split()
    assert absent not in result.stderr.split()
