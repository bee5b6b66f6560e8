"""3x3 convolutions with a quarter or four ninths of the multiplications."""

from libc.stdint cimport int64_t

from tailrace._core.kernels.nn.layer cimport Image, Layer
from tailrace._core.runtime.kernel cimport Call


# Whether its window and channels allow it, whatever the size of the image.
cdef bint winograd_may_suit(const Layer* layer) noexcept nogil
# The side of the tiles that suit a fitted layer of one group, or 0 if the plain way is as fast.
cdef int winograd_tile(const Layer* layer) noexcept nogil
# As layer_shape and layer_pack, for a layer with a `tile` and finite weights. `spare` has room for one tap's weights.
cdef int64_t winograd_shape(Layer* layer, int64_t inputs, int64_t outputs) except -1 nogil
cdef void winograd_pack(
    Layer* layer, float* packed, const float* source, const float* scales, float* spare
) noexcept nogil
# As layer_run, but it leaves out the tiles whose input is not finite. It tells whether there are any, and then
# `left_out` has a flag for each tile, and `winograd_mend` must follow, with the same layer packed the plain way.
cdef int winograd_run(
    Call* call,
    const Layer* layer,
    const char** left_out,
    int64_t batch,
    const Image* source,
    const Image* target,
    const Image* residual,
) except -1 nogil
cdef int winograd_mend(
    Call* call,
    const Layer* plain,
    int tile,
    const char* left_out,
    int64_t batch,
    const Image* source,
    const Image* target,
    const Image* residual,
) except -1 nogil
