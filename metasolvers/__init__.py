"""Payoffs in, a distribution out. Nothing here knows a game, a policy or a run.

`ratings`, `conformance` and `dynamics` (which needs JAX) are modules of their own.
"""

from psro.metasolvers.adidas import ADIDAS
from psro.metasolvers.alpharank import AlphaRank
from psro.metasolvers.base import MetaGame, MetaSolver, Solution
from psro.metasolvers.correlated import CCE, CE
from psro.metasolvers.iterative import PRD, RRD, FictitiousPlay, RegretMatching
from psro.metasolvers.nash import Nash
from psro.metasolvers.simple import Last, Uniform
from psro.metasolvers.simulator import Simulator

__all__ = [
    "ADIDAS",
    "CCE",
    "CE",
    "PRD",
    "RRD",
    "AlphaRank",
    "FictitiousPlay",
    "Last",
    "MetaGame",
    "MetaSolver",
    "Nash",
    "RegretMatching",
    "Simulator",
    "Solution",
    "Uniform",
]
