"""Kernels that make one result of each string."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from tailrace._core.kernels.text.spans cimport (
    append,
    append_paced,
    is_space,
    next_piece,
    span_of,
    strings_of,
    total_length,
)
from tailrace._core.runtime.fingerprint cimport fingerprint64, murmur64, siphash
from tailrace._core.runtime.kernel cimport DONE, Call, Kernel, broadcast_shapes, new_output, read_ints, scratch
from tailrace._core.runtime.pacing cimport pace, pace_at
from tailrace._core.runtime.tensor cimport INT32, INT64, STRING, Shape, Span, Tensor, checked_product, fail, same_shape

cdef enum:
    FARM, MURMUR, SIP


cdef class HashBucket(Kernel):
    cdef int function
    cdef uint64_t buckets, key0, key1

    def __init__(self, str function, int64_t buckets, uint64_t key0=0, uint64_t key1=0):
        if buckets < 1:
            fail("num_buckets must be positive, but is {}", buckets)
        self.function = ("farm", "murmur", "sip").index(function)
        self.buckets, self.key0, self.key1 = buckets, key0, key1

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Span* text = strings_of(call.inputs[0])
        cdef uint64_t* target = <uint64_t*>new_output(call, 0, INT64, &call.inputs[0].shape)
        cdef int64_t i, work = 0
        for i in range(call.inputs[0].size):
            pace(&work, text[i].length)
            if self.function == FARM:
                target[i] = fingerprint64(text[i].data, text[i].length) % self.buckets
            elif self.function == MURMUR:
                target[i] = murmur64(text[i].data, text[i].length) % self.buckets
            else:
                target[i] = siphash(text[i].data, text[i].length, self.key0, self.key1) % self.buckets
        return DONE


cdef inline bint continues(char byte) noexcept nogil:
    return byte & 0xc0 == 0x80


cdef inline int64_t count_characters(Span text, int64_t* work) except -1 nogil:
    """The bytes that do not continue a UTF-8 sequence."""
    cdef int64_t i, count = 0
    cdef Span piece
    while text.length:
        next_piece(&piece, &text, work)
        for i in range(piece.length):
            count += not continues(piece.data[i])
    return count


cdef class Length(Kernel):
    cdef bint in_characters

    def __init__(self, bint in_characters):
        self.in_characters = in_characters

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Span* text = strings_of(call.inputs[0])
        cdef int32_t* target = <int32_t*>new_output(call, 0, INT32, &call.inputs[0].shape)
        cdef int64_t i, work = 0
        for i in range(call.inputs[0].size):
            pace_at(i)
            if self.in_characters:
                target[i] = <int32_t>count_characters(text[i], &work)
            else:
                target[i] = <int32_t>text[i].length
        return DONE


cdef class Strip(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const Span* text = strings_of(call.inputs[0])
        cdef Span* target = <Span*>new_output(call, 0, STRING, &call.inputs[0].shape)
        cdef int64_t i, begin, end, work = 0
        for i in range(call.inputs[0].size):
            begin, end = 0, text[i].length
            while begin < end and is_space(text[i].data[begin]):
                begin += 1
                pace_at(begin)
            while begin < end and is_space(text[i].data[end - 1]):
                end -= 1
                pace_at(end)
            pace(&work, text[i].length)
            target[i] = Span(text[i].data + begin, end - begin)
        return DONE


cdef inline void flip_case(char* target, const char* source, int64_t length, uint8_t first) noexcept nogil:
    """Of the 26 letters from `first` on."""
    cdef int64_t i
    for i in range(length):
        target[i] = source[i] ^ (32 if <uint8_t>(source[i] - first) < 26 else 0)


cdef class ChangeAsciiCase(Kernel):
    cdef uint8_t first

    def __init__(self, bint upper):
        self.first = ord("a") if upper else ord("A")

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Span* text = strings_of(call.inputs[0])
        cdef int64_t i, work = 0, count = call.inputs[0].size
        cdef Span piece, rest
        cdef Span* target = <Span*>new_output(call, 0, STRING, &call.inputs[0].shape)
        cdef char* cursor = <char*>scratch(call, total_length(text, count), 1)
        for i in range(count):
            pace_at(i)
            rest = text[i]
            target[i] = Span(cursor, rest.length)
            while rest.length:
                next_piece(&piece, &rest, &work)
                flip_case(cursor, piece.data, piece.length, self.first)
                cursor += piece.length
        return DONE


cdef class ReplaceCharacters(Kernel):
    """A regex that is one set of ASCII characters, or with `runs` any number of them in a row. It needs no decoding."""

    cdef uint8_t[256] members
    cdef bytes kept
    cdef Span rewrite
    cdef bint runs

    def __init__(self, bytes members, bytes rewrite, bint runs):
        for member in members:
            self.members[member] = True
        self.kept, self.rewrite = rewrite, span_of(rewrite)
        self.runs = runs

    cdef char* drop_members(self, char* cursor, Span text, int64_t* work) except NULL nogil:
        """Writes every byte, and steps over those that stay: there is no branch to mispredict."""
        cdef const uint8_t* members = self.members
        cdef Span piece
        cdef int64_t i
        while text.length:
            next_piece(&piece, &text, work)
            for i in range(piece.length):
                cursor[0] = piece.data[i]
                cursor += 1 - members[<uint8_t>piece.data[i]]
        return cursor

    cdef char* replace(self, char* cursor, Span text, int64_t* work) except NULL nogil:
        cdef const uint8_t* members = self.members
        cdef const uint8_t* source = <uint8_t*>text.data
        cdef int64_t i
        for i in range(text.length):
            pace_at(i)
            if not members[source[i]]:
                cursor[0] = source[i]
                cursor += 1
            elif not (self.runs and i and members[source[i - 1]]):
                cursor = append(cursor, self.rewrite)
                pace(work, self.rewrite.length)
        pace(work, text.length)
        return cursor

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Span* text = strings_of(call.inputs[0])
        cdef int64_t i, work = 0, count = call.inputs[0].size
        cdef Span* target = <Span*>new_output(call, 0, STRING, &call.inputs[0].shape)
        cdef char* cursor = <char*>scratch(call, total_length(text, count) + 1, max(self.rewrite.length, 1))
        for i in range(count):
            pace_at(i)
            target[i].data = cursor
            if self.rewrite.length:
                cursor = self.replace(cursor, text[i], &work)
            else:
                cursor = self.drop_members(cursor, text[i], &work)
            target[i].length = cursor - target[i].data
        return DONE


cdef class Join(Kernel):
    """A scalar joins every element of the others."""

    cdef bytes kept
    cdef Span separator

    def __init__(self, bytes separator):
        self.kept, self.separator = separator, span_of(separator)

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* largest = call.inputs[0]
        cdef const Tensor* part
        cdef int64_t i, total = 0, work = 0
        cdef int k
        for k in range(call.input_count):
            if call.inputs[k].shape.rank:
                if largest.shape.rank and not same_shape(&largest.shape, &call.inputs[k].shape):
                    fail("the inputs must be scalars, or have one shape")
                largest = call.inputs[k]
        for k in range(call.input_count):
            part = call.inputs[k]
            total += checked_product(total_length(strings_of(part), part.size), 1 if part.shape.rank else largest.size)
            total = checked_product(total + checked_product(self.separator.length, largest.size), 1)
        cdef Span* target = <Span*>new_output(call, 0, STRING, &largest.shape)
        cdef char* cursor = <char*>scratch(call, total, 1)
        for i in range(largest.size):
            target[i].data = cursor
            for k in range(call.input_count):
                part = call.inputs[k]
                if k:
                    cursor = append_paced(cursor, self.separator)
                cursor = append_paced(cursor, (<Span*>part.data)[i if part.shape.rank else 0])
            target[i].length = cursor - target[i].data
            pace(&work, target[i].length + call.input_count)
        return DONE


cdef inline int64_t skip_characters(Span text, int64_t* at, int64_t count) except -1 nogil:
    """Gives how many of them the text lacks."""
    cdef int64_t i = at[0]
    while count > 0 and i < text.length:
        pace_at(i)
        i += 1
        count -= i == text.length or not continues(text.data[i])
    at[0] = i
    return max(count, 0)


cdef inline int cut_characters(Span* text, int64_t position, int64_t length) except -1 nogil:
    """Whether the position is in the text. TensorFlow takes a negative length for 0, or from the end for an error."""
    cdef int64_t end, begin = 0 if position >= 0 else text.length
    if position < 0 and length < 0:
        return False
    while position < 0 and begin:
        pace_at(begin)
        begin -= 1
        position += begin == 0 or not continues(text.data[begin])
    if position < 0 or skip_characters(text[0], &begin, position):
        return False
    end = begin
    skip_characters(text[0], &end, length)
    text[0] = Span(text.data + begin, end - begin)
    return True


cdef inline bint cut_bytes(Span* text, int64_t position, int64_t length) noexcept nogil:
    """Whether the position is in the text. A negative length takes all the rest."""
    if not -text.length <= position <= text.length:
        return False
    if position < 0:
        position += text.length
    text[0] = Span(text.data + position, min(<uint64_t>length, <uint64_t>(text.length - position)))
    return True


cdef inline int64_t broadcast_source(const Tensor* source, const Tensor* target, int64_t index) noexcept nogil:
    """Which element of `source` goes to that of `target`."""
    cdef int64_t size, found = 0, step = 1
    cdef int back
    if source.size == target.size:
        return index
    for back in range(1, source.shape.rank + 1):
        size = target.shape.dims[target.shape.rank - back]
        if source.shape.dims[source.shape.rank - back] > 1:
            found += index % size * step
            step *= size
        index //= size
    return found


cdef class Substring(Kernel):
    cdef bint in_characters

    def __init__(self, bint in_characters):
        self.in_characters = in_characters

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Span* text = strings_of(call.inputs[0])
        cdef const int64_t* positions = read_ints(call, call.inputs[1], "the positions")
        cdef const int64_t* lengths = read_ints(call, call.inputs[2], "the lengths")
        cdef int64_t i, k, work = 0
        cdef Shape shape
        cdef Span item
        cdef bint fits
        if not same_shape(&call.inputs[1].shape, &call.inputs[2].shape):
            fail("the positions and the lengths must have one shape")
        broadcast_shapes(&call.inputs[0].shape, &call.inputs[1].shape, &shape)
        cdef Span* target = <Span*>new_output(call, 0, STRING, &shape)
        for i in range(call.outputs[0].size):
            item = text[broadcast_source(call.inputs[0], call.outputs[0], i)]
            k = broadcast_source(call.inputs[1], call.outputs[0], i)
            pace(&work, item.length)
            if self.in_characters:
                fits = cut_characters(&item, positions[k], lengths[k])
            else:
                fits = cut_bytes(&item, positions[k], lengths[k])
            if not fits:
                fail("the position {} is outside string {}, of {} bytes", positions[k], i, item.length)
            target[i] = item
        return DONE
