"""A layer's epilogue, and an activation that runs as one with no layer before it."""

cimport cython
cimport numpy as cnp

from tailrace._core.kernels.nn.layer cimport (
    ACTIVATION_NAMES,
    CHANNEL_SLACK,
    RESIDUAL_NAMES,
    LayerKernels,
    Target,
    current_kernels,
)
from tailrace._core.runtime.kernel cimport DONE, Call, Kernel, overwrite_output
from tailrace._core.runtime.tensor cimport FLOAT32, Tensor, fail
from tailrace._core.runtime.threads cimport parallel_for

from enum import IntEnum

import numpy as np

cnp.import_array()

Kind = IntEnum("Kind", ACTIVATION_NAMES.decode(), start=0, module=__name__)
Residual = IntEnum("Residual", RESIDUAL_NAMES.decode(), start=0, module=__name__)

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
    activation = spec.activation
    epilogue.bias = per_channel(spec.bias, channels, keeper)
    epilogue.slopes = per_channel(activation.slopes, channels, keeper)
    epilogue.scales = per_channel(spec.scales, channels, keeper)
    epilogue.shifts = per_channel(spec.shifts, channels, keeper)
    epilogue.activation, epilogue.residual = activation.kind, spec.residual
    epilogue.low, epilogue.high = activation.low, activation.high
    epilogue.shift, epilogue.scale = activation.shift, activation.scale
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
