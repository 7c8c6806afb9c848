"""The manual's reusable examples, on games and oracles other than those that it shows."""

import ast
from dataclasses import dataclass
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest
from conftest import QUICK, fingerprint
from test_docs import ROOT, blocks
from toys import Counting, Gifts, always, seen, task

import psro
from psro.envs import MatrixGame, Step
from psro.oracles import Policy


def load_definitions(page):
    """The imports, functions and classes of a page's Python examples."""
    module = ast.parse("\n".join(blocks(ROOT / "docs" / page, "python")))
    kinds = ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef
    module.body = [node for node in module.body if isinstance(node, kinds)]
    namespace = {"__name__": __name__}
    exec(compile(module, page, "exec"), namespace)
    return SimpleNamespace(**namespace)


@dataclass(frozen=True)
class CoinFlips:
    """Never terminates. Player 0 earns 5 at the start and then its action; player 1, a coin."""

    max_steps: int
    truncate_at: int = -1
    num_players = 2

    def init(self, chance):
        return Step(jnp.int32(0), jnp.array([True, False]), jnp.array([5.0, 0]))

    def step(self, count, actions, chance):
        rewards = jnp.array([actions[0], chance.choice(jnp.ones(2))], float)
        truncated = count + 1 == self.truncate_at
        return Step(count + 1, jnp.array([True, False]), rewards, truncated=truncated)

    def observe(self, count, player):
        return seen(1)


@pytest.mark.parametrize(
    ("env", "policy", "expected"),
    [
        (CoinFlips(max_steps=9, truncate_at=4), always(1), 5 + 4),
        (CoinFlips(max_steps=9), always(1), 5 + 9),
        (CoinFlips(max_steps=9), Policy(Counting(), np.float32(3)), 5 + 9 - 3),
        (Gifts(), always(1), 2 + 1 + 4),
    ],
    ids=["truncated", "max_steps", "recurrent", "intermediate_rewards"],
)
def test_play_episode_sums_rewards_until_the_episode_ends(env, policy, expected):
    play_episode = load_definitions("using.md").play_episode
    assert play_episode(env, [policy] * 2, np.random.default_rng(0))[0] == expected


def test_play_episode_draws_independent_chance_in_a_long_episode():
    play_episode = load_definitions("using.md").play_episode
    returns = play_episode(CoinFlips(max_steps=256), [always(0)] * 2, np.random.default_rng(0))
    assert returns[1] == pytest.approx(128, abs=3 * 8)


def test_custom_method_trains_counts_and_resumes_with_a_learner():
    parts = {"method": load_definitions("extending.md").Alternating, "quiet": True}
    settings = {"oracle": QUICK, "stop": {"episodes": 2 * QUICK["episodes"]}, **parts}
    unbroken = psro.train("kuhn", **settings)
    assert [line["total_episodes"] for line in unbroken.metrics] == [0, 4096, 8192]
    assert unbroken.metrics[1]["values"][0] > 0.4  # against uniform play, the best is 0.5
    resumed = psro.resume(psro.train("kuhn", iterations=1, **settings).path, iterations=2, **parts)
    assert fingerprint(resumed.mixture) == fingerprint(unbroken.mixture)
    assert fingerprint(psro.train("kuhn", seed=1, **settings).mixture) != fingerprint(
        resumed.mixture
    )


def test_custom_method_accepts_the_exact_oracle():
    method = load_definitions("extending.md").Alternating
    run = psro.train("kuhn", method=method, oracle="exact", iterations=1, quiet=True)
    assert run.metrics[1]["values"][0] == pytest.approx(0.5)


def test_custom_oracle_finds_the_best_of_any_number_of_actions():
    env = MatrixGame(np.arange(5.0)[:, None] * np.ones(5))
    response = load_definitions("extending.md").best_fixed_action(task(env))
    assert response.probabilities(env.observe((), 0))[4] > 0.99
