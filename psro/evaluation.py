"""Exact measures of a distribution over populations, in the full game."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from psro.envs import Tree
from psro.envs.tree import Floats
from psro.oracles.preference import Contest, pure_plans


def measure(
    tree: Tree,
    plans: Sequence[Floats],
    marginals: Sequence[Floats],
    joint: Floats | None = None,
    conditional: bool = False,
) -> dict[str, Any]:
    """Values and NashConv. A `joint` adds its CCE gap, and its CE gap if `conditional`."""
    mixed = mix(plans, marginals)
    gains = tree.gains(mixed)
    values = tree.values(mixed) if joint is None else tree.values(plans, joint)
    metrics = {
        "values": values.tolist(),
        "nash_conv": float(gains.sum()),
        "exploitability": float(gains.mean()),
        "regret": float(gains.max()),
    }
    if joint is not None:
        seats = range(len(plans))
        best = [tree.players[p].best_value(tree.gradient(p, plans, joint.sum(p))) for p in seats]
        metrics["cce_gap"] = float(np.maximum(best - values, 0).sum())
        if conditional:
            metrics["ce_gap"] = sum(_conditional_gain(tree, plans, joint, p) for p in seats)
    return metrics


def alpha_conv(
    tree: Tree, plans: Sequence[Floats], profiles: Floats, shared: bool
) -> dict[str, float]:
    """The best preference scores in the game, less the best in the populations."""
    seats = range(1 if shared else len(plans))
    contests = (Contest(tree, plans, profiles, seat, shared) for seat in seats)
    total = sum(
        max(0.0, contest.scores(contest.candidates()).max() - contest.scores(held).max())
        for contest, held in zip(contests, plans, strict=False)
    )
    exact = all(pure_plans(tree.players[seat]) is not None for seat in seats)
    return {"alpha_conv" if exact else "alpha_conv_lower_bound": float(total)}


def mix(plans: Sequence[Floats], marginals: Sequence[Floats]) -> list[Floats]:
    return [weights @ stack for weights, stack in zip(marginals, plans, strict=True)]


def _conditional_gain(tree: Tree, plans: Sequence[Floats], joint: Floats, seat: int) -> float:
    """What `seat` gains by choosing a best response after it hears its recommendation."""
    gain = 0.0
    for plan, co_players in zip(plans[seat], np.moveaxis(joint, seat, 0), strict=True):
        if co_players.any():
            gradient = tree.gradient(seat, plans, co_players)
            gain += max(0.0, tree.players[seat].best_value(gradient) - float(plan @ gradient))
    return gain
