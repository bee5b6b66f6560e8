"""Stops a call that is cancelled, out of time or interrupted."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals

from tailrace._core.runtime.platform cimport tr_exchange, tr_fetch_add, tr_load, tr_nanoseconds

import threading
from contextvars import ContextVar

from tailrace.errors import CancelledError, InvalidArgumentError, LimitError


cdef extern from *:
    """
    #if defined(_MSC_VER)
    static __declspec(thread) void *tr_kernel_watch;
    #else
    static __thread void *tr_kernel_watch;
    #endif
    """
    void* tr_kernel_watch

cdef int64_t SIGNAL_INTERVAL = 100_000_000
cdef int64_t NEVER = (1LL << 62)
cdef object CURRENT = ContextVar("tailrace_deadline", default=None)  # not a thread-local, which greenlets would share


cdef int64_t to_nanoseconds(seconds) except -1:
    return max(int(min(float(seconds), 1e9) * 1e9), 1)


cdef int check_timeout(timeout) except -1:
    is_number = type(timeout) is float or (hasattr(timeout, "__float__") and getattr(timeout, "ndim", 0) == 0)
    if not is_number or isinstance(timeout, (bool, str, bytes)) or not timeout >= 0:
        raise InvalidArgumentError(f"timeout must be a number of seconds or None, but is {timeout!r}")
    return 0


cdef class Cancellation:
    """Stops the calls that were given it as `cancel=`, and any later one at once."""

    def cancel(self):
        """Any thread may call this. It cannot be undone."""
        tr_exchange(&self.flag, 1)

    @property
    def cancelled(self):
        return tr_load(&self.flag) != 0

    def __repr__(self):
        return f"<tailrace.Cancellation{' (cancelled)' if self.cancelled else ''}>"


cdef class Canceller:
    """What reaches all the calls of a model."""

    def __init__(self, max_seconds=None):
        if max_seconds is not None:
            self.allowed = to_nanoseconds(max_seconds)

    def cancel(self):
        """Stop the calls that have started. Later ones are not affected."""
        tr_fetch_add(&self.cancellations, 1)

    def start_call(self, timeout=None, cancel=None):
        """The Deadline of a call that starts now."""
        cdef Deadline deadline = Deadline.__new__(Deadline)
        cdef int64_t allowed = self.allowed
        if timeout is not None:
            check_timeout(timeout)
            allowed = min(to_nanoseconds(min(timeout, 1e9)), self.allowed or NEVER)
        deadline.canceller = self
        watch_start(&deadline.watch, self, allowed)
        if cancel is not None:
            if not isinstance(cancel, Cancellation):
                raise InvalidArgumentError(f"cancel must be a tailrace.Cancellation, but is {type(cancel).__name__}")
            deadline.cancellation = cancel
            deadline.watch.cancelled = &deadline.cancellation.flag
            watch_check(&deadline.watch)
        return deadline


@cython.final
@cython.no_gc
cdef class Deadline:
    """When one call must stop. Inside `with deadline:`, it is what poll_call asks."""

    def __enter__(self):
        if self.tokens is None:
            self.tokens = []
        self.tokens.append(CURRENT.set(self))

    def __exit__(self, *_):
        CURRENT.reset(self.tokens.pop())


cdef Deadline current_deadline():
    cdef Deadline deadline = CURRENT.get()
    if deadline is None or not deadline.tokens:  # a task that a registered op started may outlive the call
        return None
    return deadline


def poll_call():
    """Raise if this thread's call is cancelled or out of time. Outside a call, do nothing."""
    cdef Deadline deadline = current_deadline()
    if deadline is not None:
        watch_check(&deadline.watch)


cdef void watch_start(Watch* watch, Canceller canceller, int64_t allowed) noexcept:
    watch.cancellations = &canceller.cancellations
    watch.cancellations_at_start = tr_load(watch.cancellations)
    watch.allowed = allowed
    watch.started = tr_nanoseconds() if allowed else 0
    watch.next_signal_check = 0
    watch.cancelled = NULL
    watch.cut_short = False


cdef inline bint is_cancelled(Watch* watch) noexcept nogil:
    if watch.cancelled != NULL and tr_load(watch.cancelled):
        return True
    return watch.cancellations != NULL and tr_load(watch.cancellations) != watch.cancellations_at_start


cdef inline bint is_late(const Watch* watch) noexcept nogil:
    return watch.allowed != 0 and tr_nanoseconds() - watch.started >= watch.allowed


cdef int watch_check(Watch* watch) except -1 nogil:
    if is_cancelled(watch):
        with gil:
            raise CancelledError("the call was cancelled")
    if is_late(watch):
        with gil:
            raise LimitError(f"the call took more than its limit of {watch.allowed / 1e9:g} seconds")
    return 0


cdef int check_signals(Watch* watch) except -1 with gil:
    cdef Watch* asked = kernel_watch()
    if threading.current_thread() is not threading.main_thread():
        watch.next_signal_check = NEVER  # only the main thread runs handlers, so the others can leave the GIL alone
    set_kernel_watch(NULL)  # a handler may plan and call a model
    PyErr_CheckSignals()
    set_kernel_watch(asked)
    return 0


cdef int watch_poll(Watch* watch) except -1 nogil:
    cdef int64_t now = tr_nanoseconds()
    watch_check(watch)
    if watch.next_signal_check == 0:
        watch.next_signal_check = now + SIGNAL_INTERVAL
    elif watch.next_signal_check <= now:
        watch.next_signal_check = now + SIGNAL_INTERVAL
        check_signals(watch)
    return 0


cdef Watch* kernel_watch() noexcept nogil:
    return <Watch*>tr_kernel_watch


cdef void set_kernel_watch(Watch* watch) noexcept nogil:
    global tr_kernel_watch
    tr_kernel_watch = watch


cdef bint should_stop() noexcept nogil:
    cdef Watch* watch = kernel_watch()
    if watch == NULL or not (is_cancelled(watch) or is_late(watch)):
        return False
    tr_exchange(&watch.cut_short, True)
    return True


cdef int poll_kernel() except -1 nogil:
    cdef Watch* watch = kernel_watch()
    if watch != NULL:
        watch_check(watch)
    return 0
