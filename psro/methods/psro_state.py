"""Everything that a PSRO run needs in order to go on."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from psro.metasolvers import MetaGame, Solution
from psro.methods.base import Iteration
from psro.oracles import Policy
from psro.payoffs import Table

PHASES = ("oracle_seconds", "payoff_seconds", "solver_seconds", "eval_seconds")


@dataclass(frozen=True)
class State:
    populations: list[list[Policy]]  # a rediscovered policy is stored once...
    counts: list[list[int]]  # ...and counted
    newest: list[int]
    table: Table
    iteration: int = 0  # the one under way
    guide: Solution | None = None  # of the last iteration; this one responds to it
    eval_warm_start: Any = None
    learners: list[Any] | None = None  # of the responses in training
    pending: Iteration | None = None  # the report so far, once the responses have joined
    responses: list[Policy] | None = None  # that a function oracle has given, until they join
    answer: Solution | None = None  # once the table is complete and solved, until it is reported
    episodes: int = 0  # of responses no longer in training
    steps: int = 0
    payoff_episodes: int = 0
    payoff_steps: int = 0
    estimated_steps: int = 0  # of payoff games that an earlier format did not record
    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(PHASES, 0.0))
    lessons: list[Any] | None = None  # of the networks that are being distilled
    extra: Any = None  # a variant's own

    @classmethod
    def initial(cls, first: Sequence[Sequence[Policy]]) -> State:
        players = len(first)
        state = cls([[]] * players, [[]] * players, [0] * players, Table.empty(players)).add(first)
        return replace(state, pending=Iteration({}, {"joined": state.populations}))

    def meta_game(self, shared: bool) -> MetaGame:
        return MetaGame(self.table.payoffs, self.counts, self.newest, shared)

    def add(self, responses: Sequence[Sequence[Policy]]) -> State:
        """Let each seat's responses join its population, or count them again if they are in it."""
        populations, counts = list(map(list, self.populations)), list(map(list, self.counts))
        newest = list(self.newest)
        for seat, policies in enumerate(responses):
            for policy in policies:
                versions = [*(member.version for member in populations[seat]), policy.version]
                newest[seat] = versions.index(policy.version)
                if newest[seat] == len(populations[seat]):
                    populations[seat].append(policy)
                    counts[seat].append(0)
                counts[seat][newest[seat]] += 1
        return replace(self, populations=populations, counts=counts, newest=newest)

    def add_payoff_usage(self, episodes: int, steps: int) -> State:
        return replace(
            self,
            payoff_episodes=self.payoff_episodes + episodes,
            payoff_steps=self.payoff_steps + steps,
        )

    def to_plain(self) -> dict[str, Any]:
        return {
            **_by_field(self),
            "table": self.table._asdict(),
            "guide": self.guide and _by_field(self.guide),
            "answer": self.answer and _by_field(self.answer),
            "pending": self.pending and self.pending._asdict(),
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> State:
        kinds = {"table": Table, "guide": Solution, "answer": Solution, "pending": Iteration}
        records = {key: kind(**plain[key]) for key, kind in kinds.items() if plain.get(key)}
        return cls(**plain | records)


def _by_field(record: Any) -> dict[str, Any]:
    return {entry.name: getattr(record, entry.name) for entry in fields(record)}
