"""What outlives a call, and is known to a graph by its handle: tables and variables."""

from libc.stdint cimport int64_t

from tailrace._core.runtime.tensor cimport Tensor

cdef enum:
    TABLE = 1
    VARIABLE = 2

cdef struct Directory


cdef class Resource:
    cdef readonly int64_t handle  # no two in a process have the same
    cdef int kind

cdef class ResourceManager:
    cdef int64_t directory  # a Directory*, read atomically
    cdef dict resources  # by handle; it only grows, since a call may be using any of them
    cdef dict tables  # by handle
    cdef dict handles  # of tables, by name

    cdef int enrol(self, Resource resource) except -1
    # The Resource of this kind that the tensor holds the handle of. It lives as long as the manager.
    cdef void* find(self, const Tensor* handle, int kind) except NULL nogil
