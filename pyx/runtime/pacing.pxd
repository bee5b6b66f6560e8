"""Lets a serial loop over many bytes end soon after its call must. Each function raises as poll_kernel does."""

from libc.stdint cimport int64_t

from tailrace._core.runtime.watch cimport poll_kernel, should_stop

cdef enum:
    PACE = 1 << 18  # bytes between two polls: a few milliseconds in the slowest loop
    PIECE = 4 << 20  # the same for a plain copy
    ITEM_BYTES = 32  # what an item costs beside its bytes

cdef int copy_paced(char* target, const char* source, int64_t size) except -1 nogil


cdef inline int pace(int64_t* work, int64_t size) except -1 nogil:
    """Count an item of `size` bytes in `work`, which starts at 0."""
    work[0] += size + ITEM_BYTES
    if work[0] >= PACE:
        work[0] = 0
        poll_kernel()
    return 0


cdef inline bint stops_at(int64_t index) noexcept nogil:
    """For a loop that cannot raise, and whose turns each cost a cache miss or more: whether to leave it now."""
    return index & 4095 == 4095 and should_stop()


cdef inline int pace_at(int64_t index) except -1 nogil:
    """For a loop whose index goes up by one."""
    if index & (PACE - 1) == PACE - 1:
        poll_kernel()
    return 0
