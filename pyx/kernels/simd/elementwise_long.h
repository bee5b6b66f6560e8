/* Part of elementwise.c: the float32 loops whose formulas are long. Each is compiled once, for all of its forms. */
#include "vec_trigonometry.h"

typedef float (*Exact)(float x, float y);

static void mend(const float *x, const float *y, Exact exact, int64_t n, float *out) {
    for (int64_t i = 0; i < n; i++)
        if (out[i] != out[i]) out[i] = exact(x[i], y[i]);
}

/* Where `value` is NaN, and in plain C, `exact` gives the result. */
#define LONG_LOOP(name, value, exact)                                                                                  \
    static float name##_exactly(float x, float y) { return (void)y, exact; }                                           \
    static TR_SHARED void name(int64_t n, const float *a, int a_step, const float *b, int b_step, float *out) {        \
        for (int64_t i = 0; i < n; i += VL) {                                                                          \
            int64_t count = n - i < VL ? n - i : VL;                                                                   \
            vtail tail = v_tail(count);                                                                                \
            vf x = a_step ? v_load_tail(a + i, tail) : v_set(*a), y = b_step ? v_load_tail(b + i, tail) : v_set(*b);   \
            vf result = VL > 1 ? value : v_set(NAN);                                                                   \
            v_store_tail(out + i, result, tail);                                                                       \
            if (v_has_nan(result)) {                                                                                   \
                float left[VL], right[VL];                                                                             \
                v_store(left, x);                                                                                      \
                v_store(right, y);                                                                                     \
                mend(left, right, name##_exactly, count, out + i);                                                     \
            }                                                                                                          \
        }                                                                                                              \
    }

LONG_LOOP(long_Sin, v_turned_sine(x, 0), sinf(x))
LONG_LOOP(long_Cos, v_turned_sine(x, 1), cosf(x))
LONG_LOOP(long_Tan, v_tan(x), tanf(x))
LONG_LOOP(long_Asin, v_atan2(x, v_other_leg(x)), asinf(x))
LONG_LOOP(long_Acos, v_atan2(v_other_leg(x), x), acosf(x))
LONG_LOOP(long_Atan, v_atan2(x, v_set(1.0f)), atanf(x))
LONG_LOOP(long_Sinh, v_sinh(x), sinhf(x))
LONG_LOOP(long_Cosh, v_mean_of_powers(x, 1), coshf(x))
LONG_LOOP(long_Asinh, v_asinh(x), asinhf(x))
LONG_LOOP(long_Acosh, v_acosh(x), acoshf(x))
LONG_LOOP(long_Atanh, v_atanh(x), atanhf(x))
LONG_LOOP(long_Atan2, v_atan2(x, y), atan2f(x, y))
LONG_LOOP(long_TruncateDiv, v_trunc(v_div(x, y)), truncf(x / y))

#define UNLESS_ZERO(value) v_select(v_equal(x, v_zero()), v_zero(), value)
LONG_LOOP(long_Xdivy, UNLESS_ZERO(v_div(x, y)), x == 0 ? 0 : x / y)
LONG_LOOP(long_Xlogy, UNLESS_ZERO(v_mul(x, v_log(y))), x == 0 ? 0 : logf(y) * x)
LONG_LOOP(long_Xlog1py, UNLESS_ZERO(v_mul(x, v_log1p(y))), x == 0 ? 0 : log1pf(y) * x)

/* An exponent's formula is the same in each form of loop, so a result does not depend on how the work is cut. */
#define SMALL_POWERS(X)                                                                                                \
    X(two, 2.0f, v_mul(x, x))                                                                                          \
    X(three, 3.0f, v_mul(v_mul(x, x), x))                                                                              \
    X(one, 1.0f, x)                                                                                                    \
    X(four, 4.0f, v_mul(v_mul(x, x), v_mul(x, x)))                                                                     \
    X(inverse, -1.0f, v_div(ONE, x))                                                                                   \
    X(inverse_square, -2.0f, v_mul(v_div(ONE, x), v_div(ONE, x)))                                                      \
    X(root, 0.5f, v_root(x))                                                                                           \
    X(inverse_root, -0.5f, v_div(ONE, v_root(x)))

/* Unlike sqrt, pow(x, 0.5) is positive at -0 and at minus infinity. */
TR_INLINE vf v_root(vf x) { return v_select(v_equal(x, v_set(-INFINITY)), v_set(INFINITY), v_abs(v_sqrt(x))); }

#define DEFINE_POWER(name, exponent, value) VECTOR_UNARY(power, name, f32, value)
SMALL_POWERS(DEFINE_POWER)

/* NULL for an exponent that has no formula of its own. */
static UnaryLoop small_power(float y) {
#define TRY_POWER(name, exponent, value) y == exponent ? power_##name:
    return SMALL_POWERS(TRY_POWER)
    NULL;
}

static float one_power(float x, float y) {
    UnaryLoop loop = small_power(y);
    if (!loop) return powf(x, y);
    loop(1, &x, &x);
    return x;
}

TR_INLINE vf v_unless_small_power(vf y) {
#define DROP_POWER(name, exponent, value) y = v_select(v_equal(y, v_set(exponent)), v_set(NAN), y);
    SMALL_POWERS(DROP_POWER)
    return y;
}

LONG_LOOP(any_power, v_pow(x, b_step ? v_unless_small_power(y) : y), one_power(x, y))

static void long_Pow(int64_t n, const float *a, int a_step, const float *b, int b_step, float *out) {
    UnaryLoop loop = n && !b_step ? small_power(*b) : NULL;
    if (loop)
        loop(n, a, out);
    else
        any_power(n, a, a_step, b, b_step, out);
}

#define LONG_UNARY(T, op, R, unused)                                                                                   \
    static void T##_##op(int64_t n, const void *a, void *out) { long_##op(n, a, 1, a, 0, out); }

#define LONG_BINARY(T, op, R, unused) STEPPED_FORMS(T##_##op, long_##op)
