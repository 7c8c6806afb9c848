"""The page of some runs: how they compare, and then a closer look at a run of each config."""

from collections.abc import Iterator, Sequence

import numpy as np

from psro.errors import InputError, RunError
from psro.metrics import COUNTERS
from psro.reports import curves, drawing, groups, history, methods, populations
from psro.reports.content import Chart, Page, Section, Sheet, Table, slug
from psro.reports.groups import Group
from psro.reports.logs import Log

MAX_CLOSE_LOOKS = 6
PHASES = {
    "oracle_seconds": "training",
    "payoff_seconds": "payoffs",
    "solver_seconds": "solving",
    "eval_seconds": "evaluation",
}


def page(logs: Sequence[Log], options: curves.Options) -> Page:
    found = groups.of(logs)
    started = any(log.metrics for log in logs)
    keys = curves.measures(found, options.measures) if started else []
    if len(found) > curves.MAX_NAMED and keys:
        sign = 1 if keys[0] in curves.GAPS else -1
        found.sort(key=lambda group: np.nan_to_num(sign * _mean(group, keys[0]), nan=np.inf))
    results = Section("Results", [f"{log.path}: {log.problem}" for log in logs if log.problem])
    results.charts = [*curves.charts(found, keys, options), *_time(found[: curves.MAX_NAMED])]
    results.notes += curves.describe_uncounted(found) if len(found) > 1 else []
    results.tables = [_summary(found, keys)]
    active = [group for group in found if group.having("iteration")]
    close = [_close_look(*numbered, len(found)) for numbered in enumerate(active[:MAX_CLOSE_LOOKS])]
    close = [section for section in close if section.notes]
    if close and len(active) > MAX_CLOSE_LOOKS:
        results.notes.append(
            f"Only the first {MAX_CLOSE_LOOKS} configs get a closer look. For another's, "
            "make a report of its runs alone."
        )
    records = Section("Configs and runs", tables=[*_configs(found), *_runs(found, keys)])
    games = list(dict.fromkeys(str(group.config.get("env")) for group in found))
    title = ", ".join(games[:3]) + f" and {len(games) - 3} more" * (len(games) > 3)
    summary = f"{len(logs)} runs of {len(found)} config{'s' * (len(found) > 1)}"
    return Page(title, summary if logs[1:] else str(logs[0].path), [results, *close, records])


def _close_look(place: int, group: Group, configs: int) -> Section:
    """Of the run that got furthest: the lowest seed, if they all finished. It may be empty."""
    log = max(group.having("iteration"), key=lambda log: log.last("iteration"))
    section = Section(group.label, prefix=f"{place + 1}-{slug(group.label, 40)}" * (configs > 1))
    try:
        past = history.read(log)
    except (InputError, RunError) as error:
        section.notes.append(f"{log.path}: {error}.")
        return section
    if not past:
        section.notes.append(f"{log.path} has no checkpoint yet.")
        return section
    try:
        for charts in (methods.charts, populations.charts):
            section.charts.extend(charts(past))
    except (KeyError, IndexError, TypeError, ValueError, ArithmeticError) as error:
        # A user's own method may keep anything under these keys.
        section.notes.append(f"Some of its records could not be drawn: {error!r}.")
    if section.charts:
        seed, last = log.config.get("seed"), len(past.details) - 1
        section.notes.append(f"{log.path}, seed {seed}, at its checkpoint of iteration {last}.")
    return section


def _mean(group: Group, key: str) -> float:
    return float(finals.mean()) if len(finals := group.finals(key)) else np.nan


def _time(found: Sequence[Group]) -> Iterator[Chart]:
    timed = {group: logs for group in found if (logs := group.having("seconds"))}
    keys = [key for logs in timed.values() for key in logs[0].metrics if key.endswith("_seconds")]
    if not keys:
        return
    keys = list(dict.fromkeys([*filter(keys.__contains__, PHASES), *keys]))
    spent = np.array(
        [
            [np.mean([np.nansum(log.metrics.get(key, 0)) for log in logs]) for key in keys]
            for logs in timed.values()
        ]
    )
    rest = np.nan_to_num([_mean(group, "seconds") for group in timed]) - spent.sum(1)
    spent = np.column_stack([spent, np.maximum(rest, 0)])
    phases = [*(PHASES.get(key, key.removesuffix("_seconds")) for key in keys), "the rest"]
    figure, (axes,) = drawing.canvas(0.75 + max(0.24 * len(timed), 0.5))
    colours = [*np.resize(drawing.COLOURS, len(keys)), drawing.GREY]
    bars = [
        axes.barh(range(len(timed)), width, 0.7, end - width, color=colour)
        for width, end, colour in zip(spent.T, spent.cumsum(1).T, colours, strict=True)
    ]
    drawing.legend(figure, bars, phases)
    labels = [group.label for group in timed]
    drawing.name_ticks(axes.yaxis, labels, 30)
    axes.set(xlabel="seconds", ylim=(len(timed) - 0.4, -0.6))
    caption = (
        "The seconds of each phase in a whole run, as a mean over seeds. A phase includes its own "
        "compilation. The rest is start-up, checkpoints and whatever the method does not time."
    )
    sheet = Sheet.of_matrix("config", labels, phases, spent)
    yield drawing.chart(figure, "time", "Where the time went", caption, sheet)


def _counters(found: Sequence[Group], keys: Sequence[str]) -> list[str]:
    axes = [*curves.select_work_axes(found), "seconds"]
    used = [x for x in axes if any(group.finals(x).any() for group in found)]
    return sorted((x for x in {"iteration", *used} if x not in keys), key=COUNTERS.index)


def _summary(found: Sequence[Group], keys: Sequence[str]) -> Table:
    columns: dict[str, object] = {
        "config": [group.label for group in found],
        "seeds": [len(group.having("iteration")) for group in found],
    }
    for key in [*keys, *_counters(found, keys)]:
        columns[key] = np.array([_mean(group, key) for group in found])
        finals = [group.finals(key) for group in found]
        if key in keys and max(map(len, finals)) > 1:
            columns[f"{key} sd"] = np.array(
                [x.std(ddof=1) if x[1:].size else np.nan for x in finals]
            )
    title = "At each run's last iteration, as a mean over seeds"
    return Table("summary", title, Sheet(list(columns), list(columns.values())))


def _configs(found: Sequence[Group]) -> Iterator[Table]:
    varying, configs = groups.varying(found), [group.config for group in found]
    if varying:
        rows = [[key, *(config.get(key) for config in configs)] for key in varying]
        header = ["key", *(group.label for group in found)]
        sheet = Sheet.of_rows(header, rows)
        if len(found) > max(len(varying), 6):  # long reads better than wide
            sheet = Sheet(["config", *varying], [header[1:], *(row[1:] for row in rows)])
        yield Table("config-differences", "Config differences", sheet)
    shared = [item for item in configs[0].items() if item[0] not in varying]
    title = "The rest of the config" if varying else "The config"
    yield Table("config", title, Sheet.of_rows(["key", "value"], shared))


def _runs(found: Sequence[Group], keys: Sequence[str]) -> Iterator[Table]:
    logs = [log for group in found for log in group.logs]
    about = [[str(log.path), g.label, log.config.get("seed")] for g in found for log in g.logs]
    header, columns = ["run", "config", "seed"], list(zip(*about, strict=True))
    shown = [*keys, *_counters(found, keys)]
    finals = [np.array([log.last(key) for log in logs]) for key in shown]
    yield Table("runs", "Each run's last iteration", Sheet(header + shown, [*columns, *finals]))

    names = list(dict.fromkeys(key for log in logs for key in log.metrics))
    lengths = [len(next(iter(log.metrics.values()), ())) for log in logs]
    blanks = [np.full(length, np.nan) for length in lengths]
    lines = [np.repeat(np.array(column, object), lengths) for column in columns] + [
        np.concatenate([log.metrics.get(key, gap) for log, gap in zip(logs, blanks, strict=True)])
        for key in names
    ]
    yield Table("metrics", "Every line of metrics.jsonl", Sheet(header + names, lines), shown=False)
