"""Sums, extremes, moments and norms along axes, and their running and segmented forms."""

import math
from collections.abc import Callable
from typing import Any

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import axes_of, cast, expand, is_float, reshape, squeeze, transpose, where
from tailrace.formats.keras.layers.operations.complex_numbers import absolute
from tailrace.formats.keras.layers.operations.elementwise import compare, is_close
from tailrace.formats.keras.layers.operations.names import operation
from tailrace.formats.keras.layers.operations.operands import along, dtype_named, floating, operand, promoted
from tailrace.formats.keras.table import Call

_WIDENED = {"bool": "int32", "int8": "int32", "int16": "int32", "uint8": "uint32", "uint16": "uint32"}


def reduce(op: str, x: Tensor, axis: Any = None, keepdims: bool | None = False) -> Tensor:
    if axis is None:
        axis = list(range(x.rank))
    return x.graph.op(op, x, axis, keep_dims=bool(keepdims))


def _widened(call: Call, value: Any, dtype: Any = None) -> Tensor:
    x = operand(call, value, dtype and dtype_named(dtype))
    return x if call.is_keras_2 or dtype or x.dtype not in _WIDENED else cast(x, _WIDENED[x.dtype])


@operation("Sum", tf="reduce_sum")
def total(call: Call, x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    return reduce("Sum", _widened(call, x), axis, keepdims)


@operation("Prod", tf="reduce_prod")
def multiply_all(call: Call, x: Any, axis: Any = None, keepdims: bool = False, dtype: Any = None) -> Tensor:
    return reduce("Prod", _widened(call, x, dtype), axis, keepdims)


@operation("Mean", tf="reduce_mean")
def mean(call: Call, x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    return reduce("Mean", operand(call, x) if call.is_keras_2 else floating(call, x), axis, keepdims)


def _extreme(op: str, of_bools: str, of_two: str) -> Callable[..., Tensor]:
    def extreme(call: Call, x: Any, axis: Any = None, keepdims: bool = False, initial: Any = None) -> Tensor:
        x = operand(call, x)
        found = reduce(of_bools if x.dtype == "bool" else op, x, axis, keepdims)
        return found if initial is None else compare(of_two, found, initial)

    return extreme


def _logical(op: str) -> Callable[..., Tensor]:
    return lambda call, x, axis=None, keepdims=False: reduce(op, operand(call, x, "bool"), axis, keepdims)


def _position(op: str) -> Callable[..., Tensor]:
    def position(call: Call, x: Any, axis: Any = None, keepdims: bool = False, output_type: Any = "int64") -> Tensor:
        x = operand(call, x)
        if call.is_keras_2:
            return call.op(op, x, axis or 0, output_type=dtype_named(output_type))
        found = call.op(op, *along(x, axis), output_type="int32")
        if not keepdims:
            return found
        return reshape(found, [1] * x.rank) if axis is None else expand(found, axis)

    return position


def _running(op: str) -> Callable[..., Tensor]:
    def running(
        call: Call, x: Any, axis: Any = None, dtype: Any = None, exclusive: bool = False, reverse: bool = False
    ) -> Tensor:
        x = operand(call, x, dtype and dtype_named(dtype))
        x = cast(x, "int32") if x.dtype == "bool" else x
        return call.op(op, *along(x, (axis or 0) if call.is_keras_2 else axis), exclusive=exclusive, reverse=reverse)

    return running


maximum = operation("Max Amax", tf="reduce_max")(_extreme("Max", "Any", "Maximum"))
minimum = operation("Min Amin", tf="reduce_min")(_extreme("Min", "All", "Minimum"))
operation("Any", tf="reduce_any")(_logical("Any"))
operation("All", tf="reduce_all")(_logical("All"))
operation("Argmax", tf="argmax")(_position("ArgMax"))
operation("Argmin", tf="argmin")(_position("ArgMin"))
operation("Cumsum", tf="cumsum")(_running("Cumsum"))
operation("Cumprod", tf="cumprod")(_running("Cumprod"))
operation(tf="cumulative_logsumexp")(_running("CumulativeLogsumexp"))


@operation("Ptp")
def spread(call: Call, x: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
    return reduce("Max", x, axis, keepdims) - reduce("Min", x, axis, keepdims)


@operation("AllClose")
def all_close(call: Call, x1: Any, x2: Any, **tolerances: Any) -> Tensor:
    return reduce("All", is_close(call, x1, x2, **tolerances))


@operation("CountNonzero", tf="count_nonzero")
def count_nonzero(call: Call, x: Tensor, axis: Any = None, keepdims: bool = False, dtype: Any = "int64") -> Tensor:
    count = reduce("Sum", cast(cast(x, "bool"), "int32"), axis, keepdims)
    return cast(count, dtype_named(dtype)) if call.is_keras_2 else count


@operation("Var", tf="reduce_variance")
def variance(call: Call, x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    x = floating(call, x)
    return reduce("Mean", call.op("SquaredDifference", x, reduce("Mean", x, axis, True)), axis, keepdims)


@operation("Std", tf="reduce_std")
def deviation(call: Call, x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    return call.op("Sqrt", variance(call, x, axis, keepdims))


@operation("Moments", tf="nn.moments", ignores="synchronized shift")
def moments(call: Call, x: Tensor, axes: Any, keepdims: bool = False) -> list[Tensor]:
    return [reduce("Mean", x, axes, keepdims), variance(call, x, axes, keepdims)]


@operation("Average")
def average(call: Call, x: Any, weights: Any = None, axis: Any = None) -> Tensor:
    if weights is None:
        return mean(call, x, axis)
    x, weights = (floating(call, each) for each in promoted(call, x, weights))
    if weights.rank != x.rank:
        weights = reshape(weights, [-1 if each in axes_of(x, axis) else 1 for each in range(x.rank)])
    return reduce("Sum", x * weights, axis) / reduce("Sum", weights, axis)


@operation("Logsumexp", tf="reduce_logsumexp")
def log_sum_exp(call: Call, x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    x = floating(call, x)
    top = reduce("Max", x, axis, True)
    top = where(call.op("IsFinite", top), top, 0)
    result = call.op("Log", reduce("Sum", call.op("Exp", x - top), axis, True)) + top
    axes = axes_of(x, axis)
    return result if keepdims or not axes else squeeze(result, *axes)


def _vector_norm(call: Call, x: Tensor, order: Any, axis: Any, keepdims: bool) -> Tensor:
    if order in (None, 2, "euclidean", "fro"):
        return call.op("Sqrt", reduce("Sum", call.op("Square", x), axis, keepdims))
    order, size = float(order), absolute(call, x)
    if math.isinf(order):
        return reduce("Max" if order > 0 else "Min", size, axis, keepdims)
    if order in (0, 1):
        return reduce("Sum", size if order else call.op("Sign", size), axis, keepdims)
    return compare("Pow", reduce("Sum", compare("Pow", size, order), axis, keepdims), 1 / order)


@operation("Norm", tf="norm linalg.norm")
def norm(call: Call, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    x = floating(call, x)
    axes = axes_of(x, axis)
    if len(axes) != 2 or ord in (None, "fro", "euclidean") or (call.is_keras_2 and axis is None):
        return _vector_norm(call, x, ord, axes, keepdims)
    if ord in ("nuc", 2, -2):
        others = [each for each in range(x.rank) if each not in axes]
        values = call.op("Svd", transpose(x, others + axes), compute_uv=False)
        values = values.known_as([*(x.facts.dims[each] for each in others), None])
        result = reduce({"nuc": "Sum", 2: "Max", -2: "Min"}[ord], values, -1)
        return expand(expand(result, min(axes)), max(axes)) if keepdims else result
    if abs(float(ord)) not in (1, math.inf):
        raise ValueError(f"the matrix norm of order {ord!r} is not supported")
    summed, searched = axes if abs(float(ord)) == 1 else reversed(axes)
    sums = reduce("Sum", call.op("Abs", x), summed, True)
    result = reduce("Max" if float(ord) > 0 else "Min", sums, searched, True)
    return result if keepdims else squeeze(result, *axes)


operation(tf="reduce_euclidean_norm")(lambda call, x, axis=None, keepdims=False: norm(call, x, None, axis, keepdims))


@operation(tf="l2_normalize nn.l2_normalize linalg.l2_normalize")
def unit_length(call: Call, x: Tensor, axis: Any = None, epsilon: float = 1e-12) -> Tensor:
    return x * call.op("Rsqrt", compare("Maximum", reduce("Sum", call.op("Square", x), axis, True), epsilon))


@operation("Normalize")
def normalize(call: Call, x: Any, axis: Any = -1, order: int = 2, epsilon: float | None = None) -> Tensor:
    x, epsilon = floating(call, x), 1e-7 if epsilon is None else epsilon
    if order == 2:
        return unit_length(call, x, axis, epsilon**2)
    return x / compare("Maximum", norm(call, x, order, axis, True), epsilon)


@operation(tf="linalg.normalize")
def normalize_with_norm(call: Call, x: Tensor, ord: Any = None, axis: Any = None) -> list[Tensor]:
    length = norm(call, x, ord, axis, True)
    return [x / length, length]


@operation(tf="clip_by_norm")
def clip_norm(call: Call, x: Tensor, clip_norm: Any, axes: Any = None) -> Tensor:
    return x * clip_norm / compare("Maximum", _vector_norm(call, x, 2, axes, True), clip_norm)


def _nan_as(x: Tensor, value: float) -> Tensor:
    return where(x.graph.op("IsNan", x), value, x) if is_float(x) else x


def _count_numbers(x: Tensor, axis: Any, keepdims: bool) -> Tensor:
    return reduce("Sum", cast(compare("Equal", x, x), x.dtype or "float32"), axis, keepdims)


def _skipping_nan(function: Callable[..., Tensor], neutral: float) -> Callable[..., Tensor]:
    return lambda call, x, **options: function(call, _nan_as(x, neutral), **options)


def _extreme_number(op: str, neutral: float) -> Callable[..., Tensor]:
    def extreme(call: Call, x: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
        found = reduce(op, _nan_as(x, neutral), axis, keepdims)
        return where(reduce("All", call.op("IsNan", x), axis, keepdims), math.nan, found) if is_float(x) else found

    return extreme


operation("Nansum")(_skipping_nan(total, 0))
operation("Nanprod")(_skipping_nan(multiply_all, 1))
operation("Nancumsum")(_skipping_nan(_running("Cumsum"), 0))
operation("Nancumprod")(_skipping_nan(_running("Cumprod"), 1))
operation("Nanmax")(_extreme_number("Max", -math.inf))
operation("Nanmin")(_extreme_number("Min", math.inf))


@operation("Nanmean")
def mean_of_numbers(call: Call, x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    x = floating(call, x)
    return reduce("Sum", _nan_as(x, 0), axis, keepdims) / _count_numbers(x, axis, keepdims)


@operation("Nanvar")
def variance_of_numbers(call: Call, x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    x = floating(call, x)
    return mean_of_numbers(call, call.op("Square", x - mean_of_numbers(call, x, axis, True)), axis, keepdims)


operation("Nanstd")(lambda call, x, **options: call.op("Sqrt", variance_of_numbers(call, x, **options)))


def _segmented(kind: str) -> Callable[..., Tensor]:
    def segmented(call: Call, data: Any, segment_ids: Any, num_segments: Any = None) -> Tensor:
        data, ids = operand(call, data), operand(call, segment_ids)
        dims = [num_segments if isinstance(num_segments, int) else None, *data.facts.dims[ids.rank :]]
        if call.is_keras_2 and num_segments is None:
            return call.op(f"Segment{kind}", data, ids).known_as(dims)
        count = reduce("Max", ids) + 1 if num_segments is None else num_segments
        return call.op(f"UnsortedSegment{kind}", data, ids, count).known_as(dims)

    return segmented


for _kind in ("Sum", "Max", "Min", "Prod"):
    _functions = f"segment_{_kind} unsorted_segment_{_kind}".lower()
    operation(f"Segment{_kind}", tf=_functions, ignores="sorted")(_segmented(_kind))
operation(tf="segment_mean")(_segmented("Mean"))
