/* Folds rows of a source, in order, into the rows of a target that ids name. */
#ifndef TR_FOLD_H
#define TR_FOLD_H

#include "isa.h"

/* A NaN in the source wins the last two, and is passed over by the two before them. */
enum { FOLD_ADD, FOLD_SUBTRACT, FOLD_MULTIPLY, FOLD_DIVIDE, FOLD_MIN, FOLD_MAX, FOLD_MIN_OR_NAN, FOLD_MAX_OR_NAN };

typedef struct {
    int mode;
    char *target;
    const char *source;
    const int64_t *ids; /* the target's row for each of the `count`; a negative one is skipped */
    int64_t count;
    int64_t width;       /* of a row, in elements */
    int64_t step;        /* from one row of the source to the next, in elements */
    const int64_t *rows; /* the source's row for each, or NULL for all in turn */
    const char *weights; /* a factor for each, or NULL; only for FOLD_ADD */
    int in_runs;         /* a hint that equal ids are mostly neighbours */
} Fold;

typedef struct {
    void (*floats)(const Fold *job, int64_t begin, int64_t end);
} FoldKernels;

TR_FAMILY(FoldKernels, fold_kernels)

#endif
