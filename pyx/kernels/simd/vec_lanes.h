/* Moves between the lanes of vectors, and what else complex numbers need, over vec.h.

   v_zip(a, b, &low, &high) deals a's and b's lanes out in turn: a0 b0 a1 b1 ... v_unzip undoes it. */
#ifndef TR_VEC_LANES_H
#define TR_VEC_LANES_H

TR_INLINE void v_zip(vf a, vf b, vf *low, vf *high) {
#if defined(TR_BUILD_AVX512)
    const __m512i first = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    *low = _mm512_permutex2var_ps(a, first, b);
    *high = _mm512_permutex2var_ps(a, _mm512_add_epi32(first, _mm512_set1_epi32(8)), b);
#elif defined(TR_BUILD_AVX2)
    const vf fronts = _mm256_unpacklo_ps(a, b), backs = _mm256_unpackhi_ps(a, b);
    *low = _mm256_permute2f128_ps(fronts, backs, 0x20);
    *high = _mm256_permute2f128_ps(fronts, backs, 0x31);
#elif defined(TR_BUILD_NEON)
    *low = vzip1q_f32(a, b);
    *high = vzip2q_f32(a, b);
#else
    *low = a;
    *high = b;
#endif
}

TR_INLINE void v_unzip(vf low, vf high, vf *a, vf *b) {
#if defined(TR_BUILD_AVX512)
    const __m512i even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    *a = _mm512_permutex2var_ps(low, even, high);
    *b = _mm512_permutex2var_ps(low, _mm512_add_epi32(even, _mm512_set1_epi32(1)), high);
#elif defined(TR_BUILD_AVX2)
    const vf fronts = _mm256_permute2f128_ps(low, high, 0x20), backs = _mm256_permute2f128_ps(low, high, 0x31);
    *a = _mm256_shuffle_ps(fronts, backs, 0x88);
    *b = _mm256_shuffle_ps(fronts, backs, 0xdd);
#elif defined(TR_BUILD_NEON)
    *a = vuzp1q_f32(low, high);
    *b = vuzp2q_f32(low, high);
#else
    *a = low;
    *b = high;
#endif
}

/* Transposes VL vectors. Each round of zips turns the bits of an element's index by one place. */
TR_INLINE void v_transpose(vf *tile) {
    TR_UNROLL
    for (int done = 1; done < VL; done *= 2) {
        vf zipped[VL + 1];
        TR_UNROLL
        for (int i = 0; i < VL / 2; i++)
            v_zip(tile[i], tile[i + VL / 2], &zipped[2 * i], &zipped[2 * i + 1]);
        TR_UNROLL
        for (int i = 0; i < VL; i++)
            tile[i] = zipped[i];
    }
}

/* The first `count` lanes, where that may be VL or more. */
TR_INLINE vf v_load_some(const float *p, int64_t count) {
    return TR_LIKELY(count >= VL) ? v_load(p) : v_load_tail(p, v_tail(count));
}

TR_INLINE void v_store_some(float *p, vf x, int64_t count) {
    if (TR_LIKELY(count >= VL))
        v_store(p, x);
    else
        v_store_tail(p, x, v_tail(count));
}

/* Large and small operands are scaled by a power of two, so that their squares stay in range. */
TR_INLINE vf v_hypot(vf a, vf b) {
    const vf size = v_add(v_abs(a), v_abs(b)), infinity = v_set(INFINITY);
    const vb large = v_greater(size, v_set(0x1p50f)), small = v_less(size, v_set(0x1p-50f));
    const vf scale = v_select(large, v_set(0x1p-80f), v_select(small, v_set(0x1p80f), v_set(1.0f)));
    const vf back = v_select(large, v_set(0x1p80f), v_select(small, v_set(0x1p-80f), v_set(1.0f)));
    const vf x = v_mul(a, scale), y = v_mul(b, scale), length = v_mul(v_sqrt(v_fma(x, x, v_mul(y, y))), back);
    return v_select(v_equal(v_abs(a), infinity), infinity, v_select(v_equal(v_abs(b), infinity), infinity, length));
}

#endif
