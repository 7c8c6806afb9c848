"""What distilling costs, and the speed of head-to-head play and of the OpenSpiel policy."""

from collections.abc import Iterator

import numpy as np
from open_spiel.python.algorithms import exploitability

import psro
from benchmarks.common import Row, duration, timed, train, versus

EPISODES = 2**20


def rows() -> Iterator[Row]:
    for config in ("leduc_psro iterations=60", "leduc_exact"):
        folder = train(config).folder
        seconds, report = timed(lambda run=folder: psro.distil(run, run / "one.safetensors"))
        before, after = (report[key]["exploitability"] for key in ("mixture", "distilled"))
        measured = f"{after - before:+.4f} ({before:.4f} to {after:.4f}), in {duration(seconds)}"
        yield f"The exploitability that distilling `{config}` adds", measured, "0.005"

    policy = psro.openspiel_policy(folder / "one.safetensors")
    difference = exploitability.exploitability(policy.game, policy) - after
    yield "OpenSpiel's exploitability of that network, less ours", f"{difference:.0e}", "0"
    ours, _ = timed(lambda: psro.versus([folder / "one.safetensors", "uniform"], EPISODES))
    theirs, _ = timed(lambda: _play_in_openspiel(policy, 2048))
    yield (
        f"`versus` on Leduc, {2 * EPISODES:,} episodes with compilation, against a loop over "
        "OpenSpiel's states (scaled from 2,048)",
        versus(ours, theirs * 2 * EPISODES / 2048),
        "2x",
    )


def _play_in_openspiel(policy: object, episodes: int) -> None:
    rng = np.random.default_rng(0)
    for _ in range(episodes):
        state = policy.game.new_initial_state()
        while not state.is_terminal():
            odds = dict(state.chance_outcomes()) if state.is_chance_node() else policy(state)
            state.apply_action(
                list(odds)[np.cumsum(list(odds.values())).searchsorted(rng.random())]
            )
