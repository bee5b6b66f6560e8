"""Kernels that gather, make, pad and index ragged tensors."""

from libc.math cimport ceil, fabs
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from tailrace._core.kernels.array.copying cimport CopyKernel, Walk, copy_strided, fill_tensor, walk_axis, walk_start
from tailrace._core.parts.ragged cimport (
    RaggedGather,
    check_nested_splits,
    check_splits,
    fill_gather,
    gathered_levels,
    measure_gather,
)
from tailrace._core.parts.sequence cimport without_first_axis
from tailrace._core.runtime.kernel cimport (
    DONE,
    Call,
    Kernel,
    broadcast_shapes,
    int_at,
    new_matrix,
    new_output,
    new_vector,
    read_dims,
    read_int,
    require_index_type,
    require_rank,
    require_same_dtype,
    scratch,
    set_int,
    view_output,
)
from tailrace._core.runtime.tensor cimport (
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    MAX_RANK,
    Shape,
    Tensor,
    append_dim,
    checked_product,
    dims_product,
    fail,
    item_size,
    same_shape,
)

ctypedef fused number:
    float
    double
    int32_t
    int64_t


cdef class Gather(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef int i, levels = call.input_count - 2
        cdef RaggedGather gather = RaggedGather(
            <const Tensor**>call.inputs, levels, call.inputs[levels], call.inputs[levels + 1]
        )
        cdef int64_t[2 * MAX_RANK] lengths
        cdef Shape shape
        measure_gather(&gather, lengths, &shape)
        cdef int made = gathered_levels(&gather)
        if made != call.output_count - 1:
            fail("the result has the ragged rank {}, but the op states {}", made, call.output_count - 1)
        for i in range(made):
            new_vector(call, i, call.inputs[0].dtype, lengths[i])
        new_output(call, made, gather.values.dtype, &shape)
        fill_gather(&gather, call.outputs)
        return DONE


cdef inline number bound(const Tensor* tensor, int64_t row, number _) noexcept nogil:
    return (<number*>tensor.data)[row if tensor.shape.rank else 0]


cdef int make_ranges(Call* call, int64_t rows, int splits_dtype, number zero) except -1 nogil:
    cdef number start, limit, delta
    cdef int64_t row, i, total = 0
    cdef uint64_t distance, stride
    cdef double length
    new_vector(call, 0, splits_dtype, rows + 1)
    cdef Tensor* splits = call.outputs[0]
    set_int(splits, 0, 0)
    for row in range(rows):
        start, limit = bound(call.inputs[0], row, zero), bound(call.inputs[1], row, zero)
        delta = bound(call.inputs[2], row, zero)
        if delta == 0:
            fail("the step of row {} is zero", row)
        if (delta > 0 and limit <= start) or (not delta > 0 and limit >= start):
            length = 0
        elif number is float or number is double:
            length = ceil(fabs((limit - start) / delta))
        else:
            distance = <uint64_t>max(start, limit) - <uint64_t>min(start, limit)
            stride = <uint64_t>delta if delta > 0 else -<uint64_t>delta
            length = (distance - 1) // stride + 1
        if not total + length <= (INT32_MAX if splits_dtype == INT32 else 1LL << 52):
            fail("the range of row {} is too long", row)
        total += <int64_t>length
        set_int(splits, row + 1, total)
    cdef number* values = <number*>new_vector(call, 1, call.inputs[0].dtype, total)
    for row in range(rows):
        start, delta = bound(call.inputs[0], row, zero), bound(call.inputs[2], row, zero)
        for i in range(int_at(splits, row), int_at(splits, row + 1)):
            values[i] = start
            start += delta
    return DONE


cdef class Range(Kernel):
    cdef int splits_dtype

    def __init__(self, bint wide):
        self.splits_dtype = INT64 if wide else INT32

    cdef int run(self, Call* call) except -1 nogil:
        cdef int64_t rows = -1
        cdef int i, dtype = call.inputs[0].dtype
        cdef const Tensor* given
        for i in range(3):
            given = call.inputs[i]
            require_same_dtype(call.inputs[0], given)
            if given.shape.rank == 0:
                continue
            if given.shape.rank > 1 or (rows >= 0 and given.size != rows):
                fail("the starts, limits and deltas must be scalars, or vectors of one length")
            rows = given.size
        if rows < 0:
            rows = 1
        if dtype == FLOAT32:
            return make_ranges[float](call, rows, self.splits_dtype, 0)
        if dtype == FLOAT64:
            return make_ranges[double](call, rows, self.splits_dtype, 0)
        require_index_type(call.inputs[0], "a range that is not of floats")
        if dtype == INT32:
            return make_ranges[int32_t](call, rows, self.splits_dtype, 0)
        return make_ranges[int64_t](call, rows, self.splits_dtype, 0)


cdef Tensor* splits_of_row_ids(Call* call, const Tensor* ids, int64_t rows) except NULL nogil:
    require_index_type(ids, "the row ids")
    require_rank(ids, 1, "the row ids")
    cdef Tensor* splits = <Tensor*>scratch(call, 1, sizeof(Tensor))
    cdef int64_t* ends = <int64_t*>scratch(call, checked_product(rows, 1) + 1, sizeof(int64_t))
    cdef int64_t row, position = 0
    ends[0] = 0
    for row in range(rows):
        while position < ids.size and int_at(ids, position) == row:
            position += 1
        ends[row + 1] = position
    if position < ids.size:
        fail("the row id at position {} is out of order, or not in [0, {})", position, rows)
    splits.dtype = INT64
    splits.data = <char*>ends
    splits.size = rows + 1
    splits.shape.rank, splits.shape.dims[0] = 1, rows + 1
    return splits


cdef void place_rows(
    char* target, const Shape* shape, const Tensor** splits, int levels, const Tensor* values, int level, int64_t begin,
    int64_t end,
) noexcept nogil:
    """Copy the items [begin, end) of a level to the axis of that number, as far as they fit."""
    cdef int64_t i, count = min(end - begin, shape.dims[level])
    cdef int64_t step = dims_product(shape, level + 1, shape.rank) * item_size(values.dtype)
    if level == levels:
        memcpy(target, values.data + begin * step, count * step)
        return
    for i in range(count):
        place_rows(
            target + i * step, shape, splits, levels, values, level + 1, int_at(splits[level], begin + i),
            int_at(splits[level], begin + i + 1),
        )


cdef int64_t longest_row(const Tensor* splits) noexcept nogil:
    cdef int64_t i, longest = 0
    for i in range(1, splits.size):
        longest = max(longest, int_at(splits, i) - int_at(splits, i - 1))
    return longest


cdef class ToTensor(CopyKernel):
    """Fills the output with the default, and then copies each innermost row to its place.

    Bit i of `by_row_ids` says that level i comes as row ids. If the first does, the count of rows precedes it.
    """

    cdef uint64_t by_row_ids

    def __init__(self, uint64_t by_row_ids):
        self.by_row_ids = by_row_ids

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* values = call.inputs[1]
        cdef const Tensor* splits[MAX_RANK]
        cdef int level, first = 3 + (self.by_row_ids & 1), levels = call.input_count - first
        cdef int64_t rows = read_int(call.inputs[3], "the count of rows") if self.by_row_ids & 1 else 0
        cdef Shape shape, wanted
        require_same_dtype(values, call.inputs[2])
        shape.rank = levels + values.shape.rank
        if levels < 1 or values.shape.rank == 0 or shape.rank > MAX_RANK:
            fail("it needs a row partition, values with an axis, and at most {} dimensions", MAX_RANK)
        for level in range(levels):
            splits[level] = call.inputs[first + level]
            if self.by_row_ids >> level & 1:
                splits[level] = splits_of_row_ids(call, splits[level], rows)
            check_splits(splits[level], values.shape.dims[0] if level == levels - 1 else 1LL << 56, False)
            if level and splits[level].size - 1 < rows:
                fail("level {} has {} rows, but the one around it needs {}", level, splits[level].size - 1, rows)
            rows = int_at(splits[level], splits[level].size - 1)
            shape.dims[level + 1] = longest_row(splits[level])
        shape.dims[0] = splits[0].size - 1
        for level in range(1, values.shape.rank):
            shape.dims[levels + level] = values.shape.dims[level]
        read_dims(call.inputs[0], &wanted, "the shape")
        cdef bint is_valid = wanted.rank == shape.rank if call.inputs[0].shape.rank else wanted.dims[0] == -1
        if not is_valid:
            fail("the shape must be -1, or have {} sizes", shape.rank)
        for level in range(wanted.rank):
            if wanted.dims[level] != -1:
                if level > levels and wanted.dims[level] != shape.dims[level]:
                    fail("the shape has {} on axis {}, but the values {}", wanted.dims[level], level, shape.dims[level])
                shape.dims[level] = wanted.dims[level]
        new_output(call, 0, values.dtype, &shape)
        self.fill(call, without_first_axis(&values.shape))
        if call.outputs[0].size:
            place_rows(call.outputs[0].data, &shape, splits, levels, values, 0, 0, splits[0].size - 1)
        return DONE

    cdef int fill(self, Call* call, Shape inner) except -1 nogil:
        cdef const Tensor* default = call.inputs[2]
        cdef Tensor* output = call.outputs[0]
        cdef Shape both
        cdef Walk walk
        cdef int axis, own
        broadcast_shapes(&default.shape, &inner, &both)
        if not same_shape(&both, &inner):
            fail("the default does not broadcast to the shape of one value")
        if default.size == 1 or output.size == 0:
            fill_tensor(output, default.data if default.size else NULL, self.isa, call.threads)
            return 0
        cdef int64_t step, width = dims_product(&inner, 0, inner.rank)
        walk_start(&walk, item_size(output.dtype), self.isa, call.threads)
        walk_axis(&walk, output.size // width, 0, width)
        for axis in range(inner.rank):
            own = axis - inner.rank + default.shape.rank
            step = 0  # the default repeats along an axis that it lacks, or has once
            if own >= 0 and default.shape.dims[own] > 1:
                step = dims_product(&default.shape, own + 1, default.shape.rank)
            walk_axis(&walk, inner.dims[axis], step, dims_product(&inner, axis + 1, inner.rank))
        copy_strided(&walk, output.data, default.data)
        return 0


cdef int64_t* list_indices(
    int64_t* target, int64_t* index, const Shape* shape, Tensor** splits, int levels, int axis, int64_t begin,
    int64_t end,
) noexcept nogil:
    """Of all that lies in the items [begin, end) of an axis. `index` has the outer axes. Gives the next target."""
    cdef int64_t i, first = index[0]
    cdef int outer, rank = shape.rank
    if axis == rank - 1:
        for i in range(end - begin):
            target[0] = first
            for outer in range(1, axis):
                target[outer] = index[outer]
            target[axis] = i
            target += rank
        return target
    cdef int64_t inner_begin = 0, inner_end = shape.dims[axis + 1]
    for i in range(begin, end):
        index[axis] = i - begin
        if axis < levels:
            inner_begin, inner_end = int_at(splits[axis], i), int_at(splits[axis], i + 1)
        target = list_indices(target, index, shape, splits, levels, axis + 1, inner_begin, inner_end)
    return target


cdef class ToSparse(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef int axis, levels = call.input_count - 1
        cdef const Tensor* values = call.inputs[levels]
        cdef int64_t index[MAX_RANK]
        cdef Shape shape, flat
        check_nested_splits(<const Tensor**>call.inputs, levels, values, True)
        shape.rank, shape.dims[0] = 1, call.inputs[0].size - 1
        for axis in range(levels):
            append_dim(&shape, longest_row(call.inputs[axis]))
        for axis in range(1, values.shape.rank):
            append_dim(&shape, values.shape.dims[axis])
        cdef int64_t* indices = <int64_t*>new_matrix(call, 0, INT64, values.size, shape.rank)
        index[0] = 0
        if values.size:
            list_indices(indices, index, &shape, call.inputs, levels, 0, 0, shape.dims[0])
        flat.rank, flat.dims[0] = 1, values.size
        view_output(call, 1, values, &flat, 0)
        memcpy(new_vector(call, 2, INT64, shape.rank), shape.dims, shape.rank * sizeof(int64_t))
        return DONE
