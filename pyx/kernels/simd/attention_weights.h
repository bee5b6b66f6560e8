/* From rows of scores to their weights: the masks and the softmax. Part of attention.c.

   A row is padded to whole vectors, and what lies in the padding does not matter. A mask is not padded. */

/* Extents hold for scores up to this size, which still lets the usual mask of -10000 outweigh any two of them. */
#define LARGEST_SCORE 4000.0f
#define VANISHING 110.0f /* the exponential of minus this is 0 */

static const float lane_numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

/* Which of VL bools are false. */
TR_INLINE vb are_false(const char *flags) {
#if defined(TR_BUILD_AVX512)
    return _mm_cmpeq_epi8_mask(_mm_loadu_si128((const __m128i *)flags), _mm_setzero_si128());
#elif defined(TR_BUILD_AVX2)
    const __m256i wide = _mm256_cvtepu8_epi32(_mm_loadu_si64(flags));
    return _mm256_castsi256_ps(_mm256_cmpeq_epi32(wide, _mm256_setzero_si256()));
#elif defined(TR_BUILD_NEON)
    uint32_t four;
    memcpy(&four, flags, sizeof four);
    return vceqzq_u32(vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(four)))));
#else
    return !*flags;
#endif
}

static void select_row(Stage stage, float *row, const char *flags, int64_t step, int64_t count) {
    const int keeps = stage.kind == STAGE_KEEP;
    const vf fill = v_set(stage.fill);
    int64_t i = 0;
    for (; step && i + VL <= count; i += VL) {
        const vf x = v_load(row + i);
        const vb is_false = are_false(flags + i);
        v_store(row + i, keeps ? v_select(is_false, fill, x) : v_select(is_false, x, fill));
    }
    for (; i < count; i++)
        row[i] = (flags[i * step] != 0) == keeps ? row[i] : stage.fill;
}

TR_INLINE vf combine(const int kind, vf x, vf mask) {
    switch (kind) {
    case STAGE_ADD: return v_add(x, mask);
    case STAGE_SUBTRACT: return v_sub(x, mask);
    case STAGE_MULTIPLY: return v_mul(x, mask);
    case STAGE_DIVIDE: return v_div(x, mask);
    default: return v_mul(v_tanh(x), mask);
    }
}

TR_INLINE void combine_row(const int kind, float *row, const float *mask, int64_t step, int64_t count) {
    int64_t i = 0;
    for (; step && i + VL <= count; i += VL)
        v_store(row + i, combine(kind, v_load(row + i), v_load(mask + i)));
    if (i == count) return;
    const vf rest = step ? v_load_tail(mask + i, v_tail(count - i)) : v_set(*mask);
    for (; i < count; i += VL)
        v_store(row + i, combine(kind, v_load(row + i), rest));
}

/* The stages [first, end) on one query's row. */
static void apply_stages(const Attention *a, const Head *head, int first, int end, int64_t query, float *row,
                         Extent extent) {
    const int64_t count = extent.end - extent.begin;
    row += extent.begin;
    for (int s = first; s < end; s++) {
        const int64_t step = a->column_steps[MASKS + s], at = query * a->row_steps[MASKS + s] + extent.begin * step;
        const char *mask = head->data[MASKS + s];
        switch (a->stages[s].kind) {
        case STAGE_ADD: combine_row(STAGE_ADD, row, (const float *)mask + at, step, count); break;
        case STAGE_SUBTRACT: combine_row(STAGE_SUBTRACT, row, (const float *)mask + at, step, count); break;
        case STAGE_MULTIPLY: combine_row(STAGE_MULTIPLY, row, (const float *)mask + at, step, count); break;
        case STAGE_DIVIDE: combine_row(STAGE_DIVIDE, row, (const float *)mask + at, step, count); break;
        case STAGE_TANH: combine_row(STAGE_TANH, row, (const float *)mask + at, step, count); break;
        default: select_row(a->stages[s], row, mask + at, step, count);
        }
    }
}

/* Also sets the padding to minus infinity. It may or may not notice a NaN. */
static float largest_score(float *row, int64_t count) {
    const int64_t last = (count - 1) / VL * VL;
    const vb is_inside = v_less(v_load(lane_numbers), v_set((float)(count - last)));
    vf most = v_select(is_inside, v_load(row + last), v_set(-INFINITY));
    int64_t i = 0;
    v_store(row + last, most);
    for (; i + 4 * VL <= last; i += 4 * VL) {
        const vf first = v_max(v_load(row + i), v_load(row + i + VL));
        most = v_max(most, v_max(first, v_max(v_load(row + i + 2 * VL), v_load(row + i + 3 * VL))));
    }
    for (; i < last; i += VL)
        most = v_max(most, v_load(row + i));
    return v_max_lanes(most);
}

/* e^x for x <= 0, as a whole power of two times a fit of 2^f over [0, 1) that is off by 1e-7. */
TR_INLINE vf exp_of_negative(vf x) {
    static const float fit[6] = {0.00186713057f, 0.00901702925f, 0.0557999139f, 0.24016445f, 0.693151312f, 1.0f};
    const vf power = v_mul(x, v_set(1.44269504f));
#if defined(TR_BUILD_AVX512)
    const vf fraction = _mm512_reduce_ps(power, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
#else
    const vf bounded = v_max(v_set(-127.0f), power), whole = v_floor(bounded), fraction = v_sub(bounded, whole);
#endif
    vf p = v_set(fit[0]);
    TR_UNROLL
    for (int i = 1; i < 6; i++)
        p = v_fma(p, fraction, v_set(fit[i]));
#if defined(TR_BUILD_AVX512)
    return _mm512_scalef_ps(p, power);
#else
    return v_mul(p, v_pow2(whole)); /* the exponent -127 has the bits of 0 */
#endif
}

/* Replaces each x by e^(x - shift), and gives their sum. */
static TR_WOVEN float exponentiate(float *row, int64_t count, float shift) {
    const vf shifts = v_set(shift);
    vf sum = v_zero();
    int64_t i = 0;
    for (; i + (CHAINS - 1) * VL < count; i += CHAINS * VL) {
        vf y[CHAINS];
        EACH(k, CHAINS)
            y[k] = exp_of_negative(v_sub(v_load(row + i + k * VL), shifts));
        EACH(k, CHAINS)
            v_store(row + i + k * VL, y[k]);
        sum = v_add(sum, v_add(v_add(y[0], y[1]), v_add(y[2], y[3])));
    }
    for (; i < count; i += VL) {
        const vf y = exp_of_negative(v_sub(v_load(row + i), shifts));
        v_store(row + i, y);
        sum = v_add(sum, y);
    }
    return v_sum_lanes(sum);
}

/* Turns the scores of up to ROWS queries into weights, each row of which still lacks its factor in `scales`.
   The rows take each pass together, since one row's passes wait for each other. */
static void weigh(const Attention *a, const Head *head, int64_t query, int64_t rows, float *scores, int64_t step,
                  Extent extent, float *scales) {
    const int64_t count = extent.end - extent.begin;
    float shifts[ROWS];
    for (int64_t r = 0; r < rows && a->softmax_at; r++)
        apply_stages(a, head, 0, a->softmax_at, query + r, scores + r * step, extent);
    for (int64_t r = 0; r < rows; r++)
        shifts[r] = largest_score(scores + r * step + extent.begin, count);
    for (int64_t r = 0; r < rows; r++)
        scales[r] = a->total / exponentiate(scores + r * step + extent.begin, count, shifts[r]);
    for (int64_t r = 0; r < rows && a->softmax_at < a->stage_count; r++) {
        combine_row(STAGE_MULTIPLY, scores + r * step + extent.begin, scales + r, 0, count);
        apply_stages(a, head, a->softmax_at, a->stage_count, query + r, scores + r * step, extent);
        scales[r] = 1;
    }
}

/* Whether each of VL keys has a weight of exactly 0: its highest score is below the bar, and `late` is 0. */
TR_INLINE int are_empty(const float *highest, const float *late, vf bar) {
    const vf is_low = v_select(v_less(v_load(highest), bar), v_abs(v_load(late)), v_set(1.0f));
    return v_sum_lanes(is_low) == 0;
}

/* Each stage keeps or reverses the order of scores, so the two extremes bound what any score can become. A key counts
   unless its best is far below another key's worst, and the stages after the softmax leave its 0 alone. */
static Extent find_extent(const Attention *a, const Head *head, int64_t query, Workspace *workspace) {
    const int64_t padded = whole_vectors(a->keys);
    const Extent all = {0, a->keys};
    float *low = workspace->floats, *high = low + padded, *late = high + padded;
    for (int64_t i = 0; i < padded; i += VL) {
        v_store(low + i, v_set(-LARGEST_SCORE));
        v_store(high + i, v_set(LARGEST_SCORE));
        v_store(late + i, v_zero());
    }
    apply_stages(a, head, 0, a->softmax_at, query, low, all);
    apply_stages(a, head, 0, a->softmax_at, query, high, all);
    apply_stages(a, head, a->softmax_at, a->stage_count, query, late, all);
    for (int64_t i = 0; i < padded; i += VL) {
        const vf first = v_load(low + i), second = v_load(high + i);
        v_store(low + i, v_minimum(first, second));
        v_store(high + i, v_maximum(first, second));
    }
    for (int64_t i = a->keys; i < padded; i++) {
        high[i] = -INFINITY;
        late[i] = 0;
    }
    const vf bar = v_set(largest_score(low, a->keys) - VANISHING);
    Extent extent = {0, padded};
    while (extent.end > VL && are_empty(high + extent.end - VL, late + extent.end - VL, bar))
        extent.end -= VL;
    while (extent.begin + VL < extent.end && are_empty(high + extent.begin, late + extent.begin, bar))
        extent.begin += VL;
    extent.end = least(extent.end, a->keys);
    return extent;
}
