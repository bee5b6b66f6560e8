/* Max and average pooling of channels-last float32, one output row at a time. */
#ifndef TR_POOL_H
#define TR_POOL_H

#include "isa.h"

/* What all the output rows share. */
typedef struct {
    int average;
    float start; /* what a window starts from: 0 for a sum, the least result for a maximum */
    int64_t channels;
    int64_t input_width, output_width;
    int64_t size, stride, before;   /* of the window, along the width */
    int64_t first_whole, end_whole; /* the outputs whose windows have no padding in them */
    int64_t plane_step;             /* floats */
} PoolRow;

typedef struct {
    /* Pools `rows` adjacent input rows in each of `planes` planes; neither is 0. `work` holds two input rows. */
    void (*row)(const PoolRow *pool, float *out, const float *in, int64_t planes, int64_t rows, float *work);
} PoolKernels;

TR_FAMILY(PoolKernels, pool_kernels)

#endif
