"""`distil`: a run's mixture as one network, and what that costs."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import Progress

from psro import components, files
from psro.config import Sampling, merge, refuse_unknown, validate
from psro.envs import Env
from psro.errors import InputError, RunError
from psro.files import PathLike
from psro.folders import runs, trust
from psro.folders.runs import Stored
from psro.methods.distilling import into_one_network
from psro.methods.measures import head_to_head, standard_error
from psro.mixture import Mixture
from psro.oracles import GRU, Conv, TrainingError
from psro.oracles.imitation import Imitation
from psro.oracles.policies import memory_size
from psro.running import compilation
from psro.running.assembly import check_oracle
from psro.using import comparing, evaluating, exploiters, exporting, responders

log = logging.getLogger("psro")

DEFAULTS = {"lr": 0.01, "lanes": 1024, "block": 64, "minibatch": 256, "epochs": 1}
SETTINGS = ("episodes", "network", "hidden", "final_lr", "window", *DEFAULTS)
HIDDEN = (128, 128)
MAX_TABLE = 2**20  # probabilities; the working set holds many copies of a teacher
EPISODES, STEPS = 2**20, 2**24  # by default: this many episodes, if they fit in these steps


def distil(
    path: PathLike,
    out: PathLike,
    iteration: int | None = None,
    *,
    env: Env | None = None,
    seed: int = 0,
    lower_bound: bool = False,
    trust_code: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Teach one network to play as a run's answer does, and export it to `out` as safetensors.

    Gives the measures of both, and the cost. `settings` are the student's, such as `episodes`.
    `trust_code` allows the code that `path` names.
    """
    with trust.give_consent(trust_code):
        return teach(Path(path), Path(out), iteration, env, seed, lower_bound, settings)


@compilation.cached()
def teach(
    path: Path,
    out: Path,
    iteration: int | None,
    env: Env | None,
    seed: int,
    lower_bound: bool,
    settings: Mapping[str, Any],
) -> dict[str, Any]:
    seed = validate(Sampling, {"seed": seed}).seed
    if out.resolve() == path.resolve():
        raise InputError(f"{out} is the mixture itself; choose another file")
    exporting.check_replaceable(out)
    stored = runs.read(path, iteration, env, keys=[responders.STORED_KEY] * lower_bound)
    mixture = runs.as_mixture(stored.answer, path).trimmed()
    student, shared = _student(mixture, settings), bool(stored.config["method"].get("shared"))
    if mixture.joint is not None:
        log.warning(
            "The answer is joint. One network plays each seat's marginal, so the seats are no "
            "longer correlated: compare the values."
        )
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("distilling", total=1)
        try:
            distilled = into_one_network(
                _teacher(mixture),
                student,
                shared,
                seed,
                lambda share: bar.update(task, completed=share),
            )
        except TrainingError as error:
            raise RunError(str(error)) from error
    files.write(out, exporting.encode(stored._replace(answer=distilled), "safetensors"))
    sizes = {"population": list(map(len, mixture.populations)), "episodes": student.budget(1)}
    return sizes | _cost(stored._replace(answer=mixture), distilled, seed, lower_bound)


def _student(mixture: Mixture, settings: Mapping[str, Any]) -> Imitation:
    given = {key.removeprefix("oracle."): value for key, value in settings.items()}
    refuse_unknown(given, (*SETTINGS, "seed"))
    episodes = min(EPISODES, STEPS // mixture.env.max_steps)
    section = {"name": "psro.oracles.imitation:Imitation", "episodes": episodes, **DEFAULTS}
    section = merge({"oracle": section}, {f"oracle.{k}": x for k, x in given.items()})["oracle"]
    student: Imitation = components.resolve("oracle", section)[1]()
    if section.keys().isdisjoint(("network", "hidden")):
        network = _network_like(mixture)
        student = replace(student, network=network) if network else replace(student, hidden=HIDDEN)
    check_oracle(student, mixture.env)
    return student.fitted(mixture.env)


def _network_like(mixture: Mixture) -> Any:
    """An architecture that sees and remembers as the members do, if plain layers cannot."""
    for network in (policy.network for members in mixture.populations for policy in members):
        while hasattr(network, "network"):  # a wrapper
            network = network.network
        if isinstance(network, Conv):
            return network
        if memory_size(network) and not mixture.has_tree:  # or the features hold the whole past
            channels = network.channels if isinstance(network, GRU) else ()
            return GRU(HIDDEN[:1], max(memory_size(network), GRU.memory_size), channels)
    return None


def _teacher(mixture: Mixture) -> Mixture:
    """A tree gives the mixture's exact probabilities, free of the noise of drawing a member."""
    if not mixture.has_tree:
        return mixture
    collapsed = mixture.collapsed()
    size = sum(members[0].params.size for members in collapsed.populations)
    return collapsed if size <= MAX_TABLE else mixture


def _cost(stored: Stored, distilled: Mixture, seed: int, lower_bound: bool) -> dict[str, Any]:
    mixture = stored.answer
    report = (
        _exact_cost(mixture, distilled)
        if mixture.has_tree
        else _sampled_cost(mixture, distilled, seed)
    )
    if lower_bound:
        responder = evaluating.default_responder(stored)
        for key, side in (("mixture", mixture), ("distilled", distilled)):
            report[key] |= exploiters.lower_bounds(side, responder, seed)
    return report


def _exact_cost(mixture: Mixture, distilled: Mixture) -> dict[str, Any]:
    before, after = mixture.evaluate(), distilled.evaluate()
    if mixture.joint is not None:  # where seats play independently, the gaps are the NashConv
        after |= dict.fromkeys(("cce_gap", "ce_gap"), after["nash_conv"])
    cost = after["exploitability"] - before["exploitability"]
    return {"mixture": before, "distilled": after, "exploitability_cost": cost}


def _sampled_cost(mixture: Mixture, distilled: Mixture, seed: int) -> dict[str, Any]:
    episodes, rng = comparing.episodes_for(mixture.env), np.random.default_rng(seed)
    pairs = (0, None), (1, None), (0, 0), (1, 0)
    *alone, theirs, own = head_to_head([mixture, distilled], pairs, episodes, rng)
    before, after = (
        {
            "values_estimate": blocks.mean(1).tolist(),
            "values_stderr": standard_error(blocks).tolist(),
        }
        for blocks in alone
    )
    cost, interval = comparing.estimate((theirs - own).mean(0))
    costs = {"head_to_head_cost": cost, "head_to_head_cost_interval": list(interval)}
    return {"mixture": before, "distilled": after, **costs}
