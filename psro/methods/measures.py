"""What a method reports about its answer, whichever way it came by it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from psro import evaluation
from psro.envs.tree import Floats, Ints
from psro.methods.base import Setup
from psro.mixture import Mixture
from psro.oracles.lineup import draw_profiles
from psro.oracles.matches import BLOCK, play_blocks

EPISODES = 4096  # for an estimate: in each seat, against each opponent
STREAM = 3  # of random numbers


def of(
    setup: Setup,
    answer: Mixture,
    iteration: int,
    conditional: bool = False,
    estimate: tuple[Floats, Floats] | None = None,
) -> dict[str, Any]:
    """The populations' sizes, exact measures or else estimated values, and held-out values.

    `conditional` adds the CE gap. An `estimate`, of values and their errors, saves playing for one.
    """
    rng = np.random.default_rng([setup.seed, STREAM, iteration])
    if setup.plans:
        stacks = setup.plans(answer.populations)
        found = evaluation.measure(
            setup.plans.tree, stacks, answer.marginals, answer.joint, conditional
        )
    else:
        mean, stderr, *_ = estimate or answer.play(EPISODES, seed=int(rng.integers(2**32)))
        found = {"values_estimate": mean.tolist(), "values_stderr": stderr.tolist()}
    sizes = {"population": list(map(len, answer.populations))}
    return sizes | found | against_held_out(answer, setup.held_out, rng)


def against_held_out(
    answer: Mixture, opponents: Mapping[str, Mixture], rng: np.random.Generator
) -> dict[str, Any]:
    """The answer's mean return over the seats, when each opponent takes all the other seats."""
    if not opponents:
        return {}
    sides = [answer, *opponents.values()]  # untrimmed, so that its support never recompiles play
    pairs = [(0, side) for side in range(1, len(sides))]
    returns = head_to_head(sides, pairs, EPISODES, rng, evenly=True).mean(1)
    return {
        "held_out_values": dict(zip(opponents, returns.mean(1).tolist(), strict=True)),
        "held_out_stderr": dict(zip(opponents, standard_error(returns).tolist(), strict=True)),
    }


def standard_error(draws: Floats) -> Any:
    """Of the mean along the last axis."""
    return draws.std(-1, ddof=1) / np.sqrt(draws.shape[-1])


def head_to_head(
    sides: Sequence[Mixture],
    pairs: Sequence[tuple[int, int | None]],
    episodes: int,
    rng: np.random.Generator,
    evenly: bool = False,
) -> Floats:
    """What the first of each pair earns in each seat, while the second takes all the others.

    With None for the second, one profile of the first takes every seat.
    Gives an estimate [pairs, P, blocks] from each block of episodes. They are independent, unless
    members are drawn `evenly`: that is more accurate, by an amount that their spread does not show.
    """
    env, blocks = sides[0].env, -(-episodes // BLOCK)
    seats = range(env.num_players)
    # One working set holds every side, so that one compilation serves them all.
    populations = [[policy for side in sides for policy in side.populations[p]] for p in seats]
    firsts = np.cumsum([[0] * len(seats), *(list(map(len, x.populations)) for x in sides)], 0)

    def seating(own: int, other: int | None, seat: int) -> tuple[int, int | None, int]:
        """Between two players, the same games serve both sides."""
        if other is None:
            return own, None, 0
        return (other, own, 0) if len(seats) == 2 and seat else (own, other, seat)

    def draw(own: int, other: int | None, seat: int) -> tuple[Ints, Floats]:
        if other is None:
            profiles, weights = _draw(_factors(sides[own]), blocks, rng, evenly)
            return firsts[own] + profiles, weights
        factors = [sides[own].marginals[seat], *_factors(sides[other], without=seat)]
        profiles, weights = _draw(factors, blocks, rng, evenly)
        profiles = np.insert(profiles[:, 1:], seat, profiles[:, 0], axis=1)
        return np.where(np.equal(seats, seat), firsts[own], firsts[other]) + profiles, weights

    seatings = dict.fromkeys(seating(*pair, seat) for pair in pairs for seat in seats)
    profiles, weights = map(np.stack, zip(*(draw(*key) for key in seatings), strict=True))
    means = play_blocks(env, populations, np.concatenate(profiles), rng)[0].reshape(profiles.shape)
    # The weighted mean, linearised so that it is the plain mean of a term for each block.
    centres = (weights[..., None] * means).mean(1, keepdims=True)
    played = dict(zip(seatings, centres + weights[..., None] * (means - centres), strict=True))
    return np.array([[played[seating(*pair, p)][:, p] for p in seats] for pair in pairs])


def _factors(mixture: Mixture, without: int | None = None) -> list[Floats]:
    """The distribution over the seats, or over all but one, as its independent parts."""
    if mixture.joint is None:
        return [weights for seat, weights in enumerate(mixture.marginals) if seat != without]
    return [mixture.joint if without is None else mixture.joint.sum(without)]


def _draw(
    factors: Sequence[Floats], blocks: int, rng: np.random.Generator, evenly: bool
) -> tuple[Ints, Floats]:
    """A profile for each block, and importance weights whose mean is 1."""
    if evenly:  # shuffled, or the draws of two seats would keep in step
        drawn = [rng.permutation(draw_profiles(x, blocks, rng.random(1))[0]) for x in factors]
        return np.hstack(drawn), np.ones(blocks)
    # A rare member with extreme returns would go unseen, and the interval would be far too narrow.
    # So half of the blocks draw all members alike.
    alike, odds, drawn = rng.random((blocks, 1)) < 0.5, np.ones(blocks), []
    for weights in factors:
        flat = (weights > 0) / np.count_nonzero(weights)
        options = (draw_profiles(x, 1, rng.random(blocks))[:, 0] for x in (flat, weights))
        drawn.append(np.where(alike, *options))
        odds *= weights[*drawn[-1].T] / flat[*drawn[-1].T]
    importance = odds / (1 + odds)
    return np.hstack(drawn), importance / importance.mean()
