"""platform.h, for Cython."""

from libc.stdint cimport int64_t, uint64_t


cdef extern from "runtime/platform.h" nogil:
    uint64_t TR_FLUSH_DENORMALS
    bint TR_SANITIZED

    void* tr_allocate_exactly(int64_t size)
    void tr_yield()
    void tr_pause()
    void tr_prefetch(const void* address)
    void tr_want_huge_pages(void* start, int64_t size)
    int64_t tr_process_id()
    int64_t tr_nanoseconds()
    int64_t tr_load(int64_t* cell)
    int64_t tr_exchange(int64_t* cell, int64_t value)
    int64_t tr_fetch_add(int64_t* cell, int64_t value)
    bint tr_replace(int64_t* cell, int64_t old, int64_t value)
    uint64_t tr_fpu_mode()
    void tr_set_fpu_mode(uint64_t mode)
    bint tr_has_isa(int isa)
