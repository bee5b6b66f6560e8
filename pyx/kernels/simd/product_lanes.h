/* Arithmetic on the bits of a `vf` as other types, which thus share its loads and stores. Part of product.c. */

#define f32_set v_set
#define f32_fma v_fma
#define f32_div v_div

#if defined(TR_BUILD_AVX512)
#define X86(name) _mm512_##name
#define AS_INTEGERS _mm512_castps_si512
#define FROM_INTEGERS _mm512_castsi512_ps
#define SET_64 _mm512_set1_epi64
#define MULTIPLY_64 _mm512_mullo_epi64
#elif defined(TR_BUILD_AVX2)
#define X86(name) _mm256_##name
#define AS_INTEGERS _mm256_castps_si256
#define FROM_INTEGERS _mm256_castsi256_ps
#define SET_64 _mm256_set1_epi64x

/* From the products of the halves. That of the two upper ones is shifted out. */
TR_INLINE __m256i MULTIPLY_64(__m256i a, __m256i b) {
    const __m256i upper_a = _mm256_mul_epu32(_mm256_srli_epi64(a, 32), b);
    const __m256i upper_b = _mm256_mul_epu32(a, _mm256_srli_epi64(b, 32));
    return _mm256_add_epi64(_mm256_mul_epu32(a, b), _mm256_slli_epi64(_mm256_add_epi64(upper_a, upper_b), 32));
}
#endif

#if defined(X86)
#define AS_DOUBLES X86(castps_pd)
#define FROM_DOUBLES X86(castpd_ps)

TR_INLINE vf f64_set(double x) { return FROM_DOUBLES(X86(set1_pd)(x)); }
TR_INLINE vf f64_div(vf a, vf b) { return FROM_DOUBLES(X86(div_pd)(AS_DOUBLES(a), AS_DOUBLES(b))); }
TR_INLINE vf i32_set(uint32_t x) { return FROM_INTEGERS(X86(set1_epi32)((int32_t)x)); }
TR_INLINE vf i64_set(uint64_t x) { return FROM_INTEGERS(SET_64((int64_t)x)); }

TR_INLINE vf f64_fma(vf a, vf b, vf c) {
    return FROM_DOUBLES(X86(fmadd_pd)(AS_DOUBLES(a), AS_DOUBLES(b), AS_DOUBLES(c)));
}

TR_INLINE vf i32_fma(vf a, vf b, vf c) {
    return FROM_INTEGERS(X86(add_epi32)(X86(mullo_epi32)(AS_INTEGERS(a), AS_INTEGERS(b)), AS_INTEGERS(c)));
}

TR_INLINE vf i64_fma(vf a, vf b, vf c) {
    return FROM_INTEGERS(X86(add_epi64)(MULTIPLY_64(AS_INTEGERS(a), AS_INTEGERS(b)), AS_INTEGERS(c)));
}

#elif defined(TR_BUILD_NEON)
#define AS_DOUBLES vreinterpretq_f64_f32
#define FROM_DOUBLES vreinterpretq_f32_f64
#define AS_INTEGERS vreinterpretq_u32_f32
#define FROM_INTEGERS vreinterpretq_f32_u32

TR_INLINE vf f64_set(double x) { return FROM_DOUBLES(vdupq_n_f64(x)); }
TR_INLINE vf f64_div(vf a, vf b) { return FROM_DOUBLES(vdivq_f64(AS_DOUBLES(a), AS_DOUBLES(b))); }
TR_INLINE vf f64_fma(vf a, vf b, vf c) { return FROM_DOUBLES(vfmaq_f64(AS_DOUBLES(c), AS_DOUBLES(a), AS_DOUBLES(b))); }
TR_INLINE vf i32_set(uint32_t x) { return FROM_INTEGERS(vdupq_n_u32(x)); }

TR_INLINE vf i32_fma(vf a, vf b, vf c) {
    return FROM_INTEGERS(vmlaq_u32(AS_INTEGERS(c), AS_INTEGERS(a), AS_INTEGERS(b)));
}
#endif
