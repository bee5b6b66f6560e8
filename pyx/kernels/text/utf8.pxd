"""One character of UTF-8 at a time."""

from libc.stdint cimport int32_t, int64_t, uint8_t

from tailrace._core.runtime.tensor cimport Span

cdef enum:
    POINTS = 0x110000
    REPLACEMENT = 0xfffd


cdef inline int32_t next_point(Span text, int64_t* position) noexcept nogil:
    """Steps over a character. Or gives -1, and steps over as much of a broken one as could begin a whole one."""
    cdef const uint8_t* data = <const uint8_t*>text.data
    cdef int32_t point = data[position[0]]
    cdef int _, following = 1, lowest = 0x80, highest = 0xbf
    position[0] += 1
    if point < 0x80:
        return point
    if not 0xc2 <= point <= 0xf4:
        return -1
    if point >= 0xe0:
        following = 3 if point >= 0xf0 else 2
    # The second byte rules out overlong forms, surrogates and what lies past Unicode's end.
    if point == 0xe0:
        lowest = 0xa0
    elif point == 0xed:
        highest = 0x9f
    elif point == 0xf0:
        lowest = 0x90
    elif point == 0xf4:
        highest = 0x8f
    point &= 0x3f >> following
    for _ in range(following):
        if position[0] == text.length or not lowest <= data[position[0]] <= highest:
            return -1
        point = point << 6 | data[position[0]] & 0x3f
        position[0] += 1
        lowest, highest = 0x80, 0xbf
    return point


cdef inline int encoded_length(int32_t point) noexcept nogil:
    return 1 + (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)


cdef inline void encode_point(char* target, int32_t point) noexcept nogil:
    cdef int i, length = encoded_length(point)
    for i in range(length - 1, 0, -1):
        target[i] = <char>(0x80 | point & 0x3f)
        point >>= 6
    target[0] = <char>(point if length == 1 else 0xff00 >> length | point)
