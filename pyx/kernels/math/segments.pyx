"""Reduces the rows that share a segment id: sorted or not, and with or without a gather of the rows first."""

from libc.float cimport DBL_MAX, FLT_MAX
from libc.math cimport sqrt
from libc.stdint cimport INT32_MAX, INT64_MAX, int32_t, int64_t
from libc.string cimport memset

from tailrace._core.kernels.array.copying cimport append_dims, checked_indices, starts_with
from tailrace._core.runtime.kernel cimport (
    DECLINED,
    DONE,
    Call,
    Kernel,
    new_output,
    read_int,
    read_ints,
    require_rank,
    scratch,
)
from tailrace._core.runtime.pacing cimport stops_at
from tailrace._core.runtime.platform cimport tr_prefetch
from tailrace._core.runtime.tensor cimport (
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    Shape,
    Tensor,
    checked_product,
    dims_product,
    fail,
)

cdef enum:
    SUM, MEAN, SQRT_N, PRODUCT, LEAST, GREATEST

cdef enum:
    AHEAD = 8  # rows between a prefetch and its use

ctypedef fused number:
    float
    double
    int32_t
    int64_t

cdef struct Job:
    int mode
    bint zero_if_empty
    const int64_t* ids  # a negative one drops its row
    const int64_t* rows  # or NULL for all in turn
    int64_t count
    int64_t width
    int64_t segments
    int64_t* sizes


cdef inline void combine(number* target, const number* row, int64_t width, int mode) noexcept nogil:
    cdef int64_t j
    if mode == PRODUCT:
        for j in range(width):
            target[j] *= row[j]
    elif mode == LEAST:
        for j in range(width):
            if row[j] != row[j] or row[j] < target[j]:  # NaN wins
                target[j] = row[j]
    elif mode == GREATEST:
        for j in range(width):
            if row[j] != row[j] or row[j] > target[j]:
                target[j] = row[j]
    else:
        for j in range(width):
            target[j] += row[j]


cdef void reduce_rows(const Job* job, number* target, const number* source, number highest) noexcept nogil:
    """Start each row of `target` at the mode's identity, fold the source's rows into it in order, and then divide."""
    cdef int64_t i, j, segment, width = job.width
    cdef number divisor, start = 0
    cdef const number* row
    if job.mode == PRODUCT:
        start = 1
    elif job.mode == LEAST:
        start = highest
    elif job.mode == GREATEST:
        start = -highest
        if number is int32_t or number is int64_t:
            start -= 1
    for i in range(job.segments * width):
        target[i] = start
    for i in range(job.count):
        if stops_at(i):
            return
        segment = job.ids[i]
        row = source + (job.rows[i] if job.rows != NULL else i) * width
        if job.rows != NULL and i + AHEAD < job.count:
            tr_prefetch(source + job.rows[i + AHEAD] * width)
        if segment < 0:
            continue
        if job.zero_if_empty and job.sizes[segment] == 0:
            for j in range(width):
                target[segment * width + j] = row[j]
        else:
            combine(target + segment * width, row, width, job.mode)
        job.sizes[segment] += 1
    for segment in range(job.segments):
        if job.sizes[segment] == 0 and job.zero_if_empty:
            memset(target + segment * width, 0, width * sizeof(number))
        elif job.sizes[segment] > 1 and (job.mode == MEAN or job.mode == SQRT_N):
            divisor = <number>(job.sizes[segment] if job.mode == MEAN else sqrt(job.sizes[segment]))
            for j in range(segment * width, (segment + 1) * width):
                if number is float or number is double:
                    target[j] /= divisor
                else:
                    target[j] //= divisor


cdef class Segments(Kernel):
    """The inputs are the data, the indices if `gathers`, the ids, and perhaps the number of segments."""

    cdef int mode
    cdef bint ordered, gathers

    def __init__(self, str mode, bint ordered, bint gathers):
        self.mode = ("Sum", "Mean", "SqrtN", "Prod", "Min", "Max").index(mode)
        self.ordered, self.gathers = ordered, gathers

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* data = call.inputs[0]
        cdef const Tensor* ids = call.inputs[1 + self.gathers]
        cdef bint counted = call.input_count > 2 + self.gathers
        cdef Job job = Job(self.mode, self.mode >= LEAST and not counted, NULL, NULL, ids.size, 0, 0, NULL)
        cdef Shape shape
        cdef int64_t i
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
            job.segments = read_int(call.inputs[call.input_count - 1], "num_segments")
        elif ids.size:
            job.segments = checked_product(job.ids[ids.size - 1], 1) + 1
        if self.ordered:
            for i in range(ids.size):
                if job.ids[i] < (job.ids[i - 1] if i else 0):
                    fail("the segment id at position {} is negative or out of order", i)
        for i in range(ids.size):
            if job.ids[i] >= job.segments:
                fail("the segment id {} at position {} is not below {}", job.ids[i], i, job.segments)
        shape.rank, shape.dims[0] = 1, checked_product(job.segments, 1)
        append_dims(&shape, &data.shape, ids.shape.rank, data.shape.rank)
        if data.dtype not in (FLOAT32, FLOAT64, INT32, INT64):
            return DECLINED
        cdef char* target = new_output(call, 0, data.dtype, &shape)
        job.width = dims_product(&shape, 1, shape.rank)
        job.sizes = <int64_t*>scratch(call, job.segments, sizeof(int64_t))
        memset(job.sizes, 0, job.segments * sizeof(int64_t))
        if data.dtype == FLOAT32:
            reduce_rows[float](&job, <float*>target, <float*>data.data, FLT_MAX)
        elif data.dtype == FLOAT64:
            reduce_rows[double](&job, <double*>target, <double*>data.data, DBL_MAX)
        elif data.dtype == INT32:
            reduce_rows[int32_t](&job, <int32_t*>target, <int32_t*>data.data, INT32_MAX)
        else:
            reduce_rows[int64_t](&job, <int64_t*>target, <int64_t*>data.data, INT64_MAX)
        return DONE
