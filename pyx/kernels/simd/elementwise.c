/* Float arithmetic is written over vec.h. The rest is plain loops, which the compiler vectorises. */
#include "elementwise.h"

#include "double_activations.h"
#include "vec_math.h"

/* Without this, an output that is also an operand may send GCC down its scalar path. */
#if defined(__GNUC__) && !defined(__clang__)
#define EACH(i, n) _Pragma("GCC ivdep") for (int64_t i = 0; i < (n); i++)
#else
#define EACH(i, n) for (int64_t i = 0; i < (n); i++)
#endif

/* For a loop that several small functions call, which would each get a copy. */
#if defined(_MSC_VER) && !defined(__clang__)
#define TR_SHARED __declspec(noinline)
#else
#define TR_SHARED __attribute__((noinline))
#endif

typedef float f32;
typedef double f64;
typedef int32_t i32;
typedef int64_t i64;
typedef uint8_t u8;
typedef uint8_t b8;
typedef struct {
    const char *data;
    int64_t length;
} str;

/* Each macro defines the loops named T_op from an expression in x and y. */

#define VECTOR_UNARY(T, op, R, value)                                                                                  \
    TR_INLINE vf T##_##op##_of(vf x) { return value; }                                                                 \
    static void T##_##op(int64_t n, const void *source, void *target) {                                                \
        const float *a = source;                                                                                       \
        float *out = target;                                                                                           \
        for (; n >= VL; n -= VL, a += VL, out += VL)                                                                   \
            v_store(out, T##_##op##_of(v_load(a)));                                                                    \
        if (n) v_store_tail(out, T##_##op##_of(v_load_tail(a, v_tail(n))), v_tail(n));                                 \
    }

/* For the functions of vec_math.h. */
#define CHAINED_UNARY(T, op, R, value)                                                                                 \
    VECTOR_UNARY(T, op##_rest, R, value)                                                                               \
    static TR_WOVEN void T##_##op(int64_t n, const void *source, void *target) {                                       \
        const float *a = source;                                                                                       \
        float *out = target;                                                                                           \
        for (; n >= CHAINS * VL; n -= CHAINS * VL, a += CHAINS * VL, out += CHAINS * VL)                               \
            MAP_CHAINS(a + k * VL, out + k * VL, value);                                                               \
        T##_##op##_rest(n, a, out);                                                                                    \
    }

#define PLAIN_UNARY(T, op, R, value)                                                                                   \
    static void T##_##op(int64_t n, const void *a, void *out) {                                                        \
        EACH(i, n) {                                                                                                   \
            T x = ((const T *)a)[i];                                                                                   \
            ((R *)out)[i] = (R)(value);                                                                                \
        }                                                                                                              \
    }

#define VECTOR_FORM(name, A, B, value)                                                                                 \
    static void name(int64_t n, const void *left, const void *right, void *target) {                                   \
        const float *a = left, *b = right;                                                                             \
        float *out = target;                                                                                           \
        vf first_a = v_set(A || !n ? 0 : *a), first_b = v_set(B || !n ? 0 : *b);                                       \
        int64_t i = 0;                                                                                                 \
        for (; i + VL <= n; i += VL) {                                                                                 \
            vf x = A ? v_load(a + i) : first_a, y = B ? v_load(b + i) : first_b;                                       \
            v_store(out + i, value);                                                                                   \
        }                                                                                                              \
        if (i < n) {                                                                                                   \
            vtail tail = v_tail(n - i);                                                                                \
            vf x = A ? v_load_tail(a + i, tail) : first_a, y = B ? v_load_tail(b + i, tail) : first_b;                 \
            v_store_tail(out + i, value, tail);                                                                        \
        }                                                                                                              \
    }

#define VECTOR_BINARY(T, op, R, value)                                                                                 \
    VECTOR_FORM(T##_##op##_vv, 1, 1, value)                                                                            \
    VECTOR_FORM(T##_##op##_sv, 0, 1, value)                                                                            \
    VECTOR_FORM(T##_##op##_vs, 1, 0, value)

#define PLAIN_FORM(name, A, B, T, R, value)                                                                            \
    static TR_SHARED void name(int64_t n, const void *left, const void *right, void *out) {                            \
        const T *a = left, *b = right;                                                                                 \
        if (!n) return;                                                                                                \
        T first_a = *a, first_b = *b;                                                                                  \
        EACH(i, n) {                                                                                                   \
            T x = A ? a[i] : first_a, y = B ? b[i] : first_b;                                                          \
            ((R *)out)[i] = (R)(value);                                                                                \
        }                                                                                                              \
    }

#define PLAIN_BINARY(T, op, R, value)                                                                                  \
    PLAIN_FORM(T##_##op##_vv, 1, 1, T, R, value)                                                                       \
    PLAIN_FORM(T##_##op##_sv, 0, 1, T, R, value)                                                                       \
    PLAIN_FORM(T##_##op##_vs, 1, 0, T, R, value)

/* For an op whose operands may change places. */
#define SYMMETRIC_BINARY(T, op, R, value)                                                                              \
    PLAIN_FORM(T##_##op##_vv, 1, 1, T, R, value)                                                                       \
    PLAIN_FORM(T##_##op##_vs, 1, 0, T, R, value)                                                                       \
    static void T##_##op##_sv(int64_t n, const void *a, const void *b, void *out) { T##_##op##_vs(n, b, a, out); }

/* For an op that is `other` with its operands swapped. */
#define MIRRORED_BINARY(T, op, R, other)                                                                               \
    static void T##_##op##_vv(int64_t n, const void *a, const void *b, void *out) { T##_##other##_vv(n, b, a, out); }  \
    static void T##_##op##_sv(int64_t n, const void *a, const void *b, void *out) { T##_##other##_vs(n, b, a, out); }  \
    static void T##_##op##_vs(int64_t n, const void *a, const void *b, void *out) { T##_##other##_sv(n, b, a, out); }

/* The forms of a loop that takes a step for each operand: 1, or 0 for a scalar. */
#define STEPPED_FORMS(name, loop)                                                                                      \
    static void name##_vv(int64_t n, const void *a, const void *b, void *out) { loop(n, a, 1, b, 1, out); }            \
    static void name##_sv(int64_t n, const void *a, const void *b, void *out) { loop(n, a, 0, b, 1, out); }            \
    static void name##_vs(int64_t n, const void *a, const void *b, void *out) { loop(n, a, 1, b, 0, out); }

#define ONE v_set(1.0f)

TR_INLINE vf v_sign(vf x) {
    return v_select(v_less(x, v_zero()), v_neg(ONE),
                    v_select(v_equal(x, v_zero()), v_zero(), v_select(v_equal(x, x), ONE, x)));
}

TR_INLINE vf v_selu(vf x) {
    return v_mul(v_elu(x), v_select(v_less(x, v_zero()), v_set(1.75809934f), v_set(1.05070099f)));
}

/* Doubles hold such a quotient, and its product with y, exactly. */
TR_INLINE float float_mod(float x, float y) {
    double ratio = (double)x / y;
    if (!(fabs(ratio) < 0x1p27 && fabsf(y) < INFINITY)) return fmodf(x, y);
    return copysignf((float)(x - (double)(i32)ratio * y), x);
}

TR_INLINE float float_floor_mod(float x, float y) {
    float rest = float_mod(x, y), choices[2] = {rest, rest + y}; /* a branch would often be mispredicted */
    return choices[(rest != 0) & ((rest < 0) != (y < 0))];
}

/* The smallest integer over -1 traps on x86, like a division by 0. */
TR_INLINE i64 quotient(i64 x, i64 y) { return y == 0 || y == -1 ? (i64)(0 - (uint64_t)x) : x / y; }
TR_INLINE i64 modulus(i64 x, i64 y) { return y == 0 || y == -1 ? 0 : x % y; }
TR_INLINE int rounds_up(i64 x, i64 y) { return (modulus(x, y) != 0) & ((x < 0) != (y < 0)); }
TR_INLINE int shift_count(i64 count, int bits) { return count < 0 ? 0 : count >= bits ? bits - 1 : (int)count; }

TR_INLINE uint64_t integer_power(uint64_t base, i64 exponent) {
    uint64_t power = 1;
    for (; exponent > 0; exponent >>= 1, base *= base)
        if (exponent & 1) power *= base;
    return power;
}

TR_INLINE int same_text(str x, str y) {
    return x.length == y.length && (x.length == 0 || memcmp(x.data, y.data, (size_t)x.length) == 0);
}

/* Rounds a quotient down without dividing. Half a unit keeps the product clear of whole numbers. */
TR_INLINE i64 floor_quotient(i64 x, i64 y, double inverse) {
    if (y <= 0 || (uint64_t)x + (1ull << 48) >= 1ull << 49) return quotient(x, y) - rounds_up(x, y);
    return (i64)(((double)x + 0.5) * inverse) - (x < 0);
}

/* For an expression in x, y and their floored quotient q. */
#define FLOORED_BINARY(T, op, R, value)                                                                                \
    static TR_SHARED void T##_##op(int64_t n, const T *a, int a_step, const T *b, int b_step, T *out) {                \
        double inverse = n && *b ? 1.0 / (double)*b : 0;                                                               \
        for (int64_t i = 0; i < n; i++, a += a_step, b += b_step) {                                                    \
            i64 x = *a, y = *b, q = b_step ? quotient(x, y) - rounds_up(x, y) : floor_quotient(x, y, inverse);         \
            out[i] = (T)(value);                                                                                       \
        }                                                                                                              \
    }                                                                                                                  \
    STEPPED_FORMS(T##_##op, T##_##op)

/* For an op that vectors would not speed up. */
#define SCALAR_BINARY(T, op, R, value)                                                                                 \
    static TR_SHARED void T##_##op(int64_t n, const T *a, int a_step, const T *b, int b_step, R *out) {                \
        for (int64_t i = 0; i < n; i++, a += a_step, b += b_step) {                                                    \
            T x = *a, y = *b;                                                                                          \
            out[i] = (R)(value);                                                                                       \
        }                                                                                                              \
    }                                                                                                                  \
    STEPPED_FORMS(T##_##op, T##_##op)

#include "elementwise_long.h"

/* The ops, as X(kind of loop, operand type, op, result type, expression). Each table is expanded twice: to define its
   loops, and to list them in the struct at the end of this file. The formatter would take `x * y` for a declaration. */
/* clang-format off */

#define FLOAT_UNARY(X)                                                                                                 \
    X(VECTOR, f32, Abs, f32, v_abs(x))                                                                                 \
    X(VECTOR, f32, Neg, f32, v_neg(x))                                                                                 \
    X(VECTOR, f32, Sign, f32, v_sign(x))                                                                               \
    X(VECTOR, f32, Square, f32, v_mul(x, x))                                                                           \
    X(VECTOR, f32, Reciprocal, f32, v_div(ONE, x))                                                                     \
    X(VECTOR, f32, Sqrt, f32, v_sqrt(x))                                                                               \
    X(VECTOR, f32, Rsqrt, f32, v_div(ONE, v_sqrt(x)))                                                                  \
    X(VECTOR, f32, Floor, f32, v_floor(x))                                                                             \
    X(VECTOR, f32, Ceil, f32, v_neg(v_floor(v_neg(x))))                                                                \
    X(VECTOR, f32, Round, f32, v_round(x))                                                                             \
    X(VECTOR, f32, Relu, f32, v_max(v_zero(), x))                                                                      \
    X(VECTOR, f32, Relu6, f32, v_clamp(x, v_zero(), v_set(6.0f)))                                                      \
    X(VECTOR, f32, Softsign, f32, v_div(x, v_add(v_abs(x), ONE)))                                                      \
    X(CHAINED, f32, Exp, f32, v_exp(x))                                                                                \
    X(VECTOR, f32, Expm1, f32, v_select(v_less(x, v_set(20.0f)), v_expm1(v_min(v_set(20.0f), x)), v_exp(x)))           \
    X(CHAINED, f32, Log, f32, v_log(x))                                                                                \
    X(VECTOR, f32, Log1p, f32, v_log1p(x))                                                                             \
    X(CHAINED, f32, Sigmoid, f32, v_sigmoid(x))                                                                        \
    X(CHAINED, f32, Tanh, f32, v_tanh(x))                                                                              \
    X(CHAINED, f32, Erf, f32, v_erf(x))                                                                                \
    X(VECTOR, f32, Softplus, f32, v_softplus(x))                                                                       \
    X(CHAINED, f32, Elu, f32, v_elu(x))                                                                                \
    X(VECTOR, f32, Selu, f32, v_selu(x))                                                                               \
    X(PLAIN, f32, IsNan, b8, x != x)                                                                                   \
    X(PLAIN, f32, IsInf, b8, fabsf(x) == INFINITY)                                                                     \
    X(PLAIN, f32, IsFinite, b8, fabsf(x) < INFINITY)                                                                   \
    X(CHAINED, f32, Erfc, f32, v_erfc(x))                                                                              \
    X(LONG, f32, Sin, f32, 0)                                                                                          \
    X(LONG, f32, Cos, f32, 0)                                                                                          \
    X(LONG, f32, Tan, f32, 0)                                                                                          \
    X(LONG, f32, Asin, f32, 0)                                                                                         \
    X(LONG, f32, Acos, f32, 0)                                                                                         \
    X(LONG, f32, Atan, f32, 0)                                                                                         \
    X(LONG, f32, Sinh, f32, 0)                                                                                         \
    X(LONG, f32, Cosh, f32, 0)                                                                                         \
    X(LONG, f32, Asinh, f32, 0)                                                                                        \
    X(LONG, f32, Acosh, f32, 0)                                                                                        \
    X(LONG, f32, Atanh, f32, 0)

#define INTEGER_UNARY(X, T)                                                                                            \
    X(PLAIN, T, Abs, T, x < 0 ? -x : x)                                                                                \
    X(PLAIN, T, Neg, T, -x)                                                                                            \
    X(PLAIN, T, Sign, T, (x > 0) - (x < 0))                                                                            \
    X(PLAIN, T, Square, T, x * x)                                                                                      \
    X(PLAIN, T, Relu, T, x < 0 ? 0 : x)                                                                                \
    X(PLAIN, T, Invert, T, ~x)

#define COMPARISONS(X, T)                                                                                              \
    X(SYMMETRIC, T, Equal, b8, x == y)                                                                                 \
    X(SYMMETRIC, T, NotEqual, b8, x != y)                                                                              \
    X(PLAIN, T, Less, b8, x < y)                                                                                       \
    X(PLAIN, T, LessEqual, b8, x <= y)                                                                                 \
    X(MIRRORED, T, Greater, b8, Less)                                                                                  \
    X(MIRRORED, T, GreaterEqual, b8, LessEqual)

#define FLOAT_BINARY(X)                                                                                                \
    X(VECTOR, f32, Add, f32, v_add(x, y))                                                                              \
    X(VECTOR, f32, Sub, f32, v_sub(x, y))                                                                              \
    X(VECTOR, f32, Mul, f32, v_mul(x, y))                                                                              \
    X(VECTOR, f32, Div, f32, v_div(x, y))                                                                              \
    X(VECTOR, f32, Maximum, f32, v_maximum(x, y))                                                                      \
    X(VECTOR, f32, Minimum, f32, v_minimum(x, y))                                                                      \
    X(VECTOR, f32, SquaredDifference, f32, v_mul(v_sub(x, y), v_sub(x, y)))                                            \
    X(VECTOR, f32, Prelu, f32, v_select(v_greater(x, v_zero()), x, v_mul(x, y)))                                       \
    X(VECTOR, f32, DivNoNan, f32, v_select(v_equal(y, v_zero()), v_zero(), v_div(x, y)))                               \
    X(VECTOR, f32, MulNoNan, f32, v_select(v_equal(y, v_zero()), v_zero(), v_mul(x, y)))                               \
    X(VECTOR, f32, FloorDiv, f32, v_floor(v_div(x, y)))                                                                \
    X(SCALAR, f32, Mod, f32, float_mod(x, y))                                                                          \
    X(SCALAR, f32, FloorMod, f32, float_floor_mod(x, y))                                                               \
    X(LONG, f32, Atan2, f32, 0)                                                                                        \
    X(LONG, f32, TruncateDiv, f32, 0)                                                                                  \
    X(LONG, f32, Xdivy, f32, 0)                                                                                        \
    X(LONG, f32, Xlogy, f32, 0)                                                                                        \
    X(LONG, f32, Xlog1py, f32, 0)                                                                                      \
    X(LONG, f32, Pow, f32, 0)                                                                                          \
    COMPARISONS(X, f32)

#define INTEGER_BINARY(X, T)                                                                                           \
    X(SYMMETRIC, T, Add, T, x + y)                                                                                     \
    X(PLAIN, T, Sub, T, x - y)                                                                                         \
    X(SYMMETRIC, T, Mul, T, x * y)                                                                                     \
    X(SYMMETRIC, T, Maximum, T, x > y ? x : y)                                                                         \
    X(SYMMETRIC, T, Minimum, T, x < y ? x : y)                                                                         \
    X(SYMMETRIC, T, BitwiseAnd, T, x & y)                                                                              \
    X(SYMMETRIC, T, BitwiseOr, T, x | y)                                                                               \
    X(SYMMETRIC, T, BitwiseXor, T, x ^ y)                                                                              \
    X(PLAIN, T, LeftShift, T, (uint64_t)x << shift_count(y, 8 * sizeof x))                                             \
    X(PLAIN, T, RightShift, T, x >> shift_count(y, 8 * sizeof x))                                                      \
    X(SCALAR, T, Div, T, quotient(x, y))                                                                               \
    X(SCALAR, T, TruncateDiv, T, quotient(x, y))                                                                       \
    X(FLOORED, T, FloorDiv, T, q)                                                                                      \
    X(SCALAR, T, Mod, T, modulus(x, y))                                                                                \
    X(FLOORED, T, FloorMod, T, (uint64_t)x - (uint64_t)q * (uint64_t)y)                                                \
    X(SCALAR, T, Pow, T, integer_power((uint64_t)x, y))                                                                \
    COMPARISONS(X, T)

/* NumPy serves the other functions of doubles. */
#define DOUBLE_UNARY(X)                                                                                                \
    X(PLAIN, f64, Abs, f64, fabs(x))                                                                                   \
    X(PLAIN, f64, Neg, f64, -x)                                                                                        \
    X(PLAIN, f64, Square, f64, x * x)                                                                                  \
    X(PLAIN, f64, Sqrt, f64, sqrt(x))                                                                                  \
    X(PLAIN, f64, Rsqrt, f64, 1 / sqrt(x))                                                                             \
    X(PLAIN, f64, Relu, f64, x < 0 ? 0 : x)                                                                            \
    X(PLAIN, f64, Exp, f64, double_exp(x))                                                                             \
    X(PLAIN, f64, Tanh, f64, double_tanh(x))                                                                           \
    X(PLAIN, f64, Sigmoid, f64, double_sigmoid(x))                                                                     \
    X(PLAIN, f64, Elu, f64, double_elu(x, 1, 1))                                                                       \
    X(PLAIN, f64, Selu, f64, double_elu(x, 1.7580993408473768, 1.0507009873554805))                                    \
    X(PLAIN, f64, IsNan, b8, x != x)                                                                                   \
    X(PLAIN, f64, Erf, f64, erf(x))                                                                                    \
    X(PLAIN, f64, Erfc, f64, erfc(x))

#define DOUBLE_BINARY(X)                                                                                               \
    X(SYMMETRIC, f64, Add, f64, x + y)                                                                                 \
    X(PLAIN, f64, Sub, f64, x - y)                                                                                     \
    X(SYMMETRIC, f64, Mul, f64, x * y)                                                                                 \
    X(PLAIN, f64, Div, f64, x / y)                                                                                     \
    X(SYMMETRIC, f64, Maximum, f64, (x > y) | (x != x) ? x : y)                                                        \
    X(SYMMETRIC, f64, Minimum, f64, (x < y) | (x != x) ? x : y)                                                        \
    X(SYMMETRIC, f64, SquaredDifference, f64, (x - y) * (x - y))                                                       \
    X(SCALAR, f64, DivNoNan, f64, y == 0 ? 0 : x / y)                                                                  \
    COMPARISONS(X, f64)

#define UNARY(X) FLOAT_UNARY(X) DOUBLE_UNARY(X) INTEGER_UNARY(X, i32) INTEGER_UNARY(X, i64) X(PLAIN, b8, LogicalNot, b8, !x)

#define BINARY(X)                                                                                                      \
    FLOAT_BINARY(X)                                                                                                    \
    DOUBLE_BINARY(X)                                                                                                   \
    INTEGER_BINARY(X, i32)                                                                                             \
    INTEGER_BINARY(X, i64)                                                                                             \
    X(SYMMETRIC, b8, LogicalAnd, b8, (x != 0) & (y != 0))                                                              \
    X(SYMMETRIC, b8, LogicalOr, b8, (x | y) != 0)                                                                      \
    X(SYMMETRIC, b8, Equal, b8, !x == !y)                                                                              \
    X(SYMMETRIC, b8, NotEqual, b8, !x != !y)                                                                           \
    X(SYMMETRIC, str, Equal, b8, same_text(x, y))                                                                      \
    X(SYMMETRIC, str, NotEqual, b8, !same_text(x, y))

/* C leaves a float outside an integer's range undefined. These give what TensorFlow's vector code does on x86. */
#define CASTS_FROM_FLOAT(X, T)                                                                                         \
    X(PLAIN, T, to_i32, i32, fabs(x) < 0x1p31 ? x : (T)-0x1p31)                                                        \
    X(PLAIN, T, to_i64, i64, fabs(x) < 0x1p63 ? x : (T)-0x1p63)                                                        \
    X(PLAIN, T, to_u8, u8, saturated_byte((i32)(fabs(x) < 0x1p31 ? x : 0)))                                            \
    X(PLAIN, T, to_b8, b8, x != 0)
#define CASTS_TO_FLOAT(X, T)                                                                                           \
    X(PLAIN, T, to_f32, f32, x)                                                                                        \
    X(PLAIN, T, to_f64, f64, x)
#define CASTS_FROM_INTEGER(X, T) CASTS_TO_FLOAT(X, T) X(PLAIN, T, to_b8, b8, x != 0)

TR_INLINE i32 saturated_byte(i32 x) { return x < 0 ? 0 : x > 255 ? 255 : x; }

#define CASTS(X)                                                                                                       \
    CASTS_FROM_FLOAT(X, f32)                                                                                           \
    X(PLAIN, f32, to_f64, f64, x)                                                                                      \
    CASTS_FROM_FLOAT(X, f64)                                                                                           \
    X(PLAIN, f64, to_f32, f32, x)                                                                                      \
    CASTS_FROM_INTEGER(X, i32)                                                                                         \
    X(PLAIN, i32, to_i64, i64, x)                                                                                      \
    X(PLAIN, i32, to_u8, u8, x)                                                                                        \
    CASTS_FROM_INTEGER(X, i64)                                                                                         \
    X(PLAIN, i64, to_i32, i32, x)                                                                                      \
    X(PLAIN, i64, to_u8, u8, x)                                                                                        \
    CASTS_FROM_INTEGER(X, u8)                                                                                          \
    X(PLAIN, u8, to_i32, i32, x)                                                                                       \
    X(PLAIN, u8, to_i64, i64, x)                                                                                       \
    X(PLAIN, b8, to_f32, f32, x != 0)                                                                                  \
    X(PLAIN, b8, to_f64, f64, x != 0)                                                                                  \
    X(PLAIN, b8, to_i32, i32, x != 0)                                                                                  \
    X(PLAIN, b8, to_i64, i64, x != 0)                                                                                  \
    X(PLAIN, b8, to_u8, u8, x != 0)

/* clang-format on */

#define DEFINE_UNARY(kind, T, op, R, value) kind##_UNARY(T, op, R, value)
#define DEFINE_BINARY(kind, T, op, R, value) kind##_BINARY(T, op, R, value)
UNARY(DEFINE_UNARY)
CASTS(DEFINE_UNARY)
BINARY(DEFINE_BINARY)

#define SELECT_FORM(T, A, B)                                                                                           \
    EACH(i, n) {                                                                                                       \
        T x = A ? a[i] : first_a, y = B ? b[i] : first_b;                                                              \
        ((T *)out)[i] = which[i] ? x : y;                                                                              \
    }

#define SELECT(T)                                                                                                      \
    static void T##_select(int64_t n, const uint8_t *which, const void *yes, const void *no, int form, void *out) {    \
        const T *a = yes, *b = no;                                                                                     \
        if (!n) return;                                                                                                \
        T first_a = *a, first_b = *b;                                                                                  \
        if (form == EW_VECTOR_VECTOR) {                                                                                \
            SELECT_FORM(T, 1, 1)                                                                                       \
        } else if (form == EW_SCALAR_VECTOR) {                                                                         \
            SELECT_FORM(T, 0, 1)                                                                                       \
        } else if (form == EW_VECTOR_SCALAR) {                                                                         \
            SELECT_FORM(T, 1, 0)                                                                                       \
        } else {                                                                                                       \
            SELECT_FORM(T, 0, 0)                                                                                       \
        }                                                                                                              \
    }

SELECT(u8)
SELECT(uint16_t)
SELECT(i32)
SELECT(i64)

static void str_select(int64_t n, const uint8_t *which, const void *yes, const void *no, int form, void *out) {
    const str *a = yes, *b = no;
    for (int64_t i = 0; i < n; i++, a += !(form & EW_SCALAR_VECTOR), b += !(form & EW_VECTOR_SCALAR))
        ((str *)out)[i] = *(which[i] ? a : b);
}

static void quantize(int64_t n, const float *a, const Levels *levels, float *out) {
    for (int64_t i = 0; i < n; i += VL) {
        vtail tail = v_tail(n - i < VL ? n - i : VL);
        vf x = v_clamp(v_load_tail(a + i, tail), v_load(levels->bottom + i), v_load(levels->top + i));
        x = v_mul(v_sub(x, v_load(levels->origin + i)), v_load(levels->scale + i));
        x = levels->to_even ? v_round(x) : v_floor(v_add(v_sub(x, v_load(levels->zero + i)), v_set(0.5f)));
        vf step = v_load(levels->step + i);
        v_store_tail(out + i, v_select(v_equal(step, v_zero()), step, v_mul(x, step)), tail);
    }
}

enum { f32_type = EW_FLOAT32, i32_type = EW_INT32, i64_type = EW_INT64, b8_type = EW_BOOL };
enum { str_type = EW_STRING, u8_type = EW_UINT8, f64_type = EW_FLOAT64 };

#define LIST_UNARY(kind, T, op, R, value) [T##_type][EW_##op] = T##_##op,
#define LIST_BINARY(kind, T, op, R, value) [T##_type][EW_##op] = {T##_##op##_vv, T##_##op##_sv, T##_##op##_vs},
#define LIST_CAST(kind, T, op, R, value) [T##_type][R##_type] = T##_##op,

const ElementwiseKernels TR_TABLE(elementwise_kernels) = {
    .unary = {UNARY(LIST_UNARY)},
    .binary = {BINARY(LIST_BINARY)},
    .select = {[1] = u8_select, [2] = uint16_t_select, [4] = i32_select, [8] = i64_select, [sizeof(str)] = str_select},
    .quantize = quantize,
    .cast = {CASTS(LIST_CAST)},
};
