"""States kept in int32 scalars, and the features made from them.

Under `vmap` a CPU vectorises over scalars, but not over short arrays or their concatenation.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

Words = tuple[Array, ...]


def pick[Item](index: Array, items: Sequence[Item]) -> Item:
    """`items[index]`, for a traced index and any pytrees of one structure."""
    return jax.tree.map(lambda *leaves: jax.lax.select_n(index, *leaves), *items)


def seen_from[Item](player: Array, items: Sequence[Item]) -> list[Item]:
    """`items`, one per seat, going round the table from `player`."""
    return pick(player, [[*items[seat:], *items[:seat]] for seat in range(len(items))])


class Field(NamedTuple):
    """A run of features, all read from one word."""

    word: Array
    size: int
    width: int = 0  # bits per feature; 0 gives each the whole word
    unit: float = 0  # what a count of 1 shows as; 0 makes the run one-hot
    zero: int = 0  # the count that shows as 0


def one_hot(index: Array, size: int) -> Field:
    """All zeros where `index` is negative."""
    return Field(index, size)


def flags(mask: Array, size: int) -> Field:
    return Field(mask, size, width=1, unit=1)


def number(count: Array, scale: int) -> Field:
    return Field(count, 1, unit=1 / scale)


def encode(*fields: Field) -> Array:
    """The fields' features, end to end, in one elementwise pass."""
    words, sizes, *layout = zip(*fields, strict=True)
    owner, width, unit, zero = (np.repeat(x, sizes) for x in (range(len(fields)), *layout))
    place = np.concatenate([np.arange(size) for size in sizes])
    shift, mask = place * width, np.where(width, 2**width - 1, -1)
    word = words[0]
    for index in range(1, len(words)):
        word = jnp.where(owner == index, words[index], word)
    count = ((word >> np.int32(shift)) & np.int32(mask)) - np.int32(zero)
    return jnp.where(unit == 0, count == place, count.astype(jnp.float32) * np.float32(unit))


class Digits(NamedTuple):
    """The layout of `size` counts of `width` bits each, in as many words as they need."""

    size: int
    width: int

    @property
    def _per_word(self) -> int:
        return 32 // self.width

    def zeros(self) -> Words:
        return (jnp.int32(0),) * -(-self.size // self._per_word)

    def add(self, words: Words, index: Array, count: Array | int) -> Words:
        """Raise the count at `index`."""
        places = (index - at * self._per_word for at in range(len(words)))
        return tuple(
            word
            + jnp.where((place >= 0) & (place < self._per_word), count, 0)
            * (1 << place * self.width)
            for word, place in zip(words, places, strict=True)
        )

    def read(self, words: Words) -> list[int]:
        """The counts, outside `jit`."""
        places = (divmod(index, self._per_word) for index in range(self.size))
        return [(int(words[at]) >> place * self.width) % 2**self.width for at, place in places]

    def numbers(self, words: Words, scale: int = 1) -> list[Field]:
        return [
            Field(word, min(self._per_word, self.size - at * self._per_word), self.width, 1 / scale)
            for at, word in enumerate(words)
        ]

    def differences(self, plus: Words, minus: Words) -> list[Field]:
        """-1, 0 or 1 in each place. The counts are 0 or 1, and need a width of 2."""
        ones = 0x55555555  # so that no place borrows from the next
        words = tuple(ones + a - b for a, b in zip(plus, minus, strict=True))
        return [field._replace(zero=1) for field in self.numbers(words)]
