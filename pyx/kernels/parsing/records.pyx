"""Finds where the records of a CSV file end, so that it can be parsed a block at a time."""

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.string cimport memchr

import numpy as np

cnp.import_array()


cdef int64_t find_ends(const char* text, int64_t size, char separator, int64_t* ends) noexcept nogil:
    """A quote opens only at a cell's start. After one that closes, the next opens again, which is how "" works."""
    cdef int64_t at = 0, count = 0, closed = -2
    cdef const char* quote
    while at < size:
        if text[at] == b"\n":
            ends[count] = at + 1
            count += 1
        elif text[at] == b'"' and (at == 0 or at == closed + 1 or text[at - 1] in (separator, b"\n")):
            quote = <const char*>memchr(text + at + 1, b'"', size - at - 1)
            if quote == NULL:
                break
            at = closed = quote - text
        at += 1
    return count


def record_ends(bytes text not None, int separator):
    """The place after each line feed that is outside quotes."""
    cdef cnp.ndarray ends = np.empty(text.count(b"\n"), np.int64)
    cdef const char* start = text
    cdef int64_t* first = <int64_t*>cnp.PyArray_DATA(ends)
    cdef int64_t count, size = len(text)
    with nogil:
        count = find_ends(start, size, separator, first)
    return ends[:count]
