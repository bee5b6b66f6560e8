"""The long copies that pacing.pxd declares."""

from libc.string cimport memcpy

from tailrace._core.runtime.arena cimport Buffer, buffer_data, buffer_new, buffer_release
from tailrace._core.runtime.platform cimport tr_prefetch
from tailrace._core.runtime.tensor cimport STRING, Span, tensor_seal

cdef enum:
    PIECE = 4 << 20  # bytes that are copied between two polls
    STRINGS_AT_ONCE = 16384


cdef int copy_paced(char* target, const char* source, int64_t size) except -1 nogil:
    cdef int64_t done = 0
    while size - done > PIECE:
        memcpy(target + done, source + done, PIECE)
        done += PIECE
        poll_kernel()
    if size:
        memcpy(target + done, source + done, size - done)
    return 0


cdef void release_text(Buffer* buffer) noexcept nogil:
    buffer_release(<Buffer*>buffer.payload)


cdef inline int64_t length_of(const Span* spans, int64_t count) noexcept nogil:
    cdef int64_t i, total = 0
    for i in range(count):
        total += spans[i].length
    return total


cdef char* move_strings(char* cursor, Span* spans, int64_t count) except NULL nogil:
    """Copies the strings to `cursor`, and points them there. Returns their end."""
    cdef int64_t i, length
    cdef char* polled = cursor
    for i in range(count):
        length = spans[i].length
        tr_prefetch(spans[min(i + 16, count - 1)].data)
        if cursor + length - polled > PIECE:
            poll_kernel()
            copy_paced(cursor, spans[i].data, length)
            polled = cursor + length
        elif length:
            memcpy(cursor, spans[i].data, length)
        spans[i].data = cursor
        cursor += length
    return cursor


cdef int seal_paced(Tensor* tensor) except -1 nogil:
    if tensor.dtype != STRING or tensor.buffer == NULL or tensor.buffer.finalize != NULL:
        return tensor_seal(tensor)
    cdef Span* spans = <Span*>tensor.data
    cdef int64_t batch, first, total = 0, size = tensor.size, batches = (size + STRINGS_AT_ONCE - 1) // STRINGS_AT_ONCE
    for batch in range(batches):
        first = batch * STRINGS_AT_ONCE
        total += length_of(spans + first, min(size - first, STRINGS_AT_ONCE))
        if first:
            poll_kernel()
    tensor.buffer.payload = buffer_new(tensor.buffer.arena, total)
    tensor.buffer.finalize = release_text  # before the copy, so that a stop frees it
    cdef char* cursor = buffer_data(<Buffer*>tensor.buffer.payload)
    for batch in range(batches):
        first = batch * STRINGS_AT_ONCE
        if first:
            poll_kernel()
        cursor = move_strings(cursor, spans + first, min(size - first, STRINGS_AT_ONCE))
    return 0
