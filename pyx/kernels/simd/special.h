/* The rarer maps of float32: special functions, the magnitudes of complex numbers, and changes of colour. */
#ifndef TR_SPECIAL_H
#define TR_SPECIAL_H

#include "isa.h"

enum { LOG_GAMMA, DIGAMMA, NORMAL_QUANTILE, INVERSE_ERF, BESSEL_I0E, BESSEL_I1E, BESSEL_I0, BESSEL_I1 };
enum { RGB_TO_HSV, HSV_TO_RGB, TURN_HUE, SCALE_SATURATION };

/* No output overlaps its input. */
typedef struct {
    void (*function)(int which, float *out, const float *in, int64_t count);
    void (*magnitudes)(float *out, const float *parts, int64_t count);
    void (*recolor)(int which, float amount, float *out, const float *in, int64_t pixels);
    /* NORMAL_QUANTILE or INVERSE_ERF, to the full precision of a double. */
    double (*inverse)(int which, double x);
} SpecialKernels;

TR_FAMILY(SpecialKernels, special_kernels)

#endif
