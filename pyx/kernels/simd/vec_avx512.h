/* vec.h for AVX-512. */
#define TR_TABLE(name) name##_avx512
#define VL 16
#define VREGS 32

typedef __m512 vf;
typedef __mmask16 vb;
typedef __mmask16 vtail;

TR_INLINE vf v_set(float x) { return _mm512_set1_ps(x); }
TR_INLINE vf v_load(const float *p) { return _mm512_loadu_ps(p); }
TR_INLINE void v_store(float *p, vf x) { _mm512_storeu_ps(p, x); }
TR_INLINE vtail v_tail(int64_t n) { return (vtail)((1u << n) - 1); }
TR_INLINE vf v_load_tail(const float *p, vtail t) { return _mm512_maskz_loadu_ps(t, p); }
TR_INLINE void v_store_tail(float *p, vf x, vtail t) { _mm512_mask_storeu_ps(p, t, x); }

TR_INLINE vf v_add(vf a, vf b) { return _mm512_add_ps(a, b); }
TR_INLINE vf v_sub(vf a, vf b) { return _mm512_sub_ps(a, b); }
TR_INLINE vf v_mul(vf a, vf b) { return _mm512_mul_ps(a, b); }
TR_INLINE vf v_div(vf a, vf b) { return _mm512_div_ps(a, b); }
TR_INLINE vf v_fma(vf a, vf b, vf c) { return _mm512_fmadd_ps(a, b, c); }
TR_INLINE vf v_max(vf a, vf b) { return _mm512_max_ps(a, b); }
TR_INLINE vf v_min(vf a, vf b) { return _mm512_min_ps(a, b); }
TR_INLINE vf v_sqrt(vf x) { return _mm512_sqrt_ps(x); }
TR_INLINE vf v_abs(vf x) { return _mm512_abs_ps(x); }
TR_INLINE vf v_neg(vf x) { return _mm512_xor_ps(x, v_set(-0.0f)); }
TR_INLINE vf v_round(vf x) { return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
TR_INLINE vf v_floor(vf x) { return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC); }
TR_INLINE vf v_pow2(vf n) { return _mm512_scalef_ps(v_set(1.0f), n); }

TR_INLINE vb v_less(vf a, vf b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ); }
TR_INLINE vb v_equal(vf a, vf b) { return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ); }
TR_INLINE uint32_t v_nonzero_bits(vf x) { return _mm512_cmp_ps_mask(x, v_set(0), _CMP_NEQ_UQ); }
TR_INLINE vf v_select(vb which, vf yes, vf no) { return _mm512_mask_blend_ps(which, no, yes); }

TR_INLINE float v_sum_lanes(vf x) { return _mm512_reduce_add_ps(x); }
TR_INLINE float v_max_lanes(vf x) { return _mm512_reduce_max_ps(x); }

TR_INLINE vf v_mantissa(vf x, vf *exponent) {
    *exponent = _mm512_getexp_ps(x);
    return _mm512_getmant_ps(x, _MM_MANT_NORM_1_2, _MM_MANT_SIGN_zero);
}
