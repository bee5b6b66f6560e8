"""Ops that write or add values at indices."""

import numpy as np

from tailrace._core.kernel import Kernel
from tailrace._core.kernels import scatter as kernels
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.indexing import ignores_bad_indices
from tailrace.ops.table import native_op, op

native_op("DynamicStitch", "ParallelDynamicStitch", inputs=(2, None))(kernels.DynamicStitch)


@native_op("OneHot", inputs=4)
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


@native_op("TensorScatterUpdate", inputs=3)
def tensor_scatter_update(*, bad_indices_policy: str = "") -> Kernel:
    return _scatter_kernel("update", bad_indices_policy)


def _define_tensor_scatter(name: str, mode: str, combine: np.ufunc) -> None:
    @op(name, kernel=lambda bad_indices_policy="": _scatter_kernel(mode, bad_indices_policy))
    def tensor_scatter(tensor: Array, indices: Array, updates: Array) -> Array:
        return _combine_at(tensor.copy(), indices, updates, combine)


_define_tensor_scatter("TensorScatterAdd", "add", np.add)
_define_tensor_scatter("TensorScatterSub", "sub", np.subtract)
_define_tensor_scatter("TensorScatterMin", "min", np.minimum)
_define_tensor_scatter("TensorScatterMax", "max", np.maximum)


@op("DenseBincount", kernel=lambda binary_output=False: kernels.Bincount(by_row=True, binary=binary_output))
def dense_bincount(values: Array, size: Array, weights: Array, *, binary_output: bool = False) -> Array:
    if weights.dtype.kind not in "fiu":
        raise InvalidArgumentError("the weights must be real numbers")
    rows = np.atleast_2d(values)
    bins = np.zeros((len(rows), size.item()), weights.dtype)
    inside = rows < size
    cells = (np.nonzero(inside)[0], rows[inside])
    if binary_output:
        bins[cells] = 1
    else:
        np.add.at(bins, cells, weights.reshape(rows.shape)[inside] if weights.size else 1)
    return bins if values.ndim == 2 else bins[0]


@op("Bincount", kernel=lambda: kernels.Bincount(by_row=False, binary=False))
def bincount(values: Array, size: Array, weights: Array) -> Array:
    return dense_bincount(values.ravel(), size, weights)
