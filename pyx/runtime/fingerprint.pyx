"""The hash functions that fingerprint.pxd declares, for little-endian processors."""

from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy


cdef extern from *:
    const uint64_t K0 "0xc3a5c85c97cb3127ULL"
    const uint64_t K1 "0xb492b66fbe98f273ULL"
    const uint64_t K2 "0x9ae16a3b2f90404fULL"
    const uint64_t MURMUR "0xc6a4a7935bd1e995ULL"

cdef struct Pair:
    uint64_t low
    uint64_t high


cdef inline uint64_t word(const char* data) noexcept nogil:
    cdef uint64_t value
    memcpy(&value, data, 8)
    return value


cdef inline uint64_t half_word(const char* data) noexcept nogil:
    cdef uint32_t value
    memcpy(&value, data, 4)
    return value


cdef inline uint64_t last_bytes(const char* data, int64_t length) noexcept nogil:
    """Those after the last whole word."""
    cdef uint64_t value = 0
    if length & 7:
        memcpy(&value, data + (length & ~7), length & 7)
    return value


cdef inline uint64_t right(uint64_t value, int bits) noexcept nogil:
    return value >> bits | value << (64 - bits)


cdef inline uint64_t fold(uint64_t value) noexcept nogil:
    return value ^ value >> 47


cdef inline uint64_t join(uint64_t u, uint64_t v, uint64_t factor) noexcept nogil:
    return fold((v ^ fold((u ^ v) * factor)) * factor) * factor


cdef inline Pair absorb(const char* data, uint64_t a, uint64_t b) noexcept nogil:
    """Mixes 32 bytes into two seeds."""
    a += word(data)
    cdef uint64_t last = word(data + 24), total = a + word(data + 8) + word(data + 16)
    return Pair(total + last, right(b + a + last, 21) + right(total, 44) + a)


cdef uint64_t fingerprint_long(const char* data, int64_t length) noexcept nogil:
    cdef uint64_t y = 81 * K1 + 113, z = fold(y * K2 + 113) * K2, x = 81 * K2 + word(data)
    cdef uint64_t factor = K1, weight = 1
    cdef Pair v = Pair(0, 0), w = Pair(0, 0)
    cdef int64_t index, blocks = (length - 1) >> 6
    cdef const char* block
    for index in range(blocks + 1):
        block = data + 64 * index
        if index == blocks:  # the last 64 bytes, which may overlap the block before
            block, factor, weight = data + length - 64, K1 + ((z & 0xff) << 1), 9
            w.low += (length - 1) & 63
            v.low += w.low
            w.low += v.low
        x = right(x + y + v.low + word(block + 8), 37) * factor ^ w.high * weight
        y = right(y + v.high + word(block + 48), 42) * factor + v.low * weight + word(block + 40)
        z = right(z + w.low, 33) * factor
        v = absorb(block, v.high * factor, x + w.low)
        w = absorb(block + 32, z + w.high, y + word(block + 16))
        x, z = z, x
    return join(join(v.low, w.low, factor) + fold(y) * K0 + z, join(v.high, w.high, factor) + x, factor)


cdef uint64_t fingerprint64(const char* data, int64_t length) noexcept nogil:
    cdef uint64_t a, b, c, d, y, z, factor = K2 + 2 * <uint64_t>length
    cdef const uint8_t* octets = <uint8_t*>data
    if length == 0:
        return K2
    if length < 4:
        y, z = octets[0] + (octets[length >> 1] << 8), length + (octets[length - 1] << 2)
        return fold(y * K2 ^ z * K0) * K2
    cdef const char* end = data + length
    if length < 8:
        return join(length + (half_word(data) << 3), half_word(end - 4), factor)
    if length <= 16:
        a, b = word(data) + K2, word(end - 8)
        return join(right(b, 37) * factor + a, (right(a, 25) + b) * factor, factor)
    if length > 64:
        return fingerprint_long(data, length)
    a, b = word(data) * (K1 if length <= 32 else K2), word(data + 8)
    c, d = word(end - 8) * factor, word(end - 16) * K2
    y = right(a + b, 43) + right(c, 30) + d
    z = join(y, a + right(b + K2, 18) + c, factor)
    if length <= 32:
        return z
    b, c = word(data + 16) * factor, word(data + 24)
    y, z = (y + word(end - 32)) * factor, (z + word(end - 24)) * factor
    return join(right(b + c, 43) + right(y, 30) + z, b + right(c + a, 18) + y, factor)


cdef uint64_t fingerprint_cat(uint64_t first, uint64_t second) noexcept nogil:
    return fold(fold((first ^ MURMUR ^ fold(second * MURMUR) * MURMUR) * MURMUR) * MURMUR)


cdef uint64_t murmur64(const char* data, int64_t length) noexcept nogil:
    cdef uint64_t state = 0xDECAFCAFFEULL ^ <uint64_t>length * MURMUR
    cdef int64_t i
    for i in range(length >> 3):
        state = (state ^ fold(word(data + 8 * i) * MURMUR) * MURMUR) * MURMUR
    if length & 7:
        state = (state ^ last_bytes(data, length)) * MURMUR
    return fold(fold(state) * MURMUR)


cdef inline void sip_rounds(uint64_t* v, uint64_t message, int count) noexcept nogil:
    v[3] ^= message
    for _ in range(count):
        v[0] += v[1]
        v[2] += v[3]
        v[1], v[3] = right(v[1], 51) ^ v[0], right(v[3], 48) ^ v[2]
        v[2] += v[1]
        v[0] = right(v[0], 32) + v[3]
        v[1], v[3] = right(v[1], 47) ^ v[2], right(v[3], 43) ^ v[0]
        v[2] = right(v[2], 32)
    v[0] ^= message


cdef uint64_t siphash(const char* data, int64_t length, uint64_t key0, uint64_t key1) noexcept nogil:
    cdef uint64_t[4] v = [
        key0 ^ 0x736f6d6570736575ULL, key1 ^ 0x646f72616e646f6dULL,
        key0 ^ 0x6c7967656e657261ULL, key1 ^ 0x7465646279746573ULL,
    ]
    cdef int64_t i
    for i in range(length >> 3):
        sip_rounds(v, word(data + 8 * i), 2)
    sip_rounds(v, last_bytes(data, length) | <uint64_t>length << 56, 2)
    v[2] ^= 0xff
    sip_rounds(v, 0, 4)
    return v[0] ^ v[1] ^ v[2] ^ v[3]
