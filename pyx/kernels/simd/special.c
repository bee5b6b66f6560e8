/* A special function is one formula in double precision, which the compiler vectorises. The inputs outside the
   formula's domain are done again afterwards, one at a time. */
#include "special.h"

#include <float.h>

#include "doubles.h"
#include "special_colors.h"
#include "vec_lanes.h"

#define HALF_ROOT_PI 0.886226925452758
#define ROOT_2 1.4142135623730951

/* x (x + 1) ... (x + 6), by which the recurrence steps up to where an asymptotic series serves. */
static const double rising[] = {1, 21, 175, 735, 1624, 1764, 720, 0};
static const double rising_slope[] = {7, 126, 875, 2940, 4872, 3528, 720};

TR_INLINE double log_gamma(double x) {
    static const double stirling[] = {1. / 156, -691. / 360360, 1. / 1188, -1. / 1680, 1. / 1260, -1. / 360, 1. / 12};
    const double z = x + 7, inverse = 1 / z;
    const double rest = mad(inverse, POLYNOMIAL(stirling, inverse * inverse), 0.9189385332046728 - z);
    return mad(z - 0.5, plain_log(z), rest) - plain_log(POLYNOMIAL(rising, x));
}

TR_INLINE double digamma(double x) {
    static const double series[] = {-691. / 32760, 1. / 132, -1. / 240, 1. / 252, -1. / 120, 1. / 12, 0};
    const double z = x + 7, inverse = 1 / z;
    const double steps = POLYNOMIAL(rising_slope, x) / POLYNOMIAL(rising, x);
    return plain_log(z) - 0.5 * inverse - POLYNOMIAL(series, inverse * inverse) - steps;
}

/* The normal quantile of p over 2 p - 1, from 4 p (1 - p), which is at least exp(-104). This and the two below are
   least-squares fits at Chebyshev nodes, within 4e-8. */
TR_INLINE double quantile_ratio(double spread) {
    static const double fit[] = {
        -7.297553429695e+14, 6.402702239068e+13, 1.214556396927e+14, -7916572875585,  -9307622959208, 354347548923.8,
        435619345993.3,      -2487022844.189,    -13771531969.23,    -462868486.9416, 297618251.0286, 25675043.53768,
        -3777674.142931,     -711179.2021003,    -4885.347576337,    9876.176099157,  1336.414238683, 67.18708224893,
        -8.220207858388,     -7.683545108128,    -2.949008940446,    1.059156139368};
    const double root = sqrt(6 - plain_log(spread));
    return root * POLYNOMIAL(fit, 1 / root - 0.25);
}

TR_INLINE double bessel_i0e(double x) {
    static const double fit[] = {-103.536628242,  74.76737938113,  154.737863815,   -104.1246835951, -114.1785062313,
                                 65.55992567776,  61.33341506372,  -22.21600762859, -29.43187447298, -1.18191869297,
                                 10.64118231953,  8.401476347517,  4.273853861124,  1.909679019754,  0.8751097069024,
                                 0.4425492393106, 0.2600540779152, 0.2356891953825};
    const double t = 6 / (fabs(x) + 6);
    return sqrt(t) * POLYNOMIAL(fit, t - 0.5);
}

TR_INLINE double bessel_i1e(double x) {
    static const double fit[] = {-30.41549168469, -129.5951138469, 49.18442622815, 186.431194378,  -34.46763576838,
                                 -130.2876786674, 10.34527399708,  63.68541974076, 5.368417057431, -25.51978131229,
                                 -11.66169603202, 5.184771748708,  10.00151947388, 7.995880659569, 4.840837681332,
                                 2.522054546117,  1.158845997729,  0.4300664832588};
    const double t = 6 / (fabs(x) + 6);
    return sqrt(t) * (x * t * (1. / 6)) * POLYNOMIAL(fit, t - 0.5);
}

/* Halley's method, on erf near the middle and on erfc in the tails, where each keeps all its digits. */
static double inverse(int which, double x) {
    const double middle = which == INVERSE_ERF ? x : 2 * x - 1;
    const double tail = which == INVERSE_ERF ? 1 - fabs(x) : 2 * (x < 0.5 ? x : 1 - x);
    if (!(tail > 0)) return tail == 0 ? copysign(INFINITY, middle) : NAN;
    if (which == INVERSE_ERF && fabs(x) < 1e-9) return x * HALF_ROOT_PI;
    double y = tail > 1e-45 ? fabs(middle) * quantile_ratio(tail * (2 - tail)) / ROOT_2
                            : sqrt(-log(tail) - log(-PI * log(tail)) / 2);
    for (int steps = tail > 1e-45 ? 1 : 3; steps; steps--) {
        const double root = exp(y * y / 2); /* of the inverse slope, taken first so that no difference underflows */
        const double excess = tail > 0.5 ? (erf(y) - fabs(middle)) * root : tail * root - erfc(y) * root;
        const double step = excess * root * HALF_ROOT_PI;
        y -= step / (1 + y * step);
    }
    return copysign(which == INVERSE_ERF ? y : y * ROOT_2, middle);
}

/* The formula holds strictly between these. */
static const float domains[][2] = {
    [LOG_GAMMA] = {0, 1e37f},  [DIGAMMA] = {0, INFINITY},          [NORMAL_QUANTILE] = {0, 1},
    [INVERSE_ERF] = {-1, 1},   [BESSEL_I0E] = {-FLT_MAX, FLT_MAX}, [BESSEL_I1E] = {-FLT_MAX, FLT_MAX},
    [BESSEL_I0] = {-700, 700}, [BESSEL_I1] = {-700, 700},
};

/* The gamma functions reflect to the positive side. */
static double outside_domain(int which, double x) {
    const double fraction = x - rint(x);
    if (x != x) return x;
    switch (which) {
    case LOG_GAMMA: return fabs(fraction) > 0 ? log(PI / fabs(sin(PI * fraction))) - log_gamma(1 - x) : INFINITY;
    case DIGAMMA: return x > 0 ? x : fabs(fraction) > 0 ? digamma(1 - x) - PI / tan(PI * fraction) : NAN;
    case BESSEL_I0E:
    case BESSEL_I1E: return 0;
    case BESSEL_I0: return isinf(x) ? NAN : INFINITY;
    case BESSEL_I1: return isinf(x) ? NAN : copysign(INFINITY, x);
    default: return inverse(which, x);
    }
}

enum { RUN = 64 }; /* a constant count spares each loop its scalar copy */

static void function_run(int which, float *__restrict out, const float *__restrict in) {
    const float low = domains[which][0], high = domains[which][1];
    int outside = 0;
#define MAP(formula)                                                                                                   \
    for (int64_t i = 0; i < RUN; i++) {                                                                                \
        const double x = in[i];                                                                                        \
        out[i] = (float)(formula);                                                                                     \
    }
    switch (which) {
    case LOG_GAMMA: MAP(double_of(bits_of(log_gamma(x)) & (0 - (uint64_t)((x != 1) & (x != 2))))) break;
    case DIGAMMA: MAP(digamma(x)) break;
    case NORMAL_QUANTILE: MAP((2 * x - 1) * quantile_ratio(4 * x * (1 - x))) break;
    case INVERSE_ERF: MAP(x * (1 / ROOT_2) * quantile_ratio((1 - x) * (1 + x))) break;
    case BESSEL_I0E:
    case BESSEL_I0: MAP(bessel_i0e(x)) break;
    default: MAP(bessel_i1e(x))
    }
    if (which == BESSEL_I0 || which == BESSEL_I1) MAP(out[i] * plain_exp(fabs(x)))
    for (int64_t i = 0; i < RUN; i++)
        outside |= !(in[i] > low) | !(in[i] < high);
    for (int64_t i = 0; outside && i < RUN; i++)
        if (!(in[i] > low && in[i] < high)) out[i] = (float)outside_domain(which, in[i]);
}

static void function(int which, float *out, const float *in, int64_t count) {
    float given[RUN], results[RUN];
    for (; count >= RUN; count -= RUN, out += RUN, in += RUN)
        function_run(which, out, in);
    if (!count) return;
    for (int64_t i = 0; i < RUN; i++)
        given[i] = i < count ? in[i] : 0.5f;
    function_run(which, results, given);
    memcpy(out, results, (size_t)count * sizeof(float));
}

static void magnitudes(float *out, const float *parts, int64_t count) {
    for (; count > 0; count -= VL, out += VL, parts += 2 * VL) {
        vf real, imaginary;
        const vf high = 2 * count > VL ? v_load_some(parts + VL, 2 * count - VL) : v_zero();
        v_unzip(v_load_some(parts, 2 * count), high, &real, &imaginary);
        v_store_some(out, v_hypot(real, imaginary), count);
    }
}

const SpecialKernels TR_TABLE(special_kernels) = {function, magnitudes, recolor, inverse};
