"""Released runs and exports on users' own files, which are gone since."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from conftest import metrics_of

import psro
from psro.folders import storage
from psro.tables.format3.payoffs import read_game
from psro.tables.table import Options

RELEASED = Path(__file__).parent / "released" / "format-3-user-files"
READINGS = json.loads((RELEASED / "table_readings.json").read_text())


def assert_opens_and_resumes(**options):
    recorded = metrics_of(Path("run"))
    measured = psro.evaluate("run", **options)
    assert measured["values"] == pytest.approx(recorded[-1]["values"], abs=1e-6)
    psro.resume("run", iterations=3, quiet=True, **options)
    psro.export("run", "export", "safetensors", iteration=2)
    for path in ("run", "export"):
        again = psro.evaluate(path, 2)
        assert (again["values"], again["nash_conv"]) == (measured["values"], measured["nash_conv"])


def test_a_users_game_and_network_need_consent_once():
    shutil.copytree(RELEASED / "code", "run")
    with pytest.raises(psro.InputError, match=r"(?s)mine\.py:Net.*mine\.py:game.*--trust-code"):
        psro.load("run")
    assert_opens_and_resumes(trust_code=True)


def test_a_run_keeps_the_game_that_its_release_read_from_the_table():
    shutil.copytree(RELEASED / "table", "run")
    assert_opens_and_resumes()
    assert psro.load("run").env.payoffs[0, 0, 0] == 0  # the file has 0.3 there


@pytest.mark.parametrize(("text", "diagonal"), [("0.1,-1\n1,0\n", 0), ("1,0\n0,3\n", 1)])
def test_an_export_keeps_it_too(text, diagonal):
    Path("table.csv").write_text(text)
    psro.train("rps", env="table.csv", iterations=0, out="run", quiet=True)
    psro.export("run", "export", "safetensors")
    blob = Path("export").read_bytes()
    header = {key: x for key, x in storage.peek(blob).items() if key not in ("sources", "files")}
    metadata = {"psro": json.dumps(header | {"format": 3})}
    safetensors.numpy.save_file(safetensors.numpy.load(blob), "export", metadata)
    assert psro.load("export").env.payoffs[0, 0, 0] == diagonal


@pytest.mark.parametrize("name", READINGS)
def test_the_frozen_reader_gives_what_the_release_gave(name):
    for expected in READINGS[name]["readings"]:
        game = read_game(READINGS[name]["text"].encode(), Options(**expected["options"]))
        assert game.names == expected["names"]
        np.testing.assert_allclose(game.payoffs, expected["payoffs"], rtol=1e-12, atol=1e-15)


def test_a_format_4_project_opens_from_its_copies():
    directory = RELEASED.with_name("format-4-user-files")
    exported = psro.evaluate(directory / "project.safetensors", trust_code=True)
    assert exported["values"][0] == pytest.approx(3 / 4)
    shutil.copytree(directory / "project", "run")
    assert_opens_and_resumes()
