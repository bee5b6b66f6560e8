"""Kernels of TensorFlow's table ops, and the rules that its static and dense tables add to a HashTable."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from tailrace._core.parts.hash_table cimport HashTable, put
from tailrace._core.parts.resources cimport TABLE, ResourceManager, handle_in
from tailrace._core.parts.table cimport (
    INITIALIZE,
    OVERWRITE,
    REPLACE_ALL,
    Table,
    found_shape,
    table_export,
    table_find,
    table_insert,
    table_remove,
)
from tailrace._core.runtime.call_tables cimport CallTables, StepCall
from tailrace._core.runtime.kernel cimport (
    DONE,
    Call,
    Kernel,
    new_output,
    new_scalar,
    output_slot,
    require_rank,
    scratch,
)
from tailrace._core.runtime.tensor cimport (
    BOOL,
    DEAD,
    INT64,
    RESOURCE,
    STRING,
    Shape,
    Span,
    Tensor,
    append_dim,
    byte_size,
    fail,
    item_size,
    tensor_release,
    tensor_seal,
)


cdef class GraphTable(HashTable):
    """A static table is filled once. A dense one refuses its `reserved` keys, which mark free buckets in files.

    Keys may be vectors of `key_length` items. The table then holds each as a string: see `pack_keys`.
    """

    cdef HashTable marks
    cdef int item_dtype
    cdef int64_t key_length  # 0 for scalars

    def __init__(
        self, key_dtype, value_dtype, value_shape, *, bint static=False, reserved=None, item_dtype=DEAD, key_length=0
    ):
        self.item_dtype, self.key_length = item_dtype, key_length
        self.static = static
        if reserved is not None:
            self.marks = HashTable(key_dtype, "bool")
            self.marks.insert(reserved, [True] * len(reserved))
            self.reserved = &self.marks.table
            if len(self.marks) < len(reserved):
                fail("the empty key and the deleted key must differ")

    def initialize(self, keys, values):
        put(self, keys, values, INITIALIZE)


cdef char FALSE = 0


cdef const char* mark_reserved(Call* call, Table* reserved, const Tensor* keys, int64_t* count) except NULL nogil:
    cdef Tensor marks = keys[0], absent = keys[0]
    marks.dtype = absent.dtype = BOOL
    marks.data = <char*>scratch(call, keys.size, 1)
    marks.buffer = NULL
    absent.data = &FALSE
    absent.size = 1
    count[0] = table_find(reserved, &marks, keys, &absent)
    return marks.data


cdef int refuse_reserved(Call* call, Target target, const Tensor* keys) except -1 nogil:
    cdef int64_t count = 0
    if target.reserved != NULL:
        mark_reserved(call, target.reserved, keys, &count)
    if count:
        fail("a key is the table's empty key or its deleted key")
    return 0


cdef int require_filled(Target target) except -1 nogil:
    if target.static and not target.replaced and not target.table.initialized:
        fail("the table is not initialised")
    return 0


cdef int require_mutable(Target target) except -1 nogil:
    if target.static:
        fail("a static table cannot be changed")
    return 0


cdef int keep_rows(Call* call, Tensor* tensor, const char* dropped, int64_t rows) except -1 nogil:
    cdef int64_t i, kept = 0, width = tensor.size // max(rows, 1), size = width * item_size(tensor.dtype)
    cdef char* target = <char*>scratch(call, byte_size(tensor), 1)
    for i in range(rows):
        if not dropped[i]:
            memcpy(target + kept * size, tensor.data + i * size, size)
            kept += 1
    tensor.data = target
    tensor.size = kept * width
    tensor.shape.dims[0] = kept
    return 0


cdef int pack_keys(Call* call, Target target, Tensor* packed) except -1 nogil:
    """Makes a string of each vector: its bytes, and a string's length before it."""
    cdef const Tensor* keys = target.keys
    cdef const Span* items = <Span*>keys.data
    cdef int64_t i, j, length, size = 0, width = target.key_length
    cdef Span* spans
    cdef char* at
    if keys.dtype != target.item_dtype or keys.shape.rank == 0 or keys.shape.dims[keys.shape.rank - 1] != width:
        fail("the keys must be vectors of {}, with the table's dtype", width)
    packed[0] = keys[0]
    packed.dtype, packed.size, packed.buffer = STRING, keys.size // width, NULL
    packed.shape.rank -= 1
    spans = <Span*>scratch(call, packed.size, sizeof(Span))
    packed.data = <char*>spans
    if keys.dtype != STRING:
        size = width * item_size(keys.dtype)
        for i in range(packed.size):
            spans[i] = Span(keys.data + i * size, size)
        return 0
    for i in range(keys.size):
        size += 8 + items[i].length
    at = <char*>scratch(call, size, 1)
    for i in range(packed.size):
        spans[i].data = at
        for j in range(i * width, (i + 1) * width):
            length = items[j].length
            memcpy(at, &length, 8)
            if length:
                memcpy(at + 8, items[j].data, length)
            at += 8 + length
        spans[i].length = at - spans[i].data
    return 0


cdef int unpack_key(Span key, Tensor* keys, int64_t start, int64_t width) except -1 nogil:
    """The host may have put any string in the table."""
    cdef int64_t i, length = -1, size = item_size(keys.dtype)
    if keys.dtype != STRING:
        if key.length != width * size:
            fail("a key of the table is no vector of {}", width)
        memcpy(keys.data + start * size, key.data, key.length)
        return 0
    for i in range(start, start + width):
        if key.length >= 8:
            memcpy(&length, key.data, 8)
        if not 0 <= length <= key.length - 8:
            fail("a key of the table is no vector of {}", width)
        (<Span*>keys.data)[i] = Span(key.data + 8, length)
        key = Span(key.data + 8 + length, key.length - 8 - length)
    return 0


cdef int export_vectors(Call* call, Target target) except -1 nogil:
    cdef Tensor packed
    cdef Shape shape
    cdef int64_t i
    packed.buffer = NULL
    try:
        table_export(target.table, &packed, output_slot(call, 1), call.arena)
        if packed.dtype != STRING:
            fail("a table whose keys are vectors cannot be replaced by one of integers")
        shape = packed.shape
        append_dim(&shape, target.key_length)
        new_output(call, 0, target.item_dtype, &shape)
        for i in range(packed.size):
            unpack_key((<Span*>packed.data)[i], call.outputs[0], i * target.key_length, target.key_length)
        tensor_seal(call.outputs[0])
    finally:
        tensor_release(&packed)
    return 0


cdef class MakeAnonymous(Kernel):
    """Gives the handle of a new table from `make`. The call owns the table."""

    cdef object make

    def __init__(self, make):
        self.make = make

    cdef int run(self, Call* call) except -1 nogil:
        cdef int64_t* handle = <int64_t*>new_scalar(call, 0, RESOURCE)
        handle[0] = self.new_handle(call)
        return DONE

    cdef int64_t new_handle(self, Call* call) except -1 with gil:
        table = self.make()
        (<CallTables>(<StepCall*>call).tables).add(table)
        return table.handle


cdef class TableKernel(Kernel):
    def __init__(self, ResourceManager resources not None):
        self.resources = resources

    cdef int run(self, Call* call) except -1 nogil:
        """A replacement brings its entries, and the graph's own table the rules."""
        cdef int64_t handle = handle_in(call.inputs[self.table_input])
        cdef void* used = (<CallTables>(<StepCall*>call).tables).get(handle)
        cdef void* own = self.resources.get(handle)
        cdef Target target
        cdef Tensor packed
        if used == NULL:
            used = self.resources.find(call.inputs[self.table_input], TABLE)
        if own == NULL:
            own = used
        target.table, target.replaced = &(<HashTable>used).table, used != own
        target.reserved, target.static = (<HashTable>own).reserved, (<HashTable>own).static
        target.keys = call.inputs[1 - self.table_input] if call.input_count > 1 else NULL
        target.key_length = 0
        if target.reserved != NULL:  # only a GraphTable has any
            target.item_dtype, target.key_length = (<GraphTable>own).item_dtype, (<GraphTable>own).key_length
        if target.key_length and target.keys != NULL:
            pack_keys(call, target, &packed)
            target.keys = &packed
        return self.apply(call, target)

    cdef int apply(self, Call* call, Target target) except -1 nogil:
        return DONE


cdef class Find(TableKernel):
    cdef int apply(self, Call* call, Target target) except -1 nogil:
        cdef Tensor default = call.inputs[2][0]
        cdef Shape shape
        require_filled(target)
        refuse_reserved(call, target, target.keys)
        found_shape(&shape, target.table, target.keys, &default)
        if target.static:  # as in TensorFlow, which reads only its first
            default.size = min(default.size, 1)
        new_output(call, 0, target.table.value_dtype, &shape)
        table_find(target.table, call.outputs[0], target.keys, &default)
        return DONE


cdef class Insert(TableKernel):
    cdef int apply(self, Call* call, Target target) except -1 nogil:
        require_mutable(target)
        refuse_reserved(call, target, target.keys)
        table_insert(target.table, target.keys, call.inputs[2], OVERWRITE)
        return DONE


cdef class Remove(TableKernel):
    cdef int apply(self, Call* call, Target target) except -1 nogil:
        require_mutable(target)
        refuse_reserved(call, target, target.keys)
        table_remove(target.table, target.keys)
        return DONE


cdef class Initialize(TableKernel):
    cdef int apply(self, Call* call, Target target) except -1 nogil:
        if not target.static:
            fail("only a static table can be initialised")
        require_rank(target.keys, 1, "the keys")
        if not target.replaced:
            table_insert(target.table, target.keys, call.inputs[2], INITIALIZE)
        return DONE


cdef class Import(TableKernel):
    """A dense table comes as a matrix of keys and one of values, with a row for each bucket."""

    cdef int apply(self, Call* call, Target target) except -1 nogil:
        cdef Tensor keys = target.keys[0], values = call.inputs[2][0]
        cdef int64_t count, rows = keys.size
        cdef const char* unused
        if target.static and target.replaced:
            return DONE
        if target.reserved != NULL:
            if keys.shape.rank == 0 or values.shape.rank == 0 or not rows == keys.shape.dims[0] == values.shape.dims[0]:
                fail("the keys and the values must have one row for each bucket")
            unused = mark_reserved(call, target.reserved, &keys, &count)
            keep_rows(call, &keys, unused, rows)
            keep_rows(call, &values, unused, rows)
            keys.shape.rank = 1
            if target.table.value_shape.rank == 0 and values.size == keys.size:
                values.shape.rank = 1
        table_insert(target.table, &keys, &values, INITIALIZE if target.static else REPLACE_ALL)
        return DONE


cdef class Export(TableKernel):
    cdef int apply(self, Call* call, Target target) except -1 nogil:
        cdef int i
        require_filled(target)
        if target.key_length:
            export_vectors(call, target)
        else:
            table_export(target.table, output_slot(call, 0), output_slot(call, 1), call.arena)
        for i in range(2):
            if target.reserved != NULL and call.outputs[i].shape.rank == 1:
                append_dim(&call.outputs[i].shape, 1)
        return DONE


cdef class Size(TableKernel):
    cdef int apply(self, Call* call, Target target) except -1 nogil:
        if target.table.disposed:
            fail("the table has been disposed of")
        (<int64_t*>new_scalar(call, 0, INT64))[0] = target.table.count
        return DONE
