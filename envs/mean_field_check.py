"""The check of a mean-field game. Run it on your own: `check_mean_field(MyGame())`."""

import numpy as np

from psro.envs.conformance import Fault, Note, failure
from psro.envs.mean_field import MeanField, MeanFieldGame, normalised

TRIALS = 8


def check_mean_field(game: MeanFieldGame) -> list[Fault | Note]:
    """The first thing that is wrong with `game`, with its remedy. Empty if nothing is.

    It tries every step, state and action, amid the crowds of a few policies. Some of those are
    pure, since they leave states empty.
    """
    try:
        model, rng = MeanField(game), np.random.default_rng(0)
        model.rewards(model.flow(model.uniform))
        for trial in range(TRIALS):
            # All take the same action where they may, or each state has its own.
            liking = model.legal * (1 + rng.random(model.shape[2:] if trial % 2 else model.shape))
            model.rewards(model.flow(normalised(liking == liking.max(-1, keepdims=True))))
    except Exception as error:
        return [failure(game, error, "index only jnp arrays")]
    if model.crowd_steers:
        return [Note("The transitions depend on the crowd, so use mf_omd or mf_fp, not mf_psro.")]
    return []
