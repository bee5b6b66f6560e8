/* The Philox 4x32-10 generator, and the samples that TensorFlow makes of its words. */
#ifndef TR_PHILOX_H
#define TR_PHILOX_H

#include "isa.h"

enum { PHILOX_BATCH = 128 }; /* blocks of four words */

typedef struct {
    uint64_t key, low, high; /* the counter has two halves */
} Stream;

typedef struct {
    /* The block at each of at most PHILOX_BATCH offsets from the counter. Without offsets, the blocks from `first` on.
     */
    void (*blocks)(uint32_t *words, const Stream *stream, const uint64_t *offsets, uint64_t first, int64_t count);
    void (*uniform)(float *out, const uint32_t *words, int64_t count);
    void (*normal)(float *out, const uint32_t *words, int64_t pairs);
    /* exp(logit - the largest), or 0 for a logit that is not finite. */
    void (*odds)(double *out, const float *logits, int64_t count);
} PhiloxKernels;

TR_FAMILY(PhiloxKernels, philox_kernels)

#endif
