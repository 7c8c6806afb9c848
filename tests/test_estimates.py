"""Measures that need no tree: the lower bound on exploitability, and held-out opponents."""

import json
from dataclasses import replace
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from conftest import QUICK, tree_of
from toys import Noisy, always

import psro
from psro.envs import KuhnPoker, MatrixGame, Observation
from psro.methods.measures import against_held_out
from psro.oracles import Plans, Policy, Uniform, scripted
from psro.oracles.ppo import PPO
from psro.oracles.wrappers import Scripted
from psro.using.exploiters import lower_bounds

SMALL = PPO(**{key: value for key, value in QUICK.items() if key != "name"})


def test_the_interval_covers_the_exact_exploitability_where_responders_find_the_best():
    mixture = psro.Mixture(KuhnPoker(), [[Policy(Uniform())]] * 2, [np.ones(1)] * 2)
    found = [lower_bounds(mixture, replace(SMALL, episodes=32768), seed) for seed in range(20)]
    low, high = np.array([each["exploitability_lower_bound_interval"] for each in found]).T
    assert ((low < 11 / 24) & (high > 11 / 24)).sum() >= 16
    assert (high - low).max() < 0.06


def test_a_correlated_equilibrium_has_no_gap_though_its_marginals_are_exploitable():
    chicken, pure = np.array([[6.0, 2], [7, 0]]), [always(0), always(1)]
    joint = np.array([[0, 0.5], [0.5, 0]])
    mixture = psro.Mixture(
        MatrixGame([chicken, chicken.T]), [pure] * 2, [*joint.sum(0)[None]] * 2, joint
    )
    found, exact = lower_bounds(mixture, replace(SMALL, episodes=16384)), mixture.evaluate()
    assert found["cce_gap_lower_bound"] == exact["cce_gap"] == 0
    assert found["exploitability_lower_bound"] == pytest.approx(exact["exploitability"], abs=0.05)


def test_eval_trains_responders_for_a_game_with_no_tree(cli):
    psro.train("kuhn", env="toys:Noisy", oracle=QUICK, metasolver="last", iterations=1, out="run")
    result = cli("eval", "run", "oracle.episodes=32768", "--json")
    found = json.loads(result.stdout.splitlines()[-1])
    first, second = (
        seat[-1].probabilities(Noisy().observe((), 0)) for seat in psro.load("run").populations
    )
    exact = (abs(first[0] - first[1]) + abs(second[0] - second[1])) / 2
    assert found["exploitability_lower_bound"] == pytest.approx(float(exact), abs=0.04)
    assert found["responder_episodes"] == 32768
    assert "exploitability" not in found
    assert "lower_bound" not in cli("eval", "run", "--no-lower-bound").stdout
    assert "use oracle=ppo or oracle=dqn" in cli("eval", "run", "oracle=exact").stderr


def test_held_out_values_compile_once_wherever_the_answer_has_its_weight(compilations):
    env, rng = MatrixGame(np.array([[1.0, 1], [3, 3]])), np.random.default_rng(0)
    members = [Policy(Scripted(script)) for script in (scripted.lowest, scripted.highest)]
    opponents = {"uniform": psro.Mixture.of(env, [Policy(Uniform())] * 2)}
    found, counts = [], []
    for weights in np.eye(2):
        answer = psro.Mixture(env, [members] * 2, [weights] * 2)
        found.append(against_held_out(answer, opponents, rng)["held_out_values"]["uniform"])
        counts.append(len(compilations))
    assert found == pytest.approx([(1 - 2) / 2, (3 - 2) / 2], abs=0.04)
    assert counts[0] == counts[1]


def test_held_out_values_are_those_of_the_tree():
    Path("mine.py").write_text("def bets(observation):\n    return [0, 100]\n")
    rival = psro.train("kuhn", oracle="exact", iterations=1, out="rival", quiet=True).mixture
    names = ["lowest", "mine.py:bets", "rival"]
    run = psro.train("kuhn", oracle="exact", iterations=0, held_out=names, quiet=True)
    plans = Plans(tree_of(KuhnPoker()))
    ours = [stack[0] for stack in plans(run.mixture.populations)]
    others = [[plans.plan(seat, always(action)) for seat in (0, 1)] for action in (0, 1)]
    others.append([w @ x for w, x in zip(rival.marginals, plans(rival.populations), strict=True)])
    measured = run.metrics[0]
    for name, theirs in zip(measured["held_out_values"], others, strict=True):
        exact = (
            plans.tree.values([ours[0], theirs[1]])[0] + plans.tree.values([theirs[0], ours[1]])[1]
        )
        error = measured["held_out_values"][name] - exact / 2
        assert abs(error) < 4 * measured["held_out_stderr"][name] < 0.1
    with pytest.raises(psro.InputError, match=r"trained with env\.players 2, not 3"):
        psro.train("kuhn", "env.players=3", held_out="rival")


def test_the_tactician_wins_before_it_blocks_and_sees_where_a_stone_lands():
    def choice(own, theirs):
        board = np.zeros((6, 7, 2))
        for plane, cells in enumerate((own, theirs)):
            for cell in cells:
                board[(*cell, plane)] = 1
        logits = scripted.connect_four_tactician(Observation(jnp.array(board), jnp.ones(7, bool)))
        return np.flatnonzero(logits == logits.max()).tolist()

    tower, row = [(5, 6), (4, 6), (3, 6)], [(5, 0), (5, 1), (5, 3)]
    assert choice([], row) == [2]
    assert choice(tower, row) == [6]
    assert len(choice([(4, 0), (4, 1), (4, 3)], [(5, 0), (5, 1), (5, 4)])) == 7
