/* The indirect GEMM: tiles of MR pixels by NV vectors of output channels. Part of layer.c.

   The weights are a matrix of `depth` rows and a column for each output. It is cut into panels of up to MOST_VECTORS
   vectors of columns. A panel's rows lie one after the other, so a tile reads its weights straight through; zeros
   fill the last vector. At each step of the depth, a tile loads one row of the panel, and multiplies it by one input
   of each of its pixels. Its sums stay in registers until the end, and are added up in the order of the depth, so
   that a result does not depend on the tile that it falls in.

   A deep product is cut into slabs of the depth, so that a slab of the inputs and of two panels stays in the L2 cache.
   Between slabs the sums wait in the output. While the tiles of a panel run, they fetch the next one at an even pace.
 */

#if VREGS == 32
enum { MOST_VECTORS = 4, MOST_SUMS = 24 };
#else
enum { MOST_VECTORS = 3, MOST_SUMS = 12 };
#endif
enum { MOST_PIXELS = 12, LINE = 64, STEPS_AHEAD = 8 };

static int64_t count_panels(int64_t depth, int64_t columns) {
    (void)depth;
    return ((columns + VL - 1) / VL + MOST_VECTORS - 1) / MOST_VECTORS;
}

/* Panels differ in width by one vector at most, and the wider ones come first. */
TR_INLINE int64_t panel_start(int64_t panel, int64_t panels, int64_t columns) {
    int64_t vectors = (columns + VL - 1) / VL, width = MOST_VECTORS;
    while (width * panels > vectors)
        width--;
    return (panel * width + least(panel, vectors - width * panels)) * VL;
}

static void pack_panels(float *packed, const float *source, int64_t depth, int64_t columns, int64_t k_stride,
                        int64_t n_stride, const float *scales, int64_t panels) {
    const int64_t rows = n_stride == 1 ? 16 : depth; /* so that about 16 runs of the source are read side by side */
    for (int64_t strip = 0; strip < depth; strip += rows) {
        for (int64_t panel = 0, begin = 0, end; panel < panels; panel++, begin = end) {
            end = panel_start(panel + 1, panels, columns);
            for (int64_t n = begin; n < end; n += VL) {
                int64_t lanes = least(columns - n, VL);
                vf scale = scales ? v_load_tail(scales + n, v_tail(lanes)) : v_set(1.0f);
                for (int64_t k = strip; k < least(strip + rows, depth); k++) {
                    const float *from = source + k * k_stride + n * n_stride;
                    float gathered[VL];
                    if (n_stride != 1) {
                        for (int64_t lane = 0; lane < lanes; lane++)
                            gathered[lane] = from[lane * n_stride];
                        from = gathered;
                    }
                    vf weights = lanes == VL ? v_load(from) : v_load_tail(from, v_tail(lanes));
                    v_store(packed + begin * depth + k * (end - begin) + n - begin,
                            scales ? v_mul(weights, scale) : weights);
                }
            }
        }
    }
}

static void unpack_panels(const float *packed, float *out, int64_t depth, int64_t columns, int64_t k_stride,
                          int64_t panels) {
    for (int64_t panel = 0; panel < panels; panel++) {
        const int64_t begin = panel_start(panel, panels, columns), end = panel_start(panel + 1, panels, columns);
        const size_t bytes = (size_t)(least(end, columns) - begin) * sizeof(float);
        for (int64_t k = 0; k < depth; k++, packed += end - begin)
            memcpy(out + k * k_stride + begin, packed, bytes);
    }
}

static void unpack_column(const float *packed, float *out, int64_t depth, int64_t columns, int64_t column,
                          int64_t panels) {
    if (is_narrow(depth, columns)) {
        memcpy(out, packed + column * depth, (size_t)depth * sizeof(float));
        return;
    }
    int64_t step;
    const float *from = find_column(packed, depth, columns, panels, column, &step);
    for (int64_t k = 0; k < depth; k++)
        out[k] = from[k * step];
}

static void unpack(const float *packed, float *out, int64_t depth, int64_t columns, int64_t k_stride, int64_t panels) {
    if (is_narrow(depth, columns))
        unpack_narrow(packed, out, depth, columns, k_stride);
    else
        unpack_panels(packed, out, depth, columns, k_stride, panels);
}

static void pack(float *packed, const float *source, int64_t depth, int64_t columns, int64_t k_stride, int64_t n_stride,
                 const float *scales, int64_t panels) {
    if (is_narrow(depth, columns))
        pack_narrow(packed, source, depth, columns, k_stride, n_stride, scales);
    else
        pack_panels(packed, source, depth, columns, k_stride, n_stride, scales, panels);
}

/* One slab of one panel. */
typedef struct {
    const Target *target;
    const float *const *pixels;
    const int64_t *offsets;
    int64_t taps, run;
    const float *bias;        /* from which the sums start; NULL if they wait in the output */
    const Epilogue *epilogue; /* does nothing, but for the last slab */
    const float *weights;
    const char *ahead, *ahead_end; /* the weights to fetch */
    int64_t pace;                  /* bytes of them for each step of a tile */
    int64_t column, end;
} Panel;

TR_INLINE void gemm_tile(const int MR, const int NV, Panel *panel, int64_t first) {
    const float *pixels[MOST_PIXELS], *w = panel->weights;
    const char *ahead = panel->ahead;
    const int64_t pace = panel->pace;
    vtail tail = v_tail(panel->end - panel->column - (NV - 1) * VL);
    vf sums[MOST_SUMS];
    EACH(m, MR)
        pixels[m] = panel->pixels[first + m];
    if (TR_LIKELY(panel->bias)) {
        EACH(v, NV) {
            vf bias = v_load(panel->bias + panel->column + v * VL);
            EACH(m, MR)
                sums[m * NV + v] = bias;
        }
    } else {
        EACH(m, MR) {
            const float *waiting = panel->target->out + (first + m) * panel->target->out_stride + panel->column;
            EACH(v, NV)
                sums[m * NV + v] = v < NV - 1 ? v_load(waiting + v * VL) : v_load_tail(waiting + v * VL, tail);
        }
    }
    for (int64_t tap = 0; tap < panel->taps; tap++) {
        int64_t k = panel->offsets[tap], end = k + panel->run;
        do {
            vf weights[MOST_VECTORS];
            EACH(v, NV)
                weights[v] = v_load(w + v * VL);
            if (sizeof(vf) == LINE && MR > 1) { /* the hardware's own fetching lags behind such wide loads */
                EACH(v, NV)
                    v_prefetch(w + (STEPS_AHEAD * NV + v) * VL);
            }
            w += NV * VL;
            if (NV > 2) {
                v_prefetch_far(ahead);
                ahead += pace;
            }
            EACH(m, MR) {
                vf x = v_set(pixels[m][k]);
                EACH(v, NV)
                    sums[m * NV + v] = v_fma(x, weights[v], sums[m * NV + v]);
            }
        } while (++k != end);
    }
    if (NV > 2 && ahead < panel->ahead_end) panel->ahead = ahead;
    store_tile(MR, NV, sums, panel->epilogue, panel->target, first, MR, panel->column, 1, tail);
}

#define TILE(MR, NV)                                                                                                   \
    static void gemm_##MR##x##NV(Panel *panel, int64_t first, int64_t tiles) {                                         \
        if (MR * NV > MOST_SUMS || NV > MOST_VECTORS) return; /* never called: it has too few registers */             \
        for (; tiles; tiles--, first += MR)                                                                            \
            gemm_tile(MR, NV, panel, first);                                                                           \
    }
#define NAME(MR, NV) gemm_##MR##x##NV,
#define HEIGHTS(X, NV)                                                                                                 \
    X(1, NV)                                                                                                           \
    X(2, NV)                                                                                                           \
    X(3, NV)                                                                                                           \
    X(4, NV)                                                                                                           \
    X(5, NV)                                                                                                           \
    X(6, NV)                                                                                                           \
    X(7, NV)                                                                                                           \
    X(8, NV)                                                                                                           \
    X(9, NV)                                                                                                           \
    X(10, NV)                                                                                                          \
    X(11, NV)                                                                                                          \
    X(12, NV)
HEIGHTS(TILE, 1)
HEIGHTS(TILE, 2)
HEIGHTS(TILE, 3)
HEIGHTS(TILE, 4)
static void (*const gemm_tiles[4][MOST_PIXELS])(Panel *, int64_t, int64_t) = {
    {HEIGHTS(NAME, 1)}, {HEIGHTS(NAME, 2)}, {HEIGHTS(NAME, 3)}, {HEIGHTS(NAME, 4)}};

/* One pixel has too few sums in a panel to hide the latency of a multiply, so it takes several whole panels at once. */
enum { ROW_PANELS = 3 };

static void gemm_row(const Gemm *g, const float *pixel, const Target *target, int64_t begin) {
    const int64_t width = MOST_VECTORS * VL, pitch = width * g->taps * g->run;
    const float *w = g->weights + begin * g->taps * g->run;
    vf sums[ROW_PANELS * MOST_VECTORS];
    EACH(i, ROW_PANELS * MOST_VECTORS)
        sums[i] = v_load(g->epilogue->bias + g->column + begin + i * VL);
    for (int64_t tap = 0; tap < g->taps; tap++) {
        for (int64_t k = g->offsets[tap], end = k + g->run; k < end; k++, w += width) {
            vf x = v_set(pixel[k]);
            EACH(p, ROW_PANELS)
                EACH(v, MOST_VECTORS) {
                    sums[p * MOST_VECTORS + v] = v_fma(x, v_load(w + p * pitch + v * VL), sums[p * MOST_VECTORS + v]);
                }
        }
    }
    store_tile(1, ROW_PANELS * MOST_VECTORS, sums, g->epilogue, target, 0, 1, g->column + begin, 0, v_tail(0));
}

/* All pixels in one panel, in the tallest tiles that fit. The last two share what is left, since a low tile is slow. */
TR_INLINE void gemm_panel(Panel *panel, int vectors, int64_t count) {
    static const uint32_t heights[4] = {MOST_PIXELS, MOST_SUMS / 2, MOST_SUMS / 3, MOST_SUMS / 4};
    const uint32_t tallest = heights[vectors - 1];
    int64_t whole = (uint32_t)count / tallest;
    if (whole && whole * tallest < count) whole--;
    int64_t left = count - whole * tallest;
    if (whole) gemm_tiles[vectors - 1][tallest - 1](panel, 0, whole);
    if (left > tallest) {
        gemm_tiles[vectors - 1][left / 2 - 1](panel, count - left, 1);
        left -= left / 2;
    }
    if (left) gemm_tiles[vectors - 1][left - 1](panel, count - left, 1);
}

/* The panels [first, end), over the slab of the depth from `skipped` on that `panel` describes. */
static void gemm_slab(const Gemm *g, Panel *panel, int64_t skipped, int64_t count, int64_t first, int64_t end) {
    const int64_t depth = g->taps * g->run, steps = panel->taps * panel->run;
    const int64_t tiles = (count * MOST_VECTORS + MOST_SUMS - 1) / MOST_SUMS;
    const int64_t leftmost = panel_start(first, g->panels, g->columns);
    panel->pace = least((MOST_VECTORS * sizeof(vf) + tiles - 1) / tiles, LINE);
    for (int64_t index = first, left = leftmost, right; index < end; index++, left = right) {
        if (count == 1 && index + ROW_PANELS <= end) {
            right = panel_start(index + ROW_PANELS, g->panels, g->columns);
            if (right - left == ROW_PANELS * MOST_VECTORS * VL && right <= g->columns) {
                gemm_row(g, *panel->pixels, panel->target, left);
                index += ROW_PANELS - 1;
                continue;
            }
        }
        right = panel_start(index + 1, g->panels, g->columns);
        const int64_t width = right - left;
        panel->weights = g->weights + left * depth + skipped * width;
        panel->column = g->column + left;
        panel->end = g->column + least(right, g->columns);
        /* Fetching stays inside the weights: an address without a page would miss the TLB every time. */
        const float *next = panel->weights;
        if (index + 1 < end)
            next = g->weights + right * depth + skipped * width;
        else if (skipped + steps < depth)
            next = g->weights + leftmost * depth + (skipped + steps) * width;
        else if (right < g->columns)
            next = g->weights + right * depth;
        panel->ahead = (const char *)next;
        panel->ahead_end = (const char *)(next + steps * width);
        gemm_panel(panel, (int)(width / VL), count);
    }
}

static int64_t count_slabs(const Gemm *g, int64_t count, const Target *target) {
    const int64_t depth = g->taps * g->run;
    if (depth <= SLAB_DEPTH || count <= MOST_PIXELS || target->residual == target->out) return 1;
    return least((depth + SLAB_DEPTH - 1) / SLAB_DEPTH, g->taps > 1 ? g->taps : depth);
}

static int gemm(const Gemm *g, const float *const *pixels, int64_t count, const Target *target, int64_t first_panel,
                int64_t end_panel) {
    static const Epilogue nothing = {0};
    if (is_narrow(g->taps * g->run, g->columns)) {
        gemm_narrow(g, pixels, count, target);
        return PATH_DOTS;
    }
    const int64_t first_column = panel_start(first_panel, g->panels, g->columns);
    const int64_t end_column = least(panel_start(end_panel, g->panels, g->columns), g->columns);
    if (g->spare) {
        const int path = gemm_sparse(g, pixels, count, target, first_column, end_column);
        if (path) return path;
    }
    const int64_t slabs = count_slabs(g, count, target);
    int64_t skipped = 0, offset;
    for (int64_t slab = 0; slab < slabs; slab++) {
        Panel panel = {.target = target, .pixels = pixels, .offsets = g->offsets, .taps = g->taps, .run = g->run};
        if (slabs > 1 && g->taps > 1) {
            panel.offsets += g->taps * slab / slabs;
            panel.taps = g->taps * (slab + 1) / slabs - g->taps * slab / slabs;
        } else if (slabs > 1) {
            offset = *g->offsets + skipped;
            panel.offsets = &offset;
            panel.run = g->run * (slab + 1) / slabs - skipped;
        }
        panel.bias = slab ? NULL : g->epilogue->bias;
        panel.epilogue = slab + 1 < slabs ? &nothing : g->epilogue;
        gemm_slab(g, &panel, skipped, count, first_panel, end_panel);
        skipped += panel.taps * panel.run;
    }
    if (has_late_part(g->epilogue))
        finish_stored(g->epilogue, target, 0, count, g->column + first_column, g->column + end_column);
    return 0;
}
