"""Places a call's buffers by lifetime: a freed block merges with its free neighbours, and the next buffer reuses it.

Small buffers come from free lists by size instead, which takes a few nanoseconds.
"""

from libc.stdint cimport uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from tailrace._core.runtime.platform cimport TR_SANITIZED, tr_allocate_exactly, tr_want_huge_pages

from tailrace.errors import LimitError

cdef enum:
    LARGEST_SMALL = ALIGNMENT << (SMALL_CLASSES - 1)
    SMALLEST_CHUNK = 16 << 20  # pages that are never touched cost nothing
    SMALL_BYTES_KEPT = 4 << 20
    OVERSIZED_CALLS = 32
    CANDIDATES = 64  # bounds the search for the best fit

cdef struct Chunk:
    Chunk* next


cdef inline Buffer* aligned(void* address) noexcept nogil:
    return <Buffer*>((<uintptr_t>address + ALIGNMENT - 1) & ~<uintptr_t>(ALIGNMENT - 1))


cdef inline Buffer* above(Buffer* block) noexcept nogil:
    return <Buffer*>(buffer_data(block) + block.capacity)


cdef int refuse(Arena* arena, int64_t size, bint over_limit) except -1 with gil:
    cause = f"the limit is {arena.limit:,}" if over_limit else "the system has no more"
    raise LimitError(f"out of memory: {size:,} bytes are needed beside {arena.used:,} in use, and {cause}")


cdef void link(Arena* arena, Buffer* block) noexcept nogil:
    block.refs = 0
    block.previous = NULL
    block.next = arena.free_blocks
    if block.next != NULL:
        block.next.previous = block
    arena.free_blocks = block


cdef void unlink(Arena* arena, Buffer* block) noexcept nogil:
    if block.previous != NULL:
        block.previous.next = block.next
    else:
        arena.free_blocks = block.next
    if block.next != NULL:
        block.next.previous = block.previous


cdef Buffer* add_chunk(Arena* arena, int64_t size) except NULL nogil:
    cdef int64_t overhead = sizeof(Chunk) + 3 * ALIGNMENT
    cdef int64_t capacity = max(size, arena.reserved, <int64_t>SMALLEST_CHUNK)
    cdef Chunk* chunk = <Chunk*>malloc(capacity + overhead)
    if chunk == NULL:
        capacity = size
        chunk = <Chunk*>malloc(capacity + overhead)
    if chunk == NULL:
        refuse(arena, size, False)
    tr_want_huge_pages(chunk, capacity)
    chunk.next = arena.chunks
    arena.chunks = chunk
    arena.reserved += capacity
    cdef Buffer* block = aligned(chunk + 1)
    block.capacity = capacity
    block.below = NULL
    above(block).refs = 1  # a fence that never merges
    link(arena, block)
    return block


cdef Buffer* take_block(Arena* arena, int64_t size) except NULL nogil:
    cdef Buffer* best = NULL
    cdef Buffer* rest
    cdef Buffer* block = arena.free_blocks
    cdef int seen = 0
    while block != NULL and (best == NULL or seen < CANDIDATES):
        if block.capacity >= size and (best == NULL or block.capacity < best.capacity):
            best = block
        block = block.next
        seen += 1
    if best == NULL:
        best = add_chunk(arena, size)
    unlink(arena, best)
    if best.capacity - size > LARGEST_SMALL:
        rest = <Buffer*>(buffer_data(best) + size)
        rest.capacity = best.capacity - size - ALIGNMENT
        rest.below = best
        above(rest).below = rest
        best.capacity = size
        link(arena, rest)
    best.size_class = -1
    return best


cdef void return_block(Arena* arena, Buffer* block) noexcept nogil:
    cdef Buffer* neighbour = above(block)
    if neighbour.refs == 0:
        unlink(arena, neighbour)
        block.capacity += ALIGNMENT + neighbour.capacity
    neighbour = block.below
    if neighbour != NULL and neighbour.refs == 0:
        neighbour.capacity += ALIGNMENT + block.capacity
        block = neighbour
    else:
        link(arena, block)
    above(block).below = block


cdef Buffer* new_small(Arena* arena, int size_class) except NULL nogil:
    cdef int64_t capacity = ALIGNMENT << size_class
    cdef void* memory = malloc(capacity + 2 * ALIGNMENT)
    if memory == NULL:
        refuse(arena, capacity, False)
    cdef Buffer* buffer = aligned(memory)
    buffer.below = <Buffer*>memory
    buffer.size_class = size_class
    buffer.capacity = capacity
    arena.small_bytes += capacity + 2 * ALIGNMENT
    return buffer


cdef Buffer* new_exact(Arena* arena, int64_t size) except NULL nogil:
    """With no slack and no reuse, so that AddressSanitizer sees each stray access."""
    cdef Buffer* buffer = <Buffer*>tr_allocate_exactly(ALIGNMENT + size)
    if buffer == NULL:
        refuse(arena, size, False)
    buffer.capacity = size
    return buffer


cdef int arena_admit(Arena* arena, int64_t size) except -1 nogil:
    return refuse(arena, size, True) if size > arena.limit - arena.used else 0


cdef Buffer* buffer_new(Arena* arena, int64_t size) except NULL nogil:
    cdef Buffer* buffer
    cdef int size_class = 0
    arena_admit(arena, size)
    if TR_SANITIZED:
        buffer = new_exact(arena, size)
    elif size > LARGEST_SMALL:
        buffer = take_block(arena, (size + ALIGNMENT - 1) & -ALIGNMENT)
    else:
        while (ALIGNMENT << size_class) < size:
            size_class += 1
        buffer = arena.small[size_class]
        if buffer != NULL:
            arena.small[size_class] = buffer.next
        else:
            buffer = new_small(arena, size_class)
    buffer.refs = 1
    buffer.arena = arena
    buffer.finalize = NULL
    arena.used += buffer.capacity
    arena.peak = max(arena.peak, arena.used)
    return buffer


cdef void buffer_free(Buffer* buffer) noexcept nogil:
    cdef Arena* arena = buffer.arena
    if buffer.finalize != NULL:
        buffer.refs = 1  # so that a neighbour which `finalize` frees does not merge with it
        buffer.finalize(buffer)
    arena.used -= buffer.capacity
    if TR_SANITIZED:
        free(buffer)
    elif buffer.size_class < 0:
        return_block(arena, buffer)
    else:
        buffer.next = arena.small[buffer.size_class]
        arena.small[buffer.size_class] = buffer


cdef void arena_init(Arena* arena, int64_t limit) noexcept nogil:
    memset(arena, 0, sizeof(Arena))
    arena.limit = limit


cdef void clear_small(Arena* arena) noexcept nogil:
    cdef Buffer* buffer
    cdef int size_class
    for size_class in range(SMALL_CLASSES):
        while arena.small[size_class] != NULL:
            buffer = arena.small[size_class]
            arena.small[size_class] = buffer.next
            free(buffer.below)
    arena.small_bytes = 0


cdef void arena_clear(Arena* arena) noexcept nogil:
    """Give all memory back to the system. No buffer may be live."""
    cdef Chunk* chunk
    clear_small(arena)
    while arena.chunks != NULL:
        chunk = arena.chunks
        arena.chunks = chunk.next
        free(chunk)
    arena_init(arena, arena.limit)


cdef void arena_trim(Arena* arena) noexcept nogil:
    """Between calls: give back what one unusually large call left behind. No buffer may be live."""
    cdef bint oversized = arena.reserved > SMALLEST_CHUNK and arena.peak < arena.reserved // 8
    arena.oversized_calls = arena.oversized_calls + 1 if oversized else 0
    arena.peak = 0
    if arena.oversized_calls == OVERSIZED_CALLS:
        arena_clear(arena)
    elif arena.small_bytes > SMALL_BYTES_KEPT:
        clear_small(arena)
