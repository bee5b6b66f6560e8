/* Vectors of each type, which borrow the loads and stores of a `vf`. Part of product.c.
   Sums must keep their own type through a loop: with a cast in each turn, GCC holds them in memory. */

#define LANES_OF(type, Vector, from_floats, to_floats)                                                                 \
    typedef Vector type##_vector;                                                                                      \
    TR_INLINE Vector type##_from_bits(vf x) { return from_floats(x); }                                                 \
    TR_INLINE vf type##_bits(Vector x) { return to_floats(x); }

LANES_OF(f32, vf, , )
#define f32_set v_set
#define f32_fma v_fma
#define f32_div v_div

#if defined(TR_BUILD_AVX512)
#define X86(name) _mm512_##name
LANES_OF(f64, __m512d, _mm512_castps_pd, _mm512_castpd_ps)
LANES_OF(i32, __m512i, _mm512_castps_si512, _mm512_castsi512_ps)
LANES_OF(i64, __m512i, _mm512_castps_si512, _mm512_castsi512_ps)
#define i64_set(x) _mm512_set1_epi64((int64_t)(x))
#define i64_mul _mm512_mullo_epi64
#elif defined(TR_BUILD_AVX2)
#define X86(name) _mm256_##name
LANES_OF(f64, __m256d, _mm256_castps_pd, _mm256_castpd_ps)
LANES_OF(i32, __m256i, _mm256_castps_si256, _mm256_castsi256_ps)
LANES_OF(i64, __m256i, _mm256_castps_si256, _mm256_castsi256_ps)
#define i64_set(x) _mm256_set1_epi64x((int64_t)(x))

/* From the products of the halves. That of the two upper ones is shifted out. */
TR_INLINE __m256i i64_mul(__m256i a, __m256i b) {
    const __m256i upper_a = _mm256_mul_epu32(_mm256_srli_epi64(a, 32), b);
    const __m256i upper_b = _mm256_mul_epu32(a, _mm256_srli_epi64(b, 32));
    return _mm256_add_epi64(_mm256_mul_epu32(a, b), _mm256_slli_epi64(_mm256_add_epi64(upper_a, upper_b), 32));
}
#endif

#if defined(X86)
#define f64_set X86(set1_pd)
#define f64_div X86(div_pd)
#define f64_fma X86(fmadd_pd)
#define i32_set(x) X86(set1_epi32)((int32_t)(x))
#define i32_fma(a, b, c) X86(add_epi32)(X86(mullo_epi32)(a, b), c)
#define i64_fma(a, b, c) X86(add_epi64)(i64_mul(a, b), c)

#elif defined(TR_BUILD_NEON)
LANES_OF(f64, float64x2_t, vreinterpretq_f64_f32, vreinterpretq_f32_f64)
LANES_OF(i32, uint32x4_t, vreinterpretq_u32_f32, vreinterpretq_f32_u32)
#define f64_set vdupq_n_f64
#define f64_div vdivq_f64
#define f64_fma(a, b, c) vfmaq_f64(c, a, b)
#define i32_set vdupq_n_u32
#define i32_fma(a, b, c) vmlaq_u32(c, a, b)
#endif
