"""Constant weights in the order in which the micro-kernels read them."""

from libc.stdint cimport int64_t

from tailrace._core.kernels.nn.layer cimport Layer
from tailrace._core.kernels.nn.window cimport Window


cdef class PackedWeights:
    cdef Layer layer  # only what describes the weights is set
    cdef int64_t groups
    cdef int64_t depth  # the weights of one output
    cdef int64_t floats
    cdef readonly bint is_scaled
    cdef bint is_finite  # known only for Winograd's form
    cdef object memory
    cdef object nonzero
    cdef object __weakref__

    cdef int survey(self) except -1

# From an ops.nn.window.Window, or from None for a product.
cdef int layer_window(Window* window, attrs) except -1
