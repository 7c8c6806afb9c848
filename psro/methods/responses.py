"""What each player responds to, and what a response gains."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from psro.envs.tree import Floats
from psro.metasolvers import MetaGame, Solution, alpharank
from psro.oracles import Plans, Policy, Task
from psro.payoffs import Context, Estimator, Table

NEGLIGIBLE = 1e-10  # a recommendation this rare gets no response


class Target(NamedTuple):
    """A task, and the recommendation that it is conditional on, if any."""

    task: Task
    recommended: int | None = None
    weight: float = 1.0  # that recommendation's probability


class Response(NamedTuple):
    target: Target
    policy: Policy
    curve: Floats | None = None


def conditions(
    guide: Solution, seat: int, limit: int | None, rng: np.random.Generator
) -> list[tuple[Floats, int | None, float]]:
    """The co-players' joint play, or under CE their play given each recommendation to `seat`."""
    if guide.joint is None or guide.gap_kind != "ce_gap":
        return [(guide.co_players(seat), None, 1.0)]
    mass = guide.marginals[seat]
    return [
        (guide.joint.take(c, seat) / mass[c], c, float(mass[c])) for c in thinned(mass, limit, rng)
    ]


def thinned(mass: Floats, limit: int | None, rng: np.random.Generator) -> list[int]:
    """The members with some `mass`. More than `limit` are thinned, in proportion to it."""
    support = np.flatnonzero(mass > NEGLIGIBLE)
    if limit is not None and len(support) > limit:
        support = rng.choice(support, limit, replace=False, p=mass[support] / mass[support].sum())
    return list(map(int, support))


def sinks(guide: Solution, game: MetaGame) -> list[Floats]:
    """alpha-Rank's distribution within each sink component; any other solution as it is."""
    if guide.joint is None or guide.gap_kind != "stationary_residual":
        return [guide.distribution]
    numbers = alpharank.sinks(game)
    masses = np.bincount(numbers.ravel() + 1, guide.joint.ravel())[1:]
    held = np.flatnonzero(masses > NEGLIGIBLE)
    return [guide.joint * (numbers == sink) / masses[sink] for sink in held] or [guide.joint]


def choose(
    responses: Sequence[Response], estimator: Estimator, table: Table, context: Context
) -> tuple[Response, int]:
    """Of one seat's responses, the new one with the largest weighted gain.

    Also gives the episodes played to compare them.
    """
    seat = responses[0].target.task.seat
    known = {policy.version for policy in context.populations[seat]}
    responses = [r for r in responses if r.policy.version not in known] or responses
    if len(responses) == 1:
        return responses[0], 0
    gains, episodes = [], 0
    for (task, recommended, weight), policy, _ in responses:
        value, played = estimator.score(policy, task, context)
        obedient = np.vdot(table.payoffs[seat].take(recommended or 0, seat), task.joint)
        gains.append(weight * (value - obedient))
        episodes += played
    return responses[int(np.argmax(gains))], episodes


def gains(plans: Plans, guide: Solution, target: Target, plan: Floats) -> tuple[float, float]:
    """What `plan` gains by deviating from `guide`, and what an exact response would."""
    (task, recommended, weight), tree = target, plans.tree
    stacks = plans(task.populations)
    gradient = tree.gradient(task.seat, stacks, task.joint)
    if recommended is not None:
        obedient = stacks[task.seat][recommended] @ gradient
    elif guide.joint is None:
        obedient = guide.marginals[task.seat] @ stacks[task.seat] @ gradient
    else:
        obedient = tree.values(stacks, guide.joint)[task.seat]
    found = plan @ gradient
    best = tree.players[task.seat].best_value(gradient)
    return float(weight * (found - obedient)), float(weight * (best - obedient))
