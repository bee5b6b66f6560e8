"""Pooling of float32 over two or three spatial axes, and the other windows that are not sums of products.

The input is [image, depth, height, width, channel], with a depth of 1 for two axes. Threads share out the output's
rows. Here each row's window is clipped along the depth and the height, and simd/pooling.c does the rest.
"""

from libc.float cimport FLT_MAX
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from tailrace._core.kernels.nn.window cimport Axis, Window, window_axis, window_fit, window_init
from tailrace._core.runtime.cpu cimport current_isa
from tailrace._core.runtime.kernel cimport DECLINED, DONE, Call, Kernel, new_output, require_rank, scratch
from tailrace._core.runtime.tensor cimport (
    FLOAT32,
    INT32,
    INT64,
    Shape,
    Tensor,
    checked_product,
    copy_shape,
    item_size,
    same_shape,
)
from tailrace._core.runtime.threads cimport parallel_for
from tailrace._core.runtime.watch cimport should_stop


cdef extern from "simd/pooling.h" nogil:
    ctypedef struct PoolRow:
        int average
        float start
        int64_t channels, input_width, output_width, size, stride, before, first_whole, end_whole, plane_step

    ctypedef struct Patch:
        int64_t first, rows, columns, image_width

    ctypedef struct Response:
        int64_t radius
        float bias, alpha, beta

    ctypedef struct PoolKernels:
        void (*winners)(float*, float*, const float*, const Patch*, int64_t) noexcept nogil
        void (*dilate)(float*, const float*, const float*, int64_t, int64_t, int64_t) noexcept nogil
        void (*normalize)(const Response*, float*, const float*, int64_t, int64_t, float*) noexcept nogil
        void (*row)(const PoolRow*, float*, const float*, int64_t, int64_t, float*) noexcept nogil

    const PoolKernels* pool_kernels(int isa)


cdef enum:
    MOST_PIXELS = 1 << 24  # that a float32 can number
    RESPONSE_FLOATS = 2048  # that are normalised at a time

cdef struct Job:
    const PoolKernels* kernels
    Window window
    PoolRow row
    const float* source
    float* target
    float* work
    int64_t work_size  # floats for each worker
    int64_t channels
    const Tensor* other  # the winners' places or gradient, or the source of patches
    bint counts_batch
    const float* weights  # of a dilation
    Response response


cdef inline int64_t clip_window(const Axis* axis, int64_t position, int64_t* first) noexcept nogil:
    """How many inputs an output sees along the axis, from `first` on."""
    cdef int64_t start = position * axis.stride - axis.before
    first[0] = max(start, 0)
    return min(start + axis.size, axis.input) - first[0]


cdef inline int64_t steps_inside(
    int64_t start, int64_t step, int64_t count, int64_t length, int64_t* first
) noexcept nogil:
    """How many of the `count` places start + i * step lie on an axis, from the one numbered `first` on."""
    first[0] = 0
    if start >= 0 and start + (count - 1) * step < length:
        return count
    first[0] = min((max(-start, 0) + step - 1) // step, count)
    return max(min((max(length - start, 0) + step - 1) // step, count) - first[0], 0)


cdef inline int64_t taps_inside(const Axis* axis, int64_t position, int64_t* first) noexcept nogil:
    return steps_inside(position * axis.stride - axis.before, axis.dilation, axis.size, axis.input, first)


cdef inline int64_t tap_place(const Axis* axis, int64_t position, int64_t tap) noexcept nogil:
    return position * axis.stride - axis.before + tap * axis.dilation


cdef int fit_images(Job* job, const Tensor* x, Shape* shape) except -1 nogil:
    """Fit the window to a channels-last input. The shape is the output's, with the input's channels."""
    cdef int axis
    require_rank(x, job.window.rank + 2, "the input")
    window_fit(&job.window, x.shape.dims + 1)
    copy_shape(shape, &x.shape)
    for axis in range(job.window.rank):
        shape.dims[1 + axis] = window_axis(&job.window, axis).output
    job.source, job.channels = <float*>x.data, shape.dims[shape.rank - 1]
    return 0


cdef void pool_rows(void* argument, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef const Axis* depth = &job.window.depth
    cdef const Axis* height = &job.window.height
    cdef int64_t index, planes, rows, front, top
    cdef int64_t y = begin % height.output, z = begin // height.output % depth.output
    cdef int64_t image = begin // height.output // depth.output
    for index in range(begin, end):
        planes, rows = clip_window(depth, z, &front), clip_window(height, y, &top)
        top += (image * depth.input + front) * height.input
        job.kernels.row(
            &job.row,
            job.target + index * job.row.output_width * job.row.channels,
            job.source + top * job.row.input_width * job.row.channels,
            planes,
            rows,
            job.work + worker * job.work_size,
        )
        y += 1
        if y == height.output:
            y, z = 0, z + 1
            if z == depth.output:
                z, image = 0, image + 1


cdef void describe_rows(Job* job, int64_t channels) noexcept nogil:
    cdef const Axis* width = &job.window.width
    cdef int64_t room = width.input + width.before - width.size
    job.row.channels = channels
    job.row.input_width = width.input
    job.row.output_width = width.output
    job.row.size = width.size
    job.row.stride = width.stride
    job.row.before = width.before
    job.row.first_whole = (width.before + width.stride - 1) // width.stride
    job.row.end_whole = 0 if room < 0 else min(room // width.stride + 1, width.output)
    job.row.plane_step = job.window.height.input * width.input * channels


cdef class Pool(Kernel):
    """With three inputs, the last two are the window's sizes and strides. Explicit padding is less than the window."""

    cdef const PoolKernels* kernels
    cdef Window window
    cdef bint channels_first, average
    cdef float start

    def __init__(self, window, bint channels_first, bint average, float start):
        self.kernels = pool_kernels(current_isa())
        window_init(&self.window, window)
        self.channels_first = channels_first
        self.average = average
        self.start = start

    cdef bint read_spatial(self, const Tensor* tensor, int64_t* height, int64_t* width) noexcept nogil:
        """False unless the tensor has a positive value for each spatial axis, and 1 for the other two."""
        cdef const int32_t* values = <int32_t*>tensor.data
        if tensor.dtype != INT32 or tensor.shape.rank != 1 or tensor.size != 4:
            return False
        height[0], width[0] = values[1 + self.channels_first], values[2 + self.channels_first]
        return values[0] == 1 and values[1 if self.channels_first else 3] == 1 and height[0] > 0 and width[0] > 0

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef Job job
        cdef Shape shape
        cdef int axis, first_spatial = 1 + self.channels_first
        if x.dtype != FLOAT32 or x.size == 0:
            return DECLINED
        job.window = self.window
        if call.input_count == 3 and not (
            self.read_spatial(call.inputs[1], &job.window.height.size, &job.window.width.size)
            and self.read_spatial(call.inputs[2], &job.window.height.stride, &job.window.width.stride)
        ):
            return DECLINED
        require_rank(x, job.window.rank + 2, "the input")
        window_fit(&job.window, x.shape.dims + first_spatial)
        copy_shape(&shape, &x.shape)
        for axis in range(job.window.rank):
            shape.dims[first_spatial + axis] = window_axis(&job.window, axis).output
        job.target = <float*>new_output(call, 0, FLOAT32, &shape)
        if call.outputs[0].size == 0:
            return DONE

        # With channels first, each channel is an image of its own.
        describe_rows(&job, 1 if self.channels_first else shape.dims[shape.rank - 1])
        job.kernels, job.source = self.kernels, <float*>x.data
        job.row.average, job.row.start = self.average, self.start
        job.work_size = (2 * job.row.input_width * job.row.channels + 15) & ~15
        job.work = <float*>scratch(call, job.work_size, call.threads * sizeof(float))
        cdef int64_t rows = call.outputs[0].size // (job.row.output_width * job.row.channels)
        cdef int64_t lines = min(job.window.depth.size * job.window.height.size, x.size // job.work_size + 1)
        parallel_for(call.threads, rows, (lines + 2) * job.work_size // 16 + 30, pool_rows, &job)
        return DONE


cdef inline void find_winners(
    const Job* job, float* best, float* where, int64_t image, int64_t y, int64_t x
) noexcept nogil:
    cdef Patch patch
    cdef int64_t top, left, width = job.window.width.input
    patch.rows, patch.columns = clip_window(&job.window.height, y, &top), clip_window(&job.window.width, x, &left)
    patch.first, patch.image_width = top * width + left, width
    cdef const float* pixels = job.source + image * job.window.height.input * width * job.channels
    job.kernels.winners(best, where, pixels, &patch, job.channels)


cdef void place_winners(void* argument, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef float* where = job.work + worker * job.work_size
    cdef int64_t row, x, c, at, image, start, channels = job.channels
    cdef int64_t* places = <int64_t*>job.other.data
    for row in range(begin, end):
        image = row // job.window.height.output
        start = image * job.window.height.input * job.window.width.input * channels if job.counts_batch else 0
        for x in range(job.window.width.output):
            at = (row * job.window.width.output + x) * channels
            find_winners(job, job.target + at, where, image, row - image * job.window.height.output, x)
            for c in range(channels):
                places[at + c] = start + c + <int64_t>(<uint64_t><uint32_t><int32_t>where[c] * <uint32_t>channels)


cdef void reward_winners(void* argument, int64_t begin, int64_t end, int worker) noexcept nogil:
    """Windows may overlap, so a thread has whole images."""
    cdef const Job* job = <Job*>argument
    cdef int64_t image, y, x, c, channels = job.channels
    cdef int64_t size = job.window.height.input * job.window.width.input * channels
    cdef float* where = job.work + worker * job.work_size
    cdef const float* slopes = <float*>job.other.data + job.other.size // job.other.shape.dims[0] * begin
    cdef float* sums
    for image in range(begin, end):
        sums = <float*>memset(job.target + image * size, 0, size * sizeof(float))
        for y in range(job.window.height.output):
            if should_stop():
                return
            for x in range(job.window.width.output):
                find_winners(job, where + channels, where, image, y, x)
                for c in range(channels):
                    sums[<int64_t>where[c] * channels + c] += slopes[c]
                slopes += channels


cdef class Winners(Kernel):
    """Max pooling that also gives the maxima's int64 places. With MaxPoolGrad's three inputs, it gives that."""

    cdef Job settings

    def __init__(self, window, bint counts_batch):
        self.settings.kernels, self.settings.counts_batch = pool_kernels(current_isa()), counts_batch
        window_init(&self.settings.window, window)

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef Job job = self.settings
        cdef Shape shape
        if x.dtype != FLOAT32 or x.size == 0:
            return DECLINED
        fit_images(&job, x, &shape)
        if x.shape.dims[1] * x.shape.dims[2] > MOST_PIXELS or job.channels >> 31:
            return DECLINED
        job.work_size = (2 * job.channels + 15) & ~15
        job.work = <float*>scratch(call, job.work_size, call.threads * sizeof(float))
        cdef int64_t taps = min(job.window.height.size, x.shape.dims[1]) * min(job.window.width.size, x.shape.dims[2])
        cdef int64_t row_cost = shape.dims[2] * (job.channels // 4 + 4) * (taps + 8) + 1
        if call.input_count == 1:
            job.target = <float*>new_output(call, 0, FLOAT32, &shape)
            new_output(call, 1, INT64, &shape)
            job.other = call.outputs[1]
            parallel_for(call.threads, shape.dims[0] * shape.dims[1], row_cost, place_winners, &job)
            return DONE
        job.other = call.inputs[2]
        if job.other.dtype != FLOAT32 or not same_shape(&job.other.shape, &shape):
            return DECLINED
        if not same_shape(&call.inputs[1].shape, &shape):
            return DECLINED
        job.target = <float*>new_output(call, 0, FLOAT32, &x.shape)
        parallel_for(call.threads, shape.dims[0], shape.dims[1] * row_cost + 1, reward_winners, &job)
        return DONE


cdef void dilate_rows(void* argument, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef const Axis* height = &job.window.height
    cdef const Axis* width = &job.window.width
    cdef int64_t row, y, i, down, across, first_tap, taps, first, count, line, channels = job.channels
    cdef float* out
    for row in range(begin, end):
        out, y = job.target + row * width.output * channels, row % height.output
        for i in range(width.output * channels):
            out[i] = -FLT_MAX
        taps = taps_inside(height, y, &first_tap)
        for down in range(first_tap, first_tap + taps):
            line = (row // height.output * height.input + tap_place(height, y, down)) * width.input
            for across in range(width.size):
                count = steps_inside(tap_place(width, 0, across), width.stride, width.output, width.input, &first)
                job.kernels.dilate(
                    out + first * channels,
                    job.source + (line + tap_place(width, first, across)) * channels,
                    job.weights + (down * width.size + across) * (channels + 16),
                    count,
                    channels,
                    width.stride * channels,
                )


cdef class Dilation(Kernel):
    cdef Job settings

    def __init__(self, window):
        self.settings.kernels = pool_kernels(current_isa())
        window_init(&self.settings.window, window)

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef const Tensor* given = call.inputs[1]
        cdef Job job = self.settings
        cdef Shape shape
        if x.dtype != FLOAT32 or given.dtype != FLOAT32 or x.size == 0 or given.size == 0:
            return DECLINED
        if x.shape.rank != 4 or given.shape.rank != 3 or given.shape.dims[2] != x.shape.dims[3]:
            return DECLINED
        job.window.height.size, job.window.width.size = given.shape.dims[0], given.shape.dims[1]
        fit_images(&job, x, &shape)
        cdef int64_t tap, i, taps = given.size // job.channels, step = job.channels + 16
        cdef float* weights = <float*>scratch(call, taps, step * sizeof(float))
        for tap in range(taps):
            for i in range(step):
                weights[tap * step + i] = (<float*>given.data)[tap * job.channels + i % job.channels]
        job.weights, job.target = weights, <float*>new_output(call, 0, FLOAT32, &shape)
        cdef int64_t cost = taps * (shape.dims[2] * job.channels // 4 + 30)
        parallel_for(call.threads, shape.dims[0] * shape.dims[1], cost, dilate_rows, &job)
        return DONE


cdef void copy_patches(void* argument, int64_t begin, int64_t end, int worker) noexcept nogil:
    """Each line of a patch is one copy, unless it is dilated. A patch that crosses an edge starts as zeros."""
    cdef const Job* job = <Job*>argument
    cdef Axis depth = job.window.depth, height = job.window.height, width = job.window.width
    cdef int64_t row, z, y, x, i, j, k, planes, lines, count, front, top, left, plane, line
    cdef int64_t pixel = job.channels * item_size(job.other.dtype), size = depth.size * height.size * width.size
    cdef char* patch = <char*>job.target + begin * width.output * size * pixel
    cdef const char* source
    cdef char* target
    for row in range(begin, end):
        y, z = row % height.output, row // height.output % depth.output
        planes, lines = taps_inside(&depth, z, &front), taps_inside(&height, y, &top)
        plane = row // height.output // depth.output * depth.input + tap_place(&depth, z, 0)
        for x in range(width.output):
            count = taps_inside(&width, x, &left)
            if planes * lines * count < size:
                memset(patch, 0, size * pixel)
            for i in range(front, front + planes if count else front):
                for j in range(top, top + lines):
                    line = (plane + i) * height.input + tap_place(&height, y, j)
                    source = job.other.data + (line * width.input + tap_place(&width, x, left)) * pixel
                    target = patch + ((i * height.size + j) * width.size + left) * pixel
                    if width.dilation == 1:
                        memcpy(target, source, count * pixel)
                        continue
                    for k in range(count):
                        memcpy(target + k * pixel, source + k * width.dilation * pixel, pixel)
            patch += size * pixel


cdef class Patches(Kernel):
    """Of any dtype."""

    cdef Job settings

    def __init__(self, window):
        window_init(&self.settings.window, window)

    cdef int run(self, Call* call) except -1 nogil:
        cdef Job job = self.settings
        cdef Shape shape
        cdef int axis
        job.other = call.inputs[0]
        fit_images(&job, job.other, &shape)
        cdef int64_t size = job.channels
        for axis in range(job.window.rank):
            size = checked_product(size, window_axis(&job.window, axis).size)
        shape.dims[shape.rank - 1] = size
        job.target = <float*>new_output(call, 0, job.other.dtype, &shape)
        if call.outputs[0].size:
            size *= job.window.width.output
            parallel_for(call.threads, call.outputs[0].size // size, size // 2 + 30, copy_patches, &job)
        return DONE


cdef void normalize_pixels(void* argument, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef float* work = job.work + worker * job.work_size
    cdef int64_t at, count
    while begin < end:
        at, count = begin * job.channels, min(end - begin, RESPONSE_FLOATS // job.channels + 1)
        job.kernels.normalize(&job.response, job.target + at, job.source + at, count, job.channels, work)
        begin += count


cdef class LocalResponse(Kernel):
    cdef Job settings

    def __init__(self, int64_t radius, float bias, float alpha, float beta):
        self.settings.kernels = pool_kernels(current_isa())
        self.settings.response = Response(radius, bias, alpha, beta)

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef Job job = self.settings
        if x.dtype != FLOAT32 or x.shape.rank != 4 or x.size == 0 or job.response.radius < 0:
            return DECLINED
        job.channels, job.source = x.shape.dims[3], <float*>x.data
        job.response.radius = min(job.response.radius, job.channels - 1)
        job.target = <float*>new_output(call, 0, FLOAT32, &x.shape)
        job.work_size = (2 * RESPONSE_FLOATS + 3 * job.channels + 31) & ~15
        job.work = <float*>scratch(call, job.work_size, call.threads * sizeof(float))
        cdef int64_t cost = (job.channels // 8 + 1) * (job.response.radius + 20)
        parallel_for(call.threads, x.size // job.channels, cost, normalize_pixels, &job)
        return DONE
