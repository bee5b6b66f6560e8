/* Turns a comparison of vec.h into bits, one for each lane. */
#ifndef TR_LANES_H
#define TR_LANES_H

#include "bits.h"

TR_INLINE uint64_t v_bits(vb which) {
#if defined(TR_BUILD_AVX2)
    return (uint64_t)_mm256_movemask_ps(which);
#elif defined(TR_BUILD_NEON)
    static const uint32_t bits[4] = {1, 2, 4, 8};
    return vaddvq_u32(vandq_u32(which, vld1q_u32(bits)));
#else
    return (uint64_t)which;
#endif
}

#endif
