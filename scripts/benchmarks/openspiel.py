"""OpenSpiel's PSRO on Leduc poker, set up as in its own example."""

import time
from contextlib import redirect_stdout
from functools import partial
from typing import Any

import numpy as np
import pyspiel
from open_spiel.python import policy, rl_environment
from open_spiel.python.algorithms import exploitability, policy_aggregator
from open_spiel.python.algorithms.psro_v2 import best_response_oracle, psro_v2

from benchmarks.common import timed


def _solver(game: Any, oracle: Any, agents: list[Any], games_per_entry: int) -> Any:
    np.random.seed(0)  # noqa: NPY002  (OpenSpiel uses the global generator)
    with redirect_stdout(None):
        return psro_v2.PSROSolver(
            game,
            oracle,
            initial_policies=agents,
            training_strategy_selector="probabilistic",
            sims_per_entry=games_per_entry,
            meta_strategy_method="nash",
            sample_from_marginals=True,
        )


def exact_psro(checkpoints: tuple[int, ...]) -> list[tuple[float, float]]:
    """The loop's seconds and the NashConv at each of these iterations. Evaluation is not timed."""
    game = pyspiel.load_game("leduc_poker")
    uniform = policy.TabularPolicy(game)
    oracle = best_response_oracle.BestResponseOracle(game=game, policy=uniform)
    solver, seconds, results = _solver(game, oracle, [uniform, uniform], 1000), 0.0, []
    for iteration in range(1, max(checkpoints) + 1):
        seconds += timed(solver.iteration)[0]
        if iteration in checkpoints:
            parts = solver.get_policies(), solver.get_meta_strategies()
            mixture = policy_aggregator.PolicyAggregator(game).aggregate(range(2), *parts)
            results.append((seconds, exploitability.nash_conv(game, mixture)))
    return results


def jpsro(game_name: str, iterations: int) -> float:
    """The seconds of its loop towards the maximum-Gini CCE, which also gives the answer."""
    from open_spiel.python.algorithms import jpsro

    game = pyspiel.load_game(game_name)
    loop = partial(jpsro.run_loop, game, game_name, iterations=iterations, eval_meta_solver="mgcce")
    with redirect_stdout(None):
        return timed(loop)[0]


def dqn_steps_per_second(episodes: int = 2500) -> float:
    """Its DQN oracle with a 2x64 network: the rate in the second half of one pair of responses.

    By then it has compiled, and its replay buffers are full enough to learn from.
    """
    from open_spiel.python.algorithms.psro_v2 import rl_oracle, rl_policy

    stamps = []

    class Counting(rl_environment.Environment):
        def step(self, actions: Any) -> Any:
            stamps.append(time.perf_counter())
            return super().step(actions)

    env = Counting("leduc_poker")
    settings = {
        "state_representation_size": env.observation_spec()["info_state"][0],
        "num_actions": env.action_spec()["num_actions"],
        "hidden_layers_sizes": [64, 64],
        "batch_size": 32,
        "optimizer_str": "adam",
    }
    oracle = rl_oracle.RLOracle(env, rl_policy.DQNPolicy, settings, episodes, 0.0)
    agents = [rl_policy.DQNPolicy(env, seat, **settings) for seat in range(2)]
    for agent in agents:
        agent.freeze()
    _solver(env.game, oracle, agents, 1).update_agents()
    return _late_rate(stamps)


def nfsp_steps_per_second(episodes: int = 1500) -> float:
    """Its JAX agents with 2x64 networks, in the second half of a run, once they are learning."""
    from open_spiel.python.jax import nfsp

    env = rl_environment.Environment("leduc_poker")
    sizes = env.observation_spec()["info_state"][0], env.action_spec()["num_actions"]
    settings = {
        "reservoir_buffer_capacity": 2**20,
        "anticipatory_param": 0.1,
        "min_buffer_size_to_learn": 128,
        "learn_every": 128,
    }
    agents, stamps = [nfsp.NFSP(seat, *sizes, [64, 64], **settings) for seat in range(2)], []
    for _ in range(episodes):
        step = env.reset()
        while not step.last():
            step = env.step([agents[step.observations["current_player"]].step(step).action])
            stamps.append(time.perf_counter())
        for agent in agents:
            agent.step(step)
    return _late_rate(stamps)


def _late_rate(stamps: list[float]) -> float:
    late = stamps[len(stamps) // 2 :]
    return (len(late) - 1) / (late[-1] - late[0])
