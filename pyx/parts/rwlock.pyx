"""Waiters take naps that grow to a millisecond. Nobody wakes them, so the lock needs no memory and survives a fork.

A sleeper would miss the short gaps between writes. So it counts itself in the word, and a new writer lets it go first.
"""

from tailrace._core.runtime.platform cimport tr_load, tr_pause, tr_replace
from tailrace._core.runtime.watch cimport poll_kernel


cdef extern from * nogil:
    """
    #if defined(_WIN32)
    static void tr_nap(long microseconds) { Sleep((microseconds + 999) / 1000); }
    #else
    static void tr_nap(long microseconds) {
        struct timespec time = {0, microseconds * 1000};
        nanosleep(&time, NULL);
    }
    #endif
    """
    void tr_nap(long microseconds)

cdef enum:
    READERS = WRITER - 1
    QUICK_TRIES = 200  # a few microseconds, in which a small write ends
    NAP_GROWTH = 20  # microseconds
    LONGEST_NAP = 1000

cdef int64_t WAITER = 1LL << 32


cdef int back_off(int64_t* tries) except -1 nogil:
    tries[0] += 1
    if tries[0] <= QUICK_TRIES:
        tr_pause()
        return 0
    tr_nap(min((tries[0] - QUICK_TRIES) * NAP_GROWTH, <int64_t>LONGEST_NAP))
    return poll_kernel()


cdef int take_turn(int64_t* lock, int64_t claim) except -1 nogil:
    """Add `claim` to the word at a moment when it has no writer."""
    cdef int64_t state, tries = 0
    tr_fetch_add(lock, WAITER)
    try:
        while True:
            state = tr_load(lock)
            if state & WRITER:
                back_off(&tries)
            elif tr_replace(lock, state, state + claim):
                return 0
    finally:
        tr_fetch_add(lock, -WAITER)


cdef int wait_to_read(int64_t* lock) except -1 nogil:
    stop_reading(lock)
    return take_turn(lock, 1)


cdef int start_writing(int64_t* lock) except -1 nogil:
    cdef int64_t tries = 0
    cdef bint is_alone = False
    if tr_replace(lock, 0, WRITER):
        return 0
    while tr_load(lock) >= WAITER:
        back_off(&tries)
    take_turn(lock, WRITER)
    tries = 0
    try:
        while tr_load(lock) & READERS:
            back_off(&tries)
        is_alone = True
    finally:
        if not is_alone:
            stop_writing(lock)
    return 0
