"""Reductions and sorts by a function of the graph.

The usual functions become TensorFlow's reductions and pools. Any other is written for scalars but works element by
element, so it is applied to whole tensors: in a tree for a reduction, and in a bitonic network for a sort.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.builder import FlowBuilder, Value, counted_loop, integers, size_along
from tailrace.ops.definition import composite_op, op
from tailrace.ops.facts import Facts, like_first, shaped
from tailrace.ops.xla.numbers import constant_list, other_axes

_REDUCTIONS = {
    "Add": "Sum", "AddV2": "Sum", "Mul": "Prod", "Maximum": "Max", "Minimum": "Min", "LogicalOr": "Any",
    "LogicalAnd": "All",
}  # fmt: skip


@op("_XlaRows")
def as_rows(x: Array, start: Array, *, axes: list[int]) -> Array:
    """The start, and then a row for each place along the axes."""
    kept = other_axes(x.ndim, axes)
    shape = [x.shape[axis] for axis in kept]
    rows = x.transpose(axes + kept).reshape(prod(x.shape[axis] for axis in axes), *shape)
    return np.concatenate([np.full((1, *shape), start, x.dtype), rows])


@op("_XlaPairs", outputs="even:T odd:T last:T")
def pair_rows(rows: Array) -> list[Array]:
    end = len(rows) // 2 * 2
    return [rows[0:end:2], rows[1:end:2], rows[end:]]


def _reduce(build: FlowBuilder, xs: Sequence[Value], starts: Sequence[Value], axes: list[int], f: str) -> list[Value]:
    def halve(*rows: Value) -> list[Value]:
        even, odd, last = zip(*(build.add("_XlaPairs", each) for each in rows))
        return [build("ConcatV2", *parts, zero) for parts in zip(build.call(f, *even, *odd), last)]

    if len(xs) == 1 and (name := build.binary_op(f, xs[0].dtype)) in _REDUCTIONS:
        return [build(str(name), build(_REDUCTIONS[str(name)], xs[0], integers(build, axes)), starts[0])]
    zero, one = integers(build, 0), integers(build, 1)
    rows = [build("_XlaRows", x, start, axes=axes) for x, start in zip(xs, starts)]
    last = build.loop(lambda first, *_: build("Greater", size_along(build, first, 0), one), halve, rows)
    return [build("Squeeze", each, squeeze_dims=[0]) for each in last]


@composite_op("XlaReduce", inputs=2)
@composite_op("XlaVariadicReduce", inputs=(2, None), outputs="T*N")
@composite_op("XlaVariadicReduceV2", inputs=(2, None))
def reduce(build: FlowBuilder, *inputs: Value, dimensions_to_reduce: Sequence[int], reducer: str) -> list[Value]:
    count = len(inputs) // 2
    return _reduce(build, inputs[:count], inputs[count:], list(dimensions_to_reduce), reducer)


def _window_facts(x: Facts, *, sizes: list[int], strides: list[int], dilations: list[int]) -> Facts:
    counts = [
        length
        if size == stride == 1
        else len(range(0, length - (size - 1) * gap, stride))
        if isinstance(length, int)
        else None
        for length, size, stride, gap in zip(x.dims, sizes, strides, dilations)
    ]
    return shaped(*counts, *sizes)


@op("_XlaWindows", facts=_window_facts)
def windows(x: Array, *, sizes: list[int], strides: list[int], dilations: list[int]) -> Array:
    """The axes of the result, and then those of a window."""
    spans = [(size - 1) * gap + 1 for size, gap in zip(sizes, dilations)]
    counts = [len(range(0, length - span + 1, stride)) for length, span, stride in zip(x.shape, spans, strides)]
    if 0 in counts:
        return np.empty((*counts, *sizes), x.dtype)
    views = np.lib.stride_tricks.sliding_window_view(x, spans)
    return views[tuple(slice(None, None, step) for step in strides + dilations)]


@composite_op("XlaReduceWindow", inputs=7)
def reduce_window(build: FlowBuilder, x: Value, start: Value, *settings: Value, computation: str) -> Value:
    sizes, strides, spreads, dilations = (constant_list(each, "the window") for each in settings[:4])
    rank, padding = len(sizes), settings[4]
    if any(len(each) != rank or min(each, default=1) < 1 for each in (sizes, strides, spreads, dilations)):
        raise InvalidArgumentError("the window needs a positive size, stride and dilations for each axis")
    if padding.is_constant and padding.shape == (rank, 2):
        low, high = (integers(build, side) for side in padding.array.T)
    else:
        low, high = build.add("Unpack", padding, num=2, axis=1)
    x = build("XlaPad", x, start, low, high, integers(build, [spread - 1 for spread in spreads]))

    name = build.binary_op(computation, x.dtype)
    is_pool = rank == 4 and x.dtype == "float32" and {*dilations, sizes[0], sizes[3], strides[0], strides[3]} == {1}
    pool = {"ksize": sizes, "strides": strides, "padding": "VALID"}
    if is_pool and name == "Maximum":
        return build("Maximum", build("MaxPool", x, **pool), start)
    if is_pool and name in ("Add", "AddV2"):
        return build("AddV2", build("Mul", build("AvgPool", x, **pool), integers(build, prod(sizes), x.dtype)), start)
    seen = build("_XlaWindows", x, sizes=sizes, strides=strides, dilations=dilations)
    return _reduce(build, [seen], [start], list(range(rank, 2 * rank)), computation)[0]


@op("XlaSort", facts=like_first)
def sort(x: Array) -> Array:
    return np.sort(x, kind="stable")


@op("XlaKeyValueSort", outputs="sorted_keys:K sorted_values:V")
def sort_by_keys(keys: Array, values: Array) -> list[Array]:
    if keys.shape != values.shape:
        raise InvalidArgumentError("the keys and the values differ in shape")
    order = np.argsort(keys, kind="stable")
    return [np.take_along_axis(each, order, -1) for each in (keys, values)]


@op("_XlaSortNetwork", outputs="order:int32 masks:int32")
def sort_network(x: Array, axis: Array) -> list[Array]:
    """The first order, and for each round the bits in which the places that it compares differ."""
    size = x.shape[axis.item()]
    masks = []
    for level in range(max(size - 1, 0).bit_length()):
        masks += [(2 << level) - 1, *(1 << bit for bit in reversed(range(level)))]
    return [np.indices(x.shape, np.int32)[axis.item()], np.array(masks, np.int32)]


@op("_XlaSortPairs", outputs="lower:int32 upper:int32 is_lower:bool")
def sort_pairs(order: Array, axis: Array, mask: Array) -> list[Array]:
    """For each place, both items of its pair. A place whose partner is past the end is paired with itself."""
    own = np.arange(order.shape[axis.item()])
    partner = np.where(own ^ mask < len(own), own ^ mask, own)
    shape = np.ones(order.ndim, int)
    shape[axis] = len(own)
    pair = [order.take(pick(own, partner), axis.item()) for pick in (np.minimum, np.maximum)]
    return [*pair, (own < partner).reshape(shape)]


@op("_XlaTakeAlong")
def take_along(x: Array, order: Array, axis: Array) -> Array:
    if x.shape != order.shape:
        raise InvalidArgumentError("the inputs differ in shape")
    return np.take_along_axis(x, order, axis.item())


@composite_op("XlaVariadicSort", inputs=(2, None))
def sort_by_function(build: FlowBuilder, *inputs: Value, comparator: str) -> list[Value]:
    """Ties keep their order."""

    def taken(order: Value) -> list[Value]:
        return [build("_XlaTakeAlong", x, order, axis) for x in xs]

    def precedes(first: list[Value], second: list[Value]) -> Value:
        return build.call(comparator, *(each for pair in zip(first, second) for each in pair))[0]

    def exchange(index: Value, order: Value) -> list[Value]:
        mask = build("GatherV2", masks, index, integers(build, 0))
        lower, upper, is_lower = build.add("_XlaSortPairs", order, axis, mask)
        a, b = taken(lower), taken(upper)
        backward = precedes(b, a)
        is_tie = build("Equal", backward, precedes(a, b))
        swaps = build("SelectV2", is_tie, build("Less", upper, lower), backward)
        return [build("SelectV2", build("Equal", swaps, is_lower), upper, lower, T="int32")]

    *xs, axis = inputs
    first, masks = build.add("_XlaSortNetwork", xs[0], axis)
    return taken(*counted_loop(build, build("Size", masks), exchange, [first]))
