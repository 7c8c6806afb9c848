"""Running with scissors (Vezhnevets et al. 2020): rock, paper, scissors in a grid world."""

from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from psro.envs import arena
from psro.envs.arena import AHEAD, ASIDE, BEHIND, PAPER, RANDOM, ROCK, SCISSORS, WINDOW, Action
from psro.envs.base import Chance, Observation, Step
from psro.envs.limits import check_range
from psro.envs.packing import Digits, Words, encode, flags, number, seen_from

KINDS = (ROCK, PAPER, SCISSORS)
COOLDOWN = 10  # steps after a tag in which the next one does nothing
MAX_STEPS = 10_000
IN_BEAM = sum(1 << WINDOW.index(offset) for offset in arena.BEAM)


class Seat(NamedTuple):
    pose: Array
    cooldown: Array
    inventory: tuple[Array, ...]  # a count per kind


class State(NamedTuple):
    seats: tuple[Seat, ...]
    resources: Words  # the kind that lies at each site
    steps_left: Array


class View(NamedTuple):
    """An observation's features by name. Planes have a flag per place in the window."""

    walls: Array
    resources: Array  # [kinds, places]
    opponent: Array
    shares: Array  # [kinds]
    gathered: Array  # the share of the inventory that was picked up
    cooldown: Array
    time_left: Array

    @classmethod
    def of(cls, features: Array) -> View:
        planes, rest = jnp.split(features, [(len(KINDS) + 2) * len(WINDOW)])
        planes = planes.reshape(-1, len(WINDOW))
        return cls(planes[0], planes[1:-1], planes[-1], rest[: len(KINDS)], *rest[len(KINDS) :])


@dataclass(frozen=True)
class RunningWithScissors:
    """Two players gather rock, paper and scissors, and a tag plays one inventory off the other."""

    height: int = arena.HEIGHT
    width: int = arena.WIDTH
    steps: int = 1000
    compare_at_timeout: bool = True

    num_players = 2
    constant_sum = True
    symmetric = True
    perfect_recall = False

    def __post_init__(self) -> None:
        check_range("height", self.height, 5, arena.HEIGHT)
        check_range("width", self.width, 7, arena.WIDTH)
        check_range("steps", self.steps, 1, MAX_STEPS)

    @property
    def max_steps(self) -> int:
        return self.steps

    @property
    def _arena(self) -> arena.Arena:
        return arena.arena(self.height, self.width)

    @property
    def _sites(self) -> Digits:
        return Digits(len(self._arena.sites) + 1, 2)  # the last is no site, and stays empty

    def init(self, chance: Chance) -> Step:
        # A key's words are random bits already. Each serves many small draws, as its digits.
        places, headings, *words = (x for _ in range(2) for x in jax.random.key_data(chance.key()))
        spawns = self._arena.spawns
        first = places % len(spawns)
        second = (first + 1 + places // len(spawns) % (len(spawns) - 1)) % len(spawns)
        seats = tuple(
            Seat(
                _look_up(spawns, spawn) | (facing & 3).astype(jnp.int32),
                jnp.int32(0),
                (jnp.int32(1),) * len(KINDS),
            )
            for spawn, facing in ((first, headings), (second, headings >> 2))
        )
        resources = self._sites.zeros()
        for site, kind in enumerate(self._arena.sites.values()):
            count: Array | int = kind
            if kind == RANDOM:
                count, words = ROCK + (words[0] % 3).astype(jnp.int32), [words[1], words[0] // 3]
            resources = self._sites.add(resources, jnp.int32(site), count)
        return Step(State(seats, resources, jnp.int32(self.steps)), jnp.ones(2, bool), jnp.zeros(2))

    def step(self, state: State, actions: Array, chance: Chance) -> Step:
        poses, resources = self._move(state, actions), state.resources
        seats, hit = [], jnp.bool(False)
        for seat, action, pose, other in zip(state.seats, actions, poses, poses[::-1], strict=True):
            site = _look_up(self._arena.underfoot, pose)
            found = self._kind(state.resources, site)
            resources = self._sites.add(resources, site, -found)
            inventory = tuple(n + (found == k) for n, k in zip(seat.inventory, KINDS, strict=True))
            fires = (action == Action.TAG) & (seat.cooldown == 0)
            hit |= fires & (_spot(pose, other) & IN_BEAM != 0)
            cooldown = jnp.where(fires, COOLDOWN, jnp.maximum(seat.cooldown - 1, 0))
            seats.append(Seat(pose, cooldown, inventory))
        state = State(tuple(seats), resources, state.steps_left - 1)
        over = hit | (state.steps_left == 0)
        pay = jnp.where(over if self.compare_at_timeout else hit, _payoff(*seats), 0)
        return Step(state, jnp.ones(2, bool), jnp.stack([pay, -pay]), over)

    def _move(self, state: State, actions: Array) -> list[Array]:
        """The next poses. If the two would share a cell or swap cells, both stay."""
        now = [seat.pose for seat in state.seats]
        aims = [
            _look_up(self._arena.moves.ravel(), pose * len(Action) + action)
            for pose, action in zip(now, actions, strict=True)
        ]
        a, b, to_a, to_b = (pose >> 2 for pose in (*now, *aims))
        blocked = (to_a == to_b) | ((to_a == b) & (to_b == a))
        return [
            jnp.where(blocked, pose & ~3 | aim & 3, aim)
            for pose, aim in zip(now, aims, strict=True)
        ]

    def _kind(self, resources: Words, site: Array) -> Array:
        """What lies at `site`. A word holds 16 sites."""
        return jax.lax.select_n(site >> 4, *resources) >> 2 * (site & 15) & 3

    def observe(self, state: State, player: Array) -> Observation:
        own, other = seen_from(player, state.seats)
        sights = [_look_up(table, own.pose) for table in self._arena.sights]
        found = [(self._kind(state.resources, sight >> 5), 1 << (sight & 31)) for sight in sights]
        planes = [
            _look_up(self._arena.walls, own.pose),
            *(reduce(or_, ((lies == kind) * bit for lies, bit in found)) for kind in KINDS),
            _spot(own.pose, other.pose),
        ]
        size, whole = sum(own.inventory), 2**24  # `encode` takes integers
        counts = (*own.inventory, size - len(KINDS))
        features = encode(
            *(flags(plane, len(WINDOW)) for plane in planes),
            *(number(jnp.int32(count / size * whole), whole) for count in counts),
            number(own.cooldown, COOLDOWN),
            number(state.steps_left, self.steps),
        )
        return Observation(features, jnp.ones(len(Action), bool))

    def render(self, state: State) -> NDArray[np.uint8]:
        """One episode's state as an RGB picture [rows, columns, 3], outside `jit`."""
        resources = dict(zip(self._arena.sites, self._sites.read(state.resources), strict=False))
        players = [(int(seat.pose), int(seat.cooldown) == COOLDOWN) for seat in state.seats]
        return arena.draw(self.height, self.width, resources, players)


def _look_up(table: arena.Table, index: Array) -> Array:
    return jnp.asarray(table).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _spot(pose: Array, other: Array) -> Array:
    """The bit of `other`'s place in the window of `pose`, or 0 if it is out of sight."""
    (row, column, heading), (to_row, to_column, _) = map(arena.parts_of, (pose, other))
    north, east = row - to_row, to_column - column
    ahead = jax.lax.select_n(heading, north, east, -north, -east)
    right = jax.lax.select_n(heading, east, -north, -east, north)
    seen = (ahead <= AHEAD) & (ahead >= -BEHIND) & (abs(right) <= ASIDE)
    return jnp.where(seen, 1 << (AHEAD - ahead) * (2 * ASIDE + 1) + ASIDE + right, 0)


def _payoff(own: Seat, other: Seat) -> Array:
    """v' RPS w, from whole numbers, so that a change of seats changes only its sign."""
    v, w = own.inventory, other.inventory
    wins = sum(v[kind] * w[kind - 1] - w[kind] * v[kind - 1] for kind in range(len(KINDS)))
    return jnp.divide(wins, sum(v) * sum(w))
