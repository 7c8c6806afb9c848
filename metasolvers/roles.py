"""Role-symmetric games, and learning one from samples."""

import numpy as np
from scipy.cluster.hierarchy import cut_tree, ward
from scipy.linalg import eigh
from scipy.spatial.distance import squareform

from psro.metasolvers.base import Floats, Ints
from psro.metasolvers.compact import CompactGame, Samples, cell_means

WAVES = 96  # each gives two features
REACH = 0.1  # a sample this far from the profile, in shares of a role, has half the weight


class RoleGame(CompactGame):
    """A payoff depends on the player's role and action, and on how many of each role take each.

    It is the real part of sum_w amplitudes[role, action, w] exp(i frequencies[w] . counts), which
    can approach any function of the counts [roles, actions]. The mean of a wave is a product over
    the players, so deviation payoffs are exact, and cost the same for any number of them.
    """

    def __init__(self, sizes: Ints, frequencies: Floats, amplitudes: np.typing.ArrayLike) -> None:
        self.sizes, self.amplitudes = np.asarray(sizes), np.asarray(amplitudes)
        self._turns = np.exp(1j * np.asarray(frequencies))
        waves, self.rows, self.actions = self._turns.shape
        shapes = self.sizes.shape, self.amplitudes.shape
        if shapes != ((self.rows,), (self.rows, self.actions, waves)) or self.sizes.min() < 1:
            raise ValueError(
                "a role game needs sizes [roles] of 1 or more, frequencies [waves, roles, actions] "
                "and amplitudes [roles, actions, waves]"
            )
        self._others = self.sizes - np.eye(self.rows, dtype=int)  # [own role, role]
        self._own = self.amplitudes * self._turns.transpose(1, 2, 0)

    def deviation_payoffs(self, profile: Floats) -> Floats:
        return self._waves(profile, self._others).sum(-1).real

    def slopes(self, profile: Floats) -> Floats:
        columns = []
        for role, one in enumerate(np.eye(self.rows, dtype=int)):
            rest = self._waves(profile, np.maximum(self._others - one, 0))
            columns.append(self._others[:, role, None, None] * (rest @ self._turns[:, role]).real)
        return np.stack(columns, 2)

    def _waves(self, profile: Floats, others: Ints) -> np.typing.NDArray[np.complex128]:
        """Each wave's mean, [own role, action, waves], with that many `others` of each role."""
        each = (self._turns * profile).sum(-1).T
        return self._own * (each ** others[..., None]).prod(1)[:, None]

    @classmethod
    def fit(cls, samples: Samples, roles: Ints, near: Floats) -> RoleGame:
        """Ridge regression on random waves, weighted towards the profile `near` [roles, actions].

        That approximates a Gaussian process, at a cost that is linear in the samples. Players of
        one role and action in a query saw the same counts, so they pool into one row.
        """
        sizes, queries = np.bincount(roles), len(samples.joint)
        cells = np.arange(queries)[:, None] * near.size + roles * near.shape[1] + samples.joint
        means, counts = (
            x.reshape(queries, -1) for x in cell_means(cells, samples.payoffs, queries * near.size)
        )
        rng = np.random.default_rng(0)
        rates = np.geomspace(0.5, 10, WAVES)[:, None, None] / np.sqrt(near.size)
        frequencies = rates * rng.standard_normal((WAVES, *near.shape)) / sizes[:, None]
        phases = counts @ frequencies.reshape(WAVES, -1).T
        features = np.hstack([np.cos(phases), np.sin(phases)])
        shares = counts.reshape(queries, *near.shape) / sizes[:, None]
        closeness = 1 / (1 + ((shares - near) ** 2).sum(2).mean(1) / REACH**2)
        fits = np.array(
            [_ridge(features, y, n * closeness) for y, n in zip(means.T, counts.T, strict=True)]
        )
        amplitudes = np.c_[fits[:, :1], fits[:, 1 : 1 + WAVES] - 1j * fits[:, 1 + WAVES :]]
        constant = np.zeros((1, *near.shape))
        return cls(sizes, np.vstack([constant, frequencies]), amplitudes.reshape(*near.shape, -1))


def _ridge(features: Floats, targets: Floats, weights: Floats) -> Floats:
    """The intercept and the coefficients, with the penalty of the greatest evidence."""
    seen = np.count_nonzero(weights)
    if not seen:
        return np.zeros(1 + features.shape[1])
    weights = weights / weights.sum()
    centre, level, roots = weights @ features, weights @ targets, np.sqrt(weights)
    x, y = (features - centre) * roots[:, None], (targets - level) * roots
    strengths, axes = eigh(x.T @ x, driver="evd")
    along, penalties = axes.T @ (x.T @ y), np.geomspace(1e-8, 1e3, 45)[:, None]
    damped = np.maximum(strengths, 0) + penalties
    unexplained = np.maximum(y @ y - (along**2 / damped).sum(1), 1e-300)
    costs = (seen - 1) * np.log(unexplained) + np.log(damped / penalties).sum(1)
    coefficients = axes @ (along / damped[costs.argmin()])
    return np.r_[level - centre @ coefficients, coefficients]


def find_roles(samples: Samples, actions: int, count: int) -> Ints:
    """Each player's role, of `count`, numbered in order of appearance.

    Two players of one role who take the same action in one query are paid the same, but for noise.
    So their distance is the mean squared difference of such payoffs, and Ward's rule clusters it.
    """
    players = samples.joint.shape[1]
    centred = samples.payoffs - samples.payoffs.mean()
    squares, meetings = np.zeros((2, players, players))
    for action in range(actions):
        took = (samples.joint == action).astype(float)
        paid = took * centred
        squares += (paid**2).T @ took - paid.T @ paid
        meetings += took.T @ took
    squares, meetings = (squareform(x, checks=False) for x in (squares + squares.T, meetings))
    distances = np.maximum(squares, 0) / np.maximum(meetings, 1)
    distances[meetings == 0] = distances.mean()
    roles: Ints = cut_tree(ward(np.sqrt(distances)), count)[:, 0]
    return roles
