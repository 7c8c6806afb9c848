"""Simple opponents to measure against. Each gives logits for an observation of its game."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from psro.envs import Observation
from psro.envs.arena import BEAM, MOVES, WINDOW, Action
from psro.envs.scissors import View

SURELY = 100.0  # a lead in logits that leaves the others no chance


def uniform(observation: Observation) -> Array:
    """Any legal action, in any game."""
    return jnp.zeros(observation.legal.shape)


def lowest(observation: Observation) -> Array:
    """The legal action with the lowest number, in any game."""
    return -SURELY * jnp.arange(len(observation.legal))


def highest(observation: Observation) -> Array:
    """The legal action with the highest number, in any game."""
    return -lowest(observation)


def goofspiel_matcher(observation: Observation) -> Array:
    """In Goofspiel: bids close to the prize's worth."""
    cards = jnp.arange(len(observation.legal))
    return -jnp.abs(cards - observation.features[: len(cards)].argmax())


def connect_four_tactician(observation: Observation) -> Array:
    """In pgx:connect_four: wins if it can, blocks if it must, and otherwise plays at random."""
    stones = observation.features.astype(jnp.float32)  # [6, 7, 2]: its own, then the opponent's
    empty = stones.sum(2) == 0
    landing = empty & jnp.concatenate([~empty[1:], jnp.ones((1, 7), bool)])
    threes = jnp.einsum("lyx,yxs->ls", _LINES, stones) == 3
    wins, blocks = (landing & (jnp.einsum("lyx,ls->syx", _LINES, threes * 1.0) > 0)).any(1)
    return SURELY * (2 * wins + blocks)


def _lines_of_four() -> np.ndarray:
    lines = []
    for y, x, (down, right) in (
        (y, x, way) for y in range(6) for x in range(7) for way in ((0, 1), (1, 0), (1, 1), (1, -1))
    ):
        if 0 <= y + 3 * down < 6 and 0 <= x + 3 * right < 7:
            lines.append(np.zeros((6, 7), np.float32))
            lines[-1][y + down * np.arange(4), x + right * np.arange(4)] = 1
    return np.stack(lines)


_LINES = _lines_of_four()


def rock_collector(observation: Observation) -> Array:
    """In running with scissors: gathers rock alone, and tags once it holds enough."""
    return _collector(observation, 0)


def paper_collector(observation: Observation) -> Array:
    """In running with scissors: gathers paper alone, and tags once it holds enough."""
    return _collector(observation, 1)


def scissors_collector(observation: Observation) -> Array:
    """In running with scissors: gathers scissors alone, and tags once it holds enough."""
    return _collector(observation, 2)


def _collector(observation: Observation, kind: int) -> Array:
    # One matrix product reads the whole window. Slicing its planes would cost more than a network.
    reader = _reader(kind, len(observation.features))
    pull, aim, blocked = jnp.split(observation.features @ reader, 3)
    view = View.of(observation.features)
    hunts = (view.shares[kind] > _COMMITTED) & (view.cooldown == 0)
    # Without memory, it is the noise in these logits that gets it round an obstacle.
    return jnp.asarray(_ROAM + jnp.log1p(pull) + SURELY * (hunts * aim - blocked))


@cache
def _reader(kind: int, size: int) -> np.ndarray:
    """From the features to each action's pull (exponentiated), its aim, and what blocks it."""
    with jax.ensure_compile_time_eval():
        view = jax.device_get(jax.vmap(View.of)(jnp.eye(size)))
    wanted = view.resources[:, kind]
    obstacles = view.walls + view.opponent + view.resources.sum(1) - wanted
    return np.hstack([wanted @ np.expm1(_PULL).T, view.opponent @ _AIM.T, obstacles @ _ENTERS.T])


def _by_action_and_place() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """[A, places]: where an action steps, how a resource draws it, and what it is good against."""
    enters, pull, aim = np.zeros((3, len(Action), len(WINDOW)), np.float32)
    distance = np.abs(WINDOW).sum(1)
    for action, move in MOVES.items():
        after = np.abs(np.subtract(WINDOW, move)).sum(1)
        enters[action], pull[action] = after == 0, (after < distance) * (12 - 2 * after)
    aim[Action.TAG] = [place in BEAM for place in WINDOW]
    aim[Action.TURN_LEFT] = [right < 0 and (ahead, right) not in BEAM for ahead, right in WINDOW]
    aim[Action.TURN_RIGHT] = [right > 0 and (ahead, right) not in BEAM for ahead, right in WINDOW]
    return enters, pull, aim


_ENTERS, _PULL, _AIM = _by_action_and_place()
_ROAM = np.array([-SURELY / 2, 3, 0, -2, 0, 0, 1, -SURELY / 2], np.float32)  # mostly straight on
_COMMITTED = 0.55  # the share of its kind: two pickups give 3/5
