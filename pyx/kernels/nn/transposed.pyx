"""Transposed convolution. The outputs that are a stride apart meet the same taps, and so are a plain convolution.

Each such set of outputs is a phase. Its taps are those of the filter that reach it, in reverse and with their inputs
and outputs swapped. It writes straight into the result, through an image whose steps are a stride long.
"""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from tailrace._core.kernels.nn.layer cimport (
    Image,
    Layer,
    current_kernels,
    input_image,
    layer_pack,
    layer_run,
    layer_shape,
    output_image,
    plain_epilogue,
)
from tailrace._core.kernels.nn.packed_weights cimport PackedWeights
from tailrace._core.kernels.nn.window cimport Axis, Window, window_axis, window_fit, window_init
from tailrace._core.runtime.kernel cimport (
    DECLINED,
    DONE,
    Call,
    Kernel,
    new_output,
    read_dims,
    require_rank,
    require_same_dtype,
    scratch,
)
from tailrace._core.runtime.tensor cimport FLOAT32, Shape, Tensor, append_dim, element_count, fail
from tailrace._core.runtime.watch cimport should_stop

cdef struct Phase:  # along one axis
    int64_t last_tap
    int64_t tap_step
    int64_t skipped  # inputs before the first that it reads


cdef bint find_phase(const Axis* forward, int64_t first, Axis* axis, Phase* phase) noexcept nogil:
    """The convolution that gives the outputs first, first + stride and so on. False if no tap reaches them."""
    cdef int64_t tap, start, at = first + forward.before
    axis[0] = Axis(0, 1, 1, 0, 0, forward.output, (forward.input - first + forward.stride - 1) // forward.stride)
    phase[0] = Phase(0, 1, 0)
    for tap in range(forward.size):
        if (at - tap * forward.dilation) % forward.stride == 0:
            phase.tap_step = tap - phase.last_tap if axis.size else 1
            phase.last_tap = tap
            axis.size += 1
    if not axis.size:
        return False
    start = (at - phase.last_tap * forward.dilation) // forward.stride
    axis.dilation = max(phase.tap_step * forward.dilation // forward.stride, 1)
    axis.before, phase.skipped = max(-start, 0), min(max(start, 0), axis.input)
    axis.input -= phase.skipped
    return True


cdef void gather_taps(
    float* target, const float* weights, const Window* forward, const Layer* layer, const Phase* phases
) noexcept nogil:
    """The phase's taps in reverse, each transposed."""
    cdef int64_t z, y, x, i, o, tap
    for z in range(layer.window.depth.size):
        for y in range(layer.window.height.size):
            for x in range(layer.window.width.size):
                tap = phases[0].last_tap - z * phases[0].tap_step
                tap = tap * forward.height.size + phases[1].last_tap - y * phases[1].tap_step
                tap = tap * forward.width.size + phases[2].last_tap - x * phases[2].tap_step
                for i in range(layer.inputs):
                    for o in range(layer.outputs):
                        target[o] = weights[(tap * layer.outputs + o) * layer.inputs + i]
                    target += layer.outputs


cdef int fit_sizes(Window* window, Call* call, const Tensor* weights, const Tensor* x, Shape* shape) except -1 nogil:
    cdef int index, rank = window.rank
    cdef int64_t spatial[2]
    require_same_dtype(weights, x)
    require_rank(call.inputs[0], 1, "input_sizes")
    require_rank(weights, rank + 2, "the filter")
    require_rank(x, rank + 2, "out_backprop")
    read_dims(call.inputs[0], shape, "input_sizes")
    if shape.rank == rank == 2:
        memcpy(spatial, shape.dims, sizeof(spatial))
        shape.rank = 4
        shape.dims[0] = x.shape.dims[0]
        shape.dims[3] = weights.shape.dims[2]
        shape.dims[1], shape.dims[2] = spatial[0], spatial[1]
    if shape.rank != rank + 2:
        fail("input_sizes must have {} elements, but has {}", rank + 2, shape.rank)
    element_count(shape)
    if shape.dims[0] != x.shape.dims[0]:
        fail("input_sizes has a batch of {}, and out_backprop of {}", shape.dims[0], x.shape.dims[0])
    if shape.dims[rank + 1] != weights.shape.dims[rank] or x.shape.dims[rank + 1] != weights.shape.dims[rank + 1]:
        fail("the filter is not one from {} channels to {}", shape.dims[rank + 1], x.shape.dims[rank + 1])
    for index in range(rank):
        window_axis(window, index).size = weights.shape.dims[index]
    window_fit(window, &shape.dims[1])
    for index in range(rank):
        if window_axis(window, index).output != x.shape.dims[index + 1]:
            fail(
                "input_sizes gives axis {} of out_backprop a size of {}, but it has {}",
                index + 1, window_axis(window, index).output, x.shape.dims[index + 1],
            )
    return 0


@cython.final
cdef class TransposedConvolution(Kernel):
    """Its inputs are the output's sizes, the filter and the images.

    A constant filter is no input. `packed.forms` then has each phase's weights, by the flat index of its last tap.
    """

    cdef Layer layer
    cdef Tensor outline  # of a constant filter
    cdef object packed
    cdef void** forms_by_tap

    def __init__(self, window, filter_shape=(), packed=None):
        window_init(&self.layer.window, window)
        self.layer.kernels = current_kernels()
        if packed is None:
            return
        self.outline.dtype = FLOAT32
        for size in filter_shape:
            append_dim(&self.outline.shape, size)
        self.packed = packed
        self.forms_by_tap = <void**>PyMem_Calloc(max(packed.forms) + 1, sizeof(void*))
        if self.forms_by_tap == NULL:
            raise MemoryError
        for tap, form in packed.forms.items():
            self.forms_by_tap[<int64_t>tap] = <void*><PackedWeights?>form

    def __dealloc__(self):
        PyMem_Free(self.forms_by_tap)

    cdef const float* packed_phase(self, const Window* forward, const Phase* phases) noexcept nogil:
        cdef int64_t tap = phases[0].last_tap * forward.height.size + phases[1].last_tap
        return (<PackedWeights>self.forms_by_tap[tap * forward.width.size + phases[2].last_tap]).layer.weights

    cdef int run(self, Call* call) except -1 nogil:
        cdef Layer layer = self.layer
        cdef Window forward = layer.window
        cdef Shape shape
        cdef bint is_packed = self.forms_by_tap != NULL
        cdef const Tensor* weights = &self.outline if is_packed else call.inputs[1]
        cdef const Tensor* images = call.inputs[call.input_count - 1]
        fit_sizes(&forward, call, weights, images, &shape)
        if weights.dtype != FLOAT32:
            return DECLINED
        cdef char* out = new_output(call, 0, FLOAT32, &shape)
        if not call.outputs[0].size:
            return DONE
        cdef int64_t z, y, x, inputs = weights.shape.dims[shape.rank - 1], outputs = shape.dims[shape.rank - 1]
        cdef Image source, target
        cdef Phase phases[3]
        cdef bint reached
        layer.window = forward
        cdef float* packed = NULL
        cdef float* taps = NULL
        if not is_packed:
            packed = <float*>scratch(call, layer_shape(&layer, inputs, outputs, 1), 4)
            taps = <float*>scratch(call, weights.size, 4)
        plain_epilogue(call, &layer.epilogue, outputs)
        for z in range(min(forward.depth.stride, forward.depth.input)):
            for y in range(min(forward.height.stride, forward.height.input)):
                for x in range(min(forward.width.stride, forward.width.input)):
                    if should_stop():
                        return DONE
                    reached = find_phase(&forward.depth, z, &layer.window.depth, &phases[0])
                    reached &= find_phase(&forward.height, y, &layer.window.height, &phases[1])
                    reached &= find_phase(&forward.width, x, &layer.window.width, &phases[2])
                    source = output_image(&forward, images.data, inputs)
                    if reached:
                        source.data += phases[0].skipped * source.plane + phases[1].skipped * source.row
                        source.data += phases[2].skipped * source.pixel
                    else:  # a sum of nothing
                        read_nothing(&layer.window, &source)
                    layer_shape(&layer, source.channels, outputs, 1)
                    if not is_packed:
                        gather_taps(taps, <float*>weights.data, &forward, &layer, phases)
                        layer_pack(&layer, packed, taps, NULL)
                    elif reached:
                        layer.weights = self.packed_phase(&forward, phases)
                    target = input_image(&forward, out, outputs)
                    target.data += z * target.plane + y * target.row + x * target.pixel
                    target.plane *= forward.depth.stride
                    target.row *= forward.height.stride
                    target.pixel *= forward.width.stride
                    layer_run(call, &layer, shape.dims[0], &source, &target, NULL)
        return DONE


cdef void read_nothing(Window* window, Image* source) noexcept nogil:
    cdef int index
    cdef Axis* axis
    source[0] = Image(source.data, 0, 0, 0, 0, 0, 0)
    for index in range(window.rank):
        axis = window_axis(window, index)
        axis[0] = Axis(1, 1, 1, 0, 0, axis.output, axis.output)
