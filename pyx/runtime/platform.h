/* What the core needs from the compiler and the system: atomics, a clock, the FPU's mode and the CPU's features. */
#ifndef TR_PLATFORM_H
#define TR_PLATFORM_H

#include <stdint.h>

#include "kernels/simd/isa.h"

#if defined(TR_X86)
#include <xmmintrin.h>
#endif

#if defined(_WIN32)
#define WIN32_LEAN_AND_MEAN
#define NOMINMAX
#include <windows.h>

static inline void tr_yield(void) { SwitchToThread(); }
static inline int64_t tr_process_id(void) { return GetCurrentProcessId(); }
static inline void tr_want_huge_pages(void *start, int64_t size) { (void)start, (void)size; }

static inline int64_t tr_nanoseconds(void) {
    LARGE_INTEGER ticks, frequency;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&frequency);
    return (int64_t)(ticks.QuadPart * (1e9 / frequency.QuadPart));
}
#else
#include <sched.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static inline void tr_yield(void) { sched_yield(); }
static inline int64_t tr_process_id(void) { return getpid(); }

/* A hint, for the whole pages of 2 MiB in this memory: they take fewer faults, and fewer misses of the TLB. */
static inline void tr_want_huge_pages(void *start, int64_t size) {
#if defined(MADV_HUGEPAGE)
    const uintptr_t huge = 2 << 20, first = ((uintptr_t)start + huge - 1) & -huge,
                    end = ((uintptr_t)start + size) & -huge;
    if (first < end) madvise((void *)first, end - first, MADV_HUGEPAGE);
#else
    (void)start, (void)size;
#endif
}

static inline int64_t tr_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}
#endif

#if defined(__SANITIZE_ADDRESS__) && !defined(_WIN32)
#include <stdlib.h>
#define TR_SANITIZED 1
static inline void *tr_allocate_exactly(int64_t size) {
    void *memory;
    return posix_memalign(&memory, 64, (size_t)size) ? NULL : memory;
}
#else
#define TR_SANITIZED 0
#define tr_allocate_exactly(size) NULL
#endif

/* The atomics are sequentially consistent. Those that write return the old value. */
#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>

static inline int64_t tr_load(int64_t *p) { return ReadAcquire64(p); }
static inline int64_t tr_exchange(int64_t *p, int64_t value) { return InterlockedExchange64(p, value); }
static inline int64_t tr_fetch_add(int64_t *p, int64_t value) { return InterlockedExchangeAdd64(p, value); }
static inline int tr_replace(int64_t *p, int64_t old, int64_t value) {
    return InterlockedCompareExchange64(p, value, old) == old;
}
static inline void tr_pause(void) { YieldProcessor(); }
static inline void tr_prefetch(const void *p) { PreFetchCacheLine(PF_TEMPORAL_LEVEL_1, p); }
#else
static inline int64_t tr_load(int64_t *p) { return __atomic_load_n(p, __ATOMIC_SEQ_CST); }
static inline int64_t tr_exchange(int64_t *p, int64_t value) { return __atomic_exchange_n(p, value, __ATOMIC_SEQ_CST); }
static inline int64_t tr_fetch_add(int64_t *p, int64_t value) { return __atomic_fetch_add(p, value, __ATOMIC_SEQ_CST); }
static inline int tr_replace(int64_t *p, int64_t old, int64_t value) {
    return __atomic_compare_exchange_n(p, &old, value, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}
static inline void tr_prefetch(const void *p) { __builtin_prefetch(p); }

static inline void tr_pause(void) {
#if defined(TR_X86)
    _mm_pause();
#elif defined(TR_ARM)
    __asm__ __volatile__("isb");
#endif
}
#endif

#if defined(TR_X86)
#define TR_FLUSH_DENORMALS 0x8040u
static inline uint64_t tr_fpu_mode(void) { return _mm_getcsr(); }
static inline void tr_set_fpu_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }
#elif defined(TR_ARM) && defined(__GNUC__)
#define TR_FLUSH_DENORMALS (1u << 24)
static inline uint64_t tr_fpu_mode(void) {
    uint64_t mode;
    __asm__ __volatile__("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static inline void tr_set_fpu_mode(uint64_t mode) { __asm__ __volatile__("msr fpcr, %0" : : "r"(mode)); }
#else
#define TR_FLUSH_DENORMALS 0u
static inline uint64_t tr_fpu_mode(void) { return 0; }
static inline void tr_set_fpu_mode(uint64_t mode) { (void)mode; }
#endif

/* Whether the processor has the instruction set, and the system saves its registers. */
static inline int tr_has_isa(int isa) {
#if defined(TR_X86) && defined(_MSC_VER)
    int basic[4], extended[4];
    __cpuid(basic, 1);
    __cpuidex(extended, 7, 0);
    unsigned saved = (basic[2] >> 27 & 1) ? (unsigned)_xgetbv(0) : 0;
    int avx2 = (saved & 0x06) == 0x06 && (basic[2] >> 12 & 1) && (extended[1] >> 5 & 1);
    if (isa == TR_ISA_AVX2) return avx2;
    if (isa == TR_ISA_AVX512) return avx2 && (saved & 0xe0) == 0xe0 && (extended[1] & 0xc0030000u) == 0xc0030000u;
#elif defined(TR_X86)
    int avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (isa == TR_ISA_AVX2) return avx2;
    if (isa == TR_ISA_AVX512)
        return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
               __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
#elif defined(TR_ARM)
    if (isa == TR_ISA_NEON) return 1;
#endif
    return isa == TR_ISA_GENERIC;
}

#endif
