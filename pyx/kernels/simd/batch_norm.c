/* The loops of batch normalisation. A `run` is contiguous floats of one channel, which share a mean, a factor and an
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

const BatchNormKernels TR_TABLE(batch_norm_kernels) = {sum_run, normalize_run, sum_row, normalize_row};
