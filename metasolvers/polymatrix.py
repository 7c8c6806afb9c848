"""Games in which every player's action adds its own amount to every other's payoff."""

import numpy as np

from psro.metasolvers.base import Floats
from psro.metasolvers.compact import CompactGame, Samples, cell_means

MAX_STEPS = 30
HELD_OUT = 8  # one query in so many says when to stop


class PolymatrixGame(CompactGame):
    """i's action a pays `constants[i, a]`, plus `effects[i, a, j, b]` if another, j, takes b."""

    def __init__(self, constants: Floats, effects: Floats) -> None:
        self.constants, self.effects = constants, effects
        self.rows, self.actions = constants.shape

    def deviation_payoffs(self, profile: Floats) -> Floats:
        return self.constants + np.tensordot(self.effects, profile, 2)

    def slopes(self, profile: Floats) -> Floats:
        return self.effects

    @classmethod
    def fit(cls, samples: Samples, actions: int) -> PolymatrixGame:
        """A regression for each player and action, all by conjugate gradients at once.

        They stop when the loss on held-out queries rises, which does the work of a penalty.
        """
        players = samples.joint.shape[1]
        size, cells = players * actions, np.arange(players) * actions + samples.joint
        means = cell_means(cells, samples.payoffs, size)[0]
        unit = (samples.payoffs - means[cells]).std() or 1.0
        took = (samples.joint[..., None] == np.arange(actions)).reshape(-1, size).astype("f4")
        left = took * ((samples.payoffs - means[cells]) / unit).astype("f4").repeat(actions, 1)
        centres = took.T @ took / np.maximum(took.sum(0), 1)  # the others' play, given each action
        others = 1 - np.kron(np.eye(players, dtype="f4"), np.ones((actions, actions), "f4"))
        training = (np.arange(len(took)) % HELD_OUT > 0).astype("f4")

        effects, direction, before = np.zeros_like(others), np.zeros_like(others), np.float32(1)
        for _ in range(MAX_STEPS):
            errors = left * training[:, None]
            descent = others * (took.T @ errors - centres * errors.sum(0))
            steepness = (descent**2).sum(0) + 1e-20
            direction, before = descent + steepness / before * direction, steepness
            change = took * (took @ direction - (centres * direction).sum(0))
            step = steepness / (training @ change**2 + 1e-10)
            after = left - step * change
            if (1 - training) @ (left**2 - after**2).sum(1) <= 1e-4 * (left**2).sum() / HELD_OUT:
                break
            effects, left = effects + step * direction, after
        scaled = unit * effects.astype(float)
        constants = (means - (centres * scaled).sum(0)).reshape(players, actions)
        return cls(constants, np.ascontiguousarray(scaled.T).reshape(constants.shape * 2))
