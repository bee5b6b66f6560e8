"""TensorFlow Text's own SentencePiece, which reads a unigram model from a flatbuffer."""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memchr, memcpy

from tailrace._core.kernels.text.flatbuffers cimport (
    NO_MATCH,
    Table,
    Words,
    byte_field,
    bytes_at,
    damaged,
    read_bytes,
    read_root,
    read_string,
    read_table,
    read_words,
    trie_child,
    trie_value,
    word_at,
    word_field,
)
from tailrace._core.kernels.text.growing cimport Growing, extend, growing, place_strings, write
from tailrace._core.kernels.text.spans cimport strings_of
from tailrace._core.parts.ragged cimport check_splits
from tailrace._core.runtime.kernel cimport DONE, Call, Kernel, int_at, new_vector, require_index_type, set_int
from tailrace._core.runtime.pacing cimport copy_paced, pace, pace_at
from tailrace._core.runtime.tensor cimport BOOL, INT32, STRING, Span, Tensor, fail

cdef struct Encoder:
    int32_t start_id
    int32_t end_id
    int32_t unknown_id  # negative if there is none
    int32_t id_offset
    float unknown_score
    Words pieces  # a trie, of ids
    Words scores
    Words rules  # a trie, of places in `replacements`
    Span replacements  # each ends with a zero byte
    bint squeezes_spaces
    bint adds_space
    bint escapes_spaces

cdef struct Path:  # the best way to cut the text up to some byte
    float score
    int32_t last_id
    int32_t last_start  # negative while there is no way


cdef inline float as_float(uint32_t bits) noexcept nogil:
    cdef float value
    memcpy(&value, &bits, 4)
    return value


cdef int read_config(const Tensor* model, Table* root) except -1 nogil:
    read_root(model, root)
    if byte_field(root[0], 0) != 0:
        fail("the SentencePiece model is of the unknown version {}", byte_field(root[0], 0))
    return 0


cdef int read_encoder(const Tensor* model, Encoder* encoder) except -1 nogil:
    cdef Table root, trie
    read_config(model, &root)
    encoder.start_id = <int32_t>word_field(root, 1, 0)
    encoder.end_id = <int32_t>word_field(root, 2, 0)
    encoder.unknown_id = <int32_t>word_field(root, 3, <uint32_t>-1)
    encoder.unknown_score = as_float(<uint32_t>word_field(root, 4, 0))
    encoder.id_offset = <int32_t>word_field(root, 5, 0)
    read_table(root, 6, &trie)
    read_words(trie, 0, &encoder.pieces, 1)
    read_words(root, 7, &encoder.scores, 1)
    encoder.squeezes_spaces = byte_field(root, 8)
    encoder.adds_space = byte_field(root, 9)
    encoder.escapes_spaces = byte_field(root, 10)
    read_table(root, 11, &trie)
    read_words(trie, 0, &encoder.rules, 1)
    read_bytes(root, 12, &encoder.replacements)
    if encoder.pieces.count == 0:
        damaged()
    return 0


cdef inline Span up_to_zero(Span text) noexcept nogil:
    cdef const char* zero = <const char*>memchr(text.data, 0, text.length)
    return text if zero == NULL else Span(text.data, zero - text.data)


cdef int apply_rules(const Encoder* encoder, Span text, Growing* result, int64_t* work) except -1 nogil:
    """Replaces the longest match at each place."""
    cdef int64_t node, value, found, end, i = 0, start = 0, copied = 0
    cdef Words rules = encoder.rules
    cdef Span replacement
    while start < text.length:
        node, found, end = 0, NO_MATCH, start + 1
        for i in range(start, text.length):
            node = trie_child(rules, node, <uint8_t>text.data[i])
            if node == NO_MATCH:
                break
            value = trie_value(rules, node)
            if value != NO_MATCH:
                found, end = value, i + 1
        pace(work, i - start)
        if found != NO_MATCH:
            write(result, text.data + copied, start - copied)
            copied = end
            replacement = Span(bytes_at(encoder.replacements, found, 1), encoder.replacements.length - found)
            replacement = up_to_zero(replacement)
            write(result, replacement.data, replacement.length)
            pace(work, replacement.length)
        start = end
    return write(result, text.data + copied, text.length - copied)


cdef inline bint is_blank(char byte) noexcept nogil:
    return byte in b" \t\r\n"


cdef int mark_spaces(const Encoder* encoder, Span text, Growing* result) except -1 nogil:
    cdef int64_t i
    cdef char byte
    cdef char* target = extend(result, 3 * text.length)
    for i in range(text.length):
        pace_at(i)
        byte = text.data[i]
        if encoder.squeezes_spaces and is_blank(byte):
            if i + 1 == text.length or is_blank(text.data[i + 1]):
                continue
            if i and is_blank(text.data[i - 1]):
                byte = b" "
        if encoder.escapes_spaces and is_blank(byte):
            memcpy(target, <const char*>b"\xe2\x96\x81", 3)
            target += 3
        else:
            target[0] = byte
            target += 1
    result.size = target - result.data
    return 0


cdef inline void offer(Path* best, float score, int32_t last_id, int64_t last_start) noexcept nogil:
    if best.last_start < 0 or best.score < score:
        best[0] = Path(score, last_id, <int32_t>last_start)


cdef int find_paths(const Encoder* encoder, Span text, Path* paths, int64_t* work) except -1 nogil:
    """Viterbi's search: each place that can be reached offers every piece that starts there, and an unknown byte."""
    cdef int64_t start, node, piece, i = 0
    cdef Words pieces = encoder.pieces, scores = encoder.scores
    cdef Path here
    for i in range(text.length + 1):
        pace_at(i)
        paths[i] = Path(0, -1, -1)
    for start in range(text.length):
        here = paths[start]
        if start and here.last_start < 0:
            continue
        if encoder.unknown_id >= 0:  # a run of unknown bytes is one piece
            i = here.last_start if here.last_id == encoder.unknown_id else start
            offer(&paths[start + 1], here.score + encoder.unknown_score, encoder.unknown_id, i)
        node = 0
        for i in range(start, text.length):
            node = trie_child(pieces, node, <uint8_t>text.data[i])
            if node == NO_MATCH:
                break
            piece = trie_value(pieces, node)
            if piece != NO_MATCH:
                offer(&paths[i + 1], here.score + as_float(word_at(scores, piece)), <int32_t>piece, start)
        pace(work, i - start)
    return 0


cdef inline int add_id(Growing* ids, int32_t value) except -1 nogil:
    (<int32_t*>extend(ids, 4))[0] = value
    return 0


cdef int add_ids_backwards(const Encoder* encoder, const Path* paths, int64_t end, Growing* ids) except -1 nogil:
    cdef int32_t piece
    while paths[end].last_start >= 0:
        piece = paths[end].last_id
        add_id(ids, piece if piece == encoder.unknown_id else piece + encoder.id_offset)
        pace_at(ids.size // 4)
        end = paths[end].last_start
    return 0


cdef void turn_round(int32_t* ids, int64_t count) noexcept nogil:
    cdef int64_t i
    for i in range(count // 2):
        ids[i], ids[count - 1 - i] = ids[count - 1 - i], ids[i]


cdef int read_flag(const Tensor* flag) except -1 nogil:
    if flag.dtype != BOOL or flag.size != 1:
        fail("add_bos, add_eos and reverse must be bool scalars")
    return flag.data[0] != 0


cdef class Tokenize(Kernel):
    """As in TensorFlow, the inputs nbest_size and alpha have no effect."""

    cdef int splits_dtype

    def __init__(self, int splits_dtype):
        self.splits_dtype = splits_dtype

    cdef int run(self, Call* call) except -1 nogil:
        cdef Encoder encoder
        cdef Growing text, replaced, paths, ids
        cdef const Span* strings = strings_of(call.inputs[1])
        cdef int64_t row, first, work = 0, rows = call.inputs[1].size
        cdef bint add_start = read_flag(call.inputs[4]), add_end = read_flag(call.inputs[5])
        cdef bint reverse = read_flag(call.inputs[6])
        read_encoder(call.inputs[0], &encoder)
        text = growing(call)
        replaced = growing(call)
        paths = growing(call)
        ids = growing(call)
        new_vector(call, 1, self.splits_dtype, rows + 1)
        set_int(call.outputs[1], 0, 0)
        for row in range(rows):
            text.size = replaced.size = paths.size = 0
            if encoder.adds_space and strings[row].length:
                write(&text, b" ", 1)
            write(&text, strings[row].data, strings[row].length)
            apply_rules(&encoder, Span(text.data, text.size), &replaced, &work)
            text.size = 0
            mark_spaces(&encoder, Span(replaced.data, replaced.size), &text)
            if text.size + ids.size // 4 > INT32_MAX - 2:
                fail("the text is too long for offsets of 32 bits")
            extend(&paths, (text.size + 1) * sizeof(Path))
            find_paths(&encoder, Span(text.data, text.size), <Path*>paths.data, &work)
            first = ids.size
            if add_end:
                add_id(&ids, encoder.end_id)
            add_ids_backwards(&encoder, <Path*>paths.data, text.size, &ids)
            if add_start:
                add_id(&ids, encoder.start_id)
            if not reverse:
                turn_round(<int32_t*>(ids.data + first), (ids.size - first) // 4)
            set_int(call.outputs[1], row + 1, ids.size // 4)
            pace(&work, 0)
        copy_paced(new_vector(call, 0, INT32, ids.size // 4), ids.data, ids.size)
        return DONE


cdef class Detokenize(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* ids = call.inputs[1]
        cdef const Tensor* splits = call.inputs[2]
        cdef Table root
        cdef Words pieces
        cdef Growing text
        cdef Span piece
        cdef int64_t i, row, first, work = 0
        require_index_type(ids, "the ids")
        check_splits(splits, ids.size, False)
        read_config(call.inputs[0], &root)
        read_words(root, 2, &pieces, 1)
        cdef int32_t id_offset = <int32_t>word_field(root, 1, 0)
        cdef bint drops_space = byte_field(root, 5)
        cdef Span* results = <Span*>new_vector(call, 0, STRING, splits.size - 1)
        text = growing(call)
        for row in range(splits.size - 1):
            first = text.size
            for i in range(int_at(splits, row), int_at(splits, row + 1)):
                read_string(root, pieces, int_at(ids, i) - id_offset, &piece)
                piece = up_to_zero(piece)
                if drops_space and i == int_at(splits, row) and piece.length and piece.data[0] == b" ":
                    piece = Span(piece.data + 1, piece.length - 1)
                write(&text, piece.data, piece.length)
                pace(&work, piece.length)
            results[row].length = text.size - first
            pace(&work, 0)
        place_strings(results, splits.size - 1, &text)
        return DONE
