"""A file to the payoffs and the action names of its game."""

import io
import re
from typing import NamedTuple

import numpy as np

from psro.metasolvers.base import Floats, Ints
from psro.tables.agents import cell_means, disagreement, estimate_total, rate_scale
from psro.tables.format3 import cells, layouts
from psro.tables.format3.cells import Row, normalize_name
from psro.tables.table import Options

# The largest `disagreement` at which payoffs, or win rates, are averaged with their mirror.
MAX_PAYOFF_NOISE, MAX_RATE_NOISE = 0.15, 1.2
LOGIT_CLIP = 1e-3


class Game(NamedTuple):
    payoffs: Floats  # [2, rows, columns]
    names: list[Row]


class Pairings(NamedTuple):
    names: Row
    first: Ints  # indices into `names`
    second: Ints

    def average(self, values: Floats) -> Floats:
        return cell_means((self.first, self.second), values, (len(self.names),) * 2)


def read_game(content: bytes, options: Options) -> Game | None:
    """The game in a text table or a `.npy` matrix; None for other files, which read as ever."""
    if content.startswith(b"\x93NUMPY"):
        array = np.load(io.BytesIO(content), allow_pickle=False).astype(float)
        is_plain = array.ndim != 2 or options == Options()
        return None if is_plain else _read_matrix(array, None, None, "", options)
    if (text := content.decode("utf-8-sig")).lstrip().upper().startswith("NFG "):
        return None
    rows = cells.split_rows(text)
    comma = (
        cells.has_decimal_comma(rows) if options.decimal == "auto" else options.decimal == "comma"
    )
    if columns := layouts.find_columns(rows, options.layout == "pairings"):
        return _read_records(columns, comma, options)
    body, row_names, column_names, corner = layouts.split_labels(rows)
    values = np.array([[cells.parse_number(cell, comma) for cell in row] for row in body])
    return _read_matrix(values, row_names, column_names, corner, options)


def _read_matrix(
    values: Floats, rows: Row | None, columns: Row | None, corner: str, options: Options
) -> Game:
    layout: str = options.layout
    square = values if len(set(values.shape)) == 1 else None
    if rows and columns:
        order = {normalize_name(name): index for index, name in enumerate(columns)}
        keys = list(map(normalize_name, rows))
        square = values[:, [order[key] for key in keys]] if set(keys) == order.keys() else None
    if layout == "auto":
        layout = _guess_layout(square, bool(rows), corner, options)
    if square is not None and layout in ("agents", "symmetric", "zero_sum"):
        values, columns = square, rows if rows and columns else columns
    names = [rows or _number(values.shape[0]), columns or _number(values.shape[1])]
    if layout in ("agents", "symmetric"):
        is_general = layout == "symmetric"
        is_used = (
            ~np.isnan(values)
            if is_general or len(values) == 1
            else ~np.eye(len(values), dtype=bool)
        )
        pairings = Pairings(rows or names[1], *np.nonzero(is_used))
        own = values[is_used]
        if options.reading == "wins":
            return _pool_counts(pairings, own, 0 * own, options)
        return _pool_results(pairings, own, values.T[is_used] if is_general else None, options)
    has_task_rows = (
        _is_task_word(corner) if options.agents == "auto" else options.agents == "columns"
    )
    if layout != "zero_sum" and has_task_rows:
        values, names = values.T, names[::-1]
    return Game(np.stack([values, -values]), names)


def _guess_layout(square: Floats | None, has_names: bool, corner: str, options: Options) -> str:
    if options.agents != "auto" or (square is None and _is_task_word(corner)):
        return "tasks"
    if square is None:
        return "zero_sum"
    if options.reading not in ("auto", "payoffs"):
        return "agents"
    values, is_rates = square.copy(), has_names and rate_scale(square, square.T)
    if is_rates and not values.diagonal().any():
        np.fill_diagonal(values, np.nan)
    limit = MAX_RATE_NOISE if is_rates else MAX_PAYOFF_NOISE
    return "agents" if disagreement(values)[0] <= limit else "zero_sum"


def _is_task_word(corner: str) -> bool:
    return re.split(r"[_\\/ ]", normalize_name(corner))[0].removesuffix("s") in layouts.TASK_WORDS


def _number(count: int) -> Row:
    return list(map(str, range(count)))


def _read_records(columns: dict[str, Row], comma: bool, options: Options) -> Game:
    def read(role: str) -> Floats:
        return np.array([cells.parse_number(cell, comma) for cell in columns[role]])

    pairs, known = (
        list(zip(columns["first"], columns["second"], strict=True)),
        dict[str, tuple[int, str]](),
    )
    indices = [
        known.setdefault(normalize_name(x), (len(known), x))[0] for pair in pairs for x in pair
    ]
    first, second = np.reshape(indices, (-1, 2)).T
    pairings = Pairings([name for _, name in known.values()], first, second)
    if "wins" in columns and columns.keys() & {"losses", "games"}:
        wins, draws = read("wins"), read("draws") if "draws" in columns else np.zeros(len(pairs))
        losses = read("losses") if "losses" in columns else read("games") - wins - draws
        return _pool_counts(pairings, wins + draws / 2, losses + draws / 2, options)

    results, other = columns.get("winner") or columns["own"], None
    if in_words := "winner" in columns or 2 * sum(map(cells.is_text, results[:50])) > len(
        results[:50]
    ):
        words = ([*map(normalize_name, (*pair, x))] for pair, x in zip(pairs, results, strict=True))
        own = np.array([{b: 0.0, a: 1.0}.get(x, layouts.SCORES.get(x)) for a, b, x in words])
    else:
        own, other = read("own"), read("other") if "other" in columns else None
        (row_ids, rows), (column_ids, cols) = (np.unique_inverse(x) for x in (first, second))
        shape = len(row_ids), len(column_ids)
        if "task" in columns or (min(shape) > 1 and not np.intersect1d(first, second).size):
            names = [[pairings.names[index] for index in ids] for ids in (row_ids, column_ids)]
            values = cell_means((rows, cols), own, shape)
            if other is not None:
                return Game(np.stack([values, cell_means((rows, cols), other, shape)]), names)
            if options.layout == "pairings":
                options = options.model_copy(update={"layout": "auto"})
            return _read_matrix(values, names[0], names[1], "", options)
    if other is None and options.layout == "symmetric":
        return _read_matrix(pairings.average(own), pairings.names, pairings.names, "", options)
    is_repeated = len(set(zip(first, second, strict=True))) < len(first)
    are_matches = in_words or is_repeated or bool(np.isin(own, (-1, 0, 0.5, 1)).all())
    return _pool_results(pairings, own, other, options, are_matches)


def _pool_counts(pairings: Pairings, wins: Floats, losses: Floats, options: Options) -> Game:
    rates = wins / np.where((games := wins + losses) > 0, games, 1)
    return _pool(pairings, rates, 1 - rates, games, options)


def _pool_results(
    pairings: Pairings,
    own: Floats,
    other: Floats | None,
    options: Options,
    are_matches: bool = False,
) -> Game:
    means, scale = pairings.average(own), None
    if options.reading != "payoffs":
        scale = rate_scale(own, means[pairings.second, pairings.first] if other is None else other)
        if not scale and are_matches and other is None and np.isin(own, (0, 0.5, 1)).all():
            scale = 1.0
        if not scale and options.reading in ("win_rates", "logits"):
            scale = 100.0 if own.max() > 1 else 1.0
    own = own / (scale or 1)
    if other is None:
        other = (1.0 if scale else 0.0 if are_matches else estimate_total(means)) - own
    elif scale:
        own, other = (1 + own - other / scale) / 2, (1 + other / scale - own) / 2
    return _pool(pairings, own, other, np.ones(len(own)), options)


def _pool(
    pairings: Pairings, own: Floats, other: Floats, weights: Floats, options: Options
) -> Game:
    """The symmetric game of each pairing's mean over both directions."""
    names, first, second = pairings
    indices = np.r_[first, second], np.r_[second, first]
    means = cell_means(indices, np.r_[own, other], (len(names),) * 2, np.r_[weights, weights])
    unplayed = np.flatnonzero(np.isnan(means.diagonal()))
    means[unplayed, unplayed] = np.average(own + other, weights=weights) / 2
    if options.reading == "logits":
        rates = np.clip(means, LOGIT_CLIP, 1 - LOGIT_CLIP)
        means = np.log(rates) - np.log(rates.T)
    return Game(np.stack([means, means.T]), [names, names])
