"""A convolution or a product with constant weights, and all that was fused into it.

It is created, reshaped and run. Creating it packs the weights, if the layer alone tells their form. Where the image's
size or channels decide, the first reshaping that needs a form asks for it, or `expect` does. Running only multiplies.
"""

from libc.string cimport memcpy, memset

from tailrace._core.kernels.array.copying cimport append_dims
from tailrace._core.kernels.math.broadcast cimport Broadcast, Operand, run_broadcast
from tailrace._core.kernels.math.elementwise cimport EW_FLOAT32, BinaryLoop, EW_Add, current_loops
from tailrace._core.kernels.nn.activation cimport epilogue_init, per_channel
from tailrace._core.kernels.nn.convolution cimport count_groups, fit_images, read_source
from tailrace._core.kernels.nn.layer cimport (
    ACT_NONE,
    PATH_DOTS,
    PATH_PRUNED,
    PATH_WINOGRAD,
    PATH_ZERO_INPUTS,
    RESIDUAL_BEFORE,
    RESIDUAL_NONE,
    SLAB_DEPTH,
    Epilogue,
    Target,
    layer_run,
    output_image,
)
from tailrace._core.kernels.nn.packed_weights cimport PackedWeights, layer_window
from tailrace._core.kernels.nn.winograd cimport winograd_may_suit, winograd_mend, winograd_run, winograd_tile
from tailrace._core.runtime.cpu cimport current_isa
from tailrace._core.runtime.kernel cimport (
    DONE,
    broadcast_shapes,
    new_output,
    owns_input,
    require_rank,
    require_same_dtype,
    scratch,
    view_output,
)
from tailrace._core.runtime.platform cimport tr_exchange, tr_load
from tailrace._core.runtime.tensor cimport FLOAT32, append_dim, dims_product, element_count, fail

cdef dict PATH_NAMES = {
    PATH_WINOGRAD: "Winograd",
    PATH_DOTS: "dot products",
    PATH_ZERO_INPUTS: "zero inputs",
    PATH_PRUNED: "pruned weights",
}


cdef int set_dims(Shape* shape, dims) except -1:
    shape.rank = 0
    for size in dims:
        append_dim(shape, size)
    return 0


cdef void add_operands(const void* loops, int64_t n, const char** operands, int scalars, char* out) noexcept nogil:
    (<BinaryLoop*>loops)[scalars](n, operands[0], operands[1], out)


cdef class PackedLayer(Kernel):
    """Runs an ops.nn.layers.Layer. `pack(groups, tile)` gives a form of its weights."""

    def __init__(self, spec, pack):
        self.pack = pack
        self.forms = {}
        self.arrays = []
        self.isa = current_isa()
        self.loops = current_loops()
        self.is_product = spec.window is None
        self.groups = spec.groups
        self.residual_padding = spec.residual_padding
        self.least_rank = spec.rank
        self.rank = -1 if spec.any_rank else spec.rank
        set_dims(&self.input_dims, spec.input_dims)
        set_dims(&self.output_dims, spec.output_dims)
        self.layer.inputs = spec.inputs
        self.layer.outputs = spec.outputs
        self.layer.paths = &self.paths
        layer_window(&self.layer.window, spec.window)
        epilogue_init(&self.layer.epilogue, spec.epilogue, spec.outputs, self.arrays)
        self.scales = per_channel(spec.scales, spec.outputs, self.arrays)
        if self.scales != NULL or spec.epilogue.residual:
            self.zeros = per_channel(0.0, spec.outputs, self.arrays)
        if self.is_product or self.groups:
            self.form(max(self.groups, 1), 0)

    def expect(self, image):
        """Pack now what images of this shape need, if the sizes that are not None tell."""
        cdef Shape source, output
        cdef Layer layer
        if None not in image:
            set_dims(&source, (1, *image))
            self.reshape(&source, &layer, &output)
            return
        channels = image[len(image) - 1]
        if channels is not None and not winograd_may_suit(&self.layer):
            self.form(count_groups(channels, self.layer.inputs, self.layer.outputs, self.groups), 0)

    def take_paths(self):
        """The names of the special ways in which any thread has run it since this was last asked."""
        paths = tr_exchange(&self.paths, 0)
        return [name for path, name in PATH_NAMES.items() if paths & path]

    cdef void* form(self, int64_t groups, int tile) except NULL nogil:
        cdef void* form = <void*><size_t>tr_load(&self.last_form)
        if form != NULL and (<PackedWeights>form).groups == groups and (<PackedWeights>form).layer.tile == tile:
            return form
        form = self.kept_form(groups, tile)
        tr_exchange(&self.last_form, <int64_t><size_t>form)
        return form

    cdef void* kept_form(self, int64_t groups, int tile) except NULL with gil:
        if (groups, tile) not in self.forms:
            self.forms.setdefault((groups, tile), <PackedWeights?>self.pack(groups, tile))
        kept = self.forms[groups, tile]
        return <void*>kept

    cdef void use_form(self, Layer* layer, void* form) noexcept nogil:
        cdef const Layer* packed = &(<PackedWeights>form).layer
        layer.kernels = packed.kernels
        layer.tile = packed.tile
        layer.depthwise = packed.depthwise
        layer.groups = packed.groups
        layer.weights = packed.weights
        layer.panels = packed.panels
        layer.spare_floats = packed.spare_floats
        layer.nonzero = packed.nonzero
        layer.multiplies_padding = packed.multiplies_padding
        if self.scales != NULL and not (<PackedWeights>form).is_scaled:
            # The sums then start from zero, and get the bias once they are scaled.
            layer.epilogue.bias = self.zeros
            layer.epilogue.factors = self.scales
            layer.epilogue.terms = self.layer.epilogue.bias

    cdef int fit_product(self, const Shape* source, Layer* layer, Shape* output) except -1 nogil:
        cdef int axis, kept = source.rank - self.input_dims.rank
        if source.rank < self.least_rank or 0 <= self.rank != source.rank:
            fail("the input must have rank {}, but has rank {}", self.least_rank, source.rank)
        for axis in range(self.input_dims.rank):
            if source.dims[kept + axis] != self.input_dims.dims[axis]:
                fail("the inner sizes differ: {} against {}", source.dims[kept + axis], self.input_dims.dims[axis])
        output.rank = 0
        append_dims(output, source, 0, kept)
        append_dims(output, &self.output_dims, 0, self.output_dims.rank)
        layer.window.height.input = layer.window.height.output = dims_product(source, 0, kept)
        return 0

    cdef int64_t reshape(self, const Shape* source, Layer* layer, Shape* output) except -1 nogil:
        layer[0] = self.layer
        if self.is_product:
            self.fit_product(source, layer, output)
            self.use_form(layer, self.form(1, 0))
            return 1
        cdef int64_t batch = fit_images(&layer.window, source, layer.outputs, output)
        cdef int64_t groups = count_groups(source.dims[source.rank - 1], layer.inputs, layer.outputs, self.groups)
        cdef int tile = winograd_tile(layer) if groups == 1 else 0
        cdef void* form = self.form(groups, tile)
        if tile and not (<PackedWeights>form).is_finite:
            form = self.form(groups, 0)
        self.use_form(layer, form)
        return batch

    cdef bint residual_fits(self, const Tensor* residual, const Shape* output) noexcept nogil:
        cdef int axis, last = output.rank - 1
        if residual.dtype != FLOAT32 or residual.shape.rank != output.rank:
            return False
        for axis in range(last):
            if residual.shape.dims[axis] != output.dims[axis]:
                return False
        return residual.shape.dims[last] + self.residual_padding == output.dims[last]

    cdef int multiply(
        self, Call* call, const Layer* layer, int64_t batch, void* out, const Image* residual
    ) except -1 nogil:
        cdef Image source
        cdef Image target = output_image(&layer.window, out, layer.outputs)
        read_source(call, layer, &source, self.isa)
        if not layer.tile:
            return layer_run(call, layer, batch, &source, &target, residual)
        cdef const char* left_out = NULL
        if not winograd_run(call, layer, &left_out, batch, &source, &target, residual):
            return DONE
        cdef Layer plain = layer[0]
        self.use_form(&plain, self.form(1, 0))
        return winograd_mend(call, &plain, layer.tile, left_out, batch, &source, &target, residual)

    cdef int run(self, Call* call) except -1 nogil:
        cdef Layer layer
        cdef Shape shape
        cdef Image residual
        if call.inputs[0].dtype != FLOAT32:
            fail("the inputs' dtypes differ")
        cdef int64_t batch = self.reshape(&call.inputs[0].shape, &layer, &shape)
        if layer.epilogue.residual == RESIDUAL_NONE:
            return self.multiply(call, &layer, batch, new_output(call, 0, FLOAT32, &shape), NULL)
        if not self.residual_fits(call.inputs[1], &shape):
            return self.run_with_broadcast(call, &layer, batch, &shape)
        # A deep product keeps its sums in the output between slabs, so that must not be the residual.
        cdef bint may_overwrite = layer.epilogue.residual == RESIDUAL_BEFORE and layer.inputs <= SLAB_DEPTH
        if may_overwrite and not self.residual_padding and owns_input(call, 1):
            view_output(call, 0, call.inputs[1], &shape, 0)
        else:
            new_output(call, 0, FLOAT32, &shape)
        residual = output_image(&layer.window, call.inputs[1].data, layer.outputs - self.residual_padding)
        return self.multiply(call, &layer, batch, call.outputs[0].data, &residual)

    cdef int run_with_broadcast(self, Call* call, Layer* layer, int64_t batch, const Shape* shape) except -1 nogil:
        """The layer up to its residual, a sum that broadcasts, and then the rest of the epilogue."""
        cdef Tensor residual = call.inputs[1][0]
        cdef Epilogue rest = layer.epilogue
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
        self.multiply(call, layer, batch, sums, NULL)
        job.state = &self.loops.binary[EW_FLOAT32][EW_Add][0]
        job.body, job.count = add_operands, 2
        job.operands[0], job.operands[1] = Operand(sums, shape, 4), Operand(residual.data, &residual.shape, 4)
        job.out, job.out_item = out, 4
        run_broadcast(&job, &both, call.threads, 2)
        cdef Target target = Target(<float*>out, NULL, layer.outputs, 0, 0)
        if rest.residual == RESIDUAL_BEFORE and (rest.activation != ACT_NONE or rest.scales != NULL):
            rest.bias = self.zeros
            rest.factors = NULL
            rest.residual = RESIDUAL_NONE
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
