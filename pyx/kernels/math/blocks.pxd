"""One thread's product of two strided matrices, cut into pieces that suit the caches."""

from libc.stdint cimport int64_t

from tailrace._core.kernels.array.copying cimport Walk, copy_strided, walk_axis, walk_start
from tailrace._core.runtime.watch cimport should_stop


cdef extern from "simd/product.h" nogil:
    enum:
        PRODUCT_FLOAT32
        PRODUCT_FLOAT64
        PRODUCT_INT32
        PRODUCT_INT64
        BY_TILES
        BY_DOTS
        BY_SCALARS
        MOST_SUBSTITUTED

    ctypedef struct Matrix:
        char* data
        int64_t row
        int64_t column
        int64_t next

    ctypedef struct Block:
        Matrix a
        Matrix b
        Matrix out
        int64_t count
        int64_t m
        int64_t k
        int64_t n
        bint adds

    ctypedef void (*BlockLoop)(const Block*) noexcept nogil

    ctypedef struct ProductLoops:
        int64_t item_bytes
        int64_t lanes
        int64_t panel
        BlockLoop multiply[3]
        void (*substitute)(const Matrix*, const Matrix*, int64_t, int64_t) noexcept nogil

cdef enum:
    PANEL_DEPTH = 256
    PANEL_BYTES = PANEL_DEPTH * 256  # of the memory that multiply_block may pack into
    ROW_BLOCK_BYTES = 1536  # of a column of the left factor: so many rows of a panel's depth stay in the L2 cache
    CACHED_BYTES = 32 << 10
    FEW_ROWS = 12  # which do not repay packing
    STREAMS = 16  # rows that the processor can fetch ahead side by side
    LONG_DEPTH = 4096
    POLLED_WORK = 1 << 20  # multiplications


cdef inline bint is_scattered(const ProductLoops* loops, const Block* block) noexcept nogil:
    """Whether a panel of the right factor would fall out of the cache, if it were read where it is."""
    cdef int64_t step = max(block.b.row, -block.b.row)
    return step > loops.panel and block.k * step * loops.item_bytes > CACHED_BYTES


cdef inline bint needs_panel(const ProductLoops* loops, int way, const Block* block) noexcept nogil:
    return way == BY_TILES and (block.b.column != 1 or (block.m > FEW_ROWS and is_scattered(loops, block)))


cdef inline void multiply_packed(const ProductLoops* loops, const Block* whole, char* panel, int isa) noexcept nogil:
    cdef Block part = whole[0]
    cdef int64_t column = 0
    cdef Walk walk
    while column < whole.n:
        part.n = min(loops.panel, whole.n - column)
        part.b = Matrix(panel, loops.panel, 1, 0)
        part.out.data = whole.out.data + column * loops.item_bytes
        walk_start(&walk, loops.item_bytes, isa, 1)
        walk_axis(&walk, part.k, whole.b.row, loops.panel)
        walk_axis(&walk, part.n, whole.b.column, 1)
        copy_strided(&walk, panel, whole.b.data + column * whole.b.column * loops.item_bytes)
        loops.multiply[BY_TILES](&part)
        column += loops.panel


cdef inline void multiply_block(
    const ProductLoops* loops, int way, const Block* whole, char* panel, int isa
) noexcept nogil:
    """With a `panel` to pack the right factor into, the count must be 1. It gives up if the call must stop."""
    cdef Block part = whole[0]
    cdef int64_t done = 0, work = 0, depth = LONG_DEPTH
    if way == BY_TILES:
        depth = STREAMS if panel == NULL and is_scattered(loops, whole) else PANEL_DEPTH
    while done < whole.k:
        if work > POLLED_WORK:
            work = 0
            if should_stop():
                return
        part.k = min(depth, whole.k - done)
        part.a.data = whole.a.data + done * whole.a.column * loops.item_bytes
        part.b.data = whole.b.data + done * whole.b.row * loops.item_bytes
        if panel == NULL:
            loops.multiply[way](&part)
        else:
            multiply_packed(loops, &part, panel, isa)
        part.adds = True
        done += depth
        work += part.m * part.k * part.n
