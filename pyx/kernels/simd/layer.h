/* Micro-kernels of the layers that have weights: the indirect GEMM, depthwise rows, and the epilogue of both. */
#ifndef TR_LAYER_H
#define TR_LAYER_H

#include "isa.h"

/* Each list makes an enum here, and its names make the same enum in Python.
   The activations up to HARD_SWISH are applied in registers, and the others to a tile that was just stored. */
#define ACTIVATIONS(ITEM)                                                                                              \
    ITEM(NONE)                                                                                                         \
    ITEM(CLAMP) ITEM(PRELU) ITEM(HARD_SWISH) ITEM(SIGMOID) ITEM(SWISH) ITEM(TANH) ITEM(ELU) ITEM(GELU) ITEM(GELU_TANH)
#define RESIDUALS(ITEM) ITEM(NONE) ITEM(BEFORE) ITEM(AFTER)
#define AS_ACTIVATION(name) ACT_##name,
#define AS_RESIDUAL(name) RESIDUAL_##name,
#define AS_WORD(name) #name " "
enum { ACTIVATIONS(AS_ACTIVATION) };
enum { RESIDUALS(AS_RESIDUAL) };
#define ACTIVATION_NAMES ACTIVATIONS(AS_WORD)
#define RESIDUAL_NAMES RESIDUALS(AS_WORD)

/* The special ways in which a layer can run, as bits. A profile names them. */
enum { PATH_DOTS = 1, PATH_ZERO_INPUTS = 2, PATH_PRUNED = 4, PATH_WINOGRAD = 8 };
enum { SLAB_DEPTH = 768 };   /* see layer_gemm.h */
enum { CHANNEL_SLACK = 16 }; /* floats that may be read past the end of a per-channel array */

/* In order: bias, factors and terms, a residual BEFORE, the activation, scales and shifts, a residual AFTER. */
typedef struct {
    const float *bias;
    const float *factors, *terms; /* both or neither */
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
    int multiplies_padding; /* since a weight is not finite; a row of padding is then NULL, and not left out */
    const Epilogue *epilogue;
} Depthwise;

typedef struct {
    int lanes;
    int64_t (*count_panels)(int64_t depth, int64_t columns);
    /* Reads element (k, n) at source[k * k_stride + n * n_stride], times scales[n] if there are any. */
    void (*pack)(float *packed, const float *source, int64_t depth, int64_t columns, int64_t k_stride, int64_t n_stride,
                 const float *scales, int64_t panels);
    /* The reverse of `pack` with no scales and an `n_stride` of 1, bit for bit. */
    void (*unpack)(const float *packed, float *out, int64_t depth, int64_t columns, int64_t k_stride, int64_t panels);
    void (*unpack_column)(const float *packed, float *out, int64_t depth, int64_t columns, int64_t column,
                          int64_t panels);
    /* Gives the PATH that it took, or 0. */
    int (*gemm)(const Gemm *gemm, const float *const *pixels, int64_t count, const Target *target, int64_t first_panel,
                int64_t end_panel);
    /* One output row, from the `count` input rows that are no padding. The first meets the filter's row `first`. */
    void (*depthwise)(const Depthwise *layer, const float *const *rows, int64_t first, int64_t count,
                      const Target *target);
    /* As `pack`, for `depthwise`. */
    void (*pack_depthwise)(float *packed, const float *source, int64_t depth, int64_t columns, int64_t k_stride,
                           int64_t n_stride, const float *scales, int64_t panels);
    void (*unpack_depthwise)(const float *packed, float *out, int64_t depth, int64_t columns, int64_t k_stride,
                             int64_t panels);
    int (*all_finite)(const float *values, int64_t count);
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
