"""Pooling by a ratio that need not be whole: the cells have two sizes, in a random order."""

from collections.abc import Callable, Sequence

import numpy as np

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import op
from tailrace.ops.numeric import require_rank
from tailrace.ops.random import philox
from tailrace.ops.random.philox import Stream
from tailrace.ops.random.streams import next_stream
from tailrace.runtime.environment import Environment


def _spaced_edges(length: int, cells: int, stream: Stream) -> Array:
    """Evenly spaced from a random start, which leaves the first and the last cell one of the two sizes."""
    ratio, small = length / cells, length // cells
    latest = min((small + 2) / ratio - 1, (length + 1 - small) / ratio - (cells - 1))
    start = philox.uniform(stream, 1, "float64")[0] * latest
    return np.concatenate([[0], np.ceil(ratio * (np.arange(1, cells) + start)) - 1, [length]]).astype(np.int64)


def _shuffled_edges(length: int, cells: int, stream: Stream) -> Array:
    sizes = (length // cells + (np.arange(cells) < length % cells)).tolist()
    for i, word in enumerate(stream.words(cells).tolist()[: cells - 1]):
        other = i + word % (cells - i)
        sizes[i], sizes[other] = sizes[other], sizes[i]
    return np.cumsum([0, *sizes], dtype=np.int64)


def _reduced(combine: np.ufunc, x: Array, edges: Sequence[Array], overlapping: bool) -> Array:
    for axis, each in enumerate(edges, 1):
        cells = combine.reduceat(x, each[:-1], axis)
        if overlapping:  # each cell but the last also has the start of the next
            but_last = cells[(slice(None),) * axis + (slice(-1),)]
            combine(but_last, x.take(each[1:-1], axis), out=but_last)
        x = cells
    return x


def _largest(x: Array, edges: Sequence[Array], overlapping: bool) -> Array:
    return _reduced(np.maximum, x, edges, overlapping)


def _average(x: Array, edges: Sequence[Array], overlapping: bool) -> Array:
    counts = _reduced(np.add, np.ones((1, *x.shape[1:3], 1)), edges, overlapping)
    return np.asarray(_reduced(np.add, x, edges, overlapping) / counts, x.dtype)


def _define(name: str, reduce: Callable[[Array, Sequence[Array], bool], Array]) -> None:
    @op(name, outputs="output:T row_pooling_sequence:int64 col_pooling_sequence:int64", state="reads")
    def pool(
        x: Array,
        *,
        pooling_ratio: Sequence[float],
        pseudo_random: bool = False,
        overlapping: bool = False,
        deterministic: bool = False,
        seed: int = 0,
        seed2: int = 0,
        node_name: str,
        environment: Environment,
    ) -> tuple[Array, ...]:
        ratios = np.array(pooling_ratio, np.float32)
        shape = np.array(require_rank(x, 4, "the input").shape, np.float32)
        if ratios.shape != (4,) or (ratios[::3] != 1).any() or not ((ratios >= 1) & (ratios <= shape)).all():
            raise InvalidArgumentError("pooling_ratio must be [1, rows, columns, 1], between 1 and the input's shape")
        if deterministic:
            stream = Stream(seed % (1 << 64), seed2 % (1 << 64) << 64)
        else:
            stream = next_stream(sum(x.shape[1:3]), seed, seed2, node_name, environment)
        edges = []
        for length, cells in zip(x.shape[1:3], (shape / ratios)[1:3].astype(int).tolist()):
            edges.append((_spaced_edges if pseudo_random else _shuffled_edges)(length, cells, stream))
            stream = Stream(stream.key, stream.counter + (1 if pseudo_random else (cells + 3) // 4))
        return reduce(x, edges, overlapping), *edges


_define("FractionalMaxPool", _largest)
_define("FractionalAvgPool", _average)
