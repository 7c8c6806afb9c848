"""Rows of cells to a matrix with its names, or to the columns of records."""

import re
from collections import Counter

from psro.tables.format3.cells import Row, is_number, is_text, normalize_name

TASK_WORDS = {"game", "task", "env", "environment", "level", "map", "benchmark", "dataset", "test"}
AGENT_WORDS = {"agent", "model", "player", "bot", "policy", "algorithm", "method", "system"}
SUMMARIES = {"total", "totals", "sum", "mean", "average", "avg", "median", "overall"}
WHO = "player|agent|model|bot|team|policy|strategy|p"
GAINS = "payoff|score|reward|return|point|goal|utility"
HEADERS = {
    "first": rf"({WHO})(a|1)?|a|home(team)?|white|row({WHO})?|first|left",
    "second": rf"({WHO})(b|2)|b|away(team)?|black|col(umn)?({WHO})?|second|right|"
    "opponent|against|vs",
    "task": "|".join(TASK_WORDS),
    "winner": "winner",
    "loser": "loser",
    "own": rf"(mean|avg|average|home|row)?({GAINS})s?(a|1)?|result|outcome|value|"
    "win(rate|ratio|prob|pct|%)?",
    "other": rf"({GAINS})s?(b|2)|(away|opponent|col|column)({GAINS})s?",
    "wins": "wins|won",
    "losses": "losses|lost",
    "draws": "draws|drawn|ties",
    "games": "games|matches|count|n|episodes",
}
OUTCOMES = {
    1.0: ("win", "won", "w", "1-0", "true", "a", "model_a", "home", "white"),
    0.0: ("loss", "lose", "lost", "l", "0-1", "false", "b", "model_b", "away", "black"),
    0.5: ("draw", "drawn", "tie", "tied", "d", "1/2-1/2", "1⁄2-1⁄2", "0.5-0.5", "tie (bothbad)"),  # noqa: RUF001
}
SCORES = {word: score for score, words in OUTCOMES.items() for word in words}


def find_columns(rows: list[Row], is_forced: bool) -> dict[str, list[str]] | None:
    """The cells of each role in `HEADERS`, if `rows` are records."""
    top, roles = rows[0], dict[str, int]()
    for index, cell in enumerate(top):
        word = re.sub(r"[\s_.-]|name$|id$", "", normalize_name(cell))
        for role, pattern in HEADERS.items():
            if re.fullmatch(pattern, word):
                roles.setdefault(role, index)
    if {"winner", "loser"} <= roles.keys() and "first" not in roles:
        roles |= {"first": roles["winner"], "second": roles.pop("loser")}
    if "second" in roles:
        roles.pop("task", None)
    elif "task" in roles and "own" in roles:
        roles["second"] = roles["task"]
    body = rows[1:]
    if not ({"first", "second"} <= roles.keys() and roles.keys() & {"own", "winner", "wins"}):
        if any(is_number(x) or normalize_name(x) in SCORES or x in top[:2] for x in top[2:]) or any(
            name in row[:2] for row in rows[1:1000] for name in top[:2]
        ):
            body = rows
        sample = [row for row in body[:50] if len(row) > 2]
        has_names = 2 * sum(is_text(row[0]) and is_text(row[1]) for row in sample) > len(sample)
        if not is_forced and (not has_names or len(top) > 4):
            return None
        roles = dict(zip(("first", "second", "own", "other"), range(len(top)), strict=False))
    return {role: [row[index] for row in body] for role, index in roles.items()}


def split_labels(rows: list[Row]) -> tuple[list[Row], Row | None, Row | None, str]:
    """A matrix's cells, the names of its rows and of its columns, and its corner cell."""
    header, body, has_names = _find_header(_move_names_first(rows))
    columns = header and header[has_names:]
    kept = _skip_summaries(columns, len(body[0]) - has_names)
    body = [body[i] for i in _skip_summaries([x[0] for x in body] * has_names, len(body))]
    return (
        [[row[has_names + i] for i in kept] for row in body],
        [row[0] for row in body] if has_names else None,
        columns and [columns[i] for i in kept],
        header[0] if header and has_names else "",
    )


def _find_header(rows: list[Row]) -> tuple[Row | None, list[Row], bool]:
    top, *below = rows
    left = [row[0] for row in below]
    measured = below if below and _is_mostly_text(top) else rows[::-1]
    width = Counter(map(len, measured)).most_common(1)[0][0]
    lacks_corner = len(top) == width - 1 and (_is_mostly_text(top) or sorted(top) == sorted(left))
    is_mirrored = sorted(top[1:]) == sorted(left) and not is_number(top[0])
    has_corner = bool(below) and (is_mirrored or (top[0] == "" and _is_mostly_text(left)))
    is_numbered = top == [str(n) for n in range(len(below))] and len(top) > 2
    if not (_is_mostly_text(top[1:] or top) or has_corner or is_numbered or lacks_corner):
        return None, rows, _is_mostly_text([top[0], *left])
    header = ["", *top] if lacks_corner else top
    return header, below, has_corner or _is_mostly_text(left) or _is_name_header(header[0])


def _move_names_first(rows: list[Row]) -> list[Row]:
    top, *body = rows
    if len(body) < 2 or any(len(row) != len(top) for row in body) or not _is_mostly_text(top):
        return rows
    columns = enumerate(zip(*body, strict=True))
    texts = [i for i, x in columns if not any(map(is_number, x)) and any(map(is_text, x))]
    texts.sort(key=lambda i: not _is_name_header(top[i]))
    order = [*texts[:1], *(i for i in range(len(top)) if i not in texts)]
    return [[row[i] for i in order] for row in rows]


def _is_name_header(cell: str) -> bool:
    return normalize_name(cell).removesuffix("s") in TASK_WORDS | AGENT_WORDS | {"name", ""}


def _is_mostly_text(cells: Row) -> bool:
    return 2 * sum(map(is_text, cells)) > len(cells)


def _skip_summaries(names: Row | None, count: int) -> list[int]:
    last = list(enumerate(names or ()))[2:][-3:]
    dropped = {index for index, name in last if normalize_name(name) in SUMMARIES}
    return [index for index in range(count) if index not in dropped]
