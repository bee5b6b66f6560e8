/* Changes of colour, on a stretch of pixels that is taken apart into three planes. A hue is a fraction of a turn. */

typedef struct {
    vf hue, chroma, value;
} Color;

TR_INLINE Color color_of(vf red, vf green, vf blue) {
    const vf value = v_maximum(v_maximum(red, green), blue), chroma = v_sub(value, v_min(v_min(red, green), blue));
    const vf unit = v_mul(v_div(v_set(1.0f), chroma), v_set(1.0f / 6));
    const vf of_green = v_add(v_mul(unit, v_sub(blue, red)), v_set(2.0f / 6));
    const vf of_blue = v_add(v_mul(unit, v_sub(red, green)), v_set(4.0f / 6));
    vf hue = v_select(v_equal(green, value), of_green, of_blue);
    hue = v_select(v_equal(red, value), v_mul(unit, v_sub(green, blue)), hue);
    hue = v_select(v_equal(chroma, v_zero()), v_zero(), hue); /* grey has no hue, and NaN stays NaN */
    return (Color){v_select(v_less(hue, v_zero()), v_add(hue, v_set(1.0f)), hue), chroma, value};
}

TR_INLINE vf saturation_of(Color color) {
    return v_select(v_equal(v_min(v_zero(), color.value), color.value), v_zero(), v_div(color.chroma, color.value));
}

/* The red, green or blue of a hue at full saturation and value. */
TR_INLINE vf pure_part(vf hue, int channel) {
    const vf distance = v_abs(v_sub(v_mul(hue, v_set(6.0f)), v_set(channel == 0 ? 3.0f : 2.0f * (float)channel)));
    return v_clamp(channel == 0 ? v_sub(distance, v_set(1.0f)) : v_sub(v_set(2.0f), distance), v_zero(), v_set(1.0f));
}

TR_INLINE void recolor_vector(int which, vf amount, vf *parts) {
    const vf one = v_set(1.0f);
    vf hue = parts[0], saturation = parts[1], value = parts[2], chroma = v_zero();
    if (which != HSV_TO_RGB) {
        const Color color = color_of(parts[0], parts[1], parts[2]);
        hue = color.hue;
        chroma = color.chroma;
        value = color.value;
        if (which != TURN_HUE) saturation = saturation_of(color);
    }
    if (which == RGB_TO_HSV) {
        parts[0] = hue;
        parts[1] = saturation;
        parts[2] = value;
    } else if (which == TURN_HUE) {
        hue = v_add(hue, amount);
        hue = v_sub(hue, v_floor(hue));
        TR_UNROLL
        for (int c = 0; c < 3; c++)
            parts[c] = v_sub(value, v_mul(chroma, v_sub(one, pure_part(hue, c))));
    } else {
        if (which == SCALE_SATURATION) saturation = v_clamp(v_mul(saturation, amount), v_zero(), one);
        TR_UNROLL
        for (int c = 0; c < 3; c++)
            parts[c] = v_mul(v_add(v_sub(one, saturation), v_mul(saturation, pure_part(hue, c))), value);
    }
}

enum { STRETCH = 64 };

static void recolor_stretch(int which, float amount, float *__restrict out, const float *__restrict in) {
    float planes[3][STRETCH];
    for (int i = 0; i < STRETCH; i++) {
        planes[0][i] = in[3 * i];
        planes[1][i] = in[3 * i + 1];
        planes[2][i] = in[3 * i + 2];
    }
    for (int i = 0; i < STRETCH; i += VL) {
        vf parts[3] = {v_load(planes[0] + i), v_load(planes[1] + i), v_load(planes[2] + i)};
        recolor_vector(which, v_set(amount), parts);
        TR_UNROLL
        for (int c = 0; c < 3; c++)
            v_store(planes[c] + i, parts[c]);
    }
    for (int i = 0; i < STRETCH; i++) {
        out[3 * i] = planes[0][i];
        out[3 * i + 1] = planes[1][i];
        out[3 * i + 2] = planes[2][i];
    }
}

static void recolor(int which, float amount, float *out, const float *in, int64_t pixels) {
    float given[3 * STRETCH] = {0}, results[3 * STRETCH];
    for (; pixels >= STRETCH; pixels -= STRETCH, out += 3 * STRETCH, in += 3 * STRETCH)
        recolor_stretch(which, amount, out, in);
    memcpy(given, in, (size_t)pixels * 3 * sizeof(float));
    recolor_stretch(which, amount, results, given);
    memcpy(out, results, (size_t)pixels * 3 * sizeof(float));
}
