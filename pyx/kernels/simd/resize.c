/* The steps of resizing, on one row of channels-last pixels. `blend_columns` brings a source row to the output's width,
   `blend_rows` mixes two such rows, and `pick_columns` copies nearest neighbours. A wide pixel fills vectors by itself,
   and each narrow size has a loop of its own. */
#include "resize.h"

/* Not fused, so that it rounds as TensorFlow does: a resized image is often truncated to integers next. */
TR_INLINE vf lerp(vf from, vf to, vf weight) { return v_add(from, v_mul(v_sub(to, from), weight)); }

/* Narrow pixels. The compiler makes one short vector of the `lanes` floats, which may be more than the channels. */
TR_INLINE void blend_narrow(float *out, const float *row, const Sample *samples, int64_t count, int64_t channels,
                            int lanes) {
    for (int64_t x = 0; x < count; x++) {
        const float *left = row + samples[x].lower * channels, *right = row + samples[x].upper * channels;
        const float weight = samples[x].weight;
        float pixel[4];
        TR_UNROLL
        for (int c = 0; c < lanes; c++)
            pixel[c] = left[c] + (right[c] - left[c]) * weight;
        TR_UNROLL
        for (int c = 0; c < lanes; c++)
            out[x * channels + c] = pixel[c];
    }
}

/* Four lanes at a time, except where the fourth would lie past the end of the row. */
static void blend_rgb(float *out, const float *row, const Sample *samples, int64_t count, int64_t width) {
    int64_t first = 0, end = count;
    while (first < end && samples[first].upper == width - 1)
        first++;
    while (first < end && samples[end - 1].upper == width - 1)
        end--;
    blend_narrow(out, row, samples, first, 3, 3);
    blend_narrow(out + 3 * first, row, samples + first, end - first, 3, 4);
    blend_narrow(out + 3 * end, row, samples + end, count - end, 3, 3);
}

static void blend_wide(float *out, const float *row, const Sample *samples, int64_t count, int64_t channels) {
    const int64_t last = channels - VL; /* the last vector overlaps the one before it */
    const vtail tail = v_tail(last < 0 ? channels : 0);
    for (int64_t x = 0; x < count; x++, out += channels) {
        const float *left = row + samples[x].lower * channels, *right = row + samples[x].upper * channels;
        const vf weight = v_set(samples[x].weight);
        if (last < 0) {
            v_store_tail(out, lerp(v_load_tail(left, tail), v_load_tail(right, tail), weight), tail);
            continue;
        }
        for (int64_t c = 0; c < last; c += VL)
            v_store(out + c, lerp(v_load(left + c), v_load(right + c), weight));
        v_store(out + last, lerp(v_load(left + last), v_load(right + last), weight));
    }
}

static void blend_columns(float *out, const float *row, const Sample *samples, int64_t count, int64_t channels,
                          int64_t width) {
    switch (channels) {
    case 1: blend_narrow(out, row, samples, count, 1, 1); break;
    case 2: blend_narrow(out, row, samples, count, 2, 2); break;
    case 3: blend_rgb(out, row, samples, count, width); break;
    case 4: blend_narrow(out, row, samples, count, 4, 4); break;
    default: blend_wide(out, row, samples, count, channels);
    }
}

static void blend_rows(float *out, const float *top, const float *bottom, float weight, int64_t length) {
    const vf weights = v_set(weight);
    int64_t i = 0;
    for (; i + VL <= length; i += VL)
        v_store(out + i, lerp(v_load(top + i), v_load(bottom + i), weights));
    if (i < length) {
        const vtail tail = v_tail(length - i);
        v_store_tail(out + i, lerp(v_load_tail(top + i, tail), v_load_tail(bottom + i, tail), weights), tail);
    }
}

TR_INLINE void copy_chunk(char *out, const char *in, size_t chunk) {
    if (VL > 4 && chunk == sizeof(vf))
        v_store((float *)out, v_load((const float *)in));
    else
        memcpy(out, in, chunk);
}

/* Copies each pixel in chunks of a constant size, the last of which overlaps the one before it. */
TR_INLINE void pick(char *out, const char *row, const Sample *samples, int64_t count, int64_t bytes, int64_t chunk) {
    for (int64_t x = 0; x < count; x++, out += bytes) {
        const char *pixel = row + samples[x].lower * bytes;
        for (int64_t at = 0; at < bytes - chunk; at += chunk)
            copy_chunk(out + at, pixel + at, chunk);
        copy_chunk(out + bytes - chunk, pixel + bytes - chunk, chunk);
    }
}

static void pick_columns(char *out, const char *row, const Sample *samples, int64_t count, int64_t bytes) {
    switch (bytes) {
    case 1: pick(out, row, samples, count, 1, 1); return;
    case 2: pick(out, row, samples, count, 2, 2); return;
    case 3: pick(out, row, samples, count, 3, 2); return;
    case 4: pick(out, row, samples, count, 4, 4); return;
    case 8: pick(out, row, samples, count, 8, 8); return;
    case 12: pick(out, row, samples, count, 12, 8); return;
    }
    if (VL > 4 && bytes >= (int64_t)sizeof(vf))
        pick(out, row, samples, count, bytes, sizeof(vf));
    else if (bytes >= 16)
        pick(out, row, samples, count, bytes, 16);
    else
        pick(out, row, samples, count, bytes, 4);
}

static void from_uint8(float *__restrict out, const uint8_t *__restrict in, int64_t length) {
    for (int64_t i = 0; i < length; i++)
        out[i] = in[i];
}

static void from_int32(float *__restrict out, const int32_t *__restrict in, int64_t length) {
    for (int64_t i = 0; i < length; i++)
        out[i] = (float)in[i];
}

const ResizeKernels TR_TABLE(resize_kernels) = {blend_columns, blend_rows, pick_columns, from_uint8, from_int32};
