"""What the runs of one process share: the code traced from an equal game, and its tree.

JAX knows traced code by its game. Users may change a game between two runs, also through its class
or a global that it reads, so theirs are shared only in a process that runs nothing else.
"""

import copy
import hashlib
from functools import lru_cache

import cloudpickle

from psro.envs import Env, NoTreeError, Tree, compile_tree
from psro.envs.base import Static

MAX_GAMES = 16

_games: dict[bytes, Env] | None = None


def share_every_game() -> None:
    """Promise that nothing in this process changes a game's rules."""
    global _games
    _games = {}


def game(env: Env) -> Env:
    """A copy of `env` for a run, or the one that an earlier run made of the same game."""
    own = copy.copy(env)
    if _games is None or Static(own) == Static(env):
        return own
    try:
        key = hashlib.sha256(cloudpickle.dumps(own)).digest()
    except Exception:  # a game may hold anything
        return own
    if key not in _games and len(_games) == MAX_GAMES:
        del _games[next(iter(_games))]
    return _games.setdefault(key, own)


def tree(env: Env) -> Tree:
    """`compile_tree` of what `game` gave. Trees can be large, so only the last is kept."""
    built_in = type(env).__module__.startswith("psro.envs.")
    if _games is None and not (built_in and Static(copy.copy(env)) == Static(env)):
        return compile_tree(env)
    if isinstance(found := _last_tree(Static(env)), NoTreeError):
        raise copy.copy(found)
    return found


@lru_cache(1)
def _last_tree(game: Static) -> Tree | NoTreeError:
    try:
        return compile_tree(game.env)
    except NoTreeError as error:
        return copy.copy(error)  # without the traceback, which holds the unfinished tree
