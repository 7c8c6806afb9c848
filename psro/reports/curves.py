"""The measures against work and time, with bands over seeds."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from psro import metrics
from psro.errors import unknown
from psro.reports import bands, drawing
from psro.reports.bands import Curve
from psro.reports.content import Chart, Sheet, legible
from psro.reports.groups import Group
from psro.reports.logs import Log

GAPS = (*metrics.GAPS, "regret", "nash_conv")
HEADLINES = (*(key for key in metrics.HEADLINES if key != "values_estimate"), "structure_score")
STAND_INS = ("regret", "nash_conv", "values_estimate.0", "values.0")  # for runs with no headline
VALUES = ("values.0", "values.1")
AXES = {
    "total_episodes": "total episodes",
    "total_steps": "total steps",
    "queries": "payoff queries",
    "iteration": "iterations",
    "seconds": "seconds",
}
WORDS = {
    "cce_gap": "CCE gap",
    "ce_gap": "CE gap",
    "nash_conv": "NashConv",
    "alpha_conv": "\N{GREEK SMALL LETTER ALPHA}-Conv",
    "stranger_return": "return with strangers",
    "held_out_values": "return vs. {}",
    "values": "value of player {}",
    "values_estimate": "estimated value of player {}",
}
SCALES = ("auto", "linear", "log", "loglog")
MAX_MEASURES, MAX_NAMED = 8, 2 * len(drawing.COLOURS)
ROUNDING = 1e-9  # of the largest gap


class Options(NamedTuple):
    measures: list[str]
    band: str
    scale: str


def measures(groups: Sequence[Group], asked: Sequence[str]) -> list[str]:
    """The columns to plot. A key that holds a list or a mapping stands for all its parts."""

    def columns(among: Sequence[Group], key: str = "") -> list[str]:
        names = dict.fromkeys(name for g in among for log in g.logs for name in log.metrics)
        return [name for name in names if not key or f"{name}.".startswith(f"{key}.")]

    for key in asked:
        if not columns(groups, key):
            raise unknown("measure", key, columns(groups))
    # With many players, exploitability is a mean that hides the worst of them.
    usual = ("regret", "regret_estimate", *HEADLINES) if columns(groups, "queries") else HEADLINES
    found = [name for key in asked or usual for name in columns(groups, key)]
    if asked:
        return list(dict.fromkeys(found))
    for group in groups:
        own = columns([group])
        if not set(own) & set(found):
            others = [name for name in own if not name.split(".")[0].endswith(metrics.COUNTERS)]
            found += [key for key in STAND_INS if key in own][:1] or others[:3]
    if any(_general_sum(log) for group in groups for log in group.having(*VALUES)):
        found += VALUES
    return list(dict.fromkeys(found))[:MAX_MEASURES]


def _general_sum(log: Log) -> bool:
    """Then a low gap is not the whole story: it matters which equilibrium was found."""
    values = np.array([x for key, x in log.metrics.items() if key.startswith("values.")])
    return bool(np.ptp(values.sum(0)) > 1e-6 * max(abs(values).max(), 1))


def words(key: str) -> str:
    head, _, rest = key.partition(".")
    return WORDS[head].format(rest) if head in WORDS else key.replace("_", " ")


def select_work_axes(groups: Sequence[Group]) -> list[str]:
    """The counters of simulator use to compare `groups` by. Only steps include lookahead."""
    if all(group.having("queries") for group in groups):
        return ["queries"]
    has_lookahead = any(group.having("lookahead_steps") for group in groups)
    return ["total_episodes", *["total_steps"] * has_lookahead]


def describe_uncounted(groups: Iterable[Group]) -> list[str]:
    """A note, if the totals of any of `groups` leave out an exact payoff table."""
    logs = (log for group in groups for log in group.logs if log.last("total_episodes") > 0)
    return [metrics.EXACT_TABLE_NOTE] * any(log.has_uncounted_table for log in logs)


def charts(groups: Sequence[Group], keys: Sequence[str], options: Options) -> Iterator[Chart]:
    for key in keys:
        having = [group for group in groups if group.having(key)]
        spent = {x: [g for g in having if g.finals(x).any()] for x in select_work_axes(having)}
        if max(map(len, spent.values())) < len(having):
            spent["iteration"] = having
        if options.measures or key == keys[0]:
            spent["seconds"] = having
        for x, among in spent.items():
            curves = {}
            for group in among:
                runs = [(log.metrics[x], log.metrics[key]) for log in group.having(x, key)]
                if curve := bands.combine(runs, options.band):
                    curves[group] = curve
            if curves:
                yield _chart(groups, curves, x, key, options)


def _chart(
    groups: Sequence[Group], curves: dict[Group, Curve], x: str, key: str, options: Options
) -> Chart:
    figure, (axes,) = drawing.canvas(2.5)
    title = f"{words(key)} against {'time' if x == 'seconds' else AXES[x].split()[-1]}"
    title = title if title.startswith(WORDS["alpha_conv"]) else title[0].upper() + title[1:]
    caption = [*_explained(curves, x, key, options.band)]
    caption += describe_uncounted(curves) if x in metrics.TOTALS else []
    floor = _floor(list(curves.values()), key, options.scale)
    if clipped := floor and any((curve.low < floor).any() for curve in curves.values()):
        caption.append(f"Values below {floor:g} are drawn at {floor:g}.")
    handles, labels = [], []
    for place, group in enumerate(groups):  # so that it has one colour in every figure
        if group in curves:
            line = _draw(axes, curves[group], place, len(group.having(x, key)), floor)
            if len(groups) == 1 and len(curves[group].x) > 1:
                line.set_marker("")
            if place < MAX_NAMED:
                handles.append(line)
                labels.append(group.label)
    if len(labels) < len(curves):
        caption.append(f"The {MAX_NAMED} configs that end best are named, and the rest are grey.")
    if len(curves) < len(groups):
        caption.append(f"Only {len(curves)} of the {len(groups)} configs record both.")
    if labels and len(groups) > 1:
        drawing.legend(figure, handles, labels)
    axes.set(xlabel=AXES[x], ylabel=legible(words(key), 40))
    axes.grid()
    axes.margins(x=0.01)
    if floor:
        axes.set_yscale("log")
        drawing.logarithmic(axes.yaxis)
    if floor and clipped:  # an exported figure has no caption to say so
        axes.yaxis.set_major_formatter(
            lambda y, _: "≤" * np.allclose(y, floor, atol=0) + drawing.number(y)
        )
    if options.scale == "loglog" and any(curve.x[-1] > 0 for curve in curves.values()):
        axes.set_xscale("log", nonpositive="mask")
        drawing.logarithmic(axes.xaxis)
    elif x != "seconds":
        drawing.counts(axes.xaxis)
    names = [group.label for group, curve in curves.items() for _ in curve.x]
    header = ["config", x, bands.BANDS[options.band][1], "low", "high", "seeds"]
    sheet = Sheet(header, [names, *map(np.concatenate, zip(*curves.values(), strict=True))])
    return drawing.chart(figure, f"{key[:80]}-{x}", title, " ".join(caption), sheet)


def _draw(axes: Axes, curve: Curve, place: int, seeds: int, floor: float | None) -> Any:
    turn, colour = divmod(place, len(drawing.COLOURS))
    line, low, high = np.maximum(curve[1:4], floor or -np.inf)
    if place >= MAX_NAMED:
        return axes.plot(curve.x, line, c=drawing.GREY, lw=0.5, zorder=0.9)[0]
    look: dict[str, Any] = {"color": drawing.COLOURS[colour]}
    if seeds > 1:
        axes.fill_between(curve.x, low, high, alpha=0.16, lw=0, **look)
    if not (whole := curve.seeds == seeds).all():
        axes.plot(curve.x, line, ls=":", **look)
    # Staggered markers tell lines apart in grey print, and where one lies on another.
    every = max(len(line) // 4, 1)
    look |= {
        "marker": "os^DvP*X"[colour],
        "ms": 3.5,
        "markevery": (int(place * 0.38 % 1 * every), every),
    }
    look |= {"ls": "--" if turn else "-", "mew": 0}
    return axes.plot(curve.x, np.where(whole | (len(line) == 1), line, np.nan), **look)[0]


def _floor(curves: Sequence[Curve], key: str, scale: str) -> float | None:
    """The bottom of a log axis, or None for a linear one. Solved games reach 0, or nearly."""
    lines, lows = (np.concatenate([curve[part] for curve in curves]) for part in (1, 2))
    real = lines > ROUNDING * max(lines.max(), 0)
    if scale == "linear" or not real.any():
        return None
    if scale == "auto" and not (key in GAPS and lines.max() > 10 * lines[real].min()):
        return None
    # A band may cross 0, and must not stretch the axis by more than a decade on its way there.
    least = max(lows.min(), lines[real].min() / 10)
    return float(
        10 ** np.floor(np.log10(least if real.all() and lows.min() > 0 else lines[real].min() / 2))
    )


def _explained(curves: dict[Group, Curve], x: str, key: str, band: str) -> Iterator[str]:
    seeds = {group: len(group.having(x, key)) for group in curves}
    least, most = min(seeds.values()), max(seeds.values())
    if most == 1:
        yield "A line is one run, so there is no band."
        return
    count, (_, line, edges) = f"{least} to " * (least < most) + str(most), bands.BANDS[band]
    yield f"A line is the {line} of {count} seeds, and its band {edges}."
    if x == "seconds":
        yield "Seeds are interpolated between their iterations."
    if any((curve.seeds < seeds[group]).any() for group, curve in curves.items()):
        yield "It is dotted where some seeds have no record, and ends where most have none."
