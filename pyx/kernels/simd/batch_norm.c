/* The loops of normalisation. A `run` is contiguous floats of one channel, which share a mean, a factor and an
   offset. In a `row`, each float has its own. Long sums are kept in double precision. */
#include "batch_norm.h"

enum { BLOCK = 128 * VL }; /* floats summed in single precision */

TR_INLINE vf add_deviation(vf sum, vf deviation, int squared) {
    return squared ? v_fma(deviation, deviation, sum) : v_add(sum, deviation);
}

TR_INLINE float sum_block(const float *x, int64_t length, vf mean, int squared) {
    vf sums[4] = {v_zero(), v_zero(), v_zero(), v_zero()};
    int64_t i = 0;
    for (; i + 4 * VL <= length; i += 4 * VL) {
        TR_UNROLL
        for (int v = 0; v < 4; v++)
            sums[v] = add_deviation(sums[v], v_sub(v_load(x + i + v * VL), mean), squared);
    }
    for (; i + VL <= length; i += VL)
        sums[0] = add_deviation(sums[0], v_sub(v_load(x + i), mean), squared);
    if (i < length) {
        static const float lanes[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
        const vf deviation = v_sub(v_load_tail(x + i, v_tail(length - i)), mean);
        const vb inside = v_less(v_load(lanes), v_set((float)(length - i)));
        sums[1] = add_deviation(sums[1], v_select(inside, deviation, v_zero()), squared);
    }
    return v_sum_lanes(v_add(v_add(sums[0], sums[1]), v_add(sums[2], sums[3])));
}

static double sum_run(const float *x, int64_t length, float mean, int squared) {
    double sum = 0;
    for (int64_t i = 0; i < length; i += BLOCK) {
        const int64_t count = length - i < BLOCK ? length - i : BLOCK;
        sum += squared ? sum_block(x + i, count, v_set(mean), 1) : sum_block(x + i, count, v_set(mean), 0);
    }
    return sum;
}

TR_INLINE vf normalize(vf x, vf mean, vf factor, vf offset) { return v_fma(v_sub(x, mean), factor, offset); }

static void normalize_run(float *y, const float *x, int64_t length, float mean, float factor, float offset) {
    const vf means = v_set(mean), factors = v_set(factor), offsets = v_set(offset);
    int64_t i = 0;
    for (; i + VL <= length; i += VL)
        v_store(y + i, normalize(v_load(x + i), means, factors, offsets));
    if (i < length) {
        const vtail tail = v_tail(length - i);
        v_store_tail(y + i, normalize(v_load_tail(x + i, tail), means, factors, offsets), tail);
    }
}

static void sum_row(double *__restrict sums, const float *x, int64_t length, const float *mean, int squared) {
    if (squared)
        for (int64_t i = 0; i < length; i++)
            sums[i] += (x[i] - mean[i]) * (x[i] - mean[i]);
    else
        for (int64_t i = 0; i < length; i++)
            sums[i] += x[i] - mean[i];
}

static void normalize_row(float *y, const float *x, int64_t length, const float *mean, const float *factor,
                          const float *offset) {
    int64_t i = 0;
    for (; i + VL <= length; i += VL)
        v_store(y + i, normalize(v_load(x + i), v_load(mean + i), v_load(factor + i), v_load(offset + i)));
    if (i < length) {
        const vtail tail = v_tail(length - i);
        const vf means = v_load_tail(mean + i, tail), factors = v_load_tail(factor + i, tail);
        v_store_tail(y + i, normalize(v_load_tail(x + i, tail), means, factors, v_load_tail(offset + i, tail)), tail);
    }
}

/* A run whose floats each have their own gain and offset. */
static void normalize_with_gains(float *y, const float *x, int64_t length, float mean, float factor, const float *gain,
                                 const float *offset) {
    const vf means = v_set(mean), factors = v_set(factor);
    int64_t i = 0;
    for (; i + VL <= length; i += VL)
        v_store(y + i, normalize(v_load(x + i), means, v_mul(factors, v_load(gain + i)), v_load(offset + i)));
    if (i < length) {
        const vtail tail = v_tail(length - i);
        const vf gains = v_mul(factors, v_load_tail(gain + i, tail));
        v_store_tail(y + i, normalize(v_load_tail(x + i, tail), means, gains, v_load_tail(offset + i, tail)), tail);
    }
}

/* The floats [at, end), in pieces that have one gain, or one turn of the gains. */
static void scale_and_shift(const Standardization *s, float *y, const float *x, int64_t at, int64_t end, float mean,
                            float factor) {
    if (s->count == 1) {
        normalize_run(y + at, x + at, end - at, mean, factor * s->gains[0], s->offsets[0]);
        return;
    }
    while (at < end) {
        const int64_t i = (s->run == 1 ? at : at / s->run) % s->count;
        const int64_t piece = s->run == 1 ? s->count - i : s->run - at % s->run;
        const int64_t length = piece < end - at ? piece : end - at;
        if (s->run == 1)
            normalize_with_gains(y + at, x + at, length, mean, factor, s->gains + i, s->offsets + i);
        else
            normalize_run(y + at, x + at, length, mean, factor * s->gains[i], s->offsets[i]);
        at += length;
    }
}

/* Short rows take each pass together, since one row's passes wait for each other. */
static void standardize_rows(const Standardization *s, float *y, const float *x, int64_t length, int64_t first,
                             int64_t end) {
    enum { TOGETHER = 4 };
    const int64_t together = length <= 1024 ? TOGETHER : 1;
    for (; first < end; first += together) {
        const int64_t rows = end - first < together ? end - first : together, at = first * length;
        float means[TOGETHER] = {0}, factors[TOGETHER];
        for (int64_t r = 0; r < rows && s->centres_squares; r++)
            means[r] = (float)(sum_run(x + at + r * length, length, 0, 0) / (double)length);
        for (int64_t r = 0; r < rows; r++) {
            const float variance = (float)sum_run(x + at + r * length, length, means[r], 1) / (float)length;
            factors[r] = 1 / sqrtf(variance + s->epsilon);
        }
        for (int64_t r = 0; r < rows; r++)
            scale_and_shift(s, y, x, at + r * length, at + (r + 1) * length, s->centres_result ? means[r] : 0,
                            factors[r]);
    }
}

/* `vectors` whole vectors of columns, or one partial vector if that is 0. */
TR_INLINE void sum_strip(int vectors, vtail tail, float *sums, const float *x, int64_t rows, int64_t step,
                         const float *mean, int squared) {
    vf totals[4] = {v_zero(), v_zero(), v_zero(), v_zero()};
    for (int64_t r = 0; r < rows; r++) {
        const float *row = x + r * step;
        if (!vectors)
            totals[0] = add_deviation(totals[0], v_sub(v_load_tail(row, tail), v_load_tail(mean, tail)), squared);
        TR_UNROLL
        for (int v = 0; v < vectors; v++)
            totals[v] = add_deviation(totals[v], v_sub(v_load(row + v * VL), v_load(mean + v * VL)), squared);
    }
    if (!vectors) v_store_tail(sums, totals[0], tail);
    TR_UNROLL
    for (int v = 0; v < vectors; v++)
        v_store(sums + v * VL, totals[v]);
}

static void sum_columns(float *sums, const float *x, int64_t rows, int64_t length, const float *mean, int squared) {
    int64_t i = 0;
    for (; i + 4 * VL <= length; i += 4 * VL)
        sum_strip(4, v_tail(0), sums + i, x + i, rows, length, mean + i, squared);
    for (; i < length; i += VL)
        sum_strip(0, v_tail(length - i < VL ? length - i : VL), sums + i, x + i, rows, length, mean + i, squared);
}

const BatchNormKernels TR_TABLE(batch_norm_kernels) = {
    sum_run, normalize_run, sum_row, normalize_row, standardize_rows, sum_columns,
};
