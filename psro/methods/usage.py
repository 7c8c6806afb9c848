"""Simulator use that a checkpoint of format 3 or earlier did not record."""

from collections.abc import Mapping

import numpy as np

from psro.envs import Env
from psro.oracles import Policy, Uniform
from psro.oracles.matches import measure_usage, play_joint


def estimate_payoff_steps(env: Env, counters: Mapping[str, int]) -> int:
    """The steps of `counters["payoff_episodes"]` episodes, at the mean length of training episodes.

    If there was no training, the mean length under uniform play is used.
    """
    episodes, steps = counters["episodes"], counters["steps"]
    if counters["payoff_episodes"] and not episodes:
        populations, joint = [[Policy(Uniform())]] * env.num_players, np.ones([1] * env.num_players)
        with measure_usage() as usage:
            play_joint(env, populations, joint, 1024, np.random.default_rng(0))
        episodes, steps = usage.episodes, usage.steps
    return counters["payoff_episodes"] * steps // max(episodes, 1)
