/* Copies one plane of rows and columns, each with a step in the source and in the target, whose cells are runs of
   bytes. A short run is a few moves of a constant size, which costs less than a call to memcpy. A plane of 4-byte cells
   that is dense along rows on one side and columns on the other is transposed in registers, a small tile at a time. */
#include "transpose.h"

#if defined(TR_X86)
#include <xmmintrin.h>
#define PREFETCH(p) _mm_prefetch(p, _MM_HINT_T0)
#elif defined(__GNUC__)
#define PREFETCH(p) __builtin_prefetch(p)
#else
#define PREFETCH(p) (void)(p)
#endif

#if defined(TR_BUILD_AVX2) || defined(TR_BUILD_AVX512)
#define WIDE 1
#endif

enum { LONG_RUN = 512, BLOCK = 16, LOOK_AHEAD = 8, CACHE_LINE = 64 };

TR_INLINE void move(char *target, const char *source, int size) {
#if defined(WIDE)
    if (size == 32) {
        _mm256_storeu_si256((__m256i *)target, _mm256_loadu_si256((const __m256i *)source));
        return;
    }
#endif
    memcpy(target, source, (size_t)size);
}

/* A run as moves of a constant `size`, the last of which may overlap the one before it. A size of 0 calls memcpy. */
TR_INLINE void move_run(char *target, const char *source, int64_t run, int size, int exact) {
    if (size == 0) {
        memcpy(target, source, (size_t)run);
        return;
    }
    move(target, source, size);
    if (exact) return;
    if (size == 32)
        for (int64_t done = 32; done < run - 32; done += 32)
            move(target + done, source + done, 32);
    move(target + run - size, source + run - size, size);
}

/* Chooses move_run's constants once, outside the loops. */
#define FOR_RUN(run, LOOPS)                                                                                            \
    if (run == 4)                                                                                                      \
        LOOPS(4, 1);                                                                                                   \
    else if (run == 8)                                                                                                 \
        LOOPS(8, 1);                                                                                                   \
    else if (run == 1)                                                                                                 \
        LOOPS(1, 1);                                                                                                   \
    else if (run < 4)                                                                                                  \
        LOOPS(2, 0);                                                                                                   \
    else if (run < 8)                                                                                                  \
        LOOPS(4, 0);                                                                                                   \
    else if (run <= 16)                                                                                                \
        LOOPS(8, 0);                                                                                                   \
    else if (run <= 32)                                                                                                \
        LOOPS(16, 0);                                                                                                  \
    else if (run <= LONG_RUN)                                                                                          \
        LOOPS(32, 0);                                                                                                  \
    else                                                                                                               \
        LOOPS(0, 0)

TR_INLINE void copy_loops(char *target, const char *source, CopyAxis rows, CopyAxis columns, int64_t run, int size,
                          int exact) {
    for (int64_t row = 0; row < rows.count; row++) {
        char *to = target + row * rows.target_step;
        const char *from = source + row * rows.source_step;
        for (int64_t i = 0; i < columns.count; i++)
            move_run(to + i * columns.target_step, from + i * columns.source_step, run, size, exact);
    }
}

static void repeat_words(char *target, const char *source, CopyAxis rows, int64_t count) {
    for (int64_t row = 0; row < rows.count; row++) {
        char *to = target + row * rows.target_step;
        uint32_t word;
        memcpy(&word, source + row * rows.source_step, 4);
        for (int64_t i = 0; i < count; i++)
            memcpy(to + 4 * i, &word, 4);
    }
}

static void copy(char *target, const char *source, const CopyAxis *rows, const CopyAxis *columns, int64_t run) {
    if (columns->count <= 4 && rows->count > columns->count && run <= 16) {
        const CopyAxis *longer = rows;
        rows = columns;
        columns = longer;
    }
#define COPY(size, exact) copy_loops(target, source, *rows, *columns, run, size, exact)
    if (run == 4 && columns->source_step == 0 && columns->target_step == 4)
        repeat_words(target, source, *rows, columns->count);
    else
        FOR_RUN(run, COPY);
}

TR_INLINE void gather_loops(char *target, const char *source, CopyAxis rows, const int64_t *indices, int64_t count,
                            int64_t run, int size, int exact) {
    const int64_t fetched = run < LONG_RUN ? run : LONG_RUN;
    for (int64_t row = 0; row < rows.count; row++) {
        char *to = target + row * rows.target_step;
        const char *from = source + row * rows.source_step;
        for (int64_t i = 0; i < count; i++) {
            /* The processor looks far enough ahead by itself when runs are short. */
            if ((size == 32 || size == 0) && i + LOOK_AHEAD < count) {
                const char *later = from + indices[i + LOOK_AHEAD] * run;
                for (int64_t line = 0; line < fetched; line += CACHE_LINE)
                    PREFETCH(later + line);
                PREFETCH(later + fetched - 1);
            }
            move_run(to + i * run, from + indices[i] * run, run, size, exact);
        }
    }
}

static void gather(char *target, const char *source, const CopyAxis *rows, const int64_t *indices, int64_t count,
                   int64_t run) {
#define GATHER(size, exact) gather_loops(target, source, *rows, indices, count, run, size, exact)
    FOR_RUN(run, GATHER);
}

/* From here on, steps are in words. Shuffles leave the bits of any 4-byte type as they are. */
typedef uint32_t word;

TR_INLINE void transpose_4x4(word *target, int64_t target_step, const word *source, int64_t source_step) {
#if defined(TR_X86)
    __m128 v[4];
    TR_UNROLL
    for (int i = 0; i < 4; i++)
        v[i] = _mm_loadu_ps((const float *)(source + i * source_step));
    _MM_TRANSPOSE4_PS(v[0], v[1], v[2], v[3]);
    TR_UNROLL
    for (int i = 0; i < 4; i++)
        _mm_storeu_ps((float *)(target + i * target_step), v[i]);
#elif defined(TR_BUILD_NEON)
    uint32x4x2_t even = vzipq_u32(vld1q_u32(source), vld1q_u32(source + 2 * source_step));
    uint32x4x2_t odd = vzipq_u32(vld1q_u32(source + source_step), vld1q_u32(source + 3 * source_step));
    TR_UNROLL
    for (int i = 0; i < 2; i++) {
        vst1q_u32(target + 2 * i * target_step, vzip1q_u32(even.val[i], odd.val[i]));
        vst1q_u32(target + (2 * i + 1) * target_step, vzip2q_u32(even.val[i], odd.val[i]));
    }
#else
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++)
            target[i * target_step + j] = source[j * source_step + i];
#endif
}

#if defined(WIDE)
/* Two 4x4 tiles side by side in the target, one in each half of the registers. */
TR_INLINE void transpose_4x8(word *target, int64_t target_step, const word *source, int64_t source_step) {
    __m256 v[4];
    TR_UNROLL
    for (int i = 0; i < 4; i++) {
        __m128 left = _mm_loadu_ps((const float *)(source + i * source_step));
        __m128 right = _mm_loadu_ps((const float *)(source + (i + 4) * source_step));
        v[i] = _mm256_insertf128_ps(_mm256_castps128_ps256(left), right, 1);
    }
    __m256 low01 = _mm256_unpacklo_ps(v[0], v[1]), high01 = _mm256_unpackhi_ps(v[0], v[1]);
    __m256 low23 = _mm256_unpacklo_ps(v[2], v[3]), high23 = _mm256_unpackhi_ps(v[2], v[3]);
    _mm256_storeu_ps((float *)target, _mm256_shuffle_ps(low01, low23, 0x44));
    _mm256_storeu_ps((float *)(target + target_step), _mm256_shuffle_ps(low01, low23, 0xEE));
    _mm256_storeu_ps((float *)(target + 2 * target_step), _mm256_shuffle_ps(high01, high23, 0x44));
    _mm256_storeu_ps((float *)(target + 3 * target_step), _mm256_shuffle_ps(high01, high23, 0xEE));
}
#endif

/* The start of a block, moved back so that the last one ends with the axis. */
TR_INLINE int64_t block_start(int64_t start, int64_t size, int64_t count) {
    return start + size <= count ? start : count - size;
}

TR_INLINE void transpose_tiles(word *target, int64_t target_step, const word *source, int64_t source_step, int64_t rows,
                               int64_t columns, int width) {
    for (int64_t i = 0; i < rows; i += 4)
        for (int64_t j = 0; j < columns; j += width) {
            int64_t row = block_start(i, 4, rows), column = block_start(j, width, columns);
            word *to = target + row * target_step + column;
            const word *from = source + column * source_step + row;
#if defined(WIDE)
            if (width == 8) {
                transpose_4x8(to, target_step, from, source_step);
                continue;
            }
#endif
            transpose_4x4(to, target_step, from, source_step);
        }
}

/* Compilers turn these two into shuffles, since `ways` and BLOCK are constants. */
TR_INLINE void interleave(word *__restrict target, const word *__restrict source, int64_t step, int64_t count,
                          int ways) {
    for (int64_t done = 0; done < count; done += BLOCK) {
        int64_t start = block_start(done, BLOCK, count);
        for (int64_t i = 0; i < BLOCK; i++) {
            TR_UNROLL
            for (int way = 0; way < ways; way++)
                target[(start + i) * ways + way] = source[way * step + start + i];
        }
    }
}

TR_INLINE void deinterleave(word *__restrict target, int64_t step, const word *__restrict source, int64_t count,
                            int ways) {
    for (int64_t done = 0; done < count; done += BLOCK) {
        int64_t start = block_start(done, BLOCK, count);
        word parts[3][BLOCK];
        for (int64_t i = 0; i < BLOCK; i++) {
            TR_UNROLL
            for (int way = 0; way < ways; way++)
                parts[way][i] = source[(start + i) * ways + way];
        }
        TR_UNROLL
        for (int way = 0; way < ways; way++)
            memcpy(target + way * step + start, parts[way], sizeof parts[way]);
    }
}

static void transpose(char *target, const char *source, const CopyAxis *rows, const CopyAxis *columns, int64_t run) {
    word *to = (word *)target;
    const word *from = (const word *)source;
    const int64_t height = rows->count, to_step = rows->target_step / 4;
    const int64_t width = columns->count, from_step = columns->source_step / 4;
    if (width == 2 && to_step == 2 && height >= BLOCK)
        interleave(to, from, from_step, height, 2);
    else if (width == 3 && to_step == 3 && height >= BLOCK)
        interleave(to, from, from_step, height, 3);
    else if (height == 2 && from_step == 2 && width >= BLOCK)
        deinterleave(to, to_step, from, width, 2);
    else if (height == 3 && from_step == 3 && width >= BLOCK)
        deinterleave(to, to_step, from, width, 3);
#if defined(WIDE)
    else if (height >= 4 && width >= 8)
        transpose_tiles(to, to_step, from, from_step, height, width, 8);
#endif
    else if (height >= 4 && width >= 4)
        transpose_tiles(to, to_step, from, from_step, height, width, 4);
    else
        copy(target, source, rows, columns, run);
}

const CopyKernels TR_TABLE(copy_kernels) = {copy, transpose, gather};
