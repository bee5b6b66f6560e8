/* Functions of doubles for loops that the compiler vectorises: they have no branch, and make no call. They are within
   about 1e-14, so a float32 result that is made from them is nearly always the closest one. */
#ifndef TR_DOUBLES_H
#define TR_DOUBLES_H

#define LN_2 0.6931471805599453
#define PI 3.141592653589793
#define ROUNDER 6755399441055744.0 /* added to a small number, it leaves the nearest integer in the low bits */

TR_INLINE double mad(double a, double b, double c) {
#if defined(TR_BUILD_GENERIC)
    return a * b + c;
#else
    return fma(a, b, c);
#endif
}

TR_INLINE uint64_t bits_of(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof x);
    return bits;
}

TR_INLINE double double_of(uint64_t bits) {
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* The coefficients start with the highest power's. */
#define POLYNOMIAL(coefficients, x) polynomial(coefficients, sizeof(coefficients) / sizeof(double), x)
TR_INLINE double polynomial(const double *coefficients, int count, double x) {
    double sum = coefficients[0];
    TR_UNROLL
    for (int i = 1; i < count; i++)
        sum = mad(sum, x, coefficients[i]);
    return sum;
}

/* For a positive, normal x = m 2^e, with m near 1. log(m) is 2 atanh((m - 1) / (m + 1)). */
TR_INLINE double plain_log(double x) {
    static const double series[] = {2. / 17, 2. / 15, 2. / 13, 2. / 11, 2. / 9, 2. / 7, 2. / 5, 2. / 3, 2};
    const uint64_t biased = (bits_of(x) + (bits_of(1) - bits_of(0.7071067811865476))) >> 52;
    const double m = double_of(bits_of(x) - ((biased - 1023) << 52));
    const double e = double_of(bits_of(ROUNDER) + biased) - (ROUNDER + 1023);
    const double s = (m - 1) / (m + 1);
    return mad(e, LN_2, s * POLYNOMIAL(series, s * s));
}

/* For |x| < 708. */
TR_INLINE double plain_exp(double x) {
    static const double series[] = {1. / 39916800, 1. / 3628800, 1. / 362880, 1. / 40320, 1. / 5040, 1. / 720,
                                    1. / 120,      1. / 24,      1. / 6,      1. / 2,     1,         1};
    const double rounded = mad(x, 1 / LN_2, ROUNDER);
    const double power = POLYNOMIAL(series, mad(rounded - ROUNDER, -LN_2, x));
    return double_of(bits_of(power) + (bits_of(rounded) << 52));
}

/* For a few turns. The angle is n pi + r, and an odd n changes both signs. */
TR_INLINE void plain_sincos(double angle, double *sine, double *cosine) {
    static const double sines[] = {1. / 355687428096000,
                                   -1. / 1307674368000,
                                   1. / 6227020800,
                                   -1. / 39916800,
                                   1. / 362880,
                                   -1. / 5040,
                                   1. / 120,
                                   -1. / 6,
                                   1};
    const double rounded = mad(angle, 1 / PI, ROUNDER);
    const double r = mad(rounded - ROUNDER, -PI, angle), complement = PI / 2 - fabs(r);
    const uint64_t sign = bits_of(rounded) << 63;
    *sine = double_of(bits_of(r * POLYNOMIAL(sines, r * r)) ^ sign);
    *cosine = double_of(bits_of(complement * POLYNOMIAL(sines, complement * complement)) ^ sign);
}

#endif
