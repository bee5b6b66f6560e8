"""Kernels between code points and strings in UTF-8, UTF-16, UTF-32, or an encoding of one byte to a character."""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t

from tailrace._core.kernels.text.growing cimport Growing, extend, growing, place_strings
from tailrace._core.kernels.text.spans cimport strings_of, total_length
from tailrace._core.kernels.text.utf8 cimport POINTS, REPLACEMENT, encode_point, encoded_length, next_point
from tailrace._core.parts.ragged cimport check_splits
from tailrace._core.runtime.arrays cimport pin
from tailrace._core.runtime.kernel cimport (
    DONE,
    Call,
    Kernel,
    int_at,
    new_output,
    new_vector,
    require_rank,
    scratch,
    set_int,
)
from tailrace._core.runtime.pacing cimport copy_paced, pace, pace_at
from tailrace._core.runtime.tensor cimport INT32, INT64, STRING, Span, Tensor, fail

cdef enum:  # what becomes of what is not a character; the order of unicode.py's _ERRORS
    STRICT, REPLACE, IGNORE

cdef enum:
    MARK = 0xfeff
    HIGH_SURROGATE = 0xd800
    LOW_SURROGATE = 0xdc00
    AT_ONCE = 1024  # characters

cdef struct Source:  # a string that is being read
    Span text
    int64_t position
    int64_t start  # of the next character, which takes in a mark before it
    bint is_little


cdef inline bint is_character(uint32_t point) noexcept nogil:
    return point < POINTS and point >> 11 != HIGH_SURROGATE >> 11


cdef inline int64_t unit_at(const Source* source, int size) noexcept nogil:
    """Or -1, if the text ends too soon."""
    cdef const uint8_t* data = <uint8_t*>source.text.data + source.position
    cdef int64_t unit = 0
    cdef int i
    if source.text.length - source.position < size:
        return -1
    for i in range(size):
        unit = unit << 8 | data[size - 1 - i if source.is_little else i]
    return unit


cdef inline int32_t next_wide_point(Source* source, int size) noexcept nogil:
    """Of UTF-16 or UTF-32; or -1."""
    cdef int64_t second, unit = unit_at(source, size)
    source.position += size
    if size == 2 and unit >> 10 == HIGH_SURROGATE >> 10:
        second = unit_at(source, 2)
        if second < 0 or second >> 10 == LOW_SURROGATE >> 10:
            source.position += 2
            return -1 if second < 0 else <int32_t>(0x10000 + ((unit & 1023) << 10 | second & 1023))
    return <int32_t>unit if is_character(<uint32_t>unit) else -1


cdef inline char* put_unit(char* cursor, int32_t unit) noexcept nogil:
    cursor[0], cursor[1] = <char>(unit >> 8), <char>unit
    return cursor + 2


cdef inline char* put_point(char* cursor, int32_t point, int unit_bytes) noexcept nogil:
    """Big-endian, in 4 bytes at most. Only a replacement can be a surrogate."""
    if unit_bytes == 1:
        if point < 0x80:
            cursor[0] = <char>point
            return cursor + 1
        if not is_character(point):
            point = REPLACEMENT
        encode_point(cursor, point)
        return cursor + encoded_length(point)
    if unit_bytes == 4:
        return put_unit(put_unit(cursor, point >> 16), point)
    if point < 0x10000:
        return put_unit(cursor, point)
    return put_unit(put_unit(cursor, HIGH_SURROGATE + (point - 0x10000 >> 10)), LOW_SURROGATE + (point & 1023))


cdef class Decoder(Kernel):
    """`order` is "big", "little" or "marked". A `table` has the code point of each byte, or -1."""

    cdef list pins
    cdef const int32_t* table
    cdef int unit_bytes, errors
    cdef int32_t replacement, lowest  # a lower code point is replaced
    cdef bint is_little, is_marked
    cdef bint refuses_controls  # if strict, instead of replacing them

    def __init__(self, int unit_bytes, str order, table, int errors, int32_t replacement, bint replaces_controls):
        self.unit_bytes, self.is_little, self.is_marked = unit_bytes, order == "little", order == "marked"
        self.errors, self.replacement, self.lowest = errors, replacement, 32 if replaces_controls else 0
        self.pins = []
        if table is not None:
            self.table = <int32_t*>pin(self.pins, table, 4, 256)

    cdef inline Source open(self, Span text) noexcept nogil:
        """Without a mark, marked text is big-endian."""
        cdef Source source
        source.text = text
        source.position = source.start = 0
        source.is_little = self.is_little or self.is_marked
        if self.is_marked:
            source.is_little = unit_at(&source, self.unit_bytes) == MARK
            if unit_at(&source, self.unit_bytes) == MARK:
                source.position = self.unit_bytes
        return source

    cdef int64_t read(self, Source* shared, int32_t* points, int64_t* offsets) except -1 nogil:
        """Up to AT_ONCE code points, and unless `offsets` is NULL where they start. Gives their count."""
        cdef Source source = shared[0]
        cdef int64_t count = 0, end = min(source.text.length, source.start + AT_ONCE)
        cdef const int32_t* table = self.table
        cdef int32_t point, lowest = self.lowest
        cdef int unit_bytes = self.unit_bytes
        while source.start < end:
            if table != NULL:
                point = table[<uint8_t>source.text.data[source.position]]
                source.position += 1
            elif unit_bytes == 1:
                point = next_point(source.text, &source.position)
            elif source.position == source.text.length:  # what TensorFlow makes of a mark alone
                point = 0xffff
            elif unit_bytes == 2:
                point = next_wide_point(&source, 2)
            else:
                point = next_wide_point(&source, 4)
            if offsets != NULL:
                offsets[count] = source.start
            if point >= lowest:
                points[count] = point
                count += 1
            elif self.errors == STRICT and (point < 0 or self.refuses_controls):
                fail("a string is not valid in its encoding at byte {}", source.start)
            elif self.errors != IGNORE:
                points[count] = self.replacement
                count += 1
            source.start = source.position
        shared[0] = source
        return count


cdef class Decode(Decoder):
    """With a third output, also the offsets."""

    cdef int dtype

    def __init__(self, bint wide, *decoding):
        super().__init__(*decoding)
        self.dtype = INT64 if wide else INT32

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Span* text = strings_of(call.inputs[0])
        cdef int64_t row, count = 0, work = 0, rows = call.inputs[0].size, most = total_length(text, rows)
        cdef int32_t* points = <int32_t*>scratch(call, most, 4)
        cdef int64_t* offsets = <int64_t*>scratch(call, most, 8) if call.output_count > 2 else NULL
        cdef Source source
        new_vector(call, 0, self.dtype, rows + 1)
        set_int(call.outputs[0], 0, 0)
        for row in range(rows):
            pace_at(row)
            source = self.open(text[row])
            while source.start < text[row].length:
                pace(&work, AT_ONCE)
                count += self.read(&source, points + count, offsets + count if offsets != NULL else offsets)
            set_int(call.outputs[0], row + 1, count)
        if self.dtype == INT32 and count > INT32_MAX:
            fail("int32 row splits cannot count {} items", count)
        copy_paced(new_vector(call, 1, INT32, count), <char*>points, 4 * count)
        if offsets != NULL:
            copy_paced(new_vector(call, 2, INT64, count), <char*>offsets, 8 * count)
        return DONE


cdef class Transcode(Decoder):
    cdef int output_bytes  # of a unit

    def __init__(self, int output_bytes, *decoding):
        super().__init__(*decoding)
        self.output_bytes, self.refuses_controls = output_bytes, True

    cdef int run(self, Call* call) except -1 nogil:
        cdef const Span* text = strings_of(call.inputs[0])
        cdef Span* target = <Span*>new_output(call, 0, STRING, &call.inputs[0].shape)
        cdef Growing result = growing(call)
        cdef int64_t i, row, count, before, work = 0
        cdef int output_bytes = self.output_bytes
        cdef int32_t[AT_ONCE] points
        cdef Source source
        cdef char* cursor
        for row in range(call.inputs[0].size):
            pace_at(row)
            source = self.open(text[row])
            before = result.size
            while source.start < text[row].length:
                pace(&work, AT_ONCE)
                count = self.read(&source, points, NULL)
                cursor = extend(&result, 4 * count)
                for i in range(count):
                    cursor = put_point(cursor, points[i], output_bytes)
                result.size = cursor - result.data
            target[row].length = result.size - before
        place_strings(target, call.inputs[0].size, &result)
        return DONE


cdef inline const int32_t* points_of(const Tensor* tensor) except NULL nogil:
    if tensor.dtype != INT32:
        fail("the code points must be int32")
    return <int32_t*>tensor.data


cdef class Encode(Kernel):
    cdef int unit_bytes, errors
    cdef int32_t replacement

    def __init__(self, int unit_bytes, int errors, int32_t replacement):
        self.unit_bytes, self.errors, self.replacement = unit_bytes, errors, replacement

    cdef int run(self, Call* call) except -1 nogil:
        cdef const int32_t* points = points_of(call.inputs[0])
        cdef const Tensor* splits = call.inputs[1]
        cdef int unit_bytes = self.unit_bytes
        cdef int64_t i, row
        cdef int32_t point
        require_rank(call.inputs[0], 1, "the code points")
        check_splits(splits, call.inputs[0].size, True)
        cdef Span* target = <Span*>new_vector(call, 0, STRING, splits.size - 1)
        cdef char* cursor = <char*>scratch(call, call.inputs[0].size, 4)
        for row in range(splits.size - 1):
            pace_at(row)
            target[row].data = cursor
            for i in range(int_at(splits, row), int_at(splits, row + 1)):
                pace_at(i)
                point = points[i]
                if not is_character(point):
                    if self.errors == STRICT:
                        fail("{} is not a Unicode character", point)
                    if self.errors == IGNORE:
                        continue
                    point = self.replacement
                cursor = put_point(cursor, point, unit_bytes)
            target[row].length = cursor - target[row].data
        return DONE


cdef class Script(Kernel):
    cdef list pins
    cdef const uint8_t* scripts

    def __init__(self, scripts):
        self.pins = []
        self.scripts = <uint8_t*>pin(self.pins, scripts, 1, POINTS)

    cdef int run(self, Call* call) except -1 nogil:
        cdef const int32_t* points = points_of(call.inputs[0])
        cdef int32_t* target = <int32_t*>new_output(call, 0, INT32, &call.inputs[0].shape)
        cdef int64_t i
        for i in range(call.inputs[0].size):
            pace_at(i)
            target[i] = self.scripts[points[i]] if <uint32_t>points[i] < POINTS else -1
        return DONE
