/* Micro-kernels of products of 8-bit integers, and the ways from float32 to them and back.

   Weights have one layout on every processor: strips of INT8_STRIP columns, in which each column's next four weights
   lie side by side. The depth is padded with zeros to whole chunks, and the columns to whole strips.
   Sums wrap around in int32, so every method gives the same ones. */
#ifndef TR_INT8_H
#define TR_INT8_H

#include "isa.h"

enum { INT8_STRIP = 32, INT8_CHUNK = 64, INT8_MOST_ROWS = 32 };

/* The instructions that multiply. An instruction set has the first, and a processor may add the others. */
enum { INT8_PLAIN, INT8_DOT, INT8_AMX, INT8_METHODS };

/* A row's values are (code - zero) * step. */
typedef struct {
    float step;
    int16_t zero;
    int16_t is_remainder; /* it holds what the row before it rounded away */
} Int8Scale;

/* Some rows, and one strip. While it multiplies them, a kernel prefetches the `ahead_bytes` at `ahead`. */
typedef struct {
    const char *rows;
    int64_t pitch, count;
    const int8_t *strip;
    int64_t depth; /* padded */
    const int8_t *ahead;
    int64_t ahead_bytes;
} Int8Band;

/* The sums of a band, and what they stand for. The zero of a scale includes the method's offset. */
typedef struct {
    const int32_t *sums;
    int64_t count;
    const Int8Scale *scales; /* for each row */
    const int32_t *totals;   /* for each column, as are the steps */
    const float *steps;
} Int8Sums;

typedef struct {
    int rows;       /* the most in a band. All of them may be read, and their sums written, whatever its count. */
    int code_bytes; /* in an arranged row */
    int offset;     /* what `arrange` adds to each code */
    /* A padded row of signed codes as `multiply` reads it. */
    void (*arrange)(char *row, const int8_t *codes, int64_t depth);
    /* Gives INT8_STRIP sums for each row. */
    void (*multiply)(int32_t *sums, const Int8Band *band);
    /* If there are any, a thread calls them before and after its multiplications. */
    void (*enter)(void);
    void (*leave)(void);
} Int8Method;

typedef struct {
    Int8Method methods[INT8_METHODS];
    /* Whether this process can use the method. For AMX, it asks the system's leave. */
    int (*allows)(int method);
    /* From the least and the greatest of the values and zero. A row that is not finite gets a step of NaN.
       It may write codes up to the end of the last chunk. */
    Int8Scale (*quantize)(int8_t *codes, const float *values, int64_t depth);
    /* Where a few outliers have left the other values too few codes, replaces the codes by those of the remainder,
       and the scale by theirs. Gives whether it did. */
    int (*refine)(int8_t *codes, Int8Scale *scale, const float *values, int64_t depth);
    /* One strip, from `depth` rows of INT8_STRIP floats, with the total of each column's codes. It finds each column's
       step too, which is NaN if a weight is not finite. Without `steps`, the floats are the codes. */
    void (*pack)(int8_t *strip, int32_t *totals, float *steps, const float *weights, int64_t depth);
    /* Stores whole rows of floats, each with its remainder, and gives their count. `out` may be the sums themselves.
       `bias` and `residual`, which has the same stride, may be NULL. */
    int64_t (*dequantize)(float *out, int64_t stride, const Int8Sums *sums, const float *bias, const float *residual);
    /* Stores the first `width` of each row's sums, as they would be with a zero of 0. All rows have the same scale. */
    void (*store)(int32_t *out, int64_t stride, const Int8Sums *sums, int64_t width);
} Int8Kernels;

TR_FAMILY(Int8Kernels, int8_kernels)

#endif
