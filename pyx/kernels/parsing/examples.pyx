"""Parses serialised tf.Examples straight from protobuf's wire format. Strings are not copied until the step ends.

One pass over the examples looks each key up in a hash table, and notes where that feature's bytes lie. Then each
feature is read twice: to count its values, which sizes its outputs, and to write them.

    Example {1: Features}    Features {1: entries of {1: key, 2: Feature}}
    Feature {1: BytesList, or 2: FloatList, or 3: Int64List}    each list {1: values, which may be packed}
"""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from tailrace._core.kernels.text.spans cimport strings_of
from tailrace._core.runtime.arrays cimport pin
from tailrace._core.runtime.fingerprint cimport fingerprint64
from tailrace._core.runtime.kernel cimport DONE, Call, Kernel, new_matrix, new_output, new_vector, scratch, set_int
from tailrace._core.runtime.tensor cimport (
    FLOAT32,
    INT32,
    INT64,
    MAX_RANK,
    STRING,
    Shape,
    Span,
    Tensor,
    append_dim,
    byte_size,
    checked_product,
    element_count,
    fail,
    item_size,
)

import numpy as np

from tailrace.errors import InvalidArgumentError

cdef enum:  # wire types
    VARINT = 0
    FIXED64 = 1
    DELIMITED = 2
    FIXED32 = 5

cdef enum:
    SPARSE, DENSE, RAGGED

cdef enum:  # the columns of a feature's row in a kernel
    KIND, DTYPE, SPLITS_DTYPE, OUTPUT, RANK, DIMS

cdef struct Field:
    uint64_t tag
    uint64_t number  # of a varint
    Span body  # of any other

cdef struct Column:  # one feature of every example
    Span key
    int dtype
    int64_t rows
    Span* features  # with a length of 0 where it is missing
    int64_t* counts
    int64_t total
    int64_t widest


cdef inline int read_varint(Span* rest, uint64_t* number) except -1 nogil:
    cdef int i
    number[0] = 0
    for i in range(min(rest.length, 10)):
        number[0] |= <uint64_t>(rest.data[i] & 0x7f) << 7 * i
        if <uint8_t>rest.data[i] < 0x80:
            rest.data, rest.length = rest.data + i + 1, rest.length - i - 1
            return 0
    return malformed()


cdef int malformed() except -1 nogil:
    return fail("an input is not a serialised tf.Example, or is cut short")


cdef inline int next_field(Span* rest, Field* field) except -1 nogil:
    """0 at the end of the message."""
    if rest.length == 0:
        return 0
    read_varint(rest, &field.tag)
    cdef int wire = field.tag & 7
    cdef uint64_t size = 8 if wire == FIXED64 else 4
    if wire == VARINT:
        read_varint(rest, &field.number)
        return 1
    if wire == DELIMITED:
        read_varint(rest, &size)
    if wire not in (FIXED64, DELIMITED, FIXED32) or size > <uint64_t>rest.length:
        malformed()
    field.body = Span(rest.data, size)
    rest.data, rest.length = rest.data + size, rest.length - size
    return 1


cdef inline bint is_message(const Field* field, int number) noexcept nogil:
    return field.tag == <uint64_t>(number << 3 | DELIMITED)


cdef inline int list_field(int dtype) noexcept nogil:
    """The field of a Feature that holds values of the dtype."""
    if dtype == STRING:
        return 1
    return 2 if dtype == FLOAT32 else 3


cdef int refuse(const Column* column, int64_t row, const char* cause) except -1 with gil:
    key = column.key.data[:min(column.key.length, 200)].decode(errors="replace") if column.key.length else ""
    raise InvalidArgumentError(f"the feature {key!r} of example {row} {cause.decode()}")


cdef int64_t read_values(const Column* column, int64_t row, char* target) except -1 nogil:
    """How many there are. They are written too, unless `target` is NULL."""
    cdef Span rest = column.features[row]
    cdef Field field
    cdef int64_t count = 0
    if not next_field(&rest, &field):
        return 0
    if not is_message(&field, list_field(column.dtype)):
        refuse(column, row, "has another dtype than the op states")
    rest = field.body
    while next_field(&rest, &field):
        if column.dtype == STRING and is_message(&field, 1):
            if target != NULL:
                (<Span*>target)[count] = field.body
            count += 1
        elif column.dtype == FLOAT32 and (is_message(&field, 1) or field.tag == 8 | FIXED32):
            if field.body.length % 4:
                malformed()
            if target != NULL:
                memcpy(target + 4 * count, field.body.data, field.body.length)
            count += field.body.length // 4
        elif column.dtype == INT64 and field.tag == 8 | VARINT:
            if target != NULL:
                (<uint64_t*>target)[count] = field.number
            count += 1
        elif column.dtype == INT64 and is_message(&field, 1):
            while field.body.length:
                read_varint(&field.body, <uint64_t*>target + count if target != NULL else &field.number)
                count += 1
        else:
            malformed()
    return count


cdef struct Index:  # of the columns, by key
    Column** slots
    uint64_t mask


cdef inline Column** slot_of(Index index, Span key) noexcept nogil:
    cdef uint64_t position = fingerprint64(key.data, key.length)
    cdef Column* column = index.slots[position & index.mask]
    while column != NULL and (column.key.length != key.length or memcmp(column.key.data, key.data, key.length)):
        position += 1
        column = index.slots[position & index.mask]
    return &index.slots[position & index.mask]


cdef int find_features(Index index, Span example, int64_t row) except -1 nogil:
    """Of entries with one key, the last counts."""
    cdef Field features, entry, part
    cdef Span key, value
    cdef Column* column
    while next_field(&example, &features):
        if not is_message(&features, 1):
            continue
        while next_field(&features.body, &entry):
            if not is_message(&entry, 1):
                malformed()
            key = value = Span(entry.body.data, 0)
            while next_field(&entry.body, &part):
                if is_message(&part, 1):
                    key = part.body
                elif is_message(&part, 2):
                    value = part.body
            column = slot_of(index, key)[0]
            if column != NULL:
                column.features[row] = value
    return 0


cdef int write_values(Call* call, int output, const Column* column) except -1 nogil:
    cdef char* cursor = new_vector(call, output, column.dtype, column.total)
    cdef int64_t row
    for row in range(column.rows):
        cursor += read_values(column, row, cursor) * item_size(column.dtype)
    return 0


cdef int write_sparse(Call* call, int output, int step, const Column* column, bint batched) except -1 nogil:
    """An index is (row, i). Without a batch it is (i), which then overwrites the row."""
    cdef int64_t* indices = <int64_t*>new_matrix(call, output, INT64, column.total, 1 + batched)
    cdef int64_t row, i
    for row in range(column.rows):
        for i in range(column.counts[row]):
            indices[0] = row
            indices[batched] = i
            indices += 1 + batched
    indices = <int64_t*>new_vector(call, output + 2 * step, INT64, 1 + batched)
    indices[0] = column.rows
    indices[batched] = column.widest
    return write_values(call, output + step, column)


cdef int write_ragged(Call* call, int output, int step, const Column* column, int dtype, bint batched) except -1 nogil:
    cdef int64_t row, total = 0
    new_vector(call, output + step, dtype, column.rows + 1 if batched else 0)
    for row in range(call.outputs[output + step].size):
        set_int(call.outputs[output + step], row, total)
        if row < column.rows:
            total += column.counts[row]
    return write_values(call, output, column)


cdef int write_dense(
    Call* call, const int64_t* about, const Column* column, const Tensor* default, bint batched
) except -1 nogil:
    """A feature whose first size is unknown is padded to the widest row. Any other has its default where missing."""
    cdef bint pads = about[RANK] > 0 and about[DIMS] < 0
    cdef int64_t row, i, odd, count, size = item_size(column.dtype)
    cdef Shape shape
    shape.rank, shape.dims[0] = batched, 1
    for i in range(about[RANK]):
        append_dim(&shape, 1 if pads and i == 0 else about[DIMS + i])
    cdef int64_t each = element_count(&shape), width = column.widest if pads else each
    cdef bint default_fits = default.size == 1 if pads else default.size in (0, each)
    if default.dtype != column.dtype or not default_fits:
        refuse(column, 0, "has a default of another dtype or size")
    if pads:
        shape.dims[batched] = width // max(each, 1)
    if batched:
        shape.dims[0] = column.rows
    for row in range(column.rows):
        odd = column.counts[row] % each if pads and each else column.counts[row] - each
        if odd and column.features[row].length:
            refuse(column, row, "has a number of values that does not suit its shape")
        if not pads and not column.features[row].length and default.size < each:
            refuse(column, row, "is missing, and has no default")
    cdef char* cursor = new_output(call, <int>about[OUTPUT], column.dtype, &shape)
    for row in range(column.rows):
        count = read_values(column, row, cursor)
        if pads:
            for i in range(count, width):
                memcpy(cursor + i * size, default.data, size)
        elif not column.features[row].length:
            memcpy(cursor, default.data, byte_size(default))
        cursor += width * size
    return 0


cdef class ParseExamples(Kernel):
    """The inputs are the examples, their names, any tensors of keys, and each dense feature's default.

    Keys come in the order of `sparse`, `dense` and `ragged`, which hold dtypes, (dtype, shape) and
    (dtype, the splits' dtype).
    """

    cdef list pins
    cdef const int64_t* features
    cdef int sparse, dense, ragged

    def __init__(self, list sparse, list dense, list ragged):
        self.sparse = len(sparse)
        self.dense = len(dense)
        self.ragged = len(ragged)
        first_dense = 3 * len(sparse)  # among the outputs
        first_ragged = first_dense + len(dense)
        rows = [[SPARSE, dtype, 0, i, 0] for i, dtype in enumerate(sparse)]
        for i, (dtype, shape) in enumerate(dense):
            if shape is None or len(shape) >= MAX_RANK or None in shape[1:]:
                fail("a dense feature's shape must be known, but for its first size")
            dims = [-1 if size is None else size for size in shape]
            rows.append([DENSE, dtype, 0, first_dense + i, len(dims), *dims])
        for i, (dtype, splits) in enumerate(ragged):
            rows.append([RAGGED, dtype, INT32 if splits == INT32 else INT64, first_ragged + i, 0])
        if not all([row[DTYPE] in (FLOAT32, INT64, STRING) for row in rows]):
            fail("a feature must be float32, int64 or string")
        padded = [row + [0] * (DIMS + MAX_RANK - len(row)) for row in rows]
        self.pins = []
        self.features = <int64_t*>pin(self.pins, np.array(padded, np.int64), 8, len(rows) * (DIMS + MAX_RANK))

    cdef Column* read_columns(self, Call* call) except NULL nogil:
        cdef const Span* examples = strings_of(call.inputs[0])
        cdef int64_t i, row, found = 0, count = self.sparse + self.dense + self.ragged, rows = call.inputs[0].size
        cdef Column* columns = <Column*>scratch(call, count, sizeof(Column))
        cdef Span* features = <Span*>scratch(call, checked_product(count, rows), sizeof(Span))
        cdef Index index = Index(NULL, 1)
        cdef Column** slot
        cdef int k
        while index.mask < 2 * <uint64_t>count:
            index.mask = 2 * index.mask + 1
        index.slots = <Column**>scratch(call, index.mask + 1, sizeof(Column*))
        memset(index.slots, 0, (index.mask + 1) * sizeof(Column*))
        memset(features, 0, count * rows * sizeof(Span))
        for k in range(2, call.input_count - self.dense):
            for i in range(call.inputs[k].size):
                if found < count:
                    columns[found].key = strings_of(call.inputs[k])[i]
                    slot = slot_of(index, columns[found].key)
                    columns[found].features = features + found * rows if slot[0] == NULL else slot[0].features
                    slot[0] = columns + found
                found += 1
        if found != count or call.input_count < 2 + self.dense:
            fail("there are {} keys for {} features", found, count)
        for row in range(rows):
            find_features(index, examples[row], row)
        return columns

    cdef int run(self, Call* call) except -1 nogil:
        cdef bint batched = call.inputs[0].shape.rank
        cdef int64_t row, rows = call.inputs[0].size
        cdef const int64_t* about
        cdef int k
        if call.inputs[0].shape.rank > 1:
            fail("the examples must be a scalar or a vector")
        cdef Column* column = self.read_columns(call)
        cdef int64_t* counts = <int64_t*>scratch(call, rows, sizeof(int64_t))
        for k in range(self.sparse + self.dense + self.ragged):
            about = self.features + k * (DIMS + MAX_RANK)
            column.dtype = <int>about[DTYPE]
            column.rows = rows
            column.counts = counts
            column.total = column.widest = 0
            for row in range(rows):
                counts[row] = read_values(column, row, NULL)
                column.total += counts[row]
                column.widest = max(column.widest, counts[row])
            if about[KIND] == SPARSE:
                write_sparse(call, <int>about[OUTPUT], self.sparse, column, batched)
            elif about[KIND] == RAGGED:
                write_ragged(call, <int>about[OUTPUT], self.ragged, column, <int>about[SPLITS_DTYPE], batched)
            else:
                write_dense(call, about, column, call.inputs[call.input_count - self.dense + k - self.sparse], batched)
            column += 1
        return DONE
