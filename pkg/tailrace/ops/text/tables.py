"""Unicode's data, as scripts/unicode_tables.py wrote it, so that no answer depends on Python's version."""

import os
from functools import cache

import numpy as np

from tailrace.dtypes import Array

POINTS = 0x110000
_FILE = os.path.join(os.path.dirname(__file__), "unicode.npz")


def stored(*names: str) -> list[Array]:
    with np.load(_FILE) as tables:
        return [tables[name] for name in names]


@cache
def values(name: str) -> Array:
    """A byte for each code point: its script, its combining class, or whether it is in a set."""
    return np.repeat(*stored(f"{name}_values", f"{name}_runs"))


def changes(name: str) -> tuple[Array, Array, Array, Array]:
    """The code points that a mapping changes, where each result starts, its length, and the results' code points."""
    steps, lengths, points = stored(f"{name}_steps", f"{name}_lengths", f"{name}_points")
    lengths = lengths.astype(np.int64)
    return np.cumsum(steps), np.cumsum(lengths) - lengths, lengths, points


@cache
def mapping(name: str) -> tuple[Array, Array]:
    """An entry for each code point, and the results. An entry is 0 for no change, or `start << 8 | 128 | length`."""
    changed, starts, lengths, points = changes(name)
    entries = np.zeros(POINTS, np.int32)
    entries[changed] = starts << 8 | 128 | lengths
    return entries, points
