/* Instruction sets, and the way from one of them to a family's table of micro-kernels. */
#ifndef TR_ISA_H
#define TR_ISA_H

#include <stddef.h>
#include <stdint.h>

enum { TR_ISA_GENERIC, TR_ISA_AVX2, TR_ISA_AVX512, TR_ISA_NEON };

/* TR_FAMILY(PoolKernels, pool_kernels) declares `const PoolKernels *pool_kernels(int isa)`.
   The family's .c file defines `const PoolKernels TR_TABLE(pool_kernels) = {...}`. */
#if defined(__x86_64__) || defined(_M_X64)
#define TR_X86 1
#define TR_FAMILY(Table, name)                                                                                         \
    extern const Table name##_generic, name##_avx2, name##_avx512;                                                     \
    static inline const Table *name(int isa) {                                                                         \
        return isa == TR_ISA_AVX512 ? &name##_avx512 : isa == TR_ISA_AVX2 ? &name##_avx2 : &name##_generic;            \
    }
#elif defined(__aarch64__) || defined(_M_ARM64)
#define TR_ARM 1
#define TR_FAMILY(Table, name)                                                                                         \
    extern const Table name##_generic, name##_neon;                                                                    \
    static inline const Table *name(int isa) { return isa == TR_ISA_NEON ? &name##_neon : &name##_generic; }
#else
#define TR_FAMILY(Table, name)                                                                                         \
    extern const Table name##_generic;                                                                                 \
    static inline const Table *name(int isa) { return (void)isa, &name##_generic; }
#endif

#endif
