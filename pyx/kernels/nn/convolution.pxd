"""A layer whose weights are constant, for the kernels that run one or several of them."""

from libc.stdint cimport int64_t

from tailrace._core.kernels.math.elementwise cimport ElementwiseKernels
from tailrace._core.kernels.nn.layer cimport Layer
from tailrace._core.runtime.kernel cimport Call, Kernel
from tailrace._core.runtime.tensor cimport Shape, Tensor

cdef class PackedWeights:
    cdef Layer layer
    cdef int64_t groups
    cdef object memory
    cdef object source
    cdef object nonzero
    cdef object __weakref__

    cdef int survey(self) except -1

cdef class PackedLayer(Kernel):
    cdef Layer layer
    cdef const ElementwiseKernels* loops
    cdef int isa
    cdef bint is_product
    cdef int rank  # of a product's input, or -1 for any from `least_rank` on
    cdef int least_rank
    cdef Shape input_dims  # a product's last axes
    cdef Shape output_dims
    cdef int64_t groups  # 0 when the input's channels decide
    cdef int64_t residual_padding
    cdef int64_t last_packing  # the address of the last PackedWeights that a call asked for
    cdef object pack
    cdef dict packings
    cdef list arrays

    # Fits the layer to an input's shape, and gives the number of images.
    cdef int64_t prepare(self, const Shape* source, Layer* layer, Shape* output) except -1 nogil
    cdef void* packing(self, int64_t groups, int tile) except NULL with gil
    cdef bint residual_fits(self, const Tensor* residual, const Shape* output) noexcept nogil
    cdef int run_with_broadcast(
        self, Call* call, Layer* layer, int64_t batch, const Shape* shape
    ) except -1 nogil
