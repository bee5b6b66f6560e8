"""What one running call of a program holds."""

cimport cython
from libc.stdint cimport uint64_t

from tailrace._core.parts.context cimport ExecutionContext
from tailrace._core.runtime.boundary cimport Tensors
from tailrace._core.runtime.call_tables cimport CallTables, StepCall
from tailrace._core.runtime.recorder cimport Recorder
from tailrace._core.runtime.tensor cimport Tensor
from tailrace._core.runtime.watch cimport Deadline


@cython.final
cdef class CallState:
    cdef Tensor* slots  # the constants lie below it, at negative indices
    cdef int slot_count
    cdef Tensor* memory
    cdef Tensor** operands  # each step's pointers to its slots
    cdef StepCall step
    cdef int position  # of the step that is running
    cdef uint64_t host_fpu_mode
    cdef object weights, functions
    cdef ExecutionContext context
    cdef bint context_shown  # to a registered op
    cdef CallTables tables
    # These last for one call.
    cdef list keeper  # the arrays that slots borrow
    cdef Deadline deadline
    cdef Recorder recorder  # or None

    cdef int lay_out(self, Tensors constants, int slot_count, list operands) except -1
    cdef int renew_context(self) except -1
    cdef void release_scratch(self) noexcept nogil
    cdef int clear(self) except -1

cdef void* zeroed(size_t count, size_t size) except NULL  # to be freed by PyMem_Free
