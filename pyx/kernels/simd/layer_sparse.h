/* Products that skip zeros: those of the input, as after a ReLU, or those of pruned weights. Part of layer.c.

   Both add up rows of a block that lies in the L1 cache, each times a number that is not zero. That takes a load for
   every multiply, but only one register for each sum. The sums have the plain GEMM's order, and so its results.

   Zero times an infinity or a NaN is NaN. So zeros are skipped only where the other operand is finite: the weights are
   looked at when they are packed, and the input of pruned weights before each product. */

/* A column's first weight in the panels of layer_gemm.h, and the floats from each of its weights to the next. */
static const float *find_column(const float *packed, int64_t depth, int64_t columns, int64_t panels, int64_t column,
                                int64_t *step) {
    const int64_t vectors = (columns + VL - 1) / VL, narrow = vectors / panels, wider = vectors % panels;
    const int64_t vector = column / VL, edge = wider * (narrow + 1);
    const int64_t width = narrow + (vector < edge);
    const int64_t begin = vector < edge ? vector - vector % width : vector - (vector - edge) % width;
    *step = width * VL;
    return packed + begin * VL * depth + column - begin * VL;
}

#if defined(TR_BUILD_AVX2) || defined(TR_BUILD_AVX512)

enum { WIDEST = 12, BLOCK = 512 / VL, BLOCK_ROW = WIDEST * VL, STRIP = 256, SAMPLES = 8 };
/* In 64ths, the densities up to which skipping pays. Wide vectors are harder to load at the rate of the multiplies. */
enum { INPUT_DENSITY = VL == 8 ? 39 : 26, WEIGHT_DENSITY = VL == 8 ? 30 : 22 };

TR_INLINE uint64_t nonzero_bits(const float *values, int64_t count) {
    uint64_t bits = 0;
    if (count == BLOCK) {
        EACH(i, BLOCK / VL)
            bits |= (uint64_t)v_nonzero_bits(v_load(values + i * VL)) << i * VL;
    } else {
        for (int i = 0; i < count; i += VL)
            bits |= (uint64_t)v_nonzero_bits(v_load_tail(values + i, lanes_below(count - i))) << i;
    }
    return bits;
}

/* For each of `count` rows of sums. A row's numbers are `step` apart from numbers[row] + offset. */
typedef struct {
    float *sums;
    const float *block, *const *numbers;
    const uint64_t *bits; /* or NULL, to look at the numbers, of which there are `depth` side by side */
    int64_t count, offset, step, depth;
} Additions;

TR_INLINE void add_rows(const int NV, const Additions *job) {
    const int64_t step = job->step;
    float *out = job->sums;
    uint64_t next = job->bits ? *job->bits : nonzero_bits(*job->numbers + job->offset, job->depth);
    for (int64_t row = 0; row < job->count; row++, out += NV * VL) {
        const float *numbers = job->numbers[row] + job->offset;
        uint64_t bits = next;
        vf sums[WIDEST];
        if (row + 1 < job->count)
            next = job->bits ? job->bits[row + 1] : nonzero_bits(job->numbers[row + 1] + job->offset, job->depth);
        if (!job->bits && row + 3 < job->count) {
            EACH(i, BLOCK / 16)
                v_prefetch(job->numbers[row + 3] + job->offset + 16 * i);
        }
        EACH(v, NV)
            sums[v] = v_load(out + v * VL);
        for (; bits; bits &= bits - 1) {
            const int64_t k = lowest_bit(bits);
            const float *from = job->block + k * (NV * VL);
            const vf factor = v_set(numbers[k * step]);
            EACH(v, NV)
                sums[v] = v_fma(factor, v_load(from + v * VL), sums[v]);
        }
        EACH(v, NV)
            v_store(out + v * VL, sums[v]);
    }
}

#define ADDER(NV)                                                                                                      \
    static void add_rows_##NV(const Additions *job) { add_rows(NV, job); }
#define ADDER_NAME(NV) add_rows_##NV,
#define WIDTHS(X)                                                                                                      \
    X(1)                                                                                                               \
    X(2)                                                                                                               \
    X(3)                                                                                                               \
    X(4)                                                                                                               \
    X(5)                                                                                                               \
    X(6)                                                                                                               \
    X(7)                                                                                                               \
    X(8)                                                                                                               \
    X(9)                                                                                                               \
    X(10)                                                                                                              \
    X(11)                                                                                                              \
    X(12)
WIDTHS(ADDER)
static void (*const adders[WIDEST])(const Additions *) = {WIDTHS(ADDER_NAME)};

static int64_t spare_floats(int64_t depth, int64_t columns) {
    if (depth < 32 || columns < 24 || is_narrow(depth, columns)) return 0;
    return (BLOCK + STRIP + 4) * BLOCK_ROW;
}

TR_INLINE const float *find_weights(const Gemm *g, int64_t column, int64_t *step) {
    return find_column(g->weights, g->run, g->columns, g->panels, column, step);
}

static int has_sparse_input(const Gemm *g, const float *const *pixels, int64_t count) {
    int64_t found = 0;
    for (int64_t i = 0; i < SAMPLES; i++)
        for (int64_t k = 0; k < g->run; k += BLOCK)
            found += count_bits(
                nonzero_bits(pixels[(2 * i + 1) * count / (2 * SAMPLES)] + *g->offsets + k, least(g->run - k, BLOCK)));
    return 64 * found < INPUT_DENSITY * SAMPLES * g->run;
}

static int has_finite_input(const Gemm *g, const float *const *pixels, int64_t count) {
    /* Pixels that lie side by side, as most do, are one long run. */
    for (int64_t first = 0, end; first < count; first = end) {
        end = first + 1;
        while (end < count && pixels[end] == pixels[end - 1] + g->run)
            end++;
        if (!all_finite(pixels[first] + *g->offsets, (end - first) * g->run)) return 0;
    }
    return 1;
}

/* The output's vectors [first, first + width), for `count` pixels from `pixel` on. The block holds weights. */
static void skip_inputs(const Gemm *g, const float *const *pixels, int64_t pixel, int64_t count, const Target *target,
                        int64_t first, int width) {
    float *block = g->spare, *sums = block + BLOCK * BLOCK_ROW;
    const float *weights[WIDEST];
    int64_t steps[WIDEST];
    for (int v = 0; v < width; v++)
        weights[v] = find_weights(g, (first + v) * VL, steps + v);
    for (int64_t m = 0; m < count; m++)
        for (int v = 0; v < width; v++)
            v_store(sums + (m * width + v) * VL, v_load(g->epilogue->bias + (first + v) * VL));
    for (int64_t k = 0; k < g->run; k += BLOCK) {
        const Additions job = {sums, block, pixels + pixel, NULL, count, *g->offsets + k, 1, least(g->run - k, BLOCK)};
        for (int64_t row = 0; row < job.depth; row++) {
            for (int v = 0; v < width; v++) {
                const float *from = weights[v] + (k + row) * steps[v];
                if (k + row + BLOCK < g->run) v_prefetch_far(from + BLOCK * steps[v]);
                v_store(block + (row * width + v) * VL, v_load(from));
            }
        }
        adders[width - 1](&job);
    }
    finish_sums(g->epilogue, sums, width * VL, target, pixel, count, first * VL,
                least((first + width) * VL, g->columns));
}

/* Writes four rows of four floats as four columns. */
TR_INLINE void transpose_four(float *out, int64_t pitch, const float *a, const float *b, const float *c,
                              const float *d) {
    __m128 w = _mm_loadu_ps(a), x = _mm_loadu_ps(b), y = _mm_loadu_ps(c), z = _mm_loadu_ps(d);
    _MM_TRANSPOSE4_PS(w, x, y, z);
    _mm_storeu_ps(out, w);
    _mm_storeu_ps(out + pitch, x);
    _mm_storeu_ps(out + 2 * pitch, y);
    _mm_storeu_ps(out + 3 * pitch, z);
}

/* The columns [begin, end), for `count` pixels from `pixel` on. The block holds the input, with pixels across. */
static void skip_weights(const Gemm *g, const float *const *pixels, int64_t pixel, int64_t count, const Target *target,
                         int64_t begin, int64_t end) {
    const int64_t width = (count + VL - 1) / VL, pitch = width * VL, columns = end - begin;
    float *block = g->spare, *sums = block + BLOCK * BLOCK_ROW;
    const float *weights[STRIP], *rows[BLOCK_ROW];
    int64_t steps[STRIP / VL];
    for (int64_t m = 0; m < pitch; m++)
        rows[m] = pixels[pixel + least(m, count - 1)] + *g->offsets;
    for (int64_t n = 0; n < (columns + 3) / 4 * 4; n++) {
        weights[n] = n % VL ? weights[n - 1] + 1 : find_weights(g, begin + n, steps + n / VL);
        for (int64_t m = 0; m < pitch; m += VL)
            v_store(sums + n * pitch + m, v_set(g->epilogue->bias[begin + n]));
    }
    for (int64_t k = 0; k < g->run; k += BLOCK) {
        const int64_t depth = least(g->run - k, BLOCK);
        for (int64_t m = 0; m < pitch; m += 4) {
            int64_t i = 0;
            for (; i + 4 <= depth; i += 4)
                transpose_four(block + i * pitch + m, pitch, rows[m] + k + i, rows[m + 1] + k + i, rows[m + 2] + k + i,
                               rows[m + 3] + k + i);
            for (; i < depth; i++) {
                EACH(j, 4)
                    block[i * pitch + m + j] = rows[m + j][k + i];
            }
        }
        for (int64_t n = 0; n < columns; n += VL) {
            const int64_t step = steps[n / VL];
            const uint64_t *bits = g->nonzero + k / BLOCK * g->columns + begin + n;
            const Additions job = {sums + n * pitch,       block,    weights + n, bits,
                                   least(columns - n, VL), k * step, step,        depth};
            if (n + VL < columns) {
                for (int64_t i = 0; i < depth; i++)
                    v_prefetch(weights[n + VL] + (k + i) * steps[n / VL + 1]);
            }
            adders[width - 1](&job);
        }
    }
    for (int64_t m = 0; m < count; m += 8) { /* the block now takes eight pixels' sums at a time */
        for (int64_t n = 0; n < columns; n += 4) {
            const float *from = sums + n * pitch + m;
            EACH(j, 2)
                transpose_four(block + 4 * j * STRIP + n, STRIP, from + 4 * j, from + 4 * j + pitch,
                               from + 4 * j + 2 * pitch, from + 4 * j + 3 * pitch);
        }
        finish_sums(g->epilogue, block, STRIP, target, pixel + m, least(count - m, 8), begin, end);
    }
}

/* The start of part i of `parts` nearly equal ones, in whole units. */
TR_INLINE int64_t cut(int64_t total, int64_t unit, int64_t i, int64_t parts) {
    return least((total + unit - 1) / unit * i / parts * unit, total);
}

/* Does the columns [begin, end), and gives the PATH. Gives 0 to leave them to the plain GEMM. */
static int gemm_sparse(const Gemm *g, const float *const *pixels, int64_t count, const Target *target, int64_t begin,
                       int64_t end) {
    const int64_t columns = end - begin;
    if (g->nonzero && count > 3 * VL && has_finite_input(g, pixels, count)) {
        const int64_t bands = (count + BLOCK_ROW - 1) / BLOCK_ROW, strips = (columns + STRIP - 1) / STRIP;
        for (int64_t band = 0; band < bands; band++) {
            const int64_t pixel = cut(count, VL, band, bands), stop = cut(count, VL, band + 1, bands);
            for (int64_t i = 0; i < strips; i++)
                skip_weights(g, pixels, pixel, stop - pixel, target, begin + cut(columns, VL, i, strips),
                             begin + cut(columns, VL, i + 1, strips));
        }
        return PATH_PRUNED;
    }
    if (columns < 8 * VL || count < 32 || g->run < 64 || !has_sparse_input(g, pixels, count)) return 0;
    const int64_t bands = (count + STRIP - 1) / STRIP, strips = (columns + BLOCK_ROW - 1) / BLOCK_ROW;
    for (int64_t band = 0; band < bands; band++) {
        const int64_t pixel = cut(count, 1, band, bands), stop = cut(count, 1, band + 1, bands);
        for (int64_t i = 0; i < strips; i++) {
            const int64_t first = cut(columns, VL, i, strips);
            const int64_t width = (cut(columns, VL, i + 1, strips) - first + VL - 1) / VL;
            skip_inputs(g, pixels, pixel, stop - pixel, target, (begin + first) / VL, (int)width);
        }
    }
    return PATH_ZERO_INPUTS;
}

/* Looks at packed weights. Gives -1 if one is not finite, so that zero times it matters, and 1 if few are not zero:
   then `nonzero` has a word for each block of the depth and each column. */
static int survey_weights(const Gemm *g, uint64_t *nonzero) {
    const int64_t floats = (g->columns + VL - 1) / VL * VL * g->run;
    int64_t found = 0, step;
    vf spoilt = v_zero();
    for (int64_t i = 0; i < floats; i += VL) {
        vf weights = v_load(g->weights + i);
        spoilt = v_spoil(spoilt, weights);
        found += count_bits(v_nonzero_bits(weights));
    }
    if (v_nonzero_bits(spoilt)) return -1;
    if (64 * found >= WEIGHT_DENSITY * g->columns * g->run) return 0;
    if (!nonzero) return 1;
    for (int64_t n = 0; n < g->columns; n += VL) {
        const float *weights = find_weights(g, n, &step);
        for (int64_t k = 0; k < g->run; k++)
            for (uint64_t bits = v_nonzero_bits(v_load(weights + k * step)); bits; bits &= bits - 1)
                nonzero[k / BLOCK * g->columns + n + lowest_bit(bits)] |= (uint64_t)1 << k % BLOCK;
    }
    return 1;
}

#else /* elsewhere, loads are too few for it to pay */

static int64_t spare_floats(int64_t depth, int64_t columns) {
    (void)depth;
    (void)columns;
    return 0;
}
static int survey_weights(const Gemm *g, uint64_t *nonzero) {
    (void)g;
    (void)nonzero;
    return -1;
}
#define gemm_sparse(g, pixels, count, target, begin, end) ((void)(end), 0)

#endif
