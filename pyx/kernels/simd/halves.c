/* The processor converts whole vectors of float16. The rest is arithmetic on bits, which the compiler vectorises. */
#include "halves.h"

typedef union {
    float value;
    uint32_t bits;
} Word;

/* A half has 5 bits of exponent with a bias of 15, and a float 8 with a bias of 127: hence the 112. Both conversions
   work out a normal and a subnormal result and pick one by a mask, so that they vectorise. Neither meets a subnormal
   float32, so flushing those does not change them. */
TR_INLINE float widen_half(uint32_t half) {
    uint32_t size = half & 0x7fff, subnormal = 0u - (size < 0x400);
    Word small = {.value = (float)(int32_t)size * 0x1p-24f};
    uint32_t normal = (size << 13) + (size >= 0x7c00 ? 224u << 23 : 112u << 23);
    return (Word){.bits = (small.bits & subnormal) | (normal & ~subnormal) | (half & 0x8000) << 16}.value;
}

TR_INLINE uint32_t narrow_to_half(float x) {
    uint32_t bits = (Word){.value = x}.bits, size = bits & 0x7fffffff, subnormal = 0u - (size < 113u << 23);
    uint32_t small = (Word){.value = fabsf(x) + 0.5f}.bits & 0x7ff; /* the sum rounds to a multiple of 2^-24 */
    uint32_t normal = (size - (112u << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    normal = normal > 0x7c00 ? 0x7c00 : normal;   /* infinity */
    normal = size > 0x7f800000 ? 0x7e00 : normal; /* NaN */
    return (small & subnormal) | (normal & ~subnormal) | (bits >> 16 & 0x8000);
}

#if defined(TR_BUILD_AVX512)
#define WIDEN_VECTOR(from) _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)(from)))
#define NARROW_VECTOR(to, x) _mm256_storeu_si256((__m256i *)(to), _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT))
#elif defined(TR_BUILD_AVX2)
#define WIDEN_VECTOR(from) _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(from)))
#define NARROW_VECTOR(to, x) _mm_storeu_si128((__m128i *)(to), _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT))
#elif defined(TR_BUILD_NEON) && defined(__GNUC__)
#define WIDEN_VECTOR(from) vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)))
#define NARROW_VECTOR(to, x) vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(x)))
#endif

static void widen_float16(int64_t n, const void *in, void *out) {
    const uint16_t *from = in;
    float *to = out;
#ifdef WIDEN_VECTOR
    for (; n >= VL; n -= VL, from += VL, to += VL)
        v_store(to, WIDEN_VECTOR(from));
#endif
    for (int64_t i = 0; i < n; i++)
        to[i] = widen_half(from[i]);
}

static void narrow_float16(int64_t n, const void *in, void *out) {
    const float *from = in;
    uint16_t *to = out;
#ifdef NARROW_VECTOR
    for (; n >= VL; n -= VL, from += VL, to += VL)
        NARROW_VECTOR(to, v_load(from));
#endif
    for (int64_t i = 0; i < n; i++)
        to[i] = (uint16_t)narrow_to_half(from[i]);
}

/* A bfloat16 is the upper half of a float32. */
static void widen_bfloat16(int64_t n, const void *in, void *out) {
    const uint16_t *from = in;
    uint32_t *to = out;
    for (int64_t i = 0; i < n; i++)
        to[i] = (uint32_t)from[i] << 16;
}

static void narrow_bfloat16(int64_t n, const void *in, void *out) {
    const uint32_t *from = in;
    uint16_t *to = out;
    for (int64_t i = 0; i < n; i++) {
        const uint32_t bits = from[i], rounded = bits + 0x7fff + (bits >> 16 & 1);
        const uint32_t quiet_nan = (bits & 0x80000000) | 0x7fc00000;
        to[i] = (uint16_t)(((bits & 0x7fffffff) > 0x7f800000 ? quiet_nan : rounded) >> 16);
    }
}

const HalfKernels TR_TABLE(half_kernels) = {{widen_float16, widen_bfloat16}, {narrow_float16, narrow_bfloat16}};
