/* Finds the few elements of a row that may be among its largest. */
#ifndef TR_SELECT_H
#define TR_SELECT_H

#include "isa.h"

typedef struct {
    /* A number that at least k elements reach, and usually not many more. `groups` is a multiple of 16 in
       [k, length], and `maxima` has room for as many. */
    float (*bar)(const float *row, int64_t length, int64_t k, int64_t groups, float *maxima);
    /* Lists the positions of the elements that are not below the bar, NaN among them, and gives their count. */
    int64_t (*reaching)(const float *row, int64_t length, float bar, int32_t *found);
} SelectKernels;

TR_FAMILY(SelectKernels, select_kernels)

#endif
