"""Ops that work along axes: reductions, ArgMax, scans and softmax.

A pass sees its input as [outer, length, inner] and works along the middle axis. Where inner is 1, that is a contiguous
row, which is folded in vectors. Otherwise each lane of a vector follows a column of its own. A reduction over axes that
are not neighbours takes several passes, through scratch memory.
"""

from libc.math cimport sqrtf
from libc.stdint cimport int32_t, int64_t

from tailrace._core.runtime.cpu cimport current_isa
from tailrace._core.runtime.kernel cimport (
    DECLINED,
    DONE,
    Call,
    Kernel,
    int_at,
    new_output,
    normal_axis,
    overwrite_output,
    read_int,
    read_ints,
    require_index_type,
    require_rank,
    scratch,
    view_output,
)
from tailrace._core.runtime.tensor cimport (
    BOOL,
    FLOAT32,
    INT32,
    INT64,
    Shape,
    Tensor,
    append_dim,
    dims_product,
    fail,
    item_size,
)
from tailrace._core.runtime.threads cimport parallel_for

cdef extern from "simd/reduce.h" nogil:
    enum:
        RD_FLOAT32, RD_INT32, RD_INT64, RD_BOOL, RD_TYPES
        RD_SUM, RD_PROD, RD_MAX, RD_MIN, RD_OPS

    ctypedef void (*RowLoop)(int64_t, int64_t, const void*, void*) noexcept nogil
    ctypedef void (*ColumnLoop)(int64_t, int64_t, int64_t, const void*, void*) noexcept nogil
    ctypedef int64_t (*ArgLoop)(int64_t, int64_t, const void*) noexcept nogil
    ctypedef void (*ScanLoop)(int64_t, int64_t, int64_t, int, const void*, void*) noexcept nogil

    ctypedef struct ReduceKernels:
        RowLoop rows[RD_TYPES][RD_OPS]
        ColumnLoop columns[RD_TYPES][RD_OPS]
        ArgLoop position[RD_TYPES][RD_OPS]
        void (*column_positions)(int64_t, int64_t, int64_t, float, const float*, float*) noexcept nogil
        ScanLoop scan[RD_TYPES][RD_OPS]
        RowLoop softmax
        RowLoop log_softmax

    const ReduceKernels* reduce_kernels(int isa)

# A longer axis is reduced in segments of this many elements, and then the segments' results are. That keeps a long
# sum accurate, and gives threads work in pieces that do not depend on their number.
cdef enum:
    ROW_SEGMENT = 2048
    COLUMN_SEGMENT = 64
    STRIP = 1024  # columns in an item of parallel work
    POSITION_STRIP = 64  # the same for ArgMax

cdef dict COMBINERS = {
    "Sum": RD_SUM, "Mean": RD_SUM, "Prod": RD_PROD, "Max": RD_MAX, "Min": RD_MIN, "Any": RD_MAX, "All": RD_MIN,
    "EuclideanNorm": RD_SUM, "L2Loss": RD_SUM,
}


cdef inline int loop_type(int dtype) noexcept nogil:
    """-1 for a dtype that has no loops."""
    if dtype == FLOAT32:
        return RD_FLOAT32
    if dtype == INT32:
        return RD_INT32
    if dtype == INT64:
        return RD_INT64
    return RD_BOOL if dtype == BOOL else -1


cdef inline int64_t pieces(int64_t count, int64_t size) noexcept nogil:
    return (count + size - 1) // size


cdef struct Pass:  # along the middle axis of [outer, length, inner]
    const ReduceKernels* loops
    int kind
    int op
    int64_t outer
    int64_t length
    int64_t inner
    int64_t item
    const char* source
    char* target
    int64_t segment
    int64_t segments
    bint wide_positions
    bint exclusive
    bint reverse


cdef class AlongAxes(Kernel):
    cdef const ReduceKernels* loops
    cdef int op

    def __cinit__(self):
        self.loops = reduce_kernels(current_isa())

    cdef inline void begin(self, Pass* job, const Tensor* x) noexcept nogil:
        job.loops = self.loops
        job.op = self.op
        job.kind = loop_type(x.dtype)
        job.source, job.item = x.data, item_size(x.dtype)


cdef int split_at_axis(Pass* job, const Shape* shape, const Tensor* given) except -1 nogil:
    require_rank(given, 0, "the axis")
    cdef int axis = normal_axis(read_int(given, "the axis"), shape.rank)
    job.outer, job.length = dims_product(shape, 0, axis), shape.dims[axis]
    job.inner = dims_product(shape, axis + 1, shape.rank)
    return axis


cdef void rows_task(void* opaque, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Pass* job = <Pass*>opaque
    cdef RowLoop loop = job.loops.rows[job.kind][job.op]
    cdef int64_t i, start, offset
    if job.segments == 1:
        loop(end - begin, job.length, job.source + begin * job.length * job.item, job.target + begin * job.item)
        return
    for i in range(begin, end):
        start = i % job.segments * job.segment
        offset = i // job.segments * job.length + start
        loop(1, min(job.segment, job.length - start), job.source + offset * job.item, job.target + i * job.item)


cdef void columns_task(void* opaque, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Pass* job = <Pass*>opaque
    cdef int64_t i, row, column, start, strips = pieces(job.inner, STRIP)
    for i in range(begin, end):
        row, column = i // strips, i % strips * STRIP
        start = row % job.segments * job.segment
        job.loops.columns[job.kind][job.op](
            min(job.segment, job.length - start), min(STRIP, job.inner - column), job.inner,
            job.source + ((row // job.segments * job.length + start) * job.inner + column) * job.item,
            job.target + (row * job.inner + column) * job.item,
        )


cdef int reduce_axis(Call* call, Pass* job, char* out) except -1 nogil:
    """Leaves `job.source` at the result: in `out`, or in scratch memory if that is NULL."""
    cdef int64_t rows, work
    job.segment = ROW_SEGMENT if job.inner == 1 else COLUMN_SEGMENT
    while True:
        job.segments = max(1, pieces(job.length, job.segment))
        rows, work = job.outer * job.segments, min(job.length, job.segment)
        job.target = out if out != NULL and job.segments == 1 else <char*>scratch(call, rows * job.inner, job.item)
        if job.inner == 1:
            parallel_for(call.threads, rows, 4 + work // 8, rows_task, job)
        else:
            work *= pieces(min(job.inner, STRIP), 8)
            parallel_for(call.threads, rows * pieces(job.inner, STRIP), 4 + work, columns_task, job)
        job.source, job.length = job.target, job.segments
        if job.segments == 1:
            return 0


cdef int reduce_axes(Call* call, Pass* job, const Shape* shape, int axes, char* out) except -1 nogil:
    """One pass for each run of neighbouring axes in the set `axes`, from the outermost. No axis is empty."""
    cdef int axis = 0, last = shape.rank - 1
    while last > 0 and (shape.dims[last] == 1 or not axes >> last & 1):
        last -= 1
    job.outer = 1
    while axis <= last:
        if not axes >> axis & 1:
            job.outer *= shape.dims[axis]
            axis += 1
            continue
        job.length = 1
        while axis <= last and (axes >> axis & 1 or shape.dims[axis] == 1):
            job.length *= shape.dims[axis]
            axis += 1
        job.inner = dims_product(shape, axis, shape.rank)
        if job.length > 1:
            reduce_axis(call, job, out if axis > last else NULL)
    return 0


cdef int read_axes(const Tensor* given, int rank) except -1 nogil:
    """The axes as a set of bits."""
    cdef int axis, axes = 0
    cdef int64_t i
    require_index_type(given, "the axes")
    for i in range(given.size):
        axis = normal_axis(int_at(given, i), rank)
        if axes >> axis & 1:
            fail("the axis {} is given twice", axis)
        axes |= 1 << axis
    return axes


cdef void divide_sums(Tensor* out, const char* sums, int64_t count) noexcept nogil:
    """Integer sums are int64."""
    cdef float* floats = <float*>out.data
    cdef int64_t i, size = out.size
    if out.dtype == FLOAT32:
        for i in range(size):
            floats[i] /= <float>count
    elif out.dtype == INT32:
        for i in range(size):
            (<int32_t*>out.data)[i] = <int32_t>((<const int64_t*>sums)[i] // max(count, 1))
    else:
        for i in range(size):
            (<int64_t*>out.data)[i] //= max(count, 1)


cdef const char* squares_of(Call* call, const Tensor* x) except NULL nogil:
    cdef const float* floats = <const float*>x.data
    cdef int64_t i, size = x.size
    cdef float* squares = <float*>scratch(call, size, sizeof(float))
    for i in range(size):
        squares[i] = floats[i] * floats[i]
    return <const char*>squares


cdef class Reduce(AlongAxes):
    """Without a second input, over all axes."""

    cdef bint keep_dims, mean, logical, norm, loss

    def __init__(self, str name, bint keep_dims):
        self.op, self.keep_dims = COMBINERS[name], keep_dims
        self.mean, self.logical = name == "Mean", name in ("Any", "All")
        self.norm, self.loss = name == "EuclideanNorm", name == "L2Loss"

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef Pass job
        cdef Shape shape
        self.begin(&job, x)
        cdef bint squared = self.norm or self.loss
        if job.kind < 0 or self.logical != (x.dtype == BOOL) or (squared and x.dtype != FLOAT32):
            return DECLINED
        cdef int axis, axes = read_axes(call.inputs[1], x.shape.rank) if call.input_count > 1 else -1
        cdef int64_t i, count = 1
        shape.rank = 0
        for axis in range(x.shape.rank):
            if not axes >> axis & 1:
                append_dim(&shape, x.shape.dims[axis])
                continue
            count *= x.shape.dims[axis]
            if self.keep_dims:
                append_dim(&shape, 1)
        if count == 1 and not squared:
            view_output(call, 0, x, &shape, 0)
            return DONE
        cdef char* out = new_output(call, 0, x.dtype, &shape)
        if call.outputs[0].size == 0:
            return DONE
        if count == 0:
            self.loops.rows[job.kind][job.op](call.outputs[0].size, 0, x.data, out)
            if self.mean and x.dtype == FLOAT32:
                divide_sums(call.outputs[0], out, 0)
            return DONE
        if self.mean and x.dtype == INT32:  # the sum may not overflow
            job.source = <const char*>read_ints(call, x, "the input")
            job.kind = RD_INT64
            job.item = sizeof(int64_t)
            out = NULL
        if squared:
            job.source = squares_of(call, x)
        reduce_axes(call, &job, &x.shape, axes, out)
        if self.mean:
            divide_sums(call.outputs[0], job.source, count)
        for i in range(call.outputs[0].size if squared else 0):
            (<float*>out)[i] = sqrtf((<float*>job.source)[i]) if self.norm else (<float*>job.source)[i] / 2
        return DONE


cdef inline void store_position(const Pass* job, int64_t index, int64_t position) noexcept nogil:
    if job.wide_positions:
        (<int64_t*>job.target)[index] = position
    else:
        (<int32_t*>job.target)[index] = <int32_t>position


cdef void column_positions_task(void* opaque, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Pass* job = <Pass*>opaque
    cdef float positions[POSITION_STRIP]
    cdef int64_t i, j, row, column, width, strips = pieces(job.inner, POSITION_STRIP)
    cdef const float* source
    for i in range(begin, end):
        row, column = i // strips, i % strips * POSITION_STRIP
        source = <const float*>job.source + row * job.length * job.inner + column
        width = min(<int64_t>POSITION_STRIP, job.inner - column)
        job.loops.column_positions(job.length, width, job.inner, 1 if job.op == RD_MAX else -1, source, positions)
        for j in range(width):
            store_position(job, row * job.inner + column + j, <int64_t>positions[j])


cdef void position_task(void* opaque, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Pass* job = <Pass*>opaque
    cdef ArgLoop loop = job.loops.position[job.kind][job.op]
    cdef int64_t i, position, row = begin // job.inner, column = begin % job.inner
    for i in range(begin, end):
        position = loop(job.length, job.inner, job.source + (row * job.length * job.inner + column) * job.item)
        store_position(job, i, position)
        column += 1
        if column == job.inner:
            row, column = row + 1, 0


cdef class ArgExtreme(AlongAxes):
    cdef bint wide

    def __init__(self, str name, bint wide):
        self.op, self.wide = COMBINERS[name], wide

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef Pass job
        cdef Shape shape
        self.begin(&job, x)
        if job.kind < 0:
            return DECLINED
        cdef int i, axis = split_at_axis(&job, &x.shape, call.inputs[1])
        if job.length == 0:
            fail("the axis {} is empty", axis)
        shape.rank = 0
        for i in range(x.shape.rank):
            if i != axis:
                append_dim(&shape, x.shape.dims[i])
        job.target = new_output(call, 0, INT64 if self.wide else INT32, &shape)
        job.wide_positions = self.wide
        cdef int64_t strips = job.outer * pieces(job.inner, POSITION_STRIP)
        if x.dtype == FLOAT32 and job.inner > 1 and job.length < 1 << 24:
            parallel_for(call.threads, strips, 64 + 16 * job.length, column_positions_task, &job)
        elif x.size:
            parallel_for(call.threads, job.outer * job.inner, 8 + job.length // 2, position_task, &job)
        return DONE


cdef void scan_task(void* opaque, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Pass* job = <Pass*>opaque
    cdef int64_t i, offset, stride = -job.inner if job.reverse else job.inner
    for i in range(begin, end):
        offset = (i * job.length + (job.length - 1 if job.reverse else 0)) * job.inner * job.item
        job.loops.scan[job.kind][job.op](
            job.length, job.inner, stride, job.exclusive, job.source + offset, job.target + offset
        )


cdef class Scan(AlongAxes):
    cdef bint exclusive, reverse

    def __init__(self, str name, bint exclusive, bint reverse):
        self.op = COMBINERS[name]
        self.exclusive = exclusive
        self.reverse = reverse

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef Pass job
        self.begin(&job, x)
        if job.kind < 0 or self.loops.scan[job.kind][job.op] == NULL:
            return DECLINED
        split_at_axis(&job, &x.shape, call.inputs[1])
        job.target = new_output(call, 0, x.dtype, &x.shape)
        job.exclusive = self.exclusive
        job.reverse = self.reverse
        if x.size:
            parallel_for(call.threads, job.outer, job.length * pieces(job.inner, 8), scan_task, &job)
        return DONE


cdef struct Rows:
    RowLoop loop
    int64_t length
    const float* source
    float* target


cdef void softmax_task(void* opaque, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Rows* job = <Rows*>opaque
    job.loop(end - begin, job.length, job.source + begin * job.length, job.target + begin * job.length)


cdef class Softmax(AlongAxes):
    """Checks the rank for every dtype before it declines one."""

    cdef RowLoop loop

    def __init__(self, bint logarithm):
        self.loop = self.loops.log_softmax if logarithm else self.loops.softmax

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        if x.shape.rank == 0:
            fail("the logits must have at least 1 dimension")
        if x.dtype != FLOAT32:
            return DECLINED
        cdef float* out = <float*>overwrite_output(call, 0, FLOAT32, &x.shape)
        cdef Rows job = Rows(self.loop, x.shape.dims[x.shape.rank - 1], <const float*>x.data, out)
        if x.size:
            parallel_for(call.threads, x.size // job.length, 16 + 2 * job.length, softmax_task, &job)
        return DONE
