"""Kernels that map characters through Unicode's tables, which ops/text/tables.py describes."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport qsort
from libc.string cimport memcmp, memset

from tailrace._core.kernels.text.growing cimport Growing, extend, growing, place_strings, write
from tailrace._core.kernels.text.spans cimport strings_of
from tailrace._core.kernels.text.utf8 cimport POINTS, REPLACEMENT, encode_point, encoded_length, next_point
from tailrace._core.runtime.arrays cimport pin
from tailrace._core.runtime.kernel cimport DONE, Call, Kernel, new_output
from tailrace._core.runtime.pacing cimport pace, pace_at
from tailrace._core.runtime.tensor cimport FLOAT32, STRING, Shape, Span, append_dim, checked_product, fail

cdef enum:  # a Hangul syllable is a lead, a vowel and perhaps a tail
    SYLLABLE = 0xac00
    SYLLABLES = 11172
    LEAD = 0x1100
    LEADS = 19
    VOWEL = 0x1161
    VOWELS = 21
    TAIL = 0x11a7
    TAILS = 28

cdef enum:
    POINT_BITS = 21
    POINT_MASK = (1 << 21) - 1
    CLASS_SHIFT = 55
    JOINS_LAST = 1
    TAKES_NEXT = 2
    SIGMA = 0x3a3
    FINAL_SIGMA = 0x3c2

cdef struct Pair:
    int32_t first
    int32_t second
    int32_t combined

cdef struct Work:
    Growing result
    Growing offsets  # for each byte of the result and for its end, the source's offset
    Growing segment  # int64s of a combining class, a position and a code point, so that they sort stably
    bint maps_offsets
    int64_t done


cdef inline int write_point(Growing* result, int32_t point) except -1 nogil:
    encode_point(extend(result, encoded_length(point)), point)
    return 0


cdef inline int add_offset(Work* work, int64_t offset) except -1 nogil:
    (<int64_t*>extend(&work.offsets, 8))[0] = offset
    return 0


cdef class CharacterMap(Kernel):
    """With a second output, also each string's offsets, as a string of int64s."""

    cdef list pins
    cdef const int32_t* entries
    cdef const int32_t* points

    def __init__(self, mapping):
        entries, points = mapping
        self.pins = []
        self.entries = <int32_t*>pin(self.pins, entries, 4, POINTS)
        self.points = <int32_t*>pin(self.pins, points, 4, len(points))

    cdef int convert(self, Span text, Work* work) except -1 nogil:
        return 0

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Span* text = strings_of(call.inputs[0])
        cdef Span* target = <Span*>new_output(call, 0, STRING, &call.inputs[0].shape)
        cdef Work work = Work(growing(call), growing(call), growing(call), call.output_count > 1, 0)
        cdef Span* maps = <Span*>new_output(call, 1, STRING, &call.inputs[0].shape) if work.maps_offsets else NULL
        cdef int64_t i, before
        for i in range(call.inputs[0].size):
            pace(&work.done, 0)
            before = work.result.size
            self.convert(text[i], &work)
            target[i].length = work.result.size - before
            if work.maps_offsets:
                add_offset(&work, text[i].length)
                maps[i].length = 8 * (target[i].length + 1)
        place_strings(target, call.inputs[0].size, &work.result)
        if work.maps_offsets:
            place_strings(maps, call.inputs[0].size, &work.offsets)
        return DONE


cdef class ChangeCase(CharacterMap):
    """As in TensorFlow, a string ends at a zero byte, and what is not a character becomes U+FFFD."""

    cdef const uint8_t* cased
    cdef const uint8_t* ignorable
    cdef bint lowers

    def __init__(self, mapping, bint lowers, cased, ignorable):
        super().__init__(mapping)
        self.lowers = lowers
        self.cased = <uint8_t*>pin(self.pins, cased, 1, POINTS)
        self.ignorable = <uint8_t*>pin(self.pins, ignorable, 1, POINTS)

    cdef int has_letter(self, Span text, int64_t position, int64_t end, bint nearest_first) except -1 nogil:
        """Whether the first character of a range that counts for case, or else its last, is a cased one."""
        cdef int32_t point
        cdef bint found = False
        cdef int64_t done = 0
        while position < end:
            pace(&done, 0)
            point = next_point(text, &position)
            if point < 0 or not self.ignorable[point]:
                found = point >= 0 and self.cased[point]
                if nearest_first:
                    break
        return found

    cdef int convert(self, Span text, Work* work) except -1 nogil:
        cdef int64_t i, start, position = 0, last_sigma = 0
        cdef int32_t point, entry
        cdef bint ends_word
        while position < text.length and text.data[position]:
            pace(&work.done, 0)
            start = position
            point = next_point(text, &position)
            if point < 0:
                point = REPLACEMENT
            entry = self.entries[point]
            if point == SIGMA and self.lowers:
                ends_word = self.has_letter(text, last_sigma, start, False)
                last_sigma = start
                if ends_word and not self.has_letter(text, position, text.length, True):
                    point, entry = FINAL_SIGMA, 0
            if entry == 0:
                write_point(&work.result, point)
            for i in range(entry >> 8, (entry >> 8) + (entry & 127)):
                write_point(&work.result, self.points[i])
        return 0


cdef int compare(const void* a, const void* b) noexcept nogil:
    return ((<int64_t*>a)[0] > (<int64_t*>b)[0]) - ((<int64_t*>a)[0] < (<int64_t*>b)[0])


cdef void order_marks(int64_t* items, int64_t count) noexcept nogil:
    cdef int64_t i, begin = 0
    for i in range(count + 1):
        if i == count or items[i] >> CLASS_SHIFT == 0:
            if i - begin > 1:
                qsort(items + begin, i - begin, 8, compare)
            begin = i + 1


cdef class Normalize(CharacterMap):
    """Cuts text into segments that cannot affect each other, and decomposes, orders and composes each.

    Neighbours share a segment if the `links` of both allow it. Bytes that are no character stay as they are.
    """

    cdef const uint8_t* classes
    cdef const uint8_t* links
    cdef const Pair* pairs  # in order; none, for a form that does not compose
    cdef int64_t pair_count

    def __init__(self, mapping, classes, links, pairs):
        super().__init__(mapping)
        self.classes = <uint8_t*>pin(self.pins, classes, 1, POINTS)
        self.links = <uint8_t*>pin(self.pins, links, 1, POINTS)
        self.pair_count = len(pairs)
        self.pairs = <Pair*>pin(self.pins, pairs, 4, 3 * self.pair_count)

    cdef inline int add(self, Growing* segment, int64_t point) except -1 nogil:
        cdef int64_t item = <int64_t>self.classes[point] << CLASS_SHIFT | segment.size >> 3 << POINT_BITS | point
        (<int64_t*>extend(segment, 8))[0] = item
        return 0

    cdef int decompose(self, Growing* segment, int32_t point) except -1 nogil:
        cdef int32_t i, entry = self.entries[point], syllable = point - SYLLABLE
        if 0 <= syllable < SYLLABLES:
            self.add(segment, LEAD + syllable // (VOWELS * TAILS))
            self.add(segment, VOWEL + syllable // TAILS % VOWELS)
            if syllable % TAILS:
                self.add(segment, TAIL + syllable % TAILS)
        elif entry == 0:
            self.add(segment, point)
        for i in range(entry >> 8, (entry >> 8) + (entry & 127)):
            self.add(segment, self.points[i])
        return 0

    cdef int32_t combined(self, int32_t first, int32_t second) noexcept nogil:
        """Or 0."""
        cdef int64_t middle, low = 0, high = self.pair_count
        cdef Pair pair
        if LEAD <= first < LEAD + LEADS and VOWEL <= second < VOWEL + VOWELS:
            return SYLLABLE + ((first - LEAD) * VOWELS + second - VOWEL) * TAILS
        if 0 <= first - SYLLABLE < SYLLABLES and (first - SYLLABLE) % TAILS == 0 and TAIL < second < TAIL + TAILS:
            return first + second - TAIL
        while low < high:
            middle = (low + high) // 2
            pair = self.pairs[middle]
            if pair.first == first and pair.second == second:
                return pair.combined
            if pair.first < first or (pair.first == first and pair.second < second):
                low = middle + 1
            else:
                high = middle
        return 0

    cdef int64_t compose(self, int64_t* items, int64_t count) except -1 nogil:
        """A character joins the last starter, unless one of its own class or higher is between them."""
        cdef int64_t i, made, kept = 0, starter = -1
        for i in range(count):
            pace_at(i)
            if starter >= 0 and (starter == kept - 1 or items[kept - 1] >> CLASS_SHIFT < items[i] >> CLASS_SHIFT):
                made = self.combined(items[starter] & POINT_MASK, items[i] & POINT_MASK)
                if made:
                    items[starter] = made
                    continue
            if items[i] >> CLASS_SHIFT == 0:
                starter = kept
            items[kept] = items[i]
            kept += 1
        return kept

    cdef int write_segment(self, Work* work) except -1 nogil:
        cdef int64_t* items = <int64_t*>work.segment.data
        cdef int64_t i, count = work.segment.size // 8
        if count > 1:
            order_marks(items, count)
            if self.pair_count:
                count = self.compose(items, count)
        for i in range(count):
            pace_at(i)
            write_point(&work.result, items[i] & POINT_MASK)
        return 0

    cdef int64_t convert_segment(self, Span text, int64_t position, Work* work) except -1 nogil:
        """Gives where it ends."""
        cdef int64_t end = position
        cdef int32_t point = next_point(text, &end)
        if point < 0:
            write(&work.result, text.data + position, end - position)
            return end
        work.segment.size = 0
        while True:
            pace(&work.done, 0)
            self.decompose(&work.segment, point)
            position = end
            if end == text.length or not self.links[point] & TAKES_NEXT:
                break
            point = next_point(text, &end)
            if point < 0 or not self.links[point] & JOINS_LAST:
                break
        self.write_segment(work)
        return position

    cdef int convert(self, Span text, Work* work) except -1 nogil:
        cdef const uint8_t* data = <const uint8_t*>text.data
        cdef int64_t i, start, before, length, position = 0
        cdef int32_t entry
        cdef bint same
        while position < text.length:
            start, before = position, work.result.size
            if data[start] < 128 and start + 1 < text.length and data[start + 1] < 128:  # ASCII stays ASCII
                pace(&work.done, 0)
                entry = self.entries[data[start]]
                extend(&work.result, 1)[0] = <char>(self.points[entry >> 8] if entry else data[start])
                position += 1
            else:
                position = self.convert_segment(text, start, work)
            length = work.result.size - before
            if work.maps_offsets and length:  # the inside of a changed segment maps to its end
                same = length == position - start and memcmp(work.result.data + before, data + start, length) == 0
                for i in range(length):
                    add_offset(work, start + i if same or i == 0 else position)
        return 0


cdef class Binarize(Kernel):
    """The lowest bits of each string's first characters, as floats."""

    cdef int64_t characters, bits, replacement

    def __init__(self, int64_t characters, int64_t bits, int64_t replacement):
        if characters < 0 or bits < 0:
            fail("word_length and bits_per_char must not be negative")
        self.characters, self.bits, self.replacement = characters, bits, replacement

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Span* text = strings_of(call.inputs[0])
        cdef Shape shape = call.inputs[0].shape
        cdef int64_t i, k, bit, point, position, done = 0, width = checked_product(self.characters, self.bits)
        append_dim(&shape, width)
        cdef float* target = <float*>new_output(call, 0, FLOAT32, &shape)
        for i in range(call.inputs[0].size):
            pace(&done, 4 * width)
            memset(target + i * width, 0, 4 * width)
            position = 0
            for k in range(self.characters):
                if position == text[i].length:
                    break
                pace_at(k)
                point = next_point(text[i], &position)
                if point < 0:
                    point = self.replacement
                for bit in range(min(self.bits, 32)):
                    target[i * width + k * self.bits + bit] = point >> bit & 1
        return DONE
