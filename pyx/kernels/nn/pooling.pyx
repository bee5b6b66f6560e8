"""Max and average pooling of float32, over two or three spatial axes.

The input is [image, depth, height, width, channel], with a depth of 1 for two axes. Threads share out the output's
rows. Here each row's window is clipped along the depth and the height, and simd/pooling.c does the rest.
"""

from libc.stdint cimport int32_t, int64_t

from tailrace._core.kernels.nn.window cimport Axis, Window, window_axis, window_fit, window_init
from tailrace._core.runtime.cpu cimport current_isa
from tailrace._core.runtime.kernel cimport DECLINED, DONE, Call, Kernel, new_output, require_rank, scratch
from tailrace._core.runtime.tensor cimport FLOAT32, INT32, Shape, Tensor, copy_shape
from tailrace._core.runtime.threads cimport parallel_for


cdef extern from "simd/pooling.h" nogil:
    ctypedef struct PoolRow:
        int average
        float start
        int64_t channels, input_width, output_width, size, stride, before, first_whole, end_whole, plane_step

    ctypedef struct PoolKernels:
        void (*row)(const PoolRow*, float*, const float*, int64_t, int64_t, float*) noexcept nogil

    const PoolKernels* pool_kernels(int isa)


cdef struct Job:
    const PoolKernels* kernels
    Window window
    PoolRow row
    const float* source
    float* target
    float* work
    int64_t work_size  # floats for each worker


cdef inline int64_t clip_window(const Axis* axis, int64_t position, int64_t* first) noexcept nogil:
    """How many inputs an output sees along the axis, from `first` on."""
    cdef int64_t start = position * axis.stride - axis.before
    first[0] = max(start, 0)
    return min(start + axis.size, axis.input) - first[0]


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
