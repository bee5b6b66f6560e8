"""Convolutions and products: with a filter that is an input, or with weights that are packed once."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from tailrace._core.kernels.array.copying cimport Walk, append_dims, copy_strided, walk_axis, walk_start
from tailrace._core.kernels.math.broadcast cimport Broadcast, Operand, run_broadcast
from tailrace._core.kernels.math.elementwise cimport EW_FLOAT32, BinaryLoop, EW_Add, current_loops
from tailrace._core.kernels.nn.layer cimport (
    ACT_NONE,
    CHANNEL_SLACK,
    RESIDUAL_BEFORE,
    RESIDUAL_NONE,
    Epilogue,
    Gemm,
    Image,
    LayerKernels,
    Target,
    current_kernels,
    input_image,
    layer_pack,
    layer_run,
    layer_shape,
    output_image,
    plain_epilogue,
)
from tailrace._core.kernels.nn.window cimport Axis, Window, window_axis, window_fit, window_init
from tailrace._core.kernels.nn.winograd cimport winograd_pack, winograd_run, winograd_shape, winograd_tile
from tailrace._core.runtime.cpu cimport current_isa
from tailrace._core.runtime.kernel cimport (
    DECLINED,
    DONE,
    broadcast_shapes,
    new_output,
    overwrite_output,
    owns_input,
    require_rank,
    require_same_dtype,
    scratch,
    view_output,
)
from tailrace._core.runtime.platform cimport tr_exchange, tr_load
from tailrace._core.runtime.tensor cimport FLOAT32, append_dim, checked_product, dims_product, element_count, fail
from tailrace._core.runtime.threads cimport parallel_for

import numpy as np

cnp.import_array()

cdef enum:
    STRIP = 64  # floats that a standalone activation takes as one pixel


cdef const float* per_channel(values, int64_t channels, list keeper) except? NULL:
    if values is None:
        return NULL
    padded = np.zeros(channels + CHANNEL_SLACK, np.float32)
    padded[:channels] = values
    keeper.append(padded)
    return <float*>cnp.PyArray_DATA(padded)


cdef int epilogue_init(Epilogue* epilogue, spec, int64_t channels, list keeper) except -1:
    """From an ops.nn.layers.Epilogue."""
    activation = spec.activation
    epilogue.bias = per_channel(spec.bias, channels, keeper)
    epilogue.slopes = per_channel(activation.slopes, channels, keeper)
    epilogue.scales = per_channel(spec.scales, channels, keeper)
    epilogue.shifts = per_channel(spec.shifts, channels, keeper)
    epilogue.activation, epilogue.residual = activation.kind, spec.residual
    epilogue.low, epilogue.high = activation.low, activation.high
    epilogue.shift, epilogue.scale = activation.shift, activation.scale
    return 0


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
    output.rank, output.dims[0], output.dims[window.rank + 1] = source.rank, source.dims[0], outputs
    for index in range(window.rank):
        output.dims[index + 1] = window_axis(window, index).output
    return source.dims[0]


cdef int run_dense(
    Call* call, const Layer* layer, int64_t batch, void* out, const Image* residual, int isa
) except -1 nogil:
    """On input 0. A depthwise layer with several outputs for each channel gets the channels repeated."""
    cdef const Tensor* x = call.inputs[0]
    cdef int64_t channels = layer.outputs if layer.depthwise else layer.inputs * layer.groups
    cdef Image source = input_image(&layer.window, x.data, channels)
    cdef Image target = output_image(&layer.window, out, layer.outputs)
    cdef int64_t repeats = channels // x.shape.dims[x.shape.rank - 1] if layer.depthwise else 1
    cdef Walk walk
    if repeats > 1:
        source.data = <float*>scratch(call, checked_product(x.size, repeats), 4)
        walk_start(&walk, 4, isa, call.threads)
        walk_axis(&walk, x.size, 1, repeats)
        walk_axis(&walk, repeats, 0, 1)
        copy_strided(&walk, <char*>source.data, x.data)
    if layer.tile:
        return winograd_run(call, layer, batch, &source, &target, residual)
    return layer_run(call, layer, batch, &source, &target, residual)


@cython.final
cdef class Convolution(Kernel):
    """Packs its second input on each call."""

    cdef Layer layer
    cdef bint by_channel
    cdef int isa

    def __init__(self, window, bint by_channel):
        window_init(&self.layer.window, window)
        self.layer.kernels, self.by_channel, self.isa = current_kernels(), by_channel, current_isa()

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef const Tensor* weights = call.inputs[1]
        cdef Layer layer = self.layer
        cdef int index, rank = layer.window.rank
        cdef Shape shape
        require_same_dtype(x, weights)
        require_rank(weights, rank + 2, "the filter")
        if x.dtype != FLOAT32:
            return DECLINED
        for index in range(rank):
            window_axis(&layer.window, index).size = weights.shape.dims[index]
        cdef int64_t inputs = weights.shape.dims[rank], outputs = weights.shape.dims[rank + 1], known = 0
        if self.by_channel and inputs:
            inputs, outputs, known = 1, inputs * outputs, inputs
        cdef int64_t batch = fit_images(&layer.window, &x.shape, outputs, &shape)
        cdef int64_t groups = count_groups(x.shape.dims[rank + 1], inputs, outputs, known)
        cdef char* out = new_output(call, 0, FLOAT32, &shape)
        cdef int64_t floats = layer_shape(&layer, inputs, outputs, groups)
        layer_pack(&layer, <float*>scratch(call, floats, 4), <float*>weights.data, NULL)
        plain_epilogue(call, &layer.epilogue, outputs)
        run_dense(call, &layer, batch, out, NULL, self.isa)
        return DONE


cdef int init_window(Window* window, attrs) except -1:
    if attrs is not None:
        return window_init(window, attrs)
    window.rank, window.same = 2, False
    window.depth = window.height = window.width = Axis(1, 1, 1, 0, 0, 1, 1)
    return 0


cdef class PackedWeights:
    """The weights of an ops.nn.layers.Layer, times its scales, in the order in which the micro-kernels read them."""

    def __init__(self, spec, read, int64_t groups, int tile):
        cdef list keeper = []
        cdef Layer* layer = &self.layer
        init_window(&layer.window, spec.window)
        layer.kernels, layer.tile, self.groups, self.source = current_kernels(), tile, groups, spec.weights
        cdef int64_t inputs = spec.inputs, outputs = spec.outputs
        floats = winograd_shape(layer, inputs, outputs) if tile else layer_shape(layer, inputs, outputs, groups)
        self.memory = np.empty(floats + 16, np.float32)
        cdef float* aligned = <float*>((<size_t>cnp.PyArray_DATA(self.memory) + 63) & ~<size_t>63)
        weights = np.ascontiguousarray(read(), np.float32)  # allocated last, so that the next layer reuses its memory
        cdef const float* scales = per_channel(spec.scales, outputs, keeper)
        if tile:
            spare = np.empty(inputs * outputs, np.float32)
            winograd_pack(layer, aligned, <float*>cnp.PyArray_DATA(weights), scales, <float*>cnp.PyArray_DATA(spare))
        else:
            layer_pack(layer, aligned, <float*>cnp.PyArray_DATA(weights), scales)
            if groups == 1 and weights.size == inputs * outputs:
                self.survey()

    cdef int survey(self) except -1:
        """Let a product of one tap skip zeros, if its weights allow that."""
        cdef Layer* layer = &self.layer
        cdef Gemm gemm = Gemm(layer.weights, NULL, 1, layer.inputs, layer.outputs, 0, layer.panels, NULL, NULL, NULL)
        cdef int64_t floats = layer.kernels.spare_floats(layer.inputs, layer.outputs)
        cdef int verdict = layer.kernels.survey_weights(&gemm, NULL) if floats else -1
        layer.spare_floats = floats if verdict >= 0 else 0
        if verdict > 0:
            self.nonzero = np.zeros((layer.inputs // 32 + 1) * layer.outputs, np.uint64)
            layer.nonzero = <uint64_t*>cnp.PyArray_DATA(self.nonzero)
            layer.kernels.survey_weights(&gemm, <uint64_t*>layer.nonzero)
        return 0


cdef int set_dims(Shape* shape, dims) except -1:
    shape.rank = 0
    for size in dims:
        append_dim(shape, size)
    return 0


cdef void add_operands(const void* loops, int64_t n, const char** operands, int scalars, char* out) noexcept nogil:
    (<BinaryLoop*>loops)[scalars](n, operands[0], operands[1], out)


cdef class PackedLayer(Kernel):
    """Runs an ops.nn.layers.Layer. The first call asks `pack` for the weights, since only an input tells their form."""

    def __init__(self, spec, pack):
        self.pack, self.packings, self.arrays = pack, {}, []
        self.isa, self.loops, self.is_product = current_isa(), current_loops(), spec.window is None
        init_window(&self.layer.window, spec.window)
        epilogue_init(&self.layer.epilogue, spec.epilogue, spec.outputs, self.arrays)
        self.layer.inputs, self.layer.outputs = spec.inputs, spec.outputs
        self.groups, self.residual_padding = spec.groups, spec.residual_padding
        self.least_rank, self.rank = spec.rank, -1 if spec.any_rank else spec.rank
        set_dims(&self.input_dims, spec.input_dims)
        set_dims(&self.output_dims, spec.output_dims)

    cdef void* packing(self, int64_t groups, int tile) except NULL with gil:
        if (groups, tile) not in self.packings:
            self.packings.setdefault((groups, tile), <PackedWeights?>self.pack(groups, tile))
        packed = self.packings[groups, tile]
        tr_exchange(&self.last_packing, <int64_t><size_t><void*>packed)
        return <void*>packed

    cdef int64_t prepare(self, const Shape* source, Layer* layer, Shape* output) except -1 nogil:
        cdef int axis, kept = source.rank - self.input_dims.rank
        cdef int64_t batch = 1, groups = 1
        layer[0] = self.layer
        if self.is_product:
            if source.rank < self.least_rank or 0 <= self.rank != source.rank:
                fail("the input must have rank {}, but has rank {}", self.least_rank, source.rank)
            for axis in range(self.input_dims.rank):
                if source.dims[kept + axis] != self.input_dims.dims[axis]:
                    fail("the inner sizes differ: {} against {}", source.dims[kept + axis], self.input_dims.dims[axis])
            output.rank = 0
            append_dims(output, source, 0, kept)
            append_dims(output, &self.output_dims, 0, self.output_dims.rank)
            layer.window.height.input = layer.window.height.output = dims_product(source, 0, kept)
        else:
            batch = fit_images(&layer.window, source, layer.outputs, output)
            groups = count_groups(source.dims[source.rank - 1], layer.inputs, layer.outputs, self.groups)
            layer.tile = winograd_tile(layer) if groups == 1 else 0
        cdef void* packed = <void*><size_t>tr_load(&self.last_packing)
        cdef bint suits = packed != NULL and (<PackedWeights>packed).layer.tile == layer.tile
        if not suits or (<PackedWeights>packed).groups != groups:
            packed = self.packing(groups, layer.tile)
        cdef const Layer* arranged = &(<PackedWeights>packed).layer
        layer.kernels, layer.weights, layer.panels = arranged.kernels, arranged.weights, arranged.panels
        layer.depthwise, layer.groups = arranged.depthwise, arranged.groups
        layer.spare_floats, layer.nonzero = arranged.spare_floats, arranged.nonzero
        return batch

    cdef bint residual_fits(self, const Tensor* residual, const Shape* output) noexcept nogil:
        cdef int axis, last = output.rank - 1
        if residual.dtype != FLOAT32 or residual.shape.rank != output.rank:
            return False
        for axis in range(output.rank):
            if residual.shape.dims[axis] + (self.residual_padding if axis == last else 0) != output.dims[axis]:
                return False
        return True

    cdef int run(self, Call* call) except -1 nogil:
        cdef Layer layer
        cdef Shape shape
        cdef Image residual
        if call.inputs[0].dtype != FLOAT32:
            fail("the inputs' dtypes differ")
        cdef int64_t batch = self.prepare(&call.inputs[0].shape, &layer, &shape)
        if layer.epilogue.residual == RESIDUAL_NONE:
            return run_dense(call, &layer, batch, new_output(call, 0, FLOAT32, &shape), NULL, self.isa)
        if not self.residual_fits(call.inputs[1], &shape):
            return self.run_with_broadcast(call, &layer, batch, &shape)
        if layer.epilogue.residual == RESIDUAL_BEFORE and not self.residual_padding and owns_input(call, 1):
            view_output(call, 0, call.inputs[1], &shape, 0)
        else:
            new_output(call, 0, FLOAT32, &shape)
        residual = output_image(&layer.window, call.inputs[1].data, layer.outputs - self.residual_padding)
        return run_dense(call, &layer, batch, call.outputs[0].data, &residual, self.isa)

    cdef int run_with_broadcast(
        self, Call* call, Layer* layer, int64_t batch, const Shape* shape
    ) except -1 nogil:
        """The layer up to its residual, a sum that broadcasts, and then the rest of the epilogue."""
        cdef Tensor residual = call.inputs[1][0]
        cdef Epilogue rest = layer.epilogue
        cdef Epilogue plain
        cdef Shape both
        cdef Broadcast job
        require_same_dtype(call.inputs[0], &residual)
        if self.residual_padding:
            require_rank(&residual, shape.rank, "the padded input")
            pad_channels(call, &residual, self.residual_padding)
        broadcast_shapes(shape, &residual.shape, &both)
        cdef char* out = new_output(call, 0, FLOAT32, &both)
        if not call.outputs[0].size:
            return DONE
        cdef char* sums = <char*>scratch(call, element_count(shape), 4)
        if rest.residual == RESIDUAL_BEFORE:
            layer.epilogue.activation, layer.epilogue.scales = ACT_NONE, NULL
        layer.epilogue.residual = RESIDUAL_NONE
        run_dense(call, layer, batch, sums, NULL, self.isa)
        job.state = &self.loops.binary[EW_FLOAT32][EW_Add][0]
        job.body, job.count = add_operands, 2
        job.operands[0], job.operands[1] = Operand(sums, shape, 4), Operand(residual.data, &residual.shape, 4)
        job.out, job.out_item = out, 4
        run_broadcast(&job, &both, call.threads, 2)
        cdef Target target = Target(<float*>out, NULL, layer.outputs, 0, 0)
        if rest.residual == RESIDUAL_BEFORE and (rest.activation != ACT_NONE or rest.scales != NULL):
            plain_epilogue(call, &plain, layer.outputs)
            rest.bias, rest.residual = plain.bias, RESIDUAL_NONE
            layer.kernels.finish(
                &rest, target.out, layer.outputs, call.outputs[0].size // layer.outputs, layer.outputs, &target
            )
        return DONE


cdef int pad_channels(Call* call, Tensor* tensor, int64_t padding) except -1 nogil:
    cdef int last = tensor.shape.rank - 1
    cdef int64_t row, channels = tensor.shape.dims[last]
    tensor.shape.dims[last] += padding
    tensor.size = element_count(&tensor.shape)
    cdef char* padded = <char*>memset(scratch(call, tensor.size, 4), 0, tensor.size * 4)
    for row in range(tensor.size // (channels + padding)):
        memcpy(padded + row * (channels + padding) * 4, tensor.data + row * channels * 4, channels * 4)
    tensor.data = padded
    return 0


cdef struct Activating:
    const LayerKernels* kernels
    const Epilogue* epilogue
    const float* source
    float* out


cdef void activate_strips(void* opaque, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef const Activating* job = <Activating*>opaque
    cdef Target target = Target(job.out + begin * STRIP, NULL, STRIP, 0, 0)
    job.kernels.finish(job.epilogue, job.source + begin * STRIP, STRIP, end - begin, STRIP, &target)


@cython.final
cdef class Activate(Kernel):
    """An epilogue that is the same for all channels, on any float32 tensor."""

    cdef const LayerKernels* kernels
    cdef Epilogue epilogue
    cdef list arrays

    def __init__(self, spec):
        self.kernels, self.arrays = current_kernels(), []
        epilogue_init(&self.epilogue, spec, STRIP, self.arrays)

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        if x.dtype != FLOAT32:
            fail("the inputs' dtypes differ")
        cdef float* out = <float*>overwrite_output(call, 0, FLOAT32, &x.shape)
        cdef Activating job = Activating(self.kernels, &self.epilogue, <float*>x.data, out)
        cdef int64_t whole = x.size // STRIP * STRIP
        cdef Target target = Target(out + whole, NULL, STRIP, 0, 0)
        parallel_for(call.threads, x.size // STRIP, STRIP, activate_strips, &job)
        self.kernels.finish(&self.epilogue, job.source + whole, STRIP, 1, x.size - whole, &target)
        return DONE
