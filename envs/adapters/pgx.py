"""pgx's games, with the seats in the order of play."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from psro.envs.adapters.peers import check_name, import_peer, quietly
from psro.envs.base import Chance, Observation, Step

# The longest episode that each game's rules allow. Backgammon has none, and is truncated.
MAX_STEPS = {
    "animal_shogi": 256,
    "backgammon": 1024,
    "chess": 512,
    "connect_four": 42,
    "gardner_chess": 256,
    "go_9x9": 2 * 9 * 9,
    "go_19x19": 2 * 19 * 19,
    "hex": 11 * 11 + 1,  # with the swap
    "kuhn_poker": 3,
    "leduc_holdem": 8,
    "othello": 2 * 60 + 2,  # with a pass before each move, and two at the end
    "shogi": 512,
    "sparrow_mahjong": 44 - 3 * 5,  # a tile is drawn at each step
    "tic_tac_toe": 9,
}
DEALT = ("backgammon", "kuhn_poker", "leduc_holdem", "sparrow_mahjong")  # by chance, at the start


class State(NamedTuple):
    inner: Any  # pgx's, less its observation and rewards
    ids: Array  # [P]: pgx's number for each seat, which it shuffles


def pgx_game(id: str) -> PgxGame:
    """The pgx game with this id, such as `connect_four`. Seat 0 moves first."""
    pgx = import_peer("pgx", "pgx", "pgx")
    if id in (*pgx.available_envs(), "bridge_bidding") and id not in MAX_STEPS:
        reason = "needs a table of deals" if id == "bridge_bidding" else "has one player"
        raise ValueError(f"{id} {reason}; these games work: {', '.join(MAX_STEPS)}")
    check_name(id, MAX_STEPS, "pgx")
    with quietly():
        return PgxGame(id, pgx.make(id))


@dataclass(frozen=True)
class PgxGame:
    """It calls the rules that each pgx game implements.

    pgx's `step` wraps them in guards, against illegal actions and finished games, that under
    `vmap` would copy the whole state three times.
    """

    id: str
    rules: Any = field(compare=False, repr=False)
    constant_sum: ClassVar[bool] = True
    perfect_recall: ClassVar[bool] = False  # it shows the board or the pot, not the moves

    @property
    def num_players(self) -> int:
        return int(self.rules.num_players)

    @property
    def max_steps(self) -> int:
        return MAX_STEPS[self.id]

    @jax.enable_x64(False)  # pgx mixes default and 32-bit types
    def init(self, chance: Chance) -> Step:
        inner = self.rules._init(chance.key() if self.id in DEALT else jax.random.key(0))
        in_turn = (inner.current_player + jnp.arange(self.num_players)) % self.num_players
        return self._report(inner, getattr(inner, "_shuffled_players", in_turn), False)

    @jax.enable_x64(False)
    def step(self, state: State, actions: Array, chance: Chance) -> Step:
        old, ids = state
        action = jnp.where(ids == old.current_player, actions, 0).sum(dtype=jnp.int32)
        rewards = jnp.zeros(self.num_players, jnp.float32)
        inner = old.replace(rewards=rewards, _step_count=old._step_count + 1)
        key = chance.key() if self.id == "backgammon" else None
        return self._report(self.rules._step(inner, action, key), ids, old.terminated)

    def _report(self, inner: Any, ids: Array, was_over: Any) -> Step:
        return Step(
            State(inner.replace(observation=None, rewards=None), ids),
            ids == inner.current_player,
            jnp.where(was_over, 0, inner.rewards[ids]),
            inner.terminated,
            self.id == "backgammon" and (inner._step_count >= self.max_steps) & ~inner.terminated,
        )

    @jax.enable_x64(False)
    def observe(self, state: State, player: Array) -> Observation:
        features = self.rules._observe(state.inner, state.ids[player])
        return Observation(features.astype(jnp.float32), state.inner.legal_action_mask)
