"""Runs a few layers as one pass over bands of rows, so that what lies between them never leaves the cache.

Each tensor between two layers is a ring of rows in the worker's own memory. For a band of the last layer's output,
the rows that it needs are worked out backwards through the layers. Then each layer in turn adds to its ring the rows
that are not yet there.
"""

cimport cython
from libc.stdint cimport int64_t

from tailrace._core.kernels.nn.layer cimport (
    Image,
    Layer,
    input_image,
    layer_flops,
    layer_rows,
    layer_scratch,
    output_image,
    row_cost,
)
from tailrace._core.kernels.nn.packed_layer cimport PackedLayer
from tailrace._core.kernels.nn.window cimport Axis, axis_reach
from tailrace._core.runtime.kernel cimport DONE, Call, Kernel, new_output, output_slot, scratch
from tailrace._core.runtime.platform cimport tr_exchange, tr_load
from tailrace._core.runtime.tensor cimport DEAD, FLOAT32, Shape, Tensor, checked_product, element_count, tensor_release
from tailrace._core.runtime.threads cimport parallel_for
from tailrace._core.runtime.watch cimport should_stop

cdef enum:
    MOST_STAGES = 3
    BAND_PIXELS = 96  # the fewest that keep a GEMM busy
    CACHED_FLOATS = 48 << 10  # of weights, which each band reads anew, and of a tensor that is small enough as it is

cdef struct Job:
    int count
    Layer layers[MOST_STAGES]
    Image images[MOST_STAGES + 1]  # the input, the rings, and the output
    int64_t ring_offsets[MOST_STAGES]  # in a worker's memory
    Image residual
    int64_t band  # output rows
    int64_t rows  # of all images
    int64_t parts
    int64_t bytes_each
    char* memory


cdef inline int64_t rows_read(const Axis* axis, int64_t rows) noexcept nogil:
    return (rows - 1) * axis.stride + axis_reach(axis)


cdef void run_image(const Job* job, int64_t image, int64_t begin, int64_t end, char* memory) noexcept nogil:
    cdef Image images[MOST_STAGES + 1]
    cdef Image residual = job.residual
    cdef int64_t[MOST_STAGES] starts, stops, done
    cdef const Axis* height
    cdef int k, last = job.count - 1
    for k in range(job.count + 1):
        images[k] = job.images[k]
        if 0 < k <= last:
            images[k].data = <float*>(memory + job.ring_offsets[k])
        else:
            images[k].data += image * images[k].batch
        done[min(k, last)] = 0
    if residual.data != NULL:
        residual.data += image * residual.batch
    while begin < end and not should_stop():
        starts[last], stops[last] = begin, min(begin + job.band, end)
        for k in range(last, 0, -1):
            height = &job.layers[k].window.height
            starts[k - 1] = starts[k] * height.stride - height.before
            stops[k - 1] = min(starts[k - 1] + rows_read(height, stops[k] - starts[k]), height.input)
            starts[k - 1] = max(starts[k - 1], done[k - 1])
        for k in range(job.count):
            if starts[k] < stops[k]:
                layer_rows(
                    &job.layers[k], &images[k], &images[k + 1], &residual if k == last and residual.data else NULL, 0,
                    starts[k], stops[k], 0, job.layers[k].panels, memory,
                )
                done[k] = stops[k]
        begin = stops[last]


cdef void run_parts(void* opaque, int64_t first, int64_t stop, int worker) noexcept nogil:
    cdef const Job* job = <Job*>opaque
    cdef int64_t rows, height = job.layers[job.count - 1].window.height.output
    cdef int64_t begin = job.rows * first // job.parts, end = job.rows * stop // job.parts
    while begin < end and not should_stop():
        rows = min(height - begin % height, end - begin)
        run_image(job, begin // height, begin % height, begin % height + rows, job.memory + worker * job.bytes_each)
        begin += rows


@cython.final
cdef class Chain(Kernel):
    """Of 2-D layers. A second input is the residual of the last one. Small images go through them in turn."""

    cdef list kept
    cdef void* stages[MOST_STAGES]
    cdef int count
    cdef int64_t ran_in_bands

    def __init__(self, list stages):
        self.kept, self.count = stages, min(len(stages), MOST_STAGES)
        for k in range(self.count):
            self.stages[k] = <void*><PackedLayer?>stages[k]

    def take_paths(self):
        """As PackedLayer's."""
        paths = ["bands"] if tr_exchange(&self.ran_in_bands, False) else []
        for stage in self.kept:
            paths += [path for path in stage.take_paths() if path not in paths]
        return paths

    cdef int run(self, Call* call) except -1 nogil:
        cdef Shape shapes[MOST_STAGES + 1]
        cdef Job job
        cdef Layer* layer
        cdef int64_t batch = 0, weights = 0, between = 0
        cdef int k, last = self.count - 1
        cdef bint suits = call.inputs[0].dtype == FLOAT32
        shapes[0] = call.inputs[0].shape
        for k in range(self.count):
            layer = &job.layers[k]
            batch = (<PackedLayer>self.stages[k]).reshape(&shapes[k], layer, &shapes[k + 1])
            suits &= element_count(&shapes[k]) > 0 and element_count(&shapes[k + 1]) > 0 and not layer.tile
            suits &= not layer.depthwise or layer.outputs == shapes[k].dims[3]
            weights += layer.inputs * layer.outputs
            if k:
                between = max(between, element_count(&shapes[k]))
        if call.input_count > 1:
            suits &= (<PackedLayer>self.stages[last]).residual_fits(call.inputs[1], &shapes[self.count])
        if not suits or weights > CACHED_FLOATS or between <= CACHED_FLOATS:
            return self.run_in_turn(call)
        if not tr_load(&self.ran_in_bands):
            tr_exchange(&self.ran_in_bands, True)
        job.count = self.count
        job.residual.data = NULL
        job.images[0] = input_image(&job.layers[0].window, call.inputs[0].data, shapes[0].dims[3])
        for k in range(self.count):
            job.images[k + 1] = output_image(&job.layers[k].window, NULL, job.layers[k].outputs)
            call.flops += layer_flops(&job.layers[k], batch)
        job.images[self.count].data = <float*>new_output(call, 0, FLOAT32, &shapes[self.count])
        if call.input_count > 1:
            job.residual = output_image(&job.layers[last].window, call.inputs[1].data, call.inputs[1].shape.dims[3])
        return run_bands(call, &job, batch)

    cdef int run_in_turn(self, Call* call) except -1 nogil:
        cdef Tensor between[MOST_STAGES]
        cdef Tensor* operands[3]
        cdef Call stage = call[0]
        cdef int k, last = self.count - 1
        for k in range(last):
            between[k].dtype, between[k].buffer = DEAD, NULL
        stage.inputs = &operands[0]
        stage.outputs = &operands[2]
        stage.output_count = 1
        operands[1] = call.inputs[call.input_count - 1]
        operands[2] = call.inputs[0]
        try:
            for k in range(self.count):
                operands[0] = operands[2]  # the last output is the next input
                operands[2] = output_slot(call, 0) if k == last else &between[k]
                stage.input_count = call.input_count if k == last else 1
                stage.expiring = call.expiring & 2 if k == last else 0
                (<Kernel>self.stages[k]).run(&stage)
                if k:
                    tensor_release(&between[k - 1])
        finally:
            call.scratch, call.flops = stage.scratch, stage.flops
            for k in range(last):
                tensor_release(&between[k])
        return DONE


cdef int run_bands(Call* call, Job* job, int64_t batch) except -1 nogil:
    cdef const Layer* final = &job.layers[job.count - 1]
    cdef int64_t width = final.window.width.output, cost = 0
    cdef int64_t rows = min((BAND_PIXELS + width - 1) // width, final.window.height.output)
    cdef int k
    job.band = rows
    job.bytes_each = 0
    for k in range(job.count):
        job.bytes_each = max(job.bytes_each, layer_scratch(&job.layers[k]))
        cost += row_cost(&job.layers[k]) * job.layers[k].window.height.output
    for k in range(job.count - 1, 0, -1):
        rows = min(rows_read(&job.layers[k].window.height, rows), job.layers[k].window.height.input)
        job.images[k].ring, job.ring_offsets[k] = rows, job.bytes_each
        job.bytes_each += (checked_product(rows, job.images[k].row) * sizeof(float) + 63) & -64
    job.memory = <char*>scratch(call, call.threads, job.bytes_each)
    # One part for each thread, since the rows at a cut are made twice.
    job.rows = batch * final.window.height.output
    job.parts = min(call.threads, job.rows)
    parallel_for(call.threads, job.parts, cost * batch // job.parts, run_parts, job)
    return DONE
