"""The role of each column of a file of records, from its header and the user's keys."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from psro.errors import InputError, unknown
from psro.tables.grid import key
from psro.tables.table import COLUMN_KEYS, Options

AGENT = "player|agent|model|bot|team|policy|engine|algorithm|algo|method|system|fighter|item|club"
ACTION = "strategy|action"
TASK = "game|task|env|environment|level|map|benchmark|dataset|test|scenario"
PAYOFF = "payoff|payout|reward|return|utility|utilities|margin|profit"
POINTS = "score|point|pts|goal|run"
MEAN = "mean|avg|average|expected"
SIDE_WORDS = (
    "a|home|white|left|first|row|one|own|my|for|us",
    "b|away|visitor|visiting|black|right|second|column|col|two|"
    "opponent|opp|against|versus|vs|other|their|them|rival|enemy",
)
_WHO = rf"(?:{AGENT}|{ACTION}|p(?=\d))"
_SIDE = rf"(?:\d{{1,3}}|{'|'.join(SIDE_WORDS)})"
_RATE = "(?:rate|ratio|prob|probability|pct|percent|percentage|fraction|share)"


def _with_side(quantity: str) -> str:
    """A pattern for `quantity` with an optional side before or after it."""
    return (
        f"(?:{MEAN}|final|total|ft|num|n|is)?{_WHO}?(?P<before>{_SIDE}|winner|loser|w|l)?{_WHO}?s?"
        f"(?:{MEAN})?(?:{quantity})s?(?:{MEAN})?{_WHO}?(?P<after>{_SIDE}|[c-h])?{_WHO}?"
    )


# The first pattern that matches the lower-case letters and digits of a header gives its role.
PATTERNS = {
    "winner": f"(?:(?:match|game)?winner|victor|winning|chosen|preferred|preference)"
    f"{_WHO}?(?:name|id)?|wteam(?:id)?",
    "loser": f"(?:loser|losing|rejected){_WHO}?(?:name|id)?|lteam(?:id)?",
    "match": "match|(?:match|game|race|battle)(?:id|no|num|number)|race",
    "task": f"(?:{TASK})(?:name|id)?",
    "games": "(?:n|num|numberof|total)?(?:games|matches|episodes|battles|samples|trials)(?:played)?"
    "|(?:game|match|episode)?count|n|played|weight|freq|frequency",
    "draw_rate": f"(?:draw|tie){_RATE}",
    "draws": "(?:n|num|is|winner)?(?:draws?|drawn|ties?|tied)",
    "win_rate": _with_side(f"wins?{_RATE}|wr"),
    "loss_rate": f"(?:loss|lose){_RATE}",
    "losses": "(?:n|num)?(?:losses|lost|loss|defeats)",
    "wins": _with_side("win|won|winner|victories"),
    "result": _with_side("result|outcome|res|wl|wdl"),
    "scores": _with_side(f"{PAYOFF}|{POINTS}|value|accuracy"),
    "ranks": _with_side("rank|place|placement|position|finish"),
    "players": f"(?P<before>{_SIDE})?(?:{_WHO}s?(?:name|id)?(?P<after>{_SIDE}|[c-h])?)?"
    "(?:name|id)?",
}
# The abbreviations of football-data.co.uk and of league tables.
ABBREVIATIONS = {
    "fthg": "score1", "ftag": "score2", "hg": "score1", "ag": "score2", "gf": "score1",
    "ga": "score2", "ftr": "result", "ft": "score", "w": "wins", "l": "losses", "d": "draws",
}  # fmt: skip
# A file with one of these columns has a row per match, so no other column is a count of matches.
MATCH_IDENTIFIER = re.compile(
    r"(?:.* )?(?:date|datetime|timestamp|tstamp)(?: .*)?|(?:utc|match|game)date|time|created at"
    r"|(?:(?:question|prompt|episode) ?)?id|(?:match )?seed|episode|round|day ?num"
)
METADATA = re.compile(
    r"|unnamed \d+|index|idx|no|nr|year|season|week|day|matchday|run|trial|fold|repeat"
    r"|notes?|comments?|remarks?|description|url|link|source"
    r"|(?:num |n )?(?:steps|turns?|moves|plies)|length|duration|minutes|seconds|.* ?(?:elo|rating)"
)
TRAINING_STEPS = re.compile(r"(?:num |n )?steps")  # of a learning curve, or of one episode
# Match IDs may restart in each of these.
MATCH_GROUP = re.compile(r"year|season|week|day|date|round|run|trial|fold|repeat|tournament|event")
STATISTIC = re.compile(
    r"(?:.* )?(?:std|stdev|stddev|stderr|sd|se|sem|ci|variance)(?: .*)?|estimate|low|high"
)
SIDE_SWAP = re.compile(r".*(?:swap|flip|revers|invert|mirror).*")
TEAM_MEMBER = re.compile(
    rf".*(?:partner|teammate).*|(?:{_WHO}?(?:{_SIDE}|winner|loser){_WHO}"
    r"|home|away|opponent|opp|winner|loser)\d(?:name|id)?"
)
RESULT_ROLES = ("winner", "loser", "result", "wins", "losses", "win_rate", "scores", "ranks")
MAX_HEADER_LENGTH = 60  # a longer header has no role


class Column(NamedTuple):
    position: int
    title: str
    role: str = ""
    side: str = ""  # the word or number that says whose column it is

    @property
    def side_number(self) -> int:
        if self.side.isdecimal():
            return int(self.side)
        if re.fullmatch("[c-h]", self.side):
            return ord(self.side) - ord("a") + 1
        return 2 if re.fullmatch(f"{SIDE_WORDS[1]}|loser|l", self.side) else 1

    def contains(self, pattern: str) -> bool:
        return bool(re.search(pattern, normalize_header(self.title)))

    def matches(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.fullmatch(" ".join(re.findall(r"[^\W_]+", key(self.title[:200])))))


@dataclass
class Schema:
    """The columns of each role, in the players' order."""

    roles: dict[str, list[Column]]
    explicit_roles: set[str]  # those that keys assigned
    has_header: bool
    unassigned: list[Column]
    identifiers: list[Column] = field(default_factory=list)  # IDs beside the columns of names

    def __getitem__(self, role: str) -> list[Column]:
        return self.roles.get(role, [])


def normalize_header(title: str) -> str:
    return re.sub(r"[\W_]+", "", key(title).replace("%", "pct"))


def heads_names(title: str) -> bool:
    """Whether `title` is blank, or a word such as 'agent', 'task' or 'name'."""
    pattern = f"(?:(?:{TASK}|{AGENT}|{ACTION})s?)?(?:name)?"
    return title != "#" and bool(re.fullmatch(pattern, normalize_header(title)))


def classify_column(position: int, title: str) -> Column:
    word = normalize_header(re.sub("/(?:tie|neutral)$", "", key(title)))  # as in "Winner/tie"
    word = ABBREVIATIONS.get(word, word)
    if word in ("", "id", "run") or len(word) > MAX_HEADER_LENGTH or word.isdecimal():
        return Column(position, title)
    for role, pattern in PATTERNS.items():
        if match := re.fullmatch(pattern, word):
            sides = [side for side in match.groupdict().values() if side]
            if len(sides) > 1:
                break
            side = sides[0] if sides else ""
            if role == "loss_rate":
                return Column(position, title, "win_rate", "2")
            column = Column(position, title, role, side)
            # The second player's wins are the first player's losses.
            is_loss = role == "wins" and column.side_number == 2
            return column._replace(role="losses") if is_loss else column
    return Column(position, title)


def find_columns(option: str, references: list[str | int], header: list[str]) -> list[int]:
    """The indices of the columns that `option` names, by header or by number from 1."""
    indices = []
    for reference in references:
        found = [i for i, title in enumerate(header) if key(title) == key(str(reference))]
        is_number = isinstance(reference, int) and not (found and option == "ignore")
        if is_number and 1 <= int(reference) <= len(header):
            found = [int(reference) - 1]
        if not found:
            raise InputError(f"{option}: {unknown('column', str(reference), header[:60])}")
        if len(found) > 1 and option != "ignore":
            raise InputError(f"{option}: {len(found)} columns are named '{reference}'; rename one")
        indices += found
    return indices


def format_key(option: str, columns: list[Column]) -> str:
    """The `option=value` word that names `columns`."""
    titles = [c.title if re.fullmatch(r"[\w .-]*", c.title) else repr(c.title) for c in columns]
    return f"{option}={titles[0]}" if len(titles) == 1 else f"{option}=[{','.join(titles)}]"


def quote_titles(columns: list[Column], limit: int = 8) -> str:
    more = f" and {len(columns) - limit} more" * (len(columns) > limit)
    return ", ".join(f"'{column.title[:40]}'" for column in columns[:limit]) + more


def build_schema(header: list[str], options: Options) -> Schema | None:
    """The roles in `header`, or None if neither it nor `options` describes records."""
    given = {role: options.get_columns(role) for role in COLUMN_KEYS if options.get_columns(role)}
    indices = {role: find_columns(role, references, header) for role, references in given.items()}
    ignored = indices.pop("ignore", [])
    has_header = indices.keys().isdisjoint({"players", "loser"}) or any(
        isinstance(reference, str) for references in given.values() for reference in references
    )
    columns = [
        classify_column(i, title) if has_header else Column(i, str(i + 1))
        for i, title in enumerate(header)
    ]
    assigned = [i for role_indices in indices.values() for i in role_indices]
    for index in assigned:
        if (assigned + ignored).count(index) > 1:
            raise InputError(f"the column '{header[index]}' is named twice; give it one role")

    roles: dict[str, list[Column]] = defaultdict(list)
    overridden = set(indices) | _get_overridden_roles(set(indices))
    for column in columns:
        if column.position not in assigned + ignored:
            roles["ignore" if column.role in overridden else column.role].append(column)
    roles |= {role: [columns[i] for i in role_indices] for role, role_indices in indices.items()}
    schema = Schema(dict(roles), set(indices), has_header, roles.get("", []))
    if not indices and not _describes_records(schema):
        return None
    _resolve_duplicates(schema)
    return schema


def _get_overridden_roles(explicit_roles: set[str]) -> set[str]:
    """A key that names the result overrides the columns that state it in another form."""
    if explicit_roles.isdisjoint(RESULT_ROLES):
        return set()
    if explicit_roles & {"wins", "losses"}:
        return set(RESULT_ROLES) - {"wins", "losses"}
    if explicit_roles & {"winner", "loser"}:
        return set(RESULT_ROLES) - {"winner", "loser"}
    return set(RESULT_ROLES)


def _describes_records(schema: Schema) -> bool:
    if schema["winner"] and schema["loser"]:
        return True
    side_count = len({column.side_number for column in schema["players"]})
    has_result = any(schema[role] for role in RESULT_ROLES)
    return has_result and (
        side_count > 1 or bool(side_count and (schema["task"] or schema["match"]))
    )


def _resolve_duplicates(schema: Schema) -> None:
    """Leave one column for each role and side, in the players' order."""
    has_opponents = len({c.side_number for c in schema["players"]}) > 1 or not schema["players"]
    has_other_result = any(schema[role] for role in RESULT_ROLES if role != "ranks")
    context_roles = {"", "ignore", *["task", "match"] * has_opponents}
    context_roles |= {"ranks"} if has_other_result else set()
    for role in schema.roles.keys() - context_roles - schema.explicit_roles:
        by_side: dict[int, list[Column]] = defaultdict(list)
        for column in schema[role]:
            by_side[column.side_number].append(column)
        schema.roles[role] = [
            _choose_column(role, by_side[side], schema) for side in sorted(by_side)
        ]


def _choose_column(role: str, candidates: list[Column], schema: Schema) -> Column:
    if len(candidates) > 1 and role in ("players", "winner", "loser", "task"):
        identifiers = [column for column in candidates if column.contains("id[0-9ab]?$")]
        flags = [column for column in candidates if column.contains("^(?:home|away)$")]
        names = [column for column in candidates if column not in identifiers + flags]
        if len(names) == 1:
            schema.identifiers += identifiers[:1]
            schema.unassigned += flags
            return names[0]
    if len(candidates) > 1:
        example = format_key("ignore", candidates[1:])
        raise InputError(
            f"the columns {quote_titles(candidates)} have the same role ({role}); choose with "
            f"{'win_rate' if role == 'draw_rate' else role}=COLUMN, or set {example}"
        )
    return candidates[0]
