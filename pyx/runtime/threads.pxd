"""The process's pool of worker threads."""

from libc.stdint cimport int64_t

# Does the items [begin, end). `worker` is below the `threads` given, and no two running tasks have the same one.
ctypedef void (*Task)(void* job, int64_t begin, int64_t end, int worker) noexcept nogil

# Runs `task` over [0, count) on up to `threads` threads, the caller's among them. `item_cost` is roughly the
# vector instructions that one item takes: a small job stays on the caller's thread. The cuts vary between calls,
# so an item's result may not depend on them.
cdef void parallel_for(int threads, int64_t count, int64_t item_cost, Task task, void* job) noexcept nogil
