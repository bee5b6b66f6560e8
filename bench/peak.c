/* One core's peak rate of multiply-adds and its read bandwidth, to hold a profile against. For GCC and Clang:

       cc -O2 -march=native -ffp-contract=fast bench/peak.c -o build/peak && build/peak */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#if defined(__AVX512F__)
enum { BYTES = 64 };
#elif defined(__AVX2__)
enum { BYTES = 32 };
#else
enum { BYTES = 16 };
#endif
enum { SUMS = 12, ROUNDS = 9 };

typedef float vector __attribute__((vector_size(BYTES)));
#define EACH_SUM(i) _Pragma("GCC unroll 12") for (int i = 0; i < SUMS; i++)

static volatile float one = 1, sink;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static double gigaflops(void) {
    const long steps = 20000000;
    vector sums[SUMS], factor = (vector){0} + one, term = factor - one;
    EACH_SUM(i) sums[i] = factor + (float)i;
    double start = now();
    for (long step = 0; step < steps; step++)
        EACH_SUM(i) sums[i] = sums[i] * factor + term;
    EACH_SUM(i) sink = sums[i][0];
    return 2.0 * steps * SUMS * (BYTES / 4) / (now() - start) / 1e9;
}

static double gigabytes(const vector *data, long bytes) {
    const long count = bytes / BYTES / SUMS * SUMS, passes = (1L << 29) / bytes;
    vector sums[SUMS] = {0};
    double start = now();
    for (long pass = 0; pass < passes; pass++)
        for (long at = 0; at < count; at += SUMS)
            EACH_SUM(i) sums[i] += data[at + i];
    EACH_SUM(i) sink = sums[i][0];
    return (double)count * BYTES * passes / (now() - start) / 1e9;
}

int main(void) {
    const long sizes[] = {16L << 10, 256L << 10, 4L << 20, 256L << 20};
    vector *data = aligned_alloc(64, sizes[3]);
    double best = 0, rate;
    if (!data) return 1;
    memset(data, 0x3f, sizes[3]);
    for (int round = 0; round < ROUNDS; round++)
        best = (rate = gigaflops()) > best ? rate : best;
    printf("multiply-adds: %6.1f GFLOP/s\n", best);
    for (int i = 0; i < 4; i++) {
        best = 0;
        for (int round = 0; round < ROUNDS; round++)
            best = (rate = gigabytes(data, sizes[i])) > best ? rate : best;
        printf("reading %6ld KiB: %6.1f GB/s\n", sizes[i] >> 10, best);
    }
    free(data);
    return 0;
}
