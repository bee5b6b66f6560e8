"""Between NumPy arrays and tensors. Everything here needs the GIL."""

from tailrace._core.runtime.arena cimport Arena
from tailrace._core.runtime.tensor cimport Shape, Tensor

cdef enum Ownership:
    BORROW  # the caller keeps the returned array alive for as long as the tensor
    COPY
    ADOPT  # nothing else will change the array, so a large one is kept and not copied

# Fills the empty `tensor`. Returns the array that a borrowing tensor points into.
cdef object tensor_from_array(Tensor* tensor, object value, Arena* arena, Ownership ownership)
cdef object copy_to_array(const Tensor* tensor)
cdef int copy_into(object target, const Tensor* tensor) except -1  # an array of the same dtype and shape
# Read-only. Shares the data of feeds and constants, which `keeper` keeps alive, and of adopted arrays.
cdef object view_as_array(const Tensor* tensor, object keeper)
cdef bint is_adopted(const Tensor* tensor) noexcept nogil
# Fills the empty `target` with a reference, from another arena, to the array that `source` has adopted.
cdef int readopt(Tensor* target, Arena* arena, const Tensor* source) except -1 with gil
cdef object tensor_spec(const Tensor* tensor)
cdef object numpy_dtype_of(int dtype)
cdef int dtype_code_of(object dtype) except -1


cdef class Tensors:
    cdef Arena arena
    cdef Tensor* items
    cdef list arrays

    cdef object prepare(self, int index, int dtype, const Shape* shape)
