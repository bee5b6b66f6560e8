"""Kernels that cut strings into tokens or code points, and join tokens into n-grams."""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t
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
from tailrace._core.kernels.text.utf8 cimport next_point
from tailrace._core.parts.ragged cimport check_splits
from tailrace._core.runtime.arrays cimport pin
from tailrace._core.runtime.kernel cimport (
    DECLINED,
    DONE,
    Call,
    Kernel,
    int_at,
    new_matrix,
    new_vector,
    require_index_type,
    require_rank,
    scratch,
    set_int,
)
from tailrace._core.runtime.pacing cimport PACE, pace, pace_at
from tailrace._core.runtime.tensor cimport INT32, INT64, STRING, Span, Tensor, byte_size, checked_product, fail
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


cdef class DecodeUtf8(Kernel):
    """With a third output, also the offsets. Text that is not valid is left to the op's function."""

    cdef int dtype

    def __init__(self, bint wide):
        self.dtype = INT64 if wide else INT32

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Span* text = strings_of(call.inputs[0])
        cdef int64_t row, offset, total = 0, rows = call.inputs[0].size
        for row in range(rows):
            offset = 0
            while offset < text[row].length:
                if next_point(text[row], &offset) < 0:
                    return DECLINED
                total += 1
                pace_at(total)
        new_vector(call, 0, self.dtype, rows + 1)
        cdef int32_t* points = <int32_t*>new_vector(call, 1, INT32, total)
        cdef int64_t* offsets = <int64_t*>new_vector(call, 2, INT64, total) if call.output_count > 2 else NULL
        total = 0
        set_int(call.outputs[0], 0, 0)
        for row in range(rows):
            offset = 0
            while offset < text[row].length:
                if offsets != NULL:
                    offsets[total] = offset
                points[total] = next_point(text[row], &offset)
                total += 1
                pace_at(total)
            set_int(call.outputs[0], row + 1, total)
        return DONE
