"""Times the steps of one call."""

from libc.stdint cimport int64_t

from tailrace._core.runtime.kernel cimport Call


cdef struct Sample:
    int64_t calls
    int64_t start
    int64_t nanoseconds
    int64_t flops
    int64_t bytes
    bint in_python

cdef class Recorder:
    cdef Sample* recorded
    cdef list steps
    cdef dict specs
    cdef int64_t origin  # moves on by the time that recording takes
    cdef int64_t resumed

    cdef int start(self, list steps) except -1
    cdef int record(self, int position, Call* call, bint in_python) except -1 nogil
