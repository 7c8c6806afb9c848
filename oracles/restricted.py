"""Two-player zero-sum games in which play is restricted: to a population, or to some actions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from psro.envs import Tree
from psro.envs.tree import Floats


def least_exploitable(tree: Tree, seat: int, plans: Floats) -> tuple[Floats, Floats]:
    """The mixture of `plans` that holds a best response lowest, by a linear program.

    Also gives the opponent's plan in that game: a best response that no other mixture punishes.
    """
    from scipy.optimize import linprog  # slow to import

    opponent = tree.players[1 - seat]
    gradients = np.stack([tree.gradient(1 - seat, [plan, plan]) for plan in plans], 1)
    gradients /= np.abs(gradients).max() or 1
    states = len(opponent.legal)
    # A sequence earns its own payoff and the values of the states after it. A state's value is at
    # least that of each of its actions.
    after = sparse.csr_array(
        (np.ones(states), (opponent.parent, np.arange(states))), (len(gradients), states)
    )
    earned = sparse.hstack([sparse.csr_array(gradients), after], "csr")
    own = sparse.eye_array(states, len(plans) + states, k=len(plans), format="csr")
    result = linprog(
        earned[[0]].toarray()[0],
        A_ub=earned[1:] - own[opponent.state_of[1:]],
        b_ub=np.zeros(len(gradients) - 1),
        A_eq=[np.arange(len(plans) + states) < len(plans)],
        b_eq=[1],
        bounds=[(0, None)] * len(plans) + [(None, None)] * states,
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    if result.x is None:
        raise ArithmeticError(f"the linear program failed: {result.message}")
    reply = np.append(1, np.maximum(-result.ineqlin.marginals, 0))
    return np.maximum(result.x[: len(plans)], 0), reply


def cfr_plus(
    tree: Tree, allowed: Sequence[NDArray[np.bool_]], state: dict[str, Any], steps: int
) -> dict[str, Any]:
    """`steps` more of CFR+ (Tammelin 2014) among the `allowed` actions.

    `state` holds the `steps` so far, and each player's `regrets` and `average` plan.
    """
    regrets, averages = list(state["regrets"]), list(state["averages"])
    uniform = [mask / mask.sum(1, keepdims=True) for mask in allowed]

    def matched(seat: int) -> Floats:
        total = regrets[seat].sum(1, keepdims=True)
        return np.divide(regrets[seat], total, out=uniform[seat].copy(), where=total > 0)

    behaviours = [matched(seat) for seat in range(2)]
    plans = [player.plan(own) for player, own in zip(tree.players, behaviours, strict=True)]
    for step in range(state["steps"] + 1, state["steps"] + steps + 1):
        for seat, player in enumerate(tree.players):
            gains = player.advantages(tree.gradient(seat, plans), behaviours[seat])
            regrets[seat] = np.maximum(regrets[seat] + gains, 0) * allowed[seat]
            behaviours[seat] = matched(seat)
            plans[seat] = player.plan(behaviours[seat])
            averages[seat] = averages[seat] + (plans[seat] - averages[seat]) * 4 / (step + 3)
    return {"steps": state["steps"] + steps, "regrets": regrets, "averages": averages}
