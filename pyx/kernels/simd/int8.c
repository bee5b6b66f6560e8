#include "int8.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#define EACH(i, count) TR_UNROLL for (int i = 0; i < (count); i++)

#include "int8_vec.h"

#include "int8_features.h"
#include "int8_tiles.h"
#if defined(HAS_AMX)
#include "int8_amx.h"
#endif

/* The bounds of some values and zero. `spoilt` stays zero for as long as all of them are finite. */
typedef struct {
    vf low, high, spoilt;
} Range;

TR_INLINE Range no_range(void) { return (Range){v_zero(), v_zero(), v_zero()}; }

TR_INLINE Range widened(Range range, vf x) {
    return (Range){v_min(x, range.low), v_max(x, range.high), v_fma(x, v_zero(), range.spoilt)};
}

static Int8Scale find_scale(const float *values, int64_t depth) {
    enum { RANGES = 4 };
    Range ranges[RANGES];
    EACH(i, RANGES)
        ranges[i] = no_range();
    int64_t k = 0;
    for (; k + RANGES * VL <= depth; k += RANGES * VL) {
        EACH(i, RANGES)
            ranges[i] = widened(ranges[i], v_load(values + k + i * VL));
    }
    Range all = no_range();
    EACH(i, RANGES)
        all = (Range){v_min(all.low, ranges[i].low), v_max(all.high, ranges[i].high),
                      v_add(all.spoilt, ranges[i].spoilt)};
    for (; k < depth; k += VL)
        all = widened(all, v_load_tail(values + k, v_tail(depth - k < VL ? depth - k : VL)));
    if (v_sum_lanes(all.spoilt) != 0) return (Int8Scale){NAN, 0, 0};
    const double below = v_max_lanes(v_neg(all.low)), above = v_max_lanes(all.high);
    const float exact = (float)((below + above) * (1.0 / 255)), step = exact < FLT_MIN ? FLT_MIN : exact;
    return (Int8Scale){step, (int16_t)((int)((float)below / step + 0.5f) - 128), 0};
}

static Int8Scale quantize(int8_t *codes, const float *values, int64_t depth) {
    enum { FLOATS_AHEAD = 512 }; /* of the next row */
    const Int8Scale scale = find_scale(values, depth);
    if (scale.step != scale.step) return scale;
    const vf factor = v_set(1 / scale.step);
    int64_t k = 0;
    for (; k + VL <= depth; k += VL) {
        if (VL > 4) v_prefetch_far(values + k + FLOATS_AHEAD + depth);
        v_store_codes(codes + k, v_mul(v_load(values + k), factor), scale.zero);
    }
    if (k < depth) v_store_codes(codes + k, v_mul(v_load_tail(values + k, v_tail(depth - k)), factor), scale.zero);
    return scale;
}

/* Whether the mean code is this near to zero. Zeros are exact, and do not count. */
static int is_coarse(const int8_t *codes, int zero, const float *values, int64_t depth) {
    enum { LEAST_MEAN = 6 };
    const uint8_t origin = (uint8_t)(zero + 128);
    int total = 0, nonzero = 0;
    for (int64_t k = 0; k < depth; k++)
        total += abs((uint8_t)(codes[k] ^ 128) - origin);
    if (total >= LEAST_MEAN * depth) return 0;
    for (int64_t k = 0; k < depth; k++)
        nonzero += values[k] != 0;
    return total < LEAST_MEAN * nonzero;
}

static int refine(int8_t *codes, Int8Scale *scale, const float *values, int64_t depth) {
    enum { FINER = 254 }; /* a remainder is at most half a step */
    if (scale->step != scale->step || !is_coarse(codes, scale->zero, values, depth)) return 0;
    const vf factor = v_set(1 / scale->step);
    const vf low = v_set((float)(-128 - scale->zero)), high = v_set((float)(127 - scale->zero));
    for (int64_t k = 0; k < depth; k += VL) {
        const vf x = v_mul(v_load_tail(values + k, v_tail(depth - k < VL ? depth - k : VL)), factor);
        v_store_codes(codes + k, v_mul(v_sub(x, v_clamp(v_round(x), low, high)), v_set(FINER)), 0);
    }
    *scale = (Int8Scale){scale->step / FINER, 0, 1};
    return 1;
}

/* Each column's largest weight becomes 127 or -127. */
static void find_steps(float *steps, const float *weights, int64_t depth) {
    for (int n = 0; n < INT8_STRIP; n += VL) {
        Range range = no_range();
        for (int64_t k = 0; k < depth; k++)
            range = widened(range, v_load(weights + k * INT8_STRIP + n));
        const vf step = v_div(v_max(v_neg(range.low), range.high), v_set(127));
        v_store(steps + n, v_add(v_max(step, v_set(FLT_MIN)), range.spoilt));
    }
}

static void pack(int8_t *strip, int32_t *totals, float *steps, const float *weights, int64_t depth) {
    float factors[INT8_STRIP];
    int32_t sums[INT8_STRIP] = {0};
    if (steps) find_steps(steps, weights, depth);
    for (int n = 0; n < INT8_STRIP; n++)
        factors[n] = steps ? 1 / steps[n] : 1;
    for (int64_t k = 0; k < depth; k += 4, strip += GROUP_BYTES) {
        int8_t codes[4][INT8_STRIP], group[GROUP_BYTES];
        for (int i = 0; i < 4; i++) {
            for (int n = 0; n < INT8_STRIP; n += VL) {
                const vf x = v_mul(v_load(weights + (k + i) * INT8_STRIP + n), v_load(factors + n));
                v_store_codes(codes[i] + n, v_select(v_equal(x, x), x, v_zero()), 0);
            }
        }
        for (int n = 0; n < INT8_STRIP; n++) {
            EACH(i, 4)
                group[4 * n + i] = codes[i][n];
            sums[n] += codes[0][n] + codes[1][n] + codes[2][n] + codes[3][n];
        }
        memcpy(strip, group, sizeof group);
    }
    memcpy(totals, sums, sizeof sums);
}

TR_INLINE vf scaled(const int32_t *sums, Int8Scale scale, vi totals, vf steps) {
    return v_mul(v_mul(v_centered(sums, totals, scale.zero), steps), v_set(scale.step));
}

static int64_t dequantize(float *out, int64_t stride, const Int8Sums *band, const float *bias, const float *residual) {
    enum { VECTORS = INT8_STRIP / VL };
    const Int8Scale *scales = band->scales;
    const int32_t *sums = band->sums;
    const int64_t count = band->count;
    vi totals[VECTORS];
    vf steps[VECTORS], terms[VECTORS], row[VECTORS];
    EACH(v, VECTORS) {
        totals[v] = vi_load(band->totals + v * VL);
        steps[v] = v_load(band->steps + v * VL);
        terms[v] = bias ? v_load(bias + v * VL) : v_zero();
    }
    int64_t stored = 0;
    for (int64_t m = 0; m < count; m++, stored++) {
        EACH(v, VECTORS)
            row[v] = scaled(sums + m * INT8_STRIP + v * VL, scales[m], totals[v], steps[v]);
        if (m + 1 < count && scales[m + 1].is_remainder) {
            m++;
            EACH(v, VECTORS)
                row[v] = v_add(row[v], scaled(sums + m * INT8_STRIP + v * VL, scales[m], totals[v], steps[v]));
        }
        EACH(v, VECTORS) {
            const int64_t place = stored * stride + v * VL;
            const vf x = v_add(row[v], terms[v]);
            v_store(out + place, residual ? v_add(x, v_load(residual + place)) : x);
        }
    }
    return stored;
}

static void store(int32_t *out, int64_t stride, const Int8Sums *band, int64_t width) {
    int32_t excess[INT8_STRIP], row[INT8_STRIP];
    for (int n = 0; n < INT8_STRIP; n++)
        excess[n] = band->totals[n] * band->scales->zero;
    for (int64_t m = 0; m < band->count; m++) {
        for (int n = 0; n < INT8_STRIP; n++)
            row[n] = band->sums[m * INT8_STRIP + n] - excess[n];
        if (width == INT8_STRIP)
            memcpy(out + m * stride, row, sizeof row);
        else
            memcpy(out + m * stride, row, (size_t)width * sizeof(int32_t));
    }
}

const Int8Kernels TR_TABLE(int8_kernels) = {
#if defined(TR_BUILD_AVX512) || defined(TR_BUILD_AVX2)
    .methods[INT8_PLAIN] = {BAND_ROWS, 2, 0, arrange_wide, multiply_plain},
    .methods[INT8_DOT] = {BAND_ROWS, 1, 128, arrange_unsigned, multiply_dot},
#else
    .methods[INT8_PLAIN] = {BAND_ROWS, 1, 0, arrange_signed, multiply_plain},
#endif
#if defined(TR_BUILD_NEON)
    .methods[INT8_DOT] = {BAND_ROWS, 1, 0, arrange_signed, multiply_dot},
#endif
#if defined(HAS_AMX)
    .methods[INT8_AMX] = {2 * AMX_ROWS, 1, 128, arrange_unsigned, multiply_amx, enter_amx, leave_amx},
#endif
    .allows = allows,
    .quantize = quantize,
    .refine = refine,
    .pack = pack,
    .dequantize = dequantize,
    .store = store,
};
