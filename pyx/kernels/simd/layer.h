/* Micro-kernels of the layers that have weights: the indirect GEMM, depthwise rows, and the epilogue of both. */
#ifndef TR_LAYER_H
#define TR_LAYER_H

#include "isa.h"

/* Those up to HARD_SWISH are applied in registers, and the others to a tile that was just stored. */
enum {
    ACT_NONE,
    ACT_CLAMP,
    ACT_PRELU,
    ACT_HARD_SWISH,
    ACT_SIGMOID,
    ACT_SWISH,
    ACT_TANH,
    ACT_ELU,
    ACT_GELU,
    ACT_GELU_TANH
};
enum { RESIDUAL_NONE, RESIDUAL_BEFORE, RESIDUAL_AFTER };
enum { CHANNEL_SLACK = 16 }; /* floats that may be read past the end of a per-channel array */

/* In order: bias, a residual BEFORE, the activation, scales and shifts, a residual AFTER. */
typedef struct {
    const float *bias;
    const float *slopes;          /* PRELU */
    const float *scales, *shifts; /* both or neither */
    int activation, residual;
    float low, high, shift, scale; /* CLAMP is clamp(x); HARD_SWISH is x * clamp(x + shift) * scale */
} Epilogue;

/* Where consecutive output pixels go. The residual counts as 0 from `residual_channels` on. */
typedef struct {
    float *out;
    const float *residual;
    int64_t out_stride, residual_stride, residual_channels;
} Target;

/* An output pixel is the product of the weights with `taps` runs of floats, found at `offsets` from its pointer.
   The weights are packed in panels of whole vectors. `column` is the first output channel, for a group. */
typedef struct {
    const float *weights;
    const int64_t *offsets;
    int64_t taps, run, columns, column, panels;
    const Epilogue *epilogue;
    float *spare;            /* lets a product of one tap and one group skip zeros; see layer_sparse.h */
    const uint64_t *nonzero; /* if its weights are pruned */
} Gemm;

/* The weights are packed in panels of one vector. `pixel` is the input's stride, and `before` its left padding. */
typedef struct {
    const float *weights;
    int64_t channels, pixel, taps;
    int64_t size, stride, dilation, before, input, output;
    const Epilogue *epilogue;
} Depthwise;

typedef struct {
    int lanes;
    int64_t (*count_panels)(int64_t depth, int64_t columns);
    /* Reads element (k, n) at source[k * k_stride + n * n_stride], times scales[n] if there are any. */
    void (*pack)(float *packed, const float *source, int64_t depth, int64_t columns, int64_t k_stride, int64_t n_stride,
                 const float *scales, int64_t panels);
    void (*gemm)(const Gemm *gemm, const float *const *pixels, int64_t count, const Target *target, int64_t first_panel,
                 int64_t end_panel);
    /* One output row, from the `count` input rows that are no padding. The first meets the filter's row `first`. */
    void (*depthwise)(const Depthwise *layer, const float *const *rows, int64_t first, int64_t count,
                      const Target *target);
    /* As `pack`, for `depthwise`. */
    void (*pack_depthwise)(float *packed, const float *source, int64_t depth, int64_t columns, int64_t k_stride,
                           int64_t n_stride, const float *scales, int64_t panels);
    /* The whole epilogue, on pixels that are `source_stride` apart. */
    void (*finish)(const Epilogue *epilogue, const float *source, int64_t source_stride, int64_t count,
                   int64_t channels, const Target *target);
    /* See layer_sparse.h. `nonzero` needs a word for each column and each 32 of the depth, and starts as zeros. */
    int64_t (*spare_floats)(int64_t depth, int64_t columns);
    int (*survey_weights)(const Gemm *gemm, uint64_t *nonzero);
    /* See layer_winograd.h. */
    void (*winograd_filter)(float *out, const float *taps, int64_t count, int tile, int place);
    void (*winograd_input)(float *out, int64_t pitch, const float *const *pixels, int64_t channels, int tile);
    void (*winograd_output)(const float *sums, int64_t pitch, int64_t channels, const Epilogue *epilogue,
                            const Target *rows, int height, int width, int tile);
} LayerKernels;

TR_FAMILY(LayerKernels, layer_kernels)

#endif
