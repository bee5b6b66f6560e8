/* Transcendental functions over vec.h, within a few units in the last place. NaN gives NaN. */
#ifndef TR_VEC_MATH_H
#define TR_VEC_MATH_H

/* Writes x as n ln 2 + r with |r| <= ln 2 / 2, and returns e^r - 1 by its Taylor series. */
TR_INLINE vf v_reduced_expm1(vf x, vf *n) {
    *n = v_round(v_mul(x, v_set(1.44269504f)));
    vf r = v_fma(*n, v_set(-0.693145752f), x); /* ln 2 in two parts, the first short enough to multiply exactly */
    r = v_fma(*n, v_set(-1.42860677e-6f), r);
    vf p = v_fma(r, v_set(1.0f / 5040), v_set(1.0f / 720));
    p = v_fma(p, r, v_set(1.0f / 120));
    p = v_fma(p, r, v_set(1.0f / 24));
    p = v_fma(p, r, v_set(1.0f / 6));
    p = v_fma(p, r, v_set(0.5f));
    return v_fma(v_mul(p, r), r, r);
}

TR_INLINE vf v_exp(vf x) {
    vf n, p = v_add(v_reduced_expm1(v_clamp(x, v_set(-104.0f), v_set(89.0f)), &n), v_set(1.0f));
#if defined(TR_BUILD_AVX512)
    return _mm512_scalef_ps(p, n);
#else
    vf half = v_floor(v_mul(n, v_set(0.5f))); /* two factors reach 0 and infinity */
    return v_mul(v_mul(p, v_pow2(half)), v_pow2(v_sub(n, half)));
#endif
}

/* For x <= 88. */
TR_INLINE vf v_expm1(vf x) {
    vf n, p = v_reduced_expm1(v_max(v_set(-20.0f), x), &n), scale = v_pow2(n);
    return v_fma(p, scale, v_sub(scale, v_set(1.0f)));
}

TR_INLINE vf v_sigmoid(vf x) { return v_div(v_set(1.0f), v_add(v_set(1.0f), v_exp(v_neg(x)))); }

TR_INLINE vf v_tanh(vf x) {
    vf e = v_expm1(v_min(v_set(20.0f), v_add(x, x)));
    return v_div(e, v_add(e, v_set(2.0f)));
}

TR_INLINE vf v_elu(vf x) { return v_select(v_less(x, v_zero()), v_expm1(v_min(v_zero(), x)), x); }

#endif
