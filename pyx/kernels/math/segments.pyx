"""Kernels that fold rows together: by segment ids, and by the entries of a sparse matrix."""

from libc.float cimport DBL_MAX, FLT_MAX
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from tailrace._core.kernels.array.copying cimport (
    CopyKernel,
    Walk,
    append_dims,
    check_indices,
    checked_indices,
    copy_strided,
    starts_with,
    walk_axis,
    walk_start,
)
from tailrace._core.kernels.array.folding cimport (
    FOLD_ADD,
    FOLD_MAX_OR_NAN,
    FOLD_MIN_OR_NAN,
    FOLD_MULTIPLY,
    Fold,
    can_fold,
    fill_number,
    fold_rows,
    plain_fold,
)
from tailrace._core.runtime.kernel cimport (
    DECLINED,
    DONE,
    Call,
    new_matrix,
    new_output,
    read_dims,
    read_int,
    read_ints,
    require_rank,
    require_same_dtype,
    scratch,
)
from tailrace._core.runtime.tensor cimport (
    FLOAT32,
    FLOAT64,
    INT32,
    Shape,
    Tensor,
    checked_product,
    dims_product,
    fail,
    item_size,
)

cdef enum:
    SUM, MEAN, SQRT_N, PRODUCT, LEAST, GREATEST


cdef bint is_rising(const int64_t* ids, int64_t count) noexcept nogil:
    """And not negative. The signs are joined, so that the loop runs in vectors."""
    cdef int64_t i, signs = ids[0] if count else 0
    for i in range(1, count):
        signs |= ids[i] | (ids[i] - ids[i - 1])
    return signs >= 0


cdef int check_ids(const int64_t* ids, int64_t count, int64_t segments) except -1 nogil:
    cdef int64_t i, signs = 0
    for i in range(count):
        signs |= ~ids[i] & (segments - 1 - ids[i])
    for i in range(count if signs < 0 else 0):
        if ids[i] >= segments:
            fail("the segment id {} at position {} is not below {}", ids[i], i, segments)
    return 0


cdef void divide_row(char* row, int dtype, int64_t width, double divisor) noexcept nogil:
    cdef int64_t j
    if dtype == FLOAT32:
        for j in range(width):
            (<float*>row)[j] /= <float>divisor
    elif dtype == FLOAT64:
        for j in range(width):
            (<double*>row)[j] /= divisor
    elif dtype == INT32:
        for j in range(width):
            (<int32_t*>row)[j] = <int32_t>((<int32_t*>row)[j] // <int64_t>divisor)
    else:
        for j in range(width):
            (<int64_t*>row)[j] //= <int64_t>divisor


cdef void finish_segments(const Fold* job, int dtype, int mode) noexcept nogil:
    """For sorted ids: divide the sums, or clear the extremes of the segments that have no rows."""
    cdef int64_t begin, end = 0, following = 0, run = job.width * item_size(dtype)
    cdef double size
    while end < job.count:
        begin = end
        while end < job.count and job.ids[end] == job.ids[begin]:
            end += 1
        size = end - begin
        if mode >= LEAST:
            memset(job.target + following * run, 0, (job.ids[begin] - following) * run)
        elif size > 1:
            divide_row(job.target + job.ids[begin] * run, dtype, job.width, size if mode == MEAN else sqrt(size))
        following = job.ids[begin] + 1


cdef class Segments(CopyKernel):
    """The inputs are the data, the indices if `gathers`, the ids, and perhaps the number of segments."""

    cdef int mode, fold
    cdef bint ordered, gathers

    def __init__(self, str mode, bint ordered, bint gathers):
        self.mode = ("Sum", "Mean", "SqrtN", "Prod", "Min", "Max").index(mode)
        self.fold = {"Prod": FOLD_MULTIPLY, "Min": FOLD_MIN_OR_NAN, "Max": FOLD_MAX_OR_NAN}.get(mode, FOLD_ADD)
        self.ordered, self.gathers = ordered, gathers

    cdef double start(self, int dtype, bint counted) noexcept nogil:
        """With a number of segments, TensorFlow starts an extreme from the dtype's last finite number."""
        cdef double highest = INFINITY
        if self.mode < LEAST:
            return self.mode == PRODUCT
        if counted:
            highest = FLT_MAX if dtype == FLOAT32 else DBL_MAX
        return highest if self.mode == LEAST else -highest

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* data = call.inputs[0]
        cdef const Tensor* ids = call.inputs[1 + self.gathers]
        cdef bint counted = call.input_count > 2 + self.gathers
        cdef Fold job = plain_fold(self.fold, NULL, data.data, NULL, ids.size, 0)
        cdef Shape shape
        cdef int64_t i, segments = 0
        if self.ordered:
            require_rank(ids, 1, "the segment ids")
        if self.gathers:
            if data.shape.rank == 0 or call.inputs[1].shape.rank != 1 or call.inputs[1].size != ids.size:
                fail("the data must have an axis, and the indices must be a vector as long as the segment ids")
            job.rows = checked_indices(call, call.inputs[1], data.shape.dims[0])
        elif not starts_with(&data.shape, &ids.shape, ids.shape.rank):
            fail("the data's shape must start with that of the segment ids")
        job.ids = read_ints(call, ids, "the segment ids")
        if counted:
            segments = read_int(call.inputs[call.input_count - 1], "num_segments")
        elif ids.size:
            segments = checked_product(job.ids[ids.size - 1], 1) + 1
        shape.rank, shape.dims[0] = 1, checked_product(segments, 1)
        # Where the order is free, the first ids tell enough for a hint.
        job.in_runs = is_rising(job.ids, ids.size if self.ordered else min(ids.size, 256))
        for i in range(ids.size if self.ordered and not job.in_runs else 0):
            if job.ids[i] < (job.ids[i - 1] if i else 0):
                fail("the segment id at position {} is negative or out of order", i)
        if counted:
            check_ids(job.ids, ids.size, segments)
        append_dims(&shape, &data.shape, ids.shape.rank, data.shape.rank)
        if not can_fold(data.dtype):
            return DECLINED
        job.target = new_output(call, 0, data.dtype, &shape)
        job.width = job.step = dims_product(&shape, 1, shape.rank)
        fill_number(call.outputs[0], self.start(data.dtype, counted), self.isa, call.threads)
        fold_rows(&job, data.dtype, self.isa)
        if self.mode == MEAN or self.mode == SQRT_N or (self.mode >= LEAST and not counted):
            finish_segments(&job, data.dtype, self.mode)
        return DONE


cdef class SparseProduct(CopyKernel):
    """Each entry of a sparse matrix adds a multiple of a row of the dense one to a row of the result."""

    cdef bint adjoint_a, adjoint_b

    def __init__(self, bint adjoint_a, bint adjoint_b):
        self.adjoint_a, self.adjoint_b = adjoint_a, adjoint_b

    cdef const char* transposed(self, Call* call, const Tensor* matrix) except NULL nogil:
        cdef char* target = <char*>scratch(call, matrix.size, item_size(matrix.dtype))
        cdef Walk walk
        walk_start(&walk, item_size(matrix.dtype), self.isa, call.threads)
        walk_axis(&walk, matrix.shape.dims[1], 1, matrix.shape.dims[0])
        walk_axis(&walk, matrix.shape.dims[0], matrix.shape.dims[1], 1)
        copy_strided(&walk, target, matrix.data)
        return target

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* values = call.inputs[1]
        cdef const Tensor* dense = call.inputs[3]
        cdef int64_t i, count = values.size
        cdef Shape sparse
        require_rank(call.inputs[0], 2, "the sparse indices")
        require_rank(values, 1, "the sparse values")
        require_rank(dense, 2, "the dense matrix")
        require_same_dtype(values, dense)
        read_dims(call.inputs[2], &sparse, "the dense shape")
        if sparse.rank != 2 or call.inputs[0].shape.dims[0] != count or call.inputs[0].shape.dims[1] != 2:
            fail("the sparse tensor must be a matrix, with a pair of indices for each of its {} values", count)
        cdef int64_t height = checked_product(sparse.dims[self.adjoint_a], 1), depth = sparse.dims[not self.adjoint_a]
        cdef int64_t width = dense.shape.dims[not self.adjoint_b]
        if depth != dense.shape.dims[self.adjoint_b]:
            fail("{} sparse columns and {} dense rows cannot be multiplied", depth, dense.shape.dims[self.adjoint_b])
        cdef const int64_t* pairs = read_ints(call, call.inputs[0], "the sparse indices")
        cdef int64_t* ids = <int64_t*>scratch(call, count, 2 * sizeof(int64_t))
        cdef int64_t* rows = ids + count
        cdef int64_t* firsts = rows if self.adjoint_a else ids
        cdef int64_t* seconds = ids if self.adjoint_a else rows
        for i in range(count):
            firsts[i], seconds[i] = pairs[2 * i], pairs[2 * i + 1]
        check_indices(ids, count, height)
        check_indices(rows, count, depth)
        if not can_fold(dense.dtype):
            return DECLINED
        cdef char* target = new_matrix(call, 0, dense.dtype, height, width)
        cdef const char* source = self.transposed(call, dense) if self.adjoint_b else dense.data
        cdef Fold job = plain_fold(FOLD_ADD, target, source, ids, count, width)
        job.rows, job.weights = rows, values.data
        fill_number(call.outputs[0], 0, self.isa, call.threads)
        fold_rows(&job, dense.dtype, self.isa)
        return DONE
