"""Shorthands for the nodes that reshape, slice and cast. A size is an int, or an int32 scalar Tensor."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace.formats.builder.nodes import Tensor

Length = int | Tensor


def cast(x: Tensor, dtype: str) -> Tensor:
    return x if x.dtype == dtype else x.graph.op("Cast", x, DstT=dtype)


def is_float(x: Tensor) -> bool:
    return "float" in (x.dtype or "")


def shape_of(x: Tensor) -> Tensor:
    return x.graph.op("Shape", x)


def size_of(x: Tensor, axis: int) -> Length:
    """The length of an axis: a number where it is known."""
    known = x.length(axis)
    return index(shape_of(x), axis) if known is None else known


def listed(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    return list(value) if isinstance(value, list | tuple) else [value]


def axis_of(axis: int, rank: int) -> int:
    """Counted from the front."""
    if not -rank <= axis < rank:
        raise ValueError(f"the axis {axis} is out of range for a tensor of rank {rank}")
    return axis % rank


def axes_of(x: Tensor, axis: Any) -> list[int]:
    """None means all."""
    return list(range(x.rank)) if axis is None else [axis_of(each, x.rank) for each in listed(axis)]


def reshape(x: Tensor, dims: Sequence[Length] | Tensor) -> Tensor:
    return x.graph.op("Reshape", x, dims)


def transpose(x: Tensor, order: Sequence[int]) -> Tensor:
    return x.graph.op("Transpose", x, list(order))


def expand(x: Tensor, axis: int) -> Tensor:
    return x.graph.op("ExpandDims", x, axis)


def squeeze(x: Tensor, *axes: int) -> Tensor:
    return x.graph.op("Squeeze", x, squeeze_dims=list(axes))


def concat(parts: Sequence[Tensor], axis: int) -> Tensor:
    return parts[0].graph.op("ConcatV2", *parts, axis, N=len(parts))


def split(x: Tensor, count: int, axis: int) -> list[Tensor]:
    return x.graph.outputs("Split", axis, x, num_split=count, T=x.dtype)


def where(condition: Tensor, x: Any, y: Any) -> Tensor:
    """All three broadcast. One of `x` and `y` may be a number."""
    graph = condition.graph
    dtype = x.dtype if isinstance(x, Tensor) else y.dtype
    return graph.op("SelectV2", condition, graph.tensor(x, dtype), graph.tensor(y, dtype), T=dtype)


def index(x: Tensor, *items: Any) -> Tensor:
    """`x[items]`, for ints, slices, None and Ellipsis. An int may be an int32 scalar Tensor."""
    ranges: list[tuple[Length, Length, Length]] = []
    masks = dict.fromkeys(("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"), 0)
    for position, item in enumerate(items):
        bit = 1 << position
        if item is None or item is Ellipsis:
            masks["new_axis_mask" if item is None else "ellipsis_mask"] |= bit
            ranges.append((0, 0, 1))
        elif isinstance(item, slice):
            if item.start is None:
                masks["begin_mask"] |= bit
            if item.stop is None:
                masks["end_mask"] |= bit
            ranges.append((item.start or 0, item.stop or 0, 1 if item.step is None else item.step))
        else:
            masks["shrink_axis_mask"] |= bit
            ranges.append((item, item + 1, 1))
    begin, end, strides = zip(*ranges)
    return x.graph.op("StridedSlice", x, begin, end, strides, **masks)


def with_sizes(x: Tensor, sizes: Sequence[Length]) -> Tensor:
    """A reshape to sizes that are all stated, so that it also holds for an empty tensor."""
    return reshape(x, sizes).known_as([size if isinstance(size, int) else None for size in sizes])


def merge_leading(x: Tensor) -> Tensor:
    """The first two axes as one."""
    return with_sizes(x, [size_of(x, 0) * size_of(x, 1), *(size_of(x, axis) for axis in range(2, x.rank))])


def split_leading(x: Tensor, like: Tensor) -> Tensor:
    """The first axis as the first two of `like`."""
    if x.shape is None:
        return reshape(x, concat([index(shape_of(like), slice(2)), index(shape_of(x), slice(1, None))], 0))
    return with_sizes(x, [size_of(like, 0), size_of(like, 1), *(size_of(x, axis) for axis in range(1, x.rank))])
