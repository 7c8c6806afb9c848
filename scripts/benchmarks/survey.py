"""Every built-in config, as shipped and on a game of ten times the size that it was not tuned on.

It finds the slow corners: what has a poor share of the ceiling, or slows down more than it grows.
"""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from tempfile import mkdtemp

from benchmarks.common import SCRATCH, Row, duration, empty_cache, on_each_core, train

SECONDS = 2
COLUMNS = "Config", "The larger game", "As shipped", "Larger"

KUHN = "env=goofspiel env.num_cards=4 env.imp_info=true env.points_order=ascending"
LEDUC = "env=goofspiel env.num_cards=6 env.imp_info=true env.points_order=ascending"
HEX = "env=pgx:hex held_out=[] oracle.episodes=4096 oracle.growth=0"
LARGER = {  # by the start of a config's name, the longest first
    "connect_four": HEX,
    "crowd": "env.size=100",
    "goofspiel13": "env.players=5 held_out=[] metasolver=cce oracle.episodes=16384",
    "graph": "env.players=1000",
    "ipd": "method.rounds=100000",
    "kuhn env=jaxmarl": "env.num_inner_steps=100 oracle.episodes=4096",
    "kuhn3": "env.players=4",
    "kuhn": KUHN,
    "leduc": LEDUC,
    "levers": "env.rounds=100",
    "liars_dice": "env.numdice=3 env.dice_sides=8",
    "markov": "env.states=100",
    "roles": "env.players=3000",
    "rps": "env=matrix_rps env.actions=31",
    "rws": "env.height=11 env.width=11 env.steps=120 oracle.episodes=4096",
    "sheriff": "env.num_rounds=3 env.max_items=15",
    "stag": "method.rounds=200000",
    "trade_comm": "env.num_items=4",
    "trend": "env.size=100",
}
VARIANTS = [
    "connect_four oracle.hidden=[64,64] oracle.network=conv oracle.episodes=16384",
    "kuhn env=jaxmarl:coin_game env.num_outer_steps=1 metasolver=cce oracle.growth=0",
    "leduc_psro oracle=dqn payoffs=sampled",
]
ACCELERATED = {"rws_neupl_full", "leduc_mmd_published", "leduc_rnad_published"}
EVERY_SEAT = {"mmd", "rnad", "nfsp"}  # these methods learn from all decisions


def rows() -> Iterator[Row]:
    from psro.config import built_in

    names = sorted({*built_in(), *VARIANTS} - ACCELERATED)
    larger = [next(v for k, v in LARGER.items() if name.startswith(k)) for name in names]
    jobs = [f"{a} {words}" for a, b in zip(names, larger, strict=True) for words in ("", b)]
    command = [sys.executable, "-m", "benchmarks.survey"]
    cells = on_each_core(lambda job: json.loads(subprocess.check_output([*command, job])), jobs)
    for name, words, *own in zip(names, larger, cells[::2], cells[1::2], strict=True):
        yield f"`{name}`", f"`{words}`", *own


@empty_cache()
def cell(words: str) -> str:
    words += " devices.cpus=null stop=null"
    first = train(f"{words} iterations=1").process
    return f"{duration(first.seconds)}, {first.megabytes:,.0f} MB; {steady(words.split())}"


def steady(words: list[str]) -> str:
    """Through Python: a later iteration, and its share of the network ceiling (and training's)."""
    import psro
    from psro.config import read

    class Enough(BaseException):
        """A run outlives a callback's `Exception`."""

    def note(line: dict[str, float]) -> None:
        lines.append(line | {"clock": time.perf_counter()})
        if len(lines) > 2 and lines[-1]["clock"] > lines[1]["clock"] + SECONDS:
            raise Enough

    lines: list[dict[str, float]] = []
    folder, iterations = mkdtemp(dir=SCRATCH.name), read(words[0]).get("iterations") or 1000
    with suppress(Enough):
        psro.train(*words, iterations=iterations, callback=note, out=folder, quiet=True)
    seconds = lines[-1]["clock"] - lines[1]["clock"]
    found, config = duration(seconds / (len(lines) - 2)), read(f"{folder}/config.yaml")
    if config.get("oracle", {}).get("name") not in ("ppo", "dqn"):
        return found
    from benchmarks.ceiling import ceiling, parts

    share = 1 if config["method"]["name"] in EVERY_SEAT else None
    least = (lines[-1]["steps"] - lines[1]["steps"]) / ceiling(*parts(folder), share)
    training = sum(line["oracle_seconds"] for line in lines[2:])
    return f"{found}, {least / seconds:.0%} ({least / training:.0%})"


if __name__ == "__main__":
    print(json.dumps(cell(sys.argv[1])))
