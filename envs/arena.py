"""The map of running with scissors: where things lie, what a pose sees, and a picture of it.

A pose is one integer, so that all that follows from it alone is a lookup in a constant table.
"""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Cell = tuple[int, int]  # row and column, from the top left corner inside the wall
Table = NDArray[np.int32]

HEIGHT, WIDTH = 13, 21  # as released, and the largest
EMPTY, ROCK, PAPER, SCISSORS, RANDOM = range(5)
COMPASS = ((-1, 0), (0, 1), (1, 0), (0, -1))  # a step at each heading, clockwise from north
AHEAD, BEHIND, ASIDE = 3, 1, 2
# Steps ahead and to the right, in reading order for a player who faces up the page.
WINDOW = tuple(product(range(AHEAD, -BEHIND - 1, -1), range(-ASIDE, ASIDE + 1)))
BEAM = tuple(product((1, 2, 3), (-1, 0, 1)))


class Action(IntEnum):
    WAIT = 0
    FORWARD = 1
    RIGHT = 2
    BACK = 3
    LEFT = 4
    TURN_LEFT = 5
    TURN_RIGHT = 6
    TAG = 7


MOVES = {Action.FORWARD: (1, 0), Action.RIGHT: (0, 1), Action.BACK: (-1, 0), Action.LEFT: (0, -1)}
TURNS = {Action.TURN_LEFT: -1, Action.TURN_RIGHT: 1}


def pose_of(row: Any, column: Any, heading: Any) -> Any:
    return row << 7 | column << 2 | heading


def parts_of(pose: Any) -> tuple[Any, Any, Any]:
    return pose >> 7, pose >> 2 & 31, pose & 3


def _reach(pose: int, ahead: int, right: int) -> Cell:
    row, column, heading = parts_of(pose)
    down, east = COMPASS[heading]
    return row + ahead * down + right * east, column + ahead * east - right * down


class Arena(NamedTuple):
    sites: dict[Cell, int]  # what lies at each; the index after the last stands for no site
    spawns: Table  # poses, facing north
    moves: Table  # [poses, A]: the next pose, if nobody is in the way
    underfoot: Table  # [poses]: a site
    walls: Table  # [poses]: a bit per place in the window
    sights: Table  # [most sites in a window, poses]: a site * 32 + its place in the window


@cache
def arena(height: int, width: int) -> Arena:
    sites, spawns = _layout(height, width)
    index = {cell: site for site, cell in enumerate(sites)}
    floor = set(product(range(height), range(width)))
    poses, nowhere = pose_of(height, 0, 0), len(sites)
    moves, walls = np.zeros((poses, len(Action)), np.int32), np.zeros(poses, np.int32)
    underfoot = np.full(poses, nowhere, np.int32)
    sights = np.full((len(WINDOW), poses), nowhere * 32, np.int32)
    for cell, heading in product(floor, range(4)):
        pose = pose_of(*cell, heading)
        underfoot[pose] = index.get(cell, nowhere)
        for action in Action:
            target = _reach(pose, *MOVES.get(action, (0, 0)))
            turned = (heading + TURNS.get(action, 0)) % 4
            moves[pose, action] = pose_of(*(target if target in floor else cell), turned)
        view = list(enumerate(_reach(pose, *offset) for offset in WINDOW))
        walls[pose] = sum(1 << place for place, seen in view if seen not in floor)
        found = [index[seen] * 32 + place for place, seen in view if seen in index]
        sights[: len(found), pose] = found
    starts = np.array([pose_of(*cell, 0) for cell in spawns], np.int32)
    return Arena(sites, starts, moves, underfoot, walls, sights[(sights < nowhere * 32).any(1)])


def _layout(height: int, width: int) -> tuple[dict[Cell, int], list[Cell]]:
    """The released map with fewer rows, and its columns drawn together."""

    def scaled(column: int) -> int:
        return round(column * (width - 1) / (WIDTH - 1))

    sites: dict[Cell, int] = {}
    spawns = [(height // 2, scaled(column)) for column in (5, 10, 15)]
    for top in range(0, (height - 1) // 2, 2):
        for row, west, east in ((top, ROCK, PAPER), (height - 1 - top, SCISSORS, RANDOM)):
            spawns += [(row, 0), (row, width - 1)]
            # Where two columns fall together, the fixed resource stays.
            for column, kinds in ((2, (west, east)), (5, (west, east)), (8, (RANDOM, RANDOM))):
                sites.setdefault((row, scaled(column)), kinds[0])
                sites.setdefault((row, width - 1 - scaled(column)), kinds[1])
    return sites, spawns


TILE = 15  # pixels along a cell
WALL, FLOOR, LIT = (110, 110, 110), (24, 24, 24), (100, 92, 30)
RESOURCES = {ROCK: (230, 159, 0), PAPER: (240, 240, 240), SCISSORS: (0, 158, 115)}
PLAYERS = ((86, 180, 233), (230, 70, 110))


def draw(
    height: int, width: int, resources: Mapping[Cell, int], players: Sequence[tuple[int, bool]]
) -> NDArray[np.uint8]:
    """A picture, given each player's pose and whether it has just fired."""
    y, x = np.mgrid[:TILE, :TILE] - TILE // 2
    disc, arrow = np.hypot(y, x) < TILE / 3, (2 * abs(x) <= y + TILE // 2 - 1) & (y < TILE // 2)
    tiles = np.full((height + 2, width + 2, TILE, TILE, 3), WALL, np.uint8)
    inside = tiles[1:-1, 1:-1]
    inside[:] = FLOOR
    lit = {_reach(pose, *offset) for pose, fired in players if fired for offset in BEAM}
    for cell in lit.intersection(np.ndindex(height, width)):
        inside[cell] = LIT
    for cell, kind in resources.items():
        if kind != EMPTY:
            inside[cell][disc] = RESOURCES[kind]
    for (pose, _), colour in zip(players, PLAYERS, strict=True):
        row, column, heading = parts_of(pose)
        inside[row, column][np.rot90(arrow, -heading)] = colour
    return tiles.swapaxes(1, 2).reshape((height + 2) * TILE, (width + 2) * TILE, 3)
