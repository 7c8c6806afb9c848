import copy
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pgx
import pyspiel
import pytest
from conftest import QUICK
from test_tree import random_behaviour, uniform_plans

import psro
from psro.envs import Dice, NoTreeError, compile_tree, spec
from psro.envs.adapters import openspiel, tabular
from psro.envs.adapters.efg import efg_game
from psro.envs.adapters.jaxmarl import jaxmarl_game
from psro.envs.adapters.openspiel import openspiel_game
from psro.envs.adapters.peers import quietly
from psro.envs.adapters.pgx import MAX_STEPS, pgx_game
from psro.envs.conformance import Fault, check_game
from psro.oracles import Policy, Uniform
from psro.oracles.matches import play_joint

GOOFSPIEL = "goofspiel(num_cards=4,imp_info=True,points_order=descending)"


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache/psro/games"


def uniform_play(env, episodes):
    seats, joint = [[Policy(Uniform())]] * env.num_players, np.ones((1,) * env.num_players)
    return play_joint(env, seats, joint, episodes, np.random.default_rng(0))


# OpenSpiel


def value_in_openspiel(state, probabilities):
    if state.is_terminal():
        return np.array(state.returns())
    if state.is_chance_node():
        branches = [(state.child(a), p) for a, p in state.chance_outcomes()]
    elif state.is_simultaneous_node():
        branches = [([], 1.0)]
        for seat in range(state.num_players()):
            row = probabilities[seat, state.information_state_string(seat)]
            branches = [
                ([*x, a], p * row[a]) for x, p in branches for a in state.legal_actions(seat)
            ]
        branches = [(openspiel._after(state, actions), p) for actions, p in branches]
    else:
        row = probabilities[state.current_player(), state.information_state_string()]
        branches = [(state.child(a), row[a]) for a in state.legal_actions()]
    return sum(p * value_in_openspiel(child, probabilities) for child, p in branches)


@pytest.mark.parametrize(
    ("name", "constant_sum"),
    [
        ("leduc_poker", True),  # chance in a row, and again later
        ("kuhn_poker(players=3)", True),
        ("goofspiel(num_cards=3,players=3,imp_info=True)", True),
        ("repeated_game(stage_game=matrix_pd(),num_repetitions=3)", False),
        ("coordinated_mp", True),
        ("python_kuhn_poker", True),
        ("nim(pile_sizes=1;2;2)", True),  # tensors that tell apart less than the strings
        ("sheriff(max_bribe=1,max_items=2,num_rounds=2)", False),
    ],
)
def test_random_policies_earn_what_they_do_in_openspiel(name, constant_sum):
    env, rng, rows, plans = openspiel_game(name), np.random.default_rng(0), {}, []
    tree = compile_tree(env)
    for seat, player in enumerate(tree.players):
        behaviour = random_behaviour(player, rng)
        plans.append(player.plan(behaviour))
        names = [(seat, env.information_state(state, seat)) for state in player.states()]
        assert len(set(names)) == len(names)
        rows |= zip(names, behaviour, strict=True)
    expected = value_in_openspiel(pyspiel.load_game(name).new_initial_state(), rows)
    np.testing.assert_allclose(tree.values(plans), expected, atol=1e-12)
    assert env.constant_sum is constant_sum


@pytest.mark.parametrize(
    ("name", "states", "nash_conv"),  # computed with OpenSpiel 2.0.2
    [(GOOFSPIEL, 81, 1.4166666667), ("liars_dice(dice_sides=4)", 512, 1.3101190476)],
)
def test_known_sizes_and_nash_conv(name, states, nash_conv):
    tree = compile_tree(openspiel_game(name))
    assert [len(player.legal) for player in tree.players] == [states] * 2
    assert tree.nash_conv(uniform_plans(tree)) == pytest.approx(nash_conv, abs=1e-10)


def test_features_are_openspiels_tensors_and_rewards_come_on_the_way():
    name = "repeated_game(stage_game=matrix_pd(),num_repetitions=2)"
    env, state = openspiel_game(name), pyspiel.load_game(name).new_initial_state()
    state.apply_actions([0, 1])
    step = env.step(env.init(Dice()).state, jnp.array([0, 1]), Dice())
    assert (step.rewards.tolist(), bool(step.terminated)) == (state.rewards(), False)
    assert env.observe(step.state, 1).features.tolist() == state.information_state_tensor(1)


def test_a_view_is_its_name_whatever_the_tensors_tell_apart():
    builder, cases = tabular.Builder(2), [("a", 1), ("a", 2), ("b", 1), ("c", 3)]
    builder.chance(0, (0, 0), (1, 1, 1, 1))
    for name, tensor in cases:
        builder.choice(1, (0, 0), {0: (builder.view(0, name, lambda _, x=tensor: [x]), [0])})
        builder.leaf(2, (0, 0))
    env = tabular.TabularGame(builder.finish(1))
    features = [env.observe(node, 0).features.tolist() for node in range(1, 5)]
    assert features == [[1, 0], [1, 0], [1, 1], [3, 0]]


def test_ppo_learns_an_openspiel_game():
    run = psro.train({"env": openspiel_game("kuhn_poker"), "oracle": QUICK, "iterations": 3})
    assert run.metrics[0]["nash_conv"] == pytest.approx(0.9166666667)
    assert run.metrics[-1]["nash_conv"] < 0.7


def test_a_game_without_recall_plays_but_has_no_tree():
    env = openspiel_game("goofspiel(num_cards=4,returns_type=total_points)")
    with pytest.raises(NoTreeError, match="no perfect recall"):
        compile_tree(env)
    # Each of the 10 points goes to one player, unless the bids tie, as they do one time in four.
    played = uniform_play(env, 8192)
    np.testing.assert_allclose(played.mean, 10 * 3 / 8, atol=5 * played.stderr.max())


def test_a_game_is_played_in_32_bits_and_then_compiled_in_64():
    assert check_game(openspiel_game("lewis_signaling")) == []


def test_symmetric_is_set_only_where_it_is_true():
    names = ["matrix_rps", "matrix_pd", "matrix_mp", "kuhn_poker", GOOFSPIEL]
    assert [openspiel_game(name).symmetric for name in names] == [True, True, False, False, False]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("chess", "past the limit of 5,000,000 histories.*pgx:ID"),
        ("go", "past the limit"),
        ("goofspiel(imp_info=True,points_order=descending)", "past the limit"),
        ("mfg_crowd_modelling", "mean-field"),
        ("negotiation", "cannot be listed"),
        ("catch", "one player"),
        ("kuhn_pokr", "Did you mean 'kuhn_poker'"),
        ("kuhn_poker(seats=3)", "Unknown parameter 'seats'. Available parameters are: players"),
        ("kuhn_poker(players=1)", "min_num_players = 2"),
        ("kuhn_poker(", "bracket"),
    ],
)
def test_openspiel_refusals_are_quick_and_one_line(name, words, capfd):
    start = time.process_time()
    with pytest.raises(ValueError, match=words) as error:
        openspiel_game(name)
    assert time.process_time() - start < 2
    assert "\n" not in str(error.value)
    assert capfd.readouterr() == ("", "")


def test_the_cache_serves_every_spelling_of_a_game(cache, monkeypatch):
    first, other = openspiel_game("kuhn_poker"), openspiel_game("kuhn_poker(players=3)")
    monkeypatch.delattr(openspiel.Source, "_survey")
    again = openspiel_game("kuhn_poker(players=2)")
    assert len({first, again, copy.copy(first), other}) == len(list(cache.iterdir())) == 2


@pytest.mark.parametrize("damage", [lambda x: b"", lambda x: x[:200], lambda x: x[:-1] + b"\x07"])
def test_a_damaged_cache_is_rebuilt(cache, damage):
    first, [file] = openspiel_game("kuhn_poker"), cache.iterdir()
    content = file.read_bytes()
    file.write_bytes(damage(content))
    assert openspiel_game("kuhn_poker") == first
    assert file.read_bytes() == content


def test_a_cache_that_cannot_be_written_is_done_without():
    Path("cache").write_text("a file, where the folder should be")
    assert openspiel_game("kuhn_poker").max_steps == 3


def test_a_game_read_from_a_file_is_not_cached():
    games = []
    for text in (pyspiel.get_kuhn_poker_efg_data(), pyspiel.get_sample_efg_data()):
        Path("game.efg").write_text(text)
        games.append(openspiel_game("efg_game(filename=game.efg)"))
    assert games[0] != games[1]


# Gambit's files

# An ante at an inner node; an action list, and an outcome, that are numbered the second time.
BLUFF = """EFG 2 R "A \\"bluff\\"" { "Ann" "Bo" }
"A comment
on two lines"

c "" 1 "" { "high" 1/3 "low" 2/3 } 1 "ante" { 1/4, -.25 }
p "" 1 1 "" { "check" "bet" } 0
t "" 2 "" { 1 -1 }
p "" 2 1 "" { "fold" "call" } 0
t "" 2
t "" 3 "" { 2.0 -2e0 }
p "" 1 2 "" { "check" "bet" } 0
t "" 4 "" { -1 1 }
p "" 2 1 0
t "" 2 "won"
t "" 5 "" { -3/2 3/2 }
"""


def read(text, encoding="utf-8"):
    Path("game_source.efg").write_bytes(text.encode(encoding))
    return efg_game(Path("game_source.efg"))


def test_an_efg_file_has_the_value_worked_out_by_hand():
    # Bluffing with 1/5 of the low cards makes Bo indifferent, and calling 4/5 of bets does so to
    # Ann: 1/3 (1/5 + 2 * 4/5) - 2/3 = -1/15, plus the ante.
    run = psro.train({"env": read(BLUFF), "oracle": "exact", "iterations": 10})
    assert run.metrics[-1]["values"] == pytest.approx([1 / 4 - 1 / 15, 1 / 15 - 1 / 4])
    assert read(BLUFF.replace("\n", "\r\n"), "utf-8-sig") == read(BLUFF)


def test_an_efg_file_is_the_game_that_openspiel_reads():
    text = pyspiel.get_kuhn_poker_efg_data()
    tree, game = compile_tree(read(text)), pyspiel.load_efg_game(text)
    expected = pyspiel.nash_conv(game, pyspiel.UniformRandomPolicy(game))
    assert tree.nash_conv(uniform_plans(tree)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("EFG 2", "NFG 1", "line 1: expected the header"),
        (' "Bo"', "", "line 1: the header must list from 2"),
        ("2/3", "1/3", "line 5: probabilities must .* sum to 0.666667"),
        ("2/3", "2/0", "line 5: expected a probability"),
        ("{ 1 -1 }", "{ 1,5 -1,5 }", "line 7: outcome 2 needs 2 payoffs, not 4"),
        ("2.0", "nan", "line 10: expected a payoff"),
        ('p "" 2 1 0', 'p "" 3 1 0', "line 13: there is no player 3"),
        ('p "" 2 1 0', 'p "" 2 2 0', "line 13: information set 2 of player 2 is new"),
        ('p "" 2 1 0', 'p "" 2 1 "" { "a" } 0', "line 13: .* has the actions .* already"),
        ('"won"', '"won" { 0 0 }', "line 14: outcome 2 has the payoffs"),
        ('t "" 5 "" { -3/2 3/2 }', "", "line 14: expected a node .* the file ends"),
        ("3/2 }\n", '3/2 }\nt "" 2', "line 16: the tree is complete"),
        ('c "" 1 ""', 'c "" 9 "" { "" 1 } 0 ' * 64 + 'c "" 1 ""', "64 moves by chance in a row"),
    ],
    ids=range(13),
)
def test_a_bad_efg_file_is_refused_by_line(old, new, words):
    with pytest.raises(ValueError, match=words):
        read(BLUFF.replace(old, new))


# pgx


@pytest.mark.parametrize("name", ["connect_four", "leduc_holdem", "sparrow_mahjong"])
def test_pgx_games_follow_pgxs_own_step_with_the_first_mover_in_seat_0(name):
    env, theirs, rng = pgx_game(name), pgx.make(name), np.random.default_rng(0)
    init = jax.jit(lambda words: env.init(Dice(words)))
    step = jax.jit(lambda state, actions: env.step(state, actions, Dice()))
    observe, their_init, their_step = map(jax.jit, (env.observe, theirs.init, theirs.step))
    first_movers, paid = set(), False
    for words in rng.integers(2**32, size=(12, 2), dtype=np.uint32):
        ours, state = init(words), their_init(Dice(words).key())
        first_movers.add(int(state.current_player))
        seats = {}  # from pgx's ids, in the order of their first moves
        while not state.terminated:
            seat = seats.setdefault(int(state.current_player), len(seats))
            assert (np.flatnonzero(ours.acting).tolist(), bool(ours.terminated)) == ([seat], False)
            features, legal = observe(ours.state, seat)
            np.testing.assert_array_equal(features, state.observation)
            np.testing.assert_array_equal(legal, state.legal_action_mask)
            action = rng.choice(np.flatnonzero(legal))
            ours = step(ours.state, np.where(ours.acting, action, 1))
            state = their_step(state, action)
            assert all(ours.rewards[s] == state.rewards[i] for i, s in seats.items())
        assert (bool(ours.terminated), bool(ours.truncated)) == (True, False)
        paid |= ours.rewards.any()
    assert paid
    assert len(first_movers) == env.num_players


def test_the_first_mover_has_its_known_edge_in_random_tic_tac_toe():
    played = uniform_play(pgx_game("tic_tac_toe"), 16384)
    assert played.mean[0] == pytest.approx(187 / 630, abs=5 * played.stderr[0])


def test_pgx_poker_never_gets_an_exact_exploitability():
    env = pgx_game("kuhn_poker")
    with pytest.raises(NoTreeError, match="no perfect recall"):
        compile_tree(env)
    assert copy.copy(env) == pgx_game("kuhn_poker") != pgx_game("leduc_holdem")


def test_every_pgx_game_is_listed_or_has_one_player():
    for name in set(pgx.available_envs()) - set(MAX_STEPS):
        assert name == "2048" or name.startswith("minatar")
        with pytest.raises(ValueError, match=r"one player.*connect_four"):
            pgx_game(name)


def test_a_board_keeps_its_shape_whatever_the_users_jax_enable_x64():
    with jax.enable_x64(True):
        assert spec(pgx_game("connect_four"))[:2] == ((6, 7, 2), 7)


# JaxMARL


def episode(env, rng):
    """Each step of a random episode, with its actions and the words of its key."""
    step = jax.jit(lambda state, actions, words: env.step(state, actions, Dice(words)))
    words = rng.integers(2**32, size=(env.max_steps + 1, 2), dtype=np.uint32)
    steps = [(jax.jit(lambda words: env.init(Dice(words)))(words[0]), None, words[0])]
    while not ((last := steps[-1][0]).terminated or last.truncated):
        actions = np.array([rng.choice(np.flatnonzero(legal)) for legal in last.state.seen.legal])
        steps.append((step(last.state, actions, words[len(steps)]), actions, words[len(steps)]))
    return steps


def test_unequal_agents_are_padded_and_the_clock_truncates_without_a_reset():
    env = jaxmarl_game("MPE_simple_speaker_listener_v4", max_steps=4)
    steps, theirs = episode(env, np.random.default_rng(0)), env.rules
    _, state = theirs.reset(Dice(steps[0][2]).key())
    for ours, actions, words in steps[1:]:
        joint = dict(zip(theirs.agents, actions, strict=True))
        observations, state, rewards, dones, _ = theirs.step_env(Dice(words).key(), state, joint)
        assert (bool(ours.truncated), bool(ours.terminated)) == (dones["__all__"], False)
        for seat, (agent, size) in enumerate(zip(theirs.agents, (3, 5), strict=True)):
            features, legal = env.observe(ours.state, seat)
            expected = np.pad(observations[agent], (0, 11 - len(observations[agent])))
            np.testing.assert_allclose(features, expected, atol=1e-5)
            assert legal.tolist() == [a < size for a in range(5)]
            assert ours.rewards[seat] == pytest.approx(float(rewards[agent]), abs=1e-5)
    assert ours.truncated


def test_hanabi_is_turn_based_and_terminates():
    steps = [step for step, *_ in episode(jaxmarl_game("hanabi"), np.random.default_rng(0))]
    assert [step.acting.tolist() for step in steps[:3]] == [[1, 0], [0, 1], [1, 0]]
    assert (bool(steps[-1].terminated), bool(steps[-1].truncated)) == (True, False)


def test_a_jaxmarl_game_passes_the_checks_and_trains():
    env = jaxmarl_game("switch_riddle", num_agents=3)
    assert not [finding for finding in check_game(env) if isinstance(finding, Fault)]
    assert env == copy.copy(env) == jaxmarl_game("switch_riddle", num_agents=3)
    assert env != jaxmarl_game("switch_riddle", num_agents=4)
    run = psro.train({"env": env, "oracle": QUICK, "metasolver": "last", "iterations": 1})
    assert run.metrics[-1]["values_estimate"][0] > run.metrics[0]["values_estimate"][0] + 0.3


def test_maps_are_named_and_images_keep_their_shape():
    assert spec(jaxmarl_game("overcooked", layout="coord_ring")).features == (5, 5, 26)
    assert jaxmarl_game("SMAX", scenario="3m").num_players == 6


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("MPE_simple_v3", {}, "one player"),
        ("MPE_simple_spread_v3", {"action_type": "Continuous"}, "Box actions"),
        ("ant_4x2", {}, "robot simulator"),
        ("coin_game", {"coins": 3}, "unexpected keyword argument 'coins'"),
        ("hanabii", {}, "Did you mean 'hanabi'"),
    ],
)
def test_jaxmarl_refusals(name, settings, words):
    with pytest.raises(ValueError, match=words):
        jaxmarl_game(name, **settings)


# All of them


def test_a_missing_extra_names_its_install_command(monkeypatch):
    makers = {"pyspiel": openspiel_game, "pgx": pgx_game, "jaxmarl": jaxmarl_game}
    for module, make in makers.items():
        monkeypatch.setitem(sys.modules, module, None)
        with pytest.raises(ValueError, match=rf'pip install "\.\[{make.__name__[:-5]}\]"'):
            make("kuhn_poker")


def test_threads_that_quieten_a_library_leave_standard_output_as_it_was():
    def trace(delay):  # the second begins within the first, and would end after it
        time.sleep(delay)
        with quietly():
            time.sleep(0.1)

    before = sys.stdout
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(trace, [0, 0.05]))
    assert sys.stdout is before


def test_libraries_load_only_when_used_and_say_nothing():
    script = """
import sys
from psro.envs import spec
from psro.envs.adapters import efg, jaxmarl, openspiel, pgx
assert not {"pyspiel", "pgx", "jaxmarl"} & set(sys.modules)
for game in (pgx.pgx_game("tic_tac_toe"), jaxmarl.jaxmarl_game("overcooked")):
    spec(game)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
