/* The thin vector layer that every micro-kernel is written over. unit.h includes it.

   vf     VL floats; VREGS of them fit in registers
   vb     the result of a comparison
   vtail  the first n lanes, 0 <= n <= VL. A partial load gives 0 in the other lanes and touches no memory for them.

   v_max(a, b) and v_min(a, b) give NaN when b is NaN. When only a is, the result depends on the instruction set.
   v_max_lanes is for lanes without NaN. v_mantissa(x, &e) is the m in [1, 2) of a positive, normal x = m 2^e.
   v_fma(a, b, c) is a * b + c. v_round rounds halves to even. v_pow2(n) is 2^n for a whole n in [-126, 127]. */
#ifndef TR_VEC_H
#define TR_VEC_H

#if defined(_MSC_VER) && !defined(__clang__)
#define TR_INLINE static __forceinline
#define TR_UNROLL
#define TR_LIKELY(condition) (condition)
#define v_prefetch(address) ((void)(address))
#define v_prefetch_far(address) ((void)(address))
#define lowest_bit(bits) _tzcnt_u64(bits)
#define count_bits(bits) _mm_popcnt_u64(bits)
#else
#define TR_INLINE static inline __attribute__((always_inline))
#define TR_UNROLL _Pragma("GCC unroll 32")
#define TR_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define v_prefetch_far(address) __builtin_prefetch(address, 0, 2) /* into the L2 cache; any address will do */
#define v_prefetch(address) __builtin_prefetch(address)
#define lowest_bit(bits) __builtin_ctzll(bits)
#define count_bits(bits) __builtin_popcountll(bits)
#endif

#if defined(TR_BUILD_AVX512)
#include "vec_avx512.h"
#elif defined(TR_BUILD_AVX2)
#include "vec_avx2.h"
#elif defined(TR_BUILD_NEON)
#include "vec_neon.h"
#else
#include "vec_generic.h"
#endif

/* Keeps a loaded vector in a register, where the compiler would load it again for each use. */
TR_INLINE vf v_hold(vf x) {
#if defined(__GNUC__) && defined(TR_X86) && VL > 1
    __asm__("" : "+v"(x));
#endif
    return x;
}

TR_INLINE vf v_zero(void) { return v_set(0.0f); }
TR_INLINE vf v_clamp(vf x, vf low, vf high) { return v_min(high, v_max(low, x)); }
TR_INLINE vb v_greater(vf a, vf b) { return v_less(b, a); }

/* For v_select only. Zero and NaN may go either way. */
TR_INLINE vb v_has_sign(vf x) {
#if defined(TR_BUILD_AVX2)
    return x;
#else
    return v_less(x, v_zero());
#endif
}

/* NaN when either is. */
TR_INLINE vf v_maximum(vf a, vf b) { return v_select(v_equal(a, a), v_max(a, b), a); }
TR_INLINE vf v_minimum(vf a, vf b) { return v_select(v_equal(a, a), v_min(a, b), a); }

#endif
