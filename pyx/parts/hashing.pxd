"""The hashes of a table's keys. They depend on its secret seed, so nobody can choose keys that collide."""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy


cdef extern from * nogil:
    """
    #if defined(_MSC_VER) && !defined(__clang__)
    #include <intrin.h>
    static inline uint64_t tr_fold(uint64_t a, uint64_t b) { return a * b ^ __umulh(a, b); }
    #else
    static inline uint64_t tr_fold(uint64_t a, uint64_t b) {
        unsigned __int128 product = (unsigned __int128)a * b;
        return (uint64_t)product ^ (uint64_t)(product >> 64);
    }
    #endif
    """
    uint64_t tr_fold(uint64_t a, uint64_t b)  # the two halves of the full product, joined by xor

cdef struct Secret:
    uint64_t words[4]


cdef inline uint64_t hash_integer(uint64_t value, uint64_t seed) noexcept nogil:
    """A bijection for each seed."""
    value ^= seed
    value = (value ^ value >> 32) * 0x9e3779b97f4a7c15ULL
    value = (value ^ value >> 29) * 0xbf58476d1ce4e5b9ULL
    return value ^ value >> 32


cdef inline void secret_init(Secret* secret, uint64_t seed) noexcept nogil:
    cdef int i
    for i in range(4):
        secret.words[i] = hash_integer(hash_integer(i + 1, seed), seed)


cdef inline uint64_t word_at(const char* data) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, data, 8)
    return word


cdef inline uint64_t half_word_at(const char* data) noexcept nogil:
    cdef uint32_t word
    memcpy(&word, data, 4)
    return word


cdef inline uint64_t absorb(uint64_t state, const char* data, uint64_t mask) noexcept nogil:
    return tr_fold(word_at(data) ^ mask, word_at(data + 8) ^ state)


cdef inline uint64_t hash_text(const char* data, int64_t length, const Secret* secret) noexcept nogil:
    """Folded products of 16 bytes at a time. Both factors are masked by secrets, so no text can make one zero.

    Long text runs in two lanes, whose products overlap in time. The last reads may cover bytes a second time, which is
    why the length goes in too.
    """
    cdef uint64_t mask = secret.words[0], state = secret.words[1], lane = secret.words[2], first = 0, last = 0
    cdef const char* end = data + length
    if length > 16:
        while end - data > 32:
            state = absorb(state, data, mask)
            lane = absorb(lane, data + 16, mask)
            data += 32
        if end - data > 16:
            lane = absorb(lane, data, mask)
        first = word_at(end - 16)
        last = word_at(end - 8)
    elif length >= 8:
        first = word_at(data)
        last = word_at(end - 8)
    elif length >= 4:
        first = half_word_at(data)
        last = half_word_at(end - 4)
    elif length > 0:
        first = <uint8_t>data[0] << 8 | <uint8_t>data[length >> 1]
        last = <uint8_t>data[length - 1]
    state = tr_fold(first ^ mask, last ^ state)
    state = tr_fold(state ^ secret.words[3], lane ^ <uint64_t>length)
    return tr_fold(state, 0x9e3779b97f4a7c15ULL)  # spreads keys evenly, whatever the secret
