"""Kernels that write or add values at indices.

Each works in two passes. The first checks the indices and turns them into positions: numbers of rows in the flat
output, with -1 for one to skip. The second applies the updates in order, so the last of equal indices wins.
"""

from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from tailrace._core.kernels.array.copying cimport (
    CopyKernel,
    append_dims,
    check_indices,
    checked_positions,
    fill_tensor,
    read_indices,
    starts_with,
    updatable_output,
)
from tailrace._core.kernels.array.folding cimport (
    FOLD_ADD,
    FOLD_MAX,
    FOLD_MIN,
    FOLD_SUBTRACT,
    Fold,
    can_fold,
    count_into_bins,
    fill_number,
    fold_rows,
    plain_fold,
)
from tailrace._core.parts.ragged cimport check_splits
from tailrace._core.runtime.kernel cimport (
    DECLINED,
    DONE,
    Call,
    int_at,
    new_output,
    new_vector,
    normal_axis,
    read_dims,
    read_int,
    require_rank,
    require_same_dtype,
    scratch,
    set_int,
)
from tailrace._core.runtime.pacing cimport pace_at
from tailrace._core.runtime.tensor cimport (
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    RESOURCE,
    STRING,
    VARIANT,
    Shape,
    Tensor,
    append_dim,
    checked_product,
    dims_product,
    element_count,
    fail,
    item_size,
    same_shape,
)

cdef enum:
    ASSIGN = -1  # beside the modes of a Fold


cdef void assign_runs(
    char* target, const int64_t* positions, int64_t count, const char* source, int64_t step, int64_t run
) noexcept nogil:
    """Copy `run` bytes to each position that is not negative. The source moves on by `step` bytes for each."""
    cdef int64_t i
    for i in range(count):
        if positions[i] < 0:
            continue
        if run == 4:
            memcpy(target + positions[i] * 4, source + i * step, 4)
        elif run == 8:
            memcpy(target + positions[i] * 8, source + i * step, 8)
        else:
            memcpy(target + positions[i] * run, source + i * step, run)


cdef class Scatter(CopyKernel):
    """Into the first input, or with `into_zeros` into zeros of the shape that the last one holds."""

    cdef int mode
    cdef bint into_zeros, lenient

    def __init__(self, str mode, bint into_zeros, bint lenient):
        self.mode = {"update": ASSIGN, "add": FOLD_ADD, "sub": FOLD_SUBTRACT, "min": FOLD_MIN, "max": FOLD_MAX}[mode]
        self.into_zeros, self.lenient = into_zeros, lenient

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* picks = call.inputs[1 - self.into_zeros]
        cdef const Tensor* updates = call.inputs[2 - self.into_zeros]
        cdef Shape shape, expected
        if self.into_zeros:
            require_rank(call.inputs[2], 1, "the shape")
            read_dims(call.inputs[2], &shape, "the shape")
        else:
            require_same_dtype(call.inputs[0], updates)
            shape = call.inputs[0].shape
        if shape.rank == 0 or picks.shape.rank == 0 or updates.shape.rank == 0:
            fail("the tensor, the indices and the updates must each have at least one axis")
        if element_count(&shape) == 0 and (picks.size or updates.size):
            fail("there are updates for an empty tensor")
        # A vector of indices addresses the first axis.
        cdef int outer_rank = max(picks.shape.rank - 1, 1)
        cdef int64_t depth = picks.shape.dims[outer_rank] if picks.shape.rank > 1 else 1
        cdef int64_t count = dims_product(&picks.shape, 0, outer_rank)
        cdef const int64_t* positions = checked_positions(call, picks, count, depth, &shape, self.lenient)
        expected.rank = 0
        append_dims(&expected, &picks.shape, 0, outer_rank)
        append_dims(&expected, &shape, <int>depth, shape.rank)
        if not same_shape(&expected, &updates.shape):
            fail("the updates' shape must be the indices' first {} axes and the tensor's from {}", outer_rank, depth)
        if self.mode != ASSIGN and not can_fold(updates.dtype):
            if updates.dtype in (RESOURCE, VARIANT) or (updates.dtype == STRING and self.mode != FOLD_ADD):
                fail("this dtype has no arithmetic")
            return DECLINED
        if self.into_zeros:
            new_output(call, 0, updates.dtype, &shape)
            fill_tensor(call.outputs[0], NULL, self.isa, call.threads)
        else:
            updatable_output(call, self.isa)
        cdef int64_t width = dims_product(&shape, <int>depth, shape.rank)
        cdef int64_t run = width * item_size(updates.dtype)
        cdef Fold job = plain_fold(self.mode, call.outputs[0].data, updates.data, positions, count, width)
        if self.mode == ASSIGN:
            assign_runs(job.target, positions, count, updates.data, run, run)
        else:
            fold_rows(&job, updates.dtype, self.isa)
        return DONE


cdef class SparseToDense(CopyKernel):
    cdef bint ordered

    def __init__(self, bint ordered):
        self.ordered = ordered

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* picks = call.inputs[0]
        cdef const Tensor* values = call.inputs[2]
        cdef Shape shape
        if picks.shape.rank > 2:
            fail("the indices must be a scalar, a vector or a matrix")
        cdef int64_t i, count = picks.shape.dims[0] if picks.shape.rank else 1
        cdef int64_t depth = picks.shape.dims[1] if picks.shape.rank == 2 else 1
        require_rank(call.inputs[1], 1, "the shape")
        read_dims(call.inputs[1], &shape, "the shape")
        element_count(&shape)
        if shape.rank != depth:
            fail("the shape has {} axes, but each index has {}", shape.rank, depth)
        if values.shape.rank and (values.shape.rank > 1 or values.size != count):
            fail("the values must be a scalar or a vector of {}", count)
        require_rank(call.inputs[3], 0, "the default")
        require_same_dtype(values, call.inputs[3])
        cdef const int64_t* positions = checked_positions(call, picks, count, depth, &shape, False)
        if self.ordered:
            for i in range(1, count):
                if positions[i] <= positions[i - 1]:
                    fail("indices[{}] is repeated or out of order", i)
        new_output(call, 0, values.dtype, &shape)
        fill_tensor(call.outputs[0], call.inputs[3].data, self.isa, call.threads)
        cdef int64_t step = item_size(values.dtype) if values.shape.rank else 0
        assign_runs(call.outputs[0].data, positions, count, values.data, step, item_size(values.dtype))
        return DONE


cdef class OneHot(CopyKernel):
    cdef int64_t axis

    def __init__(self, int64_t axis):
        self.axis = axis

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* picks = call.inputs[0]
        cdef const Tensor* on = call.inputs[2]
        cdef int64_t i, row = 0, column = 0
        cdef Shape shape
        for i in range(1, 4):
            require_rank(call.inputs[i], 0, "each of depth, on_value and off_value")
        require_same_dtype(on, call.inputs[3])
        if self.axis < -1:
            fail("the axis {} is below -1", self.axis)
        cdef int axis = normal_axis(self.axis, picks.shape.rank + 1)
        cdef int64_t depth = read_int(call.inputs[1], "the depth")
        cdef int64_t inner = dims_product(&picks.shape, axis, picks.shape.rank)
        cdef const int64_t* indices = read_indices(call, picks)
        cdef int64_t* positions = <int64_t*>scratch(call, picks.size, sizeof(int64_t))
        shape.rank = 0
        append_dims(&shape, &picks.shape, 0, axis)
        append_dim(&shape, depth)
        append_dims(&shape, &picks.shape, axis, picks.shape.rank)
        new_output(call, 0, on.dtype, &shape)
        fill_tensor(call.outputs[0], call.inputs[3].data, self.isa, call.threads)
        for i in range(picks.size):
            positions[i] = (row * depth + indices[i]) * inner + column if 0 <= indices[i] < depth else -1
            column += 1
            if column == inner:
                row, column = row + 1, 0
        assign_runs(call.outputs[0].data, positions, picks.size, on.data, 0, item_size(on.dtype))
        return DONE


cdef class MultiHot(CopyKernel):
    """The sum, or with `binary` the maximum, of the one-hot vectors of the indices along their last axis.

    The inputs are the indices, the depth, and no weights of the result's dtype.
    """

    cdef bint binary

    def __init__(self, bint binary):
        self.binary = binary

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* picks = call.inputs[0]
        cdef Shape shape = picks.shape
        require_rank(call.inputs[1], 0, "the depth")
        if shape.rank == 0 or call.inputs[2].size:
            fail("the indices must have an axis, and there may be no weights")
        cdef int64_t row, i, length = shape.dims[shape.rank - 1], depth = read_int(call.inputs[1], "the depth")
        shape.dims[shape.rank - 1] = depth
        element_count(&shape)
        cdef const int64_t* indices = read_indices(call, picks)
        cdef int64_t* positions = <int64_t*>scratch(call, picks.size, sizeof(int64_t))
        for row in range(picks.size // max(length, 1)):
            for i in range(row * length, (row + 1) * length):
                positions[i] = row * depth + indices[i] if 0 <= indices[i] < depth else -1
        count_into_bins(call, &shape, positions, picks.size, call.inputs[2], self.binary, self.isa)
        if self.binary and length == 0:
            fill_number(call.outputs[0], -INFINITY, self.isa, call.threads)
        return DONE


cdef class DynamicStitch(CopyKernel):
    """Rows that no index names are zero."""

    cdef int run(self, Call* call) except -1 nogil:
        cdef int i, parts = call.input_count // 2
        cdef Tensor** picks = call.inputs
        cdef Tensor** data = call.inputs + parts
        cdef const int64_t** indices = <const int64_t**>scratch(call, parts, sizeof(int64_t*))
        cdef int64_t j, last = -1
        cdef Shape shape, other
        if call.input_count % 2:
            fail("there must be as many data inputs as indices")
        for i in range(parts):
            require_same_dtype(data[0], data[i])
            if not starts_with(&data[i].shape, &picks[i].shape, picks[i].shape.rank):
                fail("the shape of data[{}] must start with that of its indices", i)
            other.rank, other.dims[0] = 1, 0
            append_dims(&other, &data[i].shape, picks[i].shape.rank, data[i].shape.rank)
            if i and not same_shape(&shape, &other):
                fail("the rows of data[{}] differ in shape from those before", i)
            shape = other
            indices[i] = read_indices(call, picks[i])
            for j in range(picks[i].size):
                last = max(last, indices[i][j])
        shape.dims[0] = checked_product(last + 1, 1)
        for i in range(parts):
            check_indices(indices[i], picks[i].size, shape.dims[0])
        cdef char* target = new_output(call, 0, data[0].dtype, &shape)
        cdef int64_t run = dims_product(&shape, 1, shape.rank) * item_size(data[0].dtype)
        fill_tensor(call.outputs[0], NULL, self.isa, call.threads)
        for i in range(parts):
            assign_runs(target, indices[i], picks[i].size, data[i].data, run, run)
        return DONE


cdef class Bincount(CopyKernel):
    """With `by_row`, each row of a matrix has its own bins. So has each ragged row, if splits come as a first input."""

    cdef bint by_row, binary

    def __init__(self, bint by_row, bint binary):
        self.by_row, self.binary = by_row, binary

    cdef int run(self, Call* call) except -1 nogil:
        cdef bint ragged = call.input_count == 4
        cdef const Tensor* splits = call.inputs[0]
        cdef const Tensor* x = call.inputs[ragged]
        cdef const Tensor* weights = call.inputs[ragged + 2]
        cdef int64_t i, row, begin, end = 0, signs = 0
        cdef Shape shape
        require_rank(call.inputs[ragged + 1], 0, "the size")
        cdef int64_t size = checked_product(read_int(call.inputs[ragged + 1], "the size"), 1)
        if ragged:
            check_splits(splits, x.size, True)
        if self.by_row and x.shape.rank > 2:
            fail("the input has rank {}, but may have at most 2", x.shape.rank)
        cdef bint matches = same_shape(&x.shape, &weights.shape) if self.by_row else x.size == weights.size
        if weights.size and not matches:
            fail("the weights must be empty or match the input")
        cdef const int64_t* values = read_indices(call, x)
        for i in range(x.size):
            signs |= values[i] | (size - 1 - values[i])
        for i in range(x.size if signs < 0 else 0):
            if values[i] < 0:
                fail("the input has the negative value {}", values[i])
        shape.rank = 0
        if self.by_row and x.shape.rank == 2:
            append_dim(&shape, x.shape.dims[0])
        if ragged:
            append_dim(&shape, splits.size - 1)
        cdef int64_t rows = dims_product(&shape, 0, shape.rank), columns = x.size // max(rows, 1)
        append_dim(&shape, size)
        cdef int64_t* positions = <int64_t*>values
        if x.size and (rows > 1 or signs < 0):
            positions = <int64_t*>scratch(call, x.size, sizeof(int64_t))
            for row in range(rows):
                begin = end
                end = int_at(splits, row + 1) if ragged else begin + columns
                for i in range(begin, end):
                    positions[i] = row * size + values[i] if values[i] < size else -1
        count_into_bins(call, &shape, positions, x.size, weights, self.binary, self.isa)
        return DONE


cdef inline double double_at(const Tensor* x, int64_t i) noexcept nogil:
    if x.dtype == FLOAT32:
        return (<float*>x.data)[i]
    return (<double*>x.data)[i] if x.dtype == FLOAT64 else <double>int_at(x, i)


cdef class Histogram(CopyKernel):
    """Values outside the bounds count for the first or the last bin."""

    cdef bint wide

    def __init__(self, bint wide):
        self.wide = wide

    cdef int run(self, Call* call) except -1 nogil:
        cdef Tensor values = call.inputs[0][0]
        cdef const Tensor* bounds = call.inputs[1]
        require_same_dtype(&values, bounds)
        require_rank(call.inputs[2], 0, "nbins")
        if not can_fold(values.dtype) or bounds.shape.rank != 1 or bounds.size != 2:
            fail("value_range must be two numbers of float32, float64, int32 or int64")
        cdef int64_t i, whole, count = read_int(call.inputs[2], "nbins")
        cdef double place, low = double_at(bounds, 0), high = double_at(bounds, 1)
        if not (low < high and isfinite(low) and isfinite(high) and count > 0):
            fail("value_range must be two finite, rising numbers, and nbins positive")
        new_vector(call, 0, INT64 if self.wide else INT32, count)
        cdef int64_t* bins = <int64_t*>memset(scratch(call, count, sizeof(int64_t)), 0, count * sizeof(int64_t))
        cdef double step = high / count - low / count
        for i in range(values.size):
            pace_at(i)
            place = double_at(&values, i) - low
            if place != place:
                fail("a value is NaN")
            place /= step
            whole = <int64_t>(place if -1e18 < place < 1e18 else 1e18 * (place > 0))
            bins[min(max(whole, 0), count - 1)] += 1
        for i in range(count):
            set_int(call.outputs[0], i, bins[i])
        return DONE
