"""Reference-counted buffers, and the arena that a call takes them from. An arena belongs to one thread at a time."""

from libc.stdint cimport int32_t, int64_t

cdef enum:
    ALIGNMENT = 64  # of every buffer's data; also the size of its header
    SMALL_CLASSES = 8  # 64 bytes to 8 KiB, in powers of two

cdef struct Arena

cdef struct Buffer:
    int32_t refs
    int32_t size_class  # -1 for a block inside a chunk
    int64_t capacity  # bytes after the header
    Arena* arena
    void (*finalize)(Buffer*) noexcept nogil  # releases what the elements refer to; NULL for plain numbers
    void* payload  # for `finalize`
    Buffer* below  # the neighbour at the next lower address in the chunk
    Buffer* next  # in a free list, or in a step's list of scratch buffers
    Buffer* previous

cdef struct Chunk

cdef struct Arena:
    Buffer* small[SMALL_CLASSES]
    Buffer* free_blocks
    Chunk* chunks
    int64_t reserved  # bytes in chunks
    int64_t used  # bytes in live buffers
    int64_t peak  # of `used`, since the last trim
    int64_t limit
    int64_t small_bytes
    int oversized_calls

cdef void arena_init(Arena* arena, int64_t limit) noexcept nogil
cdef void arena_trim(Arena* arena) noexcept nogil
cdef void arena_clear(Arena* arena) noexcept nogil
cdef int arena_admit(Arena* arena, int64_t size) except -1 nogil  # refuses more bytes than the limit leaves
cdef Buffer* buffer_new(Arena* arena, int64_t size) except NULL nogil
cdef void buffer_free(Buffer* buffer) noexcept nogil


cdef inline char* buffer_data(Buffer* buffer) noexcept nogil:
    return <char*>buffer + ALIGNMENT


cdef inline void buffer_release(Buffer* buffer) noexcept nogil:
    buffer.refs -= 1
    if buffer.refs == 0:
        buffer_free(buffer)
