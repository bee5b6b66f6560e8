"""The one validator of sparse tensors."""

from tailrace._core.runtime.tensor cimport Tensor


# Checks that the three fit together, and that the indices on the first `bounded` axes are in range.
# `values` may be NULL.
cdef int check_sparse(const Tensor* indices, const Tensor* values, const Tensor* shape, int bounded) except -1 nogil
