"""An open-addressed map, for any number of threads at once.

Keys are int32, int64 or Span. A value is `width` elements of any dtype but variant. The functions wait for the
table's lock, and whoever has it may need the GIL to raise an error: so call them without the GIL.
"""

from libc.stdint cimport int64_t, uint64_t

from tailrace._core.parts.hashing cimport Secret
from tailrace._core.runtime.arena cimport Arena
from tailrace._core.runtime.tensor cimport Shape, Tensor

cdef enum InsertMode:
    OVERWRITE
    REPLACE_ALL
    INITIALIZE  # once, and with one value for each key

cdef struct Slot:
    uint64_t hash
    int64_t entry  # counted from 1; 0 in a free slot

cdef struct Table:
    int64_t lock  # see rwlock.pxd
    int key_dtype
    int value_dtype
    Shape value_shape  # of rank -1 until the first insert
    bint initialized
    bint disposed
    uint64_t seed
    Secret secret  # follows from the seed
    Slot* slots  # twice as many as `capacity`, which is a power of two
    int64_t count
    int64_t capacity
    char* keys  # of the entries, with no gaps; the table owns what a Span points to
    char* values

cdef void table_init(Table* table, int key_dtype, int value_dtype, uint64_t seed) noexcept nogil
cdef void table_dispose(Table* table) noexcept nogil
cdef void table_lock(Table* table) noexcept nogil  # against readers and writers
cdef void table_unlock(Table* table) noexcept nogil

# `values` has the keys' shape, followed by the table's value shape.
cdef int table_insert(Table* table, const Tensor* keys, const Tensor* values, InsertMode mode) except -1 nogil
cdef int table_remove(Table* table, const Tensor* keys) except -1 nogil
# The shape of what table_find gives. `default` is one value, or one for each key.
cdef int found_shape(Shape* shape, Table* table, const Tensor* keys, const Tensor* default) except -1 nogil
# Fills `values`, and returns how many keys are in the table. Strings are copied, so their tensor must be an arena's.
cdef int64_t table_find(Table* table, Tensor* values, const Tensor* keys, const Tensor* default) except -1 nogil
# Fills two empty tensors, which their owner releases even if this fails.
cdef int table_export(Table* table, Tensor* keys, Tensor* values, Arena* arena) except -1 nogil
