"""What copying, comparing and probing a user's game adds to whole commands."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.common import SCRATCH, Row, duration, psro, train

GAME = """from pathlib import Path
import numpy as np
from psro.envs import LeducPoker
{imports}
DATA = np.load(Path(__file__).parent / "data.npy")
def game():
    return LeducPoker()
"""
FUNCTIONS_PER_MODULE = 50


def rows() -> Iterator[Row]:
    with mock.patch.dict(os.environ, XDG_STATE_HOME=tempfile.mkdtemp(dir=SCRATCH.name)):
        train("leduc_exact iterations=10")  # fills the compilation cache
        yield "The built-in game", _time_commands("leduc_poker"), ""
        for module_count, megabytes in ((2, 0), (200, 50)):
            directory = _write_project(module_count, megabytes)
            label = f"As a user's game of {module_count} modules and {megabytes} MB of data"
            yield label, _time_commands(f"{directory}/game.py:game", directory), ""


def _write_project(module_count: int, megabytes: int) -> Path:
    directory = Path(tempfile.mkdtemp(dir=SCRATCH.name))
    body = "".join(f"def f{i}(x):\n    return x + {i}\n" for i in range(FUNCTIONS_PER_MODULE))
    for index in range(module_count - 1):
        (directory / f"helper{index}.py").write_text(f"INDEX = {index}\n{body}")
    imports = "\n".join(f"import helper{index}" for index in range(module_count - 1))
    (directory / "game.py").write_text(GAME.format(imports=imports))
    np.save(directory / "data.npy", np.zeros(megabytes * 10**6, np.uint8))
    return directory


def _time_commands(env: str, project: Path | None = None) -> str:
    run = train(f"leduc_exact env={env} iterations=10")
    export = run.folder / "policy.safetensors"
    seconds = {
        "train": run.process.seconds,
        "resume": psro("resume", run.folder, "iterations=11").seconds,
        "export": psro("export", run.folder, "--format", "safetensors", "--out", export).seconds,
    }
    if project:
        shutil.rmtree(project)  # so that the export's own copy runs
    seconds["eval of the export"] = psro("eval", export).seconds
    return ", ".join(f"{name} {duration(value)}" for name, value in seconds.items())
