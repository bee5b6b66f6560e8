/* Pooling is separable. A window's rows fold into one line, which fills the vectors whatever the channel count, and
   then the line folds along the width. */
#include "pooling.h"

#include "vec_lanes.h"
#include "vec_math.h"

/* A grid of values to combine, with the steps between them in floats. */
typedef struct {
    int64_t groups, group_step, count, step;
} Taps;

/* `count` outputs of `length` floats each, whose inputs lie `step` floats apart. */
typedef struct {
    int64_t count, length, step;
} Pixels;

/* As in TensorFlow, a NaN never wins a maximum. */
TR_INLINE vf combine(int average, vf total, vf x) {
#if defined(TR_BUILD_NEON)
    return average ? v_add(total, x) : v_select(v_less(total, x), x, total);
#else
    return average ? v_add(total, x) : v_max(x, total);
#endif
}

/* Folds `vectors` whole vectors, or one partial vector if that is 0. */
TR_INLINE void fold_vectors(int average, int vectors, vtail tail, float *out, const float *in, Taps taps, vf start,
                            vf scale) {
    vf total[4] = {start, start, start, start};
    for (int64_t group = 0; group < taps.groups; group++) {
        for (int64_t tap = 0; tap < taps.count; tap++) {
            const float *p = in + group * taps.group_step + tap * taps.step;
            if (!vectors) total[0] = combine(average, total[0], v_load_tail(p, tail));
            TR_UNROLL
            for (int v = 0; v < vectors; v++)
                total[v] = combine(average, total[v], v_load(p + v * VL));
        }
    }
    if (!vectors) v_store_tail(out, average ? v_mul(total[0], scale) : total[0], tail);
    TR_UNROLL
    for (int v = 0; v < vectors; v++)
        v_store(out + v * VL, average ? v_mul(total[v], scale) : total[v]);
}

TR_INLINE void fold_pixels(int average, float *out, const float *in, Pixels pixels, Taps taps, vf start, vf scale) {
    const int64_t length = pixels.length;
    const vtail tail = v_tail(length < VL ? length : 0);
    if (length < VL) {
        for (int64_t x = 0; x < pixels.count; x++)
            fold_vectors(average, 0, tail, out + x * length, in + x * pixels.step, taps, start, scale);
        return;
    }
    for (int64_t x = 0; x < pixels.count; x++, out += length) {
        const float *pixel = in + x * pixels.step;
        int64_t i = 0;
        for (; i + 4 * VL <= length; i += 4 * VL)
            fold_vectors(average, 4, tail, out + i, pixel + i, taps, start, scale);
        for (; i < length; i += VL) {
            const int64_t at = i < length - VL ? i : length - VL; /* the last vector overlaps the one before it */
            fold_vectors(average, 1, tail, out + at, pixel + at, taps, start, scale);
        }
    }
}

/* Constant counts let the compiler unroll the common windows. */
TR_INLINE void fold_unrolled(int average, float *out, const float *in, Pixels pixels, Taps taps, vf start, vf scale) {
    if (taps.groups == 1 && taps.count == 2)
        fold_pixels(average, out, in, pixels, (Taps){1, 0, 2, taps.step}, start, scale);
    else if (taps.groups == 1 && taps.count == 3)
        fold_pixels(average, out, in, pixels, (Taps){1, 0, 3, taps.step}, start, scale);
    else if (taps.groups == 2 && taps.count == 2)
        fold_pixels(average, out, in, pixels, (Taps){2, taps.group_step, 2, taps.step}, start, scale);
    else
        fold_pixels(average, out, in, pixels, taps, start, scale);
}

/* An average is the sum over `divisor`. */
static void fold(const PoolRow *pool, float *out, const float *in, const Pixels *pixels, const Taps *taps,
                 int64_t divisor) {
    if (pool->average)
        fold_unrolled(1, out, in, *pixels, *taps, v_zero(), v_set(1.0f / (float)divisor));
    else
        fold_unrolled(0, out, in, *pixels, *taps, v_set(pool->start), v_zero());
}

TR_INLINE void keep_even_pixels(float *__restrict out, const float *__restrict in, int64_t count, int channels) {
    for (int64_t x = 0; x < count; x++)
        for (int c = 0; c < channels; c++)
            out[x * channels + c] = in[2 * x * channels + c];
}

/* The outputs whose windows are whole. `in` is the first one's window. */
static void fold_inside(const PoolRow *pool, float *out, const float *in, const Taps *taps, int64_t divisor,
                        float *work) {
    const int64_t channels = pool->channels, count = pool->end_whole - pool->first_whole;
    if (pool->stride == 1) {
        fold(pool, out, in, &(Pixels){1, count * channels, 0}, taps, divisor);
    } else if (pool->stride == 2 && channels <= 2 && VL > 4) {
        /* Full vectors of every position are quicker than nearly empty ones of every other. */
        fold(pool, work, in, &(Pixels){1, (2 * count - 1) * channels, 0}, taps, divisor);
        if (channels == 1)
            keep_even_pixels(out, work, count, 1);
        else
            keep_even_pixels(out, work, count, 2);
    } else {
        fold(pool, out, in, &(Pixels){count, channels, pool->stride * channels}, taps, divisor);
    }
}

static void pool_row(const PoolRow *pool, float *out, const float *in, int64_t planes, int64_t rows, float *work) {
    const int64_t channels = pool->channels, line = pool->input_width * channels, lines = planes * rows;
    Taps taps = {rows, line, 0, channels};
    /* A window of 2x2 has too few taps to repay the extra pass, unless its vectors are partly empty. */
    if (planes > 1 || rows > 2 || (rows == 2 && (pool->size > 2 || channels < VL))) {
        fold(pool, work, in, &(Pixels){1, line, 0}, &(Taps){planes, pool->plane_step, rows, line}, 1);
        in = work;
        taps.groups = 1;
    }
    for (int64_t x = 0; x < pool->output_width;) {
        const int64_t left = x * pool->stride - pool->before, right = left + pool->size;
        const int64_t first = left > 0 ? left : 0;
        taps.count = (right < pool->input_width ? right : pool->input_width) - first;
        if (x == pool->first_whole && x < pool->end_whole) {
            fold_inside(pool, out + x * channels, in + first * channels, &taps, lines * taps.count, work + line);
            x = pool->end_whole;
        } else {
            fold(pool, out + x * channels, in + first * channels, &(Pixels){1, channels, 0}, &taps, lines * taps.count);
            x++;
        }
    }
}

static void winners(float *best, float *where, const float *image, const Patch *given, int64_t channels) {
    const Patch patch = *given;
    for (int64_t c = 0; c < channels; c += VL) {
        vf most = v_load_some(image + patch.first * channels + c, channels - c), place = v_set((float)patch.first);
        for (int64_t y = 0, start = patch.first; y < patch.rows; y++, start += patch.image_width) {
            for (int64_t pixel = start + (y == 0); pixel < start + patch.columns; pixel++) {
                const vf x = v_load_some(image + pixel * channels + c, channels - c);
                const vb wins = v_greater(x, most);
                most = v_select(wins, x, most);
                place = v_select(wins, v_set((float)pixel), place);
            }
        }
        v_store_some(best + c, most, channels - c);
        v_store_some(where + c, place, channels - c);
    }
}

/* Adjacent pixels are one long run, along which the weights go round. */
static void dilate(float *out, const float *in, const float *weights, int64_t count, int64_t channels, int64_t step) {
    const int64_t length = step == channels ? count * channels : channels, turn = VL % channels;
    for (int64_t run = step == channels ? 1 : count; run; run--, out += channels, in += step) {
        for (int64_t i = 0, c = 0; i < length; i += VL, c += c + turn < channels ? turn : turn - channels) {
            const vf raised = v_add(v_load_some(in + i, length - i), v_load(weights + c));
            v_store_some(out + i, combine(0, v_load_some(out + i, length - i), raised), length - i);
        }
    }
}

TR_INLINE vf inverse_root(vf x) {
#if defined(TR_BUILD_AVX512)
    const vf rough = _mm512_rsqrt14_ps(x), error = v_fma(v_mul(x, rough), v_neg(rough), v_set(1.0f));
    return v_select(v_equal(error, error), v_fma(v_mul(rough, v_set(0.5f)), error, rough), rough);
#else
    return v_div(v_set(1.0f), v_sqrt(x));
#endif
}

/* x to the power of -beta. */
TR_INLINE vf inverse_power(vf x, float beta) {
    if (beta == 0.5f) return inverse_root(x);
    if (beta == 0.75f) return v_mul(inverse_root(x), v_sqrt(inverse_root(x)));
    if (beta == 1) return v_div(v_set(1.0f), x);
    if (beta == 0) return v_set(1.0f);
    return v_exp(v_mul(v_log(x), v_set(-beta)));
}

/* The squares lie in `work` with `radius` zeros around each pixel, so that every channel has all its neighbours. */
static void normalize(const Response *given, float *out, const float *in, int64_t pixels, int64_t channels,
                      float *work) {
    const Response response = *given;
    const int64_t radius = response.radius, step = channels + radius, size = pixels * channels;
    memset(work, 0, (size_t)(pixels * step + radius + VL) * sizeof(float));
    for (int64_t pixel = 0; pixel < pixels; pixel++) {
        for (int64_t c = 0; c < channels; c += VL) {
            const vf x = v_load_some(in + pixel * channels + c, channels - c);
            v_store(work + radius + pixel * step + c, v_mul(x, x));
        }
    }
    for (int64_t pixel = 0; pixel < pixels; pixel++) {
        for (int64_t c = 0; c < channels; c += VL) {
            const float *squares = work + pixel * step + c;
            vf sum = v_load(squares + radius);
            for (int64_t k = 0; k < radius; k++)
                sum = v_add(sum, v_add(v_load(squares + k), v_load(squares + 2 * radius - k)));
            v_store_some(out + pixel * channels + c, v_fma(sum, v_set(response.alpha), v_set(response.bias)),
                         channels - c);
        }
    }
    for (int64_t i = 0; i < size; i += VL) {
        const vf factor = inverse_power(v_load_some(out + i, size - i), response.beta);
        v_store_some(out + i, v_mul(v_load_some(in + i, size - i), factor), size - i);
    }
}

const PoolKernels TR_TABLE(pool_kernels) = {pool_row, winners, dilate, normalize};
