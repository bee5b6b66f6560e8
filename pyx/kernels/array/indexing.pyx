"""Kernels that pick elements by index, and those that find indices."""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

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
    new_vector,
    normal_axis,
    read_int,
    require_rank,
    scratch,
    set_int,
    view_output,
)
from tailrace._core.runtime.pacing cimport pace_at
from tailrace._core.runtime.tensor cimport (
    BOOL,
    FLOAT32,
    INT32,
    INT64,
    MAX_RANK,
    STRING,
    Shape,
    Span,
    Tensor,
    dims_product,
    fail,
    item_size,
)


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


cdef const char* nonzero_flags(Call* call, const Tensor* x) except NULL nogil:
    cdef int64_t i
    if x.dtype == BOOL:
        return x.data
    cdef char* flags = <char*>scratch(call, x.size, 1)
    for i in range(x.size):
        flags[i] = (<float*>x.data)[i] != 0 if x.dtype == FLOAT32 else int_at(x, i) != 0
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


cdef inline int64_t next_flag(const char* flags, int64_t i, int64_t end) noexcept nogil:
    """The first one from `i` on that is set, or `end`. It looks at eight at a time."""
    cdef uint64_t word
    while i + 8 <= end and not flags[i]:
        memcpy(&word, flags + i, 8)
        if word:
            break
        i += 8
    while i < end and not flags[i]:
        i += 1
    return i


cdef class Where(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef int64_t position[MAX_RANK]
        cdef int64_t i, count
        cdef int axis, last = x.shape.rank - 1
        if x.dtype != BOOL and x.dtype != FLOAT32 and x.dtype != INT32 and x.dtype != INT64:
            return DECLINED
        cdef const char* flags = nonzero_flags(call, x)
        count = count_flags(flags, x.size)
        cdef int64_t* found = <int64_t*>new_matrix(call, 0, INT64, count, x.shape.rank)
        cdef int64_t* end = found + count * x.shape.rank
        for axis in range(last):
            position[axis] = 0
        while found != end:
            i = next_flag(flags, 0, x.shape.dims[last])
            while i < x.shape.dims[last]:
                for axis in range(last):
                    found[axis] = position[axis]
                found[last] = i
                found += last + 1
                i = next_flag(flags, i + 1, x.shape.dims[last])
            flags += x.shape.dims[last]
            for axis in range(last - 1, -1, -1):
                position[axis] += 1
                if position[axis] < x.shape.dims[axis]:
                    break
                position[axis] = 0
        return DONE


cdef inline uint64_t mix(uint64_t state, uint64_t word) noexcept nogil:
    state = (state ^ word) * 0x9E3779B97F4A7C15ULL
    return (state ^ state >> 32) * 0x9E3779B97F4A7C15ULL


cdef inline uint64_t hash_at(const Tensor* x, int64_t index, uint64_t seed) noexcept nogil:
    """The high bits are the good ones."""
    cdef uint64_t word = 0
    cdef int64_t i
    if x.dtype != STRING:
        return mix(seed, int_at(x, index))
    cdef Span text = (<Span*>x.data)[index]
    for i in range(text.length >> 3):
        memcpy(&word, text.data + 8 * i, 8)
        seed = mix(seed, word)
    word = text.length
    for i in range(text.length & -8, text.length):
        word = word << 8 | <unsigned char>text.data[i]
    return mix(seed, word)


cdef inline bint equal_at(const Tensor* x, int64_t i, int64_t j) noexcept nogil:
    if x.dtype != STRING:
        return int_at(x, i) == int_at(x, j)
    cdef Span a = (<Span*>x.data)[i], b = (<Span*>x.data)[j]
    return a.length == b.length and (a.length == 0 or memcmp(a.data, b.data, a.length) == 0)


cdef class Unique(CopyKernel):
    """Of a vector of integers or strings; with a third output, also the counts.

    Values are numbered as they first occur, through a hash table with linear probing that is at most half full.
    `firsts` has where each number first occurred, so the table holds no values, and the result is a gather.
    """

    cdef int index_type

    def __init__(self, bint wide):
        self.index_type = INT64 if wide else INT32

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef int64_t i, count = 0
        cdef uint64_t slot
        cdef int bits = 3
        if call.input_count == 2:
            require_rank(call.inputs[1], 1, "the axis")
        if call.input_count == 2 and call.inputs[1].size:
            normal_axis(read_int(call.inputs[1], "the axis"), x.shape.rank)
        else:
            require_rank(x, 1, "the input")
        if x.shape.rank != 1 or x.size > INT32_MAX or (x.dtype != INT32 and x.dtype != INT64 and x.dtype != STRING):
            return DECLINED
        while <int64_t>1 << bits < 2 * x.size:
            bits += 1
        cdef uint64_t mask = (<uint64_t>1 << bits) - 1
        cdef int32_t* table = <int32_t*>scratch(call, mask + 1, sizeof(int32_t))  # a value's number, or -1
        cdef int64_t* firsts = <int64_t*>scratch(call, x.size, sizeof(int64_t))
        memset(table, 0xFF, (mask + 1) * sizeof(int32_t))
        new_vector(call, 1, self.index_type, x.size)
        for i in range(x.size):
            pace_at(i)
            # Seeded by an address, so that no fixed input makes every key collide.
            slot = hash_at(x, i, <size_t>table) >> (64 - bits)
            while table[slot] >= 0 and not equal_at(x, i, firsts[table[slot]]):
                slot = (slot + 1) & mask
            if table[slot] < 0:
                table[slot], firsts[count] = <int32_t>count, i
                count += 1
            set_int(call.outputs[1], i, table[slot])
        cdef char* values = new_vector(call, 0, x.dtype, count)
        gather_runs(values, x.data, 1, x.size, firsts, count, item_size(x.dtype), self.isa, 1)
        if call.output_count == 3:
            memset(new_vector(call, 2, self.index_type, count), 0, count * item_size(self.index_type))
            for i in range(x.size):
                slot = int_at(call.outputs[1], i)
                set_int(call.outputs[2], slot, int_at(call.outputs[2], slot) + 1)
        return DONE
