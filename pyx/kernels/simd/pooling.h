/* Pooling, dilation and local response normalisation of channels-last float32. */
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

/* A window that is cut to its image, and is not empty. `first` is the number of its first pixel, and each of the
   image's pixels has a number that a float holds exactly. */
typedef struct {
    int64_t first, rows, columns, image_width;
} Patch;

typedef struct {
    int64_t radius; /* less than the channels */
    float bias, alpha, beta;
} Response;

typedef struct {
    /* Pools `rows` adjacent input rows in each of `planes` planes; neither is 0. `work` holds two input rows. */
    void (*row)(const PoolRow *pool, float *out, const float *in, int64_t planes, int64_t rows, float *work);
    /* For each channel, the first maximum of a window, and the number of its pixel. */
    void (*winners)(float *best, float *where, const float *image, const Patch *patch, int64_t channels);
    /* Raises `count` pixels to those of the input, `step` floats apart, plus a weight for each channel. The weights go
       on for 16 floats after the last channel, starting again with the first. */
    void (*dilate)(float *out, const float *in, const float *weights, int64_t count, int64_t channels, int64_t step);
    /* `work` holds channels + radius floats for each pixel, and radius + 16 more. */
    void (*normalize)(const Response *response, float *out, const float *in, int64_t pixels, int64_t channels,
                      float *work);
} PoolKernels;

TR_FAMILY(PoolKernels, pool_kernels)

#endif
