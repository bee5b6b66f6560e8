/* A run of equal ids is folded in registers, a strip of columns at a time, so the target is read and written once. */
#include "fold.h"

enum { WEIGHTED = -1, AHEAD = 8, LONGEST_RUN = 64 };

TR_INLINE vf combine(int mode, vf total, vf x, vf weight) {
    switch (mode) {
    case WEIGHTED: return v_fma(x, weight, total);
    case FOLD_ADD: return v_add(total, x);
    case FOLD_SUBTRACT: return v_sub(total, x);
    case FOLD_MULTIPLY: return v_mul(total, x);
    case FOLD_DIVIDE: return v_div(total, x);
    case FOLD_MIN: return v_select(v_less(x, total), x, total);
    case FOLD_MAX: return v_select(v_greater(x, total), x, total);
    case FOLD_MIN_OR_NAN: return v_minimum(total, x);
    default: return v_maximum(total, x);
    }
}

TR_INLINE void fold_run(int mode, float *target, int64_t width, const float **rows, const float *weights, int count) {
    int64_t j = 0;
    for (; j + 4 * VL <= width; j += 4 * VL) {
        float *t = target + j;
        vf a = v_load(t), b = v_load(t + VL), c = v_load(t + 2 * VL), d = v_load(t + 3 * VL);
        for (int i = 0; i < count; i++) {
            vf weight = mode == WEIGHTED ? v_set(weights[i]) : v_zero();
            a = combine(mode, a, v_load(rows[i] + j), weight);
            b = combine(mode, b, v_load(rows[i] + j + VL), weight);
            c = combine(mode, c, v_load(rows[i] + j + 2 * VL), weight);
            d = combine(mode, d, v_load(rows[i] + j + 3 * VL), weight);
        }
        v_store(t, a);
        v_store(t + VL, b);
        v_store(t + 2 * VL, c);
        v_store(t + 3 * VL, d);
    }
    for (; j < width; j += VL) {
        vtail tail = v_tail(width - j < VL ? width - j : VL);
        vf a = v_load_tail(target + j, tail);
        for (int i = 0; i < count; i++)
            a = combine(mode, a, v_load_tail(rows[i] + j, tail), mode == WEIGHTED ? v_set(weights[i]) : v_zero());
        v_store_tail(target + j, a, tail);
    }
}

#define CASE(mode)                                                                                                     \
    case mode: fold_run(mode, target, job.width, rows, weights, count); break

static void fold_floats(const Fold *given, int64_t begin, int64_t end) {
    const Fold job = *given;
    const float *rows[LONGEST_RUN];
    for (int count; begin < end; begin += count) {
        int64_t id = job.ids[begin];
        for (count = 0; count < LONGEST_RUN && begin + count < end && job.ids[begin + count] == id; count++)
            rows[count] = (const float *)job.source + (job.rows ? job.rows[begin + count] : begin + count) * job.step;
        if (id < 0) continue;
        if (begin + AHEAD < end && job.ids[begin + AHEAD] >= 0)
            v_prefetch((float *)job.target + job.ids[begin + AHEAD] * job.width);
        float *target = (float *)job.target + id * job.width;
        const float *weights = job.weights ? (const float *)job.weights + begin : NULL;
        switch (weights ? WEIGHTED : job.mode) {
            CASE(WEIGHTED);
            CASE(FOLD_ADD);
            CASE(FOLD_SUBTRACT);
            CASE(FOLD_MULTIPLY);
            CASE(FOLD_DIVIDE);
            CASE(FOLD_MIN);
            CASE(FOLD_MAX);
            CASE(FOLD_MIN_OR_NAN);
            CASE(FOLD_MAX_OR_NAN);
        }
    }
}

const FoldKernels TR_TABLE(fold_kernels) = {.floats = fold_floats};
