/* Bit scans for code that any processor runs. */
#ifndef TR_BITS_H
#define TR_BITS_H

#include <stdint.h>

/* The position of the lowest bit that is set. There must be one. */
#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
static inline int first_bit(uint64_t bits) {
    unsigned long index;
    _BitScanForward64(&index, bits);
    return (int)index;
}
#else
#define first_bit __builtin_ctzll
#endif

#endif
