from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from conftest import QUICK, tree_of
from toys import Counting, Marathon, Noisy, Recall, Secret, Treadmill, always, seen, task, trained

from psro.envs import KuhnPoker, LeducPoker, MatrixGame, Observation
from psro.oracles import GRU, Conv, Output, Plans, Policy, TrainingError, replay
from psro.oracles.collector import Collector
from psro.oracles.dqn import DQN
from psro.oracles.experience import Experience, pack, unroll
from psro.oracles.learning import Moments
from psro.oracles.policies import log_probabilities
from psro.oracles.ppo import PPO, Critic, Minibatch

SMALL = PPO(**{key: value for key, value in QUICK.items() if key != "name"})
SMALL_DQN = DQN(**{k: v for k, v in QUICK.items() if k not in ("name", "entropy")}, replay=4096)
BOTH = pytest.mark.parametrize("learner", [SMALL, SMALL_DQN], ids=["ppo", "dqn"])


@pytest.mark.parametrize("kind", [PPO, DQN])
def test_it_finds_most_of_the_best_responses_gain_in_leduc(kind):
    learner, plans = kind(episodes=200_000), Plans(tree_of(LeducPoker()))
    for seat in range(2):
        problem = task(LeducPoker(), seat)
        uniform = [stack[0] for stack in plans(problem.populations)]
        gradient = plans.tree.gradient(seat, uniform)
        found = plans.plan(seat, learner.policy(problem, trained(learner, problem))) - uniform[seat]
        assert found @ gradient > 0.95 * plans.tree.gains(uniform)[seat]


def test_it_responds_to_correlated_co_players_not_to_their_marginals():
    # Action 1 pays only if the co-players agree, which they always do; independent ones, half.
    payoffs = np.zeros((3, 2, 2, 2))
    payoffs[1, :, 0, :], payoffs[1, :, 1, :] = 0.75, np.eye(2)
    ppo, env = replace(SMALL, episodes=30_000), MatrixGame(payoffs)
    for joint, best in ((np.eye(2) / 2, 1), (np.full((2, 2), 0.25), 0)):
        problem = task(env, 1, [always(0), always(1)], joint)
        policy = ppo.policy(problem, trained(ppo, problem))
        assert policy.probabilities(env.observe((), 1))[best] > 0.9


@pytest.mark.parametrize(("scale", "offset"), [(1e-4, 0), (1e4, 0), (1, 100)])
def test_learning_does_not_depend_on_the_payoffs_units(scale, offset):
    ppo, env = replace(SMALL, episodes=10_000), MatrixGame(scale * np.diag([1.0, 3, 2]) + offset)
    policy = ppo.policy(task(env), trained(ppo, task(env)))
    assert policy.probabilities(env.observe((), 0))[1] > 0.9


def test_episodes_follow_the_meta_strategy_however_long_they_last():
    problem = task(Marathon(), 0, [always(0), always(1)], [0.7, 0.3])
    episodes, steps, curve = SMALL.report(trained(SMALL, problem))
    assert episodes == 4096
    assert curve.mean() == pytest.approx(0.3, abs=0.02)
    assert steps == pytest.approx(2 * episodes * (2 + 48 * curve.mean()))


def test_a_co_players_memory_outlives_a_batch_but_not_an_episode():
    problem = task(Marathon(), 0, [Policy(Counting(), np.float32(1))])
    np.testing.assert_allclose(SMALL.report(trained(SMALL, problem)).curve, 49 / 50, rtol=1e-5)


def test_newest_moves_mass_to_the_latest_co_player():
    ppo = replace(SMALL, newest=0.5)
    problem = replace(task(Marathon(), 0, [always(0), always(1)], [1.0, 0]), newest=(0, 1))
    assert ppo.report(trained(ppo, problem)).curve.mean() == pytest.approx(0.5)


@BOTH
@pytest.mark.parametrize(("truncates", "expected"), [(False, 1), (True, 2)])
def test_truncation_is_not_termination(learner, truncates, expected):
    learner = replace(learner, episodes=60_000, discount=0.5)
    learning = trained(learner, task(Treadmill(truncates)))["learning"]
    observations = jax.tree.map(lambda x: x[None], seen(1))
    value = learner.act(learning, 1.0, observations, jnp.zeros((1, 0))).value
    assert Moments(*learning.units).restore(value[0]) == pytest.approx(expected, abs=0.1)


def test_an_undiscounted_return_ends_at_a_cut_as_the_payoff_does():
    learning = trained(replace(SMALL, episodes=30_000, discount=1), task(Treadmill(True)))[
        "learning"
    ]
    assert learning.units.tolist() == pytest.approx([1, 1], abs=0.1)


def test_only_a_game_that_may_be_cut_short_is_discounted_by_default():
    games = KuhnPoker(), Treadmill(truncates=True), Marathon()
    assert [SMALL.fitted(env).discount for env in games] == [1, 0.8, 1]


@BOTH
def test_a_recurrent_learner_remembers(learner):
    # The horizon cuts episodes, so the memory must also carry from batch to batch.
    learner = replace(learner, episodes=30_000, hidden=(64, 64), lr=0.02, minibatch=32, horizon=3)
    learner = replace(learner, network=GRU((8,), 8))
    policy = learner.policy(None, trained(learner, task(Recall())))
    for coin in (0, 1):
        memory = None
        for turn in range(4):
            chances, memory = policy.step(Recall().observe((coin, turn), 0), memory)
        assert chances[coin] > 0.9


def test_a_convolution_is_flaxs():
    image = jax.random.normal(jax.random.key(0), (4, 5, 3))
    network, observation = Conv((6,), ()), Observation(image, jnp.ones(2, bool))
    layers = network.init(jax.random.key(1), observation)["params"]
    kernel = layers["conv0"]["kernel"].reshape(3, 3, 3, 6)
    theirs = jax.lax.conv_general_dilated(
        image[None], kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    expected = jax.nn.relu(theirs).ravel() @ layers["heads"]["kernel"]
    found = network.apply({"params": layers}, observation)
    np.testing.assert_allclose([*found.logits, found.value], expected, atol=1e-5)


def test_a_central_critic_sees_what_the_policy_may_not():
    ppo = replace(SMALL, episodes=30_000, critic="central")
    state = trained(ppo, task(Secret()))
    learning, policy = state["learning"], ppo.policy(None, state)
    own, hidden = seen(1, 0), (Secret().observe(coin, 1).features[None] for coin in (0, 1))
    low, high = (Critic().apply(learning.extra, own.features, others) for others in hidden)
    assert (high - low) * Moments(*learning.units).scale == pytest.approx(10, abs=0.5)
    assert policy.probabilities(own)[1] > 0.8


@pytest.mark.parametrize("network", [None, GRU((8,), 8)], ids=["mlp", "gru"])
def test_the_ratio_is_one_before_the_first_update(network):
    ppo = PPO(network=network)
    params = jax.tree.map(lambda x: 30 * x, ppo.init(task(KuhnPoker()))["learning"].params)
    collector = Collector(KuhnPoker(), 64, 64, None, 8 * bool(network))
    arena = collector.empty()._replace(quota=jnp.array([64]))
    act = lambda seat, seen, memory, _: ppo.forward(params, seen, memory)  # noqa: E731
    played = jax.jit(lambda: collector(arena, jnp.zeros(2, jnp.uint32), act))()[1].experience
    order, size = pack(played.trained)
    rows = np.unravel_index(order[: size // 5 * 5].reshape(-1, 5).T, played.real.shape)
    played = jax.tree.map(lambda x: x[rows], played)
    logits = unroll(ppo.trained, params, played.observation, played.memory, played.starts).logits
    now = log_probabilities(logits, played.observation.legal)
    taken = np.take_along_axis(now, played.action[..., None], 2)[..., 0]
    np.testing.assert_allclose(taken, played.log_probability, atol=1e-2, rtol=1e-3)


def test_an_illegal_action_has_no_part_in_the_loss():
    params, one = (
        SMALL.policy(None, SMALL.init(task(MatrixGame(np.eye(3))))).params,
        np.ones((1, 1)),
    )
    observation = Observation(jnp.ones((1, 1, 2)), jnp.array([[[True, True, False]]]))
    played = Experience(
        *[one] * 3, observation, np.zeros((1, 1, 0)), np.array([[0]]), -one, *[None] * 5
    )
    batch = Minibatch(played, one, one)
    loss = jax.value_and_grad(lambda p: SMALL.loss((p, None), batch, one, 0.5))
    before, grads = loss(params)
    assert (grads["params"]["heads"]["bias"] != 0).tolist() == [True, True, False, True]
    params["params"]["heads"]["bias"] = np.array([0, 0, 50, 0], np.float32)
    assert loss(params)[0] == before


def test_double_q_chooses_a_legal_action_by_one_network_and_values_it_by_the_other():
    legal = jnp.array([[[True] * 3], [[True, True, False]]])
    windows = {"action": np.zeros((2, 1), int), "observation": Observation(None, legal)}
    windows |= {"reward": np.zeros((2, 1)), "continues": np.ones((2, 1), bool)}
    online, target = jnp.array([[[[0.0, 0, 0]], [[-2, -1, 5]]], [[[0, 0, 0]], [[9, -3, 7]]]])
    units = Moments(0.0, 1.0)
    assert DQN(discount=1).errors(online, online, windows, units) == pytest.approx(-1)
    assert DQN(discount=1).errors(online, target, windows, units) == pytest.approx(-3)


def test_the_replay_buffer_keeps_the_newest_decisions_in_order():
    collector, rewards = Collector(Recall(), 8, 8, None), []
    act = lambda seat, seen, memory, _: Output(0.0 * seen.legal, jnp.zeros(8), memory)  # noqa: E731
    arena = collector.empty()._replace(quota=jnp.array([8]))
    played = jax.jit(lambda: collector(arena, jnp.zeros(2, jnp.uint32), act))()[1].experience
    buffer = replay.empty(seen(0, 0), 50, 0)
    for batch in range(3):
        numbers = 32 * batch + jnp.arange(5.0)[:, None] + 4 * jnp.arange(8)
        buffer, added = jax.jit(replay.add)(buffer, played._replace(reward=numbers))
        rewards += range(32 * batch, 32 * batch + added)
    windows = replay.sample(buffer, 2 * jnp.arange(48, dtype=jnp.uint32), 3)
    np.testing.assert_array_equal(windows["reward"][0], rewards[-50:-2])
    np.testing.assert_array_equal(windows["reward"][2], rewards[-48:])
    np.testing.assert_array_equal(windows["starts"][1], windows["reward"][1] % 4 == 0)


@BOTH
@pytest.mark.parametrize("env", [KuhnPoker(), Marathon()], ids=["whole", "carried"])
def test_chunks_do_not_change_the_result(learner, env):
    problem = task(env, 0, [always(0), always(1)], [0.7, 0.3])
    whole, pieces = (trained(learner, problem, chunk) for chunk in (10**9, 1))
    jax.tree.map(np.testing.assert_array_equal, whole, pieces)


def test_the_budget_grows_to_its_cap():
    ppo = PPO(episodes=2048, growth=1500, max_episodes=6000)
    assert [ppo.budget(iteration) for iteration in range(1, 6)] == [2048, 3072, 4096, 5120, 5120]


@pytest.mark.parametrize(
    ("fault", "lr", "cause"),
    [
        ("reward", 1e-3, "the game gave"),
        ("observation", 1e-3, "the game gave"),
        ("", 1e30, "Lower oracle.lr"),
    ],
)
def test_a_nan_names_its_cause(fault, lr, cause):
    with pytest.raises(TrainingError, match=cause):
        trained(replace(SMALL, lr=lr, episodes=20_000), task(Noisy(fault)))
