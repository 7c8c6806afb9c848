"""The payoff table of a population that one network holds, all of whose members keep changing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from psro import payoffs
from psro.envs.tree import Floats
from psro.metasolvers import MetaGame
from psro.oracles import estimator
from psro.payoffs import Table


def estimate(
    table: Table, shared: bool, contexts: Sequence[Floats], head: Any, capacity: int
) -> tuple[Floats, Any, dict[str, Any]]:
    """From a complete `table`: the payoffs, the estimator's new state, and metrics.

    An exact table stands as it is. Sampled games first check the estimator, and then train it.
    """
    if table.counts is None:
        return table.payoffs, head, {}
    head, before, after = estimator.fit(head, contexts, table.payoffs, capacity)
    if shared:
        after = payoffs.mirrored(after)
    if MetaGame(table.payoffs).is_constant_sum():  # for a shared pair, this antisymmetrises
        after += (table.payoffs.sum(0).mean() - after.sum(0)) / len(after)
    errors = {
        "estimator_error": before - table.payoffs,
        "estimator_fit": after - table.payoffs,
        "payoff_stderr": table.stderr,
    }
    return after, head, {key: float(np.sqrt((error**2).mean())) for key, error in errors.items()}
