"""The choice of instruction set."""

# A TR_ISA_* number for a family's selector in kernels/simd/: the best one here, or the one that TAILRACE_ISA names.
# A kernel asks once, in __init__.
cdef int current_isa() except -1
