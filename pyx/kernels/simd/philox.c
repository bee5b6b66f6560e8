/* A block's counter is the words a, b, c and d. Each of ten rounds multiplies two of them by constants, and mixes the
   products' high halves with the other two and with that round's key. Here a word is the low half of a 64-bit lane,
   whose high half may hold anything. */
#include "philox.h"

#include "doubles.h"

#if defined(TR_BUILD_AVX512)
typedef __m512i vw;
#define w_set(x) _mm512_set1_epi64((int64_t)(x))
#define w_times _mm512_mul_epu32
#define w_high(x) _mm512_shuffle_epi32(x, _MM_PERM_CDAB)
#define w_mix(a, b, c) _mm512_ternarylogic_epi64(a, b, c, 0x96)
#define w_join(low, high) _mm512_mask_shuffle_epi32(low, 0xaaaa, high, _MM_PERM_CDAB)
#elif defined(TR_BUILD_AVX2)
typedef __m256i vw;
#define w_set(x) _mm256_set1_epi64x((int64_t)(x))
#define w_times _mm256_mul_epu32
#define w_high(x) _mm256_shuffle_epi32(x, 0xb1)
#define w_mix(a, b, c) _mm256_xor_si256(a, _mm256_xor_si256(b, c))
#define w_join(low, high) _mm256_blend_epi32(low, w_high(high), 0xaa)
#else
typedef uint64_t vw;
#define w_set(x) ((uint64_t)(x))
#define w_times(a, b) ((uint64_t)(uint32_t)(a) * (b))
#define w_high(x) ((x) >> 32)
#define w_mix(a, b, c) ((a) ^ (b) ^ (c))
#define w_join(low, high) ((uint32_t)(low) | (high) << 32)
#endif

enum { LANES = sizeof(vw) / 8, TOGETHER = VREGS / 8, STEP = LANES * TOGETHER };

/* Turns STEP counters into their blocks. */
TR_INLINE void scramble(uint64_t *low, uint64_t *high, const vw *keys) {
    vw a[TOGETHER], b[TOGETHER], c[TOGETHER], d[TOGETHER];
    TR_UNROLL
    for (int i = 0; i < TOGETHER; i++) {
        a[i] = ((vw *)low)[i];
        b[i] = w_high(a[i]);
        c[i] = ((vw *)high)[i];
        d[i] = w_high(c[i]);
    }
    TR_UNROLL
    for (int round = 0; round < 10; round++) {
        TR_UNROLL
        for (int i = 0; i < TOGETHER; i++) {
            const vw first = w_times(a[i], w_set(0xD2511F53)), second = w_times(c[i], w_set(0xCD9E8D57));
            a[i] = w_mix(w_high(second), b[i], keys[2 * round]);
            c[i] = w_mix(w_high(first), d[i], keys[2 * round + 1]);
            b[i] = second;
            d[i] = first;
        }
    }
    TR_UNROLL
    for (int i = 0; i < TOGETHER; i++) {
        ((vw *)low)[i] = w_join(a[i], b[i]);
        ((vw *)high)[i] = w_join(c[i], d[i]);
    }
}

static void blocks(uint32_t *__restrict words, const Stream *stream, const uint64_t *offsets, uint64_t first,
                   int64_t count) {
    vw keys[20], halves[2][PHILOX_BATCH / LANES];
    uint64_t *low = (uint64_t *)halves[0], *high = (uint64_t *)halves[1];
    const Stream start = *stream;
    const int64_t padded = (count + STEP - 1) / STEP * STEP;
    for (uint64_t round = 0; round < 10; round++) {
        keys[2 * round] = w_set(start.key + round * 0x9E3779B9);
        keys[2 * round + 1] = w_set((start.key >> 32) + round * 0xBB67AE85);
    }
    for (int64_t i = 0; i < padded; i++)
        low[i] = first + (uint64_t)i;
    if (offsets) memcpy(low, offsets, (size_t)count * 8);
    for (int64_t i = 0; i < padded; i++) {
        low[i] += start.low;
        high[i] = start.high + (low[i] < start.low);
    }
    for (int64_t i = 0; i < padded; i += STEP)
        scramble(low + i, high + i, keys);
    for (int64_t i = 0; i < count; i++) {
        memcpy(words + 4 * i, low + i, 8);
        memcpy(words + 4 * i + 2, high + i, 8);
    }
}

TR_INLINE float fraction(uint32_t word) { return (float)(int32_t)(word & 0x7fffff) * (1.0f / 0x800000); }

static void uniform(float *__restrict out, const uint32_t *__restrict words, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        out[i] = fraction(words[i]);
}

/* Box and Muller's, rounded to float32 wherever TensorFlow's is. A fraction of 0 counts as 1e-7. */
static void normal(float *__restrict out, const uint32_t *__restrict words, int64_t pairs) {
    for (int64_t i = 0; i < pairs; i++) {
        const float least = (float)((words[2 * i] & 0x7fffff) == 0) * 1e-7f;
        const float radius = sqrtf(-2.0f * (float)plain_log(fraction(words[2 * i]) + least));
        double sine, cosine;
        plain_sincos((float)(2 * PI * fraction(words[2 * i + 1])), &sine, &cosine);
        out[2 * i] = (float)sine * radius;
        out[2 * i + 1] = (float)cosine * radius;
    }
}

static void odds(double *__restrict out, const float *__restrict logits, int64_t count) {
    vf most = v_set(-INFINITY);
    int64_t at = 0;
    for (; at + VL <= count; at += VL) {
        const vf x = v_load(logits + at);
        most = v_max(most, v_select(v_less(x, v_set(INFINITY)), x, most));
    }
    double largest = v_max_lanes(most);
    for (; at < count; at++)
        if (isfinite(logits[at]) && logits[at] > largest) largest = logits[at];
    for (int64_t i = 0; i < count; i++) {
        const double x = logits[i] - largest;
        const uint64_t is_near = ((bits_of(fabs(x)) - bits_of(700)) >> 63); /* as integers, NaN is the farthest */
        out[i] = double_of(bits_of(plain_exp(x)) & (0 - is_near));
    }
}

const PhiloxKernels TR_TABLE(philox_kernels) = {blocks, uniform, normal, odds};
