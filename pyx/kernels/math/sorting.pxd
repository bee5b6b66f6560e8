"""A stable sort of positions by integer keys, and the keys that sort like the elements of a tensor."""

from libc.stdint cimport INT64_MAX, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from tailrace._core.runtime.tensor cimport (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT8,
    INT16,
    INT32,
    INT64,
    UINT8,
    UINT16,
    UINT32,
    UINT64,
)
from tailrace._core.runtime.watch cimport should_stop

cdef struct Entry:
    int64_t key
    int64_t position

cdef enum:
    FEW_ENTRIES = 24
    MOST_DIGIT_BITS = 11
    MOST_BUCKETS = 2048
    ENTRIES_PER_POLL = 1 << 18


cdef inline bint is_float(int dtype) noexcept nogil:
    return dtype in (FLOAT32, FLOAT64, FLOAT16, BFLOAT16)


cdef inline bint is_real(int dtype) noexcept nogil:
    return is_float(dtype) or dtype in (INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64)


cdef inline int64_t float_key(int64_t bits, int64_t magnitude_mask, int64_t infinity) noexcept nogil:
    cdef int64_t magnitude = bits & magnitude_mask, sign = bits >> 63
    return infinity + 1 if magnitude > infinity else (magnitude ^ sign) - sign


cdef inline int64_t key_at(const char* data, int dtype, int64_t i) noexcept nogil:
    """For a real dtype, or bool. The two zeros are equal, and NaN is above everything."""
    if dtype == FLOAT32:
        return float_key((<int32_t*>data)[i], 0x7fffffff, 0x7f800000)
    if dtype == INT64:
        return (<int64_t*>data)[i]
    if dtype == INT32:
        return (<int32_t*>data)[i]
    if dtype == FLOAT64:
        return float_key((<int64_t*>data)[i], INT64_MAX, 0x7ff0000000000000LL)
    if dtype == FLOAT16 or dtype == BFLOAT16:
        return float_key((<int16_t*>data)[i], 0x7fff, 0x7c00 if dtype == FLOAT16 else 0x7f80)
    if dtype == UINT64:
        return (<int64_t*>data)[i] ^ ~INT64_MAX
    if dtype == UINT32:
        return (<uint32_t*>data)[i]
    if dtype == UINT16:
        return (<uint16_t*>data)[i]
    if dtype == INT16:
        return (<int16_t*>data)[i]
    return (<int8_t*>data)[i] if dtype == INT8 else (<uint8_t*>data)[i]


cdef inline int bit_length(uint64_t number) noexcept nogil:
    cdef int bits = 0
    while number:
        number >>= 1
        bits += 1
    return bits


cdef inline void place_by_rank(const Entry* source, Entry* target, int64_t count) noexcept nogil:
    """Counting the entries that precede each one has no branch to mispredict."""
    cdef int64_t ranks[FEW_ENTRIES]
    cdef int64_t i, j, key, rank, is_above
    for i in range(count):
        key, rank = source[i].key, i
        for j in range(i):
            is_above = source[j].key > key
            ranks[j] += is_above
            rank -= is_above
        ranks[i] = rank
    for i in range(count):
        target[ranks[i]] = source[i]


cdef inline uint64_t bits_from(int64_t key, int64_t least, int shift) noexcept nogil:
    return (<uint64_t>key - <uint64_t>least) >> shift


cdef inline bint place_by_digit(
    const Entry* source, Entry* target, int64_t count, int64_t least, int shift, int bits
) noexcept nogil:
    cdef int64_t cursors[MOST_BUCKETS]
    cdef int64_t i, size, total = 0, mask = (1 << bits) - 1
    cdef int64_t* cursor
    memset(cursors, 0, (mask + 1) * sizeof(int64_t))
    for i in range(count):
        cursors[bits_from(source[i].key, least, shift) & mask] += 1
    for i in range(mask + 1):
        size = cursors[i]
        cursors[i] = total
        total += size
    for i in range(count):
        if (i + 1) & (ENTRIES_PER_POLL - 1) == 0 and should_stop():
            return False
        cursor = &cursors[bits_from(source[i].key, least, shift) & mask]
        target[cursor[0]] = source[i]
        cursor[0] += 1
    return True


cdef inline bint sort_entries(Entry* entries, Entry* spare, int64_t count) noexcept nogil:
    """Into rising order. `spare` has room for as many. False if the call must stop, and the entries are then lost.

    It is a radix sort of the three highest digits in which the keys differ. Entries that still tie are sorted again.
    """
    cdef int64_t i, begin, least, most, falls = 0
    for i in range(1, count):
        falls += entries[i].key < entries[i - 1].key
    if not falls:
        return True
    if count <= FEW_ENTRIES:
        place_by_rank(entries, spare, count)
        memcpy(entries, spare, count * sizeof(Entry))
        return True
    least = most = entries[0].key
    for i in range(count):
        least, most = min(least, entries[i].key), max(most, entries[i].key)
    cdef int differing = bit_length(bits_from(most, least, 0))
    cdef int widest = min(bit_length(count) + 1, <int>MOST_DIGIT_BITS)
    cdef int passes = min((differing + widest - 1) // widest, 3)
    cdef int bits = min((differing + passes - 1) // passes, widest)
    cdef int ignored = max(differing - passes * bits, 0)
    cdef Entry* source = entries
    cdef Entry* target = spare
    for i in range(passes):
        if not place_by_digit(source, target, count, least, ignored + <int>i * bits, bits):
            return False
        source, target = target, source
    if source != entries:
        memcpy(entries, source, count * sizeof(Entry))
    if not ignored:
        return True
    begin = 0
    for i in range(1, count + 1):
        if i < count and bits_from(entries[i].key, least, ignored) == bits_from(entries[begin].key, least, ignored):
            continue
        if i - begin > 1 and not sort_entries(entries + begin, spare, i - begin):
            return False
        begin = i
    return True
