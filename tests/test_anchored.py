from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
from conftest import QUICK

import psro
from psro.config import read
from psro.envs import Observation
from psro.folders.folder import Folder
from psro.oracles import GRU, MLP, Conditioned
from psro.oracles.wrappers import unconditioned
from psro.payoffs import Table
from psro.running.training import prepare

PPO = {**QUICK, "episodes": 1024}
ANCHORED = {"name": "anchored", "share": 2}


@pytest.mark.parametrize(("shape", "hidden"), [((5,), (8, 4)), ((3, 2, 2), (8,)), ((3, 2), ())])
def test_a_context_moves_into_the_first_bias(shape, hidden):
    rng, network = np.random.default_rng(0), Conditioned(MLP(hidden), 2)
    seen = Observation(rng.normal(size=shape).astype("f4"), np.ones(3, bool))
    shapes = jax.eval_shape(network.init, jax.random.key(0), seen)["shared"]
    weights = jax.tree.map(lambda x: rng.normal(size=x.shape).astype("f4") / 3, shapes)
    policy = network.policy(weights, rng.normal(size=2))
    plain = unconditioned(policy, seen)
    assert plain.network == MLP(hidden)
    np.testing.assert_allclose(plain.probabilities(seen), policy.probabilities(seen), atol=1e-6)
    recurrent = Conditioned(GRU(), 2).policy({}, np.zeros(2))
    assert unconditioned(recurrent, seen) is recurrent


def test_the_anchor_reaches_what_idle_responses_cannot():
    idle = {**PPO, "episodes": 8192, "lr": 1e-9}  # so that all the progress is the anchor's
    method = {**ANCHORED, "lr": 0.02, "averaging": 0.03, "half_life": 50_000}
    end = psro.train("kuhn", method=method, oracle=idle, iterations=12, quiet=True).metrics[-1]
    assert end["population"] == [25, 25]
    assert end["episodes"] == 12 * (2 + 2) * 8192
    assert end["exploitability"] < 0.06  # uniform play has 0.46


def test_a_response_on_probation_is_trained_against_but_not_in_the_answer():
    method = {**ANCHORED, "probation": 2}
    run = psro.train("kuhn", method=method, oracle=PPO, iterations=4, quiet=True)
    details = Folder(run.path).read().iterations[-1].details
    for guide, answer in zip(
        *(details[k]["marginals"] for k in ("meta_strategy", "answer")), strict=True
    ):
        assert guide[[6, 8]].sum() > 0.1
        assert answer[[6, 8]].sum() == 0
        assert answer.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("gain", "stderr", "solver", "trust"),
    [(0.001, 0, None, 0), (0.008, 0, None, 0.75), (0.008, 0.004, None, 0), (0.001, 0, "nash", 1)],
)
def test_the_answer_leaves_the_anchors_average_only_for_a_clear_gain(gain, stderr, solver, trust):
    # The members are the start, an anchor, a response, an anchor, and a response on probation.
    skill = np.array([-0.25, 0, gain, 0, 0.25])
    paid = skill[:, None] - skill  # its range is 1, so the margin is 0.002
    table = Table(np.stack([paid, -paid]), np.full((5, 5), 2), np.full((2, 5, 5), stderr**2))
    parts = {"method": "anchored", "oracle": PPO, "eval_metasolver": solver}
    method = prepare(read("kuhn"), parts).assembly.method()
    state = replace(method.init(), table=table, counts=[[1] * 5] * 2)
    state.extra.update(anchors=[[1, 1], [3, 3]], untried=[[4, 4]])
    expected = trust * np.eye(5)[2] + (1 - trust) * np.array([0, 1, 0, 2**6, 0]) / 65
    np.testing.assert_allclose(method._solve(state)[1].marginals, [expected] * 2, atol=1e-9)


def test_the_anchors_of_a_released_run_are_found_again():
    released = Folder(Path(__file__).parent / "released/format-3/run").read()
    joined = [iteration.details["joined"] for iteration in released.iterations[1:]]
    state = released.state["state"]
    found = [[state["populations"][p][n[p]] for p in (0, 1)] for n in state["extra"]["anchors"]]
    assert found == [[own[0] for own in both] for both in joined] != []


def test_an_anchor_comes_and_goes_with_the_oracle():
    run = psro.train("kuhn", method=ANCHORED, oracle="exact", iterations=1, quiet=True)
    plain = psro.train("kuhn", oracle="exact", iterations=1, quiet=True)
    assert run.metrics[-1]["nash_conv"] == plain.metrics[-1]["nash_conv"]
    for iterations, oracle in enumerate([PPO, "exact"], 2):
        run = psro.resume(run.path, oracle=oracle, iterations=iterations, quiet=True)
    assert [line["episodes"] for line in run.metrics] == [0, 0, 4096, 4096]
    assert [line["population"][0] for line in run.metrics[:3]] == [1, 2, 4]


def test_an_anchor_starts_again_if_the_network_changes():
    run = psro.train("kuhn", method=ANCHORED, oracle=PPO, iterations=1, quiet=True)
    resumed = psro.resume(run.path, "oracle.hidden=[4]", quiet=True)
    anchor = Folder(resumed.path).read().state["state"]["extra"]
    assert (anchor["iteration"], anchor["episodes"]) == (2, 0)


def test_a_shared_population_gains_one_anchor():
    method = {**ANCHORED, "shared": True}
    run = psro.train("rps", method=method, oracle=PPO, iterations=1, quiet=True)
    first, second = run.mixture.populations
    assert len(first) == 3
    assert [policy.version for policy in first] == [policy.version for policy in second]
