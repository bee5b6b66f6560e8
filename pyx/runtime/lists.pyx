"""The quick way from nested lists to an array, for the common case. tailrace.feeds has all others, and the messages."""

cimport numpy as cnp
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.float cimport FLT_MAX
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t

from tailrace._core.runtime.tensor cimport MAX_RANK

cnp.import_array()

cdef int64_t LARGEST_EXACT = 1LL << 53
cdef int64_t MOST_ITEMS = 1 << 24  # the shape is only a guess until every list has been seen


cdef bint store_float(double number, int kind, char* data, int64_t at) noexcept:
    if kind == cnp.NPY_FLOAT64:
        (<double*>data)[at] = number
        return True
    if kind != cnp.NPY_FLOAT32 or fabs(number) > FLT_MAX:
        return False
    (<float*>data)[at] = <float>number
    return True


cdef bint store_integer(int64_t number, int kind, char* data, int64_t at) noexcept:
    if kind == cnp.NPY_INT64:
        (<int64_t*>data)[at] = number
        return True
    if kind == cnp.NPY_INT32:
        (<int32_t*>data)[at] = <int32_t>number
        return <int32_t>number == number
    return -LARGEST_EXACT < number < LARGEST_EXACT and store_float(number, kind, data, at)


cdef bint store(object item, int kind, char* data, int64_t at):
    cdef int overflowed = 0
    cdef int64_t number
    if type(item) is float:
        return store_float(item, kind, data, at)
    if type(item) is int:
        number = PyLong_AsLongLongAndOverflow(item, &overflowed)
        return not overflowed and store_integer(number, kind, data, at)
    if kind != cnp.NPY_OBJECT or not (type(item) is str or type(item) is bytes):
        return False
    Py_INCREF(item)
    Py_XDECREF((<PyObject**>data)[at])
    (<PyObject**>data)[at] = <PyObject*>item
    return True


cdef bint fill(object value, const cnp.npy_intp* dims, int rank, int kind, char* data, int64_t at):
    """`at` counts the values of this rank that come before."""
    cdef Py_ssize_t i
    if rank == 0:
        return store(value, kind, data, at)
    if type(value) is not list or len(<list>value) != dims[0]:
        return False
    for i in range(dims[0]):
        if not fill((<list>value)[i], dims + 1, rank - 1, kind, data, at * dims[0] + i):
            return False
    return True


def plain_array(list value not None, cnp.dtype dtype not None):
    """None unless the lists are a rectangle of Python's own numbers or strings, which the dtype plainly holds."""
    cdef cnp.npy_intp dims[MAX_RANK]
    cdef int rank = 0, kind = dtype.type_num
    cdef int64_t size = 1
    if kind not in (cnp.NPY_FLOAT32, cnp.NPY_FLOAT64, cnp.NPY_INT32, cnp.NPY_INT64, cnp.NPY_OBJECT):
        return None
    cdef object first = value
    while type(first) is list:
        size *= len(<list>first)
        if rank == MAX_RANK or not 0 < size <= MOST_ITEMS:
            return None
        dims[rank] = len(<list>first)
        rank += 1
        first = (<list>first)[0]
    cdef cnp.ndarray array = cnp.PyArray_SimpleNew(rank, dims, kind)
    return array if fill(value, dims, rank, kind, cnp.PyArray_BYTES(array), 0) else None
