"""A lock for many readers or one writer, in one word that starts as 0. Whoever must wait for it sleeps.

Waiting in a step's kernel raises once the call must stop.
"""

from libc.stdint cimport int64_t

from tailrace._core.runtime.platform cimport tr_fetch_add


cdef enum:
    WRITER = 1 << 30  # the bits below it count readers, and those above it waiters

cdef int wait_to_read(int64_t* lock) except -1 nogil
cdef int start_writing(int64_t* lock) except -1 nogil


cdef inline void stop_writing(int64_t* lock) noexcept nogil:
    tr_fetch_add(lock, -WRITER)


cdef inline int start_reading(int64_t* lock) except -1 nogil:
    if tr_fetch_add(lock, 1) & WRITER:
        wait_to_read(lock)
    return 0


cdef inline void stop_reading(int64_t* lock) noexcept nogil:
    tr_fetch_add(lock, -1)
