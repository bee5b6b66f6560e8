"""Ops that take the last axis of a tensor as a set, and those that count its members."""

from typing import NamedTuple

import numpy as np

from tailrace._core.kernels.sparse.tensors import checked_sparse
from tailrace.dtypes import Array
from tailrace.errors import InvalidArgumentError
from tailrace.ops.array.rows import combine_rows, flat_positions
from tailrace.ops.definition import op
from tailrace.ops.sparse.groups import grouped
from tailrace.ops.sparse.tensors import Sparse

_RESULT = "result_indices:int64 result_values:T result_shape:int64"
_COUNTS = "output_indices:int64 output_values:output_type output_dense_shape:int64"
# Whether an operation keeps a value, from whether it is in the first set and in the second.
_KEEPS = {"a-b": np.greater, "b-a": np.less, "intersection": np.logical_and, "union": np.logical_or}
_LONGEST_PACKED = 64  # bytes of a string


class _Sets(NamedTuple):
    shape: tuple[int, ...]  # without the last axis
    places: Array  # for each value, the index of its set
    values: Array


def _require_sets(rank: int) -> None:
    if rank < 2:
        raise InvalidArgumentError(f"a tensor of sets must have at least 2 dimensions, not {rank}")


def _dense_sets(x: Array) -> _Sets:
    _require_sets(x.ndim)
    return _Sets(x.shape[:-1], np.argwhere(np.ones(x.shape[:-1], bool)).repeat(x.shape[-1], 0), x.ravel())


def _sparse_sets(indices: Array, values: Array, shape: Array, ordered: bool) -> _Sets:
    sizes = checked_sparse(indices, values, shape, len(shape) if ordered else max(len(shape) - 1, 0))
    _require_sets(len(sizes))
    if ordered and not np.array_equal(grouped(indices).firsts, np.arange(len(indices))):
        raise InvalidArgumentError("the indices are out of order, or repeated")
    return _Sets(sizes[:-1], indices[:, :-1], values)


def _sort_keys(values: Array) -> Array:
    """One int64 or a row of them for each value, which sort as the values do."""
    if values.dtype.kind in "iu" and values.dtype != np.uint64:
        return values.astype(np.int64, copy=False)
    if values.dtype.hasobject:
        lengths = np.fromiter(map(len, values.tolist()), np.int64, len(values))
        words = lengths.max(initial=0) // 8 + 1
        if 8 * words <= _LONGEST_PACKED:  # the length tells a string's own zeros from the padding
            packed = values.astype(f"S{8 * words}").view(">i8").reshape(-1, words)
            return np.column_stack([packed ^ np.iinfo(np.int64).min, lengths])
    return np.unique(values, return_inverse=True)[1]


def _combine(a: _Sets, b: _Sets, operation: str) -> Sparse:
    if operation.lower() not in _KEEPS:
        raise InvalidArgumentError(f"the set_operation must be one of {', '.join(_KEEPS)}, but is {operation!r}")
    if a.shape != b.shape or a.values.dtype != b.values.dtype:
        raise InvalidArgumentError("the sets must have one dtype, and one shape but for the last axis")
    places, values = np.concatenate([a.places, b.places]), np.concatenate([a.values, b.values])
    equals = grouped(np.column_stack([places, _sort_keys(values)]))
    firsts, lasts = equals.firsts, equals.order.take(equals.starts + equals.sizes - 1)
    members = firsts[_KEEPS[operation.lower()](firsts < len(a.values), lasts >= len(a.values))]
    places = places.take(members, 0)
    sets = grouped(places)
    positions = np.arange(len(members)) - sets.starts.repeat(sets.sizes)
    shape = np.array([*a.shape, sets.sizes.max(initial=0)], np.int64)
    return np.column_stack([places, positions]), values.take(members), shape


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
    members = grouped(np.column_stack([sets.places, _sort_keys(values)])).firsts
    sizes = np.zeros(sets.shape, np.int32)
    combine_rows(
        np.add, sizes.reshape(-1), flat_positions(sets.places.take(members, 0), sets.shape), np.ones((), np.int32)
    )
    return sizes


def _count(sets: _Sets, weights: Array, minlength: int, maxlength: int, binary: bool) -> Sparse:
    values = sets.values
    if len(sets.shape) > 1 or values.dtype.kind != "i" or (values < 0).any():
        raise InvalidArgumentError("the input must be a vector or a matrix of integers, and none negative")
    if weights.size not in (0, values.size):
        raise InvalidArgumentError("there must be one weight for each value, or none")
    kept = (values < maxlength) | (maxlength < 0)
    pairs = np.column_stack([sets.places, values.astype(np.int64)]).compress(kept, 0)
    bins = grouped(pairs)
    if binary or not weights.size:
        totals = np.ones(len(bins.starts), weights.dtype) if binary else bins.sizes.astype(weights.dtype)
    else:
        totals = np.zeros(len(bins.starts), weights.dtype)
        combine_rows(np.add, totals, bins.labels(), weights.ravel()[kept])
    width = max(int(values.max(initial=0)) + 1, minlength) if maxlength < 0 else maxlength
    return pairs.take(bins.firsts, 0), totals, np.array([*sets.shape, width], np.int64)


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
