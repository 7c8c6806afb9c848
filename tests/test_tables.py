import io
from pathlib import Path

import numpy as np
import pandas as pd
import pyspiel
import pytest

import psro
from psro.tables import Options, read_table

RATES = np.array([[0.5, 0.75, 0.4], [0.25, 0.5, 0.875], [0.6, 0.125, 0.5]])
CLEAN = ",ann,bo,cy\nann,0.5,0.75,0.4\nbo,0.25,0.5,0.875\ncy,0.6,0.125,0.5\n"
BARE = "0.5 0.75 0.4\n0.25 0.5 0.875\n0.6 0.125 0.5\n"
PAIRS = "player,opponent,win_rate\nann,bo,0.75\nann,cy,0.4\nbo,cy,0.875\n"


def read(text, to_rate=True, **options):
    Path("t.csv").write_text(text, newline="")
    table = read_table("t.csv", Options(**options), to_rate)
    table.require_complete()
    return table


NAMED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces, no corner": CLEAN.replace(",", "   "),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": "\n".join(
        ",".join(f'"{c.replace(".", ",")}"' for c in r.split(",")) for r in CLEAN.split()
    ),
    "markdown": "| |ann|bo|cy|\n|---|---|---|---|\n"
    "|ann|0.5|0.75|0.4|\n|bo|0.25|0.5|0.875|\n|cy|0.6|0.125|0.5|",
    "excel": "\ufeffsep=,\r\n" + CLEAN.replace("\n", ",,\r\n") + ",,,,,\r\n",
    "title and footer": "Spring league,,,\n\n" + CLEAN + "\nSource: our cluster\n",
    "title over spaces": "My big league\n" + CLEAN.replace(",", " "),
    "comments and blank rows": "# made by hand, twice\n" + CLEAN.replace("\n", "\n\n"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "corner label": "agent" + CLEAN,
    "letter case": CLEAN.replace(",ann,bo,cy", ",ANN,Bo, cy "),
    "columns in another order": ",cy,ann,bo\nann,0.4,0.5,0.75\nbo,0.875,0.25,0.5\ncy,0.5,0.6,0.125",
    "blank diagonal": CLEAN.replace("0.5,", ",").replace("0.5\n", "-\n"),
    "zero diagonal": CLEAN.replace("0.5", "0"),
    "percent signs": ",ann,bo,cy\nann,50%,75%,40%\nbo,25%,50%,87.5%\ncy,60%,12.5%,50%",
    "percentages": ",ann,bo,cy\nann,50,75,40\nbo,25,50,87.5\ncy,60,12.5,50",
    "fractions": ",ann,bo,cy\nann,1/2,3/4,2/5\nbo,1/4,1/2,7/8\ncy,3/5,1/8,1/2",
    "header alone": "ann,bo,cy\n" + BARE.replace(" ", ","),
    "row names alone": CLEAN.split("\n", 1)[1],
    "a column of means": CLEAN.replace("\n", ",0.5\n").replace("cy,0.5", "cy,Mean"),
    "remarks, and names last": "note,ann,bo,cy,agent\nok,.5,.75,.4,ann\n,.25,.5,.875,bo\n"
    "new,.6,.125,.5,cy",
    "joined files": PAIRS.replace("bo,cy", "player,opponent,win_rate\nbo,cy"),
    "pairings": PAIRS,
    "pairings, no header": PAIRS.split("\n", 1)[1],
    "JSON": '[{"a": "ann", "b": "bo", "win_rate": 0.75},\n{"a": "ann", "b": "cy", "win_rate": 0.4},'
    '\n{"win_rate": 0.875, "b": "cy", "a": "bo"}]',
    "tuples": "('ann', 'bo', 0.75)\n('ann', 'cy', 0.4)\n('bo', 'cy', 0.875)",
    "R's NA on the diagonal": CLEAN.replace("0.5", "NA"),
    "row numbers": "rank,agent,ann,bo,cy\n1,ann,.5,.75,.4\n2,bo,.25,.5,.875\n3,cy,.6,.125,.5",
    "rates of wins and draws": "a,b,win %,draw %\nann,bo,50,50\nann,cy,40,0\nbo,cy,75,25",
    "wins and games": "a,b,wins,games\nann,bo,3,4\nann,cy,2,5\nbo,cy,7,8",
    "pairings, both ways": PAIRS + "bo,ann,0.25\nCy,Ann,0.6\ncy,bo,0.125\nann,ann,0.5",
    "pairings, more columns": "Date;Result;Player A;Player B\n"
    "1.2.;0,75;ann;bo\n1.2.;0,4;ann;cy\n2.2.;0,875;bo;cy",
    "counts": "a,b,wins,losses,draws\nann,bo,3,1,0\nann,cy,1,2,2\nbo,cy,7,1,0",
    "matches": "a,b,result\n"
    + "ann,bo,1\nbo,ann,0.5\n"
    + "ann,cy,1\ncy,ann,0\n"
    + "cy,ann,1\n" * 3
    + "bo,cy,1\n" * 7
    + "bo,cy,0",
    "winners": "white,black,winner\nann,bo,ann\nbo,ann,draw\n"
    + "ann,cy,Ann\n" * 2
    + "cy,ann,white\n" * 3
    + "bo,cy,bo\n" * 7
    + "bo,cy,cy",
    "winners and losers": "winner,loser\n"
    + "ann,bo\n" * 3
    + "bo,ann\n"
    + "ann,cy\n" * 2
    + "cy,ann\n" * 3
    + "bo,cy\n" * 7
    + "cy,bo",
    "chess results": "white black result\nann bo 1-0\nann bo 1/2-1/2\n"
    + "ann cy 1-0\n" * 2
    + "ann cy 0-1\n" * 3
    + "bo cy 1-0\n" * 7
    + "bo cy 0-1",
}


@pytest.mark.parametrize("name", NAMED)
@pytest.mark.parametrize("to_rate", [True, False])
def test_every_form_of_one_table_reads_the_same(name, to_rate):
    table = read(NAMED[name], to_rate)
    assert (table.names[0], table.kind, table.reading) == (
        ["ann", "bo", "cy"],
        "agents",
        "win_rates",
    )
    np.testing.assert_allclose(table.payoffs, [RATES, 1 - RATES], atol=1e-12)


@pytest.mark.parametrize(
    "text",
    [
        BARE,
        BARE.replace(" ", "\t"),
        BARE.replace(".", ","),
        "win rates\n" + BARE,
        pd.DataFrame(RATES).to_csv(),
        pd.DataFrame(RATES).to_csv(index=False),
        "player,opponent,win_rate\n0,1,0.75\n0,2,0.4\n1,2,0.875",
    ],
)
def test_agents_with_no_names_are_numbered(text):
    table = read(text)
    assert table.names[0] == ["0", "1", "2"]
    np.testing.assert_allclose(table.payoffs[0], RATES)


def test_a_first_match_that_recurs_is_not_taken_for_a_header():
    table = read("ann,bo,win\nann,bo,win\nann,bo,win\nbo,ann,win")
    assert table.payoffs[0, 0, 1] == 0.75


def test_arrays_and_frames():
    np.save("m.npy", RATES)
    for source in (
        RATES,
        "m.npy",
        pd.read_csv(io.StringIO(CLEAN), index_col=0),
        pd.read_csv(io.StringIO(PAIRS)),
    ):
        np.testing.assert_allclose(read_table(source, to_rate=True).payoffs[1], 1 - RATES)
    np.testing.assert_array_equal(read_table("m.npy").payoffs, [RATES, -RATES])
    tensor = np.arange(72).reshape(3, 2, 3, 4)
    np.save("t.npy", np.asfortranarray(tensor))
    np.testing.assert_array_equal(read_table("t.npy").payoffs, tensor)


def test_the_reading_is_stated_and_can_be_chosen():
    assert "win rates" in read(CLEAN).notes[0]
    np.testing.assert_allclose(read(CLEAN, reading="logits").payoffs[0], np.log(RATES / RATES.T))
    assert read(CLEAN, reading="payoffs").reading == "payoffs"
    assert read("0 1\n1 0", reading="wins").payoffs[0, 0, 1] == 0.5
    assert np.isfinite(read("0.5 1\n0 0.5", reading="logits").payoffs).all()


@pytest.mark.parametrize("options", [{"to_rate": True}, {"to_rate": False, "layout": "agents"}])
def test_a_noisy_table_is_averaged_with_its_mirror_and_says_so(options):
    table = read(",a,b,c\na,1,52,-30\nb,-48,0,90\nc,31,-93,-1", **options)
    np.testing.assert_allclose(table.payoffs[0], [[0, 50, -30.5], [-50, 0, 91.5], [30.5, -91.5, 0]])
    assert "up to 4 apart" in table.notes[-1]


@pytest.mark.parametrize(
    "text", ["0 -1 2\n1 0 -1\n-1 1 0", ",H,T\nH,1,-1\nT,-1,1", "1 0\n0 1", "3 1 2"]
)
def test_a_game_that_is_not_antisymmetric_is_left_as_it_is(text):
    table = read(text, to_rate=False)
    numbers = [float(word) for word in text.replace(",", " ").split() if word not in "HT"]
    assert table.payoffs[0].ravel().tolist() == numbers == (-table.payoffs[1]).ravel().tolist()


@pytest.mark.parametrize("seed", range(20))
def test_a_payoff_matrix_is_solved_exactly_as_written(seed):
    rng = np.random.default_rng(seed)
    size = 2 + seed % 4
    margins = rng.uniform(-0.2, 0.2, (size, size))
    # Nearly antisymmetric, around 0 or around 0.5, with a diagonal that matters.
    matrix = (margins - margins.T + rng.normal(0, 0.01, (size, size)) + seed % 2 / 2).round(5)
    names = [f"s{index}" for index in range(size)]
    frame = pd.DataFrame(matrix, names, names)
    rows = "".join(f"{a},{b},{frame.loc[a, b]}\n" for a in names for b in names)
    for text in (
        frame.to_csv(),
        frame.to_csv(index=False, header=False),
        str(matrix.tolist()),
        "player,opponent,payoff\n" + rows,
    ):
        np.testing.assert_array_equal(read(text, to_rate=False).payoffs, [matrix, -matrix])


def test_two_players_with_the_same_action_names_keep_their_own_payoffs():
    rows = "\nopera,opera,3,2\nopera,match,1,1\nmatch,opera,0,0\nmatch,match,2,3"
    for names in ("row,col", "player1,player2"):
        table = read(f"{names},payoff1,payoff2{rows}", to_rate=False)
        assert table.payoffs.tolist() == [[[3, 1], [0, 2]], [[2, 1], [0, 3]]]


@pytest.mark.parametrize("name", ["average", "w", "rank"])
def test_a_strategy_is_kept_whatever_its_name(name):
    text = f",a,b,{name}\na,0,1,-7\nb,-1,0,2\n{name},7,-2,0"
    for to_rate in (True, False):
        assert read(text, to_rate).payoffs[0].tolist() == [[0, 1, -7], [-1, 0, 2], [7, -2, 0]]
    assert read(f",x,y,{name}\nu,1,2,9\nv,3,4,-9", to_rate=False).payoffs.shape == (2, 2, 3)


def test_general_sum_tables():
    dilemma = [[[3, 0], [4, 1]], [[3, 4], [0, 1]]]
    assert read(",C,D\nC,3,0\nD,4,1", layout="symmetric").payoffs.tolist() == dilemma
    assert read("a,b,score_a,score_b\nC,C,3,3\nC,D,0,4\nD,D,1,1").payoffs.tolist() == dilemma
    assert (
        read("a,b,payoff\nC,C,3\nC,D,0\nD,C,4\nD,D,1", layout="symmetric").payoffs.tolist()
        == dilemma
    )
    sides = read("row,col,payoff1,payoff2\nU,L,3,3\nU,R,0,4\nD,L,4,0\nD,R,1,1")
    assert (sides.payoffs.tolist(), sides.names) == (dilemma, [["U", "D"], ["L", "R"]])


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("agent,go,pong,snake\nx1,1000.5,2,3\nx2,4,5,-6", {}),
        ("Game,x1,x2\ngo,1000.5,4\npong,2,5\nsnake,3,-6\nTotal,1005.5,3", {}),
        (',x1,x2\ngo,"1,000.5",4\npong,2,5\nsnake,3,(6)', {"agents": "columns"}),
        ("task;x1;x2\ngo;1.000,5;4\npong;2;5\nsnake;3;\N{MINUS SIGN}6", {}),
        (
            "model,task,seed,score\nx1,go,0,1000\nx1,go,1,1001\nx1,pong,0,2\nx1,snake,0,3\nx2,go,0,4\nx2,pong,0,5\nx2,snake,0,-6",
            {},
        ),
    ],
)
def test_scores_on_tasks(text, options):
    table = read(text, **options)
    assert (table.kind, table.names) == ("tasks", [["x1", "x2"], ["go", "pong", "snake"]])
    assert table.payoffs[0].tolist() == [[1000.5, 2, 3], [4, 5, -6]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.875", ""), "line 3: row 'bo', column 'cy' is empty"),
        (CLEAN.replace("0.875", "NaN"), "row 'bo', column 'cy' holds 'NaN'"),
        (CLEAN.replace("0.875", "inf"), "row 'bo', column 'cy' holds 'inf'"),
        (CLEAN.replace("0.875", "o.875"), "row 'bo', column 'cy' holds 'o.875'"),
        (CLEAN.replace("0.875", "#DIV/0!"), "row 'bo', column 'cy'"),
        (CLEAN.replace(",0.875", ""), r"line 3 \('bo'\) has 3 cells, where the table has 4"),
        (CLEAN.replace("0.875", "0.875,1"), r"line 3 \('bo'\) has 5 cells"),
        (CLEAN.replace("0.6,0.125,0.5", ",,"), "'cy'"),
        (CLEAN.replace(",bo,", ",bob,"), "'bo' has a row but no column"),
        (CLEAN.replace("\ncy", "\nBo"), "2 rows are named 'bo'"),
        (BARE.replace("0.75", "nan"), "line 1: row 1, column 2 holds 'nan'"),
        (BARE.replace("0.25", "nan"), "line 2: row 2, column 1 holds 'nan'"),
        (BARE.replace(" 0.4", ""), "line 1 .* has 2 cells"),
        (BARE.replace(" 0.875", ""), "line 2 .* has 2 cells"),
        (PAIRS.replace("ann,cy,0.4\n", ""), "no result for 'ann' against 'cy'"),
        (PAIRS.replace("0.4", ""), "line 3: the result of 'ann' against 'cy' .* is empty"),
        (PAIRS.replace("0.75", "about 0.75"), "line 2: the result of 'ann' against 'bo'"),
        (PAIRS.replace("0.75", "many").split("\n", 1)[1], "role of 'bo'.*players="),
        (PAIRS.replace(",0.4", ""), "line 3 .* has 2 cells"),
        (PAIRS.replace("ann,cy", ",cy"), "line 3 lacks a name"),
        ("a,b,winner\nann,bo,cy", "line 2: the winner 'cy' is neither"),
        ("agent,task,score\nx,go,1\nx,pong,2\ny,go,3", "no result for 'y' with 'pong'"),
        ("agent;go;pong\nx;1,000;2\ny;3;4", "decimal=comma or decimal=point"),
        (",C,D\nC,3,0\nD,4,1", "layout=symmetric"),
        ("", "no table"),
        ("a,b,c\n", "no rows"),
        ("PK\x03\x04\x00", "save it as CSV"),
    ],
)
def test_a_faulty_table_gets_an_error_that_names_the_place(text, message):
    with pytest.raises(psro.InputError, match=message):
        read(text)


def test_faulty_arrays():
    np.save("nan.npy", [[0, np.nan], [1, 0]])
    np.save("objects.npy", np.array([{}], object))
    faults = {
        "nan.npy": r"\[0, 1\] is nan",
        "objects.npy": "not an array of numbers",
        "gone.npy": "No such file",
    }
    for source, message in [
        *faults.items(),
        (np.ones((3, 2, 2)), "shape"),
        ([[1, 2], [3]], "equal length"),
    ]:
        with pytest.raises(psro.InputError, match=message):
            read_table(source)


def test_nfg_payoff_form_as_openspiel_writes_it():
    game = pyspiel.extensive_to_tensor_game(
        pyspiel.load_game_as_turn_based("blotto(players=3,coins=3)")
    )
    expected = np.stack([game.player_utilities(player) for player in range(3)])
    np.testing.assert_allclose(read(pyspiel.game_to_nfg_string(game)).payoffs, expected)
    table = read('NFG 1 R "a {title}" { "A" "B" } { 3 2 }\n1 1 0 2 0 2 1 1 0 3 2/4 -1e1')
    assert table.payoffs.tolist() == [[[1, 1], [0, 0], [0, 0.5]], [[1, 1], [2, 3], [2, -10]]]


OUTCOME_FORM = r"""NFG 1 R "" { "Ann" "Bo" }
{ { "say \"up\"" "down" } { "left" "mid" "right" } }
"a comment"
{ { "" 1, 1/2 } { "x" -2 3 } }
1 2 0 1 2 2
"""


def test_nfg_outcome_form():
    table = read(OUTCOME_FORM)
    assert (table.players, table.names[0]) == (["Ann", "Bo"], ['say "up"', "down"])
    assert table.payoffs.tolist() == [[[1, 0, -2], [-2, 1, -2]], [[0.5, 0, 3], [3, 0.5, 3]]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (OUTCOME_FORM.replace("1 2 2", "1 2"), r"5 outcome numbers.*at profile \(down, right\)"),
        (OUTCOME_FORM.replace("1 2 2", "1 2 3"), r"profile \(down, right\) has outcome 3"),
        (OUTCOME_FORM.replace("-2 3", "-2"), "outcome 2 needs 2"),
        (OUTCOME_FORM.replace("-2 3 }", "-2 3"), "never closed"),
        ('NFG 1 R "" { "A" "B" } { 2 2 } 1 2 3 4 5 6 7', r"7 payoffs, where 4 profiles need 8"),
        ('NFG 1 R "" { "A" "B" } { 1 2 } 1 2 3 nan', r"player 2's payoff in profile \(1, 2\)"),
        ('NFG 1 R "" { "A" "B" } { 99999999 99999999 } 1 2', "2 payoffs"),
        ("NFG 2", "its header"),
    ],
)
def test_a_faulty_nfg_names_the_place(text, message):
    with pytest.raises(psro.InputError, match=message):
        read(text)


@pytest.mark.parametrize("metasolver", ["nash", "alpharank"])
def test_a_table_is_a_game_to_train_on(metasolver):
    Path("league.csv").write_text(CLEAN)
    words = [
        "env=league.csv",
        "env.reading=logits",
        f"metasolver={metasolver}",
        "eval_metasolver=nash",
    ]
    run = psro.train("rps", *words, out="run", quiet=True)
    expected = psro.solve("league.csv", reading="logits").marginals[0]
    assert list(run.mixture.tabulate(0).popitem()[1].values()) == pytest.approx(expected)
    Path("league.csv").write_text(CLEAN.replace("0.75", "0.7"))
    with pytest.raises(psro.InputError, match="not the game"):
        psro.resume("run")
    Path("league.csv").unlink()
    assert psro.resume("run", iterations=12, quiet=True).metrics[-1]["exploitability"] < 1e-9


@pytest.mark.parametrize("results", ["payoff\n{}2", "wins,losses\n{}2,1"])
def test_too_many_agents_are_refused(results, monkeypatch):
    monkeypatch.setattr("psro.tables.agents.MAX_AGENTS", 2)
    header, row = results.split("\n")
    with pytest.raises(psro.InputError, match="3 agents, and the limit is 2"):
        read("\n".join([f"a,b,{header}", row.format("u,v,"), row.format("v,w,")]))


@pytest.mark.parametrize(
    ("shape", "columns"), [((2, 2), None), ((2, 3), None), ((4, 3), None), ((3, 3), [10, 20, 30])]
)
def test_numeric_column_labels_of_a_frame_are_not_payoffs(shape, columns):
    payoffs = np.random.default_rng(0).normal(size=shape)
    table = read_table(pd.DataFrame(payoffs, columns=columns))
    np.testing.assert_allclose(table.payoffs[0], payoffs)
