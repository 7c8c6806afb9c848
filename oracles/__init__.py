"""Policies, batched play and best responses.

`ppo` and `dqn` are not imported here: rlax is slow to load, and only learning needs it.
"""

from psro.oracles.base import Learner, Oracle, Report, Task, TrainingError
from psro.oracles.exact import Exact
from psro.oracles.networks import GRU, MLP, Conv
from psro.oracles.plans import Plans
from psro.oracles.policies import Network, Output, Policy, Table, Uniform
from psro.oracles.preference import PBR
from psro.oracles.wrappers import Conditioned, Greedy

__all__ = [
    "GRU",
    "MLP",
    "PBR",
    "Conditioned",
    "Conv",
    "Exact",
    "Greedy",
    "Learner",
    "Network",
    "Oracle",
    "Output",
    "Plans",
    "Policy",
    "Report",
    "Table",
    "Task",
    "TrainingError",
    "Uniform",
]
