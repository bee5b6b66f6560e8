"""Strided copies, fills and gathers for items of any size, and the one validator of indices.

A copy is a Walk: call walk_start, then walk_axis for each axis from the outermost in, then a function that uses it up.
Nothing checks a walk: its caller has made sure that it stays inside both arrays.
"""

from libc.stdint cimport int64_t

from tailrace._core.runtime.kernel cimport Call, Kernel
from tailrace._core.runtime.tensor cimport MAX_RANK, Shape, Tensor, append_dim


cdef extern from "simd/transpose.h" nogil:
    ctypedef struct CopyAxis:
        int64_t count
        int64_t source_step
        int64_t target_step

cdef enum:
    MAX_AXES = 2 * MAX_RANK + 2  # Tile walks two for each of a tensor's

cdef struct Walk:
    int rank
    int isa
    int threads
    bint empty
    int64_t item_bytes
    CopyAxis axes[MAX_AXES]  # with steps in items

cdef struct Band:  # one tensor's share of each row in copy_bands; all in bytes
    char* target
    const char* source
    int64_t target_step
    int64_t source_step
    int64_t run

cdef class CopyKernel(Kernel):
    cdef int isa

# No item may be both read and written.
cdef void copy_strided(Walk* walk, char* target, const char* source) noexcept nogil
# Ignores the source steps. `value` is one item of 1, 2, 4, 8 or 16 bytes, or NULL for zeros.
cdef void fill_strided(Walk* walk, char* target, const char* value) noexcept nogil
cdef void fill_tensor(Tensor* tensor, const char* value, int isa, int threads) noexcept nogil
cdef void copy_bytes(char* target, const char* source, int64_t size, int isa, int threads) noexcept nogil
# Joins or splits rows, a few at a time, so that each passes through the cache once.
cdef void copy_bands(const Band* bands, int count, int64_t rows, int isa, int threads) noexcept nogil
# target[o, i] = source[o, indices[i]] for items of `run` bytes, where the source's shape is [outer, limit].
cdef void gather_runs(
    char* target, const char* source, int64_t outer, int64_t limit, const int64_t* indices, int64_t count, int64_t run,
    int isa, int threads,
) noexcept nogil

# An output of the items that the walk visits in `source`, from `offset` on; a view if they are adjacent.
# Ignores the target steps.
cdef int walk_output(
    Call* call, int index, const Tensor* source, const Shape* shape, Walk* walk, int64_t offset
) except -1 nogil
# Output 0 as a writable copy of input 0, or as that input's own memory if nothing else needs it.
cdef char* updatable_output(Call* call, int isa) except NULL nogil

# The elements of a tensor of int8, uint8, int16, int32 or int64. They last until the step ends.
cdef const int64_t* read_indices(Call* call, const Tensor* tensor) except NULL nogil
# Refuses an index outside [0, limit).
cdef int check_indices(const int64_t* indices, int64_t count, int64_t limit) except -1 nogil
cdef const int64_t* checked_indices(Call* call, const Tensor* tensor, int64_t limit) except NULL nogil
# The row-major positions of `count` tuples of indices into the first `depth` axes of `shape`.
# One that is out of range is refused, or with `lenient` has the position -1.
cdef const int64_t* checked_positions(
    Call* call, const Tensor* tensor, int64_t count, int64_t depth, const Shape* shape, bint lenient
) except NULL nogil


cdef inline void walk_start(Walk* walk, int64_t item_bytes, int isa, int threads) noexcept nogil:
    walk.rank = 0
    walk.isa = isa
    walk.threads = threads
    walk.empty = False
    walk.item_bytes = item_bytes


cdef inline void walk_axis(Walk* walk, int64_t count, int64_t source_step, int64_t target_step) noexcept nogil:
    """Add an inner axis, or merge it with the last one where the two step as one."""
    if count <= 1:
        walk.empty |= count != 1
        return
    cdef CopyAxis* axis = &walk.axes[max(walk.rank - 1, 0)]
    if walk.rank and axis.source_step == count * source_step and axis.target_step == count * target_step:
        count *= axis.count
    else:
        axis = &walk.axes[walk.rank]
        walk.rank += 1
    axis.count, axis.source_step, axis.target_step = count, source_step, target_step


cdef inline void dense_steps(const Shape* shape, int64_t* steps) noexcept nogil:
    """The row-major step of each axis, in items."""
    cdef int64_t step = 1
    cdef int axis
    for axis in range(shape.rank - 1, -1, -1):
        steps[axis] = step
        step *= shape.dims[axis]


cdef inline int append_dims(Shape* target, const Shape* source, int begin, int end) except -1 nogil:
    cdef int axis
    for axis in range(begin, end):
        append_dim(target, source.dims[axis])
    return 0


cdef inline bint starts_with(const Shape* shape, const Shape* prefix, int axes) noexcept nogil:
    """Whether `shape` has the first `axes` axes of `prefix` as its own first ones."""
    cdef int axis
    for axis in range(axes):
        if axis >= shape.rank or shape.dims[axis] != prefix.dims[axis]:
            return False
    return True
