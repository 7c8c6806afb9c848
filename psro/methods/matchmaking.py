"""Whom each member of a league plays (Vinyals et al. 2019).

A learner's opponents are the live learners, and then the snapshots. Its `wins` are its win rates
against them, and the result is its share of episodes against each.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from psro.envs.tree import Floats, Ints

MAIN, MAIN_EXPLOITER, LEAGUE_EXPLOITER = ROLES = range(3)
BEATEN, STRUGGLING, HOPELESS = 0.7, 0.3, 0.2  # win rates

WEIGHTINGS: dict[str, Callable[[Floats], Floats]] = {
    "hard": lambda wins: (1 - wins) ** 2,
    "variance": lambda wins: wins * (1 - wins),
    "capped": lambda wins: np.minimum(0.5, 1 - wins),
}


def prioritised(wins: Floats, among: NDArray[np.bool_], weighting: str = "hard") -> Floats:
    """Prioritised fictitious self-play: uniform, if every weight vanishes."""
    weights = among * WEIGHTINGS[weighting](wins)
    weights = weights if weights.any() else among.astype(float)
    return weights / weights.sum()


class Roster(NamedTuple):
    roles: Ints  # of the learners
    owners: Ints  # the learner that left each snapshot; -1 for one that the league began with

    def opponents(self, learner: int, wins: Floats) -> Floats:
        mains = np.flatnonzero(self.roles == MAIN).tolist()
        if self.roles[learner] == LEAGUE_EXPLOITER:
            return prioritised(wins, self.snapshots(), "capped")
        if self.roles[learner] == MAIN_EXPLOITER:
            return np.mean([self._or_its_past(main, wins, HOPELESS) for main in mains], 0)
        self_play = np.mean([self._or_its_past(main, wins, STRUGGLING) for main in mains], 0)
        checks = self_play
        for role, bar in ((MAIN, BEATEN), (MAIN_EXPLOITER, STRUGGLING)):
            past = self.snapshots(np.flatnonzero(self.roles == role))
            if (wins[past] < bar).any():
                checks = prioritised(wins, past)
        return 0.5 * prioritised(wins, self.snapshots()) + 0.35 * self_play + 0.15 * checks

    def has_won(self, learner: int, wins: Floats) -> bool:
        """Whether an exploiter beats all those that it is there to beat."""
        if self.roles[learner] == MAIN_EXPLOITER:
            return bool((wins[np.flatnonzero(self.roles == MAIN)] > BEATEN).all())
        return bool((wins[self.snapshots()] > BEATEN).all())

    def snapshots(self, of: Any = None) -> NDArray[np.bool_]:
        chosen = np.ones(len(self.owners), bool) if of is None else np.isin(self.owners, of)
        return np.pad(chosen, (len(self.roles), 0))

    def _or_its_past(self, main: int, wins: Floats, bar: float) -> Floats:
        """A live main agent, or its snapshots if it is too strong to learn from."""
        if wins[main] < bar and self.snapshots(main).any():
            return prioritised(wins, self.snapshots(main), "variance")
        return np.eye(1, len(wins), main)[0]
