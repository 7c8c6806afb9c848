import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import linprog
from test_metasolvers import deviation_rows
from test_tables import CLEAN, OUTCOME_FORM, RATES

import psro

RPS = np.array([[0.0, -1, 1], [1, 0, -1], [-1, 1, 0]])
METHODS = ["nash", "alpharank", "elo", "cce", "transitive", "clusters"]


def values(mapping):
    return np.array([mapping[name] for name in sorted(mapping, key=int)])


def antisymmetric(size, seed):
    matrix = np.random.default_rng(seed).normal(size=(size, size))
    return matrix - matrix.T


def matches(elos, count, seed):
    rng, rows = np.random.default_rng(seed), ["a,b,result"]
    for _ in range(count):
        a, b = rng.choice(len(elos), 2, replace=False)
        rows.append(f"{a},{b},{int(rng.random() < 1 / (1 + 10 ** ((elos[b] - elos[a]) / 400)))}")
    Path("matches.csv").write_text("\n".join(rows))
    return "matches.csv"


def test_nash_averaging_ignores_copies():
    rated = psro.rate(RPS[np.ix_([0, 1, 2, 2], [0, 1, 2, 2])])
    np.testing.assert_allclose(values(rated.masses), [1 / 3, 1 / 3, 1 / 6, 1 / 6], atol=1e-9)
    assert set(rated.ratings.values()) == {0}

    table, copies = antisymmetric(9, 0), [*range(9), 0, 0, 5]
    plain, copied = psro.rate(table), psro.rate(table[np.ix_(copies, copies)])
    np.testing.assert_allclose(values(plain.ratings), table @ values(plain.masses), atol=1e-9)
    np.testing.assert_allclose(values(copied.ratings)[:9], values(plain.ratings), atol=1e-8)
    assert list(plain.ratings.values()) == sorted(plain.ratings.values(), reverse=True)


def test_agents_against_tasks():
    Path("s.csv").write_text("agent,go,pong,flat,pong2\nx,100,0,5,0\ny,0,3,5,30\nz,20,0.6,5,6")
    rated = psro.rate("s.csv")
    assert rated.ratings == pytest.approx({"x": 0.5, "y": 0.5, "z": 0.2})
    assert rated.task_masses == pytest.approx({"go": 0.5, "pong": 0.25, "pong2": 0.25})
    assert rated.task_ratings == pytest.approx({"go": -0.5, "pong": -0.5, "pong2": -0.5})
    assert rated.notes[-1].endswith("tie: flat.")


def test_elo_recovers_the_ratings_behind_a_table():
    first, second = psro.rate([[0.5, 0.75], [0.25, 0.5]], "elo").ratings.values()
    assert first - second == pytest.approx(190.85, abs=0.01)
    assert set(psro.rate(RPS, "elo").ratings.values()) == {1500}
    elos = np.array([0, 300, -500, 1200, -1000])
    rates = 1 / (1 + 10 ** ((elos - elos[:, None]) / 400))
    np.testing.assert_allclose(values(psro.rate(rates, "elo", mean=0).ratings), elos, atol=1e-6)


def test_elo_weighs_pairings_by_their_games_and_needs_no_full_table():
    Path("m.csv").write_text("a,b,wins,losses\n0,1,3000,1000\n1,2,3000,1000\n2,0,1,0\n3,2,1,1")
    rated = psro.rate("m.csv", "elo")
    np.testing.assert_allclose(np.diff(values(rated.ratings)), [-190.85, -190.85, 0], atol=0.3)
    assert "no result: 2" in rated.notes[-1]
    with pytest.raises(psro.InputError, match="no result for"):
        psro.rate("m.csv", "nash")


def test_elo_keeps_an_unbeaten_agent_finite_and_says_that_it_regularises():
    Path("m.csv").write_text("winner,loser\nx,y\nx,y\ny,z\nz,y")
    rated = psro.rate("m.csv", "elo")
    # One virtual draw makes the score 2.5 to 0.5.
    assert rated.ratings["x"] - rated.ratings["y"] == pytest.approx(400 * np.log10(5))
    assert "virtual draw" in rated.notes[-1]
    assert "Regularised" not in str(psro.rate(RATES, "elo").notes)


def test_elo_rates_the_largest_group_or_those_linked_to_anchors(cli):
    Path("m.csv").write_text("a,b,wins,losses\nu,v,3,1\nx,y,3,1\ny,z,1,1")
    gap = 400 * np.log10(3)
    rated = psro.rate("m.csv", "elo", mean=0)
    assert rated.ratings == pytest.approx({"x": 2 * gap / 3, "y": -gap / 3, "z": -gap / 3})
    assert (rated.unrated, list(rated.intervals)) == (["u", "v"], list(rated.ratings))
    assert rated.notes[-1].endswith("'u', 'v'.")
    assert psro.rate("m.csv", "elo", anchor="V").ratings == pytest.approx(
        {"u": 1500 + gap, "v": 1500}
    )
    words = "rate", "m.csv", "--method", "elo", "--json", "anchor={v: 1000, y: 2000}"
    data = json.loads(cli(*words).stdout)
    expected = {"u": 1000 + gap, "v": 1000, "x": 2000 + gap, "y": 2000, "z": 2000}
    assert data["ratings"] == pytest.approx(expected)
    assert data["intervals"]["y"] == pytest.approx([2000, 2000])


def test_elo_between_two_anchors_maximises_the_likelihood():
    Path("m.csv").write_text("a,b,wins,losses\nnew,low,7,3\nnew,high,1,5")
    rating = psro.rate("m.csv", "elo", anchor={"low": 1200, "high": 1800}).ratings["new"]
    expected_scores = 1 / (1 + 10 ** ((np.array([1200, 1800]) - rating) / 400))
    assert expected_scores @ [10, 6] == pytest.approx(8)


@pytest.mark.parametrize(("agent_count", "spread"), [(2, 100), (5, 30), (5, 400), (200, 150)])
@pytest.mark.parametrize("second_result", [1, 0.5])
def test_two_games_do_not_top_the_elo_table(agent_count, spread, second_result):
    elos = np.linspace(-spread, spread, agent_count)
    path = Path(matches(elos, 1000 + 10 * agent_count, 0))
    best = next(iter(psro.rate(path, "elo", bootstrap=0).ratings))
    path.write_text(f"{path.read_text()}\nnew,{best},1\nnew,{best},{second_result}")
    rated = psro.rate(path, "elo")
    assert next(iter(rated.ratings)) != "new"
    assert "'new'" in rated.notes[-1]
    assert rated.intervals["new"][1] > rated.ratings[best]


def test_elo_intervals_match_the_binomial_standard_error():
    z = 1.959964 * 400 / np.log(10)
    for text, error in (("6000,4000,0", 2400**-0.5), ("1000,1000,8000", (0.2 / 2500) ** 0.5)):
        Path("m.csv").write_text(f"a,b,wins,losses,draws\nx,y,{text}")
        low, high = psro.rate("m.csv", "elo", anchor="y").intervals["x"]
        assert (high - low) / 2 == pytest.approx(z * error, rel=0.01)


@pytest.mark.parametrize("results", ["wins", "scores"])
@pytest.mark.parametrize("method", METHODS)
def test_intervals_cover_the_truth_with_few_matches(method, results, monkeypatch):
    """A sample of the benchmark `rating_intervals`."""
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "scripts")
    from benchmarks.rating_intervals import Case, simulate_trial

    trial_count = {"elo": 16, "transitive": 8}.get(method, 1)
    cases = [("even", 10), ("close", 3), ("lopsided", 2), ("cyclic", 5)]
    covered = [
        simulate_trial(Case(method, results, *case), 4, [index, trial], bootstrap=78)[0]
        for index, case in enumerate(cases)
        for trial in range(trial_count)
    ]
    assert np.mean(covered) >= 0.92


def test_identical_payoffs_in_few_matches_still_give_intervals_of_some_width():
    Path("m.csv").write_text("a,b,payoff\n" + "x,y,3\nx,z,5\ny,z,1\n" * 2)
    assert np.ptp(list(psro.rate("m.csv", "transitive").intervals.values()), 1).min() > 1


@pytest.mark.parametrize("noise", ["wins", "normal"])
def test_intervals_approach_the_normal_width_with_many_matches(noise):
    rng = np.random.default_rng(0)
    values = rng.integers(2, size=900) if noise == "wins" else rng.normal(0, 0.5, 900)
    header = "a,b,result" if noise == "wins" else "a,b,payoff"
    pairs = ["x,y", "y,z", "z,x"] * 300
    Path("m.csv").write_text("\n".join([header, *map("{},{}".format, pairs, values)]))
    intervals = psro.rate("m.csv", "transitive", bootstrap=2000).intervals
    # A rating is a third of the sum of two means of 300 values, whose deviation is 0.5.
    expected = 2 * 1.96 * 0.5 * (2 / 300) ** 0.5 / 3
    np.testing.assert_allclose(np.ptp(list(intervals.values()), 1), expected, rtol=0.15)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_ranks_a_clear_order_with_intervals(method):
    rated = psro.rate(matches([0, 600, 300], 600, 0), method, bootstrap=5)
    assert list(rated.ratings) == list(rated.intervals) == ["1", "2", "0"]
    assert psro.rate(RATES, method).intervals is None


def test_alpharank_rates_with_one_population():
    rated = psro.rate(RATES, "alpharank", alpha=1)
    rates = np.expm1(RATES - RATES.T) / np.expm1(50 * (RATES - RATES.T) + np.eye(3))
    mass = values(rated.ratings)
    np.testing.assert_allclose(mass @ rates, mass * rates.sum(1), atol=1e-14)


def test_payoff_ratings_average_to_each_players_value():
    payoffs = np.random.default_rng(1).normal(size=(3, 2, 3, 4))
    payoffs[1, :, 2] -= 10
    rated = psro.rate(payoffs, "cce", slack=0.2)
    rows = deviation_rows(payoffs, False)
    least = linprog(
        [0] * 24 + [1],
        np.c_[rows, -np.ones(9)],
        np.zeros(9),
        [[1] * 24 + [0]],
        [1],
        [(0, 1)] * 24 + [(None, None)],
    ).fun
    solution = psro.solve(
        payoffs, "cce", objective="entropy", epsilon=least + 0.2 * (rows.mean(1).max() - least)
    )
    for player, value in enumerate(solution.values):
        names = [name for name in rated.ratings if name.startswith(f"player {player}: ")]
        assert sum(rated.ratings[n] * rated.masses[n] for n in names) == pytest.approx(
            value, abs=1e-6
        )
    assert psro.rate(payoffs, "cce").ratings["player 1: 2"] < -7


def test_transitive_and_cyclic_parts():
    skill = np.array([2.0, 0, -2])
    ordered = skill[:, None] - skill
    rated = psro.rate(ordered + 3 * RPS, "transitive")
    np.testing.assert_allclose([rated.transitive, rated.cyclic], [ordered, 3 * RPS], atol=1e-12)
    assert rated.cyclic_share == pytest.approx(54 / (54 + 48))


def test_nash_clusters_find_planted_tiers():
    tiers = np.array([1, 2, 0, 1, 1, 0])
    table = np.sign(tiers[:, None] - tiers).astype(float)
    table[np.ix_([0, 3, 4], [0, 3, 4])] = RPS
    clusters = psro.rate(table, "clusters").clusters
    assert list(map(sorted, clusters)) == [["1"], ["0", "3", "4"], ["2", "5"]]


def test_rate_prints_a_table_or_json_or_csv(cli):
    Path("t.csv").write_text(CLEAN)
    text = cli("rate", "t.csv", "--method", "elo", "mean=0").stdout
    assert text.startswith("Read as win rates")
    data = json.loads(cli("rate", "t.csv", "--method", "elo", "--json", "mean=0").stdout)
    rows = list(
        csv.DictReader(
            io.StringIO(cli("rate", "t.csv", "--method", "elo", "--csv", "mean=0").stdout)
        )
    )
    assert {row["name"]: float(row["rating"]) for row in rows} == data["ratings"]
    assert [line.split()[1] for line in text.splitlines()[-3:]] == list(data["ratings"])


def test_names_stay_text(cli):
    Path("t.csv").write_text(CLEAN.replace("ann", "=1+1").replace("bo", "[red]\x1b[2J"))
    assert "\n'=1+1," in cli("rate", "t.csv", "--csv").stdout
    for command in ("rate", "solve"):
        assert "[red]\\x1b[2J" in cli(command, "t.csv").stdout
    assert "=1+1" in json.loads(cli("rate", "t.csv", "--json").stdout)["ratings"]


def test_solve_prints_text_or_json(cli):
    Path("g.nfg").write_text(OUTCOME_FORM)
    assert "Ann (value" in cli("solve", "g.nfg").stdout
    product, joint = (
        json.loads(cli("solve", "g.nfg", "--solver", s, "--json").stdout) for s in ("nash", "ce")
    )
    assert {"marginals", "values", "gap", "gap_kind", "converged"} <= set(product)
    assert "joint" not in product
    assert (np.shape(joint["joint"]), joint["gap_kind"], joint["converged"]) == (
        (2, 3),
        "ce_gap",
        True,
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("solve t.csv --solver nsh", "Did you mean 'nash'?"),
        ("solve t.csv readin=logits", "Did you mean 'reading'?"),
        ("solve t.csv reading=odds", "reading should be"),
        ("solve t.csv --solver alpharank alpha=-1", "alpha must be 0 or more"),
        ("solve t.csv --solver prd gamma=0.5", "gamma from 0 to under 1/3"),
        ("solve g.nfg selection=entropy", "is not constant-sum"),
        ("solve gone.csv", "cannot read gone.csv"),
        ("rate t.csv --method ello", "Did you mean 'elo'?"),
        ("rate t.csv --method elo anchor=dee", "anchor 'dee' is not an agent"),
        ("rate t.csv ignore=dee", "unknown column 'dee'"),
        ("train rps env=t.csv env.playrs=a", "Did you mean 'env.players'?"),
        ("rate t.csv method=elo", "unknown key 'method'"),
        ("rate t.csv --json --csv", "choose one"),
        ("rate g.nfg", "use cce or alpharank"),
        ("rate g.nfg --method elo", "agents that play each other"),
        ("train rps env=gone.csv", "cannot read"),
    ],
)
def test_bad_input(words, message, cli):
    Path("t.csv").write_text(CLEAN)
    Path("g.nfg").write_text(OUTCOME_FORM)
    result = cli(*words.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize("command", ["solve", "rate"])
def test_a_small_table_loads_no_jax(command):
    Path("t.csv").write_text(CLEAN)
    words = [sys.executable, "-X", "importtime", "-m", "psro", command, "t.csv"]
    imports = subprocess.run(words, capture_output=True, text=True, check=True).stderr.split()
    assert "numpy" in imports
    assert not {"jax", "rlax"} & set(imports)
