from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from conftest import metrics_of, tree_of
from test_docs import ROOT, blocks
from toys import FIRST, NOBODY, SECOND, Gifts, Noisy, Treadmill, TwoTurns, seen

from psro.envs import (
    KuhnPoker,
    LeducPoker,
    MatrixGame,
    NoTreeError,
    Observation,
    Step,
    compile_tree,
)
from psro.envs.conformance import Fault, Note, check_game, false_symmetry

WEIGHTS = {"negative": [-1, 2], "zero": [0, 0], "fractions": [0.5, 0.4], "counts": [3, 1]}


@dataclass(frozen=True)
class Pennies:
    """Two rounds in which the higher action wins a toss's worth. `flaw` plants one mistake."""

    flaw: str = ""
    listed: bool = True  # false: it has no tree
    num_players = 2
    constant_sum = symmetric = True

    @property
    def max_steps(self):
        return {"short": 1, "length": 2.5}.get(self.flaw, 3)

    def init(self, chance):
        key = chance.key() if self.flaw == "key" or not self.listed else ()
        state = (jnp.int32(0), jnp.zeros(2, jnp.int32), key if self.flaw == "key" else ())
        return Step(state, FIRST | SECOND, jnp.zeros(2))

    def step(self, state, actions, chance):
        flaw, (turn, first, key) = self.flaw, state
        if flaw == "if" and turn > 0:
            return None
        weights = jnp.array(WEIGHTS.get(flaw, [0.25, 0.75]))
        if flaw == "cond":
            toss = jax.lax.cond(turn > 0, lambda: chance.choice(weights), lambda: 0)
        else:
            toss = chance.choice(weights, when=turn > 0)
        pays = turn == (2 if flaw == "late" else 1)
        won = (1.0 + toss) * (actions + first - (actions + first)[::-1])
        won += {"sum": actions, "seat": 0.3 * jnp.array([1, -1])}.get(flaw, 0)
        won /= actions.sum() if flaw == "reward" else 1
        acting = NOBODY if flaw == "nobody" else FIRST | SECOND
        rewards = jnp.where(pays, won, (flaw == "again") * turn)[: 1 if flaw == "shape" else 2]
        return Step(
            (turn + (0.5 if flaw == "type" else 1), actions, key), acting, rewards, turn > 0
        )

    def observe(self, state, player):
        turn, first, _ = state
        own = {"forgets": 0, "feature": jnp.log(1.0 - first[player])}.get(self.flaw, first[player])
        features, legal = seen(turn, own, player * (self.flaw == "numbered"))
        legal &= (self.flaw != "mask") | (turn == 0) | (player == 0)
        return Observation({"x": features} if self.flaw == "dict" else features, legal)


@pytest.mark.parametrize(
    ("flaw", "kind", "words"),
    [
        ("length", Fault, "max_steps is 2.5"),
        ("shape", Fault, "`rewards` of the shape [2]"),
        ("type", Fault, "int32[] becomes float32[]"),
        ("dict", Fault, "not one array"),
        ("if", Fault, "test_game_checks.py:"),
        ("cond", Fault, "chance inside lax.cond"),
        ("mask", Fault, "Player 1 is acting with no legal action after step 1"),
        ("nobody", Fault, "Nobody is acting after step 1"),
        ("reward", Fault, "reward is not finite after step 2"),
        ("feature", Fault, "features are not finite after step 1"),
        ("negative", Fault, "negative, all 0 or not finite after step 2"),
        ("zero", Fault, "negative, all 0 or not finite after step 2"),
        ("fractions", Fault, "do not sum to 1"),
        ("late", Fault, "pays only on a step after terminated"),
        ("again", Note, "keeps paying after terminated"),
        ("short", Fault, "outlast max_steps=1"),
        ("sum", Fault, "sum to anything from 0 to 2"),
        ("forgets", Note, "no perfect recall"),
        ("seat", Fault, "not symmetric"),
        ("numbered", Fault, "not symmetric"),
    ],
)
def test_a_planted_flaw_is_the_one_finding(flaw, kind, words):
    [finding] = check_game(Pennies(flaw))
    assert type(finding) is kind
    assert words in finding


@pytest.mark.parametrize(
    ("flaw", "words"),
    [("forgets", "no perfect recall"), ("seat", "not symmetric"), ("numbered", "not symmetric")],
)
def test_sampled_play_finds_flaws_where_there_is_no_tree(flaw, words):
    [finding] = check_game(Pennies(flaw, listed=False))
    assert words in finding


@pytest.mark.parametrize(
    "env",
    [
        Pennies("counts"),
        Pennies("key"),
        Pennies(listed=False),
        KuhnPoker(3),
        LeducPoker(),
        Noisy(),
        TwoTurns(),
    ],
    ids=repr,
)
def test_sound_games_pass(env):
    assert check_game(env) == []


def test_what_is_not_a_game_is_told_what_it_lacks():
    assert "lacks num_players, max_steps, init, step, observe" in check_game(object())[0]


def test_a_truncation_that_the_game_declares_is_no_finding():
    assert check_game(Treadmill(truncates=True)) == []


class Anonymous(MatrixGame):
    def observe(self, state, player):
        return super().observe(state, player)._replace(features=jnp.ones(1))


class Numbered(MatrixGame):
    def anonymous(self):
        return Anonymous(self.payoffs)


def minority_game():
    """Three players pick a side, and one who is alone earns 1."""
    picks = np.indices((2, 2, 2))
    return np.stack([(picks == own).sum(0) == 1 for own in picks]).astype(float)


def test_symmetry_is_judged_on_the_anonymous_game_and_exactly_with_a_tree():
    game = Numbered(minority_game())
    assert false_symmetry(game) is None
    assert false_symmetry(game, compile_tree(game)) is None
    game.payoffs[2, 0, 1, 1] += 1e-3
    assert "not symmetric" in false_symmetry(game, compile_tree(game))


def test_symmetry_under_rotation_alone_is_not_enough():
    picks = np.indices((2, 2, 2))
    game = Anonymous(picks > np.roll(picks, 1, axis=0))
    assert "not symmetric" in false_symmetry(game)


@pytest.mark.parametrize("env", [KuhnPoker(), Gifts()], ids=repr)
def test_games_with_roles_are_not_symmetric(env):
    assert "not symmetric" in false_symmetry(env, tree_of(env))


def test_a_game_that_branches_by_the_thousand_is_refused_before_a_level_is_built():
    class Wide:
        num_players, max_steps = 2, 6

        def init(self, chance):
            return Step(jnp.zeros(256, jnp.int32), FIRST | SECOND, jnp.zeros(2))

        def step(self, state, actions, chance):
            return Step(jnp.roll(state, 2).at[:2].set(actions + 1), FIRST | SECOND, jnp.zeros(2))

        def observe(self, state, player):
            return Observation(state[:12], jnp.ones(40, bool))

    # Its second level alone is within the limit of histories, but past that of bytes.
    with pytest.raises(NoTreeError, match="5,000,000 histories"):
        compile_tree(Wide())


def test_the_documented_game_trains_from_its_file(cli):
    page = ROOT / "docs/own-game.md"
    Path("my_game.py").write_text(blocks(page, "python")[0])
    command = blocks(page, "sh")[0].splitlines()[-1].split()[1:]
    assert cli(*command, "env.bet=3", "--out", "run").returncode == 0
    # A weak coin bluffs with the probability (bet - 1) / (bet + 1), which is also the value.
    assert metrics_of(Path("run"))[-1]["values"][0] == pytest.approx(1 / 2)
