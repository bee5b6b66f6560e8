"""What string kernels share."""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from tailrace._core.runtime.pacing cimport PACE, copy_paced, pace
from tailrace._core.runtime.tensor cimport STRING, Span, Tensor, fail
from tailrace._core.runtime.watch cimport poll_kernel

cdef enum:
    DECIMAL_BYTES = 20  # the most that an int64 takes


cdef inline const Span* strings_of(const Tensor* tensor) except NULL nogil:
    if tensor.dtype != STRING:
        fail("an input that must hold strings has another dtype")
    return <Span*>tensor.data


cdef inline Span scalar_string(const Tensor* tensor) noexcept nogil:
    return (<Span*>tensor.data)[0]


cdef inline int require_scalar_string(const Tensor* tensor) except -1 nogil:
    if tensor.dtype != STRING or tensor.shape.rank != 0:
        fail("the separator must be a string scalar")
    return 0


cdef inline int64_t total_length(const Span* strings, int64_t count) noexcept nogil:
    cdef int64_t i, total = 0
    for i in range(count):
        total += strings[i].length
    return total


cdef inline char* append(char* cursor, Span text) noexcept nogil:
    if text.length:
        memcpy(cursor, text.data, text.length)
    return cursor + text.length


cdef inline char* append_paced(char* cursor, Span text) except NULL nogil:
    """It polls inside a long string. Its caller counts the short ones."""
    if text.length <= PACE:
        return append(cursor, text)
    copy_paced(cursor, text.data, text.length)
    poll_kernel()
    return cursor + text.length


cdef inline int next_piece(Span* piece, Span* rest, int64_t* work) except -1 nogil:
    """Cuts a piece off the start of `rest`. A loop over a piece is short enough to need no poll."""
    piece[0] = Span(rest.data, min(rest.length, <int64_t>PACE))
    rest.data += piece.length
    rest.length -= piece.length
    return pace(work, piece.length)


cdef inline bint is_space(char character) noexcept nogil:
    return character == 32 or 9 <= character <= 13


cdef inline Span decimal(int64_t value, char* space) noexcept nogil:
    """Written at the end of DECIMAL_BYTES of `space`."""
    cdef uint64_t rest = -<uint64_t>value if value < 0 else <uint64_t>value
    cdef char* start = space + DECIMAL_BYTES
    while True:
        start -= 1
        start[0] = <char>(48 + rest % 10)
        rest //= 10
        if rest == 0:
            break
    if value < 0:
        start -= 1
        start[0] = 45
    return Span(start, space + DECIMAL_BYTES - start)


cdef inline Span span_of(bytes text) except *:
    """The caller keeps `text` alive."""
    return Span(text, len(text))
