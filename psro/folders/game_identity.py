"""Ties a run or an export to its game: by config, by the user's sources, and by behaviour."""

import platform
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from psro import __version__, components
from psro import config as configs
from psro.config import Section
from psro.envs import Env, conformance
from psro.envs.base import get_host_device
from psro.envs.probe import Probe
from psro.naming import names
from psro.naming.sources import Sources
from psro.oracles import Plans

PROBE_EPISODES, PROBE_STEPS = 128, 1000


@dataclass(frozen=True)
class GameIdentity:
    """All that is known of which game a run was trained on."""

    section: Section  # the config's `env`
    sources: Sources | None = None
    totals: list[float] | None = None  # from `compute_tree_totals`
    probe: dict[str, Any] | None = None  # from `probe_game`

    @classmethod
    def from_header(
        cls, section: Section, sources: Sources | None, header: Mapping[str, Any]
    ) -> GameIdentity:
        """`header` is a run's psro.json, or the data of an export."""
        return cls(section, sources, header.get("game_totals"), header.get("game_probe"))

    @classmethod
    def from_game(cls, section: Section, env: Any, plans: Plans | None = None) -> GameIdentity:
        """That of `env`, which `section` has just built."""
        probe = probe_game(env) if is_user_code(section) else None
        return cls(section, names.get_sources(section["name"]), compute_tree_totals(plans), probe)

    def to_header(self) -> dict[str, Any]:
        return {"game_totals": self.totals, "game_probe": self.probe}

    def compare_settings(self, other: GameIdentity) -> dict[str, list[Any]]:
        """The config keys that differ, each with this game's value and that of `other`."""
        ours, theirs = (
            components.with_defaults({"env": remove_path(game.section, game.sources)})["env"]
            for game in (self, other)
        )
        return configs.differences(ours, theirs, "env")

    def compare_sources(self, other: GameIdentity) -> str | None:
        """How the user's files differ in more than comments, if they do."""
        if not (self.sources and other.sources):
            return None
        ours, theirs = self.sources.fingerprint, other.sources.fingerprint
        if ours.matches(theirs):
            return None
        differing = (key for key, digest in theirs.files.items() if ours.files.get(key) != digest)
        return f"{next(differing, '') or other.sources.entry} differs"

    def compare_behaviour(self, other: GameIdentity) -> str | None:
        """How the games differ, by the measurements that both have."""
        if self.totals and other.totals and not _are_close(self.totals, other.totals, 1e-9):
            return "its tree differs"
        if self.can_compare_probes(other):
            assert self.probe
            assert other.probe
            if not _are_close(self.probe["totals"], other.probe["totals"], 1e-5):
                return "the same random play gives other observations or rewards"
        return None

    def can_compare_probes(self, other: GameIdentity) -> bool:
        return bool(self.probe and other.probe and self.probe["host"] == other.probe["host"])


def is_user_code(section: Section) -> bool:
    name = section["name"]
    is_imported = names.is_import_path(name) and not name.startswith("psro.")
    return is_imported or name.startswith(names.OBJECT)


def remove_path(section: Section, sources: Sources | None) -> Section:
    """A user's game is known by its sources, wherever those files now are."""
    if names.table_file(section["name"]):
        return {**section, "name": "a file"}
    if sources or names.python_file(section["name"]):
        return {**section, "name": f"file.py:{section['name'].rpartition(':')[2]}"}
    return section


def compute_tree_totals(plans: Plans | None) -> list[float] | None:
    """Numbers that almost any change of the rules would move, whatever form the game takes."""
    if plans is None:
        return None
    tree = plans.tree
    gains = tree.gains([player.plan(player.uniform()) for player in tree.players])
    sizes = [player.legal.sum() for player in tree.players]
    return np.concatenate([sizes, gains, tree.payoffs.sum(1), (tree.payoffs**2).sum(1)]).tolist()


def probe_game(env: Env) -> dict[str, Any] | None:
    """`totals` of seeded random play, which need no tree, and the `host` on which they hold.

    Rounding can change an episode's course, so only equal hosts and releases compare them. None
    is for a game that is no `Env`, or that does not repeat itself.
    """
    if not all(hasattr(env, name) for name in conformance.NEEDS):
        return None
    with jax.default_device(get_host_device()):
        probe = Probe(env)
        probe.lanes = PROBE_EPISODES
        first, second = _sum_random_play(probe), _sum_random_play(probe)
    simd = np.show_config(mode="dicts").get("SIMD Extensions", {}).get("found", [])
    host = " ".join([__version__, jax.__version__, np.__version__, platform.machine(), *simd])
    return {"host": host, "totals": first} if first == second else None


def _sum_random_play(probe: Probe) -> list[float]:
    """Each player's sums of rewards, features and legal actions, with a weight for each index."""
    probe.rng = np.random.default_rng(0)
    moment, is_live = probe.init(), np.ones(probe.lanes, bool)
    totals = np.zeros((4, probe.env.num_players))
    for step_count in range(min(probe.env.max_steps, PROBE_STEPS), -1, -1):
        rewards = np.asarray(moment.step.rewards, float)[is_live]
        totals[:2] += rewards.sum(0), (rewards**2).sum(0)
        is_live &= ~(np.asarray(moment.step.terminated) | moment.step.truncated)
        if not (step_count and is_live.any()):
            break
        is_acting = is_live[:, None] & np.asarray(moment.step.acting)
        for row, values in zip(totals[2:], moment.seen, strict=True):
            flat = np.asarray(values, float).reshape(*is_acting.shape, -1)
            weighted = flat @ np.sqrt(np.arange(1, flat.shape[-1] + 1))
            row += np.where(is_acting, weighted, 0).sum(0)
        moment = probe.step(moment, probe.choose(moment))
    return [float(total) for total in totals.ravel()]


def _are_close(old: list[float], new: list[float], tolerance: float) -> bool:
    return len(old) == len(new) and np.allclose(old, new, rtol=tolerance, atol=1e-9)
