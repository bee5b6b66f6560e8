"""Where an index goes in a random permutation that is never stored.

A small Simon cipher permutes a power of four of numbers. It is applied again until the result is in range.
"""

import math

import numpy as np

from tailrace._core.runtime.watch import poll_call
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import op

_LEAST_WIDTH = 8  # bits in half a block
_SCHEDULE_BITS = 0x7369F885192C0EF5


def _turned(words: Array, by: int, width: int) -> Array:
    return np.asarray((words << np.uint64(by) | words >> np.uint64(width - by)) & np.uint64((1 << width) - 1))


def _round_keys(seed: list[int], width: int, rounds: int) -> list[Array]:
    mask = (1 << width) - 1
    keys = [np.array(word & mask, np.uint64) for word in seed]
    for step in range(rounds - 3):
        poll_call()
        constant = np.uint64((0xFFFFFFFC & mask) ^ ((_SCHEDULE_BITS & mask) >> step & 1))
        keys.append(constant ^ keys[-3] ^ _turned(keys[-1], width - 3, width) ^ _turned(keys[-1], width - 4, width))
    return keys


def _encrypted(blocks: Array, keys: list[Array], width: int) -> Array:
    shift, mask = np.uint64(width), np.uint64((1 << width) - 1)
    left, right = blocks >> shift & mask, blocks & mask
    for key in keys:
        poll_call()
        mixed = (_turned(right, 1, width) & _turned(right, 8, width)) ^ _turned(right, 2, width)
        left, right = right, np.bitwise_xor(left ^ mixed, key)
    return np.asarray(left << shift | right)


def _shuffled(indices: Array, seed: list[int], last: int, rounds: int) -> Array:
    width = max((math.ceil(math.log2(max(last, 1))) + 1) // 2, _LEAST_WIDTH)
    keys = _round_keys(seed, width, rounds)
    if width == _LEAST_WIDTH:  # few blocks may be in range, so the walks are long: double the steps of all at once
        table = _encrypted(np.arange(1 << 2 * width, dtype=np.uint64), keys, width).astype(np.intp)
        starts = indices.astype(np.intp) % len(table)
        while (table[starts] > last).any():
            table = np.where(table > last, table[table], table)
        return np.asarray(table[starts])
    places = _encrypted(indices, keys, width)
    while (outside := places > np.uint64(last)).any():
        places[outside] = _encrypted(places[outside], keys, width)
    return places


@op("RandomIndexShuffle", outputs="dtype")
def index_shuffle(index: Array, seed: Array, max_index: Array, *, rounds: int = 4) -> Array:
    if rounds < 4 or rounds % 2:
        raise InvalidArgumentError(f"rounds must be even and at least 4, but is {rounds}")
    if index.ndim > 1 or max_index.ndim > 1 or seed.ndim > 2 or seed.shape[-1:] != (3,):
        raise InvalidArgumentError("index and max_index must be scalars or vectors, and each seed three numbers")
    indices, lasts, *words = np.broadcast_arrays(index, max_index, *seed.astype(np.uint32).T)
    if ((indices < 0) | (indices > lasts)).any():
        raise InvalidArgumentError("each index must be between 0 and max_index")
    settings = np.stack([part.ravel().astype(np.uint64) for part in (lasts, *words)], 1)
    distinct, groups, counts = np.unique(settings, axis=0, return_inverse=True, return_counts=True)
    places = indices.ravel().astype(np.uint64)
    for (last, *key), members in zip(distinct.tolist(), np.split(groups.ravel().argsort(), counts.cumsum())):
        places[members] = _shuffled(places[members], key, last, rounds)
    return places.astype(index.dtype).reshape(indices.shape)
