"""tailrace_op.h for Cython, which has the contract."""

from libc.stdint cimport int32_t, int64_t


cdef extern from "tailrace_op.h" nogil:
    enum:
        TR_OP_VERSION
        TR_FLOAT32
        TR_FLOAT64
        TR_INT32
        TR_UINT8
        TR_INT16
        TR_INT8
        TR_STRING
        TR_COMPLEX64
        TR_INT64
        TR_BOOL
        TR_BFLOAT16
        TR_UINT16
        TR_COMPLEX128
        TR_FLOAT16
        TR_UINT32
        TR_UINT64

    ctypedef struct TrTensor:
        void* data
        int32_t dtype
        int32_t rank
        const int64_t* shape

    ctypedef struct TrString:
        const char* data
        int64_t length

    ctypedef struct TrCall:
        int32_t version
        int32_t input_count
        const TrTensor* inputs
        void* data
        void* (*output)(TrCall*, int32_t, int32_t, int32_t, const int64_t*) noexcept nogil
        int (*fail)(TrCall*, const char*) noexcept nogil
        const TrTensor* (*attr)(TrCall*, const char*) noexcept nogil
        void* (*scratch)(TrCall*, int64_t) noexcept nogil
        int (*should_stop)(TrCall*) noexcept nogil
        int64_t iteration
        int32_t weight_count
        const TrTensor* weights
        const TrTensor* masks

    int64_t tr_element_count(const TrTensor* tensor)
    double tr_number_attr(TrCall* call, const char* name, double otherwise)
    int tr_copy_string(TrCall* call, TrString* element, const char* bytes, int64_t length)
