"""A layer whose weights are constant, for the kernels that run one or several of them."""

from libc.stdint cimport int64_t

from tailrace._core.kernels.math.elementwise cimport ElementwiseKernels
from tailrace._core.kernels.nn.layer cimport Image, Layer
from tailrace._core.runtime.kernel cimport Call, Kernel
from tailrace._core.runtime.tensor cimport Shape, Tensor


cdef class PackedLayer(Kernel):
    cdef Layer layer
    cdef const float* scales  # of the sums, or NULL
    cdef const float* zeros
    cdef const ElementwiseKernels* loops
    cdef int isa
    cdef bint is_product
    cdef int rank  # of a product's input, or -1 for any from `least_rank` on
    cdef int least_rank
    cdef Shape input_dims  # a product's last axes
    cdef Shape output_dims
    cdef int64_t groups  # 0 when the input's channels decide
    cdef int64_t residual_padding
    cdef int64_t paths
    cdef int64_t last_form  # the address of the last PackedWeights that a call asked for
    cdef object pack
    cdef dict forms
    cdef list arrays

    # Fits a copy of the layer to an input's shape, with the form of the weights that suits it. Gives the images' count.
    cdef int64_t reshape(self, const Shape* source, Layer* layer, Shape* output) except -1 nogil
    cdef int fit_product(self, const Shape* source, Layer* layer, Shape* output) except -1 nogil
    cdef void* form(self, int64_t groups, int tile) except NULL nogil
    cdef void* kept_form(self, int64_t groups, int tile) except NULL with gil
    cdef void use_form(self, Layer* layer, void* form) noexcept nogil
    cdef bint residual_fits(self, const Tensor* residual, const Shape* output) noexcept nogil
    cdef int multiply(
        self, Call* call, const Layer* layer, int64_t batch, void* out, const Image* residual
    ) except -1 nogil
    cdef int run_with_broadcast(self, Call* call, Layer* layer, int64_t batch, const Shape* shape) except -1 nogil
