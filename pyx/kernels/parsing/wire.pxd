"""Protobuf's wire format, one field at a time."""

from libc.stdint cimport uint8_t, uint64_t

from tailrace._core.runtime.tensor cimport Span, fail

cdef enum:  # wire types
    VARINT = 0
    FIXED64 = 1
    DELIMITED = 2
    FIXED32 = 5

cdef struct Field:
    uint64_t tag
    uint64_t number  # of a varint
    Span body  # of any other


cdef inline int read_varint(Span* rest, uint64_t* number) except -1 nogil:
    cdef int i
    number[0] = 0
    for i in range(min(rest.length, 10)):
        number[0] |= <uint64_t>(rest.data[i] & 0x7f) << 7 * i
        if <uint8_t>rest.data[i] < 0x80:
            rest.data, rest.length = rest.data + i + 1, rest.length - i - 1
            return 0
    return malformed()


cdef inline int malformed() except -1 nogil:
    return fail("an input is not a serialised message of the right type, or is cut short")


cdef inline int next_field(Span* rest, Field* field) except -1 nogil:
    """0 at the end of the message."""
    if rest.length == 0:
        return 0
    read_varint(rest, &field.tag)
    cdef int wire = field.tag & 7
    cdef uint64_t size = 8 if wire == FIXED64 else 4
    if wire == VARINT:
        read_varint(rest, &field.number)
        return 1
    if wire == DELIMITED:
        read_varint(rest, &size)
    if wire not in (FIXED64, DELIMITED, FIXED32) or size > <uint64_t>rest.length:
        malformed()
    field.body = Span(rest.data, size)
    rest.data, rest.length = rest.data + size, rest.length - size
    return 1


cdef inline bint is_message(const Field* field, int number) noexcept nogil:
    return field.tag == <uint64_t>(number << 3 | DELIMITED)
