/* A filter goes down the image first, which fills vectors whatever the channel count. To go across narrow pixels, a
   band of VL rows is transposed, so that each lane has a row. No product is fused with its sum: results round as
   TensorFlow's do, and are often truncated to integers next. */
#include "filters.h"

#include "vec_lanes.h"

TR_INLINE int64_t whole_vectors(int64_t floats) { return (floats + VL - 1) / VL * VL; }

TR_INLINE void weigh_vectors(int vectors, float *out, const float *in, int64_t step, Taps taps, int64_t at) {
    vf sums[4] = {v_zero(), v_zero(), v_zero(), v_zero()};
    for (int64_t k = taps.splits[at]; k < taps.splits[at + 1]; k++) {
        const float *tap = in + taps.indices[k] * step;
        TR_UNROLL
        for (int v = 0; v < vectors; v++)
            sums[v] = v_add(sums[v], v_mul(v_load(tap + v * VL), v_set(taps.weights[k])));
    }
    TR_UNROLL
    for (int v = 0; v < vectors; v++)
        v_store(out + v * VL, sums[v]);
}

/* The outputs [first, end) of an axis whose items are `length` floats. */
static void weigh(float *out, const float *in, int64_t length, const Taps *axis, int64_t first, int64_t end) {
    const Taps taps = *axis;
    for (int64_t at = first; at < end; at++, out += length) {
        int64_t i = 0;
        for (; i + 4 * VL <= length; i += 4 * VL)
            weigh_vectors(4, out + i, in + i, length, taps, at);
        if (i + 3 * VL <= length) {
            weigh_vectors(3, out + i, in + i, length, taps, at);
            i += 3 * VL;
        }
        for (; i < length && length >= VL; i += VL) {
            const int64_t start = i < length - VL ? i : length - VL; /* the last vector overlaps the one before it */
            weigh_vectors(1, out + start, in + start, length, taps, at);
        }
        for (; i < length; i++) {
            out[i] = 0;
            for (int64_t k = taps.splits[at]; k < taps.splits[at + 1]; k++)
                out[i] += in[taps.indices[k] * length + i] * taps.weights[k];
        }
    }
}

static void weigh_bytes(float *__restrict out, const uint8_t *__restrict in, int64_t length, Taps taps, int64_t at) {
    memset(out, 0, (size_t)length * sizeof(float));
    for (int64_t k = taps.splits[at]; k < taps.splits[at + 1]; k++) {
        const uint8_t *row = in + taps.indices[k] * length;
        const float weight = taps.weights[k];
        for (int64_t i = 0; i < length; i++)
            out[i] += (float)row[i] * weight;
    }
}

/* Transposes tiles of VL by VL. On each side, a tile's rows are `step` apart, and the tiles `advance` apart. */
static void transpose(float *out, int64_t out_step, int64_t out_advance, const float *in, int64_t in_step,
                      int64_t in_advance, int64_t tiles) {
    for (; tiles; tiles--, out += out_advance, in += in_advance) {
        vf tile[VL];
        TR_UNROLL
        for (int i = 0; i < VL; i++)
            tile[i] = v_load(in + i * in_step);
        v_transpose(tile);
        TR_UNROLL
        for (int i = 0; i < VL; i++)
            v_store(out + i * out_step, tile[i]);
    }
}

/* An odd number of vectors, so that a band's rows do not share sets of the cache. */
static int64_t line_step(const Filter *filter) {
    return whole_vectors((filter->width > filter->output_width ? filter->width : filter->output_width) *
                         filter->channels) |
           VL;
}

static int64_t filter_work(const Filter *filter) {
    return filter->channels < VL ? 2 * VL * line_step(filter) : filter->width * filter->channels;
}

static void filter_band(const Filter *filter, float *out, const char *image, int64_t first, int64_t count,
                        float *work) {
    const int64_t channels = filter->channels, length = filter->width * channels;
    const int64_t output_length = filter->output_width * channels, step = channels < VL ? line_step(filter) : 0;
    for (int64_t y = 0; y < count; y++) {
        if (filter->from_bytes)
            weigh_bytes(work + y * step, (const uint8_t *)image, length, filter->down, first + y);
        else
            weigh(work + y * step, (const float *)image, length, &filter->down, first + y, first + y + 1);
        if (channels >= VL) weigh(out + y * output_length, work, channels, &filter->across, 0, filter->output_width);
    }
    if (channels >= VL) return;
    float *other = work + VL * step;
    transpose(other, VL, VL * VL, work, step, VL, whole_vectors(length) / VL);
    weigh(work, other, channels * VL, &filter->across, 0, filter->output_width);
    transpose(other, step, VL, work, VL, VL * VL, whole_vectors(output_length) / VL);
    for (int64_t y = 0; y < count; y++)
        memcpy(out + y * output_length, other + y * step, (size_t)output_length * sizeof(float));
}

TR_INLINE vf v_trunc(vf x) { return v_select(v_less(x, v_zero()), v_neg(v_floor(v_neg(x))), v_floor(x)); }

/* Brings coordinates that miss an axis back onto it. */
static void fold_inside(float *places, int64_t count, int64_t size, int fill_mode) {
    const vf length = v_set((float)size), last = v_set((float)(size - 1)), one = v_set(1.0f);
    const vf period = v_add(length, length);
    for (int64_t i = 0; i < count; i += VL) {
        const vf at = v_load(places + i);
        vf before = at, after = at;
        if (fill_mode == FILL_REFLECT) {
            const vf rest = v_sub(at, v_mul(period, v_trunc(v_div(at, period))));
            before = v_select(v_less(rest, v_neg(length)), v_add(rest, period), v_sub(v_neg(rest), one));
            after = v_select(v_less(rest, length), rest, v_sub(v_sub(period, rest), one));
        } else if (fill_mode == FILL_WRAP && size > 1) {
            const vf turns = v_trunc(v_div(at, last));
            before = v_add(at, v_mul(length, v_sub(one, turns)));
            after = v_sub(at, v_mul(length, turns));
        }
        const vf folded = v_select(v_less(at, v_zero()), before, v_select(v_greater(at, last), after, at));
        v_store(places + i, v_clamp(folded, v_zero(), last));
    }
}

enum { STRETCH = 64 }; /* pixels of a row */

/* Where each of a stretch of outputs lies in the source. */
typedef struct {
    float x[STRETCH], y[STRETCH], depth[STRETCH];
    float left[STRETCH], top[STRETCH]; /* the pixel that it is in, or for `nearest` the closest one */
} Places;

TR_INLINE vf project(const float *t, vf column, float row) {
    return v_add(v_mul(v_set(t[0]), column), v_set(t[1] * row));
}

/* Halves round away from zero. */
TR_INLINE vf pixel_of(vf at, int nearest) {
    if (!nearest) return v_floor(at);
    const vf whole = v_trunc(at), rest = v_sub(at, whole);
    return v_add(whole, v_trunc(v_add(rest, rest)));
}

static void locate(const Warp *warp, Places *places, const float *t, int64_t row, int64_t first, int64_t count) {
    static const float ramp[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    for (int64_t i = 0; i < count; i += VL) {
        const vf column = v_add(v_load(ramp), v_set((float)(first + i)));
        const vf depth = v_add(project(t + 6, column, (float)row), v_set(1.0f));
        v_store(places->depth + i, depth);
        v_store(places->x + i, v_div(v_add(project(t, column, (float)row), v_set(t[2])), depth));
        v_store(places->y + i, v_div(v_add(project(t + 3, column, (float)row), v_set(t[5])), depth));
    }
    if (warp->fill_mode != FILL_CONSTANT) {
        fold_inside(places->x, count, warp->width, warp->fill_mode);
        fold_inside(places->y, count, warp->height, warp->fill_mode);
    }
    for (int64_t i = 0; i < count; i += VL) {
        v_store(places->left + i, pixel_of(v_load(places->x + i), warp->nearest));
        v_store(places->top + i, pixel_of(v_load(places->y + i), warp->nearest));
    }
}

/* The image's sides are at most 2^24, which a float holds exactly. */
TR_INLINE const char *pixel_at(const Warp *warp, const char *image, float top, float left) {
    if (!(top >= 0 && top < (float)warp->height && left >= 0 && left < (float)warp->width)) return warp->fill;
    return image + ((int64_t)top * warp->width + (int64_t)left) * warp->pixel_bytes;
}

/* The corners go along the top and then along the bottom. */
TR_INLINE void blend(float *__restrict out, const float *const *corners, const Places *places, int64_t i,
                     int64_t channels) {
    const float *a = corners[0], *b = corners[1], *c = corners[2], *d = corners[3];
    const float of_left = places->left[i] + 1 - places->x[i], of_right = places->x[i] - places->left[i];
    const float of_top = places->top[i] + 1 - places->y[i], of_bottom = places->y[i] - places->top[i];
    for (int64_t k = 0; k < channels; k++)
        out[k] = of_top * (of_left * a[k] + of_right * b[k]) + of_bottom * (of_left * c[k] + of_right * d[k]);
}

/* Away from the edges, the compiler makes one short vector of `lanes` floats. Those past the channels spill into the
   next pixel, so the last of the stretch goes the general way. */
TR_INLINE void blend_pixels(const Warp *warp, float *out, const char *image, const Places *places, int64_t count,
                            int64_t channels, int lanes) {
    const int64_t width = warp->width;
    const float right = (float)(width - 2), bottom = (float)(warp->height - 1);
    for (int64_t i = 0; i < count; i++, out += channels) {
        const float top = places->top[i], left = places->left[i];
        const float *corners[4];
        if (places->depth[i] == 0) {
            memcpy(out, warp->fill, (size_t)channels * sizeof(float));
        } else if (lanes && top >= 0 && top < bottom && left >= 0 && left < right && i + 1 < count) {
            float pixel[4];
            corners[0] = (const float *)image + ((int64_t)top * width + (int64_t)left) * channels;
            corners[1] = corners[0] + channels;
            corners[2] = corners[0] + width * channels;
            corners[3] = corners[2] + channels;
            blend(pixel, corners, places, i, lanes);
            memcpy(out, pixel, (size_t)lanes * sizeof(float));
        } else {
            TR_UNROLL
            for (int k = 0; k < 4; k++)
                corners[k] = (const float *)pixel_at(warp, image, top + (float)(k / 2), left + (float)(k % 2));
            blend(out, corners, places, i, channels);
        }
    }
}

TR_INLINE void pick_pixels(const Warp *warp, char *out, const char *image, const Places *places, int64_t count,
                           int64_t bytes) {
    for (int64_t i = 0; i < count; i++) {
        const char *pixel = places->depth[i] == 0 ? warp->fill : pixel_at(warp, image, places->top[i], places->left[i]);
        memcpy(out + i * bytes, pixel, (size_t)bytes);
    }
}

static void warp_row(const Warp *given, char *out, const char *image, const float *transform, int64_t row) {
    const Warp warp = *given;
    const int64_t bytes = warp.pixel_bytes;
    Places places;
    for (int64_t first = 0; first < warp.output_width; first += STRETCH, out += STRETCH * bytes) {
        const int64_t count = warp.output_width - first < STRETCH ? warp.output_width - first : STRETCH;
        locate(given, &places, transform, row, first, count);
        if (warp.nearest && bytes == 12)
            pick_pixels(&warp, out, image, &places, count, 12);
        else if (warp.nearest)
            pick_pixels(&warp, out, image, &places, count, bytes);
        else if (bytes == 4)
            blend_pixels(&warp, (float *)out, image, &places, count, 1, 1);
        else if (bytes == 12)
            blend_pixels(&warp, (float *)out, image, &places, count, 3, 4);
        else
            blend_pixels(&warp, (float *)out, image, &places, count, bytes / 4, 0);
    }
}

const FilterKernels TR_TABLE(filter_kernels) = {VL, filter_band, filter_work, warp_row};
