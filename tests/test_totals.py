"""`total_episodes`, `total_steps` and their limits, against counts that the games determine."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from conftest import QUICK, fingerprint, untimed
from toys import FIRST, SECOND, Marathon, seen

import psro
from psro.envs import Step
from psro.folders.folder import Folder
from psro.methods import Iteration, measures
from psro.metrics import EXACT_TABLE_NOTE
from psro.mixture import Mixture, pack
from psro.oracles import Policy, Uniform
from psro.oracles.matches import measure_usage, play_blocks, play_joint
from psro.sweeps.results import SweptRun, summary

PPO = {**QUICK, "episodes": 512}
SAMPLED = {"name": "sampled", "episodes": 128, "adaptive": False}
RELEASED = Path(__file__).parent / "released"


@dataclass(frozen=True)
class ThreeDecisions:
    """Both players move at once, and then player 0 moves alone."""

    num_players = 2
    max_steps = 2

    def init(self, chance):
        return Step(jnp.int32(0), FIRST | SECOND, jnp.zeros(2))

    def step(self, state, actions, chance):
        reward = jnp.where(state == 0, actions[0] == actions[1], 0) * jnp.array([1.0, -1.0])
        return Step(state + 1, FIRST, reward, state == 1)

    def observe(self, state, player):
        return seen(state)


class PaidPerDecision(Marathon):
    """Its episodes vary in length, and it pays player 0 one unit for each decision."""

    def step(self, state, actions, chance):
        return super().step(state, actions, chance)._replace(rewards=jnp.array([2.0, 0.0]))


def train(*words, **settings):
    defaults = {"env": ThreeDecisions(), "oracle": PPO, "payoffs": SAMPLED, "iterations": 2}
    return psro.train("kuhn", *words, quiet=True, **defaults | settings)


@pytest.mark.parametrize("block_count", [1, 17])
def test_measured_steps_equal_the_games_own_count_without_padding(block_count):
    populations, profiles = [[Policy(Uniform())]] * 2, np.zeros((block_count, 2), int)
    with measure_usage() as usage:
        means, _ = play_blocks(PaidPerDecision(), populations, profiles, np.random.default_rng(0))
    assert (usage.episodes, usage.steps) == (64 * block_count, 64 * means[:, 0].sum())


@pytest.mark.parametrize(
    ("method", "training_budgets", "table_entries"),
    [
        ({"name": "psro"}, 2, 4),
        # Four learners and two distillations; two rounds of two arms a player, and a 3x3 table.
        ({"name": "sp_psro", "rounds": 2}, 6, 8 + 9),
        ({"name": "neupl", "size": 2}, 1, 4 + 4),
        ({"name": "league", "main": 1, "main_exploiters": 0, "league_exploiters": 0}, 1, 1),
    ],
    ids=lambda value: value["name"] if isinstance(value, dict) else "",
)
def test_totals_count_training_and_payoff_games_but_no_evaluation(
    method, training_budgets, table_entries
):
    last = train(method=method, iterations=1, held_out=["uniform"]).metrics[-1]
    assert last["total_episodes"] == 512 * training_budgets + 128 * table_entries
    assert last["total_steps"] == 3 * last["total_episodes"]


def test_total_steps_count_every_decision_of_the_lookahead():
    last = train(method={"name": "brpi", "candidates": 3, "samples": 2}).metrics[-1]
    assert last["total_episodes"] == 1024
    # Each simultaneous mover simulates two decisions, and the single mover one.
    assert last["total_steps"] == 1024 * (3 + 3 * 2 * (2 + 2 + 1))


def test_totals_count_the_games_of_a_function_oracle():
    def play_and_return_uniform(task):
        play_joint(task.env, task.populations, np.ones((1, 1)), 256, task.rng())
        return task.populations[0][0]

    last = train(oracle=play_and_return_uniform).metrics[-1]
    assert (last["total_episodes"], last["total_steps"]) == (4 * 256 + 128, 3 * (4 * 256 + 128))


@pytest.mark.parametrize(("key", "scale"), [("total_episodes", 1), ("total_steps", 3)])
def test_a_run_ends_at_the_last_iteration_within_its_limit_and_resumes_exactly(key, scale):
    whole = train(iterations=3, out="whole")
    totals = [scale * (1024 * n + 128 * (n + 1) ** 2) for n in range(4)]
    assert [line[key] for line in whole.metrics] == totals
    run = train(f"stop.{key}=0", iterations=None)
    assert len(run.metrics) == 1
    for limit, expected in ((totals[1] - 1, 0), (totals[1], 1), (totals[3] - 1, 2), (totals[3], 3)):
        run = psro.resume(run.path, f"stop.{key}={limit}", env=ThreeDecisions(), quiet=True)
        assert run.metrics[-1]["iteration"] == expected
    assert untimed(run.metrics) == untimed(whole.metrics)
    assert fingerprint(run.mixture) == fingerprint(whole.mixture)


def test_total_steps_ends_a_run_inside_a_long_response():
    run = train("stop.total_steps=5000", oracle={**PPO, "episodes": 10**11}, iterations=None)
    assert len(run.metrics) == 1
    assert 0 < Folder(run.path).read().state["spent"][1] <= 5000 - run.metrics[0]["total_steps"]


@pytest.mark.parametrize(
    ("config", "episodes", "steps_per_episode"),
    [
        ({"env": {"name": "random_markov", "horizon": 3}, "method": "nash_vi"}, 50, 6),
        ({"env": "matrix_rps", "method": "repeated_play"}, 50, 2),
        ({"env": {"name": "random_roles", "players": 6}, "method": "kroles"}, 50, 6),
    ],
    ids=["nash_vi", "repeated_play", "kroles"],
)
def test_standalone_methods_stop_by_their_totals(config, episodes, steps_per_episode):
    key = {"nash_vi": "episodes", "repeated_play": "rounds", "kroles": "samples"}[config["method"]]
    words = f"method.{key}={episodes}", f"stop.total_steps={3 * episodes * steps_per_episode - 1}"
    last = psro.train(config, *words, iterations=None, quiet=True).metrics[-1]
    assert (last["iteration"], last["total_episodes"]) == (2, 2 * episodes)
    assert last["total_steps"] == 2 * episodes * steps_per_episode


@pytest.mark.parametrize("key", ["episodes", "total_episodes", "total_steps"])
@pytest.mark.parametrize("name", ["format-3-xdo", "format-3-mean-field"])
def test_resume_refuses_a_limit_that_can_never_be_reached(name, key):
    shutil.copytree(RELEASED / name / "run", "run")
    with pytest.raises(psro.InputError, match=f"stop.{key} would never end the run"):
        psro.resume("run", "stop=null", f"stop.{key}=10", iterations=None, quiet=True)


class UserMethod:
    """It has only the interface of 0.4.0, and claims 10 episodes an iteration."""

    def __init__(self, setup):
        self.setup = setup

    def init(self):
        return 0

    def step(self, state):
        answer = Mixture.of(self.setup.env, [Policy(Uniform())] * 2)
        details = {"populations": answer.populations, "answer": pack(answer.marginals, None)}
        metrics = measures.of(self.setup, answer, state) | {"episodes": 10 * state}
        return state + 1, Iteration(metrics, details)

    def episodes_after(self, state, iteration):
        return 10 * iteration

    def save(self, state):
        return state

    def restore(self, saved, changed):
        return saved


def test_a_users_method_gets_the_totals_that_its_metrics_determine():
    run = train("stop.total_episodes=35", method=UserMethod, iterations=None)
    assert [line["total_episodes"] for line in run.metrics] == [0, 10, 20, 30]
    with pytest.raises(psro.InputError, match="does not report total_steps"):
        train("stop.total_steps=35", method=UserMethod, iterations=None)


def test_a_released_run_marks_its_unrecorded_steps_as_estimated():
    shutil.copytree(RELEASED / "format-1/run", "run")
    *_, old, new = psro.resume("run", iterations=4, quiet=True).metrics
    assert new["total_episodes"] == new["episodes"] + new["payoff_episodes"]
    assert 2 < new["estimated_steps"] / old["payoff_episodes"] < 3  # the length of Kuhn's episodes
    assert 2 < new["payoff_steps"] / (new["payoff_episodes"] - old["payoff_episodes"]) < 3
    assert new["total_steps"] == new["steps"] + new["payoff_steps"] + new["estimated_steps"]


@pytest.mark.parametrize(
    ("name", "expected"), [("format-3", True), ("format-1", False), ("format-2-mmd", False)]
)
def test_comparisons_say_when_the_totals_leave_out_an_exact_table(name, expected, cli):
    path = RELEASED / name / "run"
    table = summary([SweptRun(path, {"seed": 0})], ["group"], ["exploitability"])
    assert "total_episodes" in [str(column.header) for column in table.columns]
    assert (str(table.caption) == EXACT_TABLE_NOTE) == expected
    assert cli("report", path, "--out", "report.html").returncode == 0
    assert (EXACT_TABLE_NOTE in Path("report.html").read_text()) == expected
