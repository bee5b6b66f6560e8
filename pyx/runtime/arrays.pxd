"""Pointers into the arrays that a kernel is made with. A typed memoryview would add 110 kB to its module."""

from cpython.buffer cimport PyBuffer_IsContiguous
from cpython.memoryview cimport PyMemoryView_FromObject, PyMemoryView_GET_BUFFER
from libc.stdint cimport int64_t

from tailrace._core.runtime.tensor cimport fail


cdef inline void* pin(list pins, array, int64_t item_bytes, int64_t count) except? NULL:
    """The address of `count` contiguous items. It holds for as long as `pins` does."""
    view = PyMemoryView_FromObject(array)
    cdef Py_buffer* buffer = PyMemoryView_GET_BUFFER(view)
    if buffer.itemsize != item_bytes or buffer.len != count * item_bytes or not PyBuffer_IsContiguous(buffer, c"C"):
        fail("an array must be {} contiguous items of {} bytes", count, item_bytes)
    pins.append(view)
    return buffer.buf
