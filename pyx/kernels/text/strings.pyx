"""Kernels that make one result of each string."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from tailrace._core.kernels.text.spans cimport (
    DECIMAL_BYTES,
    append,
    decimal,
    is_ascii,
    is_space,
    span_of,
    strings_of,
    total_length,
)
from tailrace._core.runtime.fingerprint cimport fingerprint64, murmur64, siphash
from tailrace._core.runtime.kernel cimport DECLINED, DONE, Call, Kernel, int_at, new_output, scratch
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
        cdef int64_t i
        for i in range(call.inputs[0].size):
            if self.function == FARM:
                target[i] = fingerprint64(text[i].data, text[i].length) % self.buckets
            elif self.function == MURMUR:
                target[i] = murmur64(text[i].data, text[i].length) % self.buckets
            else:
                target[i] = siphash(text[i].data, text[i].length, self.key0, self.key1) % self.buckets
        return DONE


cdef class Length(Kernel):
    cdef bint in_characters

    def __init__(self, bint in_characters):
        self.in_characters = in_characters

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Span* text = strings_of(call.inputs[0])
        cdef int32_t* target = <int32_t*>new_output(call, 0, INT32, &call.inputs[0].shape)
        cdef int64_t i, j
        for i in range(call.inputs[0].size):
            target[i] = <int32_t>text[i].length
            for j in range(text[i].length if self.in_characters else 0):
                target[i] -= text[i].data[j] & 0xc0 == 0x80
        return DONE


cdef class Strip(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const Span* text = strings_of(call.inputs[0])
        cdef Span* target = <Span*>new_output(call, 0, STRING, &call.inputs[0].shape)
        cdef int64_t i, begin, end
        for i in range(call.inputs[0].size):
            begin, end = 0, text[i].length
            while begin < end and is_space(text[i].data[begin]):
                begin += 1
            while begin < end and is_space(text[i].data[end - 1]):
                end -= 1
            target[i] = Span(text[i].data + begin, end - begin)
        return DONE


cdef class ChangeCase(Kernel):
    """Of ASCII letters. With `unicode`, other text is left to the op's function."""

    cdef uint8_t first
    cdef bint unicode

    def __init__(self, bint upper, bint unicode):
        self.first, self.unicode = ord("a") if upper else ord("A"), unicode

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Span* text = strings_of(call.inputs[0])
        cdef int64_t i, j, count = call.inputs[0].size
        cdef const char* source
        cdef uint8_t first = self.first
        if self.unicode and not is_ascii(text, count):
            return DECLINED
        cdef Span* target = <Span*>new_output(call, 0, STRING, &call.inputs[0].shape)
        cdef char* cursor = <char*>scratch(call, total_length(text, count), 1)
        for i in range(count):
            source, target[i] = text[i].data, Span(cursor, text[i].length)
            for j in range(text[i].length):
                cursor[j] = source[j] ^ (32 if <uint8_t>(source[j] - first) < 26 else 0)
            cursor += text[i].length
        return DONE


cdef class ReplaceCharacters(Kernel):
    """A regex that is one set of characters, or with `runs` any number of them in a row.

    Unless the set is `ascii_only`, text with other characters is left to the op's function.
    """

    cdef uint8_t[256] members
    cdef bytes kept
    cdef Span rewrite
    cdef bint runs, ascii_only

    def __init__(self, bytes members, bytes rewrite, bint runs, bint ascii_only):
        for member in members:
            self.members[member] = True
        self.kept, self.rewrite, self.runs, self.ascii_only = rewrite, span_of(rewrite), runs, ascii_only

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Span* text = strings_of(call.inputs[0])
        cdef int64_t i, j, count = call.inputs[0].size
        cdef const uint8_t* source
        cdef const uint8_t* members = self.members
        if not self.ascii_only and not is_ascii(text, count):
            return DECLINED
        cdef Span* target = <Span*>new_output(call, 0, STRING, &call.inputs[0].shape)
        cdef char* cursor = <char*>scratch(call, total_length(text, count) + 1, max(self.rewrite.length, 1))
        for i in range(count):
            source, target[i].data = <uint8_t*>text[i].data, cursor
            if self.rewrite.length == 0:
                for j in range(text[i].length):
                    cursor[0] = source[j]
                    cursor += 1 - members[source[j]]
            for j in range(text[i].length if self.rewrite.length else 0):
                if not members[source[j]]:
                    cursor[0] = source[j]
                    cursor += 1
                elif not (self.runs and j and members[source[j - 1]]):
                    cursor = append(cursor, self.rewrite)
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
        cdef int64_t i, total = 0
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
                cursor = append(cursor, self.separator) if k else cursor
                cursor = append(cursor, (<Span*>call.inputs[k].data)[i if call.inputs[k].shape.rank else 0])
            target[i].length = cursor - target[i].data
        return DONE


cdef class FormatIntegers(Kernel):
    cdef int run(self, Call* call) except -1 nogil:
        cdef const Tensor* numbers = call.inputs[0]
        cdef const Shape* shape = &numbers.shape
        cdef int64_t i
        if numbers.dtype != INT32 and numbers.dtype != INT64:
            return DECLINED
        cdef Span* target = <Span*>new_output(call, 0, STRING, shape)
        cdef char* space = <char*>scratch(call, numbers.size, DECIMAL_BYTES)
        for i in range(numbers.size):
            target[i] = decimal(int_at(numbers, i), space + i * DECIMAL_BYTES)
        return DONE
