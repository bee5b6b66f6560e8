/* The products of a band of rows with a strip of weights. Part of int8.c.

   A tile keeps a vector of sums for each of its rows and each VL of its columns. It broadcasts four codes of a row, and
   each lane multiplies them with the four weights of its column. x86 has three ways to do that:

   - VNNI takes unsigned codes, so they are arranged with an offset of 128.
   - Without it, the product of bytes would saturate. Codes are widened to int16 when they are arranged, and weights
   when they are loaded: first the even ones of each four, and then the odd ones.
   - AMX multiplies 16 rows with 16 columns over a whole chunk. See int8_amx.h. */

enum { BAND_ROWS = VL == 8 ? 25 : 24, GROUP_BYTES = 4 * INT8_STRIP };

#if defined(TR_BUILD_AVX512) || defined(TR_BUILD_AVX2)
#define IS_WIDE(method) ((method) == INT8_PLAIN)

static void arrange_wide(char *row, const int8_t *codes, int64_t depth) {
    const __m128i evens_first = _mm_setr_epi8(0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15);
    for (int64_t k = 0; k < depth; k += 16) {
        const __m128i bytes = _mm_shuffle_epi8(_mm_loadu_si128((const __m128i *)(codes + k)), evens_first);
        _mm256_storeu_si256((__m256i *)(row + 2 * k), _mm256_cvtepi8_epi16(bytes));
    }
}

static void arrange_unsigned(char *row, const int8_t *codes, int64_t depth) {
    for (int64_t k = 0; k < depth; k += 32) {
        const __m256i bytes = _mm256_loadu_si256((const __m256i *)(codes + k));
        _mm256_storeu_si256((__m256i *)(row + k), _mm256_xor_si256(bytes, _mm256_set1_epi8(-128)));
    }
}

TR_INLINE vi load_weights(const int method, const int8_t *p, const int half) {
    if (!IS_WIDE(method)) return vi_load(p);
    return half ? vi_odd_bytes(vi_load(p)) : vi_even_bytes(vi_load(p));
}
#else
#define IS_WIDE(method) 0
#define load_weights(method, p, half) vi_load(p)

static void arrange_signed(char *row, const int8_t *codes, int64_t depth) { memcpy(row, codes, (size_t)depth); }
#endif

#if VL > 1
enum { TILE_ROWS = VL == 16 ? 8 : VL == 8 ? 5 : 6, TILE_VECTORS = VL == 4 ? 4 : 2, STRIP_VECTORS = INT8_STRIP / VL };

/* MR rows from `first` on, and NV vectors from `column` on. It prefetches `stride` bytes for each four of the depth. */
TR_INLINE const int8_t *tile(const int method, const int MR, const int NV, int32_t *out, const Int8Band *band,
                             int64_t first, int column, const int8_t *ahead, int64_t stride) {
    const int halves = IS_WIDE(method) ? 2 : 1;
    const int64_t pitch = band->pitch;
    const char *codes = band->rows + first * pitch;
    const int8_t *weights = band->strip + 4 * column, *end = weights + band->depth * INT8_STRIP;
    vi sums[TILE_ROWS * TILE_VECTORS], loaded[STRIP_VECTORS];
    EACH(i, MR * NV)
        sums[i] = vi_set(0);
    for (; weights < end; weights += GROUP_BYTES, codes += 4 * halves, ahead += stride) {
        v_prefetch_far(ahead);
        if (MR < TILE_ROWS) v_prefetch_far(ahead + 64);
        EACH(half, halves) {
            EACH(v, NV)
                loaded[v] = load_weights(method, weights + 4 * VL * v, half);
            EACH(m, MR) {
                const vi four = vi_set(load_word(codes + m * pitch + 4 * half));
                EACH(v, NV)
                    sums[m * NV + v] = vi_dot(method, sums[m * NV + v], four, loaded[v]);
            }
        }
    }
    EACH(m, MR) {
        EACH(v, NV)
            vi_store(out + (first + m) * INT8_STRIP + column + v * VL, sums[m * NV + v]);
    }
    return ahead;
}

/* One row is bound by memory, so its tile takes the whole width of the strip and reads it once. */
TR_INLINE void multiply_tiles(const int method, int32_t *sums, const Int8Band *band) {
    const int64_t tiles = (band->count + TILE_ROWS - 1) / TILE_ROWS * (STRIP_VECTORS / TILE_VECTORS);
    const int64_t stride = 4 * band->ahead_bytes / (band->depth * (band->count == 1 ? 1 : tiles));
    const int8_t *ahead = band->ahead;
    for (int64_t first = 0; first < band->count; first += TILE_ROWS) {
        const int64_t left = band->count - first;
        if (left == 1) {
            tile(method, 1, STRIP_VECTORS, sums, band, first, 0, ahead, stride);
            return;
        }
        for (int column = 0; column < INT8_STRIP; column += TILE_VECTORS * VL) {
            if (left <= TILE_ROWS / 2)
                ahead = tile(method, TILE_ROWS / 2, TILE_VECTORS, sums, band, first, column, ahead, stride);
            else
                ahead = tile(method, TILE_ROWS, TILE_VECTORS, sums, band, first, column, ahead, stride);
        }
    }
}

static void multiply_plain(int32_t *sums, const Int8Band *band) { multiply_tiles(INT8_PLAIN, sums, band); }
static void multiply_dot(int32_t *sums, const Int8Band *band) { multiply_tiles(INT8_DOT, sums, band); }

#else
/* Each column has four sums, one for each weight of a group, so that a compiler can use vectors. */
static void multiply_plain(int32_t *sums, const Int8Band *band) {
    for (int64_t m = 0; m < band->count; m++) {
        const int8_t *codes = (const int8_t *)band->rows + m * band->pitch;
        int32_t parts[GROUP_BYTES] = {0};
        for (int64_t k = 0; k < band->depth; k += 4) {
            const int8_t *weights = band->strip + k * INT8_STRIP;
            for (int n = 0; n < GROUP_BYTES; n += 4) {
                EACH(i, 4)
                    parts[n + i] += (int16_t)(codes[k + i] * weights[n + i]);
            }
        }
        for (int n = 0; n < INT8_STRIP; n++)
            sums[m * INT8_STRIP + n] = parts[4 * n] + parts[4 * n + 1] + parts[4 * n + 2] + parts[4 * n + 3];
    }
}
#endif
