"""The choice of instruction set."""

from tailrace._core.runtime.platform cimport tr_has_isa

import os

from tailrace.errors import InvalidArgumentError


cdef extern from "simd/isa.h":
    enum:
        TR_ISA_GENERIC
        TR_ISA_AVX2
        TR_ISA_AVX512
        TR_ISA_NEON

# A later one is preferred.
cdef dict NUMBERS = {"generic": TR_ISA_GENERIC, "avx2": TR_ISA_AVX2, "avx512": TR_ISA_AVX512, "neon": TR_ISA_NEON}
cdef tuple AVAILABLE = tuple([name for name, isa in NUMBERS.items() if tr_has_isa(isa)])


def available_instruction_sets():
    """The names that TAILRACE_ISA accepts on this machine, the best last."""
    return AVAILABLE


def instruction_set():
    """The name of the instruction set that a kernel made now would use."""
    name = os.environ.get("TAILRACE_ISA", "").strip().lower() or AVAILABLE[len(AVAILABLE) - 1]
    if name not in AVAILABLE:
        raise InvalidArgumentError(f"TAILRACE_ISA is {name!r}, but this machine has only {', '.join(AVAILABLE)}")
    return name


cdef int current_isa() except -1:
    return NUMBERS[instruction_set()]
