"""Brings a checkpoint of an earlier format up to date, in memory."""

from typing import Any

import numpy as np


def upgrade(checkpoint: dict[str, Any]) -> dict[str, Any]:
    config = checkpoint["config"]
    if checkpoint.pop("format", 1) == 1 and config["method"]["name"] == "psro":
        state = checkpoint["state"]["state"]
        if (oracle := config["oracle"])["name"] == "ppo":
            oracle["repeats"] = 1  # or a resume would see a change, and drop the learners
            state["learners"] = state["learners"] and [_ppo(x, oracle) for x in state["learners"]]
    if config["method"]["name"] == "anchored" and "margin" not in config["method"]:
        _list_anchors(checkpoint["state"]["state"])
    return checkpoint


def _list_anchors(state: dict[str, Any]) -> None:
    """0.3.0 did not record where the anchors are. Each joined just before a response."""
    if anchor := state["extra"]:
        count = min(anchor["iteration"] - 1, min(state["newest"]) // 2)
        backwards = ([last - 1 - 2 * age for last in state["newest"]] for age in range(count))
        anchor["anchors"] = [*backwards][::-1]


def _ppo(old: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """Format 1 played whole batches of episodes, and had one unit for values and advantages."""
    updates, lanes = len(old["curve"]), settings["lanes"]
    return {
        "learning": [*old["learning"], old["learning"][2]],
        "dealt": updates * lanes,
        **dict.fromkeys(("profiles", "arena", "results")),
        "steps": old["steps"],
        "finished": np.full(updates, lanes, np.int32),
        "returns": old["curve"] * lanes,
    }
