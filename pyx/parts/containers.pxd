"""As boundary.pxd, for tensors that may hold variants. In Python those are object arrays of Containers."""

from tailrace._core.parts.sequence cimport Sequence
from tailrace._core.runtime.arena cimport Arena
from tailrace._core.runtime.boundary cimport Ownership
from tailrace._core.runtime.tensor cimport Tensor


cdef class Container:
    cdef Arena arena
    cdef Tensor holder
    cdef Sequence* sequence
    cdef readonly object id

    cdef Sequence* opened(self) except NULL
    cdef object put(self, object index, object value)

cdef object import_tensor(Tensor* tensor, object value, Arena* arena, Ownership ownership)
cdef object export_tensor(const Tensor* tensor)
