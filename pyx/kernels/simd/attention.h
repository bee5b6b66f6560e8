/* softmax(Q K') V of float32, for one tile of one head's queries at a time. */
#ifndef TR_ATTENTION_H
#define TR_ATTENTION_H

#include "isa.h"

enum { QUERY_TILE = 48, FEW_QUERIES = 4, MOST_STAGES = 8 };
enum { QUERY, KEY, VALUE, MASKS, OUTPUT = MASKS + MOST_STAGES, EXTENTS, OPERANDS };

/* What a stage makes of a score x and its mask m. The masks of the last two are bools, and all others floats. */
enum {
    STAGE_ADD,
    STAGE_SUBTRACT,
    STAGE_MULTIPLY,
    STAGE_DIVIDE,
    STAGE_TANH, /* tanh(x) * m */
    STAGE_KEEP, /* m ? x : fill */
    STAGE_DROP, /* m ? fill : x */
};
#define STAGE_NAMES "ADD SUBTRACT MULTIPLY DIVIDE TANH KEEP DROP"

typedef struct {
    int kind;
    float fill;
} Stage;

/* The keys outside which a query's weights are zero. */
typedef struct {
    int64_t begin, end;
} Extent;

/* What all heads share. Q is [queries, depth], K [keys, depth], V [keys, width], and a mask [queries, keys]. */
typedef struct {
    int64_t queries, keys, depth, width; /* only the depth may be 0 */
    float query_factor, score_factor;
    float total; /* of a query's weights */
    int stage_count;
    int softmax_at; /* the stages that come before the softmax */
    Stage stages[MOST_STAGES];
    int64_t row_steps[OPERANDS], column_steps[OPERANDS]; /* in elements; a mask's column step is 0 or 1 */
} Attention;

/* Where each operand's matrix starts. EXTENTS, with a row for each query, may be NULL. */
typedef struct {
    char *data[OPERANDS];
} Head;

/* One thread's memory. It remembers which keys and values it has packed, so it starts with NULL for both. */
typedef struct {
    float *floats;
    const char *packed_keys, *packed_values;
    float largest_key, largest_value; /* -1 until they are measured */
} Workspace;

typedef struct {
    int64_t (*workspace_floats)(const Attention *attention);
    /* From the masks alone. */
    Extent (*find_extent)(const Attention *attention, const Head *head, int64_t query, Workspace *workspace);
    /* Writes the outputs of up to QUERY_TILE queries. */
    void (*attend)(const Attention *attention, const Head *head, int64_t first, Workspace *workspace);
} AttentionKernels;

TR_FAMILY(AttentionKernels, attention_kernels)

#endif
