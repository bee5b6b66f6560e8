/* The GEMM of a layer with too few outputs to fill a vector: dot products along the depth. Part of layer.c.

   Its weights are one row for each output, and count as one panel. A vector holds neighbouring steps of the depth, so
   each pair of a pixel and an output has a vector of partial sums, whose lanes are added up at the end. */

enum { DOT_COLUMNS = VREGS == 32 ? 4 : 3, DOT_SUMS = VREGS == 32 ? 16 : 12, DOT_PIXELS = 8, SUM_COST = 8 };

TR_INLINE int is_narrow(int64_t depth, int64_t columns) {
    return 2 * columns <= VL && columns * (depth / VL + SUM_COST) < depth * 3 / 4;
}

static void pack_narrow(float *packed, const float *source, int64_t depth, int64_t columns, int64_t k_stride,
                        int64_t n_stride, const float *scales) {
    for (int64_t n = 0; n < columns; n++) {
        for (int64_t k = 0; k < depth; k++) {
            float weight = source[k * k_stride + n * n_stride];
            *packed++ = scales ? weight * scales[n] : weight;
        }
    }
}

static void unpack_narrow(const float *packed, float *out, int64_t depth, int64_t columns, int64_t k_stride) {
    for (int64_t n = 0; n < columns; n++)
        for (int64_t k = 0; k < depth; k++)
            out[k * k_stride + n] = *packed++;
}

#define DOT_STEP(load)                                                                                                 \
    {                                                                                                                  \
        vf weights[DOT_COLUMNS];                                                                                       \
        EACH(n, N)                                                                                                     \
            weights[n] = load(w + n * depth + k);                                                                      \
        EACH(m, MR) {                                                                                                  \
            vf x = load(rows[m] + offset + k);                                                                         \
            EACH(n, N)                                                                                                 \
                sums[m * N + n] = v_fma(x, weights[n], sums[m * N + n]);                                               \
        }                                                                                                              \
    }
#define LOAD_REST(address) v_load_tail(address, tail)

/* Pixels past `count` repeat the last one. `out` has rows of VL floats. */
TR_INLINE void dot_tile(const int MR, const int N, const Gemm *g, const float *const *pixels, int64_t count,
                        const float *w, const float *bias, float *out) {
    const int64_t depth = g->taps * g->run, whole = g->run / VL * VL;
    const vtail tail = v_tail(g->run - whole);
    const float *rows[DOT_PIXELS];
    vf sums[DOT_SUMS];
    EACH(m, MR)
        rows[m] = pixels[least(m, count - 1)];
    EACH(i, MR * N)
        sums[i] = v_zero();
    for (int64_t tap = 0; tap < g->taps; tap++, w += g->run) {
        int64_t k = 0, offset = g->offsets[tap];
        for (; k < whole; k += VL)
            DOT_STEP(v_load)
        if (k < g->run) DOT_STEP(LOAD_REST)
    }
    EACH(m, MR)
        EACH(n, N)
            out[m * VL + n] = v_sum_lanes(sums[m * N + n]) + bias[n];
}

static void gemm_narrow(const Gemm *g, const float *const *pixels, int64_t count, const Target *target) {
    float sums[DOT_PIXELS * VL] = {0};
    for (int64_t first = 0; first < count; first += DOT_PIXELS) {
        const int left = (int)least(count - first, DOT_PIXELS);
        for (int64_t n = 0; n < g->columns; n += DOT_COLUMNS) {
            const float *w = g->weights + n * g->taps * g->run, *bias = g->epilogue->bias + g->column + n;
            const int64_t width = least(g->columns - n, DOT_COLUMNS);
            if (width == 1) {
                dot_tile(DOT_PIXELS, 1, g, pixels + first, left, w, bias, sums + n);
                continue;
            }
            for (int m = 0; m < left; m += 4) {
                if (width == 2)
                    dot_tile(4, 2, g, pixels + first + m, left - m, w, bias, sums + m * VL + n);
                else if (width == 3)
                    dot_tile(4, 3, g, pixels + first + m, left - m, w, bias, sums + m * VL + n);
                else
                    dot_tile(4, DOT_COLUMNS, g, pixels + first + m, left - m, w, bias, sums + m * VL + n);
            }
        }
        finish_sums(g->epilogue, sums, VL, target, first, left, g->column, g->column + g->columns);
    }
}
