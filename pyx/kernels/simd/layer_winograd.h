/* Winograd's transforms for 3x3 filters and tiles of 2x2 or 4x4 outputs. Part of layer.c.

   A tile of M x M outputs reads (M + 2) x (M + 2) inputs. Its input and the filter are each transformed to that many
   places, where the convolution is one product for each place; a third transform gives the outputs. Each transform
   is one of lines, done across and then down, on a vector of channels at a time.

   Tiles of 2 take the points 0, 1 and -1. Tiles of 4 take 0, +-1/sqrt(2) and +-sqrt(2), which round far less than +-2.
 */

#define ROOT 1.41421356237309505

/* out = the filter's transform at one place in the tile, for `count` weights of each of the nine taps. */
static void winograd_filter(float *out, const float *taps, int64_t count, int tile, int place) {
    static const double small[4][3] = {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}};
    static const double large[6][3] = {{1, 0, 0},
                                       {-2.0 / 3, -ROOT / 3, -1.0 / 3},
                                       {-2.0 / 3, ROOT / 3, -1.0 / 3},
                                       {1.0 / 6, ROOT / 6, 1.0 / 3},
                                       {1.0 / 6, -ROOT / 6, 1.0 / 3},
                                       {0, 0, 1}};
    const double (*rows)[3] = tile == 2 ? small : large;
    const float *sources[9];
    vf factors[9];
    int terms = 0;
    for (int tap = 0; tap < 9; tap++) {
        double factor = rows[place / (tile + 2)][tap / 3] * rows[place % (tile + 2)][tap % 3];
        if (factor != 0) {
            sources[terms] = taps + tap * count;
            factors[terms] = v_set((float)factor);
            terms++;
        }
    }
    for (int64_t i = 0; i < count; i += VL) {
        const vtail tail = lanes_below(count - i);
        vf sum = v_zero();
        for (int k = 0; k < terms; k++)
            sum = v_fma(factors[k], i + VL <= count ? v_load(sources[k] + i) : v_load_tail(sources[k] + i, tail), sum);
        v_store_tail(out + i, sum, tail);
    }
}

TR_INLINE vf v_plus(vf x, double factor, vf y) { return v_fma(v_set((float)factor), y, x); }

TR_INLINE void spread_line(const int M, const vf *d, vf *t, const int step) {
    if (M == 2) {
        t[0] = v_sub(d[0], d[2]);
        t[step] = v_add(d[1], d[2]);
        t[2 * step] = v_sub(d[2], d[1]);
        t[3 * step] = v_sub(d[3], d[1]);
        return;
    }
    vf even = v_plus(d[4], -2, d[2]), odd = v_plus(d[3], -2, d[1]);
    t[0] = v_plus(v_add(d[0], d[4]), -2.5, d[2]);
    t[step] = v_plus(even, ROOT / 2, odd);
    t[2 * step] = v_plus(even, -ROOT / 2, odd);
    even = v_plus(d[4], -0.5, d[2]);
    odd = v_plus(d[3], -0.5, d[1]);
    t[3 * step] = v_plus(even, ROOT, odd);
    t[4 * step] = v_plus(even, -ROOT, odd);
    t[5 * step] = v_plus(v_add(d[1], d[5]), -2.5, d[3]);
}

TR_INLINE void collect_line(const int M, const vf *t, vf *y, const int step) {
    vf sum = v_add(t[1], t[2]), difference = v_sub(t[1], t[2]);
    if (M == 2) {
        y[0] = v_add(t[0], sum);
        y[step] = v_add(difference, t[3]);
        return;
    }
    vf far_sum = v_add(t[3], t[4]), far_difference = v_sub(t[3], t[4]);
    y[0] = v_add(v_add(t[0], sum), far_sum);
    y[step] = v_plus(v_mul(difference, v_set((float)(ROOT / 2))), ROOT, far_difference);
    y[2 * step] = v_plus(v_add(far_sum, far_sum), 0.5, sum);
    y[3 * step] = v_plus(v_plus(t[5], ROOT / 4, difference), 2 * ROOT, far_difference);
}

TR_INLINE void spread_vector(const int M, const int partial, float *out, int64_t pitch, const float *const *pixels,
                             int64_t channel, vtail tail) {
    const int size = M + 2;
    vf line[6], half[36], whole[6];
    EACH(y, size) {
        EACH(x, size)
            line[x] =
                partial ? v_load_tail(pixels[y * size + x] + channel, tail) : v_load(pixels[y * size + x] + channel);
        spread_line(M, line, half + y, size);
    }
    EACH(x, size) {
        spread_line(M, half + x * size, whole, 1);
        EACH(y, size)
            v_store(out + (y * size + x) * pitch + channel, whole[y]);
    }
}

TR_INLINE void spread_tile(const int M, float *out, int64_t pitch, const float *const *pixels, int64_t channels) {
    int64_t c = 0;
    for (; c + VL <= channels; c += VL)
        spread_vector(M, 0, out, pitch, pixels, c, v_tail(0));
    if (c < channels) spread_vector(M, 1, out, pitch, pixels, c, v_tail(channels - c));
}

/* From a pointer to each pixel of the tile's input, to a row of whole vectors for each place, `pitch` floats apart. */
static void winograd_input(float *out, int64_t pitch, const float *const *pixels, int64_t channels, int tile) {
    if (tile == 2)
        spread_tile(2, out, pitch, pixels, channels);
    else
        spread_tile(4, out, pitch, pixels, channels);
}

TR_INLINE void collect_tile(const int M, const float *sums, int64_t pitch, int64_t channels, const Epilogue *e,
                            const Target *rows, int height, int width) {
    const int size = M + 2;
    for (int64_t c = 0; c < channels; c += VL) {
        vf line[6], half[24], bias = v_load(e->bias + c);
        EACH(x, size) {
            EACH(y, size)
                line[y] = v_load(sums + (y * size + x) * pitch + c);
            collect_line(M, line, half + x, size);
        }
        for (int y = 0; y < height; y++) {
            collect_line(M, half + y * size, line, 1);
            EACH(x, M)
                line[x] = v_add(line[x], bias);
            store_tile(M, 1, line, e, rows + y, 0, width, c, 1, lanes_below(channels - c));
        }
    }
}

/* From the sums at each place to the first `width` pixels of the tile's first `height` rows. */
static void winograd_output(const float *sums, int64_t pitch, int64_t channels, const Epilogue *e, const Target *rows,
                            int height, int width, int tile) {
    if (tile == 2)
        collect_tile(2, sums, pitch, channels, e, rows, height, width);
    else
        collect_tile(4, sums, pitch, channels, e, rows, height, width);
    if (!has_late_part(e)) return;
    for (int y = 0; y < height; y++)
        finish_stored(e, rows + y, 0, width, 0, channels);
}
