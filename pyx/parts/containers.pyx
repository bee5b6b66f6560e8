"""Sequences as Python holds them. Each has memory of its own, so none depends on the call that it came from."""

cimport numpy as cnp
from libc.stdint cimport int64_t

from tailrace._core.parts.sequence cimport (
    ARRAY,
    LIST,
    Rules,
    sequence_append,
    sequence_assign,
    sequence_at,
    sequence_close,
    sequence_gather,
    sequence_in,
    sequence_new,
    sequence_read,
    sequence_resize,
    sequence_write,
    shape_from_python,
    variants_new,
)
from tailrace._core.runtime.arena cimport arena_clear, arena_init
from tailrace._core.runtime.boundary cimport COPY, copy_to_array, dtype_code_of, numpy_dtype_of, tensor_from_array
from tailrace._core.runtime.tensor cimport DEAD, VARIANT, Shape, Variant, tensor_release

from itertools import count

import numpy as np

from tailrace.feeds.conversion import Converter
from tailrace.dtypes import TensorSpec, as_dtype
from tailrace.errors import InvalidArgumentError

cnp.import_array()

cdef object IDS = count(1)


cdef class Container:
    """A variant that a graph made. An optional or an encoded ragged tensor can only be handed back."""

    def __cinit__(self):
        arena_init(&self.arena, 1LL << 62)
        self.id = next(IDS)
        self.sequence = sequence_new(&self.holder, &self.arena, ARRAY if isinstance(self, TensorArray) else LIST, DEAD)

    def __dealloc__(self):
        tensor_release(&self.holder)
        arena_clear(&self.arena)

    cdef Sequence* opened(self) except NULL:
        return sequence_in(&self.sequence.variant, self.sequence.variant.kind)

    cdef object put(self, object index, object value):
        cdef Tensor tensor
        tensor.buffer = NULL
        array = Converter("the element", TensorSpec(self.dtype, None))(value)
        try:
            import_tensor(&tensor, array, &self.arena, COPY)
            if index is None:
                sequence_append(self.opened(), &tensor)
            else:
                sequence_write(self.opened(), index, &tensor)
        finally:
            tensor_release(&tensor)

    @property
    def closed(self):
        return self.sequence.rules.closed

    def close(self):
        """Free the elements. Later reads and writes raise a TailraceError."""
        sequence_close(self.sequence)


cdef class Elements(Container):
    """What lists and arrays share. An element that was never written reads as zeros."""

    def __init__(self, dtype="float32", size=0, element_shape=None):
        sequence_resize(self.opened(), 0)
        self.sequence.dtype = dtype_code_of(as_dtype(dtype))
        shape_from_python(&self.sequence.element_shape, element_shape)
        sequence_resize(self.sequence, size)

    @property
    def dtype(self):
        return numpy_dtype_of(self.sequence.dtype)

    def __len__(self):
        return self.sequence.size

    def write(self, index, value):
        self.put(int(index), value)

    def read(self, int64_t index):
        return take(self.opened(), &self.arena, index, False)

    def stack(self):
        """All the elements along a new first axis."""
        return take(self.opened(), &self.arena, 0, True)

    def __repr__(self):
        return f"<tailrace.{type(self).__name__} {self.id} of {len(self)}>"


cdef class TensorList(Elements):
    """TensorList(dtype="float32", size=0, element_shape=None)"""

    def append(self, value):
        self.put(None, value)


cdef class TensorArray(Elements):
    """As in TensorFlow, an element is written once, and with `clear_after_read` read once."""

    def __init__(
        self, dtype="float32", size=0, element_shape=None, *, bint dynamic_size=False, bint clear_after_read=True,
        bint identical_element_shapes=False,
    ):
        super().__init__(dtype, size, element_shape)
        self.sequence.rules = Rules(dynamic_size, clear_after_read, identical_element_shapes, False)


cdef object take(Sequence* sequence, Arena* arena, int64_t index, bint whole):
    cdef Tensor tensor
    cdef Shape unknown
    tensor.buffer, unknown.rank = NULL, -1
    try:
        if whole:
            sequence_gather(&tensor, arena, sequence, NULL, sequence.size, unknown)
        else:
            sequence_read(&tensor, arena, sequence, index, unknown)
        return export_tensor(&tensor)
    finally:
        tensor_release(&tensor)


cdef object export_tensor(const Tensor* tensor):
    if tensor.dtype != VARIANT:
        return copy_to_array(tensor)
    cdef Variant** cells = <Variant**>tensor.data
    cdef Container container
    array = np.empty(tensor.size, object)
    for i in range(tensor.size):
        if cells[i] != NULL:
            kind = Container
            if cells[i].kind == LIST:
                kind = TensorList
            elif cells[i].kind == ARRAY:
                kind = TensorArray
            array[i] = container = kind.__new__(kind)
            container.sequence.variant.kind = cells[i].kind
            sequence_assign(container.sequence, <Sequence*>cells[i])
    return array.reshape([tensor.shape.dims[axis] for axis in range(tensor.shape.rank)])


cdef object import_tensor(Tensor* tensor, object value, Arena* arena, Ownership ownership):
    cdef bint has_objects = cnp.PyArray_Check(value) and cnp.PyArray_ISOBJECT(value) and cnp.PyArray_SIZE(value)
    if not has_objects or not isinstance(value.item(0), Container):
        return tensor_from_array(tensor, value, arena, ownership)
    cdef Shape shape
    cdef Sequence* source
    cdef int64_t i
    shape_from_python(&shape, value.shape)
    cdef Variant** cells = variants_new(tensor, arena, &shape)
    for i in range(tensor.size):
        item = value.item(i)
        if not isinstance(item, Container):
            raise InvalidArgumentError(f"a variant tensor cannot hold {type(item).__name__}")
        source = (<Container>item).opened()
        sequence_assign(sequence_at(cells + i, arena, source.variant.kind, DEAD), source)
    return value
