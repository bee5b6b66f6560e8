"""Sparse tensors: a matrix of indices, a vector of values, and a shape."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace._core.kernels.sparse import tensors as kernels
from tailrace._core.kernels.sparse.tensors import checked_sparse
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.array.scatter import count_by_row
from tailrace.ops.definition import native_op, op
from tailrace.ops.numeric import axis_index, scalar_integer

Sparse = tuple[Array, Array, Array]
SPARSE = "output_indices:int64 output_values:T output_shape:int64"

native_op("SparseReshape", inputs=3, outputs="output_indices:int64 output_shape:int64")(kernels.Reshape)
native_op(
    "SparseFillEmptyRows",
    inputs=4,
    outputs="output_indices:int64 output_values:T empty_row_indicator:bool reverse_index_map:int64",
)(kernels.FillEmptyRows)


def _in_order(indices: Array, values: Array) -> tuple[Array, Array]:
    order = np.lexsort(indices.T[::-1]) if indices.size else slice(None)
    return indices[order], values[order]


def grouped(indices: Array) -> tuple[Array, Array]:
    """The distinct indices in order, and for each entry which of them it has."""
    distinct, groups = np.unique(indices, axis=0, return_inverse=True)
    return distinct, groups.ravel()


@op("SparseReorder", outputs="output_indices:int64 output_values:T")
def reorder(indices: Array, values: Array, shape: Array) -> tuple[Array, Array]:
    checked_sparse(indices, values, shape, 0)
    return _in_order(indices, values)


@op("SparseConcat", outputs=SPARSE)
def concat(*inputs: Array, concat_dim: int) -> Sparse:
    count = len(inputs) // 3
    indices, values, shapes = inputs[:count], inputs[count : 2 * count], inputs[2 * count :]
    if len({len(checked_sparse(*triple, 0)) for triple in zip(indices, values, shapes, strict=True)}) != 1:
        raise InvalidArgumentError("the inputs' ranks differ")
    axis, sizes = axis_index(concat_dim, len(shapes[0])), np.stack(shapes)
    if np.delete(sizes != sizes[0], axis, 1).any():
        raise InvalidArgumentError(f"the shapes {sizes.tolist()} differ on another axis than {axis}")
    joined, shape = np.concatenate(indices), sizes[0].copy()
    joined[:, axis] += np.repeat(sizes[:, axis].cumsum() - sizes[:, axis], [len(part) for part in indices])
    shape[axis] = sizes[:, axis].sum()
    return (*_in_order(joined, np.concatenate(values)), shape)


@op("SparseSlice", outputs=SPARSE)
def slice_(indices: Array, values: Array, shape: Array, start: Array, size: Array) -> Sparse:
    checked_sparse(indices, values, shape, 0)
    if not shape.shape == start.shape == size.shape:
        raise InvalidArgumentError(f"the start and the size must be vectors of {len(shape)}")
    inside = ((indices >= start) & (indices - start < size)).all(1)
    return indices[inside] - start, values[inside], np.maximum(np.minimum(size, shape - start), 0)


@op("SparseSplit", outputs="output_indices:int64*num_split output_values:T*num_split output_shape:int64*num_split")
def split(axis: Array, indices: Array, values: Array, shape: Array, *, num_split: int) -> list[Array]:
    along = axis_index(scalar_integer(axis, "the axis"), len(checked_sparse(indices, values, shape)))
    if not 1 <= num_split <= shape[along]:
        raise InvalidArgumentError(f"{shape[along]} cannot be split into {num_split} parts")
    parts, start, size = [], np.zeros_like(shape), shape.copy()
    for part in range(num_split):
        size[along] = shape[along] // num_split + (part < shape[along] % num_split)
        parts.append(slice_(indices, values, shape, start, size))
        start[along] += size[along]
    return [part[kind] for kind in range(3) for part in parts]


def _define_reduction(name: str, combine: np.ufunc) -> None:
    @op(f"SparseReduce{name}Sparse", outputs=SPARSE)
    def to_sparse(indices: Array, values: Array, shape: Array, axes: Array, *, keep_dims: bool = False) -> Sparse:
        rank = len(checked_sparse(indices, values, shape))
        kept = ~np.isin(np.arange(rank), [axis_index(axis, rank) for axis in axes.ravel().tolist()])
        distinct, groups = grouped(indices * kept)
        starts = np.searchsorted(np.sort(groups), np.arange(len(distinct)))
        reduced = combine.reduceat(values[np.argsort(groups, kind="stable")], starts, dtype=values.dtype)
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
    distinct, groups = grouped(np.concatenate([a, b]))
    sums = np.zeros(len(distinct), a_values.dtype)
    np.add.at(sums, groups, np.concatenate([a_values, b_values]))
    kept = (np.bincount(groups) == 1) | (np.abs(sums) >= least)
    return distinct[kept], sums[kept], a_shape


@op("SparseSoftmax")
def softmax(indices: Array, values: Array, shape: Array) -> Array:
    if len(checked_sparse(indices, values, shape)) < 2:
        raise InvalidArgumentError("the tensor must have at least two axes")
    indices, values = _in_order(indices, values)
    distinct, groups = grouped(indices[:, :-1])
    highest = np.full(len(distinct), -np.inf)
    np.maximum.at(highest, groups, values)
    powers = np.exp(values - highest[groups])
    return (powers / np.bincount(groups, powers)[groups]).astype(values.dtype)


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
    if checked_sparse(indices.astype(np.int64), values, shape.astype(np.int64)) != dense.shape:
        raise InvalidArgumentError(f"the sparse tensor has the shape {shape.tolist()}, and the dense one another")
    total = dense.copy()
    np.add.at(total, tuple(indices.T), values)
    return total


@op("SparseTensorDenseMatMul")
def dense_matmul(
    indices: Array, values: Array, shape: Array, dense: Array, *, adjoint_a: bool = False, adjoint_b: bool = False
) -> Array:
    sizes = checked_sparse(indices.astype(np.int64), values, shape)
    if adjoint_a:
        indices, values, sizes = indices[:, ::-1], values.conj(), sizes[::-1]
    dense = dense.T.conj() if adjoint_b else dense
    if len(sizes) != 2 or dense.ndim != 2 or sizes[1] != len(dense):
        raise InvalidArgumentError(f"a sparse {list(sizes)} and a dense {list(dense.shape)} cannot be multiplied")
    product = np.zeros((sizes[0], dense.shape[1]), dense.dtype)
    np.add.at(product, indices[:, 0], values[:, None] * dense[indices[:, 1]])
    return product


@op("SparseBincount")
def bincount(
    indices: Array, values: Array, shape: Array, size: Array, weights: Array, *, binary_output: bool = False
) -> Array:
    sizes = checked_sparse(indices, values, shape, 1)
    if len(sizes) == 1:
        return count_by_row(np.zeros(len(values), int), 1, values, size, weights, binary_output)[0]
    return count_by_row(indices[:, 0], sizes[0], values, size, weights, binary_output)


def _define_extremum(name: str, combine: np.ufunc) -> None:
    @op(name, outputs="output_indices:int64 output_values:T")
    def extremum(
        a: Array, a_values: Array, a_shape: Array, b: Array, b_values: Array, b_shape: Array
    ) -> tuple[Array, Array]:
        if checked_sparse(a, a_values, a_shape, 0) != checked_sparse(b, b_values, b_shape, 0):
            raise InvalidArgumentError(f"the shapes {a_shape.tolist()} and {b_shape.tolist()} differ")
        distinct, groups = grouped(np.concatenate([a, b]))
        first, second = np.zeros((2, len(distinct)), a_values.dtype)
        first[groups[: len(a)]] = a_values
        second[groups[len(a) :]] = b_values
        return distinct, combine(first, second)


_define_extremum("SparseSparseMaximum", np.maximum)
_define_extremum("SparseSparseMinimum", np.minimum)
