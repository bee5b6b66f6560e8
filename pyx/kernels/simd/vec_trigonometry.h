/* Circular and hyperbolic functions, their inverses, and powers, within a few units in the last place.

   Each may give NaN for an argument that it does not cover. Its caller then asks the C library. */
#ifndef TR_VEC_TRIGONOMETRY_H
#define TR_VEC_TRIGONOMETRY_H

#include "vec_math.h"

/* The size of x with the sign of `sign`. */
TR_INLINE vf v_copysign(vf x, vf sign) {
#if defined(TR_BUILD_AVX512)
    return _mm512_or_ps(v_abs(x), _mm512_and_ps(sign, v_set(-0.0f)));
#elif defined(TR_BUILD_AVX2)
    return _mm256_or_ps(v_abs(x), _mm256_and_ps(sign, v_set(-0.0f)));
#elif defined(TR_BUILD_NEON)
    return vbslq_f32(vdupq_n_u32(0x80000000u), sign, x);
#else
    return copysignf(x, sign);
#endif
}

TR_INLINE int v_has_nan(vf x) {
#if defined(TR_BUILD_AVX512)
    return v_equal(x, x) != 0xffff;
#elif defined(TR_BUILD_AVX2)
    return _mm256_movemask_ps(v_equal(x, x)) != 0xff;
#elif defined(TR_BUILD_NEON)
    return vminvq_u32(v_equal(x, x)) == 0;
#else
    return x != x;
#endif
}

TR_INLINE vf v_trunc(vf x) { return v_copysign(v_floor(v_abs(x)), x); }
TR_INLINE vf v_only_if(vb covered, vf x) { return v_select(covered, x, v_set(NAN)); }

/* The coefficients start with the highest power's. */
#define V_POLYNOMIAL(coefficients, x) v_polynomial(coefficients, sizeof(coefficients) / sizeof(float), x)
TR_INLINE vf v_polynomial(const float *coefficients, int count, vf x) {
    vf sum = v_set(coefficients[0]);
    TR_UNROLL
    for (int i = 1; i < count; i++)
        sum = v_fma(sum, x, v_set(coefficients[i]));
    return sum;
}

/* Writes x as n pi / 2 + r, returns n, and gives the sine and cosine of r. It needs a multiply-add that rounds once. */
TR_INLINE vf v_quarter_turns(vf x, vf *sine, vf *cosine) {
    static const float sines[] = {1.0f / 362880, -1.0f / 5040, 1.0f / 120, -1.0f / 6};
    static const float cosines[] = {-1.0f / 3628800, 1.0f / 40320, -1.0f / 720, 1.0f / 24, -0.5f, 1.0f};
    vf n = v_round(v_mul(v_only_if(v_less(v_abs(x), v_set(131072.0f)), x), v_set(0.636619772f)));
    vf r = v_fma(n, v_set(-0x1.921fb6p0f), x);
    r = v_fma(n, v_set(0x1.777a5cp-25f), r);
    r = v_fma(n, v_set(0x1.ee59dap-50f), r);
    vf z = v_mul(r, r);
    *sine = v_select(v_equal(x, v_zero()), x, v_fma(v_mul(V_POLYNOMIAL(sines, z), z), r, r));
    *cosine = V_POLYNOMIAL(cosines, z);
    return n;
}

TR_INLINE vb v_is_whole(vf x) { return v_equal(v_floor(x), x); }

/* The sine of x and some more quarter turns. */
TR_INLINE vf v_turned_sine(vf x, float quarters) {
    vf sine, cosine, halves = v_mul(v_add(v_quarter_turns(x, &sine, &cosine), v_set(quarters)), v_set(0.5f));
    vf y = v_select(v_is_whole(halves), sine, cosine);
    return v_select(v_is_whole(v_mul(v_floor(halves), v_set(0.5f))), y, v_neg(y));
}

TR_INLINE vf v_tan(vf x) {
    vf sine, cosine;
    vb even = v_is_whole(v_mul(v_quarter_turns(x, &sine, &cosine), v_set(0.5f)));
    return v_div(v_select(even, sine, cosine), v_select(even, cosine, v_neg(sine)));
}

/* A least-squares fit of atan(t) up to t = 1, mirrored into the point's octant. */
TR_INLINE vf v_atan2(vf y, vf x) {
    static const float fit[] = {0.00284223026f, -0.0160529185f, 0.0426982045f, -0.0750864148f,
                                0.106455803f,   -0.142058924f,  0.199931458f,  -0.333331257f};
    vb steep = v_less(v_abs(x), v_abs(y));
    vf near = v_abs(v_select(steep, x, y)), far = v_abs(v_select(steep, y, x));
    vf t = v_select(v_equal(far, v_zero()), near, v_div(near, far)), z = v_mul(t, t);
    vf angle = v_fma(v_mul(V_POLYNOMIAL(fit, z), z), t, t);
    angle = v_select(steep, v_sub(v_set(1.57079633f), angle), angle);
    angle = v_select(v_less(v_copysign(v_set(1.0f), x), v_zero()), v_sub(v_set(3.14159265f), angle), angle);
    return v_copysign(angle, y);
}

/* sqrt(1 - x^2) */
TR_INLINE vf v_other_leg(vf x) { return v_sqrt(v_fma(v_neg(x), x, v_set(1.0f))); }

/* (e^|x| + sign e^-|x|) / 2 */
TR_INLINE vf v_mean_of_powers(vf x, float sign) {
    vf power = v_only_if(v_less(v_abs(x), v_set(88.0f)), v_exp(v_abs(x)));
    return v_fma(power, v_set(0.5f), v_div(v_set(0.5f * sign), power));
}

TR_INLINE vf v_sinh(vf x) {
    static const float series[] = {1.0f / 362880, 1.0f / 5040, 1.0f / 120, 1.0f / 6};
    vf z = v_mul(x, x), small = v_fma(v_mul(V_POLYNOMIAL(series, z), z), x, x);
    return v_select(v_less(z, v_set(1.0f)), small, v_copysign(v_mean_of_powers(x, -1.0f), x));
}

TR_INLINE vf v_asinh(vf x) {
    vf z = v_mul(x, x), excess = v_div(z, v_add(v_sqrt(v_add(z, v_set(1.0f))), v_set(1.0f)));
    return v_copysign(v_log1p(v_add(v_abs(x), excess)), x);
}

TR_INLINE vf v_acosh(vf x) {
    vf t = v_only_if(v_less(v_abs(v_sub(x, v_set(1048576.0f))), v_set(1048576.0f)), v_sub(x, v_set(1.0f)));
    return v_log1p(v_add(t, v_sqrt(v_fma(t, t, v_add(t, t)))));
}

TR_INLINE vf v_atanh(vf x) {
    vf a = v_only_if(v_less(v_abs(x), v_set(1.0f)), v_abs(x));
    return v_copysign(v_mul(v_log1p(v_div(v_add(a, a), v_sub(v_set(1.0f), a))), v_set(0.5f)), x);
}

/* The method of v_log for a positive, normal x. The result has 30 good bits, with what rounding `lost`. */
TR_INLINE vf v_long_log(vf x, vf *lost) {
    static const float series[] = {2.0f / 11, 2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3};
    vf e, m = v_mantissa(x, &e);
    vb high = v_greater(m, v_set(1.41421356f));
    e = v_select(high, v_add(e, v_set(1.0f)), e);
    vf f = v_sub(v_select(high, v_mul(m, v_set(0.5f)), m), v_set(1.0f));
    vf s = v_div(f, v_add(f, v_set(2.0f))), twice = v_add(s, s), z = v_mul(s, s);
    vf remainder = v_fma(v_neg(s), f, v_sub(f, twice)); /* of that division */
    vf tail = v_fma(v_mul(s, z), V_POLYNOMIAL(series, z), v_fma(remainder, v_sub(z, s), remainder));
    vf whole = v_mul(e, v_set(0.693145752f)), head = v_add(whole, twice);
    tail = v_add(v_fma(e, v_set(1.42860677e-6f), tail), v_add(v_sub(whole, head), twice));
    vf sum = v_add(head, tail);
    *lost = v_sub(tail, v_sub(sum, head));
    return sum;
}

/* It covers a positive x with a normal result, and the roots of 0. */
TR_INLINE vf v_pow(vf x, vf y) {
    vf lost, logarithm = v_long_log(x, &lost), exponent = v_mul(y, logarithm), power = v_exp(exponent);
    power = v_fma(power, v_fma(y, lost, v_fma(y, logarithm, v_neg(exponent))), power);
    power = v_only_if(v_less(v_abs(exponent), v_set(87.0f)), v_only_if(v_less(x, v_set(INFINITY)), power));
    vf of_zero = v_only_if(v_less(v_floor(y), y), v_only_if(v_greater(y, v_zero()), v_zero()));
    return v_select(v_less(x, v_set(0x1p-126f)), v_only_if(v_equal(x, v_zero()), of_zero), power);
}

#endif
