"""Meta-solvers beside OpenSpiel's, and beside any faster peer, on Gaussian and real tables."""

import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from statistics import median
from typing import Any
from unittest import mock

import numpy as np
import pyspiel
from open_spiel.python.algorithms import jpsro, lp_solver
from open_spiel.python.algorithms.projected_replicator_dynamics import projected_replicator_dynamics
from open_spiel.python.algorithms.regret_matching import regret_matching
from open_spiel.python.egt import alpharank

import psro
from benchmarks.blotto import Blotto
from benchmarks.common import Row, duration, python, timed, train, versus
from psro.folders.folder import Folder
from psro.metasolvers import MetaGame, Simulator, Solution, structured


def gaussian(*shape: int, kind: str = "") -> np.ndarray:
    payoffs = np.random.default_rng(0).normal(size=(len(shape), *shape))
    return {
        "": payoffs,
        "zero-sum": np.stack([payoffs[0], -payoffs[0]]),
        "potential": payoffs[[0, 0]],
    }[kind]


def real(words: str) -> np.ndarray:
    saved = Folder(train(words).folder).read()
    assert saved
    return saved.state["state"]["table"]["payoffs"]


def ours(payoffs: np.ndarray, solver: str, **settings: Any) -> tuple[float, Solution]:
    return timed(partial(psro.solve, payoffs, solver, **settings), 3)


def compare(
    what: str,
    payoffs: np.ndarray,
    mine: tuple[float, Solution],
    peer: Callable[[], Any],
    target: str,
) -> Iterator[Row]:
    """`peer` gives a joint distribution or the marginals."""
    (seconds, solution), game = mine, MetaGame(payoffs)
    try:
        with redirect_stdout(None), np.errstate(all="ignore"):
            theirs, found = timed(peer)
    except Exception as error:
        yield what, f"{duration(seconds)}; the peer raises {type(error).__name__}", target
        return
    if solution.joint is None:
        other = Solution.product(game, [np.maximum(np.ravel(x), 0) for x in found])
    else:
        other = Solution.correlated(
            game, np.maximum(found, 0).reshape(game.shape), solution.gap_kind == "ce_gap"
        )
    gaps = f"gap {solution.gap / game.scale:.0e} against {other.gap / game.scale:.0e}; "
    apart = np.abs(solution.distribution - other.distribution).sum() / 2
    gaps = "" if solution.gap_kind == "stationary_residual" else gaps
    yield what, f"{versus(seconds, theirs)}; {gaps}distance {apart:.0e}", target


def extra_megabytes(
    shape: tuple[int, ...], solver: str, zero_sum: bool = False
) -> tuple[float, float]:
    """The peak of a process that solves this table, and of one that solves a tiny one."""
    code = (
        "import numpy as np, psro; u = np.random.default_rng(0).normal(size={0}); "
        "psro.solve(u[{1}], '{2}')"
    )
    tiny = ", ".join([":", *[":4"] * len(shape)])
    full = (len(shape), *shape)
    return tuple(
        python("-c", code.format(full, cut, solver)).megabytes
        for cut in ("0" if zero_sum else ":", tiny)
    )


def rows() -> Iterator[Row]:
    leduc = real("leduc_exact metasolver=cce iterations=130")
    kuhn = real("rps env=kuhn_poker env.players=3 metasolver=cce iterations=25")
    for part in (correlated_rows, alpharank_rows, nash_rows, dynamics_rows):
        yield from part(leduc, kuhn)
    yield from unmatched_rows()
    yield from structured_rows()
    yield from blotto_rows()


def correlated_rows(leduc: np.ndarray, kuhn: np.ndarray) -> Iterator[Row]:
    tables = {
        "Gaussian 30x30": gaussian(30, 30),
        "Leduc 30x30": leduc[:, :30, :30],
        "3-player Kuhn": kuhn,
    }
    for solver in ("cce", "ce"):
        for name, payoffs in tables.items():
            repeats = [[1] * n for n in payoffs.shape[1:]]
            peer = partial(jpsro.FLAG_TO_FUNC[f"mg{solver}"], payoffs, repeats, True)
            yield from compare(
                f"`{solver}`, {name}",
                payoffs,
                ours(payoffs, solver),
                lambda peer=peer: peer()[0],
                "50x; gap 1e-7",
            )
    for shape, kind in (((500, 500), ""), ((500, 500), "zero-sum"), ((50, 50, 50), "")):
        payoffs = gaussian(*shape, kind=kind)
        seconds, solution = ours(payoffs, "cce")
        peak, baseline = extra_megabytes(shape, "cce", bool(kind))
        yield (
            f"`cce`, Gaussian {'x'.join(map(str, shape))} {kind}".strip(),
            f"{duration(seconds)}; gap {solution.gap / MetaGame(payoffs).scale:.0e}; "
            f"{(peak - baseline) * 1e6 / payoffs.nbytes:.1f}x the tensor's memory",
            "faster than the peer's 30x30; 10x",
        )
    yield from _polarix_rows(tables["Gaussian 30x30"])


def _polarix_rows(payoffs: np.ndarray) -> Iterator[Row]:
    # polarix pins an altair that Python 3.14 cannot import, and needs it only for plots.
    sys.modules.setdefault("altair", mock.MagicMock(__version__="5"))
    import polarix

    actions = tuple(np.arange(n) for n in payoffs.shape[1:])
    game = polarix.Game(payoffs=payoffs, actions=actions, players=("row", "column"))

    def peer() -> Any:
        return np.asarray(
            polarix.solve(game, polarix.ce_maxent, disable_progress_bar=True).joint, float
        )

    mine = ours(payoffs, "ce", objective="entropy")
    yield from compare(
        "`ce objective=entropy`, Gaussian 30x30, against polarix", payoffs, mine, peer, "2x"
    )


def alpharank_rows(leduc: np.ndarray, kuhn: np.ndarray) -> Iterator[Row]:
    tables = {
        "Gaussian": gaussian(45, 45),
        "potential": gaussian(45, 45, kind="potential"),
        "Leduc": leduc[:, :45, :45],
    }
    for name, payoffs in tables.items():
        for alpha in (1, 100):
            peer = partial(alpharank.compute, list(payoffs), alpha=alpha)
            mine = ours(payoffs, "alpharank", alpha=alpha)
            yield from compare(
                f"`alpharank`, {name} 45x45, alpha {alpha}",
                payoffs,
                mine,
                lambda peer=peer: peer()[2],
                "30x",
            )
    for kind in ("", "zero-sum", "potential"):
        seconds, solution = timed(partial(psro.solve, gaussian(200, 200, kind=kind), "alpharank"))
        measured = f"{duration(seconds)}; residual {solution.gap:.0e}"
        measured += "" if kind else f"; {extra_megabytes((200, 200), 'alpharank')[0]:,.0f} MB"
        yield (
            f"`alpharank`, Gaussian 200x200 {kind}".strip(),
            measured,
            "faster than the peer's 45x45; 2 GB",
        )


def nash_rows(leduc: np.ndarray, kuhn: np.ndarray) -> Iterator[Row]:
    import nashpy
    import pygambit

    for name, payoffs in (
        ("Gaussian 500x500", gaussian(500, 500, kind="zero-sum")),
        ("Leduc {}x{}".format(*leduc.shape[1:]), leduc),
    ):
        mine, game = ours(payoffs, "nash"), pyspiel.create_matrix_game(*payoffs)
        peer = partial(lp_solver.solve_zero_sum_matrix_game, game)
        yield from compare(
            f"`nash`, zero-sum, {name}", payoffs, mine, lambda peer=peer: peer()[:2], "3x"
        )
        peer = nashpy.Game(payoffs[0]).linear_program
        yield from compare("The same against nashpy (HiGHS)", payoffs, mine, peer, "2x")

    # Each player's best response among 500 further strategies joins the table.
    row = np.random.default_rng(0).normal(size=(1000, 1000))
    before = psro.solve(row[:500, :500])
    x, y = before.marginals
    rows, columns = (
        [*range(500), 500 + gains.argmax()] for gains in (row[500:, :500] @ y, -x @ row[:500, 500:])
    )
    grown = row[np.ix_(rows, columns)]
    grown = np.stack([grown, -grown])
    cold, warm = (ours(grown, "nash", warm_start=start)[0] for start in (None, before.warm_start))
    yield "`nash`, zero-sum 501x501, warm against cold", versus(warm, cold), "10x"
    table = real("leduc_exact iterations=190")
    before = psro.solve(table[:, :-1, :-1])
    cold, warm = (ours(table, "nash", warm_start=start)[0] for start in (None, before.warm_start))
    yield "The same at iteration 190 of `leduc_exact`", versus(warm, cold), "10x"

    for name, payoffs in (
        ("Gaussian 30x30", gaussian(30, 30)),
        ("Gaussian 8x8x8", gaussian(8, 8, 8)),
    ):
        game = pygambit.StrategicGame.from_arrays(*payoffs)

        def logit(game: Any = game) -> Any:
            profile = pygambit.nash.logit_solve(game, maxregret=1e-7).equilibrium
            return [[profile[p][s] for s in game.get_strategies(p)] for p in game.players]

        yield from compare(
            f"`nash`, {name}, against pygambit's logit", payoffs, ours(payoffs, "nash"), logit, "2x"
        )


def dynamics_rows(leduc: np.ndarray, kuhn: np.ndarray) -> Iterator[Row]:
    tables = {"zero-sum Gaussian": gaussian(50, 50, kind="zero-sum"), "Leduc": leduc[:, :50, :50]}
    for solver, peer in (
        ("prd", projected_replicator_dynamics),
        ("regret_matching", regret_matching),
    ):
        first = timed(partial(psro.solve, tables["Leduc"], solver))[0]
        for name, payoffs in tables.items():
            what = f"`{solver}`, {name} 50x50, 1e5 steps"
            yield from compare(what, payoffs, ours(payoffs, solver), partial(peer, payoffs), "5x")
        yield f"`{solver}`, the first call, which compiles", duration(first), ""


def unmatched_rows() -> Iterator[Row]:
    """The solvers that no row above times, on a small and a large table."""
    for solver, settings, kind in (
        ("nash", {"selection": "entropy"}, "zero-sum"),
        ("adidas", {}, ""),
        ("cce", {"objective": "entropy"}, ""),
        ("cce", {"objective": "welfare"}, ""),
        ("rrd", {}, "zero-sum"),
        ("fictitious_play", {}, "zero-sum"),
    ):
        times = []
        for n in (10, 200):
            seconds, solution = ours(gaussian(n, n, kind=kind), solver, **settings)
            times.append(
                f"{n}x{n} {duration(seconds)}{'' if solution.converged else ' (not converged)'}"
            )
        words = " ".join([solver, *(f"{key}={value}" for key, value in settings.items())])
        yield f"`{words}`, Gaussian {kind}".strip(), ", ".join(times), ""


def structured_rows() -> Iterator[Row]:
    """Each solver on all the structured families at one size, and `nash` on large random tables."""
    for solver, sizes in (
        ("nash", ((2, 30), (2, 100), (3, 20), (4, 10))),
        ("cce", ((2, 100), (4, 10))),
        ("ce", ((2, 30), (4, 6))),
        ("alpharank", ((2, 30), (4, 6))),
    ):
        for num_players, num_actions in sizes:
            results = {
                family: timed(partial(psro.solve, build(num_players, num_actions), solver))
                for family, build in structured.FAMILIES.items()
            }
            times = {family: seconds for family, (seconds, _) in results.items()}
            slowest = max(times, key=times.__getitem__)
            converged_count = sum(solution.converged for _, solution in results.values())
            yield (
                f"`{solver}`, structured games, {num_players} players of {num_actions} actions",
                f"{converged_count} of {len(results)} converge; median "
                f"{duration(median(times.values()))}, slowest {duration(times[slowest])} "
                f"({slowest})",
                "all converge",
            )
    for shape in ((100, 100), (1000, 1000), (20, 20, 20), (8, 8, 8, 8)):
        payoffs = gaussian(*shape)
        seconds, solution = timed(partial(psro.solve, payoffs))
        yield (
            f"`nash`, Gaussian {'x'.join(map(str, shape))}",
            f"{duration(seconds)}; gap {solution.gap / MetaGame(payoffs).scale:.0e}",
            "gap 1e-7",
        )


def blotto_rows() -> Iterator[Row]:
    """The result is judged on fresh samples from OpenSpiel's own game."""
    blotto, rng = Blotto(), np.random.default_rng(1)
    game = pyspiel.load_game("blotto(players=7,coins=5,fields=3)")

    def theirs(profiles: np.ndarray) -> list[list[float]]:
        returns = []
        for profile in profiles.tolist():
            state = game.new_initial_state()
            state.apply_actions(profile)
            returns.append(state.returns())
        return returns

    judge = Simulator(theirs, [21] * 7)
    seconds, solution = timed(partial(psro.solve, blotto, "adidas", actions=[21] * 7))
    found, uniform = (
        judge.estimate(x, 10_000, rng).gap for x in (solution.marginals, [np.full(21, 1 / 21)] * 7)
    )
    code = "import psro, benchmarks.blotto as b; psro.solve(b.Blotto(), 'adidas', actions=[21] * 7)"
    yield (
        "`adidas`, Blotto with 7 players, 5 coins and 3 fields",
        f"{found / uniform:.2%} of uniform play's NashConv; {duration(seconds)}; "
        f"{python('-c', code).megabytes:,.0f} MB",
        "5%; 2 GB",
    )
