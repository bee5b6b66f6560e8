"""The hash tables that one call sees before those of its graph: replacements, and anonymous tables."""

cimport cython
from libc.stdint cimport int64_t

from tailrace._core.parts.resources cimport HandleMap, Resource, ResourceManager
from tailrace._core.runtime.kernel cimport Call
from tailrace._core.runtime.tensor cimport Tensor


cdef struct StepCall:  # what the Call that the executor gives a kernel is the start of
    Call call
    void* tables  # a CallTables


@cython.final
cdef class CallTables:
    cdef object owner  # the model's Tables
    cdef ResourceManager resources
    cdef HandleMap overlay  # the manager's when the call started, or None
    cdef HandleMap made  # by this call, or None
    cdef int64_t allowance  # how many more it may make; below 0, a sweep is due

    cdef void start(self) noexcept
    cdef void* get(self, int64_t handle) noexcept nogil  # a Resource, or NULL
    cdef int add(self, Resource table) except -1
    cdef int sweep(self, const Tensor* slots, int count) except -1 with gil
    cdef int finish(self) except -1
