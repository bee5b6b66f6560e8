"""Feature crosses: for each row, every way to pick one feature from each column, hashed or joined.

Dense, sparse and ragged columns are all first read as values with row splits. A row has as many crosses as the product
of its columns' lengths, which sizes the output. Each feature is hashed or spelt once, and `pick_next` then steps
through the combinations.
"""

from libc.stdint cimport INT32_MAX, INT64_MAX, int64_t, uint64_t

from tailrace._core.kernels.sparse.tensors cimport check_sparse
from tailrace._core.kernels.text.spans cimport DECIMAL_BYTES, append, decimal, require_scalar_string, scalar_string
from tailrace._core.parts.ragged cimport check_splits
from tailrace._core.runtime.arrays cimport pin
from tailrace._core.runtime.fingerprint cimport fingerprint64, fingerprint_cat, siphash
from tailrace._core.runtime.kernel cimport (
    DONE,
    Call,
    Kernel,
    int_at,
    new_matrix,
    new_vector,
    read_int,
    read_ints,
    require_rank,
    scratch,
    set_int,
)
from tailrace._core.runtime.tensor cimport BOOL, INT32, INT64, STRING, Span, Tensor, checked_product, fail

import numpy as np

cdef enum:
    DENSE, SPARSE, RAGGED

cdef enum:
    JOINED, JOINED_BY_INPUT, KEYED, SALTED

cdef struct Column:
    int kind
    const Tensor* values
    int64_t* splits
    int64_t position  # of the feature that is picked
    uint64_t* hashes
    Span* words


cdef class Cross(Kernel):
    """A column is its kind, then the inputs that hold its values, its indices or splits, and its shape.

    The result is a sparse tensor, or with a `splits_dtype` a ragged one.
    """

    cdef list pins
    cdef const int64_t* columns
    cdef int column_count, method, splits_dtype
    cdef uint64_t buckets, key

    def __init__(self, columns, str method, uint64_t buckets=0, uint64_t key=0, int splits_dtype=0):
        table = [(("dense", "sparse", "ragged").index(kind), *inputs) for kind, *inputs in columns]
        if not table:
            fail("it has no columns")
        self.pins, self.column_count = [], len(table)
        self.columns = <int64_t*>pin(self.pins, np.array(table, np.int64), 8, 4 * len(table))
        self.method = ("joined", "joined by input", "keyed", "salted").index(method)
        self.buckets, self.key = buckets, key
        self.splits_dtype = splits_dtype and (INT32 if splits_dtype == INT32 else INT64)

    cdef int64_t read_column(self, Call* call, Column* column, int index) except -1 nogil:
        """Returns its number of rows."""
        cdef const int64_t* about = self.columns + 4 * index
        cdef int k
        for k in range(1, 4):
            if not 0 <= about[k] < call.input_count:
                fail("it has fewer inputs than its attrs state")
        cdef const Tensor* values = call.inputs[about[1]]
        cdef const Tensor* layout = call.inputs[about[2]]
        cdef const Tensor* shape = call.inputs[about[3]]
        cdef int64_t row, rows, position = 0
        column.kind, column.values = <int>about[0], values
        if values.dtype != STRING and values.dtype != INT64:
            fail("the features must be strings or int64")
        require_rank(values, 2 if column.kind == DENSE else 1, "a column's values")
        if column.kind == RAGGED:
            check_splits(layout, values.size, False)
        elif column.kind == SPARSE:
            check_sparse(layout, values, shape, 1)
            if shape.size != 2:
                fail("a sparse column must be a matrix")
        if column.kind == DENSE:
            rows = values.shape.dims[0]
        elif column.kind == SPARSE:
            rows = int_at(shape, 0)
        else:
            rows = layout.size - 1
        column.splits = <int64_t*>scratch(call, checked_product(rows, 1) + 1, sizeof(int64_t))
        for row in range(rows + 1):
            if column.kind == SPARSE:
                column.splits[row] = position
                while position < values.size and int_at(layout, 2 * position) == row:
                    position += 1
            elif column.kind == DENSE:
                column.splits[row] = row * values.shape.dims[1]
            else:
                column.splits[row] = int_at(layout, row)
        return rows

    cdef int run(self, Call* call) except -1 nogil:
        cdef int k, count = self.column_count
        cdef Column* columns = <Column*>scratch(call, count, sizeof(Column))
        cdef int64_t i, row, size, widest = 0, rows = self.read_column(call, columns, 0)
        for k in range(1, count):
            if self.read_column(call, columns + k, k) != rows:
                fail("column {} does not have {} rows, as the first has", k, rows)
        cdef int64_t* ends = <int64_t*>scratch(call, rows + 1, sizeof(int64_t))
        ends[0] = 0
        for row in range(rows):
            size = 1
            for k in range(count):
                size = checked_product(size, columns[k].splits[row + 1] - columns[k].splits[row])
            ends[row + 1] = checked_product(ends[row] + size, 1)
            widest = max(widest, size)
        cdef int index = 0 if self.splits_dtype else 1
        if self.method >= KEYED:
            self.hash(call, columns, count, ends, rows, <uint64_t*>new_vector(call, index, INT64, ends[rows]))
        else:
            self.join(call, columns, count, ends, rows, <Span*>new_vector(call, index, STRING, ends[rows]))
        if self.splits_dtype:
            if self.splits_dtype == INT32 and ends[rows] > INT32_MAX:
                fail("int32 row splits cannot count {} items", ends[rows])
            new_vector(call, 1, self.splits_dtype, rows + 1)
            for row in range(rows + 1):
                set_int(call.outputs[1], row, ends[row])
            return DONE
        cdef int64_t* indices = <int64_t*>new_matrix(call, 0, INT64, ends[rows], 2)
        for row in range(rows):
            for i in range(ends[row], ends[row + 1]):
                indices[2 * i], indices[2 * i + 1] = row, i - ends[row]
        indices = <int64_t*>new_vector(call, 2, INT64, 2)
        indices[0], indices[1] = rows, widest
        return DONE

    cdef int hash(
        self, Call* call, Column* columns, int count, const int64_t* ends, int64_t rows, uint64_t* target
    ) except -1 nogil:
        cdef Tensor** options
        cdef uint64_t state, buckets = self.buckets
        cdef const int64_t* salt = NULL
        cdef int64_t i, row
        cdef int k
        if self.method == SALTED:
            options = call.inputs + max(call.input_count - 3, 0)
            if call.input_count < 4 or options[1].dtype != BOOL or options[1].size != 1 or options[2].size != 2:
                fail("strong_hash must be a bool, and the salt two numbers")
            buckets = max(read_int(options[0], "num_buckets"), 0)
            salt = read_ints(call, options[2], "the salt") if options[1].data[0] else NULL
        for k in range(count):
            columns[k].hashes = <uint64_t*>scratch(call, columns[k].values.size, sizeof(uint64_t))
            hash_features(columns + k, self.method == SALTED, salt)
        for row in range(rows):
            for i in range(ends[row], ends[row + 1]):
                pick_next(columns, count, row, i == ends[row])
                state = columns[0].hashes[columns[0].position]
                if self.method == KEYED:
                    state = fingerprint_cat(self.key, state)
                for k in range(1, count):
                    state = fingerprint_cat(state, columns[k].hashes[columns[k].position])
                target[i] = state % (buckets or <uint64_t>INT64_MAX)
        return 0

    cdef int join(
        self, Call* call, Column* columns, int count, const int64_t* ends, int64_t rows, Span* target
    ) except -1 nogil:
        cdef Span separator = Span("_X_", 3)
        cdef int64_t i, row, size = 0
        cdef char* cursor
        cdef int k
        if self.method == JOINED_BY_INPUT:
            require_scalar_string(call.inputs[call.input_count - 1])
            separator = scalar_string(call.inputs[call.input_count - 1])
        for k in range(count):
            columns[k].words = words_of(call, columns[k].values)
        for row in range(rows):
            for i in range(ends[row], ends[row + 1]):
                pick_next(columns, count, row, i == ends[row])
                for k in range(count):
                    size = checked_product(size + separator.length + columns[k].words[columns[k].position].length, 1)
        cursor = <char*>scratch(call, size, 1)
        for row in range(rows):
            for i in range(ends[row], ends[row + 1]):
                pick_next(columns, count, row, i == ends[row])
                target[i].data = cursor
                for k in range(count):
                    if k:
                        cursor = append(cursor, separator)
                    cursor = append(cursor, columns[k].words[columns[k].position])
                target[i].length = cursor - target[i].data
        return 0


cdef inline void pick_next(Column* columns, int count, int64_t row, bint is_first) noexcept nogil:
    """The last column changes fastest."""
    cdef int k
    for k in range(count - 1, -1, -1):
        if not is_first and columns[k].position + 1 < columns[k].splits[row + 1]:
            columns[k].position += 1
            return
        columns[k].position = columns[k].splits[row]


cdef void hash_features(Column* column, bint salted, const int64_t* salt) noexcept nogil:
    cdef const Tensor* values = column.values
    cdef Span text
    cdef int64_t i
    for i in range(values.size):
        if values.dtype == INT64 and salt == NULL and (not salted or column.kind == DENSE):
            column.hashes[i] = int_at(values, i)
            continue
        # TensorFlow hashes the low four bytes of an integer.
        text = (<Span*>values.data)[i] if values.dtype == STRING else Span(values.data + 8 * i, 4)
        if salt == NULL:
            column.hashes[i] = fingerprint64(text.data, text.length)
        else:
            column.hashes[i] = siphash(text.data, text.length, salt[0], salt[1])


cdef Span* words_of(Call* call, const Tensor* values) except NULL nogil:
    cdef int64_t i
    if values.dtype == STRING:
        return <Span*>values.data
    cdef Span* words = <Span*>scratch(call, values.size, sizeof(Span))
    cdef char* space = <char*>scratch(call, values.size, DECIMAL_BYTES)
    for i in range(values.size):
        words[i] = decimal(int_at(values, i), space + i * DECIMAL_BYTES)
    return words
