"""The value of the best reply to an opponent of finitely many states."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from psro.oracles.repeated.automata import MAX_TRANSITIONS
from psro.oracles.repeated.base import Machine, Stage

MAX_STATES = 4096


def best_average(stage: Stage, seat: int, opponent: Machine) -> float:
    """The most that `seat` of two can earn per round in the long run, if it knows the states.

    It is the linear program of a multichain decision process: the least gains g for which, with
    some biases h, g >= P g and g + h >= r + P h under every action.
    """
    table, (states, _) = stage.table(seat), opponent.strategies.shape
    if states > MAX_STATES or (states > 1 and states * table.size > MAX_TRANSITIONS):
        raise ValueError(
            f"a target may have {MAX_STATES:,} states and {MAX_TRANSITIONS:,} transitions; use "
            "targets with a shorter memory"
        )
    low, scale = table.min(), np.ptp(table) or 1
    rewards = (opponent.strategies @ (table.T - low) / scale).ravel()  # a row per state and action
    following = np.moveaxis(
        np.broadcast_to(opponent.successors, (states, *stage.shape)), 1 + seat, 1
    )
    chances = np.broadcast_to(opponent.strategies[:, None], following.shape)
    rows = np.arange(len(rewards)).repeat(table.shape[1])
    moves = sparse.csr_array((chances.ravel(), (rows, following.ravel())), (len(rewards), states))
    here = sparse.kron(sparse.eye_array(states), np.ones((len(table), 1)))
    result = linprog(
        np.repeat([1, 0], states),
        sparse.block_array([[moves - here, None], [-here, moves - here]]),
        np.concatenate([0 * rewards, -rewards]),
        bounds=(None, None),
    )
    if result.x is None:
        raise ArithmeticError(f"the linear program failed: {result.message}")
    return float(low + scale * result.x[0])
