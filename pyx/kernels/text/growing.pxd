"""Results whose size is not known ahead, in a step's scratch memory."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from tailrace._core.runtime.kernel cimport Call, new_vector, scratch, set_int
from tailrace._core.runtime.pacing cimport PACE, copy_paced, pace_at
from tailrace._core.runtime.tensor cimport STRING, Span
from tailrace._core.runtime.watch cimport poll_kernel


cdef struct Growing:
    Call* call
    char* data
    int64_t size  # in bytes
    int64_t capacity

cdef struct Token:
    Span text
    int64_t begin
    int64_t end


cdef inline Growing growing(Call* call) noexcept nogil:
    return Growing(call, NULL, 0, 0)


cdef inline int enlarge(Growing* buffer, int64_t more) except -1 nogil:
    buffer.capacity = 2 * (buffer.size + more) + 1024
    cdef char* data = <char*>scratch(buffer.call, buffer.capacity, 1)
    if buffer.size:
        copy_paced(data, buffer.data, buffer.size)
        poll_kernel()
    buffer.data = data
    return 0


cdef inline char* extend(Growing* buffer, int64_t more) except NULL nogil:
    """The place of `more` new bytes. What was there may have moved."""
    if buffer.size + more >= buffer.capacity:
        enlarge(buffer, more)
    buffer.size += more
    return buffer.data + buffer.size - more


cdef inline int write(Growing* buffer, const char* source, int64_t length) except -1 nogil:
    if length > PACE:
        copy_paced(extend(buffer, length), source, length)
        poll_kernel()
    elif length:
        memcpy(extend(buffer, length), source, length)
    return 0


cdef inline int place_strings(Span* strings, int64_t count, const Growing* buffer) except -1 nogil:
    """Points strings that have only their lengths at their bytes, which were written in order."""
    cdef int64_t i, offset = 0
    for i in range(count):
        pace_at(i)
        strings[i].data = buffer.data + offset
        offset += strings[i].length
    return 0


cdef inline int64_t token_count(const Growing* tokens) noexcept nogil:
    return tokens.size // <int64_t>sizeof(Token)


cdef inline int add_token(Growing* tokens, const char* text, int64_t begin, int64_t end) except -1 nogil:
    (<Token*>extend(tokens, sizeof(Token)))[0] = Token(Span(text + begin, end - begin), begin, end)
    return 0


cdef inline int output_tokens(const Growing* tokens, int first_offset, int offset_dtype) except -1 nogil:
    """The strings are output 0, their begins output `first_offset`, and their ends the next."""
    cdef Call* call = tokens.call
    cdef const Token* items = <Token*>tokens.data
    cdef int64_t i, count = token_count(tokens)
    cdef Span* strings = <Span*>new_vector(call, 0, STRING, count)
    new_vector(call, first_offset, offset_dtype, count)
    new_vector(call, first_offset + 1, offset_dtype, count)
    for i in range(count):
        pace_at(i)
        strings[i] = items[i].text
        set_int(call.outputs[first_offset], i, items[i].begin)
        set_int(call.outputs[first_offset + 1], i, items[i].end)
    return 0
