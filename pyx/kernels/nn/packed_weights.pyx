"""Packs a layer's weights, and unpacks them again. simd/layer_gemm.h and winograd.pyx describe the layouts."""

cimport numpy as cnp
from libc.stdint cimport uint64_t

from tailrace._core.kernels.array.copying cimport checked_indices
from tailrace._core.kernels.nn.activation cimport per_channel
from tailrace._core.kernels.nn.layer cimport Gemm, current_kernels, layer_pack, layer_shape, layer_unpack
from tailrace._core.kernels.nn.window cimport Axis, window_init
from tailrace._core.kernels.nn.winograd cimport winograd_pack, winograd_shape
from tailrace._core.runtime.kernel cimport DONE, Call, Kernel, new_output
from tailrace._core.runtime.pacing cimport pace
from tailrace._core.runtime.platform cimport tr_want_huge_pages
from tailrace._core.runtime.tensor cimport FLOAT32, Shape, append_dim

import numpy as np

cnp.import_array()

cdef enum:
    ALIGNMENT = 64


cdef int layer_window(Window* window, attrs) except -1:
    if attrs is not None:
        return window_init(window, attrs)
    window.rank = 2
    window.same = False
    window.depth = window.height = window.width = Axis(1, 1, 1, 0, 0, 1, 1)
    return 0


cdef inline float* floats_of(array) noexcept:
    return <float*>cnp.PyArray_DATA(array)


cdef class PackedWeights:
    """One form of the weights of an ops.nn.layers.Layer. It knows its size from the start, and `fill` packs it."""

    def __init__(self, spec, int64_t groups, int tile):
        layer_window(&self.layer.window, spec.window)
        self.layer.kernels = current_kernels()
        self.layer.tile = tile
        self.groups = groups
        self.depth = spec.depth
        if tile:
            self.floats = winograd_shape(&self.layer, spec.inputs, spec.outputs)
        else:
            self.floats = layer_shape(&self.layer, spec.inputs, spec.outputs, groups)

    @property
    def nbytes(self):
        return self.floats * sizeof(float)

    def fill(self, weights, scales):
        """From float32 weights whose outputs come last, times a scale for each output unless that is None."""
        cdef list keeper = []
        cdef Layer* layer = &self.layer
        # A transposed matrix is read where it is, since a copy of a large one would set the process's peak of memory.
        cdef bint is_transposed = weights.shape == (self.depth, layer.outputs) and weights.flags.f_contiguous
        is_transposed &= self.groups == 1
        weights = np.ascontiguousarray(weights.T if is_transposed else weights, np.float32)
        if weights.size != self.depth * layer.outputs:
            raise ValueError(f"the layer needs {self.depth * layer.outputs} weights, but has {weights.size}")
        self.memory = np.empty(self.nbytes + ALIGNMENT, np.uint8)
        tr_want_huge_pages(floats_of(self.memory), self.nbytes)  # NumPy does not ask while a plan is made
        self.is_scaled = scales is not None
        cdef float* aligned = <float*>((<size_t>floats_of(self.memory) + ALIGNMENT - 1) & ~<size_t>(ALIGNMENT - 1))
        cdef const float* factors = per_channel(scales, layer.outputs, keeper)
        if layer.tile:
            spare = np.empty(layer.inputs * layer.outputs, np.float32)
            self.is_finite = layer.kernels.all_finite(floats_of(weights), weights.size)
            winograd_pack(layer, aligned, floats_of(weights), factors, floats_of(spare))
            return
        if is_transposed:
            layer.weights = aligned
            layer.kernels.pack(
                aligned, floats_of(weights), self.depth, layer.outputs, 1, self.depth, factors, layer.panels
            )
        else:
            layer_pack(layer, aligned, floats_of(weights), factors)
        if self.groups == 1 and self.depth == layer.inputs:
            self.survey()

    @property
    def is_exact(self):
        """Whether it only moves the weights, and rounds none."""
        return self.memory is not None and not self.is_scaled and not self.layer.tile

    def unpack(self):
        """What `fill` was given, bit for bit, as a matrix with a column for each output."""
        if not self.is_exact:
            raise ValueError("only an exact form can be unpacked")
        weights = np.empty((self.depth, self.layer.outputs), np.float32)
        layer_unpack(&self.layer, floats_of(weights))
        return weights

    cdef int survey(self) except -1:
        """Let a product of one tap skip zeros, if its weights allow that."""
        cdef Layer* layer = &self.layer
        cdef Gemm gemm = Gemm(layer.weights, NULL, 1, layer.inputs, layer.outputs, 0, layer.panels, NULL, NULL, NULL)
        cdef int64_t floats = layer.kernels.spare_floats(layer.inputs, layer.outputs)
        if not floats:
            return 0
        cdef int verdict = layer.kernels.survey_weights(&gemm, NULL)
        if verdict >= 0:
            layer.spare_floats = floats
        if verdict > 0:
            self.nonzero = np.zeros((layer.inputs // 32 + 1) * layer.outputs, np.uint64)
            layer.nonzero = <uint64_t*>cnp.PyArray_DATA(self.nonzero)
            layer.kernels.survey_weights(&gemm, <uint64_t*>layer.nonzero)
        return 0


cdef class PackedRows(Kernel):
    """A Gather from the matrix whose rows are a product's outputs."""

    cdef PackedWeights form

    def __init__(self, PackedWeights form not None):
        self.form = form

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Layer* layer = &self.form.layer
        cdef int64_t i, work = 0, depth = self.form.depth
        cdef const int64_t* rows = checked_indices(call, call.inputs[0], layer.outputs)
        cdef Shape shape = call.inputs[0].shape
        append_dim(&shape, depth)
        cdef float* out = <float*>new_output(call, 0, FLOAT32, &shape)
        for i in range(call.inputs[0].size):
            pace(&work, depth * sizeof(float))
            layer.kernels.unpack_column(layer.weights, out + i * depth, depth, layer.outputs, rows[i], layer.panels)
        return DONE
