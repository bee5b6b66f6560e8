"""The one kind of variant: a sequence of tensors, which serves as a list, an array, an optional or a ragged tensor.

All but an ARRAY are values, and change only while nothing else refers to them. No sequence holds an ARRAY, so there
are no cycles. A partial shape has -1 for an unknown dimension or rank. Functions that take an empty tensor fill it,
and its owner releases it even if they fail.
"""

from libc.stdint cimport int64_t

from tailrace._core.runtime.arena cimport Arena, Buffer
from tailrace._core.runtime.tensor cimport Shape, Tensor, Variant

cdef enum:
    LIST, ARRAY, OPTIONAL, RAGGED

cdef struct Rules:  # of an ARRAY
    bint dynamic_size
    bint clear_after_read
    bint identical_shapes
    bint closed

cdef struct Sequence:
    Variant variant
    Buffer* home  # holds this struct
    Buffer* storage  # holds the items, or is NULL
    Tensor* items  # DEAD where none is set
    int64_t size
    int64_t capacity
    int64_t max_size  # -1 for any
    int dtype  # DEAD for any
    int depth
    Rules rules
    Shape element_shape  # partial

cdef int merge_shapes(Shape* target, const Shape* other) except -1 nogil
cdef int shape_from_python(Shape* target, object shape) except -1

# A tensor of variants that are all NULL, to be filled by sequence_at.
cdef Variant** variants_new(Tensor* holder, Arena* arena, const Shape* shape) except NULL nogil
cdef Sequence* sequence_at(Variant** cell, Arena* arena, int kind, int dtype) except NULL nogil
cdef Sequence* sequence_new(Tensor* holder, Arena* arena, int kind, int dtype) except NULL nogil
cdef Sequence* sequence_copy(Tensor* holder, Arena* arena, const Sequence* source) except NULL nogil
cdef Sequence* sequence_in(const Variant* variant, int kind) except NULL nogil
cdef Sequence* sequence_of(const Tensor* holder, int kind) except NULL nogil
# Copies that share no memory with their source.
cdef int tensor_clone(Tensor* target, Arena* arena, const Tensor* source) except -1 nogil
cdef int sequence_assign(Sequence* target, const Sequence* source) except -1 nogil

cdef int sequence_resize(Sequence* sequence, int64_t size) except -1 nogil
cdef void sequence_close(Sequence* sequence) noexcept nogil
cdef int sequence_write(Sequence* sequence, int64_t index, const Tensor* value) except -1 nogil
cdef int sequence_append(Sequence* sequence, const Tensor* value) except -1 nogil
# An item that is not set reads as zeros. `hint` is a partial shape that helps to say of which shape.
cdef int sequence_read(Tensor* target, Arena* arena, Sequence* sequence, int64_t index, Shape hint) except -1 nogil
# NULL for `indices` stands for 0, 1, 2 and so on.
cdef int sequence_gather(
    Tensor* target, Arena* arena, Sequence* sequence, const int64_t* indices, int64_t count, Shape hint
) except -1 nogil
cdef int sequence_scatter(Sequence* sequence, const int64_t* indices, int64_t count, const Tensor* rows) except -1 nogil
cdef int sequence_split(Sequence* sequence, const int64_t* lengths, int64_t count, const Tensor* rows) except -1 nogil
# `hint` is the shape without its first axis. `lengths` comes with those of the unset items, or -1, and gets them all.
cdef int sequence_concat(Tensor* target, Arena* arena, Sequence* sequence, int64_t* lengths, Shape hint) except -1 nogil


cdef inline Shape without_first_axis(const Shape* shape) noexcept nogil:
    cdef Shape rest
    cdef int axis
    rest.rank = shape.rank - 1 if shape.rank > 0 else -1
    for axis in range(rest.rank):
        rest.dims[axis] = shape.dims[axis + 1]
    return rest
