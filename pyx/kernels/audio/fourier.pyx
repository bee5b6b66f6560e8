"""Fourier transforms in single precision, of any length whose prime factors are small.

A transform over several axes does the last one as rows, and each of the others as columns, in place. Threads share out
bundles of as many rows or columns as a vector has lanes. simd/fourier.c has the passes.
"""

from libc.math cimport M_PI, cos, sin
from libc.stdint cimport int32_t, int64_t

from tailrace._core.runtime.cpu cimport current_isa
from tailrace._core.runtime.kernel cimport DECLINED, DONE, Call, Kernel, new_output, scratch
from tailrace._core.runtime.tensor cimport COMPLEX64, FLOAT32, INT32, Shape, Tensor, copy_shape, dims_product
from tailrace._core.runtime.threads cimport parallel_for


cdef extern from "simd/fourier.h" nogil:
    enum:
        TR_ISA_GENERIC, LARGEST_RADIX, COMPLEX_PARTS, MAGNITUDES, POWERS

    ctypedef struct Plan:
        int64_t length, points
        int is_real, is_inverse, passes
        int* radices
        const int32_t* order
        const float* roots

    ctypedef struct Rows:
        int64_t input_step, input_size, output_step
        const float* window
        int form

    ctypedef struct FourierKernels:
        int64_t lanes
        void (*rows)(const Plan*, const Rows*, float*, const float*, int64_t, float*) noexcept nogil
        void (*columns)(const Plan*, int64_t, float*, const float*, int64_t, float*) noexcept nogil

    const FourierKernels* fourier_kernels(int isa)


FORMS = {"complex": COMPLEX_PARTS, "magnitudes": MAGNITUDES, "powers": POWERS}

cdef enum:
    LONGEST = 1 << 24
    LONGEST_CACHED = 4096  # points, in all lanes

# The transforms along one axis. They come in groups, such as the columns of one matrix.
cdef struct Job:
    const FourierKernels* kernels
    Plan plan
    Rows rows
    bint is_columns
    int64_t count, bundles  # in each group
    int64_t source_step, target_step  # floats between groups
    const float* source
    float* target
    float* work
    int64_t work_size


cdef bint factorize(Plan* plan, int64_t length, bint is_real) noexcept nogil:
    """Whether the length has passes. The first one turns no point, which saves the most with a radix of 4."""
    cdef int radix
    if not 0 < length <= LONGEST:
        return False
    plan.length, plan.is_real, plan.passes = length, is_real, 0
    plan.points = length // 2 if is_real and length % 2 == 0 else length
    cdef int64_t rest = plan.points
    for radix in range(1, LARGEST_RADIX + 1):
        radix = 4 if radix == 1 else radix
        while rest % radix == 0:
            plan.radices[plan.passes] = radix
            plan.passes += 1
            rest //= radix
        if rest == 1:
            return True
    return False


cdef const int32_t* starting_places(Call* call, const Plan* plan) except NULL nogil:
    """Each pass adds a digit, at the low end of a point's index and at the high end of its place."""
    cdef int32_t* order = <int32_t*>scratch(call, plan.points + 1, sizeof(int32_t))
    cdef int32_t i, digit, radix, span = 1
    cdef int step
    order[0] = 0
    order[plan.points] = <int32_t>plan.points
    for step in range(plan.passes):
        radix = plan.radices[step]
        for i in range(span - 1, -1, -1):
            for digit in range(radix - 1, -1, -1):
                order[i * radix + digit] = digit * span + order[i]
        span *= radix
    if plan.is_inverse:
        for i in range(1, (span + 1) // 2):
            order[i], order[span - i] = order[span - i], order[i]
    return order


cdef const float* roots_of_unity(Call* call, int64_t length) except NULL nogil:
    """By repeated turns in double precision, as far as the symmetries leave any to find."""
    cdef float* roots = <float*>scratch(call, length + 1, 2 * sizeof(float))
    cdef double real = 1, imaginary = 0, cosine = cos(2 * M_PI / length), sine = -sin(2 * M_PI / length)
    cdef int64_t k, half = length // 2
    cdef bint is_even = length % 2 == 0
    for k in range((length // 4 if is_even else half) + 1):
        roots[2 * k] = 0 if 4 * k == length else <float>real
        roots[2 * k + 1] = <float>imaginary
        if is_even:
            roots[2 * (half - k)] = -roots[2 * k]
            roots[2 * (half - k) + 1] = roots[2 * k + 1]
        real, imaginary = real * cosine - imaginary * sine, real * sine + imaginary * cosine
    for k in range(half + 1, length + 1):
        roots[2 * k] = roots[2 * (length - k)]
        roots[2 * k + 1] = -roots[2 * (length - k) + 1]
    return roots


cdef void transform_bundles(void* argument, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef float* work = job.work + worker * job.work_size
    cdef int64_t index, first, count
    cdef const float* source
    cdef float* target
    for index in range(begin, end):
        source = job.source + index // job.bundles * job.source_step
        target = job.target + index // job.bundles * job.target_step
        first = index % job.bundles * job.kernels.lanes
        count = min(job.kernels.lanes, job.count - first)
        if job.is_columns:
            job.kernels.columns(&job.plan, 2 * job.count, target + 2 * first, source + 2 * first, count, work)
        else:
            source += first * job.rows.input_step
            job.kernels.rows(&job.plan, &job.rows, target + first * job.rows.output_step, source, count, work)


cdef class Transform(Kernel):
    """Declines other dtypes, other lengths, and whatever the op must refuse."""

    cdef const FourierKernels* kernels
    cdef bint is_inverse
    cdef int form

    def __cinit__(self):
        self.kernels = fourier_kernels(current_isa())

    cdef int transform(self, Call* call, Job* job, int64_t groups) except -1 nogil:
        job.kernels = self.kernels
        if job.plan.points > LONGEST_CACHED and job.count < 4:  # empty lanes would only fill the cache
            job.kernels = fourier_kernels(TR_ISA_GENERIC)
        job.plan.is_inverse, job.rows.form = self.is_inverse, self.form
        job.plan.order = starting_places(call, &job.plan)
        job.plan.roots = roots_of_unity(call, job.plan.length)
        job.bundles = (job.count + job.kernels.lanes - 1) // job.kernels.lanes
        job.work_size = (2 * (job.plan.points + 1) * job.kernels.lanes + 15) & ~15
        cdef int threads = <int>min(call.threads, groups * job.bundles)
        job.work = <float*>scratch(call, job.work_size, threads * sizeof(float))
        cdef int64_t cost = job.plan.points * (30 + 8 * job.plan.passes)
        parallel_for(threads, groups * job.bundles, cost, transform_bundles, job)
        return DONE


cdef class Fourier(Transform):
    """Over the last `rank` axes. A real transform takes their lengths, and a forward one may then take a window.

    With a window, each row is multiplied by it and goes on with zeros.
    """

    cdef int rank
    cdef bint is_real

    def __init__(self, int rank, bint is_real, bint is_inverse, int form=COMPLEX_PARTS):
        self.rank, self.is_real, self.is_inverse, self.form = rank, is_real, is_inverse, form

    cdef int64_t row_length(self, const Call* call) noexcept nogil:
        """0 where a transform would have to cut an axis other than the last."""
        cdef const Shape* shape = &call.inputs[0].shape
        cdef int axis
        if not self.is_real:
            return shape.dims[shape.rank - 1]
        cdef const Tensor* lengths = call.inputs[1]
        if lengths.dtype != INT32 or lengths.shape.rank != 1 or lengths.size != self.rank:
            return 0
        for axis in range(self.rank - 1):
            if (<int32_t*>lengths.data)[axis] != shape.dims[shape.rank - self.rank + axis]:
                return 0
        return (<int32_t*>lengths.data)[self.rank - 1]

    cdef int do_columns(self, Call* call, float* target, const float* source, const Shape* shape) except -1 nogil:
        cdef Job job
        cdef int axis
        job.is_columns, job.source, job.target = True, source, target
        for axis in range(shape.rank - self.rank, shape.rank - 1):
            factorize(&job.plan, shape.dims[axis], False)
            job.count = dims_product(shape, axis + 1, shape.rank)
            job.source_step = job.target_step = 2 * job.count * shape.dims[axis]
            self.transform(call, &job, dims_product(shape, 0, axis))
            job.source = target
        return DONE

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef bint from_real = self.is_real and not self.is_inverse, to_real = self.is_real and self.is_inverse
        cdef int axis, last = x.shape.rank - 1
        cdef Job job
        cdef Shape shape
        if x.dtype != (FLOAT32 if from_real else COMPLEX64) or x.shape.rank < self.rank or x.size == 0:
            return DECLINED
        for axis in range(x.shape.rank - self.rank, last):
            if not factorize(&job.plan, x.shape.dims[axis], False):
                return DECLINED
        cdef int64_t length = self.row_length(call), given = x.shape.dims[last]
        cdef int64_t used = length // 2 + 1 if to_real else length
        job.rows.window = NULL
        if call.input_count == 3:
            if call.inputs[2].dtype != FLOAT32 or call.inputs[2].size != given:
                return DECLINED
            job.rows.window, used = <float*>call.inputs[2].data, min(used, given)
        if given < used or not factorize(&job.plan, length, self.is_real):
            return DECLINED

        cdef bint is_complex = not to_real and self.form == COMPLEX_PARTS
        copy_shape(&shape, &x.shape)
        shape.dims[last] = length // 2 + 1 if from_real else length
        job.target = <float*>new_output(call, 0, COMPLEX64 if is_complex else FLOAT32, &shape)
        job.source, job.is_columns, job.count = <float*>x.data, False, x.size // given
        job.source_step = job.target_step = 0
        job.rows.input_step, job.rows.input_size = given * (2 - from_real), used * (2 - from_real)
        job.rows.output_step = shape.dims[last] * (1 + is_complex)
        if to_real and self.rank > 1:
            job.source = <float*>scratch(call, x.size, 2 * sizeof(float))
            self.do_columns(call, <float*>job.source, <float*>x.data, &x.shape)
        self.transform(call, &job, 1)
        if not to_real:
            self.do_columns(call, job.target, job.target, &shape)
        return DONE


cdef class Spectrogram(Transform):
    """Takes audio as [sample, channel], and gives the spectra of its frames under a Hann window."""

    cdef int64_t size, stride, length

    def __init__(self, int64_t size, int64_t stride, int64_t length, int form):
        self.size, self.stride, self.length, self.form = size, stride, length, form

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* audio = call.inputs[0]
        cdef Job job
        cdef Shape shape
        if audio.dtype != FLOAT32 or audio.shape.rank != 2 or audio.size == 0 or audio.shape.dims[0] < self.size:
            return DECLINED
        if not factorize(&job.plan, self.length, True):
            return DECLINED
        cdef int64_t i, channel, samples = audio.shape.dims[0], channels = audio.shape.dims[1]
        cdef float* signals = <float*>audio.data
        if channels > 1:
            signals = <float*>scratch(call, audio.size, sizeof(float))
            for channel in range(channels):
                for i in range(samples):
                    signals[channel * samples + i] = (<float*>audio.data)[i * channels + channel]
        cdef const float* roots = roots_of_unity(call, 2 * self.size)
        cdef float* window = <float*>scratch(call, self.size, sizeof(float))
        for i in range(self.size):
            window[i] = roots[2 * i + 1] * roots[2 * i + 1]
        shape.rank, shape.dims[0] = 3, channels
        shape.dims[1] = job.count = (samples - self.size) // self.stride + 1
        shape.dims[2] = self.length // 2 + 1
        job.source, job.target, job.is_columns = signals, <float*>new_output(call, 0, FLOAT32, &shape), False
        job.source_step, job.target_step = samples, shape.dims[1] * shape.dims[2]
        job.rows = Rows(self.stride, self.size, shape.dims[2], window, self.form)
        return self.transform(call, &job, channels)
