/* Resampling of channels-last images by separable filters, and by projective transforms. */
#ifndef TR_FILTERS_H
#define TR_FILTERS_H

#include "isa.h"

/* Output i of an axis is the sum of weights[k] times input indices[k], for k from splits[i] up to splits[i + 1]. */
typedef struct {
    const int64_t *splits, *indices;
    const float *weights;
} Taps;

typedef struct {
    Taps down, across;
    int64_t width, channels, output_width;
    int from_bytes; /* the image is uint8, and not float32 */
} Filter;

enum { FILL_CONSTANT, FILL_NEAREST, FILL_REFLECT, FILL_WRAP };

typedef struct {
    int nearest, fill_mode;
    int64_t height, width, output_width, pixel_bytes;
    const char *fill; /* one pixel */
} Warp;

typedef struct {
    int64_t band; /* rows */
    /* At most a band of output rows, from `first` on. `work` holds filter_work() floats. */
    void (*filter)(const Filter *filter, float *out, const char *image, int64_t first, int64_t count, float *work);
    int64_t (*filter_work)(const Filter *filter);
    /* One output row. A bilinear one is float32, and a nearest one of any type. */
    void (*warp)(const Warp *warp, char *out, const char *image, const float *transform, int64_t row);
} FilterKernels;

TR_FAMILY(FilterKernels, filter_kernels)

#endif
