"""Every example in the manual and in the help pages, and every link."""

import re
import runpy
import shlex
import subprocess
import sys
import warnings
from pathlib import Path

import jsonschema
import pytest
import typer
import yaml

from psro import components, config
from psro.cli import app
from psro.cli.schema import config_schema
from psro.naming import names
from psro.oracles.dqn import DQN
from psro.oracles.ppo import PPO

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GROUP = typer.main.get_command(app)
FENCE = r"```(\w*)\n(.*?)```"
QUICK = ("list", "schema", "completion", "check", "solve", "rate", "eval", "export")
QUICK_ITERATIONS = 20

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return [text for kind, text in re.findall(FENCE, page.read_text(), re.S) if kind == language]


def commands(script):
    """The words after `psro` in each line that starts with it, up to any pipe or redirection."""
    for line in script.replace("\\\n", " ").splitlines():
        if found := re.match(
            r"(?:\w+=\S+ |scripts/run |eval \"\$\()*psro (.*?)(?: [|>&].*|\)\" .*)?$", line
        ):
            yield shlex.split(found[1], comments=True)


def at_hand(name):
    """An example may name a file that only its reader has."""
    path = names.python_file(name) or names.table_file(name)
    return not path or path.exists()


def checked(*layers):
    """A config whose keys, names and settings are all known."""
    found = config.check(config.merge(*layers))
    for key in config.SECTIONS:
        if (section := getattr(found, key)) and at_hand(section["name"]):
            components.resolve(key, section)
    return found


def parse(words):
    """Checks a command without running it. Says whether it could be run, and quickly."""
    if "--help" in words:
        return True
    name, *rest = words
    given = GROUP.commands[name].make_context(name, rest.copy()).params
    pairs = [word.split("=", 1) for word in rest if re.match(r"[\w.]+=", word)]
    if name == "sweep":
        choices = {key: re.split(r",(?![^\[({]*[])}])", text) for key, text in pairs}
        for turn in range(max(map(len, choices.values()), default=1)):
            parse(["train", rest[0], *(f"{k}={x[turn % len(x)]}" for k, x in choices.items())])
        return False
    overrides = config.parse_overrides(map("=".join, pairs))
    if name == "train":
        if not at_hand(given["config"]):
            return False
        run = checked(config.read(given["config"]), overrides)
        light = run.oracle["name"] == "exact" or names.python_file(run.method["name"])
        named = [section["name"] for key in config.SECTIONS if (section := getattr(run, key))]
        short = run.iterations in range(QUICK_ITERATIONS + 1)
        return light and short and all(at_hand(x) and not names.peer_game(x) for x in named)
    if name in ("resume", "eval"):
        config.check(config.merge({"env": "kuhn_poker"}, overrides))
    if name == "resume":
        return Path(rest[0]).exists() and overrides.get("iterations") in range(QUICK_ITERATIONS + 1)
    if name == "check":
        return at_hand(rest[0]) and not names.peer_game(rest[0])
    reads = given.get("folder") or given.get("file")
    return name in QUICK and not (name == "eval" and overrides) and Path(reads or ".").exists()


@each_page
def test_the_examples_run(page, cli, caplog, capsys, monkeypatch):
    """The Python as one script, and then the commands, among the files that the page gives."""
    monkeypatch.setattr(sys, "path", [*sys.path, str(Path.cwd())])  # as `python page.py` has
    for name, _, text in re.findall(rf"as `([\w.]+)`[.:]\n\n{FENCE}", page.read_text(), re.S):
        Path(name).write_text(text)
    Path("page.py").write_text("\n".join(blocks(page, "python")))
    with warnings.catch_warnings(record=True) as shown:
        for hidden in (DeprecationWarning, PendingDeprecationWarning, ResourceWarning):
            warnings.simplefilter("ignore", hidden)  # as Python does
        runpy.run_path("page.py", run_name="__main__")
    assert (capsys.readouterr().err, caplog.messages, [str(w.message) for w in shown]) == (
        "",
        [],
        [],
    )

    for script in blocks(page, "sh"):
        subprocess.run(["bash", "-n"], input=script, text=True, check=True)
        for words in commands(script):
            if parse(words):
                result = cli(*words)
                assert result.returncode == 0, (words, result.stderr)
    assert not [message for message in caplog.messages if "failed" in message]

    for text in blocks(page, "yaml"):
        Path("page.yaml").write_text(text)
        keys = config.read("page.yaml")
        checked({"env": "kuhn_poker"}, keys)
        jsonschema.Draft7Validator(config_schema()).validate(keys)


@pytest.mark.parametrize("name", GROUP.commands)
def test_the_help_of_a_command_has_examples_that_parse(name, cli):
    shown = cli(name, "--help").stdout.partition("\nExamples:\n")[2]
    examples = list(commands("\n".join(map(str.strip, shown.splitlines()))))
    assert name in [words[0] for words in examples]
    for words in examples:
        parse(words)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("psro train leduc --output x", "No such option"),
        ("A=1 scripts/run psro train leduc oracle.rate=1 | head", "oracle.rate"),
        ("psro resume runs/x iteration=3  # more", "iteration"),
        ("psro export runs/x --out y", "[Mm]issing"),
    ],
)
def test_a_wrong_example_would_be_noticed(line, message):
    with pytest.raises(Exception, match=message):
        parse(*commands(line))


def prose(page):
    return re.sub(FENCE, "", page.read_text(), flags=re.S)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@each_page
def test_the_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
        path = page.parent / target if target else page
        assert path.exists()
        assert not anchor or anchor in anchors(path)


@pytest.mark.skipif(not (ROOT / "scripts").exists(), reason="needs a checkout")
def test_the_reference_and_the_catalogue_match_the_types():
    for path, text in runpy.run_path(str(ROOT / "scripts/reference.py"))["files"]().items():
        same = path.read_text(encoding="utf-8") == text
        assert same, f"{path.name} is stale: scripts/run python scripts/reference.py"


def test_the_documented_defaults_are_the_real_ones():
    page = ROOT / "docs/config.md"
    shown = config.check(config.merge(yaml.safe_load(blocks(page, "yaml")[0])))
    assert shown == config.check(config.merge({"env": "leduc_poker"}))

    documented = []
    for table in (ROOT / "docs/oracles.md").read_text().split("| Setting | Default |")[1:]:
        documented.append({})
        for row in table.split("\n\n")[0].splitlines()[2:]:
            keys, values = row.split("|")[1:3]
            names = re.findall("`(.+?)`", keys)
            documented[-1] |= zip(names, yaml.safe_load(f"[{values}]"), strict=True)
    for own, learner in zip(documented[1:], (PPO(), DQN()), strict=True):
        assert documented[0] | own == vars(learner) | {"hidden": list(learner.hidden)}
