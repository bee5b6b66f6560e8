"""Parses tf.Examples and tf.SequenceExamples into sparse, dense and ragged tensors."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from tailrace._core.kernels.parsing.columns cimport (
    Column,
    count_values,
    read_columns,
    read_values,
    refuse,
    write_values,
)
from tailrace._core.kernels.parsing.wire cimport Field, is_message, malformed, next_field
from tailrace._core.kernels.text.growing cimport Growing, extend, growing
from tailrace._core.runtime.arrays cimport pin
from tailrace._core.runtime.kernel cimport DONE, Call, Kernel, new_matrix, new_output, new_vector, scratch, set_int
from tailrace._core.runtime.pacing cimport pace
from tailrace._core.runtime.tensor cimport (
    BOOL,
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
    dims_product,
    element_count,
    fail,
    item_size,
)

import numpy as np

cdef enum:
    SPARSE, DENSE, RAGGED

cdef enum:  # the columns of a feature's row in a kernel
    KIND, DTYPE, SPLITS_DTYPE, OUTPUT, RANK, DIMS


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


cdef class Parser(Kernel):
    """Keys come in the order of `sparse`, `dense` and `ragged`, which hold dtypes, (dtype, shape) and
    (dtype, the splits' dtype). A dense feature has `dense_outputs` outputs.
    """

    cdef list pins
    cdef const int64_t* features
    cdef int sparse, dense, ragged

    def __init__(self, list sparse, list dense, list ragged, int dense_outputs):
        self.sparse = len(sparse)
        self.dense = len(dense)
        self.ragged = len(ragged)
        first_dense = 3 * len(sparse)  # among the outputs
        first_ragged = first_dense + dense_outputs * len(dense)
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


cdef class ParseExamples(Parser):
    """The inputs are the examples, their names, any tensors of keys, and each dense feature's default."""

    def __init__(self, list sparse, list dense, list ragged):
        super().__init__(sparse, dense, ragged, 1)

    cdef int run(self, Call* call) except -1 nogil:
        cdef bint batched = call.inputs[0].shape.rank
        cdef int k, count = self.sparse + self.dense + self.ragged
        cdef Column* column = read_columns(call, 1, 2, call.input_count - self.dense, count)
        cdef int64_t* counts = <int64_t*>scratch(call, call.inputs[0].size, sizeof(int64_t))
        cdef const int64_t* about
        for k in range(count):
            about = self.features + k * (DIMS + MAX_RANK)
            column.dtype = <int>about[DTYPE]
            count_values(column, counts)
            if about[KIND] == SPARSE:
                write_sparse(call, <int>about[OUTPUT], self.sparse, column, batched)
            elif about[KIND] == RAGGED:
                write_ragged(call, <int>about[OUTPUT], self.ragged, column, <int>about[SPLITS_DTYPE], batched)
            else:
                write_dense(call, about, column, call.inputs[call.input_count - self.dense + k - self.sparse], batched)
            column += 1
        return DONE


cdef int64_t spread_steps(Call* call, Column* column) except -1 nogil:
    """Makes a row of each step of a column of feature lists. Gives the most steps that an example has."""
    cdef int64_t* steps = <int64_t*>scratch(call, column.rows + 1, sizeof(int64_t))
    cdef Growing features = growing(call)
    cdef int64_t row, longest = 0, work = 0
    cdef Field field
    cdef Span rest
    steps[0] = 0
    for row in range(column.rows):
        rest = column.features[row]
        pace(&work, rest.length)
        while next_field(&rest, &field):
            if not is_message(&field, 1):
                malformed()
            (<Span*>extend(&features, sizeof(Span)))[0] = field.body
        steps[row + 1] = features.size // sizeof(Span)
        longest = max(longest, steps[row + 1] - steps[row])
    column.rows, column.features, column.steps = steps[column.rows], <Span*>features.data, steps
    count_values(column, <int64_t*>scratch(call, column.rows, sizeof(int64_t)))
    return longest


cdef int write_sparse_list(Call* call, int output, int step, const Column* column, int64_t longest) except -1 nogil:
    """An index is (example, step, i). Without a batch, the step overwrites the example."""
    cdef int batched = call.inputs[0].shape.rank
    cdef int64_t* indices = <int64_t*>new_matrix(call, output, INT64, column.total, 2 + batched)
    cdef int64_t example, row, i
    for example in range(call.inputs[0].size):
        for row in range(column.steps[example], column.steps[example + 1]):
            for i in range(column.counts[row]):
                indices[0] = example
                indices[batched] = row - column.steps[example]
                indices[batched + 1] = i
                indices += 2 + batched
    indices = <int64_t*>new_vector(call, output + 2 * step, INT64, 2 + batched)
    indices[0] = call.inputs[0].size
    indices[batched] = longest
    indices[batched + 1] = column.widest
    return write_values(call, output + step, column)


cdef int write_dense_list(
    Call* call, const int64_t* about, int step, const Column* column, int64_t longest
) except -1 nogil:
    """Padded with zeros to the longest list; and the lists' lengths."""
    cdef int64_t* lengths = <int64_t*>new_output(call, <int>about[OUTPUT] + step, INT64, &call.inputs[0].shape)
    cdef Shape shape = call.inputs[0].shape
    cdef int64_t example, row, i
    append_dim(&shape, longest)
    for i in range(about[RANK]):
        append_dim(&shape, about[DIMS + i])
    cdef char* cursor = new_output(call, <int>about[OUTPUT], column.dtype, &shape)
    cdef int64_t each = dims_product(&shape, shape.rank - <int>about[RANK], shape.rank)
    cdef int64_t step_bytes = each * item_size(column.dtype)
    for example in range(call.inputs[0].size):
        lengths[example] = column.steps[example + 1] - column.steps[example]
        for row in range(column.steps[example], column.steps[example + 1]):
            if column.counts[row] != each:
                refuse(column, row, "has a step with a number of values that does not suit its shape")
            read_values(column, row, cursor)
            cursor += step_bytes
        memset(cursor, 0, (longest - lengths[example]) * step_bytes)
        cursor += (longest - lengths[example]) * step_bytes
    return 0


cdef class ParseFeatureLists(Parser):
    """The inputs are the examples, the three tensors of keys, and whether each dense list may be missing."""

    def __init__(self, list sparse, list dense, list ragged):
        super().__init__(sparse, dense, ragged, 2)

    cdef int run(self, Call* call) except -1 nogil:
        cdef int k, output, count = self.sparse + self.dense + self.ragged
        cdef Column* column = read_columns(call, 2, 1, 4, count)
        cdef int64_t row, longest, examples = call.inputs[0].size
        cdef const Tensor* optional = call.inputs[4]
        cdef const int64_t* about
        if optional.size != self.dense or (self.dense and optional.dtype != BOOL):
            fail("each dense feature list needs one bool that says whether it may be missing")
        for k in range(count):
            about = self.features + k * (DIMS + MAX_RANK)
            column.dtype, output = <int>about[DTYPE], <int>about[OUTPUT]
            if about[KIND] == DENSE and not optional.data[k - self.sparse]:
                for row in range(examples):
                    if column.features[row].data == NULL:
                        refuse(column, row, "is missing, and allow_missing is not set")
            longest = spread_steps(call, column)
            if about[KIND] == SPARSE:
                write_sparse_list(call, output, self.sparse, column, longest)
            elif about[KIND] == DENSE:
                write_dense_list(call, about, self.dense, column, longest)
            else:
                write_ragged(call, output, 2 * self.ragged, column, <int>about[SPLITS_DTYPE], True)
                new_vector(call, output + self.ragged, <int>about[SPLITS_DTYPE], examples + 1)
                for row in range(examples + 1):
                    set_int(call.outputs[output + self.ragged], row, column.steps[row])
            column += 1
        return DONE
