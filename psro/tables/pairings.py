"""From records to a table: of agents against agents, of agents on tasks, or of a game."""

import math
from dataclasses import replace

import numpy as np

from psro.errors import InputError
from psro.metasolvers.base import Floats, Ints
from psro.tables import agents, matrices, outcomes
from psro.tables.records import Records
from psro.tables.results import Results
from psro.tables.table import Options, PayoffTable


def build_table(records: Records, options: Options, to_rate: bool, notes: list[str]) -> PayoffTable:
    values, layout = records.values, options.layout
    is_two_player = records.players.shape[1] == 2
    if layout in ("auto", "pairings"):
        is_payoffs = values.reading == "payoffs"
        if records.layout != "agents":
            layout = records.layout
        elif not to_rate and (not is_two_player or (is_payoffs and _is_bipartite(records))):
            layout = "game"
    if layout in ("tasks", "zero_sum", "game"):
        return _build_game(records, options.model_copy(update={"layout": layout}), to_rate, notes)
    if len(records.names) < 2:
        raise InputError(f"'{records.names[0]}' is its only agent; add results against another")
    agents.check_size(records.names)
    if values.reading != "payoffs":
        return _build_win_rates(records, options, notes)
    if values.payoffs.shape[1] == 1 and layout == "symmetric":
        names = records.names
        matrix = matrices.Matrix(_get_cell_means(records)[0], names, names)
        return matrices.interpret(matrix, options, to_rate, notes)
    is_as_written = not to_rate and layout in ("auto", "pairings")
    return _build_payoffs(records, options, is_as_written, notes)


def _is_bipartite(records: Records) -> bool:
    """Whether each column has two or more names of its own.

    As one population, such a table lacks at least two pairings, so one more row cannot complete it.
    """
    first, second = map(np.unique, records.players.T)
    return min(len(first), len(second)) > 1 and not np.intersect1d(first, second).size


def _get_cell_means(records: Records) -> list[Floats]:
    """For each column of payoffs, its mean for each ordered pair of agents."""
    shape, values = (len(records.names),) * 2, records.values
    return [
        agents.cell_means(records.players.T, payoffs, shape, values.weights)
        for payoffs in values.payoffs.T
    ]


def _split_into_pairs(records: Records, notes: list[str]) -> tuple[Ints, Floats, Floats]:
    """The players [pairs, 2], payoffs and weights of each pair of players within a match."""
    players, values = records.players, records.values
    weights = np.ones(len(players)) if values.weights is None else values.weights
    if players.shape[1] == 2:
        return players, values.payoffs, weights
    notes.append(
        f"Each match of up to {players.shape[1]} players counts as a result between every two of "
        "them (layout=game for a game with a player in each column)."
    )
    pairs = np.transpose(np.triu_indices(players.shape[1], 1))
    is_present = (players[:, pairs] >= 0).all(2)
    # The k - 1 results of a player in one match are correlated. At a weight of 2 / k, their sum has
    # the variance of as many independent matches.
    weights = weights * 2 / (players >= 0).sum(1)
    weights = np.broadcast_to(weights[:, None], is_present.shape)
    return players[:, pairs][is_present], values.payoffs[:, pairs][is_present], weights[is_present]


def _build_win_rates(records: Records, options: Options, notes: list[str]) -> PayoffTable:
    values = records.values
    players, payoffs, weights = _split_into_pairs(records, notes)
    if values.reading == "wins":
        return agents.from_counts(records.names, players, payoffs, options, notes)
    is_ordinal = values.reading == "outcomes"
    scores = outcomes.compare_scores(*payoffs.T) if is_ordinal else payoffs[:, 0]
    is_signed = options.reading == "payoffs"
    results = Results(
        len(records.names),
        players[:, 0],
        players[:, 1],
        np.stack([scores, 1 - scores], 1) * (1 + is_signed) - is_signed,
        scores,
        weights,
        values.are_matches,
    )
    reading = options.reading if options.reading in ("logits", "payoffs") else "win_rates"
    what = "the results of single matches" if values.are_matches else "win rates"
    suffix = {"logits": ", turned into logits", "payoffs": ", worth 1, 0 and -1"}.get(reading, "")
    notes.append(f"Read as {what}{suffix}.")
    return agents.build_agent_table(results, records.names, reading, notes)


def _build_payoffs(
    records: Records, options: Options, is_as_written: bool, notes: list[str]
) -> PayoffTable:
    values = records.values
    players, payoffs, weights = _split_into_pairs(records, notes)
    what = "payoffs in single matches" if values.are_matches else "mean payoffs"
    if is_as_written:
        notes.append("Read as payoffs, as written (layout=agents to average with the mirror).")
    else:
        notes.append(f"Read as {what} (reading= and rows= to choose).")
    if payoffs.shape[1] == 1:
        total, means = 0.0, _get_cell_means(records)[0]
        if options.layout == "agents":
            total = agents.estimate_total(means)
        elif options.reading == "auto":
            _check_zero_sum(records, means, is_as_written)
        if not is_as_written:
            rest = f"{total:g} minus" if total else "the negative of"
            notes.append(f"The second player gets {rest} the first player's payoff.")
        payoffs = np.hstack([payoffs, total - payoffs])
    scores = agents.scale_margins(payoffs[:, 0] - payoffs[:, 1], values.are_matches)
    first, second = players.T
    results = Results(
        len(records.names), first, second, payoffs, scores, weights, values.are_matches
    )
    table = agents.build_agent_table(results, records.names, "payoffs", notes)
    if not is_as_written:
        return table
    written = _get_cell_means(records)
    if len(written) == 1:
        written.append(-written[0])
        row = np.where(np.isnan(written[0]), written[1].T, written[0])
        filled = np.stack([matrices.fill_diagonal(row), -matrices.fill_diagonal(row)])
    else:
        both = np.stack(written)
        filled = np.where(np.isnan(both), table.payoffs, both)
    return replace(table, payoffs=filled, kind="game")


def _check_zero_sum(records: Records, means: Floats, is_as_written: bool) -> None:
    """Refuse one-sided payoffs that contradict a zero sum, where the result depends on the sum."""
    between = ~np.eye(len(means), dtype=bool)
    sums = (means + means.T)[between & ~np.isnan(means + means.T)]
    payoffs = records.values.payoffs
    has_one_sign = payoffs.min() >= 0 or payoffs.max() <= 0
    has_offset = len(sums) >= 12 and abs(sums.mean()) > 3 * sums.std()
    if not (sums.any() and (has_one_sign or has_offset)):
        return
    size, (first, second) = len(means), records.players.T
    counts = np.bincount(first * size + second, records.values.weights, size**2).reshape(size, size)
    if is_as_written and np.array_equal(counts > 0, counts.T > 0):
        return
    if np.array_equal(counts, counts.T) and agents.disagreement(means)[0] <= matrices.NOISE_TO_RATE:
        return  # a constant sum cancels out of the margins
    raise InputError(
        f"a payoff and its mirror add up to {sums.mean():.3g} on average, so the second player may "
        "not get the first player's negative. Set layout=symmetric for a general-sum game, "
        "layout=agents for a constant sum, reading=win_rates, or reading=payoffs for a zero sum"
    )


def _build_game(records: Records, options: Options, to_rate: bool, notes: list[str]) -> PayoffTable:
    """Each column of names is one player's strategies, or the agents, or the tasks."""
    values, player_count = records.values, records.players.shape[1]
    if (records.players < 0).any():
        raise InputError("its matches differ in their number of players; set layout=agents")
    if options.layout != "game" and player_count > 2:
        raise InputError(f"layout={options.layout} is for two columns of names; use layout=game")
    payoffs, weights = values.payoffs, values.weights
    if values.reading == "wins":
        weights = payoffs.sum(1)
        payoffs = (payoffs @ [[1], [0], [0.5]]) / np.where(weights > 0, weights, 1)[:, None]
    elif values.reading == "outcomes":  # the share of the other players that each outranks
        ranked = outcomes.compare_scores(payoffs[:, :, None], payoffs[:, None])
        payoffs = (ranked.sum(2) - 0.5) / (player_count - 1)
        payoffs = payoffs[:, :1] if player_count == 2 else payoffs
    used, indices = zip(
        *(np.unique(c, return_inverse=True) for c in records.players.T), strict=True
    )
    names = [[records.names[i] for i in side] for side in used]
    shape = tuple(map(len, names))
    if math.prod(shape) > max(len(payoffs), 10**6):
        raise InputError(
            f"a game of {' by '.join(map(str, shape))} strategies needs {math.prod(shape):,} rows, "
            f"and it has {len(payoffs):,}; add the others, or set layout=agents"
        )
    means = np.stack([agents.cell_means(indices, column, shape, weights) for column in payoffs.T])
    for profile in np.argwhere(np.isnan(means[0])):
        missing = " with ".join(f"'{side[i]}'" for side, i in zip(names, profile, strict=True))
        remedy = ", or set layout=agents if the columns name one set of agents"
        raise InputError(
            f"there is no result for {missing}; add it{remedy * (options.layout == 'game')}"
        )
    if len(means) == 1:
        layout = "tasks" if options.layout == "tasks" else "zero_sum"
        matrix = matrices.Matrix(means[0], names[0], names[1])
        update = {"layout": layout, "reading": "auto"}
        return matrices.interpret(matrix, options.model_copy(update=update), to_rate, notes)
    if options.layout != "game":
        raise InputError(
            f"layout={options.layout} takes one column of payoffs; choose it with scores=COLUMN"
        )
    notes.append(f"Read as the payoffs of {player_count} players in a game.")
    players = ["row", "column"] if player_count == 2 else records.titles
    return PayoffTable(means, names, players, notes=notes)
