"""Ops that sort, or search what is sorted."""

from typing import Any

from tailrace.formats.builder import Tensor
from tailrace.formats.builder.arrays import axes_of, cast, is_float, reshape, size_of, transpose
from tailrace.formats.keras.layers.operations.indexing import gather
from tailrace.formats.keras.layers.operations.layout import expand_dims, swap_axes
from tailrace.formats.keras.layers.operations.names import operation
from tailrace.formats.keras.layers.operations.operands import (
    along,
    dtype_named,
    floating,
    operand,
    product,
    promoted,
    sizes_of,
)
from tailrace.formats.keras.table import Call


@operation("TopK", tf="top_k nn.top_k", ignores="is_stable")
def top_k(call: Call, x: Tensor, k: Any = 1, sorted: bool = True, index_type: Any = "int32") -> list[Tensor]:
    values, indices = call.graph.outputs("TopKV2", x, k, sorted=sorted)
    return [values, cast(indices, dtype_named(index_type))]


@operation("InTopK", tf="in_top_k nn.in_top_k")
def in_top_k(call: Call, targets: Tensor, predictions: Tensor, k: Any) -> Tensor:
    return call.op("InTopKV2", predictions, targets, k).known_as(targets.facts.shape)


@operation(tf="compat.v1.math.in_top_k compat.v1.nn.in_top_k")
def in_top_k_of_version_1(call: Call, predictions: Tensor, targets: Tensor, k: Any) -> Tensor:
    return in_top_k(call, targets, predictions, k)


def _sorted(call: Call, x: Tensor, axis: int | None, direction: str) -> list[Tensor]:
    """The values and their positions."""
    x, axis = along(x, axis)
    rows = swap_axes(call, x, axis, -1)

    def mirrored(values: Tensor) -> Tensor:
        if direction == "DESCENDING":
            return values
        return call.op("Neg" if is_float(values) else "Invert", values)

    values, positions = top_k(call, mirrored(rows), size_of(rows, -1))
    return [swap_axes(call, each.known_as(rows.facts.shape), axis, -1) for each in (mirrored(values), positions)]


@operation("Sort", tf="sort")
def sort(call: Call, x: Tensor, axis: int | None = -1, direction: str = "ASCENDING") -> Tensor:
    return _sorted(call, x, axis, direction)[0]


@operation("Argsort", tf="argsort", ignores="stable")
def sorting_order(call: Call, x: Tensor, axis: int | None = -1, direction: str = "ASCENDING") -> Tensor:
    return _sorted(call, x, axis, direction)[1]


@operation("Quantile")
def quantile(call: Call, x: Any, q: Any, axis: Any = None, method: str = "linear", keepdims: bool = False) -> Tensor:
    x = floating(call, x)
    axes = axes_of(x, axis)
    kept = [each for each in range(x.rank) if each not in axes]
    sizes = sizes_of(x)
    outer = [1 if each in axes else sizes[each] for each in (range(x.rank) if keepdims else kept)]
    count = product([sizes[each] for each in axes])
    rows = sort(call, reshape(transpose(x, axes + kept), [count, *outer]), 0)
    place = operand(call, q, "float64") * operand(call, count - 1, "float64")
    low, high, near = (gather(call, rows, cast(call.op(op, place), "int32")) for op in ("Floor", "Ceil", "Round"))
    if method != "linear":
        return {"lower": low, "higher": high, "nearest": near, "midpoint": (low + high) / 2}[method]
    share = expand_dims(call, place - call.op("Floor", place), list(range(place.rank, low.rank)))
    return low + (high - low) * operand(call, share, x.dtype)


operation("Median")(lambda call, x, axis=None, keepdims=False: quantile(call, x, 0.5, axis, "midpoint", keepdims))
operation("Percentile")(lambda call, x, q, **options: quantile(call, x, operand(call, q, "float64") / 100, **options))


@operation("SearchSorted", tf="searchsorted")
def search_sorted(call: Call, sorted_sequence: Any, values: Any, side: str = "left", out_type: Any = "int32") -> Tensor:
    rows, values = promoted(call, sorted_sequence, values)
    rows = reshape(rows, [-1, size_of(rows, -1)])
    op = "LowerBound" if side == "left" else "UpperBound"
    found = call.op(op, rows, reshape(values, [size_of(rows, 0), -1]), out_type=dtype_named(out_type))
    return reshape(found, sizes_of(values))


operation("Digitize")(lambda call, x, bins: search_sorted(call, bins, x, "right"))
