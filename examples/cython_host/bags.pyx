"""Uses a hash table, ragged gather and a slice set from a host's own code, each without the GIL."""

from libc.stdint cimport int64_t

from tailrace._core.parts.hash_table cimport HashTable
from tailrace._core.parts.ragged cimport RaggedGather, fill_gather, measure_gather
from tailrace._core.parts.slice_set cimport TensorSliceSet, slices_query
from tailrace._core.parts.table cimport table_find
from tailrace._core.runtime.tensor cimport INT64, Shape, Tensor, vector_over

import numpy as np


def find(HashTable table not None, const int64_t[::1] keys, int64_t default):
    """For a table from int64 to int64."""
    cdef int64_t[::1] found = np.empty(keys.shape[0], np.int64)
    cdef Tensor asked = vector_over(&keys[0], INT64, keys.shape[0])
    cdef Tensor answers = vector_over(&found[0], INT64, keys.shape[0]), absent = vector_over(&default, INT64, 1)
    with nogil:
        table_find(&table.table, &answers, &asked, &absent)
    return found.base


def pick(const int64_t[::1] splits, const int64_t[::1] values, const int64_t[::1] rows):
    """The splits and the values of some rows of a ragged matrix."""
    cdef Tensor[5] tensors
    cdef const Tensor* levels = &tensors[0]
    cdef Tensor** outputs = [&tensors[3], &tensors[4]]
    cdef RaggedGather gather = RaggedGather(&levels, 1, &tensors[1], &tensors[2])
    cdef int64_t length
    cdef Shape shape
    tensors[0] = vector_over(&splits[0], INT64, splits.shape[0])
    tensors[1] = vector_over(&values[0], INT64, values.shape[0])
    tensors[2] = vector_over(&rows[0], INT64, rows.shape[0])
    with nogil:
        measure_gather(&gather, &length, &shape)
    cdef int64_t[::1] new_splits = np.empty(length, np.int64), new_values = np.empty(shape.dims[0] + 1, np.int64)
    tensors[3], tensors[4] = vector_over(&new_splits[0], INT64, length), vector_over(&new_values[0], INT64, shape.dims[0])
    with nogil:
        fill_gather(&gather, outputs)
    return new_splits.base, new_values.base[:shape.dims[0]]


def row(TensorSliceSet matrix not None, int64_t index):
    """A row of a float32 matrix, or None if its slices do not cover it."""
    if len(matrix.shape) != 2 or matrix.dtype != np.float32:
        raise TypeError("expected a float32 matrix")
    cdef float[::1] out = np.empty(matrix.shape[1], np.float32)
    cdef int64_t[4] box = [index, 0, index + 1, out.shape[0]]
    cdef bint covered
    with nogil:
        covered = slices_query(&matrix.slices, box, <char*>&out[0])
    return out.base if covered else None
