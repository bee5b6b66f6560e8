"""Kernels that place values in an order: TopK, searches, Bucketize and isotonic regression."""

from libc.float cimport FLT_MAX
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from tailrace._core.kernels.math.sorting cimport Entry, bit_length, is_real, key_at, sort_entries
from tailrace._core.runtime.cpu cimport current_isa
from tailrace._core.runtime.kernel cimport (
    DECLINED,
    DONE,
    Call,
    Kernel,
    int_at,
    new_output,
    read_int,
    read_ints,
    require_rank,
    require_same_dtype,
    scratch,
    set_int,
)
from tailrace._core.runtime.pacing cimport PACE, pace
from tailrace._core.runtime.tensor cimport (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT16,
    INT32,
    INT64,
    Shape,
    Tensor,
    copy_shape,
    fail,
    item_size,
)
from tailrace._core.runtime.threads cimport parallel_for
from tailrace._core.runtime.watch cimport should_stop


cdef extern from "simd/select.h" nogil:
    ctypedef struct SelectKernels:
        float (*bar)(const float*, int64_t, int64_t, int64_t, float*) noexcept nogil
        int64_t (*reaching)(const float*, int64_t, float, int32_t*) noexcept nogil
    const SelectKernels* select_kernels(int isa)

cdef enum:
    CHUNK = 1024  # elements that are held against the bar at a time
    LANES = 8  # searches that run side by side

ctypedef fused number:
    float
    double
    int32_t
    int64_t

cdef struct Ranking:
    const SelectKernels* select
    const Tensor* x
    Tensor* values
    Tensor* positions
    int64_t length
    int64_t k
    int64_t groups  # from whose maxima the bar is found, or 0 to sort whole rows
    int64_t capacity  # of candidates
    Entry* entries  # for each worker, the candidates and as many spare ones
    int64_t float_count
    float* floats  # for each worker, the maxima and then a row as float32


cdef const float* as_floats(const char* row, int dtype, int64_t length, float* floats) noexcept nogil:
    """Numbers in the row's order, though more of them may tie."""
    cdef int64_t i
    if dtype == FLOAT32:
        return <const float*>row
    if dtype == FLOAT64:
        for i in range(length):
            floats[i] = <float>(<const double*>row)[i]
    elif dtype == INT32:
        for i in range(length):
            floats[i] = <float>(<const int32_t*>row)[i]
    else:
        for i in range(length):
            floats[i] = <float>key_at(row, dtype, i)
    return floats


cdef int64_t list_candidates(const Ranking* job, const char* row, Entry* entries, float* floats) noexcept nogil:
    """Those that reach a bar. If they fill the list, the best k stay and raise it. -1 if the call must stop."""
    cdef int32_t found[CHUNK]
    cdef const float* rough = as_floats(row, job.x.dtype, job.length, floats + job.groups)
    cdef float bar = job.select.bar(rough, job.length, job.k, job.groups, floats)
    cdef int64_t i, key, reaching, count = 0, start = 0
    cdef const Entry* last_kept = NULL
    while start < job.length:
        if start % PACE == PACE - CHUNK and should_stop():
            return -1
        reaching = job.select.reaching(rough + start, min(job.length - start, <int64_t>CHUNK), bar, found)
        if count + reaching > job.capacity:
            if not sort_entries(entries, entries + job.capacity, count):
                return -1
            count = job.k
            last_kept = &entries[count - 1]
            bar = rough[last_kept.position]
        for i in range(reaching):
            key = ~key_at(row, job.x.dtype, start + found[i])
            entries[count] = Entry(key, start + found[i])
            count += last_kept == NULL or key < last_kept.key
        start += CHUNK
    return count


cdef void store_best(const Ranking* job, const char* row, const Entry* entries, int64_t first) noexcept nogil:
    cdef int64_t i, item = item_size(job.x.dtype)
    for i in range(job.k):
        if item == 4:
            memcpy(job.values.data + 4 * (first + i), row + 4 * entries[i].position, 4)
        else:
            memcpy(job.values.data + item * (first + i), row + item * entries[i].position, item)
        if job.positions.dtype == INT16:
            (<short*>job.positions.data)[first + i] = <short>entries[i].position
        else:
            set_int(job.positions, first + i, entries[i].position)


cdef void top_task(void* opaque, int64_t begin, int64_t end, int worker) noexcept nogil:
    """The keys are inverted, so that the largest values sort first."""
    cdef const Ranking* job = <Ranking*>opaque
    cdef Entry* entries = job.entries + worker * 2 * job.capacity
    cdef int64_t i, number, count = job.length
    cdef const char* row
    for number in range(begin, end):
        row = job.x.data + number * job.length * item_size(job.x.dtype)
        if job.groups:
            count = list_candidates(job, row, entries, job.floats + worker * job.float_count)
        else:
            for i in range(count):
                entries[i] = Entry(~key_at(row, job.x.dtype, i), i)
        if count < 0 or not sort_entries(entries, entries + job.capacity, count):
            return
        store_best(job, row, entries, number * job.k)


cdef class TopK(Kernel):
    """The largest values of each row in order, the earlier first among equals. A second input takes the place of k."""

    cdef const SelectKernels* select
    cdef int64_t k
    cdef int index_type

    def __init__(self, int64_t k, int index_type):
        if index_type not in (INT16, INT32, INT64):
            fail("the indices must be int16, int32 or int64")
        self.select, self.k, self.index_type = select_kernels(current_isa()), k, index_type

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef int64_t k = self.k
        cdef Shape shape
        if not is_real(x.dtype):
            fail("the op is not defined for this dtype")
        if call.input_count > 1:
            require_rank(call.inputs[1], 0, "k")
            k = (<short*>call.inputs[1].data)[0] if call.inputs[1].dtype == INT16 else read_int(call.inputs[1], "k")
        if x.shape.rank == 0:
            fail("the input must have at least 1 dimension")
        cdef int64_t length = x.shape.dims[x.shape.rank - 1]
        if not 0 <= k <= length:
            fail("k is {}, but must be between 0 and the {} values in a row", k, length)
        copy_shape(&shape, &x.shape)
        shape.dims[shape.rank - 1] = k
        new_output(call, 0, x.dtype, &shape)
        new_output(call, 1, self.index_type, &shape)
        if call.outputs[0].size == 0:
            return DONE
        cdef Ranking job = Ranking(
            self.select, x, call.outputs[0], call.outputs[1], length, k, 0, length, NULL, 0, NULL
        )
        cdef int threads = <int>min(call.threads, x.size // length)
        cdef int64_t groups = (2 * k + 15) // 16 * 16
        if length >= 2 * groups:
            job.groups, job.capacity = groups, min(length, 3 * k + CHUNK)
            job.float_count = groups + (0 if x.dtype == FLOAT32 else length)
            job.floats = <float*>scratch(call, threads * job.float_count, sizeof(float))
        job.entries = <Entry*>scratch(call, threads * job.capacity, 2 * sizeof(Entry))
        parallel_for(threads, x.size // length, length + 64 * k, top_task, &job)
        return DONE


cdef bint is_among_top(const float* row, int64_t length, int64_t target, int64_t k) noexcept nogil:
    cdef int32_t above = 0, finite = 0
    cdef float own = row[target]
    cdef int64_t i
    for i in range(length):
        above += row[i] > own
        finite += (row[i] <= FLT_MAX) & (row[i] >= -FLT_MAX)
    return above < k and finite == length


cdef class InTopK(Kernel):
    """False for a target out of range, and for a row that is not all finite. A third input takes the place of k."""

    cdef int64_t k

    def __init__(self, int64_t k):
        self.k = k

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef const Tensor* given = call.inputs[1]
        cdef int64_t i, work = 0, k = self.k
        if x.dtype != FLOAT32 or x.shape.rank != 2 or given.shape.rank != 1 or given.size != x.shape.dims[0]:
            fail("the predictions must be a float32 matrix, and the targets a vector with one for each row")
        if call.input_count > 2:
            require_rank(call.inputs[2], 0, "k")
            k = read_int(call.inputs[2], "k")
        cdef const int64_t* targets = read_ints(call, given, "the targets")
        cdef char* results = new_output(call, 0, BOOL, &given.shape)
        cdef int64_t length = x.shape.dims[1]
        for i in range(given.size):
            pace(&work, length)
            results[i] = 0 <= targets[i] < length and is_among_top(<float*>x.data + i * length, length, targets[i], k)
        return DONE


cdef struct Searching:
    const Tensor* rows
    const Tensor* values
    Tensor* places
    bint after_equals


cdef inline int64_t lies_after(number value, number probe, bint after_equals) noexcept nogil:
    """All ones or all zeros."""
    return -<int64_t>((not value < probe) if after_equals else probe < value)


cdef inline void bisect(
    const number* row, int64_t length, const number* values, int lanes, int64_t* low, bint after_equals
) noexcept nogil:
    """It probes where C++'s searches do, so a NaN or a row out of order gives TensorFlow's answer.

    The lanes hide each other's latency, and no branch depends on a comparison.
    """
    cdef int64_t left[LANES]
    cdef int64_t half, after
    cdef int lane
    for lane in range(lanes):
        low[lane], left[lane] = 0, length
    for _ in range(bit_length(length) - 1):
        for lane in range(lanes):
            half = left[lane] >> 1
            after = lies_after(values[lane], row[low[lane] + half], after_equals)
            low[lane] += (half + 1) & after
            left[lane] = (left[lane] + after) >> 1
    for lane in range(lanes if length else 0):  # one element is left, or none
        low[lane] += left[lane] & lies_after(values[lane], row[min(low[lane], length - 1)], after_equals)


cdef inline void bisect_ordered(
    const number* row, int64_t length, const number* values, int64_t* low, bint after_equals
) noexcept nogil:
    """Any probes find the same place in a row that is in order, so all lanes can halve one length."""
    cdef int64_t half
    cdef int lane
    for lane in range(LANES):
        low[lane] = 0
    while length > 1:
        half = length >> 1
        for lane in range(LANES):
            low[lane] += half & lies_after(values[lane], row[low[lane] + half], after_equals)
        length -= half
    for lane in range(LANES):
        low[lane] -= lies_after(values[lane], row[low[lane]], after_equals)


cdef bint is_ordered(const number* row, int64_t length) noexcept nogil:
    cdef int64_t i
    for i in range(1, length):
        if not row[i - 1] <= row[i]:
            return False
    return length > 0


cdef void search_range(const Searching* job, const number* values, int64_t begin, int64_t end) noexcept nogil:
    cdef int64_t places[LANES]
    cdef int64_t row, length = job.rows.shape.dims[1], width = job.values.shape.dims[1]
    cdef const number* haystack = NULL
    cdef int lane, lanes
    cdef bint ordered = False
    row = -1
    while begin < end:
        if begin >= (row + 1) * width:
            row = begin // width
            haystack = <const number*>job.rows.data + row * length
            ordered = min(width, end - begin) >= length and is_ordered(haystack, length)
        lanes = <int>min(<int64_t>LANES, end - begin, (row + 1) * width - begin)
        if ordered and lanes == LANES and job.after_equals:
            bisect_ordered(haystack, length, values + begin, &places[0], True)
        elif ordered and lanes == LANES:
            bisect_ordered(haystack, length, values + begin, &places[0], False)
        elif job.after_equals:
            bisect(haystack, length, values + begin, lanes, &places[0], True)
        else:
            bisect(haystack, length, values + begin, lanes, &places[0], False)
        for lane in range(lanes):
            set_int(job.places, begin + lane, places[lane])
        begin += lanes


cdef void search_task(void* opaque, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Searching* job = <Searching*>opaque
    if job.values.dtype == FLOAT32:
        search_range(job, <float*>job.values.data, begin, end)
    elif job.values.dtype == FLOAT64:
        search_range(job, <double*>job.values.data, begin, end)
    elif job.values.dtype == INT32:
        search_range(job, <int32_t*>job.values.data, begin, end)
    else:
        search_range(job, <int64_t*>job.values.data, begin, end)


cdef class Search(Kernel):
    """Where each value belongs in its sorted row: before the elements that equal it, or after them."""

    cdef bint after_equals, wide

    def __init__(self, bint after_equals, bint wide):
        self.after_equals, self.wide = after_equals, wide

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* rows = call.inputs[0]
        cdef const Tensor* values = call.inputs[1]
        if rows.shape.rank != 2 or values.shape.rank != 2 or rows.shape.dims[0] != values.shape.dims[0]:
            fail("the sorted inputs and the values must be matrices with as many rows")
        require_same_dtype(rows, values)
        if rows.dtype not in (FLOAT32, FLOAT64, INT32, INT64):
            return DECLINED
        new_output(call, 0, INT64 if self.wide else INT32, &values.shape)
        cdef Searching job = Searching(rows, values, call.outputs[0], self.after_equals)
        parallel_for(call.threads, values.size, 4 + 8 * bit_length(rows.shape.dims[1]), search_task, &job)
        return DONE


cdef inline int32_t bucket_of(double value, const float* boundaries, int64_t count) noexcept nogil:
    """How many boundaries are not above the value; all of them for NaN. The search has no branch to mispredict."""
    cdef int64_t half, low = 0
    if count == 0:
        return 0
    while count > 1:
        half = count // 2
        low += half * (not value < boundaries[low + half])
        count -= half
    return <int32_t>(low + (not value < boundaries[low]))


cdef class Bucketize(Kernel):
    cdef bytes storage
    cdef const float* boundaries
    cdef int64_t count

    def __init__(self, bytes boundaries not None):
        """The boundaries are sorted float32 values."""
        self.storage, self.count = boundaries, len(boundaries) // 4
        self.boundaries = <const float*><const char*>self.storage

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef int64_t i
        cdef double value
        if x.dtype != FLOAT32 and x.dtype != FLOAT64 and x.dtype != INT32 and x.dtype != INT64:
            fail("the input must be float32, float64, int32 or int64")
        cdef int32_t* out = <int32_t*>new_output(call, 0, INT32, &x.shape)
        for i in range(x.size):
            if x.dtype == FLOAT32:
                value = (<const float*>x.data)[i]
            elif x.dtype == FLOAT64:
                value = (<const double*>x.data)[i]
            else:
                value = <float>int_at(x, i)  # TensorFlow compares integers as float32
            out[i] = bucket_of(value, self.boundaries, self.count)
        return DONE


cdef class Isotonic(Kernel):
    """The nearest rows of float64 that never rise. A value joins the pools before it while their mean is lower."""

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        if x.dtype != FLOAT64 or x.shape.rank == 0:
            fail("the input must have at least 1 dimension, of real numbers")
        cdef double* fitted = <double*>new_output(call, 0, FLOAT64, &x.shape)
        cdef int32_t* segments = <int32_t*>new_output(call, 1, INT32, &x.shape)
        cdef int64_t i, j, pools, size, work = 0, done = 0, length = min(x.size, x.shape.dims[x.shape.rank - 1])
        cdef double* totals = <double*>scratch(call, length, sizeof(double))
        cdef int64_t* sizes = <int64_t*>scratch(call, length, sizeof(int64_t))
        cdef double total
        while done < x.size:
            pace(&work, length)
            pools = 0
            for i in range(done, done + length):
                total, size = (<const double*>x.data)[i], 1
                while pools and totals[pools - 1] / sizes[pools - 1] < total / size:
                    pools -= 1
                    total += totals[pools]
                    size += sizes[pools]
                totals[pools], sizes[pools] = total, size
                pools += 1
            for i in range(pools):
                for j in range(done, done + sizes[i]):
                    fitted[j], segments[j] = totals[i] / sizes[i], <int32_t>i
                done += sizes[i]
        return DONE
