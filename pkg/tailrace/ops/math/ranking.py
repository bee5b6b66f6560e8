"""Ops that place values in an order."""

from collections.abc import Sequence
from math import prod

import numpy as np

from tailrace._core.kernels.math import ranking as native
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import Array, numpy_dtype
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import native_op, op
from tailrace.ops.facts import like_first
from tailrace.ops.math import facts
from tailrace.ops.numeric import FLOAT, INTEGER, REAL, axis_index, compute, scalar_integer, widened


def _row_length(x: Array) -> int:
    if x.ndim == 0:
        raise InvalidArgumentError("the input must have at least 1 dimension")
    return x.shape[-1]


@op("TopK", outputs="values:T indices:int32", kernel=lambda *, k: native.TopK(k, False))
def top_k(x: Array, *, k: int, sorted: bool = True) -> tuple[Array, Array]:
    """The result is always sorted: TensorFlow promises no order otherwise."""
    length = _row_length(x)
    if not 0 <= k <= length:
        raise InvalidArgumentError(f"k is {k}, but must be between 0 and the {length} values in a row")
    # A stable sort of the reversed row, read backwards, puts the earlier of equal values first.
    positions = length - 1 - np.argsort(widened(x, REAL)[..., ::-1], kind="stable")[..., ::-1][..., :k]
    return np.take_along_axis(x, positions, axis=-1), positions.astype(np.int32)


def _top_k_kernel(*, index_type: str = "int32") -> Kernel | None:
    return native.TopK(0, index_type == "int64") if index_type in ("int32", "int64") else None


@op("TopKV2", outputs="values:T indices:index_type", kernel=_top_k_kernel, facts=facts.top_k)
def top_k_v2(
    x: Array, k: Array, *, sorted: bool = True, Tk: str = "int32", index_type: str = "int32"
) -> tuple[Array, Array]:
    values, positions = top_k(x, k=scalar_integer(k, "k"))
    return values, positions.astype(numpy_dtype(index_type))


@op("InTopK", outputs="bool")
def in_top_k(predictions: Array, targets: Array, *, k: int, T: str = "int32") -> Array:
    """False for a target out of range, and for a row that is not all finite."""
    if widened(predictions, FLOAT).ndim != 2 or widened(targets, INTEGER).shape != predictions.shape[:1]:
        raise InvalidArgumentError("the predictions must be a matrix, and the targets a vector with one for each row")
    result = (targets >= 0) & (targets < predictions.shape[1]) & np.isfinite(predictions).all(axis=1)
    rows = predictions[result]
    result[result.copy()] = (rows > np.take_along_axis(rows, targets[result][:, None], axis=1)).sum(axis=1) < k
    return result


@op("InTopKV2", outputs="bool")
def in_top_k_v2(predictions: Array, targets: Array, k: Array, *, T: str = "int32") -> Array:
    return in_top_k(predictions, targets, k=scalar_integer(k, "k"))


@op("NthElement")
def nth_element(x: Array, n: Array, *, reverse: bool = False) -> Array:
    length, place = _row_length(x), scalar_integer(n, "n")
    if not 0 <= place < length:
        raise InvalidArgumentError(f"n is {place}, but a row has {length} values")
    place = length - 1 - place if reverse else place
    return compute(lambda x: np.partition(x, place)[..., place], REAL, x)


@native_op("Bucketize", inputs=1, outputs="int32", facts=like_first)
def bucketize(*, boundaries: Sequence[float]) -> Kernel:
    edges = np.array(boundaries, np.float32).ravel()
    if (edges[1:] < edges[:-1]).any():
        raise InvalidArgumentError("the boundaries must be sorted")
    return native.Bucketize(edges.tobytes())


@op("ApproxTopK", outputs="values:T indices:int32")
def approximate_top_k(x: Array, *, k: int, reduction_dimension: int = -1, is_max_k: bool = True) -> tuple[Array, Array]:
    """Exact, as it is in TensorFlow on a CPU."""
    axis = axis_index(reduction_dimension, x.ndim)
    rows = np.moveaxis(widened(x, FLOAT), axis, -1)
    positions = np.moveaxis(top_k(rows if is_max_k else -rows, k=k)[1], -1, axis)
    return np.take_along_axis(x, positions, axis), positions


@op("IsotonicRegression", outputs="output:output_dtype segments:int32")
def isotonic_regression(x: Array, *, output_dtype: str = "float32") -> tuple[Array, Array]:
    """The nearest rows that never rise. A value joins the pools before it for as long as their mean is lower."""
    rows = widened(x, REAL).reshape(prod(x.shape[:-1]), _row_length(x))
    fitted, segments = np.empty(rows.shape), np.empty(rows.shape, np.int32)
    for number, row in enumerate(rows.tolist()):
        totals: list[float] = []
        counts: list[int] = []
        for total in row:
            count = 1
            while totals and totals[-1] / counts[-1] < total / count:
                total += totals.pop()
                count += counts.pop()
            totals.append(total)
            counts.append(count)
        fitted[number] = np.divide(totals, counts).repeat(counts)
        segments[number] = np.arange(len(counts)).repeat(counts)
    return fitted.astype(numpy_dtype(output_dtype)).reshape(x.shape), segments.reshape(x.shape)
