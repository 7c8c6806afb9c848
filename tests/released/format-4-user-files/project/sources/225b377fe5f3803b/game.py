import json
from pathlib import Path

import rules
from psro.envs import MatrixGame


def game():
    from helpers.scale import scale

    bottom = json.loads((Path(__file__).parent / "data" / "bottom.json").read_text())
    return MatrixGame([[scale(rules.TOP), 0], [0, bottom]])
