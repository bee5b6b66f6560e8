/* What int8.c adds to vec.h.

   vi                          VL int32s
   vi_dot(method, sums, a, w)  adds to each lane the products of its codes in `a` with its weights in `w`
   v_centered(sums, totals, z) sums - totals * z, as floats
   v_store_codes(p, x, zero)   round(x) + zero, saturated to VL signed bytes

   The dot products are assembly, since the intrinsics would let a compiler use them where nothing has checked for them.
 */

#if defined(_MSC_VER) && !defined(__clang__)
#define USES_INTRINSICS 1
#define KNOWS_NEW_X86 (_MSC_VER >= 1930)
#elif defined(__clang__)
#define KNOWS_NEW_X86 (__clang_major__ >= 13)
#else
#define KNOWS_NEW_X86 (__GNUC__ >= 11) /* AVX-VNNI and AMX */
#endif

TR_INLINE int32_t load_word(const void *p) {
    int32_t word;
    memcpy(&word, p, sizeof word);
    return word;
}

/* Keeps the compiler from regrouping a tile's additions, for which it has too few registers. */
#if defined(__GNUC__)
#define settled(x)                                                                                                     \
    ({                                                                                                                 \
        vi value = x;                                                                                                  \
        __asm__("" : "+v"(value));                                                                                     \
        value;                                                                                                         \
    })
#else
#define settled(x) (x)
#endif

#if defined(TR_BUILD_AVX512)
typedef __m512i vi;
TR_INLINE vi vi_set(int32_t x) { return _mm512_set1_epi32(x); }
TR_INLINE vi vi_load(const void *p) { return _mm512_loadu_si512(p); }
TR_INLINE void vi_store(void *p, vi x) { _mm512_storeu_si512(p, x); }
TR_INLINE vi vi_odd_bytes(vi x) { return _mm512_srai_epi16(x, 8); }
TR_INLINE vi vi_even_bytes(vi x) { return vi_odd_bytes(_mm512_slli_epi16(x, 8)); }

TR_INLINE vi vi_dot(const int method, vi sums, vi a, vi w) {
    if (method == INT8_PLAIN) return settled(_mm512_add_epi32(sums, _mm512_madd_epi16(a, w)));
#if defined(USES_INTRINSICS)
    sums = _mm512_dpbusd_epi32(sums, a, w);
#else
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(w));
#endif
    return sums;
}

TR_INLINE vf v_centered(const void *sums, vi totals, int32_t zero) {
    return _mm512_cvtepi32_ps(_mm512_sub_epi32(vi_load(sums), _mm512_mullo_epi32(totals, vi_set(zero))));
}

TR_INLINE void v_store_codes(int8_t *p, vf x, int32_t zero) {
    _mm_storeu_si128((__m128i *)p, _mm512_cvtsepi32_epi8(_mm512_add_epi32(_mm512_cvtps_epi32(x), vi_set(zero))));
}

#elif defined(TR_BUILD_AVX2)
typedef __m256i vi;
TR_INLINE vi vi_set(int32_t x) { return _mm256_set1_epi32(x); }
TR_INLINE vi vi_load(const void *p) { return _mm256_loadu_si256((const vi *)p); }
TR_INLINE void vi_store(void *p, vi x) { _mm256_storeu_si256((vi *)p, x); }
TR_INLINE vi vi_odd_bytes(vi x) { return _mm256_srai_epi16(x, 8); }
TR_INLINE vi vi_even_bytes(vi x) { return vi_odd_bytes(_mm256_slli_epi16(x, 8)); }

TR_INLINE vi vi_dot(const int method, vi sums, vi a, vi w) {
    if (method == INT8_PLAIN) return settled(_mm256_add_epi32(sums, _mm256_madd_epi16(a, w)));
#if KNOWS_NEW_X86 && defined(USES_INTRINSICS)
    sums = _mm256_dpbusd_avx_epi32(sums, a, w);
#elif KNOWS_NEW_X86
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(w));
#endif
    return sums;
}

TR_INLINE vf v_centered(const void *sums, vi totals, int32_t zero) {
    return _mm256_cvtepi32_ps(_mm256_sub_epi32(vi_load(sums), _mm256_mullo_epi32(totals, vi_set(zero))));
}

TR_INLINE void v_store_codes(int8_t *p, vf x, int32_t zero) {
    const vi codes = _mm256_add_epi32(_mm256_cvtps_epi32(x), vi_set(zero));
    const __m128i halves = _mm_packs_epi32(_mm256_castsi256_si128(codes), _mm256_extracti128_si256(codes, 1));
    _mm_storel_epi64((__m128i *)p, _mm_packs_epi16(halves, halves));
}

#elif defined(TR_BUILD_NEON)
typedef int32x4_t vi;
TR_INLINE vi vi_set(int32_t x) { return vdupq_n_s32(x); }
TR_INLINE vi vi_load(const void *p) { return vreinterpretq_s32_s8(vld1q_s8((const int8_t *)p)); }
TR_INLINE void vi_store(void *p, vi x) { vst1q_s32((int32_t *)p, x); }

TR_INLINE vi vi_dot(const int method, vi sums, vi a, vi w) {
    const int8x16_t codes = vreinterpretq_s8_s32(a), weights = vreinterpretq_s8_s32(w);
    if (method == INT8_PLAIN) {
        const vi low = vpaddlq_s16(vmull_s8(vget_low_s8(codes), vget_low_s8(weights)));
        const vi high = vpaddlq_s16(vmull_high_s8(codes, weights));
        return vaddq_s32(sums, vpaddq_s32(low, high));
    }
#if defined(USES_INTRINSICS) || defined(__ARM_FEATURE_DOTPROD)
    sums = vdotq_s32(sums, codes, weights);
#else
    __asm__(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(codes), "w"(weights));
#endif
    return sums;
}

TR_INLINE vf v_centered(const void *sums, vi totals, int32_t zero) {
    return vcvtq_f32_s32(vmlsq_s32(vi_load(sums), totals, vi_set(zero)));
}

TR_INLINE void v_store_codes(int8_t *p, vf x, int32_t zero) {
    const int16x4_t halves = vqmovn_s32(vaddq_s32(vcvtnq_s32_f32(x), vi_set(zero)));
    const int32_t word = vget_lane_s32(vreinterpret_s32_s8(vqmovn_s16(vcombine_s16(halves, halves))), 0);
    memcpy(p, &word, sizeof word);
}

#else
typedef int32_t vi;
TR_INLINE vi vi_load(const void *p) { return load_word(p); }
TR_INLINE vf v_centered(const void *sums, vi totals, int32_t zero) { return (float)(vi_load(sums) - totals * zero); }

TR_INLINE void v_store_codes(int8_t *p, vf x, int32_t zero) {
    *p = (int8_t)v_clamp(v_round(x) + (float)zero, -128.0f, 127.0f);
}
#endif
