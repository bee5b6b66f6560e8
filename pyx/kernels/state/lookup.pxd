"""The base of kernels that use a table."""

from libc.stdint cimport int64_t

from tailrace._core.parts.resources cimport ResourceManager
from tailrace._core.parts.table cimport Table
from tailrace._core.runtime.kernel cimport Call, Kernel
from tailrace._core.runtime.tensor cimport Tensor


cdef struct Target:
    Table* table
    Table* reserved  # or NULL
    bint static
    bint replaced  # by the host, whose keys the graph's initialiser must leave alone
    const Tensor* keys  # the op's, as the table holds them; or NULL
    int item_dtype
    int64_t key_length

cdef class TableKernel(Kernel):
    cdef ResourceManager resources
    cdef int table_input  # 0, or 1 for an op that takes its keys first

    cdef int apply(self, Call* call, Target target) except -1 nogil

cdef int require_filled(Target target) except -1 nogil
