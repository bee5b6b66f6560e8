"""Samples of a Philox stream. Each sample has its own place in the stream, so threads may make them in any order."""

from libc.math cimport fabsf
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from tailrace._core.runtime.boundary cimport Tensors
from tailrace._core.runtime.cpu cimport current_isa
from tailrace._core.runtime.kernel cimport (
    DECLINED,
    DONE,
    Call,
    Kernel,
    int_at,
    new_matrix,
    new_output,
    new_vector,
    read_dims,
    read_int,
    scratch,
    set_int,
)
from tailrace._core.runtime.tensor cimport FLOAT32, FLOAT64, INT32, INT64, UINT64, Shape, Tensor, fail, item_size
from tailrace._core.runtime.threads cimport parallel_for

import numpy as np


cdef extern from "simd/philox.h" nogil:
    enum:
        PHILOX_BATCH

    ctypedef struct Stream:
        uint64_t key, low, high

    ctypedef struct PhiloxKernels:
        void (*blocks)(uint32_t*, const Stream*, const uint64_t*, uint64_t, int64_t) noexcept nogil
        void (*uniform)(float*, const uint32_t*, int64_t) noexcept nogil
        void (*normal)(float*, const uint32_t*, int64_t) noexcept nogil
        void (*odds)(double*, const float*, int64_t) noexcept nogil

    const PhiloxKernels* philox_kernels(int isa)


cdef enum:
    UNIFORM, NORMAL, TRUNCATED, INTEGERS, BITS

DISTRIBUTIONS = {"uniform": UNIFORM, "normal": NORMAL, "truncated": TRUNCATED, "integers": INTEGERS, "bits": BITS}

cdef enum:
    BATCH_BYTES = 16 * PHILOX_BATCH
    RESERVED = 256  # blocks, for each four samples of a truncated normal
    PHILOX = 1
    ANY_ALGORITHM = 3

cdef struct Job:
    const PhiloxKernels* kernels
    Stream stream
    int distribution
    Tensor* output
    uint64_t low, span  # of integers
    const Tensor* logits
    double* totals  # a row of them for each worker

cdef union Batch:
    uint32_t words[4 * PHILOX_BATCH]
    uint64_t longs[2 * PHILOX_BATCH]
    float floats[4 * PHILOX_BATCH]
    double doubles[2 * PHILOX_BATCH]


cdef inline double double_fraction(const uint32_t* words) noexcept nogil:
    return <double><int64_t>(<uint64_t>(words[0] & 0xFFFFF) << 32 | words[1]) / 4503599627370496.0


cdef void truncate(const Job* job, float* out, int64_t first, int64_t groups) noexcept nogil:
    """Each group of four samples draws blocks of normal ones, until enough of those have been within 2."""
    cdef uint64_t[PHILOX_BATCH] offsets
    cdef int32_t[PHILOX_BATCH] counts
    cdef float[PHILOX_BATCH][8] kept
    cdef Batch drawn, tries
    cdef int64_t i, k, group, count, short, waiting = groups
    cdef int32_t[PHILOX_BATCH] members
    for i in range(groups):
        offsets[i], members[i], counts[i] = (first + i) * RESERVED, <int32_t>i, 0
    while waiting:
        job.kernels.blocks(drawn.words, &job.stream, offsets, 0, waiting)
        job.kernels.normal(tries.floats, drawn.words, 2 * waiting)
        short = 0
        for i in range(waiting):
            group = members[i]
            count = counts[group]
            for k in range(4 * i, 4 * i + 4):
                kept[group][count] = tries.floats[k]
                count += fabsf(tries.floats[k]) < 2
            counts[group], offsets[short], members[short] = <int32_t>count, offsets[i] + 1, <int32_t>group
            short += count < 4
        waiting = short
    for i in range(groups):
        memcpy(out + 4 * i, kept[i], 4 * sizeof(float))


cdef void convert(const Job* job, Batch* samples, const Batch* drawn, int64_t blocks) noexcept nogil:
    cdef int64_t i
    if job.distribution == NORMAL:
        job.kernels.normal(samples.floats, drawn.words, 2 * blocks)
    elif job.output.dtype == FLOAT32:
        job.kernels.uniform(samples.floats, drawn.words, 4 * blocks)
    elif job.output.dtype == FLOAT64:
        for i in range(2 * blocks):
            samples.doubles[i] = double_fraction(&drawn.words[2 * i])
    elif job.output.dtype == INT32:
        for i in range(4 * blocks):
            samples.words[i] = <uint32_t>job.low + drawn.words[i] % <uint32_t>job.span
    else:
        for i in range(2 * blocks):
            samples.longs[i] = job.low + drawn.longs[i] % job.span


cdef void sample_batches(void* argument, int64_t begin, int64_t end, int worker) noexcept nogil:
    """A block makes 16 bytes of samples, whatever their dtype."""
    cdef const Job* job = <Job*>argument
    cdef int64_t batch, size, total = job.output.size * item_size(job.output.dtype)
    cdef Batch drawn, samples
    for batch in range(begin, end):
        size = min(total - batch * BATCH_BYTES, BATCH_BYTES)
        if job.distribution == TRUNCATED:
            truncate(job, samples.floats, batch * PHILOX_BATCH, (size + 15) // 16)
        elif job.distribution == BITS:
            job.kernels.blocks(samples.words, &job.stream, NULL, batch * PHILOX_BATCH, (size + 15) // 16)
        else:
            job.kernels.blocks(drawn.words, &job.stream, NULL, batch * PHILOX_BATCH, (size + 15) // 16)
            convert(job, &samples, &drawn, (size + 15) // 16)
        memcpy(job.output.data + batch * BATCH_BYTES, &samples, size)


cdef inline int64_t first_above(const double* totals, int64_t count, double target) noexcept nogil:
    cdef int64_t half, below = 0
    while count > 1:
        half = count // 2
        below += half if totals[below + half - 1] <= target else 0
        count -= half
    return below + (totals[below] <= target)


cdef void pick_categories(void* argument, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef int64_t row, i, place, classes = job.logits.shape.dims[1], samples = job.output.shape.dims[1]
    cdef int64_t start = begin * samples // 2  # the first block of the batch, of which each makes two samples
    cdef double* totals = job.totals + worker * classes
    cdef double total
    cdef Batch drawn
    job.kernels.blocks(drawn.words, &job.stream, NULL, start, PHILOX_BATCH)
    for row in range(begin, end):
        job.kernels.odds(totals, <float*>job.logits.data + row * classes, classes)
        total = 0
        for i in range(classes):
            total += totals[i]
            totals[i] = total
        for i in range(row * samples, (row + 1) * samples):
            if i // 2 == start + PHILOX_BATCH:
                start += PHILOX_BATCH
                job.kernels.blocks(drawn.words, &job.stream, NULL, start, PHILOX_BATCH)
            place = first_above(totals, classes, double_fraction(&drawn.words[2 * (i - 2 * start)]) * total)
            set_int(job.output, i, place)


cdef inline bint is_integers(const Tensor* tensor, int rank) noexcept nogil:
    return (tensor.dtype == INT32 or tensor.dtype == INT64) and tensor.shape.rank == rank


cdef bint read_stream(Stream* stream, Tensor** inputs) noexcept nogil:
    """From a key, a counter and an algorithm. False for any that the op must refuse."""
    cdef const Tensor* key = inputs[0]
    cdef const Tensor* counter = inputs[1]
    if key.dtype != UINT64 or key.shape.rank != 1 or key.size != 1:
        return False
    if counter.dtype != UINT64 or counter.shape.rank != 1 or counter.size < 2:
        return False
    stream[0] = Stream((<uint64_t*>key.data)[0], (<uint64_t*>counter.data)[0], (<uint64_t*>counter.data)[1])
    return is_integers(inputs[2], 0) and int_at(inputs[2], 0) in (PHILOX, ANY_ALGORITHM)


cdef class Seeding(Kernel):
    """Turns two seeds into a key and a counter, which are one block of a fixed stream."""

    cdef const PhiloxKernels* kernels

    def __cinit__(self):
        self.kernels = philox_kernels(current_isa())

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* seeds = call.inputs[0]
        cdef uint64_t[2] mixed
        if not is_integers(seeds, 1) or seeds.size != 2:
            fail("the seed must be two integers")
        cdef Stream stream = Stream(0x02461E293EC8F720ULL, int_at(seeds, 0), int_at(seeds, 1))
        self.kernels.blocks(<uint32_t*>mixed, &stream, NULL, 0, 1)
        (<uint64_t*>new_vector(call, 0, UINT64, 1))[0] = mixed[0]
        mixed[0] = 0
        memcpy(new_vector(call, 1, UINT64, 2), mixed, sizeof(mixed))
        return DONE


cdef class Sampler(Kernel):
    """Takes a shape, a key, a counter and an algorithm, and for integers their bounds.

    A uniform sample is float32 or float64, a normal one float32, and the others have four or eight bytes.
    """

    cdef Job settings
    cdef int dtype

    def __init__(self, int distribution, int dtype=0):
        self.settings.kernels = philox_kernels(current_isa())
        self.settings.distribution, self.dtype = distribution, dtype

    cdef int run(self, Call* call) except -1 nogil:
        cdef Job job = self.settings
        cdef Shape shape
        cdef int axis, dtype = self.dtype
        if not is_integers(call.inputs[0], 1) or not read_stream(&job.stream, call.inputs + 1):
            return DECLINED
        read_dims(call.inputs[0], &shape, "the shape")
        for axis in range(shape.rank):
            if shape.dims[axis] <= 0:
                return DECLINED
        if job.distribution == INTEGERS:
            dtype = call.inputs[4].dtype
            if not is_integers(call.inputs[4], 0) or not is_integers(call.inputs[5], 0):
                return DECLINED
            if call.inputs[5].dtype != dtype or int_at(call.inputs[4], 0) >= int_at(call.inputs[5], 0):
                return DECLINED
            job.low = int_at(call.inputs[4], 0)
            job.span = <uint64_t>int_at(call.inputs[5], 0) - job.low
        new_output(call, 0, dtype, &shape)
        job.output = call.outputs[0]
        cdef int64_t batches = (job.output.size * item_size(dtype) + BATCH_BYTES - 1) // BATCH_BYTES
        parallel_for(call.threads, batches, 1500 if job.distribution == UNIFORM else 4000, sample_batches, &job)
        return DONE


cdef class Categories(Kernel):
    """Takes float32 logits, the samples for each of their rows, a key, a counter and an algorithm."""

    cdef Job settings
    cdef int dtype

    def __init__(self, int dtype):
        self.settings.kernels = philox_kernels(current_isa())
        self.dtype = dtype

    cdef int run(self, Call* call) except -1 nogil:
        cdef Job job = self.settings
        job.logits = call.inputs[0]
        if job.logits.dtype != FLOAT32 or job.logits.shape.rank != 2 or job.logits.size == 0:
            return DECLINED
        if not is_integers(call.inputs[1], 0) or not read_stream(&job.stream, call.inputs + 2):
            return DECLINED
        cdef int64_t samples = read_int(call.inputs[1], "num_samples")
        cdef int64_t rows = job.logits.shape.dims[0], classes = job.logits.shape.dims[1]
        if samples <= 0:
            return DECLINED
        new_matrix(call, 0, self.dtype, rows, samples)
        job.output = call.outputs[0]
        cdef int threads = <int>min(call.threads, rows)
        job.totals = <double*>scratch(call, classes, threads * sizeof(double))
        parallel_for(threads, rows, 8 * classes + 60 * samples, pick_categories, &job)
        return DONE


def blocks(uint64_t key, uint64_t low, uint64_t high, offsets):
    """Four words for each offset from the counter, along a new last axis."""
    words = np.empty(offsets.shape + (4,), np.uint32)
    cdef Tensors held = Tensors([offsets.astype(np.uint64), words])
    cdef const PhiloxKernels* kernels = philox_kernels(current_isa())
    cdef Stream stream = Stream(key, low, high)
    cdef int64_t done = 0, count = held.items[0].size
    with nogil:
        while done < count:
            kernels.blocks(
                <uint32_t*>held.items[1].data + 4 * done,
                &stream,
                <uint64_t*>held.items[0].data + done,
                0,
                min(count - done, PHILOX_BATCH),
            )
            done += PHILOX_BATCH
    return words


def shuffled_order(words):
    """Fisher and Yates's, with a word for each item."""
    places = np.arange(words.size, dtype=np.int64)
    cdef Tensors held = Tensors([words.astype(np.uint32), places])
    cdef int64_t* order = <int64_t*>held.items[1].data
    cdef int64_t i, other, count = held.items[1].size
    with nogil:
        for i in range(count - 1):
            other = i + (<uint32_t*>held.items[0].data)[i] % (count - i)
            order[i], order[other] = order[other], order[i]
    return places
