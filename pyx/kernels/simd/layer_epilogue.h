/* What happens to a layer's sums between the last multiply and the store. Part of layer.c.

   A kernel ends with a tile of sums in registers: a row for each pixel, and in it vectors of neighbouring channels.
   `store_tile` does the cheap steps there. The costly activations need the registers themselves, so `finish_stored`
   does them, and what follows them, on the stored tile while it is in the L1 cache.

   A NaN stays one throughout, as in TensorFlow: it is always the second operand of v_max and v_min. */

#define EACH(i, count) TR_UNROLL for (int i = 0; i < (count); i++)

TR_INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
TR_INLINE vtail lanes_below(int64_t count) { return v_tail(count < 0 ? 0 : least(count, VL)); }

/* Zero times a finite number is zero, and NaN otherwise. So `spoilt` stays zero for as long as all is finite. */
TR_INLINE vf v_spoil(vf spoilt, vf x) { return v_add(spoilt, v_mul(x, v_zero())); }

static int all_finite(const float *values, int64_t count) {
    vf spoilt[CHAINS];
    EACH(k, CHAINS)
        spoilt[k] = v_zero();
    int64_t i = 0;
    for (; i + CHAINS * VL <= count; i += CHAINS * VL) {
        EACH(k, CHAINS)
            spoilt[k] = v_spoil(spoilt[k], v_load(values + i + k * VL));
    }
    for (; i < count; i += VL)
        spoilt[0] = v_spoil(spoilt[0], v_load_tail(values + i, lanes_below(count - i)));
    vf total = v_zero();
    EACH(k, CHAINS)
        total = v_add(total, spoilt[k]);
    return v_sum_lanes(total) == 0;
}

/* The formula that a graph spells out is NaN at minus infinity, where it multiplies that by zero. */
TR_INLINE vf v_gelu_as_spelt(vf x) { return v_fma(v_min(v_zero(), x), v_zero(), v_gelu(x)); }

TR_INLINE vf v_prelu(vf x, vf slope) { return v_select(v_has_sign(x), v_mul(x, slope), x); }

TR_INLINE vf v_hard_swish(vf x, vf shift, vf low, vf high, vf scale) {
    return v_mul(v_mul(x, v_clamp(v_add(x, shift), low, high)), scale);
}

TR_INLINE int has_late_part(const Epilogue *e) {
    return e->activation > ACT_HARD_SWISH || e->scales || e->residual == RESIDUAL_AFTER;
}

#define MAP_PIXELS(expression)                                                                                         \
    for (int64_t m = 0; m < count; m++) {                                                                              \
        float *out = t->out + (first + m) * t->out_stride;                                                             \
        int64_t c = column;                                                                                            \
        for (; c + VL <= end; c += VL) {                                                                               \
            vf x = v_load(out + c);                                                                                    \
            v_store(out + c, expression);                                                                              \
        }                                                                                                              \
        if (c < end) {                                                                                                 \
            vf x = v_load_tail(out + c, v_tail(end - c));                                                              \
            v_store_tail(out + c, expression, v_tail(end - c));                                                        \
        }                                                                                                              \
    }

#define ACTIVATE(name, value)                                                                                          \
    static TR_WOVEN void name(float *out, int64_t stride, int64_t count, int64_t width) {                              \
        const vtail tail = v_tail(width % VL);                                                                         \
        float *waiting[CHAINS];                                                                                        \
        int held = 0;                                                                                                  \
        for (; count; count--, out += stride) {                                                                        \
            int64_t c = 0;                                                                                             \
            for (; c + VL <= width; c += VL) {                                                                         \
                waiting[held++] = out + c;                                                                             \
                if (held < CHAINS) continue;                                                                           \
                MAP_CHAINS(waiting[k], waiting[k], value);                                                             \
                held = 0;                                                                                              \
            }                                                                                                          \
            if (c < width) {                                                                                           \
                vf x = v_load_tail(out + c, tail);                                                                     \
                v_store_tail(out + c, value, tail);                                                                    \
            }                                                                                                          \
        }                                                                                                              \
        while (held--) {                                                                                               \
            vf x = v_load(waiting[held]);                                                                              \
            v_store(waiting[held], value);                                                                             \
        }                                                                                                              \
    }
ACTIVATE(apply_sigmoid, v_sigmoid(x))
ACTIVATE(apply_swish, v_mul(x, v_sigmoid(x)))
ACTIVATE(apply_tanh, v_tanh(x))
ACTIVATE(apply_elu, v_elu(x))
ACTIVATE(apply_gelu, v_gelu_as_spelt(x))
ACTIVATE(apply_gelu_tanh, v_gelu_tanh(x))

/* Narrow pixels that lie side by side are one long pixel to a function that ignores the channel. */
static void activate_stored(int activation, const Target *t, int64_t first, int64_t count, int64_t column,
                            int64_t end) {
    static void (*const apply[])(float *, int64_t, int64_t, int64_t) = {
        [ACT_SIGMOID] = apply_sigmoid, [ACT_SWISH] = apply_swish, [ACT_TANH] = apply_tanh,
        [ACT_ELU] = apply_elu,         [ACT_GELU] = apply_gelu,   [ACT_GELU_TANH] = apply_gelu_tanh};
    if (end - column == t->out_stride) {
        end = column + count * t->out_stride;
        count = 1;
    }
    if (apply[activation])
        apply[activation](t->out + first * t->out_stride + column, t->out_stride, count, end - column);
}

/* The rest of the epilogue, on `count` stored pixels from `first` on, in the channels [column, end). */
static void finish_stored(const Epilogue *e, const Target *t, int64_t first, int64_t count, int64_t column,
                          int64_t end) {
    activate_stored(e->activation, t, first, count, column, end);
    if (e->scales) MAP_PIXELS(v_fma(x, v_load(e->scales + c), v_load(e->shifts + c)))
    if (e->residual == RESIDUAL_AFTER) {
        end = least(end, t->residual_channels);
        MAP_PIXELS(v_add(x, v_load_tail(t->residual + (first + m) * t->residual_stride + c, lanes_below(end - c))))
    }
}

/* Stores the first `count` of MR pixels, each of NV vectors from `column` on. Only the last vector may be partial. */
TR_INLINE void store_tile(const int MR, const int NV, vf *sums, const Epilogue *e, const Target *t, int64_t first,
                          int count, int64_t column, const int partial, vtail tail) {
    if (e->factors) {
        EACH(v, NV) {
            vf factor = v_load(e->factors + column + v * VL), term = v_load(e->terms + column + v * VL);
            EACH(m, MR)
                sums[m * NV + v] = v_fma(sums[m * NV + v], factor, term);
        }
    }
    if (e->residual == RESIDUAL_BEFORE) {
        const int64_t stride = t->residual_stride;
        const float *row = t->residual + first * stride + column;
        if (TR_LIKELY(column + NV * VL <= t->residual_channels)) {
            EACH(m, MR) {
                if (m < count) {
                    EACH(v, NV)
                        sums[m * NV + v] = v_add(sums[m * NV + v], v_load(row + m * stride + v * VL));
                }
            }
        } else {
            EACH(v, NV) {
                const float *residual = row + v * VL;
                vtail lanes = lanes_below(t->residual_channels - column - v * VL);
                EACH(m, MR) {
                    if (m < count)
                        sums[m * NV + v] = v_add(sums[m * NV + v], v_load_tail(residual + m * stride, lanes));
                }
            }
        }
    }
    if (e->activation == ACT_CLAMP) {
        vf low = v_set(e->low), high = v_set(e->high);
        EACH(i, MR * NV)
            sums[i] = v_max(low, sums[i]);
        if (e->high != INFINITY) {
            EACH(i, MR * NV)
                sums[i] = v_min(high, sums[i]);
        }
    } else if (e->activation == ACT_PRELU) {
        EACH(v, NV) {
            vf slope = v_load(e->slopes + column + v * VL);
            EACH(m, MR)
                sums[m * NV + v] = v_prelu(sums[m * NV + v], slope);
        }
    } else if (e->activation == ACT_HARD_SWISH) {
        vf shift = v_set(e->shift), low = v_set(e->low), high = v_set(e->high), scale = v_set(e->scale);
        EACH(i, MR * NV)
            sums[i] = v_hard_swish(sums[i], shift, low, high, scale);
    }
    const int64_t stride = t->out_stride;
    float *out = t->out + first * stride + column;
    EACH(m, MR)
        if (m < count) {
            EACH(v, NV - partial)
                v_store(out + v * VL, sums[m * NV + v]);
            if (partial) v_store_tail(out + (NV - 1) * VL, sums[m * NV + NV - 1], tail);
            out += stride;
        }
}

static void finish(const Epilogue *e, const float *source, int64_t source_stride, int64_t count, int64_t channels,
                   const Target *t) {
    enum { PIXELS = 8 };
    for (int64_t first = 0; first < count; first += PIXELS) {
        int pixels = (int)least(count - first, PIXELS);
        for (int64_t c = 0; c < channels; c += VL) {
            vtail tail = lanes_below(channels - c);
            vf sums[PIXELS], bias = v_load(e->bias + c);
            EACH(m, PIXELS)
                sums[m] = m < pixels ? v_add(v_load_tail(source + (first + m) * source_stride + c, tail), bias) : bias;
            store_tile(PIXELS, 1, sums, e, t, first, pixels, c, 1, tail);
        }
        if (has_late_part(e)) finish_stored(e, t, first, pixels, 0, channels);
    }
}

/* The epilogue after the bias, for the channels [column, end) of `count` pixels. Rows of sums hold whole vectors. */
static inline void finish_sums(const Epilogue *e, const float *sums, int64_t pitch, const Target *t, int64_t first,
                               int64_t count, int64_t column, int64_t end) {
    enum { PIXELS = 8 };
    for (int64_t done = 0; done < count; done += PIXELS) {
        const int pixels = (int)least(count - done, PIXELS);
        for (int64_t c = column; c < end; c += VL) {
            vf tile[PIXELS];
            EACH(m, PIXELS)
                tile[m] = v_load(sums + (done + least(m, pixels - 1)) * pitch + c - column);
            store_tile(PIXELS, 1, tile, e, t, first + done, pixels, c, 1, lanes_below(end - c));
        }
    }
    if (has_late_part(e)) finish_stored(e, t, first, count, column, end);
}
