"""Bounds the arrays that NumPy makes for a model, in the current thread or task alone."""

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport strcpy

from functools import lru_cache

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyDataMemAllocator:
        void* ctx
        void* (*malloc)(void*, size_t) noexcept nogil
        void* (*calloc)(void*, size_t, size_t) noexcept nogil
        void* (*realloc)(void*, void*, size_t) noexcept nogil
        void (*free)(void*, void*, size_t) noexcept nogil

    ctypedef struct PyDataMem_Handler:
        char name[127]
        unsigned char version
        PyDataMemAllocator allocator

    object PyDataMem_SetHandler(object handler)


# The context is the limit itself.
cdef void* bounded_malloc(void* limit, size_t size) noexcept nogil:
    return malloc(size) if size <= <size_t>limit else NULL


cdef void* bounded_calloc(void* limit, size_t count, size_t size) noexcept nogil:
    return calloc(count, size) if size == 0 or count <= <size_t>limit // size else NULL


cdef void* bounded_realloc(void* limit, void* memory, size_t size) noexcept nogil:
    return realloc(memory, size) if size <= <size_t>limit else NULL


cdef void bounded_free(void* limit, void* memory, size_t size) noexcept nogil:
    free(memory)


cdef void destroy_handler(object capsule) noexcept:
    free(PyCapsule_GetPointer(capsule, "mem_handler"))


@lru_cache(maxsize=16)
def _handler(size_t limit):
    """Each array keeps its handler alive."""
    cdef PyDataMem_Handler* handler = <PyDataMem_Handler*>calloc(1, sizeof(PyDataMem_Handler))
    if handler == NULL:
        raise MemoryError
    strcpy(handler.name, "tailrace")
    handler.version = 1
    handler.allocator = PyDataMemAllocator(<void*>limit, bounded_malloc, bounded_calloc, bounded_realloc, bounded_free)
    return PyCapsule_New(handler, "mem_handler", destroy_handler)


cdef class BoundedArrays:
    """Inside this context, an array of more than `limit` bytes, or than 64 KiB if that is more, is a MemoryError."""

    cdef object handler

    def __init__(self, limit):
        self.handler = _handler(min(max(limit, 1 << 16), 1 << 62))

    def __enter__(self):
        self.handler = PyDataMem_SetHandler(self.handler)

    def __exit__(self, *_):
        self.handler = PyDataMem_SetHandler(self.handler)
