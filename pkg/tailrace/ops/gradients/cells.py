"""Gradients of ops that cut a tensor into cells: fractional pooling, and tiling."""

import numpy as np

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.builder import Builder, Value
from tailrace.ops.definition import composite_op, op
from tailrace.ops.facts import like_first
from tailrace.ops.numeric import require_rank


class _Cells:
    """The cells along one axis, laid end to end, so that a position in two of them is listed twice."""

    def __init__(self, edges: Array, count: int, length: int, overlapping: bool) -> None:
        if edges.shape != (count + 1,) or edges[0] < 0 or edges[-1] > length or (edges[1:] <= edges[:-1]).any():
            raise InvalidArgumentError(f"a pooling sequence must be {count + 1} rising numbers from 0 to {length}")
        self.sizes = np.minimum(edges[1:] + overlapping, length) - edges[:-1]
        self.starts = self.sizes.cumsum() - self.sizes
        self.positions = np.arange(self.sizes.sum()) + (edges[:-1] - self.starts).repeat(self.sizes)


def _cells(x: Array, gradient: Array, rows: Array, columns: Array, overlapping: bool) -> tuple[_Cells, _Cells, Array]:
    """The cells of both axes, and the flat index in `x` of each of their members."""
    if require_rank(x, 4, "the input").shape[::3] != require_rank(gradient, 4, "the gradient").shape[::3]:
        raise InvalidArgumentError("the input and the gradient must have the same batch and channels")
    down = _Cells(rows, gradient.shape[1], x.shape[1], overlapping)
    across = _Cells(columns, gradient.shape[2], x.shape[2], overlapping)
    return down, across, np.arange(x.size).reshape(x.shape).take(down.positions, 1).take(across.positions, 2)


def _summed_at(places: Array, slopes: Array, x: Array) -> Array:
    return np.bincount(places.ravel(), slopes.ravel(), x.size).reshape(x.shape).astype(x.dtype)


@op("_FractionalAvgPoolGrad", facts=like_first)
def average_by_example(x: Array, gradient: Array, rows: Array, columns: Array, *, overlapping: bool) -> Array:
    down, across, places = _cells(x, gradient, rows, columns, overlapping)
    shares = gradient / np.outer(down.sizes, across.sizes)[..., None]
    return _summed_at(places, shares.repeat(down.sizes, 1).repeat(across.sizes, 2), x)


@composite_op("FractionalAvgPoolGrad", inputs=4)
def average(build: Builder, shape: Value, gradient: Value, *edges: Value, overlapping: bool = False) -> Value:
    zeros = build("Fill", shape, build.constant(np.zeros((), gradient.dtype)))
    return build("_FractionalAvgPoolGrad", zeros, gradient, *edges, overlapping=overlapping)


@op("FractionalMaxPoolGrad", facts=like_first)
def largest(x: Array, y: Array, gradient: Array, rows: Array, columns: Array, *, overlapping: bool = False) -> Array:
    """All goes to the first of a cell's largest elements."""
    down, across, places = _cells(x, gradient, rows, columns, overlapping)
    if y.shape != gradient.shape:
        raise InvalidArgumentError("the pooled input and the gradient must have the same shape")

    def reduced(combine: np.ufunc, members: Array) -> Array:
        return combine.reduceat(combine.reduceat(members, down.starts, 1), across.starts, 2)

    members = x.ravel()[places]
    maxima = reduced(np.maximum, members).repeat(down.sizes, 1).repeat(across.sizes, 2)
    return _summed_at(reduced(np.minimum, np.where(members < maxima, x.size, places)), gradient, x)


@op("TileGrad")
def tile(gradient: Array, multiples: Array) -> Array:
    if multiples.shape != (gradient.ndim,) or (multiples < 1).any() or (gradient.shape % multiples).any():
        raise InvalidArgumentError(f"the multiples must divide the shape {gradient.shape}")
    split = [part for size, count in zip(gradient.shape, multiples.tolist()) for part in (count, size // count)]
    return np.asarray(gradient.reshape(split).sum(tuple(range(0, len(split), 2)), gradient.dtype))
