/* Copies of a plane of short runs of bytes: strided, transposed or picked by index. */
#ifndef TR_TRANSPOSE_H
#define TR_TRANSPOSE_H

#include "isa.h"

/* One axis of a copy. The steps may be zero or negative. */
typedef struct {
    int64_t count, source_step, target_step;
} CopyAxis;

/* Steps are in bytes. No byte is both read and written. */
typedef void (*PlaneCopy)(char *target, const char *source, const CopyAxis *rows, const CopyAxis *columns, int64_t run);

typedef struct {
    PlaneCopy copy;
    /* For aligned runs of 4 bytes, where rows->source_step and columns->target_step are 4. */
    PlaneCopy transpose;
    /* In each row, the target's run i is the source's run indices[i]. */
    void (*gather)(char *target, const char *source, const CopyAxis *rows, const int64_t *indices, int64_t count,
                   int64_t run);
} CopyKernels;

TR_FAMILY(CopyKernels, copy_kernels)

#endif
