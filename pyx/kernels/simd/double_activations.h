/* Part of elementwise.c: activations of float64, for all values and to the last digit or two. None has a branch. */
#include "doubles.h"

TR_INLINE double choose(int condition, double yes, double no) {
    const uint64_t mask = condition ? ~(uint64_t)0 : 0;
    return double_of((bits_of(yes) & mask) | (bits_of(no) & ~mask));
}

TR_INLINE double nearest_whole(double x) { return (x + ROUNDER) - ROUNDER; }
TR_INLINE double power_of_two(double whole) { return double_of(bits_of(whole + (ROUNDER + 1023)) << 52); }

/* exp(r) - 1, where x = k ln 2 + r. The first part of ln 2 is so short that its product with k is exact. */
TR_INLINE double reduced_expm1(double x, double k) {
    static const double series[] = {1. / 6227020800, 1. / 479001600, 1. / 39916800, 1. / 3628800,
                                    1. / 362880,     1. / 40320,     1. / 5040,     1. / 720,
                                    1. / 120,        1. / 24,        1. / 6,        1. / 2};
    const double r = mad(k, -1.90821492927058770002e-10, mad(k, -6.93147180369123816490e-01, x));
    return mad(POLYNOMIAL(series, r), r * r, r);
}

/* The power of two comes in two factors, since one alone would leave the range of exponents. */
TR_INLINE double double_exp(double x) {
    x = choose(fabs(x) > 750, copysign(750, x), x);
    const double k = nearest_whole(x * (1 / LN_2)), half = nearest_whole(k * 0.5);
    return (reduced_expm1(x, k) + 1) * power_of_two(half) * power_of_two(k - half);
}

/* exp(-|x|) - 1 */
TR_INLINE double falling_expm1(double x) {
    x = choose(fabs(x) > 40, -40, -fabs(x));
    const double k = nearest_whole(x * (1 / LN_2));
    return mad(reduced_expm1(x, k), power_of_two(k), power_of_two(k) - 1);
}

TR_INLINE double double_tanh(double x) {
    const double fall = falling_expm1(2 * x);
    return copysign(fall / (fall + 2), x);
}

TR_INLINE double double_sigmoid(double x) {
    const double small = double_exp(-fabs(x));
    return choose(x < 0, small, 1) / (1 + small);
}

TR_INLINE double double_elu(double x, double below, double above) {
    return choose(x < 0, below * falling_expm1(x), above * x);
}
