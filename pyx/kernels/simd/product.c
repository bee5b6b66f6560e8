#include "product.h"

#include "product_lanes.h"

#define EACH(i, count) TR_UNROLL for (int i = 0; i < (count); i++)

/* The rows [row, end_row) of the output, from `column` on. */
typedef struct {
    int64_t row, end_row, column;
} Strip;

enum { HEIGHTS = 4 };
static const int heights[HEIGHTS] = {6, 4, 2, 1};
#define OF_WIDTH(X, width)                                                                                             \
    X(6, width)                                                                                                        \
    X(4, width)                                                                                                        \
    X(2, width)                                                                                                        \
    X(1, width)
#define TILES(X) OF_WIDTH(X, 0) OF_WIDTH(X, 1) OF_WIDTH(X, 2) OF_WIDTH(X, 3) OF_WIDTH(X, 4)
#define NAME_STRIP(MR, width) TYPED(strip_##MR##x##width),

#define T float
#define TYPED(name) f32_##name
#define IS_FLOAT 1
#define IS_SCALAR (VL == 1)
#include "product_loops.h"

#define T double
#define TYPED(name) f64_##name
#define IS_FLOAT 1
#define IS_SCALAR (VL == 1)
#include "product_loops.h"

#define T uint32_t
#define TYPED(name) i32_##name
#define IS_FLOAT 0
#define IS_SCALAR (VL == 1)
#include "product_loops.h"

#define T uint64_t
#define TYPED(name) i64_##name
#define IS_FLOAT 0
#define IS_SCALAR (VL <= 4) /* NEON has no such multiply */
#include "product_loops.h"

const ProductKernels TR_TABLE(product_kernels) = {{&f32_loops, &f64_loops, &i32_loops, &i64_loops}};
