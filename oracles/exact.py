"""Exact best responses, from the compiled tree."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from psro.envs import Decisions, Tree
from psro.envs.tree import Floats
from psro.oracles.base import Task
from psro.oracles.policies import Policy

DRAWS = 32


@dataclass(frozen=True)
class Exact:
    """An exact best response, by one sweep up the game tree.

    Many actions tie, above all where the co-players never go. `ties="population"` keeps those
    that do best against the co-players' whole populations, and mixes over any that still tie; a
    run then needs far fewer iterations. `"uniform"` mixes over all, and `"first"` takes the
    lowest action, which gives pure policies. `"welfare"` draws pure policies, and keeps the one
    that would pay all players most once the others had adapted to it. That leads a general-sum
    game on from a poor equilibrium to a better one.
    """

    ties: Literal["population", "uniform", "first", "welfare"] = "population"
    needs_tree: ClassVar[bool] = True

    def __call__(self, task: Task) -> Policy:
        if task.plans is None:
            raise ValueError("the exact oracle needs task.plans")
        tree, plans = task.plans.tree, task.plans(task.populations)
        decisions = tree.players[task.seat]
        gradient = tree.gradient(task.seat, plans, task.joint)
        best: NDArray[Any] = decisions.best_actions(gradient, decisions.legal)
        if self.ties == "population":
            means = [stack.mean(0) for stack in plans]
            best = decisions.best_actions(tree.gradient(task.seat, means), best)
        elif self.ties == "first":
            best = first(best)
        elif self.ties == "welfare":
            means, rng = [stack.mean(0) for stack in plans], task.rng()
            drawn = (first(best * (1 + rng.random(best.shape))) for _ in range(DRAWS))
            best = max(drawn, key=partial(_prospect, tree, means, task.seat))
        return Policy(task.plans.tables[task.seat], best / best.sum(1, keepdims=True))


def first(ranks: NDArray[Any]) -> Floats:
    """The behaviour that takes the first of the highest-ranked actions."""
    return (np.arange(ranks.shape[1]) == ranks.argmax(1, keepdims=True)).astype(float)


def pure_response(decisions: Decisions, gradient: Floats) -> Floats:
    """The plan of a pure best response."""
    return decisions.plan(first(decisions.best_actions(gradient, decisions.legal)))


def _prospect(tree: Tree, plans: Sequence[Floats], seat: int, behaviour: Floats) -> float:
    """The welfare after `seat` adopts `behaviour` and each player in turn responds."""
    plans = [*plans]
    plans[seat] = tree.players[seat].plan(behaviour)
    for player in np.roll(range(len(plans)), -seat - 1):
        plans[player] = pure_response(tree.players[player], tree.gradient(player, plans))
    return float(tree.values(plans).sum())
