"""Convolution with a filter that is an input. packed_layer.pyx has the one with constant weights."""

cimport cython

from tailrace._core.kernels.array.copying cimport Walk, copy_strided, walk_axis, walk_start
from tailrace._core.kernels.nn.layer cimport (
    current_kernels,
    input_image,
    layer_pack,
    layer_run,
    layer_shape,
    output_image,
    plain_epilogue,
)
from tailrace._core.kernels.nn.window cimport window_axis, window_fit, window_init
from tailrace._core.runtime.cpu cimport current_isa
from tailrace._core.runtime.kernel cimport DECLINED, DONE, Kernel, new_output, require_rank, require_same_dtype, scratch
from tailrace._core.runtime.tensor cimport FLOAT32, Tensor, checked_product, fail


cdef int64_t count_groups(int64_t channels, int64_t inputs, int64_t outputs, int64_t known) except -1 nogil:
    if known and channels != known:
        fail("the input has {} channels, but the filter is for {}", channels, known)
    if not inputs or not channels or channels % inputs:
        fail("the input's {} channels are no multiple of the filter's {}", channels, inputs)
    if outputs % (channels // inputs):
        fail("the filter's {} outputs do not divide into {} groups", outputs, channels // inputs)
    return channels // inputs


cdef int64_t fit_images(Window* window, const Shape* source, int64_t outputs, Shape* output) except -1 nogil:
    cdef int index
    if source.rank != window.rank + 2:
        fail("the input must have rank {}, but has rank {}", window.rank + 2, source.rank)
    window_fit(window, &source.dims[1])
    output.rank = source.rank
    output.dims[0] = source.dims[0]
    output.dims[window.rank + 1] = outputs
    for index in range(window.rank):
        output.dims[index + 1] = window_axis(window, index).output
    return source.dims[0]


cdef int read_source(Call* call, const Layer* layer, Image* source, int isa) except -1 nogil:
    cdef const Tensor* x = call.inputs[0]
    cdef Walk walk
    if not layer.depthwise:
        source[0] = input_image(&layer.window, x.data, layer.inputs * layer.groups)
        return 0
    source[0] = input_image(&layer.window, x.data, layer.outputs)
    cdef int64_t repeats = layer.outputs // x.shape.dims[x.shape.rank - 1]
    if repeats > 1:
        source.data = <float*>scratch(call, checked_product(x.size, repeats), 4)
        walk_start(&walk, 4, isa, call.threads)
        walk_axis(&walk, x.size, 1, repeats)
        walk_axis(&walk, repeats, 0, 1)
        copy_strided(&walk, <char*>source.data, x.data)
    return 0


@cython.final
cdef class Convolution(Kernel):
    """Packs its second input on each call."""

    cdef Layer layer
    cdef bint by_channel
    cdef int isa

    def __init__(self, window, bint by_channel):
        window_init(&self.layer.window, window)
        self.layer.kernels = current_kernels()
        self.by_channel = by_channel
        self.isa = current_isa()

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef const Tensor* weights = call.inputs[1]
        cdef Layer layer = self.layer
        cdef int index, rank = layer.window.rank
        cdef Shape shape
        cdef Image source
        require_same_dtype(x, weights)
        require_rank(weights, rank + 2, "the filter")
        if x.dtype != FLOAT32:
            return DECLINED
        for index in range(rank):
            window_axis(&layer.window, index).size = weights.shape.dims[index]
        cdef int64_t inputs = weights.shape.dims[rank], outputs = weights.shape.dims[rank + 1], known = 0
        if self.by_channel and inputs:
            known = inputs
            outputs *= inputs
            inputs = 1
        cdef int64_t batch = fit_images(&layer.window, &x.shape, outputs, &shape)
        cdef int64_t groups = count_groups(x.shape.dims[rank + 1], inputs, outputs, known)
        cdef char* out = new_output(call, 0, FLOAT32, &shape)
        cdef int64_t floats = layer_shape(&layer, inputs, outputs, groups)
        layer_pack(&layer, <float*>scratch(call, floats, 4), <float*>weights.data, NULL)
        plain_epilogue(call, &layer.epilogue, outputs)
        read_source(call, &layer, &source, self.isa)
        cdef Image target = output_image(&layer.window, out, outputs)
        layer_run(call, &layer, batch, &source, &target, NULL)
        return DONE
