import itertools
import tracemalloc
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pyspiel
import pytest
from conftest import tree_of
from toys import Gifts, Noisy, TwoTurns

from psro.envs import (
    Blotto,
    Goofspiel,
    KuhnPoker,
    LeducPoker,
    LiarsDice,
    MatrixGame,
    NoTreeError,
    Observation,
    RepeatedGame,
    Sheriff,
    Step,
    TradeComm,
    compile_tree,
    expand,
)
from psro.evaluation import measure

# Computed with OpenSpiel 2.0.2: information states, leaves, uniform values, uniform NashConv.
KNOWN = [
    (KuhnPoker(), [6, 6], 30, [0.125, -0.125], 0.9166666667),
    (KuhnPoker(3), [16] * 3, 312, [0.234375, -0.046875, -0.1875], 2.0625),
    (
        KuhnPoker(4),
        [40] * 4,
        3960,
        [0.3098958333, 0.0182291667, -0.1276041667, -0.2005208333],
        3.4760416667,
    ),
    (LeducPoker(), [468, 468], 5520, [-0.078125, 0.078125], 4.7472222222),
    (LiarsDice(dice_sides=4), [512, 512], 4080, [-0.015625, 0.015625], 1.3101190476),
    (LiarsDice(), [12288, 12288], 147420, [-0.0324074074, 0.0324074074], 1.5614886464),
    (Goofspiel(4, 2, True, "descending"), [81, 81], 576, [0, 0], 1.4166666667),
    (Goofspiel(5, 2, True, "descending"), [1062, 1062], 14400, [0, 0], 1.55),
    (TradeComm(3), [30, 36], 6561, [0.012345679, 0.012345679], 0.049382716),
    (Sheriff(1, 5, 1, 2, 10, 2), [78, 21], 396, [9.5454545455, 2.9545454545], 12.4090909091),
]


def uniform_plans(tree):
    return [player.plan(player.uniform()) for player in tree.players]


def random_behaviour(player, rng):
    weights = rng.random(player.legal.shape) ** 3 * player.legal
    return weights / weights.sum(1, keepdims=True)


def random_plans(tree, sizes, rng):
    return [
        np.stack([player.plan(random_behaviour(player, rng)) for _ in range(size)])
        for player, size in zip(tree.players, sizes, strict=True)
    ]


@pytest.mark.parametrize(("env", "states", "leaves", "values", "nash_conv"), KNOWN)
def test_known_sizes_and_values(env, states, leaves, values, nash_conv):
    tree = tree_of(env)
    assert [len(player.legal) for player in tree.players] == states
    assert tree.payoffs.shape == (env.num_players, leaves)
    np.testing.assert_allclose(tree.values(uniform_plans(tree)), values, atol=1e-10)
    assert tree.nash_conv(uniform_plans(tree)) == pytest.approx(nash_conv, abs=1e-10)


def test_three_player_leduc():
    tree = compile_tree(LeducPoker(3))
    assert tree.nash_conv(uniform_plans(tree)) == pytest.approx(12.6112213404, abs=1e-10)


@pytest.mark.parametrize(
    ("env", "name"),
    [
        (LeducPoker(), "leduc_poker"),
        (KuhnPoker(3), "kuhn_poker(players=3)"),
        (LiarsDice(dice_sides=4), "liars_dice(dice_sides=4)"),
        (Sheriff(0.1, 0.7, 0.3), "sheriff(item_penalty=0.1,item_value=0.7,sheriff_penalty=0.3)"),
    ],
)
def test_random_policies_measure_as_in_openspiel(env, name):
    tree, rng, table, plans = tree_of(env), np.random.default_rng(0), {}, []
    for seat, player in enumerate(tree.players):
        behaviour = random_behaviour(player, rng)
        plans.append(player.plan(behaviour))
        for state, row, legal in zip(player.states(), behaviour, player.legal, strict=True):
            table[env.information_state(state, seat)] = [(a, row[a]) for a in np.flatnonzero(legal)]
    game, policy = pyspiel.load_game(name), pyspiel.TabularPolicy(table)
    assert tree.nash_conv(plans) == pytest.approx(pyspiel.nash_conv(game, policy), abs=1e-11)
    expected = pyspiel.expected_returns(game.new_initial_state(), policy, -1, True)
    np.testing.assert_allclose(tree.values(plans), expected, atol=1e-11)


def seatless(player, weights):
    """A policy that knows no seat: a fixed function of what it observes."""
    width, actions = player.features.shape[1], player.legal.shape[1]
    scores = np.exp(np.sin(player.features @ weights[:width, :actions])) * player.legal
    return player.plan(scores / scores.sum(1, keepdims=True))


@pytest.mark.parametrize(
    "env",
    [
        Goofspiel(4, 2, True, "descending"),
        Goofspiel(3, returns_type="total_points"),
        Goofspiel(3, 3, True, "descending", "point_difference"),
        Blotto(3, players=3),
        RepeatedGame(rounds=3),
        RepeatedGame("matching_pennies", 2),
    ],
)
def test_symmetric_games_are_those_where_seats_do_not_matter(env):
    tree, count = tree_of(env), env.num_players
    policies = np.random.default_rng(0).normal(size=(count, 64, 16))
    values = [
        tree.values(list(map(seatless, tree.players, policies[list(order)])))[np.argsort(order)]
        for order in itertools.permutations(range(count))
    ]
    assert (np.ptp(values, axis=0).max() < 1e-12) == env.symmetric


def test_always_defecting_is_the_best_reply_to_random_play():
    tree = tree_of(RepeatedGame(rounds=3))
    np.testing.assert_allclose(tree.values(uniform_plans(tree)), 3 * (3 + 0 + 4 + 1) / 4)
    np.testing.assert_allclose(tree.gains(uniform_plans(tree)), 3 * ((4 + 1) / 2 - 2))


def test_best_response_equals_the_best_of_all_pure_policies():
    tree = tree_of(KuhnPoker())
    plans = [stack[0] for stack in random_plans(tree, (1, 1), np.random.default_rng(1))]
    player, gradient = tree.players[0], tree.gradient(0, plans)
    pure = (np.eye(2)[list(choice)] for choice in itertools.product(range(2), repeat=6))
    best = max(tree.values([player.plan(behaviour), plans[1]])[0] for behaviour in pure)
    assert player.best_value(gradient) == pytest.approx(best)
    assert player.plan(player.best_actions(gradient, player.legal)) @ gradient == pytest.approx(
        best
    )


def test_mixtures_are_weighted_by_reach():
    player = tree_of(TwoTurns()).players[0]
    left, right = (player.plan(np.tile(row, (3, 1))) for row in np.eye(2))
    behaviour = player.behaviour((left + right) / 2)
    by_features = dict(zip(map(tuple, player.features.tolist()), behaviour.tolist(), strict=True))
    assert by_features == {(0, 0): [0.5, 0.5], (1, 0): [1, 0], (1, 1): [0, 1]}


def test_tables_and_joint_values_agree_with_single_profiles():
    tree, rng = tree_of(KuhnPoker(3)), np.random.default_rng(2)
    plans = random_plans(tree, (2, 4, 3), rng)
    table = tree.table(plans)
    for profile in np.ndindex(2, 4, 3):
        single = tree.values([stack[i] for stack, i in zip(plans, profile, strict=True)])
        np.testing.assert_allclose(table[:, *profile], single, atol=1e-13)
    joint = rng.dirichlet(np.ones(24)).reshape(2, 4, 3)
    np.testing.assert_allclose(tree.values(plans, joint), np.tensordot(table, joint, 3), atol=1e-13)


def test_gaps_of_a_joint_distribution_on_a_2x3x4_game():
    rng = np.random.default_rng(3)
    payoffs, joint = rng.normal(size=(3, 2, 3, 4)), rng.dirichlet(np.full(24, 0.3)).reshape(2, 3, 4)
    tree = compile_tree(MatrixGame(payoffs))
    plans = [
        np.stack([player.plan(row[None]) for row in np.eye(n, 4)])
        for player, n in zip(tree.players, joint.shape, strict=True)
    ]
    np.testing.assert_allclose(tree.table(plans), payoffs, atol=1e-15)  # float64 throughout

    cce_gap = ce_gap = 0
    for seat, n in enumerate(joint.shape):
        gain = np.zeros((n, n))
        for profile, other in itertools.product(np.ndindex(2, 3, 4), range(n)):
            deviation = (*profile[:seat], other, *profile[seat + 1 :])
            change = payoffs[seat][deviation] - payoffs[seat][profile]
            gain[profile[seat], other] += joint[profile] * change
        cce_gap, ce_gap = cce_gap + max(0, gain.sum(0).max()), ce_gap + gain.max(1).sum()
    marginals = [joint.sum((1, 2)), joint.sum((0, 2)), joint.sum((0, 1))]
    measured = measure(tree, plans, marginals, joint, conditional=True)
    assert (measured["cce_gap"], measured["ce_gap"]) == pytest.approx((cce_gap, ce_gap))
    assert measured["exploitability"] == pytest.approx(measured["nash_conv"] / 3)


def test_rewards_before_the_end_count():
    tree = tree_of(Gifts())
    assert tree.values(uniform_plans(tree))[0] == (1 + (2 + 0.5 + 4)) / 2


@pytest.mark.parametrize(
    ("env", "limit", "cause"),
    [
        (TwoTurns(forgetful=True), 100, "no perfect recall"),
        (Goofspiel(4), 100_000, "no perfect recall"),
        (RepeatedGame(rounds=3, recall=1), 100, "no perfect recall"),
        (Noisy(), 100, "cannot be listed"),
        (LeducPoker(), 5000, "limit of 5,000 histories"),
        (LeducPoker(4), 5_000_000, "limit of 5,000,000 histories"),
    ],
)
def test_games_with_no_tree_say_why(env, limit, cause):
    with pytest.raises(NoTreeError, match=cause):
        compile_tree(env, limit)
    assert not jax.config.jax_enable_x64


@dataclass(frozen=True)
class LeaderFollower:
    """Player 0 picks a number, player 1 sees it and picks one too, and player 0 wins the product.

    With `max_steps=0` the game ends before anyone acts.
    """

    num_actions: int
    max_steps: int = 2
    num_players = 2

    def init(self, chance):
        return Step(jnp.int32(-1), jnp.array([True, False]), jnp.zeros(2))

    def step(self, state, actions, chance):
        is_last = state >= 0
        rewards = is_last * state * actions[1] * jnp.array([1, -1])
        return Step(actions[0], jnp.array([False, True]), rewards, terminated=is_last)

    def observe(self, state, player):
        return Observation(jnp.float32(state)[None], jnp.ones(self.num_actions, bool))


@pytest.mark.parametrize("is_simultaneous", [True, False])
def test_many_actions_cost_no_more_than_the_leaves(is_simultaneous, monkeypatch):
    size, observed_counts, observe = 400, [], expand._Observer.__call__

    def count_and_observe(self, states, row_count):
        observed_counts.append(row_count)
        return observe(self, states, row_count)

    monkeypatch.setattr(expand._Observer, "__call__", count_and_observe)
    expected = np.outer(np.arange(size), np.arange(size))
    env = MatrixGame(expected) if is_simultaneous else LeaderFollower(size)
    tracemalloc.start()
    try:
        tree = compile_tree(env)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(tree.payoffs[0], expected.ravel())
    assert sum(observed_counts) < 2 * size
    assert peak_bytes < 300 * size**2  # a mask for each leaf would take `size` bytes


def test_a_game_that_ends_before_any_decision_has_one_leaf():
    tree = compile_tree(LeaderFollower(3, max_steps=0))
    assert tree.payoffs.shape == (2, 1)
    assert [player.legal.shape for player in tree.players] == [(0, 3)] * 2


def test_the_tree_does_not_depend_on_the_observation_batch_size(monkeypatch):
    expected = tree_of(KuhnPoker(3))
    monkeypatch.setattr(expand, "MAX_OBSERVED", 300)
    tree = compile_tree(KuhnPoker(3))
    np.testing.assert_array_equal(tree.sequences, expected.sequences)
    np.testing.assert_array_equal(tree.payoffs, expected.payoffs)
