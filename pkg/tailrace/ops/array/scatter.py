"""Ops that write or add values at indices."""

import numpy as np

from tailrace._core.kernels.array import scatter as kernels
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.array import facts
from tailrace.ops.array.indexing import ignores_bad_indices
from tailrace.ops.definition import native_op, op
from tailrace.ops.facts import like_first
from tailrace.ops.numeric import require_real, scalar_integer

native_op("DynamicStitch", "ParallelDynamicStitch", inputs=(2, None))(kernels.DynamicStitch)


@native_op("OneHot", inputs=4, facts=facts.one_hot)
def one_hot(*, axis: int = -1, TI: str = "int64") -> Kernel:
    return kernels.OneHot(axis)


@native_op("SparseToDense", inputs=4)
def sparse_to_dense(*, validate_indices: bool = True) -> Kernel:
    return kernels.SparseToDense(ordered=validate_indices)


def _combine_at(target: Array, indices: Array, updates: Array, combine: np.ufunc) -> Array:
    """For the rare dtypes. The kernel has checked the shapes, and refused any index that is not to be ignored."""
    if indices.ndim == 1:
        indices = indices[:, None]
    inside = ((indices >= 0) & (indices < target.shape[: indices.shape[-1]])).all(-1)
    updates = updates[inside]
    combine.at(target[None], (np.zeros(len(updates), int), *indices[inside].T), updates)
    return target


def _scatter_kernel(mode: str, bad_indices_policy: str, into_zeros: bool = False) -> Kernel:
    return kernels.Scatter(mode, into_zeros, lenient=ignores_bad_indices(bad_indices_policy))


@op("ScatterNd", kernel=lambda bad_indices_policy="": _scatter_kernel("add", bad_indices_policy, into_zeros=True))
def scatter_nd(indices: Array, updates: Array, shape: Array) -> Array:
    zeros = np.full(shape.tolist(), b"" if updates.dtype.hasobject else 0, updates.dtype)
    return _combine_at(zeros, indices, updates, np.add)


@native_op("TensorScatterUpdate", inputs=3, facts=like_first)
def tensor_scatter_update(*, bad_indices_policy: str = "") -> Kernel:
    return _scatter_kernel("update", bad_indices_policy)


def _define_tensor_scatter(mode: str, combine: np.ufunc, *names: str) -> None:
    @op(*names, kernel=lambda bad_indices_policy="": _scatter_kernel(mode, bad_indices_policy), facts=like_first)
    def tensor_scatter(tensor: Array, indices: Array, updates: Array) -> Array:
        return _combine_at(tensor.copy(), indices, updates, combine)


_define_tensor_scatter("add", np.add, "TensorScatterAdd", "ScatterNdNonAliasingAdd")
_define_tensor_scatter("sub", np.subtract, "TensorScatterSub")
_define_tensor_scatter("min", np.minimum, "TensorScatterMin")
_define_tensor_scatter("max", np.maximum, "TensorScatterMax")


def count_by_row(rows: Array, row_count: int, values: Array, size: Array, weights: Array, binary: bool) -> Array:
    """`rows` has the row of each of the `values`."""
    if weights.dtype.kind not in "fiu" or weights.size not in (0, values.size):
        raise InvalidArgumentError("the weights must be real numbers, one for each value or none")
    if size.ndim or size < 0 or (values < 0).any():
        raise InvalidArgumentError("the size must be a scalar, and neither it nor a value may be negative")
    bins, inside = np.zeros((row_count, size.item()), weights.dtype), values < size
    if binary:
        bins[rows[inside], values[inside]] = 1
    else:
        np.add.at(bins, (rows[inside], values[inside]), weights.ravel()[inside] if weights.size else 1)
    return bins


@op("DenseBincount", kernel=lambda binary_output=False: kernels.Bincount(by_row=True, binary=binary_output))
def dense_bincount(values: Array, size: Array, weights: Array, *, binary_output: bool = False) -> Array:
    count, width = np.atleast_2d(values).shape
    bins = count_by_row(np.arange(count).repeat(width), count, values.ravel(), size, weights, binary_output)
    return bins if values.ndim == 2 else bins[0]


@op("Bincount", kernel=lambda: kernels.Bincount(by_row=False, binary=False))
def bincount(values: Array, size: Array, weights: Array) -> Array:
    return dense_bincount(values.ravel(), size, weights)


@op("HistogramFixedWidth", outputs="dtype")
def histogram(values: Array, bounds: Array, bins: Array, *, dtype: str = "int32") -> Array:
    """Values outside the bounds count for the first or the last bin."""
    count = scalar_integer(bins, "nbins")
    if bounds.shape != (2,) or not bounds[0] < bounds[1] or not np.isfinite(bounds).all() or count <= 0:
        raise InvalidArgumentError("value_range must be two finite, rising numbers, and nbins positive")
    low, high = bounds.astype(np.float64)
    offsets = require_real(values, "the values").ravel().astype(np.float64) - low
    if np.isnan(offsets).any():
        raise InvalidArgumentError("a value is NaN")
    places = (offsets / (high / count - low / count)).clip(0, count - 1)
    return np.bincount(places.astype(np.int64), minlength=count).astype(dtype)
