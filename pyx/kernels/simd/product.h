/* Products of strided matrices that were not packed beforehand, for four types. Integers wrap around. */
#ifndef TR_PRODUCT_H
#define TR_PRODUCT_H

#include "isa.h"

enum { PRODUCT_FLOAT32, PRODUCT_FLOAT64, PRODUCT_INT32, PRODUCT_INT64, PRODUCT_TYPES };
/* The ways to multiply. TILES needs `b.column` and `out.column` to be 1, and DOTS `a.column` and `b.row`. */
enum { BY_TILES, BY_DOTS, BY_SCALARS, PRODUCT_WAYS };
enum { MOST_SUBSTITUTED = 8 };

/* The steps are in items, and may be 0 or negative. */
typedef struct {
    char *data;
    int64_t row, column, next; /* `next` leads to the next matrix of a batch */
} Matrix;

/* `count` products of m x k by k x n. No size is 0. */
typedef struct {
    Matrix a, b, out;
    int64_t count, m, k, n;
    int adds; /* to what `out` holds */
} Block;

typedef struct {
    int64_t item_bytes, lanes, panel; /* `panel` is the columns of the widest tile */
    void (*multiply[PRODUCT_WAYS])(const Block *block);
    /* For floats. Overwrites x, whose columns are adjacent, with -inverse(lower) x. `rows` <= MOST_SUBSTITUTED. */
    void (*substitute)(const Matrix *lower, const Matrix *x, int64_t rows, int64_t columns);
} ProductLoops;

typedef struct {
    const ProductLoops *types[PRODUCT_TYPES];
} ProductKernels;

TR_FAMILY(ProductKernels, product_kernels)

#endif
