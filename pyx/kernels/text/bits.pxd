"""Operations on 64-bit words that C lacks."""

from libc.stdint cimport uint64_t


cdef extern from * nogil:
    """
    #if defined(_MSC_VER) && !defined(__clang__)
    #include <intrin.h>
    static inline uint64_t tr_high_product(uint64_t a, uint64_t b) { return __umulh(a, b); }
    static inline int tr_leading_zeros(uint64_t word) {
        unsigned long highest;
        _BitScanReverse64(&highest, word);
        return 63 - (int)highest;
    }
    #else
    static inline uint64_t tr_high_product(uint64_t a, uint64_t b) { return (unsigned __int128)a * b >> 64; }
    static inline int tr_leading_zeros(uint64_t word) { return __builtin_clzll(word); }
    #endif
    """
    uint64_t high_product "tr_high_product"(uint64_t a, uint64_t b)  # the upper half of the full product
    int leading_zeros "tr_leading_zeros"(uint64_t word)  # of a word that is not 0
