/* Fourier transforms of float32, as many at a time as a vector has lanes. */
#ifndef TR_FOURIER_H
#define TR_FOURIER_H

#include "isa.h"

enum { LARGEST_RADIX = 67, MOST_PASSES = 32 };

/* A complex transform of `points`. A real one of an even length is a complex one of half that length. */
typedef struct {
    int64_t length, points;
    int is_real, is_inverse;
    int passes, radices[MOST_PASSES];
    const int32_t *order; /* where each input point starts out */
    const float *roots;   /* exp(-2 pi i k / length), for each k below the length */
} Plan;

enum { COMPLEX_PARTS, MAGNITUDES, POWERS };

/* Steps and sizes are in floats. An input that is shorter than the transform goes on with zeros. */
typedef struct {
    int64_t input_step, input_size, output_step;
    const float *window; /* a factor for each float of the input, or NULL */
    int form;            /* of a real transform's result */
} Rows;

typedef struct {
    int64_t lanes;
    /* Transforms at most `lanes` rows. `work` is aligned, and holds 2 (points + 1) vectors. */
    void (*rows)(const Plan *plan, const Rows *rows, float *out, const float *in, int64_t count, float *work);
    /* The same for adjacent complex columns, whose points are `step` floats apart. `out` may be `in`. */
    void (*columns)(const Plan *plan, int64_t step, float *out, const float *in, int64_t count, float *work);
} FourierKernels;

TR_FAMILY(FourierKernels, fourier_kernels)

#endif
