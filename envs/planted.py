"""Random simulators with planted roles, a planted graph, or both, and exact deviation payoffs."""

import numpy as np

from psro.envs.limits import check_range
from psro.envs.simulation import Simulation, check_size
from psro.envs.tree import Floats, Ints

BATCH = 1024
CROSS_COUNTS = 8  # counts that span the roles
MAX_ENTRIES = 2**24  # of all players' tables together


def random_roles(
    players: int = 300, actions: int = 3, roles: int = 3, noise: float = 0.5, seed: int = 0
) -> Simulation:
    """A noisy simulator of a random role-symmetric game, with roles of unequal sizes."""
    game = _Roles(players, actions, roles, seed)
    return _simulation([(1.0, game)], players, actions, noise, roles=game.roles)


def random_graph(
    players: int = 100, actions: int = 2, neighbours: int = 3, noise: float = 0.5, seed: int = 0
) -> Simulation:
    """A noisy simulator of a random graphical game, with up to `neighbours` for each player."""
    game = _Graph(players, actions, neighbours, seed)
    return _simulation([(1.0, game)], players, actions, noise, graph=game.graph)


def random_blend(
    players: int = 100,
    actions: int = 2,
    roles: int = 3,
    neighbours: int = 3,
    blend: float = 0.5,
    noise: float = 0.5,
    seed: int = 0,
) -> Simulation:
    """A noisy simulator that pays (1 - blend) of random_roles and `blend` of random_graph."""
    if not 0 <= blend <= 1:
        raise ValueError(f"blend must be from 0 to 1, not {blend}")
    by_role = _Roles(players, actions, roles, seed)
    by_graph = _Graph(players, actions, neighbours, seed)
    parts: Parts = [(1 - blend, by_role), (blend, by_graph)]
    return _simulation(parts, players, actions, noise, by_role.roles, by_graph.graph)


class _Roles:
    """A payoff is a constant plus a weighted sum of curves, each of a count of players.

    One count for each role and action is a cost of crowding. The others take in a random half of
    those pairs, and their curves are sigmoids that every role and action weighs in its own way.
    """

    def __init__(self, players: int, actions: int, roles: int, seed: int) -> None:
        check_size(players, actions)
        check_range("roles", roles, 1, min(players, 20))
        rng, pairs = _generator(seed, 0), roles * actions
        sizes = np.full(roles, max(1, players // (2 * roles)))
        sizes += rng.multinomial(players - sizes.sum(), rng.dirichlet(np.full(roles, 2)))
        self.roles = rng.permutation(np.repeat(np.arange(roles), sizes))
        self._shape = roles, actions

        cross = rng.random((CROSS_COUNTS, pairs)) < 0.5
        self._members = np.vstack([np.eye(pairs, dtype=int), cross])  # [counts, pairs]
        heads, sizes = np.arange(players + 1), sizes.repeat(actions)
        middles = cross @ sizes / actions + rng.normal(0, 0.1 * players, CROSS_COUNTS)
        crowding = np.minimum(heads / sizes[:, None], 1) ** 1.5
        self._curves = np.vstack([crowding, np.tanh(4 * (heads - middles[:, None]) / players)])
        costs = np.diag(rng.uniform(1.5, 3, pairs))
        self._weights = np.vstack([-costs, rng.normal(0, 0.4, cross.shape)])
        self._constants = rng.normal(0, 0.7, pairs)

    def payoffs(self, joint: Ints) -> Floats:
        pairs, size = self.roles * self._shape[1] + joint, len(self._constants)
        rows = np.arange(len(joint))[:, None]
        heads = np.bincount((rows * size + pairs).ravel(), minlength=len(joint) * size)
        counts = heads.reshape(-1, size) @ self._members.T.astype(float)
        levels = self._curves[np.arange(len(self._curves)), counts.astype(int)]
        return (self._constants + levels @ self._weights)[rows, pairs]

    def deviation_payoffs(self, profile: Floats) -> Floats:
        """A count is a sum of independent coins, so its Fourier transform is a product."""
        points = len(profile) + 1 | 1  # an odd number, so that no coin's factor is 0
        turns = np.exp(-2j * np.pi * np.arange(points // 2 + 1) / points)
        earned = self._constants.reshape(self._shape)[self.roles]
        for members, curve, weights in zip(self._members, self._curves, self._weights, strict=True):
            counted = members.reshape(self._shape)[self.roles]
            chances, kind, copies = np.unique(
                (counted * profile).sum(1), return_inverse=True, return_counts=True
            )
            coins = 1 + chances[:, None] * (turns - 1)
            others = np.fft.irfft((coins ** copies[:, None]).prod(0) / coins, points)
            levels = others[:, : len(profile)] @ np.stack([curve[:-1], curve[1:]], 1)
            earned += weights.reshape(self._shape)[self.roles] * levels[kind[:, None], counted]
        return earned


class _Graph:
    """Each player has a table of independent normal payoffs, over its own action and those of
    its neighbours. It has from half of `neighbours` to all.
    """

    def __init__(self, players: int, actions: int, neighbours: int, seed: int) -> None:
        check_size(players, actions)
        check_range("neighbours", neighbours, 1, players - 1)
        if players * actions ** (neighbours + 1) > MAX_ENTRIES:
            raise ValueError(
                f"the players' tables would hold over {MAX_ENTRIES:,} payoffs; use fewer neighbours"
            )
        rng = _generator(seed, 1)
        self.graph, self._tables = np.zeros((players, players), bool), []
        for player, degree in enumerate(rng.integers(-(-neighbours // 2), neighbours + 1, players)):
            self.graph[player, (player + 1 + rng.choice(players - 1, degree, False)) % players] = 1
            self._tables.append(rng.standard_normal((actions,) * (degree + 1)))

    def payoffs(self, joint: Ints) -> Floats:
        columns, tables = joint.T, enumerate(self._tables)
        return np.stack([table[columns[i], *columns[self.graph[i]]] for i, table in tables], 1)

    def deviation_payoffs(self, profile: Floats) -> Floats:
        earned = np.empty_like(profile)
        for player, table in enumerate(self._tables):
            for mixture in profile[self.graph[player]][::-1]:
                table = table @ mixture
            earned[player] = table
        return earned


Parts = list[tuple[float, _Roles | _Graph]]


def _generator(seed: int, stream: int) -> np.random.Generator:
    if seed < 0:
        raise ValueError(f"seed must be 0 or more, not {seed}")
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[stream]))


def _simulation(
    parts: Parts,
    players: int,
    actions: int,
    noise: float,
    roles: Ints | None = None,
    graph: np.typing.NDArray[np.bool_] | None = None,
) -> Simulation:
    if not 0 <= noise < np.inf:
        raise ValueError(f"noise must be 0 or more, not {noise}")

    def payoffs(joint: Ints, rng: np.random.Generator) -> Floats:
        return sum(
            (w * game.payoffs(joint) for w, game in parts), rng.normal(0, noise, joint.shape)
        )

    def exact(profile: Floats) -> Floats:
        return np.sum([w * game.deviation_payoffs(profile) for w, game in parts], 0)

    return Simulation(
        payoffs, players, actions, batch=BATCH, deviation_payoffs=exact, roles=roles, graph=graph
    )
