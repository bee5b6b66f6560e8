/* The passes of batch normalisation: y = (x - mean) * factor + offset. `y` may be `x`. */
#ifndef TR_BATCH_NORM_H
#define TR_BATCH_NORM_H

#include "isa.h"

typedef struct {
    /* For a run of one channel: the sum of x - mean or of its square, and the result. */
    double (*sum_run)(const float *x, int64_t length, float mean, int squared);
    void (*normalize_run)(float *y, const float *x, int64_t length, float mean, float factor, float offset);
    /* The same for rows, in which each position has its own sum and parameters. */
    void (*sum_row)(double *sums, const float *x, int64_t length, const float *mean, int squared);
    void (*normalize_row)(float *y, const float *x, int64_t length, const float *mean, const float *factor,
                          const float *offset);
} BatchNormKernels;

TR_FAMILY(BatchNormKernels, batch_norm_kernels)

#endif
