/* Compiles TR_SOURCE for the instruction set TR_BUILD_*. The compiler's own flags stay at the baseline. */
#include <math.h>
#include <string.h>

#include "isa.h"

#if defined(TR_BUILD_GENERIC) || (defined(TR_BUILD_NEON) && defined(TR_ARM))
#include "vec.h"
#include TR_SOURCE

#elif (defined(TR_BUILD_AVX2) || defined(TR_BUILD_AVX512)) && defined(TR_X86)
#include <immintrin.h>

#if defined(__clang__) && defined(TR_BUILD_AVX2)
#pragma clang attribute push(__attribute__((target("avx2,fma,f16c,bmi,popcnt"))), apply_to = function)
#elif defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2,fma,f16c,bmi,popcnt,avx512f,avx512dq,avx512bw,avx512vl"))),   \
                             apply_to = function)
#elif defined(__GNUC__) && defined(TR_BUILD_AVX2)
#pragma GCC target("avx2,fma,f16c,bmi,popcnt")
#elif defined(__GNUC__)
#pragma GCC target("avx2,fma,f16c,bmi,popcnt,avx512f,avx512dq,avx512bw,avx512vl")
#endif

#include "vec.h"
#include TR_SOURCE

#if defined(__clang__)
#pragma clang attribute pop
#endif
#endif
