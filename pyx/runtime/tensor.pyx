"""Allocation of tensors, and the one check of size products."""

from libc.stdint cimport INT64_MAX
from libc.string cimport memcpy

from tailrace._core.runtime.arena cimport buffer_data, buffer_new
from tailrace._core.runtime.pacing cimport PIECE, copy_paced
from tailrace._core.runtime.platform cimport tr_prefetch
from tailrace._core.runtime.watch cimport poll_kernel

from tailrace.errors import InvalidArgumentError, LimitError

cdef int64_t MAX_ELEMENTS = INT64_MAX >> 6  # leaves room to count bytes

cdef enum:
    STRINGS_AT_ONCE = 16384  # between two polls

DTYPE_CODES = {
    "float32": FLOAT32,
    "float64": FLOAT64,
    "int32": INT32,
    "uint8": UINT8,
    "int16": INT16,
    "int8": INT8,
    "string": STRING,
    "complex64": COMPLEX64,
    "int64": INT64,
    "bool": BOOL,
    "bfloat16": BFLOAT16,
    "uint16": UINT16,
    "complex128": COMPLEX128,
    "float16": FLOAT16,
    "resource": RESOURCE,
    "variant": VARIANT,
    "uint32": UINT32,
    "uint64": UINT64,
}


cdef int fail(const char* message, int64_t a=0, int64_t b=0, int64_t c=0, int64_t d=0) except -1 nogil:
    """Raise an InvalidArgumentError; each {} in the message takes the next number."""
    with gil:
        raise InvalidArgumentError(message.decode().format(a, b, c, d))


cdef int too_large(int64_t a, int64_t b) except -1 with gil:
    raise LimitError(f"a size of {a} times {b} is too large")


cdef int64_t checked_product(int64_t a, int64_t b) except -1 nogil:
    if a < 0 or b < 0:
        fail("the size {} is negative", min(a, b))
    if (a | b) >> 28 and b and a > MAX_ELEMENTS // b:
        too_large(a, b)
    return a * b


cdef int64_t element_count(const Shape* shape) except -1 nogil:
    """Also checks the other axes of an empty tensor, so that any product of a tensor's dimensions is safe."""
    cdef int64_t count = 1
    cdef bint empty = False
    cdef int axis
    for axis in range(shape.rank):
        if shape.dims[axis] == 0:
            empty = True
        else:
            count = checked_product(count, shape.dims[axis])
    return 0 if empty else count


cdef char* tensor_allocate(Tensor* tensor, Arena* arena, int dtype, const Shape* shape) except NULL nogil:
    cdef int64_t size = element_count(shape)
    tensor.buffer = buffer_new(arena, size * item_size(dtype))
    tensor.dtype = dtype
    tensor.size = size
    tensor.data = buffer_data(tensor.buffer)
    copy_shape(&tensor.shape, shape)
    return tensor.data


cdef void release_characters(Buffer* buffer) noexcept nogil:
    buffer_release(<Buffer*>buffer.payload)


cdef void release_variants(Buffer* buffer) noexcept nogil:
    cdef Variant** item = <Variant**>buffer_data(buffer)
    while item != <Variant**>buffer.payload:
        if item[0] != NULL:
            variant_release(item[0])
        item += 1


cdef inline int64_t length_of(const Span* spans, int64_t count) noexcept nogil:
    cdef int64_t i, total = 0
    for i in range(count):
        total += spans[i].length
    return total


cdef inline void copy_short(char* target, const char* source, int64_t size) noexcept nogil:
    """One to sixteen bytes, as two pieces that may overlap. A call of memcpy would cost more."""
    if size >= 8:
        memcpy(target, source, 8)
        memcpy(target + size - 8, source + size - 8, 8)
    elif size >= 4:
        memcpy(target, source, 4)
        memcpy(target + size - 4, source + size - 4, 4)
    else:
        target[0] = source[0]
        target[size >> 1] = source[size >> 1]
        target[size - 1] = source[size - 1]


cdef char* move_strings(char* cursor, Span* spans, int64_t count) except NULL nogil:
    """Copies the strings to `cursor`, and points them there. Returns their end."""
    cdef int64_t i, length
    cdef char* polled = cursor
    for i in range(count):
        length = spans[i].length
        if length:
            tr_prefetch(spans[min(i + 16, count - 1)].data)
            if length <= 16:
                copy_short(cursor, spans[i].data, length)
            elif cursor + length - polled <= PIECE:
                memcpy(cursor, spans[i].data, length)
            else:
                poll_kernel()
                copy_paced(cursor, spans[i].data, length)
                polled = cursor + length
        spans[i].data = cursor
        cursor += length
    return cursor


cdef int seal_strings(Tensor* tensor) except -1 nogil:
    cdef Span* spans = <Span*>tensor.data
    cdef int64_t batch, first, total = 0, size = tensor.size, batches = (size + STRINGS_AT_ONCE - 1) // STRINGS_AT_ONCE
    for batch in range(batches):
        first = batch * STRINGS_AT_ONCE
        total += length_of(spans + first, min(size - first, STRINGS_AT_ONCE))
        if first:
            poll_kernel()
    tensor.buffer.payload = buffer_new(tensor.buffer.arena, total)
    tensor.buffer.finalize = release_characters  # before the copy, so that a stop frees it
    cdef char* cursor = buffer_data(<Buffer*>tensor.buffer.payload)
    for batch in range(batches):
        first = batch * STRINGS_AT_ONCE
        if first:
            poll_kernel()
        cursor = move_strings(cursor, spans + first, min(size - first, STRINGS_AT_ONCE))
    return 0


cdef int tensor_seal(Tensor* tensor) except -1 nogil:
    """Make a newly filled tensor of strings or variants own what its elements refer to.

    If it raises, as when the call must stop, the tensor can only be released.
    """
    cdef Variant** items = <Variant**>tensor.data
    cdef int64_t i
    if tensor.buffer == NULL or tensor.buffer.finalize != NULL:
        return 0
    if tensor.dtype == STRING:
        seal_strings(tensor)
    elif tensor.dtype == VARIANT:
        for i in range(tensor.size):
            if items[i] != NULL:
                items[i].refs += 1
        tensor.buffer.payload = items + tensor.size
        tensor.buffer.finalize = release_variants
    return 0
