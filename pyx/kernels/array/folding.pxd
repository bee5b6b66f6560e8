"""The arithmetic of scatters, segments, bincounts and sparse products. simd/fold.h describes a Fold."""

from libc.stdint cimport int64_t

from tailrace._core.runtime.kernel cimport Call
from tailrace._core.runtime.tensor cimport FLOAT32, FLOAT64, INT32, INT64, Shape, Tensor


cdef extern from "simd/fold.h" nogil:
    enum:
        FOLD_ADD, FOLD_SUBTRACT, FOLD_MULTIPLY, FOLD_DIVIDE, FOLD_MIN, FOLD_MAX, FOLD_MIN_OR_NAN, FOLD_MAX_OR_NAN

    ctypedef struct Fold:
        int mode
        char* target
        const char* source
        const int64_t* ids
        int64_t count
        int64_t width
        int64_t step
        const int64_t* rows
        const char* weights
        int in_runs

# The caller has checked the ids and the rows. Integers are not divided.
cdef int fold_rows(const Fold* job, int dtype, int isa) except -1 nogil
# Sets every element to the number, or to the nearest that the dtype has.
cdef void fill_number(Tensor* tensor, double number, int isa, int threads) noexcept nogil
# Output 0: at each position that is not negative, the sum of its weights, its count if there are none, or just 1.
cdef int count_into_bins(
    Call* call, const Shape* shape, const int64_t* positions, int64_t count, const Tensor* weights, bint binary, int isa
) except -1 nogil


cdef inline bint can_fold(int dtype) noexcept nogil:
    return dtype in (FLOAT32, FLOAT64, INT32, INT64)


cdef inline Fold plain_fold(
    int mode, char* target, const char* source, const int64_t* ids, int64_t count, int64_t width
) noexcept nogil:
    """Of every row of the source in turn."""
    return Fold(mode, target, source, ids, count, width, width, NULL, NULL, False)
