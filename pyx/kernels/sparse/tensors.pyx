"""Kernels of sparse tensors, which are a matrix of indices, a vector of values and a shape."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from tailrace._core.kernels.array.copying cimport CopyKernel
from tailrace._core.kernels.array.folding cimport count_into_bins
from tailrace._core.runtime.boundary cimport Tensors
from tailrace._core.runtime.kernel cimport (
    DONE,
    Call,
    Kernel,
    new_matrix,
    new_vector,
    output_slot,
    read_dims,
    read_int,
    read_ints,
    require_rank,
    require_same_dtype,
    scratch,
)
from tailrace._core.runtime.tensor cimport (
    BOOL,
    INT64,
    MAX_RANK,
    Shape,
    append_dim,
    checked_product,
    element_count,
    fail,
    item_size,
    same_shape,
    tensor_share,
)


cdef int check_sparse(const Tensor* indices, const Tensor* values, const Tensor* shape, int bounded) except -1 nogil:
    cdef const int64_t* index = <int64_t*>indices.data
    cdef const int64_t* dims = <int64_t*>shape.data
    cdef int64_t i, axis, rank = shape.size
    require_rank(indices, 2, "the sparse indices")
    require_rank(shape, 1, "the dense shape")
    if indices.dtype != INT64 or shape.dtype != INT64:
        fail("the sparse indices and the dense shape must be int64")
    if indices.shape.dims[1] != rank:
        fail("each sparse index has {} parts, but the dense shape has {}", indices.shape.dims[1], rank)
    if values != NULL and (values.shape.rank != 1 or values.size != indices.shape.dims[0]):
        fail("the sparse values must be a vector of {}", indices.shape.dims[0])
    for axis in range(min(rank, <int64_t>bounded)):
        checked_product(dims[axis], 0)
        for i in range(indices.shape.dims[0]):
            if not 0 <= index[i * rank + axis] < dims[axis]:
                fail(
                    "the sparse index {} has {} on axis {}, not in [0, {})", i, index[i * rank + axis], axis, dims[axis]
                )
    return 0


def checked_sparse(indices, values, shape, int bounded=MAX_RANK):
    """For ops that are written in NumPy. Returns the shape as a tuple."""
    cdef Tensors given = Tensors([indices, values, shape])
    check_sparse(given.items, given.items + 1, given.items + 2, bounded)
    return tuple(shape.tolist())


cdef class Reshape(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* indices = call.inputs[0]
        cdef Shape old, new
        cdef int axis, unknown = -1
        cdef int64_t i, position
        check_sparse(indices, NULL, call.inputs[1], 0)
        require_rank(call.inputs[2], 1, "the new shape")
        read_dims(call.inputs[1], &old, "the dense shape")
        read_dims(call.inputs[2], &new, "the new shape")
        cdef int64_t size = element_count(&old), count = indices.shape.dims[0]
        for axis in range(new.rank):
            if new.dims[axis] == -1 and unknown < 0:
                unknown, new.dims[axis] = axis, 1
        if unknown >= 0:
            if element_count(&new) == 0:
                fail("the size of -1 cannot be inferred beside one of 0")
            new.dims[unknown] = size // element_count(&new)
        if element_count(&new) != size or (count and not size and not same_shape(&old, &new)):
            fail("the new shape does not hold the {} elements of the old one", size)
        memcpy(new_vector(call, 1, INT64, new.rank), new.dims, new.rank * sizeof(int64_t))
        if same_shape(&old, &new):
            tensor_share(output_slot(call, 0), indices)
            return DONE
        cdef const int64_t* source = <int64_t*>indices.data
        cdef int64_t* target = <int64_t*>new_matrix(call, 0, INT64, count, new.rank)
        if new.rank == 0:
            return DONE
        # Each index becomes its row-major position in the old shape, which is then taken apart by the new one.
        for i in range(count):
            position = 0
            for axis in range(old.rank):
                position = position * old.dims[axis] + source[i * old.rank + axis]
            for axis in range(new.rank - 1, 0, -1):
                target[i * new.rank + axis] = position % new.dims[axis]
                position //= new.dims[axis]
            target[i * new.rank] = position
        return DONE


cdef class FillEmptyRows(Kernel):
    """Also sorts the entries by row, and keeps their order within one.

    It is a counting sort: `cursors` holds each row's count of entries, and then the place for its next one.
    """

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* values = call.inputs[1]
        cdef const Tensor* default = call.inputs[3]
        check_sparse(call.inputs[0], values, call.inputs[2], 1)
        require_rank(default, 0, "the default")
        require_same_dtype(values, default)
        if call.inputs[2].size == 0:
            fail("the dense shape is empty")
        cdef const int64_t* source = <int64_t*>call.inputs[0].data
        cdef int64_t i, row, count, total = 0, rank = call.inputs[2].size, size = item_size(values.dtype)
        cdef int64_t rows = (<int64_t*>call.inputs[2].data)[0]
        cdef char* empty = new_vector(call, 2, BOOL, rows)
        cdef int64_t* places = <int64_t*>new_vector(call, 3, INT64, values.size)
        cdef int64_t* cursors = <int64_t*>scratch(call, rows, sizeof(int64_t))
        memset(cursors, 0, rows * sizeof(int64_t))
        for i in range(values.size):
            cursors[source[i * rank]] += 1
        for row in range(rows):
            count = cursors[row]
            empty[row] = count == 0
            cursors[row] = total
            total += max(count, 1)
        cdef int64_t* target = <int64_t*>new_matrix(call, 0, INT64, total, rank)
        cdef char* filled = new_vector(call, 1, values.dtype, total)
        for row in range(rows):
            if empty[row]:
                memset(target + cursors[row] * rank, 0, rank * sizeof(int64_t))
                target[cursors[row] * rank] = row
                memcpy(filled + cursors[row] * size, default.data, size)
        cdef int64_t begin, end = 0
        while end < values.size:  # neighbours in one row move together
            begin, row = end, source[end * rank]
            while end < values.size and source[end * rank] == row:
                places[end] = cursors[row] + end - begin
                end += 1
            memcpy(target + cursors[row] * rank, source + begin * rank, (end - begin) * rank * sizeof(int64_t))
            memcpy(filled + cursors[row] * size, values.data + begin * size, (end - begin) * size)
            cursors[row] += end - begin
        return DONE


cdef class Bincount(CopyKernel):
    """A vector has one row of bins, and any other tensor one for each index on its first axis."""

    cdef bint binary

    def __init__(self, bint binary):
        self.binary = binary

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* weights = call.inputs[4]
        cdef int64_t i, row, count = call.inputs[1].size, rank = call.inputs[2].size
        cdef Shape shape
        check_sparse(call.inputs[0], call.inputs[1], call.inputs[2], 1)
        require_rank(call.inputs[3], 0, "the size")
        if rank == 0 or (weights.size and weights.size != count):
            fail("the tensor must have an axis, and there must be one weight for each value or none")
        cdef int64_t size = checked_product(read_int(call.inputs[3], "the size"), 1)
        shape.rank = 0
        if rank > 1:
            append_dim(&shape, (<int64_t*>call.inputs[2].data)[0])
        append_dim(&shape, size)
        cdef const int64_t* values = read_ints(call, call.inputs[1], "the values")
        cdef int64_t* positions = <int64_t*>scratch(call, count, sizeof(int64_t))
        for i in range(count):
            if values[i] < 0:
                fail("the input has the negative value {}", values[i])
            row = (<int64_t*>call.inputs[0].data)[i * rank] if rank > 1 else 0
            positions[i] = row * size + values[i] if values[i] < size else -1
        count_into_bins(call, &shape, positions, count, weights, self.binary, self.isa)
        return DONE
