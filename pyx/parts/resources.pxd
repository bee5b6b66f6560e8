"""What outlives a call, and is known to a graph by its handle: tables and variables."""

from libc.stdint cimport int64_t

from tailrace._core.runtime.tensor cimport RESOURCE, Tensor

cdef enum:
    TABLE = 1
    VARIABLE = 2

cdef struct Directory


cdef class Resource:
    cdef readonly int64_t handle  # no two in a process have the same
    cdef int kind

cdef class HandleMap:
    cdef int64_t directory  # a Directory*, read atomically
    cdef dict resources  # by handle; it only grows, since a call may be using any of them

    @staticmethod
    cdef HandleMap of(dict resources)
    cdef int bind(self, int64_t handle, Resource resource) except -1
    cdef void* get(self, int64_t handle) noexcept nogil  # a Resource, or NULL

cdef class ResourceManager(HandleMap):
    cdef dict tables  # by handle
    cdef dict handles  # of tables, by name
    cdef dict declared  # a list of the graph's tables for each name
    cdef dict replacements  # the host's table for some of those names
    cdef dict stored  # anonymous tables that a variable holds, by handle
    cdef object anonymous  # all of them by handle, weakly
    # The replacements and the stored tables, or None. It is made anew for each change, and a call keeps the one that
    # it started with. So a table that drops out is freed when the last such call ends.
    cdef HandleMap overlay

    cdef int renew_overlay(self) except -1
    cdef int enrol(self, Resource resource) except -1
    # The Resource of this kind that the tensor holds the handle of. It lives as long as the manager.
    cdef void* find(self, const Tensor* handle, int kind) except NULL nogil


cdef inline int64_t handle_in(const Tensor* tensor) noexcept nogil:
    """0, which no resource has, if the tensor is not one handle."""
    if tensor.dtype != RESOURCE or tensor.size != 1:
        return 0
    return (<int64_t*>tensor.data)[0]
