/* Attention for a tile of queries: all their scores, then the softmax of each row, then the product with the values.
   Only the tile's scores ever exist, and they stay in the cache.

   Both products take ROWS queries by a few vectors of columns at a time. Their right sides, K' and V, are packed once
   for each head in strips: a strip is one vector of columns, with its rows one after the other and zeros past the last
   column. A few queries would not repay the packing, and read K and V where they lie. */
#include "attention.h"
#include "vec_math.h"

#define EACH(i, count) TR_UNROLL for (int i = 0; i < (count); i++)

enum {
    ROWS = 6,
    VECTORS = VREGS == 32 || VL == 1 ? 4 : 2,
    GROUPS = QUERY_TILE / ROWS,
    KEY_BLOCK = 96, /* keys whose values stay in the L1 cache while all groups of rows use them */
};

TR_INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
TR_INLINE int64_t greatest(int64_t a, int64_t b) { return a > b ? a : b; }
TR_INLINE int64_t whole_vectors(int64_t count) { return (count + VL - 1) / VL * VL; }

#include "attention_weights.h"

/* ---- Packing ---- */

static vf load_strided(const float *from, int64_t step, int64_t count) {
    float lanes[VL] = {0};
    for (int64_t i = 0; i < count; i++)
        lanes[i] = from[i * step];
    return v_load(lanes);
}

/* The first VL of `count` floats, with zeros if they are fewer. */
TR_INLINE vf load_some(const float *from, int64_t step, int64_t count) {
    if (TR_LIKELY(step == 1)) return count >= VL ? v_load(from) : v_load_tail(from, v_tail(count));
    return load_strided(from, step, least(count, VL));
}

#if VL > 1
/* The lanes of a and b in turn. */
TR_INLINE void interleave(vf a, vf b, vf *low, vf *high) {
#if defined(TR_BUILD_AVX512)
    const __m512i first = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    *low = _mm512_permutex2var_ps(a, first, b);
    *high = _mm512_permutex2var_ps(a, _mm512_add_epi32(first, _mm512_set1_epi32(8)), b);
#elif defined(TR_BUILD_AVX2)
    const vf first = _mm256_unpacklo_ps(a, b), second = _mm256_unpackhi_ps(a, b);
    *low = _mm256_permute2f128_ps(first, second, 0x20);
    *high = _mm256_permute2f128_ps(first, second, 0x31);
#else
    *low = vzip1q_f32(a, b);
    *high = vzip2q_f32(a, b);
#endif
}

/* VL rows of a strip, from `columns` runs of VL floats. Interleaving the halves log2(VL) times transposes a square. */
static void transpose_square(float *strip, const float *from, int64_t step, int64_t columns) {
    vf square[VL], mixed[VL];
    EACH(i, VL)
        square[i] = i < columns ? v_load(from + i * step) : v_zero();
    TR_UNROLL
    for (int done = 1; done < VL; done *= 2) {
        EACH(i, VL / 2)
            interleave(square[i], square[i + VL / 2], &mixed[2 * i], &mixed[2 * i + 1]);
        EACH(i, VL)
            square[i] = mixed[i];
    }
    EACH(i, VL)
        v_store(strip + i * VL, square[i]);
}
#endif

static void pack_strips(float *strips, const float *from, int64_t rows, int64_t row_step, int64_t columns,
                        int64_t column_step) {
    int64_t row = 0;
#if VL > 1
    if (row_step == 1 && rows >= VL) {
        for (int64_t column = 0; column < columns; column += VL) {
            for (row = 0; row < rows; row += VL) {
                const int64_t at = least(row, rows - VL); /* the last square overlaps the one before it */
                transpose_square(strips + column * rows + at * VL, from + column * column_step + at, column_step,
                                 columns - column);
            }
        }
    }
#endif
    for (; row < rows; row++)
        for (int64_t column = 0; column < columns; column += VL)
            v_store(strips + column * rows + row * VL,
                    load_some(from + row * row_step + column * column_step, column_step, columns - column));
}

/* The largest magnitude in whole vectors, or NaN if one is not finite. */
static float magnitude(const float *x, int64_t count) {
    vf most = v_zero(), zeros = v_zero();
    for (int64_t i = 0; i < count; i += 2 * VL) {
        const vf first = v_load(x + i), second = v_load(x + least(i + VL, count - VL));
        most = v_max(most, v_max(v_abs(first), v_abs(second)));
        zeros = v_fma(v_add(first, second), v_zero(), zeros);
    }
    return v_max_lanes(most) + v_sum_lanes(zeros);
}

/* ---- Products ---- */

/* ROWS rows of `left`, times strips. */
typedef struct {
    int64_t out_step, left_step, strip_step;
    float factor;
} Product;

TR_INLINE void multiply_vectors(const int NV, const Product *p, float *out, const float *left, const float *strips,
                                int64_t depth, int adds) {
    const int64_t out_step = p->out_step, left_step = p->left_step, strip_step = p->strip_step;
    vf sums[ROWS * VECTORS];
    EACH(r, ROWS)
        EACH(v, NV)
            sums[r * NV + v] = v_zero();
    for (int64_t k = 0; k < depth; k++) {
        vf right[VECTORS];
        EACH(v, NV)
            right[v] = v_hold(v_load(strips + v * strip_step + k * VL));
        EACH(r, ROWS) {
            const vf x = v_set(left[r * left_step + k]);
            EACH(v, NV)
                sums[r * NV + v] = v_fma(x, right[v], sums[r * NV + v]);
        }
    }
    const vf factor = v_set(p->factor);
    if (adds) {
        EACH(r, ROWS)
            EACH(v, NV)
                v_store(out + r * out_step + v * VL, v_add(sums[r * NV + v], v_load(out + r * out_step + v * VL)));
        return;
    }
    EACH(r, ROWS)
        EACH(v, NV)
            v_store(out + r * out_step + v * VL, v_mul(sums[r * NV + v], factor));
}

/* The first VECTORS vectors of `columns`. The product is added to `out`, or replaces it after taking the factor. */
static void multiply(const Product *p, float *out, const float *left, const float *strips, int64_t depth,
                     int64_t columns, int adds) {
    if (columns > (VECTORS - 1) * VL)
        multiply_vectors(VECTORS, p, out, left, strips, depth, adds);
    else if (VECTORS > 3 && columns > 2 * VL)
        multiply_vectors(VECTORS - 1, p, out, left, strips, depth, adds);
    else if (VECTORS > 2 && columns > VL)
        multiply_vectors(2, p, out, left, strips, depth, adds);
    else
        multiply_vectors(1, p, out, left, strips, depth, adds);
}

/* ---- Tiles ---- */

/* The parts of a workspace, in order. The first three have a row for each query. */
typedef struct {
    int64_t score_step, query_step, sum_step;
    int64_t queries, sums, keys, values, end; /* where each starts; the scores come first */
} Layout;

TR_INLINE int reads_in_place(const Attention *a) {
    return a->queries <= FEW_QUERIES && a->column_steps[KEY] == 1 && a->column_steps[VALUE] == 1;
}

static Layout lay_out(const Attention *a) {
    const int64_t rows = least((a->queries + ROWS - 1) / ROWS * ROWS, QUERY_TILE);
    const int64_t packed_keys = reads_in_place(a) ? 0 : whole_vectors(a->keys);
    Layout layout;
    layout.score_step = ((a->keys + 15) / 16 | 1) * 16; /* an odd number of cache lines spreads rows over the sets */
    layout.query_step = whole_vectors(a->depth);
    layout.sum_step = whole_vectors(a->width);
    layout.queries = rows * layout.score_step;
    layout.sums = layout.queries + rows * layout.query_step;
    layout.keys = layout.sums + rows * layout.sum_step;
    layout.values = layout.keys + packed_keys * a->depth;
    layout.end = layout.values + packed_keys * layout.sum_step;
    return layout;
}

static int64_t workspace_floats(const Attention *a) { return (lay_out(a).end + 15) / 16 * 16; }

typedef struct {
    const Attention *attention;
    const Head *head;
    Layout layout;
    int64_t first, rows;
    float *scores, *queries, *sums;
    float scales[QUERY_TILE];
} Tile;

/* With their factor, and with rows of zeros up to a multiple of ROWS. */
static void copy_queries(const Tile *t) {
    const Attention *a = t->attention;
    const int64_t step = t->layout.query_step, column_step = a->column_steps[QUERY];
    const vf factor = v_set(a->query_factor);
    for (int64_t r = 0; r < t->rows; r++) {
        const float *from = (const float *)t->head->data[QUERY] + (t->first + r) * a->row_steps[QUERY];
        for (int64_t i = 0; i < a->depth; i += VL)
            v_store(t->queries + r * step + i,
                    v_mul(load_some(from + i * column_step, column_step, a->depth - i), factor));
    }
    memset(t->queries + t->rows * step, 0, (size_t)((ROWS - t->rows % ROWS) % ROWS * step) * sizeof(float));
}

static void write_outputs(const Tile *t) {
    const Attention *a = t->attention;
    const int64_t column_step = a->column_steps[OUTPUT], width = a->width;
    for (int64_t r = 0; r < t->rows; r++) {
        float *out = (float *)t->head->data[OUTPUT] + (t->first + r) * a->row_steps[OUTPUT];
        const float *sums = t->sums + r * t->layout.sum_step;
        int64_t i = 0;
        for (; column_step == 1 && i + VL <= width; i += VL)
            v_store(out + i, v_mul(v_load(sums + i), v_set(t->scales[r])));
        for (; i < width; i++)
            out[i * column_step] = sums[i] * t->scales[r];
    }
}

static void score_in_place(const Attention *a, float *scores, const float *query, const float *keys) {
    const int64_t whole = a->depth / VL * VL;
    const vtail tail = v_tail(a->depth - whole);
    for (int64_t k = 0; k < a->keys; k++) {
        const float *key = keys + k * a->row_steps[KEY];
        vf sum = whole < a->depth ? v_mul(v_load(query + whole), v_load_tail(key + whole, tail)) : v_zero();
        for (int64_t i = 0; i < whole; i += VL)
            sum = v_fma(v_load(query + i), v_load(key + i), sum);
        scores[k] = v_sum_lanes(sum) * a->score_factor;
    }
}

TR_INLINE void sum_vectors_in_place(const int NV, const Attention *a, float *out, const float *weights,
                                    const float *values, int64_t columns) {
    vf sums[4] = {v_zero(), v_zero(), v_zero(), v_zero()};
    for (int64_t k = 0; k < a->keys; k++)
        EACH(v, NV)
            sums[v] =
                v_fma(v_set(weights[k]), load_some(values + k * a->row_steps[VALUE] + v * VL, 1, columns), sums[v]);
    EACH(v, NV)
        v_store(out + v * VL, sums[v]);
}

static void sum_in_place(const Attention *a, float *sums, const float *weights, const float *values) {
    int64_t i = 0;
    for (; i + 4 * VL <= a->width; i += 4 * VL)
        sum_vectors_in_place(4, a, sums + i, weights, values + i, VL);
    for (; i + 2 * VL <= a->width; i += 2 * VL)
        sum_vectors_in_place(2, a, sums + i, weights, values + i, VL);
    for (; i < a->width; i += VL)
        sum_vectors_in_place(1, a, sums + i, weights, values + i, a->width - i);
}

static void attend_in_place(Tile *t) {
    const Attention *a = t->attention;
    const Layout *l = &t->layout;
    for (int64_t r = 0; r < t->rows; r++)
        score_in_place(a, t->scores + r * l->score_step, t->queries + r * l->query_step, (float *)t->head->data[KEY]);
    weigh(a, t->head, t->first, t->rows, t->scores, l->score_step, (Extent){0, a->keys}, t->scales);
    for (int64_t r = 0; r < t->rows; r++)
        sum_in_place(a, t->sums + r * l->sum_step, t->scores + r * l->score_step, (float *)t->head->data[VALUE]);
}

static void pack_head(const Tile *t, Workspace *w) {
    const Attention *a = t->attention;
    if (w->packed_keys != t->head->data[KEY]) {
        w->packed_keys = t->head->data[KEY];
        w->largest_key = -1;
        pack_strips(w->floats + t->layout.keys, (const float *)w->packed_keys, a->depth, a->column_steps[KEY], a->keys,
                    a->row_steps[KEY]);
    }
    if (w->packed_values != t->head->data[VALUE]) {
        w->packed_values = t->head->data[VALUE];
        w->largest_value = -1;
        pack_strips(w->floats + t->layout.values, (const float *)w->packed_values, a->keys, a->row_steps[VALUE],
                    a->width, a->column_steps[VALUE]);
    }
}

/* Whether leaving keys out changes nothing: no score is too large for the extents, and 0 times any value is 0. */
static int may_skip(const Tile *t, Workspace *w) {
    const Attention *a = t->attention;
    const Layout *l = &t->layout;
    if (w->largest_key == -1) w->largest_key = magnitude(w->floats + l->keys, l->values - l->keys);
    if (w->largest_value == -1) w->largest_value = magnitude(w->floats + l->values, a->keys * l->sum_step);
    const float largest_sum = magnitude(t->queries, t->rows * l->query_step) * w->largest_key * (float)a->depth;
    return largest_sum * fabsf(a->score_factor) < 0.9f * LARGEST_SCORE && w->largest_value < INFINITY;
}

/* The keys that each group of ROWS queries needs. */
static void choose_keys(const Tile *t, Workspace *w, int64_t groups, Extent *chosen) {
    const Attention *a = t->attention;
    const Extent *extents = (const Extent *)t->head->data[EXTENTS];
    int skips = 0;
    for (int64_t g = 0; extents && g < groups; g++) {
        Extent all = {a->keys, 0};
        for (int64_t r = g * ROWS; r < least(t->rows, (g + 1) * ROWS); r++) {
            const Extent own = extents[(t->first + r) * a->row_steps[EXTENTS]];
            all = (Extent){least(all.begin, own.begin), greatest(all.end, own.end)};
        }
        chosen[g] = all;
        skips |= all.end - all.begin < a->keys;
    }
    if (skips && may_skip(t, w)) return;
    for (int64_t g = 0; g < groups; g++)
        chosen[g] = (Extent){0, a->keys};
}

static void attend_packed(Tile *t, Workspace *w) {
    const Attention *a = t->attention;
    const Layout *l = &t->layout;
    const int64_t groups = (t->rows + ROWS - 1) / ROWS, panel = VECTORS * VL;
    const Product scoring = {l->score_step, l->query_step, a->depth * VL, a->score_factor};
    const Product summing = {l->sum_step, l->score_step, a->keys * VL, 1};
    Extent extents[GROUPS];
    pack_head(t, w);
    choose_keys(t, w, groups, extents);

    for (int64_t key = 0; key < a->keys; key += panel) {
        for (int64_t g = 0; g < groups; g++) {
            const int64_t begin = greatest(key, extents[g].begin), end = least(key + panel, extents[g].end);
            if (begin >= end) continue;
            multiply(&scoring, t->scores + g * ROWS * l->score_step + begin, t->queries + g * ROWS * l->query_step,
                     w->floats + l->keys + begin * a->depth, a->depth, end - begin, 0);
        }
    }
    for (int64_t g = 0; g < groups; g++)
        weigh(a, t->head, t->first + g * ROWS, least(t->rows - g * ROWS, ROWS), t->scores + g * ROWS * l->score_step,
              l->score_step, extents[g], t->scales + g * ROWS);
    for (int64_t key = 0; key < a->keys; key += KEY_BLOCK) {
        for (int64_t column = 0; column < a->width; column += panel) {
            for (int64_t g = 0; g < groups; g++) {
                const int64_t begin = greatest(key, extents[g].begin), end = least(key + KEY_BLOCK, extents[g].end);
                if (begin >= end) continue;
                multiply(&summing, t->sums + g * ROWS * l->sum_step + column,
                         t->scores + g * ROWS * l->score_step + begin,
                         w->floats + l->values + column * a->keys + begin * VL, end - begin, a->width - column,
                         begin > extents[g].begin);
            }
        }
    }
}

static void attend(const Attention *a, const Head *head, int64_t first, Workspace *workspace) {
    Tile t;
    t.attention = a;
    t.head = head;
    t.layout = lay_out(a);
    t.first = first;
    t.rows = least(a->queries - first, QUERY_TILE);
    t.scores = workspace->floats;
    t.queries = workspace->floats + t.layout.queries;
    t.sums = workspace->floats + t.layout.sums;
    copy_queries(&t);
    if (reads_in_place(a))
        attend_in_place(&t);
    else
        attend_packed(&t, workspace);
    write_outputs(&t);
}

const AttentionKernels TR_TABLE(attention_kernels) = {workspace_floats, find_extent, attend};
