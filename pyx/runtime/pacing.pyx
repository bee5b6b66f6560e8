"""The long copies that pacing.pxd declares."""

from libc.string cimport memcpy

from tailrace._core.runtime.arena cimport Buffer, buffer_data, buffer_new, buffer_release
from tailrace._core.runtime.platform cimport tr_prefetch
from tailrace._core.runtime.tensor cimport STRING, Span, tensor_seal

cdef int64_t PIECE = 4 << 20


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


cdef int seal_paced(Tensor* tensor) except -1 nogil:
    if tensor.dtype != STRING or tensor.buffer == NULL or tensor.buffer.finalize != NULL:
        return tensor_seal(tensor)
    cdef Span* spans = <Span*>tensor.data
    cdef int64_t i, total = 0, work = 0
    for i in range(tensor.size):
        total += spans[i].length
        pace_at(i)
    tensor.buffer.payload = buffer_new(tensor.buffer.arena, total)
    tensor.buffer.finalize = release_text  # before the first poll, so that a stop frees it
    cdef char* cursor = buffer_data(<Buffer*>tensor.buffer.payload)
    for i in range(tensor.size):
        tr_prefetch(spans[min(i + 16, tensor.size - 1)].data)
        copy_paced(cursor, spans[i].data, spans[i].length)
        spans[i].data = cursor
        cursor += spans[i].length
        pace(&work, spans[i].length)
    return 0
