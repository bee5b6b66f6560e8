"""Takes arrays over from any library through Arrow's C interface, and shows their buffers without a copy."""

cimport cython
cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t

cnp.import_array()

# The layouts are those of Arrow's specification.
cdef struct ArrowSchema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags
    int64_t n_children
    ArrowSchema** children
    ArrowSchema* dictionary
    void (*release)(ArrowSchema*) noexcept nogil
    void* private_data

cdef struct ArrowArray:
    int64_t length
    int64_t null_count
    int64_t offset
    int64_t n_buffers
    int64_t n_children
    const void** buffers
    ArrowArray** children
    ArrowArray* dictionary
    void (*release)(ArrowArray*) noexcept nogil
    void* private_data

cdef struct ArrowStream:
    int (*get_schema)(ArrowStream*, ArrowSchema*) noexcept nogil
    int (*get_next)(ArrowStream*, ArrowArray*) noexcept nogil
    const char* (*get_last_error)(ArrowStream*) noexcept nogil
    void (*release)(ArrowStream*) noexcept nogil
    void* private_data


@cython.final
cdef class Chunk:
    """An array, or a part of one. The outermost releases the memory, once no part and no view is left."""

    cdef ArrowArray array
    cdef Chunk parent

    def __dealloc__(self):
        if self.array.release != NULL:
            self.array.release(&self.array)

    cdef Chunk part(self, const ArrowArray* array):
        cdef Chunk part = Chunk()
        part.array = array[0]
        part.array.release = NULL
        part.parent = self
        return part

    @property
    def length(self):
        return self.array.length

    @property
    def offset(self):
        return self.array.offset

    @property
    def has_nulls(self):
        return self.array.null_count != 0 and self.array.n_buffers > 0 and self.array.buffers[0] != NULL

    @property
    def children(self):
        return [self.part(self.array.children[i]) for i in range(self.array.n_children)]

    @property
    def dictionary(self):
        return None if self.array.dictionary == NULL else self.part(self.array.dictionary)

    @property
    def addresses(self):
        return [<size_t>self.array.buffers[i] for i in range(self.array.n_buffers)]

    def view(self, int64_t index, int64_t size):
        """The first bytes of a buffer."""
        cdef cnp.npy_intp length = size
        if not 0 <= index < self.array.n_buffers or (size and self.array.buffers[index] == NULL):
            raise ValueError("an Arrow array lacks a buffer")
        cdef cnp.ndarray view = cnp.PyArray_SimpleNewFromData(
            1, &length, cnp.NPY_UINT8, <void*>self.array.buffers[index]
        )
        cnp.PyArray_CLEARFLAGS(view, cnp.NPY_ARRAY_WRITEABLE)
        cnp.set_array_base(view, self)
        return view


cdef tuple describe(const ArrowSchema* schema):
    name = "" if schema.name == NULL else schema.name.decode("utf-8", "replace")
    children = [describe(schema.children[i]) for i in range(schema.n_children)]
    return schema.format.decode(), name, children, None if schema.dictionary == NULL else describe(schema.dictionary)


cdef int check(ArrowStream* stream, int status) except -1:
    if status == 0:
        return 0
    cdef const char* message = stream.get_last_error(stream)
    raise ValueError(f"its Arrow stream failed: {status if message == NULL else message.decode('utf-8', 'replace')}")


def read_stream(capsule):
    """The type as (format, name, children, dictionary), and the chunks."""
    cdef ArrowStream* stream = <ArrowStream*>PyCapsule_GetPointer(capsule, "arrow_array_stream")
    cdef ArrowSchema schema
    cdef Chunk chunk
    cdef int status
    if stream.release == NULL:
        raise ValueError("its Arrow stream has been read already")
    check(stream, stream.get_schema(stream, &schema))
    try:
        kind = describe(&schema)
    finally:
        schema.release(&schema)
    chunks = []
    while True:
        chunk = Chunk()
        with nogil:  # the producer may wait for a thread that needs the GIL
            status = stream.get_next(stream, &chunk.array)
        check(stream, status)
        if chunk.array.release == NULL:
            return kind, chunks
        chunks.append(chunk)


def read_array(schema_capsule, array_capsule):
    """As read_stream."""
    cdef ArrowSchema* schema = <ArrowSchema*>PyCapsule_GetPointer(schema_capsule, "arrow_schema")
    cdef ArrowArray* array = <ArrowArray*>PyCapsule_GetPointer(array_capsule, "arrow_array")
    if schema.release == NULL or array.release == NULL:
        raise ValueError("its Arrow array has been read already")
    cdef Chunk chunk = Chunk()
    chunk.array = array[0]
    array.release = NULL
    return describe(schema), [chunk]
