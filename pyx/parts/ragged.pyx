"""Ragged gather, in two passes: the first checks and measures, the second copies.

Row i of a level holds the items [splits[i], splits[i + 1]) of the next. So an index is a range of one row, which each
level maps to a range of the next, down to one run of values. The result's splits are those of the ranges, shifted to
follow one another. They come after an evenly spaced level for each axis of the indices but the last.
"""

from libc.stdint cimport INT32_MAX
from libc.string cimport memcpy

from tailrace._core.runtime.boundary cimport Tensors
from tailrace._core.runtime.kernel cimport int_at, require_index_type, require_rank, set_int
from tailrace._core.runtime.platform cimport tr_prefetch
from tailrace._core.runtime.tensor cimport INT32, MAX_RANK, checked_product, dims_product, fail, item_size

from collections import namedtuple

import numpy as np

from tailrace.feeds.conversion import Converter
from tailrace.dtypes import TensorSpec
from tailrace.errors import InvalidArgumentError

cdef enum:
    AHEAD = 8  # rows between a prefetch and its use

RaggedGatherResult = namedtuple("RaggedGatherResult", "output_nested_splits output_dense_values", module=__name__)


cdef int check_splits(const Tensor* splits, int64_t limit, bint whole) except -1 nogil:
    cdef int64_t i
    require_index_type(splits, "the row splits")
    require_rank(splits, 1, "the row splits")
    if splits.size == 0:
        fail("the row splits are empty")
    for i in range(1, splits.size):
        if int_at(splits, i) < int_at(splits, i - 1):
            fail("the row splits decrease at position {}", i)
    cdef int64_t first = int_at(splits, 0), last = int_at(splits, splits.size - 1)
    if first < 0 or last > limit or (whole and (first != 0 or last != limit)):
        fail("the row splits run from {} to {}, but there are {} items", first, last, limit)
    return 0


cdef int check_nested_splits(const Tensor** splits, int levels, const Tensor* values, bint whole) except -1 nogil:
    cdef int level
    if values.shape.rank == 0:
        fail("the values must have at least one axis")
    if levels > MAX_RANK:
        fail("a ragged tensor has at most {} levels", MAX_RANK)
    for level in range(levels - 1, -1, -1):
        check_splits(splits[level], values.shape.dims[0] if level == levels - 1 else splits[level + 1].size - 1, whole)
        if splits[level].dtype != splits[0].dtype:
            fail("the row splits differ in dtype")
    return 0


cdef int gathered_levels(const RaggedGather* gather) noexcept nogil:
    return gather.levels + gather.indices.shape.rank - 1


cdef inline int64_t row_at(const RaggedGather* gather, int64_t position) noexcept nogil:
    return int_at(gather.indices, min(position, gather.indices.size - 1))


cdef int measure_gather(const RaggedGather* gather, int64_t* lengths, Shape* shape) except -1 nogil:
    cdef const Tensor* indices = gather.indices
    cdef int level, first = indices.shape.rank - 1  # where the first level goes; a scalar index drops it
    cdef int64_t i, begin, end
    cdef int64_t[MAX_RANK + 1] totals
    if gather.levels < 1:
        fail("there are no row splits")
    check_nested_splits(gather.splits, gather.levels, gather.values, False)
    require_index_type(indices, "the indices")
    cdef int64_t rows = gather.splits[0].size - 1, step = item_size(gather.splits[0].dtype)
    for level in range(gather.levels + 1):
        totals[level] = 0
    for i in range(indices.size):
        begin = int_at(indices, i)
        if not 0 <= begin < rows:
            fail("the index {} at position {} is not in [0, {})", begin, i, rows)
        tr_prefetch(gather.splits[0].data + row_at(gather, i + 2 * AHEAD) * step)
        end = begin + 1
        for level in range(gather.levels):
            begin, end = int_at(gather.splits[level], begin), int_at(gather.splits[level], end)
            totals[level + 1] += end - begin
            if totals[level + 1] >> 56:
                checked_product(totals[level + 1], 256)
    totals[0] = indices.size
    for level in range(gather.levels + 1):
        if gather.splits[0].dtype == INT32 and totals[level] > INT32_MAX:
            fail("int32 row splits cannot count {} items", totals[level])
        if 0 <= first + level and level < gather.levels:
            lengths[first + level] = totals[level] + 1
    for level in range(first):
        lengths[level] = dims_product(&indices.shape, 0, level + 1) + 1
    shape[0] = gather.values.shape
    shape.dims[0] = totals[gather.levels]
    return 0


cdef int fill_gather(const RaggedGather* gather, Tensor** outputs) except -1 nogil:
    cdef const Tensor* values = gather.values
    cdef const Tensor* splits = gather.splits[0]
    cdef Tensor* made
    cdef Tensor* result = outputs[gathered_levels(gather)]
    cdef int level, first = gather.indices.shape.rank - 1
    cdef int64_t i, row, begin, end, shift, rows = splits.size - 1, step = item_size(splits.dtype), copied = 0
    cdef int64_t row_bytes = dims_product(&values.shape, 1, values.shape.rank) * item_size(values.dtype)
    cdef int64_t[MAX_RANK] filled
    for level in range(gathered_levels(gather)):
        set_int(outputs[level], 0, 0)
    for level in range(first):
        for i in range(1, outputs[level].size):
            set_int(outputs[level], i, i * gather.indices.shape.dims[level + 1])
    for level in range(gather.levels):
        filled[level] = 0
    # The bounds are checked again, since another thread may have written to the caller's arrays.
    for i in range(gather.indices.size):
        splits, row = gather.splits[0], row_at(gather, i + AHEAD)
        tr_prefetch(splits.data + row_at(gather, i + 2 * AHEAD) * step)
        if gather.levels == 1 and 0 <= row < rows:
            tr_prefetch(values.data + int_at(splits, row) * row_bytes)
            tr_prefetch(values.data + int_at(splits, row + 1) * row_bytes - 1)
        begin = int_at(gather.indices, i)
        end = begin + 1
        for level in range(gather.levels):
            splits = gather.splits[level]
            if not 0 <= begin <= end < splits.size:
                return changed()
            if first + level >= 0:
                made = outputs[first + level]
                if end - begin >= made.size - filled[level]:
                    return changed()
                shift = int_at(made, filled[level]) - int_at(splits, begin)
                for row in range(begin + 1, end + 1):
                    filled[level] += 1
                    set_int(made, filled[level], int_at(splits, row) + shift)
            begin, end = int_at(splits, begin), int_at(splits, end)
        if not 0 <= begin <= end <= values.shape.dims[0] or end - begin > result.shape.dims[0] - copied:
            return changed()
        memcpy(result.data + copied * row_bytes, values.data + begin * row_bytes, (end - begin) * row_bytes)
        copied += end - begin
    if copied != result.shape.dims[0]:
        return changed()
    return 0


cdef int changed() except -1 nogil:
    return fail("the row splits or the indices changed while they were read")


def checked_splits(list nested_splits, int64_t count):
    """For ops that are written in NumPy: the splits, which must cover `count` values."""
    cdef Tensors given = Tensors(nested_splits)
    cdef int level, levels = len(nested_splits)
    for level in range(levels - 1, -1, -1):
        check_splits(given.items + level, count if level == levels - 1 else given.items[level + 1].size - 1, True)
    return nested_splits


cdef object as_indices(value, str what):
    is_narrow = getattr(value, "dtype", None) == np.int32
    return Converter(what, TensorSpec(np.dtype(np.int32 if is_narrow else np.int64), None))(value)


def ragged_gather(params_nested_splits, params_dense_values, indices, output_ragged_rank=None):
    """The rows of a ragged tensor that `indices` names, as (output_nested_splits, output_dense_values)."""
    cdef const Tensor* splits[MAX_RANK]
    cdef Tensor* outputs[2 * MAX_RANK]
    cdef int64_t[2 * MAX_RANK] lengths
    cdef Shape shape, vector
    cdef int i
    nested = [*params_nested_splits] if np.iterable(params_nested_splits) else []
    if not 1 <= len(nested) <= MAX_RANK:
        raise InvalidArgumentError(f"params_nested_splits must be a list of 1 to {MAX_RANK} vectors of row splits")
    nested = [as_indices(item, "the row splits") for item in nested]
    nested = [item.astype(np.result_type(*nested), copy=False) for item in nested]
    values = params_dense_values
    if not isinstance(values, np.ndarray):
        values = Converter("the values", None)(values)
    # Objects and NumPy's other dtypes are taken afterwards, by their gathered positions.
    is_native = not values.ndim or (values.dtype.char in "?bBhHiIlLqQefdFD" and values.dtype.isnative)
    arrays = [*nested, values if is_native else np.arange(len(values)), as_indices(indices, "the indices")]
    cdef int levels = len(nested)
    cdef Tensors given = Tensors(arrays, levels + MAX_RANK)
    for i in range(levels):
        splits[i] = given.items + i
    cdef RaggedGather gather = RaggedGather(&splits[0], levels, given.items + levels, given.items + levels + 1)
    cdef int made = gathered_levels(&gather)
    if output_ragged_rank not in (None, made):
        raise InvalidArgumentError(f"output_ragged_rank is {output_ragged_rank!r}, but these inputs give {made}")
    with nogil:
        measure_gather(&gather, lengths, &shape)
    results = []
    for i in range(made):
        vector.rank, vector.dims[0] = 1, lengths[i]
        results.append(given.prepare(levels + 2 + i, given.items[0].dtype, &vector))
    gathered = given.prepare(levels + 2 + made, gather.values.dtype, &shape)
    for i in range(made + 1):
        outputs[i] = given.items + levels + 2 + i
    with nogil:
        fill_gather(&gather, outputs)
    return RaggedGatherResult(results, gathered if is_native else values.take(gathered, 0))
