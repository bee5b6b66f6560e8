/* Which methods a processor adds to the instruction set that is being compiled. Part of int8.c. */

#if defined(TR_BUILD_AVX512) && defined(__linux__) && KNOWS_NEW_X86
#define HAS_AMX 1
#endif

#if defined(TR_BUILD_AVX512) || defined(TR_BUILD_AVX2)
enum { IN_EAX, IN_EBX, IN_ECX, IN_EDX };

/* A bit of CPUID's leaf 7, which is there wherever AVX2 is. */
static int has_feature(int subleaf, int word, int bit) {
    int words[4];
#if defined(USES_INTRINSICS)
    __cpuidex(words, 7, subleaf);
#else
    __asm__("cpuid" : "=a"(words[0]), "=b"(words[1]), "=c"(words[2]), "=d"(words[3]) : "a"(7), "c"(subleaf));
#endif
    return words[word] >> bit & 1;
}

static int has_dot(void) { return VL == 16 ? has_feature(0, IN_ECX, 11) : KNOWS_NEW_X86 && has_feature(1, IN_EAX, 4); }

#elif defined(TR_BUILD_NEON) && defined(__ARM_FEATURE_DOTPROD)
static int has_dot(void) { return 1; }

#elif defined(TR_BUILD_NEON) && defined(__linux__)
#include <sys/auxv.h>
static int has_dot(void) { return getauxval(AT_HWCAP) >> 20 & 1; }

#elif defined(TR_BUILD_NEON) && defined(_WIN32)
#include <windows.h>
static int has_dot(void) { return IsProcessorFeaturePresent(43 /* PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE */); }

#else
static int has_dot(void) { return 0; }
#endif

#if defined(HAS_AMX)
#include <sys/syscall.h>
#include <unistd.h>

/* Linux lends the tiles only to a process that asks. It refuses if a thread's signal stack is too small for them, and
   once it has agreed, it refuses such stacks instead. */
static int gets_amx(void) {
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    if (!has_dot() || !has_feature(0, IN_EDX, 24) || !has_feature(0, IN_EDX, 25)) return 0;
    return syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}
#else
static int gets_amx(void) { return 0; }
#endif

static int allows(int method) { return method == INT8_AMX ? gets_amx() : method == INT8_PLAIN || has_dot(); }
