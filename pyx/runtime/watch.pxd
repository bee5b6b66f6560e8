"""Stops a call that is cancelled, out of time or interrupted."""

from libc.stdint cimport int64_t


cdef struct Watch:
    int64_t* cancellations
    int64_t cancellations_at_start
    int64_t started
    int64_t allowed  # nanoseconds, or 0 for any time
    int64_t next_signal_check

cdef class Canceller:
    cdef int64_t cancellations

cdef void watch_start(Watch* watch, Canceller canceller, int64_t allowed) noexcept
cdef int watch_poll(Watch* watch) except -1 nogil
