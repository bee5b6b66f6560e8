"""Finds features in serialised examples, and reads their values. Strings are not copied until the step ends.

One pass over the examples looks each key up in a hash table, and notes where that feature's bytes lie. Then each
feature is read twice: to count its values, which sizes its outputs, and to write them.

    Example {1: Features}    Features {1: entries of {1: key, 2: Feature}}
    Feature {1: BytesList, or 2: FloatList, or 3: Int64List}    each list {1: values, which may be packed}
    SequenceExample {1: Features, 2: entries of {1: key, 2: FeatureList {1: a Feature for each step}}}
"""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from tailrace._core.kernels.parsing.wire cimport FIXED32, VARINT, Field, is_message, malformed, next_field, read_varint
from tailrace._core.kernels.text.spans cimport same_text, strings_of
from tailrace._core.runtime.fingerprint cimport fingerprint64
from tailrace._core.runtime.kernel cimport Call, new_vector, scratch
from tailrace._core.runtime.pacing cimport pace
from tailrace._core.runtime.tensor cimport FLOAT32, INT64, STRING, Span, checked_product, fail, item_size


cdef struct Column:  # one feature of every example, or of every step
    Span key
    int dtype
    int64_t rows
    Span* features  # with a length of 0 where it is missing
    int64_t* counts
    int64_t total
    int64_t widest
    const int64_t* steps  # of a feature list: the row at which each example starts


cdef inline int list_field(int dtype) noexcept nogil:
    """The field of a Feature that holds values of the dtype."""
    if dtype == STRING:
        return 1
    return 2 if dtype == FLOAT32 else 3


cdef inline int refuse(const Column* column, int64_t row, const char* cause) except -1 with gil:
    cdef int64_t example = row if column.steps == NULL else 0
    while column.steps != NULL and column.steps[example + 1] <= row:
        example += 1
    key = column.key.data[:min(column.key.length, 200)].decode(errors="replace") if column.key.length else ""
    from tailrace.errors import InvalidArgumentError
    raise InvalidArgumentError(f"the feature {key!r} of example {example} {cause.decode()}")


cdef inline int64_t read_values(const Column* column, int64_t row, char* target) except -1 nogil:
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
    while column != NULL and not same_text(column.key, key):
        position += 1
        column = index.slots[position & index.mask]
    return &index.slots[position & index.mask]


cdef inline int find_features(Index index, Span example, int number, int64_t row) except -1 nogil:
    """In the field of that number. Of entries with one key, the last counts."""
    cdef Field features, entry, part
    cdef Span key, value
    cdef Column* column
    while next_field(&example, &features):
        if not is_message(&features, number):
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


cdef inline Column* read_columns(Call* call, int number, int first_keys, int end_keys, int64_t count) except NULL nogil:
    """Those of the examples' field of that number, for the `count` keys in a range of inputs."""
    cdef const Span* examples = strings_of(call.inputs[0])
    cdef int64_t i, row, found = 0, work = 0, rows = call.inputs[0].size
    cdef Column* columns = <Column*>scratch(call, count, sizeof(Column))
    cdef Span* features = <Span*>scratch(call, checked_product(count, rows), sizeof(Span))
    cdef Index index = Index(NULL, 1)
    cdef Column** slot
    cdef int k
    if call.inputs[0].shape.rank > 1:
        fail("the examples must be a scalar or a vector")
    while index.mask < 2 * <uint64_t>count:
        index.mask = 2 * index.mask + 1
    index.slots = <Column**>scratch(call, index.mask + 1, sizeof(Column*))
    memset(index.slots, 0, (index.mask + 1) * sizeof(Column*))
    memset(features, 0, count * rows * sizeof(Span))
    for k in range(first_keys, end_keys):
        for i in range(call.inputs[k].size):
            if found < count:
                columns[found].key = strings_of(call.inputs[k])[i]
                columns[found].rows, columns[found].steps = rows, NULL
                slot = slot_of(index, columns[found].key)
                columns[found].features = features + found * rows if slot[0] == NULL else slot[0].features
                slot[0] = columns + found
            found += 1
    if found != count or end_keys < first_keys:
        fail("there are {} keys for {} features", found, count)
    for row in range(rows):
        pace(&work, examples[row].length)
        find_features(index, examples[row], number, row)
    return columns


cdef inline int count_values(Column* column, int64_t* counts) except -1 nogil:
    cdef int64_t row, work = 0
    column.counts = counts
    column.total = column.widest = 0
    for row in range(column.rows):
        pace(&work, column.features[row].length)
        counts[row] = read_values(column, row, NULL)
        column.total += counts[row]
        column.widest = max(column.widest, counts[row])
    return 0


cdef inline int write_values(Call* call, int output, const Column* column) except -1 nogil:
    cdef char* cursor = new_vector(call, output, column.dtype, column.total)
    cdef int64_t row
    for row in range(column.rows):
        cursor += read_values(column, row, cursor) * item_size(column.dtype)
    return 0
