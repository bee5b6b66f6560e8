"""Sparse tensors: a matrix of indices, a vector of values, and a shape."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace._core.kernels.math.segments import SparseProduct
from tailrace._core.kernels.sparse import layout
from tailrace._core.kernels.sparse import tensors as kernels
from tailrace._core.kernels.sparse.tensors import checked_sparse
from tailrace._core.runtime.kernel import Kernel
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.array.rows import combine_rows, flat_positions
from tailrace.ops.definition import native_op, op
from tailrace.ops.numeric import FLOAT, axis_index, widened
from tailrace.ops.sparse.groups import grouped

Sparse = tuple[Array, Array, Array]
SPARSE = "output_indices:int64 output_values:T output_shape:int64"

native_op("SparseReshape", inputs=3, outputs="output_indices:int64 output_shape:int64")(kernels.Reshape)
native_op(
    "SparseFillEmptyRows",
    inputs=4,
    outputs="output_indices:int64 output_values:T empty_row_indicator:bool reverse_index_map:int64",
)(kernels.FillEmptyRows)
native_op("SparseReorder", inputs=3, outputs="output_indices:int64 output_values:T")(layout.Reorder)
native_op("SparseSlice", inputs=5, outputs=SPARSE)(layout.Slice)
native_op(
    "SparseSplit",
    inputs=4,
    outputs="output_indices:int64*num_split output_values:T*num_split output_shape:int64*num_split",
)(layout.Split)


@native_op("SparseConcat", inputs=(3, None), outputs=SPARSE)
def concat(*, concat_dim: int) -> Kernel:
    return layout.Concat(concat_dim)


@native_op("SparseBincount", inputs=5)
def bincount(*, binary_output: bool = False) -> Kernel:
    return kernels.Bincount(binary_output)


def _define_reduction(name: str, combine: np.ufunc) -> None:
    @op(f"SparseReduce{name}Sparse", outputs=SPARSE)
    def to_sparse(indices: Array, values: Array, shape: Array, axes: Array, *, keep_dims: bool = False) -> Sparse:
        rank = len(checked_sparse(indices, values, shape))
        kept = np.ones(rank, bool)
        kept[[axis_index(axis, rank) for axis in axes.ravel().tolist()]] = False
        groups = grouped(indices.compress(kept, 1))
        distinct, reduced = indices.take(groups.firsts, 0) * kept, groups.reduce(combine, values)
        return (distinct, reduced, np.where(kept, shape, 1)) if keep_dims else (distinct[:, kept], reduced, shape[kept])

    @op(f"SparseReduce{name}")
    def to_dense(indices: Array, values: Array, shape: Array, axes: Array, *, keep_dims: bool = False) -> Array:
        indices, values, shape = to_sparse(indices, values, shape, axes, keep_dims=keep_dims)
        dense = np.zeros((1, *shape.tolist()), values.dtype)
        dense[(np.zeros(len(indices), int), *indices.T)] = values
        return dense[0]


_define_reduction("Sum", np.add)
_define_reduction("Max", np.maximum)


@op("SparseAdd", outputs="sum_indices:int64 sum_values:T sum_shape:int64")
def add(a: Array, a_values: Array, a_shape: Array, b: Array, b_values: Array, b_shape: Array, least: Array) -> Sparse:
    if checked_sparse(a, a_values, a_shape) != checked_sparse(b, b_values, b_shape):
        raise InvalidArgumentError(f"the shapes {a_shape.tolist()} and {b_shape.tolist()} differ")
    indices = np.concatenate([a, b])
    groups = grouped(indices)
    sums = np.zeros(len(groups.starts), a_values.dtype)
    combine_rows(np.add, sums, groups.labels(), np.concatenate([a_values, b_values]))
    kept = (groups.sizes == 1) | (np.abs(sums) >= least)
    return indices.take(groups.firsts[kept], 0), sums[kept], a_shape


@op("SparseSoftmax")
def softmax(indices: Array, values: Array, shape: Array) -> Array:
    if len(checked_sparse(indices, values, shape)) < 2:
        raise InvalidArgumentError("the tensor must have at least two axes")
    order = grouped(indices).order
    rows, logits = grouped(indices.take(order, 0)[:, :-1]), widened(values, FLOAT).take(order)
    powers = np.exp(logits - rows.reduce(np.maximum, logits).repeat(rows.sizes))
    return (powers / rows.reduce(np.add, powers).repeat(rows.sizes)).astype(values.dtype, copy=False)


def _define_elementwise(name: str, combine: Callable[[Array, Array], Any]) -> None:
    @op(f"SparseDenseCwise{name}")
    def elementwise(indices: Array, values: Array, shape: Array, dense: Array) -> Array:
        spread = np.broadcast_to(dense, checked_sparse(indices, values, shape))
        return np.asarray(combine(values, spread[tuple(indices.T)])).astype(values.dtype)


_define_elementwise("Add", np.add)
_define_elementwise("Mul", np.multiply)
_define_elementwise("Div", lambda x, y: (x - np.fmod(x, y)) // y if x.dtype.kind in "iu" else x / y)


@op("SparseTensorDenseAdd")
def dense_add(indices: Array, values: Array, shape: Array, dense: Array) -> Array:
    if checked_sparse(indices.astype(np.int64, copy=False), values, shape.astype(np.int64)) != dense.shape:
        raise InvalidArgumentError(f"the sparse tensor has the shape {shape.tolist()}, and the dense one another")
    total = dense.copy()
    combine_rows(np.add, total.reshape(-1), flat_positions(indices, dense.shape), values)
    return total


def _product_kernel(*, adjoint_a: bool = False, adjoint_b: bool = False) -> Kernel:
    return SparseProduct(adjoint_a, adjoint_b)


@op("SparseTensorDenseMatMul", kernel=_product_kernel)
def dense_matmul(
    indices: Array, values: Array, shape: Array, dense: Array, *, adjoint_a: bool = False, adjoint_b: bool = False
) -> Array:
    """For the rare dtypes. The kernel has checked the inputs."""
    if adjoint_a:
        indices, values, shape = indices[:, ::-1], values.conj(), shape[::-1]
    dense = dense.T.conj() if adjoint_b else dense
    product = np.zeros((shape[0], dense.shape[1]), dense.dtype)
    np.add.at(product, indices[:, 0], values[:, None] * dense[indices[:, 1]])
    return product


def _define_extremum(name: str, combine: np.ufunc) -> None:
    @op(name, outputs="output_indices:int64 output_values:T")
    def extremum(
        a: Array, a_values: Array, a_shape: Array, b: Array, b_values: Array, b_shape: Array
    ) -> tuple[Array, Array]:
        if checked_sparse(a, a_values, a_shape, 0) != checked_sparse(b, b_values, b_shape, 0):
            raise InvalidArgumentError(f"the shapes {a_shape.tolist()} and {b_shape.tolist()} differ")
        indices = np.concatenate([a, b])
        groups = grouped(indices)
        labels = groups.labels()
        first, second = np.zeros((2, len(groups.starts)), a_values.dtype)
        first[labels[: len(a)]] = a_values
        second[labels[len(a) :]] = b_values
        return indices.take(groups.firsts, 0), combine(first, second)


_define_extremum("SparseSparseMaximum", np.maximum)
_define_extremum("SparseSparseMinimum", np.minimum)
