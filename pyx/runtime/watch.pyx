"""Stops a call that is cancelled, out of time or interrupted."""

from cpython.exc cimport PyErr_CheckSignals

from tailrace._core.runtime.platform cimport tr_fetch_add, tr_load, tr_nanoseconds

import threading

from tailrace.errors import CancelledError, LimitError

cdef int64_t SIGNAL_INTERVAL = 100_000_000
cdef int64_t NEVER = (1LL << 62)


cdef class Canceller:
    def cancel(self):
        """Stop the calls that have started. Later ones are not affected."""
        tr_fetch_add(&self.cancellations, 1)


cdef void watch_start(Watch* watch, Canceller canceller, int64_t allowed) noexcept:
    watch.cancellations = &canceller.cancellations
    watch.cancellations_at_start = tr_load(watch.cancellations)
    watch.allowed, watch.started, watch.next_signal_check = allowed, tr_nanoseconds() if allowed else 0, 0


cdef int check_signals(Watch* watch) except -1 with gil:
    if threading.current_thread() is not threading.main_thread():
        watch.next_signal_check = NEVER  # only the main thread runs handlers, so the others can leave the GIL alone
    return PyErr_CheckSignals()


cdef int watch_poll(Watch* watch) except -1 nogil:
    cdef int64_t now = tr_nanoseconds()
    if tr_load(watch.cancellations) != watch.cancellations_at_start:
        with gil:
            raise CancelledError("the call was cancelled")
    if watch.allowed and now - watch.started > watch.allowed:
        with gil:
            raise LimitError(f"the call took more than its limit of {watch.allowed / 1e9:g} seconds")
    cdef bint due = 0 < watch.next_signal_check <= now
    if due or watch.next_signal_check == 0:
        watch.next_signal_check = now + SIGNAL_INTERVAL
    return check_signals(watch) if due else 0
