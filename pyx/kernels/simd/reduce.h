/* Loops along one axis. Rows are `length` contiguous elements. Columns are `width` neighbours, `stride` apart. */
#ifndef TR_REDUCE_H
#define TR_REDUCE_H

#include "isa.h"

enum { RD_FLOAT32, RD_INT32, RD_INT64, RD_BOOL, RD_TYPES };
enum { RD_SUM, RD_PROD, RD_MAX, RD_MIN, RD_OPS }; /* for bool, RD_MAX is Any and RD_MIN is All */

typedef void (*RowLoop)(int64_t rows, int64_t length, const void *in, void *out);
typedef void (*ColumnLoop)(int64_t length, int64_t width, int64_t stride, const void *in, void *out);
/* The first position of the extreme among elements `stride` apart. NaN is passed over. */
typedef int64_t (*ArgLoop)(int64_t length, int64_t stride, const void *in);
/* The same for each of `width` columns of float32, whose length is below 2^24. The sign is 1, or -1 for the least. */
typedef void (*ArgColumns)(int64_t length, int64_t width, int64_t stride, float sign, const float *in, float *out);
/* Running results down columns. The stride may be negative, and `out` is not `in`. */
typedef void (*ScanLoop)(int64_t length, int64_t width, int64_t stride, int exclusive, const void *in, void *out);

/* A loop is NULL for a type that lacks it. */
typedef struct {
    RowLoop rows[RD_TYPES][RD_OPS];
    ColumnLoop columns[RD_TYPES][RD_OPS];
    ArgLoop position[RD_TYPES][RD_OPS];
    ArgColumns column_positions;
    ScanLoop scan[RD_TYPES][RD_OPS];
    RowLoop softmax, log_softmax; /* float32; length > 0; `out` may be `in` */
} ReduceKernels;

TR_FAMILY(ReduceKernels, reduce_kernels)

#endif
