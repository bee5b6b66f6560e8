"""Hash tables for Python callers. Each method does its work without the GIL."""

from tailrace._core.parts.resources cimport TABLE
from tailrace._core.parts.sequence cimport shape_from_python
from tailrace._core.parts.table cimport (
    OVERWRITE,
    REPLACE_ALL,
    found_shape,
    table_dispose,
    table_export,
    table_find,
    table_init,
    table_insert,
    table_lock,
    table_remove,
    table_unlock,
)
from tailrace._core.runtime.boundary cimport Tensors, copy_to_array, dtype_code_of
from tailrace._core.runtime.tensor cimport INT32, INT64, RESOURCE, STRING, VARIANT, Shape, element_count

import os

import numpy as np

from tailrace.dtypes import TensorSpec, as_dtype, dtype_name
from tailrace.errors import InvalidArgumentError
from tailrace.feeds.conversion import Converter
from tailrace.runtime.forking import FORK_GUARD


cdef class HashTable(Resource):
    """HashTable(key_dtype, value_dtype, value_shape=None)

    Keys are "string", "int32" or "int64". Without a `value_shape`, the first insert sets it.
    """

    def __cinit__(self, key_dtype, value_dtype, value_shape=None, *args, **kwargs):
        self.kind = TABLE
        self.key_dtype = as_dtype(key_dtype)
        self.value_dtype = as_dtype(value_dtype)
        seed = int.from_bytes(os.urandom(8), "little")
        table_init(&self.table, dtype_code_of(self.key_dtype), dtype_code_of(self.value_dtype), seed)
        if self.table.key_dtype not in (STRING, INT32, INT64):
            raise InvalidArgumentError(f"a table's keys are string, int32 or int64, not {dtype_name(self.key_dtype)}")
        if self.table.value_dtype in (VARIANT, RESOURCE):
            raise InvalidArgumentError(f"a table's values cannot be {dtype_name(self.value_dtype)}")
        shape_from_python(&self.table.value_shape, value_shape)
        element_count(&self.table.value_shape)
        self.keys = Converter("the keys", TensorSpec(self.key_dtype, None))
        self.values = Converter("the values", TensorSpec(self.value_dtype, None))
        FORK_GUARD.add_table(self)

    def __init__(self, key_dtype, value_dtype, value_shape=None):
        pass

    def __dealloc__(self):
        table_dispose(&self.table)

    def insert(self, keys, values):
        """Add the keys or overwrite their values. Of equal keys, the last wins."""
        put(self, keys, values, OVERWRITE)

    def replace(self, keys, values):
        """As `insert`, and remove all other keys in the same step."""
        put(self, keys, values, REPLACE_ALL)

    def remove(self, keys):
        """Keys that are not in the table are ignored."""
        cdef Tensors given = Tensors([self.keys(keys)])
        with nogil:
            table_remove(&self.table, given.items)

    def find(self, keys, default):
        """The keys' values, in the keys' shape. `default` is one value, or one for each key."""
        cdef Shape shape = self.table.value_shape
        default = self.values(default)
        if default.ndim == 0 and shape.rank > 0:
            default = np.broadcast_to(default, self.value_shape)
        cdef Tensors given = Tensors([self.keys(keys), default], 1)
        with nogil:
            found_shape(&shape, &self.table, given.items, given.items + 1)
        found = given.prepare(2, self.table.value_dtype, &shape)
        with nogil:
            table_find(&self.table, given.items + 2, given.items, given.items + 1)
        return copy_to_array(given.items + 2) if found is None else found

    def export(self):
        """(keys, values), in no promised order."""
        cdef Tensors made = Tensors([], 2)
        with nogil:
            table_export(&self.table, made.items, made.items + 1, &made.arena)
        return copy_to_array(made.items), copy_to_array(made.items + 1)

    def dispose(self):
        """Free the entries. Later use raises a TailraceError."""
        with nogil:
            table_dispose(&self.table)

    @property
    def value_shape(self):
        cdef Shape shape = self.table.value_shape
        return None if shape.rank < 0 else tuple([shape.dims[axis] for axis in range(shape.rank)])

    def _hold_for_fork(self):
        with nogil:
            table_lock(&self.table)
        return True

    def _release_after_fork(self):
        table_unlock(&self.table)

    def _renew_in_child(self, was_held):
        self.table.lock = 0  # the threads that were waiting do not exist here

    def __len__(self):
        if self.table.disposed:
            raise InvalidArgumentError("the table has been disposed of")
        return self.table.count

    def __bool__(self):
        return True  # `if resources.get_hash_table_by_id(handle)` asks whether there is a table

    def __repr__(self):
        kinds = f"{dtype_name(self.key_dtype)} to {dtype_name(self.value_dtype)}"
        return f"<tailrace.HashTable {self.handle}: {self.table.count} of {kinds}>"


cdef int put(HashTable owner, keys, values, InsertMode mode) except -1:
    cdef Tensors given = Tensors([owner.keys(keys), owner.values(values)])
    with nogil:
        return table_insert(&owner.table, given.items, given.items + 1, mode)
