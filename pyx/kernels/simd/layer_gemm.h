/* The indirect GEMM: tiles of MR pixels by NV vectors of output channels. Part of layer.c. */

#if VREGS == 32
enum { MOST_VECTORS = 4, MOST_SUMS = 24 };
#else
enum { MOST_VECTORS = 3, MOST_SUMS = 12 };
#endif
enum { MOST_PIXELS = 12, LINE = 16, PANEL_FLOATS = 96 << 10 };

static int64_t count_panels(int64_t depth, int64_t columns) {
    int64_t vectors = (columns + VL - 1) / VL;
    int64_t widest = depth * MOST_VECTORS * VL > PANEL_FLOATS ? 2 : MOST_VECTORS; /* a panel stays in the L2 cache */
    return (vectors + widest - 1) / widest;
}

/* Panels differ in width by one vector at most. */
TR_INLINE int64_t panel_start(int64_t panel, int64_t panels, int64_t columns) {
    int64_t vectors = (columns + VL - 1) / VL;
    return (panel == 0 ? 0 : panel == panels ? vectors : (vectors * panel + panels - 1) / panels) * VL;
}

static void pack(float *packed, const float *source, int64_t depth, int64_t columns, int64_t k_stride, int64_t n_stride,
                 const float *scales, int64_t panels) {
    enum { STRIP = 16 }; /* rows of the source that are read side by side */
    for (int64_t strip = 0; strip < depth; strip += STRIP) {
        for (int64_t panel = 0, begin = 0, end; panel < panels; panel++, begin = end) {
            end = panel_start(panel + 1, panels, columns);
            for (int64_t n = begin; n < end; n += VL) {
                int64_t lanes = least(columns - n, VL);
                vf scale = scales ? v_load_tail(scales + n, v_tail(lanes)) : v_set(1.0f);
                for (int64_t k = strip; k < least(strip + STRIP, depth); k++) {
                    const float *from = source + k * k_stride + n * n_stride;
                    float gathered[VL];
                    if (n_stride != 1) {
                        for (int64_t lane = 0; lane < lanes; lane++) gathered[lane] = from[lane * n_stride];
                        from = gathered;
                    }
                    vf weights = v_load_tail(from, v_tail(lanes));
                    v_store(packed + begin * depth + k * (end - begin) + n - begin, scales ? v_mul(weights, scale) : weights);
                }
            }
        }
    }
}

typedef struct {
    const Gemm *gemm;
    const Target *target;
    const float *const *pixels;
    const float *weights;
    const float *ahead; /* weights that a later panel needs, fetched a line for each step of this tile */
    int64_t column, end;
} Panel;

TR_INLINE void gemm_tile(const int MR, const int NV, const Panel *panel, int64_t first) {
    const Gemm *g = panel->gemm;
    const float *pixels[MOST_PIXELS], *w = panel->weights, *ahead = panel->ahead;
    vf sums[MOST_SUMS];
    EACH(m, MR) pixels[m] = panel->pixels[first + m];
    EACH(v, NV) {
        vf bias = v_load(g->epilogue->bias + panel->column + v * VL);
        EACH(m, MR) sums[m * NV + v] = bias;
    }
    for (int64_t tap = 0; tap < g->taps; tap++) {
        int64_t k = g->offsets[tap], end = k + g->run;
        do {
            vf weights[MOST_VECTORS];
            EACH(v, NV) weights[v] = v_load(w + v * VL);
            w += NV * VL;
            if (NV > 2) v_prefetch_far(ahead), ahead += LINE;
            EACH(m, MR) {
                vf x = v_set(pixels[m][k]);
                EACH(v, NV) sums[m * NV + v] = v_fma(x, weights[v], sums[m * NV + v]);
            }
        } while (++k != end);
    }
    vtail tail = v_tail(panel->end - panel->column - (NV - 1) * VL);
    store_tile(MR, NV, sums, g->epilogue, panel->target, first, MR, panel->column, 1, tail);
}

#define TILE(MR, NV)                                                     \
    static void gemm_##MR##x##NV(const Panel *panel, int64_t first) {    \
        if (MR * NV <= MOST_SUMS && NV <= MOST_VECTORS) gemm_tile(MR, NV, panel, first); \
    }
#define NAME(MR, NV) gemm_##MR##x##NV,
#define HEIGHTS(X, NV) X(1, NV) X(2, NV) X(3, NV) X(4, NV) X(5, NV) X(6, NV) X(7, NV) X(8, NV) X(9, NV) X(10, NV) X(11, NV) X(12, NV)
HEIGHTS(TILE, 1) HEIGHTS(TILE, 2) HEIGHTS(TILE, 3) HEIGHTS(TILE, 4)
static void (*const gemm_tiles[4][MOST_PIXELS])(const Panel *, int64_t) = {
    {HEIGHTS(NAME, 1)}, {HEIGHTS(NAME, 2)}, {HEIGHTS(NAME, 3)}, {HEIGHTS(NAME, 4)}};

static void gemm(const Gemm *g, const float *const *pixels, int64_t count, const Target *target, int64_t first_panel,
                 int64_t end_panel) {
    const int64_t depth = g->taps * g->run;
    const int late = has_late_part(g->epilogue);
    int64_t begin = panel_start(first_panel, g->panels, g->columns), end;
    for (int64_t index = first_panel; index < end_panel; index++, begin = end) {
        end = panel_start(index + 1, g->panels, g->columns);
        const float *next = g->weights + end * depth;
        Panel panel = {g, target, pixels, g->weights + begin * depth, next, g->column + begin, g->column + least(end, g->columns)};
        int vectors = (int)((end - begin) / VL), tallest = (int)least(MOST_SUMS / vectors, MOST_PIXELS);
        for (int64_t first = 0, height; first < count; first += height) {
            int64_t left = count - first; /* the last two tiles share what is left, since a low tile is slow */
            height = left <= tallest ? left : left < 2 * tallest ? (left + 1) / 2 : tallest;
            gemm_tiles[vectors - 1][height - 1](&panel, first);
            if (late) finish_stored(g->epilogue, target, first, height, panel.column, panel.end);
            if (panel.ahead + depth * LINE < next + (end - begin) * depth) panel.ahead += depth * LINE;
        }
    }
}
