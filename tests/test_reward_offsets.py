"""Learners find a known best response whatever the offset and scale of the rewards."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from conftest import QUICK, QUICK_DQN
from toys import seen, task, trained

import psro
from psro.envs import Step
from psro.oracles.centering import center_rewards, init_offsets
from psro.oracles.dqn import DQN
from psro.oracles.experience import Experience
from psro.oracles.ppo import PPO

LEARNERS = {
    "ppo": PPO(**{key: x for key, x in QUICK.items() if key != "name"} | {"episodes": 16384}),
    "dqn": DQN(**{key: x for key, x in QUICK_DQN.items() if key != "name"} | {"episodes": 16384}),
}


@dataclass(frozen=True)
class Alternation:
    """At each of 4 steps, a player that plays the step's parity wins `scale` from the other."""

    scale: float = 1.0
    initial: float = 0.0  # offsets: paid by `init`, by each step, and by the last step
    per_step: float = 0.0
    final: float = 0.0
    signs: tuple[int, int] = (1, 1)  # of each player's offsets
    terminates: bool = True
    num_players = 2
    max_steps = 4
    constant_sum = True

    def init(self, chance):
        return Step(jnp.int32(0), jnp.ones(2, bool), self.initial * jnp.array(self.signs))

    def step(self, index, actions, chance):
        scores = self.scale * (actions == index % 2)
        offset = (self.per_step + self.final * (index == 3)) * jnp.array(self.signs)
        terminated = index == 3 if self.terminates else False
        return Step(index + 1, jnp.ones(2, bool), scores - scores[::-1] + offset, terminated)

    def observe(self, index, player):
        return seen(index % 2, index // 2 % 2)


def get_min_optimal_probability(policy):
    observations = [Alternation().observe(index, 0) for index in range(4)]
    return min(policy.probabilities(x)[index % 2] for index, x in enumerate(observations))


@pytest.mark.parametrize(
    ("name", "env", "settings"),
    [
        ("ppo", Alternation(initial=1e4), {}),
        ("ppo", Alternation(scale=1e-5, per_step=-0.1, final=0.3), {}),
        ("ppo", Alternation(scale=1e9, final=1e13), {"horizon": 2}),
        ("ppo", Alternation(per_step=1e4, final=-1e5), {"horizon": 2}),
        ("ppo", Alternation(per_step=1e4, terminates=False), {"horizon": 2}),
        ("dqn", Alternation(per_step=1e4, final=-1e5), {}),
    ],
    ids=[
        "initial",
        "per_step",
        "final_across_batches",
        "per_step_across_batches",
        "discounted",
        "dqn",
    ],
)
def test_learner_finds_best_response_despite_offset(name, env, settings):
    learner, problem = replace(LEARNERS[name], **settings), task(env)
    assert get_min_optimal_probability(learner.policy(problem, trained(learner, problem))) > 0.9


def test_regularised_self_play_converges_despite_opposite_offsets():
    env = Alternation(per_step=1e3, final=1e4, signs=(1, -1))
    method = {"name": "mmd", "averaging": 1.0}
    oracle = {**QUICK, "episodes": 16384, "lr": 0.01}
    run = psro.train({"env": env}, method=method, oracle=oracle, iterations=1, quiet=True)
    assert all(get_min_optimal_probability(x) > 0.9 for (x,) in run.mixture.populations)


@pytest.mark.parametrize("discount", [1.0, 0.9])
def test_centering_shifts_every_return_of_a_player_equally(discount):
    """Offsets from episodes of one length must stay neutral for episodes of any other."""
    rng, rows = np.random.default_rng(0), np.arange(6)[:, None]

    def sample_experience(lengths):
        rewards = np.repeat([100.0, -50], 8) + rng.normal(size=(6, 16))
        fields = {"reward": rewards, "trained": rows < lengths, "continues": rows < lengths - 1}
        fields["decision_index"] = np.tile(rows, 16)
        return Experience(**dict.fromkeys(Experience._fields) | fields)

    offsets = jnp.array([[1.0, 1], [700, -300], [0, 0]]) if discount < 1 else init_offsets(2)
    offsets, _ = center_rewards(offsets, sample_experience(np.full(16, 4)), 8, discount)
    if discount == 1:
        np.testing.assert_allclose(offsets[1:], [[400, -200], [100, -50]], atol=2)
    experience = sample_experience(rng.integers(1, 7, 16))
    unchanged, shaped = center_rewards(offsets, experience, 8, discount)
    shifts = (discount**rows * experience.trained * (experience.reward - shaped.reward)).sum(0)
    np.testing.assert_array_equal(unchanged, offsets)
    np.testing.assert_allclose(shifts, np.repeat(offsets[1], 8), atol=1e-2)


def test_a_survival_reward_is_no_offset():
    """One of 8 episodes ends in the batch, so their lengths vary."""
    rows, lengths = np.arange(6)[:, None], np.array([4] + [9] * 7)
    fields = {"reward": np.ones((6, 8)), "trained": rows < lengths, "continues": rows < lengths - 1}
    fields["decision_index"] = np.tile(rows, 8)
    experience = Experience(**dict.fromkeys(Experience._fields) | fields)
    _, shaped = center_rewards(init_offsets(1), experience, 8, 1.0)
    np.testing.assert_array_equal(shaped.reward, experience.reward)


def test_a_state_without_offsets_or_decision_indices_trains_on():
    """As in a checkpoint of format 3, written while episodes were under way."""
    learner, problem = replace(LEARNERS["ppo"], horizon=2), task(Alternation())
    state = learner.train(problem, learner.init(problem), 1)
    earlier = state | {"learning": state["learning"][:-1], "arena": state["arena"][:-1]}
    states = [learner.train(problem, start, 1) for start in (state, earlier)]
    jax.tree.map(np.testing.assert_array_equal, *(x["learning"][0] for x in states))
