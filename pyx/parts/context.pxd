"""The loop frames that a call is in. The stack belongs to one thread at a time, and needs no GIL."""

from cpython.object cimport PyObject
from libc.stdint cimport int64_t


cdef struct ContextFrame:
    int64_t id
    PyObject* name  # a str that outlives the frame
    int64_t iteration

cdef struct ContextStack:
    ContextFrame* frames  # from the root, which is always there
    int depth
    int capacity
    int64_t last_id

cdef int context_enter(ContextStack* stack, PyObject* name) except -1 nogil
cdef int context_exit(ContextStack* stack) except -1 nogil
cdef void context_reset(ContextStack* stack) noexcept nogil


cdef inline void context_advance(ContextStack* stack) noexcept nogil:
    stack.last_id += 1
    stack.frames[stack.depth - 1].id = stack.last_id
    stack.frames[stack.depth - 1].iteration += 1


cdef class ExecutionContext:
    cdef ContextStack stack
    cdef list names  # keeps the names of frames that were entered from Python
    cdef readonly object weight_map, tensor_array_map, tensor_list_map, function_map

    cdef ExecutionContext snapshot(self)
