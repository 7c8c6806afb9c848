"""Structure learning (Li and Wellman 2020): sample near the profile, fit a game, solve it."""

import time
from abc import ABC, abstractmethod
from collections.abc import Set
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from psro.envs import Simulation
from psro.errors import RunError, explain
from psro.metasolvers.base import Floats, Ints
from psro.metasolvers.compact import CompactGame, Samples, check_strategies
from psro.metasolvers.graphical import GraphicalGame
from psro.metasolvers.polymatrix import PolymatrixGame
from psro.metasolvers.roles import RoleGame, find_roles
from psro.methods.base import GameSetup, Iteration, Progress
from psro.methods.learned_structure import LearnedStructure, draw

Count = Annotated[int, Field(ge=1)]
Checks = Annotated[int | None, Field(ge=0)]
Exploration = Annotated[float, Field(gt=0, le=1)]
Structure = dict[str, Ints]  # `roles`, `edges` or neither, as `LearnedStructure` takes them

MAX_PAYOFFS = 2**28  # that a run keeps, of all players together
PLANS, NOISE = range(2)  # streams of random numbers


@dataclass(frozen=True)
class State:
    """An iteration explores, fits and then checks. The first only checks the uniform profile."""

    iteration: int
    profile: Floats
    structure: Structure
    joint: Ints  # every query so far, and then those that are still to be made
    paid: tuple[Floats, ...]  # their payoffs, in pieces
    fitted: int | None  # once the iteration has its profile, the queries that came before it
    solved: dict[str, Any]  # the solver's metrics
    failure: Exception | None = None  # raised at the next step, so that this one's samples are kept

    @property
    def queries(self) -> int:
        return sum(map(len, self.paid))

    def samples(self, start: int = 0) -> Samples:
        return Samples(self.joint[start : self.queries], np.concatenate(self.paid)[start:])


class StructureLearning(ABC):
    standalone = True

    def __init__(self, setup: GameSetup, samples: int, explore: float, checks: int | None) -> None:
        if not isinstance(setup.env, Simulation):
            raise ValueError(
                "it needs a simulator; use env=random_roles, env=random_graph or your own "
                "psro.envs.Simulation (see docs/structure.md)"
            )
        self.game, self.setup, self.samples, self.explore = setup.env, setup, samples, explore
        exact = self.game.deviation_payoffs is not None
        self.checks = (0 if exact else samples) if checks is None else checks
        if (samples + 2 * self.checks) * self.game.players > MAX_PAYOFFS:
            raise ValueError(f"a run keeps up to {MAX_PAYOFFS:,} payoffs; use fewer samples")
        regrets = ("regret", "exploitability") if exact else ("regret_estimate",)
        self.headlines = ("queries", *regrets, "structure_score")

    @abstractmethod
    def blank(self) -> Structure:
        """The structure before there are samples."""

    @abstractmethod
    def learn(self, samples: Samples, state: State) -> tuple[Structure, CompactGame, Ints]:
        """The structure, a game fitted under it, and each player's row in that game."""

    def init(self) -> State:
        players, actions = self.game.players, self.game.actions
        uniform, none = np.full((players, actions), 1 / actions), np.empty((0, players))
        state = State(0, uniform, self.blank(), none.astype(np.int8), (none,), None, {})
        return self._plan_checks(state)

    def step(self, state: State) -> tuple[State, Progress | Iteration]:
        if state.failure:
            raise RunError(
                f"the simulator failed: {explain(state.failure)}. The {state.queries:,} samples "
                "before that are kept"
            ) from state.failure
        if state.queries < len(state.joint):
            state = self._query(state)
            done = 1 - (len(state.joint) - state.queries) / max(self.samples, self.checks)
            return state, Progress("sampling", max(done, 0), 0)
        if state.fitted is None:
            return self._plan_checks(self._fit(state)), Progress("fitting", 1, 0)
        return self._finish(state)

    def _fit(self, state: State) -> State:
        structure, model, rows = self.learn(state.samples(), state)
        # With a new seed, a search that fell short last time tries elsewhere.
        found = model.solve(_by_row(state.profile, rows), seed=state.iteration)
        solved = {"model_regret": found.regret, "solver_converged": found.converged}
        return replace(state, profile=found.profile[rows], structure=structure, solved=solved)

    def _finish(self, state: State) -> tuple[State, Iteration]:
        assert state.fitted is not None
        checks = state.samples(state.fitted) if state.queries > state.fitted else None
        metrics = self.get_counters(state) | self._answer(state).measures(checks) | state.solved
        details = {"kind": "structure", "answer": {"profile": state.profile, **state.structure}}
        state = replace(state, iteration=state.iteration + 1, fitted=None)
        return self._plan(state, self._near(state)), Iteration(metrics, details)

    def _near(self, state: State) -> Ints:
        """In each query a random share of the players stray from the profile.

        Those of one role stray to one random mixture, or their counts would barely move.
        """
        rng, (players, actions) = self._rng(PLANS, state.iteration, 0), state.profile.shape
        joint = draw(state.profile, self.samples, rng)
        strays = draw(np.ones((players, actions)), self.samples, rng)
        if (roles := state.structure.get("roles")) is not None:
            mixtures = rng.dirichlet(np.ones(actions), (self.samples, roles.max() + 1))
            points = rng.random(joint.shape)
            strays[:] = sum(
                points >= x[:, roles] for x in np.moveaxis(mixtures.cumsum(2), 2, 0)[:-1]
            )
        # The first profile says nothing, so all stray. Later the shares have the mean `explore`.
        shares = rng.random((self.samples, 1)) ** (1 / self.explore - 1) if state.solved else 1
        return np.where(rng.random(joint.shape) < shares, strays, joint)

    def _plan_checks(self, state: State) -> State:
        joint = self._answer(state).checks(self.checks, self._rng(PLANS, state.iteration, 1))
        return self._plan(replace(state, fitted=state.queries), joint)

    def _plan(self, state: State, joint: Ints) -> State:
        return replace(state, joint=np.concatenate([state.joint, joint]))

    def _query(self, state: State) -> State:
        if state.joint.size > MAX_PAYOFFS:
            raise RunError(f"a run keeps up to {MAX_PAYOFFS:,} payoffs, and this one is full")
        deadline, batch = time.perf_counter() + self.setup.step_seconds, self.game.batch or 1
        paid, failure = [state.paid[0][:0]], None
        for start in range(state.queries, len(state.joint), batch):
            joint = state.joint[start : start + batch]
            try:
                paid.append(self.game.query(joint, self._rng(NOISE, start)))
            except Exception as error:
                failure = error
            if failure or time.perf_counter() > deadline:
                break
        return replace(state, paid=(*state.paid, np.concatenate(paid)), failure=failure)

    def _answer(self, state: State) -> LearnedStructure:
        return LearnedStructure(self.game, state.profile, **state.structure)

    def _rng(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.setup.seed, spawn_key=stream))

    def get_counters(self, state: State) -> dict[str, int]:
        """A query is an episode with one decision a player. Checks count: later fits use them."""
        count = state.queries
        return {"queries": count, "total_episodes": count, "total_steps": count * self.game.players}

    def episodes_after(self, state: State, iteration: int) -> int:
        return 0

    def save(self, state: State) -> dict[str, Any]:
        kept = {key: x for key, x in vars(state).items() if key not in ("paid", "failure")}
        kept |= {"planned": state.joint[state.queries :], "game_failed": bool(state.failure)}
        return kept | state.samples()._asdict()

    def restore(self, saved: dict[str, Any], changed: Set[str]) -> State:
        fields = {key: x for key, x in saved.items() if key != "game_failed"}
        fields["joint"] = np.concatenate([fields["joint"], fields.pop("planned")])
        fields["paid"] = (fields.pop("payoffs"),)
        state = State(**fields)
        self._answer(state)  # refuses a simulator of another size
        return state


class KRoles(StructureLearning):
    """Learns a role-symmetric game from a simulator, by clustering the players into `roles`.

    An iteration makes `samples` queries, in which a mean share `explore` of the players stray from
    the profile, and then `checks` more to estimate its regret.
    """

    def __init__(
        self,
        setup: GameSetup,
        roles: Count = 3,
        samples: Count = 1000,
        explore: Exploration = 0.25,
        checks: Checks = None,
    ) -> None:
        super().__init__(setup, samples, explore, checks)
        if roles > self.game.players:
            raise ValueError(f"there are {self.game.players} players, so use at most as many roles")
        check_strategies(roles, self.game.actions)
        self.roles = roles

    def blank(self) -> Structure:
        return {"roles": np.zeros(self.game.players, int)}

    def learn(self, samples: Samples, state: State) -> tuple[Structure, CompactGame, Ints]:
        roles = find_roles(samples, self.game.actions, self.roles)
        return {"roles": roles}, RoleGame.fit(samples, roles, _by_row(state.profile, roles)), roles


class G3L(StructureLearning):
    """Learns a graphical game from a simulator, by a greedy search for up to `neighbours` each.

    The other settings are those of kroles.
    """

    def __init__(
        self,
        setup: GameSetup,
        neighbours: Count = 6,
        samples: Count = 8000,
        explore: Exploration = 0.25,
        checks: Checks = None,
    ) -> None:
        super().__init__(setup, samples, explore, checks)
        check_strategies(self.game.players, self.game.actions)
        self.neighbours = neighbours

    def blank(self) -> Structure:
        return {"edges": np.empty((0, 2), np.int32)}

    def learn(self, samples: Samples, state: State) -> tuple[Structure, CompactGame, Ints]:
        players, seats = state.structure["edges"].T
        start = [seats[players == player].tolist() for player in range(self.game.players)]
        model = GraphicalGame.fit(samples, self.game.actions, self.neighbours, start)
        edges = [(player, seat) for player, row in enumerate(model.neighbours) for seat in row]
        return {"edges": np.array(edges, np.int32).reshape(-1, 2)}, model, np.arange(model.rows)


class Unstructured(StructureLearning):
    """Learns from a simulator with no roles and no graph: each payoff is regressed on all actions.

    Its settings are those of kroles.
    """

    def __init__(
        self,
        setup: GameSetup,
        samples: Count = 1000,
        explore: Exploration = 0.25,
        checks: Checks = None,
    ) -> None:
        super().__init__(setup, samples, explore, checks)
        check_strategies(self.game.players, self.game.actions)

    def blank(self) -> Structure:
        return {}

    def learn(self, samples: Samples, state: State) -> tuple[Structure, CompactGame, Ints]:
        return {}, PolymatrixGame.fit(samples, self.game.actions), np.arange(self.game.players)


def _by_row(profile: Floats, rows: Ints) -> Floats:
    """The mean mixture of each row's players."""
    return np.stack([profile[rows == row].mean(0) for row in range(rows.max() + 1)])
