"""One curve and its band, from the curves of several seeds."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from psro.metasolvers.base import Floats, Ints
from psro.metrics import margin

POINTS = 500  # at most, on a curve of several seeds
Summary = tuple[Floats, Floats, Floats]  # the line, and the band's two edges


class Curve(NamedTuple):
    x: Floats
    line: Floats
    low: Floats
    high: Floats
    seeds: Ints  # that reach each point


def _range(values: Floats) -> Summary:
    return np.nanmean(values, 0), np.nanmin(values, 0), np.nanmax(values, 0)


def _iqr(values: Floats) -> Summary:
    median, low, high = np.nanquantile(values, [0.5, 0.25, 0.75], axis=0)
    return median, low, high


def _sd(values: Floats, times: Floats | float = 1.0) -> Summary:
    mean, count = np.nanmean(values, 0), np.isfinite(values).sum(0)
    width = times * np.sqrt(np.nansum((values - mean) ** 2, 0) / np.maximum(count - 1, 1))
    return mean, mean - width, mean + width


def _ci(values: Floats) -> Summary:
    count = np.isfinite(values).sum(0)
    return _sd(values, margin(1 / np.sqrt(count), count))


BANDS: dict[str, tuple[Callable[[Floats], Summary], str, str]] = {
    "range": (_range, "mean", "runs from the lowest seed to the highest"),
    "ci": (_ci, "mean", "is its 95% confidence interval (Student's t)"),
    "sd": (_sd, "mean", "is one sample standard deviation on either side"),
    "iqr": (_iqr, "median", "runs from the first quartile to the third"),
}


def combine(runs: Sequence[tuple[Floats, Floats]], band: str) -> Curve | None:
    """Wherever at least half of the runs reach. None is ever extended past its own ends."""
    runs = [run for run in map(_clean, runs) if len(run[0])]
    if not runs:
        return None
    x = np.unique(np.concatenate([own for own, _ in runs]))
    starts, ends = (np.sort([own[end] for own, _ in runs]) for end in (0, -1))
    seeds = starts.searchsorted(x, "right") - ends.searchsorted(x)
    kept = np.flatnonzero(seeds >= min(len(runs) / 2, int(seeds.max())))
    if len(runs) > 1 and len(kept) > POINTS:
        kept = kept[np.linspace(0, len(kept) - 1, POINTS).round().astype(int)]
    values = np.stack([np.interp(x[kept], *run, left=np.nan, right=np.nan) for run in runs])
    return Curve(x[kept], *BANDS[band][0](values), seeds[kept])


def _clean(run: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    """The finite points in order. Of several at one x, the last."""
    x, y = (values[np.isfinite(np.stack(run)).all(0)][::-1] for values in run)
    x, places = np.unique(x, return_index=True)
    return x, y[places]
