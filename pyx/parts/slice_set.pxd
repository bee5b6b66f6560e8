"""Boxes of one tensor that do not overlap, and the assembly of any box from them.

A box is `rank` starts followed by `rank` stops. Queries may run at once, but not while a slice is being registered.
"""

from libc.stdint cimport int64_t


cdef struct Piece:
    int rank
    int64_t number  # in the order of registration
    const char* data  # borrowed, or NULL
    int64_t* box
    int64_t* strides  # in bytes

cdef struct SliceSet:
    int rank
    int isa
    int64_t item_bytes
    int64_t count
    int64_t sorted  # so many pieces are in order, in groups that have a bounding box each
    Piece** pieces
    int64_t* group_boxes

# The pieces that share elements with the box, of which the first `most` are stored.
cdef int64_t slices_find(const SliceSet* slices, const int64_t* box, Piece** found, int64_t most) noexcept nogil
# Fills the row-major `target`. Returns 0 with nothing written if pieces with data do not cover the box.
cdef int slices_query(const SliceSet* slices, const int64_t* box, char* target) except -1 nogil


cdef class TensorSlice:
    cdef readonly tuple extents


cdef class TensorSliceSet:
    cdef SliceSet slices
    cdef list entries  # (slice, tag, data) by number
    cdef readonly tuple shape
    cdef readonly object dtype

    cdef object place(self, object spec, int64_t* box)
    cdef list cover(self, const int64_t* box)
