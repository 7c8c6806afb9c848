"""The look of every figure, and the shapes that several of them share."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib import colormaps, colors, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from psro.metasolvers.base import Floats, Ints
from psro.reports.content import Chart, Sheet, legible

# The first seven are Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222", "#7b52ab")
GREY = "#b8bcc2"
WIDTH, HEIGHT = 3.6, 2.7  # inches: about a column of a paper
MAX_CELLS = 512  # along one side of a heat map
MAX_NAMES = 24  # along an axis
STYLE = {
    "text.parse_math": False,  # a name may hold dollar signs
    "svg.fonttype": "none",  # text stays text
    "svg.hashsalt": "psro",  # the same runs give the same bytes
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "font.size": 8,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Helvetica", "Arial"],
    "axes.titlesize": 8,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e8eb",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.3,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 1.6,
    "legend.handletextpad": 0.5,
    **{f"{axis}tick.labelsize": 7 for axis in "xy"},
    **{f"{axis}tick.major.{key}": x for axis in "xy" for key, x in (("size", 2.5), ("width", 0.6))},
}


@contextmanager
def style() -> Iterator[None]:
    """Ours alone: a user's matplotlibrc could send names through LaTeX."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a browser has fonts of its own
        yield


def canvas(height: float = HEIGHT, rows: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure((WIDTH, height), layout="constrained")
    return figure, list(figure.subplots(rows, squeeze=False)[:, 0])


def chart(figure: Figure, name: str, title: str, caption: str, sheet: Sheet) -> Chart:
    svg, pdf = io.BytesIO(), io.BytesIO()
    # Lay it out once. `savefig` would draw it twice for each format.
    figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
    figure.set_layout_engine(None)
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    figure.savefig(pdf, format="pdf", metadata={"Creator": "psro", "CreationDate": None})
    return Chart(name, title, caption, svg.getvalue(), pdf.getvalue(), sheet)


def legend(figure: Figure, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Above the axes, where it hides no data. The figure grows to hold it."""
    labels = [legible(label, 48) for label in labels]
    columns = max(1, 62 // (max(map(len, labels)) + 6))
    rows = -(-len(labels) // columns)
    figure.legend(handles, labels, loc="outside upper center", ncols=-(-len(labels) // rows))
    figure.set_figheight(figure.get_figheight() + 0.17 * rows)


def number(value: float, _: Any = None) -> str:
    """A tick's label: 0.01, 250k, 1.5M or 1e-6."""
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if max(size, 1e4) <= abs(value) < 1e12:
            return f"{value / size:g}{suffix}".replace("-", "\N{MINUS SIGN}")
    return f"{value:g}".replace("e-0", "e-").replace("-", "\N{MINUS SIGN}")


def counts(axis: Axis) -> None:
    axis.set_major_locator(ticker.MaxNLocator(5, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axis.set_major_formatter(number)


def logarithmic(axis: Axis) -> None:
    """Plain labels for an axis on a log scale. A short one has more than the powers of ten."""
    low, high = axis.get_view_interval()
    ticks: ticker.Locator = ticker.LogLocator(
        subs=(1,) if high > 300 * low else (1, 2, 5), numticks=9
    )
    axis.set_major_locator(ticks if high > 5 * low else ticker.MaxNLocator(5))
    axis.set_major_formatter(number)
    axis.set_minor_locator(ticker.NullLocator())


def name_ticks(axis: Axis, names: Sequence[Any] | None, length: int = 18) -> None:
    if names is None:
        counts(axis)
        return
    step, labels = -(-len(names) // MAX_NAMES), [legible(str(name), length) for name in names]
    crowded = axis.axis_name == "x" and max(map(len, labels)) * len(labels[::step]) > 32  # type: ignore[attr-defined]
    size = 7 if len(names) <= 16 else 5.5
    axis.set_ticks(range(0, len(names), step), labels[::step], rotation=90 * crowded, size=size)


def signed(values: Floats, centre: float = 0.0) -> dict[str, Any]:
    """Colours that diverge from `centre`, if the values lie on both sides of it."""
    low, high = np.nanmin(values) - centre, np.nanmax(values) - centre
    if low < 0 < high or low == high == 0:
        reach = max(-low, high) or 1
        return {"cmap": "RdBu", "norm": colors.Normalize(centre - reach, centre + reach)}
    return {"cmap": "viridis", "norm": colors.Normalize(low + centre, high + centre)}


def shares(outcomes: int, largest: float = 1.0) -> dict[str, Any]:
    """Colours for probabilities. Among many outcomes all are small, so the scale is logarithmic."""
    if outcomes <= 30:
        return {"cmap": "Blues", "norm": colors.Normalize(0, largest)}
    return {"cmap": "Blues", "norm": colors.LogNorm(min(0.1 / outcomes, largest / 10), largest)}


def heat_map(axes: Axes, matrix: Floats, cmap: str, norm: Any, upward: bool = False) -> Any:
    """NaN is grey. Past `MAX_CELLS`, neighbouring cells are averaged."""
    (rows, columns), cells = matrix.shape, _pooled(_pooled(matrix).T).T
    bottom, top = (-0.5, rows - 0.5)[:: 1 if upward else -1]
    image = axes.imshow(
        np.maximum(cells, norm.vmin),
        colormaps[cmap].with_extremes(bad="#e4e4e4"),
        norm,
        aspect="auto",
        interpolation="none",
        origin="lower" if upward else "upper",
        extent=(-0.5, columns - 0.5, bottom, top),
    )
    axes.spines[:].set_visible(False)
    counts(axes.xaxis)
    counts(axes.yaxis)
    if max(rows, columns) <= 7 and not upward:
        for (row, column), value in np.ndenumerate(matrix):
            dark = np.dot(image.cmap(norm(value))[:3], [0.3, 0.6, 0.1]) < 0.5
            text = number(float(f"{round(value, 9) + 0:.2g}")) if np.isfinite(value) else ""
            axes.text(column, row, text, ha="center", va="center", size=6, c="w" if dark else "k")
    return image


def _pooled(matrix: Floats) -> Floats:
    if len(matrix) <= MAX_CELLS:
        return matrix
    starts, known = np.arange(MAX_CELLS) * len(matrix) // MAX_CELLS, np.isfinite(matrix)
    with np.errstate(invalid="ignore"):
        totals = np.add.reduceat(np.where(known, matrix, 0), starts)
        return totals / np.add.reduceat(known, starts, dtype=np.float64)


def colour_bar(figure: Figure, image: Any, axes: Sequence[Axes], label: str) -> None:
    bar = figure.colorbar(image, ax=axes, label=label, aspect=28, pad=0.03)
    bar.outline.set_visible(False)
    if isinstance(image.norm, colors.LogNorm):
        logarithmic(bar.ax.yaxis)
    else:
        bar.locator = ticker.MaxNLocator(5, steps=[1, 2, 5, 10])


def matrix_chart(
    matrix: Floats,
    colouring: dict[str, Any],
    labels: tuple[str, str, str],
    names: Sequence[Sequence[Any] | None],
    *texts: str,
) -> Chart:
    """`labels` say what the rows, the columns and the values are. `texts` are as for `chart`."""
    figure, (axes,) = canvas(3.0)
    colour_bar(figure, heat_map(axes, matrix, **colouring), [axes], legible(labels[2], 40))
    axes.set(ylabel=legible(labels[0], 40), xlabel=legible(labels[1], 40))
    for axis, own in zip((axes.yaxis, axes.xaxis), names, strict=True):
        name_ticks(axis, own)
    rows, columns = (own or range(size) for own, size in zip(names, matrix.shape, strict=True))
    name, title, caption = texts
    if max(matrix.shape) > MAX_CELLS:
        caption += " Neighbouring cells are averaged."
    return chart(figure, name, title, caption, Sheet.of_matrix(labels[0], rows, columns, matrix))


def ring(count: int) -> Any:
    """Places around the unit circle, clockwise from the top, as complex numbers."""
    return 1j * np.exp(-2j * np.pi * np.arange(count) / count)


def arrows(axes: Axes, places: Any, edges: Ints, gap: float, bend: float, **look: Any) -> None:
    """Arcs between complex `places`, which stop `gap` short of them. A patch each would be slow."""
    start, end = places[edges].T[:, :, None]
    margin = np.minimum(gap / abs(end - start), 0.3)
    t = margin + (1 - 2 * margin) * np.linspace(0, 1, 14)
    arcs = start + (end - start) * (t + 4j * bend * t * (1 - t))
    heading = arcs[:, -1:] - arcs[:, -2:-1]
    heading *= min(0.55 * gap, 0.075) / abs(heading)
    heads = arcs[:, -1:] + heading * np.array([0.3, -0.8 + 0.38j, -0.8 - 0.38j])
    axes.add_collection(LineCollection(np.stack([arcs.real, arcs.imag], 2), **look))  # type: ignore[arg-type]
    axes.add_collection(PolyCollection(np.stack([heads.real, heads.imag], 2), **look | {"lw": 0}))  # type: ignore[arg-type]


def label_ring(axes: Axes, places: Any, names: Sequence[Any]) -> None:
    labels = [legible(str(name), 14) for name in names]
    for place, label in zip(1.2 * places, labels, strict=False):
        side = "center" if abs(place.real) < 0.1 else "left" if place.real > 0 else "right"
        axes.text(place.real, place.imag, label, ha=side, va="center", size=7)
    room = 1.25 + 0.075 * max(map(len, labels), default=0)
    axes.set(xlim=(-room, room), ylim=(-1.32, 1.32), aspect="equal")
    axes.set_axis_off()
