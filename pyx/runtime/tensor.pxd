"""The value that steps pass to each other: a dense row-major tensor."""

from libc.stdint cimport int64_t

from tailrace._core.runtime.arena cimport Arena, Buffer, buffer_release

cdef enum:
    MAX_RANK = 16

cdef enum:  # TensorFlow's DataType numbers
    DEAD = 0  # an empty slot, or the output of a branch that was not taken
    FLOAT32 = 1
    FLOAT64 = 2
    INT32 = 3
    UINT8 = 4
    INT16 = 5
    INT8 = 6
    STRING = 7  # elements are Span
    COMPLEX64 = 8
    INT64 = 9
    BOOL = 10
    BFLOAT16 = 14
    UINT16 = 17
    COMPLEX128 = 18
    FLOAT16 = 19
    RESOURCE = 20  # elements are int64 handles
    VARIANT = 21  # elements are Variant*, or NULL
    UINT32 = 22
    UINT64 = 23

cdef struct Shape:
    int rank
    int64_t dims[MAX_RANK]

cdef struct Span:
    const char* data  # may be NULL when the length is 0
    int64_t length

cdef struct Variant:
    int64_t refs
    int kind
    void (*destroy)(Variant*) noexcept nogil

cdef struct Tensor:
    int dtype
    int64_t size  # elements
    char* data  # never NULL; aligned to the element only
    Buffer* buffer  # NULL when the data outlives the call: a feed or a constant
    Shape shape

cdef int fail(const char* message, int64_t a=*, int64_t b=*, int64_t c=*, int64_t d=*) except -1 nogil
cdef int64_t element_count(const Shape* shape) except -1 nogil
cdef int64_t checked_product(int64_t a, int64_t b) except -1 nogil
cdef char* tensor_allocate(Tensor* tensor, Arena* arena, int dtype, const Shape* shape) except NULL nogil
cdef int tensor_seal(Tensor* tensor) except -1 nogil


cdef inline int64_t item_size(int dtype) noexcept nogil:
    if dtype == FLOAT32 or dtype == INT32 or dtype == UINT32:
        return 4
    if dtype == UINT8 or dtype == INT8 or dtype == BOOL:
        return 1
    if dtype == INT16 or dtype == UINT16 or dtype == FLOAT16 or dtype == BFLOAT16:
        return 2
    if dtype == STRING:
        return sizeof(Span)
    if dtype == VARIANT:
        return sizeof(Variant*)
    return 16 if dtype == COMPLEX128 else 8


cdef inline int64_t byte_size(const Tensor* tensor) noexcept nogil:
    return tensor.size * item_size(tensor.dtype)


cdef inline void copy_shape(Shape* target, const Shape* source) noexcept nogil:
    cdef int axis
    target.rank = source.rank
    for axis in range(source.rank):
        target.dims[axis] = source.dims[axis]


cdef inline bint same_shape(const Shape* a, const Shape* b) noexcept nogil:
    cdef int axis
    if a.rank != b.rank:
        return False
    for axis in range(a.rank):
        if a.dims[axis] != b.dims[axis]:
            return False
    return True


cdef inline int append_dim(Shape* shape, int64_t size) except -1 nogil:
    if shape.rank == MAX_RANK:
        fail("a tensor has more than {} dimensions", MAX_RANK)
    shape.dims[shape.rank] = size
    shape.rank += 1
    return 0


cdef inline int64_t dims_product(const Shape* shape, int begin, int end) noexcept nogil:
    """Of the axes [begin, end). It cannot overflow for the shape of a tensor that exists."""
    cdef int64_t product = 1
    cdef int axis
    for axis in range(begin, end):
        product *= shape.dims[axis]
    return product


cdef inline Tensor vector_over(const void* data, int dtype, int64_t length) noexcept nogil:
    """A tensor that borrows a caller's memory."""
    cdef Tensor tensor
    tensor.dtype, tensor.size, tensor.data, tensor.buffer = dtype, length, <char*>data, NULL
    tensor.shape.rank, tensor.shape.dims[0] = 1, length
    return tensor


cdef inline void tensor_move(Tensor* target, Tensor* source) noexcept nogil:
    """Hand `source` over to the empty `target`."""
    target.dtype = source.dtype
    target.size = source.size
    target.data = source.data
    target.buffer = source.buffer
    copy_shape(&target.shape, &source.shape)
    source.dtype = DEAD
    source.buffer = NULL


cdef inline void tensor_share(Tensor* target, const Tensor* source) noexcept nogil:
    """Make the empty `target` another reference to `source`."""
    target.dtype = source.dtype
    target.size = source.size
    target.data = source.data
    target.buffer = <Buffer*>source.buffer
    copy_shape(&target.shape, &source.shape)
    if target.buffer != NULL:
        target.buffer.refs += 1


cdef inline void tensor_release(Tensor* tensor) noexcept nogil:
    if tensor.buffer != NULL:
        buffer_release(tensor.buffer)
        tensor.buffer = NULL
    tensor.dtype = DEAD


cdef inline void variant_release(Variant* variant) noexcept nogil:
    variant.refs -= 1
    if variant.refs == 0:
        variant.destroy(variant)
