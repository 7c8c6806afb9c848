"""The time to the first trained iteration, with an empty compilation cache and then again,
and in games of many actions.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import Row, duration, empty_cache, train


def rows() -> Iterator[Row]:
    for config in ("leduc", "kuhn", "goofspiel13"):
        with empty_cache() as cache:
            first = train(f"{config} iterations=1").metrics[1]["seconds"]
            before = _entries(cache)
            second = train(f"{config} iterations=1").metrics[1]["seconds"]
            hits = sum(
                new.st_ino == old.st_ino and new.st_mtime_ns > old.st_mtime_ns
                for path, new in _entries(cache).items()
                if (old := before.get(path))
            )
            yield (
                f"`{config}`, second launch",
                f"{second / first:.0%} of the first ({duration(second)} against "
                f"{duration(first)}); {hits} of {len(_entries(cache))} programs from the cache",
                "50%",
            )
    yield from many_action_rows()


def _entries(cache: Path) -> dict[Path, os.stat_result]:
    """A hit touches an entry's file, and a miss makes a new one."""
    return {path: path.stat() for path in cache.iterdir()}


def many_action_rows() -> Iterator[Row]:
    """Doubling the actions makes the table 4 times as large, and start-up may grow as much."""
    for name, words, sizes in (
        ("`random_matrix`, exact", "env=random_matrix env.actions={}", (1000, 2000)),
        (
            "`random_matrix`, PPO",
            "env=random_matrix env.actions={} oracle=ppo oracle.episodes=8192",
            (1000, 2000),
        ),
        ("`blotto`, exact", "env=blotto env.coins={}", (43, 61)),  # 990 and 1,953 actions
    ):
        with empty_cache():
            small, large = (train(f"rps iterations=1 {words.format(n)}").process for n in sizes)
        yield (
            f"{name}, about 2,000 actions, a process of one iteration",
            f"{duration(large.seconds)}, {large.megabytes:,.0f} MB; with half the actions "
            f"{duration(small.seconds)}, {small.megabytes:,.0f} MB",
            "at most 4x",
        )
