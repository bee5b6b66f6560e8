/* vec.h for AVX2 with FMA. */
#define TR_TABLE(name) name##_avx2
#define VL 8
#define VREGS 16

typedef __m256 vf;
typedef __m256 vb;
typedef int vtail;

static const int32_t tail_masks[16] = {-1, -1, -1, -1, -1, -1, -1, -1};

TR_INLINE vf v_set(float x) { return _mm256_set1_ps(x); }
TR_INLINE vf v_load(const float *p) { return _mm256_loadu_ps(p); }
TR_INLINE void v_store(float *p, vf x) { _mm256_storeu_ps(p, x); }
TR_INLINE vtail v_tail(int64_t n) { return (vtail)n; }

TR_INLINE vf v_load_tail(const float *p, vtail t) {
    return _mm256_maskload_ps(p, _mm256_loadu_si256((const __m256i *)(tail_masks + VL - t)));
}

/* In pieces, because a masked store takes dozens of cycles on AMD. */
TR_INLINE void v_store_tail(float *p, vf x, vtail t) {
    __m128 part = _mm256_castps256_ps128(x);
    if (t == VL) {
        v_store(p, x);
        return;
    }
    if (t & 4) _mm_storeu_ps(p, part), part = _mm256_extractf128_ps(x, 1), p += 4;
    if (t & 2) _mm_storeu_si64(p, _mm_castps_si128(part)), part = _mm_movehl_ps(part, part), p += 2;
    if (t & 1) _mm_store_ss(p, part);
}

TR_INLINE vf v_add(vf a, vf b) { return _mm256_add_ps(a, b); }
TR_INLINE vf v_sub(vf a, vf b) { return _mm256_sub_ps(a, b); }
TR_INLINE vf v_mul(vf a, vf b) { return _mm256_mul_ps(a, b); }
TR_INLINE vf v_div(vf a, vf b) { return _mm256_div_ps(a, b); }
TR_INLINE vf v_fma(vf a, vf b, vf c) { return _mm256_fmadd_ps(a, b, c); }
TR_INLINE vf v_max(vf a, vf b) { return _mm256_max_ps(a, b); }
TR_INLINE vf v_min(vf a, vf b) { return _mm256_min_ps(a, b); }
TR_INLINE vf v_sqrt(vf x) { return _mm256_sqrt_ps(x); }
TR_INLINE vf v_abs(vf x) { return _mm256_andnot_ps(v_set(-0.0f), x); }
TR_INLINE vf v_neg(vf x) { return _mm256_xor_ps(x, v_set(-0.0f)); }
TR_INLINE vf v_round(vf x) { return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
TR_INLINE vf v_floor(vf x) { return _mm256_floor_ps(x); }

TR_INLINE vf v_pow2(vf n) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtps_epi32(v_add(n, v_set(127.0f))), 23));
}

TR_INLINE vb v_less(vf a, vf b) { return _mm256_cmp_ps(a, b, _CMP_LT_OQ); }
TR_INLINE vb v_equal(vf a, vf b) { return _mm256_cmp_ps(a, b, _CMP_EQ_OQ); }
TR_INLINE uint32_t v_nonzero_bits(vf x) {
    return (uint32_t)_mm256_movemask_ps(_mm256_cmp_ps(x, v_set(0), _CMP_NEQ_UQ));
}
TR_INLINE vf v_select(vb which, vf yes, vf no) { return _mm256_blendv_ps(no, yes, which); }

TR_INLINE float v_sum_lanes(vf x) {
    __m128 sum = _mm_add_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    sum = _mm_add_ps(sum, _mm_movehl_ps(sum, sum));
    return _mm_cvtss_f32(_mm_add_ss(sum, _mm_movehdup_ps(sum)));
}

TR_INLINE float v_max_lanes(vf x) {
    __m128 most = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    most = _mm_max_ps(most, _mm_movehl_ps(most, most));
    return _mm_cvtss_f32(_mm_max_ss(most, _mm_movehdup_ps(most)));
}

TR_INLINE vf v_mantissa(vf x, vf *exponent) {
    *exponent = v_sub(_mm256_cvtepi32_ps(_mm256_srli_epi32(_mm256_castps_si256(x), 23)), v_set(127.0f));
    return _mm256_or_ps(_mm256_and_ps(x, _mm256_castsi256_ps(_mm256_set1_epi32(0x007fffff))), v_set(1.0f));
}
