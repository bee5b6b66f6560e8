"""What string kernels share."""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcmp, memcpy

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


cdef inline bint same_text(Span a, Span b) noexcept nogil:
    return a.length == b.length and (a.length == 0 or memcmp(a.data, b.data, a.length) == 0)


cdef inline char* append(char* cursor, Span text) noexcept nogil:
    """A short string goes as pieces that may overlap, since a call of memcpy would cost more."""
    cdef int64_t last = text.length - 1
    if text.length > 16:
        memcpy(cursor, text.data, text.length)
    elif text.length >= 8:
        memcpy(cursor, text.data, 8)
        memcpy(cursor + last - 7, text.data + last - 7, 8)
    elif text.length >= 4:
        memcpy(cursor, text.data, 4)
        memcpy(cursor + last - 3, text.data + last - 3, 4)
    elif text.length:
        cursor[0], cursor[last >> 1], cursor[last] = text.data[0], text.data[last >> 1], text.data[last]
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


cdef inline bint is_ascii(const Span* strings, int64_t count) noexcept nogil:
    """Without zero bytes, too. For hosts."""
    cdef int64_t i, j
    cdef char bits = 0
    for i in range(count):
        for j in range(strings[i].length):
            bits |= strings[i].data[j] | (strings[i].data[j] - 1)
    return not bits & 0x80


cdef inline char* write_digits(uint64_t number, char* end) noexcept nogil:
    """Backwards from `end`, two at a time. Gives the first."""
    cdef unsigned pair
    while True:
        pair = number % 100
        number //= 100
        end -= 2
        end[0], end[1] = <char>(48 + pair // 10), <char>(48 + pair % 10)
        if number == 0:
            return end + (pair < 10)


cdef inline Span decimal(int64_t value, char* space) noexcept nogil:
    """Written at the end of DECIMAL_BYTES of `space`."""
    cdef char* start = write_digits(-<uint64_t>value if value < 0 else <uint64_t>value, space + DECIMAL_BYTES)
    if value < 0:
        start -= 1
        start[0] = 45
    return Span(start, space + DECIMAL_BYTES - start)


cdef inline Span span_of(bytes text) except *:
    """The caller keeps `text` alive."""
    return Span(text, len(text))
