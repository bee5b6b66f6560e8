"""An epilogue as the micro-kernels read it."""

from libc.stdint cimport int64_t

from tailrace._core.kernels.nn.layer cimport Epilogue


# From a float or a vector, with slack at its end; NULL from None. `keeper` gets the array that holds it.
cdef const float* per_channel(values, int64_t channels, list keeper) except? NULL
# From an ops.nn.layers.Epilogue.
cdef int epilogue_init(Epilogue* epilogue, spec, int64_t channels, list keeper) except -1
