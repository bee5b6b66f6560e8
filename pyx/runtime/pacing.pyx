"""The long copy that pacing.pxd declares."""

from libc.string cimport memcpy


cdef int copy_paced(char* target, const char* source, int64_t size) except -1 nogil:
    cdef int64_t done = 0
    while size - done > PIECE:
        memcpy(target + done, source + done, PIECE)
        done += PIECE
        poll_kernel()
    if size:
        memcpy(target + done, source + done, size - done)
    return 0
