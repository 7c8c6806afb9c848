"""A run's answer: populations, and a distribution over them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from psro import evaluation
from psro.envs import Env, NoTreeError, compile_tree
from psro.envs.tree import Floats
from psro.errors import InputError
from psro.metasolvers.base import one_thread, outer
from psro.oracles import Plans, Policy
from psro.oracles.lineup import Population
from psro.oracles.matches import Estimate, play_joint

StringTable = dict[str, dict[int, float]]


@dataclass(frozen=True, eq=False, repr=False)
class Mixture:
    """Policies for every seat, of which one profile is drawn for each episode."""

    env: Env
    populations: Sequence[Population]
    marginals: Sequence[Floats]
    joint: Floats | None = None  # None when the seats draw independently

    @classmethod
    def of(cls, env: Env, profile: Sequence[Policy]) -> Mixture:
        """The mixture that always plays these policies, one in each seat."""
        return cls(env, [[policy] for policy in profile], [np.ones(1) for _ in profile])

    def __repr__(self) -> str:
        sizes = [len(population) for population in self.populations]
        return f"Mixture({'independent' if self.joint is None else 'joint'}, populations={sizes})"

    def sample(self, rng: np.random.Generator | int | None = None) -> tuple[Policy, ...]:
        """A policy for each seat. Keep them for one whole episode, then draw again."""
        profile = self.draw(rng)
        return tuple(members[i] for members, i in zip(self.populations, profile, strict=True))

    def draw(self, rng: np.random.Generator | int | None = None) -> list[int]:
        """As `sample`, but each policy's place in its population."""
        rng = np.random.default_rng(rng)
        if self.joint is None:
            return [int(rng.choice(len(weights), p=weights)) for weights in self.marginals]
        flat = rng.choice(self.joint.size, p=self.joint.ravel())
        return [int(index) for index in np.unravel_index(flat, self.joint.shape)]

    def play(
        self, episodes: int = 100_000, against: Mapping[int, Policy] | None = None, seed: int = 0
    ) -> Estimate:
        """Mean returns in sampled games. `against` puts other policies in some of the seats."""
        populations = list(self.populations)
        joint = outer(self.marginals) if self.joint is None else self.joint
        for seat, policy in (against or {}).items():
            if seat not in range(len(populations)):
                raise InputError(f"there is no seat {seat}; use 0 to {len(populations) - 1}")
            populations[seat], joint = [policy], joint.sum(seat, keepdims=True)
        return play_joint(self.env, populations, joint, episodes, np.random.default_rng(seed))

    @one_thread()
    def evaluate(self) -> dict[str, Any]:
        """Exact values and exploitability; for a game with no tree, estimated values alone."""
        if not self.has_tree:
            mean, stderr, _ = self.play()
            return {"values_estimate": mean.tolist(), "values_stderr": stderr.tolist()}
        stacks, tree = self._plans(self.populations), self._plans.tree
        return evaluation.measure(tree, stacks, self.marginals, self.joint, conditional=True)

    @one_thread()
    def alpha_conv(self, shared: bool = False) -> dict[str, float]:
        """How much more mass the best policy of the game beats than the populations' best."""
        joint = outer(self.marginals) if self.joint is None else self.joint
        return evaluation.alpha_conv(self._plans.tree, self._plans(self.populations), joint, shared)

    def tabulate(self, seat: int, member: int | None = None) -> StringTable:
        """`{information state: {action: probability}}` for a seat's mixture or one `member`.

        Members are weighted by how often they reach each state, so the table plays as the
        mixture does.
        """
        decisions = self._plans.tree.players[seat]
        if member is None:
            behaviour = self._behaviour(seat)
        else:
            behaviour = self.populations[seat][member].behaviour(decisions)
        rows = zip(self._strings[seat], behaviour.tolist(), decisions.legal.tolist(), strict=True)
        return {
            name: {action: p for action, p in enumerate(row) if legal[action]}
            for name, row, legal in rows
        }

    def collapsed(self) -> Mixture:
        """One table for each seat, which plays as its marginal does. It needs the game's tree."""
        tables = enumerate(self._plans.tables)
        return Mixture.of(self.env, [Policy(table, self._behaviour(p)) for p, table in tables])

    def _behaviour(self, seat: int) -> Floats:
        plan = self.marginals[seat] @ self._plans(self.populations)[seat]
        return self._plans.tree.players[seat].behaviour(plan)

    def trimmed(self) -> Mixture:
        """The same mixture without the policies that it never plays."""
        kept = [np.flatnonzero(weights).tolist() for weights in self.marginals]
        return Mixture(
            self.env,
            [
                [members[i] for i in rows]
                for members, rows in zip(self.populations, kept, strict=True)
            ],
            [weights[rows] for weights, rows in zip(self.marginals, kept, strict=True)],
            None if self.joint is None else self.joint[np.ix_(*kept)],
        )

    @cached_property
    def has_tree(self) -> bool:
        try:
            return bool(self._plans)
        except NoTreeError:
            return False

    @cached_property
    def _plans(self) -> Plans:
        return Plans(compile_tree(self.env))

    @cached_property
    def _strings(self) -> list[list[str]]:
        name = getattr(self.env, "information_state", None)
        if name is None:
            raise InputError(
                "the game has no information_state(state, player) method to name its states; "
                "add one, or use --format safetensors"
            )
        players = enumerate(self._plans.tree.players)
        return [[name(state, seat) for state in player.states()] for seat, player in players]


def pack(marginals: Sequence[Floats], joint: Floats | None) -> dict[str, Any]:
    """A distribution as a run folder holds it. A joint one keeps only its support."""
    if joint is None:
        return {"marginals": marginals}
    profiles = np.flatnonzero(joint).astype(np.uint32)
    return {"marginals": marginals, "profiles": profiles, "weights": joint.ravel()[profiles]}


def unpack(packed: Mapping[str, Any]) -> tuple[tuple[Floats, ...], Floats | None]:
    marginals = tuple(packed["marginals"])
    if "profiles" not in packed:
        return marginals, None
    joint = np.zeros([len(weights) for weights in marginals])
    joint.ravel()[packed["profiles"]] = packed["weights"]
    return marginals, joint
