"""Kernels that cut strings into tokens, and join tokens."""

from libc.stdint cimport INT32_MAX, int64_t, uint8_t
from libc.string cimport memcmp, memset

from tailrace._core.kernels.text.spans cimport (
    append_paced,
    is_space,
    require_scalar_string,
    scalar_string,
    span_of,
    strings_of,
    total_length,
)
from tailrace._core.parts.ragged cimport check_nested_splits, check_splits
from tailrace._core.runtime.arrays cimport pin
from tailrace._core.runtime.kernel cimport (
    DONE,
    Call,
    Kernel,
    int_at,
    new_matrix,
    new_output,
    new_vector,
    normal_axis,
    read_int,
    read_ints,
    require_index_type,
    require_rank,
    scratch,
    set_int,
    view_output,
)
from tailrace._core.runtime.pacing cimport PACE, pace, pace_at
from tailrace._core.runtime.tensor cimport (
    INT32,
    INT64,
    STRING,
    Shape,
    Span,
    Tensor,
    append_dim,
    byte_size,
    checked_product,
    dims_product,
    fail,
    same_shape,
)
from tailrace._core.runtime.watch cimport poll_kernel


cdef inline int64_t emit(Span* tokens, int64_t count, const char* begin, const char* end) noexcept nogil:
    if tokens != NULL:
        tokens[count] = Span(begin, end - begin)
    return count + 1


cdef class Splitter(Kernel):
    """Gives the tokens of a vector of strings as a sparse tensor."""

    cdef int64_t split(self, Span text, Span separator, const uint8_t* members, Span* tokens) except -1 nogil:
        """How many tokens there are. They are written too, unless `tokens` is NULL."""
        return 0

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Span* text = strings_of(call.inputs[0])
        cdef int64_t i, row, count, total = 0, widest = 0, work = 0, rows = call.inputs[0].size
        cdef uint8_t[256] members
        require_rank(call.inputs[0], 1, "the strings")
        require_scalar_string(call.inputs[1])
        cdef Span separator = scalar_string(call.inputs[1])
        memset(members, 0, 256)
        for i in range(separator.length):
            members[<uint8_t>separator.data[i]] = True
        for row in range(rows):
            total += self.split(text[row], separator, members, NULL)
            pace(&work, text[row].length)
        cdef int64_t* indices = <int64_t*>new_matrix(call, 0, INT64, total, 2)
        cdef Span* tokens = <Span*>new_vector(call, 1, STRING, total)
        cdef int64_t* shape = <int64_t*>new_vector(call, 2, INT64, 2)
        for row in range(rows):
            count = self.split(text[row], separator, members, tokens)
            for i in range(count):
                pace_at(i)
                indices[2 * i] = row
                indices[2 * i + 1] = i
            indices += 2 * count
            tokens += count
            widest = max(widest, count)
            pace(&work, text[row].length)
        shape[0], shape[1] = rows, widest
        return DONE


cdef class SplitAtBytes(Splitter):
    """At each of the separator's bytes, or into single bytes if it has none."""

    cdef bint skip_empty

    def __init__(self, bint skip_empty):
        self.skip_empty = skip_empty

    cdef int64_t split(self, Span text, Span separator, const uint8_t* members, Span* tokens) except -1 nogil:
        cdef int64_t i, piece, first, start = 0, count = 0
        if separator.length == 0 or text.length == 0:
            for i in range(text.length):
                pace_at(i)
                count = emit(tokens, count, text.data + i, text.data + i + 1)
            return count
        for piece in range((text.length + PACE - 1) // PACE):
            first = piece * PACE
            if first:
                poll_kernel()
            for i in range(first, min(first + PACE, text.length)):
                if members[<uint8_t>text.data[i]]:
                    if i > start or not self.skip_empty:
                        count = emit(tokens, count, text.data + start, text.data + i)
                    start = i + 1
        if text.length > start or not self.skip_empty:
            count = emit(tokens, count, text.data + start, text.data + text.length)
        return count


cdef int64_t split_at_separator(Span text, Span separator, int64_t most, Span* tokens) except -1 nogil:
    cdef int64_t start = 0, i = 0, count = 0, work = 0
    while text.length - i >= separator.length and count != most:
        pace_at(i)
        if text.data[i] != separator.data[0]:
            i += 1
            continue
        pace(&work, separator.length)
        if memcmp(text.data + i, separator.data, separator.length) == 0:
            count = emit(tokens, count, text.data + start, text.data + i)
            i += separator.length
            start = i
        else:
            i += 1
    return emit(tokens, count, text.data + start, text.data + text.length)


cdef int64_t split_at_spaces(Span text, int64_t most, Span* tokens) except -1 nogil:
    """Scans up to `limit`, and moves that on after a poll. A word that meets it keeps its `start`, and is resumed."""
    cdef const char* end = text.data + text.length
    cdef const char* limit = text.data + min(text.length, <int64_t>PACE)
    cdef const char* cursor = text.data
    cdef const char* start = cursor
    cdef int64_t count = 0
    while True:
        if start == cursor:
            while cursor < limit and is_space(cursor[0]):
                cursor += 1
            start = cursor
            if count == most and (cursor < limit or cursor == end):
                return emit(tokens, count, cursor, end)
            if cursor == end:
                return count
        while cursor < limit and not is_space(cursor[0]):
            cursor += 1
        if cursor < limit or cursor == end:
            count = emit(tokens, count, start, cursor)
            start = cursor
        else:
            poll_kernel()
            limit += min(end - limit, <int64_t>PACE)


cdef class SplitAtSeparator(Splitter):
    """At the whole separator, or at runs of white space if it is empty."""

    cdef int64_t most

    def __init__(self, int64_t most):
        self.most = most

    cdef int64_t split(self, Span text, Span separator, const uint8_t* members, Span* tokens) except -1 nogil:
        if separator.length or self.most == 0:
            return split_at_separator(text, separator, self.most, tokens)
        return split_at_spaces(text, self.most, tokens)


cdef struct Grams:
    Span* next  # or NULL, to measure only
    char* cursor
    int64_t count
    int64_t size
    int64_t work  # for pacing


cdef class NGrams(Kernel):
    cdef list pins
    cdef Span separator, left, right
    cdef const int64_t* widths
    cdef int64_t width_count, pad_width
    cdef bint keeps_short

    def __init__(self, bytes separator, widths, bytes left, bytes right, int64_t pad_width, bint keeps_short):
        self.pins = [separator, left, right]
        self.widths = <int64_t*>pin(self.pins, widths, 8, len(widths))
        self.width_count, self.pad_width, self.keeps_short = len(widths), pad_width, keeps_short
        self.separator, self.left, self.right = span_of(separator), span_of(left), span_of(right)
        if not all([0 < width <= INT32_MAX for width in widths]) or pad_width > INT32_MAX >> 1:
            fail("the widths must be positive and fit in int32")

    cdef int add(self, Grams* grams, const Span* tokens, int64_t length, int64_t width) except -1 nogil:
        cdef int64_t pad = width - 1 if self.pad_width < 0 else min(self.pad_width, width - 1)
        cdef int64_t i, start, count = max(length + 2 * pad - width + 1, 0)
        cdef int64_t each = self.separator.length + (max(self.left.length, self.right.length) if pad else 0)
        cdef char* cursor = grams.cursor
        grams.count += count
        pace(&grams.work, length)
        if grams.next == NULL:  # an upper bound: no token is in more n-grams than this
            grams.size += checked_product(total_length(tokens, length), min(width, count))
            grams.size = checked_product(grams.size + checked_product(checked_product(count, width), max(each, 1)), 1)
            return 0
        for start in range(-pad, count - pad):
            grams.next.data = cursor
            for i in range(start, start + width):
                if i > start:
                    cursor = append_paced(cursor, self.separator)
                if i < 0:
                    cursor = append_paced(cursor, self.left)
                elif i >= length:
                    cursor = append_paced(cursor, self.right)
                else:
                    cursor = append_paced(cursor, tokens[i])
            grams.next.length = cursor - grams.next.data
            pace(&grams.work, grams.next.length + width)
            grams.next += 1
        grams.cursor = cursor
        return 0

    cdef int add_rows(self, Grams* grams, const Span* tokens, const Tensor* splits, Tensor* made) except -1 nogil:
        cdef int64_t i, row, begin, length, before
        for row in range(splits.size - 1):
            begin, before = int_at(splits, row), grams.count
            length = int_at(splits, row + 1) - begin
            for i in range(self.width_count):
                self.add(grams, tokens + begin, length, self.widths[i])
            if self.keeps_short and length and grams.count == before:
                if self.pad_width < 0:
                    fail("preserve_short_sequences needs a pad_width that is not negative")
                self.add(grams, tokens + begin, length, length + 2 * self.pad_width)
            set_int(made, row + 1, grams.count)
        return 0

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Span* tokens = strings_of(call.inputs[0])
        cdef const Tensor* splits = call.inputs[1]
        cdef Grams grams = Grams(NULL, NULL, 0, 0, 0)
        require_rank(call.inputs[0], 1, "the tokens")
        if call.inputs[0].size == 0 or splits.size == 0:  # TensorFlow then pads nothing, and reads no splits
            new_vector(call, 0, STRING, 0)
            require_index_type(splits, "the row splits")
            memset(new_vector(call, 1, splits.dtype, splits.size), 0, byte_size(splits))
            return DONE
        check_splits(splits, call.inputs[0].size, True)
        new_vector(call, 1, splits.dtype, splits.size)
        set_int(call.outputs[1], 0, 0)
        self.add_rows(&grams, tokens, splits, call.outputs[1])
        if splits.dtype == INT32 and grams.count > INT32_MAX:
            fail("int32 row splits cannot count {} items", grams.count)
        grams = Grams(<Span*>new_vector(call, 0, STRING, grams.count), <char*>scratch(call, grams.size, 1), 0, 0, 0)
        self.add_rows(&grams, tokens, splits, call.outputs[1])
        return DONE


cdef class Joiner(Kernel):
    cdef bytes kept
    cdef Span separator

    def __init__(self, bytes separator):
        self.kept, self.separator = separator, span_of(separator)

    cdef int join(
        self, Call* call, const Span* tokens, const int64_t* starts, const int64_t* offsets, int64_t width
    ) except -1 nogil:
        """Fills output 0. Each of its strings joins the tokens at `width` offsets from its start."""
        cdef Span* target = <Span*>call.outputs[0].data
        cdef Span separator = self.separator
        cdef int64_t i, k, work = 0, count = call.outputs[0].size
        cdef int64_t total = checked_product(checked_product(count, width), separator.length)
        cdef const Span* first
        for i in range(count):
            pace(&work, width)
            for k in range(width):
                total += tokens[starts[i] + offsets[k]].length
            checked_product(total, 1)
        cdef char* cursor = <char*>scratch(call, total, 1)
        for i in range(count):
            first, target[i].data = tokens + starts[i], cursor
            for k in range(width):
                if k:
                    cursor = append_paced(cursor, separator)
                cursor = append_paced(cursor, first[offsets[k]])
                pace(&work, first[offsets[k]].length + separator.length)
            target[i].length = cursor - target[i].data
        return 0


cdef int64_t add_axis(int64_t* offsets, int64_t count, const Shape* shape, int axis) noexcept nogil:
    """Repeats `count` offsets along an axis, which becomes the slowest. Gives their new count."""
    cdef int64_t i, step = dims_product(shape, axis + 1, shape.rank)
    for i in range(count, count * shape.dims[axis]):
        offsets[i] = offsets[i - count] + step
    return count * shape.dims[axis]


cdef class ReduceJoin(Joiner):
    """The axis that is named first changes fastest."""

    cdef bint keeps_dims

    def __init__(self, bytes separator, bint keeps_dims):
        super().__init__(separator)
        self.keeps_dims = keeps_dims

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Span* tokens = strings_of(call.inputs[0])
        cdef const Shape* source = &call.inputs[0].shape
        cdef const int64_t* axes = read_ints(call, call.inputs[1], "the axes")
        cdef int64_t i, count = 1, width = 1
        cdef int axis, joined = 0  # a bit for each axis
        cdef Shape shape
        for i in range(call.inputs[1].size):
            axis = normal_axis(axes[i], source.rank)
            if joined >> axis & 1:
                fail("the axis {} comes twice", axis)
            joined |= 1 << axis
        shape.rank = 0
        for axis in range(source.rank):
            if self.keeps_dims or not joined >> axis & 1:
                append_dim(&shape, 1 if joined >> axis & 1 else source.dims[axis])
        new_output(call, 0, STRING, &shape)
        if call.inputs[0].size == 0:
            memset(call.outputs[0].data, 0, byte_size(call.outputs[0]))
            return DONE
        cdef int64_t* starts = <int64_t*>scratch(call, call.outputs[0].size, 8)
        cdef int64_t* offsets = <int64_t*>scratch(call, call.inputs[0].size // call.outputs[0].size, 8)
        starts[0] = offsets[0] = 0
        for axis in range(source.rank - 1, -1, -1):
            if not joined >> axis & 1:
                count = add_axis(starts, count, source, axis)
        for i in range(call.inputs[1].size):
            width = add_axis(offsets, width, source, normal_axis(axes[i], source.rank))
        self.join(call, tokens, starts, offsets, width)
        return DONE


cdef class JoinWindows(Joiner):
    """Each `width` tokens in a row. Any further inputs and outputs are the splits of ragged tensors."""

    cdef int64_t width

    def __init__(self, bytes separator, int64_t width):
        if width < 1:
            fail("the width must be positive")
        super().__init__(separator)
        self.width = width

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* source = call.inputs[0]
        cdef const Span* tokens = strings_of(source)
        cdef const Tensor* splits = call.inputs[call.input_count - 1]
        cdef int64_t* starts = <int64_t*>scratch(call, source.size, 8)
        cdef int64_t* offsets = <int64_t*>scratch(call, min(self.width, source.size), 8)
        cdef int64_t i, row, length, count = 0
        cdef Shape shape = source.shape
        cdef int level
        if shape.rank == 0 or (call.input_count > 1 and shape.rank > 1):
            fail("the tokens must be a vector, or dense with any axes")
        if call.input_count == 1:
            length = shape.dims[shape.rank - 1]
            shape.dims[shape.rank - 1] = max(length - self.width + 1, 0)
            for row in range(source.size // max(length, 1)):
                for i in range(length - self.width + 1):
                    starts[count] = row * length + i
                    count += 1
        else:
            check_nested_splits(<const Tensor**>call.inputs + 1, call.input_count - 1, source, True)
            for level in range(1, call.input_count - 1):
                view_output(call, level, call.inputs[level], &call.inputs[level].shape, 0)
            new_vector(call, call.input_count - 1, splits.dtype, splits.size)
            for row in range(splits.size):
                for i in range(int_at(splits, max(row - 1, 0)), int_at(splits, row) - self.width + 1):
                    starts[count] = i
                    count += 1
                set_int(call.outputs[call.input_count - 1], row, count)
            shape.dims[0] = count
        for i in range(min(self.width, source.size)):
            offsets[i] = i
        new_output(call, 0, STRING, &shape)
        self.join(call, tokens, starts, offsets, self.width)
        return DONE


cdef class SegmentJoin(Joiner):
    """As in TensorFlow, no separator follows a result that is still empty."""

    cdef int add_all(self, Span* results, const Tensor* source, const Tensor* ids, bint writes) except -1 nogil:
        """Adds to the results' lengths."""
        cdef const Span* token = <Span*>source.data
        cdef int64_t i, k, work = 0, width = dims_product(&source.shape, ids.shape.rank, source.shape.rank)
        cdef Span* result
        cdef Span gap
        for i in range(ids.size):
            for k in range(width):
                result = results + int_at(ids, i) * width + k
                gap = Span(self.separator.data, self.separator.length if result.length else 0)
                if writes:
                    append_paced(append_paced(<char*>result.data + result.length, gap), token[0])
                result.length += gap.length + token.length
                pace(&work, gap.length + token.length)
                token += 1
        return 0

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* source = call.inputs[0]
        cdef const Tensor* ids = call.inputs[1]
        cdef int64_t i, total = 0, segments = read_int(call.inputs[2], "num_segments")
        cdef Shape shape = source.shape
        cdef int axis
        strings_of(source)
        require_index_type(ids, "the segment ids")
        shape.rank = min(shape.rank, ids.shape.rank)
        if shape.rank == 0 or not same_shape(&shape, &ids.shape):
            fail("the strings' shape must start with the ids', which must have an axis")
        for i in range(ids.size):
            if not 0 <= int_at(ids, i) < segments:
                fail("the segment id {} is not in [0, {})", int_at(ids, i), segments)
        shape.rank, shape.dims[0] = 1, segments
        for axis in range(ids.shape.rank, source.shape.rank):
            append_dim(&shape, source.shape.dims[axis])
        cdef Span* results = <Span*>new_output(call, 0, STRING, &shape)
        memset(results, 0, byte_size(call.outputs[0]))
        self.add_all(results, source, ids, False)
        cdef char* cursor = <char*>scratch(call, total_length(results, call.outputs[0].size), 1)
        for i in range(call.outputs[0].size):
            pace_at(i)
            results[i].data = cursor + total
            total += results[i].length
            results[i].length = 0
        self.add_all(results, source, ids, True)
        return DONE
