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

_MOST_PASSES = 16


def _spaced_edges(length: int, cells: int, stream: Stream) -> Array:
    """Evenly spaced from a random start, which leaves the first and the last cell one of the two sizes."""
    ratio, small = length / cells, length // cells
    latest = min((small + 2) / ratio - 1, (length + 1 - small) / ratio - (cells - 1))
    start = philox.uniform(stream, 1, "float64")[0] * latest
    return np.concatenate([[0], np.ceil(ratio * (np.arange(1, cells) + start)) - 1, [length]]).astype(np.int64)


def _shuffled_edges(length: int, cells: int, stream: Stream) -> Array:
    sizes = length // cells + (philox.shuffled_order(stream, cells) < length % cells)
    return np.cumsum(np.append(0, sizes), dtype=np.int64)


def _reduced(combine: np.ufunc, x: Array, edges: Sequence[Array], overlapping: bool) -> Array:
    """An overlapping cell also has the start of the next. Small cells take a pass for each of their places."""
    for axis, each in enumerate(edges, 1):
        sizes = np.minimum(each[1:] + overlapping, each[-1]) - each[:-1]
        if sizes.max() > _MOST_PASSES:
            bounds = np.stack([each[:-1], each[:-1] + sizes], 1).ravel()[:-1]
            x = combine.reduceat(x, bounds, axis).take(np.arange(0, len(bounds), 2), axis)
            continue
        cells = x.take(each[:-1], axis)
        for step in range(1, sizes.max()):
            inside = True if step < sizes.min() else (step < sizes).reshape(-1, *[1] * (3 - axis))
            combine(cells, x.take(each[:-1] + step, axis, mode="clip"), out=cells, where=inside)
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
