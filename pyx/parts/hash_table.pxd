"""The Python object that owns a Table."""

from tailrace._core.parts.resources cimport Resource
from tailrace._core.parts.table cimport InsertMode, Table


cdef class HashTable(Resource):
    cdef Table table
    cdef readonly bint static  # to a graph, which then fills it once
    cdef Table* reserved  # keys that a graph may not use, or NULL
    cdef readonly object key_dtype, value_dtype
    cdef object keys, values  # their Converters
    cdef object __weakref__


cdef int put(HashTable owner, keys, values, InsertMode mode) except -1
