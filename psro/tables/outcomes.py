"""The spellings of a match's result."""

import re
from collections.abc import Sequence

import numpy as np

from psro.metasolvers.base import Floats
from psro.tables.grid import key
from psro.tables.headers import Column, normalize_header

WIN = {"win", "wins", "won", "w", "victory", "true", "yes", "+", ">"}
LOSS = {"loss", "lose", "loses", "lost", "l", "defeat", "false", "no", "<"}
DRAW = {
    "draw", "drawn", "tie", "tied", "d", "x", "=", "equal", "stalemate", "both", "neither",
    "tie (bothbad)", "tie (both bad)", "both bad", "bothbad", "both good", "1/2",
}  # fmt: skip
UNFINISHED = {
    "*", "unfinished", "ongoing", "postponed", "abandoned", "aborted", "cancelled", "canceled",
    "void", "no result", "no contest", "tbd", "p-p",
}  # fmt: skip
FIRST, SECOND = ("home", "white", "left", "first"), ("away", "black", "right", "second")

_POINTS = r"(\d+(?:[.,]\d+)?|1/2)"
# Such as "2-1", "2:1 (aet)", "W 2-1" and "1-0 {White mates}".
SCORE_PAIR = re.compile(rf"(?:([wldt]),? ?)?{_POINTS} ?[-:] ?{_POINTS}(?: ?\{{.*\}}| ?\(\D*\))?")
_PUNCTUATION = str.maketrans(
    {"\N{EN DASH}": "-", "\N{EM DASH}": "-", "\N{MINUS SIGN}": "-", "\N{FRACTION SLASH}": "/"}
    | {"_": " "}
)


def normalize_result(cell: str) -> str:
    return key(cell).translate(_PUNCTUATION)


def parse_score_pair(cell: str) -> tuple[float, float]:
    """Both scores in a cell such as '2-1', or NaN twice. 'L 3-1' is 1 to 3."""
    if not (match := SCORE_PAIR.fullmatch(normalize_result(cell))):
        return np.nan, np.nan
    letter, *texts = match.groups()
    scores = [0.5 if text == "1/2" else float(text.replace(",", ".")) for text in texts]
    if letter in ("w", "l"):
        if scores[0] == scores[1]:  # decided by a tie-break, which the scores do not show
            return np.nan, np.nan
        scores.sort(reverse=letter == "w")
    return scores[0], scores[1]


def compare_scores(first: Floats, second: Floats) -> Floats:
    """1, 0.5 or 0 where `first` is above, equal to or below `second`."""
    return (1 + np.sign(first - second)) / 2


def parse_outcome(cell: str) -> float:
    """The first player's score in a word or a pair of scores; NaN if `cell` is neither."""
    word = normalize_result(cell)
    if word in DRAW or word == "t":
        return 0.5
    if word in WIN | LOSS:
        return float(word in WIN)
    return float(compare_scores(*np.array(parse_score_pair(cell))))


def get_side_labels(players: Sequence[Column], allow_numbers: bool) -> dict[str, int]:
    """The words that denote each player's column, such as 'model_a', 'home' and 'H'."""
    labels: dict[str, int] = {}
    if len(players) == 2:
        for first, second in zip(FIRST, SECOND, strict=True):
            is_swapped = players[0].side == second or players[1].side == first
            labels |= {first: int(is_swapped), second: int(not is_swapped)}
    for index, column in enumerate(players):
        words = [normalize_header(column.title), column.side]
        if column.side in FIRST[:3] + SECOND[:3]:
            words.append(column.side[0])
        elif column.side:
            words += [f"{noun}{column.side}" for noun in ("p", "player", "model", "team", "agent")]
        labels |= {word: index for word in words if word and (allow_numbers or not word.isdigit())}
    return labels


def find_side(cell: str, labels: dict[str, int]) -> int:
    """The index of the player that `cell` denotes, as in 'B', 'white wins' or 'A>B'; or -1."""
    if match := re.fullmatch(r"(\w+) ?(>>?|<<?) ?(\w+)", key(cell)):
        cell = match[1] if ">" in match[2] else match[3]
    if cell.startswith("-"):
        return -1
    word = normalize_header(cell.removesuffix(".0"))
    return labels.get(word, labels.get(re.sub("(?:wins?|won|isbetter|better)$", "", word), -1))
