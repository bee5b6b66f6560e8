"""Ragged tensors inside variants. Each is a RAGGED sequence: its row splits from the outermost in, then its values."""

from libc.stdint cimport INT32_MAX, int64_t
from libc.string cimport memcpy

from tailrace._core.kernels.array.copying cimport append_dims
from tailrace._core.parts.ragged cimport check_nested_splits
from tailrace._core.parts.sequence cimport (
    RAGGED,
    Sequence,
    sequence_append,
    sequence_at,
    sequence_in,
    sequence_new,
    sequence_resize,
    variants_new,
    without_first_axis,
)
from tailrace._core.runtime.kernel cimport DONE, Call, Kernel, int_at, new_output, new_vector, output_slot, set_int
from tailrace._core.runtime.tensor cimport (
    DEAD,
    INT32,
    INT64,
    VARIANT,
    Shape,
    Tensor,
    Variant,
    byte_size,
    checked_product,
    dims_product,
    fail,
    item_size,
    same_shape,
    tensor_allocate,
    tensor_share,
)


cdef int encode_row(Call* call, Sequence* sequence, int64_t begin) except -1 nogil:
    """The row `begin` as a tensor of one level less. Its splits are copied to start at 0, and its values are shared."""
    cdef int level, levels = call.input_count - 1
    cdef int64_t i, end = begin + 1
    cdef const Tensor* splits
    cdef Tensor rows = call.inputs[levels][0]
    cdef Shape vector
    sequence_resize(sequence, max(levels - 1, 0))
    for level in range(levels):
        splits = call.inputs[level]
        if level:
            vector.rank, vector.dims[0] = 1, end - begin + 1
            tensor_allocate(&sequence.items[level - 1], call.arena, splits.dtype, &vector)
            for i in range(begin, end + 1):
                set_int(&sequence.items[level - 1], i - begin, int_at(splits, i) - int_at(splits, begin))
        begin, end = int_at(splits, begin), int_at(splits, end)
    rows.shape.dims[0] = end - begin
    rows.size = dims_product(&rows.shape, 1, rows.shape.rank)  # of one row, for byte_size
    rows.data += begin * byte_size(&rows)
    rows.size *= end - begin
    if levels == 0:
        rows.shape = without_first_axis(&rows.shape)
    return sequence_append(sequence, &rows)


cdef class Encode(Kernel):
    cdef bint batched

    def __init__(self, bint batched):
        self.batched = batched

    cdef int run(self, Call* call) except -1 nogil:
        cdef int i, levels = call.input_count - 1
        cdef Sequence* whole
        cdef Shape shape
        cdef int64_t row
        if levels or self.batched:
            check_nested_splits(<const Tensor**>call.inputs, levels, call.inputs[levels], False)
        if not self.batched:
            whole = sequence_new(output_slot(call, 0), call.arena, RAGGED, DEAD)
            for i in range(levels + 1):
                sequence_append(whole, call.inputs[i])
            return DONE
        shape.rank, shape.dims[0] = 1, call.inputs[0].shape.dims[0] - (levels > 0)
        cdef Variant** cells = variants_new(output_slot(call, 0), call.arena, &shape)
        for row in range(shape.dims[0]):
            encode_row(call, sequence_at(cells + row, call.arena, RAGGED, DEAD), row)
        return DONE


cdef inline const Tensor* part_of(const Tensor* encoded, int64_t index, int part) noexcept nogil:
    return &(<Sequence**>encoded.data)[index].items[part]


cdef inline int64_t last_split(const Tensor* splits) noexcept nogil:
    return int_at(splits, splits.size - 1)


cdef class Decode(Kernel):
    """Joins the encoded tensors into one, whose levels of splits are, from the outermost in:

    an evenly spaced one for each axis of the variants but the last, one with a row for each variant, and then the
    tensors' own levels, laid end to end.
    """

    cdef int levels, dtype, splits_dtype

    def __init__(self, int levels, int dtype, bint wide):
        self.levels = levels
        self.dtype = dtype
        self.splits_dtype = INT64 if wide else INT32

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* encoded = call.inputs[0]
        cdef int level, rank = encoded.shape.rank, made = call.output_count - 1
        cdef bint is_dense = self.levels == -1 and made == 0 and rank == 1
        cdef int levels = 0 if is_dense else made - rank
        cdef const Sequence* sequence
        cdef int64_t i
        if encoded.dtype != VARIANT or levels < 0 or self.levels not in (-1, levels):
            fail("variants of rank {} and ragged rank {} cannot give the ragged rank {}", rank, self.levels, made)
        for i in range(encoded.size):
            sequence = sequence_in((<Variant**>encoded.data)[i], RAGGED)
            if sequence.size != levels + 1 or sequence.items[levels].dtype != self.dtype:
                fail("the tensor at position {} has another ragged rank or dtype than the op states", i)
            if levels and sequence.items[0].dtype != self.splits_dtype:
                fail("the tensor at position {} has row splits of another dtype than the op states", i)
        if rank == 0:
            for level in range(levels + 1):
                tensor_share(call.outputs[level], part_of(encoded, 0, level))
            return DONE
        self.join_values(call, levels, is_dense)
        if is_dense:
            return DONE
        for level in range(rank - 1):
            new_vector(call, level, self.splits_dtype, dims_product(&encoded.shape, 0, level + 1) + 1)
            for i in range(call.outputs[level].size):
                set_int(call.outputs[level], i, i * encoded.shape.dims[level + 1])
        new_vector(call, rank - 1, self.splits_dtype, encoded.size + 1)
        cdef int64_t total = 0
        set_int(call.outputs[rank - 1], 0, 0)
        for i in range(encoded.size):
            total += part_of(encoded, i, 0).shape.dims[0] - (levels > 0)
            self.put(call.outputs[rank - 1], i + 1, total)
        for level in range(levels):
            total = self.join_splits(call, rank + level, level, total, level == levels - 1)
        return DONE

    cdef int put(self, Tensor* splits, int64_t position, int64_t value) except -1 nogil:
        if splits.dtype == INT32 and value > INT32_MAX:
            fail("int32 row splits cannot count {} items", value)
        set_int(splits, position, value)
        return 0

    cdef int64_t join_splits(self, Call* call, int index, int level, int64_t rows, bint is_last) except -1 nogil:
        cdef const Tensor* splits
        cdef int64_t i, row, items, filled = 0, total = 0
        new_vector(call, index, self.splits_dtype, rows + 1)
        set_int(call.outputs[index], 0, 0)
        for i in range(call.inputs[0].size):
            splits = part_of(call.inputs[0], i, level)
            items = part_of(call.inputs[0], i, level + 1).shape.dims[0] - (not is_last)
            if int_at(splits, 0) or last_split(splits) != items:
                fail("the row splits of the tensor at position {} do not cover its items", i)
            for row in range(1, splits.size):
                filled += 1
                self.put(call.outputs[index], filled, total + int_at(splits, row))
            total += last_split(splits)
        return total

    cdef int join_values(self, Call* call, int levels, bint stacks) except -1 nogil:
        cdef const Tensor* encoded = call.inputs[0]
        cdef const Tensor* values
        cdef Shape shape, inner, other
        cdef int64_t i
        shape.rank, shape.dims[0] = 1, 0
        inner.rank = 0
        for i in range(encoded.size):
            values = part_of(encoded, i, levels)
            other = values.shape if stacks else without_first_axis(&values.shape)
            if other.rank < 0 or (i and not same_shape(&inner, &other)):
                fail("the values of the tensor at position {} have a shape that cannot be joined to the others", i)
            inner = other
            shape.dims[0] = checked_product(shape.dims[0] + (1 if stacks else values.shape.dims[0]), 1)
        append_dims(&shape, &inner, 0, inner.rank)
        cdef char* cursor = new_output(call, call.output_count - 1, self.dtype, &shape)
        for i in range(encoded.size):
            values = part_of(encoded, i, levels)
            memcpy(cursor, values.data, values.size * item_size(self.dtype))
            cursor += byte_size(values)
        return 0
