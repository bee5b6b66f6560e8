/* Conversions between float32 and the two 16-bit floats. Narrowing rounds halves to even. */
#ifndef TR_HALVES_H
#define TR_HALVES_H

#include "isa.h"

typedef void (*HalfLoop)(int64_t n, const void *in, void *out);

/* The first of each pair is for float16, and the second for bfloat16. */
typedef struct {
    HalfLoop widen[2], narrow[2];
} HalfKernels;

TR_FAMILY(HalfKernels, half_kernels)

#endif
