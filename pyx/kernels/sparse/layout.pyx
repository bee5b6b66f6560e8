"""Kernels that sort, join and cut the entries of sparse tensors."""

from libc.stdint cimport int64_t
from libc.string cimport memchr, memcpy, memset

from tailrace._core.kernels.array.copying cimport CopyKernel, gather_runs
from tailrace._core.kernels.math.sorting cimport Entry, sort_entries
from tailrace._core.kernels.sparse.tensors cimport check_sparse
from tailrace._core.runtime.boundary cimport Tensors
from tailrace._core.runtime.kernel cimport (
    DONE,
    Call,
    new_matrix,
    new_vector,
    normal_axis,
    output_slot,
    read_int,
    read_ints,
    require_rank,
    require_same_dtype,
    scratch,
)
from tailrace._core.runtime.pacing cimport pace
from tailrace._core.runtime.tensor cimport (
    INT64,
    MAX_RANK,
    Tensor,
    byte_size,
    checked_product,
    fail,
    item_size,
    tensor_share,
    vector_over,
)
from tailrace._core.runtime.watch cimport poll_kernel

import numpy as np

cdef struct Entries:  # of a sparse tensor
    const int64_t* indices
    int64_t rank
    Tensor values


cdef inline Entries entries_of(const Tensor* indices, const Tensor* values) noexcept nogil:
    return Entries(<int64_t*>indices.data, indices.shape.dims[1], vector_over(values.data, values.dtype, values.size))


cdef bint is_in_order(const int64_t* indices, int64_t count, int64_t rank) noexcept nogil:
    cdef int64_t i, axis
    cdef const int64_t* index
    for i in range(1, count if rank else 0):
        index, axis = indices + i * rank, 0
        while axis < rank - 1 and index[axis] == index[axis - rank]:
            axis += 1
        if index[axis] < index[axis - rank]:
            return False
    return True


cdef int sort_rows(
    const int64_t* indices, int64_t count, int64_t rank, int64_t* order, char* is_first, Entry* entries
) except -1 nogil:
    """The stable order of a matrix's rows, and where in it a row differs from the one before.

    It sorts by one column after another, within the groups that still tie. `entries` has room for twice the count.
    """
    cdef int64_t i, axis, begin, end, work = 0
    cdef char* following
    for i in range(count):
        entries[i].position, is_first[i] = i, i == 0
    for axis in range(rank if count else 0):
        for i in range(count):
            entries[i].key = indices[entries[i].position * rank + axis]
        end = 0
        while end < count:
            begin = end
            following = <char*>memchr(is_first + begin + 1, 1, count - begin - 1)
            end = count if following == NULL else following - is_first
            pace(&work, end - begin)
            if not sort_entries(entries + begin, entries + count, end - begin):
                poll_kernel()
        for i in range(1, count):
            is_first[i] |= entries[i].key != entries[i - 1].key
    for i in range(count):
        order[i] = entries[i].position
    return 0


def sorted_rows(indices):
    """For ops that are written in NumPy: what `sort_rows` gives for a matrix of int64."""
    count = len(indices)
    order, is_first = np.empty(count, np.int64), np.empty(count, bool)
    cdef Tensors given = Tensors([indices, order, is_first, np.empty((count, 4), np.int64)])
    cdef Tensor* t = given.items
    if t[0].dtype != INT64 or t[0].shape.rank != 2:
        fail("the sparse indices must be a matrix of int64")
    sort_rows(<int64_t*>t[0].data, t[1].size, t[0].shape.dims[1], <int64_t*>t[1].data, t[2].data, <Entry*>t[3].data)
    return order, is_first


cdef class Layout(CopyKernel):
    cdef int64_t* take(
        self, Call* call, const Entries* given, const int64_t* picks, int64_t count, int part, int parts
    ) except NULL nogil:
        """Some entries, as one of the op's sparse outputs. Gives their indices."""
        cdef const Tensor* values = &given.values
        cdef char* indices = new_matrix(call, part, INT64, count, given.rank)
        cdef char* taken = new_vector(call, parts + part, values.dtype, count)
        cdef int64_t index_bytes = given.rank * sizeof(int64_t)
        gather_runs(indices, <char*>given.indices, 1, values.size, picks, count, index_bytes, self.isa, call.threads)
        gather_runs(taken, values.data, 1, values.size, picks, count, item_size(values.dtype), self.isa, call.threads)
        poll_kernel()
        return <int64_t*>indices

    cdef int take_in_order(self, Call* call, const Entries* given) except -1 nogil:
        cdef int64_t count = given.values.size
        cdef int64_t* order = <int64_t*>scratch(call, count, sizeof(int64_t))
        cdef Entry* entries = <Entry*>scratch(call, count, 2 * sizeof(Entry))
        sort_rows(given.indices, count, given.rank, order, <char*>scratch(call, count, 1), entries)
        self.take(call, given, order, count, 0, 1)
        return 0


cdef class Reorder(Layout):
    cdef int run(self, Call* call) except -1 nogil:
        check_sparse(call.inputs[0], call.inputs[1], call.inputs[2], 0)
        cdef Entries given = entries_of(call.inputs[0], call.inputs[1])
        if is_in_order(given.indices, given.values.size, given.rank):
            tensor_share(output_slot(call, 0), call.inputs[0])
            tensor_share(output_slot(call, 1), call.inputs[1])
        else:
            self.take_in_order(call, &given)
        return DONE


cdef class Concat(Layout):
    """The inputs are all the indices, then all the values, and then all the shapes."""

    cdef int64_t axis

    def __init__(self, int64_t axis):
        self.axis = axis

    cdef int run(self, Call* call) except -1 nogil:
        cdef int part, parts = call.input_count // 3
        cdef Tensor** values = call.inputs + parts
        cdef Tensor** shapes = values + parts
        cdef int64_t i, count = 0, done = 0, rank = shapes[0].size
        cdef const int64_t* dims
        if call.input_count % 3:
            fail("there must be as many indices, values and shapes")
        for part in range(parts):
            check_sparse(call.inputs[part], values[part], shapes[part], 0)
            require_same_dtype(values[0], values[part])
            if shapes[part].size != rank:
                fail("the inputs' ranks differ")
            count += values[part].size
        cdef int axis = normal_axis(self.axis, <int>min(rank, 1 << 30))
        cdef int64_t* shape = <int64_t*>memcpy(new_vector(call, 2, INT64, rank), shapes[0].data, byte_size(shapes[0]))
        cdef int64_t* indices = <int64_t*>scratch(call, count, rank * sizeof(int64_t))
        cdef int64_t item = item_size(values[0].dtype), length = 0
        cdef Entries joined = Entries(indices, rank, vector_over(scratch(call, count, item), values[0].dtype, count))
        for part in range(parts):
            dims = <int64_t*>shapes[part].data
            for i in range(rank):
                if dims[i] != shape[i] and i != axis:
                    fail("the shape of input {} differs on another axis than {}", part, axis)
            memcpy(indices + done * rank, call.inputs[part].data, byte_size(call.inputs[part]))
            memcpy(joined.values.data + done * item, values[part].data, byte_size(values[part]))
            for i in range(done, done + values[part].size):
                indices[i * rank + axis] += length
            done += values[part].size
            length += dims[axis]
            if dims[axis] < 0 or length < 0:
                fail("a size on axis {} is negative, or their sum overflows", axis)
        shape[axis] = length
        if is_in_order(indices, count, rank):
            memcpy(new_matrix(call, 0, INT64, count, rank), indices, count * rank * sizeof(int64_t))
            memcpy(new_vector(call, 1, joined.values.dtype, count), joined.values.data, count * item)
        else:
            self.take_in_order(call, &joined)
        return DONE


cdef class Slice(Layout):
    cdef int run(self, Call* call) except -1 nogil:
        check_sparse(call.inputs[0], call.inputs[1], call.inputs[2], 0)
        cdef Entries given = entries_of(call.inputs[0], call.inputs[1])
        cdef int64_t i, axis, index, count = 0, rank = given.rank
        cdef bint is_inside
        for i in range(3, 5):
            if call.inputs[i].shape.rank != 1 or call.inputs[i].size != rank:
                fail("the start and the size must be vectors of {}", rank)
        cdef const int64_t* start = read_ints(call, call.inputs[3], "the start")
        cdef const int64_t* size = read_ints(call, call.inputs[4], "the size")
        cdef int64_t* picks = <int64_t*>scratch(call, given.values.size, sizeof(int64_t))
        for i in range(given.values.size):
            is_inside = True
            for axis in range(rank):
                index = given.indices[i * rank + axis]
                is_inside &= (index >= start[axis]) & (index - start[axis] < size[axis])
            picks[count] = i
            count += is_inside
        cdef int64_t* indices = self.take(call, &given, picks, count, 0, 1)
        cdef int64_t* shape = <int64_t*>new_vector(call, 2, INT64, rank)
        for axis in range(rank):
            shape[axis] = max(min(size[axis], (<int64_t*>call.inputs[2].data)[axis] - start[axis]), 0)
            for i in range(count):
                indices[i * rank + axis] -= start[axis]
        return DONE


cdef class Split(Layout):
    """Into parts of equal length, of which the first are one longer if that leaves a rest."""

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* shape = call.inputs[3]
        check_sparse(call.inputs[1], call.inputs[2], shape, MAX_RANK)
        require_rank(call.inputs[0], 0, "the axis")
        cdef Entries given = entries_of(call.inputs[1], call.inputs[2])
        cdef int axis = normal_axis(read_int(call.inputs[0], "the axis"), <int>min(given.rank, <int64_t>MAX_RANK))
        cdef int part, parts = call.output_count // 3
        cdef int64_t i, index, length = (<int64_t*>shape.data)[axis], count = given.values.size
        if not 1 <= parts <= length:
            fail("{} cannot be split into {} parts", length, parts)
        cdef int64_t least = length // parts, rest = length % parts
        cdef int64_t* ends = <int64_t*>scratch(call, checked_product(count, 2) + parts + 1, sizeof(int64_t))
        cdef int64_t* labels = ends + parts + 1
        cdef int64_t* picks = labels + count
        # A counting sort of the entries by their part.
        memset(ends, 0, (parts + 1) * sizeof(int64_t))
        for i in range(count):
            index = given.indices[i * given.rank + axis]
            labels[i] = index // (least + 1) if index < rest * (least + 1) else (index - rest) // least
            ends[labels[i] + 1] += 1
        for part in range(parts):
            ends[part + 1] += ends[part]
        for i in range(count):
            picks[ends[labels[i]]] = i
            ends[labels[i]] += 1
        cdef int64_t begin = 0, start = 0
        cdef int64_t* indices
        cdef int64_t* dims
        for part in range(parts):
            indices = self.take(call, &given, picks + begin, ends[part] - begin, part, parts)
            for i in range(ends[part] - begin):
                indices[i * given.rank + axis] -= start
            dims = <int64_t*>memcpy(new_vector(call, 2 * parts + part, INT64, given.rank), shape.data, byte_size(shape))
            dims[axis] = least + (part < rest)
            start += dims[axis]
            begin = ends[part]
        return DONE
