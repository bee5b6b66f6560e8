"""Stops a call that is cancelled, out of time or interrupted."""

from libc.stdint cimport int64_t


cdef struct Watch:
    int64_t* cancellations  # of the model
    int64_t cancellations_at_start
    int64_t started
    int64_t allowed  # nanoseconds, or 0 for any time
    int64_t next_signal_check
    int64_t* cancelled  # the flag of the caller's Cancellation, or NULL
    int64_t cut_short  # should_stop has said yes, so the running kernel's outputs are worthless

cdef class Canceller:
    cdef int64_t cancellations
    cdef int64_t allowed

cdef class Cancellation:
    cdef int64_t flag
    cdef object __weakref__

cdef class Deadline:
    cdef Watch watch
    cdef Canceller canceller  # these two own what `watch` points to
    cdef Cancellation cancellation
    cdef list tokens  # one for each `with` that it is in

cdef void watch_start(Watch* watch, Canceller canceller, int64_t allowed) noexcept
cdef int watch_poll(Watch* watch) except -1 nogil  # raises if the call must stop; also runs signal handlers
cdef int watch_check(Watch* watch) except -1 nogil  # the same without handlers, and without the clock if it can
cdef Deadline current_deadline()  # of the innermost `with` in this thread, or None

# For a kernel or a worker thread, between tiles: it reads the clock. After a yes, the kernel may return at once and
# leave its outputs unwritten, since the executor raises and drops them. It must then not seal or store them itself.
# Anywhere but in a step's kernel, as while planning, the answer is no.
cdef bint should_stop() noexcept nogil
cdef int poll_kernel() except -1 nogil  # raises where should_stop says yes; not for worker threads

# The watch that should_stop asks on this thread, or NULL. Only the executor and the pool set it.
cdef Watch* kernel_watch() noexcept nogil
cdef void set_kernel_watch(Watch* watch) noexcept nogil
