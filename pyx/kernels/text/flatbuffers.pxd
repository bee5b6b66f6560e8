"""Reads the flatbuffers of TensorFlow Text's Fast ops, and the tries in them, in place.

Nothing is copied, so finding a model's fields takes a few nanoseconds whatever its size. Every offset and index is
checked where it is used. A buffer need not be aligned.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy

from tailrace._core.runtime.tensor cimport UINT8, Span, Tensor, fail

cdef struct Table:
    Span buffer
    int64_t start  # negative for a table that is left out, whose fields all have their defaults

cdef struct Words:  # a vector of 32-bit items
    const char* data
    int64_t count

cdef enum:
    NO_MATCH = -1


cdef inline int damaged() except -1 nogil:
    return fail("the tokenizer's or normalizer's model is damaged: an offset or an index is out of range")


cdef inline const char* bytes_at(Span buffer, int64_t start, int64_t size) except NULL nogil:
    if start < 0 or start + size > buffer.length:
        damaged()
    return buffer.data + start


cdef inline uint32_t load_word(const char* source) noexcept nogil:
    cdef uint32_t word
    memcpy(&word, source, 4)
    return word


cdef inline int64_t short_at(Span buffer, int64_t start) except -1 nogil:
    cdef uint16_t value
    memcpy(&value, bytes_at(buffer, start, 2), 2)
    return value


cdef inline int64_t follow(Span buffer, int64_t start) except -1 nogil:
    """Where the offset at `start` points."""
    return start + load_word(bytes_at(buffer, start, 4))


cdef inline int read_root(const Tensor* model, Table* root) except -1 nogil:
    if model.dtype != UINT8:
        fail("the model must be of uint8")
    root.buffer = Span(model.data, model.size)
    root.start = follow(root.buffer, 0)
    return 0


cdef inline int64_t find_field(Table table, int field) except -1 nogil:
    """Its place in the buffer, or 0 if it is left out. A table starts with the way back to its list of places."""
    if table.start < 0:
        return 0
    cdef int64_t places = table.start - <int32_t>load_word(bytes_at(table.buffer, table.start, 4))
    cdef int64_t entry = 4 + 2 * field
    if entry >= short_at(table.buffer, places):
        return 0
    cdef int64_t offset = short_at(table.buffer, places + entry)
    return table.start + offset if offset else 0


cdef inline int64_t word_field(Table table, int field, uint32_t default) except -1 nogil:
    cdef int64_t place = find_field(table, field)
    return load_word(bytes_at(table.buffer, place, 4)) if place else default


cdef inline int byte_field(Table table, int field) except -1 nogil:
    cdef int64_t place = find_field(table, field)
    return <uint8_t>bytes_at(table.buffer, place, 1)[0] if place else 0


cdef inline int64_t read_vector(Span buffer, int64_t place, int64_t item_bytes, const char** data) except -1 nogil:
    """The number of items in the vector that the offset at `place` points to. One that is left out is empty."""
    data[0] = buffer.data
    if place == 0:
        return 0
    cdef int64_t start = follow(buffer, place)
    cdef int64_t count = load_word(bytes_at(buffer, start, 4))
    data[0] = bytes_at(buffer, start + 4, count * item_bytes)
    return count


cdef inline int read_bytes(Table table, int field, Span* target) except -1 nogil:
    target.length = read_vector(table.buffer, find_field(table, field), 1, &target.data)
    return 0


cdef inline int read_words(Table table, int field, Words* target, int item_words) except -1 nogil:
    target.count = item_words * read_vector(table.buffer, find_field(table, field), 4 * item_words, &target.data)
    return 0


cdef inline int read_table(Table table, int field, Table* target) except -1 nogil:
    cdef int64_t place = find_field(table, field)
    target.buffer = table.buffer
    target.start = follow(table.buffer, place) if place else -1
    return 0


cdef inline int read_string(Table table, Words strings, int64_t index, Span* target) except -1 nogil:
    if not 0 <= index < strings.count:
        fail("the id {} is not in the vocabulary of {} pieces", index, strings.count)
    target.length = read_vector(table.buffer, strings.data - table.buffer.data + 4 * index, 1, &target.data)
    return 0


cdef inline int64_t word_at(Words words, int64_t index) except -1 nogil:
    if not 0 <= index < words.count:
        damaged()
    return load_word(words.data + 4 * index)


# A trie is a double array in the layout of Darts-clone: node 0 is the root, and a child is at its parent's base XOR
# its byte. A unit holds its own byte in bits 0-7, whether a key ends there in bit 8, and the way to its base above.
# A key's value is in the unit at the base itself, which has bit 31 set.

cdef inline int64_t trie_base(int64_t node, uint32_t unit) noexcept nogil:
    return node ^ ((unit >> 10) << (8 if unit & 0x200 else 0))


cdef inline int64_t trie_child(Words trie, int64_t node, uint8_t byte) noexcept nogil:
    if node >= trie.count:
        return NO_MATCH
    cdef int64_t child = trie_base(node, load_word(trie.data + 4 * node)) ^ byte
    if child >= trie.count or load_word(trie.data + 4 * child) & 0x800000FFU != byte:
        return NO_MATCH
    return child


cdef inline int64_t trie_walk(Words trie, int64_t node, const char* text, int64_t length) noexcept nogil:
    cdef int64_t i
    for i in range(length):
        node = trie_child(trie, node, <uint8_t>text[i])
        if node == NO_MATCH:
            break
    return node


cdef inline int64_t trie_value(Words trie, int64_t node) except -2 nogil:
    cdef uint32_t unit = <uint32_t>word_at(trie, node)
    if not unit & 0x100:
        return NO_MATCH
    return word_at(trie, trie_base(node, unit)) & 0x7FFFFFFF
