"""The elementwise loops, for any kernel that runs them. simd/elementwise.h describes them."""

from libc.stdint cimport int64_t, uint8_t

cdef extern from "simd/elementwise.h" nogil:
    enum:
        EW_FLOAT32, EW_INT32, EW_INT64, EW_BOOL, EW_STRING, EW_UINT8, EW_FLOAT64, EW_TYPES, EW_ARITHMETIC_TYPES
        EW_VECTOR_VECTOR, EW_SCALAR_VECTOR, EW_VECTOR_SCALAR, EW_FORMS
        EW_UNARY_COUNT, EW_BINARY_COUNT
        EW_Add, EW_Maximum, EW_Minimum, EW_Prelu, EW_NotEqual, EW_Div, EW_FloorDiv, EW_Mod, EW_FloorMod, EW_Pow
        EW_Less, EW_TruncateDiv

    const char* EW_UNARY_NAMES
    const char* EW_BINARY_NAMES

    ctypedef void (*UnaryLoop)(int64_t n, const void* a, void* out) noexcept nogil
    ctypedef void (*BinaryLoop)(int64_t n, const void* a, const void* b, void* out) noexcept nogil
    ctypedef void (*SelectLoop)(
        int64_t n, const uint8_t* which, const void* a, const void* b, int form, void* out
    ) noexcept nogil

    ctypedef struct Levels:
        float* bottom
        float* top
        float* origin
        float* scale
        float* zero
        float* step
        bint to_even

    ctypedef struct ElementwiseKernels:
        UnaryLoop unary[EW_ARITHMETIC_TYPES][EW_UNARY_COUNT]
        BinaryLoop binary[EW_ARITHMETIC_TYPES][EW_BINARY_COUNT][EW_FORMS]
        SelectLoop select[17]
        void (*quantize)(int64_t n, const float* a, const Levels* levels, float* out) noexcept nogil
        UnaryLoop cast[EW_TYPES][EW_TYPES]

    bint ew_unary_gives_bool(int op)
    bint ew_binary_gives_bool(int op)
    int ew_unary_cost(int op)  # vector instructions for 16 elements, roughly
    int ew_binary_cost(int op)

# The loops for the current instruction set. Other modules call this, so that the package holds one copy of them.
cdef const ElementwiseKernels* current_loops() except NULL

cdef struct Loop:  # the one that an op has is set
    UnaryLoop unary
    const BinaryLoop* binary  # its forms
    SelectLoop select
    int cost

# Whether a loop of that name, or "Cast" or "Select", makes elements of the dtype `result` from those of `dtype`.
cdef bint find_loop(str name, int dtype, int result, Loop* loop) except -1
