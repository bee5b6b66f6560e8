"""Kernels that tell equal elements apart: Unique and ListDiff.

Each element gets an identity, an integer that only equal elements share. Identities, strings and rows of identities
are then numbered as they first occur.
"""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from tailrace._core.kernels.array.copying cimport CopyKernel, Walk, copy_strided, gather_runs, walk_axis, walk_start
from tailrace._core.kernels.math.sorting cimport bit_length, is_float, is_real, key_at
from tailrace._core.parts.hashing cimport Secret, hash_integer, hash_text, secret_init
from tailrace._core.runtime.kernel cimport (
    DONE,
    Call,
    int_at,
    new_output,
    new_vector,
    normal_axis,
    read_int,
    read_ints,
    require_rank,
    require_same_dtype,
    scratch,
    set_int,
)
from tailrace._core.runtime.pacing cimport pace, pace_at
from tailrace._core.runtime.tensor cimport (
    BOOL,
    COMPLEX64,
    COMPLEX128,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    STRING,
    Shape,
    Span,
    Tensor,
    byte_size,
    dims_product,
    fail,
    item_size,
    vector_over,
)

cdef struct Numbering:
    int64_t size  # of the items
    int64_t count  # of the distinct ones
    int32_t* numbers  # for each item
    int64_t* firsts  # for each number, the item that first had it


cdef int begin_numbering(Call* call, Numbering* found, int64_t size) except -1 nogil:
    if size > INT32_MAX:
        fail("there are more than {} elements", INT32_MAX)
    found.size, found.count = size, 0
    found.numbers = <int32_t*>scratch(call, size, sizeof(int32_t))
    found.firsts = <int64_t*>scratch(call, size, sizeof(int64_t))
    return 0


cdef int32_t* empty_table(Call* call, int64_t slots) except NULL nogil:
    """A slot holds a number, or -1. A hash is seeded by the table's address, so that no fixed input collides."""
    return <int32_t*>memset(scratch(call, slots, sizeof(int32_t)), 0xFF, slots * sizeof(int32_t))


cdef inline void take_number(Numbering* found, int32_t* slot, int64_t item) noexcept nogil:
    """The slot's, or else the next one. It has no branch to mispredict."""
    cdef int32_t is_new = slot[0] < 0
    cdef int32_t number = slot[0] + (-is_new & <int32_t>(found.count + 1))
    slot[0] = found.numbers[item] = number
    found.firsts[found.count] = item
    found.count += is_new


cdef int number_integers(Call* call, Numbering* result, const int64_t* items, int64_t size) except -1 nogil:
    """Integers from a short range have a slot each. Others share a hash table with linear probing."""
    cdef int64_t i, least = items[0] if size else 0, most = least
    cdef uint64_t slot, mask = (<uint64_t>2 << bit_length(size)) - 1
    cdef int32_t* table
    begin_numbering(call, result, size)
    cdef Numbering found = result[0]
    for i in range(size):
        least, most = min(least, items[i]), max(most, items[i])
    if <uint64_t>most - <uint64_t>least <= mask:
        table = empty_table(call, most - least + 1)
        for i in range(size):
            pace_at(i)
            take_number(&found, &table[items[i] - least], i)
    else:
        table = empty_table(call, mask + 1)
        for i in range(size):
            pace_at(i)
            slot = hash_integer(items[i], <size_t>table) & mask
            while table[slot] >= 0 and items[found.firsts[table[slot]]] != items[i]:
                slot = (slot + 1) & mask
            take_number(&found, &table[slot], i)
    result.count = found.count
    return 0


cdef inline bint same_bytes(Span a, Span b) noexcept nogil:
    return a.length == b.length and (a.length == 0 or memcmp(a.data, b.data, a.length) == 0)


cdef int number_spans(Call* call, Numbering* found, const Span* items, int64_t size) except -1 nogil:
    cdef int64_t i, work = 0
    cdef uint64_t slot, mask = (<uint64_t>2 << bit_length(size)) - 1
    cdef Secret secret
    begin_numbering(call, found, size)
    cdef int32_t* table = empty_table(call, mask + 1)
    secret_init(&secret, <size_t>table)
    for i in range(size):
        pace(&work, items[i].length)
        slot = hash_text(items[i].data, items[i].length, &secret) & mask
        while table[slot] >= 0 and not same_bytes(items[found.firsts[table[slot]]], items[i]):
            slot = (slot + 1) & mask
        take_number(found, &table[slot], i)
    return 0


cdef inline int parts_of(int dtype) noexcept nogil:
    return 2 if dtype == COMPLEX64 or dtype == COMPLEX128 else 1


cdef const int64_t* identities(Call* call, const Tensor* x) except NULL nogil:
    """Two for a complex element. As in TensorFlow, the two zeros are one, and each NaN is new."""
    cdef int dtype = FLOAT32 if x.dtype == COMPLEX64 else FLOAT64 if x.dtype == COMPLEX128 else x.dtype
    cdef int64_t i, all_ones = -1, size = x.size * parts_of(x.dtype)
    cdef Numbering found
    if dtype == INT32 or dtype == INT64:
        return read_ints(call, x, "the input")
    cdef int64_t* keys = <int64_t*>scratch(call, size, sizeof(int64_t))
    if dtype == STRING:
        number_spans(call, &found, <Span*>x.data, size)
        for i in range(size):
            keys[i] = found.numbers[i]
        return keys
    if not is_real(dtype) and dtype != BOOL:
        fail("elements of this dtype cannot be compared")
    cdef int64_t nan = key_at(<char*>&all_ones, dtype, 0)
    for i in range(size):
        keys[i] = key_at(x.data, dtype, i)
        if keys[i] == nan and is_float(dtype):
            keys[i] += i
    return keys


cdef int number_slices(Call* call, Numbering* found, const Tensor* x, int axis, int isa) except -1 nogil:
    cdef int64_t i, size = x.shape.dims[axis], outer = dims_product(&x.shape, 0, axis)
    cdef int64_t inner = dims_product(&x.shape, axis + 1, x.shape.rank) * parts_of(x.dtype)
    cdef Walk walk
    if outer == inner == 1:
        if x.dtype == STRING:
            return number_spans(call, found, <Span*>x.data, size)
        return number_integers(call, found, identities(call, x), size)
    cdef const char* keys = <const char*>identities(call, x)
    cdef int64_t* rows = <int64_t*>scratch(call, size * outer * inner, sizeof(int64_t))
    walk_start(&walk, sizeof(int64_t), isa, 1)
    walk_axis(&walk, size, inner, outer * inner)
    walk_axis(&walk, outer, size * inner, inner)
    walk_axis(&walk, inner, 1, 1)
    copy_strided(&walk, <char*>rows, keys)
    cdef Span* spans = <Span*>scratch(call, size, sizeof(Span))
    for i in range(size):
        spans[i] = Span(<char*>(rows + i * outer * inner), outer * inner * sizeof(int64_t))
    return number_spans(call, found, spans, size)


cdef class Unique(CopyKernel):
    """Of a vector, or of the slices along the axis that a second input names. A third output has the counts."""

    cdef int index_type

    def __init__(self, bint wide):
        self.index_type = INT64 if wide else INT32

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef Shape shape = x.shape
        cdef Numbering found
        cdef int64_t i
        cdef int axis = 0
        if call.input_count == 2:
            require_rank(call.inputs[1], 1, "the axis")
        if call.input_count == 2 and call.inputs[1].size:
            axis = normal_axis(read_int(call.inputs[1], "the axis"), x.shape.rank)
        else:
            require_rank(x, 1, "the input")
        number_slices(call, &found, x, axis, self.isa)
        shape.dims[axis] = found.count
        gather_runs(
            new_output(call, 0, x.dtype, &shape), x.data, dims_product(&shape, 0, axis), found.size, found.firsts,
            found.count, dims_product(&shape, axis + 1, shape.rank) * item_size(x.dtype), self.isa, 1,
        )
        cdef char* numbers = new_vector(call, 1, self.index_type, found.size)
        if self.index_type == INT32:
            memcpy(numbers, found.numbers, found.size * sizeof(int32_t))
        else:
            for i in range(found.size):
                (<int64_t*>numbers)[i] = found.numbers[i]
        if call.output_count == 3:
            memset(new_vector(call, 2, self.index_type, found.count), 0, found.count * item_size(self.index_type))
            for i in range(found.size):
                set_int(call.outputs[2], found.numbers[i], int_at(call.outputs[2], found.numbers[i]) + 1)
        return DONE


cdef class ListDiff(Unique):
    """Numbers y and then x as one vector, and keeps the elements whose number first occurs in x."""

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef const Tensor* y = call.inputs[1]
        cdef Numbering found
        cdef int64_t i, count = 0
        if x.shape.rank != 1 or y.shape.rank != 1:
            fail("x and y must be vectors")
        require_same_dtype(x, y)
        cdef Tensor both = vector_over(scratch(call, y.size + x.size, item_size(x.dtype)), x.dtype, y.size + x.size)
        memcpy(both.data, y.data, byte_size(y))
        memcpy(both.data + byte_size(y), x.data, byte_size(x))
        number_slices(call, &found, &both, 0, self.isa)
        cdef int64_t* kept = <int64_t*>scratch(call, x.size, sizeof(int64_t))
        for i in range(x.size):
            kept[count] = i
            count += found.firsts[found.numbers[y.size + i]] >= y.size
        cdef char* out = <char*>new_vector(call, 0, x.dtype, count)
        gather_runs(out, x.data, 1, x.size, kept, count, item_size(x.dtype), self.isa, 1)
        new_vector(call, 1, self.index_type, count)
        for i in range(count):
            set_int(call.outputs[1], i, kept[i])
        return DONE
