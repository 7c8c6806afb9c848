"""The published MMD and R-NaD, against NumPy calculations from their definitions."""

from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log_softmax

import psro
from psro.config import read
from psro.envs import MatrixGame, Observation, Step
from psro.errors import InputError
from psro.folders.folder import Folder
from psro.oracles import Output, drills
from psro.oracles.casts import Conditional
from psro.oracles.drills import Drill
from psro.oracles.experience import Experience
from psro.oracles.learning import Clock, Learning
from psro.oracles.ppo import Minibatch
from psro.running.training import prepare

PAYOFFS = np.array([[[3.0, -1], [0, -4]], [[-2, 5], [1, 2]]])  # player 0's, by the three actions


@dataclass(frozen=True)
class Tabular:
    """Logits and a value for each state. The features start with the state's one-hot index."""

    state_count: int
    action_count: int = 2

    def init(self, key, observation):
        return jnp.zeros((self.state_count, self.action_count + 1))

    def apply(self, params, observation):
        row = observation.features[: self.state_count] @ params
        return Output(row[:-1], row[-1])


@dataclass(frozen=True)
class ThreeMoves:
    """Players 0, 1 and 0 move with perfect information. The state is a binary heap index."""

    num_players = 2
    max_steps = 3
    constant_sum = True

    def init(self, chance):
        return Step(jnp.int32(0), jnp.array([True, False]), jnp.zeros(2))

    def step(self, state, actions, chance):
        state = 2 * state + 1 + jnp.where((state == 1) | (state == 2), actions[1], actions[0])
        payoff = jnp.concatenate([jnp.zeros(7), PAYOFFS.ravel()])[state]
        return Step(
            state, jnp.array([state > 2, state <= 2]), payoff * jnp.array([1, -1]), state > 6
        )

    def observe(self, state, player):
        return Observation(jax.nn.one_hot(state, 7), jnp.ones(2, bool))


def build_rule(config, **settings):
    """The rule of a shipped config, with another network or batch size."""
    rule = prepare(read(config), {"env": "kuhn_poker"}).assembly.method().rule
    return replace(rule, hidden=(64, 64), **settings)


def test_mmd_loss_matches_its_definition():
    rng, size = np.random.default_rng(0), 40
    rule = build_rule("leduc_mmd_published", network=Tabular(size, 3))
    table, actions = rng.normal(size=(size, 4)), rng.integers(2, size=size)
    legal = np.arange(3) < rng.integers(2, 4, size=(size, 1))
    log_probs = log_softmax(np.where(legal, table[:, :3], -1e9), 1)
    log_ratios, value_changes = 0.2 * rng.normal(size=(2, size))
    advantages, targets = 2 + 3 * rng.normal(size=(2, size))
    mask, values = np.arange(size) < 32, table[:, 3]
    fields = {
        "observation": Observation(np.eye(size), legal),
        "memory": np.zeros((size, 0)),
        "starts": mask,
        "action": actions,
        "log_probability": log_probs[np.arange(size), actions] - log_ratios,
        "value": values - value_changes,
        "notes": legal * -np.log(legal.sum(1, keepdims=True)),  # the uniform magnet
    }
    batch = Minibatch(Experience(**dict.fromkeys(Experience._fields) | fields), advantages, targets)
    batch = jax.tree.map(lambda x: jnp.asarray(x)[None], batch)
    actual = rule.loss((jnp.asarray(table), None), batch, jnp.asarray(mask)[None], rule.entropy)

    ratios = np.exp(log_ratios)
    advantages = (advantages - advantages[mask].mean()) / advantages[mask].std(ddof=1)
    surrogate = np.minimum(ratios * advantages, ratios.clip(0.9, 1.1) * advantages)
    clipped_values = values - value_changes + value_changes.clip(-0.1, 0.1)
    value_loss = np.maximum((values - targets) ** 2, (clipped_values - targets) ** 2) / 2
    entropy_deficit = np.log(legal.sum(1)) + (np.exp(log_probs) * log_probs).sum(1)
    reverse_kl = ratios * log_ratios - (ratios - 1)
    expected = -surrogate + 0.5 * value_loss + 0.05 * entropy_deficit + 0.05 * reverse_kl
    assert actual == pytest.approx(expected[mask].mean(), rel=1e-5)


def compute_rnad_gradient(episodes, table, target_table, log_reference, eta=0.2, threshold=2):
    """The gradient [7, 3] of the NeuRD and value losses, for episodes of (state, action) pairs."""
    log_probs, gradient = log_softmax(table[:, :2], 1), np.zeros_like(table)
    log_ratios, probs = log_probs - log_reference, np.exp(log_probs)
    divergences = (probs * log_ratios).sum(1)
    for episode in episodes:
        future = PAYOFFS[tuple(action for _, action in episode)]  # regularised, for player 0
        for (state, action), sign in reversed(list(zip(episode, (1, -1, 1), strict=True))):
            baseline, weight = target_table[state, 2], (0.5 if sign == 1 else 1) / len(episodes)
            q_values = baseline - eta * log_ratios[state]
            q_values[action] += (sign * future - baseline) / probs[state, action]
            force = q_values - probs[state] @ q_values
            logits = table[state, :2] - table[state, :2].mean()
            force *= np.where(force > 0, logits < threshold, logits > -threshold)
            future -= sign * eta * divergences[state]
            gradient[state, :2] -= weight * (force - force.mean())
            gradient[state, 2] += weight * 2 * (table[state, 2] - sign * future)
    return gradient


def test_rnad_update_matches_its_definition():
    env, rng = ThreeMoves(), np.random.default_rng(0)
    rule = build_rule("leduc_rnad_published", network=Tabular(7), lanes=128, minibatch=512)
    table, target_table, *references = rng.normal(size=(4, 7, 3)).astype(np.float32)
    table[1, :2] = 2.2, -2.2  # past the threshold
    learning = rule.fresh(env, rng, 2)
    companions = {"average": target_table, "magnets": references, "pulls": np.float32([0.3, 0.7])}
    learning = learning._replace(params=table, companions=learning.companions | companions)
    cast, roles = Conditional.self_play(2, np.zeros((1, 1, 1), int))
    key, zero = jnp.zeros(2, jnp.uint32), jnp.zeros(())

    @jax.jit
    def run_update(cast, roles, learning):
        collector = cast.collector(rule, env)
        arena = collector.empty()._replace(quota=jnp.array([128]))
        _, batch = collector(arena, key, cast.actor(rule, env, learning, roles, zero))
        return batch.experience, cast.learn(rule, learning, roles, batch, Clock(0, 0, zero, key))

    roles = jax.tree.map(lambda x: x[0], roles)
    experience, updated = jax.device_get(run_update(cast, roles, learning))
    states = experience.observation.features[..., :7].argmax(-1)
    pairs, mask = np.stack([states, experience.action], -1), experience.real
    episodes = [
        sorted(map(tuple, pairs[:, index::128][mask[:, index::128]])) for index in range(128)
    ]
    newest, previous = (log_softmax(reference[:, :2], 1) for reference in references)
    expected = compute_rnad_gradient(episodes, table, target_table, 0.3 * newest + 0.7 * previous)
    step_count, first_moment, _ = updated.optimiser  # with momentum=0, the last gradient
    assert step_count == 1
    np.testing.assert_allclose(first_moment.reshape(7, 3), expected, atol=1e-5)
    expected_target = 0.999 * target_table + 0.001 * updated.params
    np.testing.assert_allclose(updated.companions["average"], expected_target, atol=1e-6)


def test_rnad_reaches_first_fixed_point_of_matching_pennies():
    """Perolat et al. 2022, with eta=0.2 and reference policies of (0.999, 0.001)."""
    env = MatrixGame([[1.0, -1], [-1, 1]])
    settings = {"lr": 0.02, "final_lr": 0.0, "averaging": 0.02, "minibatch": 512}
    rule = build_rule("leduc_rnad_published", network=Tabular(2), **settings)
    learning = rule.fresh(env, np.random.default_rng(0), 2)
    reference = np.float32(np.log([[0.999, 0.001, 1]] * 2))
    companions = {"magnets": [reference] * 2, "pulls": np.float32([1, 0])}
    state = drills.begin(learning._replace(companions=learning.companions | companions))
    drill = Drill(env, rule, [np.ones(1)], partial(Conditional.self_play, 2), 2048 * 256, (0,))
    while drills.played(state) < drill.budget:
        state = drills.advance(drill, state, drill.budget)
    heads = jax.nn.softmax(state["learning"].companions["average"][:, :2])[:, 0]
    np.testing.assert_allclose(heads, [0.8969, 0.2628], atol=0.01)


def test_mmd_result_is_last_iterate_and_its_step_size_reaches_zero():
    overrides = "oracle.network.hidden=[16]", "oracle.episodes=8192", "oracle.lr=0.01"
    overrides += "method.anneal_episodes=16384", "env=kuhn_poker", "iterations=3"
    run = psro.train("leduc_mmd_published", *overrides, quiet=True)
    params = Learning(*Folder(run.path).read().state["learning"]).params
    jax.tree.map(
        np.testing.assert_array_equal, run.mixture.populations[0][0].params["shared"], params
    )
    initial, _, annealed, final = (line["exploitability"] for line in run.metrics)
    assert final == annealed < 0.8 * initial


@pytest.mark.parametrize(
    ("config", "settings", "remedy"),
    [
        ("leduc_rnad_published", {"oracle.epochs": 2}, "oracle.epochs=1"),
        ("leduc_rnad_published", {"oracle.lanes": 512}, "oracle.minibatch=4096"),
        ("leduc_mmd_published", {"method.backup": True}, "method.backup=false"),
    ],
)
def test_settings_that_contradict_the_published_loss_are_refused(config, settings, remedy):
    with pytest.raises(InputError, match=remedy):
        prepare(read(config), settings).assembly.method()
