"""Ops that place values in an order: TopK and Bucketize."""

from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.string cimport memcpy

from tailrace._core.runtime.kernel cimport (
    DECLINED,
    DONE,
    Call,
    Kernel,
    int_at,
    new_output,
    read_int,
    require_rank,
    scratch,
)
from tailrace._core.runtime.pacing cimport stops_at
from tailrace._core.runtime.tensor cimport FLOAT32, FLOAT64, INT32, INT64, Shape, Tensor, copy_shape, fail
from tailrace._core.runtime.threads cimport parallel_for

cdef struct Entry:
    int64_t key
    int64_t position


cdef inline int64_t key_at(const Tensor* x, int64_t i) noexcept nogil:
    """An integer that sorts like the element. The two zeros are equal, and NaN is above everything."""
    cdef int32_t bits, size
    if x.dtype != FLOAT32:
        return int_at(x, i)
    bits = (<const int32_t*>x.data)[i]
    size = bits & 0x7fffffff
    if size > 0x7f800000:
        return INT32_MAX
    return -size if bits < 0 else size


cdef inline bint ranks_below(Entry a, Entry b) noexcept nogil:
    return (a.key < b.key) | ((a.key == b.key) & (a.position > b.position))


cdef void sift_down(Entry* heap, int64_t size, int64_t hole, Entry entry) noexcept nogil:
    """The root of the heap is the entry that ranks lowest."""
    cdef int64_t child = 2 * hole + 1
    while child < size:
        if child + 1 < size:
            child += ranks_below(heap[child + 1], heap[child])
        if not ranks_below(heap[child], entry):
            break
        heap[hole] = heap[child]
        hole, child = child, 2 * child + 1
    heap[hole] = entry


cdef struct Ranking:
    const Tensor* x
    Tensor* values
    Tensor* positions
    int64_t length
    int64_t k
    Entry* heaps  # k entries for each worker


cdef bint keep_best(const Ranking* job, Entry* heap, int64_t start) noexcept nogil:
    """Make a heap of a row's first k elements, and let each later one that beats the root take its place.

    False if the call must stop.
    """
    cdef const float* floats = <const float*>job.x.data + start if job.x.dtype == FLOAT32 else NULL
    cdef int64_t i, key, turns = 0, length = job.length
    cdef float bar
    for i in range(job.k - 1, -1, -1):
        if stops_at(i):
            return False
        sift_down(heap, job.k, i, Entry(key_at(job.x, start + i), i))
    i = job.k
    while i < length:
        turns += 1
        if stops_at(turns):
            return False
        if floats != NULL:  # most of a long row fails this one comparison
            bar = floats[heap.position]
            while i + 1 < length and floats[i] < bar:
                i += 1
        key = key_at(job.x, start + i)
        if key > heap.key:
            sift_down(heap, job.k, 0, Entry(key, i))
        i += 1
    return True


cdef void top_task(void* opaque, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Ranking* job = <Ranking*>opaque
    cdef Entry* heap = job.heaps + worker * job.k
    cdef int64_t row, rank, source, target
    for row in range(begin, end):
        if not keep_best(job, heap, row * job.length):
            return
        for rank in range(job.k - 1, -1, -1):  # the heap gives up its lowest first
            if stops_at(rank):
                return
            source, target = row * job.length + heap.position, row * job.k + rank
            if job.x.dtype == INT64:
                memcpy(job.values.data + 8 * target, job.x.data + 8 * source, 8)
            else:
                memcpy(job.values.data + 4 * target, job.x.data + 4 * source, 4)
            if job.positions.dtype == INT64:
                (<int64_t*>job.positions.data)[target] = heap.position
            else:
                (<int32_t*>job.positions.data)[target] = <int32_t>heap.position
            sift_down(heap, rank, 0, heap[rank])


cdef class TopK(Kernel):
    """The largest values of each row in order, the earlier first among equals. A second input takes the place of k."""

    cdef int64_t k
    cdef bint wide

    def __init__(self, int64_t k, bint wide):
        self.k, self.wide = k, wide

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef int64_t k = self.k
        cdef Shape shape
        if x.dtype != FLOAT32 and x.dtype != INT32 and x.dtype != INT64:
            return DECLINED
        if call.input_count > 1:
            if call.inputs[1].dtype != INT32 and call.inputs[1].dtype != INT64:
                return DECLINED
            require_rank(call.inputs[1], 0, "k")
            k = read_int(call.inputs[1], "k")
        if x.shape.rank == 0:
            fail("the input must have at least 1 dimension")
        cdef int64_t length = x.shape.dims[x.shape.rank - 1]
        if not 0 <= k <= length:
            fail("k is {}, but must be between 0 and the {} values in a row", k, length)
        copy_shape(&shape, &x.shape)
        shape.dims[shape.rank - 1] = k
        new_output(call, 0, x.dtype, &shape)
        new_output(call, 1, INT64 if self.wide else INT32, &shape)
        if call.outputs[0].size == 0:
            return DONE
        cdef int threads = <int>min(call.threads, x.size // length)
        cdef Entry* heaps = <Entry*>scratch(call, threads * k, sizeof(Entry))
        cdef Ranking job = Ranking(x, call.outputs[0], call.outputs[1], length, k, heaps)
        parallel_for(threads, x.size // length, length + 64 * k, top_task, &job)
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
