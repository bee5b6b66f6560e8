"""TensorFlow's random numbers: the Philox 4x32-10 generator, and how it turns words into samples.

The common dtypes have kernels. These functions serve the others, and the ops that need a few samples themselves.
"""

from typing import NamedTuple

import numpy as np

from tailrace._core.kernels.random import philox as native
from tailrace.dtypes import Array, numpy_dtype
from tailrace.errors import InvalidArgumentError

RESERVED = 256  # blocks of the stream for each sample
_LONG = (1 << 64) - 1
_MANTISSA_BITS = {"float16": 10, "bfloat16": 7, "float32": 23, "float64": 52}


class Stream(NamedTuple):
    key: int  # 64 bits
    counter: int  # 128 bits

    def blocks(self, offsets: Array) -> Array:
        """Four words for each offset from the counter, along a new last axis."""
        words: Array = native.blocks(self.key, self.counter & _LONG, self.counter >> 64 & _LONG, offsets)
        return words

    def words(self, count: int) -> Array:
        return self.blocks(np.arange(-(-count // 4))).ravel()


def scrambled(first: int, second: int) -> Stream:
    """The stream of a stateless op's two seeds."""
    mixed = Stream(0x02461E29_3EC8F720, first & _LONG | (second & _LONG) << 64).words(4).view(np.uint64).tolist()
    return Stream(mixed[0], mixed[1] << 64)


def fractions(words: Array, dtype: str) -> Array:
    """In [0, 1). A float64 takes two words."""
    if dtype not in _MANTISSA_BITS:
        raise InvalidArgumentError(f"the dtype must be floating-point, not {dtype}")
    if dtype == "float64":
        words = words[..., 0::2].astype(np.uint64) << np.uint64(32) | words[..., 1::2]
    scale = 1 << _MANTISSA_BITS[dtype]
    return ((words & words.dtype.type(scale - 1)) / scale).astype(np.float64 if dtype == "float64" else np.float32)


def normals(words: Array, dtype: str) -> Array:
    """Box and Muller's, for each pair."""
    pairs = fractions(words, "float32" if dtype in ("float16", "bfloat16") else dtype)
    radius = np.sqrt(-2 * np.log(np.maximum(pairs[..., 0::2], 1e-7)))
    angle = (2 * np.pi * pairs[..., 1::2].astype(np.float64)).astype(pairs.dtype)
    return np.stack([np.sin(angle) * radius, np.cos(angle) * radius], -1).reshape(pairs.shape)


def uniform(stream: Stream, count: int, dtype: str) -> Array:
    return fractions(stream.words(count * (1 + (dtype == "float64"))), dtype)[:count].astype(numpy_dtype(dtype))


def normal(stream: Stream, count: int, dtype: str) -> Array:
    return normals(stream.words(count * (1 + (dtype == "float64"))), dtype)[:count].astype(numpy_dtype(dtype))


def truncated_normal(stream: Stream, count: int, dtype: str) -> Array:
    """Each group of samples has its own part of the stream. Twenty tries leave it short once in 10**20."""
    group = 2 if dtype == "float64" else 4
    offsets = np.arange(-(-count // group))[:, None] * 64 * group + np.arange(20 // group)
    tries = normals(stream.blocks(offsets).reshape(len(offsets), 80 // group), dtype)
    accepted = np.argsort(np.abs(tries) >= 2, axis=1, kind="stable")[:, :group]
    return np.take_along_axis(tries, accepted, 1).ravel()[:count].astype(numpy_dtype(dtype))


def bits(stream: Stream, count: int, size: int) -> Array:
    return stream.words(count * size // 4).view(f"u{size}")[:count]


def integers(stream: Stream, count: int, low: Array, high: Array) -> Array:
    if low.ndim or high.ndim or low.dtype.kind != "i" or low.itemsize < 4 or (count and low >= high):
        raise InvalidArgumentError("minval and maxval must be int32 or int64 scalars, and minval the smaller")
    drawn = bits(stream, count, low.itemsize)
    return (drawn % drawn.dtype.type(max(int(high) - int(low), 1))).view(low.dtype) + low


def shuffled_order(stream: Stream, count: int) -> Array:
    order: Array = native.shuffled_order(stream.words(count)[:count])
    return order


def categories(stream: Stream, logits: Array, samples: int, dtype: str) -> Array:
    if logits.ndim != 2 or logits.shape[1] == 0 or samples < 0:
        raise InvalidArgumentError("the logits must be a matrix with columns, and num_samples not negative")
    logits = np.where(np.isfinite(logits), logits, -np.inf).astype(np.float64)
    totals = np.nan_to_num(np.exp(logits - logits.max(1, keepdims=True))).cumsum(1)
    targets = uniform(stream, len(logits) * samples, "float64").reshape(len(logits), samples) * totals[:, -1:]
    picks = [np.searchsorted(row, wanted, "right") for row, wanted in zip(totals, targets)]
    return np.array(picks, numpy_dtype(dtype)).reshape(targets.shape)
