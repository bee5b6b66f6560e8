/* The row operations of bilinear and nearest-neighbour resampling. */
#ifndef TR_RESIZE_H
#define TR_RESIZE_H

#include "isa.h"

/* Where an output lies on one axis of the input: `weight` of the way from `lower` to `upper`. */
typedef struct {
    int32_t lower, upper;
    float weight;
} Sample;

typedef struct {
    /* Interpolates `count` pixels from a row of `width`. The samples rise or fall; `out` has a float to spare. */
    void (*blend_columns)(float *out, const float *row, const Sample *samples, int64_t count, int64_t channels,
                          int64_t width);
    void (*blend_rows)(float *out, const float *top, const float *bottom, float weight, int64_t length);
    /* Copies each sample's lower pixel, of any type. */
    void (*pick_columns)(char *out, const char *row, const Sample *samples, int64_t count, int64_t pixel_bytes);
    void (*from_uint8)(float *out, const uint8_t *in, int64_t length);
    void (*from_int32)(float *out, const int32_t *in, int64_t length);
} ResizeKernels;

TR_FAMILY(ResizeKernels, resize_kernels)

#endif
