/* Loops along one axis. A `rows` loop folds each contiguous row to one number: floats go into vectors of partial
   results, whose lanes are folded last. A `columns` loop folds rows that lie `stride` apart, with a lane for each
   column. As in TensorFlow, a NaN wins Max and Min, and never wins ArgMax or ArgMin. */
#include "reduce.h"

#include <float.h>

#include "lanes.h"
#include "vec_math.h"

#define SUM(a, b) ((a) + (b))
#define PROD(a, b) ((a) * (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define ANY(a, b) ((a) | ((b) != 0))
#define ALL(a, b) ((a) & ((b) != 0))

#define PLAIN_ROWS(name, T, combine, identity)                                                                         \
    static void name##_rows(int64_t rows, int64_t length, const void *in, void *out) {                                 \
        const T *row = in;                                                                                             \
        for (int64_t r = 0; r < rows; r++, row += length) {                                                            \
            T total = identity;                                                                                        \
            for (int64_t i = 0; i < length; i++)                                                                       \
                total = combine(total, row[i]);                                                                        \
            ((T *)out)[r] = total;                                                                                     \
        }                                                                                                              \
    }

#define PLAIN_REDUCTION(name, T, combine, identity)                                                                    \
    PLAIN_ROWS(name, T, combine, identity)                                                                             \
    static void name##_columns(int64_t length, int64_t width, int64_t stride, const void *in, void *out) {             \
        T *totals = out;                                                                                               \
        for (int64_t i = 0; i < width; i++)                                                                            \
            totals[i] = identity;                                                                                      \
        for (int64_t r = 0; r < length; r++)                                                                           \
            for (int64_t i = 0; i < width; i++)                                                                        \
                totals[i] = combine(totals[i], ((const T *)in)[r * stride + i]);                                       \
    }

TR_INLINE float v_maximum_lanes(vf x) {
    return v_max_lanes(v_select(v_equal(x, x), v_zero(), v_set(1.0f))) != 0 ? NAN : v_max_lanes(x);
}

TR_INLINE float v_minimum_lanes(vf x) { return -v_maximum_lanes(v_neg(x)); }

/* The first n floats at p, and `filler` in the other lanes. */
TR_INLINE vf v_load_filled(const float *p, int64_t n, vf filler) {
    static const float lanes[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return v_select(v_less(v_load(lanes), v_set((float)n)), v_load_tail(p, v_tail(n)), filler);
}

/* Four accumulators hide the latency of `combine`. */
#define VECTOR_ROW(name, combine, combine_lanes, identity)                                                             \
    TR_INLINE float name##_row(int64_t n, const float *p) {                                                            \
        vf a = v_set(identity), b = a, c = a, d = a;                                                                   \
        if (n >= 4 * VL) {                                                                                             \
            for (; n >= 4 * VL; n -= 4 * VL, p += 4 * VL) {                                                            \
                a = combine(a, v_load(p));                                                                             \
                b = combine(b, v_load(p + VL));                                                                        \
                c = combine(c, v_load(p + 2 * VL));                                                                    \
                d = combine(d, v_load(p + 3 * VL));                                                                    \
            }                                                                                                          \
            a = combine(combine(a, b), combine(c, d));                                                                 \
        }                                                                                                              \
        for (; n >= VL; n -= VL, p += VL)                                                                              \
            a = combine(a, v_load(p));                                                                                 \
        return combine_lanes(n ? combine(a, v_load_filled(p, n, v_set(identity))) : a);                                \
    }

#define VECTOR_REDUCTION(name, combine, combine_lanes, identity)                                                       \
    VECTOR_ROW(name, combine, combine_lanes, identity)                                                                 \
    static void name##_rows(int64_t rows, int64_t length, const void *in, void *out) {                                 \
        if (length < 8)                                                                                                \
            short_##name##_rows(rows, length, in, out);                                                                \
        else                                                                                                           \
            for (int64_t r = 0; r < rows; r++)                                                                         \
                ((float *)out)[r] = name##_row(length, (const float *)in + r * length);                                \
    }                                                                                                                  \
    static void name##_columns(int64_t length, int64_t width, int64_t stride, const void *source, void *target) {      \
        const float *in = source;                                                                                      \
        float *out = target;                                                                                           \
        for (; width >= 4 * VL; width -= 4 * VL, in += 4 * VL, out += 4 * VL) {                                        \
            vf a = v_set(identity), b = a, c = a, d = a;                                                               \
            for (int64_t r = 0; r < length; r++) {                                                                     \
                const float *p = in + r * stride;                                                                      \
                a = combine(a, v_load(p));                                                                             \
                b = combine(b, v_load(p + VL));                                                                        \
                c = combine(c, v_load(p + 2 * VL));                                                                    \
                d = combine(d, v_load(p + 3 * VL));                                                                    \
            }                                                                                                          \
            v_store(out, a);                                                                                           \
            v_store(out + VL, b);                                                                                      \
            v_store(out + 2 * VL, c);                                                                                  \
            v_store(out + 3 * VL, d);                                                                                  \
        }                                                                                                              \
        for (int64_t i = 0; i < width; i += VL) {                                                                      \
            vtail tail = v_tail(MIN(width - i, VL));                                                                   \
            vf a = v_set(identity);                                                                                    \
            for (int64_t r = 0; r < length; r++)                                                                       \
                a = combine(a, v_load_tail(in + r * stride + i, tail));                                                \
            v_store_tail(out + i, a, tail);                                                                            \
        }                                                                                                              \
    }

#define POSITION(name, T, beats, start)                                                                                \
    static int64_t name(int64_t length, int64_t stride, const void *in) {                                              \
        T best = start;                                                                                                \
        int64_t position = 0;                                                                                          \
        for (int64_t i = 0; i < length; i++) {                                                                         \
            T x = ((const T *)in)[i * stride];                                                                         \
            position = x beats best ? i : position;                                                                    \
            best = x beats best ? x : best;                                                                            \
        }                                                                                                              \
        return position;                                                                                               \
    }

#define SCAN(name, T, combine, identity)                                                                               \
    static void name(int64_t length, int64_t width, int64_t stride, int exclusive, const void *source, void *target) { \
        const T *in = source;                                                                                          \
        T *out = target;                                                                                               \
        int64_t lag = exclusive ? stride : 0;                                                                          \
        for (int64_t i = 0; i < width; i++)                                                                            \
            out[i] = exclusive ? identity : in[i];                                                                     \
        if (width == 1) {                                                                                              \
            T total = *out;                                                                                            \
            for (int64_t r = 1; r < length; r++)                                                                       \
                out[r * stride] = total = combine(total, in[r * stride - lag]);                                        \
            return;                                                                                                    \
        }                                                                                                              \
        for (int64_t r = 1; r < length; r++)                                                                           \
            for (int64_t i = r * stride; i < r * stride + width; i++)                                                  \
                out[i] = combine(out[i - stride], in[i - lag]);                                                        \
    }

#define INTEGER_LOOPS(name, T, lowest, highest)                                                                        \
    PLAIN_REDUCTION(name##_sum, T, SUM, 0)                                                                             \
    PLAIN_REDUCTION(name##_prod, T, PROD, 1)                                                                           \
    PLAIN_REDUCTION(name##_max, T, MAX, lowest)                                                                        \
    PLAIN_REDUCTION(name##_min, T, MIN, highest)                                                                       \
    POSITION(name##_argmax, T, >, lowest)                                                                              \
    POSITION(name##_argmin, T, <, highest)                                                                             \
    SCAN(name##_cumsum, T, SUM, 0)                                                                                     \
    SCAN(name##_cumprod, T, PROD, 1)

INTEGER_LOOPS(i32, int32_t, INT32_MIN, INT32_MAX)
INTEGER_LOOPS(i64, int64_t, INT64_MIN, INT64_MAX)
PLAIN_REDUCTION(any, uint8_t, ANY, 0)
PLAIN_REDUCTION(all, uint8_t, ALL, 1)
POSITION(b8_argmax, uint8_t, >, 0)
POSITION(b8_argmin, uint8_t, <, UINT8_MAX)

/* NaN is noted beside the extreme, so that neither takes a branch. */
#define SHORT_EXTREME(name, combine, identity)                                                                         \
    static void name##_rows(int64_t rows, int64_t length, const void *in, void *out) {                                 \
        const float *row = in;                                                                                         \
        for (int64_t r = 0; r < rows; r++, row += length) {                                                            \
            float best = identity;                                                                                     \
            int has_nan = 0;                                                                                           \
            for (int64_t i = 0; i < length; i++) {                                                                     \
                best = combine(best, row[i]);                                                                          \
                has_nan |= row[i] != row[i];                                                                           \
            }                                                                                                          \
            ((float *)out)[r] = has_nan ? NAN : best;                                                                  \
        }                                                                                                              \
    }

TR_INLINE float v_product_lanes(vf x) {
    float lanes[VL], product = 1;
    v_store(lanes, x);
    for (int i = 0; i < VL; i++)
        product *= lanes[i];
    return product;
}

/* Short rows go from left to right, which is quicker and rounds as TensorFlow does. */
PLAIN_ROWS(short_f32_sum, float, SUM, 0.0f)
PLAIN_ROWS(short_f32_prod, float, PROD, 1.0f)
SHORT_EXTREME(short_f32_max, MAX, -INFINITY)
SHORT_EXTREME(short_f32_min, MIN, INFINITY)
VECTOR_REDUCTION(f32_sum, v_add, v_sum_lanes, 0.0f)
VECTOR_REDUCTION(f32_prod, v_mul, v_product_lanes, 1.0f)
VECTOR_REDUCTION(f32_max, v_maximum, v_maximum_lanes, -INFINITY)
VECTOR_REDUCTION(f32_min, v_minimum, v_minimum_lanes, INFINITY)
POSITION(scalar_argmax, float, >, -FLT_MAX)
POSITION(scalar_argmin, float, <, FLT_MAX)
SCAN(f32_cumsum, float, SUM, 0)
SCAN(f32_cumprod, float, PROD, 1)

TR_INLINE vf v_max_number(vf best, vf x) { return v_select(v_greater(x, best), x, best); }
TR_INLINE vf v_min_number(vf best, vf x) { return v_select(v_less(x, best), x, best); }
TR_INLINE float v_min_lanes(vf x) { return -v_max_lanes(v_neg(x)); }
VECTOR_ROW(largest, v_max_number, v_max_lanes, -FLT_MAX)
VECTOR_ROW(least, v_min_number, v_min_lanes, FLT_MAX)

/* Finds the block that holds the extreme, and then the place in it. */
TR_INLINE int64_t extreme_position(int64_t length, const float *row, int is_max) {
    float start = is_max ? -FLT_MAX : FLT_MAX, best = start;
    int64_t block = length > 2048 ? 256 : 64, position = 0;
    for (int64_t i = 0; i < length; i += block) {
        int64_t n = MIN(block, length - i);
        float extreme = is_max ? largest_row(n, row + i) : least_row(n, row + i);
        if (is_max ? extreme > best : extreme < best) {
            best = extreme;
            position = i;
        }
    }
    for (; best != start && position < length; position += 64) {
        uint64_t equal = 0;
        for (int64_t i = position; i < MIN(position + 64, length); i += VL) {
            vf x = v_load_filled(row + i, MIN(VL, length - i), v_set(start));
            equal |= v_bits(v_equal(x, v_set(best))) << (i - position);
        }
        if (equal) return position + first_bit(equal);
    }
    return 0;
}

static int64_t f32_argmax(int64_t length, int64_t stride, const void *in) {
    return stride != 1 || length < 8 ? scalar_argmax(length, stride, in) : extreme_position(length, in, 1);
}

static int64_t f32_argmin(int64_t length, int64_t stride, const void *in) {
    return stride != 1 || length < 8 ? scalar_argmin(length, stride, in) : extreme_position(length, in, 0);
}

static void column_positions(int64_t length, int64_t width, int64_t stride, float sign, const float *in, float *out) {
    for (int64_t i = 0; i < width; i += VL) {
        vtail tail = v_tail(MIN(width - i, VL));
        vf best = v_set(-FLT_MAX), position = v_zero(), row = v_zero();
        for (int64_t r = 0; r < length; r++, row = v_add(row, v_set(1))) {
            vf x = v_mul(v_load_tail(in + r * stride + i, tail), v_set(sign));
            position = v_select(v_greater(x, best), row, position);
            best = v_max_number(best, x);
        }
        v_store_tail(out + i, position, tail);
    }
}

enum { SOFTMAX_BLOCK = 1024 };

/* out = exp(in - shift) */
static TR_WOVEN void shifted_exp(int64_t n, const float *in, float shift, float *out) {
    vf by = v_set(shift);
    for (; n >= CHAINS * VL; n -= CHAINS * VL, in += CHAINS * VL, out += CHAINS * VL)
        MAP_CHAINS(in + k * VL, out + k * VL, v_exp(v_sub(x, by)));
    for (; n >= VL; n -= VL, in += VL, out += VL)
        v_store(out, v_exp(v_sub(v_load(in), by)));
    if (n) v_store_tail(out, v_exp(v_sub(v_load_filled(in, n, by), by)), v_tail(n));
}

/* out = (in - first - second) * factor */
TR_INLINE void rescale(int64_t n, const float *in, float first, float second, float factor, float *out) {
    vf a = v_set(first), b = v_set(second), c = v_set(factor);
    for (; n >= VL; n -= VL, in += VL, out += VL)
        v_store(out, v_mul(v_sub(v_sub(v_load(in), a), b), c));
    if (n) v_store_tail(out, v_mul(v_sub(v_sub(v_load_tail(in, v_tail(n)), a), b), c), v_tail(n));
}

/* exp(x - largest) / sum: the shift keeps exp from overflowing. A block is summed while it is still in the cache. */
TR_INLINE void softmax_long_row(int64_t length, const float *in, float *out, int logarithm) {
    float spare[SOFTMAX_BLOCK], shift = largest_row(length, in);
    double total = 0;
    for (int64_t i = 0; i < length; i += SOFTMAX_BLOCK) {
        int64_t n = MIN(SOFTMAX_BLOCK, length - i);
        float *powers = logarithm ? spare : out + i;
        shifted_exp(n, in + i, shift, powers);
        total += f32_sum_row(n, powers);
    }
    if (logarithm)
        rescale(length, in, shift, logf((float)total), 1, out);
    else
        rescale(length, out, 0, 0, 1 / (float)total, out);
}

/* Rows that would leave most of a vector empty share one run of exp. */
TR_INLINE void softmax_short_rows(int64_t rows, int64_t length, const float *in, float *out, int logarithm) {
    float powers[SOFTMAX_BLOCK];
    for (int64_t start = 0; start < rows * length; start += length) {
        float shift = in[start];
        for (int64_t i = start + 1; i < start + length; i++)
            shift = MAX(shift, in[i]);
        for (int64_t i = start; i < start + length; i++)
            out[i] = in[i] - shift;
    }
    shifted_exp(rows * length, out, 0, powers);
    for (int64_t start = 0; start < rows * length; start += length) {
        float total = 0;
        for (int64_t i = start; i < start + length; i++)
            total += powers[i];
        total = logarithm ? logf(total) : 1 / total;
        for (int64_t i = start; i < start + length; i++)
            out[i] = logarithm ? out[i] - total : powers[i] * total;
    }
}

/* A row that fits in a vector stays in it. */
TR_INLINE void softmax_one_vector(int64_t length, const float *in, float *out, int logarithm) {
    vf x = v_load_filled(in, length, v_set(-INFINITY));
    x = v_sub(x, v_set(v_max_lanes(v_max_number(v_set(-FLT_MAX), x))));
    vf powers = v_exp(x);
    float total = v_sum_lanes(powers);
    v_store_tail(out, logarithm ? v_sub(x, v_set(logf(total))) : v_mul(powers, v_set(1 / total)), v_tail(length));
}

TR_INLINE void softmax_rows(int64_t rows, int64_t length, const float *in, float *out, int logarithm) {
    int64_t step = length < 8 ? SOFTMAX_BLOCK / 8 : 1;
    for (int64_t r = 0; r < rows; r += step) {
        const float *from = in + r * length;
        float *to = out + r * length;
        if (length == 2)
            softmax_short_rows(MIN(step, rows - r), 2, from, to, logarithm);
        else if (length < 8)
            softmax_short_rows(MIN(step, rows - r), length, from, to, logarithm);
        else if (length <= VL)
            softmax_one_vector(length, from, to, logarithm);
        else
            softmax_long_row(length, from, to, logarithm);
    }
}

static void softmax(int64_t rows, int64_t length, const void *in, void *out) { softmax_rows(rows, length, in, out, 0); }
static void log_softmax(int64_t rows, int64_t length, const void *in, void *out) {
    softmax_rows(rows, length, in, out, 1);
}

#define REDUCTIONS(T, kind) {T##_sum_##kind, T##_prod_##kind, T##_max_##kind, T##_min_##kind}
#define LOGICAL(kind) {NULL, NULL, any_##kind, all_##kind}
#define EACH_TYPE(kind) {REDUCTIONS(f32, kind), REDUCTIONS(i32, kind), REDUCTIONS(i64, kind), LOGICAL(kind)}
#define POSITIONS(T) {NULL, NULL, T##_argmax, T##_argmin}

const ReduceKernels TR_TABLE(reduce_kernels) = {
    .rows = EACH_TYPE(rows),
    .columns = EACH_TYPE(columns),
    .position = {POSITIONS(f32), POSITIONS(i32), POSITIONS(i64), POSITIONS(b8)},
    .column_positions = column_positions,
    .scan = {{f32_cumsum, f32_cumprod}, {i32_cumsum, i32_cumprod}, {i64_cumsum, i64_cumprod}},
    .softmax = softmax,
    .log_softmax = log_softmax,
};
