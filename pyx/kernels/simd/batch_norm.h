/* The passes of batch, layer and group normalisation: y = (x - mean) * factor + offset. `y` may be `x`. */
#ifndef TR_BATCH_NORM_H
#define TR_BATCH_NORM_H

#include "isa.h"

/* A normalisation by the input's own statistics. ops/nn/normalization.py describes it. */
typedef struct {
    int centres_squares, centres_result;
    float epsilon;
    const float *gains, *offsets; /* element i has those at i / run % count */
    int64_t count, run;
} Standardization;

typedef struct {
    /* For a run of one channel: the sum of x - mean or of its square, and the result. */
    double (*sum_run)(const float *x, int64_t length, float mean, int squared);
    void (*normalize_run)(float *y, const float *x, int64_t length, float mean, float factor, float offset);
    /* The same for rows, in which each position has its own sum and parameters. */
    void (*sum_row)(double *sums, const float *x, int64_t length, const float *mean, int squared);
    void (*normalize_row)(float *y, const float *x, int64_t length, const float *mean, const float *factor,
                          const float *offset);
    /* The rows [first, end) of a matrix, each by its own statistics. */
    void (*standardize_rows)(const Standardization *s, float *y, const float *x, int64_t length, int64_t first,
                             int64_t end);
    /* For each column of a matrix, the sum of x - mean or of its square. */
    void (*sum_columns)(float *sums, const float *x, int64_t rows, int64_t length, const float *mean, int squared);
} BatchNormKernels;

TR_FAMILY(BatchNormKernels, batch_norm_kernels)

#endif
