"""OpenSpiel's games, walked once and then played from arrays."""

import itertools
import json
import math
import os
import random
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from psro.envs.adapters.cache import cached
from psro.envs.adapters.peers import check_name, import_peer
from psro.envs.adapters.tabular import Builder, Tables, TabularGame, TooLargeError
from psro.envs.expand import MAX_HISTORIES

SAMPLE = 256  # histories of each level that an estimate of the game's size follows
CHANCE, SIMULTANEOUS, TERMINAL = -1, -2, -4  # in place of a player
INSTEAD = (
    "Use smaller parameters, or a game written in JAX, which may have any size: a built-in one "
    "(see `psro list`), pgx:ID, jaxmarl:ID or your own"
)


def openspiel_game(game_string: str) -> TabularGame:
    """The OpenSpiel game of this name, such as `liars_dice(dice_sides=4)`."""
    pyspiel = import_peer("pyspiel", "openspiel", "open-spiel")
    if "python_" in game_string:
        import_peer("open_spiel.python.games", "openspiel", "open-spiel")
    try:
        with _without_stderr():
            given = pyspiel.game_parameters_from_string(game_string)
            check_name(given.get("name", ""), pyspiel.registered_names(), "OpenSpiel")
            game = pyspiel.load_game(game_string)
            source = Source(game)
            key = json.dumps([pyspiel.__version__, game.get_parameters() | given], sort_keys=True)
            # The key cannot tell when a file, or a game written in Python, is edited.
            editable = re.search(r'file\w*": "[^"]', key) or "pyspiel" not in type(game).__module__
            tables = source.compile() if editable else cached(key, source.compile)
    except TooLargeError as error:
        raise ValueError(f"{error}. {INSTEAD}") from None
    except (RuntimeError, IndexError, TypeError) as error:  # as C++ exceptions arrive
        reason = re.sub(r"\S+\.(cc|h):\d+", "it requires", str(error)).strip().replace("\n", "; ")
        raise ValueError(f"OpenSpiel cannot play this: {reason:.300}") from None
    return TabularGame(tables, source.remembers, source)


@contextmanager
def _without_stderr() -> Iterator[None]:
    """OpenSpiel's C++ prints every error before it raises it."""
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


class Source:
    """A game in OpenSpiel itself."""

    def __init__(self, game: Any) -> None:
        kind = game.get_type()
        if kind.dynamics.name == "MEAN_FIELD":
            raise ValueError(
                "it is a mean-field game; choose a sequential or simultaneous one, such as "
                "openspiel:kuhn_poker"
            )
        if kind.chance_mode.name == "SAMPLED_STOCHASTIC":
            raise ValueError(
                "it samples chance inside OpenSpiel, so its outcomes cannot be listed; choose a "
                "game with explicit chance, or write this one in JAX with chance.key()"
            )
        self.game, self.kind = game, kind
        self.seats = range(game.num_players())
        self.builder = Builder(len(self.seats))
        unlisted = kind.short_name == "repeated_game"  # it has both, though its type says not
        self.has_strings = kind.provides_information_state_string or unlisted
        self.tensor = "observation_tensor" if kind.provides_observation_tensor else None
        if kind.provides_information_state_tensor or unlisted:
            self.tensor = "information_state_tensor"
        self.remembers = self.has_strings or kind.information.name == "PERFECT_INFORMATION"

    def compile(self) -> Tables:
        self._survey()
        builder, nothing = self.builder, [0.0] * len(self.seats)
        pays_early = self.kind.reward_model.name == "REWARDS"
        # The children still to visit, at each depth.
        path: list[Iterator[Any]] = [iter([self.game.new_initial_state()])]
        while path:
            depth = len(path)
            for state in path[-1]:
                player = state.current_player()
                if player == TERMINAL:
                    builder.leaf(depth - 1, state.returns())
                    continue
                returns = state.returns() if pays_early else nothing
                options = self._options(state, player)
                if player == CHANCE:
                    builder.chance(depth - 1, returns, [p for _, p in state.chance_outcomes()])
                else:
                    seen = getattr(state, self.tensor) if self.tensor else None
                    acting = {
                        seat: (builder.view(seat, self.name(state, seat), seen), actions)
                        for seat, actions in options.items()
                    }
                    builder.choice(depth - 1, returns, acting)
                path.append(self._children(state, player, options))
                break
            else:
                path.pop()
        return builder.finish(self.game.num_distinct_actions())

    def name(self, state: Any, seat: int) -> str:
        if self.has_strings:
            return str(state.information_state_string(seat))
        return str(state.history_str() if self.remembers else state.observation_string(seat))

    def replay(self, path: list[tuple[int, int]]) -> Any:
        """OpenSpiel's state after a `TabularGame.path`."""
        state = self.game.new_initial_state()
        for _, child in path:
            player = state.current_player()
            children = self._children(state, player, self._options(state, player))
            state = next(itertools.islice(children, child, None))
        return state

    def _options(self, state: Any, player: int) -> dict[int, list[int]]:
        """The actions of each player who moves, or the outcomes of chance."""
        if player == CHANCE:
            return {CHANCE: [outcome for outcome, _ in state.chance_outcomes()]}
        if player == SIMULTANEOUS:
            return {p: sorted(legal) for p in self.seats if (legal := state.legal_actions(p))}
        return {player: sorted(state.legal_actions())}

    def _children(self, state: Any, player: int, options: dict[int, list[int]]) -> Iterator[Any]:
        if player != SIMULTANEOUS:
            return map(state.child, options[player])
        joint = itertools.product(*(options.get(seat, [-1]) for seat in self.seats))
        return map(_after, itertools.repeat(state), joint)

    def _survey(self) -> None:
        """Refuse a game far past the limit at once, by following a sample of each level."""
        rng, level = random.Random(0), [self.game.new_initial_state()]
        estimate = weight = 1.0
        while level := [state for state in level if not state.is_terminal()]:
            moves = [(s, p := s.current_player(), self._options(s, p)) for s in level]
            counts = [math.prod(map(len, options.values())) for *_, options in moves]
            estimate += weight * sum(counts)
            if estimate > 2 * MAX_HISTORIES:
                raise TooLargeError(f"it is far past the limit of {MAX_HISTORIES:,} histories")
            if sum(counts) > SAMPLE:
                weight *= sum(counts) / SAMPLE
                moves = [
                    (state, player, {seat: [rng.choice(x)] for seat, x in options.items()})
                    for state, player, options in rng.choices(moves, counts, k=SAMPLE)
                ]
            level = [child for move in moves for child in self._children(*move)]


def _after(state: Any, actions: tuple[int, ...]) -> Any:
    child = state.clone()
    child.apply_actions(actions)
    return child
