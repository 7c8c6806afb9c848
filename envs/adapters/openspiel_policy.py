"""The other way round: tables of probabilities as a policy that OpenSpiel takes."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from psro.envs import (
    Blotto,
    Goofspiel,
    KuhnPoker,
    LeducPoker,
    LiarsDice,
    MatrixGame,
    RepeatedGame,
    Sheriff,
    TradeComm,
)
from psro.envs.adapters.openspiel import Source
from psro.envs.adapters.peers import import_peer

pyspiel = import_peer("pyspiel", "openspiel", "open-spiel")
Base: Any = import_peer("open_spiel.python.policy", "openspiel", "open-spiel").Policy

NAMES = {
    KuhnPoker: "kuhn_poker",
    LeducPoker: "leduc_poker",
    LiarsDice: "liars_dice",
    Goofspiel: "goofspiel",
    Blotto: "blotto",
    Sheriff: "sheriff",
    TradeComm: "trade_comm",
}


class TablePolicy(Base):
    """`tables` are `{information state: {action: probability}}` for each seat of `env`."""

    def __init__(self, env: Any, tables: Sequence[Mapping[str, Any]], game: Any = None) -> None:
        game = pyspiel.load_game(game) if isinstance(game, str) else game or game_of(env)
        super().__init__(game, list(range(len(tables))))
        self._tables, self._name = tables, Source(game).name
        if isinstance(env, RepeatedGame) and env.recall:
            self._name = lambda state, seat: state.observation_string(seat)

    def action_probabilities(self, state: Any, player_id: int | None = None) -> dict[int, float]:
        seat = state.current_player() if player_id is None else player_id
        if seat not in self.player_ids:
            raise ValueError("no single player is to move; pass player_id")
        if (name := self._name(state, seat)) in self._tables[seat]:
            return {int(action): p for action, p in self._tables[seat][name].items()}
        if not state.legal_actions(seat):
            return {}
        raise ValueError(
            f"player {seat} has no information state {name!r}; use the states of policy.game, "
            "with its parameters and no turn-based wrapper"
        )


def game_of(env: Any) -> Any:
    """The same game in OpenSpiel."""
    if isinstance(source := getattr(env, "source", None), Source):
        return source.game
    if type(env) in NAMES:
        defaults = dataclasses.asdict(type(env)())  # OpenSpiel refuses 2 for 2.0
        settings = {key: type(x)(getattr(env, key)) for key, x in defaults.items()}
        return pyspiel.load_game(NAMES[type(env)], settings)
    if isinstance(env, RepeatedGame):
        settings = {"num_repetitions": env.rounds, "recall": env.recall or 1}
        return pyspiel.create_repeated_game(game_of(env.stage), settings)
    if isinstance(env, MatrixGame):
        names = env.names or [list(map(str, range(count))) for count in env.payoffs.shape[1:]]
        if env.num_players == 2:
            return pyspiel.create_matrix_game("matrix", "matrix", *names, *env.payoffs.tolist())
        payoffs = env.payoffs.reshape(env.num_players, -1).tolist()
        return pyspiel.create_tensor_game("tensor", "tensor", names, payoffs)
    raise ValueError(
        "OpenSpiel has no game that is known to be this one; pass game=, with the same information "
        "state strings and action numbers"
    )
