"""Products with constant 8-bit weights: a layer that quantises its input, and the exact product of integers.

simd/int8.h describes the weights' layout. A thread turns a block of rows into codes, which stay in the L2 cache. It
takes the weights a slab of strips at a time, and prefetches the next slab meanwhile. Each band of rows meets each strip
of the slab, and its sums go through the epilogue at once.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t
from libc.string cimport memcpy, memset

from tailrace._core.kernels.nn.activation cimport per_channel
from tailrace._core.kernels.nn.layer cimport ACT_NONE, Epilogue, Image, Layer, LayerKernels, Target, current_kernels
from tailrace._core.kernels.nn.packed_layer cimport PackedLayer
from tailrace._core.runtime.cpu cimport current_isa
from tailrace._core.runtime.kernel cimport DONE, Call, new_output, scratch
from tailrace._core.runtime.platform cimport tr_prefetch, tr_want_huge_pages
from tailrace._core.runtime.tensor cimport FLOAT32, INT8, INT32, UINT8, Shape, Tensor, fail
from tailrace._core.runtime.threads cimport parallel_for

import os

import numpy as np

from tailrace.errors import InvalidArgumentError

cnp.import_array()


cdef extern from "simd/int8.h" nogil:
    enum:
        INT8_STRIP
        INT8_CHUNK
        INT8_MOST_ROWS
        INT8_DOT
        INT8_AMX

    ctypedef struct Int8Scale:
        float step
        int16_t zero
        int16_t is_remainder

    ctypedef struct Int8Band:
        const char* rows
        int64_t pitch
        int64_t count
        const int8_t* strip
        int64_t depth
        const int8_t* ahead
        int64_t ahead_bytes

    ctypedef struct Int8Sums:
        const int32_t* sums
        int64_t count
        const Int8Scale* scales
        const int32_t* totals
        const float* steps

    ctypedef struct Int8Method:
        int rows
        int code_bytes
        int offset
        void (*arrange)(char*, const int8_t*, int64_t) noexcept nogil
        void (*multiply)(int32_t*, const Int8Band*) noexcept nogil
        void (*enter)() noexcept nogil
        void (*leave)() noexcept nogil

    ctypedef struct Int8Kernels:
        const Int8Method* methods
        bint (*allows)(int) noexcept nogil
        Int8Scale (*quantize)(int8_t*, const float*, int64_t) noexcept nogil
        bint (*refine)(int8_t*, Int8Scale*, const float*, int64_t) noexcept nogil
        void (*pack)(int8_t*, int32_t*, float*, const float*, int64_t) noexcept nogil
        int64_t (*dequantize)(float*, int64_t, const Int8Sums*, const float*, const float*) noexcept nogil
        void (*store)(int32_t*, int64_t, const Int8Sums*, int64_t) noexcept nogil

    const Int8Kernels* int8_kernels(int isa)

cdef enum:
    ALIGNMENT = 64
    BLOCK_BYTES = 384 << 10  # of codes
    MOST_BLOCK_ROWS = 512
    SLAB_BYTES = 128 << 10
    ROWS_AHEAD = 16  # that packing prefetches
    SUMS_BYTES = INT8_MOST_ROWS * INT8_STRIP * 4

METHODS = ("plain", "dot", "amx")  # a later one is faster


cdef int best_method(int most) except -1:
    """Up to `most`, and up to the one that TAILRACE_INT8 names."""
    name = os.environ.get("TAILRACE_INT8", "").strip().lower() or METHODS[most]
    if name not in METHODS:
        raise InvalidArgumentError(f"TAILRACE_INT8 is {name!r}, but must be one of {', '.join(METHODS)}")
    cdef int method = min(most, <int>METHODS.index(name))
    while not int8_kernels(current_isa()).allows(method):
        method -= 1
    return method


cdef inline int64_t pieces(int64_t count, int64_t size) noexcept nogil:
    return (count + size - 1) // size


cdef struct Matrix:
    int64_t inputs
    int64_t outputs
    int64_t depth  # the inputs, padded
    int64_t strips
    int8_t* codes
    int32_t* totals
    float* steps


cdef void read_strip(float* strip, cnp.ndarray weights, int64_t column, int64_t width) noexcept:
    """Some columns of a float32 or int8 matrix with any strides, as rows of INT8_STRIP floats."""
    cdef int64_t _, n, down = cnp.PyArray_STRIDE(weights, 0), across = cnp.PyArray_STRIDE(weights, 1)
    cdef const char* row = cnp.PyArray_BYTES(weights) + column * across
    cdef bint is_float = cnp.PyArray_TYPE(weights) == cnp.NPY_FLOAT32
    for _ in range(cnp.PyArray_DIM(weights, 0)):
        if not is_float:
            for n in range(width):
                strip[n] = <int8_t>row[n * across]
        elif across == sizeof(float) and width == INT8_STRIP:
            tr_prefetch(row + ROWS_AHEAD * down + 63)
            tr_prefetch(row + ROWS_AHEAD * down + 127)
            memcpy(strip, row, INT8_STRIP * sizeof(float))
        else:
            for n in range(width):
                memcpy(strip + n, row + n * across, sizeof(float))
        row += down
        strip += INT8_STRIP


@cython.final
cdef class Int8Weights:
    """A packed matrix. It knows its size from the start, and `fill` packs it."""

    cdef Matrix matrix
    cdef object memory
    cdef object __weakref__

    def __init__(self, int64_t inputs, int64_t outputs):
        self.matrix.inputs = inputs
        self.matrix.outputs = outputs
        self.matrix.depth = pieces(inputs, INT8_CHUNK) * INT8_CHUNK
        self.matrix.strips = pieces(outputs, INT8_STRIP)

    @property
    def nbytes(self):
        return self.matrix.strips * INT8_STRIP * (self.matrix.depth + sizeof(int32_t) + sizeof(float))

    def fill(self, cnp.ndarray weights not None):
        """From a matrix with a column for each output. float32 is quantised, and int8 taken as it is."""
        cdef Matrix* matrix = &self.matrix
        cdef const Int8Kernels* kernels = int8_kernels(current_isa())
        cdef int64_t strip, column, columns = matrix.strips * INT8_STRIP
        cdef bint is_float = weights.dtype == np.float32
        if np.shape(weights) != (matrix.inputs, matrix.outputs) or not (is_float or weights.dtype == np.int8):
            raise ValueError("the weights do not fit the layer")
        self.memory = np.empty(self.nbytes + ALIGNMENT, np.uint8)
        matrix.codes = <int8_t*>((<size_t>cnp.PyArray_DATA(self.memory) + ALIGNMENT - 1) & ~<size_t>(ALIGNMENT - 1))
        matrix.totals = <int32_t*>(matrix.codes + columns * matrix.depth)
        matrix.steps = <float*>(matrix.totals + columns)
        tr_want_huge_pages(matrix.codes, self.nbytes)
        memset(matrix.steps, 0, columns * sizeof(float))
        spare = np.zeros(matrix.depth * INT8_STRIP, np.float32)
        cdef float* floats = <float*>cnp.PyArray_DATA(spare)
        for strip in range(matrix.strips):
            column = strip * INT8_STRIP
            read_strip(floats, weights, column, min(matrix.outputs - column, INT8_STRIP))
            kernels.pack(
                matrix.codes + column * matrix.depth, matrix.totals + column,
                matrix.steps + column if is_float else NULL, floats, matrix.depth,
            )


cdef struct Job:
    const Int8Kernels* kernels
    const Int8Method* method
    Matrix matrix
    const Tensor* source
    void* out
    const LayerKernels* finisher
    const Epilogue* epilogue  # NULL for an exact product
    const float* residual  # with the shape of the output, or NULL
    # Set by run_job.
    int64_t rows
    int64_t block_rows
    int64_t capacity  # rows of codes that a block has room for
    int64_t pitch
    char* memory
    int64_t memory_each


cdef struct Block:  # a worker's own
    int64_t first  # row, or -1 until it has any
    int64_t count  # of rows of codes: a row with a remainder has two
    int32_t* sums
    int8_t* codes  # of one row
    char* rows
    Int8Scale* scales


cdef inline void add_codes(const Job* job, Block* block, Int8Scale scale) noexcept nogil:
    scale.zero += job.method.offset
    block.scales[block.count] = scale
    job.method.arrange(block.rows + block.count * job.pitch, block.codes, job.matrix.depth)
    block.count += 1


cdef void read_block(const Job* job, Block* block, int64_t first) noexcept nogil:
    cdef int64_t i, k, inputs = job.matrix.inputs
    cdef const float* values
    cdef int8_t* codes = block.codes
    cdef Int8Scale scale
    block.first = first
    block.count = 0
    for i in range(first, min(first + job.block_rows, job.rows)):
        if job.source.dtype == FLOAT32:
            values = <float*>job.source.data + i * inputs
            scale = job.kernels.quantize(codes, values, inputs)
            add_codes(job, block, scale)
            if job.kernels.refine(codes, &scale, values, inputs):
                add_codes(job, block, scale)
            continue
        memcpy(codes, job.source.data + i * inputs, inputs)
        scale = Int8Scale(1, 0, False)
        if job.source.dtype == UINT8:
            scale.zero = -128
            for k in range(inputs):
                codes[k] ^= -128
        add_codes(job, block, scale)


cdef inline const float* moved(const float* values, int64_t offset) noexcept nogil:
    if values == NULL:
        return NULL
    return values + offset


cdef int64_t finish_band(
    const Job* job, int32_t* sums, const Int8Scale* scales, int64_t count, int64_t first, int64_t column
) noexcept nogil:
    """Store the sums of `count` rows of codes, from the output's row `first` on. Gives the rows that they make."""
    cdef int64_t outputs = job.matrix.outputs, width = min(outputs - column, INT8_STRIP)
    cdef int64_t place = first * outputs + column
    cdef Int8Sums band = Int8Sums(sums, count, scales, job.matrix.totals + column, job.matrix.steps + column)
    if job.epilogue == NULL:
        job.kernels.store(<int32_t*>job.out + place, outputs, &band, width)
        return count
    cdef Target target = Target(<float*>job.out + place, moved(job.residual, place), outputs, outputs, width)
    if width == INT8_STRIP and job.epilogue.activation == ACT_NONE and job.epilogue.scales == NULL:
        return job.kernels.dequantize(target.out, outputs, &band, job.epilogue.bias + column, target.residual)
    cdef Epilogue epilogue = job.epilogue[0]
    epilogue.bias += column
    epilogue.slopes = moved(epilogue.slopes, column)
    epilogue.scales = moved(epilogue.scales, column)
    epilogue.shifts = moved(epilogue.shifts, column)
    count = job.kernels.dequantize(<float*>sums, INT8_STRIP, &band, NULL, NULL)
    job.finisher.finish(&epilogue, <float*>sums, INT8_STRIP, count, width, &target)
    return count


cdef void multiply_slab(const Job* job, const Block* block, int64_t begin, int64_t end) noexcept nogil:
    """The strips [begin, end). Each band prefetches its share of as many strips after them."""
    cdef int64_t strip, strip_bytes = job.matrix.depth * INT8_STRIP
    cdef int64_t done = 0, first = block.first, stored = 0, bands = pieces(block.count, job.method.rows)
    cdef Int8Band band
    band.pitch = job.pitch
    band.depth = job.matrix.depth
    band.ahead = job.matrix.codes + end * strip_bytes
    band.ahead_bytes = min(job.matrix.strips - end, end - begin) * strip_bytes // ((end - begin) * bands)
    while done < block.count:
        band.rows = block.rows + done * job.pitch
        band.count = min(block.count - done, job.method.rows)
        if done + band.count < block.count and block.scales[done + band.count].is_remainder:
            band.count -= 1
        for strip in range(begin, end):
            band.strip = job.matrix.codes + strip * strip_bytes
            job.method.multiply(block.sums, &band)
            stored = finish_band(job, block.sums, block.scales + done, band.count, first, strip * INT8_STRIP)
            band.ahead += band.ahead_bytes
        done += band.count
        first += stored


cdef void multiply_strips(void* opaque, int64_t begin, int64_t end, int worker) noexcept nogil:
    """An item is one strip for one block of rows."""
    cdef const Job* job = <Job*>opaque
    cdef Block* block = <Block*>(job.memory + worker * job.memory_each)
    cdef int64_t first, strip, count, strips = job.matrix.strips
    cdef int64_t slab = max(SLAB_BYTES // (job.matrix.depth * INT8_STRIP), 1)
    if job.method.enter != NULL:
        job.method.enter()
    while begin < end:
        first, strip = begin // strips * job.block_rows, begin % strips
        if first != block.first:
            read_block(job, block, first)
        count = min(slab, strips - strip, end - begin)
        multiply_slab(job, block, strip, strip + count)
        begin += count
    if job.method.leave != NULL:
        job.method.leave()


cdef void start_block(const Job* job, char* memory) noexcept nogil:
    cdef Block* block = <Block*>memory
    block.first = -1
    block.sums = <int32_t*>(memory + ALIGNMENT)
    block.codes = <int8_t*>memset(memory + ALIGNMENT + SUMS_BYTES, 0, job.matrix.depth)
    block.rows = <char*>block.codes + job.matrix.depth
    block.scales = <Int8Scale*>(block.rows + job.capacity * job.pitch)


cdef int run_job(Call* call, Job* job) except -1 nogil:
    cdef int64_t depth = job.matrix.depth, height = job.method.rows
    cdef int worker
    job.rows = job.source.size // job.matrix.inputs
    if not job.rows:
        return DONE
    call.flops += 2 * job.source.size * job.matrix.outputs
    job.pitch = depth * job.method.code_bytes | 64  # an odd number of cache lines spreads the rows over the sets
    cdef int64_t blocks = pieces(job.rows, min(max(BLOCK_BYTES // job.pitch, height), MOST_BLOCK_ROWS))
    if job.rows >= 2 * height * call.threads:  # threads that share a block would each quantise it
        blocks = pieces(blocks, call.threads) * call.threads
    job.block_rows = pieces(pieces(job.rows, blocks), height) * height
    job.capacity = 2 * min(job.block_rows, job.rows) + height
    job.memory_each = ALIGNMENT + SUMS_BYTES + depth + job.capacity * (job.pitch + ALIGNMENT)
    cdef int64_t items = pieces(job.rows, job.block_rows) * job.matrix.strips
    cdef int threads = <int>min(call.threads, items)
    job.memory = <char*>scratch(call, threads, job.memory_each)
    for worker in range(threads):
        start_block(job, job.memory + worker * job.memory_each)
    parallel_for(threads, items, (min(job.rows, job.block_rows) + 8) * (depth // 4 + 16), multiply_strips, job)
    return DONE


cdef class Int8Layer(PackedLayer):
    """Runs an ops.nn.layers.Layer that has no window. Only `multiply` differs from the float32 one."""

    cdef Int8Weights weights
    cdef Job job  # what all calls have in common
    cdef int method

    def __init__(self, spec, Int8Weights weights not None, bint may_use_amx):
        cdef Matrix* matrix = &self.job.matrix
        cdef int64_t column
        matrix[0] = weights.matrix
        if spec.window is not None or (spec.inputs, spec.outputs) != (matrix.inputs, matrix.outputs):
            raise ValueError("the weights do not fit the layer")
        self.weights = weights
        self.method = best_method(INT8_AMX if may_use_amx else INT8_DOT)
        self.job.kernels = int8_kernels(current_isa())
        self.job.method = &self.job.kernels.methods[self.method]
        self.job.finisher = current_kernels()
        PackedLayer.__init__(self, spec, None)
        if self.scales != NULL:
            matrix.steps = <float*>per_channel(0.0, matrix.strips * INT8_STRIP, self.arrays)
            for column in range(matrix.outputs):
                matrix.steps[column] = weights.matrix.steps[column] * self.scales[column]

    def take_paths(self):
        return [METHODS[self.method]]

    cdef void* form(self, int64_t groups, int tile) except NULL nogil:
        return <void*>self.weights

    cdef void use_form(self, Layer* layer, void* form) noexcept nogil:
        layer.kernels = self.job.finisher

    cdef int multiply(
        self, Call* call, const Layer* layer, int64_t batch, void* out, const Image* residual
    ) except -1 nogil:
        cdef Job job = self.job
        job.source = call.inputs[0]
        job.out = out
        job.epilogue = &layer.epilogue
        if residual != NULL:
            job.residual = residual.data
        return run_job(call, &job)


@cython.final
cdef class Int8Product(Int8Layer):
    """int8 or uint8 times int8, as int32. The layer gives only the shapes."""

    cdef int run(self, Call* call) except -1 nogil:
        cdef Layer layer
        cdef Shape shape
        cdef Job job = self.job
        job.source = call.inputs[0]
        if job.source.dtype != INT8 and job.source.dtype != UINT8:
            fail("the inputs' dtypes differ")
        self.fit_product(&job.source.shape, &layer, &shape)
        job.out = new_output(call, 0, INT32, &shape)
        return run_job(call, &job)
