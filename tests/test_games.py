from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pyspiel
import pytest
from conftest import QUICK, metrics_of

import psro
from psro.envs import (
    Blotto,
    Dice,
    Goofspiel,
    KuhnPoker,
    LeducPoker,
    LiarsDice,
    MatrixGame,
    RepeatedGame,
    Sheriff,
    TradeComm,
    random_matrix,
    rock_paper_scissors,
    spec,
)
from psro.envs.base import sample_index

GAMES = {
    "kuhn_poker": KuhnPoker(),
    "kuhn_poker(players=3)": KuhnPoker(3),
    "kuhn_poker(players=6)": KuhnPoker(6),
    "leduc_poker": LeducPoker(),
    "leduc_poker(players=3)": LeducPoker(3),
    "leduc_poker(players=5)": LeducPoker(5),
    "leduc_poker(players=3,starting_player=2)": LeducPoker(3, starting_player=2),
    "leduc_poker(suit_isomorphism=True)": LeducPoker(suit_isomorphism=True),
    "goofspiel": Goofspiel(),
    "goofspiel(num_cards=4)": Goofspiel(4),
    "goofspiel(num_cards=2,points_order=ascending)": Goofspiel(2, points_order="ascending"),
    "goofspiel(num_cards=4,imp_info=True)": Goofspiel(4, imp_info=True),
    "goofspiel(imp_info=True,points_order=descending,returns_type=point_difference)": Goofspiel(
        13, 2, True, "descending", "point_difference"
    ),
    "goofspiel(num_cards=4,players=3,imp_info=True,points_order=ascending)": Goofspiel(
        4, 3, True, "ascending"
    ),
    "goofspiel(num_cards=5,players=4,returns_type=total_points,num_turns=3)": Goofspiel(
        5, 4, returns_type="total_points", num_turns=3
    ),
    "liars_dice": LiarsDice(),
    "liars_dice(numdice=2,dice_sides=3)": LiarsDice(2, 3),
    "liars_dice(numdice=4,dice_sides=12,bidding_rule=reset-quantity)": LiarsDice(
        4, 12, "reset-quantity"
    ),
    "trade_comm": TradeComm(),
    "trade_comm(num_items=2)": TradeComm(2),
    "sheriff": Sheriff(),
    "sheriff(item_penalty=0.5,item_value=0.0,sheriff_penalty=1.5,max_bribe=1,num_rounds=1)": (
        Sheriff(0.5, 0, 1.5, max_bribe=1, num_rounds=1)
    ),
    "blotto": Blotto(),
    "blotto(coins=4,fields=5,players=4)": Blotto(4, 5, 4),
}
UNEVEN = np.random.default_rng(0).normal(size=(3, 2, 4, 3))
DILEMMA = [[3, 0], [4, 1]], [[3, 4], [0, 1]]
REPEATED = {
    "prisoners_dilemma": (
        RepeatedGame(),
        pyspiel.create_matrix_game("", "", *[["Cooperate", "Defect"]] * 2, *DILEMMA),
    ),
    "stag_hunt": (RepeatedGame("stag_hunt", 1), pyspiel.load_game("matrix_sh")),
    "chicken": (RepeatedGame("chicken", 6, recall=2), pyspiel.load_game("matrix_cd")),
    "matching_pennies": (RepeatedGame("matching_pennies", 2, 3), pyspiel.load_game("matrix_mp")),
    "rock_paper_scissors": (RepeatedGame("rock_paper_scissors"), pyspiel.load_game("matrix_rps")),
    "2x4x3": (
        RepeatedGame(UNEVEN, 3),
        pyspiel.create_tensor_game(
            "", "", [list("01"), list("0123"), list("012")], UNEVEN.reshape(3, -1)
        ),
    ),
}


class Replay:
    """Chance that gives set outcomes, and keeps the weights that it was offered."""

    def __init__(self, outcomes):
        self.outcomes, self.weights = outcomes, []

    def choice(self, weights, when=True):
        self.weights.append(weights * when)
        return self.outcomes[len(self.weights) - 1]


def deal(theirs, rng):
    """Resolve OpenSpiel's chance nodes. Gives the outcomes, and each one's distribution."""
    outcomes, offers = [], []
    while theirs.is_chance_node():
        offers.append(dict(theirs.chance_outcomes()))
        outcomes.append(rng.choice(list(offers[-1]), p=list(offers[-1].values())))
        theirs.apply_action(outcomes[-1])
    return np.array(outcomes or [0], np.int32), offers


def offered(weights):
    return [
        pytest.approx({i: w / sum(row) for i, w in enumerate(row) if w})
        for row in map(np.ndarray.tolist, weights)
        if any(row)
    ]


def replayed(rule):
    def run(outcomes, *given):
        chance = Replay(outcomes)
        return rule(*given, chance), chance.weights

    compiled = jax.jit(run)
    return lambda *arguments: jax.device_get(compiled(*arguments))


def walk(env, game, string_of=pyspiel.State.information_state_string):
    """Play the same random episodes in both games, and compare all that a player can see."""
    rng, seats = np.random.default_rng(0), range(env.num_players)
    init, step = replayed(env.init), replayed(env.step)
    observe = jax.jit(lambda state: jax.vmap(env.observe, (None, 0))(state, jnp.array(seats)))
    meanings, totals = {}, set()
    for _ in range(min(150, 1200 // env.num_players // min(env.max_steps, 8))):
        theirs, steps = game.new_initial_state(), 0
        outcomes, offers = deal(theirs, rng)
        ours, weights = init(outcomes)
        returns = ours.rewards
        while not theirs.is_terminal():
            acting = list(seats) if theirs.is_simultaneous_node() else [theirs.current_player()]
            assert offers == offered(weights)
            assert not ours.terminated
            assert np.flatnonzero(ours.acting).tolist() == acting
            features, legal = jax.device_get(observe(ours.state))
            actions = rng.integers(legal.shape[1], size=env.num_players, dtype=np.int32)
            for player in acting:
                assert np.flatnonzero(legal[player]).tolist() == theirs.legal_actions(player)
                string = string_of(theirs, player)
                assert env.information_state(ours.state, player) == string
                known = player, string
                assert meanings.setdefault((player, features[player].tobytes()), known) == known
                actions[player] = rng.choice(theirs.legal_actions(player))

            if theirs.is_simultaneous_node():
                theirs.apply_actions(actions)
            else:
                theirs.apply_action(actions[acting[0]])
            outcomes, offers = deal(theirs, rng)
            (ours, weights), steps = step(outcomes, ours.state, actions), steps + 1
            returns = returns + ours.rewards
            assert returns.tolist() == pytest.approx(theirs.returns(), abs=1e-5)
        assert ours.terminated
        assert not offered(weights)
        assert steps <= env.max_steps
        totals.add(round(sum(theirs.returns()), 9))
    assert len(set(meanings.values())) == len(meanings)  # features reveal nothing more
    assert legal.shape[1] == game.num_distinct_actions()
    assert len(totals) == 1 or not env.constant_sum


@pytest.mark.parametrize("name", GAMES)
def test_games_walk_in_step_with_openspiel(name):
    env, game = GAMES[name], pyspiel.load_game(name)
    walk(env, game)
    # OpenSpiel's bound on Goofspiel counts every card, even those that nobody chooses to play.
    assert env.max_steps == game.max_game_length() or isinstance(env, Goofspiel)
    assert env.constant_sum or game.utility_sum() is None


@pytest.mark.parametrize("name", REPEATED)
def test_repeated_games_walk_in_step_with_openspiel(name):
    env, stage = REPEATED[name]
    settings = {"num_repetitions": env.rounds, "recall": env.recall or 1}
    state = pyspiel.State
    string_of = state.observation_string if env.recall else state.information_state_string
    walk(env, pyspiel.create_repeated_game(stage, settings), string_of)


def test_forgetful_goofspiel_trains_and_gets_no_exact_figure(tmp_path):
    config = {"env": Goofspiel(4), "oracle": QUICK, "iterations": 1}
    psro.train(config, out=tmp_path / "run")
    last = metrics_of(tmp_path / "run")[-1]
    assert last["population"] == [2, 2]
    assert not {"exploitability", "nash_conv"} & set(last)


def test_goofspiel_can_stop_one_card_short():
    """OpenSpiel's game never ends with these settings."""
    env = Goofspiel(3, points_order="descending", returns_type="total_points", num_turns=2)
    step = env.init(Dice())
    for bids in ([2, 1], [0, 2]):
        step = env.step(step.state, jnp.array(bids), Dice())
    assert (step.terminated, step.rewards.tolist()) == (True, [3, 2])


@pytest.mark.parametrize(
    ("env", "features"),
    [
        (Goofspiel(4, imp_info=True), "0 4 0 0  4 0 4 4  .4 1  4 0  2 0  0 0 4 4  1 0"),
        (Goofspiel(4, points_order="descending"), "0 0 4 0  4 0 4 4  1.6 4  4 0  0 4 4 4"),
        (LiarsDice(2, 3), "8 0 0  0 4 0 0 0 0 0 0 0 0 0 0  4 0 0 0  0 4 0  -2"),
        (TradeComm(2), "4 0  0 4  0 0"),
        (Sheriff(max_items=1, max_bribe=1, num_rounds=2), "0 4  0 0  0 0  0"),
        (Blotto(), "4"),
        (RepeatedGame(rounds=3), "0 4 0 0  4 0 0 0  1.333333"),
    ],
)
def test_observations_keep_their_layout(env, features):
    """Saved networks rely on it. Here in quarters: seat 0's, after its second legal action."""
    state = env.init(Dice()).state
    first, second = (np.flatnonzero(env.observe(state, jnp.int32(p)).legal) for p in range(2))
    state = env.step(state, jnp.array([first[1], second[0]]), Dice()).state
    seen = 4 * env.observe(state, jnp.int32(0)).features
    np.testing.assert_allclose(seen, np.array(features.split(), float), rtol=1e-6)


@pytest.mark.parametrize(
    ("game", "settings", "cause"),
    [
        (Goofspiel, {"num_cards": 14}, "num_cards must be from 2 to 13"),
        (Goofspiel, {"num_cards": 4, "num_turns": 5}, "num_turns.* from 1 to 4"),
        (Goofspiel, {"points_order": "up"}, "one of random, descending, ascending"),
        (LiarsDice, {"players": 3}, "players must be 2"),
        (LiarsDice, {"numdice": 0}, "numdice must be from 1"),
        (TradeComm, {"num_items": 33}, "num_items must be from 2 to 32"),
        (Sheriff, {"item_value": np.nan}, "item_value must be a finite number"),
        (Blotto, {"coins": 1000, "fields": 20}, "use fewer coins or fields"),
        (RepeatedGame, {"payoffs": "dilemma"}, "one of prisoners_dilemma"),
        (RepeatedGame, {"payoffs": [[1, 2], [3]]}, "equal length"),
        (RepeatedGame, {"recall": 0}, "recall.* from 1"),
        (RepeatedGame, {"rounds": 1000}, "shorter recall"),
    ],
)
def test_bad_parameters_are_refused(game, settings, cause):
    with pytest.raises(ValueError, match=cause):
        game(**settings)


def test_sampled_deals_are_uniform():
    env, count = LeducPoker(), 60_000
    words = jax.random.bits(jax.random.key(0), (count, spec(env).init_words), jnp.uint32)
    cards = jax.vmap(lambda row: jnp.stack(env.init(Dice(row)).state.cards))(words)
    deals = Counter(map(tuple, np.asarray(cards).tolist()))
    assert sorted(deals) == [(a, b) for a in range(6) for b in range(6) if a != b]
    assert max(abs(n - count / 30) for n in deals.values()) < 4 * np.sqrt(count / 30)


@pytest.mark.parametrize("size", [4, 40])
def test_extreme_random_bits_never_pick_a_zero_weight(size):
    weights = jnp.full(size, 0.1).at[jnp.array([0, -1])].set(0)
    assert sample_index(weights, jnp.uint32(0)) == 1
    assert sample_index(weights, jnp.uint32(2**32 - 1)) == size - 2


def test_rock_paper_scissors_is_openspiels():
    theirs = pyspiel.load_game("matrix_rps")
    expected = [theirs.row_utilities(), theirs.col_utilities()]
    np.testing.assert_array_equal(rock_paper_scissors().payoffs, expected)


@pytest.mark.parametrize("size", [4, 5, 50, 101])
def test_larger_rock_paper_scissors_is_a_fair_cycle(size):
    row = rock_paper_scissors(size).payoffs[0]
    np.testing.assert_array_equal(row, -row.T)
    assert ((row == 1).sum(1) == (size - 1) // 2).all()
    assert (np.diagonal(row, -1) == 1).all()


def test_random_games_follow_their_seed():
    assert random_matrix(2, zero_sum=False).payoffs[0, 0, 0] == 1.764052345967664
    assert not np.allclose(random_matrix(seed=1).payoffs, random_matrix(seed=2).payoffs)
    assert random_matrix(players=3).constant_sum
    assert not random_matrix(zero_sum=False).constant_sum


@pytest.mark.parametrize(
    ("payoffs", "cause"),
    [([[1, 2], [3]], "equal length"), ([1, 2], "shape"), ([[np.nan]], "finite"), ([[]], "shape")],
)
def test_bad_tables_are_refused(payoffs, cause):
    with pytest.raises(ValueError, match=cause):
        MatrixGame(payoffs)
