import base64
import csv
import io
import json
import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from conftest import QUICK, metrics_of
from scipy import stats

import psro
from psro import InputError
from psro.folders import archive, storage, trust
from psro.folders.folder import Folder
from psro.oracles import Policy, Uniform
from psro.reports import bands, curves, groups, logs

RELEASED = Path(__file__).parent / "released"
NASTY = ['<img src=x onerror="alert(1)">', r"$\frac{$", "=1+1", "_a\x01&日本"]


class Page(HTMLParser):
    def __init__(self, *source, **options):
        super().__init__()
        self.tags, self.files, self.text = set(), {}, ""
        self.feed((psro.report(*source, **options) if source else Path("report.html")).read_text())

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        self.tags.add(tag)
        assert all(found.get(key, "#").startswith(("#", "data:")) for key in ("href", "src"))
        if "download" in found:
            assert found["download"] not in self.files
            self.files[found["download"]] = base64.b64decode(found["href"].split(",")[1])

    def handle_data(self, data):
        self.text += data

    def rows(self, stem):
        return list(csv.reader(io.StringIO(self.files[f"{stem}.csv"].decode())))[1:]

    def numbers(self, stem, start=1):
        return np.array([row[start:] for row in self.rows(stem)], float)

    def labels(self, stem):
        return set(ElementTree.fromstring(self.files[f"{stem}.svg"]).itertext())


def plant(path, values=(0.5,), details=None, state=None, **config):
    """A run folder, written as docs/run-folder.md describes it."""
    path = Path(path)
    path.mkdir(parents=True)
    (path / "psro.json").write_text('{"format": 2}')
    config = {"env": {"name": "game"}, "method": {"name": "psro"}, "seed": 0} | config
    (path / "config.yaml").write_text(yaml.safe_dump(config))
    lines = [{"iteration": i, "episodes": 10 * i, "regret": x} for i, x in enumerate(values)]
    (path / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))

    def keep(folder, data):
        blob = storage.dumps(data)
        (path / folder).mkdir()
        (path / folder / (name := f"00000000-{archive.digest(blob)}.safetensors")).write_bytes(blob)
        return name

    if details:
        history = keep("history", [[{}, own] for own in details])
        keep("checkpoints", {"format": 2, "history": [history], "state": state})
    return path


def answer(*marginals):
    return {"answer": {"marginals": list(map(np.array, marginals))}}


def test_a_run_shows_its_own_numbers():
    run = psro.train("kuhn", oracle="exact", iterations=3, quiet=True)
    page, saved = Page(run, figures="figures"), Folder(run.path).read()
    exploitability = [line["exploitability"] for line in run.metrics]
    assert page.numbers("exploitability-iteration")[:, 1].tolist() == exploitability
    assert (page.numbers("payoffs") == saved.state["state"]["table"]["payoffs"][0]).all()
    for iteration, player, policy, weight in page.numbers("meta-strategy", 0):
        marginals = saved.iterations[int(iteration)].details["meta_strategy"]["marginals"]
        assert marginals[int(player)][int(policy)] == weight
    assert page.numbers("time").sum() == pytest.approx(run.metrics[-1]["seconds"])
    assert all(Path("figures", name).read_bytes() == data for name, data in page.files.items())
    assert page.files["payoffs.pdf"].startswith(b"%PDF")
    assert b"/Type3" not in page.files["payoffs.pdf"]


def test_an_anchored_run_shows_both_policies_of_each_iteration():
    parts = {"oracle": {**QUICK, "episodes": 1024}, "method": {"name": "anchored", "share": 2}}
    page = Page(psro.train("kuhn", iterations=2, quiet=True, **parts))
    assert page.numbers("payoffs").shape == (5, 5)
    when, _, policy, weight = page.numbers("meta-strategy", 0).T
    assert (policy <= 2 * when).all()
    assert np.bincount(when.astype(int), weight) == pytest.approx([2, 2, 2])
    assert set(page.numbers("learning-curves")[:, 0]) == {1, 2}


def test_a_sweep_is_grouped_by_config_and_survives_its_bad_runs(cli):
    values = np.random.default_rng(0).random((2, 3, 4))
    for solver, own in zip(("cce", "nash"), values, strict=True):
        for seed, curve in enumerate(own.tolist()):
            section = {"name": solver, f"{solver}_steps": 1}
            plant(f"s/{solver}{seed}", curve, metasolver=section, seed=seed)
    with Path("s/cce0/metrics.jsonl").open("a") as file:
        file.write('{"iteration": 4, "regret": 0.')
    plant("s/empty", [], metasolver=section, seed=7)
    (plant("s/broken") / "config.yaml").write_text("env: [")
    Path("s/notes").mkdir()
    assert cli("report", "s", "s/nash1").returncode == 0
    page = Page()
    assert [row[:2] for row in page.rows("summary")] == [["cce", "3"], ["nash", "3"]]
    expected = np.stack([values.mean(1), values.min(1), values.max(1)], 2).reshape(-1, 3)
    np.testing.assert_allclose(page.numbers("regret-total_episodes")[:, 1:4], expected)
    assert page.rows("config-differences")[0] == ["metasolver", "cce", "nash"]
    assert len(page.rows("metrics")) == values.size
    for words in ("mean of 3 seeds", "s/empty: It has no finished", "s/broken/config.yaml as YAML"):
        assert words in page.text
    assert "damaged" not in page.text


def test_the_measures_suit_the_runs():
    def chosen(*lines):
        path = plant(f"run{len(list(Path().iterdir()))}")
        (path / "metrics.jsonl").write_text("\n".join(map(json.dumps, lines)))
        return curves.measures(groups.of(logs.find([path])), [])

    start = {"iteration": 0, "exploitability": 1, "regret": 1, "values": [1, -1]}
    assert chosen(start, start | {"values": [2, -2]}) == ["exploitability"]
    assert chosen(start, start | {"values": [2, 2]}) == ["exploitability", "values.0", "values.1"]
    assert chosen({"iteration": 0}, {"held_out_values": {"a.b": 1}}) == ["held_out_values.a.b"]
    assert chosen({"iteration": 0, "fit_seconds": 1, "note": "x", "loss": 2}) == ["loss"]
    assert chosen(start | {"queries": 5}) == ["regret", "exploitability"]


def test_only_true_repeats_share_a_band():
    for name, seed in (("a", 0), ("b", 1), ("copy", 1), ("resumed", 2)):
        plant(f"s/{name}", seed=seed, oracle={"name": "ppo", "lr": 0.1})
    change = {"iteration": 5, "changes": {"oracle.lr": {"from": 0.2, "to": 0.1}}}
    Path("s/resumed/changes.jsonl").write_text(json.dumps(change) + "\n")
    found = {g.label: [log.path.name for log in g.logs] for g in groups.of(logs.find([Path("s")]))}
    changed = "oracle.lr before iteration 5=0.2"
    assert found == {changed: ["resumed"], "s/a": ["a", "b"], "s/copy": ["copy"]}


def test_the_bands_are_what_their_captions_say():
    values = np.random.default_rng(1).normal(size=(5, 7))
    runs, mean = [(np.arange(7.0), own) for own in values], values.mean(0)
    expected = {
        "ci": (mean, *stats.t.interval(0.95, 4, mean, stats.sem(values))),
        "sd": (mean, mean - stats.tstd(values), mean + stats.tstd(values)),
        "iqr": np.sort(values, 0)[[2, 1, 3]],
    }
    for band, edges in expected.items():
        np.testing.assert_allclose(bands.combine(runs, band)[1:4], edges)


def test_seeds_are_interpolated_and_never_extended():
    runs = [
        (np.array(x), slope * np.array(x)) for x, slope in (([0, 1], 1), ([0, 2], 2), ([0, 9], 6))
    ]
    curve = bands.combine(runs, "range")
    assert np.array(curve).T.tolist() == [[0, 0, 0, 0, 3], [1, 3, 1, 6, 3], [2, 8, 4, 12, 2]]


def test_three_players_tables_and_arrows_match_brute_force():
    rng = np.random.default_rng(2)
    payoffs, mixtures = (
        rng.normal(size=(3, 2, 3, 4)),
        [rng.dirichlet(np.ones(n)) for n in (2, 3, 4)],
    )
    unfilled = np.pad(payoffs, [(0, 0)] + [(0, 1)] * 3, constant_values=np.nan)
    page = Page(
        plant("r", [np.nan], [answer(*mixtures)], {"state": {"table": {"payoffs": unfilled}}})
    )
    np.testing.assert_allclose(
        page.numbers("payoffs-2"), np.einsum("abc,b->ca", payoffs[2], mixtures[1])
    )
    assert len(page.rows("response-graph")) == 12  # the edges of a cube
    for *ends, player, gain in page.rows("response-graph"):
        before, after = (payoffs[int(player[-1]), *map(int, end.split(","))] for end in ends)
        assert 0 < float(gain) == after - before


def test_neupl_names_its_distinct_policies():
    graph = np.array([[0, 0, 0, 0], [1, 0, 0, 0], [1, 0, 0, 0], [0, 1, 0, 0.0]])
    ladder = np.tri(3).T - np.tri(3)
    details = {"graphs": np.stack([graph] * 2), "payoffs": np.stack([-ladder, ladder])}
    method = {"name": "neupl", "shared": True}
    page = Page(plant("r", [1], [details | answer(*[[0, 0, 0, 1.0]] * 2)], method=method))
    assert (page.numbers("interaction-graph") == graph).all()
    assert [row[:2] for row in page.rows("response-graph")] == [["0", "1"], ["0", "3"], ["1", "3"]]


def test_a_league_gets_its_planted_elo():
    elo = np.array([0, 100, 250])
    margins = 2 * (2 / (1 + 10 ** ((elo - elo[:, None]) / 400)) - 1) + 0.3  # the first seat's edge
    last = {"roles": np.arange(2), "owners": np.arange(-1, 2), "wins": np.full((2, 5), 0.5)}
    details = [answer([1.0], [1.0]), answer(*[[0, 0, 1.0]] * 2) | last]
    state, method = {"table": [np.stack([margins, -margins])]}, {"name": "league", "stake": 2}
    rows = Page(plant("r", [1], details, state, method=method)).rows("league-ratings")
    assert [row[1:3] for row in rows] == [["0", "initial"], ["1", "main"], ["1", "main exploiter"]]
    np.testing.assert_allclose([float(row[-1]) for row in rows], elo, atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "fields", "stem", "rows"),
    [
        ("mean_field", {"flow": [[1, 0], [0.25, 0.75]]}, "flow", [[0, 1, 0], [1, 0.25, 0.75]]),
        ("structure", {"roles": [1, 0, 1]}, "roles", [[0, 1], [1, 0], [2, 1]]),
        ("structure", {"graph": np.eye(3, k=1, dtype=bool)}, "graph", [[0, 1], [1, 2]]),
        ("structure", {"edges": [[2, 0]], "profile": np.ones((50, 1))}, "graph", [[2, 0]]),
    ],
)
def test_standalone_answers(kind, fields, stem, rows):
    details = {"kind": kind, "answer": {"profile": np.eye(3)} | fields}
    assert Page(plant("r", [np.nan], [details])).numbers(stem, 0).tolist() == rows


def test_released_folders_need_no_jax_and_run_no_code(monkeypatch):
    shutil.copytree(RELEASED / "format-1/run", "old")
    Path("evil.py").write_text("open('ran', 'w')")
    network = {"network": "evil.py:Net", "settings": {}}
    monkeypatch.setattr("psro.naming.architectures.describe", lambda _: network)
    details = {"joined": [[Policy(Uniform())]] * 2} | answer([0.5, 0.5], [1.0])
    trap = plant("trap", details=[details], env={"name": "evil.py:Game"})
    runs = ["old", str(RELEASED / "format-2-mmd/run"), "trap"]
    code = f"import psro, sys; psro.report({runs}); print('jax' in sys.modules)"
    before = sorted(Path("old").rglob("*"))
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("False\n", "")
    assert sorted(Path("old").rglob("*")) == before  # not even a lock
    stems = [name.rsplit("-", 2)[1:] for name in Page().files]
    assert stems.count(["meta", "strategy.svg"]) == 2
    assert ["learning", "curves.svg"] in stems
    assert not Path("ran").exists()
    with pytest.raises(InputError), trust.give_consent(True):
        Folder(trap).read()
    assert Path("ran").exists()  # so the trap was a real one


def test_checkpoints_may_vanish_while_they_are_read(monkeypatch):
    shutil.copytree(RELEASED / "format-2/run", "run")
    listing = iter([[Path("run/checkpoints/00000000-gone.safetensors")]])
    real = archive.Archive.checkpoints
    monkeypatch.setattr(archive.Archive, "checkpoints", lambda self: next(listing, real(self)))
    assert len(Folder(Path("run")).read().iterations) == len(metrics_of(Path("run")))
    shutil.rmtree("run/history")
    page = Page("run", measures="values.1")
    assert "no checkpoint can be used" in page.text
    assert len(page.rows("values-1-seconds")) == len(metrics_of(Path("run")))


def test_names_stay_text():
    for number, name in enumerate(NASTY):
        plant(f"s/<b>{number}", [1, 0], metasolver={"name": name}, env={"name": "</title><script>"})
    page, shown = Page("s"), {*NASTY[:3], r"_a\x01&日本"}
    assert not page.tags & {"script", "b"}
    assert all(name in page.text for name in shown)
    assert shown <= page.labels("regret-total_episodes")
    assert {row[0] for row in page.rows("summary")} == shown - {"=1+1"} | {"'=1+1"}


def test_rate_writes_a_page(cli):
    matches = [NASTY[1:3]] * 3 + [NASTY[2:0:-1], [NASTY[2], "cy"], ["cy", NASTY[2]]]
    with Path("t.csv").open("w") as file:
        csv.writer(file).writerows([["winner", "loser"], *matches])
    result, page = cli("rate", "t.csv", "--method", "elo", "--csv", "--out", "report.html"), Page()
    assert page.files["ratings.csv"].decode() == result.stdout
    assert set(NASTY[1:3]) <= page.labels("rating-ranking") & page.labels("payoffs")
    assert sorted(page.rows("payoffs")[0][1:]) == ["", "0.5", "0.75"]


def test_only_its_own_files_are_replaced():
    run, figure = plant("run"), Path("figures/regret-iteration.svg")
    psro.report(run, figures="figures")
    first = figure.read_bytes()
    psro.report(run, figures="figures", scale="loglog")
    assert figure.read_bytes() != first
    figure.write_text("edited by hand")
    with pytest.raises(InputError, match="not as an earlier report left it"):
        psro.report(run, figures="figures")
    Path("mine.html").write_text("<!DOCTYPE html>")
    with pytest.raises(InputError, match="not an earlier report"):
        psro.report(run, "mine.html")
    assert (figure.read_text(), Path("mine.html").read_text()) == (
        "edited by hand",
        "<!DOCTYPE html>",
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("nowhere", "there is no run in nowhere"),
        ("run/config.yaml", "is a file"),
        ("run --out figure.pdf", "--figures DIR"),
        ("run --figures run/config.yaml", "not a folder"),
        ("run --measure regert", "Did you mean 'regret'"),
        ("run --band wide", "ci, iqr, range, sd"),
    ],
)
def test_bad_input(cli, words, message):
    plant("run")
    result = cli("report", *words.split())
    assert result.returncode == 2
    assert message in result.stderr
    assert not Path("report.html").exists()


PROBE = """<iframe width=360 height=600 src=report.html onload="
const page = contentDocument, all = page.documentElement;
document.title = JSON.stringify({
  drawn: [...page.images].map(image => image.naturalWidth > 0),
  fetched: contentWindow.performance.getEntriesByType('resource').length,
  overflow: all.scrollWidth - all.clientWidth,
  heading: page.querySelector('h1').textContent})"></iframe>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_in_a_narrow_browser(tmp_path):
    title = NASTY[0] + "x" * 80
    psro.report(plant("run", [1, 0], [answer([0.5, 0.5], [1.0])], env={"name": title}))
    Path("probe.html").write_text(PROBE)
    flags = "headless dump-dom allow-file-access-from-files no-first-run disable-gpu disable-quic"
    flags += " disable-sync disable-background-networking disable-component-update"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    options = [f"--{flag}" for flag in (*flags.split(), f"user-data-dir={tmp_path / 'profile'}")]
    command = ["chromium", *options, (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    seen = json.loads(ElementTree.fromstring(re.search("<title>.*</title>", dom)[0]).text)
    assert seen == {"drawn": [True, True], "fetched": 0, "overflow": 0, "heading": title}
