"""Between NumPy arrays and tensors."""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_Check, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_Check
from libc.stdint cimport int64_t

from tailrace._core.runtime.arena cimport Buffer, arena_admit, arena_clear, arena_init, buffer_new
from tailrace._core.runtime.pacing cimport copy_paced, pace
from tailrace._core.runtime.platform cimport tr_prefetch
from tailrace._core.runtime.tensor cimport (
    MAX_RANK,
    STRING,
    VARIANT,
    Span,
    byte_size,
    copy_shape,
    element_count,
    tensor_allocate,
    tensor_release,
    tensor_seal,
)
from tailrace._core.runtime.watch cimport kernel_watch

from tailrace.dtypes import NAMES, TensorSpec, dtype_code, dtype_name, numpy_dtype
from tailrace.errors import InvalidArgumentError
from tailrace.feeds.texts import Texts

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    # NumPy's own declarations hide that these steal a reference to the dtype.
    object new_array "PyArray_NewFromDescr"(
        void* subtype, void* dtype, int rank, cnp.npy_intp* dims, void* strides, void* data, int flags, void* parent
    )
    object checked_array "PyArray_CheckFromAny"(object value, void* dtype, int least, int most, int flags, void* unused)

cdef enum:
    LARGEST_COPIED = 16384  # a copy of this size costs less than taking the GIL to let an array go
    LONG_COPY = 4 << 20  # bytes; a longer one lets go of the GIL, which a thread needs to cancel the call
    STRINGS_AT_ONCE = 1 << 18  # made without letting go of the GIL

cdef dict CODES = {}
cdef dict DTYPES = {}


cdef int dtype_code_of(object dtype) except -1:
    code = CODES.get(dtype)
    if code is None:
        code = CODES[dtype] = dtype_code(dtype_name(dtype))
    return code


cdef object numpy_dtype_of(int dtype):
    found = DTYPES.get(dtype)
    if found is None:
        if dtype not in NAMES:
            raise InvalidArgumentError("a tensor has no value")
        found = DTYPES[dtype] = numpy_dtype(NAMES[dtype])
    return found


cdef object tensor_spec(const Tensor* tensor):
    return TensorSpec(numpy_dtype_of(tensor.dtype), tuple([tensor.shape.dims[i] for i in range(tensor.shape.rank)]))


cdef inline bint may_let_go(int64_t size) noexcept:
    """Only a call's memory is its thread's own. That of a TensorList in Python, say, has no guard but the GIL."""
    return size > LONG_COPY and kernel_watch() != NULL


cdef int copy_memory(char* target, const char* source, int64_t size) except -1:
    if not may_let_go(size):
        return copy_paced(target, source, size)
    with nogil:
        return copy_paced(target, source, size)


cdef int64_t point_at_strings(Span* spans, PyObject** items, int64_t count) except -1:
    """Returns their total length."""
    cdef Py_ssize_t length
    cdef int64_t i, total = 0, work = 0
    for i in range(count):
        tr_prefetch(items[min(i + 16, count - 1)])
        item = <object>items[i] if items[i] != NULL else None
        if PyBytes_Check(item):
            spans[i].data = PyBytes_AS_STRING(item)
            length = PyBytes_GET_SIZE(item)
        elif PyUnicode_Check(item):
            spans[i].data = PyUnicode_AsUTF8AndSize(item, &length)
        else:
            raise InvalidArgumentError(f"a string tensor must hold bytes or str, but holds {type(item).__name__}")
        spans[i].length = length
        total += length
        pace(&work, length)
    return total


cdef int copy_strings_in(Tensor* tensor, cnp.ndarray array) except -1:
    cdef int64_t total = point_at_strings(<Span*>tensor.data, <PyObject**>cnp.PyArray_DATA(array), tensor.size)
    if not may_let_go(total):
        return tensor_seal(tensor)
    held = array.copy()  # keeps the strings alive, whatever another thread does to the array
    with nogil:
        tensor_seal(tensor)
    del held
    return 0


cdef int copy_strings_out(PyObject** items, const Span* spans, int64_t count) except -1:
    cdef int64_t i, work = 0
    for i in range(count):
        if spans[i].length <= LONG_COPY:
            item = PyBytes_FromStringAndSize(spans[i].data, spans[i].length)
        else:
            item = PyBytes_FromStringAndSize(NULL, spans[i].length)
            copy_memory(PyBytes_AS_STRING(item), spans[i].data, spans[i].length)
        Py_INCREF(item)
        Py_XDECREF(items[i])
        items[i] = <PyObject*>item
        pace(&work, spans[i].length)
        if (i + 1) % STRINGS_AT_ONCE == 0 and kernel_watch() != NULL:
            with nogil:
                pass
    return 0


cdef void release_adopted(Buffer* buffer) noexcept nogil:
    with gil:
        buffer.arena.used -= cnp.PyArray_NBYTES(<cnp.ndarray>buffer.payload)
        Py_XDECREF(<PyObject*>buffer.payload)


cdef Buffer* adopting_buffer(Arena* arena, object array) except NULL:
    arena_admit(arena, cnp.PyArray_NBYTES(array))
    cdef Buffer* buffer = buffer_new(arena, 0)
    arena.used += cnp.PyArray_NBYTES(array)
    Py_INCREF(array)
    buffer.payload, buffer.finalize = <PyObject*>array, release_adopted
    return buffer


cdef bint is_adopted(const Tensor* tensor) noexcept nogil:
    return tensor.buffer != NULL and tensor.buffer.finalize == release_adopted


cdef int readopt(Tensor* target, Arena* arena, const Tensor* source) except -1 with gil:
    cdef Buffer* buffer = adopting_buffer(arena, <object>source.buffer.payload)
    target[0] = source[0]
    target.buffer = buffer
    return 0


cdef int read_shape(Shape* shape, cnp.ndarray array) except -1:
    cdef int axis
    shape.rank = cnp.PyArray_NDIM(array)
    if shape.rank > MAX_RANK:
        raise InvalidArgumentError(f"a tensor has {shape.rank} dimensions, and the most is {MAX_RANK}")
    for axis in range(shape.rank):
        shape.dims[axis] = cnp.PyArray_DIM(array, axis)
    return 0


cdef object tensor_from_texts(Tensor* tensor, object texts, Arena* arena):
    cdef cnp.ndarray spans = checked_array(texts.spans, NULL, 0, 0, cnp.NPY_ARRAY_CARRAY_RO, NULL)
    cdef Shape shape
    read_shape(&shape, spans)
    copy_paced(tensor_allocate(tensor, arena, STRING, &shape), cnp.PyArray_BYTES(spans), cnp.PyArray_NBYTES(spans))
    if may_let_go(byte_size(tensor)):
        with nogil:
            tensor_seal(tensor)
    else:
        tensor_seal(tensor)
    return texts


cdef object tensor_from_array(Tensor* tensor, object value, Arena* arena, Ownership ownership):
    cdef cnp.ndarray array
    cdef Shape shape
    if cnp.PyArray_CheckExact(value) and cnp.PyArray_ISCARRAY_RO(value):
        array = <cnp.ndarray>value
    elif type(value) is Texts:
        return tensor_from_texts(tensor, value, arena)
    else:
        array = checked_array(value, NULL, 0, 0, cnp.NPY_ARRAY_CARRAY_RO | cnp.NPY_ARRAY_NOTSWAPPED, NULL)
    cdef int dtype = dtype_code_of(<object>cnp.PyArray_DESCR(array))
    read_shape(&shape, array)
    cdef char* data = <char*>cnp.PyArray_DATA(array)

    if dtype == STRING:
        tensor_allocate(tensor, arena, dtype, &shape)
        copy_strings_in(tensor, array)
    elif dtype == VARIANT:
        raise InvalidArgumentError("a variant tensor cannot come from Python")
    elif ownership == COPY or (ownership == ADOPT and cnp.PyArray_NBYTES(array) <= LARGEST_COPIED):
        copy_memory(tensor_allocate(tensor, arena, dtype, &shape), data, cnp.PyArray_NBYTES(array))
    else:
        tensor.size = element_count(&shape)
        if ownership == ADOPT:
            tensor.buffer = adopting_buffer(arena, array)
        tensor.dtype = dtype
        tensor.data = data
        copy_shape(&tensor.shape, &shape)
    return array


cdef cnp.ndarray array_like(const Tensor* tensor, void* data):
    cdef cnp.npy_intp dims[MAX_RANK]
    cdef int axis
    for axis in range(tensor.shape.rank):
        dims[axis] = tensor.shape.dims[axis]
    dtype = numpy_dtype_of(tensor.dtype)
    Py_INCREF(dtype)
    return <cnp.ndarray>new_array(<void*>cnp.ndarray, <void*>dtype, tensor.shape.rank, dims, NULL, data, 0, NULL)


cdef object copy_to_array(const Tensor* tensor):
    cdef cnp.ndarray array = array_like(tensor, NULL)
    if tensor.dtype == STRING:
        copy_strings_out(<PyObject**>cnp.PyArray_DATA(array), <Span*>tensor.data, tensor.size)
    elif tensor.dtype == VARIANT:
        raise InvalidArgumentError("a variant tensor cannot go to Python")
    else:
        copy_memory(<char*>cnp.PyArray_DATA(array), tensor.data, byte_size(tensor))
    return array


cdef int copy_into(object target, const Tensor* tensor) except -1:
    is_plain = tensor.dtype != STRING and tensor.dtype != VARIANT
    target[...] = array_like(tensor, tensor.data) if is_plain else copy_to_array(tensor)
    return 0


cdef object view_as_array(const Tensor* tensor, object keeper):
    cdef cnp.ndarray array
    cdef bint adopted = is_adopted(tensor)
    if tensor.dtype == STRING or tensor.dtype == VARIANT or not (adopted or tensor.buffer == NULL):
        # The arena reuses its memory, and a traceback or a registered op may hold the array for any time.
        array = copy_to_array(tensor)
        cnp.PyArray_CLEARFLAGS(array, cnp.NPY_ARRAY_WRITEABLE)
    else:
        array = array_like(tensor, tensor.data)
        cnp.set_array_base(array, (<object>tensor.buffer.payload,) if adopted else keeper)
    return array


@cython.no_gc_clear
cdef class Tensors:
    """Tensors that borrow these arrays, followed by `spare` empty ones, with an arena of their own."""

    def __cinit__(self, list values, int spare=0):
        arena_init(&self.arena, 1LL << 62)
        self.items = <Tensor*>PyMem_Calloc(len(values) + spare + 1, sizeof(Tensor))
        if self.items == NULL:
            raise MemoryError
        self.arrays = [None] * (len(values) + spare)
        for i, value in enumerate(values):
            try:
                self.arrays[i] = tensor_from_array(&self.items[<int>i], value, &self.arena, BORROW)
            except UnicodeError as error:
                raise InvalidArgumentError(f"a string is not valid Unicode: {error}") from None

    def __dealloc__(self):
        if self.arrays is not None:
            for i in range(len(self.arrays)):
                tensor_release(&self.items[i])
        PyMem_Free(self.items)
        arena_clear(&self.arena)

    cdef object prepare(self, int index, int dtype, const Shape* shape):
        """Make a spare tensor, to be filled. Returns the new array that it is, or None for strings."""
        cdef Tensor outline
        if dtype == STRING:
            tensor_allocate(&self.items[index], &self.arena, dtype, shape)
        else:
            outline.dtype = dtype
            outline.size = element_count(shape)
            outline.shape = shape[0]
            self.arrays[index] = tensor_from_array(&self.items[index], array_like(&outline, NULL), &self.arena, BORROW)
        return self.arrays[index]
