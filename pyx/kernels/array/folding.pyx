"""The functions that folding.pxd declares. Rows of float32 go to simd/fold.c, and the rest through plain loops."""

from libc.stdint cimport INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, int32_t

from tailrace._core.kernels.array.copying cimport check_indices, fill_tensor
from tailrace._core.runtime.boundary cimport Tensors
from tailrace._core.runtime.cpu cimport current_isa
from tailrace._core.runtime.kernel cimport new_output
from tailrace._core.runtime.pacing cimport PACE
from tailrace._core.runtime.tensor cimport dims_product, fail, vector_over
from tailrace._core.runtime.watch cimport poll_kernel


cdef extern from "simd/fold.h" nogil:
    ctypedef struct FoldKernels:
        void (*floats)(const Fold*, int64_t, int64_t) noexcept nogil
    const FoldKernels* fold_kernels(int isa)

ctypedef fused number:
    float
    double
    int32_t
    int64_t

cdef enum:
    NARROWEST_VECTOR = 4  # the width from which rows go in vectors


cdef inline number combine(int mode, number total, number x) noexcept nogil:
    if mode == FOLD_SUBTRACT:
        return total - x
    if mode == FOLD_MULTIPLY:
        return total * x
    if number is float or number is double:
        if mode == FOLD_DIVIDE:
            return total / x
        if x != x and mode >= FOLD_MIN_OR_NAN:
            return x
    if mode == FOLD_MIN or mode == FOLD_MIN_OR_NAN:
        return x if x < total else total
    return x if x > total else total


cdef void add_scalars(Fold job, number* target, int64_t i, int64_t end) noexcept nogil:
    """The total of a run of equal ids stays in a register."""
    cdef const number* source = <const number*>job.source
    cdef const number* weights = <const number*>job.weights
    cdef int64_t place
    cdef number total, x
    if not job.in_runs and job.rows == NULL and weights == NULL:
        for i in range(i, end):
            if job.ids[i] >= 0:
                target[job.ids[i]] += source[i * job.step]
        return
    while i < end:
        place = job.ids[i]
        total = target[place] if place >= 0 else 0
        while i < end and job.ids[i] == place:
            x = source[(job.rows[i] if job.rows != NULL else i) * job.step]
            total += x * weights[i] if weights != NULL else x
            i += 1
        if place >= 0:
            target[place] = total


cdef void fold_plainly(Fold job, number* target, int64_t begin, int64_t end) noexcept nogil:
    cdef int64_t i, j
    cdef number weight
    cdef number* totals
    cdef const number* row
    if job.mode == FOLD_ADD and job.width == 1:
        add_scalars(job, target, begin, end)
        return
    for i in range(begin, end):
        if job.ids[i] < 0:
            continue
        totals = target + job.ids[i] * job.width
        row = <const number*>job.source + (job.rows[i] if job.rows != NULL else i) * job.step
        if job.weights != NULL:
            weight = (<const number*>job.weights)[i]
            for j in range(job.width):
                totals[j] += weight * row[j]
        elif job.mode == FOLD_ADD:
            for j in range(job.width):
                totals[j] += row[j]
        else:
            for j in range(job.width):
                totals[j] = combine(job.mode, totals[j], <number>row[j])


cdef int fold_rows(const Fold* job, int dtype, int isa) except -1 nogil:
    cdef int64_t begin, end = 0
    while end < job.count and job.width:
        if end:
            poll_kernel()
        begin = end
        end = min(job.count, begin + 1 + 4 * PACE // (job.width + 16))
        if dtype == FLOAT32 and job.width >= NARROWEST_VECTOR:
            fold_kernels(isa).floats(job, begin, end)
        elif dtype == FLOAT32:
            fold_plainly(job[0], <float*>job.target, begin, end)
        elif dtype == FLOAT64:
            fold_plainly(job[0], <double*>job.target, begin, end)
        elif dtype == INT32:
            fold_plainly(job[0], <int32_t*>job.target, begin, end)
        else:
            fold_plainly(job[0], <int64_t*>job.target, begin, end)
    return 0


cdef void fill_number(Tensor* tensor, double number, int isa, int threads) noexcept nogil:
    cdef int64_t item
    if tensor.dtype == FLOAT32:
        (<float*>&item)[0] = <float>number
    elif tensor.dtype == FLOAT64:
        (<double*>&item)[0] = number
    elif tensor.dtype == INT32:
        (<int32_t*>&item)[0] = <int32_t>min(max(number, <double>INT32_MIN), <double>INT32_MAX)
    elif -<double>INT64_MAX < number < <double>INT64_MAX:
        item = <int64_t>number
    else:
        item = INT64_MIN if number < 0 else INT64_MAX
    fill_tensor(tensor, <char*>&item, isa, threads)


cdef int count_into_bins(
    Call* call, const Shape* shape, const int64_t* positions, int64_t count, const Tensor* weights, bint binary, int isa
) except -1 nogil:
    cdef int64_t item
    cdef Tensor one = vector_over(&item, weights.dtype, 1)
    if not can_fold(weights.dtype):
        fail("the weights must be float32, float64, int32 or int64")
    cdef char* bins = new_output(call, 0, weights.dtype, shape)
    fill_tensor(call.outputs[0], NULL, isa, call.threads)
    cdef Fold job = plain_fold(FOLD_MAX if binary else FOLD_ADD, bins, weights.data, positions, count, 1)
    if binary or weights.size == 0:
        fill_number(&one, 1, isa, 1)
        job.source, job.step = one.data, 0
    return fold_rows(&job, weights.dtype, isa)


def fold_at(str name, target, ids, rows):
    """NumPy's `ufunc.at` of this name on whole rows, in place. False if it lacks the function or the dtype."""
    cdef Tensors given = Tensors([target, ids, rows])
    cdef Tensor* totals = given.items
    cdef int mode = MODES.get(name, -1)
    if mode < 0 or not can_fold(totals.dtype) or (mode == FOLD_DIVIDE and totals.dtype in (INT32, INT64)):
        return False
    if not target.flags.carray or given.items[1].dtype != INT64 or given.items[2].dtype != totals.dtype:
        return False
    cdef int64_t count = given.items[1].size, width = dims_product(&totals.shape, 1, totals.shape.rank)
    if totals.shape.rank == 0 or rows.shape != ids.shape + target.shape[1:]:
        fail("there must be a row for each index")
    check_indices(<int64_t*>given.items[1].data, count, totals.shape.dims[0])
    cdef Fold job = plain_fold(mode, totals.data, given.items[2].data, <int64_t*>given.items[1].data, count, width)
    fold_rows(&job, totals.dtype, current_isa())
    return True


cdef dict MODES = {
    "add": FOLD_ADD, "subtract": FOLD_SUBTRACT, "multiply": FOLD_MULTIPLY, "divide": FOLD_DIVIDE,
    "minimum": FOLD_MIN_OR_NAN, "maximum": FOLD_MAX_OR_NAN,
}
