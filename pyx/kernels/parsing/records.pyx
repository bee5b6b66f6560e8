"""Finds where the records of a CSV file end, so that it can be parsed a block at a time."""

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.string cimport memchr

import numpy as np

cnp.import_array()


cdef int64_t find(const char* text, int64_t start, int64_t stop, char wanted) noexcept nogil:
    """`stop` if there is none."""
    cdef const char* found = <const char*>memchr(text + start, wanted, stop - start)
    return stop if found == NULL else found - text


cdef int64_t find_ends(const char* text, int64_t size, char separator, int64_t* ends) noexcept nogil:
    """A quote opens only at a cell's start. After one that closes, the next opens again, which is how "" works."""
    cdef int64_t quote, at = 0, count = 0, closed = -2
    while at < size:
        quote = find(text, at, size, b'"')
        at = find(text, at, quote, b"\n")
        while at < quote:
            ends[count] = at + 1
            count += 1
            at = find(text, at + 1, quote, b"\n")
        if at < size and (at == 0 or at == closed + 1 or text[at - 1] in (separator, b"\n")):
            at = closed = find(text, at + 1, size, b'"')
        at += 1
    return count


def count_lines(bytes text not None):
    """As `text.count(b"\\n")`, but without the GIL, which the thread that calls the model is waiting for."""
    cdef const char* start = text
    cdef int64_t at, count = 0, size = len(text)
    with nogil:
        at = find(start, 0, size, b"\n")
        while at < size:
            count += 1
            at = find(start, at + 1, size, b"\n")
    return count


def record_ends(bytes text not None, int separator):
    """The place after each line feed that is outside quotes."""
    cdef cnp.ndarray ends = np.empty(count_lines(text), np.int64)
    cdef const char* start = text
    cdef int64_t* first = <int64_t*>cnp.PyArray_DATA(ends)
    cdef int64_t count, size = len(text)
    with nogil:
        count = find_ends(start, size, separator, first)
    return ends[:count]
