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
from tailrace._core.runtime.tensor cimport BOOL, INT64, RESOURCE, Shape, Tensor, append_dim, byte_size, fail, item_size


cdef class GraphTable(HashTable):
    """A static table is filled once. A dense one refuses its `reserved` keys, which mark free buckets in files."""

    cdef HashTable marks

    def __init__(self, key_dtype, value_dtype, value_shape, *, bint static=False, reserved=None):
        self.static = static
        if reserved is not None:
            self.marks = HashTable(key_dtype, "bool")
            self.marks.insert(reserved, [True] * len(reserved))
            self.reserved = &self.marks.table
            if len(self.marks) < len(reserved):
                fail("the empty key and the deleted key must differ")

    def initialize(self, keys, values):
        put(self, keys, values, INITIALIZE)


cdef struct Target:
    Table* table
    Table* reserved  # or NULL
    bint static
    bint replaced  # by the host, whose keys the graph's initialiser must leave alone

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


cdef class MakeAnonymous(Kernel):
    """Gives the handle of a new table from `make`. The call owns the table."""

    cdef object make

    def __init__(self, make):
        self.make = make

    cdef int run(self, Call* call) except -1 nogil:
        cdef int64_t* handle = <int64_t*>new_scalar(call, 0, RESOURCE)
        with gil:
            table = self.make()
            (<CallTables>(<StepCall*>call).tables).add(table)
            handle[0] = table.handle
        return DONE


cdef class TableKernel(Kernel):
    cdef ResourceManager resources

    def __init__(self, ResourceManager resources not None):
        self.resources = resources

    cdef int run(self, Call* call) except -1 nogil:
        """A replacement brings its entries, and the graph's own table the rules."""
        cdef int64_t handle = handle_in(call.inputs[0])
        cdef void* used = (<CallTables>(<StepCall*>call).tables).get(handle)
        cdef void* own = self.resources.get(handle)
        if used == NULL:
            used = self.resources.find(call.inputs[0], TABLE)
        if own == NULL:
            own = used
        return self.apply(
            call, Target(&(<HashTable>used).table, (<HashTable>own).reserved, (<HashTable>own).static, used != own)
        )

    cdef int apply(self, Call* call, Target target) except -1 nogil:
        return DONE


cdef class Find(TableKernel):
    cdef int apply(self, Call* call, Target target) except -1 nogil:
        cdef Tensor default = call.inputs[2][0]
        cdef Shape shape
        require_filled(target)
        refuse_reserved(call, target, call.inputs[1])
        found_shape(&shape, target.table, call.inputs[1], &default)
        if target.static:  # as in TensorFlow, which reads only its first
            default.size = min(default.size, 1)
        new_output(call, 0, target.table.value_dtype, &shape)
        table_find(target.table, call.outputs[0], call.inputs[1], &default)
        return DONE


cdef class Insert(TableKernel):
    cdef int apply(self, Call* call, Target target) except -1 nogil:
        require_mutable(target)
        refuse_reserved(call, target, call.inputs[1])
        table_insert(target.table, call.inputs[1], call.inputs[2], OVERWRITE)
        return DONE


cdef class Remove(TableKernel):
    cdef int apply(self, Call* call, Target target) except -1 nogil:
        require_mutable(target)
        refuse_reserved(call, target, call.inputs[1])
        table_remove(target.table, call.inputs[1])
        return DONE


cdef class Initialize(TableKernel):
    cdef int apply(self, Call* call, Target target) except -1 nogil:
        if not target.static:
            fail("only a static table can be initialised")
        require_rank(call.inputs[1], 1, "the keys")
        if not target.replaced:
            table_insert(target.table, call.inputs[1], call.inputs[2], INITIALIZE)
        return DONE


cdef class Import(TableKernel):
    """A dense table comes as a matrix of keys and one of values, with a row for each bucket."""

    cdef int apply(self, Call* call, Target target) except -1 nogil:
        cdef Tensor keys = call.inputs[1][0], values = call.inputs[2][0]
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
