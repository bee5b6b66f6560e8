/* Transcendental functions over vec.h, within a few units in the last place. NaN gives NaN. */
#ifndef TR_VEC_MATH_H
#define TR_VEC_MATH_H

/* Each function here is one long chain of dependent steps, so loops take CHAINS vectors at a time. For x86, GCC weaves
   such chains together only if asked. */
enum { CHAINS = 4 };
#if defined(__GNUC__) && !defined(__clang__) && defined(TR_X86)
#define TR_WOVEN __attribute__((noinline, optimize("schedule-insns", "fp-contract=off")))
#else
#define TR_WOVEN
#endif

/* Stores `value` of x for each k below CHAINS, where `from` and `to` are addresses in terms of k. */
#define MAP_CHAINS(from, to, value)                                                                                    \
    do {                                                                                                               \
        vf y[CHAINS];                                                                                                  \
        TR_UNROLL for (int k = 0; k < CHAINS; k++) {                                                                   \
            vf x = v_load(from);                                                                                       \
            y[k] = value;                                                                                              \
        }                                                                                                              \
        TR_UNROLL for (int k = 0; k < CHAINS; k++) v_store(to, y[k]);                                                  \
    } while (0)

/* Writes x as n ln 2 + r with |r| <= ln 2 / 2, and returns e^r - 1 by a least-squares fit. */
TR_INLINE vf v_reduced_expm1(vf x, vf *n) {
    *n = v_round(v_mul(x, v_set(1.44269504f)));
    vf r = v_fma(*n, v_set(-0.693145752f), x); /* ln 2 in two parts, the first short enough to multiply exactly */
    r = v_fma(*n, v_set(-1.42860677e-6f), r);
    vf p = v_fma(r, v_set(0.00139411147f), v_set(0.00836676368f));
    p = v_fma(p, r, v_set(0.0416663528f));
    p = v_fma(p, r, v_set(0.166665411f));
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

/* At the upper bound the quotient is subnormal, and is flushed to 0. */
TR_INLINE vf v_sigmoid(vf x) {
    vf n, p = v_reduced_expm1(v_clamp(v_neg(x), v_set(-20.0f), v_set(88.0f)), &n), scale = v_pow2(n);
    return v_div(v_set(1.0f), v_fma(p, scale, v_add(scale, v_set(1.0f))));
}

TR_INLINE vf v_tanh(vf x) {
    vf e = v_expm1(v_min(v_set(20.0f), v_add(x, x)));
    return v_div(e, v_add(e, v_set(2.0f)));
}

TR_INLINE vf v_elu(vf x) { return v_select(v_less(x, v_zero()), v_expm1(v_min(v_zero(), x)), x); }

/* With x = (1 + f) 2^e and s = f / (2 + f), log(1 + f) is 2 atanh(s) = f - s (f - 2 s^2 / 3 - 2 s^4 / 5 - ...). */
TR_INLINE vf v_log(vf x) {
    vb tiny = v_less(x, v_set(1e-30f));
    vf e, m = v_mantissa(v_select(tiny, v_mul(x, v_set(16777216.0f)), x), &e);
    vb high = v_greater(m, v_set(1.41421356f));
    e = v_add(v_select(high, v_add(e, v_set(1.0f)), e), v_select(tiny, v_set(-24.0f), v_zero()));
    vf f = v_sub(v_select(high, v_mul(m, v_set(0.5f)), m), v_set(1.0f));
    vf s = v_div(f, v_add(f, v_set(2.0f))), z = v_mul(s, s);
    vf p = v_fma(z, v_set(2.0f / 9), v_set(2.0f / 7));
    p = v_fma(p, z, v_set(2.0f / 5));
    p = v_fma(p, z, v_set(2.0f / 3));
    vf y = v_fma(s, v_sub(v_mul(p, z), f), f);
    y = v_fma(e, v_set(0.693145752f), v_fma(e, v_set(1.42860677e-6f), y));
    y = v_select(v_less(x, v_set(INFINITY)), y, x);
    return v_select(v_greater(x, v_zero()), y, v_select(v_equal(x, v_zero()), v_set(-INFINITY), v_set(NAN)));
}

TR_INLINE vf v_log1p(vf x) {
    vf u = v_add(x, v_set(1.0f));
    vf lost = v_div(v_sub(x, v_sub(u, v_set(1.0f))), u); /* by rounding u; NaN when u is 0 or infinite */
    return v_add(v_log(u), v_select(v_equal(lost, lost), lost, v_zero()));
}

TR_INLINE vf v_softplus(vf x) { return v_add(v_max(v_zero(), x), v_log1p(v_exp(v_neg(v_abs(x))))); }

/* Least-squares fits at Chebyshev nodes: erf(x) / x in x^2 below 1, and log(erfc(x)) in x - 1 from 1 to 4. */
TR_INLINE vf v_erf(vf x) {
    vf z = v_mul(x, x), p = v_fma(z, v_set(7.88249712e-05f), v_set(-0.0008018855f));
    p = v_fma(p, z, v_set(0.00518931194f));
    p = v_fma(p, z, v_set(-0.0268543288f));
    p = v_fma(p, z, v_set(0.112835975f));
    p = v_fma(p, z, v_set(-0.376126269f));
    p = v_fma(p, z, v_set(0.12837917f));
    vf t = v_sub(v_min(v_set(4.0f), v_abs(x)), v_set(1.0f)), q = v_fma(t, v_set(-0.00111896f), v_set(0.00894704945f));
    q = v_fma(q, t, v_set(-0.0409619772f));
    q = v_fma(q, t, v_set(-0.843246213f));
    q = v_fma(q, t, v_set(-2.63895671f));
    q = v_fma(q, t, v_set(-1.84960563f));
    vf outer = v_sub(v_set(1.0f), v_exp(q));
    return v_select(v_less(z, v_set(1.0f)), v_fma(p, x, x), v_select(v_less(x, v_zero()), v_neg(outer), outer));
}

/* erfc(a) is t p(t - 1/2) exp(-a^2) with t = 2 / (2 + a), where p is a fit of the same kind. */
TR_INLINE vf v_erfc(vf x) {
    static const float fit[9] = {-0.0601323999f, 0.0490296434f, 0.0954723788f, -0.103145842f, -0.171870809f,
                                 0.145749596f,   0.558939131f,  0.687160841f,  0.510791372f};
    vf a = v_min(v_set(10.1f), v_abs(x)), t = v_div(v_set(2.0f), v_add(a, v_set(2.0f)));
    vf u = v_sub(t, v_set(0.5f)), p = v_set(fit[0]), power = v_mul(v_neg(a), a);
    TR_UNROLL
    for (int i = 1; i < 9; i++)
        p = v_fma(p, u, v_set(fit[i]));
    vf y = v_mul(v_mul(t, p), v_exp(power));
    vf head = v_mul(v_round(v_mul(a, v_set(256.0f))), v_set(1.0f / 256)); /* short enough to square exactly */
    y = v_fma(v_neg(y), v_fma(v_sub(a, head), v_add(a, head), v_fma(head, head, power)), y); /* what `power` lost */
    return v_select(v_less(x, v_zero()), v_sub(v_set(2.0f), y), y);
}

/* max(x, 0) - a P(-a) for a = |x| and the normal distribution P, with a fit of log(2 P(-a)) that is off by 5e-8. */
TR_INLINE vf v_gelu(vf x) {
    static const float fit[8] = {-7.9650456e-07f, 1.37063375e-05f, -6.71856166e-05f, -0.000235668223f,
                                 0.00506509744f,  -0.0364915035f,  -0.318270076f,    -0.797887878f};
    vf a = v_min(v_set(11.0f), v_abs(x)), p = v_set(fit[0]), n;
    TR_UNROLL
    for (int i = 1; i < 8; i++)
        p = v_fma(p, a, v_set(fit[i]));
    p = v_reduced_expm1(v_mul(p, a), &n);
    vf scale = v_mul(v_pow2(n), v_mul(a, v_set(-0.5f)));
    return v_add(v_max(v_zero(), x), v_fma(p, scale, scale));
}

/* (1 + tanh(u)) / 2 is sigmoid(2 u). */
TR_INLINE vf v_gelu_tanh(vf x) {
    return v_mul(x, v_sigmoid(v_mul(x, v_fma(v_mul(x, x), v_set(0.0713548163f), v_set(1.59576912f)))));
}

#endif
