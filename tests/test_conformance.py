from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from psro.components import BUILT_IN, build
from psro.metasolvers import Nash, Solution, conformance


def stationary_residual(payoffs, solution, epsilon=None):
    """Of the chain with the default alpha and m, built one entry at a time."""
    shape, flow = payoffs.shape[1:], np.zeros(payoffs.shape[1:])
    alpha = 100 / (np.ptp(payoffs.reshape(len(shape), -1), axis=1).max() or 1)
    for player, table in enumerate(payoffs):
        for other in range(shape[player]):
            gain = alpha * (table.take([other], player) - table)
            with np.errstate(all="ignore"):
                rate = np.where(gain == 0, 1 / 50, np.expm1(-gain) / np.expm1(-50 * gain))
            if epsilon:
                rate = np.where(abs(gain) < 1e-10, 0.5, np.where(gain > 0, 1 - epsilon, epsilon))
            moved = solution.joint * rate / max(1, sum(shape) - len(shape))
            flow -= moved
            np.moveaxis(flow, player, 0)[other] += moved.sum(player)
    return np.abs(flow).sum()


# The share of the payoff range that each must reach on every case.
SOLVERS = [
    ("nash", {}, 1e-7),
    ("nash", {"selection": "entropy"}, 1e-7),
    ("adidas", {"steps": 1000}, 1e-2),
    ("alpharank", {}, 1e-10),
    ("alpharank", {"epsilon": 0.01}, 1e-10),
    *[(n, {"objective": o}, 1e-7) for n in ("ce", "cce") for o in ("gini", "entropy", "welfare")],
    ("prd", {"steps": 5000}, None),
    ("rrd", {"steps": 5000}, None),
    ("regret_matching", {"steps": 5000}, None),
    ("regret_matching", {"steps": 5000, "plus": False}, None),
    ("fictitious_play", {"steps": 5000}, None),
    ("uniform", {}, None),
    ("last", {}, None),
]


@pytest.mark.parametrize(("name", "settings", "tolerance"), SOLVERS, ids=str)
def test_every_built_in_solver_conforms(name, settings, tolerance):
    gap = partial(stationary_residual, **settings) if name == "alpharank" else None
    conformance.check(build("metasolver", name, settings), tolerance, gap)


def test_no_solver_is_left_out():
    assert {name for name, *_ in SOLVERS} == set(BUILT_IN["metasolver"])


@pytest.mark.parametrize("name", ["prd", "rrd", "regret_matching", "fictitious_play"])
def test_the_dynamics_converge_in_zero_sum_games(name):
    class ZeroSumOnly:
        check, __call__ = Nash("entropy").check, staticmethod(build("metasolver", name, {}))

    if name == "rrd":  # its last iterate circles these two
        with pytest.raises(AssertionError, match="converged=False"):
            conformance.check(ZeroSumOnly(), 0.03)
    else:
        conformance.check(ZeroSumOnly(), 0.01)


def uniform(game, warm_start):
    return Solution.product(game, game.counts)


@pytest.mark.parametrize(
    ("solver", "tolerance", "message"),
    [
        (uniform, 0.01, "Leduc, exact responses: its nash_conv is"),
        (lambda g, w: replace(uniform(g, w), gap=0.0), None, "reports a nash_conv of 0"),
        (lambda g, w: replace(uniform(g, w), values=np.zeros(g.num_players)), None, "the values"),
        (lambda g, w: replace(uniform(g, w), marginals=g.counts), None, "no distribution"),
        (lambda g, w: Solution.product(g, g.counts[::-1]), None, "2x3x4: it raised ValueError"),
        (lambda g, w: (g.payoffs.sort(), uniform(g, w))[1], None, "changed the payoffs"),
        (lambda g, w: Nash()(g) if g.scale > 1e-4 else uniform(g, w), 1e-6, "times 1e-06"),
    ],
)
def test_the_suite_catches_faults(solver, tolerance, message):
    with pytest.raises(AssertionError, match=message):
        conformance.check(solver, tolerance)
