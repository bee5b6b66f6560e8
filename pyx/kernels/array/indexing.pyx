"""Kernels that pick elements by index, and those that find indices."""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from tailrace._core.kernels.array.copying cimport (
    CopyKernel,
    append_dims,
    checked_indices,
    checked_positions,
    gather_runs,
    starts_with,
)
from tailrace._core.runtime.kernel cimport (
    DECLINED,
    DONE,
    Call,
    Kernel,
    int_at,
    new_matrix,
    new_output,
    normal_axis,
    read_int,
    require_rank,
    scratch,
    view_output,
)
from tailrace._core.runtime.pacing cimport pace
from tailrace._core.runtime.tensor cimport (
    BOOL,
    FLOAT32,
    INT32,
    INT64,
    MAX_RANK,
    Shape,
    Tensor,
    dims_product,
    fail,
    item_size,
)


cdef extern from "simd/bits.h" nogil:
    int first_bit(uint64_t bits)


cdef class Gather(CopyKernel):
    """Along the axis that a third input names, or else the first."""

    cdef int64_t batch_dims

    def __init__(self, int64_t batch_dims=0):
        self.batch_dims = batch_dims

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef const Tensor* picks = call.inputs[1]
        cdef int64_t batch
        cdef Shape shape
        cdef int axis = normal_axis(read_int(call.inputs[2], "the axis") if call.input_count == 3 else 0, x.shape.rank)
        if not -picks.shape.rank <= self.batch_dims <= picks.shape.rank:
            fail("batch_dims {} is out of range for indices of rank {}", self.batch_dims, picks.shape.rank)
        cdef int batch_dims = <int>(self.batch_dims + (picks.shape.rank if self.batch_dims < 0 else 0))
        if batch_dims > axis:
            fail("batch_dims {} is above the axis {}", batch_dims, axis)
        if not starts_with(&x.shape, &picks.shape, batch_dims):
            fail("params and indices must agree in their first {} axes", batch_dims)
        shape.rank = 0
        append_dims(&shape, &x.shape, 0, axis)
        append_dims(&shape, &picks.shape, batch_dims, picks.shape.rank)
        append_dims(&shape, &x.shape, axis + 1, x.shape.rank)
        cdef int64_t limit = x.shape.dims[axis], inner = dims_product(&x.shape, axis + 1, x.shape.rank)
        if picks.size == 0 or inner == 0 or dims_product(&x.shape, 0, axis) == 0:
            return view_output(call, 0, x, &shape, 0)  # TensorFlow reads no index then
        cdef const int64_t* indices = checked_indices(call, picks, limit)
        cdef int64_t outer = dims_product(&x.shape, batch_dims, axis), run = inner * item_size(x.dtype)
        if picks.size == 1 and outer == 1:
            return view_output(call, 0, x, &shape, indices[0] * inner)
        cdef int64_t count = dims_product(&picks.shape, batch_dims, picks.shape.rank)
        cdef char* target = new_output(call, 0, x.dtype, &shape)
        for batch in range(dims_product(&x.shape, 0, batch_dims)):
            gather_runs(
                target + batch * outer * count * run, x.data + batch * outer * limit * run, outer, limit,
                indices + batch * count, count, run, self.isa, call.threads,
            )
        return DONE


cdef class GatherNd(CopyKernel):
    cdef bint lenient  # an index that is out of range gives zeros

    def __init__(self, bint lenient):
        self.lenient = lenient

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef const Tensor* picks = call.inputs[1]
        cdef int64_t i
        cdef Shape shape
        if x.shape.rank == 0 or picks.shape.rank == 0:
            fail("params and indices must each have at least one axis")
        cdef int64_t depth = picks.shape.dims[picks.shape.rank - 1]
        cdef int64_t count = dims_product(&picks.shape, 0, picks.shape.rank - 1)
        cdef const int64_t* positions = checked_positions(call, picks, count, depth, &x.shape, self.lenient)
        if count and x.size == 0:
            fail("there are indices, but params is empty")
        shape.rank = 0
        append_dims(&shape, &picks.shape, 0, picks.shape.rank - 1)
        append_dims(&shape, &x.shape, <int>depth, x.shape.rank)
        cdef char* target = new_output(call, 0, x.dtype, &shape)
        cdef int64_t run = dims_product(&x.shape, <int>depth, x.shape.rank) * item_size(x.dtype)
        if not self.lenient:
            gather_runs(target, x.data, 1, 0, positions, count, run, self.isa, call.threads)
            return DONE
        for i in range(count):
            if positions[i] < 0:
                memset(target + i * run, 0, run)
            else:
                memcpy(target + i * run, x.data + positions[i] * run, run)
        return DONE


cdef class DynamicPartition(CopyKernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef const Tensor* labels = call.inputs[1]
        cdef int64_t i, start = 0
        cdef int part
        cdef Shape shape
        if not starts_with(&x.shape, &labels.shape, labels.shape.rank):
            fail("the shape of the data must start with that of the partitions")
        cdef const int64_t* parts = checked_indices(call, labels, call.output_count)
        cdef int64_t* ends = <int64_t*>scratch(call, call.output_count + 1 + labels.size, sizeof(int64_t))
        cdef int64_t* rows = ends + call.output_count + 1
        # A counting sort of the rows by their part.
        memset(ends, 0, (call.output_count + 1) * sizeof(int64_t))
        for i in range(labels.size):
            ends[parts[i] + 1] += 1
        for part in range(call.output_count):
            ends[part + 1] += ends[part]
        for i in range(labels.size):
            rows[ends[parts[i]]] = i
            ends[parts[i]] += 1
        shape.rank = 1
        append_dims(&shape, &x.shape, labels.shape.rank, x.shape.rank)
        cdef int64_t run = dims_product(&shape, 1, shape.rank) * item_size(x.dtype)
        for part in range(call.output_count):
            shape.dims[0] = ends[part] - start
            gather_runs(
                new_output(call, part, x.dtype, &shape), x.data, 1, labels.size, rows + start, shape.dims[0], run,
                self.isa, call.threads,
            )
            start = ends[part]
        return DONE


cdef class BandPart(Kernel):
    """Zeros outside a band of diagonals. A negative count keeps that whole side."""

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        if x.shape.rank < 2:
            fail("the input must have at least two axes, but has {}", x.shape.rank)
        require_rank(call.inputs[1], 0, "num_lower")
        require_rank(call.inputs[2], 0, "num_upper")
        cdef int64_t rows = x.shape.dims[x.shape.rank - 2], columns = x.shape.dims[x.shape.rank - 1]
        cdef int64_t lower = read_int(call.inputs[1], "num_lower"), upper = read_int(call.inputs[2], "num_upper")
        if lower > rows or upper > columns:
            fail("num_lower and num_upper must be at most {} and {}", rows, columns)
        cdef char* target = new_output(call, 0, x.dtype, &x.shape)
        cdef int64_t i, begin, end, row = 0, work = 0, item = item_size(x.dtype), run = columns * item
        for i in range(x.size // max(columns, 1)):
            pace(&work, run)
            begin = item * (0 if lower < 0 else min(max(row - lower, 0), columns))
            end = item * (columns if upper < 0 else min(row + upper + 1, columns))
            memset(target + i * run, 0, begin)
            memcpy(target + i * run + begin, x.data + i * run + begin, end - begin)
            memset(target + i * run + end, 0, run - end)
            row = row + 1 if row + 1 < rows else 0
        return DONE


cdef const char* nonzero_flags(Call* call, const Tensor* x) except NULL nogil:
    cdef int64_t i
    if x.dtype == BOOL:
        return x.data
    cdef char* flags = <char*>scratch(call, x.size, 1)
    cdef const float* floats = <float*>x.data
    cdef int64_t size = x.size
    if x.dtype == FLOAT32:
        for i in range(size):
            flags[i] = floats[i] != 0
    else:
        for i in range(size):
            flags[i] = int_at(x, i) != 0
    return flags


cdef int64_t count_flags(const char* flags, int64_t size) noexcept nogil:
    """A byte holds the count of each short run, so that the compiler adds many at once."""
    cdef int64_t run, i, count = 0
    cdef unsigned char in_run
    for run in range(size // 128):
        in_run = 0
        for i in range(128):
            in_run += flags[128 * run + i] != 0
        count += in_run
    for i in range(size & -128, size):
        count += flags[i] != 0
    return count


cdef inline uint64_t flag_bits(const char* flags) noexcept nogil:
    """A bit for each of 64 flags. A sum marks each byte that is not zero, and a product gathers eight marks."""
    cdef uint64_t word, bits = 0, low = 0x7f7f7f7f7f7f7f7fULL
    cdef int i
    for i in range(8):
        memcpy(&word, flags + 8 * i, 8)
        word = (((word & low) + low) | word) & ~low
        bits |= word * 0x0002040810204081ULL >> 56 << 8 * i
    return bits


cdef void list_flags(const char* flags, int64_t size, int64_t* found) noexcept nogil:
    cdef int64_t block, i
    cdef uint64_t bits
    for block in range(size // 64):
        bits = flag_bits(flags + 64 * block)
        while bits:
            found[0] = 64 * block + first_bit(bits)
            found += 1
            bits &= bits - 1
    for i in range(size & -64, size):
        if flags[i]:
            found[0] = i
            found += 1


cdef void unravel(const int64_t* positions, int64_t count, const Shape* shape, int64_t* indices) noexcept nogil:
    """Of rising positions, which may lie at the end of `indices`. Only one that starts a new row is divided."""
    cdef int64_t outer[MAX_RANK]
    cdef int axis, last = shape.rank - 1
    cdef int64_t i, position, row, row_start = 0, row_end = 0, length = shape.dims[last]
    for i in range(count):
        position = positions[i]
        if position >= row_end:
            row = position // length
            row_start, row_end = row * length, (row + 1) * length
            for axis in range(last - 1, 0, -1):
                outer[axis] = row % shape.dims[axis]
                row //= shape.dims[axis]
            outer[0] = row
        indices[0] = outer[0]
        for axis in range(1, last):
            indices[axis] = outer[axis]
        indices[last] = position - row_start
        indices += last + 1


cdef class Where(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        if x.dtype != BOOL and x.dtype != FLOAT32 and x.dtype != INT32 and x.dtype != INT64:
            return DECLINED
        cdef const char* flags = nonzero_flags(call, x)
        cdef int64_t count = count_flags(flags, x.size)
        cdef int64_t* indices = <int64_t*>new_matrix(call, 0, INT64, count, x.shape.rank)
        if call.outputs[0].size == 0:
            return DONE
        cdef int64_t* positions = indices + count * (x.shape.rank - 1)
        list_flags(flags, x.size, positions)
        if x.shape.rank > 1:
            unravel(positions, count, &x.shape, indices)
        return DONE
