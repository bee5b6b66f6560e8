"""TensorFlow Text's splitters: into words, bytes and word pieces."""

from libc.stdint cimport int32_t, int64_t, uint8_t

from tailrace._core.kernels.state.lookup cimport TableKernel, Target, require_filled
from tailrace._core.kernels.text.growing cimport (
    Growing,
    Token,
    add_token,
    extend,
    growing,
    output_tokens,
    place_strings,
    token_count,
    write,
)
from tailrace._core.kernels.text.spans cimport span_of, strings_of, total_length
from tailrace._core.kernels.text.utf8 cimport POINTS, next_point
from tailrace._core.parts.ragged cimport check_splits
from tailrace._core.parts.table cimport Table, table_find
from tailrace._core.runtime.arrays cimport pin
from tailrace._core.runtime.kernel cimport DONE, Call, Kernel, int_at, new_vector, set_int
from tailrace._core.runtime.pacing cimport pace, pace_at
from tailrace._core.runtime.tensor cimport INT32, INT64, STRING, UINT8, Span, Tensor, fail, vector_over


cdef inline bint is_listed(Span bitmap, int32_t point) noexcept nogil:
    return 0 <= point < 8 * bitmap.length and bitmap.data[point >> 3] >> (point & 7) & 1


cdef class SplitAtSpaces(Kernel):
    """The second input has a bit for each code point that is a space."""

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Span* text = strings_of(call.inputs[0])
        cdef int64_t row, start, end, position, work = 0, rows = call.inputs[0].size
        if call.inputs[1].size != 1:
            fail("the config must be one string")
        cdef Span spaces = strings_of(call.inputs[1])[0]
        cdef int64_t* splits = <int64_t*>new_vector(call, 1, INT64, rows + 1)
        cdef Growing tokens = growing(call)
        splits[0] = 0
        for row in range(rows):
            pace_at(row)
            start = position = 0
            while position < text[row].length:
                pace(&work, 0)
                end = position
                if is_listed(spaces, next_point(text[row], &position)):
                    if end > start:
                        # TensorFlow drops only the last byte of the space that ends a token.
                        add_token(&tokens, text[row].data, start, position - 1)
                    start = position
            if position > start:
                add_token(&tokens, text[row].data, start, position)
            splits[row + 1] = token_count(&tokens)
        output_tokens(&tokens, 2, INT32)
        return DONE


cdef class SplitIntoBytes(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const Span* text = strings_of(call.inputs[0])
        cdef int64_t i, row, count = 0, rows = call.inputs[0].size, total = total_length(text, rows)
        cdef char* values = new_vector(call, 0, UINT8, total)
        cdef int64_t* splits = <int64_t*>new_vector(call, 1, INT64, rows + 1)
        cdef int32_t* begins = <int32_t*>new_vector(call, 2, INT32, total)
        cdef int32_t* ends = <int32_t*>new_vector(call, 3, INT32, total)
        splits[0] = 0
        for row in range(rows):
            pace_at(row)
            for i in range(text[row].length):
                pace_at(count)
                values[count], begins[count], ends[count] = text[row].data[i], <int32_t>i, <int32_t>(i + 1)
                count += 1
            splits[row + 1] = count
        return DONE


cdef class SplitAtOffsets(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const Span* text = strings_of(call.inputs[0])
        cdef const Tensor* begins = call.inputs[1]
        cdef const Tensor* ends = call.inputs[2]
        cdef const Tensor* splits = call.inputs[3]
        cdef int64_t i, row, begin, end
        check_splits(splits, begins.size, True)
        if begins.dtype != INT32 or ends.dtype != INT32 or begins.size != ends.size:
            fail("the starts and the ends must be int32, and equally many")
        if splits.size != call.inputs[0].size + 1:
            fail("the offsets must have a row for each string")
        cdef Span* tokens = <Span*>new_vector(call, 0, STRING, begins.size)
        cdef int64_t* made = <int64_t*>new_vector(call, 1, INT64, splits.size)
        made[0] = 0
        for row in range(splits.size - 1):
            made[row + 1] = int_at(splits, row + 1)
            for i in range(made[row], made[row + 1]):
                pace_at(i)
                begin, end = int_at(begins, i), int_at(ends, i)
                if not 0 <= begin <= end <= text[row].length:
                    fail("the offsets {} to {} are not in a string of {} bytes", begin, end, text[row].length)
                tokens[i] = Span(text[row].data + begin, end - begin)
        return DONE


cdef struct Run:
    int64_t first  # among the code points that are kept
    int64_t begin
    int64_t end


cdef class SplitCodePoints(Kernel):
    """Into runs of one script, or without `scripts` into runs of what is not a space."""

    cdef list pins
    cdef const uint8_t* spaces
    cdef const uint8_t* scripts
    cdef bint by_script, keeps_spaces

    def __init__(self, spaces, scripts, bint keeps_spaces):
        self.pins = []
        self.spaces = <uint8_t*>pin(self.pins, spaces, 1, POINTS)
        if scripts is not None:
            self.scripts = <uint8_t*>pin(self.pins, scripts, 1, POINTS)
        self.by_script, self.keeps_spaces = scripts is not None, keeps_spaces

    cdef int split(self, const int32_t* points, int64_t count, Growing* kept, Growing* runs) except -1 nogil:
        cdef Run* run = NULL
        cdef int64_t i
        cdef int kind, last_kind = 0
        cdef bint is_valid, is_space
        for i in range(count):
            pace_at(i)
            is_valid = 0 <= points[i] < POINTS
            is_space = is_valid and self.spaces[points[i]]
            kind = is_space and (self.keeps_spaces or not self.by_script)
            if self.by_script:
                kind += 2 * (self.scripts[points[i]] if is_valid else -1)
            if kind != last_kind:
                run = NULL
            last_kind = kind
            if is_space and not self.keeps_spaces:
                continue
            if run == NULL:
                run = <Run*>extend(runs, sizeof(Run))
                run.first, run.begin = kept.size // 4, i
            run.end = i + 1
            (<int32_t*>extend(kept, 4))[0] = points[i]
        return 0

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* splits = call.inputs[1]
        cdef Growing kept = growing(call), runs = growing(call)
        cdef int64_t i, begin, count = 0, work = 0
        if call.inputs[0].dtype != INT32:
            fail("the code points must be int32")
        check_splits(splits, call.inputs[0].size, False)
        new_vector(call, 4, splits.dtype, splits.size)
        set_int(call.outputs[4], 0, 0)
        for i in range(splits.size - 1):
            begin = int_at(splits, i)
            self.split(<int32_t*>call.inputs[0].data + begin, int_at(splits, i + 1) - begin, &kept, &runs)
            count = runs.size // sizeof(Run)
            set_int(call.outputs[4], i + 1, count)
            pace(&work, int_at(splits, i + 1) - begin)
        cdef int32_t* points = <int32_t*>new_vector(call, 0, INT32, kept.size // 4)
        for i in range(kept.size // 4):
            points[i] = (<int32_t*>kept.data)[i]
        new_vector(call, 1, splits.dtype, count + 1)
        cdef int64_t* begins = <int64_t*>new_vector(call, 2, INT64, count)
        cdef int64_t* ends = <int64_t*>new_vector(call, 3, INT64, count)
        for i in range(count):
            set_int(call.outputs[1], i, (<Run*>runs.data)[i].first)
            begins[i], ends[i] = (<Run*>runs.data)[i].begin, (<Run*>runs.data)[i].end
        set_int(call.outputs[1], count, kept.size // 4)
        return DONE


cdef struct Pieces:
    Table* vocabulary
    Growing tokens  # with the lengths of their strings
    Growing text  # of those strings
    Growing ends  # of the characters that a piece may have
    int64_t work


cdef inline int is_known(Table* vocabulary, Span piece) except -1 nogil:
    cdef int64_t found, absent = -1
    cdef Tensor key = vector_over(&piece, STRING, 1)
    cdef Tensor value = vector_over(&found, INT64, 1), default = vector_over(&absent, INT64, 1)
    table_find(vocabulary, &value, &key, &default)
    return found != absent


cdef inline int add_piece(Pieces* pieces, int64_t length, int64_t begin, int64_t end) except -1 nogil:
    (<Token*>extend(&pieces.tokens, sizeof(Token)))[0] = Token(Span(NULL, length), begin, end)
    return 0


cdef class Wordpiece(TableKernel):
    """Takes the longest known piece off a word, again and again."""

    cdef tuple kept
    cdef Span suffix, unknown
    cdef int64_t most_bytes, most_characters
    cdef bint uses_unknown, splits_unknown, gives_splits

    def __init__(
        self, resources, bytes suffix, unknown, most_bytes, most_characters, bint splits_unknown, bint gives_splits
    ):
        """With None for `unknown`, what is not known stands for itself."""
        super().__init__(resources)
        self.table_input = 1
        self.kept = (suffix, unknown or b"")
        self.suffix, self.unknown = span_of(self.kept[0]), span_of(self.kept[1])
        self.most_bytes, self.most_characters = most_bytes, most_characters
        self.uses_unknown, self.splits_unknown, self.gives_splits = unknown is not None, splits_unknown, gives_splits

    cdef int64_t take_piece(self, Pieces* pieces, Span word, int64_t begin) except -1 nogil:
        """Gives where it ends, or 0 if there is none."""
        cdef int64_t i, length, end = begin, count = 0, before = pieces.text.size
        cdef int64_t marked = self.suffix.length if begin else 0
        pieces.ends.size = 0
        while end < word.length and not 0 < self.most_characters <= count:
            next_point(word, &end)
            (<int64_t*>extend(&pieces.ends, 8))[0] = end
            count += 1
        write(&pieces.text, self.suffix.data, marked)
        write(&pieces.text, word.data + begin, end - begin)
        for i in range(count - 1, -1, -1):
            end = (<int64_t*>pieces.ends.data)[i]
            length = marked + end - begin
            pieces.text.size = before + length
            pace(&pieces.work, length)
            if is_known(pieces.vocabulary, Span(pieces.text.data + before, length)):
                break
        else:
            if not self.splits_unknown:
                return 0
            if self.uses_unknown:
                pieces.text.size = before + marked
                write(&pieces.text, self.unknown.data, self.unknown.length)
        add_piece(pieces, pieces.text.size - before, begin, end)
        return end

    cdef int split(self, Pieces* pieces, Span word) except -1 nogil:
        cdef Span whole = self.unknown if self.uses_unknown else word
        cdef int64_t position = 0, tokens_before = pieces.tokens.size, text_before = pieces.text.size
        if word.length > self.most_bytes:  # TensorFlow ends this one at the unknown token's length
            write(&pieces.text, whole.data, whole.length)
            return add_piece(pieces, whole.length, 0, whole.length)
        while position < word.length:
            position = self.take_piece(pieces, word, position)
            if position == 0:
                pieces.tokens.size, pieces.text.size = tokens_before, text_before
                write(&pieces.text, whole.data, whole.length)
                return add_piece(pieces, whole.length, 0, word.length)
        return 0

    cdef int apply(self, Call* call, Target target) except -1 nogil:
        cdef const Span* words = strings_of(call.inputs[0])
        cdef int64_t i, before, count = call.inputs[0].size
        cdef Pieces pieces = Pieces(target.table, growing(call), growing(call), growing(call), 0)
        require_filled(target)
        if target.key_length:
            fail("a vocabulary's keys must be single strings")
        cdef int64_t* rows = <int64_t*>new_vector(call, 1, INT64, count + self.gives_splits)
        if self.gives_splits:
            rows[0] = 0
        for i in range(count):
            pace(&pieces.work, words[i].length)
            before = 0 if self.gives_splits else token_count(&pieces.tokens)
            self.split(&pieces, words[i])
            rows[i + self.gives_splits] = token_count(&pieces.tokens) - before
        output_tokens(&pieces.tokens, 2, INT64)
        place_strings(<Span*>call.outputs[0].data, call.outputs[0].size, &pieces.text)
        return DONE
