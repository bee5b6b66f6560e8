"""The choice of instruction set."""

from tailrace._core.platform cimport tr_has_isa

import os

from tailrace.errors import InvalidArgumentError

# In the order of TR_ISA_*; a later one is preferred.
cdef tuple NAMES = ("generic", "avx2", "avx512", "neon")
cdef tuple AVAILABLE = tuple([name for isa, name in enumerate(NAMES) if tr_has_isa(isa)])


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
    return NAMES.index(instruction_set())
