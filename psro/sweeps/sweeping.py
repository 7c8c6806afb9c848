"""`sweep`: check every combination, give each a folder, and run them."""

import json
from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from psro import config as configs
from psro import files
from psro.errors import InputError, Interrupted
from psro.files import PathLike
from psro.folders import archive, stored_code, trust
from psro.naming.sources import Fingerprint
from psro.running.signals import Signals
from psro.sweeps import hardware
from psro.sweeps.display import Display
from psro.sweeps.grid import Grid, label
from psro.sweeps.placing import Plan, place
from psro.sweeps.pool import Job, Pool
from psro.sweeps.results import Sweep, SweepError, SweptRun, summary

MARKER = "sweep.json"
MAX_WORKERS = 1024


def sweep(
    config: configs.Source,
    *overrides: str,
    out: PathLike,
    workers: int | None = None,
    quiet: bool = False,
    trust_code: bool = False,
    **settings: Any,
) -> Sweep:
    """Run `config` with every combination of values, each in a folder of `out`, or continue to.

    `overrides` are `key=a,b,c` words. In `settings`, a list, tuple or range gives a key's values.
    If runs fail, the others finish and then `SweepError` is raised. `trust_code` allows the code
    that the runs already in `out`, and those in `start` and `held_out`, name.
    """
    with trust.give_consent(trust_code):
        stored_code.require_consent_for_config(config)
    grid, base, out = Grid.of(overrides, settings), configs.read(config), Path(out)
    combinations = grid.combinations()
    if workers is not None and workers not in range(1, MAX_WORKERS + 1):
        raise InputError(f"workers must be from 1 to {MAX_WORKERS}, not {workers!r}")
    if configs.among("devices.cpus", grid.swept):
        raise InputError(
            "a worker splits the CPU only once, so devices.cpus cannot be swept; set it to the "
            "largest number, and sweep devices.max"
        )
    _swept_before(out)  # refuses a wrong folder at once
    seats = hardware.get_worker_environments(base, combinations)
    seats = list(islice(cycle(seats), min(workers or len(seats), len(combinations))))
    with Signals() as signals, Display(quiet) as display:
        try:
            with Pool(seats, signals) as pool:
                return _sweep(pool, display, base, grid, out, len(seats), trust_code)
        except KeyboardInterrupt:
            message = f"Interrupted. The same command continues the sweep in {out}."
            raise Interrupted(message, signals.number) from None


def _sweep(
    pool: Pool,
    display: Display,
    base: Mapping[str, Any],
    grid: Grid,
    out: Path,
    workers: int,
    trust_code: bool,
) -> Sweep:
    rows = grid.combinations()
    # A worker keeps one tree, so the runs of a game go together.
    games = [label({key: row[key] for key in row if key.startswith("env")}) for row in rows]
    order = sorted(range(len(rows)), key=games.__getitem__)
    names = [label({key: rows[i][key] for key in grid.swept}) for i in order]
    checked = _all(pool, [("plan", [base, rows[i]], trust_code) for i in order], names)
    plans: list[Plan] = [plan for _, plan in sorted(zip(order, checked, strict=True))]
    with files.locked(out, "sweep"):
        swept = list(dict.fromkeys([*_swept_before(out), *grid.swept]))
        values = [{key: row[key] for key in row if key in swept} for row in rows]
        existing = _existing(pool, out)
        _number_games([*existing.values(), *(plan.config for plan in plans)])
        paths = place(out, values, plans, existing, swept)
        checks = {
            path.name: ("check_resume", [base, row], path, trust_code)
            for path, row in zip(paths, rows, strict=True)
            if path.name in existing
        }
        _all(pool, list(checks.values()), list(checks))
        files.write(out / MARKER, json.dumps({"swept": swept}).encode())

        begun = sum(path.name in existing for path in paths)
        display.say(
            f"Sweeping in {out}: {len(paths)} run{'s' * (len(paths) > 1)}, {workers} at a time"
            + f", of which {begun} had begun" * bool(begun)
        )
        ended: dict[int, SweptRun] = {}
        jobs = [("run", [base, rows[i]], paths[i], trust_code) for i in order]
        for job, error in pool.do(jobs, lambda busy: display.under_way([jobs[j][2] for j in busy])):
            i = order[job]
            cause = error and str(error).partition("\n")[0].rstrip(".")
            ended[i] = SweptRun(paths[i], values[i], cause)
            display.ended(ended[i], len(ended), len(paths), plans[i].headlines)

    result = Sweep(out, [ended[i] for i in range(len(paths))])
    groups = [json.dumps(plan.config | {"seed": 0}, sort_keys=True) for plan in plans]
    headlines = list(dict.fromkeys(key for plan in plans for key in plan.headlines))
    display.summarise(summary(result.runs, groups, headlines), out)
    if result.failed:
        raise SweepError(result)
    return result


def _all(pool: Pool, jobs: Sequence[Job], names: Sequence[str]) -> list[Any]:
    """The result of each job. The first error is raised, with its job's name."""
    results = {}
    for index, result in pool.do(jobs):
        if isinstance(result, Exception):
            raise type(result)(f"{names[index]}: {result}")
        results[index] = result
    return [results[index] for index in range(len(jobs))]


def _existing(pool: Pool, out: Path) -> dict[str, dict[str, Any]]:
    """The config of each run in `out`, by its folder's name."""
    folders = sorted(marker.parent for marker in out.glob(f"*/{archive.MARKER}"))
    names = [folder.name for folder in folders if archive.Archive(folder).has_begun()]
    found = _all(pool, [("recorded", out / name) for name in names], names)
    return dict(zip(names, found, strict=True))


def _number_games(run_configs: Sequence[dict[str, Any]]) -> None:
    """Replace the fingerprint in each `env.source` by a number that equal games share."""
    distinct: list[Fingerprint] = []
    for section in (config["env"] for config in run_configs):
        if isinstance(fingerprint := section.get("source"), Fingerprint):
            matches = (i for i, other in enumerate(distinct) if other.matches(fingerprint))
            section["source"] = next(matches, len(distinct))
            if section["source"] == len(distinct):
                distinct.append(fingerprint)


def _swept_before(out: Path) -> list[str]:
    """The keys that earlier commands swept. The runs themselves are all the other state."""
    if (out / archive.MARKER).exists():
        raise InputError(f"{out} holds a single run; choose another --out")
    try:
        return list(map(str, json.loads((out / MARKER).read_bytes())["swept"]))
    except FileNotFoundError:
        return []
    except OSError as error:
        raise InputError(f"cannot use {out}: {error.strerror}; choose another --out") from None
    except ValueError, KeyError, TypeError:
        raise InputError(
            f"{out / MARKER} is damaged, or is not psro's; remove it, or choose another --out"
        ) from None
