"""Ops that write or add values at indices."""

from math import prod

import numpy as np

from tailrace._core.kernels.array import scatter as kernels
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import Array
from tailrace.ops.array import facts
from tailrace.ops.array.indexing import ignores_bad_indices, is_wide
from tailrace.ops.array.rows import combine_rows, flat_positions
from tailrace.ops.definition import native_op, op
from tailrace.ops.facts import like_first

native_op("DynamicStitch", "ParallelDynamicStitch", inputs=(2, None))(kernels.DynamicStitch)


@native_op("OneHot", inputs=4, facts=facts.one_hot)
def one_hot(*, axis: int = -1, TI: str = "int64") -> Kernel:
    return kernels.OneHot(axis)


@native_op("_MultiHot", inputs=3, facts=facts.multi_hot)
def multi_hot(*, binary: bool) -> Kernel:
    return kernels.MultiHot(binary)


@native_op("SparseToDense", inputs=4)
def sparse_to_dense(*, validate_indices: bool = True) -> Kernel:
    return kernels.SparseToDense(ordered=validate_indices)


def _combine_at(target: Array, indices: Array, updates: Array, combine: np.ufunc) -> Array:
    """For the rare dtypes. The kernel has checked the shapes, and refused any index that is not to be ignored."""
    if indices.ndim == 1:
        indices = indices[:, None]
    inside = ((indices >= 0) & (indices < target.shape[: indices.shape[-1]])).all(-1)
    leading = target.shape[: indices.shape[-1]]
    rows = target.reshape(prod(leading), *target.shape[len(leading) :])
    combine_rows(combine, rows, flat_positions(indices[inside], leading), updates[inside])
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


@native_op("DenseBincount", inputs=3)
def dense_bincount(*, binary_output: bool = False) -> Kernel:
    return kernels.Bincount(by_row=True, binary=binary_output)


@native_op("Bincount", inputs=3)
def bincount() -> Kernel:
    return kernels.Bincount(by_row=False, binary=False)


@native_op("HistogramFixedWidth", inputs=3, outputs="dtype")
def histogram(*, dtype: str = "int32") -> Kernel:
    return kernels.Histogram(is_wide(dtype))
