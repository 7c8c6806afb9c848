"""What the mean-field methods share."""

from collections.abc import Set
from typing import Any

import numpy as np

from psro.envs.mean_field import MeanField
from psro.errors import InputError, explain
from psro.methods.base import GameSetup

State = dict[str, Any]  # plain, so that it is its own checkpoint
KIND = "mean_field"


class MeanFieldMethod:
    standalone = True
    headlines: tuple[str, ...] = ("exploitability", "cce_gap", "ce_gap", "values")

    def __init__(self, setup: GameSetup) -> None:
        self.setup = setup
        try:
            self.model = model = MeanField(setup.env)
            # It runs every rule once, so that a faulty game is refused before the run begins.
            uniform = model.assess(model.uniform, model.flow(model.uniform))
        except Exception as error:
            if type(error) is ValueError:
                raise
            raise InputError(
                f"cannot run the game's rules: {explain(error)}. 'psro check' says more"
            ) from error
        self._totals = [*map(int, model.shape), uniform.value, uniform.best_value]

    def episodes_after(self, state: State, iteration: int) -> int:
        return 0

    def save(self, state: State) -> State:
        return state | {"totals": self._totals}

    def restore(self, saved: State, changed: Set[str]) -> State:
        if not np.allclose(saved["totals"], self._totals, rtol=1e-9, atol=1e-9):
            raise InputError(
                "this is not the game that the run began with: uniform play has another value. "
                "Pass the original game, or start a new run"
            )
        return saved
