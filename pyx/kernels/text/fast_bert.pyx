"""BERT's normalizer and WordPiece as tries in a flatbuffer: TensorFlow Text's Fast ops.

WordPiece is the linear one of Song et al., "Fast WordPiece Tokenization" (2021). It never goes back in the text. A node
with no edge for the next character says which pieces to emit, and at which node to go on.
"""

from libc.stdint cimport INT32_MAX, int16_t, int32_t, int64_t, uint8_t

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
    read_words,
    trie_value,
    trie_walk,
    word_at,
    word_field,
)
from tailrace._core.kernels.text.growing cimport Growing, extend, growing, place_strings, write
from tailrace._core.kernels.text.spans cimport strings_of
from tailrace._core.kernels.text.utf8 cimport next_point
from tailrace._core.parts.ragged cimport check_splits
from tailrace._core.runtime.kernel cimport DONE, Call, Kernel, int_at, new_vector, require_index_type, require_rank
from tailrace._core.runtime.pacing cimport copy_paced, pace, pace_at
from tailrace._core.runtime.tensor cimport INT64, STRING, Span, Tensor, fail

cdef enum:  # the kinds of character
    LETTER = 0
    SPACE = 1
    ALONE = 2  # a word by itself: punctuation, or a Chinese character

cdef enum:
    ROOT = 0
    IS_SUFFIX = 1 << 30  # a piece's code has this, its id from bit 8 on, and its length less one below
    IS_CHANGED = 1 << 30  # a character's code has this, its replacement's place from bit 6 on, and its length below
    PAYLOAD = (1 << 30) - 1

cdef int64_t NO_LINK = 0xFFFFFFFF

cdef struct Vocabulary:
    Words trie  # of pieces' codes
    Words failures  # for each node: where to go on, and which run of `pops` to emit first
    Words pops
    Words prefix_pieces  # of a word that is just the prefix
    int64_t suffix_root  # the node of the prefix
    int64_t after_alone  # where a character that stands alone leads
    int64_t longest_word
    Span prefix  # of a piece inside a word, such as "##"
    Span unknown
    int32_t unknown_id
    bint splits_words

cdef struct Piece:
    int32_t id
    int32_t start
    int32_t end
    bint continues  # a word

cdef struct Word:
    const Vocabulary* vocabulary
    Growing* pieces
    int64_t settled  # the size of `pieces` that an unknown word goes back to
    int64_t start
    int64_t covered  # where its pieces end so far
    int64_t limit  # of the text
    int64_t node


cdef int read_vocabulary(const Tensor* model, Vocabulary* vocabulary) except -1 nogil:
    cdef Table root
    read_root(model, &root)
    read_words(root, 0, &vocabulary.trie, 1)
    read_words(root, 1, &vocabulary.failures, 2)
    read_words(root, 2, &vocabulary.pops, 1)
    vocabulary.suffix_root = word_field(root, 3, 0)
    vocabulary.longest_word = <int32_t>word_field(root, 4, 0)
    read_bytes(root, 5, &vocabulary.prefix)
    read_bytes(root, 6, &vocabulary.unknown)
    vocabulary.unknown_id = <int32_t>word_field(root, 7, 0)
    read_words(root, 8, &vocabulary.prefix_pieces, 1)
    vocabulary.after_alone = word_field(root, 9, 0)
    vocabulary.splits_words = byte_field(root, 10)
    if vocabulary.trie.count == 0:
        damaged()
    return 0


cdef inline void begin_word(Word* word, int64_t start) noexcept nogil:
    word.start, word.covered, word.node = start, start, ROOT


cdef inline int emit(Word* word, int64_t code) except -1 nogil:
    """Each piece covers some of the text, so links that run in a circle end here too."""
    cdef int64_t end = word.covered + (code & 0xFF) + 1
    cdef bint continues = word.covered > word.start
    if code & IS_SUFFIX and not continues:  # the word itself starts with the prefix
        end += word.vocabulary.prefix.length
    if end > word.limit:
        damaged()
    (<Piece*>extend(word.pieces, sizeof(Piece)))[0] = Piece((code & PAYLOAD) >> 8, word.covered, end, continues)
    word.covered = end
    return pace_at(word.pieces.size // sizeof(Piece))


cdef int make_unknown(Word* word, int64_t end) except -1 nogil:
    word.pieces.size = word.settled
    (<Piece*>extend(word.pieces, sizeof(Piece)))[0] = Piece(word.vocabulary.unknown_id, word.start, end, False)
    word.settled = word.pieces.size
    return 0


cdef inline int fall_back(Word* word) except -1 nogil:
    """Emits the node's pieces and follows its link. False if it has none."""
    cdef const Vocabulary* vocabulary = word.vocabulary
    cdef int64_t i, run, link = word_at(vocabulary.failures, 2 * word.node)
    cdef int64_t code = trie_value(vocabulary.trie, word.node)
    if code != NO_MATCH:
        emit(word, code)
    elif link == NO_LINK:
        return False
    else:
        run = word_at(vocabulary.failures, 2 * word.node + 1)
        for i in range((run & 0xFF) + 1):
            emit(word, word_at(vocabulary.pops, (run >> 8) + i))
    word.node = link
    return True


cdef inline int advance(Word* word, const char* character, int64_t length) except -1 nogil:
    """False if no piece goes on with these bytes."""
    cdef int64_t node = trie_walk(word.vocabulary.trie, word.node, character, length)
    while node == NO_MATCH:
        if not fall_back(word):
            return False
        node = trie_walk(word.vocabulary.trie, word.node, character, length)
    word.node = node
    return True


cdef int end_word(Word* word, int64_t end) except -1 nogil:
    """Emits what has been matched and not yet emitted."""
    cdef const Vocabulary* vocabulary = word.vocabulary
    cdef Words whole = vocabulary.prefix_pieces
    cdef int64_t i
    if word.node == ROOT:  # where words end if the prefix is empty: as in TensorFlow, they stay unsettled
        return 0
    if word.node == vocabulary.suffix_root and word.pieces.size == word.settled:
        if whole.count == 1 and (word_at(whole, 0) & PAYLOAD) >> 8 == vocabulary.unknown_id:
            return make_unknown(word, end)
        for i in range(whole.count):
            emit(word, word_at(whole, i))
    while word.node != vocabulary.suffix_root and word.node != vocabulary.after_alone:
        if not fall_back(word):
            return make_unknown(word, end)
    word.settled = word.pieces.size
    return 0


cdef int cut_word(Word* word, Span text) except -1 nogil:
    cdef int64_t i
    begin_word(word, 0)
    if text.length == 0:
        return 0
    if text.length > word.vocabulary.longest_word:
        return make_unknown(word, text.length)
    for i in range(text.length):
        pace_at(i)
        if not advance(word, text.data + i, 1):
            return make_unknown(word, text.length)
    return end_word(word, text.length)


cdef class WordpieceTokenize(Kernel):
    cdef bytes table
    cdef Span kinds  # the kind of each code point, up to the last that is no LETTER

    def __init__(self, bytes kinds not None):
        self.table = kinds
        self.kinds = Span(kinds, len(kinds))

    cdef inline int kind_of(self, int32_t point) noexcept nogil:
        return self.kinds.data[point] if 0 <= point < self.kinds.length else LETTER

    cdef int64_t skip_letters(self, Span text, int64_t place, int64_t* work) except -1 nogil:
        cdef int64_t after = place
        while place < text.length and self.kind_of(next_point(text, &after)) == LETTER:
            place = after
            pace(work, 0)
        return place

    cdef int cut_text(self, Word* word, Span text, int64_t* work) except -1 nogil:
        """Words end where the trie gives up, so only the characters there need their kinds looked up."""
        cdef int64_t place = 0, after = 0
        cdef int32_t previous = -1, point = -1
        cdef int kind
        while place < text.length:
            begin_word(word, place)
            while place < text.length:
                pace(work, 0)
                previous, after = point, place
                point = next_point(text, &after)
                if after - word.start > word.vocabulary.longest_word:
                    break
                if not advance(word, text.data + place, after - place):
                    break
                place = after
            if place == text.length:
                return end_word(word, place)
            kind = self.kind_of(point)
            if kind == SPACE:
                end_word(word, place)
                place = after
            elif kind == LETTER and self.kind_of(previous) != ALONE:
                place = self.skip_letters(text, after, work)
                make_unknown(word, place)
            elif place > word.start:
                end_word(word, place)
            else:  # it stands alone, and the trie does not know it
                place = after
                make_unknown(word, place)
        return 0

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Span* strings = strings_of(call.inputs[0])
        cdef int64_t row, work = 0, rows = call.inputs[0].size
        cdef Vocabulary vocabulary
        cdef Growing pieces
        cdef Word word
        require_rank(call.inputs[0], 1, "the strings")
        read_vocabulary(call.inputs[1], &vocabulary)
        pieces = growing(call)
        word.vocabulary, word.pieces = &vocabulary, &pieces
        cdef int64_t* splits = <int64_t*>new_vector(call, 2, INT64, rows + 1)
        splits[0] = 0
        for row in range(rows):
            word.limit, word.settled = strings[row].length, pieces.size
            if word.limit > INT32_MAX:
                fail("a string is too long for offsets of 32 bits")
            if vocabulary.splits_words:
                self.cut_text(&word, strings[row], &work)
            else:
                cut_word(&word, strings[row])
            splits[row + 1] = pieces.size // sizeof(Piece)
            pace(&work, word.limit)
        return write_pieces(call, &vocabulary, <Piece*>pieces.data, splits)


cdef int write_pieces(Call* call, const Vocabulary* vocabulary, const Piece* pieces, int64_t* splits) except -1 nogil:
    cdef const Span* strings = strings_of(call.inputs[0])
    cdef int64_t i, row, work = 0, rows = call.inputs[0].size, count = splits[rows]
    cdef Span* texts = <Span*>new_vector(call, 0, STRING, count)
    cdef int64_t* ids = <int64_t*>new_vector(call, 1, INT64, count)
    cdef int64_t* starts = <int64_t*>new_vector(call, 3, INT64, count)
    cdef int64_t* ends = <int64_t*>new_vector(call, 4, INT64, count)
    cdef Growing text
    cdef Span body
    text = growing(call)
    for row in range(rows):
        for i in range(splits[row], splits[row + 1]):
            ids[i], starts[i], ends[i] = pieces[i].id, pieces[i].start, pieces[i].end
            body = Span(strings[row].data + starts[i], ends[i] - starts[i])
            if ids[i] == vocabulary.unknown_id:
                body = vocabulary.unknown
            texts[i].length = body.length
            if pieces[i].continues:
                write(&text, vocabulary.prefix.data, vocabulary.prefix.length)
                texts[i].length += vocabulary.prefix.length
            write(&text, body.data, body.length)
            pace(&work, texts[i].length)
    place_strings(texts, count, &text)
    return DONE


cdef class WordpieceDetokenize(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* ids = call.inputs[0]
        cdef const Tensor* splits = call.inputs[1]
        cdef Table root
        cdef Words pieces
        cdef Span piece, prefix, are_suffixes
        cdef Growing text
        cdef bint is_first, is_suffix
        cdef int64_t i, row, start, work = 0
        require_index_type(ids, "the ids")
        check_splits(splits, ids.size, False)
        read_root(call.inputs[2], &root)
        if splits.size > 1 and not byte_field(root, 11):
            fail("the tokenizer was not made with support_detokenization=True")
        read_bytes(root, 5, &prefix)
        read_words(root, 12, &pieces, 1)
        read_bytes(root, 13, &are_suffixes)
        cdef Span* results = <Span*>new_vector(call, 0, STRING, splits.size - 1)
        text = growing(call)
        for row in range(splits.size - 1):
            start = text.size
            for i in range(int_at(splits, row), int_at(splits, row + 1)):
                read_string(root, pieces, int_at(ids, i), &piece)
                is_first = i == int_at(splits, row)
                is_suffix = bytes_at(are_suffixes, int_at(ids, i), 1)[0]
                if is_first and is_suffix:
                    write(&text, prefix.data, prefix.length)
                if not is_first and not is_suffix:
                    write(&text, b" ", 1)
                write(&text, piece.data, piece.length)
                pace(&work, piece.length)
            results[row].length = text.size - start
            pace(&work, prefix.length)
        place_strings(results, splits.size - 1, &text)
        return DONE


cdef struct Replacements:
    Words trie  # of characters' codes
    int64_t code_of_zero  # which a trie cannot hold
    Span pool
    int16_t[256] swaps  # the one byte that an ASCII character becomes, or -1


cdef inline int64_t replacement_code(const Replacements* table, Span character) except -1 nogil:
    if character.data[0] == 0:
        return table.code_of_zero
    cdef int64_t node = trie_walk(table.trie, ROOT, character.data, character.length)
    return 0 if node == NO_MATCH else max(trie_value(table.trie, node), 0)


cdef int find_swaps(Replacements* table) except -1 nogil:
    cdef int byte
    cdef int64_t code
    cdef char character
    for byte in range(256):
        table.swaps[byte] = -1
    for byte in range(128):
        character = <char>byte
        code = replacement_code(table, Span(&character, 1))
        if not code & IS_CHANGED:
            table.swaps[byte] = byte
        elif code & 0x3F == 1:
            table.swaps[byte] = <uint8_t>bytes_at(table.pool, (code & PAYLOAD) >> 6, 1)[0]
    return 0


cdef inline int64_t swap_run(const int16_t* swaps, const char* text, int64_t most, Growing* result) except -1 nogil:
    """Adds up to `most` bytes that each become one byte, and gives their number."""
    cdef char* target = extend(result, most)
    cdef int64_t count = 0
    while count < most and swaps[<uint8_t>text[count]] >= 0:
        target[count] = <char>swaps[<uint8_t>text[count]]
        count += 1
    result.size -= most - count
    return count


cdef inline int add_offset(Growing* offsets, int64_t offset) except -1 nogil:
    (<int64_t*>extend(offsets, 8))[0] = offset
    return 0


cdef int normalize(const Replacements* table, Span text, Growing* result, Growing* offsets) except -1 nogil:
    """`offsets`, unless it is NULL, gets the source of each byte, and then the end."""
    cdef int64_t i, start, code, end = 0, work = 0
    cdef Span character
    cdef char* target
    cdef int64_t* places
    while end < text.length:
        start = end
        end += swap_run(table.swaps, text.data + start, min(text.length - start, 1024), result)
        pace(&work, end - start)
        if end > start:
            if offsets != NULL:
                places = <int64_t*>extend(offsets, 8 * (end - start))
                for i in range(end - start):
                    places[i] = start + i
            continue
        next_point(text, &end)
        character = Span(text.data + start, end - start)
        code = replacement_code(table, character)
        if code & IS_CHANGED:
            character.length = code & 0x3F
            if character.length:
                character.data = bytes_at(table.pool, (code & PAYLOAD) >> 6, character.length)
        target = extend(result, character.length)
        for i in range(character.length):
            target[i] = character.data[i]
            if offsets != NULL:
                add_offset(offsets, start if code & IS_CHANGED else start + i)
    if offsets != NULL:
        add_offset(offsets, text.length)
    return 0


cdef class Normalize(Kernel):
    cdef bint with_offsets

    def __init__(self, bint with_offsets):
        self.with_offsets = with_offsets

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Span* strings = strings_of(call.inputs[0])
        cdef int64_t row, start, work = 0, rows = call.inputs[0].size
        cdef Table root
        cdef Replacements table
        cdef Growing text, offsets
        require_rank(call.inputs[0], 1, "the strings")
        read_root(call.inputs[1], &root)
        read_words(root, 1, &table.trie, 1)
        table.code_of_zero = word_field(root, 2, 0)
        read_bytes(root, 3, &table.pool)
        if table.trie.count == 0:
            damaged()
        find_swaps(&table)
        cdef Span* results = <Span*>new_vector(call, 0, STRING, rows)
        cdef int64_t* splits = <int64_t*>new_vector(call, 2, INT64, rows + 1)
        text = growing(call)
        offsets = growing(call)
        splits[0] = 0
        for row in range(rows):
            start = text.size
            normalize(&table, strings[row], &text, &offsets if self.with_offsets else NULL)
            results[row].length = text.size - start
            splits[row + 1] = offsets.size // 8
            pace(&work, strings[row].length)
        place_strings(results, rows, &text)
        copy_paced(new_vector(call, 1, INT64, splits[rows]), offsets.data, offsets.size)
        return DONE
