"""Users' projects of several files, written to the working directory."""

from pathlib import Path

# A zero-sum matrix game, whose value is `TOP * bottom / (TOP + bottom)`.
GAME = """\
import json
from pathlib import Path

import rules
from psro.envs import MatrixGame


def game():
    from helpers.scale import scale

    bottom = json.loads((Path(__file__).parent / "data" / "bottom.json").read_text())
    return MatrixGame([[scale(rules.TOP), 0], [0, bottom]])
"""

# It draws a JAX key, so it has no tree. Player 0 is paid `rules.TOP` for action 1.
SIMULATOR = """\
from dataclasses import dataclass

import jax
import jax.numpy as jnp

import rules
from psro.envs import Observation, Step


@dataclass(frozen=True)
class Simulator:
    num_players = 2
    max_steps = 1

    def init(self, chance):
        return Step(jax.random.uniform(chance.key()), jnp.array([True, True]), jnp.zeros(2))

    def step(self, state, actions, chance):
        reward = rules.TOP * actions[0] * jnp.array([1.0, -1.0])
        return Step(state, jnp.array([False, False]), reward, True)

    def observe(self, state, player):
        return Observation(state[None], jnp.ones(2, bool))
"""

NETWORK = """\
import flax.linen as nn

from activation import activate
from psro.oracles import Output


class Net(nn.Module):
    width: int = 4

    @nn.compact
    def __call__(self, observation):
        hidden = activate(nn.Dense(self.width)(observation.features))
        return Output(nn.Dense(len(observation.legal))(hidden), nn.Dense(1)(hidden)[0])
"""

SOLVER = """\
from psro.metasolvers import Solution


def solve(game, warm_start, power: float = 1.0):
    return Solution.product(game, [counts**power for counts in game.counts])
"""

STANDALONE = """\
from dataclasses import dataclass

from psro.methods import Iteration
from rules import TOP


@dataclass
class Count:
    game: object
    count: int

    def evaluate(self):
        return {"score": self.count * TOP}


class Counting:
    standalone = True
    headlines = ("score",)

    def __init__(self, setup):
        self.game = setup.env

    def init(self):
        return 0

    def step(self, state):
        details = {"kind": f"{__file__}:Count", "answer": {"count": state}}
        return state + 1, Iteration(Count(self.game, state).evaluate(), details)

    def episodes_after(self, state, iteration):
        return 0

    def save(self, state):
        return state

    def restore(self, saved, changed):
        return saved
"""


def write_files(directory, files):
    for relative, text in files.items():
        path = Path(directory, relative)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def write_project(directory="project", top=1, bottom=1):
    files = {
        "game.py": GAME,
        "simulator.py": SIMULATOR,
        "network.py": NETWORK,
        "solver.py": SOLVER,
        "standalone.py": STANDALONE,
        "activation.py": "from flax.linen import tanh as activate\n",
        "rules.py": f"TOP = {top}\n",
        "helpers/__init__.py": "",
        "helpers/scale.py": "from .unit import UNIT\n\ndef scale(x):\n    return UNIT * x\n",
        "helpers/unit.py": "UNIT = 1\n",
        "data/bottom.json": str(bottom),
        "unrelated.py": "raise RuntimeError\n",
    }
    write_files(directory, files)


def append_text(path, text):
    Path(path).write_text(Path(path).read_text() + text)
