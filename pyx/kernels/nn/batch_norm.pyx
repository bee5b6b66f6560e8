"""FusedBatchNorm for float32, with given statistics or with those of the batch.

y = (x - mean) * scale / sqrt(variance + epsilon) + offset, where x is seen as [outer, channels, inner]. With channels
first, threads take whole channels, and a channel's numbers are constant along each run of `inner`. With channels last,
those numbers are repeated to the length of a row of several pixels, so that few channels still fill the vectors.
The variance is measured about the mean in a second pass, which loses less than a sum of squares would.
"""

from libc.math cimport sqrtf
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from tailrace._core.runtime.cpu cimport current_isa
from tailrace._core.runtime.kernel cimport (
    DECLINED,
    DONE,
    Call,
    Kernel,
    new_output,
    new_scalar,
    new_vector,
    owns_input,
    scratch,
    view_output,
)
from tailrace._core.runtime.tensor cimport FLOAT32, Tensor, dims_product
from tailrace._core.runtime.threads cimport parallel_for


cdef extern from "simd/batch_norm.h" nogil:
    ctypedef struct BatchNormKernels:
        double (*sum_run)(const float*, int64_t, float, int) noexcept nogil
        void (*normalize_run)(float*, const float*, int64_t, float, float, float) noexcept nogil
        void (*sum_row)(double*, const float*, int64_t, const float*, int) noexcept nogil
        void (*normalize_row)(float*, const float*, int64_t, const float*, const float*, const float*) noexcept nogil

    const BatchNormKernels* batch_norm_kernels(int isa)


cdef enum:
    X, SCALE, OFFSET, MEAN, VARIANCE  # the inputs

cdef enum:
    GROUP = 8  # channels measured together, so that their sums and square roots overlap

cdef struct Job:
    const BatchNormKernels* kernels
    bint training
    float epsilon
    const float* x  # [outer, channels, inner]
    float* y
    int64_t outer, channels, inner
    const float* scale
    const float* offset
    float* mean  # written only in training
    float* variance
    # Where inner is 1, x is taken in rows of several pixels, and `tiles` has a row each of means, factors and offsets.
    int64_t row_length
    float* tiles


cdef inline float factor_of(const Job* job, int64_t channel) noexcept nogil:
    return job.scale[channel] / sqrtf(job.variance[channel] + job.epsilon)


cdef inline float moment(const Job* job, int64_t channel, float mean, bint squared) noexcept nogil:
    cdef double total = 0
    cdef int64_t image
    for image in range(job.outer):
        total += job.kernels.sum_run(job.x + (image * job.channels + channel) * job.inner, job.inner, mean, squared)
    return <float>(total / (job.outer * job.inner))


cdef void normalize_planes(void* argument, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef int64_t channel, image, at, stop, group = GROUP if job.outer * job.inner <= 1024 else 1
    cdef float factor
    while begin < end:
        stop = min(begin + group, end)
        if job.training:
            for channel in range(begin, stop):
                job.mean[channel] = moment(job, channel, 0, False)
            for channel in range(begin, stop):
                job.variance[channel] = moment(job, channel, job.mean[channel], True)
        for channel in range(begin, stop):
            factor = factor_of(job, channel)
            for image in range(job.outer):
                at = (image * job.channels + channel) * job.inner
                job.kernels.normalize_run(
                    job.y + at, job.x + at, job.inner, job.mean[channel], factor, job.offset[channel]
                )
        begin = stop


cdef void normalize_rows(void* argument, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef int64_t row, at, count, length = job.row_length
    for row in range(begin, end):
        at = row * length
        count = min(length, job.outer * job.channels - at)
        job.kernels.normalize_row(job.y + at, job.x + at, count, job.tiles, job.tiles + length, job.tiles + 2 * length)


cdef void tile(const Job* job, int index, const float* values) noexcept nogil:
    cdef float* row = job.tiles + index * job.row_length
    cdef int64_t pixel
    for pixel in range(job.row_length // job.channels):
        if row + pixel * job.channels != values:
            memcpy(row + pixel * job.channels, values, job.channels * sizeof(float))


cdef void row_moments(const Job* job, double* sums, float* moments, bint squared) noexcept nogil:
    """Each channel's first or second moment about the tiled means."""
    cdef int64_t i, at = 0, size = job.outer * job.channels
    memset(sums, 0, job.row_length * sizeof(double))
    while at < size:
        job.kernels.sum_row(sums, job.x + at, min(job.row_length, size - at), job.tiles, squared)
        at += job.row_length
    for i in range(job.row_length - 1, job.channels - 1, -1):
        sums[i - job.channels] += sums[i]
    for i in range(job.channels):
        moments[i] = <float>(sums[i] / job.outer)


cdef inline bint is_short(int64_t row_length) noexcept nogil:
    """A row that ends in a partial vector must be longer to repay that."""
    return row_length < (128 if row_length % 16 == 0 else 512)


cdef int normalize_channels_last(Call* call, Job* job) except -1 nogil:
    cdef int64_t channel, pixels = 1
    cdef double* sums
    while pixels < job.outer and is_short(pixels * job.channels):
        pixels *= 2
    job.row_length = pixels * job.channels
    job.tiles = <float*>scratch(call, job.row_length, 3 * sizeof(float))
    if job.training:
        sums = <double*>scratch(call, job.row_length, sizeof(double))
        memset(job.tiles, 0, job.row_length * sizeof(float))
        row_moments(job, sums, job.mean, False)
        tile(job, 0, job.mean)
        row_moments(job, sums, job.variance, True)
    else:
        tile(job, 0, job.mean)
    for channel in range(job.channels):
        job.tiles[job.row_length + channel] = factor_of(job, channel)
    tile(job, 1, job.tiles + job.row_length)
    tile(job, 2, job.offset)
    parallel_for(call.threads, (job.outer + pixels - 1) // pixels, job.row_length // 3 + 8, normalize_rows, job)
    return 0


cdef class BatchNorm(Kernel):
    """Leaves other dtypes, an empty batch and every refusal to the op's function."""

    cdef Job settings
    cdef bint channels_first
    cdef float update_rate

    def __init__(self, bint channels_first, bint training, float epsilon, float update_rate):
        self.settings.kernels = batch_norm_kernels(current_isa())
        self.settings.training, self.settings.epsilon = training, epsilon
        self.channels_first, self.update_rate = channels_first, update_rate

    cdef bint takes_vectors(self, const Call* call, int64_t channels) noexcept nogil:
        cdef int i
        for i in range(SCALE, VARIANCE + 1):
            if call.inputs[i].dtype != FLOAT32 or call.inputs[i].shape.rank != 1:
                return False
            if call.inputs[i].size != channels and (i < MEAN or not self.settings.training or self.update_rate != 1):
                return False
        return True

    cdef int update_average(self, Call* call, int index, int running, const float* batch, float scale) except -1 nogil:
        cdef int64_t i, channels = call.inputs[SCALE].size
        cdef float* updated = <float*>new_vector(call, index, FLOAT32, channels)
        for i in range(channels):
            updated[i] = batch[i] * scale
        if self.update_rate != 1:
            for i in range(channels):
                updated[i] *= self.update_rate
                updated[i] += (<float>1 - self.update_rate) * (<float*>call.inputs[running].data)[i]
        return 0

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[X]
        cdef Job job = self.settings
        cdef int i, axis = 1 if self.channels_first else x.shape.rank - 1
        if x.dtype != FLOAT32 or x.size == 0 or x.shape.rank not in (4, 5):
            return DECLINED
        job.outer, job.channels = dims_product(&x.shape, 0, axis), x.shape.dims[axis]
        job.inner = dims_product(&x.shape, axis + 1, x.shape.rank)
        if not self.takes_vectors(call, job.channels):
            return DECLINED

        # Not overwrite_output, which could pick a vector when x has one pixel.
        if owns_input(call, X):
            view_output(call, 0, x, &x.shape, 0)
        else:
            new_output(call, 0, FLOAT32, &x.shape)
        job.x, job.y = <float*>x.data, <float*>call.outputs[0].data
        job.scale, job.offset = <float*>call.inputs[SCALE].data, <float*>call.inputs[OFFSET].data
        if job.training:
            new_vector(call, 3, FLOAT32, job.channels)
            new_vector(call, 4, FLOAT32, job.channels)
        else:
            for i in range(4):
                view_output(call, 1 + i, call.inputs[MEAN + i % 2], &call.inputs[MEAN].shape, 0)
        job.mean, job.variance = <float*>call.outputs[3].data, <float*>call.outputs[4].data
        if call.output_count > 5:
            (<float*>new_scalar(call, 5, FLOAT32))[0] = 0

        cdef int64_t count = job.outer * job.inner
        if job.inner == 1:
            normalize_channels_last(call, &job)
        else:
            parallel_for(call.threads, job.channels, count // (2 if job.training else 4) + 40, normalize_planes, &job)
        if job.training:
            self.update_average(call, 1, MEAN, job.mean, 1)
            self.update_average(call, 2, VARIANCE, job.variance, <float>count / <float>max(count - 1, 1))
        return DONE
