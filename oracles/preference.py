"""The preference-based best response (Muller et al. 2020).

A policy's *score* is the mass of the profiles in which its player would rather switch to it.

Axis letters: S sequences, C profiles of the co-players, R profiles of everyone, N policies.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import ClassVar

import numpy as np

from psro.envs import Decisions, Tree
from psro.envs.tree import Floats
from psro.oracles.base import Task
from psro.oracles.exact import pure_response
from psro.oracles.policies import Policy

MAX_LISTED = 2**23  # pure policies times their sequences
NEGLIGIBLE = 1e-9  # the rarest profiles are left out, up to this much mass in all
MARGIN = 1e-9  # of the largest payoff: a smaller gain is a tie
CLIMB = 60  # steps of the search among policies too many to list


@dataclass(frozen=True)
class PBR:
    """The preference-based response of alpha-PSRO: the policy that beats the most mass.

    It is exact among pure policies where they can be listed, and otherwise a local search. With
    `novel`, a policy outside the population is taken whenever one scores at all.
    """

    novel: bool = True
    needs_tree: ClassVar[bool] = True
    per_sink: ClassVar[bool] = True

    def __call__(self, task: Task) -> Policy:
        if task.plans is None or task.profiles is None:
            raise ValueError("the pbr oracle needs task.plans and task.profiles")
        stacks, decisions = task.plans(task.populations), task.plans.tree.players[task.seat]
        contest = Contest(task.plans.tree, stacks, task.profiles, task.seat, task.shared)
        candidates = contest.candidates()
        scores = contest.scores(candidates)
        ranked = np.lexsort((-candidates @ contest.gradient, -scores.round(12)))
        known = stacks[task.seat]
        best = ranked[0]
        if self.novel:
            fresh = (i for i in ranked if scores[i] and not (known == candidates[i]).all(1).any())
            best = next(fresh, best)
        return Policy(task.plans.tables[task.seat], decisions.behaviour(candidates[best]))


class Contest:
    """What a policy for `seat` must earn to beat each of `profiles`.

    In one `shared` population of two players, it must earn more than the member that it meets.
    """

    def __init__(
        self, tree: Tree, plans: Sequence[Floats], profiles: Floats, seat: int, shared: bool
    ) -> None:
        self.decisions = tree.players[seat]
        order = np.argsort(profiles, axis=None)
        kept = order[np.cumsum(profiles.ravel()[order]) > NEGLIGIBLE]
        members = np.stack(np.unravel_index(kept, profiles.shape), 1)
        own, members[:, seat] = members[:, seat].copy(), 0
        opponents, self.facing = np.unique(members, axis=0, return_inverse=True)
        head_to_head = shared and len(plans) == 2
        if head_to_head:
            tree = replace(tree, payoffs=tree.payoffs - tree.payoffs[::-1], _sums={})
        rows = ([stack[i] for stack, i in zip(plans, row, strict=True)] for row in opponents)
        self.gradients = np.stack([tree.gradient(seat, row) for row in rows])  # [C, S]
        earned = (self.gradients @ plans[seat].T)[self.facing, own] * (not head_to_head)
        self.bars = earned + MARGIN * np.abs(self.gradients).max()  # [R]
        self.weights = profiles.ravel()[kept]
        self.gradient = self._mean_gradient(self.weights)

    def scores(self, plans: Floats) -> Floats:
        scores = np.zeros(len(plans))
        for opponents, gradient in enumerate(self.gradients):
            rows = np.flatnonzero(self.facing == opponents)
            rows = rows[np.argsort(self.bars[rows])]
            beaten = np.append(0, np.cumsum(self.weights[rows]))
            scores += beaten[np.searchsorted(self.bars[rows], plans @ gradient)]
        return scores

    def candidates(self) -> Floats:
        listed = pure_plans(self.decisions)
        return self._climb() if listed is None else listed

    def _climb(self) -> Floats:
        """Frank-Wolfe on the score with each step function smoothed, less and less."""
        found = [pure_response(self.decisions, self.gradient)]
        mean = found[0]
        for step in range(1, CLIMB):
            margins = (self.gradients @ mean)[self.facing] - self.bars
            width = (self.weights @ np.abs(margins)) / math.sqrt(step) + 1e-300
            slopes = 1 - np.tanh(margins / width) ** 2
            response = pure_response(self.decisions, self._mean_gradient(self.weights * slopes))
            mean = mean + (response - mean) * 2 / (step + 2)
            found += [response, mean]
        return np.stack(found)

    def _mean_gradient(self, weights: Floats) -> Floats:
        return np.bincount(self.facing, weights) @ self.gradients


@lru_cache(16)
def pure_plans(decisions: Decisions) -> Floats | None:
    """The plans [N, S] of all of a player's pure policies, or None if they are too many."""
    plans = np.eye(1, decisions.num_sequences)
    for parent, span in zip(decisions.parent, pairwise(decisions.firsts), strict=True):
        reaching, own = plans[:, parent] > 0, range(*span)
        if (len(plans) + reaching.sum() * (len(own) - 1)) * plans.shape[1] > MAX_LISTED:
            return None
        branches = np.tile(plans[reaching], (len(own), 1))
        taken = np.repeat(own, reaching.sum())
        branches[np.arange(len(taken)), taken] = 1
        plans = np.concatenate([plans[~reaching], branches])
    return plans
