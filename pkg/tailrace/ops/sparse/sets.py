"""Ops that take the last axis of a tensor as a set, and those that count its members."""

from typing import NamedTuple

import numpy as np

from tailrace._core.kernels.sparse.tensors import checked_sparse
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.definition import op
from tailrace.ops.sparse.tensors import Sparse, grouped

_RESULT = "result_indices:int64 result_values:T result_shape:int64"
_COUNTS = "output_indices:int64 output_values:output_type output_dense_shape:int64"
# What an operation keeps: 1 stands for a member of the first set alone, 2 of the second alone, and 3 of both.
_KEPT = {"a-b": [1], "b-a": [2], "intersection": [3], "union": [1, 2, 3]}


class _Sets(NamedTuple):
    shape: tuple[int, ...]  # without the last axis
    places: Array  # for each value, the index of its set
    values: Array


def _require_sets(rank: int) -> None:
    if rank < 2:
        raise InvalidArgumentError(f"a tensor of sets must have at least 2 dimensions, not {rank}")


def _dense_sets(x: Array) -> _Sets:
    _require_sets(x.ndim)
    return _Sets(x.shape[:-1], np.argwhere(np.ones(x.shape, bool))[:, :-1], x.ravel())


def _sparse_sets(indices: Array, values: Array, shape: Array, ordered: bool) -> _Sets:
    sizes = checked_sparse(indices, values, shape, len(shape) if ordered else max(len(shape) - 1, 0))
    _require_sets(len(sizes))
    if ordered and (np.diff(grouped(indices)[1]) <= 0).any():
        raise InvalidArgumentError("the indices are out of order, or repeated")
    return _Sets(sizes[:-1], indices[:, :-1], values)


def _combine(a: _Sets, b: _Sets, operation: str) -> Sparse:
    if operation.lower() not in _KEPT:
        raise InvalidArgumentError(f"the set_operation must be one of {', '.join(_KEPT)}, but is {operation!r}")
    if a.shape != b.shape or a.values.dtype != b.values.dtype:
        raise InvalidArgumentError("the sets must have one dtype, and one shape but for the last axis")
    values, codes = np.unique(np.concatenate([a.values, b.values]), return_inverse=True)
    members, which = grouped(np.column_stack([np.concatenate([a.places, b.places]), codes]))
    owners = np.zeros(len(members), np.int8)
    owners[which[: len(a.values)]] = 1
    owners[which[len(a.values) :]] |= 2
    members = members[np.isin(owners, _KEPT[operation.lower()])]
    sets = grouped(members[:, :-1])[1]
    positions = np.arange(len(sets)) - np.searchsorted(sets, sets)
    shape = np.array([*a.shape, positions.max(initial=-1) + 1], np.int64)
    return np.column_stack([members[:, :-1], positions]), values[members[:, -1]], shape


@op("DenseToDenseSetOperation", outputs=_RESULT)
def dense_with_dense(a: Array, b: Array, *, set_operation: str) -> Sparse:
    return _combine(_dense_sets(a), _dense_sets(b), set_operation)


@op("DenseToSparseSetOperation", outputs=_RESULT)
def dense_with_sparse(
    a: Array, b: Array, b_values: Array, b_shape: Array, *, set_operation: str, validate_indices: bool = True
) -> Sparse:
    return _combine(_dense_sets(a), _sparse_sets(b, b_values, b_shape, validate_indices), set_operation)


@op("SparseToSparseSetOperation", outputs=_RESULT)
def sparse_with_sparse(
    a: Array,
    a_values: Array,
    a_shape: Array,
    b: Array,
    b_values: Array,
    b_shape: Array,
    *,
    set_operation: str,
    validate_indices: bool = True,
) -> Sparse:
    first = _sparse_sets(a, a_values, a_shape, validate_indices)
    return _combine(first, _sparse_sets(b, b_values, b_shape, validate_indices), set_operation)


@op("SetSize", outputs="int32")
def set_size(indices: Array, values: Array, shape: Array, *, validate_indices: bool = True) -> Array:
    sets = _sparse_sets(indices, values, shape, validate_indices)
    members = grouped(np.column_stack([sets.places, np.unique(values, return_inverse=True)[1]]))[0]
    sizes = np.zeros(sets.shape, np.int32)
    np.add.at(sizes, tuple(members[:, :-1].T), 1)
    return sizes


def _count(sets: _Sets, weights: Array, minlength: int, maxlength: int, binary: bool) -> Sparse:
    values = sets.values
    if len(sets.shape) > 1 or values.dtype.kind != "i" or (values < 0).any():
        raise InvalidArgumentError("the input must be a vector or a matrix of integers, and none negative")
    if weights.size not in (0, values.size):
        raise InvalidArgumentError("there must be one weight for each value, or none")
    kept = (values < maxlength) | (maxlength < 0)
    indices, bins = grouped(np.column_stack([sets.places, values])[kept].astype(np.int64))
    totals = np.full(len(indices), binary, weights.dtype)
    if not binary:
        np.add.at(totals, bins, weights.ravel()[kept] if weights.size else 1)
    width = max(int(values.max(initial=0)) + 1, minlength) if maxlength < 0 else maxlength
    return indices, totals, np.array([*sets.shape, width], np.int64)


@op("DenseCountSparseOutput", outputs=_COUNTS)
def count_dense(
    values: Array, weights: Array, *, binary_output: bool, minlength: int = -1, maxlength: int = -1
) -> Sparse:
    if weights.size and weights.shape != values.shape:
        raise InvalidArgumentError("the weights must have the values' shape")
    sets = _Sets((), np.empty((len(values), 0), np.int64), values) if values.ndim == 1 else _dense_sets(values)
    return _count(sets, weights, minlength, maxlength, binary_output)


@op("SparseCountSparseOutput", outputs=_COUNTS)
def count_sparse(
    indices: Array,
    values: Array,
    shape: Array,
    weights: Array,
    *,
    binary_output: bool,
    minlength: int = -1,
    maxlength: int = -1,
) -> Sparse:
    batch = checked_sparse(indices, values, shape)[:-1][:1]
    return _count(_Sets(batch, indices[:, : len(batch)], values), weights, minlength, maxlength, binary_output)


@op("RaggedCountSparseOutput", outputs=_COUNTS)
def count_ragged(
    splits: Array, values: Array, weights: Array, *, binary_output: bool, minlength: int = -1, maxlength: int = -1
) -> Sparse:
    if splits.ndim != 1 or len(splits) < 2 or splits[0] or splits[-1] != values.size or (np.diff(splits) < 0).any():
        raise InvalidArgumentError("the splits must rise from 0 to the number of values, with at least one row")
    rows = np.arange(len(splits) - 1).repeat(np.diff(splits))
    sets = _Sets((len(splits) - 1,), rows[:, None], values.ravel())
    return _count(sets, weights, minlength, maxlength, binary_output)
