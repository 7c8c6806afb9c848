"""Tests a game's promise of symmetry, by moving random policies from seat to seat."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from psro.envs.base import Env, spec
from psro.envs.probe import Probe
from psro.envs.tree import Floats, Ints, Tree

PROFILES = 4  # of random policies
SIGMAS = 5.5  # standard errors that sampled returns must differ by


def false_symmetry(env: Env, tree: Tree | None = None) -> str | None:
    """Why one population cannot fill every seat of `env`, or None if nothing shows it.

    With the game's `tree` the returns are exact. Without it they are sampled, so a small
    asymmetry may pass. A game with an `anonymous()` method is judged in that form.
    """
    game: Env = env.anonymous() if hasattr(env, "anonymous") else env
    # A swap and a rotation generate every permutation. A row has the policy in each seat.
    seats = list(range(env.num_players))
    orders = np.unique([seats, [1, 0, *seats[2:]], [*seats[1:], 0]], axis=0)
    policies = _Policies(game)
    if tree is None:
        returns, errors = _sampled(game, policies, orders)
    else:
        returns, errors = _exact(tree, policies, orders, None if game is env else game)

    seat_of = np.argsort(orders)[None]
    returns, errors = (np.take_along_axis(x, seat_of, 2) for x in (returns, errors))
    excess = np.abs(returns - returns[:, :1]) - np.hypot(errors, errors[:, :1])
    if not (excess > 0).any():
        return None
    profile, order, policy = np.unravel_index(np.nanargmax(excess), excess.shape)
    return (
        f"the game is not symmetric: a policy that earns {returns[profile, 0, policy]:.4g} in seat "
        f"{policy} earns {returns[profile, order, policy]:.4g} in seat {seat_of[0, order, policy]} "
        "when the same policies are seated in another order"
    )


class _Policies:
    """`PROFILES` random policies for each player, each of which heeds every feature."""

    def __init__(self, env: Env) -> None:
        sizes, rng = spec(env), np.random.default_rng(0)
        shape = (PROFILES, env.num_players)
        self._inner = rng.standard_normal((*shape, math.prod(sizes.features), 8), np.float32)
        self._phase = rng.uniform(0, 2 * np.pi, (*shape, 8)).astype(np.float32)
        self._outer = rng.standard_normal((*shape, 8, sizes.num_actions), np.float32)

    def logits(self, profile: int, policy: int, features: NDArray[Any]) -> NDArray[Any]:
        inner = self._inner[profile, policy]
        flat = features.reshape(len(features), len(inner))
        return np.sin(flat @ inner + self._phase[profile, policy]) @ self._outer[profile, policy]


def _exact(
    tree: Tree, policies: _Policies, orders: Ints, observer: Env | None
) -> tuple[Floats, Floats]:
    """Each seat's returns [PROFILES, orders, P], and how far each may be off."""
    features = [player.features for player in tree.players]
    if observer is not None:
        with jax.enable_x64(True):
            features = [
                jax.vmap(observer.observe)(
                    player.examples, jnp.full(len(player.legal), seat)
                ).features
                for seat, player in enumerate(tree.players)
            ]

    def plan(profile: int, policy: int, seat: int) -> Floats:
        player = tree.players[seat]
        logits = policies.logits(profile, policy, np.asarray(features[seat], np.float64))
        return player.plan(softmax(np.where(player.legal, logits, -np.inf), axis=1))

    profiles = [
        [plan(profile, policy, seat) for seat, policy in enumerate(order)]
        for profile in range(PROFILES)
        for order in orders
    ]
    returns = np.reshape(list(map(tree.values, profiles)), (PROFILES, *orders.shape))
    stakes = Tree(tree.players, tree.sequences, np.abs(tree.payoffs)).values(profiles[0]).max()
    return returns, np.full_like(returns, 1e-6 * stakes)  # a game may round to float32


def _sampled(env: Env, policies: _Policies, orders: Ints) -> tuple[Floats, Floats]:
    """As `_exact`. Each profile plays in each order in a block of lanes."""
    probe = Probe(env)
    blocks = (PROFILES, len(orders))
    size = probe.lanes // math.prod(blocks)
    moment = probe.init()
    logits = np.zeros(moment.seen.legal.shape, np.float32)
    returns, live = np.array(moment.step.rewards, float), np.ones(probe.lanes, bool)
    for _ in range(env.max_steps):
        live &= ~np.logical_or(moment.step.terminated, moment.step.truncated)
        if not live.any():
            break
        for block, (profile, order) in enumerate(np.ndindex(blocks)):
            lanes = slice(block * size, (block + 1) * size)
            for seat, policy in enumerate(orders[order]):
                features = moment.seen.features[lanes, seat]
                logits[lanes, seat] = policies.logits(profile, policy, features)
        moment = probe.step(moment, probe.choose(moment, logits))
        returns[live] += moment.step.rewards[live]
    samples = returns[: size * math.prod(blocks)].reshape(*blocks, size, -1)
    # The second term is for outcomes so rare that a block's variance misses them.
    errors = SIGMAS * samples.std(2, ddof=1) / math.sqrt(size) + 4 * np.ptp(returns) / size
    return samples.mean(2), errors + 1e-5 * np.abs(returns).max()
