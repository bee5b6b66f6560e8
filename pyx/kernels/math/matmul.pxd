from tailrace._core.kernels.math.blocks cimport ProductLoops


cdef const ProductLoops* product_loops(int isa, int kind) noexcept nogil
