"""Normalisation of float32: FusedBatchNorm, and the layer, RMS and group normalisation that the passes make.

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
    normal_axis,
    overwrite_output,
    owns_input,
    scratch,
    view_output,
)
from tailrace._core.runtime.tensor cimport FLOAT32, MAX_RANK, Shape, Tensor, dims_product, fail
from tailrace._core.runtime.threads cimport parallel_for
from tailrace._core.runtime.watch cimport poll_kernel


cdef extern from "simd/batch_norm.h" nogil:
    ctypedef struct Standardization:
        bint centres_squares, centres_result
        float epsilon
        const float* gains
        const float* offsets
        int64_t count, run

    ctypedef struct BatchNormKernels:
        double (*sum_run)(const float*, int64_t, float, int) noexcept nogil
        void (*normalize_run)(float*, const float*, int64_t, float, float, float) noexcept nogil
        void (*sum_row)(double*, const float*, int64_t, const float*, int) noexcept nogil
        void (*normalize_row)(float*, const float*, int64_t, const float*, const float*, const float*) noexcept nogil
        void (*standardize_rows)(const Standardization*, float*, const float*, int64_t, int64_t, int64_t) noexcept nogil
        void (*sum_columns)(float*, const float*, int64_t, int64_t, const float*, int) noexcept nogil

    const BatchNormKernels* batch_norm_kernels(int isa)


cdef enum:
    X, SCALE, OFFSET, MEAN, VARIANCE  # the inputs

cdef enum:
    GROUP = 8  # channels measured together, so that their sums and square roots overlap
    BAND = 128  # rows whose columns are summed in single precision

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


cdef struct Groups:
    # x is [images, pixels, groups, inner], and each group of an image has its own statistics.
    const BatchNormKernels* kernels
    Standardization settings
    const float* x
    float* y
    int64_t images, pixels, groups, inner
    # With several pixels, an image is taken in rows of a few, and in bands of rows.
    int64_t rows, row_length
    bint squared
    float* band_sums  # [bands, row_length]
    float* tiles  # a row each of means, factors and offsets


cdef void standardize_rows(void* argument, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Groups* job = <Groups*>argument
    job.kernels.standardize_rows(&job.settings, job.y, job.x, job.inner, begin, end)


cdef void sum_bands(void* argument, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Groups* job = <Groups*>argument
    cdef int64_t band, rows, length = job.row_length
    for band in range(begin, end):
        rows = min(BAND, job.rows - band * BAND)
        job.kernels.sum_columns(
            job.band_sums + band * length, job.x + band * BAND * length, rows, length, job.tiles, job.squared
        )


cdef void normalize_image_rows(void* argument, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Groups* job = <Groups*>argument
    cdef int64_t row, length = job.row_length
    for row in range(begin, end):
        job.kernels.normalize_row(
            job.y + row * length, job.x + row * length, length, job.tiles, job.tiles + length, job.tiles + 2 * length
        )


cdef void repeat_pixel(const Groups* job, float* row) noexcept nogil:
    cdef int64_t channels = job.groups * job.inner
    cdef int64_t pixel
    for pixel in range(1, job.row_length // channels):
        memcpy(row + pixel * channels, row, channels * sizeof(float))


cdef int group_moments(Call* call, Groups* job, bint squared, double* sums, float* row) except -1 nogil:
    """Give each channel in `row` its group's first or second moment about the tiled means."""
    cdef int64_t bands = (job.rows + BAND - 1) // BAND, channels = job.groups * job.inner
    cdef int64_t part, group, channel
    cdef double total
    job.squared = squared
    parallel_for(call.threads, bands, min(BAND, job.rows) * job.row_length // 8, sum_bands, job)
    poll_kernel()
    memset(sums, 0, channels * sizeof(double))
    for part in range(bands * job.row_length // channels):
        for channel in range(channels):
            sums[channel] += job.band_sums[part * channels + channel]
    for group in range(job.groups):
        total = 0
        for channel in range(group * job.inner, (group + 1) * job.inner):
            total += sums[channel]
        total /= job.pixels * job.inner
        for channel in range(group * job.inner, (group + 1) * job.inner):
            row[channel] = <float>total
    return 0


cdef int standardize_images(Call* call, Groups* job) except -1 nogil:
    cdef const Standardization* s = &job.settings
    cdef int64_t channel, _image, channels = job.groups * job.inner
    job.rows, job.row_length = job.pixels, channels
    while job.rows % 2 == 0 and is_short(job.row_length):
        job.rows //= 2
        job.row_length *= 2
    cdef double* sums = <double*>scratch(call, channels, sizeof(double))
    job.band_sums = <float*>scratch(call, (job.rows + BAND - 1) // BAND, job.row_length * sizeof(float))
    job.tiles = <float*>scratch(call, job.row_length, 4 * sizeof(float))
    cdef float* means = job.tiles
    cdef float* factors = means + job.row_length
    cdef float* offsets = factors + job.row_length
    cdef float* gains = offsets + job.row_length
    for channel in range(channels):
        gains[channel] = s.gains[channel // s.run % s.count]
        offsets[channel] = s.offsets[channel // s.run % s.count]
    repeat_pixel(job, offsets)
    for _image in range(job.images):
        memset(means, 0, job.row_length * sizeof(float))
        if s.centres_squares:
            group_moments(call, job, False, sums, means)
            repeat_pixel(job, means)
        group_moments(call, job, True, sums, factors)
        for channel in range(channels):
            factors[channel] = gains[channel] / sqrtf(factors[channel] + s.epsilon)
        repeat_pixel(job, factors)
        if not s.centres_result:
            memset(means, 0, job.row_length * sizeof(float))
        parallel_for(call.threads, job.rows, job.row_length // 4 + 8, normalize_image_rows, job)
        job.x += job.pixels * channels
        job.y += job.pixels * channels
    return 0


cdef class Standardize(Kernel):
    """From an ops.nn.normalization.Normalization, with its gains and offsets as the bytes of as many floats each."""

    cdef Groups job
    cdef int axis_count
    cdef int64_t axes[MAX_RANK]
    cdef bytes gains, offsets

    def __init__(self, spec, bytes gains not None, bytes offsets not None):
        cdef Standardization* s = &self.job.settings
        cdef int i
        s.count, s.run = len(gains) // sizeof(float), spec.run
        if len(spec.axes) > MAX_RANK or len(gains) != len(offsets) or s.count < 1 or s.run < 1:
            fail("the normalisation's axes or gains do not fit a tensor")
        self.job.kernels, self.axis_count = batch_norm_kernels(current_isa()), len(spec.axes)
        for i in range(self.axis_count):
            self.axes[i] = spec.axes[i]
        self.gains, self.offsets = gains, offsets
        s.gains, s.offsets = <const float*><const char*>gains, <const float*><const char*>offsets
        s.centres_squares, s.centres_result, s.epsilon = spec.centres_squares, spec.centres_result, spec.epsilon

    cdef int find_sizes(self, const Shape* shape, Groups* job) except -1 nogil:
        """From the last axis on, runs of reduced and of other axes take turns."""
        cdef int64_t sizes[4]
        cdef int axis, reduced = 0, part = 0
        for axis in range(self.axis_count):
            reduced |= 1 << normal_axis(self.axes[axis], shape.rank)
        sizes[0] = sizes[1] = sizes[2] = sizes[3] = 1
        for axis in range(shape.rank - 1, -1, -1):
            if shape.dims[axis] == 1:
                continue
            if (reduced >> axis) & 1 == part & 1:
                part += 1
            if part > 3:
                fail("the normalised axes lie in too many places")
            sizes[part] *= shape.dims[axis]
        job.inner, job.groups, job.pixels, job.images = sizes[0], sizes[1], sizes[2], sizes[3]
        return 0

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef Groups job = self.job
        if x.dtype != FLOAT32:
            fail("the inputs' dtypes differ")
        self.find_sizes(&x.shape, &job)
        job.y = <float*>overwrite_output(call, 0, FLOAT32, &x.shape)
        job.x = <float*>x.data
        if x.size and job.pixels == 1:
            parallel_for(call.threads, job.groups, job.inner // 2 + 60, standardize_rows, &job)
        elif x.size:
            standardize_images(call, &job)
        return DONE
