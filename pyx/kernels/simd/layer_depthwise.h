/* Depthwise convolution: SPAN neighbouring outputs of one vector of channels at a time. Part of layer.c.

   The weights are one panel for each vector of channels, with the filter's taps in order. For the usual filters, each
   input vector is loaded once, and added into all the sums whose windows cover it. Padding is not multiplied but left
   out, which is the same for as long as the weights are finite. */

enum { SPAN = 8 };

/* SPAN outputs that are `step` apart. Their windows cover input columns that are `gap` floats apart, from `start`
   floats into a row on; a bit of `inside` is set for each column that is no padding. */
typedef struct {
    const Depthwise *layer;
    const float *const *rows;
    const float *weights;
    Target target;
    int64_t row_count, start, gap;
    uint32_t inside;
    int outputs;
} Span;

TR_INLINE void depthwise_vector(const int KW, const int S, const int partial, const Span *span, int64_t channel) {
    const Depthwise *d = span->layer;
    const float *w = span->weights + channel * d->taps;
    const vtail tail = lanes_below(d->channels - channel);
    const int64_t gap = span->gap;
    vf sums[SPAN], bias = v_load(d->epilogue->bias + channel);
    EACH(i, SPAN)
        sums[i] = bias;
    for (int64_t row = 0; row < span->row_count; row++, w += KW * VL) {
        const float *in = span->rows[row] + span->start + channel;
        uint32_t inside = span->inside;
        vf weights[7];
        EACH(k, KW)
            weights[k] = v_load(w + k * VL);
        EACH(column, (SPAN - 1) * S + KW) {
            if (TR_LIKELY(inside >> column & 1)) {
                vf x = v_hold(partial ? v_load_tail(in, tail) : v_load(in));
                EACH(k, KW)
                    if (column >= k && (column - k) % S == 0 && (column - k) / S < SPAN) {
                        sums[(column - k) / S] = v_fma(x, weights[k], sums[(column - k) / S]);
                    }
            }
            in += gap;
        }
    }
    store_tile(SPAN, 1, sums, d->epilogue, &span->target, 0, span->outputs, channel, partial, tail);
}

#define SPAN_KERNEL(KW, S)                                                                                             \
    static void depthwise_##KW##s##S(const Span *span) {                                                               \
        int64_t channel = 0, channels = span->layer->channels;                                                         \
        for (; channel + VL <= channels; channel += VL)                                                                \
            depthwise_vector(KW, S, 0, span, channel);                                                                 \
        if (channel < channels) depthwise_vector(KW, S, 1, span, channel);                                             \
    }
SPAN_KERNEL(3, 1)
SPAN_KERNEL(3, 2)
SPAN_KERNEL(5, 1)
SPAN_KERNEL(5, 2)
SPAN_KERNEL(7, 1)
SPAN_KERNEL(7, 2)

/* Any width, stride and dilation. Not fused, so that it rounds as TensorFlow does. That matters for filters over an
   image's own few channels: a local variance is the small difference of two such results. */
static void depthwise_any(const Span *span, int64_t x) {
    const Depthwise *d = span->layer;
    for (int64_t channel = 0; channel < d->channels; channel += VL) {
        const float *w = span->weights + channel * d->taps;
        const vtail tail = lanes_below(d->channels - channel);
        vf sums[SPAN], bias = v_load(d->epilogue->bias + channel);
        EACH(i, SPAN)
            sums[i] = bias;
        for (int64_t row = 0; row < span->row_count; row++) {
            for (int64_t k = 0; k < d->size; k++, w += VL) {
                EACH(i, SPAN) {
                    int64_t column = (x + i) * d->stride + k * d->dilation - d->before;
                    vf pixel = v_zero();
                    if (column >= 0 && column < d->input && span->rows[row])
                        pixel = v_load_tail(span->rows[row] + column * d->pixel + channel, tail);
                    else if (!d->multiplies_padding)
                        continue;
                    sums[i] = v_add(sums[i], v_mul(pixel, v_load(w)));
                }
            }
        }
        store_tile(SPAN, 1, sums, d->epilogue, &span->target, 0, span->outputs, channel, 1, tail);
    }
}

/* The bits below the count of columns, `step` apart, that lie before `distance`. */
TR_INLINE uint32_t columns_before(int64_t distance, int64_t step) {
    if (distance <= 0) return 0;
    int64_t count = step == 1 ? distance : (distance + step - 1) / step;
    return (1u << least(count, 31)) - 1;
}

static void depthwise(const Depthwise *d, const float *const *rows, int64_t first, int64_t count, const Target *t) {
    static void (*const kernels[3][2])(const Span *) = {
        {depthwise_3s1, depthwise_3s2}, {depthwise_5s1, depthwise_5s2}, {depthwise_7s1, depthwise_7s2}};
    const int is_usual = (d->size == 3 || d->size == 5 || d->size == 7) && d->stride <= (d->dilation == 1 ? 2 : 1);
    const int unrolled = is_usual && d->channels > 4 && !d->multiplies_padding;
    const int64_t step = unrolled ? d->dilation : 1; /* outputs a dilation apart share their columns */
    Span span = {d, rows, d->weights + first * d->size * VL, *t, count, 0, d->pixel * step, 0, 0};
    span.target.out_stride *= step;
    span.target.residual_stride *= step;
    for (int64_t phase = 0; phase < least(step, d->output); phase++) {
        int64_t left = step == 1 ? d->output : (d->output - phase + step - 1) / step;
        for (int64_t x = phase; left > 0; x += SPAN * step, left -= SPAN) {
            int64_t column = x * d->stride - d->before;
            span.outputs = (int)least(left, SPAN);
            span.target.out = t->out + x * t->out_stride;
            if (t->residual) span.target.residual = t->residual + x * t->residual_stride;
            if (unrolled) {
                span.start = column * d->pixel;
                span.inside = columns_before(d->input - column, step) & ~columns_before(-column, step);
                kernels[d->size / 2 - 1][d->stride - 1](&span);
            } else {
                depthwise_any(&span, x);
            }
        }
    }
    if (has_late_part(d->epilogue)) finish_stored(d->epilogue, t, 0, d->output, 0, d->channels);
}
